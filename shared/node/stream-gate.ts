// Which requests for a WebSocket a port takes, and whom it takes them to be from.
import type { IncomingMessage } from 'node:http';
import { BlockList, isIP } from 'node:net';
import { quote } from '../base/errors.js';
import { STREAM_PROTOCOL, STREAM_REFUSALS } from '../transport/stream-protocol.js';
import { DIRECT_HEADER } from './stream-dial.js';

const FORWARDING_HEADERS = [
  'forwarded',
  'via',
  'x-forwarded-for',
  'x-forwarded-host',
  'x-forwarded-proto',
  'x-real-ip',
];

export interface StreamRules {
  /** Those whose pages may connect. */
  readonly origins: readonly string[];
  /** False where a device is trusted for being on this machine, which every client of a proxy here seems to be. */
  readonly admitsProxied: boolean;
  /** The proxies whose `X-Forwarded-For` is believed. */
  readonly proxies: BlockList;
  /** While this is false a proxy is told to try another server. */
  isServing(): boolean;
  /** Told what an operator would want to put right. */
  complain(cause: string, from: string): void;
}

export type Verdict =
  | { readonly kind: 'admitted'; readonly client: string }
  | { readonly kind: 'declined'; readonly status: string }
  /** It is opened only to be closed with this code. */
  | { readonly kind: 'refused'; readonly code: number; readonly reason: string };

export const DIRECT_ONLY: StreamRules = {
  origins: [],
  admitsProxied: false,
  proxies: new BlockList(),
  isServing: () => true,
  complain() {},
};

export function judgeUpgrade(request: IncomingMessage, rules: StreamRules): Verdict {
  const { headers } = request;
  if (headers['sec-websocket-protocol'] !== STREAM_PROTOCOL) return { kind: 'declined', status: '400 Bad Request' };
  const client = clientOf(request, rules.proxies);
  const refuse = (code: number, reason: string, cause: string): Verdict => {
    rules.complain(cause, client);
    return { kind: 'refused', code, reason };
  };
  // Any web page can make its visitor's browser dial loopback, but cannot leave out the header that says so.
  const origin = headers.origin ?? headers['sec-websocket-origin']?.toString();
  if (origin !== undefined && !rules.origins.includes(origin)) {
    const cause = `Pages from ${quote(origin)} are not admitted. If they are yours, name them in --allow-origin.`;
    return refuse(STREAM_REFUSALS.origin, 'This origin is not in --allow-origin.', cause);
  }
  // A proxy need add no header, so a request must show that it passed none. A page has no way to.
  const isForwarded = FORWARDING_HEADERS.some((name) => name in headers);
  const isDirect = !isForwarded && DIRECT_HEADER in headers;
  if (!rules.admitsProxied && !isDirect && (isForwarded || origin === undefined)) {
    const cause = 'Without credentials, nobody is admitted through a proxy. Give --credentials or --insecure.';
    return refuse(STREAM_REFUSALS.proxy, cause, cause);
  }
  return isDirect || rules.isServing()
    ? { kind: 'admitted', client }
    : { kind: 'declined', status: '503 Service Unavailable' };
}

/** A request that asks for no upgrade, though a device sent it. */
export function noticeLostUpgrade(request: IncomingMessage, rules: StreamRules): void {
  if (request.headers['sec-websocket-protocol'] !== STREAM_PROTOCOL) return;
  const cause = 'A proxy has dropped the request for a WebSocket. Have it pass on the headers Upgrade and Connection.';
  rules.complain(cause, clientOf(request, rules.proxies));
}

/** Each proxy adds the address of its own client. Whatever stands before the last that is believed may be made up. */
function clientOf({ headers, socket }: IncomingMessage, proxies: BlockList): string {
  let client = socket.remoteAddress ?? '';
  for (const hop of (headers['x-forwarded-for']?.toString() ?? '').split(',').reverse()) {
    if (!proxies.check(client, isIP(client) === 6 ? 'ipv6' : 'ipv4') || isIP(hop.trim()) === 0) break;
    client = hop.trim();
  }
  return client;
}
