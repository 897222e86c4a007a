import { EsperantoError, quote } from '../../platform/errors.js';

const MOST_CHOICES_SHOWN = 12;
const LONGEST_COMPARED = 100;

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
function placeOf(text: string, offset: number): string {
  const lines = text.slice(0, offset).split('\n');
  const column = `column ${[...(lines.at(-1) ?? '')].length + 1}`;
  return lines.length > 1 ? `line ${lines.length}, ${column}` : column;
}

/** What to throw in place of `thrown`, which came from reading or checking `text`. */
export function locating(text: string, thrown: unknown): unknown {
  if (!(thrown instanceof Mistake)) return thrown;
  return new EsperantoError('invalid_argument', `Bad filter at ${placeOf(text, thrown.offset)}: ${thrown.message}`);
}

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
