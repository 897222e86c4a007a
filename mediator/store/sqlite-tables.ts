import { fromBinary } from '@bufbuild/protobuf';
import { Shrinker } from '../../shared/node/sqlite-shrinker.js';
import {
  APPLICATION_IDS,
  damaged,
  type Database,
  explainSqliteError,
  type FileFormat,
  isOutOfRoom,
  openDatabase,
  readDatabase,
  type Statement,
} from '../../shared/node/sqlite.js';
import { FederationRecordSchema } from '../../shared/protocol/gen/records_pb.js';
import { changesForRestore, CLOCK_TABLE } from '../../shared/protocol/record-journal.js';
import {
  type CheckedRecord,
  isSoundRecord,
  isSoundStore,
  recordChecksum,
  ROW_COLUMNS,
  rowChecksum,
  type RowColumns,
  soundRow,
} from './sqlite-checks.js';
import { DiskReserve, Quota } from './sqlite-disk-space.js';
import { Snapshots } from './sqlite-snapshots.js';
import {
  type Batch,
  type ExpiredRow,
  EXPIRY_BYTES,
  FEDERATION_TABLE,
  type LaneKey,
  type LaneTotals,
  LETTER_TABLES,
  type Page,
  type PageLimits,
  type Position,
  type RecordChange,
  type StoredRecord,
  type TupleKey,
  type TupleRow,
} from './store.js';

export const STORE_FORMAT: FileFormat = {
  what: "a mediator's store",
  applicationId: APPLICATION_IDS.store,
  whenInUse: 'Another mediator has this data folder: stop it, or give this one its own --data.',
  isSound: isSoundStore,
  migrations: [
    `CREATE TABLE lanes (
       number INTEGER PRIMARY KEY, mailbox TEXT NOT NULL, lane TEXT NOT NULL,
       count INTEGER NOT NULL, bytes INTEGER NOT NULL, UNIQUE (mailbox, lane)
     ) STRICT;
     CREATE TABLE tuples (
       lane INTEGER NOT NULL, id TEXT NOT NULL, rank INTEGER NOT NULL, revision REAL NOT NULL,
       expires_at REAL NOT NULL, checksum INTEGER NOT NULL, note BLOB NOT NULL, tuple BLOB NOT NULL
     ) STRICT;
     CREATE UNIQUE INDEX tuples_by_id ON tuples (lane, id);
     CREATE INDEX tuples_by_rank ON tuples (lane, rank, id);
     CREATE INDEX tuples_by_expiry ON tuples (expires_at);
     CREATE TABLE records (
       "table" TEXT NOT NULL, key TEXT NOT NULL, checksum INTEGER NOT NULL, value BLOB NOT NULL,
       PRIMARY KEY ("table", key)
     ) STRICT, WITHOUT ROWID;
     CREATE TABLE marks (highest_rank INTEGER NOT NULL) STRICT;
     INSERT INTO marks VALUES (0);`,
    // The tables stay. Format 2 has lanes for priorities and stand-ins, which an older release would strand.
    '',
    // Records like any other. In a table of their own, their pages can be counted apart, and large ones waste less.
    `CREATE TABLE letters (
       "table" TEXT NOT NULL, key TEXT NOT NULL, checksum INTEGER NOT NULL, value BLOB NOT NULL
     ) STRICT;
     CREATE UNIQUE INDEX letters_by_key ON letters ("table", key);`,
  ],
};

/** A lane's totals while a transaction changes them. */
interface Tally extends LaneKey {
  /** Undefined while the lane is not in the file. */
  number: number | undefined;
  count: number;
  bytes: number;
}

type Tallies = Map<string, Map<string, Tally>>;

interface Applied {
  readonly totals: LaneTotals[];
  /** By how much the pages of dead letters have grown. */
  readonly letterBytes: number;
}

/** One of the two SQL tables that hold records. */
class RecordTable {
  readonly #path: string;
  readonly #all: Statement<[string], CheckedRecord>;
  readonly #find: Statement<[string, string], CheckedRecord>;
  readonly #put: Statement<[string, string, number, Uint8Array]>;
  readonly #drop: Statement<[string, string]>;

  constructor(database: Database, name: 'records' | 'letters') {
    this.#path = database.name;
    this.#all = database.prepare(`SELECT * FROM ${name} WHERE "table" = ? ORDER BY key`);
    this.#find = database.prepare(`SELECT * FROM ${name} WHERE "table" = ? AND key = ?`);
    this.#put = database.prepare(`INSERT OR REPLACE INTO ${name} VALUES (?, ?, ?, ?)`);
    this.#drop = database.prepare(`DELETE FROM ${name} WHERE "table" = ? AND key = ?`);
  }

  all(table: string): StoredRecord[] {
    return this.#all.all(table).map((record) => ({ key: record.key, value: this.#valueOf(record) }));
  }

  find(table: string, key: string): Uint8Array | undefined {
    const record = this.#find.get(table, key);
    return record && this.#valueOf(record);
  }

  change({ table, key, value }: RecordChange): void {
    if (value === undefined) this.#drop.run(table, key);
    else this.#put.run(table, key, recordChecksum(table, key, value), value);
  }

  #valueOf(record: CheckedRecord): Uint8Array {
    if (!isSoundRecord(record)) throw damaged(this.#path, STORE_FORMAT);
    return record.value;
  }
}

/** The store's operations in SQL. They block, so they run in the worker. */
export class SqliteTables {
  readonly snapshots: Snapshots;
  readonly quota: Quota;
  readonly #database: Database;
  readonly #room: DiskReserve;
  readonly #shrinker: Shrinker;
  readonly #findLane: Statement<[string, string], { number: number; count: number; bytes: number }>;
  readonly #addLane: Statement<[string, string]>;
  readonly #updateLane: Statement<[number, number, number]>;
  readonly #dropLane: Statement<[number]>;
  readonly #find: Statement<[number, string], [rowid: number, revision: number, bytes: number]>;
  readonly #insert: Statement<[number, ...RowColumns]>;
  readonly #remove: Statement<[number]>;
  readonly #raiseRank: Statement<[number]>;
  readonly #following: Statement<[number, number, string], RowColumns>;
  readonly #due: Statement<[number, number], [mailbox: string, lane: string, ...RowColumns]>;
  readonly #row: Statement<[number, string], RowColumns>;
  readonly #records: RecordTable;
  readonly #letters: RecordTable;

  constructor(database: Database) {
    this.#database = database;
    this.#findLane = database.prepare('SELECT number, count, bytes FROM lanes WHERE mailbox = ? AND lane = ?');
    this.#addLane = database.prepare('INSERT INTO lanes VALUES (NULL, ?, ?, 0, 0)');
    this.#updateLane = database.prepare('UPDATE lanes SET count = ?, bytes = ? WHERE number = ?');
    this.#dropLane = database.prepare('DELETE FROM lanes WHERE number = ?');
    this.#find = database.prepare('SELECT rowid, revision, length(tuple) FROM tuples WHERE lane = ? AND id = ?');
    this.#insert = database.prepare('INSERT INTO tuples VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING');
    this.#remove = database.prepare('DELETE FROM tuples WHERE rowid = ?');
    this.#raiseRank = database.prepare('UPDATE marks SET highest_rank = max(highest_rank, ?)');
    this.#following = database.prepare(
      `SELECT ${ROW_COLUMNS} FROM tuples
       WHERE lane = ? AND (rank, id) > (?, ?) ORDER BY rank, id`,
    );
    this.#due = database.prepare(
      `SELECT mailbox, lanes.lane, ${ROW_COLUMNS}
       FROM tuples CROSS JOIN lanes ON lanes.number = tuples.lane WHERE expires_at <= ? ORDER BY expires_at LIMIT ?`,
    );
    this.#row = database.prepare(`SELECT ${ROW_COLUMNS} FROM tuples WHERE lane = ? AND id = ?`);
    this.#records = new RecordTable(database, 'records');
    this.#letters = new RecordTable(database, 'letters');
    this.#row.raw();
    this.#find.raw();
    this.#following.raw();
    this.#due.raw();
    this.#room = new DiskReserve(database, database.name);
    this.snapshots = new Snapshots(database, this.#room);
    this.quota = new Quota(database);
    this.#shrinker = new Shrinker(database, {
      isFrozen: () => this.snapshots.isUnderWay,
      transact: (change) => this.#room.tidying(change),
    });
  }

  commit(batch: Batch): LaneTotals[] {
    const { deletes, puts, records } = batch;
    this.#shrinker.lookSoon();
    const letters = records.flatMap(({ table, value }) => (LETTER_TABLES.includes(table) && value ? [value] : []));
    if (puts.length + letters.length > 0) {
      const bytes = [...puts.map(({ tuple }) => tuple), ...letters].reduce((sum, { length }) => sum + length, 0);
      const lackOfRoom = puts.length > 0 ? this.quota.lackOfRoom(bytes) : this.quota.lackOfDisk(bytes);
      if (lackOfRoom !== undefined) throw lackOfRoom;
      return this.#committed(this.#room.adding(() => this.#apply(batch)));
    }
    try {
      return this.#committed(this.#room.tidying(() => this.#apply(batch)));
    } catch (error) {
      if (!isOutOfRoom(error) || deletes.length < 2) throw error;
      // Too many to log at once. The records go with the first half: a row may outlive its mark, but not the reverse.
      const half = deletes.length >> 1;
      const first = this.commit({ deletes: deletes.slice(0, half), puts, records });
      const second = this.commit({ deletes: deletes.slice(half), puts, records: [] });
      return [
        ...new Map([...first, ...second].map((totals) => [`${totals.mailbox}\0${totals.lane}`, totals])).values(),
      ];
    }
  }

  page({ mailbox, lane }: LaneKey, after: Position | undefined, limits: PageLimits): Page {
    const rows: TupleRow[] = [];
    const number = this.#findLane.get(mailbox, lane)?.number;
    if (number === undefined) return { rows, last: true };
    let bytes = 0;
    const following = this.#following.iterate(number, after?.rank ?? -Infinity, after?.id ?? '');
    for (const columns of following) {
      if (rows.length >= limits.count || (rows.length > 0 && bytes >= limits.bytes)) return { rows, last: false };
      const row = soundRow(mailbox, lane, columns);
      // The rows before a damaged one are still good. The next page starts with it, and fails.
      if (row === undefined && rows.length > 0) return { rows, last: false };
      if (row === undefined) throw damaged(this.#database.name, STORE_FORMAT);
      rows.push(row);
      bytes += row.tuple.length;
    }
    return { rows, last: true };
  }

  tuple({ mailbox, lane, id }: TupleKey): Uint8Array | undefined {
    const number = this.#findLane.get(mailbox, lane)?.number;
    const columns = number === undefined ? undefined : this.#row.get(number, id);
    const row = columns && soundRow(mailbox, lane, columns);
    if (columns !== undefined && row === undefined) throw damaged(this.#database.name, STORE_FORMAT);
    return row?.tuple;
  }

  expired(now: number, limit: number): ExpiredRow[] {
    const rows: ExpiredRow[] = [];
    let bytes = 0;
    for (const [mailbox, lane, ...columns] of this.#due.iterate(now, Math.min(limit, Number.MAX_SAFE_INTEGER))) {
      const [id, , , expiresAt] = columns;
      const tuple = soundRow(mailbox, lane, columns)?.tuple;
      // Damage can change the type of a column.
      rows.push({ mailbox, lane, id: String(id), expiresAt: Number(expiresAt) || now, tuple });
      bytes += tuple?.length ?? 0;
      if (bytes >= EXPIRY_BYTES) break;
    }
    return rows;
  }

  survey(): { lanes: LaneTotals[]; highestRank: number } {
    return {
      lanes: this.#database
        .prepare<[], LaneTotals>('SELECT mailbox, lane, count, bytes FROM lanes ORDER BY mailbox, lane')
        .all(),
      highestRank: Number(this.#database.prepare('SELECT highest_rank FROM marks').pluck().get()),
    };
  }

  records(table: string): StoredRecord[] {
    return this.#tableFor(table).all(table);
  }

  record(table: string, key: string): Uint8Array | undefined {
    return this.#tableFor(table).find(table, key);
  }

  close(): void {
    this.#shrinker.close();
    this.#database.close();
    this.#room.close();
  }

  #tableFor(table: string): RecordTable {
    return LETTER_TABLES.includes(table) ? this.#letters : this.#records;
  }

  #committed({ totals, letterBytes }: Applied): LaneTotals[] {
    this.quota.letterBytes += letterBytes;
    return totals;
  }

  /** The totals change in the same transaction as the rows, so that `survey` never has to count. */
  #apply({ deletes, puts, records }: Batch): Applied {
    const tallies: Tallies = new Map();
    for (const key of deletes) this.#delete(this.#tally(tallies, key), key.id);
    let highestRank = 0;
    for (const row of puts) {
      if (this.#put(this.#tally(tallies, row), row)) highestRank = Math.max(highestRank, row.rank);
    }
    if (highestRank > 0) this.#raiseRank.run(highestRank);
    const letters: RecordChange[] = [];
    for (const record of records) {
      if (LETTER_TABLES.includes(record.table)) letters.push(record);
      else this.#records.change(record);
    }
    const totals = [...tallies.values()].flatMap((lanes) => Array.from(lanes.values(), (tally) => this.#save(tally)));
    if (letters.length === 0) return { totals, letterBytes: 0 };
    const { usedBytes } = this.quota;
    for (const record of letters) this.#letters.change(record);
    return { totals, letterBytes: this.quota.usedBytes - usedBytes };
  }

  #tally(tallies: Tallies, { mailbox, lane }: LaneKey): Tally {
    let lanes = tallies.get(mailbox);
    if (lanes === undefined) tallies.set(mailbox, (lanes = new Map<string, Tally>()));
    let tally = lanes.get(lane);
    if (tally === undefined) {
      const { number, count = 0, bytes = 0 } = this.#findLane.get(mailbox, lane) ?? {};
      lanes.set(lane, (tally = { mailbox, lane, number, count, bytes }));
    }
    return tally;
  }

  #save({ mailbox, lane, number, count, bytes }: Tally): LaneTotals {
    if (number !== undefined && count > 0) this.#updateLane.run(count, bytes, number);
    else if (number !== undefined) this.#dropLane.run(number);
    return { mailbox, lane, count, bytes };
  }

  #delete(tally: Tally, id: string): void {
    const found = tally.number === undefined ? undefined : this.#find.get(tally.number, id);
    if (found !== undefined) this.#removeRow(tally, found[0], found[2]);
  }

  #removeRow(tally: Tally, rowid: number, bytes: number): void {
    this.#remove.run(rowid);
    tally.count--;
    tally.bytes -= bytes;
  }

  /** Returns false if the lane already has the row at this revision or a higher one. */
  #put(tally: Tally, row: TupleRow): boolean {
    tally.number ??= Number(this.#addLane.run(tally.mailbox, tally.lane).lastInsertRowid);
    const { id, rank, revision, expiresAt, note, tuple } = row;
    if (this.#insert.run(tally.number, id, rank, revision, expiresAt, rowChecksum(row), note, tuple).changes > 0) {
      tally.count++;
      tally.bytes += tuple.length;
      return true;
    }
    const found = this.#find.get(tally.number, id);
    if (found === undefined || found[1] >= revision) return false;
    this.#removeRow(tally, found[0], found[2]);
    return this.#put(tally, row);
  }
}

export interface BackupContents {
  readonly domain: string;
  readonly tuples: number;
}

/** Checks all that a mediator checks at start, and says what the file holds. */
export function verifyBackup(path: string): BackupContents {
  return readDatabase(path, STORE_FORMAT, (database) => {
    const own = database.prepare<[string], Buffer>('SELECT value FROM records WHERE "table" = ?').pluck();
    const record = own.get(FEDERATION_TABLE);
    if (record === undefined) throw damaged(path, STORE_FORMAT);
    const tuples = Number(database.prepare('SELECT total(count) FROM lanes').pluck().get());
    return { domain: fromBinary(FederationRecordSchema, record).domain, tuples };
  });
}

/** Lets the mediator that opens this copy of a backup know that what it holds may have been delivered since. */
export function markRestored(path: string): void {
  const tables = new SqliteTables(openDatabase(path, STORE_FORMAT));
  try {
    tables.commit({ deletes: [], puts: [], records: changesForRestore(tables.records(CLOCK_TABLE)) });
  } catch (error) {
    throw explainSqliteError(error, path, STORE_FORMAT);
  } finally {
    tables.close();
  }
}
