import { once } from 'node:events';
import { connect } from 'node:net';
import type { WebSocket } from 'ws';
import { type Endpoint, formatEndpoint } from '../base/endpoint.js';
import { EsperantoError, messageOf } from '../base/errors.js';
import type { Carrier, Network } from '../transport/carrier.js';
import { LARGEST_DATAGRAM_BYTES } from '../transport/datagram.js';
import { udpNetwork } from './udp.js';

export const STREAM_PATH = '/ncsocks';
export const STREAM_PROTOCOL = 'ncsocks.1';
/** Beyond this much unsent, a stream drops datagrams as a router would, and congestion control slows down. */
export const STREAM_BUFFER_BYTES = 256 * 1024;
/** Pongs would queue without limit for a peer that does not read. NCSOCKS has pings of its own. */
export const STREAM_OPTIONS = { maxPayload: LARGEST_DATAGRAM_BYTES, perMessageDeflate: false, autoPong: false };

/** Each binary message is one datagram. */
export function readDatagrams(socket: WebSocket, receive: (datagram: Buffer) => void): void {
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
