import { platform } from '#platform';
import { create, type DescMessage, fromBinary, type MessageShape, toBinary } from '@bufbuild/protobuf';
import { ByteReader, MalformedError } from '../base/bytes.js';
import {
  type EventHeader,
  EventHeaderSchema,
  type Keys,
  KeysSchema,
  type Position,
  PositionSchema,
} from './gen/pdu_pb.js';

// Elvin's keys. The side that owns a key presents the secret and the other side its SHA-256; a mediator hashes the
// secrets as they arrive, so only hashes are stored, compared and passed on.

export const MOST_KEYS = 64;

export function sha256(bytes: Uint8Array): Uint8Array {
  return platform.crypto.sha256([bytes]);
}

/** Hashes the secrets of the side that presented the keys. */
export function hashSecrets(keys: Keys | undefined, side: 'producer' | 'consumer'): Keys | undefined {
  return (
    keys && {
      ...keys,
      keys: keys.keys.map((key) => ({ ...key, [side]: key[side].length === 0 ? key[side] : sha256(key[side]) })),
    }
  );
}

/** Whether an event may go to a subscription: they share a key, or neither insists on one. Both are hashed. */
export function keysAgree(producer: Keys | undefined, consumer: Keys | undefined): boolean {
  if ((producer?.allowInsecure ?? true) && (consumer?.allowInsecure ?? true)) return true;
  return (producer?.keys ?? []).some((ours) =>
    consumer?.keys.some(
      (theirs) => platform.isEqual(ours.producer, theirs.producer) && platform.isEqual(ours.consumer, theirs.consumer),
    ),
  );
}

/** Leaves room to count on from any number that a peer may claim. */
export const HIGHEST_COUNT = 2 ** 52;
export const MOST_POSITIONS = 1024;
export const LONGEST_RETAIN_KEY = 1024;

const TAG = {
  past: (1 << 3) | 2,
  origin: (2 << 3) | 2,
  resent: 3 << 3,
  keys: (4 << 3) | 2,
  retain: (5 << 3) | 2,
  retainedId: (6 << 3) | 2,
} as const;
const POSITION_TAG = { domain: (1 << 3) | 2, count: (2 << 3) | 1 } as const;
const NO_POSITION: Position = create(PositionSchema);

export const NO_HEADER: EventHeader = create(EventHeaderSchema);

export function encodeEventHeader(header: EventHeader): Uint8Array {
  return toBinary(EventHeaderSchema, header);
}

export function decodeEventHeader(bytes: Uint8Array): EventHeader {
  const header = readKnownFields(bytes) ?? parse(EventHeaderSchema, bytes);
  const { past, origin, keys, retain, sentTo } = header;
  const isSound =
    past.length <= MOST_POSITIONS &&
    sentTo.length <= MOST_POSITIONS &&
    past.every(({ count }) => isCount(count)) &&
    isCount(origin?.count ?? 0) &&
    (keys?.keys.length ?? 0) <= MOST_KEYS &&
    retain.length <= LONGEST_RETAIN_KEY;
  if (isSound) return header;
  throw new MalformedError("an event's header is out of bounds");
}

/**
 * By hand, because every subscriber does this for every event. Gives up at a rare field, or one of a later version,
 * which the generated codec keeps for when the header is written again.
 */
function readKnownFields(bytes: Uint8Array): EventHeader | undefined {
  const header: EventHeader = {
    $typeName: NO_HEADER.$typeName,
    past: [],
    origin: undefined,
    resent: false,
    keys: undefined,
    retain: '',
    retainedId: '',
    retainedVersion: 0,
    clears: false,
    sentTo: [],
  };
  for (const reader = new ByteReader(bytes); !reader.done;) {
    const tag = reader.varint();
    if (tag === TAG.past || tag === TAG.origin) {
      const position = readPosition(reader);
      if (position === undefined) return undefined;
      if (tag === TAG.past) header.past.push(position);
      else header.origin = position;
    } else if (tag === TAG.resent) header.resent = reader.varint() !== 0;
    else if (tag === TAG.keys) header.keys = parse(KeysSchema, reader.bytes());
    else if (tag === TAG.retain) header.retain = reader.string();
    else if (tag === TAG.retainedId) header.retainedId = reader.string();
    else return undefined;
  }
  return header;
}

function readPosition(reader: ByteReader): Position | undefined {
  const position = { $typeName: NO_POSITION.$typeName, domain: '', count: 0 };
  const end = reader.enter();
  while (reader.position < end) {
    const tag = reader.varint();
    if (tag === POSITION_TAG.domain) position.domain = reader.string();
    else if (tag === POSITION_TAG.count) position.count = reader.double();
    else return undefined;
  }
  if (reader.position > end) throw new MalformedError("a position in an event's header is cut short");
  return position;
}

function parse<Schema extends DescMessage>(schema: Schema, bytes: Uint8Array): MessageShape<Schema> {
  try {
    return fromBinary(schema, bytes);
  } catch {
    throw new MalformedError("an event's header does not parse");
  }
}

export function isCount(value: number): boolean {
  return Number.isInteger(value) && value >= 0 && value < HIGHEST_COUNT;
}
