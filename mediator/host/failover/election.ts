import { systemClock } from '../../../shared/node/platform.js';
import type { Ballot } from '../../store/postgres/ballot.js';
import { Tenure } from './tenure.js';

/**
 * Decides when a standby may claim the lease: when it is free, or has stood still for its whole length. That is timed
 * on this process's monotonic clock, so no setting of any date brings on a takeover.
 */
export class Election {
  readonly #ballot: Ballot;
  #seen: { readonly beat: number; readonly sinceMs: number } | undefined;

  constructor(ballot: Ballot) {
    this.#ballot = ballot;
  }

  /** Looks once. Any earlier tenure of this process must have ended. */
  async stand(chores: () => Promise<void>): Promise<Tenure | undefined> {
    // A failure starts the count afresh, which gives the active one its chance after a restart of the database.
    const before = this.#seen;
    this.#seen = undefined;
    const lease = await this.#ballot.read();
    const nowMs = systemClock.now();
    const seen = before?.beat === lease.beat ? before : { beat: lease.beat, sinceMs: nowMs };
    const isFree = lease.holder === null || lease.holder === this.#ballot.holder;
    const token = isFree || nowMs - seen.sinceMs >= lease.lengthMs ? await this.#ballot.claim(lease) : undefined;
    if (token !== undefined) return new Tenure(this.#ballot, token, nowMs, chores);
    this.#seen = seen;
    return undefined;
  }
}
