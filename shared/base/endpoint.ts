import { platform } from '#platform';
import { EsperantoError, quote } from './errors.js';

/** A host name or IP address, and a port. */
export interface Endpoint {
  readonly host: string;
  readonly port: number;
}

/** Stands for whichever mediators announce themselves on the network. No address to dial has port 0. */
export const MDNS: Endpoint = { host: 'mdns', port: 0 };

const HOST_AND_PORT = /^(?:\[([^\]\s]+)\]|([\w.-]{1,253})):(\d{1,5})$/;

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
  return typeof text === 'string' && text.trim().toLowerCase() === MDNS.host ? MDNS : parseEndpoint(text, what);
}

export function tryParseEndpoint(text: unknown, { anyPort = false } = {}): Endpoint | undefined {
  const [, ipv6, name, digits] = (typeof text === 'string' ? HOST_AND_PORT.exec(text.trim()) : null) ?? [];
  const host = ipv6 !== undefined && platform.ipVersion(ipv6) === 6 ? ipv6 : name;
  const port = Number(digits);
  return host === undefined || port > 65_535 || (port === 0 && !anyPort) ? undefined : { host, port };
}

export function formatEndpoint(endpoint: Endpoint): string {
  const { host, port } = endpoint;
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
