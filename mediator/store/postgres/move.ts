import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { fromBinary } from '@bufbuild/protobuf';
import { EsperantoError } from '../../../shared/base/errors.js';
import { randomName } from '../../../shared/base/random.js';
import { systemClock, systemRandom } from '../../../shared/node/platform.js';
import { type Database, openDatabase } from '../../../shared/node/sqlite.js';
import { FederationRecordSchema } from '../../../shared/protocol/gen/records_pb.js';
import { CLOCK_TABLE } from '../../../shared/protocol/record-journal.js';
import { movedAnchor } from '../../../shared/protocol/store-clock.js';
import { movedAway, readMovedNote, removeMovedNote, writeMovedNote } from '../moved-note.js';
import { STORE_FILE } from '../sqlite-store.js';
import { SqliteTables, STORE_FORMAT } from '../sqlite-tables.js';
import {
  type Batch,
  FEDERATION_TABLE,
  type LaneKey,
  type Position,
  type StoredRecord,
  type TupleRow,
} from '../store.js';
import { packBatch, PostgresTables } from './tables.js';
import { explainPostgresError } from './errors.js';
import { NOW_MS } from './lease-client.js';
import { addDomain, prepareSchema } from './schema.js';
import { Session } from './session.js';
import type { PostgresTarget } from './target.js';

const STEP = { count: 2_000, bytes: 8 * 1024 * 1024 };
const ALL_RECORDS = '(SELECT "table" FROM records UNION ALL SELECT "table" FROM letters)';
const CONNECT_PATIENCE_MS = 10_000;
const STEP_PATIENCE_MS = 600_000;

export interface Moved {
  readonly domain: string;
  readonly tuples: number;
  readonly records: number;
}

/** Counts tuples and records together. */
export type MoveProgress = (phase: 'Copying' | 'Verifying', done: number, total: number) => void;

/** Copies a data folder's store in one transaction, which commits only once everything has been read back. */
export async function moveToPostgres(folder: string, target: PostgresTarget, progress: MoveProgress): Promise<Moved> {
  const path = resolve(folder, STORE_FILE);
  if (!existsSync(path)) throw noStore(folder);
  const whenInUse = 'Stop its mediator before you move it.';
  const database = openDatabase(path, { ...STORE_FORMAT, whenInUse });
  const tables = new SqliteTables(database);
  let session: Session | undefined;
  try {
    const source = new Source(folder, database, tables);
    session = await Session.open(target, 'esperanto migrate', CONNECT_PATIENCE_MS);
    await prepareSchema(session, target);
    session.patienceMs = STEP_PATIENCE_MS;
    await moveOnce(source, session, target, progress);
    return source.contents;
  } catch (error) {
    throw explainPostgresError(error, target);
  } finally {
    await session?.close();
    tables.close();
  }
}

async function moveOnce(source: Source, session: Session, target: PostgresTarget, tell: MoveProgress): Promise<void> {
  const { folder, contents } = source;
  const earlier = readMovedNote(folder);
  const note = { isDone: false, move: earlier?.move ?? randomName(systemRandom), label: target.label };
  await session.run('BEGIN');
  // This waits for an earlier try whose commit is still under way.
  const domain = await addDomain(session, contents.domain, note.move);
  if (domain === undefined) {
    const query = 'SELECT FROM esperanto.domains WHERE name = $1 AND move = $2';
    if ((await session.rows(query, [contents.domain, note.move])).length === 0) throw occupied(target, contents.domain);
    return writeMovedNote(folder, { ...note, isDone: true });
  }
  if (earlier !== undefined && (earlier.isDone || earlier.label !== target.label)) throw movedAway(folder, earlier);

  const [clock] = await session.rows<{ nowMs: number }>(`SELECT ${NOW_MS} AS "nowMs"`);
  source.clocks = { fromMs: systemClock.wall(), toMs: clock?.nowMs ?? systemClock.wall() };
  await session.rows("UPDATE esperanto.leases SET holder = 'move' WHERE domain = $1", [domain]);
  const copy = new PostgresTables(session, { domain, term: 0, holder: 'move' });
  const total = contents.tuples + contents.records;
  let [commits, copied, verified] = [0, 0, 0];
  for (const batch of source.batches()) {
    await copy.commit(++commits, packBatch(batch));
    tell('Copying', (copied += batch.puts.length + batch.records.length), total);
  }
  const { highestRank } = source.tables.survey();
  await session.rows('UPDATE esperanto.domains SET highest_rank = $2 WHERE number = $1', [domain, highestRank]);
  await session.rows('UPDATE esperanto.leases SET holder = NULL WHERE domain = $1', [domain]);
  if (!(await isSame(source, copy, (count) => tell('Verifying', (verified += count), total)))) {
    throw new EsperantoError('data_loss', `${target.label} gave back other data than it was given. Nothing was moved.`);
  }

  writeMovedNote(folder, note);
  try {
    await session.run('COMMIT');
  } catch (error) {
    const { code, message } = explainPostgresError(error, target);
    if (!(await session.wasRefused(error))) throw new EsperantoError(code, `${message} Run this command again.`);
    removeMovedNote(folder);
    throw error;
  }
  writeMovedNote(folder, { ...note, isDone: true });
}

class Source {
  readonly contents: Moved;
  readonly recordTables: readonly string[];
  /** This machine's wall clock and the database's. */
  clocks = { fromMs: 0, toMs: 0 };

  constructor(
    readonly folder: string,
    database: Database,
    readonly tables: SqliteTables,
  ) {
    const [own] = tables.records(FEDERATION_TABLE);
    if (own === undefined) throw noStore(folder);
    this.recordTables = database.prepare<[], string>(`SELECT DISTINCT "table" FROM ${ALL_RECORDS}`).pluck().all();
    this.contents = {
      domain: fromBinary(FederationRecordSchema, own.value).domain,
      tuples: tables.survey().lanes.reduce((sum, { count }) => sum + count, 0),
      records: Number(database.prepare(`SELECT count(*) FROM ${ALL_RECORDS}`).pluck().get()),
    };
  }

  /** As they are, except that the timeline is anchored to the database's clock instead of this machine's. */
  records(table: string): StoredRecord[] {
    return this.tables
      .records(table)
      .map(({ key, value }) => ({ key, value: table === CLOCK_TABLE ? movedAnchor(value, this.clocks) : value }));
  }

  *pages(): Generator<{ lane: LaneKey; after: Position | undefined; rows: readonly TupleRow[] }> {
    for (const lane of this.tables.survey().lanes) {
      for (let after: Position | undefined, isLast = false; !isLast;) {
        const { rows, last } = this.tables.page(lane, after, STEP);
        yield { lane, after, rows };
        [after, isLast] = [rows.at(-1), last];
      }
    }
  }

  *batches(): Generator<Batch> {
    for (const table of this.recordTables) {
      const records = this.records(table).map((record) => ({ table, ...record }));
      for (const some of inSteps(records, ({ value }) => value.length)) yield { deletes: [], puts: [], records: some };
    }
    for (const puts of inSteps(this.#rows(), ({ tuple }) => tuple.length)) yield { deletes: [], puts, records: [] };
  }

  *#rows(): Generator<TupleRow> {
    for (const { rows } of this.pages()) yield* rows;
  }
}

function* inSteps<Item>(items: Iterable<Item>, sizeOf: (item: Item) => number): Generator<Item[]> {
  let step: Item[] = [];
  let bytes = 0;
  for (const item of items) {
    bytes += sizeOf(item);
    if (step.push(item) < STEP.count && bytes < STEP.bytes) continue;
    yield step;
    [step, bytes] = [[], 0];
  }
  if (step.length > 0) yield step;
}

async function isSame(source: Source, copy: PostgresTables, verified: (count: number) => void): Promise<boolean> {
  if (JSON.stringify(await copy.survey()) !== JSON.stringify(source.tables.survey())) return false;
  for (const table of source.recordTables) {
    const records = source.records(table);
    if (!areSame(records, await copy.records(table))) return false;
    verified(records.length);
  }
  for (const { lane, after, rows } of source.pages()) {
    if (!areSame(rows, (await copy.page(lane, after, STEP)).rows)) return false;
    verified(rows.length);
  }
  return true;
}

function areSame<Row extends object>(originals: readonly Row[], copies: readonly Row[]): boolean {
  const isCopied = (original: Row, index: number): boolean =>
    Object.entries(original).every(([name, value]: [string, unknown]) => {
      const copy: unknown = Reflect.get(copies[index] ?? {}, name);
      return value instanceof Uint8Array && copy instanceof Buffer ? copy.equals(value) : copy === value;
    });
  return originals.length === copies.length && originals.every(isCopied);
}

function noStore(folder: string): EsperantoError {
  return new EsperantoError('not_found', `${JSON.stringify(folder)} holds no store. Give a mediator's --data folder.`);
}

function occupied({ label }: PostgresTarget, domain: string): EsperantoError {
  return new EsperantoError(
    'already_exists',
    `${label} has the domain ${domain} already. Choose another database or, to discard all that it holds for ` +
      `${domain}, stop its mediators and run: DELETE FROM esperanto.domains WHERE name = '${domain}'`,
  );
}
