// Node's carriers of datagrams: UDP sockets, WebSockets for where UDP is blocked, and a port that takes both.
import { createSocket, type RemoteInfo, type Socket, type SocketOptions } from 'node:dgram';
import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import type { IncomingMessage, Server } from 'node:http';
import { isIP, type Socket as TcpSocket } from 'node:net';
import type { Duplex } from 'node:stream';
import type { WebSocket, WebSocketServer } from 'ws';
import { type Endpoint, formatEndpoint, isWildcard } from '../base/endpoint.js';
import { EsperantoError, messageOf, systemCodeOf } from '../base/errors.js';
import { type Carrier, type Network, NO_ROUTE, type Peer } from '../transport/carrier.js';
import { BASE_DATAGRAM_BYTES, firstDatagramBytes, FRAGMENT, isKnock, type Role } from '../transport/packets.js';
import { STREAM_BUFFER_BYTES } from '../transport/stream-protocol.js';
import { EveryAddress } from './every-address.js';
import { type Offload, offload } from './offload.js';
import { platform, systemClock } from './platform.js';
import { openStream, readDatagrams, STREAM_OPTIONS } from './stream-dial.js';
import { DIRECT_ONLY, judgeUpgrade, noticeLostUpgrade, type StreamRules } from './stream-gate.js';

/** What an Ethernet frame carries. Only loopback has larger datagrams, and they gain nothing from going together. */
const LARGEST_SEGMENT_BYTES = 1_472;
/** What one system call takes over IPv4. That is also fewer full datagrams than any kernel's limit, which is 64. */
const TRAIN_BYTES = 65_507;
/** The most that any kernel merges. */
const MOST_MERGED = 128;

function isFull({ length }: Uint8Array): boolean {
  return length >= BASE_DATAGRAM_BYTES && length <= LARGEST_SEGMENT_BYTES;
}

/** Datagrams for one peer that lie end to end. All but the last are of one size. */
interface Train {
  readonly offload: Offload;
  readonly socket: Socket;
  readonly to: Endpoint | undefined;
  readonly segmentBytes: number;
  readonly start: number;
  end: number;
}

/**
 * Sends the UDP datagrams of all sockets, and has the memory that they are made in. The system nearly always copies a
 * datagram at once, so the next can be made in the same place: fresh memory for each costs page faults, and brings on
 * full garbage collections. Where the system can cut them apart again, full datagrams wait for the rest of their burst.
 */
export class Departures {
  readonly #wantOffload: () => Offload | undefined;
  readonly #settled = Promise.resolve();
  #slab: Buffer = Buffer.allocUnsafeSlow(0);
  /** A socket that had to queue a datagram reads it later, so the memory up to here is left to it. */
  #queuedEnd = 0;
  #latest: Buffer | undefined;
  #latestAt = 0;
  #train: Train | undefined;

  constructor(wantOffload: () => Offload | undefined) {
    this.#wantOffload = wantOffload;
  }

  /** For a datagram that is sent or dropped before the next is made. */
  allocate(bytes: number): Buffer {
    const isUsedUp = (this.#train?.end ?? this.#queuedEnd) + bytes > this.#slab.length;
    if (isUsedUp) this.flush();
    if (isUsedUp && (this.#queuedEnd > 0 || this.#slab.length === 0)) {
      this.#slab = Buffer.allocUnsafeSlow(TRAIN_BYTES);
      this.#queuedEnd = 0;
    }
    this.#latestAt = this.#train?.end ?? this.#queuedEnd;
    return (this.#latest = this.#slab.subarray(this.#latestAt, this.#latestAt + bytes));
  }

  /** A connected socket needs no `to`. */
  send(socket: Socket, datagram: Uint8Array, to?: Endpoint): void {
    const train = this.#train;
    const isInSlab = datagram === this.#latest;
    const end = isInSlab ? this.#latestAt + datagram.length : 0;
    this.#latest = undefined;
    // A connection names its peer with one object for as long as that stays where it is.
    if (isInSlab && train?.socket === socket && train.to === to && datagram.length <= train.segmentBytes) {
      train.end = end;
      return datagram.length < train.segmentBytes ? this.flush() : undefined;
    }
    this.flush();
    const offload = isInSlab && isFull(datagram) ? this.#wantOffload() : undefined;
    if (offload === undefined) return this.#sendAlone(socket, datagram, to, end);
    this.#train = { offload, socket, to, segmentBytes: datagram.length, start: this.#latestAt, end };
    void this.#settled.then(this.flush);
  }

  /** Must come before a socket is closed. */
  readonly flush = (): void => {
    if (this.#train === undefined) return;
    const { offload, socket, to, segmentBytes, start, end } = this.#train;
    this.#train = undefined;
    // It must not overtake what waits in the socket.
    const mayGoWhole = end - start > segmentBytes && socket.getSendQueueCount() === 0;
    if (mayGoWhole && offload.send(socket, this.#slab.subarray(start, end), segmentBytes, to)) return;
    for (let at = start; at < end; at += segmentBytes)
      this.#sendAlone(socket, this.#slab.subarray(at, Math.min(at + segmentBytes, end)), to, end);
  };

  #sendAlone(socket: Socket, datagram: Uint8Array, to: Endpoint | undefined, end: number): void {
    // A datagram can claim to come from port 0, which cannot be answered.
    if (to === undefined) socket.send(datagram);
    else if (to.port > 0) socket.send(datagram, to.port, to.host);
    if (socket.getSendQueueCount() > 0) this.#queuedEnd = Math.max(this.#queuedEnd, end);
  }
}

/**
 * Hands on each datagram that a socket receives. Node does not pass on where the system has joined some, so they are
 * cut by the length that the first one states. A wrong cut leaves packets that are not authentic, which is a loss.
 */
function readArrivals(socket: Socket, senders: Role, receive: (datagram: Buffer, from: Endpoint) => void): void {
  const merge = (found: Offload | undefined): boolean => (found?.mergeArrivals(socket), found !== undefined);
  // A listener would hold up all its peers by loading it later.
  let isMerging = senders === 'dialler' && merge(offload.load());
  socket.on('message', (arrived: Buffer, { address, port }: RemoteInfo) => {
    const from = { host: address, port };
    if (!isMerging && isFull(arrived)) isMerging = merge(offload.want());
    const bytes = isMerging ? firstDatagramBytes(arrived, senders) : Infinity;
    if (bytes >= arrived.length || bytes > LARGEST_SEGMENT_BYTES || arrived.length > MOST_MERGED * bytes)
      return receive(arrived, from);
    // Knocks only repeat each other, and answers to them all would be larger than what came.
    const end = isKnock(arrived.subarray(0, bytes)) ? bytes : arrived.length;
    let isNeeded = false;
    for (let at = 0; at < end; at += bytes) {
      isNeeded ||= arrived[at] !== FRAGMENT;
      receive(arrived.subarray(at, at + bytes), from);
    }
    // Fragments have been copied out.
    if (!isNeeded) platform.free(arrived);
  });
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
  ['ENETUNREACH', NO_ROUTE],
]);

const BIND_FAILURES = new Map([
  ['EADDRINUSE', 'the port is already in use. Stop the program that has it, or choose another port.'],
  ['EACCES', 'permission denied. Choose a port above 1023.'],
  ['EADDRNOTAVAIL', 'this machine has no such address. Use one of its own, such as 127.0.0.1.'],
  ['EAFNOSUPPORT', 'this machine has no IPv6. Use an IPv4 address, such as 127.0.0.1.'],
  ['ENOTFOUND', 'name not found. Check the spelling, or use an IP address.'],
  ['EAI_AGAIN', 'name not found. Check the spelling, or use an IP address.'],
]);

const departures = new Departures(() => offload.want());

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
  departures.flush();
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
    readArrivals(socket, 'dialler', (datagram, from) => this.receive?.(datagram, from));
    // An error here concerns one datagram to one unnamed peer, and that peer's connection will notice the loss.
    socket.on('error', () => {});
  }

  allocate(bytes: number): Buffer {
    return departures.allocate(bytes);
  }

  send(datagram: Uint8Array, to: Endpoint): void {
    if (this.#socket !== undefined) departures.send(this.#socket, datagram, to);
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
    return departures.allocate(bytes);
  }

  send(datagram: Uint8Array): void {
    if (this.#socket === undefined) return;
    departures.send(this.#socket, datagram);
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
    readArrivals(socket, 'listener', (datagram) => {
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
    departures.flush();
    this.#socket.close();
    this.local = local;
    this.#adopt(socket);
  }
}

async function resolve(host: string): Promise<readonly string[]> {
  if (isIP(host) !== 0) return [host];
  return [...new Set((await lookup(host, { all: true })).map(({ address }) => address))];
}

export const udpNetwork: Network & Required<Pick<Network, 'open'>> = {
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
export async function bindPort(listen: Endpoint, rules = DIRECT_ONLY, mostStreams = MOST_STREAMS): Promise<Port> {
  // A device never listens, and need not pay for loading these.
  const [{ createServer }, { WebSocketServer }] = await Promise.all([import('node:http'), import('ws')]);
  for (let tries = 1; ; tries++) {
    const udp = await bindUdp(listen);
    const server = createServer({ noDelay: true, maxHeaderSize: HEADER_BYTES });
    server.maxConnections = mostStreams;
    const upgrader = new WebSocketServer({ ...STREAM_OPTIONS, noServer: true, clientTracking: false });
    const port = new DualPort(udp, server, upgrader, rules);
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
  readonly #rules: StreamRules;
  /** Every TCP connection, and when it is closed unless it brings a datagram. */
  readonly #idleAtMs = new Map<Duplex, number>();
  readonly #streams = new Map<string, WebSocket>();
  #bufferedBytes = 0;

  constructor(udp: Carrier, server: Server, upgrader: WebSocketServer, rules: StreamRules) {
    this.#rules = rules;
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
    server.on('request', (request, response) => {
      noticeLostUpgrade(request, rules);
      response
        .writeHead(426, { connection: 'close', upgrade: 'websocket', 'content-type': 'text/plain' })
        .end('This port is for devices. Health is served on the admin port.\n');
    });
  }

  allocate(bytes: number, to: Peer): Uint8Array | undefined {
    return to.overStream === true ? undefined : this.#udp.allocate?.(bytes, to);
  }

  send(datagram: Uint8Array, to: Peer): void {
    if (to.overStream !== true) return this.#udp.send(datagram, to);
    const stream = this.#streams.get(streamKeyOf(to));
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
    const { remoteAddress: via, remotePort: port } = request.socket;
    if (via === undefined || port === undefined) return void socket.destroy();
    const verdict = judgeUpgrade(request, this.#rules);
    if (verdict.kind === 'declined') {
      const answer = `HTTP/1.1 ${verdict.status}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n`;
      return void socket.end(answer, () => socket.destroy());
    }
    this.#upgrader.handleUpgrade(request, socket, head, (stream) => {
      if (verdict.kind === 'refused') return stream.on('error', () => {}).close(verdict.code, verdict.reason);
      let patienceMs = IDLE_MS;
      let ended: (() => void) | undefined;
      const peer: Peer = {
        host: verdict.client,
        port,
        via,
        overStream: true,
        allowSilence: (durationMs) => void (patienceMs = IDLE_MS + durationMs),
        whenEnded: (callback) => void (ended = callback),
      };
      const key = streamKeyOf(peer);
      this.#streams.get(key)?.terminate();
      this.#streams.set(key, stream);
      stream.once('close', () => {
        if (this.#streams.get(key) === stream) this.#streams.delete(key);
        ended?.();
      });
      readDatagrams(stream, (datagram) => {
        this.receive?.(datagram, peer);
        if (!socket.destroyed) this.#idleAtMs.set(socket, systemClock.now() + patienceMs);
      });
    });
  }
}

/** The other end of its TCP connection, which may be a proxy. */
function streamKeyOf({ via, port }: Peer): string {
  return `${via} ${port}`;
}
