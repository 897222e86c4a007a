import {
  appendFileSync,
  closeSync,
  constants,
  fstatSync,
  ftruncateSync,
  openSync,
  readSync,
  statfsSync,
  statSync,
  writeSync,
} from 'node:fs';
import { EsperantoError, systemCodeOf } from '../../shared/base/errors.js';
import { type Database, isOutOfRoom, type Statement } from '../../shared/node/sqlite.js';
import { lackOfRoomAt } from './store.js';

const RESERVE_BYTES = 4 * 1024 * 1024;
/** The reserve is spent a little at a time, since whatever filled the disk may take what is left over. */
const RESERVE_STEP_BYTES = 256 * 1024;
const BLOCK_BYTES = 4096;
/** Moving a page rewrites a few others, and all of that has to fit in the log. */
const SHRINK = { pagesPerStep: 32, mostSteps: 256 } as const;
/** SQLite keeps no data here, and locks these bytes. On Windows that bars our own descriptor from reading them. */
const LOCKED = { from: 2 ** 30, to: 2 ** 30 + 512 } as const;
const ZERO = new Uint8Array(1);
const DISK_SHARE = 0.9;

/**
 * Keeps a store able to shrink on a full disk. Left alone, SQLite fills the last room with a log that it then cannot
 * fold into the database, and from there on even a delete fails. So a transaction claims its pages in the database
 * file before it commits, and a reserve file holds room for the log of those that add no tuples.
 */
export class DiskReserve {
  /** How often the log was folded into the database file to make room. */
  checkpoints = 0;
  readonly #database: Database;
  readonly #path: string;
  readonly #file: number;
  readonly #pageBytes: number;
  readonly #pageCount: Statement<[], number>;
  #reserve: number | undefined;

  constructor(database: Database, path: string) {
    this.#database = database;
    this.#path = path;
    this.#pageBytes = Number(database.pragma('page_size', { simple: true }));
    this.#pageCount = database.prepare<[], number>('PRAGMA page_count').pluck();
    this.#file = openSync(path, 'r+');
  }

  /** A transaction that adds tuples. It is refused unless the reserve is whole. */
  adding<Result>(change: () => Result): Result {
    try {
      this.#fillReserve();
      return this.#transact(change);
    } catch (error) {
      if (!isOutOfRoom(error)) throw error;
    }
    this.#shrink();
    this.#fillReserve();
    return this.#transact(change);
  }

  /** A transaction that adds no tuples, and may spend the reserve. */
  tidying<Result>(change: () => Result): Result {
    for (let isLogEmpty = false; ; isLogEmpty = true) {
      try {
        return this.#transact(change);
      } catch (error) {
        if (!isOutOfRoom(error) || (isLogEmpty && !this.#spendReserve())) throw error;
        this.#checkpoint('RESTART');
      }
    }
  }

  /** Up to `length` bytes of the database file. Nothing else in the process may open that file: see `close`. */
  read(position: number, length: number): Uint8Array<ArrayBuffer> {
    const bytes = new Uint8Array(length);
    if (position >= LOCKED.from && position < LOCKED.to) return bytes.subarray(0, LOCKED.to - position);
    const wanted = position < LOCKED.from ? Math.min(length, LOCKED.from - position) : length;
    return bytes.subarray(0, readSync(this.#file, bytes, 0, wanted, position));
  }

  /** Call it after the database is closed: closing any descriptor of a file ends the process's locks on it. */
  close(): void {
    closeSync(this.#file);
    if (this.#reserve !== undefined) closeSync(this.#reserve);
  }

  #transact<Result>(change: () => Result): Result {
    try {
      return this.#database.transaction(() => {
        const result = change();
        this.#claimPages();
        return result;
      })();
    } catch (error) {
      // SQLite reports a quota or a limit on file size like a broken disk. Writing on where it stopped tells which.
      if (systemCodeOf(error) === 'SQLITE_IOERR_WRITE') appendFileSync(`${this.#path}-wal`, ZERO);
      throw error;
    }
  }

  #checkpoint(mode: 'RESTART' | 'TRUNCATE'): void {
    this.checkpoints++;
    this.#database.pragma(`wal_checkpoint(${mode})`);
  }

  #claimPages(): void {
    const { size } = fstatSync(this.#file);
    try {
      allocate(this.#file, (this.#pageCount.get() ?? 0) * this.#pageBytes);
    } catch (error) {
      ftruncateSync(this.#file, size);
      throw error;
    }
  }

  /** Gives the database's free pages, and the log's room, back to the file system. */
  #shrink(): void {
    const hasFreePages = (): boolean => this.#database.pragma('freelist_count', { simple: true }) !== 0;
    for (let step = 0; step < SHRINK.mostSteps && hasFreePages(); step++) {
      this.tidying(() => this.#database.exec(`PRAGMA incremental_vacuum(${SHRINK.pagesPerStep})`));
    }
    this.#checkpoint('TRUNCATE');
  }

  #openReserve(): number {
    return (this.#reserve ??= openSync(`${this.#path}-reserve`, constants.O_RDWR | constants.O_CREAT));
  }

  #fillReserve(): void {
    allocate(this.#openReserve(), RESERVE_BYTES);
  }

  #spendReserve(): boolean {
    const reserve = this.#openReserve();
    const { size } = fstatSync(reserve);
    ftruncateSync(reserve, Math.max(0, size - RESERVE_STEP_BYTES));
    return size > 0;
  }
}

/** Node has no fallocate. The last byte of each block claims it, and misses the bytes that SQLite locks on Windows. */
function allocate(file: number, bytes: number): void {
  const wholeBlocks = Math.floor(fstatSync(file).size / BLOCK_BYTES);
  for (let end = (wholeBlocks + 1) * BLOCK_BYTES; end <= bytes; end += BLOCK_BYTES)
    writeSync(file, ZERO, 0, 1, end - 1);
}

/**
 * Of the room that the disk has for the store: what is free, and what the store has taken. A share of the whole disk
 * would turn even a small store away from one that other programs have nearly filled.
 */

/** How much a store may hold. Free pages do not count, so deleting makes room at once. */
export class Quota {
  mostBytes = Infinity;
  /** Of the pages that hold dead letters. They count against the disk, and not against `mostBytes`. */
  letterBytes: number;
  readonly #path: string;
  readonly #pageBytes: number;
  readonly #pages: Statement<[], number>;
  readonly #freePages: Statement<[], number>;

  constructor(database: Database) {
    this.#path = database.name;
    this.#pageBytes = Number(database.pragma('page_size', { simple: true }));
    this.#pages = database.prepare<[], number>('PRAGMA page_count').pluck();
    this.#freePages = database.prepare<[], number>('PRAGMA freelist_count').pluck();
    const bytesOf = database
      .prepare<[string], number>('SELECT pgsize FROM dbstat WHERE name = ? AND aggregate = 1')
      .pluck();
    this.letterBytes = (bytesOf.get('letters') ?? 0) + (bytesOf.get('letters_by_key') ?? 0);
  }

  get usedBytes(): number {
    return ((this.#pages.get() ?? 0) - (this.#freePages.get() ?? 0)) * this.#pageBytes;
  }

  /** What counts against `mostBytes`. */
  get heldBytes(): number {
    return this.usedBytes - this.letterBytes;
  }

  lackOfRoom(comingBytes = 0): EsperantoError | undefined {
    return this.lackOfDisk(comingBytes) ?? lackOfRoomAt(this.heldBytes, this.mostBytes);
  }

  lackOfDisk(comingBytes: number): EsperantoError | undefined {
    // What comes is written twice: to the log, and then to the database file.
    if (this.usedBytes + 2 * comingBytes < DISK_SHARE * this.#roomOnDisk()) return undefined;
    return new EsperantoError(
      'resource_exhausted',
      `The disk that holds ${JSON.stringify(this.#path)} is full. ` +
        'Free some space: the store leaves a tenth of the room to other programs.',
    );
  }

  /** Some network file systems do not tell. There, a write that fails is the only sign. */
  #roomOnDisk(): number {
    try {
      const { blocks, bavail, bsize } = statfsSync(this.#path);
      const taken = statSync(this.#path).size + statSync(`${this.#path}-wal`).size;
      return blocks === 0 ? Infinity : bavail * bsize + taken;
    } catch {
      return Infinity;
    }
  }
}
