import { decrypt, encrypt, TAG_BYTES } from './aead.js';
import { ID_BYTES, PACKET, PREFIX_BYTES } from './datagram.js';

type Bytes = Uint8Array;

/** The packet number in seven bytes, and the key's generation in the last. */
const NUMBER_BYTES = 8;
const GENERATION_AT = PREFIX_BYTES + NUMBER_BYTES - 1;
const HEADER_BYTES = PREFIX_BYTES + NUMBER_BYTES;
/** What sealing adds to a packet's frames. */
export const PACKET_OVERHEAD_BYTES = HEADER_BYTES + TAG_BYTES;

const KEY_BYTES = 32;
/** A sender changes its key after this many packets, or this long. */
export const REKEY_PACKETS = 65_536;
export const REKEY_MS = 120_000;
/** How long the key before the current one still opens packets that were overtaken. */
const OLD_KEY_MS = 5_000;

const nonce = Buffer.alloc(4 + NUMBER_BYTES);
const REKEY_NONCE = Buffer.alloc(4 + NUMBER_BYTES).fill(0xff, 4);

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

export function packetNumberOf(packet: Buffer): number {
  return packet.readUInt32LE(PREFIX_BYTES) + packet.readUIntLE(PREFIX_BYTES + 4, 3) * 2 ** 32;
}

/** REKEY, from section 4.2 of the Noise specification. The old key cannot be worked out from the new. */
function rekey(key: Bytes): Bytes {
  const sealed = Buffer.alloc(KEY_BYTES + TAG_BYTES);
  encrypt(sealed, Buffer.alloc(KEY_BYTES), REKEY_NONCE, key);
  return sealed.fill(0, KEY_BYTES).subarray(0, KEY_BYTES);
}

function isPacket(datagram: Buffer): boolean {
  return datagram.length > PACKET_OVERHEAD_BYTES && datagram[0] === PACKET;
}

function nonceOf(packet: Buffer): Buffer {
  for (let index = 0; index < NUMBER_BYTES; index++) nonce[4 + index] = packet[PREFIX_BYTES + index] ?? 0;
  return nonce;
}

/**
 * Seals and opens one connection's packets. The header needs no authenticating of its own: the keys are bound
 * to the connection id, and the packet number and generation are the nonce. Keys change as in RFC 9001, section 6,
 * but each direction by itself.
 */
export class PacketCipher {
  readonly connectionId: number;
  readonly #counters: PacketCounters;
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

  constructor(connectionId: number, sendKey: Bytes, receiveKey: Bytes, counters: PacketCounters, nowMs: number) {
    this.connectionId = connectionId;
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

  seal(frames: Bytes, packet: Buffer = Buffer.allocUnsafe(frames.length + PACKET_OVERHEAD_BYTES)): Buffer {
    const number = this.#nextNumber++;
    packet[0] = PACKET;
    packet.writeUIntLE(this.connectionId, 1, ID_BYTES);
    packet.writeUInt32LE(number >>> 0, PREFIX_BYTES);
    packet.writeUInt32LE(Math.floor(number / 2 ** 32), PREFIX_BYTES + 4);
    packet[GENERATION_AT] = this.#sendGeneration & 255;
    encrypt(packet.subarray(HEADER_BYTES), frames, nonceOf(packet), this.#sendKey);
    return packet;
  }

  /**
   * Changes the sending key if it is due. That waits for the peer to acknowledge a packet under the present key, so
   * however many packets are lost, the peer is never more than one key behind.
   */
  handleAcked(largest: number, nowMs: number): void {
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
  open(packet: Buffer, nowMs: number): Buffer | undefined {
    if (nowMs >= this.#oldKeyExpiresAtMs) this.#eraseOldKey();
    if (!isPacket(packet)) return undefined;
    const age = this.#ageOf(packet);
    const key = age === 0 ? this.#receiveKey : age === -1 ? this.#nextReceiveKey : age === 1 && this.#oldReceiveKey;
    if (!key) return undefined;
    const frames = decrypt(packet.subarray(HEADER_BYTES), nonceOf(packet), key);
    if (frames !== undefined && age === -1) this.#followPeer(nowMs);
    return frames;
  }

  /** Whether a packet names a key that has been erased. */
  isOutdated(packet: Buffer): boolean {
    const age = isPacket(packet) ? this.#ageOf(packet) : 0;
    return age > (this.#oldReceiveKey === undefined ? 0 : 1) && age <= this.#receiveGeneration;
  }

  /** The cipher must not be used afterwards. */
  erase(): void {
    this.#eraseOldKey();
    for (const key of [this.#sendKey, this.#receiveKey, this.#nextReceiveKey]) key.fill(0);
  }

  /** How many generations a packet's key is behind the current one, from -1 to 254. */
  #ageOf(packet: Buffer): number {
    return ((this.#receiveGeneration + 1 - (packet[GENERATION_AT] ?? 0)) & 255) - 1;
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
