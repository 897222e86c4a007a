import { Alarm } from '../../shared/base/clock.js';
import type { EsperantoError } from '../../shared/base/errors.js';
import type { Remark, Sink, Upstream } from '../../shared/protocol/hop.js';
import { Outcome, Withdrawal } from '../../shared/protocol/gen/pdu_pb.js';
import { AHEAD, EVENT_LANE, HELD_UP, mergeNotes, type Tuple } from '../../shared/protocol/tuple.js';
import { Window, WINDOW_TUPLES } from '../../shared/protocol/window.js';
import type { Page, Position } from '../store/store.js';
import { DrainWatch, type Patience } from './drain-watch.js';
import { comparePositions, type Entry, type EntryOwner } from './entry.js';
import { Entries } from './entries.js';
import type { BackloggedLane, LaneCommons, LaneOwner } from './lane-owner.js';
import { LaneRows, type RowsOwner } from './lane-rows.js';

const PAUSE_MS = { forPipe: 20, first: 50, longest: 2_000 } as const;
const PAGE_ROWS = { fewest: 64, most: 1024 } as const;

/**
 * One queue of a mailbox. While its sink keeps up, tuples pass through memory and never touch the disk; what has to
 * wait is stored, and paged back in order. Delivering, forwarding and handing over differ only in the sink.
 */
export class Lane implements EntryOwner, RowsOwner, BackloggedLane {
  readonly name: string;
  readonly rows: LaneRows;
  readonly entries: Entries;
  readonly window: Window;
  readonly #commons: LaneCommons;
  readonly #mailbox: LaneOwner;
  readonly #resumeAlarm: Alarm;
  /** May also hold entries that have stopped waiting. */
  #waiting: Entry[] = [];
  #sink: Sink<Entry> | undefined;
  #isWanted = false;
  /** Every row up to here has been sent to this sink. */
  #cursor: Position | undefined;
  /** The store may have rows past the cursor that are not in memory. */
  #hasUnread = false;
  #hasDeferredRows = false;
  /** Names the read in progress, whose page is void if this changes. */
  #reading: object | undefined;
  #isPumpDue = false;
  #isRestarting = true;
  #isPaused = false;
  #pauseMs: number = PAUSE_MS.first;
  /** Its first event is waiting for one that came before it. */
  #isStalled = false;
  readonly #watch = new DrainWatch();

  constructor(commons: LaneCommons, mailbox: LaneOwner, name: string) {
    this.name = name;
    this.#commons = commons;
    this.#mailbox = mailbox;
    this.rows = new LaneRows(commons, { mailbox: mailbox.name, lane: name }, this);
    this.entries = new Entries(commons, this, this.rows);
    this.window = new Window(name);
    this.#resumeAlarm = new Alarm(commons.clock, () => (this.#isPaused ? this.rewind() : this.#pump()));
  }

  get isEmpty(): boolean {
    return this.entries.size === 0 && this.rows.isEmpty && this.#watch.isEmpty;
  }

  /** Of its tuples, in memory or stored. */
  get count(): number {
    return this.rows.count + this.entries.unstoredCount;
  }

  get bytes(): number {
    return this.rows.bytes + this.entries.unstoredBytes;
  }

  get mailboxName(): string {
    return this.#mailbox.name;
  }

  /** Whether a new tuple would be sent on at once. */
  get isFlowing(): boolean {
    return this.#waiting.length === 0 && !this.#hasUnread && this.#hasRoom();
  }

  add(tuple: Tuple, expiresAtMs: number, note: Uint8Array, upstream: Upstream): void {
    const known = this.entries.of(tuple);
    if (known !== undefined) return this.#merge(known, tuple, expiresAtMs, upstream);
    const rank = tuple.route.isEvent ? tuple.stamp : this.#commons.nextRank();
    const entry = this.entries.add(tuple, expiresAtMs, rank, note);
    entry.upstream = upstream;
    if (!this.isFlowing || !this.#transmit(entry)) this.#wait(entry);
    // Its wait for its predecessors begins now, and not when it gets to the front.
    if (entry.state === 'waiting' && tuple.route.isEvent) this.#mailbox.standingOf(tuple);
    this.#planStoring(entry);
  }

  /**
   * Sends everything again, to another sink or another attachment. Receipts still due from the old one are ignored:
   * were a late "stored" believed after the device came back, A→B→C→A would delete the last copy.
   */
  redirect(sink: Sink<Entry> | undefined, isWanted: boolean): void {
    this.#recallAll();
    this.#sink = sink;
    this.#isWanted = isWanted;
    this.#commons.backloggedEventLanes.delete(this);
    this.#watch.tell('moved');
    this.#pauseMs = PAUSE_MS.first;
    this.rewind();
  }

  /** A lane that is not wanted sends nothing more, but still hears of what it has sent. */
  setWanted(isWanted: boolean): void {
    this.#isWanted = isWanted;
    this.#pumpSoon();
  }

  /** Goes over the lane from its start, for what was deferred. */
  rewind(): void {
    for (const entry of this.entries.values()) if (entry.state === 'deferred') this.#wait(entry);
    this.#cursor = this.#reading = undefined;
    this.#hasUnread = this.rows.count > 0;
    this.#isPaused = this.#isStalled = this.#hasDeferredRows = false;
    this.#resumeAlarm.cancel();
    this.#pumpSoon();
  }

  /** Calls back once all that waits has been sent. */
  whenDrained(callback: () => void, patience: Patience): void {
    this.#watch.add(callback, patience);
    this.#pumpSoon();
  }

  receipt(entry: Entry, outcome: Outcome, remark: Remark | undefined): void {
    if (outcome === Outcome.STARTED || outcome === Outcome.PASSED) {
      this.#mailbox.reached(entry, outcome, remark);
      if (this.rows.count > 0) this.#mailbox.persistMarks();
      if (outcome === Outcome.STARTED) return void (entry.isStarted = true);
    }
    if (entry.state === 'sent') this.window.leave(entry.size);
    entry.state = outcome === Outcome.HELD ? 'held' : 'deferred';
    if (outcome === Outcome.BUSY || outcome === Outcome.FULL || outcome === Outcome.REFUSED) entry.copies--;
    if (outcome === Outcome.REFUSED) this.#deny(entry, remark);
    else if (outcome === Outcome.CONSUMED) {
      this.#mailbox.consumed(entry, entry.answer(outcome));
      if (entry.hasRow) this.#mailbox.noteOutcome(entry, outcome);
      if (this.rows.count > 0) this.#mailbox.persistMarks();
      this.#discard(entry);
    } else if (outcome === Outcome.BUSY || outcome === Outcome.FULL) this.#turnedDown(entry, outcome, remark);
    else if (outcome === Outcome.DEFERRED) this.#leaveToStore(entry);
    else if (outcome !== Outcome.HELD) {
      if (outcome === Outcome.EXPIRED && this.#mailbox.isLocal) this.#commons.counts.expired++;
      entry.answer(outcome, remark);
      this.#letGo(entry, outcome, remark);
    }
    if (this.#waiting.length > 0 || this.#hasUnread) this.#pumpSoon();
  }

  store(entry: Entry): void {
    if (entry.expiresAtMs > this.#commons.clock.now()) this.rows.put(entry);
    else this.#expireUnlessSent(entry);
  }

  committing(): void {
    this.#mailbox.persistMarks();
  }

  stored(entries: readonly Entry[]): void {
    if (entries.length === 0) return;
    const whereabouts = this.#mailbox.whereabouts(this.name);
    this.#commons.counts.stored += entries.length;
    for (const entry of entries) {
      this.entries.markStored(entry);
      entry.answer(Outcome.STORED, whereabouts);
      this.#leaveToStore(entry);
    }
    this.#waiting = this.#waiting.filter(({ state }) => state === 'waiting');
    this.#pumpSoon();
  }

  notStored(entries: readonly Entry[], failure: EsperantoError): readonly Entry[] {
    const nowMs = this.#commons.clock.now();
    for (const entry of entries) {
      // Only a full disk is sure to have kept nothing, and only an unsent tuple is sure never to run.
      const isRefusable = failure.code === 'resource_exhausted' && entry.route.isOrdered && entry.copies === 0;
      if (isRefusable && entry.revision === 0 && entry.answer(Outcome.FULL, failure)) {
        this.#commons.counts.refused++;
        this.#letGo(entry, Outcome.FULL, failure);
      } else if (entry.expiresAtMs <= nowMs) this.#expireUnlessSent(entry);
    }
    this.#waiting = this.#waiting.filter(({ state }) => state === 'waiting');
    return entries.filter(({ tuple }) => tuple !== undefined);
  }

  close(): void {
    this.#sink = this.#reading = undefined;
    this.#commons.backloggedEventLanes.delete(this);
    this.#resumeAlarm.cancel();
  }

  #merge(entry: Entry, tuple: Tuple, expiresAtMs: number, upstream: Upstream): void {
    if (tuple.revision <= entry.revision) {
      if (entry.isStored) return upstream.answer(Outcome.STORED, this.#mailbox.whereabouts(this.name));
      return entry.tuple === undefined ? upstream.answer(Outcome.EXPIRED) : entry.addUpstream(upstream);
    }
    // The receiver may be running the tuple that this one withdraws, so it goes out even past a full window.
    const wasOut = entry.state === 'sent' || entry.state === 'held';
    this.#recall(entry);
    const successor = this.entries.revise(entry, tuple, expiresAtMs);
    successor.addUpstream(upstream);
    if (!wasOut || !this.#transmit(successor)) this.#wait(successor);
    this.#planStoring(successor);
  }

  #wait(entry: Entry): void {
    entry.state = 'waiting';
    this.#waiting.push(entry);
    this.#resume();
  }

  readonly #resume = (): void => {
    this.#isStalled = false;
    this.#pumpSoon();
  };

  #planStoring(entry: Entry): void {
    if (entry.state === 'gone') return;
    if (this.#sink === undefined || !this.#isWanted || this.#hasUnread) return this.store(entry);
    this.entries.storeUnlessTaken(entry, this.#sink.rttMs, this.#mailbox.isLocal);
  }

  #hasRoom(): boolean {
    if (this.#sink === undefined || !this.#isWanted || this.#isPaused || this.#isStalled || this.window.isFull)
      return false;
    if (!this.window.shouldYield(this.#sink.queuedBytes)) return true;
    this.#resumeAlarm.ringBy(this.#commons.clock.now() + PAUSE_MS.forPipe);
    return false;
  }

  /** Returns false if the entry has to go on waiting. */
  #transmit(entry: Entry): boolean {
    const { tuple, route } = entry;
    if (this.#sink === undefined || tuple === undefined) return false;
    const denial = this.#mailbox.denialOf(tuple, entry.note);
    const standing = route.isEvent ? this.#mailbox.standingOf(tuple, this.#resume) : 'ready';
    if (denial !== undefined) this.#deny(entry, denial);
    else if (standing === 'wait') this.#isStalled = true;
    else if (this.#mailbox.isConsumed(tuple)) this.receipt(entry, Outcome.CONSUMED, undefined);
    else {
      const note = route.isEvent && this.#mailbox.wasHeldUp(entry) ? mergeNotes(entry.note, HELD_UP) : entry.note;
      this.#send(this.#sink, entry, tuple, standing === 'ahead' ? mergeNotes(note, AHEAD) : note);
    }
    return entry.state !== 'waiting';
  }

  #send(sink: Sink<Entry>, entry: Entry, tuple: Tuple, note: Uint8Array): void {
    const { expiresAtMs } = entry;
    const { isLocal } = this.#mailbox;
    const mailbox = isLocal || !entry.route.isEvent ? '' : this.#mailbox.name;
    const channel = this.window.enter(entry.route, entry.size);
    entry.state = 'sent';
    entry.copies++;
    entry.number = sink.send(entry, {
      tuple: tuple.bytes,
      expiresAtMs,
      restart: this.#isRestarting,
      mailbox,
      note,
      channel,
    });
    this.#isRestarting = false;
    if (isLocal) this.#commons.counts.delivered++;
    else this.#commons.counts.forwarded++;
    if (entry.isStored) this.entries.releaseBytes(entry);
  }

  #pumpSoon(): void {
    if (this.#isPumpDue || this.#sink === undefined) return;
    this.#isPumpDue = true;
    if (this.name === EVENT_LANE && !this.#mailbox.isLocal) this.#commons.backloggedEventLanes.add(this);
    this.#commons.clock.soon(() => {
      this.#isPumpDue = false;
      this.#pump();
    });
  }

  #pump(): void {
    if (this.#reading !== undefined) return;
    if (!this.#hasUnread || !this.#hasRoom()) return this.#drain({ rows: [], last: !this.#hasUnread });
    const reading = (this.#reading = {});
    const count = Math.max(PAGE_ROWS.fewest, Math.min(PAGE_ROWS.most, WINDOW_TUPLES - this.window.tuples));
    this.rows.page(this.#cursor, count).then(
      (page) => {
        if (this.#reading !== reading) return;
        this.#reading = undefined;
        this.#drain(page);
        if (this.#hasUnread && this.#hasRoom()) this.#pumpSoon();
      },
      (error: unknown) => {
        if (this.#reading !== reading) return;
        this.#reading = undefined;
        this.#commons.journal.complain(error, 'A mailbox cannot be read. Its tuples wait.');
        this.#resumeAlarm.ringBy(this.#commons.clock.now() + PAUSE_MS.longest);
      },
    );
  }

  /** Sends the page's rows, and the entries in memory that belong among them, in order and while there is room. */
  #drain({ rows, last }: Page): void {
    const nowMs = this.#commons.clock.now();
    const waiting = this.#waiting.filter(({ state }) => state === 'waiting').sort(comparePositions);
    let [nextRow, nextWaiting] = [0, 0];
    while (this.#hasRoom()) {
      const [row, entry] = [rows[nextRow], waiting[nextWaiting]];
      if (entry !== undefined && (row === undefined ? last : comparePositions(entry, row) < 0)) {
        nextWaiting++;
        this.#sendIfDue(entry, nowMs);
      } else if (row !== undefined) {
        nextRow++;
        this.#cursor = { rank: row.rank, id: row.id };
        const recovered = this.rows.isDoomed(row) ? undefined : this.entries.recover(row);
        if (recovered !== undefined && !this.#sendIfDue(recovered, nowMs) && !waiting.includes(recovered))
          waiting.push(recovered);
      } else break;
    }
    this.#waiting = waiting.filter(({ state }) => state === 'waiting');
    if (last && nextRow === rows.length) this.#hasUnread = false;

    if (!this.#hasUnread && this.#waiting.length === 0 && !this.#isPaused) {
      this.#commons.backloggedEventLanes.delete(this);
      this.#watch.tell('drained');
    } else if (this.window.isFull) this.#watch.tell('blocked');
  }

  /** Returns false if the entry has to go on waiting. */
  #sendIfDue(entry: Entry, nowMs: number): boolean {
    if (entry.state === 'waiting' && entry.expiresAtMs <= nowMs) this.#expireUnlessSent(entry);
    return entry.state !== 'waiting' || this.#transmit(entry);
  }

  #turnedDown(entry: Entry, outcome: Outcome, remark: Remark | undefined): void {
    // Once this mediator has said "stored", the tuple is its own to deliver, and it can only try again.
    const mayRefuse = outcome === Outcome.FULL && !entry.hasRow && entry.copies === 0;
    if (mayRefuse && entry.answer(outcome, remark)) return this.#letGo(entry, outcome, remark);
    this.#leaveToStore(entry);
    // Events are ordered by their path alone, so those behind this one were turned down too.
    if (this.name === EVENT_LANE) this.#recallAll();
    if (this.#isPaused) return;
    this.#isPaused = true;
    if (this.name === EVENT_LANE) this.#mailbox.eventsTurnedDown();
    this.#resumeAlarm.cancel();
    this.#resumeAlarm.ringBy(this.#commons.clock.now() + this.#pauseMs);
    this.#pauseMs = Math.min(2 * this.#pauseMs, PAUSE_MS.longest);
  }

  #deny(entry: Entry, denial: Remark | undefined): void {
    entry.answer(entry.copies === 0 ? Outcome.REFUSED : Outcome.PASSED, denial);
    this.#letGo(entry, Outcome.REFUSED, denial);
  }

  #recallAll(): void {
    this.#isRestarting = true;
    for (const entry of this.entries.values()) {
      if (entry.state === 'waiting') continue;
      this.#recall(entry);
      this.#leaveToStore(entry);
    }
  }

  #recall(entry: Entry): void {
    if (entry.state === 'sent') this.window.leave(entry.size);
    if (entry.state === 'sent' || entry.state === 'held') this.#sink?.forget(entry.number);
    entry.state = 'deferred';
  }

  /** Frees what memory need no longer hold of an entry, if it is stored or dead. */
  #leaveToStore(entry: Entry): void {
    if (!entry.isStored && entry.tuple !== undefined) return;
    if (entry.state === 'sent' || entry.state === 'held') return this.entries.releaseBytes(entry);
    // Its row may have expired while it was out, and then nothing else would count it.
    if (entry.state !== 'gone' && entry.expiresAtMs <= this.#commons.clock.now()) return this.#expireUnlessSent(entry);
    if (entry.state === 'deferred') this.#hasDeferredRows = true;
    else {
      this.#hasUnread = true;
      if (this.#cursor !== undefined && comparePositions(entry, this.#cursor) <= 0) {
        this.#cursor = { rank: entry.rank, id: '' };
        this.#reading = undefined;
      }
    }
    const { route, seq, copies, withdrawal, isStarted } = entry;
    if (isStarted || (copies > 0 && withdrawal === Withdrawal.UNSPECIFIED))
      this.#commons.observer.unanswered(isStarted ? 'started' : 'sent', this.mailboxName, route.streamKey, seq);
    this.entries.drop(entry);
  }

  /** One that is out may be running, so its receipt is still wanted. */
  #expireUnlessSent(entry: Entry): void {
    entry.answer(Outcome.EXPIRED);
    if (entry.state === 'sent' || entry.state === 'held') return this.entries.releaseBytes(entry);
    this.#commons.counts.expired++;
    this.#letGo(entry, Outcome.EXPIRED);
  }

  #letGo(entry: Entry, outcome: Outcome, remark?: Remark): void {
    this.#mailbox.noteOutcome(entry, outcome, remark);
    this.#discard(entry);
  }

  /** Removes the entry from memory and from the store. */
  #discard(entry: Entry): void {
    if (entry.hasRow || this.#hasDeferredRows) this.rows.delete(entry.id);
    this.#pauseMs = PAUSE_MS.first;
    this.entries.drop(entry);
  }
}
