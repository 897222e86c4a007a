import { EsperantoError } from '../../base/errors.js';
import type { Fraction } from '../../base/fraction.js';

/**
 * A filter after checking and constant folding. Parentheses are gone, every constant sub-expression is one literal,
 * and `true` or `false` as a predicate is only ever the whole tree.
 */

export type NumberValue =
  | { readonly type: 'long'; readonly value: number }
  /** `exact` is what was written, where that has more digits than the double keeps. Only a `fixed` sees them. */
  | { readonly type: 'double'; readonly value: number; readonly exact?: Fraction }
  | { readonly type: 'long long'; readonly value: bigint }
  /** It has no literal. `value` is a double near it, and for an attribute the nearest. */
  | { readonly type: 'fixed'; readonly value: number; readonly exact: Fraction };

/**
 * What `==` can compare: numbers with numbers, strings with strings, booleans with booleans. Two integers compare
 * exactly; a `long long` that meets a `double` is first rounded to one, so `Number(value)` is a sound index key for both.
 */
export type Scalar =
  | NumberValue
  | { readonly type: 'string'; readonly value: string }
  | { readonly type: 'boolean'; readonly value: boolean };

export type Comparison = '==' | '!=' | '<' | '<=' | '>' | '>=';
export type Arithmetic = '|' | '^' | '&' | '<<' | '>>' | '>>>' | '+' | '-' | '*' | '/' | '%';
export type Sign = '+' | '-' | '~';
export type Transform = 'fold-case' | 'decompose' | 'decompose-compat';
export type TypeTest = 'int32' | 'int64' | 'real64' | 'string' | 'opaque' | 'nan';
export type TextTest = 'begins-with' | 'ends-with' | 'contains' | 'wildcard' | 'regex';
export type GradedTest = 'about' | 'at-most' | 'at-least' | 'near';

/** `offset` is where the term begins in the filter's text, for error messages. */
export type Name = { readonly kind: 'name'; readonly name: string; readonly offset: number };
export type Literal = Scalar & { readonly kind: 'literal'; readonly offset: number };

/** Has a value, or is undefined. */
export type Term =
  | Name
  | Literal
  | { readonly kind: 'arithmetic'; readonly operator: Arithmetic; readonly left: Term; readonly right: Term }
  | { readonly kind: 'sign'; readonly operator: Sign; readonly operand: Term }
  | { readonly kind: 'size'; readonly operand: Term }
  | { readonly kind: 'transform'; readonly transform: Transform; readonly operand: Term };

/** Holds to a degree. The operands are the call's arguments, and not all are literals. */
export type Graded = { readonly kind: 'graded'; readonly test: GradedTest; readonly operands: readonly Term[] };

/** Is true, false or undefined, unless it has a graded part. */
export type Predicate =
  | Graded
  | { readonly kind: 'constant'; readonly value: boolean }
  /** Two or more operands, none of the same kind as their parent. */
  | { readonly kind: 'and' | 'or' | 'xor'; readonly operands: readonly Predicate[] }
  | { readonly kind: 'not'; readonly operand: Predicate }
  /** `left` is never a literal: `5 < n` is stored as `n > 5`. NaN makes `!=` true and the other five false. */
  | { readonly kind: 'compare'; readonly operator: Comparison; readonly left: Term; readonly right: Term }
  /** The same as `subject == candidates[0] || subject == candidates[1] || …`. */
  | { readonly kind: 'equals'; readonly subject: Term; readonly candidates: readonly Term[] }
  /** For an absent attribute `exists` is false and `require` undefined. */
  | { readonly kind: 'exists' | 'require'; readonly subject: Name }
  /** The names in `condition` are an item's and not the event's, so `walk` does not enter it. */
  | { readonly kind: 'some'; readonly subject: Name; readonly condition: Predicate }
  /** Undefined for an absent attribute. */
  | { readonly kind: 'type'; readonly test: TypeTest; readonly subject: Name }
  /** True if any pattern fits; undefined unless the subject is a string. */
  | { readonly kind: 'text'; readonly test: TextTest; readonly subject: Term; readonly patterns: readonly string[] };

export type Node = Predicate | Term;

function childrenOf(node: Node): readonly Node[] {
  if ('operands' in node) return node.operands;
  if ('operand' in node) return [node.operand];
  if ('left' in node) return [node.left, node.right];
  if ('candidates' in node) return [node.subject, ...node.candidates];
  return 'subject' in node ? [node.subject] : [];
}

/** Visits a node and then everything below it, left to right. */
export function walk(node: Node, visit: (node: Node) => void): void {
  visit(node);
  for (const child of childrenOf(node)) walk(child, visit);
}

/** UTF-16 code units in a filter's text. */
export const MAX_FILTER_LENGTH = 65_536;
/** Parentheses, calls and prefix operators inside one another. */
export const MAX_FILTER_DEPTH = 64;
/** Binary arithmetic and bit operators in one filter. A chain of them is a deep tree without any parentheses. */
export const MAX_ARITHMETIC_OPERATORS = 256;
/** UTF-16 code units in one regular expression or glob. */
export const MAX_PATTERN_LENGTH = 1024;
/** The weight of all regular expressions and globs in one filter: see `weightOf` in patterns.ts. */
export const MAX_PATTERN_WEIGHT = 10_000;
/** Names, literals, operators and calls inside all the `some`s of a filter. */
export const MAX_QUANTIFIED_TERMS = 1024;
/** Items of one event that one `some` looks at. */
export const MAX_QUANTIFIED_ITEMS = 50_000;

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
