import { z } from 'zod';
import { formatDuration, parseDuration } from '../../platform/duration.js';
import { EsperantoError, quote } from '../../platform/errors.js';

// Every scalar reaches these as text, so that a domain called "no" or "007" stays what was written.
// A message here continues a sentence that starts with the key.

type Field<T> = z.ZodType<T, unknown>;

const UNIT_BYTES = new Map([
  ['', 1],
  ['b', 1],
  ['kb', 1_000],
  ['kib', 1_024],
  ['mb', 1_000_000],
  ['mib', 1_048_576],
]);
const NUMBER = String.raw`(\d+(?:\.\d+)?|\.\d+)`;

function describe(input: unknown): string {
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

function within(value: number, least: number, most: number): number | undefined {
  return value >= least && value <= most ? value : undefined;
}

function millisecondsIn(text: string): number {
  try {
    return parseDuration(text, 'The time');
  } catch (thrown) {
    if (thrown instanceof EsperantoError) return NaN;
    throw thrown;
  }
}

export function time(leastMs: number, mostMs: number): Field<number> {
  const range = `from ${formatDuration(leastMs)} to ${formatDuration(mostMs)}`;
  return scalar(`a time with its unit, like 500ms or 2s, ${range}`, (text) =>
    within(millisecondsIn(text), leastMs, mostMs),
  );
}

export function whole(least: number, most: number): Field<number> {
  return scalar(`a whole number from ${least} to ${most}`, (text) =>
    /^\d+$/.test(text) ? within(Number(text), least, most) : undefined,
  );
}

export function share(most: number): Field<number> {
  return scalar(`a share like 10% or 0.1, up to ${most * 100}%`, (text) => {
    const [, amount, percent] = new RegExp(`^${NUMBER}\\s*(%?)$`).exec(text) ?? [];
    return within(Number(amount) / (percent === '%' ? 100 : 1), 0, most);
  });
}

export function size(mostMiB: number): Field<number> {
  return scalar(`a size like 200B, 4KiB or 1MiB, up to ${mostMiB}MiB`, (text) => {
    const [, amount, unit = ''] = new RegExp(`^${NUMBER}\\s*([a-z]*)$`).exec(text.toLowerCase()) ?? [];
    // "1.000" may be one byte or a thousand.
    if (amount?.includes('.') && UNIT_BYTES.get(unit) === 1) return undefined;
    return within(Math.round(Number(amount) * (UNIT_BYTES.get(unit) ?? NaN)), 0, mostMiB * 1_048_576);
  });
}

/** Reads `20/s` or `1/5m` as the milliseconds between calls. */
export function rate(mostPerSecond: number): Field<number> {
  return scalar(`a rate like 20/s, 5/m or 1/10s, above 0 and up to ${mostPerSecond}/s`, (text) => {
    const [, amount, period = ''] = new RegExp(`^${NUMBER}\\s*/\\s*(.+)$`).exec(text) ?? [];
    const everyMs = millisecondsIn(/^\d/.test(period) ? period : `1${period}`) / Number(amount);
    return within(everyMs, 1000 / mostPerSecond, Number.MAX_SAFE_INTEGER);
  });
}

export function oneOf<const Word extends string>(...words: Word[]): Field<Word> {
  return scalar(`one of ${words.join(', ')}`, (text) => words.find((word) => word === text.toLowerCase()));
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

export function mapping<Shape extends z.core.$ZodLooseShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  const keys = Object.keys(shape);
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys'
        ? `is not a known key. ${suggest(issue.keys[0] ?? '', keys)}`
        : `${describe(issue.input)}. Give a mapping with keys from ${keys.join(', ')}.`,
  });
}

/** A mapping that may be shortened to the value of its one needed key. */
export function shortFor<T>(key: string, full: Field<T>): Field<T> {
  return z.preprocess((input) => (typeof input === 'string' ? { [key]: input } : input), full);
}

const MOST_CHOICES_SHOWN = 12;
const LONGEST_COMPARED = 300;

/** A sentence that offers the closest of `choices`, or else lists them. */
export function suggest(written: string, choices: readonly string[]): string {
  const word = written.slice(0, LONGEST_COMPARED).toLowerCase();
  const [closest] = choices
    .map((choice) => ({ choice, edits: editDistance(word, choice.toLowerCase()) }))
    .filter(({ choice, edits }) => edits <= Math.max(2, choice.length / 4) && edits < choice.length)
    .sort((a, b) => a.edits - b.edits);
  if (closest !== undefined) return `Did you mean ${quote(closest.choice)}?`;
  const more = choices.length > MOST_CHOICES_SHOWN ? ', …' : '.';
  return `Use one of ${choices.slice(0, MOST_CHOICES_SHOWN).join(', ')}${more}`;
}

function editDistance(a: string, b: string): number {
  let above = Array.from({ length: b.length + 1 }, (_, column) => column);
  for (let line = 0; line < a.length; line++) {
    const row = [line + 1];
    for (let column = 0; column < b.length; column++) {
      const replace = (above[column] ?? 0) + (a[line] === b[column] ? 0 : 1);
      row.push(Math.min(replace, (above[column + 1] ?? 0) + 1, (row[column] ?? 0) + 1));
    }
    above = row;
  }
  return above[b.length] ?? 0;
}
