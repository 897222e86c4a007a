import { Alarm, type Clock, Debt } from '../../shared/base/clock.js';
import type { EsperantoError } from '../../shared/base/errors.js';
import { URGENT } from '../../shared/base/pipe.js';
import { Outcome } from '../../shared/protocol/gen/pdu_pb.js';
import { breachOf, type Upstream } from '../../shared/protocol/hop.js';
import type { Basics } from '../contracts.js';
import { type Backlog, LATE_MS, LEAST_PACE_TUPLES, Pacer, type Sender } from './pacing.js';

/** In one turn of the event loop, what is read is taken at once for this long. */
const AT_ONCE_MS = 1;
/** What waits is served for this long, and then the socket is read again. Reading gets the most, or receipts would be late. */
const SLICE_MS = 0.3;
/**
 * In a starved process, or one shared with a program, turns are so long that a light load would pass for overload. So
 * what is overdue gets a share of the turn. The rest must not: a backlog that was served as fast as it is read would move
 * to the socket and the senders, where the pacer cannot see it.
 */
const OVERDUE = { afterMs: 1.5 * LATE_MS, turnShare: 0.2, mostSliceMs: 50 } as const;
/** What an item is taken to cost where the clock shows less, as the simulator's does. */
const LEAST_COST_MS = 0.002;
/** An item that took longer has most likely met a pause of the process, for which its line must not sit out many turns. */
const MOST_COST_MS = 1;
/** By level, how long a flow with a backlog is served before the next. */
const QUANTUM_MS = [3.2, 0.8, 0.2, 0.05];
/** So much of `tuplesPerSecond` may come at once. */
const BURST_MS = 20;
/** What a waiting item costs besides its own bytes, roughly. */
const ITEM_BYTES = 400;

/** The connection that a flow's items came over. */
export interface FlowOwner<Item> {
  take(item: Item): void;
  /** Dealing with an item showed a breach of the protocol. The hop catches that only in what has not waited. */
  close(cause: EsperantoError): void;
  /** Its time ran out while it waited. */
  expire?(item: Item): void;
  /** There is no room for the item to wait. Without this, it is then taken at once. */
  shed?(item: Item): void;
  /** A flow whose items this one's must not overtake. */
  readonly behind?: () => Flow<unknown> | undefined;
  /** Without it the flow is never paced. */
  readonly sender?: Sender;
}

interface Waiting<Item> {
  readonly item: Item;
  readonly bytes: number;
  readonly sinceMs: number;
  readonly expiresAtMs: number;
  next: Waiting<Item> | undefined;
}

/** Work has `begun` if nothing is gained by slowing its sender down: replies, and events that another mediator has accepted. */
type FlowKind = 'work' | 'begun';

/** What one connection has brought of one kind, in order, such as a device's calls and events of one priority. */
export class Flow<Item> implements Backlog {
  /** Its place in a line, which only the queue changes. */
  next: Flow<unknown> | undefined;
  isInLine = false;
  /** Of its present turn. */
  spentMs = 0;
  size = 0;
  bytes = 0;
  takenCount = 0;
  readonly #queue: ArrivalQueue;
  readonly #owner: FlowOwner<Item>;
  #first: Waiting<Item> | undefined;
  #last: Waiting<Item> | undefined;

  constructor(
    queue: ArrivalQueue,
    owner: FlowOwner<Item>,
    readonly level: number,
    readonly kind: FlowKind,
  ) {
    this.#queue = queue;
    this.#owner = owner;
  }

  get sender(): Sender | undefined {
    return this.#owner.sender;
  }

  get firstSinceMs(): number {
    return this.#first?.sinceMs ?? Infinity;
  }

  isFirstDeadAt(nowMs: number): boolean {
    return (this.#first?.expiresAtMs ?? Infinity) <= nowMs;
  }

  /** Its owner takes the item now, unless the mediator is behind. */
  offer(item: Item, bytes: number, expiresAtMs = Infinity): void {
    const nowMs = this.#queue.now();
    if (this.#queue.admitsAtOnce(nowMs)) this.#owner.take(item);
    else this.add(item, bytes, nowMs, expiresAtMs);
  }

  /** The item waits for its turn. */
  add(item: Item, bytes: number, nowMs: number, expiresAtMs = Infinity): void {
    const waiting = { item, bytes: bytes + ITEM_BYTES, sinceMs: nowMs, expiresAtMs, next: undefined };
    if (this.#last === undefined) this.#first = waiting;
    else this.#last.next = waiting;
    this.#last = waiting;
    this.#count(1, waiting.bytes);
    this.#queue.enter(this);
  }

  takeFirst(nowMs: number): void {
    const ahead = this.#owner.behind?.();
    if (ahead !== undefined && ahead.firstSinceMs <= this.firstSinceMs) ahead.takeFirst(nowMs);
    else this.#takeOwnFirst(nowMs);
  }

  takeAll(): void {
    while (this.size > 0) this.takeFirst(this.#queue.now());
  }

  /** All but the first go, and in order, since an event that is turned down takes all behind it along. Returns how many. */
  shed(nowMs: number): number {
    const owner = this.#owner;
    // Whatever the sizes, each try gets a step further.
    this.#takeOwnFirst(nowMs);
    if (owner.shed === undefined) this.takeAll();
    const count = this.size;
    for (let waiting = this.#shift(); waiting !== undefined; waiting = this.#shift()) owner.shed?.(waiting.item);
    return count;
  }

  /** The connection has closed, so these will be sent again. */
  clear(): void {
    this.#first = this.#last = undefined;
    this.#count(-this.size, -this.bytes);
    this.#queue.pacer.forget(this);
  }

  #takeOwnFirst(nowMs: number): void {
    const waiting = this.#shift();
    if (waiting === undefined) return;
    try {
      if (waiting.expiresAtMs <= nowMs) return this.#owner.expire?.(waiting.item);
      this.takenCount++;
      this.#owner.take(waiting.item);
    } catch (error) {
      this.#owner.close(breachOf(error));
    }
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
 * Shares the mediator's time out among its devices and links. Pings, acknowledgements and receipts are handled as they are read.
 * All else comes here, and waits if there is more than a slice's worth. As in FQ-CoDel (RFC 8290), a flow that had
 * nothing waiting is served apart from those with a backlog, so a quiet device does not wait for a flood.
 */
export class ArrivalQueue {
  /** Of the items that wait. */
  size = 0;
  /** When an item was last taken late. */
  lateAtMs = -Infinity;
  readonly pacer: Pacer;
  readonly #context: Pick<Basics, 'limits' | 'counts'>;
  readonly #clock: Clock;
  readonly #urgent = new Line(4);
  /** It must keep up with both of the next two. */
  readonly #begun = new Line(4);
  readonly #fresh = new Line(1);
  readonly #backlogged = new Line(1);
  readonly #lines = [this.#urgent, this.#begun, this.#fresh, this.#backlogged];
  readonly #rateAlarm: Alarm;
  /** These two keep to `tuplesPerSecond`. */
  readonly #itemMs: number;
  readonly #rateDebt = new Debt();
  #flowsInLine = 0;
  #bytes = 0;
  /** Of the line that was served last. */
  #servedMs = 0;
  /** Infinity unless the end of this turn of the event loop is awaited. */
  #turnBeganAtMs = Infinity;

  constructor(context: Pick<Basics, 'clock' | 'limits' | 'counts' | 'log'>) {
    this.#context = context;
    this.#clock = context.clock;
    this.#itemMs = 1_000 / context.limits.tuplesPerSecond;
    this.pacer = new Pacer(context, { name: 'this mediator', motion: 'steady', rampMs: () => 0 });
    this.#rateAlarm = new Alarm(context.clock, () => this.#serveSoon(this.now()));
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

  /** Lets go of a call that died while it waited, at the least cost: dead calls come by the thousand. */
  expire(call: Upstream): void {
    this.#context.counts.expired++;
    call.answer(Outcome.EXPIRED);
  }

  /** The flow has got a further item. */
  enter(flow: Flow<unknown>): void {
    if (!flow.isInLine) {
      flow.isInLine = true;
      this.#flowsInLine++;
      this.#push(flow.kind === 'begun' ? this.#begun : flow.level === URGENT ? this.#urgent : this.#fresh, flow);
    }
    const { sender } = flow;
    const isOverShare = flow.size > 1 && flow.bytes * this.#flowsInLine >= this.#bytes;
    if (this.#bytes > this.#context.limits.memoryBytes && isOverShare) {
      if (sender !== undefined) this.pacer.overflowed(flow, sender);
      this.#context.counts.shed += flow.shed(this.now());
    } else if (sender !== undefined && flow.size > LEAST_PACE_TUPLES) this.pacer.watch(flow, sender);
  }

  /** After the connections have closed. */
  close(): void {
    this.pacer.close();
    this.#rateAlarm.cancel();
  }

  get #allowedAtMs(): number {
    return this.#rateDebt.paidAtMs - BURST_MS;
  }

  #push(line: Line, flow: Flow<unknown>): void {
    // A line earns no time while it is empty.
    if (line.first === undefined) line.servedMs = Math.max(line.servedMs, this.#servedMs);
    flow.spentMs = 0;
    line.push(flow);
  }

  #spendRate(nowMs: number): boolean {
    if (this.#allowedAtMs > nowMs) return false;
    this.#rateDebt.add(this.#itemMs, nowMs);
    return true;
  }

  #serveSoon(nowMs: number): void {
    if (this.#turnBeganAtMs < Infinity) return;
    this.#turnBeganAtMs = nowMs;
    this.#clock.soon(this.#serve);
  }

  readonly #serve = (): void => {
    let nowMs = this.#flowsInLine > 0 ? this.now() : 0;
    const overdueSliceMs = Math.min(OVERDUE.mostSliceMs, OVERDUE.turnShare * (nowMs - this.#turnBeganAtMs));
    let spentMs = 0;
    this.#turnBeganAtMs = Infinity;
    for (let line = this.#nextLine(); line?.first !== undefined; line = this.#nextLine()) {
      const flow = line.first;
      if (flow.size > 0) {
        if (spentMs >= SLICE_MS && (spentMs >= overdueSliceMs || !this.#hasOverdueAt(nowMs)))
          return this.#serveSoon(nowMs);
        // The dead take no share of `tuplesPerSecond`, or a burst of them would keep the living out for as long again.
        const isDead = flow.isFirstDeadAt(nowMs);
        if (!isDead && !this.#spendRate(nowMs)) return this.#rateAlarm.ringBy(this.#allowedAtMs + LEAST_COST_MS);
        if (nowMs - flow.firstSinceMs > LATE_MS) this.lateAtMs = nowMs;
        flow.takeFirst(nowMs);
        const beganAtMs = nowMs;
        nowMs = this.now();
        const tookMs = Math.max(LEAST_COST_MS, nowMs - beganAtMs);
        const costMs = Math.max(Math.min(tookMs, MOST_COST_MS), isDead ? 0 : this.#itemMs);
        spentMs += tookMs;
        flow.spentMs += Math.max(tookMs, costMs);
        this.#servedMs = line.servedMs;
        line.servedMs += costMs / line.weight;
      }
      if (flow.size > 0 && flow.spentMs < (QUANTUM_MS[flow.level] ?? 0)) continue;
      line.dropFirst();
      if (flow.size > 0) this.#push(flow.kind === 'begun' ? line : this.#backlogged, flow);
      else {
        flow.isInLine = false;
        this.#flowsInLine--;
      }
    }
  };

  #hasOverdueAt(nowMs: number): boolean {
    return this.#lines.some(({ first }) => first !== undefined && nowMs - first.firstSinceMs > OVERDUE.afterMs);
  }

  #nextLine(): Line | undefined {
    let next: Line | undefined;
    for (const line of this.#lines)
      if (line.first !== undefined && (next === undefined || line.servedMs < next.servedMs)) next = line;
    return next;
  }
}
