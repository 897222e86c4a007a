import { Socket } from 'node:net';
import { formatDuration } from '../../../shared/base/duration.js';
import { EsperantoError, systemCodeOf } from '../../../shared/base/errors.js';
import { systemClock } from '../../../shared/node/platform.js';
import type { PostgresTarget } from './target.js';
import pg from 'pg';

const OLDEST_SERVER = 12;
const FAREWELL_MS = 500;

const [BOOL, BYTEA, INT8, INT4, FLOAT8, NUMERIC] = [16, 17, 20, 23, 701, 1700];
/** Our own, since the host program may have changed the client's, which are global. */
const PARSERS = new Map<number, (text: string) => unknown>([
  [BOOL, (text) => text === 't'],
  [BYTEA, (text) => Buffer.from(text.slice(2), 'hex')],
  ...[INT8, INT4, FLOAT8, NUMERIC].map((type) => [type, Number] as const),
]);

/**
 * Whatever the server, the database, the user or the URL has set. A reload of the server's settings cannot change
 * what a session has set itself, so even a good `synchronous_commit` is set again. Every query has an index made for
 * it, and a plan that was cached while a table was small must still use it when a backlog has grown.
 */
const SET_UP = `
  SELECT set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), false);
  SET default_transaction_isolation = 'read committed'; SET statement_timeout = 0;
  SET bytea_output = hex; SET extra_float_digits = 3;
  SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off; SET jit = off`;

const INSPECT = `
  SELECT current_setting('server_version_num')::integer / 10000 AS version, current_setting('fsync')::boolean AS syncs,
         pg_is_in_recovery() OR current_setting('transaction_read_only')::boolean AS "isReadOnly",
         pg_backend_pid() AS backend, extract(epoch FROM pg_postmaster_start_time())::text AS "startedAt"`;

const SHARED =
  'is a pooler that shares sessions between clients, as PgBouncer does in transaction or statement mode. ' +
  'A mediator needs sessions of its own: set pool_mode = session for this database, or point --store at PostgreSQL itself.';

/** With a name, the server parses and plans it once. */
export type Query = string | { readonly name: string; readonly text: string };

/** A pool that hands out its idle sessions in turn can give the same answers once by chance. */
const ROUNDS = 3;
/** PgBouncer's answer to BEGIN in statement mode. */
const PROTOCOL_VIOLATION = '08P01';

/** One connection, on which nothing waits for ever. It throws the client's own errors. */
export class Session {
  /** How long an answer may take. After that the connection is dropped. */
  patienceMs: number;
  /** Tells one run of a server from any other, and so from whatever else the same name may lead to. */
  server = '';
  readonly #socket = new Socket();
  readonly #client: pg.Client;

  /** Refuses a server that could not keep the store's promises. */
  static async open(target: PostgresTarget, name: string, patienceMs: number): Promise<Session> {
    const session = new Session(target, name, patienceMs);
    try {
      await session.#inTime(session.#client.connect());
      const [server] = await session.rows<Server>(INSPECT);
      session.server = server?.startedAt ?? '';
      // Our settings would reach a pooler's other clients, so none is made before this.
      const fault = server && (faultOf(server) ?? ((await session.#isShared(target, server)) ? SHARED : undefined));
      if (fault !== undefined) throw new EsperantoError('failed_precondition', `${target.label} ${fault}`);
      await session.run(SET_UP);
      return session;
    } catch (error) {
      session.drop();
      throw error;
    }
  }

  private constructor(target: PostgresTarget, name: string, patienceMs: number) {
    this.patienceMs = patienceMs;
    this.#client = new pg.Client({
      connectionString: target.reveal(),
      application_name: name,
      stream: () => this.#socket,
      types: { getTypeParser: (type: number) => PARSERS.get(type) ?? String },
    });
    // The next query reports it.
    this.#client.on('error', () => {});
  }

  async rows<Row extends object>(query: Query, values: unknown[] = []): Promise<Row[]> {
    const config = typeof query === 'string' ? { text: query, values } : { ...query, values };
    return (await this.#inTime(this.#client.query<Row>(config))).rows;
  }

  /** Any number of statements, without parameters. */
  async run(script: string): Promise<void> {
    await this.#inTime(this.#client.query(script));
  }

  /** Whether the server refused a statement and lives on, so that the statement has certainly had no effect. */
  async wasRefused(error: unknown): Promise<boolean> {
    if (!(error instanceof pg.DatabaseError)) return false;
    return this.run('SELECT').then(
      () => true,
      () => false,
    );
  }

  /** What is under way fails, and may or may not take effect. */
  drop(): void {
    this.#socket.destroy();
  }

  async close(): Promise<void> {
    this.patienceMs = FAREWELL_MS;
    if (!this.#socket.destroyed) await this.#inTime(this.#client.end()).catch(() => {});
    this.drop();
  }

  async #isShared(target: PostgresTarget, { backend }: Server): Promise<boolean> {
    // A server greets its client with the session's process id. A pooler makes one up.
    if (Reflect.get(this.#client, 'processID') === backend) return false;
    const other = new Session(target, 'esperanto pooler check', this.patienceMs);
    try {
      await other.#inTime(other.#client.connect());
      other.patienceMs /= 4;
      return await isShared(this, backend, other);
    } finally {
      await other.close();
    }
  }

  #inTime<Result>(answer: Promise<Result>): Promise<Result> {
    const { patienceMs } = this;
    return new Promise((resolve, reject) => {
      let isAnswered = false;
      const giveUp = (): void => {
        if (isAnswered) return;
        reject(Object.assign(new Error(`no answer within ${formatDuration(patienceMs)}`), { code: 'ETIMEDOUT' }));
        this.drop();
      };
      // If it was this process that stood still, the answer is waiting to be read.
      const timer = systemClock.after(patienceMs, () => systemClock.soon(giveUp));
      answer
        .finally(() => {
          isAnswered = true;
          timer.cancel();
        })
        .then(resolve, reject);
    });
  }
}

interface Server {
  readonly version: number;
  readonly syncs: boolean;
  readonly isReadOnly: boolean;
  readonly backend: number;
  readonly startedAt: string;
}

function faultOf({ version, syncs, isReadOnly }: Server): string | undefined {
  if (version < OLDEST_SERVER) return `runs PostgreSQL ${version}. Upgrade it to ${OLDEST_SERVER} or later.`;
  if (isReadOnly) return 'is read-only, as a replica is. Point --store at the primary.';
  return syncs ? undefined : 'runs with fsync off, so a power cut would lose acknowledged tuples. Set fsync = on.';
}

/**
 * Whether a pooler lends the server's session `backend`, which has just answered `own`, to other clients too. No pooler
 * says so, so `other` plays such a client. Neither changes anything that would outlast its transaction.
 */
async function isShared(own: Session, backend: number, other: Session): Promise<boolean> {
  try {
    for (let round = 0; round < ROUNDS; round++) {
      await other.run('BEGIN');
      const isMixedUp = (await backendOf(other)) === backend || (await backendOf(own)) !== backend;
      await other.run('ROLLBACK');
      if (isMixedUp) return true;
    }
    return false;
  } catch (error) {
    if (systemCodeOf(error) === PROTOCOL_VIOLATION) return true;
    if (systemCodeOf(error) !== 'ETIMEDOUT') throw error;
    // The pool has no session to spare. Were ours shared, it would have gone to the one that waited.
    return (await backendOf(own)) !== backend;
  }
}

async function backendOf(session: Session): Promise<number | undefined> {
  return (await session.rows<{ backend: number }>('SELECT pg_backend_pid() AS backend'))[0]?.backend;
}
