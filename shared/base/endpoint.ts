import { platform } from '#platform';
import { EsperantoError, invalid, quote } from './errors.js';

/** A host name or IP address, and a port. */
export interface Endpoint {
  readonly host: string;
  readonly port: number;
  /** Set for a mediator that is reached only by a WebSocket to this URL, whose host and port those are. */
  readonly url?: string;
}

/** Stands for whichever mediators announce themselves on the network. No address to dial has port 0. */
export const MDNS: Endpoint = { host: 'mdns', port: 0 };

const HOST_AND_PORT = /^(?:\[([^\]\s]+)\]|([\w.-]{1,253})):(\d{1,5})$/;
const LONGEST_URL = 1_024;

/** Reads `host:port` or `[ipv6]:port`. `what` names the setting in the error. Port 0 is for listening only. */
export function parseEndpoint(text: unknown, what: string, { anyPort = false } = {}): Endpoint {
  const endpoint = tryParseEndpoint(text, { anyPort });
  if (endpoint === undefined) {
    throw new EsperantoError(
      'invalid_argument',
      `${what} is ${quote(text)}, which is not HOST:PORT with a port from ${anyPort ? 0 : 1} to 65535. ` +
        'Write it like 127.0.0.1:7400 or [::1]:7400.',
    );
  }
  return endpoint;
}

/** Like `parseEndpoint`, for where a device is told of a mediator. */
export function parseMediatorAddress(text: unknown, what: string): Endpoint {
  if (typeof text === 'string' && text.trim().toLowerCase() === MDNS.host) return MDNS;
  return typeof text === 'string' && text.includes('/') ? parseUrlEndpoint(text, what) : parseEndpoint(text, what);
}

/** For an address that a mediator gives. */
export function tryParseMediatorAddress(text: string): Endpoint | undefined {
  return tryParseEndpoint(text) ?? tryParseUrl(text);
}

export function parseUrlEndpoint(text: unknown, what: string): Endpoint {
  const endpoint = tryParseUrl(text);
  if (endpoint !== undefined) return endpoint;
  throw invalid(
    `${what} is ${quote(typeof text === 'string' ? text.replace(/\/\/.*@/, '//…@') : text)}. ` +
      `Give a wss:// or ws:// URL of up to ${LONGEST_URL} characters, with no user or #, like wss://fleet.example/esperanto.`,
  );
}

function tryParseUrl(text: unknown): Endpoint | undefined {
  if (typeof text !== 'string' || !/^\s*wss?:\/\/[^#]+$/i.test(text) || !URL.canParse(text)) return undefined;
  const url = new URL(text);
  if (url.username + url.password !== '' || url.port === '0' || url.href.length > LONGEST_URL) return undefined;
  return { host: hostOf(url), port: Number(url.port || (url.protocol === 'wss:' ? 443 : 80)), url: url.href };
}

/** Without the brackets of an IPv6 address. */
export function hostOf({ hostname }: { hostname: string }): string {
  return hostname.replace(/[[\]]/g, '');
}

export function isOverTls({ url }: Endpoint): boolean {
  return url?.startsWith('wss:') === true;
}

export function tryParseEndpoint(text: unknown, { anyPort = false } = {}): Endpoint | undefined {
  const [, ipv6, name, digits] = (typeof text === 'string' ? HOST_AND_PORT.exec(text.trim()) : null) ?? [];
  const host = ipv6 !== undefined && platform.ipVersion(ipv6) === 6 ? ipv6 : name;
  const port = Number(digits);
  return host === undefined || port > 65_535 || (port === 0 && !anyPort) ? undefined : { host, port };
}

export function formatEndpoint(endpoint: Endpoint): string {
  const { host, port, url } = endpoint;
  if (url !== undefined) return url;
  if (endpoint === MDNS) return host;
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}

/** Whether a host, by the look of it, means whichever machine it is used on. */
export function isThisMachine(host: string): boolean {
  return isLoopback(host) || host.toLowerCase() === 'localhost';
}

/** Whether an IP address belongs to this machine alone. Resolve a name first. */
export function isLoopback(address: string): boolean {
  return platform.ipVersion(address) !== 0 && (address === '::1' || /^(?:::ffff:)?127\./i.test(address));
}

/** Whether listening on this IP address means listening on all of them. */
export function isWildcard(address: string): boolean {
  return /^[0.:]+$/.test(address);
}
