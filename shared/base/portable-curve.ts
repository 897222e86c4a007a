// Curve25519 from noble's smallest parts. The ready-made `ed25519` and `x25519` of @noble/curves bring along arithmetic
// for any curve, which costs a page 5 KB more.
import { pow } from '@noble/curves/abstract/modular.js';
import { montgomery } from '@noble/curves/abstract/montgomery.js';
import { numberToBytesLE } from '@noble/curves/utils.js';
import { etc, hashes, Point, utils, verify } from '@noble/ed25519';
import { sha512 } from '@noble/hashes/sha2.js';
import { KEY_BYTES } from './platform.js';

hashes.sha512 = sha512;
const { p } = Point.CURVE();

/** With the parameters of RFC 7748, section 5. */
export const x25519 = montgomery({
  P: p,
  type: 'x25519',
  powPminus2: (x) => pow(x, p - 2n, p),
  adjustScalarBytes: (bytes) => bytes.map((byte, at) => (at === 0 ? byte & 248 : at === 31 ? (byte & 127) | 64 : byte)),
});

export function expandSigningKey(seed: Uint8Array): { publicKey: Uint8Array; noiseSecretKey: Uint8Array } {
  const { pointBytes, head } = utils.getExtendedPublicKey(seed);
  return { publicKey: pointBytes, noiseSecretKey: head };
}

/** By the map of RFC 7748, section 4.1. */
export function noisePublicKeyOf(publicKey: Uint8Array): Uint8Array {
  const point = Point.fromBytes(publicKey);
  // libsodium refuses these keys too, and the two must agree on who is a member.
  if (point.isSmallOrder() || !point.isTorsionFree()) throw new RangeError('The key is of small or mixed order.');
  const { y } = point.toAffine();
  return numberToBytesLE(etc.mod((1n + y) * etc.invert(etc.mod(1n - y, p), p), p), KEY_BYTES);
}

export function isSignedBy(publicKey: Uint8Array, message: Uint8Array, signature: Uint8Array): boolean {
  return verify(signature, message, publicKey, { zip215: false });
}
