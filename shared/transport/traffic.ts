// What a device's connections cost it on the air, and how much of that it may spend while it cannot connect.
import { Debt } from '../base/clock.js';
import { platform } from '#platform';
import { type Endpoint, isOverTls } from '../base/endpoint.js';
import type { Network } from './carrier.js';
import { MeteredCarrier, type Traffic } from './connection.js';
import { HAS_UDP } from './has-udp.js';
import { UpgradeError } from './stream-protocol.js';

const IP_BYTES = { v4: 20, v6: 40 } as const;
const UDP_BYTES = 8;
/** With timestamps. */
const TCP_BYTES = 32;
const WEBSOCKET_FRAME_BYTES = 6;
/** What the system sends for us is out of sight, so these are estimates. */
const UNANSWERED_SYNS = 3;
const SYN_BYTES = 40;
const UPGRADE_BYTES = { sent: 400, received: 300 } as const;
const TLS_BYTES = { sent: 700, received: 4_500, record: 22 } as const;
const LOOKUP_BYTES = { sent: 160, received: 240 } as const;
const DISCOVERY_BYTES = { sent: 70, receivedForEach: 300 } as const;

function ipBytes({ host }: Endpoint): number {
  return platform.ipVersion(host) === 6 ? IP_BYTES.v6 : IP_BYTES.v4;
}

/** The same network, with all that passes through it added to `traffic`. */
export function meterNetwork(network: Network, traffic: Traffic): Network {
  const count = (sent: number, received: number): void => {
    traffic.sent += sent;
    traffic.received += received;
    traffic.dialling += sent + received;
  };
  const countLookup = (host: string): void => {
    if (platform.ipVersion(host) === 0) count(LOOKUP_BYTES.sent, LOOKUP_BYTES.received);
  };
  const metered: Network = {
    resolve(host) {
      countLookup(host);
      return network.resolve(host);
    },
  };
  const openStream = network.openStream?.bind(network);
  const open = network.open?.bind(network);
  if (HAS_UDP && open !== undefined)
    metered.open = (to) => open(to).then((carrier) => new MeteredCarrier(carrier, traffic, ipBytes(to) + UDP_BYTES));
  if (HAS_UDP && network.discover !== undefined) {
    const discover = network.discover.bind(network);
    metered.discover = async (membership, signal) => {
      count(DISCOVERY_BYTES.sent, 0);
      const found = await discover(membership, signal);
      count(0, found.length * DISCOVERY_BYTES.receivedForEach);
      return found;
    };
  }
  if (openStream !== undefined) {
    metered.openStream = async (to, signal) => {
      const tls = isOverTls(to) ? TLS_BYTES : { sent: 0, received: 0, record: 0 };
      const countUpgrade = (): void => count(UPGRADE_BYTES.sent + tls.sent, UPGRADE_BYTES.received + tls.received);
      if (to.url !== undefined) countLookup(to.host);
      count(UNANSWERED_SYNS * (ipBytes(to) + SYN_BYTES), 0);
      try {
        const carrier = await openStream(to, signal);
        countUpgrade();
        return new MeteredCarrier(carrier, traffic, ipBytes(to) + TCP_BYTES + WEBSOCKET_FRAME_BYTES + tls.record);
      } catch (error) {
        if (error instanceof UpgradeError) countUpgrade();
        throw error;
      }
    };
  }
  return metered;
}

/** After failing for this long, a device knocks before it says hello. */
const KNOCK_AFTER_MS = 4_000;
/** Long enough for a standby to take over. */
const UNRATIONED_MS = 30_000;
/** With the default keepalive. One that asks for less idle traffic gets less of this in proportion. */
const BYTES_AN_HOUR = { most: 333_000, least: 20_000, timesKeepaliveMs: 1e9 } as const;
/** A connection that is soon closed again is charged for its greeting and refusal, but not for what it delivered. */
const GREETING_BYTES = 2_000;
const HOUR_MS = 3_600_000;
/** So much may be spent ahead, so that the budget slows no return from a short outage. */
const ADVANCE_MS = HOUR_MS / 2;

/** Keeps a device that cannot connect within a number of bytes an hour, however many addresses it tries. */
export class DiallingBudget {
  readonly #traffic: Traffic;
  readonly #bytesPerMs: number;
  readonly #debt = new Debt();
  #failingSinceMs = Infinity;
  #roundStartedAtMs = 0;
  #before = { dialling: 0, total: 0 };

  constructor(traffic: Traffic, keepaliveMs: number) {
    const { most, least, timesKeepaliveMs } = BYTES_AN_HOUR;
    this.#traffic = traffic;
    this.#bytesPerMs = Math.max(least, Math.min(most, timesKeepaliveMs / keepaliveMs)) / HOUR_MS;
  }

  knocksFirst(nowMs: number): boolean {
    return nowMs - this.#failingSinceMs >= KNOCK_AFTER_MS;
  }

  /** Earlier failures no longer say anything. */
  reset(): void {
    this.#failingSinceMs = Infinity;
  }

  handleRoundStarted(nowMs: number): void {
    this.#roundStartedAtMs = nowMs;
    const { dialling, sent, received } = this.#traffic;
    this.#before = { dialling, total: sent + received };
  }

  /** Returns when the next round can be afforded. */
  handleRoundFailed(nowMs: number): number {
    this.#failingSinceMs = Math.min(this.#failingSinceMs, nowMs);
    if (this.#roundStartedAtMs - this.#failingSinceMs < UNRATIONED_MS) return nowMs;
    const { dialling, sent, received } = this.#traffic;
    const bytes = Math.min(sent + received - this.#before.total, dialling - this.#before.dialling + GREETING_BYTES);
    this.#debt.add(bytes / this.#bytesPerMs, this.#roundStartedAtMs);
    return this.#debt.paidAtMs - ADVANCE_MS;
  }
}
