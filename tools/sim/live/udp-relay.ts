import { createSocket, type RemoteInfo, type Socket } from 'node:dgram';
import { once } from 'node:events';
import { formatEndpoint, isLoopback, parseEndpoint } from '../../../shared/base/endpoint.js';
import { EsperantoError, quote } from '../../../shared/base/errors.js';
import { DEFAULT_BUFFER_MS } from '../link-quality.js';
import { seededRandom } from '../seeded-random.js';

/** Faults apply in each direction. Shares run from 0 to 1. */
export interface RelayFaults {
  readonly loss?: number;
  readonly duplicate?: number;
  /** The share of datagrams held back for long enough that others overtake them. */
  readonly reorder?: number;
  readonly delayMs?: number;
  /** Up to this much is added to each delay at random. */
  readonly jitterMs?: number;
  readonly bytesPerSecond?: number;
  readonly bufferMs?: number;
}

export interface UdpRelayOptions extends RelayFaults {
  /** `HOST:PORT` on IPv4 loopback. */
  readonly target: string;
  readonly seed?: number;
}

export interface UdpRelay {
  /** What to connect to instead of the target. */
  readonly address: string;
  /** Drops everything, silently, until `restore`. */
  cut(): void;
  restore(): void;
  /** Replaces all the faults. */
  change(faults: RelayFaults): void;
  close(): Promise<void>;
}

const LOOPBACK = '127.0.0.1';
const LONGEST_HOLD_MS = 10;
/** Beyond this, the client that has been quiet for longest loses its mapping, as behind a NAT. */
const MOST_CLIENTS = 256;
const RECEIVE_BUFFER_BYTES = 4 * 1024 * 1024;

/** A bad network in front of a UDP port on this machine. The target sees each client at an address of its own. */
export async function startUdpRelay(options: UdpRelayOptions): Promise<UdpRelay> {
  const target = parseEndpoint(options.target, "The relay's target");
  if (!isLoopback(target.host) || target.host.includes(':')) {
    throw new EsperantoError('invalid_argument', `A relay cannot reach ${quote(options.target)}. Use ${LOOPBACK}.`);
  }
  const random = seededRandom(options.seed ?? 1, 'udp relay');
  const delayed = new Set<NodeJS.Timeout>();
  /** Each client's socket towards the target, the most recently used last. */
  const upstreams = new Map<string, Socket>();
  let faults: RelayFaults = options;
  /** When the last byte so far will have left, in each direction. */
  const idleAtMs = { up: 0, down: 0 };
  let isCut = false;
  let closed: Promise<void> | undefined;

  function pass(direction: 'up' | 'down', bytes: number, send: () => void): void {
    const { loss = 0, duplicate = 0, reorder = 0, delayMs = 0, jitterMs = 0, bytesPerSecond = Infinity } = faults;
    const nowMs = performance.now();
    const aheadMs = Math.max(0, idleAtMs[direction] - nowMs);
    if (isCut || random.fraction() < loss || aheadMs > (faults.bufferMs ?? DEFAULT_BUFFER_MS)) return;
    const queueMs = aheadMs + (1_000 * bytes) / bytesPerSecond;
    idleAtMs[direction] = nowMs + queueMs;
    for (let copies = random.fraction() < duplicate ? 2 : 1; copies > 0; copies--) {
      const holdMs = random.fraction() < reorder ? 1 + LONGEST_HOLD_MS * random.fraction() : 0;
      const waitMs = Math.round(queueMs + delayMs + jitterMs * random.fraction() + holdMs);
      if (waitMs === 0) send();
      else {
        const timer = setTimeout(() => {
          delayed.delete(timer);
          if (!isCut) send();
        }, waitMs);
        delayed.add(timer);
      }
    }
  }

  function admit(client: RemoteInfo): string {
    const key = `${client.address}:${client.port}`;
    const upstream =
      upstreams.get(key) ??
      openSocket((datagram) =>
        pass('down', datagram.length, () => front.send(datagram, client.port, client.address)),
      ).on('error', () => {});
    upstreams.delete(key);
    upstreams.set(key, upstream);
    for (const [oldest, socket] of upstreams) {
      if (upstreams.size <= MOST_CLIENTS) break;
      upstreams.delete(oldest);
      socket.close();
    }
    return key;
  }

  const front = openSocket((datagram, client) => {
    const key = admit(client);
    pass('up', datagram.length, () => upstreams.get(key)?.send(datagram, target.port, target.host));
  });
  await once(front, 'listening');
  // A datagram that cannot be sent is one more lost datagram.
  front.on('error', () => {});

  async function close(): Promise<void> {
    isCut = true;
    for (const timer of delayed) clearTimeout(timer);
    const sockets = [front, ...upstreams.values()];
    await Promise.all(sockets.map((socket) => new Promise<void>((resolve) => socket.close(resolve))));
  }

  return {
    address: formatEndpoint({ host: LOOPBACK, port: front.address().port }),
    cut: () => void (isCut = true),
    restore: () => void (isCut = false),
    change: (changed) => void (faults = changed),
    close: () => (closed ??= close()),
  };
}

function openSocket(receive: (datagram: Buffer, from: RemoteInfo) => void): Socket {
  return createSocket({ type: 'udp4', recvBufferSize: RECEIVE_BUFFER_BYTES }, receive).bind(0, LOOPBACK);
}
