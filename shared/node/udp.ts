import { createSocket, type RemoteInfo, type Socket, type SocketOptions } from 'node:dgram';
import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { isIP } from 'node:net';
import { type Endpoint, formatEndpoint, isWildcard } from '../base/endpoint.js';
import { EsperantoError, messageOf, systemCodeOf } from '../base/errors.js';
import { systemClock } from './system-clock.js';
import type { Carrier, Network } from '../transport/carrier.js';
import { EveryAddress } from './every-address.js';
import { SendMemory } from '../transport/send-memory.js';

/** The system's default drops much of a burst. It may grant less than this. */
const SOCKET_BUFFER_BYTES = 4 * 1024 * 1024;
/** After this many datagrams and this long without an answer, a dialler checks whether its own address changed. */
const UNANSWERED_DATAGRAMS = 3;
const ROUTE_CHECK_MS = 200;
const DRAIN_POLL_MS = 5;
const DRAIN_POLLS = 100;

const UNREACHABLE = new Map([
  ['ECONNREFUSED', 'connection refused'],
  ['ECONNRESET', 'connection refused'],
  ['EHOSTUNREACH', 'host unreachable'],
  ['ENETUNREACH', 'network unreachable'],
]);

const BIND_FAILURES = new Map([
  ['EADDRINUSE', 'the port is already in use. Stop the program that has it, or choose another port.'],
  ['EACCES', 'permission denied. Choose a port above 1023.'],
  ['EADDRNOTAVAIL', 'this machine has no such address. Use one of its own, such as 127.0.0.1.'],
  ['EAFNOSUPPORT', 'this machine has no IPv6. Use an IPv4 address, such as 127.0.0.1.'],
  ['ENOTFOUND', 'name not found. Check the spelling, or use an IP address.'],
  ['EAI_AGAIN', 'name not found. Check the spelling, or use an IP address.'],
]);

const sendMemory = new SendMemory();

/** Makes a socket, and runs `start`, which must lead to the event `ready` or to an error. */
async function openSocket(host: string, ready: string, start: (socket: Socket) => void): Promise<Socket> {
  const family = isIP(host);
  // Every host here is an IP address already; Node's own lookup would put off each send to the next tick.
  const skipLookup: SocketOptions['lookup'] = (address, _options, done) => done(null, address, family);
  const socket = createSocket({ type: family === 6 ? 'udp6' : 'udp4', lookup: skipLookup });
  try {
    const opened = once(socket, ready);
    start(socket);
    await opened;
  } catch (error) {
    socket.close();
    throw error;
  }
  try {
    socket.setRecvBufferSize(SOCKET_BUFFER_BYTES);
    socket.setSendBufferSize(SOCKET_BUFFER_BYTES);
  } catch {
    // Some systems refuse a large buffer instead of trimming it. Congestion control copes with the default.
  }
  return socket;
}

function connectSocket({ host, port }: Endpoint): Promise<Socket> {
  return openSocket(host, 'connect', (socket) => socket.connect(port, host));
}

function bindSocket({ host, port }: Endpoint): Promise<Socket> {
  return openSocket(host, 'listening', (socket) => socket.bind({ address: host, port, exclusive: true }));
}

function localOf(socket: Socket): Endpoint {
  const { address, port } = socket.address();
  return { host: address, port };
}

function closeWhenDrained(socket: Socket, pollsLeft = DRAIN_POLLS): void {
  if (socket.getSendQueueCount() === 0 || pollsLeft === 0) socket.close();
  else systemClock.after(DRAIN_POLL_MS, () => closeWhenDrained(socket, pollsLeft - 1));
}

/** A socket that talks to anyone. */
class BoundCarrier implements Carrier {
  readonly local: Endpoint;
  receive: Carrier['receive'];
  unreachable: Carrier['unreachable'];
  #socket: Socket | undefined;

  constructor(socket: Socket) {
    this.#socket = socket;
    this.local = localOf(socket);
    socket.on('message', (datagram: Buffer, { address, port }: RemoteInfo) =>
      this.receive?.(datagram, { host: address, port }),
    );
    // An error here concerns one datagram to one unnamed peer, and that peer's connection will notice the loss.
    socket.on('error', () => {});
  }

  allocate(bytes: number): Buffer {
    return sendMemory.take(bytes);
  }

  send(datagram: Uint8Array, { host, port }: Endpoint): void {
    try {
      this.#socket?.send(datagram, port, host);
      sendMemory.handleSent(this.#socket);
    } catch {
      // A datagram can claim to come from port 0, which cannot be answered.
    }
  }

  close(): void {
    if (this.#socket !== undefined) closeWhenDrained(this.#socket);
    this.#socket = this.receive = undefined;
  }
}

/**
 * A connected socket, which is faster and hears ICMP errors. It also keeps its source address for good, even after
 * the machine has lost that address, so it is replaced when answers stop and a new socket would get another.
 */
class ConnectedCarrier implements Carrier {
  local: Endpoint;
  receive: Carrier['receive'];
  unreachable: Carrier['unreachable'];
  readonly #remote: Endpoint;
  #socket: Socket | undefined;
  #unanswered = 0;
  #checkRouteAtMs = 0;

  constructor(socket: Socket, remote: Endpoint) {
    this.#remote = remote;
    this.local = localOf(socket);
    this.#adopt(socket);
  }

  allocate(bytes: number): Buffer {
    return sendMemory.take(bytes);
  }

  send(datagram: Uint8Array): void {
    this.#socket?.send(datagram);
    sendMemory.handleSent(this.#socket);
    if (++this.#unanswered < UNANSWERED_DATAGRAMS) return;
    const nowMs = systemClock.now();
    const due = this.#unanswered > UNANSWERED_DATAGRAMS && nowMs >= this.#checkRouteAtMs;
    if (due || this.#unanswered === UNANSWERED_DATAGRAMS) this.#checkRouteAtMs = nowMs + ROUTE_CHECK_MS;
    if (due) void this.#followRoute();
  }

  close(): void {
    if (this.#socket !== undefined) closeWhenDrained(this.#socket);
    this.#socket = this.receive = this.unreachable = undefined;
  }

  #adopt(socket: Socket): void {
    this.#socket = socket;
    socket.on('message', (datagram: Buffer) => {
      this.#unanswered = 0;
      this.receive?.(datagram, this.#remote);
    });
    socket.on('error', (error) => {
      const cause = UNREACHABLE.get(systemCodeOf(error) ?? '');
      if (cause !== undefined) this.unreachable?.(cause);
    });
  }

  async #followRoute(): Promise<void> {
    // With no route at all there is nothing to move to yet; a later send looks again.
    const socket = await connectSocket(this.#remote).catch(() => undefined);
    if (socket === undefined) return;
    const local = localOf(socket);
    if (this.#socket === undefined || local.host === this.local.host) return void socket.close();
    this.#socket.close();
    this.local = local;
    this.#adopt(socket);
  }
}

async function resolve(host: string): Promise<readonly string[]> {
  if (isIP(host) !== 0) return [host];
  return [...new Set((await lookup(host, { all: true })).map(({ address }) => address))];
}

export const udpNetwork: Network = {
  resolve,
  async open(to: Endpoint): Promise<Carrier> {
    try {
      return new ConnectedCarrier(await connectSocket(to), to);
    } catch (error) {
      const reason = UNREACHABLE.get(systemCodeOf(error) ?? '') ?? messageOf(error);
      throw new EsperantoError('unavailable', reason, { cause: error });
    }
  },
};

/** Opens a UDP port for a `Listener`. With port 0 the system picks one, which `local` then gives. */
export async function bindUdp(listen: Endpoint): Promise<Carrier> {
  try {
    const addresses = await resolve(listen.host);
    const host = addresses.find((address) => isIP(address) === 4) ?? addresses[0] ?? listen.host;
    const socket = await bindSocket({ host, port: listen.port });
    if (!isWildcard(host)) return new BoundCarrier(socket);
    // The wildcard has served to find a port that is free on every address.
    const local = localOf(socket);
    await once(socket.close(), 'close');
    return await EveryAddress.open(local, async (endpoint) => new BoundCarrier(await bindSocket(endpoint)));
  } catch (error) {
    const code = systemCodeOf(error) ?? '';
    const reason = BIND_FAILURES.get(code) ?? `${messageOf(error)}. Check the address and the port.`;
    throw new EsperantoError(
      code === 'EADDRINUSE' ? 'already_exists' : code === 'EACCES' ? 'permission_denied' : 'invalid_argument',
      `Cannot listen on UDP ${formatEndpoint(listen)}: ${reason}`,
      { cause: error },
    );
  }
}
