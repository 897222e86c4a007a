import { platform } from '#platform';
import { Deadlines, Debt, type Timer } from '../../shared/base/clock.js';
import { RecentLog } from '../../shared/base/collections.js';
import { URGENT } from '../../shared/base/pipe.js';
import { Outcome } from '../../shared/protocol/gen/pdu_pb.js';
import type { Arrival, Remark, Sink, Upstream } from '../../shared/protocol/hop.js';
import { type Auditable, FILES_INTERFACE, Scheduler } from '../../shared/protocol/scheduler.js';
import { NO_BYTES, type Route, splitLaneKey, type Tuple, writersNote } from '../../shared/protocol/tuple.js';
import type { Loss } from '../contracts.js';
import { type ExpiredRow, EXPIRY_BYTES, type LaneTotals, type StoredRecord } from '../store/store.js';
import { DROPPED_TABLE } from './dropped-events.js';
import { type EventQueue, EventStoreDelay } from './event-queue.js';
import { expireRow } from './expiry.js';
import { FairShare, SHARED_RESERVE } from './fair-share.js';
import type { Entry, Lane, QueueContext } from './lane.js';
import { LATEST_TABLE } from './latest-values.js';
import { Mailbox, type MailboxCommons, MARKS_TABLE, type Router } from './mailbox.js';
import { Purges } from './purges.js';
import { StoreShare } from './store-share.js';

const SWEEP_MS = 1_000;
const SWEEPS_PER_TIDYING = 10;
/** How long after a link is back the other end may still be asking about its dead letters. */
const MARKS_AWAITED_MS = 120_000;
const EXPIRED_PER_STEP = 4096;
/** Past a limit there is as much again for tuples that can go on at once, so a full queue cannot lock out its cure. */
const RESERVE_LOAD = 2;
/** Those may all turn out to wait for a predecessor, so there is further room that only a predecessor can have. */
const AWAITED_LOAD = 4;
/** What an entry costs besides its tuple, roughly. */
const ENTRY_BYTES = 600;

/** Requests and replies that are late at more than this rate are so for overload. Storing would feed that, and is put off. */
const LATE_EXCHANGES = { perSecond: 250, burstMs: 4_000, putOffMs: 1_000, mostPutOffs: 5 } as const;

/** Up to this load of memory, the requests of a sender that is slowed down for another domain are not stored. */
const PACED_LOAD = 0.5;

const FINISHED_CALLS_KEPT = 65_536;

/** The mailboxes of one mediator: what may go in, and the upkeep of what is there. */
export class TupleManager implements Auditable {
  /** Marks say only that a call is done. Of the latest that devices here finished, this has the method and wall time. */
  readonly finishedCalls = new RecentLog<Route>(FINISHED_CALLS_KEPT);
  readonly backloggedEventLanes = new Set<EventQueue>();
  readonly purges: Purges;
  readonly storeShare: StoreShare;
  readonly #commons: MailboxCommons;
  readonly #router: Router;
  readonly #memory: MemoryBudget;
  readonly #storeDelay: EventStoreDelay;
  readonly #mailboxes = new Map<string, Mailbox>();
  /** Who has made the queues. */
  readonly #laneMakers = new FairShare();
  readonly #lateExchanges = new Debt();
  #laneCount = 0;
  #storedCount = 0;
  #lastRank = 0;
  #sweeps = 0;
  #sweepTimer: Timer | undefined;
  #isClosed = false;

  constructor(context: QueueContext, router: Router) {
    this.#router = router;
    this.storeShare = new StoreShare(context);
    this.#storeDelay = new EventStoreDelay(context.clock);
    this.#memory = new MemoryBudget(context.limits.memoryBytes);
    const schedulers = new WeakMap<Sink<Entry>, Scheduler>();
    // If the reply finds no room, the sender's next copy of the call brings another.
    this.purges = new Purges(context, (reply, expiresAtMs) => {
      if (!this.#isClosed) this.deposit(reply.route.mailbox, reply, expiresAtMs, NO_BYTES, { answer: () => {} });
    });
    this.#commons = {
      ...context,
      purges: this.purges,
      memory: this.#memory,
      storeTimes: new Deadlines<Entry>(context.clock, (entry) => this.#overdue(entry)),
      backloggedEventLanes: this.backloggedEventLanes,
      remembered: { count: 0 },
      laneOf: (mailbox, key) => this.lane(mailbox, key),
      nextRank: () => ++this.#lastRank,
      schedulerOf(sink) {
        const scheduler = schedulers.get(sink) ?? new Scheduler(context.clock, sink);
        schedulers.set(sink, scheduler);
        return scheduler;
      },
    };
    context.journal.onTotals = (totals) => this.#noteTotals(totals);
  }

  get storedCount(): number {
    return this.#storedCount;
  }

  get size(): number {
    return this.#laneCount + this.#memory.copies;
  }

  /** Whether the store has fallen so far behind that writers must wait. Urgent ones have as much room again. */
  isBusy(level: number, allowedLoad = 1): boolean {
    return this.#memory.load >= (level === URGENT ? 2 : 1) * allowedLoad;
  }

  async restore(): Promise<void> {
    const { store } = this.#commons.journal;
    await this.purges.restore();
    const { lanes, highestRank } = await store.survey();
    this.#lastRank = highestRank;
    this.#noteTotals(lanes);
    for (const { mailbox, lane } of lanes) this.lane(mailbox, lane).startOver();
    const mailboxOf = ({ key }: StoredRecord): Mailbox => this.mailbox(key.slice(0, key.indexOf(' ')));
    for (const record of await store.records(MARKS_TABLE)) mailboxOf(record).marks.restore(record);
    for (const record of await store.records(LATEST_TABLE)) mailboxOf(record).latest.restore(record);
    for (const { key, value } of await store.records(DROPPED_TABLE)) this.mailbox(key).dropped.restore(value);
    this.#sweep();
  }

  find(name: string): Mailbox | undefined {
    return this.#mailboxes.get(name);
  }

  all(): Iterable<Mailbox> {
    return this.#mailboxes.values();
  }

  mailbox(name: string): Mailbox {
    let mailbox = this.#mailboxes.get(name);
    if (mailbox === undefined) {
      mailbox = new Mailbox(this.#commons, this.#router, name);
      this.#mailboxes.set(name, mailbox);
    }
    return mailbox;
  }

  lane(mailboxName: string, key: string): Lane {
    const mailbox = this.mailbox(mailboxName);
    const known = mailbox.lanes.get(key);
    if (known !== undefined) return known;
    this.#laneCount++;
    const { lane, level } = splitLaneKey(key);
    return mailbox.createLane(lane, level);
  }

  /** Puts a tuple that has one receiver into that receiver's mailbox. */
  write(arrival: Arrival): void {
    const { tuple, expiresAtMs, note } = arrival;
    this.deposit(tuple.route.mailbox, tuple, expiresAtMs, writersNote(note), arrival);
  }

  /** Puts a tuple in a mailbox, or says why not. Either way `upstream` gets a receipt. */
  deposit(name: string, tuple: Tuple, expiresAtMs: number, note: Uint8Array, upstream: Upstream): void {
    const { limits, counts, auditor, deadLetters } = this.#commons;
    auditor?.touched(this);
    const { route } = tuple;
    const refusal = deadLetters.size > 0 ? deadLetters.refusalOf(tuple) : undefined;
    if (refusal !== undefined) return this.refuse(tuple, upstream, refusal, Outcome.REFUSED);
    const known = this.find(name);
    const lane = known?.lanes.get(route.laneKey) ?? this.#newLaneFor(name, route);
    if (lane === undefined) {
      const reason = `it keeps ${limits.queues} queues already. Retry later, or raise its limits.queues`;
      return this.#refuseAsFull(tuple, upstream, reason);
    }
    const mailbox = known ?? this.mailbox(name);
    const { isFlowing } = lane;
    const freesRoom = route.slot !== '' && mailbox.latest.has(route.slot);
    const allowedLoad = isFlowing || tuple.revision > 0 || freesRoom ? RESERVE_LOAD : 1;
    const load = mailbox.loadFor(lane);
    const isFull =
      load >= 1 &&
      !mailbox.hasRoomFor(route.from, lane, load, Math.min(allowedLoad, RESERVE_LOAD - SHARED_RESERVE)) &&
      !(load < AWAITED_LOAD && mailbox.isAwaited(lane, tuple, expiresAtMs));
    if (isFull && lane.entries.of(tuple) === undefined) {
      if (lane.whenFull === 'refuse') {
        const remedy = 'Retry once it has caught up, or raise limits.mailboxTuples or limits.mailboxBytes';
        return this.#refuseAsFull(tuple, upstream, `the mailbox of ${name} is full. ${remedy}`);
      }
      counts.dropped++;
      this.#noteLoss('dropped', name, tuple, undefined);
      return mailbox.dropped.add(1, () => upstream.answer(Outcome.PASSED));
    }
    if (lane.whenFull === 'refuse') {
      if (this.isBusy(route.level, allowedLoad)) return upstream.answer(Outcome.BUSY);
      const lackOfRoom = isFlowing ? undefined : this.storeShare.lackOfRoomFor(route.from);
      if (lackOfRoom !== undefined && lane.entries.of(tuple) === undefined)
        return deadLetters.giveWay() ? upstream.answer(Outcome.BUSY) : this.refuse(tuple, upstream, lackOfRoom);
    }
    if (route.slot === '') lane.add(tuple, expiresAtMs, note, upstream);
    else mailbox.latest.add(lane, tuple, expiresAtMs, note, upstream);
    mailbox.charge(route.from, lane, load);
    if (!isFlowing) this.storeShare.charge(route.from, tuple.bytes.length);
  }

  refuse(tuple: Tuple, upstream: Upstream, reason: Remark, outcome = Outcome.FULL): void {
    const { mailbox, to } = tuple.route;
    this.#commons.counts.refused++;
    this.#noteLoss('refused', mailbox || to, tuple, reason);
    upstream.answer(outcome, reason);
  }

  close(): void {
    this.#isClosed = true;
    this.#sweepTimer?.cancel();
    this.#commons.storeTimes.clear();
    this.#storeDelay.clear();
    for (const mailbox of this.#mailboxes.values()) {
      for (const lane of mailbox.lanes.values()) lane.close();
      mailbox.persistMarks();
    }
  }

  violation(): string | undefined {
    const recount = new MemoryBudget(this.#commons.limits.memoryBytes);
    const tallies = new Set<Lane['tally']>();
    let [laneCount, storedCount, miscount] = [0, 0, 0];
    for (const { lanes } of this.all()) {
      for (const { entries, backlog, tally, count } of lanes.values()) {
        if (entries.size > 0)
          for (const { unstoredTuple } of entries.values())
            if (unstoredTuple !== undefined) recount.hold(unstoredTuple);
        if (tally.count !== 0) tallies.add(tally);
        laneCount++;
        storedCount += backlog.count;
        miscount -= count;
      }
    }
    for (const { count } of tallies) miscount += count;
    if (recount.load !== this.#memory.load)
      return `its memory counts ${this.#memory.copies} tuples, and holds ${recount.copies}`;
    if (miscount !== 0) return 'its mailboxes miscount their tuples';
    return laneCount === this.#laneCount && storedCount === this.#storedCount
      ? undefined
      : 'its totals of lanes and rows are wrong';
  }

  #overdue(entry: Entry): void {
    const { clock, storeTimes } = this.#commons;
    if (!entry.isOfExchange) return this.#storeDelay.overdue(entry);
    const { perSecond, burstMs, putOffMs, mostPutOffs } = LATE_EXCHANGES;
    const nowMs = clock.now();
    // Each that was stored would make room in its sender's window, which would then hold nothing back.
    const isHeld =
      entry.expiresAtMs > nowMs && this.#memory.load < PACED_LOAD && this.#router.isPacedFromAfar(entry.route);
    if (isHeld) return storeTimes.set(entry, nowMs + putOffMs);
    const owedMs = this.#lateExchanges.add(1_000 / perSecond, nowMs, burstMs + 2 * putOffMs);
    if (owedMs > burstMs && entry.putOffs++ < mostPutOffs) return storeTimes.set(entry, nowMs + putOffMs);
    entry.lane.store(entry);
  }

  /** Undefined if there are too many. A peer that has a queue may have one of each priority. */
  #newLaneFor(name: string, { from, isEvent, lane, laneKey }: Route): Lane | undefined {
    const { queues } = this.#commons.limits;
    const isOwed = isEvent || (this.find(name)?.lanesOf(lane).length ?? 0) > 0;
    if (!isOwed && !this.#laneMakers.admits(from, this.#laneCount / queues)) return undefined;
    if (!isEvent) this.#laneMakers.took(from, 1 / queues, (this.#laneCount + 1) / queues);
    return this.lane(name, laneKey);
  }

  #refuseAsFull(tuple: Tuple, upstream: Upstream, reason: string): void {
    const message = `The mediator of ${this.#commons.domain} refused the tuple: ${reason}.`;
    this.refuse(tuple, upstream, { code: 'resource_exhausted', message });
  }

  #noteLoss(fate: Loss, mailbox: string, tuple: Tuple, remark: Remark | undefined): void {
    const { route, seq } = tuple;
    const { lane, streamKey } = route;
    const progress = this.find(mailbox)?.progressOf(streamKey, seq) ?? 'unknown';
    this.#commons.observer.finished({ fate, mailbox, lane, streamKey, seq, route, tuple, remark, progress });
  }

  #noteTotals(allTotals: readonly LaneTotals[]): void {
    for (const totals of allTotals) {
      const { backlog, tally } = this.lane(totals.mailbox, totals.lane);
      tally.count += totals.count - backlog.count;
      tally.bytes += totals.bytes - backlog.bytes;
      this.#storedCount += totals.count - backlog.count;
      this.#commons.observer.stored(
        totals.mailbox,
        'consumer',
        totals.count - backlog.count,
        totals.bytes - backlog.bytes,
      );
      backlog.setTotals(totals);
    }
  }

  #sweep(): void {
    if (this.#isClosed) return;
    const { clock, journal } = this.#commons;
    const again = (delayMs: number): void => {
      if (!this.#isClosed) this.#sweepTimer = clock.after(delayMs, () => this.#sweep());
    };
    if (++this.#sweeps % SWEEPS_PER_TIDYING === 0) this.#tidy(clock.now());
    if (this.#storedCount === 0) return again(SWEEP_MS);
    journal.store.expired(journal.time.toStoreTime(clock.now()), EXPIRED_PER_STEP).then(
      (rows) => {
        const removed = this.#isClosed ? [] : rows.filter((row) => this.#expire(row));
        if (removed.length === 0) return again(SWEEP_MS);
        const bytes = rows.reduce((sum, { tuple }) => sum + (tuple?.length ?? 0), 0);
        journal.afterAttempt(() => again(rows.length < EXPIRED_PER_STEP && bytes < EXPIRY_BYTES ? SWEEP_MS : 0));
      },
      (error: unknown) => {
        journal.complain(error, 'Expired tuples cannot be removed.');
        again(SWEEP_MS);
      },
    );
  }

  #expire(row: ExpiredRow): boolean {
    return expireRow(this.#commons, this.mailbox(row.mailbox), this.lane(row.mailbox, row.lane), row);
  }

  #tidy(nowMs: number): void {
    this.purges.expire();
    // Behind a partition a stale copy may be expiring, and only the marks here can show that its call has run.
    const isAwaited = this.#router.hadTroubleSince(nowMs - MARKS_AWAITED_MS);
    for (const mailbox of this.#mailboxes.values()) {
      mailbox.expire(nowMs, isAwaited ? this.#commons.limits.deadLetterMs : 0);
      for (const lane of mailbox.lanes.values()) {
        if (!lane.isEmpty) continue;
        mailbox.deleteLane(lane);
        this.#laneCount--;
      }
      if (mailbox.isEmpty) this.#mailboxes.delete(mailbox.name);
    }
  }
}

/** Counts the memory that mailboxes hold in tuples not yet stored. An event is counted once, however many hold it. */
class MemoryBudget {
  copies = 0;
  readonly #limitBytes: number;
  readonly #holders = new Map<Tuple, number>();
  #bytes = 0;

  constructor(limitBytes: number) {
    this.#limitBytes = limitBytes;
  }

  /** 1 at the limit. */
  get load(): number {
    return this.#bytes / this.#limitBytes;
  }

  hold(tuple: Tuple): void {
    const holders = tuple.route.isEvent ? (this.#holders.get(tuple) ?? 0) : 0;
    if (tuple.route.isEvent) this.#holders.set(tuple, holders + 1);
    this.copies++;
    this.#bytes += ENTRY_BYTES + (holders === 0 ? tuple.bytes.length : 0);
  }

  release(tuple: Tuple): void {
    const others = tuple.route.isEvent ? (this.#holders.get(tuple) ?? 1) - 1 : 0;
    if (others > 0) this.#holders.set(tuple, others);
    else if (tuple.route.isEvent) this.#holders.delete(tuple);
    if (tuple.route.interface === FILES_INTERFACE) platform.passedThrough(tuple.bytes.length);
    this.copies--;
    this.#bytes -= ENTRY_BYTES + (others === 0 ? tuple.bytes.length : 0);
  }
}
