const SPANS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
  ['s', 1_000],
] as const;
const SIZES = [
  ['GiB', 2 ** 30],
  ['MiB', 2 ** 20],
  ['KiB', 2 ** 10],
] as const;

export function count(value: number): string {
  return value.toLocaleString('en');
}

export function counted(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? '' : 's'}`;
}

export function span(ms: number): string {
  const [unit, size] = SPANS.find(([, unitMs]) => ms >= 2 * unitMs) ?? ['s', 1_000];
  return `${Math.floor(ms / size)}\u00a0${unit}`;
}

export function roundTrip(ms: number): string {
  return `${ms.toFixed(ms < 10 ? 1 : 0)}\u00a0ms`;
}

export function size(bytes: number): string {
  const [unit, unitBytes] = SIZES.find(([, least]) => bytes >= least) ?? ['B', 1];
  return `${(bytes / unitBytes).toFixed(unitBytes === 1 ? 0 : 1)}\u00a0${unit}`;
}

export function timeOfDay(at: string | Date): string {
  const date = new Date(at);
  const time = date.toLocaleTimeString('en-GB');
  if (date.toDateString() === new Date().toDateString()) return time;
  return `${date.toLocaleDateString('en-GB', { day: 'numeric', month: 'short' })} ${time}`;
}
