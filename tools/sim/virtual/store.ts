import {
  type Batch,
  type ExpiredRow,
  lackOfRoomAt,
  type LaneKey,
  type LaneTotals,
  type Page,
  type PageLimits,
  type Position,
  type Store,
  type StoredRecord,
  type TupleKey,
} from '../../../mediator/store/store.js';
import { EsperantoError } from '../../../shared/base/errors.js';
import type { Disk } from './disk.js';
import type { VirtualProcess } from './process.js';

/** A write takes from one to two times this: about an fsync on flash. */
const WRITE_MS = 2;
export const READ_MS = 0.125;

export function writeMsOn({ random, host }: VirtualProcess): number {
  return WRITE_MS * (1 + random.fraction()) + host.drive.delayMs;
}

interface Operation {
  readonly durationMs: number;
  /** Acts on the disk, and returns how to tell the caller. */
  readonly perform: () => () => void;
}

/** One process's use of a disk: one operation at a time, each taking a while. */
export class VirtualStore implements Store {
  readonly #disk: Disk;
  readonly #process: VirtualProcess;
  /** The first is under way. */
  readonly #queue: Operation[] = [];
  #mostBytes = Infinity;
  #closed: Promise<void> | undefined;

  constructor(disk: Disk, process: VirtualProcess) {
    this.#disk = disk;
    this.#process = process;
    // A crash may come just before the write lands, or just after it and before anybody is told.
    // A power cut takes whatever was not yet synced.
    process.onDeath((death) => {
      if (death === 'crash' && process.random.fraction() < 0.5) this.#queue[0]?.perform();
    });
  }

  get bytes(): number {
    return this.#disk.bytes;
  }

  get lackOfRoom(): EsperantoError | undefined {
    return lackOfRoomAt(this.#disk.bytes, this.#mostBytes);
  }

  async limitTo(bytes: number): Promise<void> {
    this.#mostBytes = bytes;
  }

  commit(batch: Batch): Promise<readonly LaneTotals[]> {
    return this.#enqueue(writeMsOn(this.#process), () => {
      this.#checkWritable();
      if (this.#process.host.drive.isFull && this.#disk.wouldGrow(batch)) {
        throw new EsperantoError('resource_exhausted', 'The disk is full. Free some space.');
      }
      if (batch.puts.length > 0 && this.lackOfRoom !== undefined) throw this.lackOfRoom;
      if (!batch.puts.every(({ rank }) => Number.isSafeInteger(rank)))
        throw new EsperantoError('unavailable', 'A rank is not a whole number, which a real store refuses too.');
      return this.#disk.commit(batch);
    });
  }

  page(lane: LaneKey, after: Position | undefined, limits: PageLimits): Promise<Page> {
    return this.#enqueue(READ_MS, () => this.#disk.page(lane, after, limits));
  }

  tuple(key: TupleKey): Promise<Uint8Array | undefined> {
    return this.#enqueue(READ_MS, () => this.#disk.tuple(key));
  }

  expired(now: number, limit: number): Promise<readonly ExpiredRow[]> {
    return this.#enqueue(READ_MS, () => this.#disk.expired(now, limit));
  }

  survey(): ReturnType<Store['survey']> {
    return this.#enqueue(READ_MS, () => this.#disk.survey());
  }

  records(table: string): Promise<readonly StoredRecord[]> {
    return this.#enqueue(READ_MS, () => this.#disk.records(table));
  }

  record(table: string, key: string): Promise<Uint8Array | undefined> {
    return this.#enqueue(READ_MS, () => this.#disk.record(table, key));
  }

  close(): Promise<void> {
    return (this.#closed ??= this.#enqueue(0, () => {}));
  }

  #checkWritable(): void {
    if (this.#process.host.drive.isFailing) throw new EsperantoError('unavailable', 'The disk fails to write.');
  }

  #enqueue<T>(durationMs: number, act: () => T): Promise<T> {
    if (this.#closed !== undefined) return Promise.reject(new EsperantoError('unavailable', 'The store is closed.'));
    return new Promise((resolve, reject) => {
      const perform = (): (() => void) => {
        try {
          const result = act();
          return () => resolve(result);
        } catch (error) {
          if (error instanceof EsperantoError) return () => reject(error);
          throw error;
        }
      };
      if (this.#queue.push({ durationMs, perform }) === 1) this.#startNext();
    });
  }

  #startNext(): void {
    const operation = this.#queue[0];
    if (operation === undefined) return;
    this.#process.after(operation.durationMs, () => {
      this.#queue.shift();
      operation.perform()();
      this.#startNext();
    });
  }
}
