import { MalformedError } from '../../shared/base/bytes.js';
import type { Deadlines, Scheduled } from '../../shared/base/clock.js';
import { BoundedMap, StreamMap } from '../../shared/base/collections.js';
import type { EsperantoError } from '../../shared/base/errors.js';
import { MIB } from '../../shared/base/limits.js';
import { Kind, Outcome, Withdrawal } from '../../shared/protocol/gen/pdu_pb.js';
import { type Remark, type Sink, type Upstream } from '../../shared/protocol/hop.js';
import { REPLACED, standInFor } from '../../shared/protocol/replacing.js';
import {
  type Auditable,
  type Auditor,
  type Scheduler,
  type SendQueue,
  SendWindow,
  WINDOW_TUPLES,
} from '../../shared/protocol/scheduler.js';
import {
  AGE_UNKNOWN,
  laneKeyOf,
  mergeNotes,
  NO_BYTES,
  RESTORED,
  type Route,
  splitTupleId,
  streamKeyOfPredecessor,
  Tuple,
  tupleId,
} from '../../shared/protocol/tuple.js';
import type { Basics, Death, Progress } from '../contracts.js';
import type { WithJournal } from '../store/journal.js';
import type { Page, TupleKey, TupleRow } from '../store/store.js';
import { Backlog, type BacklogOwner, comparePositions, type RowState, type Storable } from './backlog.js';
import { canDie } from './dead-letters.js';
import { KnownRows } from './known-rows.js';
import type { Place } from './stand-ins.js';

/** A tuple that is not consumed within this, and some round trips, is stored. */
const PATIENCE_MS = 50;
/** The next mediator does the storing, unless it falls silent. */
const LINK_PATIENCE_MS = 500;
const PATIENT_ROUND_TRIPS = 4;
export const PAGE_ROWS = { fewest: 64, most: 1024 } as const;
const READ_RETRY_MS = 2_000;
/** About 100,000 streams of senders with names of a usual length. */
const REMEMBERED_STREAMS_BYTES = 16 * MIB;

export type QueueContext = Basics & WithJournal & { readonly auditor?: Auditor | undefined };

/** What all lanes of a mediator share. */
export interface LaneCommons extends QueueContext {
  readonly memory: { hold(tuple: Tuple): void; release(tuple: Tuple): void };
  readonly storeTimes: Deadlines<Entry>;
  readonly purges: {
    readonly inForce: { readonly size: number };
    /** Returns whether a purge covers the entry, which is then gone. */
    takeOut(entry: Entry): boolean;
  };
  nextRank(): number;
  schedulerOf(sink: Sink<Entry>): Scheduler;
}

/** What some lanes hold between them, in memory or stored. */
export interface Tally {
  count: number;
  bytes: number;
}

/** The mailbox, as its lanes know it. */
export interface LaneOwner {
  readonly name: string;
  /** Whether the sink is the receiver itself, and not the next mediator. */
  readonly isLocal: boolean;
  /** Whether a tuple is stored even while it flows. */
  storesAtOnce(route: Route): boolean;
  whereabouts(lane: string): Remark;
  /** That in which such a lane counts its tuples. */
  tallyFor(lane: string, level: number): Tally;
  /** `announced` says that the receipt went back along the tuple's own path. */
  consumed(entry: Entry, announced: boolean): void;
  /** The receiver is starting the tuple, or has passed it for the reason given. */
  reached(entry: Entry, outcome: Outcome, remark: Remark | undefined): void;
  /** The call will never come, so its receiver must not hold back those that name it. */
  skip(entry: Entry): void;
  /** Tells the observer what became of the tuple. */
  noteOutcome(entry: Entry, outcome: Outcome, remark?: Remark): void;
  progressOf(streamKey: string, seq: number, entry?: Entry): Progress;
  isConsumed(tuple: Tuple): boolean;
  /** Why the sink may not be given the tuple, if it may not. The lane then lets go of it. */
  denialOf(tuple: Tuple, note: Uint8Array): Remark | undefined;
  /** Given while a link filter would take long to say that of an event. */
  judging(event: Tuple, note: Uint8Array): Promise<void> | undefined;
  /** Whether a newer tuple is safe here, which it can be if this one was out when that came. */
  isReplaced(entry: Entry, tuple: Tuple): boolean;
  /** A tuple that has a slot has left the mailbox. */
  left(entry: Entry): void;
  persistMarks(): void;
  /** Rows are about to be written or deleted. */
  committing(): void;
}

/** When to stop waiting, besides when the lane has sent all that it holds. */
export interface Patience {
  /** When its window is full. */
  readonly orBlocked: boolean;
  /** When it gets another sink. Without this, the callback is then dropped. */
  readonly orMoved: boolean;
}

/** Whether a lane may send. One that may is still held back by its scheduler while it backs off or its window is full. */
export type LaneState =
  /** It has no sink. */
  | 'detached'
  /** Its peer is not served. It sends nothing more, but still hears of what it has sent. */
  | 'unwanted'
  | 'open'
  /** Its first event is waiting for one that came before it, or for the verdict of a link filter. */
  | 'awaitingCause'
  | 'closed';

/**
 * One queue of a mailbox. While its sink keeps up, tuples pass through memory and never touch the disk; what has to
 * wait is stored, and paged back in order. Delivering, forwarding and handing over differ only in the sink.
 */
export abstract class Lane implements SendQueue, BacklogOwner<Entry>, Auditable {
  /** What becomes of a tuple for which its mailbox has no room. */
  abstract readonly whenFull: 'refuse' | 'drop';
  /** The peer's, or a reserved one. With the level it makes the key. */
  readonly name: string;
  readonly level: number;
  readonly key: string;
  readonly backlog: Backlog<Entry>;
  readonly entries: Entries;
  readonly knownRows = new KnownRows();
  readonly window: SendWindow;
  readonly mailbox: LaneOwner;
  readonly tally: Tally;
  readonly #commons: LaneCommons;
  #state: LaneState = 'detached';
  /** Undefined exactly while it is detached or closed. */
  #outlet: { readonly sink: Sink<Entry>; readonly scheduler: Scheduler } | undefined;
  /** May also hold entries that have stopped waiting. */
  #waiting: Entry[] = [];
  #watchers: (Patience & { readonly callback: () => void })[] = [];

  constructor(commons: LaneCommons, mailbox: LaneOwner, name: string, level: number) {
    this.name = name;
    this.level = level;
    this.key = laneKeyOf(name, level);
    this.#commons = commons;
    this.mailbox = mailbox;
    this.tally = mailbox.tallyFor(name, level);
    this.backlog = new Backlog(commons, { mailbox: mailbox.name, lane: this.key }, this);
    this.entries = new Entries(commons, this);
    this.window = new SendWindow(this, name, level);
  }

  get isEmpty(): boolean {
    return this.entries.size === 0 && this.backlog.isEmpty && this.#watchers.length === 0;
  }

  /** Of its tuples, in memory or stored. */
  get count(): number {
    return this.backlog.count + this.entries.unstoredCount;
  }

  get bytes(): number {
    return this.backlog.bytes + this.entries.unstoredBytes;
  }

  get isClosed(): boolean {
    return this.#state === 'closed';
  }

  get size(): number {
    return this.entries.size;
  }

  get mailboxName(): string {
    return this.mailbox.name;
  }

  /** Whether a new tuple would be sent on at once. */
  get isFlowing(): boolean {
    return !this.#hasWork && this.#hasRoom();
  }

  get #hasWork(): boolean {
    return this.#waiting.length > 0 || this.backlog.state !== 'caughtUp';
  }

  add(tuple: Tuple, expiresAtMs: number, note: Uint8Array, upstream: Upstream): void {
    this.#commons.auditor?.touched(this);
    // A sender whose patience ends with the lease gives up on a call that is dead already.
    if (tuple.isWithdrawn && canDie(tuple.route) && expiresAtMs > this.#commons.clock.now())
      this.#commons.deadLetters.withdrawn(tuple.route.streamKey, tuple.seq);
    const known = this.entries.of(tuple);
    if (known !== undefined) return this.#merge(known, tuple, expiresAtMs, upstream);
    const entry = this.entries.add(tuple, expiresAtMs, this.rankOf(tuple, this.#commons), note);
    entry.upstream = upstream;
    if (this.#takeOutIfPurged(entry)) return;
    const nowMs = this.#commons.clock.now();
    if (!this.isFlowing || !this.#sendIfDue(entry, nowMs)) {
      this.#wait(entry);
      this.onQueued(tuple);
    }
    this.#planStoring(entry, nowMs);
  }

  /** Stores the entry at once, and never refuses it: the row of an older tuple goes for it. */
  storeInPlaceOfAnother(entry: Entry): void {
    entry.hasReplaced = true;
    this.store(entry);
  }

  /** Lets go of a tuple that no other names, be it in memory or in the store. */
  replaceByNothing(id: string): void {
    const entry = this.entries.withId(id);
    if (entry === undefined) return this.#deleteRow(id);
    entry.answer(Outcome.PASSED, REPLACED);
    this.discard(entry, Outcome.PASSED);
    this.resume();
  }

  /** Lets go of a tuple that this mediator wrote and no longer needs, unless it is on its way. */
  takeBack(id: string): void {
    const entry = this.entries.withId(id);
    if (entry === undefined && this.backlog.count > 0) this.#deleteRow(id);
    else if (entry?.isOut === false) this.discard(entry, Outcome.PASSED);
  }

  /** The tuples that the stand-in covers keep their rows, and their senders wait, until it is safe. */
  replaceByStandIn({ standIn, rank, expiresAtMs }: Place, covered: readonly string[], hasRow: boolean): void {
    const known = this.entries.of(standIn);
    if (known !== undefined) this.#recall(known);
    const entry =
      known === undefined
        ? this.entries.add(standIn, expiresAtMs, rank, NO_BYTES)
        : this.entries.revise(known, standIn, expiresAtMs);
    if (known === undefined) entry.row = 'uncertain';
    entry.covered ??= [];
    for (const id of covered) {
      const other = this.entries.withId(id);
      const { upstream, covered: further = [] } = other ?? {};
      if (further.length > entry.covered.length) entry.covered = appended(further, entry.covered);
      else appended(entry.covered, further);
      entry.covered.push({ id, upstream, hasRow: other?.hasRow !== false });
      if (other === undefined) continue;
      this.#recall(other);
      this.entries.drop(other);
    }
    this.#wait(entry);
    if (hasRow) this.store(entry);
    else this.#planStoring(entry);
  }

  /**
   * Sends everything again, to another sink or another attachment. Receipts still due from the old one are ignored:
   * were a late "stored" believed after the device came back, A→B→C→A would delete the last copy.
   */
  redirect(sink: Sink<Entry> | undefined, isWanted: boolean): void {
    this.recallFrom(0);
    this.#detach();
    if (sink !== undefined) {
      this.#outlet = { sink, scheduler: this.#commons.schedulerOf(sink) };
      this.#state = isWanted ? 'open' : 'unwanted';
    }
    this.#tellWatchers('moved');
    this.window.progressed();
    this.startOver();
  }

  setWanted(isWanted: boolean): void {
    if (this.#outlet === undefined) return;
    if (!isWanted) this.#state = 'unwanted';
    else if (this.#state === 'unwanted') this.#state = 'open';
    this.#wake();
  }

  /** Goes over the lane from its start, for what was deferred. */
  startOver(): void {
    for (const entry of this.entries.values()) if (entry.state === 'deferred') this.#wait(entry);
    this.backlog.rewind();
    this.#outlet?.scheduler.release(this.window);
    this.resume();
  }

  /** Calls back once all that waits has been sent. */
  whenDrained(callback: () => void, patience: Patience): void {
    this.#watchers.push({ ...patience, callback });
    this.#wake();
  }

  takeTurn(): void {
    const { backlog, window } = this;
    this.#commons.auditor?.touched(this);
    if (backlog.state === 'reading') return;
    if (backlog.state === 'caughtUp' || !this.#hasRoom())
      return this.#drain({ rows: [], last: backlog.state === 'caughtUp' });
    const count = Math.max(PAGE_ROWS.fewest, Math.min(PAGE_ROWS.most, WINDOW_TUPLES - window.tuples));
    backlog.read(count, window.freeBytes, (page) => {
      this.#commons.auditor?.touched(this);
      if (page === undefined) return this.#outlet?.scheduler.wakeLater(window, READ_RETRY_MS);
      this.#drain(page);
      if (backlog.state === 'behind' && this.#hasRoom()) this.#wake();
    });
  }

  receipt(entry: Entry, outcome: Outcome, remark: Remark | undefined): void {
    this.#commons.auditor?.touched(this);
    if (outcome === Outcome.STARTED || outcome === Outcome.PASSED) {
      this.mailbox.reached(entry, outcome, remark);
      if (this.backlog.count > 0) this.mailbox.persistMarks();
      if (outcome === Outcome.STARTED) return void (entry.isStarted = true);
    }
    if (outcome === Outcome.HELD) entry.becomeHeld();
    else entry.becomeDeferred();
    if (outcome === Outcome.BUSY || outcome === Outcome.FULL || outcome === Outcome.REFUSED) entry.copies--;
    if (outcome === Outcome.REFUSED) this.#deny(entry, remark);
    else if (outcome === Outcome.CONSUMED) {
      this.mailbox.consumed(entry, entry.answer(outcome));
      if (entry.hasRow || remark !== undefined) this.mailbox.noteOutcome(entry, outcome, remark);
      if (this.backlog.count > 0) this.mailbox.persistMarks();
      this.discard(entry, outcome);
    } else if (outcome === Outcome.BUSY || outcome === Outcome.FULL) this.#turnedDown(entry, outcome, remark);
    else if (outcome === Outcome.DEFERRED) this.#leaveToStore(entry);
    else if (outcome !== Outcome.HELD) {
      if (outcome === Outcome.EXPIRED && this.mailbox.isLocal) this.#commons.counts.expired++;
      entry.answer(outcome, remark);
      this.letGo(entry, outcome, remark);
    }
    if (this.#hasWork) this.#wake();
  }

  store(entry: Entry): void {
    if (entry.expiresAtMs > this.#commons.clock.now()) this.backlog.put(entry);
    else this.#expireUnlessSent(entry);
  }

  /** Deletes a row whose lease is over. Returns false if something else is about to delete or replace it. */
  expireRow(key: TupleKey): boolean {
    const entry = this.entries.withId(key.id);
    const isRenewed = entry !== undefined && entry.row !== 'none' && !entry.isStored;
    if (this.backlog.isDoomed(key) || (isRenewed && entry.expiresAtMs > this.#commons.clock.now())) return false;
    if (entry !== undefined) entry.wasStored = true;
    this.#deleteRow(key.id);
    return true;
  }

  committing(): void {
    this.mailbox.committing();
  }

  stored(entries: readonly Entry[]): void {
    if (entries.length === 0) return;
    const whereabouts = this.mailbox.whereabouts(this.name);
    this.#commons.counts.stored += entries.length;
    for (const entry of entries) {
      this.entries.markStored(entry);
      entry.answer(Outcome.STORED, whereabouts);
      this.#letGoOfCovered(entry);
      this.#leaveToStore(entry);
    }
    this.#waiting = this.#waiting.filter(isWaiting);
    this.#wake();
  }

  notStored(entries: readonly Entry[], failure: EsperantoError): readonly Entry[] {
    const nowMs = this.#commons.clock.now();
    const isForGood =
      failure.code === 'resource_exhausted' && !(entries.length > 0 && this.#commons.deadLetters.giveWay());
    for (const entry of entries) {
      // Only a full disk is sure to have kept nothing, and only an unsent tuple is sure never to run.
      const isRefusable = isForGood && entry.route.isOrdered && entry.isRefusable;
      if (isRefusable && entry.revision === 0 && entry.answer(Outcome.FULL, failure)) {
        this.#commons.counts.refused++;
        this.letGo(entry, Outcome.FULL, failure);
      } else if (entry.expiresAtMs <= nowMs) this.#expireUnlessSent(entry);
    }
    this.#waiting = this.#waiting.filter(isWaiting);
    return entries.filter(({ tuple }) => tuple !== undefined);
  }

  close(): void {
    this.#detach();
    this.#state = 'closed';
    this.backlog.rewind();
  }

  violation(): string | undefined {
    const { window, backlog, entries } = this;
    const all = [...entries.values()];
    const [sent, unstored] = [all.filter(({ state }) => state === 'sent'), all.filter(({ isStored }) => !isStored)];
    const name = `the lane "${this.key}" of ${this.mailboxName}`;
    if (window.tuples !== sent.length || window.bytes !== bytesOf(sent))
      return `the window of ${name} counts ${window.tuples} transfers, and ${sent.length} are in flight`;
    if (this.#state === 'detached' && all.some(({ isOut }) => isOut)) return `${name} awaits receipts without a sink`;
    if (entries.unstoredCount !== unstored.length || entries.unstoredBytes !== bytesOf(unstored))
      return `${name} counts ${entries.unstoredCount} tuples in memory alone, and has ${unstored.length}`;
    const willWake =
      this.#state !== 'open' || window.turn !== 'idle' || window.tuples > 0 || backlog.state === 'reading';
    return willWake || (backlog.state === 'caughtUp' && !all.some(isWaiting)) ? undefined : `nothing will wake ${name}`;
  }

  /** Where a new tuple belongs among the others. */
  protected abstract rankOf(tuple: Tuple, commons: LaneCommons): number;
  /** The note with which to send the tuple, or undefined if it has to wait until `resume` is called. */
  protected abstract noteFor(entry: Entry, tuple: Tuple): Uint8Array | undefined;
  /** The mailbox to name in a transfer, where the tuple's own route does not. */
  protected abstract get addressee(): string;
  /** A new tuple could not be sent at once. */
  protected onQueued(_tuple: Tuple): void {}
  /** The sink has turned a tuple down. */
  protected onTurnedDown(_entry: Entry, _isFirst: boolean): void {}
  /** The lane has something to send to its sink, or no longer has. */
  protected onBehind(_isBehind: boolean): void {}

  readonly resume = (): void => {
    if (this.#state === 'awaitingCause') this.#state = 'open';
    this.#wake();
  };

  /** Takes back the transfer with this number, and all later ones. */
  protected recallFrom(number: number): void {
    this.window.restart();
    for (const entry of this.entries.values()) {
      if (entry.state === 'waiting' || (entry.isOut && entry.number < number)) continue;
      this.#recall(entry);
      this.#leaveToStore(entry);
    }
  }

  #detach(): void {
    this.#outlet?.scheduler.release(this.window);
    this.#outlet = undefined;
    this.#state = 'detached';
    this.onBehind(false);
  }

  #merge(entry: Entry, tuple: Tuple, expiresAtMs: number, upstream: Upstream): void {
    if (tuple.revision <= entry.revision) {
      if (entry.isStored) return upstream.answer(Outcome.STORED, this.mailbox.whereabouts(this.name));
      return entry.tuple === undefined ? upstream.answer(Outcome.EXPIRED) : entry.addUpstream(upstream);
    }
    // The receiver may be running the tuple that this one withdraws, so it goes out even past a full window.
    const wasOut = entry.isOut;
    this.#recall(entry);
    const successor = this.entries.revise(entry, tuple, expiresAtMs);
    successor.addUpstream(upstream);
    if (!wasOut || !this.#transmit(successor)) this.#wait(successor);
    this.#planStoring(successor);
  }

  #wait(entry: Entry): void {
    entry.becomeWaiting();
    this.#waiting.push(entry);
    this.resume();
  }

  #wake(): void {
    this.#commons.auditor?.touched(this);
    if (this.#outlet === undefined) return;
    this.onBehind(true);
    this.#outlet.scheduler.wake(this.window);
  }

  #planStoring(entry: Entry, nowMs = this.#commons.clock.now()): void {
    if (entry.isGone) return;
    // Were requests stored for being behind others that are, a lane that had once fallen behind would stay so.
    const isBehind = this.backlog.state !== 'caughtUp' && !entry.isOfExchange;
    if (this.#outlet === undefined || this.#state === 'unwanted' || isBehind) return this.store(entry);
    if (this.mailbox.storesAtOnce(entry.route)) return this.store(entry);
    const patienceMs = this.mailbox.isLocal ? PATIENCE_MS : LINK_PATIENCE_MS;
    this.#commons.storeTimes.set(entry, nowMs + patienceMs + PATIENT_ROUND_TRIPS * this.#outlet.sink.rttMs);
  }

  #hasRoom(): boolean {
    return this.#state === 'open' && this.#outlet?.scheduler.admits(this.window) === true;
  }

  /** Returns false if the entry has to go on waiting. */
  #transmit(entry: Entry): boolean {
    const { tuple, expiresAtMs } = entry;
    if (this.#outlet === undefined || tuple === undefined) return false;
    if (this.#takeOutIfPurged(entry)) return true;
    const isReplaced = tuple.route.slot !== '' && this.mailbox.isReplaced(entry, tuple);
    if (isReplaced && !tuple.route.isOrdered) {
      this.replaceByNothing(entry.id);
      return true;
    }
    const verdict = tuple.route.isEvent ? this.mailbox.judging(tuple, entry.note)?.then(this.resume) : undefined;
    const denial = verdict === undefined ? this.mailbox.denialOf(tuple, entry.note) : undefined;
    const note = verdict === undefined ? this.noteFor(entry, tuple) : undefined;
    if (denial !== undefined) this.#deny(entry, denial);
    else if (note === undefined) {
      if (this.#state === 'open') this.#state = 'awaitingCause';
    } else if (this.mailbox.isConsumed(tuple)) this.receipt(entry, Outcome.CONSUMED, undefined);
    else {
      const restart = entry.becomeSent();
      const { level, channel } = this.window;
      const { bytes } = isReplaced ? standInFor(tuple) : tuple;
      const { route } = tuple;
      const cargo = { route, tuple: bytes, expiresAtMs, restart, mailbox: this.addressee, note, level, channel };
      entry.number = this.#outlet.sink.send(entry, cargo);
      if (this.mailbox.isLocal) this.#commons.counts.delivered++;
      else this.#commons.counts.forwarded++;
      if (entry.isStored) this.entries.releaseBytes(entry);
    }
    return entry.state !== 'waiting';
  }

  /** Sends the page's rows, and the entries in memory that belong among them, in order and while there is room. */
  #drain({ rows, last }: Page): void {
    const nowMs = this.#commons.clock.now();
    const waiting = this.#waiting.filter(isWaiting).sort(comparePositions);
    let [nextRow, nextWaiting] = [0, 0];
    while (this.#hasRoom()) {
      const [row, entry] = [rows[nextRow], waiting[nextWaiting]];
      if (entry !== undefined && (row === undefined ? last : comparePositions(entry, row) < 0)) {
        nextWaiting++;
        this.#sendIfDue(entry, nowMs);
      } else if (row !== undefined) {
        nextRow++;
        this.backlog.pass(row);
        const recovered = this.backlog.isDoomed(row) ? undefined : this.entries.recover(row);
        if (recovered !== undefined && !this.#sendIfDue(recovered, nowMs) && !waiting.includes(recovered))
          waiting.push(recovered);
      } else break;
    }
    this.#waiting = waiting.filter(isWaiting);
    if (last && nextRow === rows.length && this.backlog.state !== 'caughtUp') this.backlog.catchUp();

    if (!this.#hasWork && this.window.turn !== 'backingOff') {
      this.onBehind(false);
      this.#tellWatchers('drained');
    } else if (this.window.isFull) this.#tellWatchers('blocked');
  }

  /** Returns false if the entry has to go on waiting. */
  #sendIfDue(entry: Entry, nowMs: number): boolean {
    if (entry.state === 'waiting' && entry.expiresAtMs <= nowMs) this.#expireUnlessSent(entry);
    return entry.state !== 'waiting' || this.#transmit(entry);
  }

  #tellWatchers(news: 'drained' | 'blocked' | 'moved'): void {
    const watchers = this.#watchers;
    if (watchers.length === 0) return;
    this.#watchers = news === 'blocked' ? watchers.filter(({ orBlocked }) => !orBlocked) : [];
    for (const { callback, orBlocked, orMoved } of watchers) {
      if (news === 'drained' || (news === 'blocked' ? orBlocked : orMoved)) callback();
    }
  }

  #turnedDown(entry: Entry, outcome: Outcome, remark: Remark | undefined): void {
    // Once this mediator has said "stored", the tuple is its own to deliver, and it can only try again.
    const mayRefuse = outcome === Outcome.FULL && !entry.hasRow && entry.isRefusable;
    if (mayRefuse && entry.answer(outcome, remark)) return this.letGo(entry, outcome, remark);
    this.#leaveToStore(entry);
    this.onTurnedDown(entry, this.#outlet?.scheduler.backOff(this.window) === true);
  }

  #takeOutIfPurged(entry: Entry): boolean {
    const { purges } = this.#commons;
    return purges.inForce.size > 0 && purges.takeOut(entry);
  }

  #deny(entry: Entry, denial: Remark | undefined): void {
    entry.answer(entry.copies === 0 ? Outcome.REFUSED : Outcome.PASSED, denial);
    this.letGo(entry, Outcome.REFUSED, denial);
  }

  #recall(entry: Entry): void {
    if (entry.isOut) this.#outlet?.sink.forget(entry.number);
    entry.becomeDeferred();
  }

  /** Frees what memory need no longer hold of an entry, if it is stored or dead. */
  #leaveToStore(entry: Entry): void {
    if (!entry.isStored && entry.tuple !== undefined) return;
    if (entry.isOut) return this.entries.releaseBytes(entry);
    // Its row may have expired while it was out, and then nothing else would count it.
    if (!entry.isGone && entry.expiresAtMs <= this.#commons.clock.now()) return this.#expireUnlessSent(entry);
    if (entry.state === 'deferred') this.backlog.hasDeferredRows = true;
    else this.backlog.fallBehind(entry);
    const { route, seq, copies, withdrawal, isStarted } = entry;
    if (isStarted || (copies > 0 && withdrawal === Withdrawal.UNSPECIFIED))
      this.#commons.observer.unanswered(isStarted ? 'started' : 'sent', this.mailboxName, route.streamKey, seq);
    this.entries.drop(entry);
  }

  /** One that is out may be running, so its receipt is still wanted. */
  #expireUnlessSent(entry: Entry): void {
    entry.answer(Outcome.EXPIRED);
    if (entry.isOut) return this.entries.releaseBytes(entry);
    this.#commons.counts.expired++;
    this.letGo(entry, Outcome.EXPIRED);
  }

  letGo(entry: Entry, outcome: Outcome, remark?: Remark): void {
    const mayHaveRow = entry.hasRow || entry.wasStored || this.backlog.hasDeferredRows;
    const isKept = mayHaveRow && this.#keepIfDead(entry, outcome, remark);
    if (!isKept) this.mailbox.noteOutcome(entry, outcome, remark);
    this.discard(entry, outcome);
  }

  /**
   * Whoever has a call's row has acknowledged it, and so keeps its letter. A mediator that only passes it on keeps none.
   * Returns whether there is sure to be one.
   */
  #keepIfDead(entry: Entry, outcome: Outcome, remark: Remark | undefined): boolean {
    const verdict = this.#verdictOn(entry, outcome, remark);
    if (verdict === undefined) return false;
    const { deadLetters } = this.#commons;
    const { route, seq, tuple, expiresAtMs, leaseMs, wasStored } = entry;
    const progress = this.mailbox.progressOf(route.streamKey, seq, entry);
    const death = { ...verdict, route, seq, tuple, expiresAtMs, leaseMs, progress };
    if (wasStored && tuple !== undefined) deadLetters.keep(death);
    else {
      this.backlog.takeOut(entry.id, (row) => {
        if (wasStored || row !== undefined) deadLetters.keep({ ...death, tuple: readRow(row) });
      });
    }
    return wasStored;
  }

  #verdictOn(entry: Entry, outcome: Outcome, remark: Remark | undefined): Pick<Death, 'cause' | 'reason'> | undefined {
    const { route, seq, tuple, withdrawal } = entry;
    if (!canDie(route) || withdrawal !== Withdrawal.UNSPECIFIED) return undefined;
    if (this.mailbox.progressOf(route.streamKey, seq) === 'finished') return undefined;
    if (outcome === Outcome.REFUSED || isDenial(outcome, remark)) {
      // If its row is only just being written, its sender has had the refusal as its answer.
      const isUnacknowledged = entry.hasRow && !entry.wasStored;
      return isUnacknowledged ? undefined : { cause: 'refused', reason: remark?.message ?? 'No cause was given.' };
    }
    // A receiver goes on without a call once that has expired by its own clock, or has been replaced.
    const isExpired = outcome === Outcome.EXPIRED || (outcome === Outcome.PASSED && !remark?.code && route.slot === '');
    if (!isExpired || (tuple !== undefined && route.slot !== '' && this.mailbox.isReplaced(entry, tuple)))
      return undefined;
    return { cause: 'expired', reason: expiryReason(this.mailbox.whereabouts(this.name)) };
  }

  /** Removes the entry from memory and from the store. */
  discard(entry: Entry, outcome: Outcome): void {
    this.#commons.auditor?.released({ mailbox: this.mailboxName, lane: this.key, id: entry.id }, outcome);
    if (entry.hasRow || this.backlog.hasDeferredRows) this.#deleteRow(entry.id);
    this.window.progressed();
    this.entries.drop(entry);
    if (entry.route.slot === '') return;
    this.mailbox.left(entry);
    this.#letGoOfCovered(entry);
  }

  #letGoOfCovered(standIn: Entry): void {
    for (const { id, upstream, hasRow } of standIn.covered?.splice(0) ?? []) {
      this.#commons.auditor?.released({ mailbox: this.mailboxName, lane: this.key, id }, Outcome.PASSED);
      upstream?.answer(Outcome.PASSED, REPLACED);
      if (hasRow) this.#deleteRow(id);
    }
  }

  #deleteRow(id: string): void {
    const { streamKey, seq } = splitTupleId(id);
    this.knownRows.delete(streamKey, seq);
    this.backlog.delete(id);
  }
}

/** Calls for one peer, or replies. Calls name their predecessors, so only the one that is turned down has to go again. */
export class CallQueue extends Lane {
  readonly whenFull = 'refuse';

  protected get addressee(): string {
    return '';
  }

  protected rankOf(_tuple: Tuple, commons: LaneCommons): number {
    return commons.nextRank();
  }

  protected noteFor({ note }: Entry): Uint8Array {
    return note;
  }
}

/** A mediator passes a tuple that it refuses, if a copy may have got through before. */
export function isDenial(outcome: Outcome, remark: Remark | undefined): boolean {
  return outcome === Outcome.PASSED && (remark?.code === 'permission_denied' || remark?.code === 'not_found');
}

export function expiryReason({ message }: Remark): string {
  return `Its lease ran out, and ${message}.`;
}

/** Undefined if the row is damaged, which a store without checksums does not notice. */
export function readRow(bytes: Uint8Array | undefined): Tuple | undefined {
  try {
    return bytes && new Tuple(bytes);
  } catch (error) {
    if (error instanceof MalformedError) return undefined;
    throw error;
  }
}

function appended<Item>(list: Item[], more: readonly Item[]): Item[] {
  for (const item of more) list.push(item);
  return list;
}

const isWaiting = ({ state }: Entry): boolean => state === 'waiting';
const bytesOf = (entries: readonly Entry[]): number => entries.reduce((sum, { size }) => sum + size, 0);

export type EntryState =
  /** Not sent to the present sink. */
  | 'waiting'
  | 'sent'
  /** Sent, and set aside by the receiver. */
  | 'held'
  /** Sent and turned down. It goes again when the lane is rewound. */
  | 'deferred'
  /** No longer in memory: consumed, or left to the store. */
  | 'gone';

/** A mailbox's copy of a tuple, while it is in memory. Its deadline is when it will be stored. */
export class Entry implements Scheduled, Storable {
  dueAtMs = 0;
  heapIndex = -1;
  /** Changed by the `become` methods alone. */
  state: EntryState = 'waiting';
  row: RowState = 'none';
  readonly route: Route;
  readonly seq: number;
  readonly revision: number;
  readonly withdrawal: Withdrawal;
  readonly size: number;
  readonly contentBytes: number;
  readonly leaseMs: number;
  /** Let go of once it is both sent and stored. */
  tuple: Tuple | undefined;
  /** Whoever has not yet been told that this is safe. */
  upstream: Upstream | undefined;
  /** Of its latest transfer. */
  number = 0;
  /** Copies sent on and not turned down. While there is one, nobody may be told that the tuple was refused. */
  copies = 0;
  /** How often storing it has been put off. */
  putOffs = 0;
  /** Its receiver has said that it is starting it. */
  isStarted = false;
  /** Some revision of it has had a row here, so its sender may have been told that it is safe. */
  wasStored = false;
  /** The row of an older tuple has gone for it. */
  hasReplaced = false;
  /** Of a stand-in that is not safe yet: the tuples before it for which it stands too. */
  covered: { readonly id: string; readonly upstream: Upstream | undefined; readonly hasRow: boolean }[] | undefined =
    undefined;

  constructor(
    readonly lane: Lane,
    tuple: Tuple,
    readonly expiresAtMs: number,
    readonly rank: number,
    readonly note: Uint8Array,
  ) {
    this.tuple = tuple;
    this.route = tuple.route;
    this.seq = tuple.seq;
    this.revision = tuple.revision;
    this.withdrawal = tuple.withdrawal;
    this.size = tuple.bytes.length;
    this.contentBytes = tuple.contentBytes;
    this.leaseMs = tuple.leaseMs;
  }

  get id(): string {
    return tupleId(this);
  }

  get isStored(): boolean {
    return this.row === 'committed';
  }

  /**
   * What it holds of the memory budget, which only storing has to free. An event that was read back may wait for its
   * cause, and would keep that out for good if it counted.
   */
  get unstoredTuple(): Tuple | undefined {
    return this.isStored ? undefined : this.tuple;
  }

  /** Whether it is a request or a reply, of which nobody waits to hear that it is stored. */
  get isOfExchange(): boolean {
    return this.route.kind === Kind.REQUEST || this.route.kind === Kind.REPLY;
  }

  get hasRow(): boolean {
    return this.row === 'committed' || this.row === 'uncertain';
  }

  /** Whether its sender can still be told, truly and with no loss, that it was not taken. */
  get isRefusable(): boolean {
    return this.copies === 0 && !this.hasReplaced;
  }

  /** Whether a receipt is to come for it. */
  get isOut(): boolean {
    return this.state === 'sent' || this.state === 'held';
  }

  get isGone(): boolean {
    return this.state === 'gone';
  }

  /** Returns whether it is the first since its lane went back to its start. */
  becomeSent(): boolean {
    this.state = 'sent';
    this.copies++;
    return this.lane.window.enter(this.route, this.size);
  }

  becomeWaiting(): void {
    this.#leaveWindowAs('waiting');
  }

  becomeHeld(): void {
    this.#leaveWindowAs('held');
  }

  becomeDeferred(): void {
    this.#leaveWindowAs('deferred');
  }

  becomeGone(): void {
    this.#leaveWindowAs('gone');
  }

  /** Returns false if nobody was waiting to hear. */
  answer(outcome: Outcome, remark?: Remark): boolean {
    const { upstream } = this;
    this.upstream = undefined;
    upstream?.answer(outcome, remark);
    return upstream !== undefined;
  }

  /** Copies of one tuple can come by several paths at once, and each is owed a receipt. */
  addUpstream(upstream: Upstream): void {
    const earlier = this.upstream;
    if (earlier instanceof Upstreams) earlier.all.push(upstream);
    else this.upstream = earlier === undefined ? upstream : new Upstreams([earlier, upstream]);
  }

  #leaveWindowAs(state: EntryState): void {
    if (this.state === 'sent') this.lane.window.leave(this.size);
    this.state = state;
  }
}

class Upstreams implements Upstream {
  constructor(readonly all: Upstream[]) {}

  answer(outcome: Outcome, remark?: Remark): void {
    for (const upstream of this.all) upstream.answer(outcome, remark);
  }
}

/** The part of a lane that is in memory, and the account of what that costs. */
class Entries {
  /** Of the entries that have no row yet. */
  unstoredCount = 0;
  unstoredBytes = 0;
  readonly #commons: LaneCommons;
  readonly #lane: Lane;
  readonly #byId = new StreamMap<Entry>();
  /** The highest seq of each ordered stream with a successor that has had to wait in the store. */
  readonly #storedBehind = new BoundedMap<number>(REMEMBERED_STREAMS_BYTES);

  constructor(commons: LaneCommons, lane: Lane) {
    this.#commons = commons;
    this.#lane = lane;
  }

  get size(): number {
    return this.#byId.size;
  }

  of({ route, seq }: Tuple): Entry | undefined {
    return this.#byId.get(route.streamKey, seq);
  }

  withId(id: string): Entry | undefined {
    const { streamKey, seq } = splitTupleId(id);
    return this.#byId.get(streamKey, seq);
  }

  values(): Iterable<Entry> {
    return this.#byId.values();
  }

  add(tuple: Tuple, expiresAtMs: number, rank: number, note: Uint8Array): Entry {
    const { time } = this.#commons.journal;
    const isRestored = time.restoredAt !== undefined && time.isBeforeRestore(expiresAtMs - tuple.leaseMs);
    const entry = new Entry(this.#lane, tuple, expiresAtMs, rank, isRestored ? mergeNotes(note, RESTORED) : note);
    this.#byId.set(entry.route.streamKey, entry.seq, entry);
    this.#commons.memory.hold(tuple);
    this.#count(entry, 1);
    return entry;
  }

  /** Replaces an entry by a later revision of its tuple, which takes over its place and its debts. */
  revise(entry: Entry, tuple: Tuple, expiresAtMs: number): Entry {
    this.drop(entry);
    const { upstream, copies, isStarted, wasStored, hasReplaced, covered } = entry;
    const successor = this.add(tuple, expiresAtMs, entry.rank, entry.note);
    if (entry.hasRow) successor.row = 'uncertain';
    return Object.assign(successor, { upstream, copies, isStarted, wasStored, hasReplaced, covered });
  }

  /** The entry for a row that was read back, which may be in memory already. */
  recover(row: TupleRow): Entry {
    const known = this.withId(row.id);
    if (known?.hasRow === false) known.row = 'uncertain';
    if (known !== undefined) known.wasStored = true;
    if (known !== undefined && (known.revision >= row.revision || known.state !== 'waiting')) return known;
    // A stale copy must not take the place of the stored withdrawal or correction.
    known?.answer(Outcome.STORED);
    if (known !== undefined) this.drop(known);
    const { time } = this.#commons.journal;
    const [tuple, expiresAtMs] = [new Tuple(row.tuple), time.fromStoreTime(row.expiresAt)];
    const note = time.isAgeUnknown(expiresAtMs - tuple.leaseMs) ? mergeNotes(row.note, AGE_UNKNOWN) : row.note;
    const entry = this.add(tuple, expiresAtMs, row.rank, note);
    this.markStored(entry);
    return entry;
  }

  markStored(entry: Entry): void {
    if (!entry.isStored) this.#count(entry, -1);
    this.#releaseBudget(entry);
    entry.row = 'committed';
    entry.wasStored = true;
    const { route, seq, tuple } = entry;
    if (!route.isEvent) this.#lane.knownRows.add(route.streamKey, seq, entry.revision);
    if (!route.isOrdered) return;
    this.#noteStoredBehind(route.streamKey, seq - 1);
    for (const predecessor of tuple?.after ?? []) {
      if (predecessor.stream !== undefined)
        this.#noteStoredBehind(streamKeyOfPredecessor(route, predecessor), predecessor.seq);
    }
  }

  /** Whether a tuple that its sender wrote later has been stored. */
  isOvertaken({ route, seq }: Pick<Tuple, 'route' | 'seq'>): boolean {
    return seq <= (this.#storedBehind.get(route.streamKey) ?? 0);
  }

  releaseBytes(entry: Entry): void {
    this.#releaseBudget(entry);
    entry.tuple = undefined;
  }

  /** Removes the entry from memory. Its row, if it has one, stays. */
  drop(entry: Entry): void {
    if (entry.isGone) return;
    entry.becomeGone();
    this.#byId.delete(entry.route.streamKey, entry.seq);
    this.#commons.storeTimes.delete(entry);
    if (entry.row !== 'none') this.#lane.backlog.cancelPut(entry);
    if (!entry.isStored) this.#count(entry, -1);
    this.releaseBytes(entry);
  }

  #releaseBudget({ unstoredTuple }: Entry): void {
    if (unstoredTuple !== undefined) this.#commons.memory.release(unstoredTuple);
  }

  #noteStoredBehind(streamKey: string, seq: number): void {
    if (seq <= (this.#storedBehind.get(streamKey) ?? 0)) return;
    this.#storedBehind.set(streamKey, seq);
  }

  #count({ size }: Entry, sign: 1 | -1): void {
    const { tally } = this.#lane;
    this.unstoredCount += sign;
    this.unstoredBytes += sign * size;
    tally.count += sign;
    tally.bytes += sign * size;
  }
}
