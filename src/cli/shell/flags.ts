import type { WriteOptions } from '../../device/delivery/call-options.js';
import { DEFAULT_LIMITS } from '../../device/limits.js';
import { formatDuration, parseDuration } from '../../platform/duration.js';
import { invalid } from '../../platform/errors.js';
import type { SourceFlags } from '../compile.js';
import type { ConnectionFlags } from '../connection.js';

export const PATIENCE_MS = 30_000;

/** The flags of all the shell tools. Each takes some of them. */
export interface ShellFlags extends ConnectionFlags, SourceFlags {
  readonly timeout?: string;
  readonly lease?: string;
  readonly until?: 'stored' | 'consumed';
  readonly records?: boolean;
  readonly retain?: string;
  readonly count?: string;
  readonly name?: string;
  readonly unsubscribe?: boolean;
  readonly open?: boolean;
  readonly from?: string;
  readonly out?: string;
  readonly to?: string;
  readonly dryRun?: boolean;
}

/** A timeout or a lease, in milliseconds. */
export function timeOf(text: string | undefined, what: string): number | undefined {
  if (text === undefined) return undefined;
  const ms = parseDuration(text, what);
  if (ms <= DEFAULT_LIMITS.leaseMs) return ms;
  throw invalid(`${what} is ${text}, but may be at most ${formatDuration(DEFAULT_LIMITS.leaseMs)}.`);
}

/** A program's write outwaits an outage. Someone at a shell would rather hear of it. */
export function writeOptions({ timeout, lease, until = 'stored' }: ShellFlags, signal: AbortSignal): WriteOptions {
  const patienceMs = until === 'stored' ? PATIENCE_MS : undefined;
  return { timeout: timeOf(timeout, '--timeout') ?? patienceMs, lease: timeOf(lease, '--lease'), until, signal };
}
