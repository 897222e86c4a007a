import { asBuffer } from '../base/bytes.js';
import type { Random } from '../base/random.js';
import type { Peer } from './carrier.js';

const AMPLIFICATION_FACTOR = 3;
const CHALLENGE_BYTES = 6;

export function isSameEndpoint(one: Peer, other: Peer): boolean {
  return (
    one.port === other.port && one.host === other.host && one.overStream === other.overStream && one.via === other.via
  );
}

/** Where the peer is, and whether it has proved that it can be reached there (RFC 9000, section 8). */
export class Path {
  remote: Peer;
  /** The number that the peer must echo. Unset while the address is validated. */
  challenge: number | undefined;
  #creditBytes = Infinity;

  constructor(validated: Peer) {
    this.remote = validated;
  }

  moveTo(to: Peer, random: Random): void {
    this.remote = { ...to };
    this.challenge = asBuffer(random.bytes(CHALLENGE_BYTES)).readUIntLE(0, CHALLENGE_BYTES);
    this.#creditBytes = 0;
  }

  handleReceived(bytes: number, from: Peer): void {
    if (this.challenge !== undefined && isSameEndpoint(from, this.remote))
      this.#creditBytes += AMPLIFICATION_FACTOR * bytes;
  }

  handleResponse(response: number): void {
    if (response !== this.challenge) return;
    this.challenge = undefined;
    this.#creditBytes = Infinity;
  }

  /** Returns whether this many bytes may be sent, and if so counts them. */
  spend(bytes: number): boolean {
    if (bytes > this.#creditBytes) return false;
    this.#creditBytes -= bytes;
    return true;
  }
}
