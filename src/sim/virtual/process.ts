import type { Clock, Timer } from '../../platform/clock.js';
import type { Random } from '../../platform/random.js';
import type { Timeline } from './timeline.js';

/** A simulated machine. It outlives the processes that run on it. */
export interface Host {
  /** A domain's name or a device's id. */
  readonly name: string;
  readonly ip: string;
  /** What its wall clock read when virtual time began. */
  readonly wallOriginMs: number;
}

const LATEST_MONOTONIC_ORIGIN_MS = 1_000_000;

/** One run of a program on a host, with a clock and randomness of its own. */
export class VirtualProcess {
  readonly host: Host;
  readonly random: Random;
  readonly clock: Clock;
  readonly #timeline: Timeline;
  readonly #cleanups = new Set<() => void>();
  #alive = true;

  constructor(timeline: Timeline, host: Host, random: Random) {
    this.#timeline = timeline;
    this.host = host;
    this.random = random;
    const originMs = Math.floor(random.fraction() * LATEST_MONOTONIC_ORIGIN_MS);
    this.clock = {
      now: () => originMs + timeline.nowMs,
      wall: () => host.wallOriginMs + Math.floor(timeline.nowMs),
      // As coarse as Node's timers, so that code cannot come to rely on better.
      after: (delayMs, callback) => this.after(delayMs > 1 ? Math.ceil(delayMs) : 1, callback),
      soon: (callback) => void this.after(0, callback),
    };
  }

  get alive(): boolean {
    return this.#alive;
  }

  /** Calls back after exactly `delayMs`, unless the process has died. */
  after(delayMs: number, callback: () => void): Timer {
    return this.#timeline.after(delayMs, () => {
      if (this.#alive) callback();
    });
  }

  /** Registers what the operating system would do when the process dies. Returns how to take that back. */
  onDeath(cleanup: () => void): () => void {
    this.#cleanups.add(cleanup);
    return () => this.#cleanups.delete(cleanup);
  }

  kill(): void {
    this.#alive = false;
    for (const cleanup of this.#cleanups) cleanup();
    this.#cleanups.clear();
  }
}
