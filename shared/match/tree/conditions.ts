import { demandsOf } from '../language/graded.js';
import { isFinerThanDouble } from '../language/literals.js';
import type { Comparison, Graded, Literal, Predicate, Term, TextTest } from '../language/syntax.js';

const bits = new DataView(new ArrayBuffer(8));

/** The least double above `value`, which turns a strict bound into an inclusive one. */
export function nextUp(value: number): number {
  if (value === 0) return Number.MIN_VALUE;
  if (value === Infinity) return value;
  bits.setFloat64(0, value);
  const low = bits.getUint32(4) + Math.sign(value);
  bits.setUint32(0, bits.getUint32(0) + Math.floor(low / 2 ** 32));
  bits.setUint32(4, low);
  return bits.getFloat64(0);
}

export function nextDown(value: number): number {
  return -nextUp(-value);
}

/**
 * A whole number below 2^52 that never falls as `value` rises: the double's leading bits. They are rounded up, so that
 * the bound of `n > 1` ranks above an event's 1. Not for NaN.
 */
export function rankOf(value: number): number {
  bits.setFloat64(0, Math.abs(value));
  const magnitude = bits.getUint32(0) * 2 ** 20 + (bits.getUint32(4) >>> 12);
  return value < 0 ? 2 ** 51 - magnitude : 2 ** 51 + magnitude + Math.sign(bits.getUint32(4) & 0xfff);
}

/** A prefix or suffix is indexed by this many UTF-16 units at most, since an event is cut once for each length. */
const LONGEST_AFFIX = 128;
/** A name of more parts than this is left to the evaluator. */
const MOST_NAME_PARTS = 16;

/**
 * One way to read an attribute as a number. Strings, whole or cut, are numbered by a table. `extent` and `longitude`
 * read intervals too, and are inside a range when they overlap it.
 */
export type Facet = 'presence' | 'number' | 'boolean' | 'string' | 'prefix' | 'suffix' | 'extent' | 'longitude';

/** How a reading must relate to a range. Only `ABSENT` holds when there is no reading. */
export const INSIDE = 0;
export const INSIDE_OR_NAN = 1;
export const OUTSIDE = 2;
export const ABSENT = 3;

/**
 * Which ends of a range take a reading that only overlaps them. A `fixed` between two doubles is read as the interval
 * from one to the other. It passes `n > 1`, whose range starts at the double after 1, but not `n >=` that double.
 */
export const LOOSE_LOW = 1;
export const LOOSE_HIGH = 2;
const LOOSE_ENDS = LOOSE_LOW | LOOSE_HIGH;

export interface Condition {
  readonly name: string;
  readonly facet: Facet;
  readonly mode: number;
  /** Inclusive. */
  readonly low: number;
  readonly high: number;
  readonly loose: number;
  /** For the facets of a string, stands in for the range. */
  readonly text: string | undefined;
}

/** Conditions that must all hold. If it is `exact` they also suffice; otherwise the evaluator has the last word. */
export interface Clause {
  readonly conditions: readonly Condition[];
  readonly exact: boolean;
}

export const UNDECIDED: Clause = { conditions: [], exact: false };

function onRange(name: string, facet: Facet, mode: number, low: number, high = low, loose = 0): Condition {
  return { name, facet, mode, low, high, loose, text: undefined };
}

function onText(name: string, facet: Facet, mode: number, text: string): Condition {
  return { name, facet, mode, low: 0, high: 0, loose: 0, text };
}

function clauseOf(condition: Condition, exact: boolean): Clause {
  const { name } = condition;
  const tooDeep = name.length >= MOST_NAME_PARTS && name.split('.').length > MOST_NAME_PARTS;
  return tooDeep ? UNDECIDED : { conditions: [condition], exact };
}

function firstName(term: Term): string | undefined {
  if (term.kind === 'name') return term.name;
  if (term.kind === 'literal') return undefined;
  return term.kind === 'arithmetic' ? (firstName(term.left) ?? firstName(term.right)) : firstName(term.operand);
}

/** A predicate is neither true nor false while its term lacks an attribute, so that much is always known. */
function needsAttribute(term: Term): Clause {
  const name = firstName(term);
  return name === undefined ? UNDECIDED : clauseOf(onRange(name, 'presence', INSIDE, 1), false);
}

const OPPOSITE = { '<': '>=', '<=': '>', '>': '<=', '>=': '<' } as const;

/** Whether its double stands for it in a comparison with any number. */
function isExactDouble(literal: Literal): boolean {
  return literal.type === 'double' ? !isFinerThanDouble(literal) : Number.isSafeInteger(Number(literal.value));
}

function ordering(name: string, operator: keyof typeof OPPOSITE, literal: Literal, wanted: boolean): Clause {
  const bound = Number(literal.value);
  const exact = isExactDouble(literal);
  const effective = wanted ? operator : OPPOSITE[operator];
  // Numbers that round to one double may still differ, so an inexact bound stays inclusive.
  const strict = exact && (effective === '<' || effective === '>');
  const mode = wanted ? INSIDE : INSIDE_OR_NAN;
  const loose = strict || !exact ? LOOSE_ENDS : 0;
  return effective === '<' || effective === '<='
    ? clauseOf(onRange(name, 'number', mode, -Infinity, strict ? nextDown(bound) : bound, loose), exact)
    : clauseOf(onRange(name, 'number', mode, strict ? nextUp(bound) : bound, Infinity, loose), exact);
}

function equality(name: string, literal: Literal, equal: boolean): Clause | undefined {
  const mode = equal ? INSIDE : OUTSIDE;
  if (literal.type === 'string') return clauseOf(onText(name, 'string', mode, literal.value), true);
  if (literal.type === 'boolean') {
    return clauseOf(onRange(name, 'boolean', INSIDE, Number(literal.value === equal)), true);
  }
  const value = Number(literal.value);
  if (Number.isNaN(value)) return undefined;
  const exact = isExactDouble(literal);
  return exact || equal
    ? clauseOf(onRange(name, 'number', mode, value, value, exact ? 0 : LOOSE_ENDS), exact)
    : undefined;
}

/** What must hold for a comparison to be true or, when not `wanted`, to be false. Undefined is neither. */
export function comparisonClause(left: Term, operator: Comparison, right: Term, wanted: boolean): Clause {
  if (left.kind !== 'name' || right.kind !== 'literal') return needsAttribute(left);
  if (operator === '==' || operator === '!=') {
    return equality(left.name, right, (operator === '==') === wanted) ?? needsAttribute(left);
  }
  const ordered = right.type !== 'string' && right.type !== 'boolean' && Number.isFinite(Number(right.value));
  return ordered ? ordering(left.name, operator, right, wanted) : needsAttribute(left);
}

/** Lists of alternatives, each of which must hold for a graded call, or its negation, to reach the threshold. */
export function gradedFactors(call: Graded, wanted: boolean, threshold: number): Clause[][] {
  const demands = demandsOf(call, wanted, threshold);
  if (demands.length === 0) return call.operands.map((operand) => [needsAttribute(operand)]);
  return demands.map(({ name, isLongitude, ranges }) =>
    ranges.map(({ low, high }) =>
      clauseOf(onRange(name, isLongitude ? 'longitude' : 'extent', INSIDE, low, high, LOOSE_ENDS), false),
    ),
  );
}

/** The literal text that every match of the pattern begins and ends with. */
function affixesOf(test: TextTest, pattern: string): { prefix: string; suffix: string } {
  if (test === 'begins-with') return { prefix: pattern, suffix: '' };
  if (test === 'ends-with') return { prefix: '', suffix: pattern };
  if (test === 'wildcard') {
    const pieces = pattern.split(/[*?[\]\\]/);
    return { prefix: pieces[0] ?? '', suffix: pieces.at(-1) ?? '' };
  }
  // The last plain character may be under a quantifier.
  const anchored = test === 'regex' && !pattern.includes('|') ? /^\^([\w /:@-]+)[\w /:@-]/.exec(pattern) : null;
  return { prefix: anchored?.[1] ?? '', suffix: '' };
}

const AFFIX_TESTS: ReadonlySet<TextTest> = new Set(['begins-with', 'ends-with']);

/** A glob reads whole characters, so an affix with half of a surrogate pair does not settle it. */
function isStarAnd(affix: string, glob: string): boolean {
  return (glob === `${affix}*` || glob === `*${affix}`) && !/\p{Surrogate}/u.test(affix);
}

export function textClause(subject: Term, test: TextTest, pattern: string, wanted: boolean): Clause {
  if (subject.kind !== 'name') return needsAttribute(subject);
  const { prefix, suffix } = affixesOf(test, pattern);
  const facet = prefix.length >= suffix.length ? 'prefix' : 'suffix';
  const affix = facet === 'prefix' ? prefix.slice(0, LONGEST_AFFIX) : suffix.slice(-LONGEST_AFFIX);
  const exact = test === 'wildcard' ? isStarAnd(affix, pattern) : AFFIX_TESTS.has(test) && affix === pattern;
  if (!exact && (!wanted || affix === '')) return needsAttribute(subject);
  return clauseOf(onText(subject.name, facet, wanted ? INSIDE : OUTSIDE, affix), exact);
}

export function presenceClauses(
  { kind, subject }: Extract<Predicate, { kind: 'exists' | 'require' | 'type' }>,
  wanted: boolean,
): Clause[] {
  if (kind === 'type') return [needsAttribute(subject)];
  if (kind === 'require' && !wanted) return [];
  return [clauseOf(onRange(subject.name, 'presence', wanted ? INSIDE : ABSENT, 1), true)];
}
