import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { StreamRecordSchema } from './gen/records_pb.js';
import type { StoreClock } from './store-clock.js';
import type { StreamState } from './stream-order.js';

export function encodeStreamState(state: StreamState | undefined, time: StoreClock): Uint8Array | undefined {
  if (state === undefined) return undefined;
  const { mark, open, unhandled, expiresAtMs } = state;
  const record = { mark, open: [...open], unhandled: [...unhandled], expiresAt: time.toStoreTime(expiresAtMs) };
  return toBinary(StreamRecordSchema, create(StreamRecordSchema, record));
}

export function decodeStreamState(bytes: Uint8Array, time: StoreClock): StreamState {
  const { mark, open, unhandled, expiresAt } = fromBinary(StreamRecordSchema, bytes);
  return { mark, open, unhandled, expiresAtMs: time.fromStoreTimeAtLatest(expiresAt) };
}
