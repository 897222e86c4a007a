import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { StreamRecordSchema } from './gen/records_pb.js';
import type { StoreClock } from './store-clock.js';
import type { StreamState } from './stream-order.js';

export function encodeStreamState(state: StreamState | undefined, time: StoreClock): Uint8Array | undefined {
  if (state === undefined) return undefined;
  const record = { mark: state.mark, open: [...state.open], expiresAt: time.toStoreTime(state.expiresAtMs) };
  return toBinary(StreamRecordSchema, create(StreamRecordSchema, record));
}

export function decodeStreamState(bytes: Uint8Array, time: StoreClock): StreamState {
  const { mark, open, expiresAt } = fromBinary(StreamRecordSchema, bytes);
  return { mark, open, expiresAtMs: time.fromStoreTimeAtLatest(expiresAt) };
}
