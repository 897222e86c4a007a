import { platform } from '#platform';
import { ByteReader, ByteWriter, MalformedError } from '../base/bytes.js';
import { EsperantoError, invalid, quote } from '../base/errors.js';
import { NO_BYTES } from './tuple.js';

/** Text that travels beside a call's arguments, such as a trace context or a tenant. */
export type Metadata = Readonly<Record<string, string>>;

const MOST_ENTRIES = 64;
/** Twice the largest baggage that W3C asks a system to carry. */
const MOST_BYTES = 16 * 1024;
const KEY = /^[A-Za-z0-9][\w.-]{0,127}$/;
const NO_METADATA: Metadata = Object.freeze({});
const TAG = { entry: (1 << 3) | 2, key: (1 << 3) | 2, value: (2 << 3) | 2 } as const;

const writer = new ByteWriter();

/** Checks what a user gave, and returns `message Metadata` of idl/pdu.proto. Errors never show a value: it may be a token. */
export function encodeMetadata(metadata: unknown): Uint8Array {
  if (metadata === undefined) return NO_BYTES;
  // A Map or Headers has no entries of its own, and would travel as nothing.
  if (typeof metadata !== 'object' || metadata === null || Symbol.iterator in metadata || metadata instanceof Promise) {
    throw invalid("metadata must be a plain object of texts, like { tenant: 'acme' }.");
  }
  const entries = Object.entries(metadata).flatMap(([key, value]) =>
    value === undefined ? [] : [checkEntry(key, value)],
  );
  const bytes = entries.reduce((sum, [key, value]) => sum + key.length + platform.utf8Length(value), 0);
  if (entries.length > MOST_ENTRIES || bytes > MOST_BYTES) {
    throw new EsperantoError(
      'resource_exhausted',
      `The metadata has ${entries.length} entries of ${bytes} bytes, and the limits are ${MOST_ENTRIES} and ${MOST_BYTES}. Send the rest as arguments.`,
    );
  }
  for (const [key, value] of entries) {
    const begun = writer.byte(TAG.entry).begin();
    writer.byte(TAG.key).string(key).byte(TAG.value).string(value).end(begun);
  }
  // It may wait in the outbox for long, and should not keep the writer's slab.
  return new Uint8Array(writer.finish());
}

function checkEntry(key: string, value: unknown): [string, string] {
  if (!KEY.test(key)) {
    throw invalid(
      `The metadata key ${quote(key)} will not do. Use 1 to 128 ASCII letters, digits, ".", "_" and "-", starting with a letter or digit.`,
    );
  }
  if (typeof value === 'string' && value.isWellFormed()) return [key, value];
  const flaw = typeof value === 'string' ? 'has half a surrogate pair' : `is of type ${typeof value}`;
  throw invalid(`The value of the metadata key ${quote(key)} ${flaw}. Give a text.`);
}

/** Mediators do not look inside, so anything may arrive. What does not parse counts as none. */
export function decodeMetadata(bytes: Uint8Array): Metadata {
  if (bytes.length === 0) return NO_METADATA;
  const entries: [string, string][] = [];
  try {
    for (const reader = new ByteReader(bytes); !reader.done;) {
      const tag = reader.varint();
      if (tag === TAG.entry) entries.push(readEntry(new ByteReader(reader.bytes())));
      else reader.skip(tag);
    }
  } catch (error) {
    if (error instanceof MalformedError) return NO_METADATA;
    throw error;
  }
  return Object.freeze(Object.fromEntries(entries.filter(([key]) => KEY.test(key))));
}

function readEntry(reader: ByteReader): [string, string] {
  const entry: [string, string] = ['', ''];
  while (!reader.done) {
    const tag = reader.varint();
    if (tag === TAG.key) entry[0] = reader.string();
    else if (tag === TAG.value) entry[1] = reader.string();
    else reader.skip(tag);
  }
  return entry;
}
