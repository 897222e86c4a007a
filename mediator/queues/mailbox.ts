import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { RangeSet } from '../../shared/base/collections.js';
import { DEFAULT_LEASE_MS } from '../../shared/base/limits.js';
import { CONTROL_CHANNEL, firstChannelOf, LEVELS } from '../../shared/base/pipe.js';
import { type Attempt, Kind, type Mark, MarkSchema, Outcome, Withdrawal } from '../../shared/protocol/gen/pdu_pb.js';
import { type Remark, type Sink, UNCLAIMED, UNHANDLED } from '../../shared/protocol/hop.js';
import { MARK_GRACE_MS } from '../../shared/protocol/intake.js';
import type { StoredRecord } from '../../shared/protocol/record-journal.js';
import { WINDOW_TUPLES } from '../../shared/protocol/scheduler.js';
import { REPLACED } from '../../shared/protocol/replacing.js';
import {
  EVENT_LANE,
  laneKeyOf,
  REPLY_LANE,
  type Route,
  streamKeyOfPredecessor,
  type Tuple,
} from '../../shared/protocol/tuple.js';
import type { Basics, Fate, Progress } from '../contracts.js';
import type { WithJournal } from '../store/journal.js';
import { DroppedEvents } from './dropped-events.js';
import { type CausalReadiness, type EventCommons, EventQueue, type EventQueueOwner } from './event-queue.js';
import { COUNTED_LOAD, FairShare } from './fair-share.js';
import { CallQueue, type Entry, type Lane, type Tally } from './lane.js';
import { type LatestCommons, LatestValues } from './latest-values.js';

export const MARKS_TABLE = 'marks';
/** Forgetting older runs only means that a stale copy travels on to the receiver, which knows better. */
const KEPT_RUNS = 32;
const MARKS_PER_PDU = 256;
const FATES = new Map<Outcome, Fate>([
  [Outcome.CONSUMED, 'done'],
  [Outcome.STORED, 'forwarded'],
  [Outcome.EXPIRED, 'expired'],
  [Outcome.REFUSED, 'refused'],
  [Outcome.FULL, 'refused'],
]);
const PASSED_FATES = new Map<string | undefined, Fate>([
  [UNHANDLED.code, 'refused'],
  [UNCLAIMED.code, 'dropped'],
]);

/** Where a mailbox's tuples go now. */
export interface Destination {
  /** The owner's connection, or the link to its host. Undefined when neither is up. */
  readonly sink: Sink<Entry> | undefined;
  readonly isLocal: boolean;
  /** All but replies get a row, however soon they are consumed. */
  readonly storesAtOnce?: boolean;
  /** Changes whenever the owner attaches anew. */
  readonly epoch: string;
  /** Who keeps the marks that the sink is sent: the owner's process, or that of its host during one attachment. */
  readonly process?: string | undefined;
  /** Calls back once that process has had all that was sent before. */
  whenHeard?(callback: () => void): void;
  wants(lane: string, level: number): boolean;
  denialOf?(tuple: Tuple, note: Uint8Array): Remark | undefined;
  /** Why a link filter keeps an event from its owner here, if one does. */
  barrierTo?(event: Tuple): Remark | undefined;
  judging?(event: Tuple, note: Uint8Array): Promise<void> | undefined;
  readinessOf?(event: Tuple, resume?: () => void): CausalReadiness;
}

/** What mailboxes ask of routing. */
export interface Router {
  /** Whether there is another mediator. */
  readonly isFederated: boolean;
  destinationOf(mailbox: string): Destination;
  /** Whether the route's sender is slowed down for the link that it takes, or for the mediator beyond. */
  isPacedFromAfar(route: Route): boolean;
  /** Whether any mediator may have restarted or been cut off since then. */
  hadTroubleSince(atMs: number): boolean;
  whereabouts(mailbox: string, lane: string): Remark;
  /** Tells the mailbox's host once its events of that level have been sent. */
  handOver(mailbox: string, level: number): void;
  /** The sender last heard "stored", so the receipt has to find it by its address. */
  tellSender(mailbox: string, entry: Entry): void;
}

export interface MailboxCommons extends EventCommons, LatestCommons {
  laneOf(mailbox: string, key: string): Lane;
}

/** Everything that this mediator holds for one device or shared space, wherever that is. */
export class Mailbox implements EventQueueOwner {
  readonly name: string;
  readonly marks: StreamMarks;
  /** By key. */
  readonly lanes = new Map<string, Lane>();
  readonly dropped: DroppedEvents;
  /** By share, and then by level. */
  readonly #tallies: ShareTally[][] = [];
  readonly #commons: MailboxCommons;
  readonly #router: Router;
  #destination: Destination;
  #latest: LatestValues | undefined;
  /** The process that is known to have all marks. Having sent them is not enough: a connection may die with them. */
  #markedProcess: string | undefined;
  #marksSent = 0;
  /** The streams with skipped calls of which the sink has yet to hear. */
  #skipped: Set<string> | undefined;
  /**
   * When the owner last came here from another host, or may have. A mediator that was cut off never hears of a stay
   * elsewhere that has ended meanwhile, and one that restarts forgets, so in a federation every attachment counts.
   */
  #cameAtMs = -Infinity;

  constructor(commons: MailboxCommons, router: Router, name: string) {
    this.name = name;
    this.marks = new StreamMarks(commons, name);
    this.#commons = commons;
    this.#router = router;
    this.#destination = router.destinationOf(name);
    // Whatever marks a new mailbox gets from its host's receipts, that host has too.
    if (!this.#destination.isLocal) this.#markedProcess = this.#destination.process;
    this.dropped = new DroppedEvents(commons, name);
    this.dropped.redirect(this.#destination.sink);
  }

  get isLocal(): boolean {
    return this.#destination.isLocal;
  }

  get isEmpty(): boolean {
    return this.lanes.size === 0 && this.marks.isEmpty && this.dropped.count === 0 && this.#latest?.isEmpty !== false;
  }

  get latest(): LatestValues {
    return (this.#latest ??= new LatestValues(this.#commons, {
      name: this.name,
      laneFor: (key) => this.#commons.laneOf(this.name, key),
      noteReplaced: ({ route, seq }) => this.#noteReplaced(route, seq),
    }));
  }

  /** Of its tuples, in all lanes. */
  get count(): number {
    let count = 0;
    for (const lane of this.lanes.values()) count += lane.count;
    return count;
  }

  /** Those of one name, from the highest level down. */
  lanesOf(name: string): Lane[] {
    return LEVELS.flatMap((level) => this.lanes.get(laneKeyOf(name, level)) ?? []);
  }

  createLane(name: string, level: number): Lane {
    const commons = this.#commons;
    const lane = name === EVENT_LANE ? new EventQueue(commons, this, level) : new CallQueue(commons, this, name, level);
    lane.redirect(this.#destination.sink, this.#destination.wants(name, level));
    this.lanes.set(lane.key, lane);
    return lane;
  }

  deleteLane(lane: Lane): void {
    lane.close();
    this.lanes.delete(lane.key);
  }

  tallyFor(lane: string, level: number): ShareTally {
    return ((this.#tallies[shareOf(lane)] ??= [])[level] ??= { count: 0, bytes: 0, senders: undefined });
  }

  /**
   * How full the lane's share of the mailbox is; 1 at the limit. Replies, events and the rest each have a share, and
   * tuples of a lower priority take none of it.
   */
  loadFor(lane: Lane): number {
    const { mailboxTuples, mailboxBytes } = this.#commons.limits;
    let count = 0;
    let bytes = 0;
    const tallies = this.#tallies[shareOf(lane.name)] ?? [];
    for (let level = 0; level <= lane.level; level++) {
      count += tallies[level]?.count ?? 0;
      bytes += tallies[level]?.bytes ?? 0;
    }
    return Math.max(count / mailboxTuples, bytes / mailboxBytes);
  }

  /** Whether the sender may add to a share that has this load. */
  hasRoomFor(sender: string, { name, level }: Lane, load: number, limit: number): boolean {
    return load < limit || (this.tallyFor(name, level).senders ??= new FairShare()).admits(sender, load, limit);
  }

  /** The sender's tuple has been let in, when its share had that load. */
  charge(sender: string, lane: Lane, loadBefore: number): void {
    const load = this.loadFor(lane);
    const tally = this.tallyFor(lane.name, lane.level);
    if (load < COUNTED_LOAD) tally.senders = undefined;
    else if (load > loadBefore) (tally.senders ??= new FairShare()).took(sender, load - loadBefore, load);
  }

  /** Whether the tuple is the next in its stream, and later ones that are here may be waiting for it. */
  isAwaited(lane: Lane, tuple: Tuple, expiresAtMs: number): boolean {
    if (!lane.entries.isOvertaken(tuple)) return false;
    const nowMs = this.#commons.clock.now();
    return tuple.after.every(
      (predecessor) =>
        predecessor.seq <= this.marks.highestOf(streamKeyOfPredecessor(tuple.route, predecessor)) ||
        expiresAtMs + predecessor.outlivesMs <= nowMs,
    );
  }

  /** Follows the owner to wherever it is now. */
  reroute(): void {
    const [before, now] = [this.#destination, this.#router.destinationOf(this.name)];
    const hasMoved = now.sink !== before.sink || now.epoch !== before.epoch;
    this.#destination = now;
    const mayHaveBeenAway = hasMoved && now.process !== undefined && this.#router.isFederated;
    if (now.isLocal && (!before.isLocal || mayHaveBeenAway)) this.#cameAtMs = this.#commons.clock.now();
    if (hasMoved) {
      if (now.sink !== undefined && (now.process === undefined || now.process !== this.#markedProcess))
        this.#sendMarks();
      this.dropped.redirect(now.sink);
    }
    for (const lane of this.lanes.values()) {
      if (hasMoved) lane.redirect(now.sink, now.wants(lane.name, lane.level));
      else lane.setWanted(now.wants(lane.name, lane.level));
    }
  }

  mergeMarks(marks: readonly Mark[]): void {
    const news = this.marks.merge(marks);
    if (news.length === 0) return;
    this.marks.persist();
    this.#sendMarks(news);
  }

  storesAtOnce({ kind }: Route): boolean {
    return this.#destination.storesAtOnce === true && kind !== Kind.REPLY;
  }

  whereabouts(lane: string): Remark {
    return this.#router.whereabouts(this.name, lane);
  }

  consumed(entry: Entry, announced: boolean): void {
    const { route, seq } = entry;
    const { deadLetters } = this.#commons;
    this.marks.forgetAttempt(route.streamKey, seq);
    if (route.isOrdered && entry.withdrawal !== Withdrawal.SIGNAL) {
      if (deadLetters.size > 0) deadLetters.consumed(route.streamKey, seq);
      this.marks.add(route.streamKey, seq, seq, entry.expiresAtMs + MARK_GRACE_MS);
      if (entry.withdrawal === Withdrawal.IN_PLACE && route.kind === Kind.REQUEST)
        this.marks.addWithdrawn(route.streamKey, seq, seq, entry.expiresAtMs + MARK_GRACE_MS);
    }
    if (!announced && (route.kind === Kind.ONEWAY || route.kind === Kind.REPLY))
      this.#router.tellSender(this.name, entry);
  }

  reached({ route, seq, expiresAtMs }: Entry, outcome: Outcome, remark: Remark | undefined): void {
    const keepUntilMs = expiresAtMs + MARK_GRACE_MS;
    if (outcome === Outcome.PASSED) this.marks.forgetAttempt(route.streamKey, seq);
    if (outcome === Outcome.STARTED) this.marks.raise(route.streamKey, 'started', seq, keepUntilMs);
    else if (remark?.code === UNHANDLED.code) this.marks.raise(route.streamKey, 'unhandled', seq, keepUntilMs);
    else if (remark?.code === UNCLAIMED.code && this.isLocal) this.#commons.counts.dropped++;
  }

  skip({ route: { streamKey }, seq, expiresAtMs }: Entry): void {
    this.marks.skip(streamKey, seq, expiresAtMs + MARK_GRACE_MS);
    this.marks.persist();
    if (this.#skipped === undefined) {
      this.#commons.clock.soon(() => {
        this.#sendMarks([...(this.#skipped ?? [])]);
        this.#skipped = undefined;
      });
    }
    (this.#skipped ??= new Set()).add(streamKey);
  }

  /** For observers and dead letters. `entry` is the tuple's copy in memory, if it has one. */
  progressOf(streamKey: string, seq: number, entry?: Entry): Progress {
    // A withdrawal is sent and consumed in the tuple's place, which says nothing of the tuple.
    const isItself = entry === undefined || entry.withdrawal === Withdrawal.UNSPECIFIED;
    if (isItself && this.marks.has(streamKey, seq)) return 'finished';
    if (entry?.isStarted === true) return 'started';
    return isItself && (entry?.copies ?? 0) > 0 ? 'sent' : 'unknown';
  }

  noteOutcome(entry: Entry, outcome: Outcome, remark?: Remark): void {
    const { route, seq, withdrawal } = entry;
    if (outcome === Outcome.CONSUMED && remark?.code === REPLACED.code && withdrawal === Withdrawal.UNSPECIFIED) {
      this.#commons.counts.replaced++;
      return this.#noteReplaced(route, seq);
    }
    if (withdrawal === Withdrawal.REPLACED) return;
    const fate = outcome === Outcome.PASSED && this.isLocal ? PASSED_FATES.get(remark?.code) : FATES.get(outcome);
    // The copies of events that arrive late are many, and nobody asks after them.
    if (fate === undefined || (route.isEvent && (fate === 'done' || fate === 'forwarded'))) return;
    const isWithdrawn = (fate === 'done' || fate === 'expired') && withdrawal !== Withdrawal.UNSPECIFIED;
    const { lane, streamKey } = route;
    const progress = outcome === Outcome.PASSED ? 'passed' : this.progressOf(streamKey, seq, entry);
    const { tuple, expiresAtMs } = entry;
    const departure = { mailbox: this.name, lane, streamKey, seq, route, tuple, expiresAtMs, remark };
    this.#commons.observer.finished({ ...departure, progress, fate: isWithdrawn ? 'withdrawn' : fate });
  }

  /** Only a withdrawn request is held back this way: another's copy may mean that the reply was lost with the server. */
  isConsumed({ route, seq, isWithdrawn }: Tuple): boolean {
    if (route.kind === Kind.REQUEST) return !isWithdrawn && this.marks.isWithdrawn(route.streamKey, seq);
    return route.kind === Kind.ONEWAY && this.marks.has(route.streamKey, seq);
  }

  denialOf(tuple: Tuple, note: Uint8Array): Remark | undefined {
    const destination = this.#destination;
    return destination.denialOf?.(tuple, note) ?? (tuple.route.isEvent ? destination.barrierTo?.(tuple) : undefined);
  }

  judging(event: Tuple, note: Uint8Array): Promise<void> | undefined {
    return this.#destination.judging?.(event, note);
  }

  readinessOf(event: Tuple, resume?: () => void): CausalReadiness {
    return this.#destination.readinessOf?.(event, resume) ?? 'ready';
  }

  wasHeldUp({ expiresAtMs, leaseMs }: Entry, readiness: CausalReadiness): boolean {
    const writtenAtMs = expiresAtMs - leaseMs;
    const isOld = this.#cameAtMs - writtenAtMs > this.#commons.limits.causalWaitMs;
    // A link that is silent, and not yet given up, shows only in a wait that has run out.
    return isOld && this.isLocal && (readiness === 'ahead' || this.#router.hadTroubleSince(writtenAtMs));
  }

  eventsTurnedDown(level: number): void {
    this.#router.handOver(this.name, level);
  }

  isReplaced({ expiresAtMs, note }: Entry, tuple: Tuple): boolean {
    if (!this.latest.isReplaced(tuple, expiresAtMs, note)) return false;
    this.#commons.counts.replaced++;
    this.#noteReplaced(tuple.route, tuple.seq);
    return true;
  }

  left(entry: Entry): void {
    this.#latest?.left(entry);
  }

  persistMarks(): void {
    this.marks.persist();
  }

  committing(): void {
    this.marks.persist();
    this.#latest?.persist();
  }

  /** Forgets what was known of tuples whose leases are over. */
  expire(nowMs: number, marksKeptLongerMs: number): void {
    this.marks.expire(nowMs - marksKeptLongerMs);
    this.#latest?.expire(nowMs - MARK_GRACE_MS);
  }

  #noteReplaced(route: Route, seq: number): void {
    const { lane, streamKey } = route;
    if (route.isOrdered) this.#commons.deadLetters.withdrawn(streamKey, seq);
    const progress = this.progressOf(streamKey, seq);
    const departure = { mailbox: this.name, lane, streamKey, seq, route, remark: undefined, progress };
    this.#commons.observer.finished({ ...departure, fate: 'replaced' });
  }

  #sendMarks(streams?: readonly string[]): void {
    const [destination, sending] = [this.#destination, ++this.#marksSent];
    const { sink } = destination;
    this.#markedProcess = undefined;
    if (sink === undefined) return;
    const peerNowMs = sink.toPeerTime(this.#commons.clock.now());
    const marks = this.marks
      .export((localMs) => sink.toPeerTime(localMs), streams)
      .filter(({ expiresAt }) => expiresAt > peerNowMs);
    for (let start = 0; start < marks.length; start += MARKS_PER_PDU) {
      const value = { mailbox: this.name, marks: marks.slice(start, start + MARKS_PER_PDU) };
      // News of a start must reach a device ahead of the tuple, and only a channel keeps its order.
      const isNewsOfStart =
        streams !== undefined &&
        destination.isLocal &&
        value.marks.some(({ started, attempts }) => started > 0 || attempts.length > 0);
      for (const channel of isNewsOfStart ? LEVELS.map(firstChannelOf) : [CONTROL_CHANNEL])
        sink.control({ case: 'marks', value }, channel);
    }
    const confirm = (): void => {
      if (sending === this.#marksSent) this.#markedProcess = destination.process;
    };
    if (marks.length === 0) confirm();
    else destination.whenHeard?.(confirm);
  }
}

interface ShareTally extends Tally {
  senders: FairShare | undefined;
}

function shareOf(name: string): number {
  return name === REPLY_LANE ? 0 : name === EVENT_LANE ? 1 : 2;
}

interface StreamMark {
  readonly consumed: RangeSet;
  /** The requests among them that were consumed as withdrawals. */
  withdrawn: RangeSet | undefined;
  /** The highest seq that the owner has said so of. */
  started: number;
  unhandled: number;
  purged: number;
  /** By seq, for the tuples that are being tried again after a death. */
  attempts: Map<number, Attempt> | undefined;
  expiresAtMs: number;
  isDirty: boolean;
  isStored: boolean;
}

/**
 * What a mailbox's owner is known to have consumed. A stored tuple names predecessors that may since have been consumed
 * and deleted; without these marks, a restarted receiver would wait for them until its own lease ran out. What it has
 * started is kept too, for a receiver whose state file is put back from an older copy.
 */
export class StreamMarks {
  readonly #context: Pick<Basics, 'clock' | 'limits'> & WithJournal;
  readonly #mailbox: string;
  readonly #streams = new Map<string, StreamMark>();
  readonly #dirty = new Set<string>();

  constructor(context: Pick<Basics, 'clock' | 'limits'> & WithJournal, mailbox: string) {
    this.#context = context;
    this.#mailbox = mailbox;
  }

  get isEmpty(): boolean {
    return this.#streams.size === 0;
  }

  get size(): number {
    return this.#streams.size;
  }

  get streamKeys(): Iterable<string> {
    return this.#streams.keys();
  }

  restore({ value }: StoredRecord): void {
    const { stream, runs, withdrawn, started, unhandled, purged, attempts, expiresAt } = fromBinary(MarkSchema, value);
    const expiresAtMs = this.#context.journal.time.fromStoreTimeAtLatest(expiresAt);
    this.#streams.set(stream, {
      consumed: new RangeSet(runs),
      withdrawn: withdrawn.length === 0 ? undefined : new RangeSet(withdrawn),
      started,
      unhandled,
      purged,
      attempts: attempts.length === 0 ? undefined : new Map(attempts.map((attempt) => [attempt.seq, attempt])),
      expiresAtMs,
      isDirty: false,
      isStored: true,
    });
  }

  has(streamKey: string, seq: number): boolean {
    return this.#streams.get(streamKey)?.consumed.has(seq) === true;
  }

  isWithdrawn(streamKey: string, seq: number): boolean {
    return this.#streams.get(streamKey)?.withdrawn?.has(seq) === true;
  }

  knows(streamKey: string): boolean {
    return this.#streams.has(streamKey);
  }

  consumedOf(streamKey: string): RangeSet | undefined {
    return this.#streams.get(streamKey)?.consumed;
  }

  /** Every tuple up to this one has had its turn. */
  highestOf(streamKey: string): number {
    const mark = this.#streams.get(streamKey);
    return mark === undefined ? 0 : Math.max(mark.consumed.highest, mark.unhandled);
  }

  add(streamKey: string, first: number, last: number, expiresAtMs: number): void {
    const { consumed } = this.#touch(streamKey, expiresAtMs);
    consumed.add(first, last);
    consumed.keepHighest(KEPT_RUNS);
  }

  addWithdrawn(streamKey: string, first: number, last: number, expiresAtMs: number): void {
    const withdrawn = (this.#touch(streamKey, expiresAtMs).withdrawn ??= new RangeSet());
    withdrawn.add(first, last);
    withdrawn.keepHighest(KEPT_RUNS);
  }

  /** Returns whether that is news. */
  raise(streamKey: string, what: 'started' | 'unhandled' | 'purged', seq: number, expiresAtMs: number): boolean {
    if (!Number.isSafeInteger(seq) || seq <= (this.#streams.get(streamKey)?.[what] ?? 0)) return false;
    this.#touch(streamKey, expiresAtMs)[what] = seq;
    return true;
  }

  /** Also an earlier call may be the one whose lease lasts longest, and the mark has to outlast them all. */
  skip(streamKey: string, seq: number, expiresAtMs: number): void {
    const mark = this.#touch(streamKey, expiresAtMs);
    mark.unhandled = Math.max(mark.unhandled, seq);
    mark.purged = Math.max(mark.purged, seq);
  }

  /** Returns the streams of which the marks told something new. */
  merge(marks: readonly Mark[]): string[] {
    return marks.flatMap((mark) => {
      const { stream, runs, started, unhandled, purged } = mark;
      const [highest, expiresAtMs] = [this.highestOf(stream), this.#expiryOf(mark)];
      for (const [first, last] of new RangeSet(runs)) this.add(stream, first, last, expiresAtMs);
      for (const [first, last] of new RangeSet(mark.withdrawn)) this.addWithdrawn(stream, first, last, expiresAtMs);
      this.raise(stream, 'unhandled', unhandled, expiresAtMs);
      const news = [
        this.raise(stream, 'started', started, expiresAtMs),
        this.raise(stream, 'purged', purged, expiresAtMs),
        this.#mergeAttempts(mark),
      ];
      return news.includes(true) || this.highestOf(stream) > highest ? stream : [];
    });
  }

  /** The owner's word counts for its attempts, and for nothing else in the marks. */
  noteAttempts(marks: readonly Mark[]): void {
    for (const mark of marks) this.#mergeAttempts(mark);
    this.persist();
  }

  forgetAttempt(streamKey: string, seq: number): void {
    if (this.#streams.get(streamKey)?.attempts?.delete(seq) === true) this.#touch(streamKey, -Infinity);
  }

  /** `translate` puts the expiries on the reader's clock. */
  export(translate: (localMs: number) => number, streams: Iterable<string> = this.#streams.keys()): Mark[] {
    return [...streams].flatMap((stream) => {
      const mark = this.#streams.get(stream);
      if (mark === undefined) return [];
      const { consumed, started, unhandled, purged, expiresAtMs } = mark;
      const runs = [...consumed.bounds];
      const attempts = [...(mark.attempts?.values() ?? [])];
      return create(MarkSchema, {
        stream,
        runs,
        withdrawn: [...(mark.withdrawn?.bounds ?? [])],
        started,
        unhandled,
        purged,
        attempts,
        expiresAt: translate(expiresAtMs),
      });
    });
  }

  /** Marks change with every call, so they are written only beside rows: a healthy call costs no disk write. */
  persist(): void {
    for (const streamKey of this.#dirty) {
      const mark = this.#streams.get(streamKey);
      if (mark === undefined) continue;
      [mark.isDirty, mark.isStored] = [false, true];
      this.#record(streamKey);
    }
    this.#dirty.clear();
  }

  expire(nowMs: number): void {
    for (const [streamKey, { expiresAtMs, isStored }] of this.#streams) {
      if (expiresAtMs > nowMs) continue;
      this.#streams.delete(streamKey);
      this.#dirty.delete(streamKey);
      if (isStored) this.#record(streamKey);
    }
  }

  #expiryOf({ expiresAt }: Mark): number {
    const { clock, limits } = this.#context;
    return Math.min(expiresAt || 0, clock.now() + 2 * Math.max(limits.leaseMs, DEFAULT_LEASE_MS));
  }

  /** Returns whether any is news. */
  #mergeAttempts(mark: Mark): boolean {
    const known = this.#streams.get(mark.stream);
    const news = mark.attempts.filter(
      ({ seq, version }) => version > (known?.attempts?.get(seq)?.version ?? 0) && !this.has(mark.stream, seq),
    );
    if (news.length === 0) return false;
    const attempts = (this.#touch(mark.stream, this.#expiryOf(mark)).attempts ??= new Map<number, Attempt>());
    for (const attempt of news) attempts.set(attempt.seq, attempt);
    // No more than a window can be with the owner, so the oldest are of tuples that have expired.
    for (const seq of attempts.keys()) {
      if (attempts.size <= WINDOW_TUPLES) break;
      attempts.delete(seq);
    }
    return true;
  }

  #touch(streamKey: string, expiresAtMs: number): StreamMark {
    let mark = this.#streams.get(streamKey);
    if (mark === undefined) {
      mark = {
        consumed: new RangeSet(),
        withdrawn: undefined,
        started: 0,
        unhandled: 0,
        purged: 0,
        attempts: undefined,
        expiresAtMs,
        isDirty: false,
        isStored: false,
      };
      this.#streams.set(streamKey, mark);
    }
    if (expiresAtMs > mark.expiresAtMs) mark.expiresAtMs = expiresAtMs;
    if (!mark.isDirty) this.#dirty.add(streamKey);
    mark.isDirty = true;
    return mark;
  }

  #record(streamKey: string): void {
    const { journal } = this.#context;
    journal.record(MARKS_TABLE, `${this.#mailbox} ${streamKey}`, () => {
      const [mark] = this.export((localMs) => journal.time.toStoreTime(localMs), [streamKey]);
      return mark && toBinary(MarkSchema, mark);
    });
  }
}
