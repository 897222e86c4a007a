import type { Clock, Timer } from '../base/clock.js';

/** Node reads at most 32 datagrams from a socket in one turn of its loop, and a send costs more than a read. */
const SENDERS_PER_TURN = 8;
/** Long waits end on a grid, so that an idle fleet's timers wake the process a few times a second. */
const LONG_WAIT_MS = 1_000;
const GRID_MS = 250;

/**
 * The clock of connections that share a socket. Only a few of them get to send between two reads, and the rest queue.
 * Otherwise a listener that has fallen behind would answer and probe thousands of peers while its socket overflowed.
 */
export class PatientClock implements Clock {
  readonly #clock: Clock;
  readonly #queue: (() => void)[] = [];
  #scheduled = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  now(): number {
    return this.#clock.now();
  }

  wall(): number {
    return this.#clock.wall();
  }

  /** A long timer may ring early. A connection then looks at what is due, and waits for the rest. */
  after(delayMs: number, callback: () => void): Timer {
    const earlyMs = delayMs > LONG_WAIT_MS ? (this.now() + delayMs) % GRID_MS : 0;
    return this.#clock.after(delayMs - earlyMs, callback);
  }

  soon(callback: () => void): void {
    if (this.#scheduled >= SENDERS_PER_TURN) return void this.#queue.push(callback);
    this.#scheduled++;
    this.#clock.soon(() => {
      this.#scheduled--;
      const next = this.#queue.shift();
      if (next !== undefined) this.soon(next);
      callback();
    });
  }
}
