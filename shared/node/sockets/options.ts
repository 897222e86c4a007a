import { type Endpoint, isLoopback, parseEndpoint } from '../../base/endpoint.js';
import { EsperantoError, invalid, quote } from '../../base/errors.js';
import { checkOptionNames } from '../../base/spelling.js';

const DEFAULT_TIMEOUT_MS = 10_000;
const DEFAULT_LINGER_MS = 60_000;

/** Times are milliseconds, and may be `Infinity`. */
export interface SocketOptions {
  /** How long connecting, moving in and sending wait for a link that is being established. Default 10 s. */
  readonly timeout?: number;
  /** How long a stream outlives its link. Default 60 s. A `DatagramSocket` has no use for it. */
  readonly linger?: number;
  /** Allows addresses other than loopback. Traffic is encrypted, but nobody is authenticated. */
  readonly insecure?: boolean;
}

export interface Settings {
  readonly timeoutMs: number;
  readonly lingerMs: number;
  readonly insecure: boolean;
}

export function checkTime(value: unknown, what: string): number {
  if (typeof value === 'number' && value >= 0) return value;
  throw invalid(`${what} is ${quote(value)}. Give milliseconds, from 0 up.`);
}

export function checkOptions(options: SocketOptions, what: string): Settings {
  checkOptionNames(options, ['timeout', 'linger', 'insecure'], what);
  const { timeout = DEFAULT_TIMEOUT_MS, linger = DEFAULT_LINGER_MS, insecure = false } = options;
  if (typeof insecure !== 'boolean') throw invalid(`insecure is ${quote(insecure)}. Give true or false.`);
  return { timeoutMs: checkTime(timeout, 'timeout'), lingerMs: checkTime(linger, 'linger'), insecure };
}

export function parseAddresses(addresses: string | readonly string[]): Endpoint[] {
  const list: readonly unknown[] = Array.isArray(addresses) ? addresses : [addresses];
  if (list.length === 0) throw invalid('The list of addresses is empty. Give at least one, like 127.0.0.1:7500.');
  return list.map((address) => parseEndpoint(address, 'The address'));
}

/** Why an IP address may not be used, if it may not. */
export function refusalOf(address: string, { insecure }: Settings): EsperantoError | undefined {
  if (insecure || isLoopback(address)) return undefined;
  return new EsperantoError(
    'permission_denied',
    `${address} is not a loopback address, and sockets authenticate nobody. Use 127.0.0.1 or [::1], or set insecure: true.`,
  );
}
