import type { Clock } from '../../shared/base/clock.js';

export interface Flushed {
  /** Lets the pipe's owner queue what it has batched. */
  gather(): void;
  transmit(): void;
}

/** When a pipe sends: once in a turn, after its owner has had its say. */
export class Flusher {
  readonly #clock: Clock;
  readonly #pipe: Flushed;
  #isDue = false;
  #isGathering = false;
  #closed = false;

  constructor(clock: Clock, pipe: Flushed) {
    this.#clock = clock;
    this.#pipe = pipe;
  }

  /** What is queued while gathering is about to leave anyway. */
  queued(): void {
    if (!this.#isGathering) this.soon();
  }

  soon(): void {
    if (this.#isDue || this.#closed) return;
    this.#isDue = true;
    this.#clock.soon(() => {
      if (this.#isDue) this.now();
    });
  }

  now(): void {
    if (this.#closed) return;
    // Cleared first, so that the owner can ask for another turn from within `gather`.
    this.#isDue = false;
    this.#isGathering = true;
    try {
      this.#pipe.gather();
    } finally {
      this.#isGathering = false;
    }
    this.#pipe.transmit();
  }

  close(): void {
    this.#closed = true;
  }
}
