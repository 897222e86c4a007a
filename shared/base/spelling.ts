import { invalid, quote } from './errors.js';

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

/** The identifier that is most likely a misspelling of `name`, or the other way round. Stricter than `suggest`. */
export function nearMiss(name: string, candidates: Iterable<string>): string | undefined {
  const wanted = simplified(name);
  let best: string | undefined;
  let bestDistance = wanted.length < 3 ? 1 : wanted.length < 6 ? 2 : 3;
  for (const candidate of candidates) {
    const offered = simplified(candidate);
    if (Math.abs(offered.length - wanted.length) >= bestDistance) continue;
    const distance = editDistance(wanted, offered);
    if (distance < bestDistance) [best, bestDistance] = [candidate, distance];
  }
  return best;
}

function simplified(name: string): string {
  return name.toLowerCase().replace(/[_\s-]/g, '');
}

/** Insertions, deletions, substitutions and swaps of neighbours. */
export function editDistance(a: string, b: string): number {
  let older: number[] = [];
  let above = Array.from({ length: b.length + 1 }, (_, column) => column);
  const at = (row: number[], column: number): number => row[column] ?? Infinity;
  for (let i = 0; i < a.length; i++) {
    const row = [i + 1];
    for (let j = 0; j < b.length; j++) {
      const swap = a[i] === b[j - 1] && a[i - 1] === b[j] ? at(older, j - 1) + 1 : Infinity;
      row.push(Math.min(at(row, j) + 1, at(above, j + 1) + 1, at(above, j) + (a[i] === b[j] ? 0 : 1), swap));
    }
    [older, above] = [above, row];
  }
  return at(above, b.length);
}

/** A misspelt option would otherwise be a silent default. */
export function checkOptionNames(options: unknown, known: readonly string[], what: string): void {
  if (typeof options !== 'object' || options === null) {
    throw invalid(`The options of ${what} are ${quote(options)}. Give an object with any of ${known.join(', ')}.`);
  }
  for (const name in options) {
    if (known.includes(name)) continue;
    const near = nearMiss(name, known);
    const remedy = near === undefined ? `Its options are ${known.join(', ')}.` : `Did you mean "${near}"?`;
    throw invalid(`${what} has no option ${quote(name)}. ${remedy}`);
  }
}
