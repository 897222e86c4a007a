import { type Endpoint, parseMediatorAddress } from '../../shared/base/endpoint.js';
import { invalid, quote } from '../../shared/base/errors.js';
import { checkKeepalive, KEEPALIVE_MS } from '../../shared/base/keepalive.js';
import { withLimits } from '../../shared/base/limits.js';
import { checkOptionNames } from '../../shared/base/spelling.js';
import { Takeover } from '../../shared/protocol/gen/pdu_pb.js';
import { encodeLabels, type Labels } from '../../shared/protocol/labels.js';
import { DEFAULT_LIMITS, type DeviceLimits, LEAST_LIMITS } from '../core/context.js';
import type { CredentialsCallback } from '../core/renewal.js';
import { checkChoice, checkTime } from './call-options.js';
import { checkInterceptors, type Interceptor } from './interceptors.js';

export interface ConnectOptions {
  /** `name@domain`, where the domain is the device's home. With credentials it may be left out. */
  id?: string;
  /** The `HOST:PORT` or `wss://` URL of each mediator that the device may use, in order of preference. `'mdns'` looks for them. */
  mediators: readonly string[];
  /** With false, the device dials no standby or neighbour that a mediator tells it of. */
  learnMediators?: boolean;
  /** A file that keeps the outbox, what has been consumed, and calls with keys across restarts. In a browser, a name. */
  state?: string;
  /**
   * The file that `esperanto realm issue` wrote for this device, or its text. A file is read again when it changes.
   * Or a function that fetches short-lived credentials from a back end, and is called again before they expire.
   */
  credentials?: string | CredentialsCallback;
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
  /** Such things as the app's version, for `watchDevices` and operators to see. The device's own word, checked by nobody. */
  labels?: Labels;
  limits?: Partial<DeviceLimits>;
  /** See every call that the device makes or handles, in this order. */
  interceptors?: readonly Interceptor[];
}

export interface Settings {
  readonly mediators: readonly Endpoint[];
  readonly learnMediators: boolean;
  readonly state: string | undefined;
  readonly insecure: boolean;
  readonly wait: boolean;
  /** Undefined if the user gave none. */
  readonly timeoutMs: number | undefined;
  readonly keepaliveMs: number;
  readonly takeover: Takeover;
  readonly labels: string[];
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
  'labels',
  'limits',
  'interceptors',
];
const TAKEOVERS = { replace: Takeover.REPLACE, wait: Takeover.WAIT, fail: Takeover.FAIL };
const MOST_MEDIATORS = 1024;

/** All but `id` and `credentials`, which `identify` reads. */
export function checkConnectOptions(options: ConnectOptions): Settings {
  checkOptionNames(options, OPTIONS, 'connect');
  const { mediators, state, insecure = false, wait = true, timeout, takeover = 'replace', limits } = options;
  const { learnMediators = true } = options;
  if (!Array.isArray(mediators) || mediators.length === 0 || mediators.length > MOST_MEDIATORS) {
    throw invalid(`mediators is ${quote(mediators)}. Give 1 to ${MOST_MEDIATORS} addresses, like ['127.0.0.1:7400'].`);
  }
  for (const [name, value] of Object.entries({ wait, insecure, learnMediators })) {
    if (typeof value !== 'boolean') throw invalid(`${name} is ${quote(value)}. Give true or false.`);
  }
  if (state !== undefined && (typeof state !== 'string' || state.trim() === ''))
    throw invalid(`state is ${quote(state)}. Give the path of a file, or in a browser a name.`);
  return {
    mediators: mediators.map((address) => parseMediatorAddress(address, "A mediator's address")),
    learnMediators,
    state,
    insecure,
    wait,
    timeoutMs: timeout === undefined ? undefined : checkTime(timeout, 'timeout', Infinity),
    keepaliveMs: checkKeepalive(options.keepalive ?? KEEPALIVE_MS.ofDevices, 'keepalive'),
    takeover: TAKEOVERS[checkChoice(takeover, 'takeover', ['replace', 'wait', 'fail'])],
    labels: encodeLabels(options.labels),
    limits: withLimits(DEFAULT_LIMITS, limits, LEAST_LIMITS),
    interceptors: checkInterceptors(options.interceptors),
  };
}
