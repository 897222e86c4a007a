// Node's adapters: its clock, its randomness, and what `#platform` stands for here.
import { Buffer, isUtf8 } from 'node:buffer';
import {
  createCipheriv,
  createDecipheriv,
  createHash,
  createHmac,
  getCiphers,
  randomBytes,
  timingSafeEqual,
} from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { createRequire } from 'node:module';
import { isIP } from 'node:net';
import { uptime } from 'node:os';
import { performance } from 'node:perf_hooks';
import { isAsyncFunction, isMap, isSet, isUint8Array } from 'node:util/types';
import { deflateRawSync, inflateRawSync } from 'node:zlib';
import type Noise from 'noise-handshake';
import type { Curve } from 'noise-handshake';
import type * as Re2 from 're2js';
import { type Clock, LONGEST_TIMEOUT_MS, type Timer } from '../base/clock.js';
import { type Ciphers, type Crypto, type Hashes, KEY_BYTES, type Platform, TAG_BYTES } from '../base/platform.js';
import type * as Portable from '../base/portable-crypto.js';
import type { Random } from '../base/random.js';
import { passedThrough } from './collector.js';
import { type Aead, openSsl } from './openssl.js';

/** Smaller disagreements between the clocks are slewing, or the coarseness of `uptime`. */
const JUMP_MS = 1_500;
/** Reading the wall clock doubles the cost of `now`. A suspend is noticed within this much running time. */
const SUSPEND_CHECK_MS = 0.1;

class SystemTimer implements Timer {
  #timeout: NodeJS.Timeout;

  constructor(delayMs: number, callback: () => void) {
    this.#timeout = this.#start(delayMs, callback);
  }

  cancel(): void {
    clearTimeout(this.#timeout);
  }

  #start(delayMs: number, callback: () => void): NodeJS.Timeout {
    return delayMs > LONGEST_TIMEOUT_MS
      ? this.#startInSteps(delayMs, callback)
      : setTimeout(callback, Math.max(0, Math.ceil(delayMs)));
  }

  #startInSteps(delayMs: number, callback: () => void): NodeJS.Timeout {
    return setTimeout(() => (this.#timeout = this.#start(delayMs - LONGEST_TIMEOUT_MS, callback)), LONGEST_TIMEOUT_MS);
  }
}

class SystemClock implements Clock {
  #suspendedMs = 0;
  #checkedAtMs = -Infinity;
  #wallAheadMs = Date.now() - performance.now();
  readonly #bootAheadMs = uptime() * 1000 - performance.now();

  now(): number {
    const runningMs = performance.now();
    if (runningMs - this.#checkedAtMs >= SUSPEND_CHECK_MS) this.#noticeSuspend(runningMs);
    return runningMs + this.#suspendedMs;
  }

  wall(): number {
    return Date.now();
  }

  after(delayMs: number, callback: () => void): Timer {
    return new SystemTimer(delayMs, callback);
  }

  soon(callback: () => void): void {
    setImmediate(callback);
  }

  /**
   * The monotonic clock stops during suspend, which would lengthen every lease. A jump of the wall clock is
   * the cheap hint; the uptime, too slow to read every time, tells a suspend from someone setting the date.
   */
  #noticeSuspend(runningMs: number): void {
    this.#checkedAtMs = runningMs;
    const wallAheadMs = Date.now() - runningMs;
    if (Math.abs(wallAheadMs - this.#wallAheadMs) <= JUMP_MS) return;
    this.#wallAheadMs = wallAheadMs;
    const suspendedMs = uptime() * 1000 - runningMs - this.#bootAheadMs;
    if (suspendedMs - this.#suspendedMs > JUMP_MS) this.#suspendedMs = suspendedMs;
  }
}

export const systemClock: Clock = new SystemClock();

export const systemRandom: Random = { bytes: (length) => randomBytes(length), fraction: () => Math.random() };

/** A `Buffer` over the same memory. */
export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

let nowhere: InstanceType<typeof MessageChannel>['port1'] | undefined;

/** V8 starts a full collection for every 64 MiB of buffers, and with bulk traffic those can cost more than encryption. */
function free({ buffer, byteLength }: Uint8Array): void {
  if (!(buffer instanceof ArrayBuffer) || buffer.byteLength !== byteLength) return;
  if (nowhere === undefined) {
    nowhere = new MessageChannel().port1;
    nowhere.close();
  }
  try {
    // A closed port takes what is transferred to it, and drops it. Node 20 has no `ArrayBuffer.prototype.transfer`.
    nowhere.postMessage(undefined, [buffer]);
  } catch {
    // Node does not let some memory be transferred. The collector will see to it.
  }
}

type Bytes = Uint8Array;

interface Sodium {
  crypto_aead_chacha20poly1305_ietf_encrypt(
    to: Bytes,
    from: Bytes,
    ad: null,
    nsec: null,
    nonce: Bytes,
    key: Bytes,
  ): void;
  crypto_aead_chacha20poly1305_ietf_decrypt(
    to: Bytes,
    nsec: null,
    from: Bytes,
    ad: null,
    nonce: Bytes,
    key: Bytes,
  ): void;
  crypto_sign_seed_keypair(publicKey: Bytes, secretKey: Bytes, seed: Bytes): void;
  crypto_sign_ed25519_pk_to_curve25519(to: Bytes, from: Bytes): void;
  crypto_sign_ed25519_sk_to_curve25519(to: Bytes, from: Bytes): void;
  crypto_sign_verify_detached(signature: Bytes, message: Bytes, publicKey: Bytes): boolean;
}

interface Libraries {
  re2js: typeof Re2;
  'sodium-native': Sodium;
  'noise-handshake': typeof Noise;
  'noise-handshake/dh': Curve;
  '#portable-crypto': typeof Portable;
}

/** Each is loaded when first used: most filters have no pattern, and the compiler makes no connection. */
const load: <Name extends keyof Libraries>(name: Name) => Libraries[Name] = createRequire(import.meta.url);

// ChaCha20-Poly1305 comes from two libraries, which give the same bytes. A call into libsodium costs a third of one
// into OpenSSL, but OpenSSL takes less time for each byte.
const ALGORITHM = 'chacha20-poly1305';
const OPTIONS = { authTagLength: TAG_BYTES } as const;
const OPENSSL_FROM_BYTES = 16 * 1024;
let hasAlgorithm: boolean | undefined;

/** Some builds of Node, such as Electron's, lack the algorithm. */
function isForOpenSsl(text: Bytes): boolean {
  return text.length >= OPENSSL_FROM_BYTES && (hasAlgorithm ??= getCiphers().includes(ALGORITHM));
}

/** Node cannot be told where to put OpenSSL's output. */
function move(output: Buffer, to: Bytes): void {
  to.set(output);
  free(output);
}

const hashes: Hashes = {
  sha256: (parts) => parts.reduce((hash, part) => hash.update(part), createHash('sha256')).digest(),
  startSha256: () => createHash('sha256'),
  hmacSha256: (key, text) => createHmac('sha256', key).update(text).digest(),
  isSameSecret: timingSafeEqual,
};

function loadNativeCiphers(): Ciphers {
  const [sodium, NativeNoise, curve] = [load('sodium-native'), load('noise-handshake'), load('noise-handshake/dh')];
  return {
    implementation: 'native',
    encrypt(sealed, plain, nonce, key) {
      if (!isForOpenSsl(plain))
        return sodium.crypto_aead_chacha20poly1305_ietf_encrypt(sealed, plain, null, null, nonce, key);
      const cipher = createCipheriv(ALGORITHM, key, nonce, OPTIONS);
      move(cipher.update(plain), sealed);
      cipher.final();
      sealed.set(cipher.getAuthTag(), plain.length);
    },
    decrypt(sealed, nonce, key) {
      const text = sealed.subarray(0, sealed.length - TAG_BYTES);
      try {
        if (!isForOpenSsl(text)) {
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
    },
    keyPairOf: (secretKey) => curve.generateKeyPair(Buffer.from(secretKey)),
    startNoise(isInitiator, prologue, keys, ephemeralKeys) {
      const noise = new NativeNoise('XX', isInitiator, keys, { curve: { ...curve, generateKeyPair: ephemeralKeys } });
      noise.initialise(prologue);
      return noise;
    },
    expandSigningKey(seed) {
      const [publicKey, noiseSecretKey] = [Buffer.alloc(KEY_BYTES), Buffer.alloc(KEY_BYTES)];
      const signingKey = Buffer.alloc(2 * KEY_BYTES);
      sodium.crypto_sign_seed_keypair(publicKey, signingKey, seed);
      sodium.crypto_sign_ed25519_sk_to_curve25519(noiseSecretKey, signingKey);
      return { publicKey, noiseSecretKey };
    },
    noisePublicKeyOf(publicKey) {
      const noisePublicKey = Buffer.alloc(KEY_BYTES);
      sodium.crypto_sign_ed25519_pk_to_curve25519(noisePublicKey, publicKey);
      return noisePublicKey;
    },
    isSignedBy: (publicKey, message, signature) => sodium.crypto_sign_verify_detached(signature, message, publicKey),
  };
}

function loadCiphers(): Ciphers {
  try {
    return loadNativeCiphers();
  } catch {
    // The addon is optional, needs glibc 2.33, and has no build for musl or 32-bit ARM.
    return load('#portable-crypto').portableCrypto;
  }
}

/** From this size on, a direct call into OpenSSL is the quickest of all. */
const DIRECT_FROM_BYTES = 512;

function loadCrypto(): Crypto {
  const ciphers = loadCiphers();
  const aeadFor = ({ length }: Bytes): Aead => (length >= DIRECT_FROM_BYTES && openSsl.want()) || ciphers;
  return {
    ...ciphers,
    ...hashes,
    encrypt: (sealed, plain, nonce, key) => aeadFor(plain).encrypt(sealed, plain, nonce, key),
    decrypt: (sealed, nonce, key) => aeadFor(sealed).decrypt(sealed, nonce, key),
  };
}

/** Below this, a loop in JavaScript beats the call into Node. */
const SHORT_BYTES = 24;

function isEqual(a: Bytes, b: Bytes): boolean {
  if (a.length !== b.length) return false;
  if (a.length > SHORT_BYTES) return Buffer.compare(a, b) === 0;
  for (let index = 0; index < a.length; index++) if (a[index] !== b[index]) return false;
  return true;
}

/** A class, since V8 looks each member of an object literal up by name once that has a getter. */
class NodePlatform implements Platform {
  allocate: Platform['allocate'] = (length) => Buffer.allocUnsafe(length);
  allocateUnpooled: Platform['allocateUnpooled'] = (length) => Buffer.allocUnsafeSlow(length);
  free = free;
  passedThrough = passedThrough;
  native = asBuffer;
  concat: Platform['concat'] = (parts, length) => Buffer.concat(parts, length);
  isEqual = isEqual;
  toText: Platform['toText'] = (bytes, encoding, start, end) => asBuffer(bytes).toString(encoding, start, end);
  fromText: Platform['fromText'] = (text, encoding) => Buffer.from(text, encoding);
  utf8Length: Platform['utf8Length'] = (text) => Buffer.byteLength(text);
  writeUtf8: Platform['writeUtf8'] = (text, to, at, length) => asBuffer(to).write(text, at, length);
  isUtf8 = isUtf8;
  ipVersion = isIP;
  types = { isUint8Array, isMap, isSet, isAsyncFunction };
  warn: Platform['warn'] = (message, detail) => process.emitWarning(message, { type: 'EsperantoWarning', detail });
  allowManyListeners: Platform['allowManyListeners'] = (signal) => setMaxListeners(0, signal);
  deflate: Platform['deflate'] = (bytes) => deflateRawSync(bytes, { level: 1 });
  inflate: Platform['inflate'] = (bytes, mostBytes) => inflateRawSync(bytes, { maxOutputLength: mostBytes });
  regexEngine: Platform['regexEngine'] = () => load('re2js');
  #crypto: Crypto | undefined;

  get crypto(): Crypto {
    return (this.#crypto ??= loadCrypto());
  }
}

export const platform: Platform = new NodePlatform();
