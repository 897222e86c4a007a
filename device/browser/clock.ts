import { type Clock, LONGEST_TIMEOUT_MS, type Timer } from '../../shared/base/clock.js';

/** Smaller disagreements between the clocks are slewing, or a browser's rounding. */
const JUMP_MS = 1_500;

/**
 * On most systems `performance.now` stops while the machine sleeps, and a page has only the date to tell that by.
 * So a date that is set forward counts as sleep too, which ends leases early and never late.
 */
export class BrowserClock implements Clock {
  /** Called from within `now`, when it is about to jump. They must not call back into the device. */
  readonly jumpListeners = new Set<() => void>();
  readonly #channel = new MessageChannel();
  readonly #queue: (() => void)[] = [];
  /** For each timer, what sets it anew. */
  readonly #timers = new Set<() => void>();
  #sleptMs = 0;
  #wallAheadMs = Infinity;

  constructor() {
    this.#channel.port1.onmessage = () => this.#queue.shift()?.();
  }

  now(): number {
    // With a reading on each side of the date's, a pause between them does not pass for a jump.
    const [beforeMs, wallMs, afterMs] = [performance.now(), Date.now(), performance.now()];
    const jumpMs = wallMs - afterMs - this.#wallAheadMs;
    this.#wallAheadMs = wallMs - beforeMs;
    if (jumpMs > JUMP_MS) {
      this.#sleptMs += jumpMs;
      for (const listener of [...this.jumpListeners, ...this.#timers]) listener();
    }
    return afterMs + this.#sleptMs;
  }

  wall(): number {
    return Date.now();
  }

  after(delayMs: number, callback: () => void): Timer {
    const dueAtMs = this.now() + delayMs;
    let timeout: number | undefined;
    // A hidden tab's timers may ring only once a minute if each was set by another. A message between them breaks that chain.
    const ring = (): void => this.soon(() => this.#timers.delete(set) && callback());
    const set = (): void => {
      clearTimeout(timeout);
      const leftMs = Math.ceil(dueAtMs - performance.now() - this.#sleptMs);
      timeout = setTimeout(leftMs > LONGEST_TIMEOUT_MS ? set : ring, Math.max(0, Math.min(leftMs, LONGEST_TIMEOUT_MS)));
    };
    this.#timers.add(set);
    set();
    return {
      cancel: () => {
        clearTimeout(timeout);
        this.#timers.delete(set);
      },
    };
  }

  /** Unlike a timer, a message is not put off in a hidden tab. */
  soon(callback: () => void): void {
    this.#queue.push(callback);
    this.#channel.port2.postMessage(undefined);
  }
}
