import type { Predicate } from '../language/syntax.js';
import {
  type Clause,
  comparisonClause,
  type Condition,
  gradedFactors,
  INSIDE_OR_NAN,
  LOOSE_HIGH,
  LOOSE_LOW,
  nextUp,
  presenceClauses,
  textClause,
  UNDECIDED,
} from './conditions.js';

/** Multiplying out `&&` over `||` stops at this many clauses. The factors left over go to the evaluator. */
const MOST_PRODUCTS = 16;
/** A clause keeps this many conditions, the most selective first. */
const MOST_CONDITIONS = 16;
/** Each `^^` doubles its operands, so only this many levels of it are expanded. */
const MOST_XOR_LEVELS = 2;
/** Every `&&` around a list of alternatives copies the list, so a long one is copied only this near the top. */
const MOST_COPYING_DEPTH = 3;
const LONG_LIST = 256;

/** A guess, from its form alone, at how many events a condition turns away. */
function selectivity({ facet, mode, low, high }: Condition): number {
  if (mode > INSIDE_OR_NAN) return 0;
  if (facet === 'presence') return 1;
  if (facet === 'boolean' || !Number.isFinite(high - low)) return 2;
  return low === high ? 16 : 8;
}

/** Alternatives are as selective as the weakest of them. */
function leastSelectivity(clauses: readonly Clause[]): number {
  const ofClause = ({ conditions }: Clause): number => conditions.reduce((sum, each) => sum + selectivity(each), 0);
  return clauses.reduce((least, clause) => Math.min(least, ofClause(clause)), Infinity);
}

function rangeTheSameReading(a: Condition, b: Condition): boolean {
  if (a.mode > INSIDE_OR_NAN || b.mode > INSIDE_OR_NAN) return false;
  return a.facet === b.facet && a.name === b.name && a.text?.length === b.text?.length;
}

/** The ends of a narrower range that the condition lets be loose: those that are not its own, or are loose in it. */
function looseEnds(condition: Condition, low: number, high: number): number {
  return condition.loose | (condition.low < low ? LOOSE_LOW : 0) | (condition.high > high ? LOOSE_HIGH : 0);
}

/** Adds a condition, keeping one range for each reading. False if they can no longer all hold. */
function narrow(conditions: Condition[], added: Condition): boolean {
  const at = conditions.findIndex((held) => rangeTheSameReading(held, added));
  const held = at < 0 ? undefined : conditions[at];
  if (!held) {
    conditions.push(added);
    return true;
  }
  const mode = Math.min(held.mode, added.mode);
  const low = Math.max(held.low, added.low);
  const high = Math.min(held.high, added.high);
  const loose = looseEnds(held, low, high) & looseEnds(added, low, high);
  conditions[at] = { name: held.name, facet: held.facet, mode, low, high, loose, text: held.text };
  // An interval can overlap two ranges that are apart, by reaching below the lower `high` and above the higher `low`.
  const mayBeEmpty = mode === INSIDE_OR_NAN || held.facet === 'extent' || held.facet === 'longitude';
  const hasRoom = low <= high || (loose === (LOOSE_LOW | LOOSE_HIGH) && low === nextUp(high));
  return held.text === added.text && (hasRoom || mayBeEmpty);
}

/** The one clause that holds when all of these do, or none if they contradict each other. */
function conjoin(clauses: readonly Clause[]): Clause | undefined {
  const conditions: Condition[] = [];
  let exact = true;
  for (const clause of clauses) {
    exact &&= clause.exact;
    for (const condition of clause.conditions) if (!narrow(conditions, condition)) return undefined;
    if (conditions.length > MOST_CONDITIONS) {
      conditions.sort((a, b) => selectivity(b) - selectivity(a)).length = MOST_CONDITIONS;
      exact = false;
    }
  }
  return { conditions, exact };
}

function multiply(left: readonly Clause[], right: readonly Clause[]): Clause[] {
  const products: Clause[] = [];
  for (const a of left) {
    for (const b of right) {
      const product = conjoin([a, b]);
      if (product) products.push(product);
    }
  }
  return products;
}

function inexact(clauses: readonly Clause[]): Clause[] {
  return clauses.map((clause) => (clause.exact ? { conditions: clause.conditions, exact: false } : clause));
}

function allOf(factors: readonly Clause[][], depth: number): Clause[] {
  const common: Clause[] = [];
  const choices: Clause[][] = [];
  for (const factor of factors) {
    const [first] = factor;
    if (!first) return [];
    if (factor.length === 1) common.push(first);
    else choices.push(factor);
  }
  const base = conjoin(common);
  if (!base) return [];
  if (choices.length > 1) choices.sort((a, b) => leastSelectivity(b) - leastSelectivity(a) || b.length - a.length);
  let products = [base];
  for (const choice of choices) {
    // One factor of any size costs no more than its text did.
    const affordable = products.length === 1 || products.length * choice.length <= MOST_PRODUCTS;
    if (affordable && choice.length > LONG_LIST && depth > MOST_COPYING_DEPTH) return inexact(choice);
    products = affordable ? multiply(products, choice) : inexact(products);
  }
  return products;
}

function anyOf(alternatives: readonly Clause[][]): Clause[] {
  const clauses: Clause[] = [];
  for (const alternative of alternatives) for (const clause of alternative) clauses.push(clause);
  return clauses;
}

function xorClauses(
  operands: readonly Predicate[],
  wanted: boolean,
  depth: number,
  xorLevels: number,
  threshold: number,
): Clause[] {
  const [first, second, ...others] = operands;
  if (!first || !second || xorLevels === MOST_XOR_LEVELS) return [UNDECIDED];
  const rest: Predicate = others.length === 0 ? second : { kind: 'xor', operands: [second, ...others] };
  const of = (operand: Predicate, value: boolean): Clause[] =>
    clausesWhen(operand, value, depth + 1, xorLevels + 1, threshold);
  return anyOf([true, false].map((value) => allOf([of(first, value), of(rest, value !== wanted)], depth)));
}

/** De Morgan's laws hold in three values and in degrees too, so negation sinks to the leaves as `wanted`. */
function clausesWhen(
  predicate: Predicate,
  wanted: boolean,
  depth: number,
  xorLevels: number,
  threshold: number,
): Clause[] {
  const disjunction = wanted ? anyOf : allOf;
  switch (predicate.kind) {
    case 'constant':
      return predicate.value === wanted ? [{ conditions: [], exact: true }] : [];
    case 'graded':
      return allOf(gradedFactors(predicate, wanted, threshold), depth);
    case 'not':
      return clausesWhen(predicate.operand, !wanted, depth, xorLevels, threshold);
    case 'and':
    case 'or': {
      const parts = predicate.operands.map((operand) => clausesWhen(operand, wanted, depth + 1, xorLevels, threshold));
      return (predicate.kind === 'and') === wanted ? allOf(parts, depth) : anyOf(parts);
    }
    case 'xor':
      return xorClauses(predicate.operands, wanted, depth, xorLevels, threshold);
    case 'compare':
      return [comparisonClause(predicate.left, predicate.operator, predicate.right, wanted)];
    case 'equals': {
      const parts = predicate.candidates.map((each) => [comparisonClause(predicate.subject, '==', each, wanted)]);
      return disjunction(parts, depth);
    }
    case 'text': {
      const parts = predicate.patterns.map((each) => [textClause(predicate.subject, predicate.test, each, wanted)]);
      return disjunction(parts, depth);
    }
    case 'some':
      return wanted ? inexact(presenceClauses({ kind: 'exists', subject: predicate.subject }, true)) : [UNDECIDED];
    case 'exists':
    case 'require':
    case 'type':
      return presenceClauses(predicate, wanted);
  }
}

/** Clauses of which at least one holds whenever the filter matches. Their number is linear in the filter's length. */
export function clausesOf(filter: Predicate, threshold: number): Clause[] {
  return clausesWhen(filter, true, 0, 0, threshold);
}
