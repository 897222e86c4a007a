import type { Readable } from 'node:stream';
import { EsperantoError } from '../../shared/base/errors.js';
import { MIB } from '../../shared/base/limits.js';
import type { RecordChange, StoredRecord } from '../../shared/protocol/record-journal.js';

export type { RecordChange, StoredRecord };

/** Its one record names the domain that the store belongs to, and the other mediators. */
export const FEDERATION_TABLE = 'federation';

/** The records of dead letters, and their tuples. They do not count against a store's limit, and spend no reserve. */
export const LETTERS_TABLE = 'letters';
export const LETTER_TUPLES_TABLE = 'letter-tuples';
export const LETTER_TABLES: readonly string[] = [LETTERS_TABLE, LETTER_TUPLES_TABLE];

/**
 * A tuple that waits in a mailbox. Times in a store are on its own timeline, which the journal keeps running across
 * restarts. Strings compare by their UTF-8 bytes.
 */
export interface TupleRow {
  /** The device or shared space for which the tuple waits. */
  readonly mailbox: string;
  /** The queue within the mailbox: a peer's name or a reserved one, and then "!" and its priority unless that is normal. */
  readonly lane: string;
  /** ASCII, and unique within the lane. */
  readonly id: string;
  /** Rows are read in order of rank, then id. A whole number below 2^53. */
  readonly rank: number;
  /** A row is replaced, in every column, only by one with a higher revision. */
  readonly revision: number;
  readonly expiresAt: number;
  /** The tuple in its wire form. */
  readonly tuple: Uint8Array;
  /** What the mediator adds for this one receiver, such as the subscriptions matched. Often empty. */
  readonly note: Uint8Array;
}

export type LaneKey = Pick<TupleRow, 'mailbox' | 'lane'>;
export type TupleKey = Pick<TupleRow, 'mailbox' | 'lane' | 'id'>;
export type Position = Pick<TupleRow, 'rank' | 'id'>;

/** What a lane holds. `bytes` sums the lengths of its tuples. */
export interface LaneTotals extends LaneKey {
  readonly count: number;
  readonly bytes: number;
}

/**
 * Applied whole or not at all, in this order: deletes, puts, records. Deleting what is not there does nothing.
 * On a full disk, a batch without puts may fail with its records and only some of its deletes applied.
 */
export interface Batch {
  readonly deletes: readonly TupleKey[];
  readonly puts: readonly TupleRow[];
  /** Everything that a mediator keeps besides its mailboxes' tuples. */
  readonly records: readonly RecordChange[];
}

export interface PageLimits {
  readonly count: number;
  /** A page ends with the row that takes it to this many bytes. */
  readonly bytes: number;
}

export interface Page {
  readonly rows: readonly TupleRow[];
  /** True when no row follows. */
  readonly last: boolean;
}

/** One step of expiry ends with the row that takes its tuples to this many bytes. */
export const EXPIRY_BYTES = 4 * MIB;

export interface ExpiredRow extends TupleKey, Pick<TupleRow, 'expiresAt'> {
  /** Undefined if the row was damaged. */
  readonly tuple: Uint8Array | undefined;
}

/**
 * A mediator's durable memory. Operations take effect, and settle, in the order in which they were called.
 * Failures are `EsperantoError`s: `resource_exhausted` for a full disk, `data_loss` for damage, else `unavailable`.
 */
export interface Store {
  /** The wall clock that anchors the timeline, for a store that machines with different dates take turns at. */
  wall?(): number;
  /** Why a batch with puts would fail, as of the last change. One without puts is taken all the same. */
  readonly lackOfRoom: EsperantoError | undefined;
  /** What counts against its limit, as of the last change. */
  readonly bytes: number;
  /** From now on the store lacks room while it holds this many bytes, with all records but dead letters. */
  limitTo(bytes: number): Promise<void>;
  /** Resolves once the batch would survive a power cut, to the totals of every lane that it names. */
  commit(batch: Batch): Promise<readonly LaneTotals[]>;
  /** The rows of a lane that follow `after`, or its first rows. */
  page(lane: LaneKey, after: Position | undefined, limits: PageLimits): Promise<Page>;
  /** The tuple of one row. */
  tuple(key: TupleKey): Promise<Uint8Array | undefined>;
  /** Up to `limit` rows, and up to `EXPIRY_BYTES`, whose `expiresAt` is at or before `now`, earliest first. */
  expired(now: number, limit: number): Promise<readonly ExpiredRow[]>;
  /** Every lane that holds a row, and the highest rank of any row that is or was in the store, or 0. */
  survey(): Promise<{ readonly lanes: readonly LaneTotals[]; readonly highestRank: number }>;
  /** A whole table, in order of key. */
  records(table: string): Promise<readonly StoredRecord[]>;
  record(table: string, key: string): Promise<Uint8Array | undefined>;
  /** Finishes what was accepted, then lets go of the files. */
  close(): Promise<void>;
}

/** A whole store as one file, as it was at one moment. */
export interface Snapshot {
  readonly bytes: number;
  /** Read it to its end, or destroy it: until then there can be no other. */
  readonly content: Readable;
}

export interface SnapshotSource {
  /** Holds every commit that was asked for before this call. Later ones go on meanwhile. */
  snapshot(): Promise<Snapshot>;
}

/** From this share of its limit on, a store's `bytes` decide who gets in, and so must be exact. */
export const NEARLY_FULL = 0.8;

const AT_LIMIT = "The mediator's store has reached its limit";

/** Whether a store's failure, or its lack of room, is its disk's and not that of `limits.storeBytes`. */
export function isDiskFull(error: EsperantoError | undefined): boolean {
  return error?.code === 'resource_exhausted' && !error.message.startsWith(AT_LIMIT);
}

/** Why a store that holds `bytes` takes no more tuples, if `limits.storeBytes` is the reason. */
export function lackOfRoomAt(bytes: number, mostBytes: number): EsperantoError | undefined {
  if (bytes < mostBytes) return undefined;
  return new EsperantoError(
    'resource_exhausted',
    `${AT_LIMIT} of ${mostBytes} bytes. Retry once its backlog has drained, or raise its limits.storeBytes.`,
  );
}
