import type { PublishedEvent } from '../../device/api/events/publish-subscribe.js';

/**
 * - `unavailable`: nothing could be delivered now, so the event waits for as long as that lasts.
 * - `failed`: the fault may be this event's, so it is retried for a while.
 * - `rejected`: this event will never be accepted.
 */
export type FailureKind = 'unavailable' | 'failed' | 'rejected';

/** Why one attempt at a delivery came to nothing. */
export class Failure extends Error {
  constructor(
    readonly kind: FailureKind,
    message: string,
    /** The pause that the target asked for. */
    readonly retryAfterMs = 0,
  ) {
    super(message);
  }
}

/** Resolves once the other side has accepted the event, and otherwise throws a `Failure`. The signal cuts it short. */
export type Attempt = (signal: AbortSignal) => Promise<void>;

/** Where a route's events go. */
export interface Target {
  /** Renders the event once, so that every attempt sends the same. `key` names it across retries and restarts. */
  prepare(event: PublishedEvent, key: string): Attempt;
  close(): void;
}
