import { create, toBinary } from '@bufbuild/protobuf';
import { formatDuration } from '../../shared/base/duration.js';
import { EsperantoError, invalid, quote } from '../../shared/base/errors.js';
import { PRIORITIES, type Priority } from '../../shared/base/pipe.js';
import { checkOptionNames } from '../../shared/base/spelling.js';
import { checkName } from '../../shared/protocol/address.js';
import { LONGEST_RETAIN_KEY, NO_HEADER } from '../../shared/protocol/event-header.js';
import { ServiceTermsSchema } from '../../shared/protocol/gen/pdu_pb.js';
import { encodeMetadata } from '../../shared/protocol/metadata.js';
import { WINDOW_TUPLES } from '../../shared/protocol/scheduler.js';
import { LONGEST_AFFINITY } from '../../shared/protocol/services.js';
import { LONGEST_REPLACE_KEY } from '../../shared/protocol/tuple.js';
import { DEFAULT_CONCURRENCY } from '../core/handlers.js';
import type { CallTerms, WriteTerms } from '../core/operations.js';
import { ATTENDANCE, type Attendance, type Membership } from '../core/registration.js';
import { checkMaxAttempts } from '../core/suspects.js';
import type { FleetOptions } from './fleet.js';

export const DEFAULT_TIMEOUT_MS = 30_000;

/** For `reqres` and `solres`. */
export interface CallOptions {
  /** How long the caller waits, in milliseconds. 30 s. */
  timeout?: number;
  /** How long the call may wait to start. Unless given, the method's `@lease`, or else the timeout. */
  lease?: number;
  /** Rejects the call with `cancelled`, withdraws it if it has not started, and otherwise fires its handler's signal. */
  signal?: AbortSignal;
  /** Goes ahead of lower ones, and is in order only with its own. Unless given, the method's `@priority`, or `normal`. */
  priority?: Priority;
  /** Names the call. Using the key again, also after a restart with a state file, attaches to this call's outcome. */
  key?: string;
  /** Travels with the call, for its handler to read as `call.metadata`. At most 64 entries and 16 KiB. */
  metadata?: Readonly<Record<string, string | undefined>>;
  /** For a service. Calls with the same one start in order, at one member at a time. Unless given, the sender. `null` is none. */
  affinity?: string | null;
  /** For `reqres`. Hears the latest that the handler gave `call.progress`, and never after the result. */
  onProgress?: (value: unknown) => unknown;
}

/** For `oneway`, `notify` and plain tuples. */
export interface WriteOptions {
  /** Withdraws the write if it has not got as far as `until` within this many milliseconds. */
  timeout?: number;
  /** How long the tuple may wait to start. Unless given, the method's `@lease`, or else 7 days. */
  lease?: number;
  /** Withdraws the write, until it has resolved. */
  signal?: AbortSignal;
  /** When the write resolves: in the outbox, fsynced by a mediator (the default), or handled by its receivers. */
  until?: 'queued' | 'stored' | 'consumed';
  /** A newer write to the same address under this key takes this one's place, unless this has started. It then resolves. */
  replace?: string;
  /** For a service. Calls with the same one start in order, at one member at a time. Unless given, the sender. `null` is none. */
  affinity?: string | null;
  /** Goes ahead of lower ones, and is in order only with its own. Unless given, the method's `@priority`, or `normal`. */
  priority?: Priority;
  /** Names the call. Using the key again, also after a restart with a state file, attaches to this call's outcome. */
  key?: string;
  /** Travels with the call, for its handler to read as `call.metadata`. At most 64 entries and 16 KiB. */
  metadata?: Readonly<Record<string, string | undefined>>;
}

/** Each applies to those of a stub's methods that take it. */
export type StubOptions = CallOptions & WriteOptions;

interface MemberOptions {
  readonly service?: string;
  readonly concurrency?: number;
  readonly maxAttempts?: number;
}

const LONGEST_KEY = 1024;
const CALL_OPTIONS = ['timeout', 'lease', 'signal', 'key', 'metadata', 'priority', 'affinity'];
export const WRITE_OPTIONS = [...CALL_OPTIONS, 'until', 'replace'];
const REQUEST_OPTIONS = [...CALL_OPTIONS, 'onProgress'];
const FLEET_OPTIONS = ['retain', 'onProgress'];
const UNTILS = ['queued', 'stored', 'consumed'] as const;

/** What the options are for. */
interface Subject {
  readonly name: string;
  readonly leaseMs?: number | undefined;
  readonly priority?: Priority | undefined;
}

export function checkCallOptions(options: CallOptions = {}, subject: Subject, longestMs: number): CallTerms {
  if ('replace' in Object(options))
    throw invalid(
      `${subject.name} waits for an answer, so nothing can replace it. Leave out replace, or make it oneway.`,
    );
  checkOptionNames(options, REQUEST_OPTIONS, subject.name);
  const { timeout = Math.min(DEFAULT_TIMEOUT_MS, longestMs), lease = subject.leaseMs ?? timeout } = options;
  return {
    timeoutMs: checkTime(timeout, 'timeout', longestMs),
    onProgress: checkListener(options.onProgress, 'onProgress'),
    leaseMs: checkTime(lease, 'lease', longestMs),
    signal: checkSignal(options.signal),
    key: checkKey(options.key),
    metadata: encodeMetadata(options.metadata),
    serviceTerms: encodeAffinity(options.affinity),
    priority: checkPriority(options.priority, subject.priority),
  };
}

export function checkWriteOptions(
  options: WriteOptions = {},
  subject: Subject,
  longestMs: number,
  further: readonly string[] = [],
): WriteTerms {
  checkOptionNames(options, [...WRITE_OPTIONS, ...further], subject.name);
  const { timeout, lease = subject.leaseMs, until = 'stored' } = options;
  return {
    timeoutMs: timeout === undefined ? undefined : checkTime(timeout, 'timeout', longestMs),
    leaseMs: lease === undefined ? undefined : checkTime(lease, 'lease', longestMs),
    signal: checkSignal(options.signal),
    key: checkKey(options.key),
    metadata: encodeMetadata(options.metadata),
    serviceTerms: encodeAffinity(options.affinity),
    priority: checkPriority(options.priority, subject.priority),
    until: checkChoice(until, 'until', UNTILS),
    replace: checkReplace(options.replace),
  };
}

export function checkFleetOptions(options: FleetOptions = {}, subject: Subject, longestMs: number): WriteTerms {
  const terms = checkWriteOptions(options, subject, longestMs, FLEET_OPTIONS);
  const { retain, onProgress } = options;
  if (checkListener(onProgress, 'onProgress') !== undefined && terms.until !== 'consumed')
    throw invalid(`onProgress hears who has finished with ${subject.name}. Give until: 'consumed' too.`);
  if (retain === undefined && onProgress === undefined) return terms;
  return {
    ...terms,
    onProgress,
    event: { ...NO_HEADER, retain: checkRetain(retain === true ? subject.name : retain) },
  };
}

export function checkRetain(key: unknown): string {
  if (key === undefined || isKey(key, LONGEST_RETAIN_KEY)) return key ?? '';
  throw invalid(`retain is ${quote(key)}. Give a key of 1 to ${LONGEST_RETAIN_KEY} characters, like 'door-4'.`);
}

export function checkStubOptions(
  options: StubOptions,
  longestMs: number,
  isGroup: boolean,
): Record<'forRequests' | 'forWrites', StubOptions> {
  const subject = { name: 'stub' };
  const writeOptions = isGroup ? [...WRITE_OPTIONS, ...FLEET_OPTIONS] : WRITE_OPTIONS;
  checkOptionNames(options, [...writeOptions, ...REQUEST_OPTIONS], subject.name);
  const only = (names: readonly string[]): StubOptions =>
    Object.fromEntries(Object.entries(options).filter(([name]) => names.includes(name)));
  const [forRequests, forWrites] = [only(REQUEST_OPTIONS), only(writeOptions)];
  checkCallOptions(forRequests, subject, longestMs);
  checkFleetOptions(forWrites, subject, longestMs);
  return { forRequests, forWrites };
}

export function checkPriority(priority: unknown, byDefault: Priority = 'normal'): Priority {
  return priority === undefined ? byDefault : checkChoice(priority, 'priority', PRIORITIES);
}

function isKey(key: unknown, longest: number): key is string {
  return typeof key === 'string' && key !== '' && key.length <= longest && key.isWellFormed();
}

function checkReplace(key: unknown): string | undefined {
  if (key === undefined || isKey(key, LONGEST_REPLACE_KEY)) return key;
  throw invalid(`replace is ${quote(key)}. Give a text of 1 to ${LONGEST_REPLACE_KEY} characters, like 'position'.`);
}

function encodeAffinity(affinity: unknown): Uint8Array | undefined {
  if (affinity === undefined) return undefined;
  if (affinity !== null && !isKey(affinity, LONGEST_AFFINITY))
    throw invalid(
      `affinity is ${quote(affinity)}. Give a text of 1 to ${LONGEST_AFFINITY} characters, or null for none.`,
    );
  return toBinary(ServiceTermsSchema, create(ServiceTermsSchema, affinity === null ? { spread: true } : { affinity }));
}

/** The name may be written as the address is. */
export function checkMembership(options: MemberOptions & { [ATTENDANCE]?: Attendance }): Membership | undefined {
  const { service, concurrency, maxAttempts, [ATTENDANCE]: attendance } = options;
  if (service === undefined) return undefined;
  return {
    service: checkName(typeof service === 'string' ? service.replace(/^service:/, '') : service, "The service's name"),
    concurrency: checkConcurrency(concurrency) ?? DEFAULT_CONCURRENCY,
    maxAttempts: checkMaxAttempts(maxAttempts),
    attendance,
  };
}

export function checkKey(key: unknown): string | undefined {
  if (key === undefined || isKey(key, LONGEST_KEY)) return key;
  throw invalid(`key is ${quote(key)}. Give a text of 1 to ${LONGEST_KEY} characters, such as an order's number.`);
}

/** Whole milliseconds. `Infinity` is the longest time allowed. */
export function checkTime(value: unknown, name: string, longestMs: number): number {
  if (typeof value !== 'number' || !(value >= 0)) {
    throw invalid(`${name} is ${quote(value)}. Give a number of milliseconds, 0 or more.`);
  }
  if (value <= longestMs || value === Infinity) return Math.ceil(Math.min(value, longestMs, 2 ** 48));
  throw new EsperantoError(
    'resource_exhausted',
    `${name} is ${formatDuration(value)}, over the limit of ${formatDuration(longestMs)}. Shorten it, or raise limits.leaseMs.`,
  );
}

export function checkChoice<Choice extends string>(value: unknown, name: string, choices: readonly Choice[]): Choice {
  const choice = choices.find((candidate) => candidate === value);
  if (choice !== undefined) return choice;
  throw invalid(`${name} is ${quote(value)}. Give one of ${choices.map(quote).join(', ')}.`);
}

export function checkListener<Listener>(listener: Listener | undefined, name: string): Listener | undefined {
  if (listener === undefined || typeof listener === 'function') return listener;
  throw invalid(`${name} is ${quote(listener)}. Give a function.`);
}

export function checkSignal(signal: unknown): AbortSignal | undefined {
  if (signal === undefined || signal instanceof AbortSignal) return signal;
  throw invalid(`signal is ${quote(signal)}. Give an AbortSignal, such as controller.signal.`);
}

export function checkConcurrency(value: unknown): number | undefined {
  if (value === undefined) return undefined;
  if (typeof value === 'number' && (value === Infinity || (Number.isInteger(value) && value >= 1))) {
    return Math.min(value, WINDOW_TUPLES);
  }
  throw invalid(`concurrency is ${quote(value)}. Give a whole number, 1 or more.`);
}
