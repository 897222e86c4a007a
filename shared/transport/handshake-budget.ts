import { Debt } from '../base/clock.js';
import type { Peer } from './carrier.js';

/** This much time's worth of handshakes may come at once. Connected peers wait while they are computed. */
const BURST_MS = 250;
/** Hellos without a cookie that come faster than this part of the rate are a sign of load. */
const UNPROVEN_SHARE = 1 / 4;
/** Cookies are asked for until this long after the last sign of load. */
const LOAD_MS = 1_000;
/** One address may waste this part of the rate, and of a burst, on handshakes that are not accepted. */
const ADDRESS_SHARE = 1 / 10;
const ADDRESS_BURST_SHARE = 1 / 2;
const SMALLEST_ADDRESS_BURST = 32;
/** A dialler keeps well within this, so one socket's flood leaves its neighbours behind a NAT their share. */
const PORT_HANDSHAKES_PER_SECOND = 4;
const PORT_BURST = 8;
const EVERYONE = '';

/** A token bucket for each key. A full bucket is forgotten, so only those that spent lately take memory. */
class Buckets {
  /** The least recent spender first. */
  readonly #debts = new Map<string, Debt>();
  readonly #costMs: number;
  readonly #burstMs: number;

  constructor(perSecond: number, burst: number) {
    this.#costMs = 1_000 / perSecond;
    this.#burstMs = burst * this.#costMs;
  }

  get size(): number {
    return this.#debts.size;
  }

  allows(key: string, nowMs: number): boolean {
    return (this.#debts.get(key)?.paidAtMs ?? -Infinity) < nowMs + this.#burstMs;
  }

  spend(key: string, nowMs: number): void {
    const debt = this.#debts.get(key) ?? new Debt();
    debt.add(this.#costMs, nowMs);
    this.#debts.delete(key);
    for (const [other, { paidAtMs }] of this.#debts) {
      if (paidAtMs > nowMs) break;
      this.#debts.delete(other);
    }
    this.#debts.set(key, debt);
  }

  refund(key: string): void {
    const debt = this.#debts.get(key);
    if (debt !== undefined) debt.paidAtMs -= this.#costMs;
  }
}

/** Shares a listener's handshake rate out, so that no one source can take it all. */
export class HandshakeBudget {
  readonly #all: Buckets;
  readonly #unproven: Buckets;
  readonly #addresses: Buckets;
  readonly #ports = new Buckets(PORT_HANDSHAKES_PER_SECOND, PORT_BURST);
  #loadedUntilMs = -Infinity;

  constructor(perSecond: number) {
    const burst = (perSecond * BURST_MS) / 1_000;
    this.#all = new Buckets(perSecond, burst);
    this.#unproven = new Buckets(perSecond * UNPROVEN_SHARE, burst * UNPROVEN_SHARE);
    this.#addresses = new Buckets(
      perSecond * ADDRESS_SHARE,
      Math.max(SMALLEST_ADDRESS_BURST, burst * ADDRESS_BURST_SHARE),
    );
  }

  /** How many addresses and ports are remembered. */
  get sources(): number {
    return this.#addresses.size + this.#ports.size;
  }

  /** For a hello whose source may be forged, and so is charged to no address. False means: ask for a cookie. */
  admitUnproven(nowMs: number): boolean {
    if (this.#unproven.allows(EVERYONE, nowMs)) this.#unproven.spend(EVERYONE, nowMs);
    else this.#loadedUntilMs = nowMs + LOAD_MS;
    if (nowMs < this.#loadedUntilMs || !this.#all.allows(EVERYONE, nowMs)) return false;
    this.#all.spend(EVERYONE, nowMs);
    return true;
  }

  /** For a hello that is known to come from `from`. */
  admitProven(from: Peer, nowMs: number): boolean {
    const charges: [Buckets, string][] = [
      [this.#all, EVERYONE],
      [this.#addresses, networkOf(from.host)],
      [this.#ports, portOf(from)],
    ];
    if (!charges.every(([buckets, key]) => buckets.allows(key, nowMs))) return false;
    for (const [buckets, key] of charges) buckets.spend(key, nowMs);
    return true;
  }

  /** An accepted handshake costs its source nothing, so a whole fleet can connect from behind one NAT. */
  refund(from: Peer): void {
    this.#addresses.refund(networkOf(from.host));
    this.#ports.refund(portOf(from));
  }
}

function portOf({ host, port, overStream }: Peer): string {
  return `${host} ${port} ${overStream === true}`;
}

/** An IPv4 address, or the first half of an IPv6 address, since one host may own all of the second. */
function networkOf(host: string): string {
  const [address = host] = host.split('%');
  if (address.includes('.')) return address;
  const [head = [], tail = []] = address.split('::').map((part) => (part === '' ? [] : part.split(':')));
  const zeros = Array.from({ length: 8 - head.length - tail.length }, () => '0');
  return [...head, ...zeros, ...tail].slice(0, 4).join(':');
}
