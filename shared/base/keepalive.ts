import { durationOf, formatDuration } from './duration.js';
import { invalid, quote } from './errors.js';

/** How long a pipe on which nothing is awaited may stay silent. */
export const KEEPALIVE_MS = { least: 1_000, ofDevices: 3_000, ofLinks: 1_000, most: 1_800_000 } as const;

/** Takes milliseconds, or a time as flags and files write it. */
export function checkKeepalive(given: unknown, what: string): number {
  const { least, most } = KEEPALIVE_MS;
  const ms = typeof given === 'number' ? given : durationOf(given);
  if (ms !== undefined && ms >= least && ms <= most) return Math.ceil(ms);
  const range =
    typeof given === 'number'
      ? `milliseconds, from ${least} to ${most}`
      : `a time from ${formatDuration(least)} to ${formatDuration(most)}, like 60s`;
  throw invalid(`${what} is ${quote(given)}. Give ${range}.`);
}
