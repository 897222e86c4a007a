import { createHash } from 'node:crypto';
import type { Keys } from './gen/pdu_pb.js';

// Elvin's keys. The side that owns a key presents the secret and the other side its SHA-256; a mediator hashes the
// secrets as they arrive, so only hashes are stored, compared and passed on.

export const MOST_KEYS = 64;

export function sha256(bytes: Uint8Array): Uint8Array {
  return createHash('sha256').update(bytes).digest();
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
  const isSame = (a: Uint8Array, b: Uint8Array): boolean => Buffer.compare(a, b) === 0;
  return (producer?.keys ?? []).some((ours) =>
    consumer?.keys.some((theirs) => isSame(ours.producer, theirs.producer) && isSame(ours.consumer, theirs.consumer)),
  );
}
