import { Alarm, type Clock } from '../../shared/base/clock.js';
import { URGENT } from '../../shared/base/pipe.js';
import { WINDOW_TUPLES } from '../../shared/protocol/scheduler.js';
import type { Basics } from '../contracts.js';

/** In one turn of the event loop, what is read is taken at once for this long. */
const AT_ONCE_MS = 1;
/** What waits is served for this long, and then the socket is read again. Reading gets the most, or receipts would be late. */
const SLICE_MS = 0.3;
/** What an item is taken to cost where the clock shows less, as the simulator's does. */
const LEAST_COST_MS = 0.002;
/** By level, how long a flow with a backlog is served before the next. */
const QUANTUM_MS = [3.2, 0.8, 0.2, 0.05];
/** So much of `tuplesPerSecond` may come at once. */
const BURST_MS = 20;
/** What a waiting item costs besides its own bytes, roughly. */
const ITEM_BYTES = 400;
/** A sender whose tuples wait longer than this at two reviews is slowed down. It may then have twice as much on its way. */
const LATE_MS = 100;
const REVIEW_MS = 100;
/** Tuples also wait in the socket, out of sight. So there is time to spare only when no flow has been late for this long. */
const CALM_MS = 1_000;
/** By how much a window grows at each review that finds it prompt, and by how much when all is calm. */
const GROWTH = { prompt: 1.15, calm: 2 } as const;
/** A sender is told of its pace again when that has changed by this factor. */
const NEWS = 1.25;
/** A sender that was turned down backs off for up to 2 s. Its window must not have grown again when it comes back. */
const CEILING_MS = 3_000;
const NO_CEILING = { tuples: Infinity, untilMs: -Infinity };
const LEAST_PACE_TUPLES = 8;
const WARNING_INTERVAL_MS = 60_000;
const NAMED_SENDERS = 3;

/** What a sender is told. */
export interface Pace {
  /** How many each of its queues may have in flight. */
  readonly tuples: number;
  /** How long the mediator takes over each of them, with everybody else's turns in between. */
  readonly tupleMs: number;
}

const UNPACED: Pace = { tuples: WINDOW_TUPLES, tupleMs: 0 };

/** The connection that a flow's items came over. */
export interface FlowOwner<Item> {
  take(item: Item): void;
  /** Its time ran out while it waited. */
  expire?(item: Item): void;
  /** There is no room for the item to wait. */
  shed(item: Item): void;
  /** A flow whose items this one's must not overtake. */
  readonly behind?: () => Flow<unknown> | undefined;
  /** Without it the flow is never paced. */
  readonly pacing?: { readonly sender: string; rttMs(): number; tell(pace: Pace): void };
}

interface Review {
  readonly nowMs: number;
  /** When the one before was. */
  readonly sinceMs: number;
  readonly meanTaken: number;
  readonly isCalm: boolean;
}

interface Waiting<Item> {
  readonly item: Item;
  readonly bytes: number;
  readonly sinceMs: number;
  readonly expiresAtMs: number;
  next: Waiting<Item> | undefined;
}

/** What one connection has brought of one kind, in order: its calls and events of one priority, its replies, or its requests to the mediator. */
export class Flow<Item> {
  /** Its place in a line, which only the queue changes. */
  next: Flow<unknown> | undefined;
  isInLine = false;
  /** Of its present turn. */
  spentMs = 0;
  size = 0;
  bytes = 0;
  takenSinceReview = 0;
  readonly #queue: ArrivalQueue;
  readonly #owner: FlowOwner<Item>;
  #first: Waiting<Item> | undefined;
  #last: Waiting<Item> | undefined;
  #pace = UNPACED;
  #told = UNPACED;
  #ceiling = NO_CEILING;
  /** One long wait may come of a pause, after which the flow drains at once. */
  #lastReview: 'prompt' | 'late' = 'prompt';

  constructor(
    queue: ArrivalQueue,
    owner: FlowOwner<Item>,
    readonly level: number,
    readonly kind: 'work' | 'replies',
  ) {
    this.#queue = queue;
    this.#owner = owner;
  }

  get isPaced(): boolean {
    return this.#pace !== UNPACED;
  }

  get sender(): string | undefined {
    return this.#owner.pacing?.sender;
  }

  get mayNeedPacing(): boolean {
    return this.isPaced || (this.#owner.pacing !== undefined && this.size > LEAST_PACE_TUPLES);
  }

  get #firstSinceMs(): number {
    return this.#first?.sinceMs ?? Infinity;
  }

  /** Its owner takes the item now, unless the mediator is behind. */
  offer(item: Item, bytes: number, expiresAtMs = Infinity): void {
    const nowMs = this.#queue.now();
    if (this.#queue.admitsAtOnce(nowMs)) return this.#owner.take(item);
    const waiting = { item, bytes: bytes + ITEM_BYTES, sinceMs: nowMs, expiresAtMs, next: undefined };
    if (this.#last === undefined) this.#first = waiting;
    else this.#last.next = waiting;
    this.#last = waiting;
    this.#count(1, waiting.bytes);
    this.#queue.enter(this);
  }

  takeFirst(nowMs: number): void {
    const ahead = this.#owner.behind?.();
    if (ahead !== undefined && ahead.#firstSinceMs <= this.#firstSinceMs) ahead.takeFirst(nowMs);
    else this.#takeOwnFirst(nowMs);
  }

  takeAll(): void {
    while (this.size > 0) this.takeFirst(this.#queue.now());
  }

  /** All but the first go, and in order, since an event that is turned down takes all behind it along. */
  shed(nowMs: number): void {
    if (this.#owner.pacing !== undefined) {
      this.#ceiling = { tuples: Math.min(this.size, this.#pace.tuples) / 2, untilMs: nowMs + CEILING_MS };
      this.#setPace(this.#ceiling.tuples, this.#pace.tupleMs, nowMs);
    }
    // Whatever the sizes, each try gets a step further.
    this.#takeOwnFirst(nowMs);
    for (let waiting = this.#shift(); waiting !== undefined; waiting = this.#shift()) this.#owner.shed(waiting.item);
  }

  /** The connection has closed, so its device will send these again. */
  clear(): void {
    this.#first = this.#last = undefined;
    this.#count(-this.size, -this.bytes);
    this.#pace = UNPACED;
  }

  isLateAt(nowMs: number): boolean {
    return nowMs - this.#firstSinceMs > LATE_MS;
  }

  /**
   * Fits the pace to what the flow has been getting. Its turns may be few and far between, so it is taken to get at
   * least the mean of all flows. Returns whether it needs further reviews.
   */
  review({ nowMs, sinceMs, meanTaken, isCalm }: Review): boolean {
    const isLate = this.isLateAt(nowMs);
    const { tuples, tupleMs } = this.#pace;
    const latestPerMs = Math.max(1, this.takenSinceReview, meanTaken) / (nowMs - sinceMs);
    // The sender refuses calls by this figure, so it starts high and falls only as reviews agree.
    const perMs = tupleMs === 0 ? 2 * latestPerMs : (4 / tupleMs + latestPerMs) / 5;
    if (isLate && (this.#lastReview === 'late' || this.isPaced))
      this.#setPace((2 * LATE_MS + (this.#owner.pacing?.rttMs() ?? 0)) * perMs, 1 / perMs, nowMs);
    else if (this.isPaced && isCalm) this.#setPace(GROWTH.calm * tuples, tupleMs / GROWTH.calm, nowMs);
    else if (this.isPaced) this.#setPace(GROWTH.prompt * tuples, 1 / perMs, nowMs);
    this.#lastReview = isLate ? 'late' : 'prompt';
    this.takenSinceReview = 0;
    return this.mayNeedPacing;
  }

  #takeOwnFirst(nowMs: number): void {
    const waiting = this.#shift();
    if (waiting === undefined) return;
    // Were the dead counted, which go quickly, their sender would be told to send more of them.
    if (waiting.expiresAtMs <= nowMs) return this.#owner.expire?.(waiting.item);
    this.takenSinceReview++;
    this.#owner.take(waiting.item);
  }

  #setPace(wanted: number, tupleMs: number, nowMs: number): void {
    const tuples = nowMs < this.#ceiling.untilMs ? Math.min(wanted, this.#ceiling.tuples) : wanted;
    const pace = tuples >= WINDOW_TUPLES ? UNPACED : { tuples: Math.max(LEAST_PACE_TUPLES, tuples), tupleMs };
    const differs = (key: keyof Pace): boolean =>
      pace[key] > NEWS * this.#told[key] || NEWS * pace[key] < this.#told[key];
    this.#pace = pace;
    if (pace === UNPACED ? this.#told === UNPACED : !differs('tuples') && !differs('tupleMs')) return;
    this.#told = pace;
    this.#owner.pacing?.tell({ ...pace, tuples: Math.round(pace.tuples) });
  }

  #shift(): Waiting<Item> | undefined {
    const waiting = this.#first;
    if (waiting === undefined) return undefined;
    this.#first = waiting.next;
    if (this.#first === undefined) this.#last = undefined;
    this.#count(-1, -waiting.bytes);
    return waiting;
  }

  #count(items: number, bytes: number): void {
    this.size += items;
    this.bytes += bytes;
    this.#queue.count(items, bytes);
  }
}

/** Flows that take turns. A line gets time in proportion to its weight. */
class Line {
  first: Flow<unknown> | undefined;
  /** The time that it has had, over its weight. */
  servedMs = 0;
  #last: Flow<unknown> | undefined;

  constructor(readonly weight: number) {}

  push(flow: Flow<unknown>): void {
    if (this.#last === undefined) this.first = flow;
    else this.#last.next = flow;
    this.#last = flow;
  }

  dropFirst(): void {
    const flow = this.first;
    this.first = flow?.next;
    if (this.first === undefined) this.#last = undefined;
    if (flow !== undefined) flow.next = undefined;
  }
}

/**
 * Shares the mediator's time out among its devices. Pings, acknowledgements and receipts are handled as they are read.
 * All else comes here, and waits if there is more than a slice's worth. As in FQ-CoDel (RFC 8290), a flow that had
 * nothing waiting is served apart from those with a backlog, so a quiet device does not wait for a flood.
 */
export class ArrivalQueue {
  /** Of the items that wait. */
  size = 0;
  readonly #context: Pick<Basics, 'limits' | 'counts' | 'log'>;
  readonly #clock: Clock;
  readonly #urgent = new Line(4);
  /** They finish work that has been begun, and so must keep up with both of the next two. */
  readonly #replies = new Line(4);
  readonly #fresh = new Line(1);
  readonly #backlogged = new Line(1);
  readonly #lines = [this.#urgent, this.#replies, this.#fresh, this.#backlogged];
  readonly #reviewed = new Set<Flow<unknown>>();
  readonly #reviewAlarm: Alarm;
  readonly #rateAlarm: Alarm;
  readonly #itemMs: number;
  #reviewedAtMs = 0;
  #lateAtMs = -Infinity;
  #warnedAtMs = -Infinity;
  #flowsInLine = 0;
  #bytes = 0;
  /** Of the line that was served last. */
  #servedMs = 0;
  /** Infinity unless the end of this turn of the event loop is awaited. */
  #turnBeganAtMs = Infinity;
  /** When `tuplesPerSecond` allows the next. */
  #allowedAtMs = -Infinity;

  constructor(context: Pick<Basics, 'clock' | 'limits' | 'counts' | 'log'>) {
    this.#context = context;
    this.#clock = context.clock;
    this.#itemMs = 1_000 / context.limits.tuplesPerSecond;
    this.#reviewAlarm = new Alarm(context.clock, () => this.#review());
    this.#rateAlarm = new Alarm(context.clock, () => this.#serveSoon(this.now()));
  }

  get pacedCount(): number {
    return [...this.#reviewed].filter(({ isPaced }) => isPaced).length;
  }

  now(): number {
    return this.#clock.now();
  }

  admitsAtOnce(nowMs: number): boolean {
    this.#serveSoon(nowMs);
    return this.#flowsInLine === 0 && nowMs - this.#turnBeganAtMs < AT_ONCE_MS && this.#spendRate(nowMs);
  }

  count(items: number, bytes: number): void {
    this.size += items;
    this.#bytes += bytes;
  }

  /** The flow has got a further item. */
  enter(flow: Flow<unknown>): void {
    if (!flow.isInLine) {
      flow.isInLine = true;
      this.#flowsInLine++;
      this.#push(flow.kind === 'replies' ? this.#replies : flow.level === URGENT ? this.#urgent : this.#fresh, flow);
    }
    const isOverShare = flow.size > 1 && flow.bytes * this.#flowsInLine >= this.#bytes;
    if (this.#bytes > this.#context.limits.memoryBytes && isOverShare) {
      this.#context.counts.shed += flow.size - 1;
      this.#lateAtMs = this.now();
      flow.shed(this.#lateAtMs);
    }
    if (flow.mayNeedPacing && !this.#reviewed.has(flow)) {
      flow.takenSinceReview = 0;
      if (this.#reviewed.size === 0) this.#planReview(this.now());
      this.#reviewed.add(flow);
    }
  }

  /** After the connections have closed. */
  close(): void {
    this.#reviewAlarm.cancel();
    this.#rateAlarm.cancel();
  }

  #push(line: Line, flow: Flow<unknown>): void {
    // A line earns no time while it is empty.
    if (line.first === undefined) line.servedMs = Math.max(line.servedMs, this.#servedMs);
    flow.spentMs = 0;
    line.push(flow);
  }

  #spendRate(nowMs: number): boolean {
    if (this.#allowedAtMs > nowMs) return false;
    this.#allowedAtMs = Math.max(this.#allowedAtMs, nowMs - BURST_MS) + this.#itemMs;
    return true;
  }

  #serveSoon(nowMs: number): void {
    if (this.#turnBeganAtMs < Infinity) return;
    this.#turnBeganAtMs = nowMs;
    this.#clock.soon(this.#serve);
  }

  readonly #serve = (): void => {
    this.#turnBeganAtMs = Infinity;
    let [nowMs, leftMs] = [this.#flowsInLine > 0 ? this.now() : 0, SLICE_MS];
    for (let line = this.#nextLine(); line?.first !== undefined; line = this.#nextLine()) {
      const flow = line.first;
      if (flow.size > 0) {
        if (leftMs <= 0) return this.#serveSoon(nowMs);
        if (!this.#spendRate(nowMs)) return this.#rateAlarm.ringBy(this.#allowedAtMs + LEAST_COST_MS);
        flow.takeFirst(nowMs);
        const beganAtMs = nowMs;
        nowMs = this.now();
        const tookMs = Math.max(LEAST_COST_MS, nowMs - beganAtMs);
        const costMs = Math.max(tookMs, this.#itemMs);
        leftMs -= tookMs;
        flow.spentMs += costMs;
        this.#servedMs = line.servedMs;
        line.servedMs += costMs / line.weight;
      }
      if (flow.size > 0 && flow.spentMs < (QUANTUM_MS[flow.level] ?? 0)) continue;
      line.dropFirst();
      if (flow.size > 0) this.#push(flow.kind === 'replies' ? line : this.#backlogged, flow);
      else {
        flow.isInLine = false;
        this.#flowsInLine--;
      }
    }
  };

  #nextLine(): Line | undefined {
    let next: Line | undefined;
    for (const line of this.#lines)
      if (line.first !== undefined && (next === undefined || line.servedMs < next.servedMs)) next = line;
    return next;
  }

  #planReview(nowMs: number): void {
    this.#reviewedAtMs = nowMs;
    this.#reviewAlarm.ringBy(nowMs + REVIEW_MS);
  }

  #review(): void {
    const nowMs = this.now();
    let taken = 0;
    for (const flow of this.#reviewed) {
      taken += flow.takenSinceReview;
      if (flow.isLateAt(nowMs)) this.#lateAtMs = nowMs;
    }
    const isCalm = nowMs - this.#lateAtMs > CALM_MS;
    const review = { nowMs, sinceMs: this.#reviewedAtMs, meanTaken: taken / this.#reviewed.size, isCalm };
    for (const flow of this.#reviewed) if (!flow.review(review)) this.#reviewed.delete(flow);
    if (this.#reviewed.size > 0) this.#planReview(nowMs);
    if (!isCalm && nowMs - this.#warnedAtMs >= WARNING_INTERVAL_MS) this.#warn(nowMs);
  }

  #warn(nowMs: number): void {
    const paced = [...this.#reviewed].filter(({ isPaced }) => isPaced).sort((a, b) => b.size - a.size);
    if (paced.length === 0) return;
    this.#warnedAtMs = nowMs;
    const busiest = [...new Set(paced.slice(0, NAMED_SENDERS).map(({ sender }) => sender))].join();
    this.#context.log.warn(
      { senders: paced.length, waiting: this.size, busiest },
      'Devices offer more than this mediator carries, and are slowed down.',
    );
  }
}
