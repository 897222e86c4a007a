import { isIPv6 } from 'node:net';
import { networkInterfaces } from 'node:os';
import type { Timer } from '../base/clock.js';
import type { Endpoint } from '../base/endpoint.js';
import { systemClock } from './platform.js';
import type { Carrier, Peer } from '../transport/carrier.js';

const LOOK_EVERY_MS = 1_000;
const MOST_ADDRESSES = 1_024;

/** The addresses of this machine's working interfaces. None where a sandbox forbids asking. */
export function ownAddresses(): string[] {
  try {
    return Object.entries(networkInterfaces()).flatMap(([name, entries = []]) =>
      entries.map(({ address, scopeid }) =>
        scopeid ? `${address}%${process.platform === 'win32' ? scopeid : name}` : address,
      ),
    );
  } catch {
    return [];
  }
}

/**
 * A UDP port on every address of the machine. One wildcard socket would answer from whichever address the route to the
 * peer prefers, and the peer or its NAT drops an answer from an address that it did not ask. Node can neither tell
 * where a datagram was sent nor choose a source, so each address has a socket of its own.
 */
export class EveryAddress implements Carrier {
  readonly local: Endpoint;
  receive: Carrier['receive'];
  unreachable: Carrier['unreachable'];
  readonly #bind: (endpoint: Endpoint) => Promise<Carrier>;
  /** Oldest first. A socket outlasts its address, and works again when that comes back. */
  readonly #carriers = new Map<string, Carrier>();
  readonly #binding = new Set<string>();
  #listed: ReadonlySet<string> = new Set();
  #timer: Timer | undefined;
  #isClosed = false;

  /** `local` has the host `0.0.0.0`, or `::` for both families, and a port that is free there. */
  static async open(local: Endpoint, bind: (endpoint: Endpoint) => Promise<Carrier>): Promise<Carrier> {
    const carrier = new EveryAddress(local, bind);
    await carrier.#look();
    if (carrier.#carriers.size > 0) return carrier;
    carrier.close();
    // With no address known, the system's choice is all there is.
    return bind(local);
  }

  private constructor(local: Endpoint, bind: (endpoint: Endpoint) => Promise<Carrier>) {
    this.local = local;
    this.#bind = bind;
  }

  reachedAt(address: string): void {
    void this.#cover(address.replace(/^::ffff:(?=\d+\.)/i, ''));
  }

  allocate(bytes: number, to: Peer): Uint8Array | undefined {
    return this.#carriers.get(to.via ?? '')?.allocate?.(bytes, to);
  }

  send(datagram: Uint8Array, to: Peer): void {
    this.#carriers.get(to.via ?? '')?.send(datagram, to);
  }

  close(): void {
    this.#isClosed = true;
    this.#timer?.cancel();
    for (const carrier of this.#carriers.values()) carrier.close();
    this.#carriers.clear();
  }

  async #look(): Promise<void> {
    this.#timer = systemClock.after(LOOK_EVERY_MS, () => void this.#look());
    this.#listed = new Set(ownAddresses().filter((address) => isIPv6(this.local.host) || !isIPv6(address)));
    await Promise.all([...this.#listed].map((address) => this.#cover(address)));
  }

  async #cover(via: string): Promise<void> {
    if (this.#carriers.has(via) || this.#binding.has(via) || !this.#makeRoom()) return;
    this.#binding.add(via);
    // A new IPv6 address cannot be bound until it is known to be unique. The next look tries again.
    const carrier = await this.#bind({ host: via, port: this.local.port }).catch(() => undefined);
    this.#binding.delete(via);
    if (carrier === undefined || this.#isClosed) return carrier?.close();
    carrier.receive = (datagram, { host, port }) => this.receive?.(datagram, { host, port, via });
    this.#carriers.set(via, carrier);
  }

  #makeRoom(): boolean {
    if (this.#carriers.size + this.#binding.size < MOST_ADDRESSES) return true;
    for (const [address, carrier] of this.#carriers) {
      if (this.#listed.has(address)) continue;
      carrier.close();
      return this.#carriers.delete(address);
    }
    return false;
  }
}
