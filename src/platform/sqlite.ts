import { existsSync } from 'node:fs';
import Database from 'better-sqlite3';
import { EsperantoError, messageOf, systemCodeOf } from './errors.js';
import { isLogDamaged } from './sqlite-log.js';

export type { Database, Statement } from 'better-sqlite3';

/** Outlasts another process that is just letting go of the file. */
const LOCK_WAIT_MS = 250;
const CACHE_KIB = 8 * 1024;
/** What the write-ahead log shrinks back to after a large transaction. */
const WAL_BYTES = 64 * 1024 * 1024;
const OUT_OF_ROOM = new Set(['SQLITE_FULL', 'SQLITE_IOERR_SHMSIZE', 'ENOSPC', 'EDQUOT', 'EFBIG']);

/** A kind of SQLite file. */
export interface FileFormat {
  /** Names the kind in errors, as in "a mediator's store". */
  readonly what: string;
  /** SQLite's `application_id`, which tells our files from everyone else's. */
  readonly applicationId: number;
  /** Script n takes a file from version n to n + 1. Add to the end; never edit one that was released. */
  readonly migrations: readonly string[];
  /** The remedy when another process has the file. */
  readonly whenInUse: string;
  /** Checks the rows of a file of the newest version before anything is written. With it, the schema is checked too. */
  readonly isSound?: (database: Database.Database) => boolean;
}

/**
 * Opens or creates a file for this connection alone, durable at every commit, and brings it up to date.
 * The operating system holds the lock, so it ends with the process however that ends.
 */
export function openDatabase(path: string, format: FileFormat): Database.Database {
  let database: Database.Database | undefined;
  try {
    // Closing a writable connection folds a leftover log into the file, which we may turn out to have no right to.
    const isChecked = existsSync(`${path}-wal`) && existsSync(path) && inspect(path, format);
    database = new Database(path, { timeout: LOCK_WAIT_MS });
    database.pragma('locking_mode = EXCLUSIVE');
    database.exec('BEGIN EXCLUSIVE');
    const version = versionOf(database, path, format);
    database.exec('ROLLBACK');
    if (!isChecked) checkContents(database, version, path, format);
    // Lets a file give its free pages back. The lock has fixed the layout, so it takes a rebuild of the empty file.
    if (version === 0) database.exec('PRAGMA auto_vacuum = INCREMENTAL; VACUUM');
    database.pragma('journal_mode = WAL');
    // Not kept in the file, and in WAL mode the default loses the last commits in a power cut.
    database.pragma('synchronous = FULL');
    database.pragma(`cache_size = -${CACHE_KIB}`);
    database.pragma(`journal_size_limit = ${WAL_BYTES}`);
    if (version < format.migrations.length) migrate(database, version, format);
    emptyLog(database);
    return database;
  } catch (error) {
    database?.close();
    throw explainSqliteError(error, path, format);
  }
}

/** Checks a file that has no log and no other user, and lets `read` look at it. The file stays as it is. */
export function readDatabase<Result>(
  path: string,
  format: FileFormat,
  read: (database: Database.Database) => Result,
): Result {
  let database: Database.Database | undefined;
  try {
    // A read-only connection would leave a log and its index behind.
    database = new Database(path, { fileMustExist: true });
    database.pragma('locking_mode = EXCLUSIVE');
    const version = versionOf(database, path, format);
    if (version === 0) throw damaged(path, format);
    checkContents(database, version, path, format);
    return read(database);
  } catch (error) {
    throw explainSqliteError(error, path, format);
  } finally {
    database?.close();
  }
}

/** Whether a write failed for a full disk, a quota, or a limit on the size of files. */
export function isOutOfRoom(error: unknown): boolean {
  return OUT_OF_ROOM.has(systemCodeOf(error) ?? '');
}

export function damaged(path: string, { what }: FileFormat, cause?: unknown): EsperantoError {
  const message = `${JSON.stringify(path)} is damaged, or is not ${what}. Restore it from a backup, or move it away.`;
  return new EsperantoError('data_loss', message, { cause });
}

export function explainSqliteError(error: unknown, path: string, format: FileFormat): EsperantoError {
  if (error instanceof EsperantoError) return error;
  const file = JSON.stringify(path);
  const explain = (code: string, message: string): EsperantoError =>
    new EsperantoError(code, message, { cause: error });
  if (isOutOfRoom(error)) {
    return explain('resource_exhausted', `The disk that holds ${file} is full. Free some space, or raise the quota.`);
  }
  switch (systemCodeOf(error)?.split('_', 2)[1]) {
    case 'BUSY':
      return explain('failed_precondition', `${file} is in use. ${format.whenInUse}`);
    case 'CORRUPT':
    case 'NOTADB':
      return damaged(path, format, error);
    case 'CANTOPEN':
    case 'READONLY':
    case 'PERM':
      return explain('unavailable', `Cannot write to ${file}. Check that this user may write to it and its folder.`);
    default:
      return explain('unavailable', `Cannot use ${file}: ${messageOf(error)}.`);
  }
}

/** Checks a file and its log without writing to either. Returns false if the disk has no room to index the log. */
function inspect(path: string, format: FileFormat): boolean {
  const database = new Database(path, { readonly: true, timeout: LOCK_WAIT_MS });
  let version: number | undefined;
  try {
    try {
      version = versionOf(database, path, format);
    } catch (error) {
      if (!isOutOfRoom(error) && systemCodeOf(error) !== 'SQLITE_IOERR_SHMOPEN') throw error;
    }
    if (isLogDamaged(`${path}-wal`)) throw damaged(`${path}-wal`, format);
    if (version !== undefined) checkContents(database, version, path, format);
    return version !== undefined;
  } finally {
    database.close();
  }
}

function checkContents(database: Database.Database, version: number, path: string, format: FileFormat): void {
  if (version < format.migrations.length || format.isSound === undefined) return;
  const model = new Database(':memory:');
  try {
    migrate(model, 0, format);
    if (schemaOf(database) !== schemaOf(model) || !format.isSound(database)) throw damaged(path, format);
  } finally {
    model.close();
  }
}

function schemaOf(database: Database.Database): string {
  const query = "SELECT name, sql FROM sqlite_schema WHERE name NOT LIKE 'sqlite_stat%' ORDER BY name";
  return JSON.stringify(database.prepare(query).all());
}

/** What is left of a torn tail would, behind the next one, look like damage. */
function emptyLog(database: Database.Database): void {
  try {
    database.pragma('wal_checkpoint(RESTART)');
  } catch (error) {
    // A file on a full disk can still be read.
    if (!isOutOfRoom(error)) throw error;
  }
}

function versionOf(database: Database.Database, path: string, format: FileFormat): number {
  const applicationId = Number(database.pragma('application_id', { simple: true }));
  const version = Number(database.pragma('user_version', { simple: true }));
  const isEmpty = database.prepare('SELECT 1 FROM sqlite_schema').get() === undefined;
  if (isEmpty && applicationId === 0 && version === 0) return 0;
  if (applicationId !== format.applicationId || version < 1) {
    throw new EsperantoError(
      'failed_precondition',
      `${JSON.stringify(path)} is a database, but not ${format.what}. Move it away, or choose another place.`,
    );
  }
  if (version > format.migrations.length) {
    throw new EsperantoError(
      'failed_precondition',
      `${JSON.stringify(path)} has format ${version}, and this release reads up to ${format.migrations.length}. ` +
        'Upgrade esperanto-broker.',
    );
  }
  return version;
}

function migrate(database: Database.Database, from: number, { applicationId, migrations }: FileFormat): void {
  database.transaction(() => {
    for (const script of migrations.slice(from)) database.exec(script);
    database.pragma(`application_id = ${applicationId}`);
    database.pragma(`user_version = ${migrations.length}`);
  })();
}
