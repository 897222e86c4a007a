import type { Batch, LaneKey, TupleKey, TupleRow } from '../store.js';

const BYTEA = 17;
const ARRAY_HEADER_BYTES = 20;

/** A batch as the arguments of `commit_batch`. It shares no memory with the rows, so it can be sent again. */
export interface PackedBatch {
  readonly lanes: readonly LaneKey[];
  readonly values: readonly unknown[];
  readonly bytes: number;
}

interface LaneChanges extends LaneKey {
  readonly deletes: TupleKey[];
  readonly puts: TupleRow[];
}

export function packBatch(batch: Batch): PackedBatch {
  const byLane = new Map<string, LaneChanges>();
  const changesOf = ({ mailbox, lane }: LaneKey): LaneChanges => {
    const key = `${mailbox.length} ${mailbox}${lane}`;
    const changes = byLane.get(key) ?? { mailbox, lane, deletes: [], puts: [] };
    byLane.set(key, changes);
    return changes;
  };
  for (const key of batch.deletes) changesOf(key).deletes.push(key);
  for (const row of batch.puts) changesOf(row).puts.push(row);

  const lanes = [...byLane.values()];
  const puts = lanes.flatMap((changes) => changes.puts);
  let [deleteEnd, putEnd] = [0, 0];
  const values = [
    byteaArray(lanes.map(({ mailbox }) => mailbox)),
    byteaArray(lanes.map(({ lane }) => lane)),
    numberArray(lanes.map((changes) => (deleteEnd += changes.deletes.length))),
    numberArray(lanes.map((changes) => (putEnd += changes.puts.length))),
    byteaArray(lanes.flatMap(({ deletes }) => deletes.map(({ id }) => id))),
    byteaArray(puts.map(({ id }) => id)),
    numberArray(puts.map(({ rank }) => rank)),
    numberArray(puts.map(({ revision }) => revision)),
    numberArray(puts.map(({ expiresAt }) => expiresAt)),
    byteaArray(puts.map(({ note }) => note)),
    byteaArray(puts.map(({ tuple }) => tuple)),
    byteaArray(batch.records.map(({ table }) => table)),
    byteaArray(batch.records.map(({ key }) => key)),
    byteaArray(batch.records.map(({ value }) => value)),
  ];
  return {
    lanes: lanes.map(({ mailbox, lane }) => ({ mailbox, lane })),
    values,
    bytes: values.reduce((sum, { length }) => sum + length, 0),
  };
}

function numberArray(numbers: readonly number[]): string {
  return `{${numbers.join()}}`;
}

/** In PostgreSQL's binary form. The client would send an array as one string of hexadecimal digits, twice the size. */
function byteaArray(items: readonly (string | Uint8Array | undefined)[]): Buffer {
  const size = items.reduce((sum, item) => sum + 4 + Buffer.byteLength(item ?? ''), ARRAY_HEADER_BYTES);
  const array = Buffer.allocUnsafe(size);
  const [dimensions, hasNull, firstIndex] = [1, Number(items.includes(undefined)), 1];
  let at = 0;
  for (const field of [dimensions, hasNull, BYTEA, items.length, firstIndex]) at = array.writeInt32BE(field, at);
  for (const item of items) {
    at = array.writeInt32BE(item === undefined ? -1 : Buffer.byteLength(item), at);
    if (typeof item === 'string') array.write(item, at);
    else if (item !== undefined) array.set(item, at);
    at += Buffer.byteLength(item ?? '');
  }
  return array;
}
