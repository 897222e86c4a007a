// A call's options and its context, as gRPC metadata.
import { isUtf8 } from 'node:buffer';
import type { Metadata } from '@grpc/grpc-js';
import { type CallOptions, checkChoice, type WriteOptions } from '../../device/api/call-options.js';
import type { Call } from '../../device/core/handlers.js';
import { parseDuration } from '../../shared/base/duration.js';
import { invalid, quote } from '../../shared/base/errors.js';
import { PRIORITIES } from '../../shared/base/pipe.js';
import { suggest } from '../../shared/base/spelling.js';
import { encodeMetadata, decodeMetadata, type Metadata as Entries } from '../../shared/protocol/metadata.js';

const PREFIX = 'esperanto-';
/** The user's own entries have a prefix, so no credential leaves this machine by chance, and no caller can forge a key. */
const ENTRY_PREFIX = `${PREFIX}meta-`;
/** A JSON object of further entries, for names that gRPC cannot spell. */
const ENTRIES = 'metadata';
/** These go by their own names, which is where tracing libraries put them and look for them. */
const TRACING = ['traceparent', 'tracestate', 'baggage'];
const BINARY = '-bin';
/** HTTP/2 allows no space at either end of a value. */
const PLAIN_VALUE = /^(?:[!-~](?:[ -~]*[!-~])?)?$/;

export type TermName =
  | 'to'
  | 'as'
  | 'lease'
  | 'key'
  | 'priority'
  | 'replace'
  | 'until'
  | 'retain'
  | 'clear'
  | 'progress'
  | 'affinity'
  | 'spread'
  | typeof ENTRIES;

/** For calls that may go to a service. */
export const SERVICE_TERMS: readonly TermName[] = ['affinity', 'spread'];

/** For notifications, and calls that may go to a group. */
export const FLEET_TERMS: readonly TermName[] = ['retain', 'clear', 'progress'];

export const WRITE_TERMS: readonly TermName[] = ['lease', 'key', 'priority', 'replace', 'until', ENTRIES];

/** What a program said of one call. */
export interface Terms {
  readonly to: string | undefined;
  readonly as: string | undefined;
  readonly progress: string | undefined;
  readonly retain: string | undefined;
  readonly clear: string | undefined;
  /** Has only those that were given. */
  readonly options: Pick<
    CallOptions & WriteOptions,
    'lease' | 'key' | 'priority' | 'replace' | 'until' | 'metadata' | 'affinity'
  >;
}

/** Refuses a key that the method does not take, which would otherwise be a silent default. */
export function termsIn(metadata: Metadata, taken: readonly TermName[], method: string): Terms {
  const terms = new Map<string, string>();
  const entries = new Map<string, string>();
  for (const [written, values] of Object.entries(metadata.toJSON())) {
    const key = written.endsWith(BINARY) ? written.slice(0, -BINARY.length) : written;
    if (TRACING.includes(written) && taken.includes(ENTRIES)) entries.set(key, values.join());
    if (!key.startsWith(PREFIX)) continue;
    const isEntry = key.startsWith(ENTRY_PREFIX);
    const [into, name] = isEntry ? [entries, key.slice(ENTRY_PREFIX.length)] : [terms, key.slice(PREFIX.length)];
    if (!taken.some((term) => term === (isEntry ? ENTRIES : name))) {
      const keys = taken.map((term) => PREFIX + term);
      throw invalid(
        `${method} takes no metadata ${quote(key)}. ${keys.length > 0 ? suggest(key, keys) : 'Leave it out.'}`,
      );
    }
    const [value = '', another] = values;
    if (another !== undefined || into.has(name)) throw invalid(`The metadata has ${quote(key)} twice. Give it once.`);
    if (typeof value !== 'string' && !isUtf8(value)) throw invalid(`${quote(written)} is not UTF-8. Give a text.`);
    into.set(name, value.toString());
  }
  const options: Terms['options'] = {};
  for (const [name, value] of terms) {
    if (name === 'lease') options.lease = parseDuration(value, PREFIX + name);
    else if (name === 'priority') options.priority = checkChoice(value, PREFIX + name, PRIORITIES);
    else if (name === 'until')
      options.until = checkChoice(value, PREFIX + name, ['queued', 'stored', 'consumed'] as const);
    else if (name === 'key' || name === 'replace' || name === 'affinity') options[name] = value;
    else if (name === ENTRIES) options.metadata = entriesIn(value);
  }
  if (checkChoice(terms.get('spread') ?? 'false', `${PREFIX}spread`, ['true', 'false'] as const) === 'true') {
    if (terms.has('affinity'))
      throw invalid(`${PREFIX}spread says that the call has no affinity. Give only one of them.`);
    options.affinity = null;
  }
  if (entries.size > 0) options.metadata = { ...options.metadata, ...Object.fromEntries(entries) };
  const [to, as, progress] = [terms.get('to'), terms.get('as'), terms.get('progress')];
  return { to, as, progress, retain: terms.get('retain'), clear: terms.get('clear'), options };
}

/** What a handler is told of its call. `to` is the peer that is served, if it is no listener. */
export function headersOf(call: Call, to: string | undefined): Record<string, string> {
  const headers: Record<string, string> = {};
  const put = (key: string, value: string | undefined): void => {
    if (value === undefined) return;
    if (PLAIN_VALUE.test(value)) headers[key] = value;
    else headers[key + BINARY] = Buffer.from(value).toString('base64');
  };
  const { from, id, key, retryOf, priority, age, redelivered, late, degree } = call;
  const context = {
    from,
    to,
    id,
    key,
    roles: call.roles.join() || undefined,
    'retry-of': retryOf,
    priority,
    'age-ms': Math.round(age),
    redelivered,
    late,
    retained: call.retained || undefined,
    degree,
  };
  for (const [name, value] of Object.entries(context)) put(PREFIX + name, value?.toString());
  const unspellable: [string, string][] = [];
  for (const [name, value] of Object.entries(call.metadata)) {
    if (TRACING.includes(name)) put(name, value);
    else if (/[A-Z]|(?:^|-)bin$/.test(name)) unspellable.push([name, value]);
    else put(ENTRY_PREFIX + name, value);
  }
  if (unspellable.length > 0) put(PREFIX + ENTRIES, JSON.stringify(Object.fromEntries(unspellable)));
  return headers;
}

/** Its errors never show the text, which may hold a token. */
function entriesIn(json: string): Entries {
  let parsed: unknown;
  try {
    parsed = JSON.parse(json);
  } catch {
    throw invalid(`${PREFIX}${ENTRIES} is not JSON. Write it like {"tenantId": "acme"}.`);
  }
  return decodeMetadata(encodeMetadata(parsed));
}
