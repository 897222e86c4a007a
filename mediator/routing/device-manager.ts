import type { Timer } from '../../shared/base/clock.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { MultiMap } from '../../shared/base/collections.js';
import { SUPERSEDED } from '../../shared/protocol/hop.js';
import { Takeover, type Welcome } from '../../shared/protocol/gen/pdu_pb.js';
import { isNamed } from '../../shared/protocol/topics.js';
import type { Context } from '../context.js';
import {
  compareEpochs,
  type Directory,
  type Location,
  staysAfter,
  type SubscriptionChange,
  UNCHANGED,
} from './directory.js';
import type { Handover } from './handover.js';
import type { NamedSubscriptions } from './named-subscriptions.js';
import type { Neighbours } from './neighbours.js';
import type { ConnectedDevice } from './connected-device.js';

/** Longer than it takes a host to notice that a connection is dead. */
const RIVAL_WAIT_MS = 10_000;
/** A process between two mediators looks offline for a moment, which should not wake its standby. */
const STANDBY_GRACE_MS = 2_000;
/** A greeting older than this may be from a process that has died since, and been followed by another. */
const FRESH_GREETING_MS = 100;
const REMEMBERED_PROCESSES = 8;
const NEVER_SEEN: Omit<Location, 'device' | 'seenAtMs'> = {
  process: '',
  generation: 0,
  attachment: 0,
  revision: 0,
  rehostings: 0,
  host: '',
  online: false,
  ended: true,
  replaced: [],
  offeredAtMs: undefined,
  stays: [],
};

export interface DeviceManagerParts {
  readonly directory: Directory;
  readonly neighbours: Neighbours;
  readonly handover: Handover;
  readonly named: NamedSubscriptions;
  /** Has the device's mailbox look again at where its tuples go. */
  reroute(device: string): void;
}

/** Decides which process holds each device id, and announces the devices that this mediator hosts. */
export class DeviceManager {
  readonly #context: Context;
  readonly #parts: DeviceManagerParts;
  readonly #attached = new Map<string, ConnectedDevice>();
  readonly #standbys = new MultiMap<string, ConnectedDevice>();
  /** Processes that were outranked by one which started unaware of them. */
  readonly #rivals = new MultiMap<string, ConnectedDevice>();
  readonly #timers = new Map<ConnectedDevice, Timer>();

  constructor(context: Context, parts: DeviceManagerParts) {
    this.#context = context;
    this.#parts = parts;
  }

  get attachedCount(): number {
    return this.#attached.size;
  }

  visitorOf(device: string): ConnectedDevice | undefined {
    return this.#attached.get(device);
  }

  /** Whether the device is connected, as far as can be known from here. */
  isOnline({ device, process, online, host }: Location): boolean {
    // Others may still say that a device is connected here, from before this mediator restarted.
    if (host === this.#context.domain) return online && this.#attached.get(device)?.greeting.process === process;
    return online && this.#parts.neighbours.hopTo(host) !== undefined;
  }

  greet(visitor: ConnectedDevice): void {
    if (visitor.greeting.generation === 0) this.#admitNewProcess(visitor);
    else this.#readmit(visitor, false);
  }

  /** The connection is over; with `ended`, so is its process. */
  leave(visitor: ConnectedDevice, { ended }: { ended: boolean }): void {
    const { device } = visitor.greeting;
    this.#stopWaiting(visitor);
    const location = this.#parts.directory.find(device);
    if (this.#attached.get(device) !== visitor || location === undefined) return;
    this.#detach(visitor);
    this.#context.log.info({ device, ended }, 'A device left.');
    const offeredAtMs = ended ? (visitor.offeredAtMs ?? location.offeredAtMs) : location.offeredAtMs;
    const change = ended ? { whole: true, subscribe: this.#parts.named.of(device), unsubscribe: [] } : UNCHANGED;
    this.#revise(location, { online: false, ended, offeredAtMs }, change);
  }

  changeSubscriptions(visitor: ConnectedDevice, change: SubscriptionChange): void {
    const location = this.#parts.directory.find(visitor.greeting.device);
    if (location !== undefined && this.#attached.get(location.device) === visitor) this.#revise(location, {}, change);
  }

  /** Changes named subscriptions that no process holds: a lease ran out, or a text that was withheld has come. */
  amend(device: string, change: Partial<SubscriptionChange>): void {
    const location = this.#parts.directory.find(device);
    if (location !== undefined) this.#revise(location, { seenAtMs: location.seenAtMs }, { ...UNCHANGED, ...change });
  }

  /** The directory says something of the device that this mediator did not put there in this run. */
  reconcile(location: Location): void {
    const visitor = this.#attached.get(location.device);
    if (visitor !== undefined) {
      // A process that has not been welcomed has no generation to defend, so it starts over.
      const { isWelcome } = visitor;
      this.#detach(visitor);
      if (!isWelcome) visitor.close();
      else if (location.process === visitor.greeting.process) this.#readmit(visitor, false);
      else this.#readmitIfAlive(visitor);
    } else if (location.host === this.#context.domain && location.online)
      this.#revise(location, { online: false }, UNCHANGED);
    // The mediator that made us its host may not reach all that we do, the former host among them.
    else if (location.host === this.#context.domain && location.rehostings > 0)
      this.#publish(location, this.#whole(location));
  }

  /**
   * Makes another domain the one where an absent device's tuples wait. The revision stays, so that whatever a former
   * host has said unheard still wins; and a device that nobody has seen gets the epoch that every attachment beats.
   */
  rehost(device: string, host: string): void {
    const nowMs = this.#context.clock.now();
    const known = this.#parts.directory.find(device) ?? { ...NEVER_SEEN, device, seenAtMs: nowMs };
    const seenAtMs = known.online ? nowMs : known.seenAtMs;
    const [stays, rehostings] = [staysAfter(known, nowMs), known.rehostings + 1];
    this.#publish({ ...known, host, online: false, seenAtMs, stays, rehostings }, this.#whole(known));
  }

  /** The device may have gone offline, which its standbys and rivals wait for. */
  wakeStandbys(device: string): void {
    const location = this.#parts.directory.find(device);
    if (location !== undefined && this.isOnline(location)) return;
    for (const visitor of this.#standbys.get(device)) {
      this.#later(visitor, location?.ended === true ? 0 : STANDBY_GRACE_MS, () => this.#admitNewProcess(visitor));
    }
    for (const visitor of this.#rivals.get(device)) this.#later(visitor, 0, () => this.#readmitIfAlive(visitor));
  }

  #admitNewProcess(visitor: ConnectedDevice): void {
    const { clock } = this.#context;
    const greetedAtMs = clock.now();
    this.#parts.neighbours.ask({ device: visitor.greeting.device, impatient: true }, (everyoneAnswered) => {
      if (clock.now() - greetedAtMs <= FRESH_GREETING_MS) this.#claim(visitor, everyoneAnswered);
      else visitor.whenHeard(() => this.#claim(visitor, everyoneAnswered));
    });
  }

  #claim(visitor: ConnectedDevice, everyoneAnswered: boolean): void {
    const { clock, journal } = this.#context;
    const { directory, neighbours } = this.#parts;
    const { device, process, takeover } = visitor.greeting;
    const known = directory.find(device);
    if (!visitor.isOpen || this.#dismiss(visitor, known)) return;
    const rival = known?.process === process ? undefined : known;
    if (rival !== undefined && this.isOnline(rival) && takeover !== Takeover.REPLACE)
      return this.#yield(visitor, rival);

    // Only a clean end, with every mediator heard, tells when the process before was last offered a tuple.
    const isCertain = everyoneAnswered && (rival === undefined || rival.ended);
    const generation = Math.max(Math.floor(clock.wall()), (known?.generation ?? 0) + 1);
    this.#attach(visitor, generation, isCertain ? known?.offeredAtMs : clock.now());
    // The old process must be cut off, and the new one on record, before anything can run twice.
    neighbours.ask({ impatient: true }, () =>
      journal.afterAttempt(() => {
        if (this.#attached.get(device) === visitor)
          this.#welcome(visitor, generation, isCertain ? known?.offeredAtMs : clock.now());
      }),
    );
  }

  /** A connection outlives its process for a while, and must not take the id from a process that is only away. */
  #readmitIfAlive(visitor: ConnectedDevice): void {
    visitor.whenHeard(() => {
      if (visitor.isOpen) this.#readmit(visitor, false);
    });
  }

  #readmit(visitor: ConnectedDevice, hasWaited: boolean): void {
    const { process, device, attachment, generation: ownGeneration } = visitor.greeting;
    const known = this.#parts.directory.find(device);
    if (this.#dismiss(visitor, known)) return;
    const isOutranked = known !== undefined && compareEpochs(known, { generation: ownGeneration, attachment }) >= 0;
    // Two processes started unaware of each other. One of them may be long dead, and must not take the other with it.
    if (isOutranked && known.process !== process && this.isOnline(known)) {
      if (hasWaited) return visitor.close(superseded(device));
      this.#rivals.add(device, visitor);
      return this.#later(visitor, RIVAL_WAIT_MS, () => this.#readmit(visitor, true));
    }
    const generation = isOutranked ? known.generation + 1 : ownGeneration;
    const forgotten = (known?.generation ?? 0) === 0 && this.#parts.neighbours.isWhole;
    const inForce = new Set(this.#parts.named.of(device).map(({ id }) => id));
    const unknownNames = [...visitor.subscriptions.keys()].filter((id) => isNamed(id) && !inForce.has(id));
    this.#attach(visitor, generation, known?.offeredAtMs);
    this.#welcome(visitor, generation, undefined, { forgotten, unknownNames });
  }

  /** Closes a connection whose process has been replaced, or has since connected again. */
  #dismiss(visitor: ConnectedDevice, known: Location | undefined): boolean {
    const { device, process, attachment } = visitor.greeting;
    if (known?.process === process && known.attachment > attachment) visitor.close();
    else if (known?.replaced.includes(process) === true) visitor.close(superseded(device));
    else return false;
    return true;
  }

  #yield(visitor: ConnectedDevice, { device, host }: Location): void {
    if (visitor.greeting.takeover === Takeover.WAIT) {
      this.#standbys.add(device, visitor);
      return visitor.control({ case: 'standby', value: {} });
    }
    const message = `Another process is connected as ${device}, in domain ${host}. Stop it, or set the option or flag "takeover" to replace or wait.`;
    visitor.close(new EsperantoError('already_exists', message));
  }

  #attach(visitor: ConnectedDevice, generation: number, offeredAtMs: number | undefined): void {
    const { clock, counts, domain, log } = this.#context;
    const { device, process, attachment } = visitor.greeting;
    const known = this.#parts.directory.find(device);
    const lastHost = known?.host ?? '';
    const incumbent = this.#attached.get(device);
    if (incumbent !== undefined) {
      this.#detach(incumbent);
      incumbent.close(incumbent.greeting.process === process ? undefined : superseded(device));
    }
    this.#attached.set(device, visitor);
    const left = this.#parts.named.of(device).filter(({ id }) => !visitor.subscriptions.has(id));
    const subscribe = [...visitor.subscriptions.values(), ...left];
    if (subscribe.length > 0) this.#parts.handover.begin(device, { generation, attachment });
    if (lastHost !== '' && lastHost !== domain) counts.handovers++;
    log.info({ device, from: lastHost }, 'A device attached.');

    const earlier =
      known === undefined ? [] : known.process === process ? known.replaced : [known.process, ...known.replaced];
    const replaced = earlier.slice(0, REMEMBERED_PROCESSES);
    const stays = (known === undefined ? [] : staysAfter(known, clock.now())).filter((stay) => stay.domain !== domain);
    const epoch = { generation, attachment, revision: 1, rehostings: 0 };
    this.#publish(
      {
        device,
        process,
        ...epoch,
        host: domain,
        online: true,
        ended: false,
        replaced,
        seenAtMs: clock.now(),
        offeredAtMs,
        stays,
      },
      { whole: true, subscribe, unsubscribe: [] },
    );
  }

  #welcome(
    visitor: ConnectedDevice,
    generation: number,
    offeredAtMs: number | undefined,
    losses: Partial<Pick<Welcome, 'forgotten' | 'unknownNames'>> = {},
  ): void {
    const { clock, domain, limits } = this.#context;
    const [earlierProcess] = this.#parts.directory.find(visitor.greeting.device)?.replaced ?? [];
    const earlierProcessMs = offeredAtMs === undefined ? undefined : clock.now() - offeredAtMs;
    const { tupleBytes, leaseMs } = limits;
    visitor.isWelcome = true;
    // This sends the marks at once and the tuples a moment later. The device starts nothing before its welcome, so on
    // whichever channel a tuple comes, the marks have come first.
    this.#parts.reroute(visitor.greeting.device);
    visitor.control({
      case: 'welcome',
      value: { domain, generation, earlierProcess, earlierProcessMs, ...losses, tupleBytes, leaseMs },
    });
  }

  #detach(visitor: ConnectedDevice): void {
    const { device } = visitor.greeting;
    visitor.isWelcome = false;
    this.#attached.delete(device);
    this.#parts.handover.abandon(device);
    this.#parts.reroute(device);
  }

  #whole({ device }: Location): SubscriptionChange {
    return { whole: true, subscribe: this.#parts.directory.subscriptionsOf(device), unsubscribe: [] };
  }

  #revise(location: Location, changes: Partial<Location>, subscriptions: SubscriptionChange): void {
    this.#publish(
      { ...location, seenAtMs: this.#context.clock.now(), ...changes, revision: location.revision + 1 },
      subscriptions,
    );
  }

  #publish(location: Location, change: SubscriptionChange): void {
    const { directory, neighbours } = this.#parts;
    neighbours.announce(directory.announcement(location, change));
    directory.update(location, change);
  }

  #later(visitor: ConnectedDevice, delayMs: number, callback: () => void): void {
    this.#timers.get(visitor)?.cancel();
    const ring = (): void => {
      this.#stopWaiting(visitor);
      callback();
    };
    this.#timers.set(visitor, this.#context.clock.after(delayMs, ring));
  }

  #stopWaiting(visitor: ConnectedDevice): void {
    this.#standbys.delete(visitor.greeting.device, visitor);
    this.#rivals.delete(visitor.greeting.device, visitor);
    this.#timers.get(visitor)?.cancel();
    this.#timers.delete(visitor);
  }
}

function superseded(device: string): EsperantoError {
  return new EsperantoError(
    SUPERSEDED,
    `Another process connected as ${device} and took its place. Give each process an id of its own.`,
  );
}
