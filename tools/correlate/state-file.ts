import { CREATE_RECORDS, openSqliteState } from '../../device/node/sqlite-state.js';
import { APPLICATION_IDS, type FileFormat } from '../../shared/node/sqlite.js';
import type { RecordStore } from '../../shared/protocol/record-journal.js';

const FORMAT: FileFormat = {
  what: "a correlator's state file",
  applicationId: APPLICATION_IDS.correlator,
  whenInUse: 'Stop the other correlator, or give this one a --state file of its own.',
  migrations: [CREATE_RECORDS],
};

export function openStateFile(path: string): RecordStore {
  return openSqliteState(path, FORMAT);
}
