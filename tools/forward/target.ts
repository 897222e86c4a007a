import type { PublishedEvent } from '../../device/api/events/publish-subscribe.js';

/** Resolves once the other side has accepted the event, and otherwise throws a `Failure`. The signal cuts it short. */
export type Attempt = (signal: AbortSignal) => Promise<void>;

/** Where a route's events go. */
export interface Target {
  /** Renders the event once, so that every attempt sends the same. `key` names it across retries and restarts. */
  prepare(event: PublishedEvent, key: string): Attempt;
  close(): void;
}
