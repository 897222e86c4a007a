import type { Clock } from '../../../shared/base/clock.js';

/** The server's wall clock in SQL, as milliseconds since 1970. */
export const NOW_MS = 'extract(epoch FROM clock_timestamp())::float8 * 1000';

/** The one wall clock that all of a domain's mediators share. It errs early, by at most the quickest round trip. */
export class DatabaseClock {
  readonly #clock: Clock;
  #aheadMs = -Infinity;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** `wallMs` has just arrived, in answer to a query that was sent at `sentAtMs`. */
  note(wallMs: number, sentAtMs: number): void {
    const [leastMs, mostMs] = [wallMs - this.#clock.now(), wallMs - sentAtMs];
    if (this.#aheadMs < leastMs || this.#aheadMs > mostMs) this.#aheadMs = leastMs;
  }

  wall(): number {
    return this.#clock.now() + this.#aheadMs;
  }
}
