export interface ScheduledEvent {
  readonly atMs: number;
  /** Breaks ties, so that events of one instant run in the order in which they were scheduled. */
  readonly order: number;
  readonly run: () => void;
  /** Its place in the heap, or -1 once it has left. */
  index: number;
}

function precedes(a: ScheduledEvent, b: ScheduledEvent): boolean {
  return a.atMs < b.atMs || (a.atMs === b.atMs && a.order < b.order);
}

/** A binary heap from which any event can be removed, since most protocol timers are cancelled before they ring. */
export class EventHeap {
  readonly #events: ScheduledEvent[] = [];
  #added = 0;

  add(atMs: number, run: () => void): ScheduledEvent {
    const event = { atMs, order: this.#added++, run, index: -1 };
    this.#rise(event, this.#events.length);
    return event;
  }

  takeFirst(): ScheduledEvent | undefined {
    const first = this.#events[0];
    if (first !== undefined) this.remove(first);
    return first;
  }

  remove(event: ScheduledEvent): void {
    const hole = event.index;
    if (hole < 0) return;
    event.index = -1;
    const last = this.#events.pop();
    if (last !== undefined && last !== event) this.#rise(last, this.#sinkHole(hole));
  }

  /** Fills a hole from below, all the way down, and returns the leaf that is left empty. */
  #sinkHole(hole: number): number {
    for (;;) {
      const left = this.#events[2 * hole + 1];
      if (left === undefined) return hole;
      const right = this.#events[2 * hole + 2];
      const child = right !== undefined && precedes(right, left) ? right : left;
      const vacated = child.index;
      this.#place(child, hole);
      hole = vacated;
    }
  }

  #rise(event: ScheduledEvent, hole: number): void {
    while (hole > 0) {
      const parent = this.#events[(hole - 1) >> 1];
      if (parent === undefined || !precedes(event, parent)) break;
      this.#place(parent, hole);
      hole = (hole - 1) >> 1;
    }
    this.#place(event, hole);
  }

  #place(event: ScheduledEvent, index: number): void {
    this.#events[index] = event;
    event.index = index;
  }
}
