import { createRequire } from 'node:module';
import type { Random } from '../platform/random.js';
import { PacketCipher } from './cipher.js';
import { HELLO, prefix, PROTOCOL_VERSION } from './datagram.js';

export interface KeyPair {
  readonly publicKey: Uint8Array;
  readonly secretKey: Uint8Array;
}

interface Curve {
  generateKeyPair(secretKey?: Uint8Array): KeyPair;
}

interface NoiseState {
  readonly tx: Uint8Array;
  readonly rx: Uint8Array;
  initialise(prologue: Uint8Array): void;
  send(payload: Uint8Array): Buffer;
  recv(message: Uint8Array): Buffer;
}

type NoiseClass = new (pattern: 'XX', initiator: boolean, keys: KeyPair, options: { curve: Curve }) => NoiseState;

interface Modules {
  (name: 'noise-handshake'): NoiseClass;
  (name: 'noise-handshake/dh'): Curve;
}

const require: Modules = createRequire(import.meta.url);
const Noise = require('noise-handshake');
const curve = require('noise-handshake/dh');

export const PUBLIC_KEY_BYTES = 32;
const SECRET_KEY_BYTES = 32;
const CLOCK_BYTES = 8;

export function generateKeyPair(random: Random): KeyPair {
  return curve.generateKeyPair(Buffer.from(random.bytes(SECRET_KEY_BYTES)));
}

/**
 * One side of a Noise XX handshake. The payload of the second and third messages starts with a reading of the
 * sender's clock; what follows it is reserved for an identity. Each message can be read once: after a failure,
 * the handshake is of no more use.
 */
export class Handshake {
  readonly #connectionId: number;
  readonly #noise: NoiseState;

  constructor(role: 'dialler' | 'listener', connectionId: number, staticKeys: KeyPair, random: Random) {
    this.#connectionId = connectionId;
    this.#noise = new Noise('XX', role === 'dialler', staticKeys, {
      curve: { ...curve, generateKeyPair: () => generateKeyPair(random) },
    });
    this.#noise.initialise(Buffer.concat([Buffer.from(`NCSOCKS ${PROTOCOL_VERSION}`), prefix(HELLO, connectionId)]));
  }

  writeHello(): Buffer {
    return this.#noise.send(Buffer.alloc(0));
  }

  /** Reads a hello and writes the welcome, unless the hello holds no usable key. */
  answerHello(hello: Uint8Array, nowMs: number): Buffer | undefined {
    try {
      this.#read(hello);
      return this.write(nowMs);
    } catch {
      return undefined;
    }
  }

  write(nowMs: number): Buffer {
    const payload = Buffer.alloc(CLOCK_BYTES);
    payload.writeDoubleLE(nowMs);
    return this.#noise.send(payload);
  }

  /** Reads a welcome or a finish. Returns the peer's clock reading, or nothing if the message is not authentic. */
  read(message: Uint8Array): number | undefined {
    try {
      const peerMs = this.#read(message).readDoubleLE(0);
      return Number.isFinite(peerMs) ? peerMs : undefined;
    } catch {
      return undefined;
    }
  }

  /** Only after the third message. */
  cipher(): PacketCipher {
    return new PacketCipher(this.#connectionId, this.#noise.tx, this.#noise.rx);
  }

  #read(message: Uint8Array): Buffer {
    // The library keeps a view of the message and later zeroes it, so it gets a copy.
    return this.#noise.recv(Buffer.from(message));
  }
}
