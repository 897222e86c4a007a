import { fromBinary } from '@bufbuild/protobuf';
import { damaged, explainSqliteError, openDatabase, readDatabase } from '../../shared/node/sqlite.js';
import { FederationRecordSchema } from '../../shared/protocol/gen/records_pb.js';
import { changesForRestore, CLOCK_TABLE } from '../../shared/protocol/record-journal.js';
import { SqliteTables, STORE_FORMAT } from './sqlite-tables.js';
import { FEDERATION_TABLE } from './store.js';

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
