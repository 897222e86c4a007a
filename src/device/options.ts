import { type Endpoint, parseEndpoint } from '../platform/endpoint.js';
import { quote } from '../platform/errors.js';
import { withLimits } from '../platform/limits.js';
import { checkDeviceId } from '../tuple/address.js';
import { Takeover } from '../tuple/gen/pdu_pb.js';
import { DEFAULT_LIMITS, type DeviceLimits } from './limits.js';
import { checkChoice, checkOptionNames, checkTime, invalid } from './option-checks.js';

export interface ConnectOptions {
  /** `name@domain`, where the domain is the device's home. */
  id: string;
  /** The `HOST:PORT` of each mediator that the device may use, in order of preference. */
  mediators: readonly string[];
  /** A file that keeps the outbox, what has been consumed, and calls with keys across restarts. */
  state?: string;
  /** Allows mediators that are not on this machine, although nobody is authenticated. */
  insecure?: boolean;
  /** With false, `connect` resolves at once, even with no network. */
  wait?: boolean;
  /** How long `connect` waits for a mediator. 10 s. */
  timeout?: number;
  /** What to do if a live process has the id: close it for good (the default), stand by until it is gone, or fail. */
  takeover?: 'replace' | 'wait' | 'fail';
  limits?: Partial<DeviceLimits>;
}

export interface Settings {
  readonly id: string;
  readonly mediators: readonly Endpoint[];
  readonly state: string | undefined;
  readonly insecure: boolean;
  readonly wait: boolean;
  /** Undefined if the user gave none. */
  readonly timeoutMs: number | undefined;
  readonly takeover: Takeover;
  readonly limits: DeviceLimits;
}

const OPTIONS = ['id', 'mediators', 'state', 'insecure', 'wait', 'timeout', 'takeover', 'limits'];
const TAKEOVERS = { replace: Takeover.REPLACE, wait: Takeover.WAIT, fail: Takeover.FAIL };
const MOST_MEDIATORS = 1024;

export function checkConnectOptions(options: ConnectOptions): Settings {
  checkOptionNames(options, OPTIONS, 'connect');
  const { id, mediators, state, insecure = false, wait = true, timeout, takeover = 'replace', limits } = options;
  if (!Array.isArray(mediators) || mediators.length === 0 || mediators.length > MOST_MEDIATORS) {
    throw invalid(`mediators is ${quote(mediators)}. Give 1 to ${MOST_MEDIATORS} addresses, like ['127.0.0.1:7400'].`);
  }
  for (const [name, value] of Object.entries({ wait, insecure })) {
    if (typeof value !== 'boolean') throw invalid(`${name} is ${quote(value)}. Give true or false.`);
  }
  if (state !== undefined && (typeof state !== 'string' || state.trim() === '')) {
    throw invalid(`state is ${quote(state)}. Give the path of a file, like 'robot-7.db'.`);
  }
  return {
    id: checkDeviceId(id),
    mediators: mediators.map((address) => parseEndpoint(address, "A mediator's address")),
    state,
    insecure,
    wait,
    timeoutMs: timeout === undefined ? undefined : checkTime(timeout, 'timeout', Infinity),
    takeover: TAKEOVERS[checkChoice(takeover, 'takeover', ['replace', 'wait', 'fail'])],
    limits: withLimits(DEFAULT_LIMITS, limits),
  };
}
