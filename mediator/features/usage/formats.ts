// What an operator gives to accounting and gets from it: the rows of an export, its query, and the options.
import { DAY_MS, parseDuration, parseTime } from '../../../shared/base/duration.js';
import { invalid, quote } from '../../../shared/base/errors.js';

const DEVICE_OR_HOME = /^[^@\s/]*@[^@\s/]+$/u;
const MINUTE_MS = 60_000;
/** Memory holds a few numbers for each period that is kept. */
const MOST_PERIODS = 100_000;

/** What one device used of one mediator in one period, in one role. */
export interface UsageRow {
  /** In UTC, like `2030-01-31T09:00:00.000Z`. */
  readonly start: string;
  readonly end: string;
  readonly device: string;
  readonly home: string;
  /** The domain that served it. */
  readonly domain: string;
  readonly role: 'producer' | 'consumer';
  readonly tuples: number;
  readonly bytes: number;
  readonly matches: number;
  /** How long its tuples were in the store, summed over tuples and over bytes. */
  readonly tupleSeconds: number;
  readonly byteSeconds: number;
}

export interface UsageQuery {
  /** Periods that start at or after this, and before `to`. */
  readonly fromMs: number;
  readonly toMs: number;
  /** Ids, or `@home` for all the devices of a home. Empty for every device. */
  readonly devices: readonly string[];
}

const COLUMNS = [
  'start',
  'end',
  'device',
  'home',
  'domain',
  'role',
  'tuples',
  'bytes',
  'matches',
  'tupleSeconds',
  'byteSeconds',
] as const satisfies readonly (keyof UsageRow)[];

export const CSV_HEADER = `${COLUMNS.join()}\r\n`;

export function csvLine(row: Readonly<Record<keyof UsageRow, string | number>>): string {
  return `${COLUMNS.map((column) => csvCell(row[column])).join()}\r\n`;
}

/** By RFC 4180, and with an apostrophe before whatever a spreadsheet would run as a formula. */
function csvCell(value: string | number): string {
  if (typeof value === 'number') return `${value}`;
  const text = /^(?:\s*[=+\-@＝＋－＠]|[\t\r\n])/u.test(value) ? `'${value}` : value;
  return /[",;\s]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** A line for each row, and a piece of text for each period. */
export async function* usageText(periods: AsyncIterable<UsageRow[]>, format: 'json' | 'csv'): AsyncGenerator<string> {
  yield format === 'csv' ? CSV_HEADER : '';
  for await (const rows of periods)
    yield rows.map((row) => (format === 'csv' ? csvLine(row) : `${JSON.stringify(row)}\n`)).join('');
}

export function parseUsageQuery(from: string | undefined, to: string | undefined, devices: string[]): UsageQuery {
  const [fromMs, toMs] = [boundOf(from, 'from') ?? -Infinity, boundOf(to, 'to') ?? Infinity];
  if (fromMs >= toMs)
    throw invalid(`from is ${quote(from)} and to is ${quote(to)}. Give a later to, which is left out.`);
  const strange = devices.find((device) => !DEVICE_OR_HOME.test(device));
  if (strange === undefined) return { fromMs, toMs, devices };
  throw invalid(`device is ${quote(strange)}. Give an id like robot-7@north, or @north for all of that home.`);
}

function boundOf(text: string | undefined, what: string): number | undefined {
  if (text === undefined) return undefined;
  const ms = parseTime(text);
  if (ms !== undefined) return ms;
  throw invalid(`${what} is ${quote(text)}. Give a time in UTC like 2030-01, 2030-01-31 or 2030-01-31T09:00.`);
}

export interface UsageOptions {
  /** `false` turns accounting off. */
  readonly usage?: boolean;
  /** The length of a period of accounting, in whole minutes that divide a day. Default `1h`. */
  readonly usagePeriod?: string;
  /** How long a period's totals are kept after its end. Default `90d`. */
  readonly usageRetention?: string;
}

export interface UsageTerms {
  readonly periodMs: number;
  readonly retentionMs: number;
}

/** Undefined when accounting is off. */
export function settleUsage({
  usage = true,
  usagePeriod = '1h',
  usageRetention,
}: UsageOptions): UsageTerms | undefined {
  if (typeof usage !== 'boolean') throw invalid(`usage is ${quote(usage)}. Give true or false.`);
  const periodMs = parseDuration(usagePeriod, 'usagePeriod');
  if (periodMs % MINUTE_MS !== 0 || DAY_MS % periodMs !== 0)
    throw invalid(`usagePeriod is ${quote(usagePeriod)}. Give whole minutes that divide a day, like 5m, 1h or 1d.`);
  const longestMs = MOST_PERIODS * periodMs;
  const retentionMs =
    usageRetention === undefined ? Math.min(90 * DAY_MS, longestMs) : parseDuration(usageRetention, 'usageRetention');
  if (retentionMs < periodMs || retentionMs > longestMs) {
    const days = Math.floor(longestMs / DAY_MS);
    throw invalid(`usageRetention is ${quote(usageRetention)}. Give a time from one usagePeriod to ${days}d.`);
  }
  return usage ? { periodMs, retentionMs } : undefined;
}
