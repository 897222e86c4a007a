import { createHmac, timingSafeEqual } from 'node:crypto';
import type { Random } from '../base/random.js';
import type { Peer } from './carrier.js';
import { COOKIE_BYTES } from './datagram.js';

const SECRET_BYTES = 32;
/** A cookie is good for the period in which it was made, and the next. */
const PERIOD_MS = 5_000;

/** Lets a dialler prove that it receives at its address, at no cost in memory (RFC 9000, section 8.1.2). */
export class Cookies {
  readonly #random: Random;
  #secret: Uint8Array | undefined;

  constructor(random: Random) {
    this.#random = random;
  }

  make(connectionId: number, { host, port }: Peer, nowMs: number): Buffer {
    this.#secret ??= this.#random.bytes(SECRET_BYTES);
    return createHmac('sha256', this.#secret)
      .update(`${Math.floor(nowMs / PERIOD_MS)} ${connectionId} ${port} ${host}`)
      .digest()
      .subarray(0, COOKIE_BYTES);
  }

  isGood(cookie: Uint8Array, connectionId: number, from: Peer, nowMs: number): boolean {
    if (cookie.every((byte) => byte === 0)) return false;
    return [nowMs, nowMs - PERIOD_MS].some((atMs) => timingSafeEqual(cookie, this.make(connectionId, from, atMs)));
  }
}
