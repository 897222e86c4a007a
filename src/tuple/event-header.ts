import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { MalformedError } from '../platform/bytes.js';
import { type EventHeader, EventHeaderSchema } from './gen/pdu_pb.js';
import { MOST_KEYS } from './keys.js';

/** Leaves room to count on from any number that a peer may claim. */
const HIGHEST_COUNT = 2 ** 52;
const MOST_POSITIONS = 1024;
export const LONGEST_RETAIN_KEY = 1024;

export const NO_HEADER: EventHeader = create(EventHeaderSchema);

export function encodeEventHeader(header: EventHeader): Uint8Array {
  return toBinary(EventHeaderSchema, header);
}

export function decodeEventHeader(bytes: Uint8Array): EventHeader {
  let header: EventHeader;
  try {
    header = fromBinary(EventHeaderSchema, bytes);
  } catch {
    throw new MalformedError("an event's header does not parse");
  }
  const { past, origin, keys, retain } = header;
  const isSound =
    past.length <= MOST_POSITIONS &&
    past.every(({ count }) => isCount(count)) &&
    isCount(origin?.count ?? 0) &&
    (keys?.keys.length ?? 0) <= MOST_KEYS &&
    retain.length <= LONGEST_RETAIN_KEY;
  if (isSound) return header;
  throw new MalformedError("an event's header is out of bounds");
}

export function isCount(value: number): boolean {
  return Number.isInteger(value) && value >= 0 && value < HIGHEST_COUNT;
}
