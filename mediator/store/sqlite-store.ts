import { mkdir } from 'node:fs/promises';
import { resolve } from 'node:path';
import { Readable } from 'node:stream';
import { Worker } from 'node:worker_threads';
import { EsperantoError, messageOf, systemCodeOf } from '../../shared/base/errors.js';
import { refuseIfMoved } from './moved-note.js';
import { packBatch, unpackBatch, type Answer, type Request, type Results } from './sqlite-messages.js';
import type {
  Batch,
  ExpiredRow,
  LaneKey,
  LaneTotals,
  Page,
  PageLimits,
  Position,
  Snapshot,
  SnapshotSource,
  Store,
  StoredRecord,
  TupleKey,
} from './store.js';

export const STORE_FILE = 'mediator.db';
/** Rows are garbage at once, and their buffers are freed only when the young generation fills. */
const THREAD_LIMITS = { maxYoungGenerationSizeMb: 3 };

/** Opens the store in a data folder, creating both if need be. It is refused while another has it open. */
export async function openSqliteStore(dataDir: string): Promise<Store & SnapshotSource> {
  try {
    await mkdir(dataDir, { recursive: true, mode: 0o700 });
  } catch (error) {
    const code = systemCodeOf(error);
    const cause = code === 'EEXIST' || code === 'ENOTDIR' ? 'a file is in the way' : (code ?? 'not a valid path');
    throw new EsperantoError(
      code === 'ENOSPC' ? 'resource_exhausted' : 'unavailable',
      `Cannot create the data folder ${JSON.stringify(dataDir)}: ${cause}. Give --data a folder this user may write to.`,
      { cause: error },
    );
  }
  const store = new SqliteStore();
  try {
    await store.open(resolve(dataDir, STORE_FILE));
    // Asked under the lock, which a move holds from before it leaves its note.
    refuseIfMoved(dataDir);
    return store;
  } catch (error) {
    await store.close();
    throw error;
  }
}

function startWorker(): Worker {
  // The host program's flags, such as --input-type or --import, are not meant for this thread.
  return new Worker(new URL('sqlite-worker.js', import.meta.url), { execArgv: [], resourceLimits: THREAD_LIMITS });
}

/** Each waiter knows which result its own request has; the queue of them does not. */
interface Waiter {
  settle(answer: Answer<Results[keyof Results]>): void;
}

class SqliteStore implements Store, SnapshotSource {
  lackOfRoom: EsperantoError | undefined;
  bytes = 0;
  readonly #worker = startWorker();
  readonly #waiters: Waiter[] = [];
  readonly #exited: Promise<void>;
  /** Why nothing more is accepted. */
  #refusal: string | undefined;
  #closing: Promise<void> | undefined;

  constructor() {
    this.#worker.on('message', (answer: Answer<Results[keyof Results]>) => {
      const { lackOfRoom, heldBytes = 0 } = answer;
      this.bytes = heldBytes;
      this.lackOfRoom = lackOfRoom === undefined ? undefined : new EsperantoError('resource_exhausted', lackOfRoom);
      this.#waiters.shift()?.settle(answer);
    });
    this.#worker.on('error', (error) => {
      this.#refusal = `The store's thread failed: ${messageOf(error).split('\n', 1).join('')}`;
    });
    this.#exited = new Promise((exited) => {
      this.#worker.once('exit', () => {
        const message = (this.#refusal ??= "The store's thread has stopped. Restart the mediator.");
        for (const waiter of this.#waiters.splice(0)) waiter.settle({ code: 'unavailable', message });
        exited();
      });
    });
  }

  open(path: string): Promise<void> {
    return this.#ask({ kind: 'open', path }, () => {});
  }

  limitTo(bytes: number): Promise<void> {
    return this.#ask({ kind: 'limit', bytes }, () => {});
  }

  commit(batch: Batch): Promise<readonly LaneTotals[]> {
    const packed = packBatch(batch);
    return this.#ask({ kind: 'commit', batch: packed }, (totals) => totals, [packed.buffer]);
  }

  page({ mailbox, lane }: LaneKey, after: Position | undefined, { count, bytes }: PageLimits): Promise<Page> {
    // Callers pass whole rows as keys and positions, and those must not be cloned.
    const position = after && { rank: after.rank, id: after.id };
    return this.#ask(
      { kind: 'page', lane: { mailbox, lane }, after: position, limits: { count, bytes } },
      ({ rows, last }) => ({ rows: unpackBatch(rows).puts, last }),
    );
  }

  tuple({ mailbox, lane, id }: TupleKey): Promise<Uint8Array | undefined> {
    return this.#ask({ kind: 'tuple', key: { mailbox, lane, id } }, (tuple) => tuple);
  }

  expired(now: number, limit: number): Promise<readonly ExpiredRow[]> {
    return this.#ask({ kind: 'expired', now, limit }, (rows) => rows);
  }

  survey(): Promise<Results['survey']> {
    return this.#ask({ kind: 'survey' }, (survey) => survey);
  }

  records(table: string): Promise<readonly StoredRecord[]> {
    return this.#ask({ kind: 'records', table }, (records) => records);
  }

  record(table: string, key: string): Promise<Uint8Array | undefined> {
    return this.#ask({ kind: 'record', table, key }, (value) => value);
  }

  async snapshot(): Promise<Snapshot> {
    const bytes = await this.#ask({ kind: 'beginSnapshot' }, (size) => size);
    const content: Readable = new Readable({
      read: () => {
        this.#ask({ kind: 'readSnapshot' }, (piece) => content.push(piece.length > 0 ? piece : null)).catch(
          (error: Error) => content.destroy(error),
        );
      },
      destroy: (error, destroyed) => {
        // A store that has closed holds no snapshot.
        const done = (): void => destroyed(error);
        this.#ask({ kind: 'endSnapshot' }, done).catch(done);
      },
    });
    return { bytes, content };
  }

  close(): Promise<void> {
    this.#closing ??= this.#refusal === undefined ? this.#ask({ kind: 'close' }, () => this.#exited) : this.#exited;
    this.#refusal ??= 'The store is closed.';
    return this.#closing;
  }

  /** `finish` runs in the waiter, and not in a `then`, so that all operations settle in the order of their calls. */
  #ask<Kind extends keyof Results, Value>(
    request: Request & { kind: Kind },
    finish: (result: Results[Kind]) => Value | PromiseLike<Value>,
    transfer: ArrayBuffer[] = [],
  ): Promise<Value> {
    return new Promise((fulfil, reject) => {
      if (this.#refusal !== undefined) throw new EsperantoError('unavailable', this.#refusal);
      this.#worker.postMessage(request, transfer);
      this.#waiters.push({
        settle(answer: Answer<Results[Kind]>): void {
          if ('result' in answer) fulfil(finish(answer.result));
          else reject(new EsperantoError(answer.code, answer.message));
        },
      });
    });
  }
}
