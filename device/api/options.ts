import { type Endpoint, parseMediatorAddress } from '../../shared/base/endpoint.js';
import { EsperantoError, invalid, quote } from '../../shared/base/errors.js';
import type { Credentials, Identity } from '../../shared/base/identity.js';
import { checkKeepalive, KEEPALIVE_MS } from '../../shared/base/keepalive.js';
import { withLimits } from '../../shared/base/limits.js';
import { checkOptionNames } from '../../shared/base/spelling.js';
import { checkDeviceId } from '../../shared/protocol/address.js';
import { Takeover } from '../../shared/protocol/gen/pdu_pb.js';
import { DEFAULT_LIMITS, type DeviceLimits, LEAST_LIMITS } from '../core/context.js';
import { checkChoice, checkTime } from './call-options.js';
import { checkInterceptors, type Interceptor } from './interceptors.js';

export interface ConnectOptions {
  /** `name@domain`, where the domain is the device's home. With credentials it may be left out. */
  id?: string;
  /** The `HOST:PORT` of each mediator that the device may use, in order of preference. `'mdns'` looks for them. */
  mediators: readonly string[];
  /** With false, the device dials no standby or neighbour that a mediator tells it of. */
  learnMediators?: boolean;
  /** A file that keeps the outbox, what has been consumed, and calls with keys across restarts. */
  state?: string;
  /** The file that `esperanto realm issue` wrote for this device, or its text. A file is read again when it changes. */
  credentials?: string;
  /** Without credentials, allows mediators that are not on this machine, although nobody is authenticated. */
  insecure?: boolean;
  /** With false, `connect` resolves at once, even with no network. */
  wait?: boolean;
  /** How long `connect` waits for a mediator. 10 s. */
  timeout?: number;
  /** How long the connection stays silent while nothing is awaited, in milliseconds: 1 s to 30 min. 3 s. */
  keepalive?: number;
  /** What to do if a live process has the id: close it for good (the default), stand by until it is gone, or fail. */
  takeover?: 'replace' | 'wait' | 'fail';
  limits?: Partial<DeviceLimits>;
  /** See every call that the device makes or handles, in this order. */
  interceptors?: readonly Interceptor[];
}

export interface Settings {
  readonly id: string;
  readonly mediators: readonly Endpoint[];
  readonly learnMediators: boolean;
  readonly state: string | undefined;
  readonly credentials: Credentials | undefined;
  readonly insecure: boolean;
  readonly wait: boolean;
  /** Undefined if the user gave none. */
  readonly timeoutMs: number | undefined;
  readonly keepaliveMs: number;
  readonly takeover: Takeover;
  readonly limits: DeviceLimits;
  readonly interceptors: readonly Interceptor[];
}

const OPTIONS = [
  'id',
  'mediators',
  'learnMediators',
  'state',
  'credentials',
  'insecure',
  'wait',
  'timeout',
  'keepalive',
  'takeover',
  'limits',
  'interceptors',
];
const TAKEOVERS = { replace: Takeover.REPLACE, wait: Takeover.WAIT, fail: Takeover.FAIL };
const MOST_MEDIATORS = 1024;

export async function checkConnectOptions(
  options: ConnectOptions,
  openCredentials: (path: string) => Promise<Credentials>,
): Promise<Settings> {
  checkOptionNames(options, OPTIONS, 'connect');
  const { id, mediators, state, insecure = false, wait = true, timeout, takeover = 'replace', limits } = options;
  const { learnMediators = true } = options;
  if (!Array.isArray(mediators) || mediators.length === 0 || mediators.length > MOST_MEDIATORS) {
    throw invalid(`mediators is ${quote(mediators)}. Give 1 to ${MOST_MEDIATORS} addresses, like ['127.0.0.1:7400'].`);
  }
  for (const [name, value] of Object.entries({ wait, insecure, learnMediators })) {
    if (typeof value !== 'boolean') throw invalid(`${name} is ${quote(value)}. Give true or false.`);
  }
  for (const [name, path] of Object.entries({ state, credentials: options.credentials })) {
    if (path === undefined || (typeof path === 'string' && path.trim() !== '')) continue;
    throw invalid(`${name} is ${quote(path)}. Give the path of a file${name === 'state' ? '' : ', or its text'}.`);
  }
  const credentials = options.credentials === undefined ? undefined : await openCredentials(options.credentials);
  return {
    id: credentials === undefined ? checkDeviceId(id) : idIn(credentials().identity, id),
    credentials,
    mediators: mediators.map((address) => parseMediatorAddress(address, "A mediator's address")),
    learnMediators,
    state,
    insecure,
    wait,
    timeoutMs: timeout === undefined ? undefined : checkTime(timeout, 'timeout', Infinity),
    keepaliveMs: checkKeepalive(options.keepalive ?? KEEPALIVE_MS.ofDevices, 'keepalive'),
    takeover: TAKEOVERS[checkChoice(takeover, 'takeover', ['replace', 'wait', 'fail'])],
    limits: withLimits(DEFAULT_LIMITS, limits, LEAST_LIMITS),
    interceptors: checkInterceptors(options.interceptors),
  };
}

function idIn({ kind, name }: Identity, given: string | undefined): string {
  if (kind !== 'device') {
    const remedy = 'Issue a device its own with "esperanto realm issue DIR --device ID --out FILE".';
    throw new EsperantoError('unauthenticated', `The credentials are those of the mediator of ${name}. ${remedy}`);
  }
  if (given === undefined || given === name) return name;
  throw new EsperantoError(
    'unauthenticated',
    `The credentials name ${name}, not ${quote(given)}. Leave out the id, or use that device's own credentials.`,
  );
}
