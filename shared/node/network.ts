// Node's carriers of datagrams: UDP sockets, WebSockets for where UDP is blocked, and a port that takes both.
import { createSocket, type RemoteInfo, type Socket, type SocketOptions } from 'node:dgram';
import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import type { IncomingMessage, Server } from 'node:http';
import { connect, isIP, type Socket as TcpSocket } from 'node:net';
import type { Duplex } from 'node:stream';
import type { WebSocket, WebSocketServer } from 'ws';
import { type Endpoint, formatEndpoint, isWildcard } from '../base/endpoint.js';
import { EsperantoError, messageOf, systemCodeOf } from '../base/errors.js';
import type { Carrier, Network, Peer } from '../transport/carrier.js';
import { LARGEST_DATAGRAM_BYTES } from '../transport/packets.js';
import { EveryAddress } from './every-address.js';
import { systemClock } from './platform.js';

/**
 * Memory for outgoing UDP datagrams. The system nearly always copies a datagram within `send`, so the next can be made
 * in the same place: fresh memory for each costs page faults, and brings on full garbage collections.
 */
export class SendMemory {
  #slab = Buffer.allocUnsafeSlow(0);
  #start = 0;
  #end = 0;

  take(bytes: number): Buffer {
    if (this.#start + bytes > this.#slab.length) {
      this.#slab = Buffer.allocUnsafeSlow(LARGEST_DATAGRAM_BYTES);
      this.#start = 0;
    }
    this.#end = this.#start + bytes;
    return this.#slab.subarray(this.#start, this.#end);
  }

  /** A socket that had to queue the datagram reads it later, so that memory is left to it. */
  handleSent(socket: Pick<Socket, 'getSendQueueCount'> | undefined): void {
    if (socket !== undefined && socket.getSendQueueCount() > 0) this.#start = this.#end;
  }
}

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

const STREAM_PATH = '/ncsocks';
/** Names the framing alone. The hello inside has the wire's version, so that a peer of another is told why it is refused. */
const STREAM_PROTOCOL = 'ncsocks.1';
/** Beyond this much unsent, a stream drops datagrams as a router would, and congestion control slows down. */
const STREAM_BUFFER_BYTES = 256 * 1024;
/** Pongs would queue without limit for a peer that does not read. NCSOCKS has pings of its own. */
const STREAM_OPTIONS = { maxPayload: LARGEST_DATAGRAM_BYTES, perMessageDeflate: false, autoPong: false };

/** Each binary message is one datagram. */
function readDatagrams(socket: WebSocket, receive: (datagram: Buffer) => void): void {
  socket.on('message', (data, isBinary) => (isBinary && Buffer.isBuffer(data) ? receive(data) : socket.terminate()));
  socket.on('error', () => socket.terminate());
}

class StreamCarrier implements Carrier {
  readonly local: Endpoint;
  receive: Carrier['receive'];
  unreachable: Carrier['unreachable'];
  readonly #socket: WebSocket;

  constructor(socket: WebSocket, local: Endpoint, remote: Endpoint) {
    this.#socket = socket;
    this.local = local;
    readDatagrams(socket, (datagram) => this.receive?.(datagram, remote));
    socket.on('close', () => this.unreachable?.('the WebSocket closed'));
  }

  send(datagram: Uint8Array): void {
    const socket = this.#socket;
    if (socket.readyState === socket.OPEN && socket.bufferedAmount < STREAM_BUFFER_BYTES) socket.send(datagram);
  }

  /** The system still sends what it has taken. A closing handshake would hold the process for a peer that is gone. */
  close(): void {
    this.receive = this.unreachable = undefined;
    this.#socket.terminate();
  }
}

async function openStream(to: Endpoint, signal?: AbortSignal): Promise<Carrier> {
  const tcp = connect({ host: to.host, port: to.port, noDelay: true }).on('error', () => {});
  try {
    await once(tcp, 'connect', { signal });
    const local = { host: tcp.localAddress ?? '', port: tcp.localPort ?? 0 };
    // Most devices never get here, and need not pay for loading it.
    const { WebSocket } = await import('ws');
    if (tcp.destroyed) throw new EsperantoError('unavailable', 'the connection closed');
    // A URL has no room for the zone of an IPv6 address.
    const url = `ws://${formatEndpoint({ host: to.host.replace(/%.*/, ''), port: to.port })}${STREAM_PATH}`;
    const socket = new WebSocket(url, STREAM_PROTOCOL, { ...STREAM_OPTIONS, createConnection: () => tcp });
    const carrier = new StreamCarrier(socket, local, to);
    await once(socket, 'open', { signal });
    return carrier;
  } catch (error) {
    tcp.destroy();
    throw new EsperantoError('unavailable', messageOf(error), { cause: error });
  }
}

/** UDP, and WebSockets for where it is blocked. */
export const systemNetwork: Network = { ...udpNetwork, openStream };

const MOST_STREAMS = 16_384;
const ALL_STREAMS_BUFFER_BYTES = 64 * 1024 * 1024;
const HEADER_BYTES = 8 * 1024;
/** A living connection is never quiet for half this long, besides what its keepalive allows. */
const IDLE_MS = 30_000;
const FREE_PORT_TRIES = 32;

export interface Port extends Omit<Carrier, 'close'> {
  /** Resolves when the TCP port is free. */
  close(): Promise<void>;
}

/** Opens one port number for a `Listener`, over UDP and for WebSockets over TCP. Port 0 finds one free for both. */
export async function bindPort(listen: Endpoint, mostStreams = MOST_STREAMS): Promise<Port> {
  // A device never listens, and need not pay for loading these.
  const [{ createServer }, { WebSocketServer }] = await Promise.all([import('node:http'), import('ws')]);
  for (let tries = 1; ; tries++) {
    const udp = await bindUdp(listen);
    const server = createServer({ noDelay: true, maxHeaderSize: HEADER_BYTES });
    server.maxConnections = mostStreams;
    const upgrader = new WebSocketServer({ ...STREAM_OPTIONS, noServer: true, clientTracking: false });
    const port = new DualPort(udp, server, upgrader);
    try {
      await once(server.listen({ ...udp.local, exclusive: true }), 'listening');
      // Failing to accept one connection, as when out of file descriptors, must not end the process.
      server.on('error', () => {});
      return port;
    } catch (error) {
      udp.close();
      const inUse = systemCodeOf(error) === 'EADDRINUSE';
      if (inUse && listen.port === 0 && tries < FREE_PORT_TRIES) continue;
      throw new EsperantoError(
        inUse ? 'already_exists' : 'unavailable',
        `Cannot listen on TCP ${formatEndpoint(udp.local)}: ${inUse ? 'the port is in use' : messageOf(error)}. ` +
          'Choose a port that is free for both UDP and TCP.',
        { cause: error },
      );
    }
  }
}

class DualPort implements Port {
  readonly local: Endpoint;
  receive: Carrier['receive'];
  unreachable: Carrier['unreachable'];
  readonly #udp: Carrier;
  readonly #server: Server;
  readonly #upgrader: WebSocketServer;
  /** Every TCP connection, and when it is closed unless it brings a datagram. */
  readonly #idleAtMs = new Map<Duplex, number>();
  readonly #streams = new Map<string, WebSocket>();
  #bufferedBytes = 0;

  constructor(udp: Carrier, server: Server, upgrader: WebSocketServer) {
    this.#udp = udp;
    this.#server = server;
    this.#upgrader = upgrader;
    this.local = udp.local;
    udp.receive = (datagram, from) => this.receive?.(datagram, from);
    server.on('connection', (socket) => {
      this.#watch(socket);
      // Once its stream is open a dialler gives UDP another try, which then finds a socket there.
      if (socket.localAddress !== undefined) udp.reachedAt?.(socket.localAddress);
    });
    server.on('upgrade', (request, socket, head) => this.#upgrade(request, socket, head));
    server.on('request', (_request, response) =>
      response
        .writeHead(426, { connection: 'close', upgrade: 'websocket', 'content-type': 'text/plain' })
        .end('This port is for devices. Health is served on the admin port.\n'),
    );
  }

  allocate(bytes: number, to: Peer): Uint8Array | undefined {
    return to.overStream === true ? undefined : this.#udp.allocate?.(bytes, to);
  }

  send(datagram: Uint8Array, to: Peer): void {
    if (to.overStream !== true) return this.#udp.send(datagram, to);
    const stream = this.#streams.get(formatEndpoint(to));
    if (stream === undefined || stream.readyState !== stream.OPEN) return;
    // A stream that keeps up is served however much the stalled ones hold.
    const allowedBytes = this.#bufferedBytes < ALL_STREAMS_BUFFER_BYTES ? STREAM_BUFFER_BYTES : 0;
    if (stream.bufferedAmount > allowedBytes) return;
    this.#bufferedBytes += datagram.length;
    stream.send(datagram, () => (this.#bufferedBytes -= datagram.length));
  }

  close(): Promise<void> {
    this.receive = undefined;
    this.#udp.close();
    const closed = new Promise<void>((resolve) => this.#server.close(() => resolve()));
    for (const socket of this.#idleAtMs.keys()) socket.destroy();
    return closed;
  }

  #watch(socket: TcpSocket): void {
    const check = (): void => {
      const leftMs = (this.#idleAtMs.get(socket) ?? -Infinity) - systemClock.now();
      if (leftMs > 0) timer = systemClock.after(leftMs, check);
      else socket.destroy();
    };
    let timer = systemClock.after(IDLE_MS, check);
    this.#idleAtMs.set(socket, systemClock.now() + IDLE_MS);
    socket.on('error', () => socket.destroy());
    socket.once('close', () => {
      timer.cancel();
      this.#idleAtMs.delete(socket);
    });
  }

  #upgrade(request: IncomingMessage, socket: Duplex, head: Buffer): void {
    const { remoteAddress: host, remotePort: port } = request.socket;
    if (host === undefined || port === undefined) return void socket.destroy();
    const refusal = refusalOf(request);
    if (refusal !== undefined) {
      socket.end(`HTTP/1.1 ${refusal}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n`, () => socket.destroy());
      return;
    }
    this.#upgrader.handleUpgrade(request, socket, head, (stream) => {
      let patienceMs = IDLE_MS;
      const allowSilence = (durationMs: number): void => void (patienceMs = IDLE_MS + durationMs);
      const peer: Peer = { host, port, overStream: true, allowSilence };
      const key = formatEndpoint(peer);
      this.#streams.get(key)?.terminate();
      this.#streams.set(key, stream);
      stream.once('close', () => this.#streams.get(key) === stream && this.#streams.delete(key));
      readDatagrams(stream, (datagram) => {
        this.receive?.(datagram, peer);
        if (!socket.destroyed) this.#idleAtMs.set(socket, systemClock.now() + patienceMs);
      });
    });
  }
}

function refusalOf({ headers, url }: IncomingMessage): string | undefined {
  // Any web page can make its visitor's browser dial loopback, but cannot leave out the header that says so.
  if (headers.origin !== undefined || headers['sec-websocket-origin'] !== undefined) return '403 Forbidden';
  if (url !== STREAM_PATH) return '404 Not Found';
  return headers['sec-websocket-protocol'] === STREAM_PROTOCOL ? undefined : '400 Bad Request';
}
