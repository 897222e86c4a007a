import { EsperantoError, messageOf } from '../../../shared/base/errors.js';
import { systemClock } from '../../../shared/node/platform.js';
import type { LeaseClient } from '../../store/postgres/lease-client.js';
import { superseded, type TermAuthority } from '../../store/postgres/postgres-store.js';
import type { Token } from '../../store/postgres/tables.js';

const RENEWALS_PER_LEASE = 10;
/** The rest is for clocks that run at different rates. */
const TRUSTED_SHARE = 0.9;

/**
 * Decides when a standby may claim the lease: when it is free, or has stood still for its whole length. That is timed
 * on this process's monotonic clock, so no setting of any date brings on a takeover.
 */
export class Election {
  readonly #leaseClient: LeaseClient;
  #seen: { readonly beat: number; readonly sinceMs: number } | undefined;

  constructor(leaseClient: LeaseClient) {
    this.#leaseClient = leaseClient;
  }

  /** Looks once. Any earlier term of this process must have ended. */
  async stand(afterRenewal: () => Promise<void>): Promise<ActiveTerm | undefined> {
    // A failure starts the count afresh, which gives the active one its chance after a restart of the database.
    const before = this.#seen;
    this.#seen = undefined;
    const lease = await this.#leaseClient.read();
    const nowMs = systemClock.now();
    const seen = before?.beat === lease.beat ? before : { beat: lease.beat, sinceMs: nowMs };
    const isFree = lease.holder === null || lease.holder === this.#leaseClient.holder;
    const token = isFree || nowMs - seen.sinceMs >= lease.lengthMs ? await this.#leaseClient.claim(lease) : undefined;
    if (token !== undefined) return new ActiveTerm(this.#leaseClient, token, nowMs, afterRenewal);
    this.#seen = seen;
    return undefined;
  }
}

/** One term as the active mediator. It renews its lease until it ends. */
export class ActiveTerm implements TermAuthority {
  readonly token: Token;
  readonly ended: Promise<EsperantoError>;
  cause: EsperantoError | undefined;
  readonly #leaseClient: LeaseClient;
  readonly #pause = new Pause();
  readonly #renewing: Promise<void>;
  #announceEnd: (cause: EsperantoError) => void = () => {};
  #renewedAtMs: number;

  /** `claimedAtMs` is from before the claim was sent. `afterRenewal` has the client to itself. */
  constructor(leaseClient: LeaseClient, token: Token, claimedAtMs: number, afterRenewal: () => Promise<void>) {
    this.#leaseClient = leaseClient;
    this.token = token;
    this.#renewedAtMs = claimedAtMs;
    this.ended = new Promise((resolve) => (this.#announceEnd = resolve));
    this.#renewing = this.#keepRenewing(afterRenewal);
  }

  /**
   * Whether no successor can have begun. A standby counts a whole lease from when it saw a renewal, and this counts
   * less, from before that renewal was sent. It reads the clock each time, since a process may freeze at any moment.
   */
  get holds(): boolean {
    return (
      this.cause === undefined && systemClock.now() < this.#renewedAtMs + this.#leaseClient.leaseMs * TRUSTED_SHARE
    );
  }

  end(cause: EsperantoError): void {
    this.cause ??= cause;
    this.#pause.end();
    this.#announceEnd(this.cause);
  }

  /** Lets a standby take over at once. If the database is out of reach, the lease runs out instead. */
  async close(): Promise<void> {
    this.end(new EsperantoError('unavailable', 'The mediator is stopping.'));
    await this.#renewing;
    await this.#leaseClient.release(this.token).catch(() => {});
  }

  /** A renewal that succeeds late shows that nobody else has had a term, so a mere stall does not end this one. */
  async #keepRenewing(afterRenewal: () => Promise<void>): Promise<void> {
    while (await this.#pause.wait(this.#leaseClient.leaseMs / RENEWALS_PER_LEASE)) {
      const sentAtMs = systemClock.now();
      try {
        if (!(await this.#leaseClient.renew(this.token))) return this.end(superseded());
        this.#renewedAtMs = sentAtMs;
        await afterRenewal();
      } catch (error) {
        if (!this.holds) this.end(new EsperantoError('unavailable', `The lease ran out. ${messageOf(error)}`));
      }
    }
  }
}

/** The waits of one loop, which can be ended from outside. */
export class Pause {
  isEnded = false;
  #wake: (() => void) | undefined;

  /** Resolves to whether the loop is to go on. */
  async wait(ms: number): Promise<boolean> {
    if (this.isEnded) return false;
    await new Promise<void>((resolve) => {
      const timer = systemClock.after(ms, resolve);
      this.#wake = () => {
        timer.cancel();
        resolve();
      };
    });
    return !this.isEnded;
  }

  end(): void {
    this.isEnded = true;
    this.#wake?.();
  }
}
