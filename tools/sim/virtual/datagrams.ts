import { isIP } from 'node:net';
import type { Carrier, Network } from '../../../shared/transport/carrier.js';
import { formatEndpoint, type Endpoint } from '../../../shared/base/endpoint.js';
import { EsperantoError, quote } from '../../../shared/base/errors.js';
import type { Random } from '../../../shared/base/random.js';
import { DEFAULT_BUFFER_MS, type LinkQuality } from '../link-quality.js';
import type { Host, VirtualProcess } from './process.js';
import type { Timeline } from './timeline.js';
import type { Topology } from './topology.js';

/** An MTU of 1,500 bytes, less the IPv4 and UDP headers. Larger datagrams vanish. */
const LARGEST_DATAGRAM_BYTES = 1_472;
const FIRST_EPHEMERAL_PORT = 32_768;
const EPHEMERAL_PORTS = 28_000;
/** How many datagrams wait for a suspended process. */
const SOCKET_BUFFER_DATAGRAMS = 256;
const LONGEST_HOLD_MS = 200;

interface Socket {
  readonly carrier: Carrier;
  readonly process: VirtualProcess;
  /** Where others see it. A NAT may change that. */
  seenAt: Endpoint;
}

interface Interface {
  readonly host: Host;
  /** By the port at which others see them. */
  readonly sockets: Map<number, Socket>;
  opened: number;
}

const nextPort = (plug: Interface): number => FIRST_EPHEMERAL_PORT + (plug.opened++ % EPHEMERAL_PORTS);

/** UDP between simulated hosts. */
export class DatagramNetwork {
  readonly #timeline: Timeline;
  readonly #topology: Topology;
  readonly #random: Random;
  readonly #interfaces = new Map<string, Interface>();
  /** The directions in which a burst of loss is under way. */
  readonly #bursts = new Set<string>();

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
      open: (to) => Promise.resolve(this.bind(process, nextPort(this.#interfaceOf(process.host)), to)),
    };
  }

  /** Opens a socket. Like a real one, it hears that a port is closed only if it has a single `peer`. */
  bind(process: VirtualProcess, port: number, peer?: Endpoint): Carrier {
    const { sockets } = this.#interfaceOf(process.host);
    const isOpen = (): boolean => process.alive && sockets.get(socket.seenAt.port) === socket;
    const refused = (): void => {
      if (peer === undefined) return;
      process.input(() => isOpen() && carrier.unreachable?.(`nothing listens at ${formatEndpoint(peer)}`));
    };
    const carrier: Carrier = {
      local: { host: process.host.ip, port },
      receive: undefined,
      unreachable: undefined,
      send: (datagram, to) => {
        if (isOpen()) this.#carry(datagram, socket, to, refused);
      },
      close: () => {
        if (sockets.get(socket.seenAt.port) === socket) sockets.delete(socket.seenAt.port);
        forget();
      },
    };
    const socket: Socket = { carrier, process, seenAt: carrier.local };
    const forget = process.onDeath(() => carrier.close());
    if (process.alive) sockets.set(port, socket);
    return carrier;
  }

  /** Takes a host's present address away. Its sockets fall silent. */
  unplug(host: Host): void {
    this.#interfaces.get(host.ip)?.sockets.clear();
    this.#interfaces.delete(host.ip);
  }

  /** Moves each of a host's sockets to another port, as others see it. */
  rebind(host: Host): void {
    const plug = this.#interfaceOf(host);
    const sockets = [...plug.sockets.values()];
    plug.sockets.clear();
    for (const socket of sockets) {
      socket.seenAt = { host: host.ip, port: nextPort(plug) };
      plug.sockets.set(socket.seenAt.port, socket);
    }
  }

  #interfaceOf(host: Host): Interface {
    const found = this.#interfaces.get(host.ip) ?? { host, sockets: new Map<number, Socket>(), opened: 0 };
    this.#interfaces.set(host.ip, found);
    return found;
  }

  #carry(datagram: Uint8Array, { process, seenAt }: Socket, to: Endpoint, refused: () => void): void {
    const target = this.#interfaces.get(to.host);
    if (target === undefined) return;
    const here = process.host.name;
    const there = target.host.name;
    const { passes, quality, bottleneck } = this.#topology.way(here, there);
    if (!passes) return;
    const { blockings } = this.#topology;
    const { delayMs, jitterMs, duplicate, reorder, corrupt, mtuBytes = LARGEST_DATAGRAM_BYTES, udp = true } = quality;
    if (!udp || datagram.length > mtuBytes || this.#isLost(here, there, quality)) return;
    const { nowMs } = this.#timeline;
    if (bottleneck !== undefined && bottleneck.queueMs(nowMs) > (quality.bufferMs ?? DEFAULT_BUFFER_MS)) return;
    const queueMs = (bottleneck?.send(datagram.length, nowMs) ?? nowMs) - nowMs;

    for (let copies = this.#happens(duplicate) ? 2 : 1; copies > 0; copies--) {
      // Each receiver may decrypt in place, and the sender may still be holding the original.
      const copy = Buffer.from(datagram);
      if (copy.length > 0 && this.#happens(corrupt)) this.#flipBit(copy);
      const heldMs = this.#happens(reorder) ? LONGEST_HOLD_MS * this.#random.fraction() : 0;
      this.#timeline.after(queueMs + heldMs + delayMs + jitterMs * this.#random.fraction(), () => {
        if (this.#topology.blockings !== blockings && !this.#topology.passes(here, there)) return;
        const socket = target.sockets.get(to.port);
        if (socket === undefined) {
          if (this.#topology.passes(there, here)) this.#timeline.after(delayMs, refused);
        } else if (socket.process.heldInput < SOCKET_BUFFER_DATAGRAMS) {
          socket.process.input(
            () => target.sockets.get(socket.seenAt.port) === socket && socket.carrier.receive?.(copy, seenAt),
          );
        }
      });
    }
  }

  #happens(share: number | undefined): boolean {
    return share !== undefined && this.#random.fraction() < share;
  }

  /** Gilbert's model: a link is either losing everything or nothing. */
  #isLost(from: string, to: string, { loss, burst = 1 }: LinkQuality): boolean {
    if (burst <= 1 || loss === 0 || loss === 1) return this.#happens(loss);
    const direction = `${from} ${to}`;
    const ends = Math.min(1 / burst, (1 - loss) / loss);
    const isLost = this.#happens(this.#bursts.delete(direction) ? 1 - ends : (ends * loss) / (1 - loss));
    if (isLost) this.#bursts.add(direction);
    return isLost;
  }

  #flipBit(datagram: Buffer): void {
    const bit = Math.floor(this.#random.fraction() * datagram.length * 8);
    datagram.writeUInt8(datagram.readUInt8(bit >> 3) ^ (1 << (bit & 7)), bit >> 3);
  }
}
