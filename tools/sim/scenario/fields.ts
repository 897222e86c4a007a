import { DAY_MS, formatDuration } from '../../../shared/base/duration.js';
import { bytesIn, bytesPerSecondIn, shareIn } from '../../../shared/base/sizes.js';
import { type Field, millisecondsIn, scalar } from '../../../shared/node/yaml-fields.js';

export const SCENARIO_LIMITS = {
  fileBytes: 1024 * 1024,
  durationMs: 30 * DAY_MS,
  leaseMs: DAY_MS,
  delayMs: 10_000,
  /** Beyond this no connection makes progress, and no promise could be judged. */
  loss: 0.5,
  burst: 1_000,
  bandwidthMiB: 10_000,
  bufferMs: 600_000,
  trafficMiB: 1_000_000,
  clockStepMs: 36_500 * DAY_MS,
  domains: 100,
  areas: 1_000,
  expectations: 1_000,
  devices: 100_000,
  /** In any one list. */
  entries: 10_000,
  /** Of all devices together. */
  moves: 2_000_000,
  /** Counting each device, and each pair of domains that a partition parts. */
  outages: 100_000,
  callsPerSecond: 1_000_000,
  payloadMiB: 8,
  /** Sender and receiver pairs, summed over the workload. */
  pairs: 200_000,
  /** Handlers to start in all. */
  deliveries: 10_000_000,
} as const;

const NUMBER = String.raw`(\d+(?:\.\d+)?|\.\d+)`;

function within(value: number, least: number, most: number): number | undefined {
  return value >= least && value <= most ? value : undefined;
}

export function whole(least: number, most: number): Field<number> {
  return scalar(`a whole number from ${least} to ${most}`, (text) =>
    /^\d+$/.test(text) ? within(Number(text), least, most) : undefined,
  );
}

export function share(most: number): Field<number> {
  return scalar(`a share like 10% or 0.1, up to ${most * 100}%`, (text) => within(shareIn(text), 0, most));
}

export function size(mostMiB: number): Field<number> {
  return scalar(`a size like 200B, 4KiB or 1MiB, up to ${mostMiB}MiB`, (text) =>
    within(bytesIn(text), 0, mostMiB * 1_048_576),
  );
}

/** In bytes a second. */
export function bandwidth(mostMiB: number): Field<number> {
  return scalar(`a bandwidth like 256kbit/s or 32kB/s, above 0 and up to ${mostMiB}MiB/s`, (text) =>
    within(bytesPerSecondIn(text), 1, mostMiB * 1_048_576),
  );
}

/** Reads `20/s` or `1/5m` as the milliseconds between calls. */
export function rate(mostPerSecond: number): Field<number> {
  return scalar(`a rate like 20/s, 5/m or 1/10s, above 0 and up to ${mostPerSecond}/s`, (text) => {
    const [, amount, period = ''] = new RegExp(`^${NUMBER}\\s*/\\s*(.+)$`).exec(text) ?? [];
    const everyMs = millisecondsIn(/^\d/.test(period) ? period : `1${period}`) / Number(amount);
    return within(everyMs, 1000 / mostPerSecond, Number.MAX_SAFE_INTEGER);
  });
}

export interface TimeRange {
  readonly leastMs: number;
  readonly mostMs: number;
}

/** Reads `30s` or `20s to 1m`. */
export function timeRange(least: number, most: number): Field<TimeRange> {
  const range = `from ${formatDuration(least)} to ${formatDuration(most)}`;
  return scalar(`a time like 30s, or a range like 20s to 1m with the shorter first, ${range}`, (text) => {
    const times = text.split(/\s+to\s+/i).map(millisecondsIn);
    const [leastMs = NaN, mostMs = leastMs] = times;
    return times.length <= 2 && least <= leastMs && leastMs <= mostMs && mostMs <= most
      ? { leastMs, mostMs }
      : undefined;
  });
}

export const percentile: Field<number> = scalar('a percentile like 50, 99 or 99.9, above 0 and up to 100', (text) =>
  within(Number(new RegExp(`^p?${NUMBER}$`, 'i').exec(text)?.[1]), 0.001, 100),
);
