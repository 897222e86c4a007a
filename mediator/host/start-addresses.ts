import { isIPv6 } from 'node:net';
import { type Endpoint, formatEndpoint, isLoopback, parseEndpoint } from '../../shared/base/endpoint.js';
import { EsperantoError, invalid, quote } from '../../shared/base/errors.js';
import { checkDialable, resolveHost } from '../links/sockets.js';

const HIGHEST_PORT = 65_535;

export async function adminEndpoint(named: Endpoint, token: string | undefined): Promise<Endpoint> {
  const endpoint = await resolveHost(named, 'admin', true);
  if (token !== undefined || isLoopback(endpoint.host)) return endpoint;
  throw new EsperantoError(
    'permission_denied',
    `admin is ${quote(formatEndpoint(named))}, but without a token the admin port serves loopback only. ` +
      'Use 127.0.0.1 or [::1], or set ESPERANTO_ADMIN_TOKEN or --admin-token.',
  );
}

export function bindable(text: unknown, what: string, anyAddress: boolean): Promise<Endpoint> {
  return resolveHost(parseEndpoint(text, what, { anyPort: true }), what, anyAddress);
}

export function onLoopback({ host, port }: Endpoint): Endpoint {
  return { host: isLoopback(host) ? host : '127.0.0.1', port };
}

export function portAfter({ host, port }: Endpoint, offset: number, what: string): string {
  if (port + offset > HIGHEST_PORT) {
    throw invalid(`listen has port ${port}, which leaves none for ${what}. Choose a lower port, or set --${what}.`);
  }
  return formatEndpoint({ host, port: port === 0 ? 0 : port + offset });
}

/** Names stay names here and in `joinable`, so that each dial looks them up anew. */
export async function advertised(text: unknown, anyAddress: boolean): Promise<Endpoint> {
  const host = typeof text === 'string' ? text.trim().replace(/^\[(.*)\]$/, '$1') : '';
  const isHostAlone = isIPv6(host) || /^[\w.-]{1,253}$/.test(host);
  const endpoint = isHostAlone ? { host, port: 0 } : parseEndpoint(text, 'advertise');
  await checkPeerAddress(endpoint, 'advertise', anyAddress);
  return endpoint;
}

export async function joinable(text: unknown, anyAddress: boolean): Promise<string> {
  const endpoint = parseEndpoint(text, 'join');
  await checkPeerAddress(endpoint, 'join', anyAddress);
  return formatEndpoint(endpoint);
}

/** Beyond loopback, a name may come to exist only later, as when containers start in any order. */
async function checkPeerAddress(endpoint: Endpoint, what: string, anyAddress: boolean): Promise<void> {
  if (anyAddress) checkDialable(endpoint, what);
  else await resolveHost(endpoint, what, false);
}
