// SQLite has no page checksums: it would hand back a changed value, or miss a row, without noticing.
import { crc32 } from 'node:zlib';
import type { Database } from '../../shared/node/sqlite.js';
import type { LaneTotals, StoredRecord, TupleRow } from './store.js';

export type CheckedRecord = StoredRecord & { readonly table: string; readonly checksum: number };
export type RowColumns = [
  id: string,
  rank: number,
  revision: number,
  expiresAt: number,
  checksum: number,
  note: Uint8Array,
  tuple: Uint8Array,
];
export const ROW_COLUMNS = 'id, rank, revision, expires_at, checksum, note, tuple';

export function rowChecksum({ mailbox, lane, id, rank, revision, expiresAt, note, tuple }: TupleRow): number {
  const fields = `${mailbox}\0${lane}\0${id}\0${rank}\0${revision}\0${expiresAt}\0${note.length}`;
  return extend(extend(crc32(fields), note), tuple);
}

export function recordChecksum(table: string, key: string, value: Uint8Array): number {
  return extend(crc32(`${table}\0${key}\0`), value);
}

/** Undefined if the row is damaged, which can change even the type of a column. */
export function soundRow(mailbox: string, lane: string, columns: RowColumns): TupleRow | undefined {
  const [id, rank, revision, expiresAt, checksum, note, tuple] = columns;
  const row = { mailbox, lane, id, rank, revision, expiresAt, tuple, note };
  return note instanceof Uint8Array && tuple instanceof Uint8Array && rowChecksum(row) === checksum ? row : undefined;
}

export function isSoundRecord({ table, key, value, checksum }: CheckedRecord): boolean {
  return value instanceof Uint8Array && recordChecksum(table, key, value) === checksum;
}

/** Checks every checksum, and the totals. */
export function isSoundStore(database: Database): boolean {
  const tables = database.prepare<[], string>(`SELECT name FROM sqlite_schema WHERE name IN ('records', 'letters')`);
  for (const table of tables.pluck().all()) {
    for (const record of database.prepare<[], CheckedRecord>(`SELECT * FROM ${table}`).iterate())
      if (!isSoundRecord(record)) return false;
  }
  const lanes = database.prepare<[], LaneTotals & { number: number }>('SELECT * FROM lanes').all();
  const unseen = new Map(lanes.map((totals) => [totals.number, { ...totals }]));
  const highestRank = Number(database.prepare('SELECT highest_rank FROM marks').pluck().get());
  const rows = database.prepare<[], [number, ...RowColumns]>(`SELECT lane, ${ROW_COLUMNS} FROM tuples`).raw();
  for (const [number, ...columns] of rows.iterate()) {
    const totals = unseen.get(number);
    const row = totals && soundRow(totals.mailbox, totals.lane, columns);
    if (totals === undefined || row === undefined || row.rank > highestRank) return false;
    totals.count--;
    totals.bytes -= row.tuple.length;
  }
  return Number.isSafeInteger(highestRank) && [...unseen.values()].every(({ count, bytes }) => !count && !bytes);
}

/** zlib starts afresh when it is given no buffer, which is how an empty one may reach it. */
function extend(checksum: number, bytes: Uint8Array): number {
  return bytes.length === 0 ? checksum : crc32(bytes, checksum);
}
