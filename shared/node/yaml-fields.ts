import { z } from 'zod';
import { formatDuration, parseDuration } from '../base/duration.js';
import { EsperantoError, quote } from '../base/errors.js';
import { suggest } from '../base/spelling.js';

// Every scalar reaches these as text, so that a domain called "no" or "007" stays what was written.
// A message here continues a sentence that starts with the key.

export type Field<T> = z.ZodType<T, unknown>;

export function describe(input: unknown): string {
  if (input === undefined) return 'is missing';
  if (input === null || input === '') return 'is empty';
  if (typeof input === 'object') return Array.isArray(input) ? 'is a list' : 'is a mapping';
  return `is ${quote(input)}`;
}

/** A scalar that `read` understands. `wanted` completes "Give …". */
export function scalar<T>(wanted: string, read: (text: string) => T | undefined): Field<T> {
  return z.unknown().transform((input, context) => {
    const value = typeof input === 'string' ? read(input.trim()) : undefined;
    if (value !== undefined) return value;
    context.addIssue({ code: 'custom', message: `${describe(input)}. Give ${wanted}.` });
    return z.NEVER;
  });
}

export function oneOf<const Word extends string>(...words: Word[]): Field<Word> {
  return scalar(`one of ${words.join(', ')}`, (text) => words.find((word) => word === text.toLowerCase()));
}

/** NaN if the text is not a time. */
export function millisecondsIn(text: string): number {
  try {
    return parseDuration(text, 'The time');
  } catch (thrown) {
    if (thrown instanceof EsperantoError) return NaN;
    throw thrown;
  }
}

export function time(leastMs: number, mostMs: number): Field<number> {
  const range = `from ${formatDuration(leastMs)} to ${formatDuration(mostMs)}`;
  return scalar(`a time with its unit, like 500ms or 2s, ${range}`, (text) => {
    const ms = millisecondsIn(text);
    return ms >= leastMs && ms <= mostMs ? ms : undefined;
  });
}

export function wholeTime(leastMs: number, mostMs: number): Field<number> {
  return time(leastMs, mostMs).transform((ms) => Math.round(ms));
}

/** A list. A single item may stand without brackets. */
export function list<T>(item: Field<T>, least: number, most: number): Field<T[]> {
  const error = `Give a list of ${least} to ${most} entries.`;
  return z.preprocess(
    (input) => (input === undefined || Array.isArray(input) ? input : input === null || input === '' ? [] : [input]),
    z
      .array(item, { error: `is missing. ${error}` })
      .min(least, `is too short. ${error}`)
      .max(most, `is too long. ${error}`),
  );
}

export function mapping<Shape extends z.core.$ZodLooseShape>(
  shape: Shape,
  adviceByWrongKey?: ReadonlyMap<string, string>,
): z.ZodObject<Shape, z.core.$strict> {
  const keys = Object.keys(shape);
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys'
        ? `is not a known key. ${adviceByWrongKey?.get(issue.keys[0] ?? '') ?? suggest(issue.keys[0] ?? '', keys)}`
        : `${describe(issue.input)}. Give a mapping with keys from ${keys.join(', ')}.`,
  });
}

/** A mapping that may be shortened to the value of its one needed key. */
export function shortFor<T>(key: string, full: Field<T>): Field<T> {
  return z.preprocess((input) => (typeof input === 'string' ? { [key]: input } : input), full);
}
