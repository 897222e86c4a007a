import { ByteReader, ByteWriter } from '../../shared/base/bytes.js';
import type {
  Batch,
  ExpiredRow,
  LaneKey,
  LaneTotals,
  PageLimits,
  Position,
  RecordChange,
  StoredRecord,
  TupleKey,
  TupleRow,
} from './store.js';

/**
 * A batch in a buffer of its own, which moves between threads without a copy. Posting the rows themselves would
 * clone, for every tuple, the whole slab that it is a slice of.
 */
export type PackedBatch = Uint8Array<ArrayBuffer>;

export type Request =
  | { readonly kind: 'open'; readonly path: string }
  | { readonly kind: 'limit'; readonly bytes: number }
  | { readonly kind: 'commit'; readonly batch: PackedBatch }
  | { readonly kind: 'page'; readonly lane: LaneKey; readonly after: Position | undefined; readonly limits: PageLimits }
  | { readonly kind: 'tuple'; readonly key: TupleKey }
  | { readonly kind: 'expired'; readonly now: number; readonly limit: number }
  | { readonly kind: 'survey' }
  | { readonly kind: 'records'; readonly table: string }
  | { readonly kind: 'record'; readonly table: string; readonly key: string }
  | { readonly kind: 'beginSnapshot' }
  | { readonly kind: 'readSnapshot' }
  | { readonly kind: 'endSnapshot' }
  | { readonly kind: 'close' };

export interface Results {
  open: undefined;
  limit: undefined;
  commit: readonly LaneTotals[];
  /** The rows are the puts of the batch. */
  page: { readonly rows: PackedBatch; readonly last: boolean };
  tuple: Uint8Array | undefined;
  expired: readonly ExpiredRow[];
  survey: { readonly lanes: readonly LaneTotals[]; readonly highestRank: number };
  records: readonly StoredRecord[];
  record: Uint8Array | undefined;
  /** Its size in bytes. */
  beginSnapshot: number;
  /** The next piece, which is empty at the end. */
  readSnapshot: Uint8Array;
  endSnapshot: undefined;
  close: undefined;
}

/** The worker answers every request, in order. */
export type Answer<Result> = ({ readonly result: Result } | { readonly code: string; readonly message: string }) & {
  /** Why the store now takes no tuples. */
  readonly lackOfRoom?: string | undefined;
  readonly heldBytes?: number;
};

const writer = new ByteWriter();
/** From this size on, bytes are copied only into the batch. All devices wait while that is made. */
const LARGE_BYTES = 16 * 1024;

export function packBatch({ deletes, puts, records }: Batch): PackedBatch {
  let previous: LaneKey | undefined;
  const writeKey = (key: TupleKey): void => {
    if (key.mailbox === previous?.mailbox && key.lane === previous.lane) writer.byte(0);
    else writer.byte(1).string(key.mailbox).string(key.lane);
    previous = key;
    writer.string(key.id);
  };
  const parts: Uint8Array[] = [];
  const writeBytes = (bytes: Uint8Array): void => {
    if (writer.length + bytes.length < LARGE_BYTES) writer.bytes(bytes);
    else parts.push(writer.varint(bytes.length).finish(), bytes);
  };
  writer.discard();
  writer.varint(deletes.length).varint(puts.length).varint(records.length);
  for (const key of deletes) writeKey(key);
  for (const row of puts) {
    writeKey(row);
    writer.double(row.rank).double(row.revision).double(row.expiresAt);
    writeBytes(row.tuple);
    writeBytes(row.note);
  }
  for (const { table, key, value } of records) {
    writer.string(table).string(key);
    writer.byte(Number(value !== undefined));
    if (value !== undefined) writeBytes(value);
  }
  parts.push(writer.finish());
  // `Buffer.concat` may give a part of Node's pool, which cannot be moved.
  const packed = new Uint8Array(parts.reduce((sum, { length }) => sum + length, 0));
  let at = 0;
  for (const part of parts) {
    packed.set(part, at);
    at += part.length;
  }
  return packed;
}

export function unpackBatch(packed: PackedBatch): Batch {
  const reader = new ByteReader(packed);
  let [mailbox, lane] = ['', ''];
  const readId = (): string => {
    if (reader.byte() === 1) [mailbox, lane] = [reader.string(), reader.string()];
    return reader.string();
  };
  const readKey = (): TupleKey => {
    const id = readId();
    return { mailbox, lane, id };
  };
  const readRow = (): TupleRow => ({
    id: readId(),
    mailbox,
    lane,
    rank: reader.double(),
    revision: reader.double(),
    expiresAt: reader.double(),
    tuple: reader.bytes(),
    note: reader.bytes(),
  });
  const readRecord = (): RecordChange => ({
    table: reader.string(),
    key: reader.string(),
    value: reader.byte() === 1 ? reader.bytes() : undefined,
  });
  const [deletes, puts, records] = [reader.varint(), reader.varint(), reader.varint()];
  return {
    deletes: Array.from({ length: deletes }, readKey),
    puts: Array.from({ length: puts }, readRow),
    records: Array.from({ length: records }, readRecord),
  };
}
