// The thread that owns the database, so that an fsync or a checkpoint never holds up the network.
import { parentPort } from 'node:worker_threads';
import { passedThrough } from '../../shared/node/collector.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { explainSqliteError, openDatabase, type Database } from '../../shared/node/sqlite.js';
import { packBatch, unpackBatch, type Answer, type Request, type Results } from './sqlite-messages.js';
import { SqliteTables, STORE_FORMAT } from './sqlite-tables.js';

const CHANGES_ROOM = new Set<Request['kind']>(['limit', 'commit']);

let path = '';
let database: Database | undefined;
let tables: SqliteTables | undefined;
let room: { lackOfRoom?: string | undefined; heldBytes?: number } = {};

function perform(request: Request, transfer: ArrayBuffer[]): Results[keyof Results] {
  if (request.kind === 'open') {
    path = request.path;
    database = openDatabase(path, STORE_FORMAT);
    tables = new SqliteTables(database);
    return undefined;
  }
  if (request.kind === 'close') {
    (tables ?? database)?.close();
    return undefined;
  }
  if (tables === undefined) throw new EsperantoError('unavailable', 'The store is not open.');
  switch (request.kind) {
    case 'limit':
      tables.quota.mostBytes = request.bytes;
      return undefined;
    case 'commit':
      passedThrough(request.batch.length);
      return tables.commit(unpackBatch(request.batch));
    case 'page': {
      const page = tables.page(request.lane, request.after, request.limits);
      const rows = packBatch({ deletes: [], puts: page.rows, records: [] });
      passedThrough(rows.length);
      transfer.push(rows.buffer);
      return { rows, last: page.last };
    }
    case 'tuple':
      return tables.tuple(request.key);
    case 'expired':
      return tables.expired(request.now, request.limit);
    case 'survey':
      return tables.survey();
    case 'records':
      return tables.records(request.table);
    case 'record':
      return tables.record(request.table, request.key);
    case 'beginSnapshot':
      return tables.snapshots.begin();
    case 'readSnapshot': {
      const piece = tables.snapshots.read();
      transfer.push(piece.buffer);
      return piece;
    }
    case 'endSnapshot':
      tables.snapshots.end();
      return undefined;
  }
}

parentPort?.on('message', (request: Request) => {
  const transfer: ArrayBuffer[] = [];
  let answer: Answer<Results[keyof Results]>;
  try {
    answer = { result: perform(request, transfer) };
  } catch (error) {
    const { code, message } = explainSqliteError(error, path, STORE_FORMAT);
    answer = { code, message };
  }
  if (CHANGES_ROOM.has(request.kind) && tables !== undefined)
    room = { lackOfRoom: tables.quota.lackOfRoom()?.message, heldBytes: tables.quota.heldBytes };
  parentPort?.postMessage({ ...answer, ...room }, transfer);
  if (request.kind === 'close') parentPort?.close();
});
