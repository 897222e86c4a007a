import { formatDuration } from '../../shared/base/duration.js';
import { EsperantoError, invalid, quote } from '../../shared/base/errors.js';
import { WINDOW_TUPLES } from '../../shared/protocol/window.js';

/** Whole milliseconds. `Infinity` is the longest time allowed. */
export function checkTime(value: unknown, name: string, longestMs: number): number {
  if (typeof value !== 'number' || !(value >= 0)) {
    throw invalid(`${name} is ${quote(value)}. Give a number of milliseconds, 0 or more.`);
  }
  if (value <= longestMs || value === Infinity) return Math.ceil(Math.min(value, longestMs, 2 ** 48));
  throw new EsperantoError(
    'resource_exhausted',
    `${name} is ${formatDuration(value)}, over the limit of ${formatDuration(longestMs)}. Shorten it, or raise limits.leaseMs.`,
  );
}

export function checkChoice<Choice extends string>(value: unknown, name: string, choices: readonly Choice[]): Choice {
  const choice = choices.find((candidate) => candidate === value);
  if (choice !== undefined) return choice;
  throw invalid(`${name} is ${quote(value)}. Give one of ${choices.map(quote).join(', ')}.`);
}

export function checkSignal(signal: unknown): AbortSignal | undefined {
  if (signal === undefined || signal instanceof AbortSignal) return signal;
  throw invalid(`signal is ${quote(signal)}. Give an AbortSignal, such as controller.signal.`);
}

export function checkConcurrency(value: unknown): number | undefined {
  if (value === undefined) return undefined;
  if (typeof value === 'number' && (value === Infinity || (Number.isInteger(value) && value >= 1))) {
    return Math.min(value, WINDOW_TUPLES);
  }
  throw invalid(`concurrency is ${quote(value)}. Give a whole number, 1 or more.`);
}

export function checkHandler(handler: unknown, what: string): void {
  if (typeof handler !== 'function') throw invalid(`The handler of ${what} is ${quote(handler)}. Give a function.`);
}
