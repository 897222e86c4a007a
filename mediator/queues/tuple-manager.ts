import { Deadlines, type Timer } from '../../shared/base/clock.js';
import type { Remark, Upstream } from '../../shared/protocol/hop.js';
import { Outcome } from '../../shared/protocol/gen/pdu_pb.js';
import { splitTupleId, type Tuple } from '../../shared/protocol/tuple.js';
import type { Loss } from '../contracts.js';
import type { Expiry, LaneTotals } from '../store/store.js';
import type { QueueContext } from './entries.js';
import type { Entry } from './entry.js';
import type { BackloggedLane, LaneCommons } from './lane-owner.js';
import type { Lane } from './lane.js';
import { DROPPED_TABLE, Mailbox, type Router } from './mailbox.js';
import { StreamMarks, MARKS_TABLE } from './stream-marks.js';
import { MemoryBudget } from './memory-budget.js';
import { EventStoreDelay } from './event-store-delay.js';

const SWEEP_MS = 1_000;
const SWEEPS_PER_TIDYING = 10;
const EXPIRED_PER_STEP = 4096;
/** Past a limit there is as much again for tuples that can go on at once, so a full queue cannot lock out its cure. */
const RESERVE_LOAD = 2;
/** Those may all turn out to wait for a predecessor, so there is further room that only a predecessor can have. */
const AWAITED_LOAD = 4;

/** The mailboxes of one mediator: what may go in, and the upkeep of what is there. */
export class TupleManager {
  readonly backloggedEventLanes = new Set<BackloggedLane>();
  readonly #commons: LaneCommons;
  readonly #router: Router;
  readonly #storeDelay: EventStoreDelay;
  readonly #mailboxes = new Map<string, Mailbox>();
  #laneCount = 0;
  #storedCount = 0;
  #lastRank = 0;
  #sweeps = 0;
  #sweepTimer: Timer | undefined;
  #isClosed = false;

  constructor(context: QueueContext, router: Router) {
    this.#router = router;
    this.#storeDelay = new EventStoreDelay(context.clock);
    this.#commons = {
      ...context,
      memory: new MemoryBudget(context.limits.memoryBytes),
      storeTimes: new Deadlines<Entry>(context.clock, (entry) => this.#storeDelay.overdue(entry)),
      backloggedEventLanes: this.backloggedEventLanes,
      nextRank: () => ++this.#lastRank,
    };
    context.journal.onTotals = (totals) => this.#noteTotals(totals);
  }

  get storedCount(): number {
    return this.#storedCount;
  }

  /** Whether the store has fallen so far behind that writers must wait. */
  get isBusy(): boolean {
    return this.#commons.memory.load >= 1;
  }

  async restore(): Promise<void> {
    const { store } = this.#commons.journal;
    const { lanes, highestRank } = await store.survey();
    this.#lastRank = highestRank;
    this.#noteTotals(lanes);
    for (const { mailbox, lane } of lanes) this.lane(mailbox, lane).rewind();
    for (const record of await store.records(MARKS_TABLE))
      this.mailbox(StreamMarks.mailboxOf(record)).marks.restore(record);
    for (const { key, value } of await store.records(DROPPED_TABLE)) {
      this.mailbox(key).dropped = Number(Buffer.from(value).toString());
    }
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

  lane(mailboxName: string, name: string): Lane {
    const mailbox = this.mailbox(mailboxName);
    const lane = mailbox.lanes.get(name);
    if (lane !== undefined) return lane;
    this.#laneCount++;
    return mailbox.createLane(name);
  }

  /** Puts a tuple in a mailbox, or says why not. Either way `upstream` gets a receipt. */
  deposit(name: string, tuple: Tuple, expiresAtMs: number, note: Uint8Array, upstream: Upstream): void {
    const { limits, memory, journal, counts } = this.#commons;
    const { route } = tuple;
    if (this.#laneCount >= limits.queues && this.find(name)?.lanes.has(route.lane) !== true && !route.isEvent) {
      return this.#refuseAsFull(
        tuple,
        upstream,
        `it keeps ${limits.queues} queues already. Retry later, or raise its limits.queues`,
      );
    }
    const mailbox = this.mailbox(name);
    const lane = mailbox.lanes.get(route.lane) ?? this.lane(name, route.lane);
    const { isFlowing } = lane;
    const allowedLoad = isFlowing || tuple.revision > 0 ? RESERVE_LOAD : 1;
    const load = mailbox.loadFor(lane);
    const isFull = load >= allowedLoad && !(load < AWAITED_LOAD && mailbox.isAwaited(lane, tuple, expiresAtMs));
    if (isFull && lane.entries.of(tuple) === undefined) {
      if (!route.isEvent) {
        const remedy = 'Retry once it has caught up, or raise limits.mailboxTuples or limits.mailboxBytes';
        return this.#refuseAsFull(tuple, upstream, `the mailbox of ${name} is full. ${remedy}`);
      }
      counts.dropped++;
      this.#noteLoss('dropped', name, tuple, undefined);
      mailbox.addDropped(1);
      // The count is all that is left of the copy, so the copy is not let go of before the count is safe.
      return journal.afterAttempt(() => upstream.answer(Outcome.PASSED));
    }
    if (!route.isEvent) {
      if (memory.load >= allowedLoad) return upstream.answer(Outcome.BUSY);
      if (journal.lackOfRoom !== undefined && !isFlowing && lane.entries.of(tuple) === undefined)
        return this.refuse(tuple, upstream, journal.lackOfRoom);
    }
    lane.add(tuple, expiresAtMs, note, upstream);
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

  #refuseAsFull(tuple: Tuple, upstream: Upstream, reason: string): void {
    const message = `The mediator of ${this.#commons.domain} refused the tuple: ${reason}.`;
    this.refuse(tuple, upstream, { code: 'resource_exhausted', message });
  }

  #noteLoss(fate: Loss, mailbox: string, { route, seq }: Tuple, remark: Remark | undefined): void {
    const { lane, streamKey } = route;
    const progress = this.find(mailbox)?.progressOf(streamKey, seq) ?? 'unknown';
    this.#commons.observer.finished({ fate, mailbox, lane, streamKey, seq, route, remark, progress });
  }

  #noteTotals(allTotals: readonly LaneTotals[]): void {
    for (const totals of allTotals) {
      const { rows } = this.lane(totals.mailbox, totals.lane);
      this.#storedCount += totals.count - rows.count;
      this.#commons.observer.stored(totals.mailbox, 'consumer', totals.count - rows.count, totals.bytes - rows.bytes);
      rows.setTotals(totals);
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
    journal.store.expire(journal.time.toStoreTime(clock.now()), EXPIRED_PER_STEP).then(
      (expiry) => {
        this.#noteExpiry(expiry);
        again(expiry.removed.length < EXPIRED_PER_STEP ? SWEEP_MS : 0);
      },
      (error: unknown) => {
        journal.complain(error, 'Expired tuples cannot be removed.');
        again(SWEEP_MS);
      },
    );
  }

  #noteExpiry({ removed, totals }: Expiry): void {
    for (const key of removed) {
      const lane = this.lane(key.mailbox, key.lane);
      // One that is in memory is with its receiver, which may have started it in time.
      if (lane.entries.withId(key.id) !== undefined || lane.rows.isDoomed(key)) continue;
      const { streamKey, seq } = splitTupleId(key.id);
      const progress = this.mailbox(key.mailbox).progressOf(streamKey, seq);
      this.#commons.counts.expired++;
      const departure = { mailbox: key.mailbox, lane: key.lane, streamKey, seq, progress };
      this.#commons.observer.finished({ ...departure, fate: 'expired', route: undefined, remark: undefined });
    }
    this.#noteTotals(totals);
  }

  #tidy(nowMs: number): void {
    for (const mailbox of this.#mailboxes.values()) {
      mailbox.marks.expire(nowMs);
      for (const lane of mailbox.lanes.values()) {
        if (!lane.isEmpty) continue;
        lane.close();
        mailbox.lanes.delete(lane.name);
        this.#laneCount--;
      }
      if (mailbox.isEmpty) this.#mailboxes.delete(mailbox.name);
    }
  }
}
