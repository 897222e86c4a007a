import { DAY_MS, parseDuration } from '../../../shared/base/duration.js';
import { invalid, quote } from '../../../shared/base/errors.js';

const MINUTE_MS = 60_000;
/** Memory holds a few numbers for each period that is kept. */
const MOST_PERIODS = 100_000;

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
