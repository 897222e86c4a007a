import type { Clock } from '../../../shared/base/clock.js';

const LINES_PER_MINUTE = 60;

/** Whoever keeps asking for what they may not have must not fill the log. */
export class LogQuota {
  readonly #clock: Clock;
  #sinceMs = -Infinity;
  #lines = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Whether another line may be written. */
  take(): boolean {
    const nowMs = this.#clock.now();
    if (nowMs - this.#sinceMs > 60_000) [this.#sinceMs, this.#lines] = [nowMs, 0];
    return ++this.#lines <= LINES_PER_MINUTE;
  }
}
