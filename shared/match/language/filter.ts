import { EsperantoError, quote } from '../../base/errors.js';
import type { Attributes } from './attributes.js';
import { compileDegree } from './degree.js';
import { MAX_FILTER_LENGTH } from './limits.js';
import { locating, Mistake } from './mistake.js';
import { parseTree } from './parser.js';
import type { Predicate } from './syntax.js';
import { walk } from './walk.js';

export type { Attributes };
export { filter, type FilterValue } from './template.js';

export interface Filter {
  readonly text: string;
  readonly tree: Predicate;
  /** The least degree that matches, or 0 for any above 0. */
  readonly threshold: number;
  /** The attributes that the tree mentions, each once, with their dots. */
  readonly names: readonly string[];
  /** The degree to which an event matches, or 0 if it does not. Never throws. */
  degreeOf(attributes: Attributes): number;
  /** Whether an event matches. Never throws. */
  test(attributes: Attributes): boolean;
}

/** Works out `names` and `degreeOf` on first use, because an index reads only the tree. */
class ParsedFilter implements Filter {
  #names: readonly string[] | undefined;
  #degreeOf: ((attributes: Attributes) => number) | undefined;

  constructor(
    readonly text: string,
    readonly tree: Predicate,
    readonly threshold: number,
  ) {}

  get names(): readonly string[] {
    if (this.#names !== undefined) return this.#names;
    const names = new Set<string>();
    walk(this.tree, (node) => {
      if (node.kind === 'name') names.add(node.name);
    });
    return (this.#names = [...names]);
  }

  degreeOf(attributes: Attributes): number {
    return (this.#degreeOf ??= compileDegree(this.tree, this.threshold))(attributes);
  }

  test(attributes: Attributes): boolean {
    return this.degreeOf(attributes) > 0;
  }
}

/** Reads and checks a filter, or throws `invalid_argument` with the column of the mistake and a hint. */
export function parseFilter(text: unknown, threshold = 0): Filter {
  if (typeof text !== 'string') {
    throw new EsperantoError('invalid_argument', `The filter is ${quote(text)}. Give a string, like 'floor == 7'.`);
  }
  try {
    if (text.length > MAX_FILTER_LENGTH) {
      const problem = `the filter is longer than ${MAX_FILTER_LENGTH} characters`;
      throw new Mistake(MAX_FILTER_LENGTH, `${problem}. Split it into several subscriptions.`);
    }
    return new ParsedFilter(text, parseTree(text), threshold);
  } catch (thrown) {
    throw locating(text, thrown);
  }
}
