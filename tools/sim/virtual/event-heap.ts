/** Something that is to happen at a moment of virtual time, unless it has been cancelled by then. */
export interface ScheduledEvent {
  readonly isCancelled: boolean;
  run(): void;
}

const FEWEST_SLOTS = 1_024;

/**
 * A heap of events by time, and within one instant by the order in which they were added. Those keys lie side by side,
 * apart from the events, so that sorting reads little memory. A cancelled event stays until it is first, or room is short.
 */
export class EventHeap {
  /** For each event, its time and then its order. */
  #keys = new Float64Array(2 * FEWEST_SLOTS);
  #events: ScheduledEvent[] = [];
  #added = 0;

  /** Infinity if there is none. */
  get firstAtMs(): number {
    return this.#events.length === 0 ? Infinity : (this.#keys[0] ?? Infinity);
  }

  add(atMs: number, event: ScheduledEvent): void {
    if (2 * this.#events.length === this.#keys.length) this.#makeRoom();
    this.#rise(this.#events.length, atMs, this.#added++, event);
  }

  takeFirst(): ScheduledEvent | undefined {
    const keys = this.#keys;
    const events = this.#events;
    const first = events[0];
    const last = events.pop();
    const { length } = events;
    if (last === undefined || length === 0) return first;
    let hole = 0;
    for (let child = 1; child < length; child = 2 * hole + 1) {
      if (child + 1 < length && this.#precedes(keys[2 * child + 2] ?? 0, keys[2 * child + 3] ?? 0, child)) child++;
      this.#move(child, hole);
      hole = child;
    }
    this.#rise(hole, keys[2 * length] ?? 0, keys[2 * length + 1] ?? 0, last);
    return first;
  }

  #makeRoom(): void {
    const [keys, events] = [this.#keys, this.#events];
    const live = events.filter(({ isCancelled }) => !isCancelled).length;
    this.#keys = new Float64Array(2 * Math.max(FEWEST_SLOTS, 2 * live));
    this.#events = [];
    for (const [place, event] of events.entries())
      if (!event.isCancelled) this.#rise(this.#events.length, keys[2 * place] ?? 0, keys[2 * place + 1] ?? 0, event);
  }

  #precedes(atMs: number, order: number, place: number): boolean {
    const otherAtMs = this.#keys[2 * place] ?? 0;
    return atMs < otherAtMs || (atMs === otherAtMs && order < (this.#keys[2 * place + 1] ?? 0));
  }

  #rise(hole: number, atMs: number, order: number, event: ScheduledEvent): void {
    for (; hole > 0 && this.#precedes(atMs, order, (hole - 1) >> 1); hole = (hole - 1) >> 1)
      this.#move((hole - 1) >> 1, hole);
    this.#keys[2 * hole] = atMs;
    this.#keys[2 * hole + 1] = order;
    this.#events[hole] = event;
  }

  #move(from: number, to: number): void {
    const event = this.#events[from];
    this.#keys[2 * to] = this.#keys[2 * from] ?? 0;
    this.#keys[2 * to + 1] = this.#keys[2 * from + 1] ?? 0;
    if (event !== undefined) this.#events[to] = event;
  }
}
