/** `setTimeout` fires at once when given more than this. */
export const LONGEST_TIMEOUT_MS = 2 ** 31 - 1;

export interface Timer {
  cancel(): void;
}

/** Protocol logic reads time and waits only through this, so the simulator can stand in for it. */
export interface Clock {
  /** Milliseconds, with fractions, since some fixed moment. Never steps, and counts time spent suspended. */
  now(): number;
  /** Milliseconds since 1970 as this machine believes. May step either way. */
  wall(): number;
  /** Calls back once, after about `delayMs` (which may be any size). */
  after(delayMs: number, callback: () => void): Timer;
  /** Calls back once the input that has already arrived is handled: the moment to send a batch. */
  soon(callback: () => void): void;
}

/**
 * One timer that rings at the earliest moment it was asked for. Asking for a later moment costs a comparison,
 * so hot paths can ask every time and let the callback work out what is really due.
 */
export class Alarm {
  readonly #clock: Clock;
  readonly #ring: () => void;
  #timer: Timer | undefined;
  #dueAtMs = Infinity;

  constructor(clock: Clock, ring: () => void) {
    this.#clock = clock;
    this.#ring = () => {
      this.#timer = undefined;
      this.#dueAtMs = Infinity;
      ring();
    };
  }

  ringBy(atMs: number): void {
    if (atMs >= this.#dueAtMs) return;
    this.#timer?.cancel();
    this.#dueAtMs = atMs;
    this.#timer = this.#clock.after(atMs - this.#clock.now(), this.#ring);
  }

  cancel(): void {
    this.#timer?.cancel();
    this.#timer = undefined;
    this.#dueAtMs = Infinity;
  }
}

/** A leaky bucket, in terms of time: each use is paid off in its share of the rate. */
export class Debt {
  paidAtMs = -Infinity;

  /** Returns what was owed before. No more than `mostMs` is ever owed. */
  add(costMs: number, nowMs: number, mostMs = Infinity): number {
    const owedMs = Math.max(0, this.paidAtMs - nowMs);
    this.paidAtMs = nowMs + Math.min(mostMs, owedMs + costMs);
    return owedMs;
  }
}

/** An item can wait in one `Deadlines` at a time; it carries its own place so that leaving costs no search. */
export interface Scheduled {
  dueAtMs: number;
  /** -1 when not scheduled. */
  heapIndex: number;
}

/** Any number of deadlines on one timer. Most are deleted long before it rings, so they are sorted only then. */
export class Deadlines<Item extends Scheduled> {
  /** A heap, and behind it those that came since the timer last rang. */
  readonly #items: Item[] = [];
  #heapSize = 0;
  readonly #clock: Clock;
  readonly #alarm: Alarm;
  readonly #onDue: (item: Item) => void;

  constructor(clock: Clock, onDue: (item: Item) => void) {
    this.#clock = clock;
    this.#onDue = onDue;
    this.#alarm = new Alarm(clock, () => this.#ring());
  }

  get size(): number {
    return this.#items.length;
  }

  /** Schedules the item, or moves it if it is already waiting. */
  set(item: Item, dueAtMs: number): void {
    item.dueAtMs = dueAtMs;
    if (item.heapIndex < 0) item.heapIndex = this.#items.push(item) - 1;
    else if (item.heapIndex < this.#heapSize) this.#settle(item, item.heapIndex);
    this.#alarm.ringBy(dueAtMs);
  }

  delete(item: Item): void {
    let hole = item.heapIndex;
    if (hole < 0) return;
    item.heapIndex = -1;
    if (hole < this.#heapSize) {
      const lastOfHeap = this.#items[--this.#heapSize];
      if (lastOfHeap !== undefined && lastOfHeap !== item) this.#settle(lastOfHeap, hole);
      hole = this.#heapSize;
    }
    const last = this.#items.pop();
    if (last !== undefined && hole < this.#items.length) this.#move(last, hole);
  }

  /** Forgets every item and releases the timer. */
  clear(): void {
    for (const item of this.#items.splice(0)) item.heapIndex = -1;
    this.#heapSize = 0;
    this.#alarm.cancel();
  }

  #ring(): void {
    const nowMs = this.#clock.now();
    for (let first = this.#earliest(); first !== undefined; first = this.#earliest()) {
      if (first.dueAtMs > nowMs) return this.#alarm.ringBy(first.dueAtMs);
      this.delete(first);
      this.#onDue(first);
    }
  }

  #earliest(): Item | undefined {
    for (let next = this.#items[this.#heapSize]; next !== undefined; next = this.#items[this.#heapSize]) {
      this.#settle(next, this.#heapSize++);
    }
    return this.#items[0];
  }

  #settle(item: Item, from: number): void {
    const heap = this.#items;
    let index = from;
    while (index > 0) {
      const parent = heap[(index - 1) >> 1];
      if (parent === undefined || parent.dueAtMs <= item.dueAtMs) break;
      index = this.#move(parent, index);
    }
    while (2 * index + 1 < this.#heapSize) {
      const left = heap[2 * index + 1];
      const right = 2 * index + 2 < this.#heapSize ? heap[2 * index + 2] : undefined;
      const child = left !== undefined && right !== undefined && right.dueAtMs < left.dueAtMs ? right : left;
      if (child === undefined || child.dueAtMs >= item.dueAtMs) break;
      index = this.#move(child, index);
    }
    this.#move(item, index);
  }

  /** Returns the place that the item left. */
  #move(item: Item, to: number): number {
    const vacated = item.heapIndex;
    item.heapIndex = to;
    this.#items[to] = item;
    return vacated;
  }
}

/** The most by which two monotonic clocks may run apart: 200 parts per million, twice a cheap crystal's error. */
const DRIFT = 0.0002;

/**
 * Translates our moments into a peer's monotonic clock, never late. A reading of the peer's clock is already old
 * when it arrives, so a translated deadline errs early by the fastest recent one-way delay, and however long a
 * tuple then spends in queues and retransmissions, its lease cannot grow.
 */
export class PeerClock {
  #aheadMs = -Infinity;
  #sampledAtMs = 0;

  /** Notes that the peer's clock read `peerMs` at some moment before our `nowMs`. */
  sample(peerMs: number, nowMs: number): void {
    this.#aheadMs = Math.max(this.toPeerTime(0, nowMs), peerMs - nowMs);
    this.#sampledAtMs = nowMs;
  }

  /** Allows for how far the peer's clock may have fallen behind since the last reading, so readings may be rare. */
  toPeerTime(localMs: number, nowMs: number): number {
    return localMs + this.#aheadMs - (nowMs - this.#sampledAtMs) * DRIFT;
  }
}
