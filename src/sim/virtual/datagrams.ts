import { isIP } from 'node:net';
import type { Carrier, Network } from '../../ncsocks/carrier.js';
import { formatEndpoint, type Endpoint } from '../../platform/endpoint.js';
import { EsperantoError, quote } from '../../platform/errors.js';
import type { Random } from '../../platform/random.js';
import type { Host, VirtualProcess } from './process.js';
import type { Timeline } from './timeline.js';
import type { Topology } from './topology.js';

/** An MTU of 1,500 bytes, less the IPv4 and UDP headers. Larger datagrams vanish. */
const LARGEST_DATAGRAM_BYTES = 1_472;
const FIRST_EPHEMERAL_PORT = 32_768;
const EPHEMERAL_PORTS = 28_000;

interface Interface {
  readonly host: Host;
  readonly sockets: Map<number, Carrier>;
  opened: number;
}

/** UDP between simulated hosts. */
export class DatagramNetwork {
  readonly #timeline: Timeline;
  readonly #topology: Topology;
  readonly #random: Random;
  readonly #interfaces = new Map<string, Interface>();

  constructor(timeline: Timeline, topology: Topology, random: Random) {
    this.#timeline = timeline;
    this.#topology = topology;
    this.#random = random;
  }

  /** The network as a device's process sees it. */
  viewFrom(process: VirtualProcess): Network {
    return {
      resolve: (host) =>
        isIP(host) === 0
          ? Promise.reject(new EsperantoError('unavailable', `A simulated world has no host named ${quote(host)}.`))
          : Promise.resolve([host]),
      open: (to) => {
        const port = FIRST_EPHEMERAL_PORT + (this.#interfaceOf(process.host).opened++ % EPHEMERAL_PORTS);
        return Promise.resolve(this.bind(process, port, to));
      },
    };
  }

  /** Opens a socket. Like a real one, it hears that a port is closed only if it has a single `peer`. */
  bind(process: VirtualProcess, port: number, peer?: Endpoint): Carrier {
    const { sockets } = this.#interfaceOf(process.host);
    const isOpen = (): boolean => process.alive && sockets.get(port) === socket;
    const refused = (): void => {
      if (peer !== undefined && isOpen()) socket.unreachable?.(`nothing listens at ${formatEndpoint(peer)}`);
    };
    const socket: Carrier = {
      local: { host: process.host.ip, port },
      receive: undefined,
      unreachable: undefined,
      send: (datagram, to) => {
        if (isOpen()) this.#carry(datagram, process.host, socket.local, to, refused);
      },
      close: () => {
        if (sockets.get(port) === socket) sockets.delete(port);
        forget();
      },
    };
    const forget = process.onDeath(() => socket.close());
    if (process.alive) sockets.set(port, socket);
    return socket;
  }

  #interfaceOf(host: Host): Interface {
    const found = this.#interfaces.get(host.ip) ?? { host, sockets: new Map<number, Carrier>(), opened: 0 };
    this.#interfaces.set(host.ip, found);
    return found;
  }

  #carry(datagram: Uint8Array, sender: Host, from: Endpoint, to: Endpoint, refused: () => void): void {
    const target = this.#interfaces.get(to.host);
    if (target === undefined || datagram.length > LARGEST_DATAGRAM_BYTES) return;
    if (!this.#topology.passes(sender.name, target.host.name)) return;
    const { delayMs, jitterMs, loss, duplicate } = this.#topology.quality(sender.name, target.host.name);
    if (this.#random.fraction() < loss) return;
    for (let copies = this.#random.fraction() < duplicate ? 2 : 1; copies > 0; copies--) {
      // Each receiver may decrypt in place, and the sender may still be holding the original.
      const copy = Buffer.from(datagram);
      this.#timeline.after(delayMs + jitterMs * this.#random.fraction(), () => {
        if (!this.#topology.passes(sender.name, target.host.name)) return;
        const socket = target.sockets.get(to.port);
        if (socket === undefined) this.#timeline.after(delayMs, refused);
        else socket.receive?.(copy, from);
      });
    }
  }
}
