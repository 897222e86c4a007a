import { uptime } from 'node:os';
import type { Clock, Timer } from './clock.js';

/** `setTimeout` fires at once when given more than this. */
const LONGEST_TIMEOUT_MS = 2 ** 31 - 1;
/** Smaller disagreements between the clocks are slewing, or the coarseness of `uptime`. */
const JUMP_MS = 1_500;

class SystemClock implements Clock {
  #suspendedMs = 0;
  #wallAheadMs = Date.now() - performance.now();
  readonly #bootAheadMs = uptime() * 1000 - performance.now();

  now(): number {
    const runningMs = performance.now();
    const wallAheadMs = Date.now() - runningMs;
    // The monotonic clock stops during suspend, which would lengthen every lease. A jump of the wall clock is
    // the cheap hint; the uptime, too slow to read every time, tells a suspend from someone setting the date.
    if (Math.abs(wallAheadMs - this.#wallAheadMs) > JUMP_MS) {
      this.#wallAheadMs = wallAheadMs;
      const suspendedMs = uptime() * 1000 - runningMs - this.#bootAheadMs;
      if (suspendedMs - this.#suspendedMs > JUMP_MS) this.#suspendedMs = suspendedMs;
    }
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
}

export const systemClock: Clock = new SystemClock();
