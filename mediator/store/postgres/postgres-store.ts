import { EsperantoError, systemCodeOf } from '../../../shared/base/errors.js';
import { systemClock } from '../../../shared/node/platform.js';
import {
  type Batch,
  type ExpiredRow,
  lackOfRoomAt,
  NEARLY_FULL,
  type LaneKey,
  type LaneTotals,
  type Page,
  type PageLimits,
  type Position,
  type Snapshot,
  type SnapshotSource,
  type Store,
  type StoredRecord,
  type TupleKey,
} from '../store.js';
import { explainPostgresError, FENCED, REWOUND, WRONG_SESSION } from './errors.js';
import type { LeaseClient } from './lease-client.js';
import { LOCK_CLASS } from './schema.js';
import { packBatch, type PackedBatch, PostgresTables, type Token } from './tables.js';

/** An answer may take this long, and more for a large batch. Each try that runs out of time doubles it. */
const PATIENCE = { leastMs: 5_000, bytesPerMs: 1_000, wholeTableMs: 120_000 } as const;
const RECONNECT_MS = 100;
const MOST_TRIES = 5;

/** What a store needs of the term that it serves. */
export interface TermAuthority {
  readonly token: Token;
  /** Why the term is over, once it is. */
  readonly cause: EsperantoError | undefined;
  readonly ended: Promise<unknown>;
  end(cause: EsperantoError): void;
}

const COMMITS = `SELECT commits FROM esperanto.domains JOIN esperanto.leases ON domain = number
                 WHERE number = $1 AND term = $2 AND holder = $3`;
const EVICT = `SELECT pg_terminate_backend(pid) FROM pg_locks
               WHERE locktype = 'advisory' AND classid = ${LOCK_CLASS} AND objid = $1::integer AND objsubid = 2
                 AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
                 AND EXISTS (${COMMITS})`;

/**
 * A domain's store for one term. Its session holds the domain's advisory lock, so whatever an earlier session had begun,
 * ours or a predecessor's, is settled before this one reads. An operation whose connection breaks is sent again until
 * its outcome is known, or else the term ends: no mediator goes on without knowing what its store holds.
 */
export class PostgresStore implements Store, SnapshotSource {
  readonly #leaseClient: LeaseClient;
  readonly #authority: TermAuthority;
  #tables: PostgresTables | undefined;
  /** The number of the last commit that is known to be in. */
  #commits: number | undefined;
  /**
   * Whether the next is in too, though its answer was lost. A refusal of its repeat is then no outcome: the commit after
   * it would get the same number, and be taken for one more repeat.
   */
  #isUnconfirmed = false;
  #mostBytes = Infinity;
  /** No less than the store holds. Counting takes long, so that is done only when this reaches the limit. */
  #bytes = 0;
  #last: Promise<unknown> = Promise.resolve();
  #closing: Promise<void> | undefined;

  constructor(leaseClient: LeaseClient, authority: TermAuthority) {
    this.#leaseClient = leaseClient;
    this.#authority = authority;
    void authority.ended.then(() => this.#disconnect());
  }

  wall(): number {
    return this.#leaseClient.clock.wall();
  }

  get bytes(): number {
    return this.#bytes;
  }

  get lackOfRoom(): EsperantoError | undefined {
    return lackOfRoomAt(this.#bytes, this.#mostBytes);
  }

  limitTo(bytes: number): Promise<void> {
    return this.#inTurn(async () => {
      this.#mostBytes = bytes;
      if (bytes < Infinity) await this.#countBytes();
    });
  }

  commit(batch: Batch): Promise<readonly LaneTotals[]> {
    const [packed, hasPuts] = [packBatch(batch), batch.puts.length > 0];
    return this.#inTurn(() => {
      if (hasPuts && this.lackOfRoom !== undefined) throw this.lackOfRoom;
      return this.#commit(packed);
    });
  }

  page({ mailbox, lane }: LaneKey, after: Position | undefined, limits: PageLimits): Promise<Page> {
    const position = after && { rank: after.rank, id: after.id };
    return this.#inTurn(() => this.#persist((tables) => tables.page({ mailbox, lane }, position, limits)));
  }

  tuple({ mailbox, lane, id }: TupleKey): Promise<Uint8Array | undefined> {
    return this.#inTurn(() => this.#persist((tables) => tables.tuple({ mailbox, lane, id })));
  }

  expired(now: number, limit: number): Promise<readonly ExpiredRow[]> {
    return this.#inTurn(() => this.#persist((tables) => tables.expired(now, limit)));
  }

  survey(): ReturnType<Store['survey']> {
    return this.#inTurn(() => this.#persist((tables) => tables.survey(), PATIENCE.wholeTableMs));
  }

  records(table: string): Promise<readonly StoredRecord[]> {
    return this.#inTurn(() => this.#persist((tables) => tables.records(table), PATIENCE.wholeTableMs));
  }

  record(table: string, key: string): Promise<Uint8Array | undefined> {
    return this.#inTurn(() => this.#persist((tables) => tables.record(table, key)));
  }

  snapshot(): Promise<Snapshot> {
    const { label } = this.#leaseClient.target;
    const message = `This mediator's store is in PostgreSQL. Back it up with "pg_dump --schema esperanto ${label}".`;
    return Promise.reject(new EsperantoError('failed_precondition', message));
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#last.then(() => this.#tables?.session.close()));
  }

  #inTurn<Result>(operation: () => Promise<Result>): Promise<Result> {
    if (this.#closing !== undefined) return Promise.reject(new EsperantoError('unavailable', 'The store is closed.'));
    const result = this.#last.then(operation);
    this.#last = result.catch(() => {});
    return result;
  }

  async #commit(batch: PackedBatch): Promise<readonly LaneTotals[]> {
    const work = async (tables: PostgresTables): Promise<LaneTotals[]> => {
      const number = (this.#commits ?? 0) + 1;
      const totals = await tables.commit(number, batch);
      [this.#commits, this.#isUnconfirmed] = [number, false];
      this.#leaseClient.noteCommits(number);
      return totals;
    };
    const totals = await this.#persist(work, PATIENCE.leastMs + batch.bytes / PATIENCE.bytesPerMs);
    this.#bytes += batch.bytes;
    // The batch is in, whether or not the count succeeds. The next commit counts again.
    if (this.#bytes >= NEARLY_FULL * this.#mostBytes) await this.#countBytes().catch(() => {});
    return totals;
  }

  async #countBytes(): Promise<void> {
    this.#bytes = await this.#persist((tables) => tables.bytes(), PATIENCE.wholeTableMs);
  }

  async #persist<Result>(
    work: (tables: PostgresTables) => Promise<Result>,
    patienceMs: number = PATIENCE.leastMs,
  ): Promise<Result> {
    for (let tries = 1; ; tries++) {
      const tables = await this.#connected();
      tables.session.patienceMs = patienceMs;
      try {
        return await work(tables);
      } catch (error) {
        const [code, failure] = [systemCodeOf(error), explainPostgresError(error, this.#leaseClient.target)];
        // The next connection finds out how far the count has gone back, or gets away from the wrong server.
        const needsNewSession = this.#isUnconfirmed || code === REWOUND || WRONG_SESSION.has(code ?? '');
        if (code === FENCED) this.#authority.end(superseded());
        else if (!needsNewSession && (await tables.session.wasRefused(error))) throw asStoreFailure(failure);
        else if (tries === MOST_TRIES) this.#authority.end(failure);
        if (code === 'ETIMEDOUT') patienceMs *= 2;
        this.#disconnect();
      }
    }
  }

  /** Throws only once the term is over. */
  async #connected(): Promise<PostgresTables> {
    const { target, leaseMs } = this.#leaseClient;
    const giveUpAtMs = systemClock.now() + leaseMs;
    while (this.#authority.cause === undefined) {
      if (this.#tables !== undefined && !this.#leaseClient.isLeftBehind(this.#tables.session)) return this.#tables;
      this.#disconnect();
      try {
        await this.#connect();
      } catch (error) {
        this.#disconnect();
        if (systemClock.now() >= giveUpAtMs) this.#authority.end(explainPostgresError(error, target));
        else await new Promise<void>((resolve) => systemClock.after(RECONNECT_MS, resolve));
      }
    }
    this.#disconnect();
    throw asStoreFailure(this.#authority.cause);
  }

  async #connect(): Promise<void> {
    const { leaseMs } = this.#leaseClient;
    const { token } = this.#authority;
    const session = await this.#leaseClient.connect('store');
    this.#tables = new PostgresTables(session, token);
    const values = [token.domain, token.term, token.holder];
    if ((await session.rows(COMMITS, values)).length === 0) return this.#authority.end(superseded());
    await session.rows(EVICT, values);
    await session.run(`SET lock_timeout = ${Math.ceil(leaseMs / 4)}`);
    await session.run(`SELECT pg_advisory_lock(${LOCK_CLASS}, ${token.domain}); SET lock_timeout = 0`);
    const [state] = await session.rows<{ commits: number }>(COMMITS, values);
    if (state === undefined) return this.#authority.end(superseded());
    this.#commits ??= state.commits;
    this.#isUnconfirmed = state.commits > this.#commits;
    // A loss is told once, and a term that has ended meanwhile could not tell of it.
    const loss = this.#authority.cause === undefined ? this.#leaseClient.noteCommits(state.commits) : undefined;
    if (loss !== undefined) this.#authority.end(loss);
  }

  #disconnect(): void {
    this.#tables?.session.drop();
    this.#tables = undefined;
  }
}

export function superseded(): EsperantoError {
  return new EsperantoError('unavailable', 'Another mediator has become the active one.');
}

/** A store's failures have one of three codes. */
function asStoreFailure(error: EsperantoError): EsperantoError {
  return ['resource_exhausted', 'data_loss'].includes(error.code)
    ? error
    : new EsperantoError('unavailable', error.message);
}
