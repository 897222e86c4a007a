import { createCipheriv, createDecipheriv, getCiphers } from 'node:crypto';
import { createRequire } from 'node:module';
import { free } from '../base/bytes.js';

// ChaCha20-Poly1305 (RFC 8439) from two libraries, which give the same bytes. A call into libsodium costs a third of
// one into OpenSSL, but OpenSSL takes less time for each byte.

type Bytes = Uint8Array;

interface Sodium {
  crypto_aead_chacha20poly1305_ietf_encrypt(
    to: Bytes,
    from: Bytes,
    ad: null,
    nsec: null,
    nonce: Bytes,
    key: Bytes,
  ): number;
  crypto_aead_chacha20poly1305_ietf_decrypt(
    to: Bytes,
    nsec: null,
    from: Bytes,
    ad: null,
    nonce: Bytes,
    key: Bytes,
  ): number;
}

const require: (name: 'sodium-native') => Sodium = createRequire(import.meta.url);
const sodium = require('sodium-native');

export const TAG_BYTES = 16;
const ALGORITHM = 'chacha20-poly1305';
const OPTIONS = { authTagLength: TAG_BYTES } as const;
/** Some builds of Node, such as Electron's, lack the algorithm. */
const OPENSSL_FROM_BYTES = getCiphers().includes(ALGORITHM) ? 16 * 1024 : Infinity;

/** `sealed` must be `TAG_BYTES` longer than `plain`. */
export function encrypt(sealed: Bytes, plain: Bytes, nonce: Bytes, key: Bytes): void {
  if (plain.length < OPENSSL_FROM_BYTES) {
    return void sodium.crypto_aead_chacha20poly1305_ietf_encrypt(sealed, plain, null, null, nonce, key);
  }
  const cipher = createCipheriv(ALGORITHM, key, nonce, OPTIONS);
  move(cipher.update(plain), sealed);
  cipher.final();
  sealed.set(cipher.getAuthTag(), plain.length);
}

/** Works in place. Returns nothing if `sealed` is not authentic. */
export function decrypt(sealed: Buffer, nonce: Bytes, key: Bytes): Buffer | undefined {
  const text = sealed.subarray(0, sealed.length - TAG_BYTES);
  try {
    if (text.length < OPENSSL_FROM_BYTES) {
      sodium.crypto_aead_chacha20poly1305_ietf_decrypt(text, null, sealed, null, nonce, key);
      return text;
    }
    const decipher = createDecipheriv(ALGORITHM, key, nonce, OPTIONS).setAuthTag(sealed.subarray(text.length));
    move(decipher.update(text), text);
    decipher.final();
    return text;
  } catch {
    return undefined;
  }
}

/** Node cannot be told where to put OpenSSL's output. */
function move(output: Buffer, to: Bytes): void {
  to.set(output);
  free(output);
}
