/** What a filter tells a producer about the events that are worth sending. */
import type { Filter } from './filter.js';
import { demandsOf } from './graded.js';
import type { Interval } from './interval.js';
import { isFinerThanDouble } from './literals.js';
import type { Comparison, Graded, Literal, Predicate, Term } from './syntax.js';

export type WantedValue = string | number | bigint | boolean;

/** An open end is an infinity, and inclusive: a double can be infinite. */
export interface WantedRange {
  readonly min: number;
  readonly max: number;
  readonly minInclusive: boolean;
  readonly maxInclusive: boolean;
}

/** Numbers count by their exact value, whatever their type: 5 stands for 5n too. With `any`, both lists are empty. */
export interface Wanted {
  readonly any: boolean;
  readonly values: readonly WantedValue[];
  /** In rising order, and apart from one another. */
  readonly ranges: readonly WantedRange[];
}

/** NaN is in `values` here when `!(n < 5)` admits it, so that `&& n < 9` can still narrow the result. */
interface Admitted extends Wanted {
  /** An interval may satisfy `&&` of ranges that have no number in common, so it is accounted for apart. */
  readonly intervals: boolean;
}
type Ordering = Exclude<Comparison, '==' | '!='>;

const ANY: Admitted = { any: true, values: [], ranges: [], intervals: true };
const NONE: Admitted = { any: false, values: [], ranges: [], intervals: false };
const OPPOSITE: Readonly<Record<Ordering, Ordering>> = { '<': '>=', '<=': '>', '>': '<=', '>=': '<' };

/** The same for a number and a bigint of equal value. */
function keyOf(value: WantedValue): WantedValue {
  return typeof value === 'number' && Number.isInteger(value) ? BigInt(value) : value;
}

function inRanges(value: WantedValue, ranges: readonly WantedRange[]): boolean {
  if (typeof value !== 'number' && typeof value !== 'bigint') return false;
  return ranges.some(
    ({ min, max, minInclusive, maxInclusive }) =>
      (minInclusive ? value >= min : value > min) && (maxInclusive ? value <= max : value < max),
  );
}

function startsBefore(a: WantedRange, b: WantedRange): boolean {
  return a.min < b.min || (a.min === b.min && a.minInclusive && !b.minInclusive);
}

function endsBefore(a: WantedRange, b: WantedRange): boolean {
  return a.max < b.max || (a.max === b.max && !a.maxInclusive && b.maxInclusive);
}

function spanning({ min, minInclusive }: WantedRange, { max, maxInclusive }: WantedRange): WantedRange {
  return { min, max, minInclusive, maxInclusive };
}

function isEmpty({ min, max, minInclusive, maxInclusive }: WantedRange): boolean {
  return min > max || (min === max && !(minInclusive && maxInclusive));
}

function merged(ranges: readonly WantedRange[]): WantedRange[] {
  const result: WantedRange[] = [];
  for (const range of ranges.toSorted((a, b) => Number(startsBefore(b, a)) - Number(startsBefore(a, b)))) {
    const last = result.at(-1);
    const joins =
      last && (range.min < last.max || (range.min === last.max && (range.minInclusive || last.maxInclusive)));
    if (!joins) result.push(range);
    else if (endsBefore(last, range)) result[result.length - 1] = spanning(last, range);
  }
  return result;
}

function overlaps(first: readonly WantedRange[], second: readonly WantedRange[]): WantedRange[] {
  const result: WantedRange[] = [];
  for (let inFirst = 0, inSecond = 0; ;) {
    const [a, b] = [first[inFirst], second[inSecond]];
    if (a === undefined || b === undefined) return result;
    const shared = spanning(startsBefore(a, b) ? b : a, endsBefore(a, b) ? a : b);
    if (!isEmpty(shared)) result.push(shared);
    if (endsBefore(a, b)) inFirst++;
    else inSecond++;
  }
}

function union(parts: readonly Admitted[]): Admitted {
  if (parts.some((part) => part.any)) return ANY;
  const ranges = merged(parts.flatMap((part) => part.ranges));
  const distinct = new Map(parts.flatMap((part) => part.values).map((value) => [keyOf(value), value]));
  const values = [...distinct.values()].filter((value) => !inRanges(value, ranges));
  return { any: false, values, ranges, intervals: parts.some((part) => part.intervals) };
}

function intersection(a: Admitted, b: Admitted): Admitted {
  if (a.any || b.any) return a.any ? b : a;
  const keys = new Set(b.values.map(keyOf));
  const values = [
    ...a.values.filter((value) => inRanges(value, b.ranges) || keys.has(keyOf(value))),
    ...b.values.filter((value) => inRanges(value, a.ranges)),
  ];
  return { any: false, values, ranges: overlaps(a.ranges, b.ranges), intervals: a.intervals && b.intervals };
}

/** How far a bound can be from what is compared: past 2^53 a `long long` is rounded, and a `fixed` sees finer digits. */
function roundingAt(bound: number, isFiner = false): number {
  return Number.isFinite(bound) && (isFiner || Math.abs(bound) > Number.MAX_SAFE_INTEGER)
    ? Math.abs(bound) * Number.EPSILON
    : 0;
}

function equalTo(literal: Literal): Admitted {
  const { value } = literal;
  if (typeof value === 'bigint') return union([{ ...NONE, values: [Number(value), value] }]);
  if (Number.isNaN(value)) return NONE;
  const isFiner = isFinerThanDouble(literal);
  if (typeof value !== 'number' || roundingAt(value, isFiner) === 0) return { ...NONE, values: [value] };
  return intersection(orderedAgainst('>=', value, isFiner), orderedAgainst('<=', value, isFiner));
}

function orderedAgainst(operator: Ordering, bound: number, isFiner = false): Admitted {
  if (Number.isNaN(bound)) return NONE;
  const rounding = roundingAt(bound, isFiner);
  const inclusive = operator.endsWith('=') || rounding > 0;
  const range = operator.startsWith('<')
    ? { min: -Infinity, max: bound + rounding, minInclusive: true, maxInclusive: inclusive }
    : { min: bound - rounding, max: Infinity, minInclusive: inclusive, maxInclusive: true };
  return isEmpty(range) ? NONE : { ...NONE, ranges: [range] };
}

function admittedByComparison(operator: Comparison, literal: Literal, outcome: boolean): Admitted {
  if (operator === '==' || operator === '!=') return outcome === (operator === '==') ? equalTo(literal) : ANY;
  const [bound, isFiner] = [Number(literal.value), isFinerThanDouble(literal)];
  if (outcome) return orderedAgainst(operator, bound, isFiner);
  return Number.isNaN(bound) ? ANY : { ...orderedAgainst(OPPOSITE[operator], bound, isFiner), values: [NaN] };
}

function admittedByGraded(call: Graded, name: string, outcome: boolean, threshold: number): Admitted {
  const within = ({ low, high }: Interval): Admitted =>
    intersection(orderedAgainst('>=', low), orderedAgainst('<=', high));
  return demandsOf(call, outcome, threshold)
    .filter((demand) => demand.name === name)
    .map(({ ranges }): Admitted => ({ ...union(ranges.map(within)), intervals: true }))
    .reduce(intersection, ANY);
}

function isNamed(term: Term, name: string): boolean {
  return term.kind === 'name' && term.name === name;
}

/** Every value of the attribute for which the predicate can come out as `outcome`, and perhaps others. */
function admitted(tree: Predicate, name: string, outcome: boolean, threshold: number): Admitted {
  switch (tree.kind) {
    case 'graded':
      return admittedByGraded(tree, name, outcome, threshold);
    case 'not':
      return admitted(tree.operand, name, !outcome, threshold);
    case 'and':
    case 'or': {
      const parts = tree.operands.map((operand) => admitted(operand, name, outcome, threshold));
      return outcome === (tree.kind === 'and') ? parts.reduce(intersection) : union(parts);
    }
    case 'xor':
      return outcome ? union(tree.operands.map((operand) => admitted(operand, name, true, threshold))) : ANY;
    case 'compare':
      if (!isNamed(tree.left, name) || tree.right.kind !== 'literal') return ANY;
      return admittedByComparison(tree.operator, tree.right, outcome);
    case 'equals':
      if (!outcome || !isNamed(tree.subject, name)) return ANY;
      return union(tree.candidates.map((term) => (term.kind === 'literal' ? equalTo(term) : ANY)));
    case 'exists':
    case 'require':
      return !outcome && tree.subject.name === name ? NONE : ANY;
    default:
      return ANY;
  }
}

/** The exact values of an attribute for which the filter can match. It may name too many, but never too few. */
export function wantedOf(filter: Pick<Filter, 'tree' | 'threshold'>, name: string): Wanted {
  const { any, values, ranges, intervals } = admitted(filter.tree, name, true, filter.threshold);
  const isBeyondLists = values.includes(NaN) || (intervals && ranges.length === 0);
  return isBeyondLists ? { any: true, values: [], ranges: [] } : { any, values, ranges };
}

function overlap(a: string, b: string): boolean {
  return a === b || a.startsWith(`${b}.`) || b.startsWith(`${a}.`);
}

/**
 * Whether a producer of these attributes should hear of the filter: it mentions one of them (`shelf.x` mentions
 * `shelf`), or it is true of an event that has nothing that it mentions.
 */
export function concerns(filter: Filter, names: Iterable<string>): boolean {
  for (const name of names) if (filter.names.some((mentioned) => overlap(mentioned, name))) return true;
  return filter.test({});
}
