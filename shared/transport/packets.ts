// The bytes of NCSOCKS: the kinds of datagram, the sealing of packets, and the frames inside them.
import { platform } from '#platform';
import { type ByteReader, readUint, writeFloat, writeUint } from '../base/bytes.js';
import { EsperantoError } from '../base/errors.js';
import { WIRE_VERSION } from '../base/pipe.js';
import { KEY_BYTES, TAG_BYTES } from '../base/platform.js';

/** The first byte of a datagram. The connection id follows it. A packet has a first byte of its own. */
export const HELLO = 0xe1;
export const WELCOME = 0xe2;
export const FINISH = 0xe3;
export const KNOCK = 0xe4;
const REFUSAL = 0xe5;
export const RETRY = 0xe6;

/** Why a listener sent a refusal. */
export const OTHER_VERSION = 1;
export const FULL = 2;
export const UNKNOWN_CONNECTION = 3;
export const BUSY = 4;
export const STANDING_BY = 5;
/** In answer to a knock: a hello would be heard. */
export const READY = 6;

export const ID_BYTES = 6;
export const PREFIX_BYTES = 1 + ID_BYTES;
const REFUSAL_BYTES = PREFIX_BYTES + 2;
export const COOKIE_BYTES = 16;
const HELLO_NOISE_AT = PREFIX_BYTES + 1;
const HELLO_COOKIE_AT = HELLO_NOISE_AT + 32;
/** Every path must carry this much. A hello is padded to it, which proves that and pays for the answer. */
export const BASE_DATAGRAM_BYTES = 1_200;
export const LARGEST_DATAGRAM_BYTES = 60_000;

export function connectionIdOf(datagram: Uint8Array): number {
  return readUint(datagram, 1, ID_BYTES);
}

export function prefix(kind: number, connectionId: number): Uint8Array {
  const bytes = new Uint8Array(PREFIX_BYTES).fill(kind);
  writeUint(connectionId, bytes, 1, ID_BYTES);
  return bytes;
}

export function encodeHello(
  connectionId: number,
  noise: Uint8Array,
  cookie: Uint8Array = new Uint8Array(0),
): Uint8Array {
  return platform.concat(
    [prefix(HELLO, connectionId), Uint8Array.of(WIRE_VERSION), noise, cookie],
    BASE_DATAGRAM_BYTES,
  );
}

/** The cookie is all zeros in a hello that has none. */
export function decodeHello(
  datagram: Uint8Array,
): { version: number; noise: Uint8Array; cookie: Uint8Array } | undefined {
  if (datagram.length < BASE_DATAGRAM_BYTES) return undefined;
  return {
    version: readUint(datagram, PREFIX_BYTES, 1),
    noise: datagram.subarray(HELLO_NOISE_AT, HELLO_COOKIE_AT),
    cookie: datagram.subarray(HELLO_COOKIE_AT, HELLO_COOKIE_AT + COOKIE_BYTES),
  };
}

/** Asks whether a hello is worth its bytes. It is as long as its answer, which is a refusal. */
export function encodeKnock(connectionId: number): Uint8Array {
  return platform.concat([prefix(KNOCK, connectionId)], REFUSAL_BYTES);
}

export function isKnock(datagram: Uint8Array): boolean {
  return datagram[0] === KNOCK && datagram.length === REFUSAL_BYTES;
}

export function encodeRetry(connectionId: number, cookie: Uint8Array): Uint8Array {
  return platform.concat([prefix(RETRY, connectionId), cookie]);
}

/** Returns the cookie. */
export function decodeRetry(datagram: Uint8Array): Uint8Array | undefined {
  const isRetry = datagram[0] === RETRY && datagram.length === PREFIX_BYTES + COOKIE_BYTES;
  return isRetry ? datagram.subarray(PREFIX_BYTES) : undefined;
}

export function encodeWelcome(connectionId: number, noise: Uint8Array): Uint8Array {
  return platform.concat([prefix(WELCOME, connectionId), noise]);
}

/** The start of a finish. A whole packet follows it in the same datagram. */
export function encodeFinish(connectionId: number, noise: Uint8Array): Uint8Array {
  return platform.concat([prefix(FINISH, connectionId), Uint8Array.of(noise.length & 255, noise.length >> 8), noise]);
}

export function decodeFinish(datagram: Uint8Array): { noise: Uint8Array; packet: Uint8Array } | undefined {
  const noiseAt = PREFIX_BYTES + 2;
  if (datagram.length < noiseAt) return undefined;
  const packetAt = noiseAt + readUint(datagram, PREFIX_BYTES, 2);
  if (packetAt >= datagram.length) return undefined;
  return { noise: datagram.subarray(noiseAt, packetAt), packet: datagram.subarray(packetAt) };
}

export function encodeRefusal(connectionId: number, reason: number): Uint8Array {
  return platform.concat([prefix(REFUSAL, connectionId), Uint8Array.of(reason, WIRE_VERSION)]);
}

export function decodeRefusal(datagram: Uint8Array): { reason: number; version: number } | undefined {
  if (datagram[0] !== REFUSAL || datagram.length < REFUSAL_BYTES) return undefined;
  return { reason: readUint(datagram, PREFIX_BYTES, 1), version: readUint(datagram, PREFIX_BYTES + 1, 1) };
}

type Bytes = Uint8Array;

/** A packet's first byte is this, the form of its number, its key's generation, and the top of a short number. */
const PACKET = 0x80;
const PACKET_MASK = 0xc0;
const LONG_NUMBER = 0x20;
const GENERATION_SHIFT = 3;
const GENERATION_MASK = 3;
/** A short number is the remainder by this. The reader takes the number nearest to the highest that it has seen. */
const SHORT_NUMBERS = 2_048;
const LONG_NUMBER_BYTES = 6;
/** The least that sealing adds to a dialler's frames. */
export const PACKET_OVERHEAD_BYTES = PREFIX_BYTES + 2 + TAG_BYTES;
/** The first byte of a part of a packet. It is laid out and delivered like a packet, but none starts with this. */
export const FRAGMENT = PACKET | LONG_NUMBER | 7;
/** A length from this on has a second byte. */
const LONG_LENGTH = 128;

export function isPacket(datagram: Uint8Array): boolean {
  return ((datagram[0] ?? 0) & PACKET_MASK) === PACKET;
}

export type Role = 'dialler' | 'listener';

/** Only a dialler's packets name their connection: its own carrier brings it no other's. */
function lengthAtFor(sender: Role): number {
  return sender === 'dialler' ? PREFIX_BYTES : 1;
}

/** A packet says how many bytes follow its length. Only one on loopback can have more than two bytes count. */
export function lengthField(restBytes: number): number {
  return restBytes < LONG_LENGTH ? restBytes : LONG_LENGTH | (restBytes & 127) | (Math.min(restBytes >> 7, 255) << 8);
}

export function numberAtIn(packet: Uint8Array, lengthAt: number): number {
  return lengthAt + ((packet[lengthAt] ?? 0) < LONG_LENGTH ? 1 : 2);
}

/** The size of the first of several datagrams that lie end to end, as far as it tells. */
export function firstDatagramBytes(bytes: Uint8Array, sender: Role): number {
  const kind = bytes[0];
  if (kind === HELLO) return BASE_DATAGRAM_BYTES;
  if (kind === KNOCK) return REFUSAL_BYTES;
  if (kind !== FINISH && !isPacket(bytes)) return Infinity;
  const packetAt = kind === FINISH ? PREFIX_BYTES + 2 + readUint(bytes, PREFIX_BYTES, 2) : 0;
  const lengthAt = packetAt + lengthAtFor(sender);
  const numberAt = numberAtIn(bytes, lengthAt);
  const field = readUint(bytes, lengthAt, numberAt - lengthAt);
  const restBytes = (field & 127) + (field >> 8) * LONG_LENGTH;
  return restBytes > TAG_BYTES + 1 ? numberAt + restBytes : Infinity;
}

/** A sender changes its key after this many packets, or this long. */
export const REKEY_PACKETS = 65_536;
export const REKEY_MS = 120_000;
/** How long the key before the current one still opens packets that were overtaken. */
const OLD_KEY_MS = 5_000;

const nonce = new Uint8Array(12);
const REKEY_NONCE = new Uint8Array(12).fill(0xff, 4);

/** Totals over all the connections of one listener or connection manager. */
export class PacketCounters {
  /** Datagrams that did not parse or were not authentic, as an altered one is not. */
  malformed = 0;
  /** Datagrams that had arrived before. */
  replayed = 0;
  /** Changes of the key that this side sends with. */
  rekeys = 0;
  /** Changes of the key that a peer sends with. */
  peerRekeys = 0;
}

/** REKEY, from section 4.2 of the Noise specification. The old key cannot be worked out from the new. */
function rekey(key: Bytes): Bytes {
  const sealed = new Uint8Array(KEY_BYTES + TAG_BYTES);
  platform.crypto.encrypt(sealed, new Uint8Array(KEY_BYTES), REKEY_NONCE, key);
  return sealed.fill(0, KEY_BYTES).subarray(0, KEY_BYTES);
}

function nonceOf(number: number, firstByte: number): Uint8Array {
  writeUint(number, nonce, 4, LONG_NUMBER_BYTES);
  nonce[11] = firstByte;
  return nonce;
}

/**
 * Seals and opens one connection's packets. The header needs no authenticating of its own: the keys are bound
 * to the connection id, and the packet number and first byte are the nonce. Keys change as in RFC 9001, section 6,
 * but each direction by itself.
 */
export class PacketCipher {
  readonly connectionId: number;
  readonly #counters: PacketCounters;
  readonly sentLengthAt: number;
  readonly receivedLengthAt: number;
  #largestAcked = -1;
  #highestOpened = -1;
  #sendKey: Bytes;
  #sendGeneration = 0;
  #sendKeySinceNumber = 0;
  #sendKeySinceMs: number;
  #nextNumber = 0;
  #receiveKey: Bytes;
  #receiveGeneration = 0;
  /** Made ahead, so that a forged packet costs one failed decryption whichever generation it claims. */
  #nextReceiveKey: Bytes;
  #oldReceiveKey: Bytes | undefined;
  #oldKeyExpiresAtMs = Infinity;

  constructor(
    role: Role,
    connectionId: number,
    sendKey: Bytes,
    receiveKey: Bytes,
    counters: PacketCounters,
    nowMs: number,
  ) {
    this.connectionId = connectionId;
    this.sentLengthAt = lengthAtFor(role);
    this.receivedLengthAt = lengthAtFor(role === 'dialler' ? 'listener' : 'dialler');
    this.#counters = counters;
    this.#sendKey = sendKey;
    this.#sendKeySinceMs = nowMs;
    this.#receiveKey = receiveKey;
    this.#nextReceiveKey = rekey(receiveKey);
  }

  /** The number that `seal` uses next. Only `seal` moves it, so no nonce is used twice. */
  get nextNumber(): number {
    return this.#nextNumber;
  }

  /** What sealing adds to the next packet's frames, or a byte less if they are few. */
  get overheadBytes(): number {
    return this.sentLengthAt + 2 + this.#numberBytes + TAG_BYTES;
  }

  get #numberBytes(): number {
    return this.#nextNumber - this.#largestAcked < SHORT_NUMBERS / 2 ? 1 : LONG_NUMBER_BYTES;
  }

  /** `allocate` may give the memory for the packet. */
  seal(frames: Bytes, allocate?: (bytes: number) => Uint8Array | undefined): Uint8Array {
    const lengthAt = this.sentLengthAt;
    const numberBytes = this.#numberBytes;
    const restBytes = numberBytes + frames.length + TAG_BYTES;
    const at = lengthAt + (restBytes < LONG_LENGTH ? 1 : 2);
    const packet = allocate?.(at + restBytes) ?? platform.allocate(at + restBytes);
    const number = this.#nextNumber++;
    const generation = (this.#sendGeneration & GENERATION_MASK) << GENERATION_SHIFT;
    const first = (packet[0] = PACKET | generation | (numberBytes > 1 ? LONG_NUMBER : (number % SHORT_NUMBERS) >> 8));
    writeUint(this.connectionId, packet, 1, lengthAt - 1);
    writeUint(lengthField(restBytes), packet, lengthAt, at - lengthAt);
    writeUint(number, packet, at, numberBytes);
    platform.crypto.encrypt(packet.subarray(at + numberBytes), frames, nonceOf(number, first), this.#sendKey);
    return packet;
  }

  /** The number that one of the peer's packets claims. */
  numberOf(packet: Uint8Array): number {
    const first = packet[0] ?? 0;
    const at = numberAtIn(packet, this.receivedLengthAt);
    if ((first & LONG_NUMBER) !== 0) return readUint(packet, at, LONG_NUMBER_BYTES);
    const short = ((first << 8) | (packet[at] ?? 0)) % SHORT_NUMBERS;
    return short + SHORT_NUMBERS * Math.max(0, Math.round((this.#highestOpened - short) / SHORT_NUMBERS));
  }

  /**
   * Changes the sending key if it is due. That waits for the peer to acknowledge a packet under the present key, so
   * however many packets are lost, the peer is never more than one key behind.
   */
  handleAcked(largest: number, nowMs: number): void {
    this.#largestAcked = Math.max(this.#largestAcked, largest);
    const due =
      this.#nextNumber - this.#sendKeySinceNumber >= REKEY_PACKETS || nowMs - this.#sendKeySinceMs >= REKEY_MS;
    if (!due || largest < this.#sendKeySinceNumber) return;
    const old = this.#sendKey;
    this.#sendKey = rekey(old);
    old.fill(0);
    this.#sendGeneration++;
    this.#sendKeySinceNumber = this.#nextNumber;
    this.#sendKeySinceMs = nowMs;
    this.#counters.rekeys++;
  }

  /** Decrypts in place. Returns the frames, or nothing if the packet is not authentic. */
  open(packet: Uint8Array, nowMs: number): Uint8Array | undefined {
    if (nowMs >= this.#oldKeyExpiresAtMs) this.#eraseOldKey();
    const first = packet[0] ?? 0;
    const lengthAt = this.receivedLengthAt;
    const at = numberAtIn(packet, lengthAt);
    if (readUint(packet, lengthAt, at - lengthAt) !== lengthField(packet.length - at)) return undefined;
    const framesAt = at + ((first & LONG_NUMBER) === 0 ? 1 : LONG_NUMBER_BYTES);
    if (!isPacket(packet) || packet.length <= framesAt + TAG_BYTES) return undefined;
    const age = this.#ageOf(packet);
    const key = age === 0 ? this.#receiveKey : age === -1 ? this.#nextReceiveKey : age === 1 && this.#oldReceiveKey;
    if (!key) return undefined;
    const number = this.numberOf(packet);
    const frames = platform.crypto.decrypt(packet.subarray(framesAt), nonceOf(number, first), key);
    if (frames === undefined) return undefined;
    this.#highestOpened = Math.max(this.#highestOpened, number);
    if (age === -1) this.#followPeer(nowMs);
    return frames;
  }

  /** Whether a packet that did not open may be from before a change of key. */
  isOutdated(packet: Uint8Array): boolean {
    return isPacket(packet) && this.#receiveGeneration > 0 && this.#ageOf(packet) !== 0;
  }

  /** The cipher must not be used afterwards. */
  erase(): void {
    this.#eraseOldKey();
    for (const key of [this.#sendKey, this.#receiveKey, this.#nextReceiveKey]) key.fill(0);
  }

  /** How many generations a packet's key is behind the current one, from -1 to 2. */
  #ageOf(packet: Uint8Array): number {
    return ((this.#receiveGeneration + 1 - ((packet[0] ?? 0) >> GENERATION_SHIFT)) & GENERATION_MASK) - 1;
  }

  #followPeer(nowMs: number): void {
    this.#eraseOldKey();
    this.#oldReceiveKey = this.#receiveKey;
    this.#oldKeyExpiresAtMs = nowMs + OLD_KEY_MS;
    this.#receiveKey = this.#nextReceiveKey;
    this.#nextReceiveKey = rekey(this.#receiveKey);
    this.#receiveGeneration++;
    this.#counters.peerRekeys++;
  }

  #eraseOldKey(): void {
    this.#oldReceiveKey?.fill(0);
    this.#oldReceiveKey = undefined;
    this.#oldKeyExpiresAtMs = Infinity;
  }
}

/** A connection ended because one side, either of them, heard no answers and had no hint of why. */
export class SilenceError extends EsperantoError {
  constructor(message: string) {
    super('unavailable', message);
  }
}

/** The first byte of a frame. */
export const PADDING = 0;
export const PING = 1;
export const CLOCK = 4;
export const CHALLENGE = 5;
export const RESPONSE = 6;
export const CLOSE = 7;
export const EXPECTED = 8;
export const CROWD = 9;
/** The first of 32 each: a stream frame adds its channel, and an acknowledgement its runs less one. */
export const STREAM = 32;
export const ACK = 64;

/** The most stream bytes that may be sent beyond those the receiver has put in order. */
export const FLOW_WINDOW_BYTES = 4 * 1024 * 1024;
/** A connection carries one message larger than this at a time, which bounds the receiver's memory. */
export const BULK_MESSAGE_BYTES = 1024 * 1024;
/** The longest that an acknowledgement waits for a packet to ride in. */
export const ACK_DELAY_MS = 5;

/** The second byte of a close. Any but the first is followed by a code and a message. */
const CLOSED_CLEANLY = 0;
const CLOSED_FOR_CAUSE = 1;
const CLOSED_FOR_SILENCE = 2;

const CLOSE_CODE_BYTES = 64;
const CLOSE_MESSAGE_BYTES = 700;

/** Gathers one packet's frames. Unlike `ByteWriter` it reuses its memory, because sealing copies the frames out. */
export class FrameWriter {
  readonly #buffer = platform.allocateUnpooled(LARGEST_DATAGRAM_BYTES);
  length = 0;

  byte(value: number): this {
    this.#buffer[this.length++] = value;
    return this;
  }

  varint(value: number): this {
    let rest = value;
    for (; rest >= 128; rest = Math.floor(rest / 128)) this.byte((rest & 127) | 128);
    return this.byte(rest);
  }

  double(value: number): this {
    this.length = writeFloat(value, this.#buffer, this.length, 8);
    return this;
  }

  raw(bytes: Uint8Array): this {
    this.#buffer.set(bytes, this.length);
    this.length += bytes.length;
    return this;
  }

  /** Writes a string as `ByteReader` reads it, cut to at most `limitBytes`. */
  string(text: string, limitBytes: number): this {
    const bytes = platform.allocate(limitBytes);
    const length = platform.writeUtf8(text, bytes, 0, limitBytes);
    return this.varint(length).raw(bytes.subarray(0, length));
  }

  padTo(length: number): this {
    this.#buffer.fill(PADDING, this.length, length);
    this.length = length;
    return this;
  }

  /** The frames so far, valid until the next write. */
  finish(): Uint8Array {
    const frames = this.#buffer.subarray(0, this.length);
    this.length = 0;
    return frames;
  }
}

/** The message is cut so that the frame fits in `roomBytes`. */
export function writeClose(writer: FrameWriter, cause: EsperantoError | undefined, roomBytes = Infinity): void {
  writer.byte(CLOSE);
  if (cause === undefined) return void writer.byte(CLOSED_CLEANLY);
  writer.byte(cause instanceof SilenceError ? CLOSED_FOR_SILENCE : CLOSED_FOR_CAUSE);
  writer.string(cause.code, CLOSE_CODE_BYTES);
  const lengthBytes = 2;
  writer.string(cause.message, Math.max(0, Math.min(CLOSE_MESSAGE_BYTES, roomBytes - writer.length - lengthBytes)));
}

export function readClose(reader: ByteReader): EsperantoError | undefined {
  const manner = reader.byte();
  if (manner === CLOSED_CLEANLY) return undefined;
  const [code, message] = [reader.string(), reader.string()];
  return manner === CLOSED_FOR_SILENCE ? new SilenceError(message) : new EsperantoError(code, message);
}
