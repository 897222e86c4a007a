import { chmodSync, existsSync, mkdirSync } from 'node:fs';
import { dirname } from 'node:path';
import { crc32 } from 'node:zlib';
import { EsperantoError, messageOf, systemCodeOf } from '../../shared/base/errors.js';
import { Shrinker } from '../../shared/node/sqlite-shrinker.js';
import {
  APPLICATION_IDS,
  damaged,
  type Database,
  explainSqliteError,
  type FileFormat,
  openDatabase,
} from '../../shared/node/sqlite.js';
import type { RecordChange, RecordStore, StoredRecord } from '../../shared/protocol/record-journal.js';

/** The first migration of every file of records. */
export const CREATE_RECORDS = `CREATE TABLE records (
       "table" TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL, checksum INTEGER NOT NULL,
       UNIQUE ("table", key)
     ) STRICT`;

const FORMAT: FileFormat = {
  what: "a device's state file",
  applicationId: APPLICATION_IDS.device,
  whenInUse: "Stop the other process, give this one a state file of its own, or connect with takeover 'wait'.",
  // Format 1 kept the last number given out in each stream. Each process now has streams of its own.
  migrations: [CREATE_RECORDS, `DELETE FROM records WHERE "table" = 'written'`],
};

type Row = StoredRecord & { readonly table: string; readonly checksum: number };

/** SQLite does not notice a changed bit in a value. */
function checksumOf(table: string, key: string, value: Uint8Array): number {
  return crc32(Buffer.concat([Buffer.from(`${table} ${key} `), value]));
}

function isSoundRow({ table, key, value, checksum }: Row): boolean {
  return value instanceof Uint8Array && checksum === checksumOf(table, key, value);
}

function isSound(database: Database): boolean {
  for (const row of database.prepare<[], Row>('SELECT * FROM records').iterate()) if (!isSoundRow(row)) return false;
  return true;
}

/** For a file that is to hold a private key. SQLite gives each later log the mode of the file. */
export async function openPrivateState(path: string): Promise<RecordStore> {
  const store = openSqliteState(path);
  try {
    for (const file of [path, `${path}-wal`].filter(existsSync)) chmodSync(file, 0o600);
    return store;
  } catch (error) {
    await store.close();
    throw new EsperantoError(
      'permission_denied',
      `Cannot keep others from reading ${path}, which is to hold a key: ${messageOf(error)}. Give it to this user.`,
    );
  }
}

/** Opens or creates a state file. One that another process has open is `already_exists`. */
export function openSqliteState(path: string, format = FORMAT): RecordStore {
  const guarded = <Result>(work: () => Result): Result => {
    try {
      return work();
    } catch (error) {
      const explained = explainSqliteError(error, path, format);
      const isInUse = systemCodeOf(explained.cause)?.startsWith('SQLITE_BUSY') === true;
      throw isInUse ? new EsperantoError('already_exists', explained.message) : explained;
    }
  };
  const database = guarded(() => {
    mkdirSync(dirname(path), { recursive: true });
    return openDatabase(path, { ...format, isSound });
  });
  const shrinker = new Shrinker(database);
  const put = database.prepare('INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?)');
  const remove = database.prepare('DELETE FROM records WHERE "table" = ? AND key = ?');
  const select = database.prepare<[string], Row>('SELECT * FROM records WHERE "table" = ? ORDER BY key');
  const commit = database.transaction((records: readonly RecordChange[]) => {
    for (const { table, key, value } of records) {
      if (value === undefined) remove.run(table, key);
      else put.run(table, key, value, checksumOf(table, key, value));
    }
  });
  return {
    async commit(records) {
      guarded(() => commit(records));
      shrinker.lookSoon();
    },
    async records(table) {
      const rows = guarded(() => select.all(table));
      if (rows.every(isSoundRow)) return rows.map(({ key, value }) => ({ key, value }));
      throw damaged(path, format);
    },
    async close() {
      shrinker.close();
      database.close();
    },
  };
}
