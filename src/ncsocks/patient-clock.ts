import type { Clock, Timer } from '../platform/clock.js';

/** Node reads at most 32 datagrams from a socket in one turn of its loop. Timers must get much less of a turn. */
const TIMERS_PER_TURN = 8;

/**
 * The clock of connections that share a socket: it rings only a few timers between two reads. Otherwise a listener that
 * has fallen behind would probe thousands of peers whose answers are waiting in its socket, and so fall further behind.
 */
export class PatientClock implements Clock {
  readonly #clock: Clock;
  /** Timers that are due, in order. */
  readonly #due = new Set<() => void>();
  #rungThisTurn = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  now(): number {
    return this.#clock.now();
  }

  wall(): number {
    return this.#clock.wall();
  }

  soon(callback: () => void): void {
    this.#clock.soon(callback);
  }

  after(delayMs: number, callback: () => void): Timer {
    const ring = (): void => {
      if (this.#rungThisTurn >= TIMERS_PER_TURN) return void this.#due.add(ring);
      if (this.#rungThisTurn++ === 0) this.#clock.soon(this.#nextTurn);
      callback();
    };
    const timer = this.#clock.after(delayMs, ring);
    return {
      cancel: () => {
        timer.cancel();
        this.#due.delete(ring);
      },
    };
  }

  readonly #nextTurn = (): void => {
    this.#rungThisTurn = 0;
    for (const ring of this.#due) {
      if (this.#rungThisTurn >= TIMERS_PER_TURN) return;
      this.#due.delete(ring);
      ring();
    }
  };
}
