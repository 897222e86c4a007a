import { platform } from '#platform';
import { create } from '@bufbuild/protobuf';
import { invalid, quote } from '../../../shared/base/errors.js';
import { checkOptionNames } from '../../../shared/base/spelling.js';
import { MOST_KEYS, sha256 } from '../../../shared/protocol/event-header.js';
import { type Keys, KeysSchema } from '../../../shared/protocol/gen/pdu_pb.js';
import { NO_BYTES } from '../../../shared/protocol/tuple.js';

const LONGEST_SECRET = 1024;
const PUBLIC_KEY = /^sha256:([0-9a-f]{64})$/;

/**
 * One of Elvin's keys: a producer key, a consumer key, or with both a dual key. Each side gives the secret of its own
 * part, and the `publicKey` of the other's.
 */
export interface EventKey {
  producer?: string | Uint8Array;
  consumer?: string | Uint8Array;
}

export interface KeyOptions {
  /** An event and a subscription that have keys match only if they share one. */
  keys?: readonly EventKey[];
  /** With keys, also match those who insist on none. */
  allowInsecure?: boolean;
}

export const KEY_OPTIONS = ['keys', 'allowInsecure'];

/** What the owner of a secret gives the other side: `sha256:` and the secret's hash. */
export function publicKey(secret: string | Uint8Array): string {
  return `sha256:${platform.toText(sha256(secretOf(secret, 'The secret')), 'hex')}`;
}

export function checkKeys(
  { keys, allowInsecure = false }: KeyOptions,
  side: 'producer' | 'consumer',
): Keys | undefined {
  if (typeof allowInsecure !== 'boolean')
    throw invalid(`allowInsecure is ${quote(allowInsecure)}. Give true or false.`);
  if (keys === undefined) return undefined;
  if (!Array.isArray(keys) || keys.length === 0 || keys.length > MOST_KEYS) {
    throw invalid(`keys must be an array of 1 to ${MOST_KEYS} keys, like [{ ${side}: secret }].`);
  }
  const checked = keys.map((key: EventKey) => {
    if (typeof key !== 'object') throw invalid(`A key is an object like { ${side}: secret }.`);
    checkOptionNames(key, ['producer', 'consumer'], 'A key');
    if (key.producer === undefined && key.consumer === undefined)
      throw invalid('A key is empty. Give it a producer part, a consumer part or both.');
    const partOf = (name: typeof side): Uint8Array => {
      const value = key[name];
      return value === undefined
        ? NO_BYTES
        : name === side
          ? secretOf(value, `The ${name} key`)
          : hashOf(value, name, side);
    };
    return { producer: partOf('producer'), consumer: partOf('consumer') };
  });
  return create(KeysSchema, { keys: checked, allowInsecure });
}

/** These errors never show the value, which may be a secret. */
function secretOf(value: unknown, what: string): Uint8Array {
  if (typeof value === 'string' && PUBLIC_KEY.test(value))
    throw invalid(`${what} is a public key, but its owner has to give the secret itself.`);
  const bytes = typeof value === 'string' ? platform.fromText(value, 'utf8') : value;
  if (bytes instanceof Uint8Array && bytes.length > 0 && bytes.length <= LONGEST_SECRET) return new Uint8Array(bytes);
  throw invalid(`${what} must be text or bytes, 1 to ${LONGEST_SECRET} bytes long.`);
}

function hashOf(value: unknown, name: string, side: string): Uint8Array {
  const [, hex] = (typeof value === 'string' ? PUBLIC_KEY.exec(value.trim()) : null) ?? [];
  if (hex !== undefined) return platform.fromText(hex, 'hex');
  throw invalid(
    `A ${side} is not meant to have the ${name}'s secret. Give what publicKey(secret) returns, which starts with "sha256:".`,
  );
}
