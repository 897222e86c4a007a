import { randomBytes } from 'node:crypto';
import { uptime } from 'node:os';
import { performance } from 'node:perf_hooks';
import type { Clock, Timer } from '../base/clock.js';
import type { Random } from '../base/random.js';

/** `setTimeout` fires at once when given more than this. */
const LONGEST_TIMEOUT_MS = 2 ** 31 - 1;
/** Smaller disagreements between the clocks are slewing, or the coarseness of `uptime`. */
const JUMP_MS = 1_500;
/** Reading the wall clock doubles the cost of `now`. A suspend is noticed within this much running time. */
const SUSPEND_CHECK_MS = 0.1;

class SystemClock implements Clock {
  #suspendedMs = 0;
  #checkedAtMs = -Infinity;
  #wallAheadMs = Date.now() - performance.now();
  readonly #bootAheadMs = uptime() * 1000 - performance.now();

  now(): number {
    const runningMs = performance.now();
    if (runningMs - this.#checkedAtMs >= SUSPEND_CHECK_MS) this.#noticeSuspend(runningMs);
    return runningMs + this.#suspendedMs;
  }

  wall(): number {
    return Date.now();
  }

  after(delayMs: number, callback: () => void): Timer {
    let timeout: NodeJS.Timeout;
    const wait = (remainingMs: number): void => {
      timeout =
        remainingMs > LONGEST_TIMEOUT_MS
          ? setTimeout(wait, LONGEST_TIMEOUT_MS, remainingMs - LONGEST_TIMEOUT_MS)
          : setTimeout(callback, Math.max(0, Math.ceil(remainingMs)));
    };
    wait(delayMs);
    return { cancel: () => clearTimeout(timeout) };
  }

  soon(callback: () => void): void {
    setImmediate(callback);
  }

  /**
   * The monotonic clock stops during suspend, which would lengthen every lease. A jump of the wall clock is
   * the cheap hint; the uptime, too slow to read every time, tells a suspend from someone setting the date.
   */
  #noticeSuspend(runningMs: number): void {
    this.#checkedAtMs = runningMs;
    const wallAheadMs = Date.now() - runningMs;
    if (Math.abs(wallAheadMs - this.#wallAheadMs) <= JUMP_MS) return;
    this.#wallAheadMs = wallAheadMs;
    const suspendedMs = uptime() * 1000 - runningMs - this.#bootAheadMs;
    if (suspendedMs - this.#suspendedMs > JUMP_MS) this.#suspendedMs = suspendedMs;
  }
}

export const systemClock: Clock = new SystemClock();

export const systemRandom: Random = { bytes: (length) => randomBytes(length), fraction: () => Math.random() };
