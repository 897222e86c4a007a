import { statfsSync, statSync } from 'node:fs';
import { EsperantoError } from '../../shared/base/errors.js';
import type { Database, Statement } from '../../shared/node/sqlite.js';
import { lackOfRoomAt } from './store-limit.js';

/**
 * Of the room that the disk has for the store: what is free, and what the store has taken. A share of the whole disk
 * would turn even a small store away from one that other programs have nearly filled.
 */
const DISK_SHARE = 0.9;

/** How much a store may hold. Free pages do not count, so deleting makes room at once. */
export class Quota {
  mostBytes = Infinity;
  readonly #path: string;
  readonly #pageBytes: number;
  readonly #pages: Statement<[], number>;
  readonly #freePages: Statement<[], number>;

  constructor(database: Database) {
    this.#path = database.name;
    this.#pageBytes = Number(database.pragma('page_size', { simple: true }));
    this.#pages = database.prepare<[], number>('PRAGMA page_count').pluck();
    this.#freePages = database.prepare<[], number>('PRAGMA freelist_count').pluck();
  }

  lackOfRoom(comingBytes = 0): EsperantoError | undefined {
    const bytes = ((this.#pages.get() ?? 0) - (this.#freePages.get() ?? 0)) * this.#pageBytes;
    // What comes is written twice: to the log, and then to the database file.
    if (bytes + 2 * comingBytes < DISK_SHARE * this.#roomOnDisk()) return lackOfRoomAt(bytes, this.mostBytes);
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
