import { invalid, quote } from './errors.js';
import { nearMiss } from './spelling.js';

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
