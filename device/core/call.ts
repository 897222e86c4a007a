import type { Clock, Timer } from '../../shared/base/clock.js';
import { EsperantoError } from '../../shared/base/errors.js';
import type { Delivery } from '../../shared/protocol/intake.js';
import { decodeMetadata, type Metadata } from '../../shared/protocol/metadata.js';
import { publicId } from '../../shared/protocol/tuple.js';
import type { Inbox } from './inbox.js';

/** A handler's second argument. */
export interface Call {
  /** The same for every delivery of one call, also after a restart: a key for making its effects idempotent. */
  readonly id: string;
  /** The calling device's id. */
  readonly from: string;
  /** The `key` that the caller gave the call, if any. */
  readonly key: string | undefined;
  /** Milliseconds from the making of the call to the start of this handler. Errs high by about the delay of each hop. */
  readonly age: number;
  /** What the caller and its interceptors attached. Empty if nothing. */
  readonly metadata: Metadata;
  /** Fires when the caller cancels or stops waiting, or this device closes. Losing the network does not fire it. */
  readonly signal: AbortSignal;
  /** An earlier process of this device may have started this call. */
  readonly redelivered: boolean;
  /** An event that was delayed so long that one which came after it went ahead. */
  readonly late: boolean;
  /** How well an event matched its subscription's filter, above 0 and up to 1. For anything else it is 1. */
  readonly degree: number;
}

/** Most handlers never look at the id, the metadata or the signal, so these are made on demand. */
export class RunningCall implements Call {
  readonly from: string;
  readonly key: string | undefined;
  readonly age: number;
  readonly redelivered: boolean;
  readonly late: boolean;
  readonly degree: number;
  readonly #delivery: Delivery;
  readonly #inbox: Inbox;
  readonly #clock: Clock;
  #metadata: Metadata | undefined;
  #controller: AbortController | undefined;
  #deadlineTimer: Timer | undefined;
  #isOver = false;

  constructor(delivery: Delivery, inbox: Inbox, clock: Clock, nowMs: number, degree: number) {
    const { tuple, expiresAtMs } = delivery;
    this.from = tuple.route.from;
    this.key = tuple.key === '' ? undefined : tuple.key;
    this.age = Math.max(0, nowMs - (expiresAtMs - tuple.leaseMs));
    this.redelivered = inbox.mayHaveRunBefore(delivery);
    this.late = delivery.late;
    this.degree = degree;
    this.#delivery = delivery;
    this.#inbox = inbox;
    this.#clock = clock;
  }

  get id(): string {
    return publicId(this.#delivery.tuple);
  }

  get metadata(): Metadata {
    return (this.#metadata ??= decodeMetadata(this.#delivery.tuple.metadata));
  }

  get signal(): AbortSignal {
    if (this.#controller !== undefined) return this.#controller.signal;
    const delivery = this.#delivery;
    const { onWithdrawn, tuple } = delivery;
    const controller = (this.#controller = new AbortController());
    const cancel = (): void => this.abort(new EsperantoError('cancelled', `${this.from} cancelled the call.`));
    if (delivery.withdrawn) cancel();
    delivery.onWithdrawn = () => {
      onWithdrawn?.();
      cancel();
    };
    if (tuple.timeoutMs >= tuple.leaseMs && !this.#isOver) {
      this.#deadlineTimer = this.#clock.after(this.#inbox.deadlineOf(delivery) - this.#clock.now(), () =>
        this.abort(new EsperantoError('deadline_exceeded', `${this.from} has stopped waiting for the call.`)),
      );
    }
    return controller.signal;
  }

  abort(reason: EsperantoError): void {
    this.end();
    (this.#controller ??= new AbortController()).abort(reason);
  }

  end(): void {
    this.#isOver = true;
    this.#deadlineTimer?.cancel();
  }
}
