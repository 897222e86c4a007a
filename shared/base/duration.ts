import { EsperantoError, quote } from './errors.js';

export const DAY_MS = 86_400_000;

const UNIT_MS = new Map([
  ['ms', 1],
  ['s', 1_000],
  ['m', 60_000],
  ['h', 3_600_000],
  ['d', DAY_MS],
]);

/** A time as flags and files write it (`500ms`, `30s`, `5m`, `2h`, `7d`) in milliseconds. Undefined if it is none. */
export function durationOf(text: unknown): number | undefined {
  if (text === 0 || text === '0') return 0;
  const [, amount, unit = ''] =
    (typeof text === 'string' ? /^(\d+(?:\.\d+)?)\s*([a-z]+)$/i.exec(text.trim()) : null) ?? [];
  const unitMs = UNIT_MS.get(unit.toLowerCase());
  return unitMs === undefined ? undefined : Number(amount) * unitMs;
}

/** As `durationOf`, but it refuses what is no time. */
export function parseDuration(text: unknown, what: string): number {
  const ms = durationOf(text);
  if (ms !== undefined) return ms;
  throw new EsperantoError(
    'invalid_argument',
    `${what} is ${quote(text)}, which is not a time. Give a number and a unit, like 500ms, 30s, 5m or 2h.`,
  );
}

/** A date like `2030-01`, `2030-01-31` or `2030-01-31T09:00`, in UTC unless it has a zone. Undefined if it is none. */
export function parseTime(text: string): number | undefined {
  const time = /^(\d{4}-\d\d)(?:(-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|[+-]\d\d:\d\d)?)?)?$/i;
  const [, month, day = '-01', clock = '00:00', zone = 'Z'] = time.exec(text.trim()) ?? [];
  const ms = Date.parse(`${month}${day}T${clock}${zone.toUpperCase()}`);
  // `Date` takes the 30th of February for a day in March.
  return Number.isFinite(ms) && new Date(`${month}${day}`).toISOString().startsWith(`${month}${day}`) ? ms : undefined;
}

/** The inverse of `parseDuration`, for messages: the largest unit that divides the time. */
export function formatDuration(ms: number): string {
  const whole = Math.round(ms);
  const [unit, unitMs] = [...UNIT_MS].findLast(([, size]) => whole >= size && whole % size === 0) ?? ['ms', 1];
  return `${whole / unitMs}${unit}`;
}
