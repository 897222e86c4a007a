import { createRequire } from 'node:module';
import { EsperantoError, messageOf } from '../base/errors.js';
import type { Identity, Membership } from '../base/identity.js';
import type { Random } from '../base/random.js';
import { HELLO, PacketCipher, type PacketCounters, prefix, PROTOCOL_VERSION } from './packets.js';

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
  /** The peer's static key, once its message has been read. */
  readonly rs: Uint8Array;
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

const SECRET_KEY_BYTES = 32;
const CLOCK_BYTES = 8;
const CERTIFICATE_AT = CLOCK_BYTES + 2;

/** What the peer's handshake message says. It has proved that it holds `staticKey`, and nothing more. */
interface Introduction {
  readonly peerMs: number;
  readonly staticKey: Uint8Array;
  readonly certificate: Uint8Array | undefined;
}

export function generateKeyPair(random: Random): KeyPair {
  return curve.generateKeyPair(Buffer.from(random.bytes(SECRET_KEY_BYTES)));
}

/**
 * One side of a Noise XX handshake. The payload of the second and third messages is a reading of the sender's clock
 * and its certificate, if it has one. Each message can be read once: after a failure, the handshake is of no more use.
 */
export class Handshake {
  readonly membership: Membership | undefined;
  readonly #connectionId: number;
  readonly #noise: NoiseState;

  /** `anonymousKeys` serve where there is no `membership`. */
  constructor(
    role: 'dialler' | 'listener',
    connectionId: number,
    anonymousKeys: KeyPair,
    random: Random,
    membership?: Membership,
  ) {
    this.membership = membership;
    this.#connectionId = connectionId;
    this.#noise = new Noise('XX', role === 'dialler', membership?.noiseKeys ?? anonymousKeys, {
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
    const certificate = this.membership?.certificate ?? Buffer.alloc(0);
    const payload = Buffer.alloc(CERTIFICATE_AT + certificate.length);
    payload.writeDoubleLE(nowMs);
    payload.writeUInt16LE(certificate.length, CLOCK_BYTES);
    payload.set(certificate, CERTIFICATE_AT);
    return this.#noise.send(payload);
  }

  /** Reads a welcome or a finish. Returns nothing if the message is not authentic. */
  read(message: Uint8Array): Introduction | undefined {
    try {
      const payload = this.#read(message);
      const peerMs = payload.readDoubleLE(0);
      const length = payload.readUInt16LE(CLOCK_BYTES);
      const end = CERTIFICATE_AT + length;
      if (!Number.isFinite(peerMs) || end > payload.length) return undefined;
      const certificate = length === 0 ? undefined : payload.subarray(CERTIFICATE_AT, end);
      return { peerMs, staticKey: this.#noise.rs, certificate };
    } catch {
      return undefined;
    }
  }

  /** Only after the third message. */
  cipher(counters: PacketCounters, nowMs: number): PacketCipher {
    return new PacketCipher(this.#connectionId, this.#noise.tx, this.#noise.rx, counters, nowMs);
  }

  #read(message: Uint8Array): Buffer {
    // The library keeps a view of the message and later zeroes it, so it gets a copy.
    return this.#noise.recv(Buffer.from(message));
  }
}

/** Has the last word on a member of the realm. Returns why it is refused, if it is. */
export type Vet = (identity: Identity) => EsperantoError | undefined;

const NO_CREDENTIALS = {
  device: 'it has no credentials. Make some with "esperanto realm issue", and give the file to the device.',
  mediator:
    "it has no credentials, though the device has. Check the address, or start it with the realm's credentials.",
};

/**
 * Decides who is at the other end of a handshake: a member of the expected kind, nobody in particular where this
 * side has no realm, or someone to refuse. `refusal` opens the message of a refusal.
 */
export function authenticate(
  membership: Membership | undefined,
  { certificate, staticKey }: Introduction,
  expected: Identity['kind'],
  vet: Vet | undefined,
  refusal: string,
): Identity | EsperantoError | undefined {
  if (membership === undefined) return undefined;
  const refuse = (reason: string): EsperantoError => new EsperantoError('unauthenticated', `${refusal}: ${reason}`);
  if (certificate === undefined) return refuse(NO_CREDENTIALS[expected]);
  let verified: ReturnType<Membership['verify']>;
  try {
    verified = membership.verify(certificate);
  } catch (error) {
    return refuse(messageOf(error).replace(/^[A-Z](?=[a-z ])/, (initial) => initial.toLowerCase()));
  }
  const { identity, noisePublicKey } = verified;
  // A certificate is public. Only the handshake's key shows that it is the sender's own.
  if (Buffer.compare(noisePublicKey, staticKey) !== 0) {
    return refuse(
      `it shows the certificate of ${identity.name} without holding its key. Give it a credentials file of its own.`,
    );
  }
  if (identity.kind !== expected) {
    const holder = identity.kind === 'mediator' ? 'the mediator of' : 'the device';
    return refuse(
      `its credentials are those of ${holder} ${identity.name}. ` +
        `Make a ${expected}'s with "esperanto realm issue", and use those.`,
    );
  }
  return vet?.(identity) ?? identity;
}
