import { Alarm, type Clock } from '../../shared/base/clock.js';
import type { Random } from '../../shared/base/random.js';

const FIRST_WAIT_MS = 100;
/** Or the keepalive, if that is longer: a mediator that pays for its pings pays for its dialling too. */
const LONGEST_WAIT_MS = 3_000;

export interface DialTarget {
  /** Whether there is any reason to dial now. */
  wanted(): boolean;
  /** Makes one attempt, and calls `done` when its stream has ended, however long it served. */
  dial(done: () => void, isFirstAttempt: boolean): void;
}

interface RedialOptions {
  readonly clock: Clock;
  readonly random: Random;
  readonly keepaliveMs?: number;
}

/** Keeps dialling one target for as long as it is wanted, one attempt at a time, backing off with jitter. */
export class Redial {
  readonly #clock: Clock;
  readonly #random: Random;
  readonly #target: DialTarget;
  readonly #longestWaitMs: number;
  readonly #alarm: Alarm;
  #attempts = 0;
  #notBeforeMs = -Infinity;
  #dialling = false;

  constructor({ clock, random, keepaliveMs = 0 }: RedialOptions, target: DialTarget) {
    this.#longestWaitMs = Math.max(LONGEST_WAIT_MS, keepaliveMs);
    this.#clock = clock;
    this.#random = random;
    this.#target = target;
    this.#alarm = new Alarm(clock, () => this.#attempt());
  }

  /** Forgets past failures: the target has moved, or has just been reachable. */
  restart(): void {
    this.#attempts = 0;
    this.#notBeforeMs = Math.min(this.#notBeforeMs, this.#clock.now() + FIRST_WAIT_MS);
    this.#schedule();
  }

  /** Goes on where it left off, if the target is wanted again. */
  resume(): void {
    this.#schedule();
  }

  cancel(): void {
    this.#alarm.cancel();
  }

  #schedule(): void {
    if (!this.#dialling && this.#target.wanted()) this.#alarm.ringBy(Math.max(this.#notBeforeMs, this.#clock.now()));
  }

  #attempt(): void {
    if (!this.#target.wanted()) return;
    // Counted from the start of the attempt: one that ran into its timeout has waited enough.
    const waitMs = Math.min(this.#longestWaitMs, FIRST_WAIT_MS * 2 ** this.#attempts);
    this.#notBeforeMs = this.#clock.now() + (waitMs * (1 + this.#random.fraction())) / 2;
    this.#dialling = true;
    this.#target.dial(() => {
      this.#dialling = false;
      this.#schedule();
    }, this.#attempts++ === 0);
  }
}
