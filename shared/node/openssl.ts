// ChaCha20-Poly1305 from Node's own OpenSSL, which Node exports for addons. Through `node:crypto` each packet would
// cost two objects and a copy, which take several times as long as encrypting 1,200 bytes.
import { TAG_BYTES } from '../base/platform.js';
import { Foreign, type Libraries } from './ffi.js';

const [DECRYPT, ENCRYPT] = [0, 1];
const EVP_CTRL_AEAD = { getTag: 0x10, setTag: 0x11 } as const;
const ZEROS = new Uint8Array(32);

type Bytes = Uint8Array;

export interface Aead {
  readonly encrypt: (sealed: Bytes, plain: Bytes, nonce: Bytes, key: Bytes) => void;
  /** Works in place. */
  readonly decrypt: (sealed: Bytes, nonce: Bytes, key: Bytes) => Bytes | undefined;
}

function declare(c: Libraries): Aead {
  const init = c.func('int EVP_CipherInit_ex(void *context, void *cipher, void *engine, void *key, void *iv, int way)');
  const update = c.func('int EVP_CipherUpdate(void *context, void *to, void *written, void *from, int length)');
  const final = c.func('int EVP_CipherFinal_ex(void *context, void *to, void *written)');
  const control = c.func('int EVP_CIPHER_CTX_ctrl(void *context, int command, int length, void *bytes)');
  const clearErrors = c.func('void ERR_clear_error()');
  const cipher = c.func<bigint | null>('void *EVP_chacha20_poly1305()')();
  const context = c.func<bigint | null>('void *EVP_CIPHER_CTX_new()')();
  if (context === null || init(context, cipher, null, ZEROS, ZEROS, ENCRYPT) !== 1) {
    clearErrors();
    throw new Error('OpenSSL refuses the cipher, as it does in FIPS mode.');
  }
  const [written, tag] = [new Int32Array(1), Buffer.allocUnsafeSlow(TAG_BYTES)];
  const settled = Promise.resolve();
  let holdsKey = false;
  const eraseKey = (): void => {
    holdsKey = false;
    init(context, null, null, ZEROS, ZEROS, ENCRYPT);
  };
  /** The context keeps a copy of the key, which must not outlast the caller's. */
  const start = (key: Bytes, nonce: Bytes, way: number): boolean => {
    if (!holdsKey) void settled.then(eraseKey);
    holdsKey = true;
    return init(context, null, null, key, nonce, way) === 1;
  };
  return {
    encrypt(sealed, plain, nonce, key) {
      // C checks no bounds.
      const isSealed =
        sealed.length === plain.length + TAG_BYTES &&
        start(key, nonce, ENCRYPT) &&
        update(context, sealed, written, plain, plain.length) === 1 &&
        final(context, tag, written) === 1 &&
        control(context, EVP_CTRL_AEAD.getTag, TAG_BYTES, tag) === 1;
      if (!isSealed) throw new Error('OpenSSL could not encrypt a packet.');
      sealed.set(tag, plain.length);
    },
    decrypt(sealed, nonce, key) {
      const length = sealed.length - TAG_BYTES;
      if (length < 0) return undefined;
      for (let index = 0; index < TAG_BYTES; index++) tag[index] = sealed[length + index] ?? 0;
      const isAuthentic =
        start(key, nonce, DECRYPT) &&
        control(context, EVP_CTRL_AEAD.setTag, TAG_BYTES, tag) === 1 &&
        update(context, sealed, written, sealed, length) === 1 &&
        final(context, tag, written) === 1;
      if (isAuthentic) return sealed.subarray(0, length);
      // Node's TLS would take what is left in the queue of errors for its own.
      return void clearErrors();
    },
  };
}

export const openSsl = new Foreign(declare);
