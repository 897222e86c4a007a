import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { type WebSocket, WebSocketServer } from 'ws';
import { type Endpoint, formatEndpoint } from '../base/endpoint.js';
import { EsperantoError, messageOf, systemCodeOf } from '../base/errors.js';
import { systemClock } from './system-clock.js';
import type { Carrier, Peer } from '../transport/carrier.js';
import { bindUdp } from './udp.js';
import { readDatagrams, STREAM_BUFFER_BYTES, STREAM_OPTIONS, STREAM_PATH, STREAM_PROTOCOL } from './websocket.js';

const MOST_STREAMS = 16_384;
const ALL_STREAMS_BUFFER_BYTES = 64 * 1024 * 1024;
const HEADER_BYTES = 8 * 1024;
/** A living connection is never quiet for half this long. */
const IDLE_MS = 30_000;
const FREE_PORT_TRIES = 32;

export interface Port extends Omit<Carrier, 'close'> {
  /** Resolves when the TCP port is free. */
  close(): Promise<void>;
}

/** Opens one port number for a `Listener`, over UDP and for WebSockets over TCP. Port 0 finds one free for both. */
export async function bindPort(listen: Endpoint, mostStreams = MOST_STREAMS): Promise<Port> {
  for (let tries = 1; ; tries++) {
    const udp = await bindUdp(listen);
    const server = createServer({ noDelay: true, maxHeaderSize: HEADER_BYTES });
    server.maxConnections = mostStreams;
    const port = new DualPort(udp, server);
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
  readonly #upgrader = new WebSocketServer({ ...STREAM_OPTIONS, noServer: true, clientTracking: false });
  /** Every TCP connection, and when it opened or last brought a datagram. */
  readonly #heardAtMs = new Map<Duplex, number>();
  readonly #streams = new Map<string, WebSocket>();
  #bufferedBytes = 0;

  constructor(udp: Carrier, server: Server) {
    this.#udp = udp;
    this.#server = server;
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

  allocate(bytes: number, to: Peer): Buffer | undefined {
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
    for (const socket of this.#heardAtMs.keys()) socket.destroy();
    return closed;
  }

  #watch(socket: Socket): void {
    const check = (): void => {
      const leftMs = (this.#heardAtMs.get(socket) ?? -Infinity) + IDLE_MS - systemClock.now();
      if (leftMs > 0) timer = systemClock.after(leftMs, check);
      else socket.destroy();
    };
    let timer = systemClock.after(IDLE_MS, check);
    this.#heardAtMs.set(socket, systemClock.now());
    socket.on('error', () => socket.destroy());
    socket.once('close', () => {
      timer.cancel();
      this.#heardAtMs.delete(socket);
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
      const peer: Peer = { host, port, overStream: true };
      const key = formatEndpoint(peer);
      this.#streams.get(key)?.terminate();
      this.#streams.set(key, stream);
      stream.once('close', () => this.#streams.get(key) === stream && this.#streams.delete(key));
      readDatagrams(stream, (datagram) => {
        if (!socket.destroyed) this.#heardAtMs.set(socket, systemClock.now());
        this.receive?.(datagram, peer);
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
