import type { Clock } from '../../../shared/base/clock.js';
import { isDate, STEP_MS, type StoreClock } from '../../../shared/protocol/store-clock.js';

/** A clock that starts behind is usually set within minutes. If it is not, it was the earlier date that was wrong. */
const DOUBT_MS = 3_600_000;

/**
 * The date under which usage is filed. Totals filed under 1970, or in a month that has been billed, would be on no bill.
 * So while the wall clock cannot be believed, the date counts on from the last one that could.
 */
export class Calendar {
  readonly #clock: Clock;
  readonly #time: StoreClock;
  /** The date, less the store's time. */
  #aheadMs: number | undefined;
  #doubtsUntilMs = -Infinity;

  constructor(clock: Clock, time: StoreClock) {
    this.#clock = clock;
    this.#time = time;
  }

  /** Takes up from an earlier process, for which that date fell at that time of the store. */
  resume(dateMs: number, storeTime: number): void {
    this.#aheadMs = dateMs - storeTime;
    this.#doubtsUntilMs = this.#clock.now() + DOUBT_MS;
  }

  now(): number {
    const [wallMs, nowMs] = [this.#clock.wall(), this.#clock.now()];
    const storeTime = this.#time.toStoreTime(nowMs);
    const reckonedMs = storeTime + (this.#aheadMs ?? -Infinity);
    const isBehind = wallMs < reckonedMs - STEP_MS;
    if (isBehind && (!isDate(wallMs) || nowMs < this.#doubtsUntilMs)) return Math.floor(reckonedMs);
    this.#aheadMs = wallMs - storeTime;
    this.#doubtsUntilMs = -Infinity;
    return Math.floor(wallMs);
  }
}
