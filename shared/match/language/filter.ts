import { platform } from '#platform';
import { EsperantoError, invalid, quote } from '../../base/errors.js';
import type { Attributes } from './attributes.js';
import { compileDegree } from './degree.js';
import { parseTree } from './parser.js';
import { engineBytesOf } from './patterns.js';
import { locating, MAX_FILTER_LENGTH, Mistake, type Predicate, walk } from './syntax.js';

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

/** The least degree that matches. A degree of 0 never does, so 0 stands for any degree above it. */
export function checkThreshold(value: unknown = 0): number {
  if (typeof value === 'number' && value >= 0 && value <= 1) return value;
  throw invalid(`threshold is ${quote(value)}. Give the least degree that matches, a number from 0 to 1.`);
}

/** A filter and its threshold as one text, which is how `message Interest` of idl/pdu.proto carries them. */
export function writeWithThreshold({ text, threshold }: Pick<Filter, 'text' | 'threshold'>): string {
  return threshold > 0 ? `@${threshold} ${text}` : text;
}

export function parseWithThreshold(written: string): Filter {
  const [prefix = '', threshold = 0] = /^@(\S+) /.exec(written) ?? [];
  return parseFilter(written.slice(prefix.length), checkThreshold(Number(threshold)));
}

/** A long chain of short comparisons, which is the densest that a filter gets, takes about this much in an index. */
const BYTES_PER_CHARACTER = 56;

/** About how much memory a filter takes once it is parsed and indexed. It errs high. */
export function footprintOf({ text, tree }: Filter): number {
  return BYTES_PER_CHARACTER * text.length + engineBytesIn(tree);
}

/** False for a filter with a pattern that needs the engine, on a platform that has none. */
export function canTest({ tree }: Filter): boolean {
  return platform.regexEngine !== undefined || engineBytesIn(tree) === 0;
}

function engineBytesIn(tree: Predicate): number {
  let bytes = 0;
  walk(tree, (node) => {
    if (node.kind === 'text') bytes += engineBytesOf(node);
  });
  return bytes;
}
