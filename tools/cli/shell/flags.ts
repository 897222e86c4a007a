import type { WriteOptions } from '../../../device/api/call-options.js';
import { DEFAULT_LIMITS } from '../../../device/core/context.js';
import { formatDuration, parseDuration } from '../../../shared/base/duration.js';
import { invalid, quote } from '../../../shared/base/errors.js';
import type { Priority } from '../../../shared/base/pipe.js';
import { encodeMetadata, type Metadata } from '../../../shared/protocol/metadata.js';
import type { SourceFlags } from '../compiler-commands.js';
import type { ConnectionFlags } from '../connection.js';

export const PATIENCE_MS = 30_000;

/** The flags of all the shell tools. Each takes some of them. */
export interface ShellFlags extends ConnectionFlags, SourceFlags {
  readonly timeout?: string;
  readonly lease?: string;
  readonly until?: 'stored' | 'consumed';
  readonly priority?: Priority;
  readonly replace?: string;
  readonly metadata?: readonly string[];
  readonly affinity?: string;
  readonly spread?: boolean;
  readonly service?: string;
  readonly records?: boolean;
  readonly retain?: string;
  readonly clear?: string;
  readonly threshold?: string;
  readonly xml?: string;
  readonly document?: string;
  readonly xpath?: string;
  readonly xmlns?: readonly string[];
  readonly documents?: boolean;
  readonly count?: string;
  readonly name?: string;
  readonly unsubscribe?: boolean;
  readonly open?: boolean;
  readonly from?: string;
  readonly out?: string;
  readonly to?: string;
  readonly dryRun?: boolean;
  readonly key?: string;
  readonly state?: string;
  readonly latency?: string;
  readonly loss?: string;
  readonly bandwidth?: string;
  readonly once?: boolean;
}

/** A timeout or a lease, in milliseconds. */
export function timeOf(text: string | undefined, what: string): number | undefined {
  if (text === undefined) return undefined;
  const ms = parseDuration(text, what);
  if (ms <= DEFAULT_LIMITS.leaseMs) return ms;
  throw invalid(`${what} is ${text}, but may be at most ${formatDuration(DEFAULT_LIMITS.leaseMs)}.`);
}

export function countOf(text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  if (/^[1-9]\d{0,14}$/.test(text.trim())) return Number(text);
  throw invalid(`--count is ${quote(text)}. Give a whole number from 1 up.`);
}

/** In an export a bare number is milliseconds. */
export function exportedLeaseOf(text: string, what: string): number | undefined {
  return text === '' ? undefined : timeOf(/^[\d.]+$/.test(text) ? `${text}ms` : text, what);
}

/** Checked here, so that a mistake is named without waiting for a mediator. */
export function metadataOf(pairs: readonly string[] = []): Metadata {
  const entries = new Map<string, string>();
  for (const pair of pairs) {
    const split = pair.indexOf('=');
    if (split < 0) throw invalid('A --metadata has no "=". Write it like --metadata tenant=acme.');
    const key = pair.slice(0, split).trim();
    if (entries.has(key)) throw invalid(`--metadata gives ${quote(key)} twice. A key has one value.`);
    entries.set(key, pair.slice(split + 1));
  }
  const metadata = Object.fromEntries(entries);
  encodeMetadata(metadata);
  return metadata;
}

/** For a --json record, which names metadata only if there is some. */
export function shownMetadata(metadata: Metadata): Metadata | undefined {
  return Object.keys(metadata).length === 0 ? undefined : metadata;
}

interface WritingRun {
  readonly flags: ShellFlags;
  readonly settings: { readonly id?: string | undefined; readonly credentials?: unknown };
  readonly signal: AbortSignal;
}

/** A program's write outwaits an outage. Someone at a shell would rather hear of it. */
export function writeOptions({ flags, settings, signal }: WritingRun): WriteOptions {
  const { timeout, lease, until = 'stored', priority, replace, metadata, records } = flags;
  if (replace !== undefined && !records && settings.id === undefined && settings.credentials === undefined)
    throw invalid(
      '--replace takes the place of what the same device sent. Give each run the same --id, like van-9@north.',
    );
  const patienceMs = until === 'stored' ? PATIENCE_MS : undefined;
  return {
    timeout: timeOf(timeout, '--timeout') ?? patienceMs,
    lease: timeOf(lease, '--lease'),
    until,
    priority,
    replace,
    signal,
    metadata: metadataOf(metadata),
  };
}
