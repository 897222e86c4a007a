import { Alarm } from './alarm.js';
import type { Clock } from './clock.js';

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
