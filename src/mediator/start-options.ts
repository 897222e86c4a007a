import { isIPv6 } from 'node:net';
import { formatEndpoint, isLoopback, parseEndpoint, type Endpoint } from '../platform/endpoint.js';
import { EsperantoError, quote } from '../platform/errors.js';
import { silentLogger, type Logger } from '../platform/log.js';
import { checkName } from '../tuple/address.js';
import type { MediatorLimits } from './limits.js';
import { checkDialable, resolveHost } from './sockets.js';

const DEFAULT_LISTEN = '127.0.0.1:7400';
const HIGHEST_PORT = 65_535;

/** Addresses are `HOST:PORT`, on loopback unless `insecure` is set. */
export interface MediatorOptions {
  /** The name of the domain that this mediator serves: `north` in `robot-7@north`. */
  readonly domain: string;
  /** Where devices connect, over UDP or TCP. Port 0 picks free ports for all three addresses. Default `127.0.0.1:7400`. */
  readonly listen?: string;
  /** The folder for stored tuples, created if need be. One mediator at a time can use it. */
  readonly data: string;
  /** The `federation` address of any mediator of the federation to join, or of several. */
  readonly join?: string | readonly string[];
  /** The `HOST` or `HOST:PORT` under which other mediators dial this one. Default: the `federation` address. */
  readonly advertise?: string;
  /** Where other mediators connect, over gRPC. Default: the port after `listen`. */
  readonly federation?: string;
  /** Where `/healthz` is served, over HTTP. Default: two ports after `listen`, on loopback. */
  readonly admin?: string;
  /** Allows addresses beyond loopback. Anyone who can reach them can then act as any device or mediator. */
  readonly insecure?: boolean;
  readonly limits?: Partial<MediatorLimits>;
  /** A pino logger, or anything with its four methods. Without one, nothing is logged. */
  readonly log?: Logger;
}

/** The options, checked, with defaults filled in and the hosts to listen on resolved. */
export interface Settings {
  readonly domain: string;
  readonly data: string;
  readonly listen: Endpoint;
  readonly federation: Endpoint;
  readonly admin: Endpoint;
  /** Port 0 stands for the federation port. */
  readonly advertise: Endpoint | undefined;
  readonly join: readonly string[];
  readonly insecure: boolean;
  readonly limits: Partial<MediatorLimits> | undefined;
  readonly log: Logger;
}

const OPTION_NAMES = [
  'domain',
  'listen',
  'data',
  'join',
  'advertise',
  'federation',
  'admin',
  'insecure',
  'limits',
  'log',
];

export async function settle(options: MediatorOptions): Promise<Settings> {
  if (!isRecord(options)) {
    throw invalid(
      `startMediator was given ${quote(options)}. Give it options, like { domain: 'north', data: 'data' }.`,
    );
  }
  const unknown = Object.keys(options).find((name) => !OPTION_NAMES.includes(name));
  if (unknown !== undefined) {
    throw invalid(`${quote(unknown)} is not an option of startMediator. The options are ${OPTION_NAMES.join(', ')}.`);
  }
  const { data, limits, insecure = false, log = silentLogger } = options;
  const domain = checkName(options.domain, 'domain');
  if (typeof data !== 'string' || data.trim() === '') {
    throw invalid(`data is ${quote(data)}. Give the path of a folder in which the mediator can keep its tuples.`);
  }
  if (typeof insecure !== 'boolean') throw invalid(`insecure is ${quote(insecure)}. Give true or false.`);
  if (limits !== undefined && !isRecord(limits)) throw invalid(`limits is ${quote(limits)}. Give an object.`);
  if (!isRecord(log) || [log.debug, log.info, log.warn, log.error].some((method) => typeof method !== 'function')) {
    throw invalid(`log is ${quote(log)}, which is not a logger. It needs the methods debug, info, warn and error.`);
  }
  const listen = await bindable(options.listen ?? DEFAULT_LISTEN, 'listen', insecure);
  const federation = await bindable(options.federation ?? portAfter(listen, 1, 'federation'), 'federation', insecure);
  const admin = await bindable(options.admin ?? portAfter(onLoopback(listen), 2, 'admin'), 'admin', insecure);
  const advertise = options.advertise === undefined ? undefined : await advertised(options.advertise, insecure);
  const join = await Promise.all([options.join ?? []].flat().map((text) => joinable(text, insecure)));
  return { domain, data, listen, federation, admin, advertise, join, insecure, limits, log };
}

function bindable(text: unknown, what: string, insecure: boolean): Promise<Endpoint> {
  return resolveHost(parseEndpoint(text, what, { anyPort: true }), what, insecure);
}

function onLoopback({ host, port }: Endpoint): Endpoint {
  return { host: isLoopback(host) ? host : '127.0.0.1', port };
}

function portAfter({ host, port }: Endpoint, offset: number, what: string): string {
  if (port + offset > HIGHEST_PORT) {
    throw invalid(`listen has port ${port}, which leaves none for ${what}. Choose a lower port, or set --${what}.`);
  }
  return formatEndpoint({ host, port: port === 0 ? 0 : port + offset });
}

/** Names stay names here and in `joinable`, so that each dial looks them up anew. */
async function advertised(text: unknown, insecure: boolean): Promise<Endpoint> {
  const host = typeof text === 'string' ? text.trim().replace(/^\[(.*)\]$/, '$1') : '';
  const isHostAlone = isIPv6(host) || /^[\w.-]{1,253}$/.test(host);
  const endpoint = isHostAlone ? { host, port: 0 } : parseEndpoint(text, 'advertise');
  await checkPeerAddress(endpoint, 'advertise', insecure);
  return endpoint;
}

async function joinable(text: unknown, insecure: boolean): Promise<string> {
  const endpoint = parseEndpoint(text, 'join');
  await checkPeerAddress(endpoint, 'join', insecure);
  return formatEndpoint(endpoint);
}

/** Beyond loopback, a name may come to exist only later, as when containers start in any order. */
async function checkPeerAddress(endpoint: Endpoint, what: string, insecure: boolean): Promise<void> {
  if (insecure) checkDialable(endpoint, what);
  else await resolveHost(endpoint, what, false);
}

function isRecord(value: unknown): boolean {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

function invalid(message: string): EsperantoError {
  return new EsperantoError('invalid_argument', message);
}
