import type { Clock, Timer } from './clock.js';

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
    this.#ring = ring;
  }

  ringBy(atMs: number): void {
    if (atMs >= this.#dueAtMs) return;
    this.#timer?.cancel();
    this.#dueAtMs = atMs;
    this.#timer = this.#clock.after(atMs - this.#clock.now(), () => {
      this.#timer = undefined;
      this.#dueAtMs = Infinity;
      this.#ring();
    });
  }

  cancel(): void {
    this.#timer?.cancel();
    this.#timer = undefined;
    this.#dueAtMs = Infinity;
  }
}
