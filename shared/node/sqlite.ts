import { closeSync, existsSync, openSync, readSync, realpathSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import Database from 'better-sqlite3';
import { EsperantoError, messageOf, systemCodeOf } from '../base/errors.js';
import { checkContents, damaged, type FileFormat, migrate } from './sqlite-format.js';
import { isLogDamaged } from './sqlite-log.js';
import { syncFolder } from './files.js';

export type { Database, Statement } from 'better-sqlite3';
export { APPLICATION_IDS, damaged, type FileFormat } from './sqlite-format.js';

/** Outlasts another process that is just letting go of the file. */
const LOCK_WAIT_MS = 250;
const CACHE_KIB = 8 * 1024;
/** What the write-ahead log shrinks back to after a large transaction. */
const WAL_BYTES = 64 * 1024 * 1024;
const OUT_OF_ROOM = new Set(['SQLITE_FULL', 'SQLITE_IOERR_SHMSIZE', 'ENOSPC', 'EDQUOT', 'EFBIG']);
/** SQLite takes a file of no bytes, or of one, for a new database. */
const MOST_BLANK_BYTES = 1;
/** The header's byte that makes SQLite treat a file as read-only, and its value in ours. */
const WRITE_VERSION = { at: 18, most: 2 } as const;

/**
 * Opens or creates a file for this connection alone, durable at every commit, and brings it up to date.
 * The operating system holds the lock, so it ends with the process however that ends.
 */
export function openDatabase(path: string, format: FileFormat): Database.Database {
  let database: Database.Database | undefined;
  try {
    checkBinary();
    // Tells a file whose making was interrupted from one that has lost its contents.
    const newMark = `${path}-new`;
    const checkedVersion = checkWithLog(path, format);
    if (!existsSync(path)) {
      writeFileSync(newMark, '');
      syncFolder(dirname(path));
    }
    database = new Database(path, { timeout: LOCK_WAIT_MS });
    lock(database, path, format);
    if (sizeOf(path) <= MOST_BLANK_BYTES && !existsSync(newMark)) throw emptied(path, format);
    // Another process may have brought the file up to date since it was checked.
    const isChecked = checkedVersion === format.migrations.length;
    const version = isChecked ? checkedVersion : checkContents(database, path, format);
    // On macOS a plain fsync stops at the drive's cache. This holds for checkpoints too.
    database.pragma('fullfsync = ON');
    // Lets a file give its free pages back. The lock has fixed the layout, so it takes a rebuild of the empty file.
    if (version === 0) database.exec('PRAGMA auto_vacuum = INCREMENTAL; VACUUM');
    database.pragma('journal_mode = WAL');
    // Not kept in the file, and in WAL mode the default loses the last commits in a power cut.
    database.pragma('synchronous = FULL');
    database.pragma(`cache_size = -${CACHE_KIB}`);
    database.pragma(`journal_size_limit = ${WAL_BYTES}`);
    if (version < format.migrations.length) migrate(database, version, format);
    emptyLog(database);
    rmSync(newMark, { force: true });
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
    checkBinary();
    // A read-only connection would leave a log and its index behind.
    database = new Database(path, { fileMustExist: true });
    lock(database, path, format);
    if (checkContents(database, path, format) === 0) throw damaged(path, format);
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

export function explainSqliteError(error: unknown, path: string, format: FileFormat): EsperantoError {
  if (error instanceof EsperantoError) return error;
  const file = JSON.stringify(path);
  const explain = (code: string, message: string): EsperantoError =>
    new EsperantoError(code, message, { cause: error });
  if (isOutOfRoom(error)) {
    return explain('resource_exhausted', `The disk that holds ${file} is full. Free some space, or raise the quota.`);
  }
  switch (systemCodeOf(error)?.replace(/^SQLITE_([^_]+).*/, '$1')) {
    case 'BUSY':
      return explain('failed_precondition', `${file} is in use. ${format.whenInUse}`);
    case 'CORRUPT':
    case 'NOTADB':
      return damaged(path, format, error);
    case 'CANTOPEN':
    case 'READONLY':
    case 'PERM':
    case 'EACCES':
    case 'EPERM':
    case 'EROFS':
      return explain('unavailable', `Cannot write to ${file}. Check that this user may write to it and its folder.`);
    default:
      return explain('unavailable', `Cannot use ${file}: ${messageOf(error)}.`);
  }
}

/** better-sqlite3 loads its binary with the first database, and its error is a list of paths. */
function checkBinary(): void {
  try {
    new Database(':memory:').close();
  } catch (error) {
    throw new EsperantoError(
      'failed_precondition',
      `Cannot load SQLite: the binary of better-sqlite3 is missing, or is not for Node ${process.version} on ` +
        `${process.platform} ${process.arch}. Run "npm rebuild better-sqlite3 --ignore-scripts=false" where ` +
        'esperanto-broker is installed, or with pnpm "pnpm approve-builds".',
      { cause: error },
    );
  }
}

function lock(database: Database.Database, path: string, format: FileFormat): void {
  database.pragma('locking_mode = EXCLUSIVE');
  try {
    database.exec('BEGIN EXCLUSIVE; ROLLBACK');
  } catch (error) {
    if (systemCodeOf(error) === 'SQLITE_READONLY') checkWriteVersion(path, format);
    throw error;
  }
}

/**
 * Checks a file that has a log without writing to either: closing a writable connection would fold the one into the
 * other. Returns the version, or undefined if there is no log or the disk has no room to index it.
 */
function checkWithLog(path: string, format: FileFormat): number | undefined {
  // SQLite keeps these beside the target of a symbolic link.
  const target = existsSync(path) ? realpathSync(path) : path;
  const [log, index] = [`${target}-wal`, `${target}-shm`];
  if (sizeOf(log) === 0) return undefined;
  // SQLite would delete the log.
  if (sizeOf(path) <= MOST_BLANK_BYTES) throw emptied(path, format);
  const hadIndex = existsSync(index);
  const database = new Database(path, { readonly: true, timeout: LOCK_WAIT_MS });
  try {
    const isIndexed = indexLog(database);
    if (isLogDamaged(log)) throw damaged(log, format);
    if (!isIndexed) return undefined;
    const version = checkContents(database, path, format);
    checkWriteVersion(path, format);
    return version;
  } finally {
    database.close();
    if (!hadIndex) rmSync(index, { force: true });
  }
}

/** Returns false if there is no room for that. */
function indexLog(database: Database.Database): boolean {
  try {
    database.pragma('user_version');
    return true;
  } catch (error) {
    if (isOutOfRoom(error) || systemCodeOf(error) === 'SQLITE_IOERR_SHMOPEN') return false;
    throw error;
  }
}

/** Only for a connection that has read the file and is about to close: this ends all of the process's locks on it. */
function checkWriteVersion(path: string, format: FileFormat): void {
  const [file, byte] = [openSync(path, 'r'), Buffer.alloc(1)];
  try {
    readSync(file, byte, 0, 1, WRITE_VERSION.at);
  } finally {
    closeSync(file);
  }
  if (byte.readUInt8() > WRITE_VERSION.most) throw damaged(path, format);
}

function sizeOf(path: string): number {
  return statSync(path, { throwIfNoEntry: false })?.size ?? 0;
}

function emptied(path: string, { what }: FileFormat): EsperantoError {
  const log = `${path}-wal`;
  const remedy =
    sizeOf(log) > 0 ? `move away ${existsSync(path) ? 'both it and ' : ''}${JSON.stringify(log)}` : 'delete it';
  return new EsperantoError(
    'data_loss',
    `${JSON.stringify(path)} is damaged: it should be ${what}, and is ${existsSync(path) ? 'empty' : 'missing'}. ` +
      `Restore it from a backup, or ${remedy} to start afresh.`,
  );
}

/** What is left of a torn tail would, behind the next one, look like damage. */
function emptyLog(database: Database.Database): void {
  try {
    // A file that has only just been given a log opens it with the next read, and refuses a checkpoint before.
    database.pragma('user_version');
    database.pragma('wal_checkpoint(RESTART)');
  } catch (error) {
    // A file on a full disk can still be read.
    if (!isOutOfRoom(error)) throw error;
  }
}
