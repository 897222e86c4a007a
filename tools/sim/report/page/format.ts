export function count(value: number): string {
  return value.toLocaleString('en-US');
}

export function some(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? '' : 's'}`;
}

/** A length of time, to about three digits. */
export function span(ms: number): string {
  const [size, unit] =
    ms < 1_000 ? [1, 'ms'] : ms < 120_000 ? [1_000, 's'] : ms < 7_200_000 ? [60_000, 'min'] : [3_600_000, 'h'];
  const amount = ms / size;
  return `${Number(amount.toFixed(amount < 100 ? 1 : 0))}\u00a0${unit}`;
}

/** A moment of the run, like 2:05 or 1:02:05.3. */
export function moment(ms: number, decimals = 0): string {
  const seconds = Number((ms / 1_000).toFixed(decimals));
  const [hours, minutes] = [Math.floor(seconds / 3_600), Math.floor(seconds / 60) % 60];
  const rest = (seconds % 60).toFixed(decimals).padStart(decimals === 0 ? 2 : 3 + decimals, '0');
  return hours > 0 ? `${hours}:${String(minutes).padStart(2, '0')}:${rest}` : `${minutes}:${rest}`;
}

const ROUND_SECONDS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1_800, 3_600, 7_200, 21_600, 43_200];
const DAY_MS = 86_400_000;

/** At most `most` round moments from 0 to `endMs`. */
export function timeTicks(endMs: number, most: number): { atMs: number; label: string }[] {
  const leastMs = endMs / Math.max(1, most);
  const stepMs =
    ROUND_SECONDS.map((step) => step * 1_000).find((step) => step >= leastMs) ?? Math.ceil(leastMs / DAY_MS) * DAY_MS;
  return Array.from({ length: Math.floor(endMs / stepMs) + 1 }, (_, index) => ({
    atMs: index * stepMs,
    label: moment(index * stepMs, stepMs < 1_000 ? 1 : 0),
  }));
}

const HUES = 8;

/** The class that colours the domain or series in this place. */
export function hue(index: number): string {
  return `hue-${Math.max(0, index) % HUES}`;
}
