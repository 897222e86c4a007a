// What noise-handshake asks of libsodium, under libsodium's names. The build puts this in the place of the addon.
import { chacha20poly1305 } from '@noble/ciphers/chacha.js';
import { blake2b } from '@noble/hashes/blake2.js';

type Bytes = Uint8Array;

export const crypto_aead_chacha20poly1305_ietf_NPUBBYTES = 12;
export const crypto_aead_chacha20poly1305_ietf_ABYTES = 16;

export function crypto_aead_chacha20poly1305_ietf_encrypt(
  to: Bytes,
  from: Bytes,
  ad: Bytes,
  _nsec: null,
  nonce: Bytes,
  key: Bytes,
): void {
  chacha20poly1305(key, nonce, ad).encrypt(from, to);
}

export function crypto_aead_chacha20poly1305_ietf_decrypt(
  to: Bytes,
  _nsec: null,
  from: Bytes,
  ad: Bytes,
  nonce: Bytes,
  key: Bytes,
): void {
  chacha20poly1305(key, nonce, ad).decrypt(from, to);
}

export function crypto_generichash_batch(to: Bytes, parts: readonly Bytes[]): void {
  to.set(parts.reduce((hash, part) => hash.update(part), blake2b.create({ dkLen: to.length })).digest());
}

export function crypto_generichash(to: Bytes, from: Bytes): void {
  crypto_generichash_batch(to, [from]);
}

export function sodium_memzero(bytes: Bytes): void {
  bytes.fill(0);
}
