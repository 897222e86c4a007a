import type { Clock, Timer } from '../../shared/base/clock.js';
import { EsperantoError, invalid, messageOf } from '../../shared/base/errors.js';
import type { Delivery } from '../../shared/protocol/intake.js';
import { encodeBody } from '../../shared/protocol/values/codec.js';
import { writeParams } from '../../shared/protocol/values/params.js';
import type { DeliveryListener, Outgoing } from './outbox-queue.js';
import type { Outbox } from './outbox.js';

const PROGRESS_BYTES = 16 * 1024;
/** The least time between two reports. One that had to be stored is followed later, since its caller is away or slow. */
const GAP_MS = { heard: 50, stored: 5_000 } as const;

/** It throws whether or not anyone listens, so that a handler's mistake shows in its first test. */
export function encodeProgress(value: unknown): Uint8Array {
  let body: Uint8Array;
  try {
    body = encodeBody((writer) => writeParams(writer, { value }));
  } catch (cause) {
    throw invalid(`The progress cannot be sent. ${messageOf(cause)}`);
  }
  if (body.length <= PROGRESS_BYTES) return body;
  const message = `The progress has ${body.length} bytes, over the limit of ${PROGRESS_BYTES}. Put more in the result.`;
  throw new EsperantoError('resource_exhausted', message);
}

/**
 * Sends the latest progress of one request. Its reports are revisions of one tuple, so wherever one waits, a mediator
 * keeps only the newest. One is on its way at a time.
 */
export class ProgressReporter implements DeliveryListener {
  readonly keepsCopy = false;
  readonly isOver = false;
  readonly #request: Delivery;
  readonly #deadlineMs: number;
  readonly #clock: Clock;
  readonly #outbox: Outbox;
  #unsent: Uint8Array | undefined;
  #latest: Outgoing | undefined;
  #sentAtMs = -Infinity;
  #gapMs: number = GAP_MS.heard;
  #timer: Timer | undefined;

  constructor(request: Delivery, deadlineMs: number, clock: Clock, outbox: Outbox) {
    this.#request = request;
    this.#deadlineMs = deadlineMs;
    this.#clock = clock;
    this.#outbox = outbox;
  }

  report(body: Uint8Array): void {
    this.#unsent = body;
    if (this.#timer === undefined) this.#sendWhenDue();
  }

  /** The result makes all progress useless. */
  end(): void {
    this.#timer?.cancel();
    if (this.#latest !== undefined) this.#outbox.remove(this.#latest);
  }

  queued(): void {}

  stored(): void {
    this.#gapMs = this.#latest?.whereabouts?.code === 'busy' ? GAP_MS.heard : GAP_MS.stored;
  }

  consumed(): void {
    this.#gapMs = GAP_MS.heard;
  }

  refused(): void {
    this.#gapMs = GAP_MS.stored;
  }

  expired(): void {}

  replaced(): void {}

  abandoned(): void {}

  readonly #sendWhenDue = (): void => {
    const [latest, body, nowMs] = [this.#latest, this.#unsent, this.#clock.now()];
    this.#timer = undefined;
    if (body === undefined || this.#request.withdrawn) return;
    const waitMs = latest !== undefined && latest.number !== 0 ? GAP_MS.heard : this.#sentAtMs + this.#gapMs - nowMs;
    if (waitMs > 0) return void (this.#timer = this.#clock.after(waitMs, this.#sendWhenDue));

    if (latest !== undefined) this.#outbox.remove(latest);
    const { tuple, expiresAtMs, assigned } = this.#request;
    // Counted by the request's age, so that a server which has restarted goes on above its last process.
    const age = Math.floor((nowMs - expiresAtMs + tuple.leaseMs) / GAP_MS.heard);
    const revision = Math.min(Math.max(age, (latest?.revision ?? 0) + 1), 2 ** 31 - 1);
    this.#latest = this.#outbox.progress(assigned?.carrier ?? tuple, this.#deadlineMs, {
      body,
      revision,
      listener: this,
    });
    this.#unsent = undefined;
    this.#sentAtMs = nowMs;
  };
}
