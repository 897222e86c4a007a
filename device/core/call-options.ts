import { invalid, quote } from '../../shared/base/errors.js';
import { checkOptionNames } from '../../shared/base/spelling.js';
import type { EventHeader } from '../../shared/protocol/gen/pdu_pb.js';
import { encodeMetadata } from '../../shared/protocol/metadata.js';
import { checkChoice, checkSignal, checkTime } from './option-checks.js';

export const DEFAULT_TIMEOUT_MS = 30_000;

/** For `reqres` and `solres`. */
export interface CallOptions {
  /** How long the caller waits, in milliseconds. 30 s. */
  timeout?: number;
  /** How long the call may wait to start. Unless given, the method's `@lease`, or else the timeout. */
  lease?: number;
  /** Rejects the call with `cancelled`, withdraws it if it has not started, and otherwise fires its handler's signal. */
  signal?: AbortSignal;
  /** Names the call. Using the key again, also after a restart with a state file, attaches to this call's outcome. */
  key?: string;
  /** Travels with the call, for its handler to read as `call.metadata`. At most 64 entries and 16 KiB. */
  metadata?: Readonly<Record<string, string | undefined>>;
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
  /** Names the call. Using the key again, also after a restart with a state file, attaches to this call's outcome. */
  key?: string;
  /** Travels with the call, for its handler to read as `call.metadata`. At most 64 entries and 16 KiB. */
  metadata?: Readonly<Record<string, string | undefined>>;
}

export interface CallTerms {
  readonly event?: EventHeader | undefined;
  readonly metadata?: Uint8Array | undefined;
  readonly timeoutMs: number;
  /** Undefined for the default of writes. */
  readonly leaseMs: number | undefined;
  readonly signal: AbortSignal | undefined;
  readonly key?: string | undefined;
}

export interface WriteTerms {
  readonly event?: EventHeader | undefined;
  readonly metadata?: Uint8Array | undefined;
  readonly timeoutMs: number | undefined;
  /** Undefined if neither the call nor its method has one. */
  readonly leaseMs: number | undefined;
  readonly signal: AbortSignal | undefined;
  readonly key: string | undefined;
  readonly until: NonNullable<WriteOptions['until']>;
}

const LONGEST_KEY = 1024;
const CALL_OPTIONS = ['timeout', 'lease', 'signal', 'key', 'metadata'];
export const WRITE_OPTIONS = [...CALL_OPTIONS, 'until'];
const UNTILS = ['queued', 'stored', 'consumed'] as const;

/** What the options are for. */
interface Subject {
  readonly name: string;
  readonly leaseMs?: number | undefined;
}

export function checkCallOptions(options: CallOptions = {}, subject: Subject, longestMs: number): CallTerms {
  checkOptionNames(options, CALL_OPTIONS, subject.name);
  const { timeout = Math.min(DEFAULT_TIMEOUT_MS, longestMs), lease = subject.leaseMs ?? timeout } = options;
  return {
    timeoutMs: checkTime(timeout, 'timeout', longestMs),
    leaseMs: checkTime(lease, 'lease', longestMs),
    signal: checkSignal(options.signal),
    key: checkKey(options.key),
    metadata: encodeMetadata(options.metadata),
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
    until: checkChoice(until, 'until', UNTILS),
  };
}

function checkKey(key: unknown): string | undefined {
  if (key === undefined || (typeof key === 'string' && key !== '' && key.length <= LONGEST_KEY && key.isWellFormed()))
    return key;
  throw invalid(`key is ${quote(key)}. Give a text of 1 to ${LONGEST_KEY} characters, such as an order's number.`);
}
