import { checkChoice, checkOptionNames, checkSignal, checkTime } from '../option-checks.js';

export const DEFAULT_TIMEOUT_MS = 30_000;
const DEFAULT_LEASE_MS = 3_600_000;

/** For `reqres` and `solres`. */
export interface CallOptions {
  /** How long the caller waits, in milliseconds. 30 s. */
  timeout?: number;
  /** How long the call may wait to start. The timeout, unless given. */
  lease?: number;
  /** Rejects the call with `cancelled`, withdraws it if it has not started, and otherwise fires its handler's signal. */
  signal?: AbortSignal;
}

/** For `oneway`, `notify` and plain tuples. */
export interface WriteOptions {
  /** Withdraws the write if it has not got as far as `until` within this many milliseconds. */
  timeout?: number;
  /** How long the tuple may wait to start. 1 h. */
  lease?: number;
  /** Withdraws the write, until it has resolved. */
  signal?: AbortSignal;
  /** When the write resolves: in the outbox, fsynced by a mediator (the default), or handled by its receivers. */
  until?: 'queued' | 'stored' | 'consumed';
}

export interface CallTerms {
  readonly timeoutMs: number;
  readonly leaseMs: number;
  readonly signal: AbortSignal | undefined;
}

export interface WriteTerms {
  readonly timeoutMs: number | undefined;
  readonly leaseMs: number;
  readonly signal: AbortSignal | undefined;
  readonly until: NonNullable<WriteOptions['until']>;
}

const CALL_OPTIONS = ['timeout', 'lease', 'signal'];
const WRITE_OPTIONS = [...CALL_OPTIONS, 'until'];
const UNTILS = ['queued', 'stored', 'consumed'] as const;

export function checkCallOptions(options: CallOptions = {}, what: string, longestMs: number): CallTerms {
  checkOptionNames(options, CALL_OPTIONS, what);
  const { timeout = Math.min(DEFAULT_TIMEOUT_MS, longestMs), lease = timeout } = options;
  return {
    timeoutMs: checkTime(timeout, 'timeout', longestMs),
    leaseMs: checkTime(lease, 'lease', longestMs),
    signal: checkSignal(options.signal),
  };
}

export function checkWriteOptions(options: WriteOptions = {}, what: string, longestMs: number): WriteTerms {
  checkOptionNames(options, WRITE_OPTIONS, what);
  const { timeout, lease = Math.min(DEFAULT_LEASE_MS, longestMs), until = 'stored' } = options;
  return {
    timeoutMs: timeout === undefined ? undefined : checkTime(timeout, 'timeout', longestMs),
    leaseMs: checkTime(lease, 'lease', longestMs),
    signal: checkSignal(options.signal),
    until: checkChoice(until, 'until', UNTILS),
  };
}
