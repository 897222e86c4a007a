import { EsperantoError } from '../../base/errors.js';

/** Something wrong at an offset of a filter. Only `locating` lets one out, as an `EsperantoError`. */
export class Mistake extends Error {
  constructor(
    readonly offset: number,
    problemAndHint: string,
  ) {
    super(problemAndHint);
  }
}

/** Columns count characters from 1. The line is named only after the first. */
export function placeOf(text: string, offset: number): string {
  const lines = text.slice(0, offset).split('\n');
  const column = `column ${[...(lines.at(-1) ?? '')].length + 1}`;
  return lines.length > 1 ? `line ${lines.length}, ${column}` : column;
}

/** What to throw in place of `thrown`, which came from reading or checking `text`. */
export function locating(text: string, thrown: unknown): unknown {
  if (!(thrown instanceof Mistake)) return thrown;
  return new EsperantoError('invalid_argument', `Bad filter at ${placeOf(text, thrown.offset)}: ${thrown.message}`);
}
