import { platform } from '#platform';
import { readFloat, readUint, writeFloat, writeUint } from '../base/bytes.js';
import { EsperantoError, messageOf } from '../base/errors.js';
import type { Identity, Membership } from '../base/identity.js';
import { KEEPALIVE_MS } from '../base/keepalive.js';
import { WIRE_VERSION } from '../base/pipe.js';
import { KEY_BYTES, type KeyPair, type NoiseState } from '../base/platform.js';
import type { Random } from '../base/random.js';
import { HELLO, PacketCipher, type PacketCounters, prefix, type Role } from './packets.js';

const CLOCK_BYTES = 8;
const KEEPALIVE_BYTES = 4;
const LENGTH_AT = CLOCK_BYTES + KEEPALIVE_BYTES;
const CERTIFICATE_AT = LENGTH_AT + 2;

/** What the peer's handshake message says. It has proved that it holds `staticKey`, and nothing more. */
export interface Introduction {
  readonly peerMs: number;
  /** A dialler's. */
  readonly keepaliveMs: number;
  readonly staticKey: Uint8Array;
  readonly certificate: Uint8Array | undefined;
}

export function generateKeyPair(random: Random): KeyPair {
  return platform.crypto.keyPairOf(random.bytes(KEY_BYTES));
}

/**
 * One side of a Noise XX handshake. The payload of the second and third messages is a reading of the sender's clock,
 * a dialler's keepalive, and a certificate, if there is one.
 * Each message can be read once: after a failure, the handshake is of no more use.
 */
export class Handshake {
  readonly membership: Membership | undefined;
  readonly #role: Role;
  readonly #connectionId: number;
  readonly #noise: NoiseState;

  /** `anonymousKeys` serve where there is no `membership`. */
  constructor(role: Role, connectionId: number, anonymousKeys: KeyPair, random: Random, membership?: Membership) {
    this.membership = membership;
    this.#role = role;
    this.#connectionId = connectionId;
    const prologue = platform.concat([
      platform.fromText(`NCSOCKS ${WIRE_VERSION}`, 'utf8'),
      prefix(HELLO, connectionId),
    ]);
    const keys = membership?.noiseKeys ?? anonymousKeys;
    this.#noise = platform.crypto.startNoise(role === 'dialler', prologue, keys, () => generateKeyPair(random));
  }

  writeHello(): Uint8Array {
    return this.#noise.send(new Uint8Array(0));
  }

  /** Reads a hello and writes the welcome, unless the hello holds no usable key. */
  answerHello(hello: Uint8Array, nowMs: number): Uint8Array | undefined {
    try {
      this.#read(hello);
      return this.write(nowMs);
    } catch {
      return undefined;
    }
  }

  write(nowMs: number, keepaliveMs = 0): Uint8Array {
    const certificate = this.membership?.certificate ?? new Uint8Array(0);
    const payload = new Uint8Array(CERTIFICATE_AT + certificate.length);
    writeFloat(nowMs, payload, 0, CLOCK_BYTES);
    writeUint(Math.ceil(keepaliveMs), payload, CLOCK_BYTES, KEEPALIVE_BYTES);
    writeUint(certificate.length, payload, LENGTH_AT, 2);
    payload.set(certificate, CERTIFICATE_AT);
    return this.#noise.send(payload);
  }

  /** Reads a welcome or a finish. Returns nothing if the message is not authentic. */
  read(message: Uint8Array): Introduction | undefined {
    try {
      const payload = this.#read(message);
      const peerMs = readFloat(payload, 0, CLOCK_BYTES);
      const keepaliveMs = Math.min(readUint(payload, CLOCK_BYTES, KEEPALIVE_BYTES), KEEPALIVE_MS.most);
      const length = readUint(payload, LENGTH_AT, 2);
      const end = CERTIFICATE_AT + length;
      if (!Number.isFinite(peerMs) || end > payload.length) return undefined;
      const certificate = length === 0 ? undefined : payload.subarray(CERTIFICATE_AT, end);
      return { peerMs, keepaliveMs, staticKey: this.#noise.rs, certificate };
    } catch {
      return undefined;
    }
  }

  /** Only after the third message. */
  cipher(counters: PacketCounters, nowMs: number): PacketCipher {
    return new PacketCipher(this.#role, this.#connectionId, this.#noise.tx, this.#noise.rx, counters, nowMs);
  }

  #read(message: Uint8Array): Uint8Array {
    return this.#noise.recv(platform.concat([message]));
  }
}

/** Has the last word on a member of the realm. Returns why it is refused, if it is. */
export type Vet = (identity: Identity) => EsperantoError | undefined;

const NO_CREDENTIALS = {
  device: 'it has no credentials. Give it a file from "esperanto realm issue", or short-lived ones from a back end.',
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
  if (!platform.isEqual(noisePublicKey, staticKey)) {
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
