import { Alarm } from './alarm.js';
import type { Clock } from './clock.js';

/** An item can wait in one `Deadlines` at a time; it carries its own place so that leaving costs no search. */
export interface Scheduled {
  dueAtMs: number;
  /** -1 when not scheduled. */
  heapIndex: number;
}

/** Any number of deadlines on one timer. */
export class Deadlines<Item extends Scheduled> {
  readonly #heap: Item[] = [];
  readonly #clock: Clock;
  readonly #alarm: Alarm;
  readonly #onDue: (item: Item) => void;

  constructor(clock: Clock, onDue: (item: Item) => void) {
    this.#clock = clock;
    this.#onDue = onDue;
    this.#alarm = new Alarm(clock, () => this.#ring());
  }

  /** Schedules the item, or moves it if it is already waiting. */
  set(item: Item, dueAtMs: number): void {
    item.dueAtMs = dueAtMs;
    this.#settle(item, item.heapIndex < 0 ? this.#heap.length : item.heapIndex);
    this.#alarm.ringBy(dueAtMs);
  }

  delete(item: Item): void {
    const index = item.heapIndex;
    if (index < 0) return;
    item.heapIndex = -1;
    const last = this.#heap.pop();
    if (last !== undefined && last !== item) this.#settle(last, index);
  }

  /** Forgets every item and releases the timer. */
  clear(): void {
    for (const item of this.#heap.splice(0)) item.heapIndex = -1;
    this.#alarm.cancel();
  }

  #ring(): void {
    const nowMs = this.#clock.now();
    for (let first = this.#heap[0]; first !== undefined; first = this.#heap[0]) {
      if (first.dueAtMs > nowMs) return this.#alarm.ringBy(first.dueAtMs);
      this.delete(first);
      this.#onDue(first);
    }
  }

  #settle(item: Item, from: number): void {
    const heap = this.#heap;
    let index = from;
    while (index > 0) {
      const parent = heap[(index - 1) >> 1];
      if (parent === undefined || parent.dueAtMs <= item.dueAtMs) break;
      index = this.#move(parent, index);
    }
    while (2 * index + 1 < heap.length) {
      const left = heap[2 * index + 1];
      const right = heap[2 * index + 2];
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
    this.#heap[to] = item;
    return vacated;
  }
}
