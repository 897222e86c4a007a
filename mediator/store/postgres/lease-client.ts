import type { Clock } from '../../../shared/base/clock.js';
import { EsperantoError, systemCodeOf } from '../../../shared/base/errors.js';
import { randomName } from '../../../shared/base/random.js';
import { systemClock, systemRandom } from '../../../shared/node/platform.js';
import { explainPostgresError, LOCK_TIMEOUT } from './errors.js';
import { addDomain, checkFormat, prepareSchema } from './schema.js';
import { Session } from './session.js';
import type { Token } from './tables.js';
import type { PostgresTarget } from './target.js';

const FIRST_PATIENCE_MS = 10_000;
const MOST_CANDIDATES = 8;
/** A candidate that is down for maintenance is still worth knowing of. */
const REMEMBERED = "interval '1 day'";
const PRESENT = "interval '30 seconds'";
/** The server's wall clock in SQL, as milliseconds since 1970. */
export const NOW_MS = 'extract(epoch FROM clock_timestamp())::float8 * 1000';

/** Where devices and other mediators reach a process, should it become the active one. */
export interface Candidate {
  /** One of these two may be empty. */
  readonly address: string;
  readonly url: string;
  readonly federation: string;
}

export interface Lease {
  readonly holder: string | null;
  /** Changes with every claim, renewal and release. */
  readonly beat: number;
  readonly lengthMs: number;
}

const RENEW = {
  name: 'renew',
  text: `UPDATE esperanto.leases SET beat = beat + 1 WHERE domain = $1 AND term = $2 AND holder = $3
         RETURNING ${NOW_MS} AS "nowMs"`,
};
const READ = {
  name: 'read',
  text: `SELECT holder, beat, length_ms AS "lengthMs", commits, version
         FROM esperanto.leases JOIN esperanto.domains ON number = domain, esperanto.format WHERE domain = $1`,
};

/** A process's dealings with its domain's lease, on a connection that no large commit holds up. One at a time. */
export class LeaseClient {
  readonly holder = randomName(systemRandom);
  readonly clock = new DatabaseClock(systemClock);
  /** The number of the last commit that this process has seen confirmed, in any term and as a standby too. */
  #confirmedCommits = 0;
  #session: Session | undefined;
  /** Where the newest connection led. */
  #server: string;

  /** Makes the schema and the domain if need be. */
  static async open(target: PostgresTarget, name: string, leaseMs: number): Promise<LeaseClient> {
    let session: Session | undefined;
    try {
      session = await Session.open(target, `esperanto ${name} lease`, FIRST_PATIENCE_MS);
      await prepareSchema(session, target);
      // Looking first spares the wait for a frozen commit that holds the row. Looking again finds a rival's new row.
      const domain =
        (await findDomain(session, name)) ?? (await addDomain(session, name)) ?? (await findDomain(session, name));
      if (domain === undefined) throw deleted(target, name);
      return new LeaseClient(target, name, domain, leaseMs, await tuned(session, leaseMs));
    } catch (error) {
      session?.drop();
      throw explainPostgresError(error, target);
    }
  }

  private constructor(
    readonly target: PostgresTarget,
    readonly name: string,
    private readonly domain: number,
    readonly leaseMs: number,
    session: Session,
  ) {
    this.#session = session;
    this.#server = session.server;
  }

  async connect(purpose: 'lease' | 'store'): Promise<Session> {
    const session = await Session.open(this.target, `esperanto ${this.name} ${purpose}`, this.leaseMs / 2);
    this.#server = session.server;
    return session;
  }

  /** Whether the name has since led to another server. A lease on one server must not vouch for commits on another. */
  isLeftBehind(session: Session): boolean {
    return session.server !== this.#server;
  }

  /** Takes note of the database's count of commits. Returns the loss if that has gone back, and so only once. */
  noteCommits(commits: number): EsperantoError | undefined {
    const lost = this.#confirmedCommits - commits;
    this.#confirmedCommits = commits;
    if (lost <= 0) return undefined;
    return new EsperantoError(
      'data_loss',
      `${this.target.label} has lost ${lost} or more of the commits that it confirmed, as when a replica that lagged ` +
        'is promoted. Replicate synchronously.',
    );
  }

  read(): Promise<Lease> {
    return this.#use(async (session) => {
      const rows = await session.rows<Lease & { commits: number; version: number }>(READ, [this.domain]);
      const [lease] = rows;
      const loss = this.noteCommits(lease?.commits ?? 0);
      if (loss !== undefined) throw loss;
      if (lease === undefined) throw deleted(this.target, this.name);
      checkFormat(rows, this.target);
      return lease;
    });
  }

  /** Begins the next term, unless the lease has changed since it was read. */
  claim({ beat }: Lease): Promise<Token | undefined> {
    const { domain, holder, leaseMs } = this;
    return this.#use(async (session) => {
      const sentAtMs = systemClock.now();
      try {
        const [won] = await session.rows<{ term: number; nowMs: number }>(
          `UPDATE esperanto.leases SET term = term + 1, holder = $3, beat = beat + 1, length_ms = $4
           WHERE domain = $1 AND beat = $2 RETURNING term, ${NOW_MS} AS "nowMs"`,
          [domain, beat, holder, leaseMs],
        );
        if (won !== undefined) this.clock.note(won.nowMs, sentAtMs);
        return won && { domain, term: won.term, holder };
      } catch (error) {
        if (systemCodeOf(error) !== LOCK_TIMEOUT) throw error;
        // Someone froze in the midst of changing the row.
        await session.rows(
          `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
           WHERE backend_xid = (SELECT xmax FROM esperanto.leases WHERE domain = $1 AND beat = $2)`,
          [domain, beat],
        );
        return undefined;
      }
    });
  }

  /** False if the term is over. */
  renew({ domain, term, holder }: Token): Promise<boolean> {
    return this.#use(async (session) => {
      const sentAtMs = systemClock.now();
      const [renewed] = await session.rows<{ nowMs: number }>(RENEW, [domain, term, holder]);
      if (renewed !== undefined) this.clock.note(renewed.nowMs, sentAtMs);
      return renewed !== undefined;
    });
  }

  async release({ domain, term, holder }: Token): Promise<void> {
    const query = `UPDATE esperanto.leases SET holder = NULL, beat = beat + 1
                   WHERE domain = $1 AND term = $2 AND holder = $3`;
    await this.#use((session) => session.rows(query, [domain, term, holder]));
  }

  async register({ address, url, federation }: Candidate): Promise<void> {
    const query = `WITH forgotten AS (
                     DELETE FROM esperanto.candidates
                     WHERE domain = $1 AND (address, url) <> ($2, $5) AND seen_at < now() - ${REMEMBERED}
                   )
                   INSERT INTO esperanto.candidates VALUES ($1, $2, $3, now(), $4, $5)
                   ON CONFLICT (domain, address, url) DO UPDATE SET federation = $3, seen_at = now(), holder = $4`;
    await this.#use((session) => session.rows(query, [this.domain, address, federation, this.holder, url]));
  }

  /** Those that were seen last. The order is steady, with those that are still there first. */
  candidates(): Promise<Candidate[]> {
    const text = `SELECT address, url, federation FROM (
                    SELECT * FROM esperanto.candidates WHERE domain = $1 ORDER BY seen_at DESC LIMIT ${MOST_CANDIDATES}
                  ) AS latest ORDER BY seen_at < now() - ${PRESENT}, address, url`;
    return this.#use((session) => session.rows<Candidate>({ name: 'candidates', text }, [this.domain]));
  }

  /** Where the process that holds the lease takes devices, if it has said. */
  async activeAddress(): Promise<string | undefined> {
    const text = `SELECT coalesce(nullif(address, ''), url) AS address
                  FROM esperanto.candidates JOIN esperanto.leases USING (domain, holder)
                  WHERE domain = $1 AND holder <> $2`;
    const query = { name: 'active', text };
    const [active] = await this.#use((session) => session.rows<{ address: string }>(query, [this.domain, this.holder]));
    return active?.address;
  }

  async close(): Promise<void> {
    await this.#session?.close();
  }

  async #use<Result>(work: (session: Session) => Promise<Result>): Promise<Result> {
    try {
      if (this.#session === undefined || this.isLeftBehind(this.#session)) {
        this.#session?.drop();
        this.#session = await this.connect('lease');
        await tuned(this.#session, this.leaseMs);
      }
      return await work(this.#session);
    } catch (error) {
      this.#session?.drop();
      this.#session = undefined;
      throw explainPostgresError(error, this.target);
    }
  }
}

async function findDomain(session: Session, name: string): Promise<number | undefined> {
  const query = 'SELECT number FROM esperanto.domains WHERE name = $1';
  return (await session.rows<{ number: number }>(query, [name]))[0]?.number;
}

/** Leaves time for a second try, on a new connection, before the lease runs out. */
async function tuned(session: Session, leaseMs: number): Promise<Session> {
  await session.run(`SET lock_timeout = ${Math.ceil(leaseMs / 4)}`);
  session.patienceMs = leaseMs / 2;
  return session;
}

function deleted(target: PostgresTarget, name: string): EsperantoError {
  const message = `The domain ${name} was deleted from ${target.label}. Restart the mediator.`;
  return new EsperantoError('failed_precondition', message);
}

/** The one wall clock that all of a domain's mediators share. It errs early, by at most the quickest round trip. */
export class DatabaseClock {
  readonly #clock: Clock;
  #aheadMs = -Infinity;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** `wallMs` has just arrived, in answer to a query that was sent at `sentAtMs`. */
  note(wallMs: number, sentAtMs: number): void {
    const [leastMs, mostMs] = [wallMs - this.#clock.now(), wallMs - sentAtMs];
    if (this.#aheadMs < leastMs || this.#aheadMs > mostMs) this.#aheadMs = leastMs;
  }

  wall(): number {
    return this.#clock.now() + this.#aheadMs;
  }
}
