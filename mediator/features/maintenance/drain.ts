import type { Timer } from '../../../shared/base/clock.js';
import { EsperantoError, invalid, quote } from '../../../shared/base/errors.js';
import { checkOptionNames } from '../../../shared/base/spelling.js';
import { checkName, homeOf, isDeviceId, isDispatcher } from '../../../shared/protocol/address.js';
import { EVENT_LANE } from '../../../shared/protocol/tuple.js';
import { isRecord } from '../../../shared/protocol/values/codec.js';
import type { ControlHandler, ControlSink } from '../../contracts.js';
import type { Needs } from '../../store/journal.js';
import type { TupleManager } from '../../queues/tuple-manager.js';
import type { DeviceManager } from '../../routing/device-manager.js';
import type { Directory } from '../../routing/directory.js';
import type { Neighbours } from '../../routing/neighbours.js';
import type { ConnectedDevice, Routes } from '../../routing/routes.js';
import type { SharedSpace } from '../../services/space/shared-space.js';
import type { DeviceAdmission } from '../../sessions/device-admission.js';
import { areSame, type Holdings, type NeighbourReports, NO_HOLDINGS } from './neighbour-reports.js';

type Context = Needs<'domain' | 'clock' | 'log'>;

const DEFAULT_TIMEOUT_MS = 300_000;
const STEP_MS = 100;
/** Half of the handshakes that one mediator allows by default. */
const DEVICES_PER_STEP = 100;
const ABSENT_DEVICES_PER_STEP = 200;
const ASK_AGAIN_MS = { first: 1_000, longest: 30_000 } as const;
/** One failure to reach another mediator may be bad luck. */
const TRIES_BEFORE_STUCK = 2;
/** A device that has just left is about to be announced by its new host. */
const ARRIVAL_WAIT_MS = 1_000;
/** How long a link gets to come back before it is counted out. */
const LINK_WAIT_MS = 3_000;

/** `blocked` says that something is left which cannot leave as things stand. The mediator goes on trying. */
export type DrainState = 'serving' | 'draining' | 'drained' | 'blocked';

export type DrainCause = 'no_neighbour' | 'device_stuck' | 'host_unreachable' | 'link_filter' | 'no_member';

const NAMES_SHOWN = 10;

export interface DrainObstacle {
  readonly cause: DrainCause;
  /** How many devices or shared spaces it concerns, and the first ten of them. */
  readonly count: number;
  readonly names: readonly string[];
  readonly message: string;
}

export interface DrainReport {
  readonly domain: string;
  readonly state: DrainState;
  /** What has yet to leave. Absent devices are those whose tuples wait here while they are offline. */
  readonly left: {
    readonly devices: number;
    readonly absentDevices: number;
    readonly tuples: number;
    readonly deadLetters: number;
  };
  /** What belongs to the domain, and is out of reach while no mediator serves it. */
  readonly stays: Holdings;
  readonly obstacles: readonly DrainObstacle[];
  /** Groups of domains that reach each other only through this one. Empty if the rest stay connected without it. */
  readonly separates: readonly (readonly string[])[];
  /** Processes that may take over the domain, with all that is left, when this one stops. */
  readonly standbys: number;
}

export interface DrainOptions {
  /** The domain to send everything to. Without it, the nearest domains share it. */
  readonly to?: string | undefined;
  /** How long to wait, in milliseconds. The drain goes on afterwards. Five minutes unless given. */
  readonly timeout?: number | undefined;
}

const EXPLANATIONS: Record<DrainCause, (to: string | undefined) => string> = {
  no_neighbour: (to) =>
    to === undefined
      ? 'No other mediator can be reached that is not draining too. Start one, or end its drain.'
      : `The mediator of ${to} cannot be reached, or is draining too. Start it, or choose another.`,
  device_stuck: () =>
    'These devices reached no other mediator with room, and are still served here. Check their network, their ' +
    "learnMediators option, and the other mediators' --advertise and limits.devices.",
  host_unreachable: () =>
    'Tuples for these wait for a domain that cannot be reached or does not exist. They are kept on disk.',
  no_member: () => 'Calls wait here for these services, which have no member. Start one, in any domain.',
  link_filter: (to) =>
    to === undefined
      ? 'Every mediator that could take these lies beyond a link filter, which changes what they hear and who hears ' +
        'them. Name one with --to to accept that, or stop this mediator with them still here.'
      : `Events wait for these, which a link filter on the way to ${to} might discard. They leave once they have ` +
        'had them, and the events are kept on disk until then.',
};

function obstacleOf(cause: DrainCause, names: ReadonlySet<string>, to: string | undefined): DrainObstacle {
  return { cause, count: names.size, names: [...names].slice(0, NAMES_SHOWN), message: EXPLANATIONS[cause](to) };
}

interface DrainParts {
  readonly admission: DeviceAdmission;
  readonly devices: DeviceManager;
  readonly directory: Directory;
  readonly handingOn: { readonly left: number; sendTo(domains: readonly string[]): void };
  readonly neighbours: Neighbours;
  readonly reports: NeighbourReports;
  readonly retained: { readonly size: number };
  readonly routes: Pick<Routes, 'hostOf' | 'causeOfWait'>;
  readonly space: Pick<SharedSpace, 'address' | 'size'>;
  readonly tuples: TupleManager;
}

/** The asking of one process to leave. It outlasts a connection, since a process may be sent back. */
interface Asking {
  asked: ConnectedDevice | undefined;
  failures: number;
  nextAtMs: number;
}

interface Waiter {
  readonly untilMs: number;
  resolve(report: DrainReport): void;
  reject(error: EsperantoError): void;
}

interface Survey {
  readonly left: DrainReport['left'];
  /** Offline devices, and those out of reach, whose tuples are to wait elsewhere. */
  readonly toRehost: string[];
  readonly held: Map<DrainCause, Set<string>>;
  readonly isMoving: boolean;
}

/**
 * Empties a mediator before it is stopped. It moves no tuple itself: devices are asked to connect elsewhere, absent
 * ones are given another host in the directory, and their mailboxes follow as in any handover. Dead letters are handed on.
 */
export class Drain implements ControlHandler {
  readonly #context: Context;
  readonly #parts: DrainParts;
  readonly #askings = new Map<string, Asking>();
  readonly #waiters = new Set<Waiter>();
  #to: string | undefined;
  #state: DrainState = 'serving';
  #timer: Timer | undefined;
  #movedAtMs = 0;
  /** Stands for the time since the mediator was last found empty. */
  #emptiness: object | undefined;
  #toldHoldings = NO_HOLDINGS;
  #isClosed = false;

  constructor(context: Context, parts: DrainParts) {
    this.#context = context;
    this.#parts = parts;
  }

  get isActive(): boolean {
    return this.#state !== 'serving';
  }

  /** Other mediators ask this before they retire this one. */
  get isDrained(): boolean {
    return this.isActive && this.report().state === 'drained';
  }

  /** Known to others only during a drain. */
  get holdings(): Holdings {
    return this.isActive ? this.#stays() : NO_HOLDINGS;
  }

  answer(): Holdings & { drained: boolean } {
    return { drained: this.isDrained, ...this.holdings };
  }

  linked(_domain: string, neighbour: ControlSink): void {
    if (!areSame(this.holdings, NO_HOLDINGS)) neighbour.control({ case: 'told', value: this.answer() });
  }

  /** Begins, or changes the target of a drain that is under way. */
  start(to: string | undefined): void {
    const { clock, domain, log } = this.#context;
    const { admission, neighbours } = this.#parts;
    if (this.#isClosed) throw stopped(domain);
    if (to !== undefined && !neighbours.knows(checkName(to, 'The domain to drain to'))) {
      const others = [...neighbours.reachable].slice(0, 8).join(', ');
      const remedy = others === '' ? 'It is linked to none.' : `Give one of ${others}.`;
      throw new EsperantoError('not_found', `The mediator of ${domain} knows no other domain ${quote(to)}. ${remedy}`);
    }
    this.#reset('draining');
    [this.#to, this.#movedAtMs] = [to, clock.now()];
    admission.setDraining({ to, mustStay: (device) => this.#keptByFilters()(device) });
    // A drain that is blocked never gets to ask again.
    neighbours.ask({ wantsLinks: true, impatient: true }, () => undefined);
    log.info({ to }, 'The mediator is draining.');
    this.#step();
  }

  /** Resolves once the mediator is drained or blocked, the drain is cancelled, or the time is up. */
  async run(options: DrainOptions = {}): Promise<DrainReport> {
    const { to, timeout = DEFAULT_TIMEOUT_MS } = checkOptions(options);
    this.start(to);
    const untilMs = this.#context.clock.now() + timeout;
    return new Promise((resolve, reject) => this.#waiters.add({ untilMs, resolve, reject }));
  }

  cancel(): void {
    if (!this.isActive) return;
    this.#reset('serving');
    this.#to = undefined;
    this.#parts.admission.setDraining(undefined);
    this.#tellHoldings();
    this.#context.log.info({}, 'The drain is cancelled.');
    this.#tellWaiters();
  }

  report(): DrainReport {
    const { admission, neighbours } = this.#parts;
    const survey = this.#survey();
    const hasRefilled = this.#state === 'drained' && !isEmpty(survey);
    return {
      domain: this.#context.domain,
      state: hasRefilled ? 'draining' : this.#state,
      left: survey.left,
      stays: this.#stays(),
      obstacles: [...survey.held].map(([cause, names]) => obstacleOf(cause, names, this.#to)),
      separates: this.isActive ? this.#parts.reports.separatedGroups(neighbours.reachable) : [],
      standbys: admission.standbys.length,
    };
  }

  close(): void {
    this.#isClosed = true;
    this.#reset('serving');
    for (const waiter of this.#waiters) waiter.reject(stopped(this.#context.domain));
    this.#waiters.clear();
  }

  #reset(state: DrainState): void {
    this.#timer?.cancel();
    this.#askings.clear();
    [this.#state, this.#emptiness] = [state, undefined];
  }

  #step(): void {
    const { clock } = this.#context;
    const { admission, devices } = this.#parts;
    this.#tellHoldings();
    this.#askDevices();
    const survey = this.#survey();
    for (const device of survey.toRehost.slice(0, ABSENT_DEVICES_PER_STEP)) {
      const newHost = admission.targets.hostForAbsent(homeOf(device), this.#to);
      if (newHost !== undefined) devices.rehost(device, newHost);
    }
    this.#parts.handingOn.sendTo(admission.targets.openDomains(this.#to));
    if (survey.isMoving) this.#movedAtMs = clock.now();
    if (isEmpty(survey)) this.#confirm();
    else {
      this.#emptiness = undefined;
      this.#state = clock.now() - this.#movedAtMs >= LINK_WAIT_MS ? 'blocked' : 'draining';
    }
    this.#timer = clock.after(STEP_MS, () => this.#step());
    this.#tellWaiters();
  }

  #stays(): Holdings {
    const { retained, space } = this.#parts;
    return { spaceTuples: space.size, retainedEvents: retained.size };
  }

  /** The others cannot ask once this mediator has stopped, and that may be when they are told to retire it. */
  #tellHoldings(): void {
    const { neighbours } = this.#parts;
    const holdings = this.holdings;
    if (areSame(holdings, this.#toldHoldings)) return;
    this.#toldHoldings = holdings;
    neighbours.broadcast({ case: 'told', value: this.answer() });
  }

  /** Announcements and marks have no receipts, so the others are asked whether they have had them. */
  #confirm(): void {
    if (this.#emptiness !== undefined) return;
    const emptiness = (this.#emptiness = {});
    this.#state = 'draining';
    this.#parts.neighbours.ask({ wantsLinks: true, impatient: false }, () => {
      if (this.#emptiness !== emptiness) return;
      this.#state = 'drained';
      this.#context.log.info({}, 'The mediator is drained.');
    });
  }

  /** Tells which devices link filters keep here: all, or with a target beyond them, those whose events they might discard. */
  #keptByFilters(): (device: string) => boolean {
    const { admission, tuples } = this.#parts;
    if (!admission.targets.areAllFiltered(this.#to)) return () => false;
    return (device) =>
      this.#to === undefined ||
      tuples
        .find(device)
        ?.lanesOf(EVENT_LANE)
        .some(({ count }) => count > 0) === true;
  }

  #askDevices(): void {
    const { admission } = this.#parts;
    const nowMs = this.#context.clock.now();
    const mustStay = this.#keptByFilters();
    let asked = 0;
    for (const connection of admission.admitted) {
      if (mustStay(connection.greeting.device)) continue;
      const asking = this.#askings.get(processOf(connection)) ?? { asked: undefined, failures: 0, nextAtMs: nowMs };
      // It has answered that it found no other mediator, or has come back from one that had no room.
      if (asking.asked !== undefined && (asking.asked !== connection || admission.isStuck(connection))) {
        asking.asked = undefined;
        asking.nextAtMs = nowMs + Math.min(ASK_AGAIN_MS.longest, ASK_AGAIN_MS.first * 2 ** asking.failures++);
      }
      if (asking.nextAtMs > nowMs || asked === DEVICES_PER_STEP) continue;
      asked++;
      [asking.asked, asking.nextAtMs] = [connection, nowMs + ASK_AGAIN_MS.longest];
      this.#askings.set(processOf(connection), asking);
      admission.redirect(connection);
    }
    if (admission.admitted.size + admission.redirectedCount === 0 && this.#state === 'drained') this.#askings.clear();
  }

  #survey(): Survey {
    const { clock, domain } = this.#context;
    const { admission, devices, directory, neighbours, routes, space, tuples } = this.#parts;
    const hasNewHost = admission.targets.openDomains(this.#to).length > 0;
    const left = {
      devices: admission.admitted.size,
      absentDevices: 0,
      tuples: 0,
      deadLetters: this.#parts.handingOn.left,
    };
    const [toRehost, held] = [new Array<string>(), new Map<DrainCause, Set<string>>()];
    const mustStay = this.#keptByFilters();
    let isMoving = false;
    const hold = (cause: DrainCause, name: string): void => {
      if (this.isActive) held.set(cause, (held.get(cause) ?? new Set<string>()).add(name));
    };
    const rehost = (device: string, isDue: boolean): void => {
      if (mustStay(device)) return hold('link_filter', device);
      if (!hasNewHost) return hold('no_neighbour', device);
      isMoving = true;
      if (isDue) toRehost.push(device);
    };

    if (left.deadLetters > 0 && hasNewHost) isMoving = true;
    else if (left.deadLetters > 0)
      hold(admission.targets.areAllFiltered(this.#to) ? 'link_filter' : 'no_neighbour', 'dead letters');
    for (const connection of admission.admitted) {
      if (mustStay(connection.greeting.device)) hold('link_filter', connection.greeting.device);
      else if ((this.#askings.get(processOf(connection))?.failures ?? 0) < TRIES_BEFORE_STUCK) isMoving = true;
      else hold(hasNewHost ? 'device_stuck' : 'no_neighbour', connection.greeting.device);
    }
    for (const { device, host, seenAtMs } of directory.all()) {
      if (host !== domain || devices.connectionOf(device) !== undefined) continue;
      left.absentDevices++;
      rehost(device, seenAtMs <= clock.now() - ARRIVAL_WAIT_MS);
    }
    for (const { name, count, dropped } of tuples.all()) {
      if (count + dropped.count === 0 || name === space.address) continue;
      left.tuples += count;
      const host = routes.hostOf(name);
      if (host === domain && isDispatcher(name)) {
        // Its members finish them from wherever they have gone.
        if (routes.causeOfWait(name, '') === 'no_member') hold('no_member', name);
        else isMoving = true;
      } else if (host === domain) {
        // One that nobody has seen, or that was last seen in a domain which is now retired.
        if (isDeviceId(name) && directory.find(name)?.host !== domain) rehost(name, true);
      } else if (neighbours.hopTo(host) !== undefined) isMoving = true;
      else if (!isDeviceId(name) || !neighbours.knows(host)) hold('host_unreachable', name);
      // Another host would have the device's subscriptions in full, on this side of the filter that withholds them.
      else if (admission.targets.isFiltered(host)) hold('host_unreachable', name);
      else rehost(name, neighbours.unreachableSince(host) <= clock.now() - LINK_WAIT_MS);
    }
    return { left, toRehost, held, isMoving };
  }

  #tellWaiters(): void {
    const nowMs = this.#context.clock.now();
    for (const waiter of this.#waiters) {
      if (this.#state === 'draining' && waiter.untilMs > nowMs) continue;
      this.#waiters.delete(waiter);
      waiter.resolve(this.report());
    }
  }
}

function isEmpty({ left, held, isMoving }: Survey): boolean {
  return left.devices + left.absentDevices + left.tuples + held.size === 0 && !isMoving;
}

function processOf({ greeting }: ConnectedDevice): string {
  return `${greeting.device} ${greeting.process}`;
}

function stopped(domain: string): EsperantoError {
  return new EsperantoError('unavailable', `The mediator of ${domain} has stopped. Start it to drain it.`);
}

function checkOptions(options: DrainOptions): DrainOptions {
  const { to, timeout } = options ?? {};
  if (!isRecord(options)) throw invalid(`drain was given ${quote(options)}. Give it options, like { to: 'south' }.`);
  checkOptionNames(options, ['to', 'timeout'], 'drain');
  if (timeout === undefined || (typeof timeout === 'number' && timeout >= 0)) return { to, timeout };
  throw invalid(`timeout is ${quote(timeout)}. Give milliseconds, from 0 up.`);
}
