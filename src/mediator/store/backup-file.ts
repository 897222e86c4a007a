import { fromBinary } from '@bufbuild/protobuf';
import { damaged, readDatabase } from '../../platform/sqlite.js';
import { FederationRecordSchema } from '../../tuple/gen/records_pb.js';
import { STORE_FORMAT } from './sqlite-tables.js';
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
