// What the core takes from the JavaScript runtime, beyond the standard. It gets a `Platform` from `#platform`, which
// package.json maps to shared/node/platform.ts on Node, and to portable-platform.ts elsewhere. Time, chance, the
// network and storage are not here: they are handed to each device, so that the simulator can stand in for them.
import type * as Re2 from 're2js';

export interface Platform {
  /** For bytes that are soon dropped: the memory may be part of a pool. It need not be zeroed. */
  allocate(length: number): Uint8Array;
  /** Like `allocate`, but with memory of its own. */
  allocateUnpooled(length: number): Uint8Array;
  /** Gives back the memory at once if it can, which leaves all views of it empty. Part of a pool is left alone. */
  free(bytes: Uint8Array): void;
  /** Says that bulk data has passed through, whose many copies are garbage now and should not be left to pile up. */
  passedThrough(byteCount: number): void;
  /** The same memory, in the class that the other methods are quickest with. */
  native(bytes: Uint8Array): Uint8Array;
  /** Always a copy. With `length`, it is cut or padded with zeros to that. */
  concat(parts: readonly Uint8Array[], length?: number): Uint8Array;
  isEqual(a: Uint8Array, b: Uint8Array): boolean;
  /** What is not UTF-8 becomes U+FFFD. */
  toText(bytes: Uint8Array, encoding: Encoding | 'latin1' | 'base64url', start?: number, end?: number): string;
  /** Base64 may be of either alphabet, and whatever is not base64 is passed over. Hexadecimal must be well formed. */
  fromText(text: string, encoding: Encoding): Uint8Array;
  utf8Length(text: string): number;
  /** Writes as many whole characters as fit in `length`, and returns how many bytes they took. */
  writeUtf8(text: string, to: Uint8Array, at: number, length: number): number;
  isUtf8(bytes: Uint8Array): boolean;
  /** Raw DEFLATE (RFC 1951), at its quickest. */
  deflate(bytes: Uint8Array): Uint8Array;
  /** Throws if the bytes are damaged. Of what is longer than `mostBytes` it makes a little more than that, or throws. */
  inflate(bytes: Uint8Array, mostBytes: number): Uint8Array;
  /** 4 or 6, or 0 for what is no IP address. */
  ipVersion(text: string): number;
  /** On Node these also know the values of another context, such as a test runner's. */
  readonly types: {
    isUint8Array(value: unknown): value is Uint8Array;
    isMap(value: unknown): value is Map<unknown, unknown>;
    isSet(value: unknown): value is Set<unknown>;
    isAsyncFunction(value: unknown): boolean;
  };
  /** Tells the developer of a failure that no caller is there to hear of. */
  warn(message: string, detail: string | undefined): void;
  /** Says that many listeners on this signal are no leak. */
  allowManyListeners(signal: AbortSignal): void;
  /** Regular expressions that run in linear time. A browser has none: the engine would add a third to its build. */
  regexEngine?(): Pick<typeof Re2, 'RE2JS' | 'RE2JSSyntaxException'>;
  readonly crypto: Crypto;
}

type Encoding = 'utf8' | 'base64' | 'hex';

/** Synchronous, unlike the web's own, because a packet is sealed and opened within one turn. */
export interface Crypto extends Hashes, Ciphers {}

export interface Hashes {
  /** Of the parts end to end, texts as UTF-8. */
  sha256(parts: readonly (string | Uint8Array)[]): Uint8Array;
  /** For bytes that come a part at a time. */
  startSha256(): { update(bytes: Uint8Array): unknown; digest(): Uint8Array };
  hmacSha256(key: Uint8Array, text: string): Uint8Array;
  /** Takes the same time wherever the two differ. They must be of one length. */
  isSameSecret(a: Uint8Array, b: Uint8Array): boolean;
}

export interface Ciphers {
  /** JavaScript gives the same bytes as the native addon, more slowly. */
  readonly implementation: 'native' | 'javascript';
  /** ChaCha20-Poly1305 (RFC 8439). `sealed` must be `TAG_BYTES` longer than `plain`. */
  encrypt(sealed: Uint8Array, plain: Uint8Array, nonce: Uint8Array, key: Uint8Array): void;
  /** Works in place. Returns nothing if `sealed` is not authentic. */
  decrypt(sealed: Uint8Array, nonce: Uint8Array, key: Uint8Array): Uint8Array | undefined;
  /** X25519. */
  keyPairOf(secretKey: Uint8Array): KeyPair;
  /** One side of Noise_XX_25519_ChaChaPoly_BLAKE2b. */
  startNoise(isInitiator: boolean, prologue: Uint8Array, keys: KeyPair, ephemeralKeys: () => KeyPair): NoiseState;
  /** The public key of an Ed25519 private key, and the private key's X25519 form. */
  expandSigningKey(seed: Uint8Array): { readonly publicKey: Uint8Array; readonly noiseSecretKey: Uint8Array };
  /** The X25519 form of an Ed25519 public key. Throws if it is no such key, or is of small order. */
  noisePublicKeyOf(publicKey: Uint8Array): Uint8Array;
  /** Ed25519. The key and the signature must be of the right lengths. */
  isSignedBy(publicKey: Uint8Array, message: Uint8Array, signature: Uint8Array): boolean;
}

export const TAG_BYTES = 16;
/** Of every kind: public, secret and symmetric. */
export const KEY_BYTES = 32;

export interface KeyPair {
  readonly publicKey: Uint8Array;
  readonly secretKey: Uint8Array;
}

export interface NoiseState {
  /** The keys to send and to receive with, after the third message. */
  readonly tx: Uint8Array;
  readonly rx: Uint8Array;
  /** The peer's static key, once its message has been read. */
  readonly rs: Uint8Array;
  send(payload: Uint8Array): Uint8Array;
  /** Returns the payload, or throws if the message is not authentic. It may keep the message, and zero it later. */
  recv(message: Uint8Array): Uint8Array;
}
