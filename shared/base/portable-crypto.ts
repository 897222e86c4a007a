// Cryptography in plain JavaScript, for browsers and for machines where the native addon does not load.
import { chacha20poly1305 } from '@noble/ciphers/chacha.js';
import { equalBytes } from '@noble/ciphers/utils.js';
import { ed25519, x25519 } from '@noble/curves/ed25519.js';
import { hmac } from '@noble/hashes/hmac.js';
import { sha256 } from '@noble/hashes/sha2.js';
import Noise from 'noise-handshake';
import { type Crypto, type KeyPair, TAG_BYTES } from './platform.js';

const encoder = new TextEncoder();
const bytesOf = (part: string | Uint8Array): Uint8Array => (typeof part === 'string' ? encoder.encode(part) : part);

const CURVE = {
  ALG: '25519',
  PKLEN: 32,
  dh: (publicKey: Uint8Array, { secretKey }: KeyPair) => x25519.getSharedSecret(secretKey, publicKey),
};

export const portableCrypto: Crypto = {
  sha256: (parts) => parts.reduce((hash, part) => hash.update(bytesOf(part)), sha256.create()).digest(),
  startSha256: () => sha256.create(),
  hmacSha256: (key, text) => hmac(sha256, key, bytesOf(text)),
  isSameSecret: equalBytes,
  implementation: 'javascript',
  encrypt(sealed, plain, nonce, key) {
    chacha20poly1305(key, nonce).encrypt(plain, sealed);
  },
  decrypt(sealed, nonce, key) {
    try {
      return chacha20poly1305(key, nonce).decrypt(sealed, sealed.subarray(0, sealed.length - TAG_BYTES));
    } catch {
      return undefined;
    }
  },
  keyPairOf: (secretKey) => ({ publicKey: x25519.getPublicKey(secretKey), secretKey: Uint8Array.from(secretKey) }),
  startNoise(isInitiator, prologue, keys, ephemeralKeys) {
    const noise = new Noise('XX', isInitiator, keys, { curve: { ...CURVE, generateKeyPair: ephemeralKeys } });
    noise.initialise(prologue);
    return noise;
  },
  expandSigningKey: (seed) => ({
    publicKey: ed25519.getPublicKey(seed),
    noiseSecretKey: ed25519.utils.toMontgomerySecret(seed),
  }),
  noisePublicKeyOf(publicKey) {
    // libsodium refuses these keys too, and the two must agree on who is a member.
    const point = ed25519.Point.fromBytes(publicKey);
    if (point.isSmallOrder() || !point.isTorsionFree()) throw new RangeError('The key is of small or mixed order.');
    return ed25519.utils.toMontgomery(publicKey);
  },
  isSignedBy: (publicKey, message, signature) => ed25519.verify(signature, message, publicKey, { zip215: false }),
};
