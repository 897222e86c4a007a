import { Deadlines, type Scheduled, type Timer } from '../../shared/base/clock.js';
import { MultiMap } from '../../shared/base/collections.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { homeOf } from '../../shared/protocol/address.js';
import {
  type Presence,
  type ServedPeer,
  type Subscription,
  Takeover,
  type Welcome,
} from '../../shared/protocol/gen/pdu_pb.js';
import { SUPERSEDED } from '../../shared/protocol/hop.js';
import { issueTimeOf, newerOf } from '../../shared/protocol/identity/serials.js';
import { isNamed } from '../../shared/protocol/topics.js';
import type { Needs } from '../store/journal.js';
import type { TupleManager } from '../queues/tuple-manager.js';
import type { Announcer } from './announcer.js';
import {
  cameTo,
  compareEpochs,
  type Directory,
  type Location,
  staysAfter,
  type SubscriptionChange,
  UNCHANGED,
} from './directory.js';
import type { Handover } from './handover.js';
import { withVersionsOf } from './interface-versions.js';
import type { Neighbours } from './neighbours.js';
import type { ConnectedDevice, Routes } from './routes.js';

type Context = Needs<'domain' | 'clock' | 'log' | 'limits' | 'counts' | 'journal'>;

/** Longer than it takes a host to notice that a connection is dead, once its keepalive has passed. */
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
  heldSinceMs: undefined,
  offeredAtMs: undefined,
  stays: [],
  roles: [],
  serial: '',
  newestSerial: '',
  labels: [],
  versions: [],
  came: undefined,
};

export type Liveness = 'online' | 'away' | 'ended';

export interface DeviceManagerParts {
  readonly access: { isRevoked(serial: string): boolean };
  readonly announcer: Announcer;
  readonly directory: Directory;
  readonly neighbours: Neighbours;
  readonly handover: Handover;
  readonly routes: Pick<Routes, 'hostOf'>;
  readonly tuples: TupleManager;
}

/** Decides which process holds each device id, and announces the devices that this mediator hosts. */
export class DeviceManager {
  readonly #context: Context;
  readonly #parts: DeviceManagerParts;
  readonly #named: NamedSubscriptions;
  readonly #attached = new Map<string, ConnectedDevice>();
  readonly #standbys = new MultiMap<string, ConnectedDevice>();
  /** Processes that were outranked by one which started unaware of them. */
  readonly #rivals = new MultiMap<string, ConnectedDevice>();
  readonly #timers = new Map<ConnectedDevice, Timer>();

  constructor(context: Context, parts: DeviceManagerParts) {
    this.#context = context;
    this.#parts = parts;
    this.#named = new NamedSubscriptions(context, (device, id) => this.amend(device, { unsubscribe: [id] }));
    parts.directory.listen({
      located: (_device, now, before) => {
        if (now === undefined) return;
        this.reviewNamed(now);
        if (now.newestSerial !== before?.newestSerial) context.clock.soon(() => this.#reviewCertificate(now.device));
      },
      presenceChanged: (device) => this.#wakeStandbys(device),
      subscribed: (device, subscription) => this.#named.add(device, subscription),
      unsubscribed: (device, subscription) => this.#named.delete(device, subscription),
      reachabilityChanged: (_domain, { online }) => online.forEach(({ device }) => this.#wakeStandbys(device)),
    });
  }

  get attachedCount(): number {
    return this.#attached.size;
  }

  connectionOf(device: string): ConnectedDevice | undefined {
    return this.#attached.get(device);
  }

  /** Whether the device is connected, as far as can be known from here. */
  isOnline({ device, process, online, host }: Location): boolean {
    // Others may still say that a device is connected here, from before this mediator restarted.
    if (host === this.#context.domain) return online && this.#attached.get(device)?.greeting.process === process;
    return online && this.#parts.neighbours.hopTo(host) !== undefined;
  }

  livenessOf(device: string, process: string): Liveness {
    const location = this.#parts.directory.find(device);
    if (location?.process !== process) return location?.replaced.includes(process) === true ? 'ended' : 'away';
    return location.ended ? 'ended' : this.isOnline(location) ? 'online' : 'away';
  }

  /** Whether another process has taken its place. One that said farewell first was seen to have ended before that. */
  isReplaced(device: string, process: string): boolean {
    return this.#parts.directory.find(device)?.replaced.includes(process) === true;
  }

  /** Also true for a process that was never welcomed, whose tuples a later one has sent from its state file. */
  isAnotherOnline(device: string, process: string): boolean {
    const location = this.#parts.directory.find(device);
    return location !== undefined && location.process !== process && this.isOnline(location);
  }

  /** Once the directory has been restored. */
  start(): void {
    for (const location of [...this.#parts.directory.all()]) {
      this.reviewNamed(location);
      this.reconcile(location);
    }
  }

  greet(connection: ConnectedDevice): void {
    if (connection.greeting.generation === 0) this.#admitNewProcess(connection);
    else this.#readmit(connection, false);
  }

  /** The connection is over; with `ended`, so is its process. */
  leave(connection: ConnectedDevice, { ended }: { ended: boolean }): void {
    const { device } = connection.greeting;
    this.#stopWaiting(connection);
    const location = this.#parts.directory.find(device);
    if (this.#attached.get(device) !== connection || location === undefined) return;
    this.#detach(connection);
    this.#context.log.info({ device, ended }, 'A device left.');
    const offeredAtMs = ended ? (connection.offeredAtMs ?? location.offeredAtMs) : location.offeredAtMs;
    const change = ended ? { whole: true, subscribe: this.#named.of(device), unsubscribe: [] } : UNCHANGED;
    this.#revise(location, { online: false, ended, offeredAtMs }, change);
  }

  changeSubscriptions(connection: ConnectedDevice, change: SubscriptionChange): void {
    const location = this.#parts.directory.find(connection.greeting.device);
    if (location === undefined || this.#attached.get(location.device) !== connection) return;
    const revised = { ...location, seenAtMs: this.#context.clock.now(), revision: location.revision + 1 };
    this.#parts.announcer.publishSubscriptions(revised, change);
  }

  noteServed(connection: ConnectedDevice, peers: readonly ServedPeer[]): void {
    const location = this.#parts.directory.find(connection.greeting.device);
    if (location === undefined || this.#attached.get(location.device) !== connection) return;
    const versions = withVersionsOf(location.versions, peers);
    if (versions !== location.versions) this.#revise(location, { versions }, UNCHANGED);
  }

  /** Changes named subscriptions that no process holds: a lease ran out, or a text that was withheld has come. */
  amend(device: string, change: Partial<SubscriptionChange>): void {
    const location = this.#parts.directory.find(device);
    if (location !== undefined) this.#revise(location, { seenAtMs: location.seenAtMs }, { ...UNCHANGED, ...change });
  }

  /**
   * Comes before another mediator's news is merged. Of two processes that started unaware of each other the later should
   * rank higher, but their generations come from two wall clocks. If those have it wrong, ours gets a higher one.
   */
  defend(other: Presence): void {
    const { clock, domain } = this.#context;
    const { device, heldMs } = other;
    const own = this.#parts.directory.find(device);
    if (own?.host !== domain || own.process === other.process || other.replaced.includes(own.process)) return;
    // An age errs low by its time on the way, so two hosts never both find that theirs is the later.
    const isLater = heldMs !== undefined && own.heldSinceMs !== undefined && clock.now() - own.heldSinceMs < heldMs;
    if (!isLater || compareEpochs(own, other) > 0) return;
    const epoch = { generation: other.generation + 1, attachment: own.attachment };
    if (this.#attached.has(device) && this.#parts.directory.hasSubscriptions(device))
      this.#parts.handover.begin(device, epoch);
    this.#revise(own, { ...epoch, seenAtMs: own.seenAtMs }, this.#whole(own));
  }

  /** The directory says something of the device that this mediator did not put there in this run. */
  reconcile(location: Location): void {
    const connection = this.#attached.get(location.device);
    if (connection !== undefined) {
      // A process that has not been welcomed has no generation to defend, so it starts over.
      const { isWelcome } = connection;
      this.#detach(connection);
      if (!isWelcome) connection.close();
      else if (location.process === connection.greeting.process) this.#readmit(connection, false);
      else this.#readmitIfAlive(connection);
    } else if (location.host === this.#context.domain && location.online)
      this.#revise(location, { online: false }, UNCHANGED);
    // The mediator that made us its host may not reach all that we do, the former host among them.
    else if (location.host === this.#context.domain && location.rehostings > 0)
      this.#parts.announcer.publish(location, this.#whole(location));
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
    const came = cameTo(host, known, nowMs);
    this.#parts.announcer.publish(
      { ...known, host, online: false, seenAtMs, stays, rehostings, came },
      this.#whole(known),
    );
  }

  /** Starts the leases of the device's named subscriptions that no process holds, and stops the others. */
  reviewNamed({ device, online, seenAtMs }: Location): void {
    const host = this.#parts.routes.hostOf(device);
    const isHeld = (id: string): boolean =>
      host !== this.#context.domain || this.connectionOf(device)?.subscriptions.has(id) === true;
    this.#named.review(device, online ? this.#context.clock.now() : seenAtMs, isHeld);
  }

  close(): void {
    this.#named.close();
  }

  /** The device may have gone offline, which its standbys and rivals wait for. */
  #wakeStandbys(device: string): void {
    const location = this.#parts.directory.find(device);
    if (location !== undefined && this.isOnline(location)) return;
    for (const connection of this.#standbys.get(device)) {
      this.#later(connection, location?.ended === true ? 0 : STANDBY_GRACE_MS, () => this.#admitNewProcess(connection));
    }
    for (const connection of this.#rivals.get(device))
      this.#later(connection, 0, () => this.#readmitIfAlive(connection));
  }

  #admitNewProcess(connection: ConnectedDevice): void {
    const { clock } = this.#context;
    const greetedAtMs = clock.now();
    this.#parts.neighbours.ask({ device: connection.greeting.device, impatient: true }, (everyoneAnswered) => {
      if (clock.now() - greetedAtMs <= FRESH_GREETING_MS) this.#claim(connection, everyoneAnswered);
      else connection.whenHeard(() => this.#claim(connection, everyoneAnswered));
    });
  }

  #claim(connection: ConnectedDevice, everyoneAnswered: boolean): void {
    const { clock, journal } = this.#context;
    const { directory, neighbours } = this.#parts;
    const { device, process, takeover } = connection.greeting;
    const known = directory.find(device);
    if (!connection.isOpen) return;
    // A standby's file may be renewed a moment after that of the active process. It then connects again.
    if (takeover === Takeover.WAIT && known !== undefined && this.#refusalAsOlder(connection, known) !== undefined) {
      this.#context.log.warn(
        { device },
        'A standby has older credentials than the device, and cannot take over with them.',
      );
      return this.#yield(connection, known);
    }
    if (this.#dismiss(connection, known)) return;
    const rival = known?.process === process ? undefined : known;
    if (rival !== undefined && this.isOnline(rival) && takeover !== Takeover.REPLACE)
      return this.#yield(connection, rival);

    // Only a clean end, with every mediator heard, tells when the process before was last offered a tuple.
    // A mediator that has lost its disk may not know whom to ask, but the device's id names one that could tell.
    const home = homeOf(device);
    const isHomeHeard = home === this.#context.domain || neighbours.hopTo(home) !== undefined;
    const isCertain = everyoneAnswered && (known === undefined ? isHomeHeard : rival === undefined || rival.ended);
    const generation = Math.max(Math.floor(clock.wall()), (known?.generation ?? 0) + 1);
    const diedAtMs = rival?.ended === false ? (rival.online ? clock.now() : rival.seenAtMs) : undefined;
    this.#attach(connection, generation, isCertain ? known?.offeredAtMs : clock.now());
    // The old process must be cut off, and the new one on record, before anything can run twice.
    neighbours.ask({ impatient: true }, () =>
      journal.afterAttempt(() => {
        if (this.#attached.get(device) === connection)
          this.#welcome(connection, generation, isCertain ? known?.offeredAtMs : clock.now(), {
            diedMs: diedAtMs === undefined ? undefined : clock.now() - diedAtMs,
          });
      }),
    );
  }

  /** A connection outlives its process for a while, and must not take the id from a process that is only away. */
  #readmitIfAlive(connection: ConnectedDevice): void {
    connection.whenHeard(() => {
      if (connection.isOpen) this.#readmit(connection, false);
    });
  }

  #readmit(connection: ConnectedDevice, hasWaited: boolean): void {
    const { process, device, attachment, generation: ownGeneration } = connection.greeting;
    const known = this.#parts.directory.find(device);
    if (this.#dismiss(connection, known)) return;
    const isOutranked = known !== undefined && compareEpochs(known, { generation: ownGeneration, attachment }) >= 0;
    // Two processes started unaware of each other. One of them may be long dead, and must not take the other with it.
    if (isOutranked && known.process !== process && this.isOnline(known) && !isNewerThan(connection, known)) {
      if (hasWaited) return connection.close(superseded(device));
      this.#rivals.add(device, connection);
      // Processes of one device are set up alike, so the other's keepalive is taken to be this one's.
      return this.#later(connection, RIVAL_WAIT_MS + connection.keepaliveMs, () => this.#readmit(connection, true));
    }
    const generation = isOutranked ? known.generation + 1 : ownGeneration;
    const forgotten = (known?.generation ?? 0) === 0 && this.#parts.neighbours.isWhole;
    const inForce = new Set(this.#named.of(device).map(({ id }) => id));
    const unknownNames = [...connection.subscriptions.keys()].filter((id) => isNamed(id) && !inForce.has(id));
    this.#attach(connection, generation, known?.offeredAtMs);
    this.#welcome(connection, generation, undefined, { forgotten, unknownNames });
  }

  /** An older unit may have got in while this mediator was cut off from those that knew of the newer. */
  #reviewCertificate(device: string): void {
    const connection = this.#attached.get(device);
    const refusal = connection && this.#refusalAsOlder(connection, this.#parts.directory.find(device));
    if (refusal !== undefined) connection?.close(refusal);
  }

  /** Short-lived certificates are exempt: each process gets a new one at its start, so their order says nothing of units. */
  #refusalAsOlder({ pipe: { peer } }: ConnectedDevice, known: Location | undefined): EsperantoError | undefined {
    if (peer === undefined || peer.lifetimeMs !== undefined) return undefined;
    const newestMs = issueTimeOf(this.#newestOf(known));
    if (newestMs <= issueTimeOf(peer.serial)) return undefined;
    const issued = new Date(newestMs).toISOString();
    const message = `${peer.name} has connected with newer credentials, issued at ${issued}, so these are out of use. To use this unit again, give it new ones from "esperanto realm issue".`;
    return new EsperantoError(SUPERSEDED, message);
  }

  #newestOf(known: Location | undefined): string {
    const serials = known === undefined ? [] : [known.newestSerial, known.serial];
    return serials.filter((serial) => !this.#parts.access.isRevoked(serial)).reduce(newerOf, '');
  }

  /** Closes a connection whose process or certificate has been replaced, or whose process has since connected again. */
  #dismiss(connection: ConnectedDevice, known: Location | undefined): boolean {
    const { device, process, attachment } = connection.greeting;
    const refusal = this.#refusalAsOlder(connection, known);
    if (known?.process === process && known.attachment > attachment) connection.close();
    else if (refusal !== undefined) connection.close(refusal);
    else if (known?.replaced.includes(process) === true && !isNewerThan(connection, known))
      connection.close(superseded(device));
    else return false;
    return true;
  }

  #yield(connection: ConnectedDevice, { device, host }: Location): void {
    if (connection.greeting.takeover === Takeover.WAIT) {
      this.#standbys.add(device, connection);
      return connection.control({ case: 'standby', value: {} });
    }
    const message = `Another process is connected as ${device}, in domain ${host}. Stop it, or set the option or flag "takeover" to replace or wait.`;
    connection.close(new EsperantoError('already_exists', message));
  }

  #attach(connection: ConnectedDevice, generation: number, offeredAtMs: number | undefined): void {
    const { clock, counts, domain, log } = this.#context;
    const { device, process, attachment } = connection.greeting;
    const known = this.#parts.directory.find(device);
    const lastHost = known?.host ?? '';
    const incumbent = this.#attached.get(device);
    if (incumbent !== undefined) {
      this.#detach(incumbent);
      incumbent.close(incumbent.greeting.process === process ? undefined : superseded(device));
    }
    this.#attached.set(device, connection);
    const left = this.#named.of(device).filter(({ id }) => !connection.subscriptions.has(id));
    const subscribe = [...connection.subscriptions.values(), ...left];
    if (subscribe.length > 0) this.#parts.handover.begin(device, { generation, attachment });
    if (lastHost !== '' && lastHost !== domain) counts.handovers++;
    log.info({ device, from: lastHost }, 'A device attached.');

    const earlier =
      known === undefined ? [] : known.process === process ? known.replaced : [known.process, ...known.replaced];
    const replaced = earlier.filter((other) => other !== process).slice(0, REMEMBERED_PROCESSES);
    const stays = (known === undefined ? [] : staysAfter(known, clock.now())).filter((stay) => stay.domain !== domain);
    const serial = connection.pipe.peer?.serial ?? '';
    const epoch = { generation, attachment, revision: 1, rehostings: 0 };
    const isNewProcess = connection.greeting.generation === 0;
    this.#parts.announcer.publish(
      {
        device,
        process,
        ...epoch,
        host: domain,
        online: true,
        ended: false,
        replaced,
        seenAtMs: clock.now(),
        heldSinceMs: isNewProcess ? clock.now() : known?.process === process ? known.heldSinceMs : undefined,
        offeredAtMs,
        stays,
        roles: [...(connection.pipe.peer?.roles ?? [])],
        serial,
        newestSerial: newerOf(this.#newestOf(known), serial),
        labels: connection.greeting.labels,
        versions: known?.process === process ? known.versions : [],
        came: cameTo(domain, known, clock.now()),
      },
      { whole: true, subscribe, unsubscribe: [] },
    );
  }

  #welcome(
    connection: ConnectedDevice,
    generation: number,
    offeredAtMs: number | undefined,
    losses: Partial<Pick<Welcome, 'forgotten' | 'unknownNames' | 'diedMs'>> = {},
  ): void {
    const { clock, domain, limits } = this.#context;
    const [earlierProcess] = this.#parts.directory.find(connection.greeting.device)?.replaced ?? [];
    const earlierProcessMs = offeredAtMs === undefined ? undefined : clock.now() - offeredAtMs;
    const { tupleBytes, leaseMs } = limits;
    connection.welcome();
    // This sends the marks at once and the tuples a moment later. The device starts nothing before its welcome, so on
    // whichever channel a tuple comes, the marks have come first.
    this.#parts.tuples.find(connection.greeting.device)?.reroute();
    connection.control({
      case: 'welcome',
      value: { domain, generation, earlierProcess, earlierProcessMs, ...losses, tupleBytes, leaseMs },
    });
  }

  #detach(connection: ConnectedDevice): void {
    const { device } = connection.greeting;
    connection.detach();
    this.#attached.delete(device);
    this.#parts.handover.abandon(device);
    this.#parts.tuples.find(device)?.reroute();
  }

  #whole({ device }: Location): SubscriptionChange {
    return { whole: true, subscribe: this.#parts.directory.subscriptionsOf(device), unsubscribe: [] };
  }

  #revise(location: Location, changes: Partial<Location>, subscriptions: SubscriptionChange): void {
    this.#parts.announcer.publish(
      { ...location, seenAtMs: this.#context.clock.now(), ...changes, revision: location.revision + 1 },
      subscriptions,
    );
  }

  #later(connection: ConnectedDevice, delayMs: number, callback: () => void): void {
    this.#timers.get(connection)?.cancel();
    const ring = (): void => {
      this.#stopWaiting(connection);
      callback();
    };
    this.#timers.set(connection, this.#context.clock.after(delayMs, ring));
  }

  #stopWaiting(connection: ConnectedDevice): void {
    this.#standbys.delete(connection.greeting.device, connection);
    this.#rivals.delete(connection.greeting.device, connection);
    this.#timers.get(connection)?.cancel();
    this.#timers.delete(connection);
  }
}

/** Whether its certificate is the newest, and that of the device's last connection is not. That one had no right to the id. */
function isNewerThan({ pipe: { peer } }: ConnectedDevice, { serial, newestSerial }: Location): boolean {
  const issuedMs = issueTimeOf(peer?.serial ?? '');
  return peer?.lifetimeMs === undefined && issuedMs > issueTimeOf(serial) && issuedMs >= issueTimeOf(newestSerial);
}

function superseded(device: string): EsperantoError {
  return new EsperantoError(
    SUPERSEDED,
    `Another process connected as ${device} and took its place. Give each process an id of its own.`,
  );
}

/** Its deadline is when it lapses, while no connected process has it registered. */
interface Named extends Scheduled {
  readonly device: string;
  readonly subscription: Subscription;
}

/** The subscriptions that outlive their processes, and how long each has left. Only a device's host ends one. */
class NamedSubscriptions {
  readonly #context: Context;
  readonly #byDevice = new Map<string, Map<string, Named>>();
  readonly #leases: Deadlines<Named>;

  constructor(context: Context, lapse: (device: string, id: string) => void) {
    this.#context = context;
    this.#leases = new Deadlines(context.clock, ({ device, subscription }) => lapse(device, subscription.id));
  }

  of(device: string): Subscription[] {
    return [...(this.#byDevice.get(device)?.values() ?? [])].map(({ subscription }) => subscription);
  }

  add(device: string, subscription: Subscription): void {
    if (!isNamed(subscription.id)) return;
    const named = { device, subscription, dueAtMs: 0, heapIndex: -1 };
    this.#byDevice.set(device, (this.#byDevice.get(device) ?? new Map<string, Named>()).set(subscription.id, named));
  }

  delete(device: string, { id }: Subscription): void {
    const byId = this.#byDevice.get(device);
    const named = byId?.get(id);
    if (named !== undefined) this.#leases.delete(named);
    if (byId?.delete(id) === true && byId.size === 0) this.#byDevice.delete(device);
  }

  /** Starts the lease, as from `sinceMs`, of each that is not held, and stops that of each that is. */
  review(device: string, sinceMs: number, isHeld: (id: string) => boolean): void {
    for (const [id, named] of this.#byDevice.get(device) ?? []) {
      if (isHeld(id)) this.#leases.delete(named);
      else if (named.heapIndex < 0)
        this.#leases.set(named, sinceMs + Math.min(named.subscription.leaseMs || 0, this.#context.limits.leaseMs));
    }
  }

  close(): void {
    this.#leases.clear();
  }
}
