import type { Timer } from '../../shared/base/clock.js';
import { DAY_MS } from '../../shared/base/duration.js';
import { type Endpoint, formatEndpoint } from '../../shared/base/endpoint.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { type Credentials, type Identity, type Revocation, REVOKED } from '../../shared/base/identity.js';
import type { Needs } from '../store/journal.js';
import { LogQuota, type Policy } from './permit.js';

type Context = Needs<'clock' | 'log' | 'journal'>;

const TABLE = 'revocations';
const CHECK_MS = 1_000;
/** How long before credentials expire that is said, once a day. */
const WARNING_MS = 30 * DAY_MS;
const REVOCATIONS_PER_PDU = 256;
const ISSUE_ANEW = 'Issue new ones with "esperanto realm issue".';
const REMEDIES = {
  ofFiles: { revoked: ISSUE_ANEW, expired: ISSUE_ANEW },
  ofBackEnds: {
    revoked: "To let it back in, delete its line from the realm's barred.txt, and connect again.",
    expired: "Check that its back end answers, and that the back end's clock is right.",
  },
};

/** A connection or link, for as long as it lasts. */
export interface GuardedConnection {
  readonly identity: Identity | undefined;
  close(cause: EsperantoError): void;
  tellRevocations(revocations: Uint8Array[]): void;
  policyChanged?(): void;
}

/** Who may be connected: keeps the policy and the realm's revocations, and sends away whoever stops qualifying. */
export class AccessControl {
  /** Hears the names of the members that news of revocations is about. */
  onRevoked: ((names: readonly string[]) => void) | undefined;
  readonly #context: Context;
  readonly #credentials: Credentials | undefined;
  /** By serial. They only ever grow, so mediators agree by passing on what is new to them. */
  readonly #revocations = new Map<string, Revocation>();
  readonly #connections = new Set<GuardedConnection>();
  readonly #logQuota: LogQuota;
  #policy: Policy | undefined;
  #warned = new Set<string>();
  #warnedSinceMs = -Infinity;
  #nextExpiryMs = Infinity;
  #timer: Timer | undefined;

  constructor(context: Context, credentials: Credentials | undefined, policy: Policy | undefined) {
    this.#context = context;
    this.#credentials = credentials;
    this.#policy = policy;
    this.#logQuota = new LogQuota(context.clock);
  }

  get policy(): Policy | undefined {
    return this.#policy;
  }

  async restore(further: readonly Uint8Array[]): Promise<void> {
    const membership = this.#credentials?.();
    if (membership === undefined) return;
    for (const { value } of await this.#context.journal.store.records(TABLE)) {
      // One that another realm signed, before this domain was moved to a new one, names nobody here.
      const revocation = attempt(() => membership.verifyRevocation(value));
      if (revocation !== undefined) this.#revocations.set(revocation.serial, revocation);
    }
    this.revoke(further);
    const refusal = this.vet(membership.identity);
    if (refusal !== undefined) throw new EsperantoError('unauthenticated', refusal.message);
    this.#check();
  }

  /** Why a member whose certificate is authentic may nevertheless not connect. */
  vet({ name, serial, expiresAtMs, lifetimeMs }: Identity): EsperantoError | undefined {
    const remedies = lifetimeMs === undefined ? REMEDIES.ofFiles : REMEDIES.ofBackEnds;
    if (this.#revocations.has(serial))
      return new EsperantoError(REVOKED, `The credentials of ${name} have been revoked. ${remedies.revoked}`);
    if (expiresAtMs > this.#context.clock.wall()) return undefined;
    return new EsperantoError(
      'unauthenticated',
      `The credentials of ${name} expired at ${new Date(expiresAtMs).toISOString()}. ${remedies.expired}`,
    );
  }

  isRevoked(serial: string): boolean {
    return this.#revocations.has(serial);
  }

  noteRejection({ message }: EsperantoError, remote: Endpoint): void {
    if (this.#logQuota.take())
      this.#context.log.warn({ from: formatEndpoint(remote), cause: message }, 'A device was turned away.');
  }

  enter(connection: GuardedConnection): void {
    this.#connections.add(connection);
    if (connection.identity === undefined) return;
    this.#nextExpiryMs = Math.min(this.#nextExpiryMs, connection.identity.expiresAtMs);
    this.#warnOfExpiry(connection.identity);
    tell(connection, [...this.#revocations.values()]);
  }

  leave(connection: GuardedConnection): void {
    this.#connections.delete(connection);
  }

  setPolicy(policy: Policy | undefined): void {
    this.#policy = policy;
    for (const connection of [...this.#connections]) connection.policyChanged?.();
  }

  /** Returns how many were new. Throws, and takes none, unless the realm signed them all. */
  revoke(signed: readonly Uint8Array[]): number {
    const { journal, log } = this.#context;
    const membership = this.#credentials?.();
    if (membership === undefined) {
      throw new EsperantoError(
        'failed_precondition',
        'This mediator has no credentials, so it is in no realm. Start it with --credentials.',
      );
    }
    const news = signed
      .map((bytes) => membership.verifyRevocation(new Uint8Array(bytes)))
      .filter(({ serial }) => !this.#revocations.has(serial));
    for (const revocation of news) {
      const { kind, name, serial, bytes } = revocation;
      this.#revocations.set(serial, revocation);
      journal.record(TABLE, serial, () => bytes);
      log.warn({ kind, name, serial }, 'Credentials were revoked.');
    }
    if (news.length === 0) return 0;
    journal.schedule({ urgent: true });
    for (const connection of this.#connections) tell(connection, news);
    this.onRevoked?.(news.map(({ name }) => name));
    // The news goes out first, so that a revoked mediator's devices hear of it.
    this.#context.clock.soon(() => this.#dismissUnfit());
    return news.length;
  }

  close(): void {
    this.#timer?.cancel();
  }

  #check(): void {
    const { clock } = this.#context;
    if (clock.wall() >= this.#nextExpiryMs) this.#dismissUnfit();
    if (clock.now() - this.#warnedSinceMs >= DAY_MS) {
      [this.#warned, this.#warnedSinceMs] = [new Set(), clock.now()];
      for (const identity of [
        this.#credentials?.().identity,
        ...[...this.#connections].map((connection) => connection.identity),
      ]) {
        if (identity !== undefined) this.#warnOfExpiry(identity);
      }
    }
    this.#timer = clock.after(CHECK_MS, () => this.#check());
  }

  #dismissUnfit(): void {
    this.#nextExpiryMs = Infinity;
    for (const connection of [...this.#connections]) {
      const refusal = connection.identity && this.vet(connection.identity);
      if (refusal !== undefined) connection.close(refusal);
      else this.#nextExpiryMs = Math.min(this.#nextExpiryMs, connection.identity?.expiresAtMs ?? Infinity);
    }
  }

  #warnOfExpiry({ kind, name, serial, expiresAtMs, lifetimeMs }: Identity): void {
    const { clock, log } = this.#context;
    // Short-lived credentials always expire soon, and their holder renews them.
    if (lifetimeMs !== undefined || expiresAtMs - clock.wall() > WARNING_MS || this.#warned.has(serial)) return;
    this.#warned.add(serial);
    log.warn({ kind, name, expires: new Date(expiresAtMs).toISOString() }, 'Credentials expire soon. Issue new ones.');
  }
}

/** A device needs to know only of mediators. */
function tell(connection: GuardedConnection, revocations: readonly Revocation[]): void {
  const relevant =
    connection.identity?.kind === 'mediator' ? revocations : revocations.filter(({ kind }) => kind === 'mediator');
  for (let start = 0; start < relevant.length; start += REVOCATIONS_PER_PDU) {
    connection.tellRevocations(relevant.slice(start, start + REVOCATIONS_PER_PDU).map(({ bytes }) => bytes));
  }
}

function attempt<Result>(work: () => Result): Result | undefined {
  try {
    return work();
  } catch (error) {
    if (error instanceof EsperantoError) return undefined;
    throw error;
  }
}
