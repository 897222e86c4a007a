import type { Clock } from '../shared/base/clock.js';
import { DAY_MS } from '../shared/base/duration.js';
import { DEFAULT_TUPLE_LIMITS, MIB } from '../shared/base/limits.js';
import type { Logger } from '../shared/base/log.js';
import type { Filter } from '../shared/match/language/filter.js';
import type {
  Announce,
  FilterTable,
  Told,
  Withdrawal,
  PeerQuestion,
  QosWatch,
  RecallAnswer,
  RecallQuestion,
  ServedPeer,
} from '../shared/protocol/gen/pdu_pb.js';
import type { Arrival, ControlInit, ControlPdu, Remark } from '../shared/protocol/hop.js';
import type { Route, Tuple } from '../shared/protocol/tuple.js';
import { BASE_DATAGRAM_BYTES, LARGEST_DATAGRAM_BYTES } from '../shared/transport/packets.js';
import type { DeadCause, Loss, Progress, WaitCause } from './api-views.js';

/** docs/reference/limits.md says what happens at each. */
export interface MediatorLimits {
  /** The body of one tuple. */
  tupleBytes: number;
  /** The longest lease, and so how long an absent device and its subscriptions are remembered. */
  leaseMs: number;
  /** What may wait for one device. Calls, replies and events each get this much. */
  mailboxTuples: number;
  mailboxBytes: number;
  /** Queues that hold something, over all mailboxes. Each peer of each device has its own. */
  queues: number;
  /** Waiting tuples that a newer one can replace, over all mailboxes. Further ones wait like any other. */
  replaceKeys: number;
  /** All that the store holds but dead letters. In a data folder it also leaves the disk a tenth of the room that there is for it. */
  storeBytes: number;
  /** Tuples held in memory because they are neither consumed nor stored yet. */
  memoryBytes: number;
  /** What the domain's shared space holds. */
  spaceTuples: number;
  spaceBytes: number;
  /** Of one device. */
  subscriptions: number;
  /** The memory that they take here, by estimate, with their filters parsed and compiled. */
  subscriptionBytes: number;
  /** Peers that one device serves or reads. */
  peers: number;
  /** Of one device. */
  quenches: number;
  /** Retained events that were published here. */
  retainedEvents: number;
  retainedBytes: number;
  /** Dead letters: how many are kept, their bytes, and for how long. */
  deadLetters: number;
  deadLetterBytes: number;
  deadLetterMs: number;
  /** Stored usage totals: one for each device and period. */
  usageRows: number;
  /** Streams of which accounting remembers what it has counted. */
  usageStreams: number;
  /** Newcomers beyond these are sent to other mediators. That takes a connection, so keep it below `connections`. */
  devices: number;
  connections: number;
  handshakesPerSecond: number;
  /** Tuples and subscriptions taken from all devices together. Further ones wait, as when the core is used up. */
  tuplesPerSecond: number;
  /** How long an event waits for one that came before it. May be `Infinity`. */
  causalWaitMs: number;
  /** How long a member of a service may be out of reach before its calls go to another. */
  memberWaitMs: number;
  /** The largest datagram that this side sends. */
  datagramBytes: number;
}

export const DEFAULT_LIMITS: MediatorLimits = {
  ...DEFAULT_TUPLE_LIMITS,
  mailboxTuples: 1_000_000,
  mailboxBytes: 1024 * MIB,
  queues: 200_000,
  replaceKeys: 200_000,
  storeBytes: Infinity,
  memoryBytes: 64 * MIB,
  spaceTuples: 200_000,
  spaceBytes: 256 * MIB,
  subscriptions: 20_000,
  subscriptionBytes: 256 * MIB,
  peers: 20_000,
  quenches: 256,
  retainedEvents: 100_000,
  retainedBytes: 128 * MIB,
  deadLetters: 100_000,
  deadLetterBytes: 256 * MIB,
  deadLetterMs: 7 * DAY_MS,
  usageRows: 5_000_000,
  usageStreams: 250_000,
  devices: 45_000,
  connections: 50_000,
  handshakesPerSecond: 2_000,
  tuplesPerSecond: Infinity,
  causalWaitMs: 2_000,
  memberWaitMs: 5_000,
  datagramBytes: LARGEST_DATAGRAM_BYTES,
};

export const LEAST_LIMITS: Partial<MediatorLimits> = { datagramBytes: BASE_DATAGRAM_BYTES, storeBytes: MIB };

/** Of a policy or revocations file. */
export const LARGEST_FILE_BYTES = 4 * MIB;

/** Totals since the mediator started. */
export class Counts {
  /** Tuples that devices wrote here, counting each time that one was sent again. */
  written = 0;
  /** Those of them that were events, notifications or for a group. */
  published = 0;
  /** Tuples sent to devices here. */
  delivered = 0;
  /** Tuples sent to other mediators, counting an event once for each of its subscribers there. */
  forwarded = 0;
  /** Events that came from other mediators, counting each once however many subscribers it is for. */
  eventsFromLinks = 0;
  stored = 0;
  expired = 0;
  refused = 0;
  /** Tuples that had no room to wait for their turn, and that their devices send again. */
  shed = 0;
  /** Tuples that a newer one replaced while they waited here, or at a device here. */
  replaced = 0;
  /** Requests that the policy did not grant. */
  denied = 0;
  /** Event copies for which a mailbox had no room. */
  dropped = 0;
  /** Event copies that a link filter did not let out, or in. */
  keptBack = 0;
  /** Devices that came here from another domain. */
  handovers = 0;
  /** Times that a device was asked to go to another mediator. */
  redirected = 0;
  /** Dead letters that a limit or a full disk took before anybody had retried or purged them. */
  deadLettersDropped = 0;
  /** Those whose call turned out to have run, or to have been cancelled or replaced. */
  deadLettersCleared = 0;
  deadLettersRetried = 0;
  /** Connections and links closed for breaking the protocol. */
  malformedPdus = 0;
}

/** What every part of a mediator may be handed. Each picks what it uses. */
export interface Basics {
  readonly domain: string;
  readonly clock: Clock;
  readonly log: Logger;
  readonly limits: MediatorLimits;
  readonly counts: Counts;
  readonly observer: Observer;
  readonly deadLetters: DeadLetterBox;
}

/** An acknowledged call or write will never run. */
export interface Death {
  readonly cause: DeadCause;
  /** For an operator to read. */
  readonly reason: string;
  readonly route: Route;
  readonly seq: number;
  /** Without it the letter has no values, and cannot be retried, unless another report of the call brings them. */
  readonly tuple: Tuple | undefined;
  readonly expiresAtMs: number;
  /** The tuple's, unless given. */
  readonly leaseMs?: number;
  readonly progress: Progress;
  /** How often its receiver died in it. */
  readonly attempts?: number;
}

/** Where any part of a mediator hands in a dead letter. Reports of one call, here or at other mediators, become one. */
export interface DeadLetterBox {
  readonly size: number;
  /**
   * The letter goes into the next commit, with whatever else is changed in this turn. `whenSafe` is called after that
   * commit, or at once for what cannot be a letter: a reply, an event, a withdrawal, or a part of a file or of a take.
   */
  keep(death: Death, whenSafe?: () => void): void;
  /** The call's row has expired while its receiver has it. The letter is stored, and shown once that is no longer so. */
  keepProvisionally(death: Death, isStillOut: () => boolean): void;
  /** The receiver has finished with the call, so a letter that says it expired or was refused is untrue. */
  consumed(streamKey: string, seq: number): void;
  /** The call was cancelled or replaced, so it has no such letter and gets none. */
  withdrawn(streamKey: string, seq: number): void;
  /** A sender keeps its copy of a refused call, which must not run beside the letter's retry. */
  refusalOf(tuple: Tuple): Remark | undefined;
  /** A live tuple lacks room. Returns true if letters are being removed to make some, so that it is worth another try. */
  giveWay(): boolean;
}

export type { DeadCause, Loss, Progress, WaitCause };
export type Fate = Loss | 'forwarded' | 'done' | 'withdrawn' | 'replaced';
export type Role = 'producer' | 'consumer';

/** A tuple has left a mailbox, or was not let in. */
export interface Departure {
  readonly fate: Fate;
  readonly mailbox: string;
  readonly lane: string;
  readonly streamKey: string;
  readonly seq: number;
  /** Unknown only if its row was damaged. */
  readonly route: Route | undefined;
  /** Absent where its bytes are no longer at hand. */
  readonly tuple?: Tuple | undefined;
  /** Given for one that expired, which may be noticed much later. */
  readonly expiresAtMs?: number;
  readonly remark: Remark | undefined;
  /** As far as the mailbox still knows. 'passed' says that its receiver had it and did not run it. */
  readonly progress: Progress | 'passed';
}

/** A device has gone to another domain. */
export interface Move {
  readonly device: string;
  readonly from: string;
  readonly to: string;
  /** A mediator that was stopped or cut off hears of it later. */
  readonly atMs: number;
  /** Tuples that wait for it here. */
  readonly backlog: number;
}

/** How optional features hear of what the core does. It is told synchronously, and changes nothing. */
export interface Observer {
  /** Not told of a tuple that is consumed without ever having been stored. */
  finished(departure: Departure): void;
  /** A tuple that was sent on is left to the store, whose row does not say so. */
  unanswered(progress: 'sent' | 'started', mailbox: string, streamKey: string, seq: number): void;
  /** The store has so many more tuples and bytes, or fewer, on the owner's account. */
  stored(owner: string, role: Role, tuples: number, bytes: number): void;
  moved(move: Move): void;
  /** A connection has greeted. Undefined if nothing is to be counted. */
  meterFor(device: string): Meter | undefined;
}

/** What a meter reads of a mailbox's entry. */
export interface Delivered {
  readonly route: { readonly streamKey: string };
  readonly seq: number;
  readonly withdrawal: Withdrawal;
  readonly contentBytes: number;
  readonly leaseMs: number;
  readonly expiresAtMs: number;
  readonly note: Uint8Array;
}

/** Counts what passes over one connection. */
export interface Meter {
  /** `audience` has the note of each device that an event goes to. */
  produced(arrival: Arrival, audience?: ReadonlyMap<string, Uint8Array>): void;
  consumed(entry: Delivered): void;
}

/** A device or another mediator, as something to send control messages to. */
export interface ControlSink {
  control(pdu: ControlInit, channel?: number): void;
}

/** A device, as one that watches its quality of service. */
export interface PathWatcher extends ControlSink {
  denialToWatch(): Remark | undefined;
}

/** The feature that serves such watches. */
export interface PathWatches {
  watch(watcher: PathWatcher, pdu: QosWatch): void;
  policyChanged(watcher: PathWatcher): void;
  leave(watcher: PathWatcher): void;
}

/** The feature that knows who serves what. */
export interface PeerFinder {
  readonly served: {
    replace(device: string, peers: readonly ServedPeer[]): void;
    /** Without `peer`, the name is no longer served. */
    set(device: string, name: string, peer?: ServedPeer): void;
  };
  find(asker: ControlSink, question: PeerQuestion): void;
}

/** The feature that finds out whether a withdrawn call may have run. */
export interface Recaller {
  ask(asker: ControlSink, question: RecallQuestion): void;
  passOn(answer: Omit<RecallAnswer, '$typeName' | 'request'>, options: { mayForward: boolean }): void;
}

/** A feature's part in the conversation with other mediators. */
export interface ControlHandler {
  /** Sees each control message before the core does, and ignores those that are not its own. */
  control?(pdu: ControlPdu, domain: string, neighbour: ControlSink): void;
  /** The core has said what it says at the start of a link. After a reroute this comes again, with no `unlinked`. */
  linked?(domain: string, neighbour: ControlSink): void;
  unlinked?(domain: string): void;
  retired?(domain: string): void;
  /** What it adds to the answer to an `ask`. */
  answer?(): Partial<Pick<Told, 'drained' | 'spaceTuples' | 'retainedEvents'>>;
}

/** The filters that the mediators on a path have for one another. */
export interface PathFilters {
  /** Every one that an event from its first domain must satisfy. */
  readonly outbound: readonly string[];
  /** Every one that an event for its first domain must satisfy. */
  readonly inbound: readonly string[];
}

/** The way that a pipe takes from us, which is the same for as long as it is open. */
export interface Passage extends PathFilters {
  /** The mediators that relay it, the nearest first. None on a direct link. */
  readonly via: readonly string[];
  /** Of the relays and the far end. */
  readonly tables: readonly FilterTable[];
}

/** What the link filters on the way to a domain leave of its subscriptions. */
export interface Narrowing {
  /** Whether it is certain that no event which passes matches the filter. */
  excludes(filter: Filter): boolean;
  /** The filter for the events that match and also pass. */
  narrow(filter: Filter): Filter;
}

/** Decides which events and subscriptions cross between domains. A trail is the domains that an event has been in. */
export interface LinkPolicy {
  /** False while every event may go anywhere. */
  readonly hasFilters: boolean;
  /** A path to the domain has opened, perhaps in place of another. */
  open(domain: string, passage: Passage, neighbour: ControlSink): void;
  close(domain: string): void;
  /**
   * `ask` puts questions about the event, and ignores the answers. Unless this returns undefined, some would hold up the
   * mediator, and the promise resolves once they no longer do.
   */
  rehearse(event: Tuple, ask: () => unknown): Promise<void> | undefined;
  mayLeave(event: Tuple, trail: readonly string[], domain: string): boolean;
  mayEnter(event: Tuple, trail: readonly string[], domain: string): boolean;
  /** The domain from which its publisher has brought an event that may not reach this one, if there is any. */
  barrierToHere(event: Tuple, sentTo: readonly string[]): string | undefined;
  countKeptBack(domain: string): void;
  /** Something that has been in these domains is about to be sent to another. */
  introduce(to: string, domains: readonly string[]): void;
  /** What a domain is told of a device's subscriptions. */
  announcementFor(domain: string, announce: Announce): Announce;
  outbound(domain: string): Narrowing | undefined;
  /** Whether the present path to the domain has a filter, either way. A device is not sent to such a domain. */
  isFiltered(domain: string): boolean;
}
