import { createRequire } from 'node:module';
import { ID_BYTES, PACKET, PREFIX_BYTES } from './datagram.js';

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

const NUMBER_BYTES = 8;
const HEADER_BYTES = PREFIX_BYTES + NUMBER_BYTES;
const TAG_BYTES = 16;
/** What sealing adds to a packet's frames. */
export const PACKET_OVERHEAD_BYTES = HEADER_BYTES + TAG_BYTES;

const nonce = Buffer.alloc(4 + NUMBER_BYTES);

export function packetNumberOf(packet: Buffer): number {
  return packet.readUInt32LE(PREFIX_BYTES) + packet.readUInt32LE(PREFIX_BYTES + 4) * 2 ** 32;
}

function nonceOf(packet: Buffer): Buffer {
  for (let index = 0; index < NUMBER_BYTES; index++) nonce[4 + index] = packet[PREFIX_BYTES + index] ?? 0;
  return nonce;
}

/**
 * Seals and opens one connection's packets. The header needs no authenticating of its own: the keys are bound
 * to the connection id, and the packet number is the nonce.
 */
export class PacketCipher {
  readonly connectionId: number;
  readonly #sendKey: Bytes;
  readonly #receiveKey: Bytes;
  #nextNumber = 0;

  constructor(connectionId: number, sendKey: Bytes, receiveKey: Bytes) {
    this.connectionId = connectionId;
    this.#sendKey = sendKey;
    this.#receiveKey = receiveKey;
  }

  /** The number that `seal` uses next. Only `seal` moves it, so no nonce is used twice. */
  get nextNumber(): number {
    return this.#nextNumber;
  }

  seal(frames: Bytes): Buffer {
    const number = this.#nextNumber++;
    const packet = Buffer.allocUnsafe(frames.length + PACKET_OVERHEAD_BYTES);
    packet[0] = PACKET;
    packet.writeUIntLE(this.connectionId, 1, ID_BYTES);
    packet.writeUInt32LE(number >>> 0, PREFIX_BYTES);
    packet.writeUInt32LE(Math.floor(number / 2 ** 32), PREFIX_BYTES + 4);
    const sealed = packet.subarray(HEADER_BYTES);
    sodium.crypto_aead_chacha20poly1305_ietf_encrypt(sealed, frames, null, null, nonceOf(packet), this.#sendKey);
    return packet;
  }

  /** Decrypts in place. Returns the frames, or nothing if the packet is not authentic. */
  open(packet: Buffer): Buffer | undefined {
    if (packet.length <= PACKET_OVERHEAD_BYTES || packet[0] !== PACKET) return undefined;
    const sealed = packet.subarray(HEADER_BYTES);
    const frames = packet.subarray(HEADER_BYTES, packet.length - TAG_BYTES);
    try {
      sodium.crypto_aead_chacha20poly1305_ietf_decrypt(frames, null, sealed, null, nonceOf(packet), this.#receiveKey);
      return frames;
    } catch {
      return undefined;
    }
  }
}
