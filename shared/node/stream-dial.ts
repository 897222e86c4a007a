// The dialler's end of a WebSocket: to an IP address and port, or to a URL, by way of an HTTP proxy if one is set.
import { once } from 'node:events';
import type { Agent, IncomingMessage } from 'node:http';
import { connect } from 'node:net';
import type { WebSocket } from 'ws';
import { type Endpoint, isThisMachine } from '../base/endpoint.js';
import { EsperantoError, messageOf, systemCodeOf } from '../base/errors.js';
import type { Carrier } from '../transport/carrier.js';
import { LARGEST_DATAGRAM_BYTES } from '../transport/packets.js';
import {
  describeStreamEnd,
  STREAM_BUFFER_BYTES,
  STREAM_PROTOCOL,
  streamUrlOf,
  UpgradeError,
} from '../transport/stream-protocol.js';

/** Pongs would queue without limit for a peer that does not read. NCSOCKS has pings of its own. */
export const STREAM_OPTIONS = { maxPayload: LARGEST_DATAGRAM_BYTES, perMessageDeflate: false, autoPong: false };
/** An HTTP proxy removes this header (RFC 9110, section 7.6.1), so a request that has it came through none. */
export const DIRECT_HEADER = 'keep-alive';

const NOT_UPGRADED = 'its proxy must pass on the headers Upgrade and Connection';
const NO_MEDIATOR = 'no active mediator is behind its proxy';
const STATUS_HINTS = new Map([
  [404, 'check the path'],
  [426, NOT_UPGRADED],
  [502, NO_MEDIATOR],
  [503, NO_MEDIATOR],
  [504, NO_MEDIATOR],
]);
const FAILURES = new Map([
  ['ECONNREFUSED', 'connection refused'],
  ['EPROTO', 'TLS failed; a mediator with no proxy before it takes ws://'],
  ['ENOTFOUND', 'name not found'],
  ['EAI_AGAIN', 'name not found'],
]);
const UNTRUSTED = /SELF_SIGNED|^UNABLE_TO_(?:VERIFY|GET_ISSUER)/;

/** Each binary message is one datagram. */
export function readDatagrams(socket: WebSocket, receive: (datagram: Buffer) => void): void {
  socket.on('message', (data, isBinary) => (isBinary && Buffer.isBuffer(data) ? receive(data) : socket.terminate()));
  socket.on('error', () => socket.terminate());
}

class StreamCarrier implements Carrier {
  local: Endpoint = { host: '', port: 0 };
  receive: Carrier['receive'];
  unreachable: Carrier['unreachable'];
  readonly #socket: WebSocket;

  constructor(socket: WebSocket, remote: Endpoint) {
    this.#socket = socket;
    readDatagrams(socket, (datagram) => this.receive?.(datagram, remote));
    socket.once(
      'upgrade',
      ({ socket: tcp }) => (this.local = { host: tcp.localAddress ?? '', port: tcp.localPort ?? 0 }),
    );
    socket.on('close', (code) => this.unreachable?.(describeStreamEnd(code, remote)));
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

interface Tunnel {
  readonly agent: Agent;
  /** Without its password. */
  readonly proxy: string;
  /** What the proxy has answered to CONNECT. */
  status?: number;
}

/** A proxy would take a loopback address for its own, so none is asked for one. */
async function tunnelTo({ host, url }: Endpoint, signal: AbortSignal | undefined): Promise<Tunnel | undefined> {
  if (url === undefined || isThisMachine(host)) return undefined;
  const setting = (await import('proxy-from-env')).getProxyForUrl(url.replace(/^ws/, 'http'));
  if (setting === '') return undefined;
  // The library reads a bare HOST:PORT in HTTPS_PROXY as a proxy that speaks TLS. To curl and the rest it is plain HTTP.
  const written = Object.values(process.env).includes(setting) ? setting : setting.replace(/^https/, 'http');
  if (!/^https?:/i.test(written) || !URL.canParse(written))
    throw new Error('the proxy in the environment is not an http:// or https:// URL');
  const { HttpsProxyAgent } = await import('https-proxy-agent');
  const agent = new HttpsProxyAgent(written, { signal });
  const tunnel: Tunnel = { agent, proxy: agent.proxy.host };
  agent.once('proxyConnect', ({ statusCode }: { statusCode: number }) => (tunnel.status = statusCode));
  return tunnel;
}

export async function openStream(to: Endpoint, signal?: AbortSignal): Promise<Carrier> {
  let tunnel: Tunnel | undefined;
  let carrier: StreamCarrier | undefined;
  let answer: IncomingMessage | undefined;
  try {
    // Most devices never get here, and need not pay for loading it.
    const { WebSocket } = await import('ws');
    tunnel = await tunnelTo(to, signal);
    signal?.throwIfAborted();
    const socket = new WebSocket(streamUrlOf(to), STREAM_PROTOCOL, {
      ...STREAM_OPTIONS,
      // The URL lacks the zone of an IPv6 address.
      ...(to.url === undefined && { createConnection: () => connect({ host: to.host, port: to.port }) }),
      agent: tunnel?.agent,
      headers: { [DIRECT_HEADER]: 'direct' },
    });
    carrier = new StreamCarrier(socket, to);
    socket.once('unexpected-response', (_request, response) => {
      answer = response;
      socket.terminate();
    });
    await once(socket, 'open', { signal });
    return carrier;
  } catch (error) {
    carrier?.close();
    throw explain(error, answer, tunnel);
  }
}

function explain(error: unknown, answer: IncomingMessage | undefined, tunnel: Tunnel | undefined): EsperantoError {
  const fail = (message: string): EsperantoError => new EsperantoError('unavailable', message, { cause: error });
  const code = systemCodeOf(error) ?? '';
  const cause = FAILURES.get(code) ?? messageOf(error);
  if (tunnel !== undefined && tunnel.status !== 200) {
    if (tunnel.status === undefined) return fail(`the proxy ${tunnel.proxy}: ${cause}`);
    const hint =
      tunnel.status === 407 ? '; give its URL a user and password, as in http://USER:PASSWORD@HOST:PORT' : '';
    return fail(`the proxy ${tunnel.proxy} answered ${tunnel.status}${hint}`);
  }
  if (answer === undefined)
    return fail(UNTRUSTED.test(code) ? `${cause}; name your own authority in NODE_EXTRA_CA_CERTS` : cause);
  const { statusCode = 0 } = answer;
  const hint = STATUS_HINTS.get(statusCode) ?? 'check that the URL leads to a mediator';
  return new UpgradeError(`it answered ${statusCode}; ${hint}`);
}
