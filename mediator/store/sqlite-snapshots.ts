import { statSync } from 'node:fs';
import { EsperantoError } from '../../shared/base/errors.js';
import type { Database } from '../../shared/node/sqlite.js';
import type { DiskReserve } from './sqlite-disk-space.js';

/** Commits take turns with pieces. */
const PIECE_BYTES = 256 * 1024;
const MOST_LOG_BYTES = 1024 * 1024 * 1024;

interface Reading {
  readonly bytes: number;
  position: number;
  readonly checkpoints: number;
  readonly pagesPerCheckpoint: number;
}

/**
 * Only a checkpoint writes to the pages of the database file. With checkpoints put off, that file is a snapshot, and
 * commits go on in the log. SQLite's own backup would need room for a second copy, and hold up commits to sync it.
 */
export class Snapshots {
  readonly #database: Database;
  readonly #room: DiskReserve;
  #reading: Reading | undefined;

  constructor(database: Database, room: DiskReserve) {
    this.#database = database;
    this.#room = room;
  }

  get isUnderWay(): boolean {
    return this.#reading !== undefined;
  }

  /** Returns the size in bytes. */
  begin(): number {
    if (this.#reading !== undefined) {
      throw new EsperantoError('failed_precondition', 'Another backup is under way. Try again when it has ended.');
    }
    // No other connection can hold this back, since the lock is ours alone.
    this.#database.pragma('wal_checkpoint(RESTART)');
    const bytes = this.#setting('page_count') * this.#setting('page_size');
    const pagesPerCheckpoint = this.#setting('wal_autocheckpoint');
    this.#database.pragma('wal_autocheckpoint = 0');
    this.#reading = { bytes, position: 0, checkpoints: this.#room.checkpoints, pagesPerCheckpoint };
    return bytes;
  }

  read(): Uint8Array<ArrayBuffer> {
    const reading = this.#reading;
    if (reading === undefined || reading.position === reading.bytes) return new Uint8Array(0);
    if (reading.checkpoints !== this.#room.checkpoints) {
      throw new EsperantoError('resource_exhausted', 'The disk filled up, and tuples come first. Free some space.');
    }
    if (statSync(`${this.#database.name}-wal`).size > MOST_LOG_BYTES) {
      throw new EsperantoError(
        'resource_exhausted',
        `Over ${MOST_LOG_BYTES} bytes were logged meanwhile. Back up over a faster link, or at a quieter time.`,
      );
    }
    const piece = this.#room.read(reading.position, Math.min(PIECE_BYTES, reading.bytes - reading.position));
    if (piece.length === 0) throw new EsperantoError('data_loss', 'The database file has been cut short.');
    reading.position += piece.length;
    return piece;
  }

  end(): void {
    if (this.#reading !== undefined) this.#database.pragma(`wal_autocheckpoint = ${this.#reading.pagesPerCheckpoint}`);
    this.#reading = undefined;
  }

  #setting(name: string): number {
    return Number(this.#database.pragma(name, { simple: true }));
  }
}
