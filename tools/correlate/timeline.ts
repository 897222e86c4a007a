import { type Clock, Deadlines, type Scheduled, type Timer } from '../../shared/base/clock.js';

/** Deadlines in the time of the events, which passes only when `advance` says so. */
export class Timeline<Item extends Scheduled> implements Clock {
  readonly deadlines: Deadlines<Item>;
  #nowMs: number;
  /** `Deadlines` sets one timer at a time. */
  #timer: { readonly atMs: number; readonly ring: () => void } | undefined;

  constructor(nowMs: number, onDue: (item: Item) => void) {
    this.#nowMs = nowMs;
    this.deadlines = new Deadlines(this, onDue);
  }

  /** Nothing falls due before this. */
  get nextMs(): number {
    return this.#timer?.atMs ?? Infinity;
  }

  advance(toMs: number): void {
    for (let timer = this.#timer; timer !== undefined && timer.atMs <= toMs; timer = this.#timer) {
      this.#timer = undefined;
      this.#nowMs = Math.max(this.#nowMs, timer.atMs);
      timer.ring();
    }
    this.#nowMs = Math.max(this.#nowMs, toMs);
  }

  now(): number {
    return this.#nowMs;
  }

  wall(): number {
    return this.#nowMs;
  }

  after(delayMs: number, ring: () => void): Timer {
    this.#timer = { atMs: this.#nowMs + delayMs, ring };
    return { cancel: () => (this.#timer = undefined) };
  }

  soon(ring: () => void): void {
    ring();
  }
}
