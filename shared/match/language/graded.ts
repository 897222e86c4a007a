/** The functions that hold to a degree: how they are written, and which values can bring them to a threshold. */
import { familyOf } from './build.js';
import { boxAround, type Interval, MOST_LATITUDE, MOST_LONGITUDE } from './interval.js';
import type { PatternCompiler } from './patterns.js';
import { type Graded, type GradedTest, Mistake, type Predicate, type Term, walk } from './syntax.js';

export interface Argument {
  readonly term: Term;
  readonly offset: number;
}

export interface Call {
  readonly name: string;
  readonly offset: number;
  readonly args: readonly Argument[];
  readonly patterns: PatternCompiler;
}

const PARAMETERS: Readonly<Record<GradedTest, readonly string[]>> = {
  about: ['x', 'centre', 'spread'],
  'at-most': ['x', 'bound', 'spread'],
  'at-least': ['x', 'bound', 'spread'],
  near: ['lat', 'lon', 'lat0', 'lon0', 'metres'],
};

/** Outweighs the rounding of a degree, as a share of the spread. */
const MARGIN = 1e-12;

function faultOf(parameter: string, value: number): string | undefined {
  if (!Number.isFinite(value)) return 'Give a finite number.';
  if (parameter === 'spread' || parameter === 'metres') {
    return value > 0 ? undefined : 'Give a number above 0: how far off a value is when its degree reaches 0.';
  }
  const most = parameter.startsWith('lat') ? MOST_LATITUDE : parameter.startsWith('lon') ? MOST_LONGITUDE : Infinity;
  return Math.abs(value) <= most ? undefined : `Give degrees from -${most} to ${most}, with the latitude first.`;
}

export function graded(test: GradedTest, { offset, args }: Call): Graded {
  const parameters = PARAMETERS[test];
  const form = `${test}(${parameters.join(', ')})`;
  if (args.length !== parameters.length) {
    throw new Mistake(offset, `${test} takes ${parameters.length} arguments, not ${args.length}. Write ${form}.`);
  }
  for (const [index, { term, offset }] of args.entries()) {
    const [family = 'number', parameter = ''] = [familyOf(term), parameters[index]];
    if (family !== 'number') {
      throw new Mistake(offset, `${test} works on numbers, not on a ${family}. Give it a number or a name.`);
    }
    const fault = term.kind === 'literal' ? faultOf(parameter, Number(term.value)) : undefined;
    if (fault !== undefined) throw new Mistake(offset, `${parameter} in ${form} is out of range. ${fault}`);
  }
  if (args.every(({ term }) => term.kind === 'literal')) {
    throw new Mistake(offset, `${test} has only constants. Start with the name of an attribute, as in ${form}.`);
  }
  return { kind: 'graded', test, operands: args.map(({ term }) => term) };
}

export function isGraded(tree: Predicate): boolean {
  let found = false;
  walk(tree, ({ kind }) => (found ||= kind === 'graded'));
  return found;
}

/** How many of the first arguments are measured, and so may be intervals. The others say what is wished for. */
export function subjectCount(test: GradedTest): number {
  return test === 'near' ? 2 : 1;
}

/** The attribute must lie in one of the ranges or, if it is an interval, overlap one. */
export interface Demand {
  readonly name: string;
  readonly isLongitude: boolean;
  readonly ranges: readonly Interval[];
}

function demandOn(subject: Term | undefined, ranges: readonly Interval[], isLongitude = false): Demand[] {
  return subject?.kind === 'name' ? [{ name: subject.name, isLongitude, ranges }] : [];
}

/** What must hold for the call, or its negation when not `wanted`, to reach the threshold. It need not suffice. */
export function demandsOf({ test, operands }: Graded, wanted: boolean, threshold: number): Demand[] {
  const wish = operands.slice(subjectCount(test)).map((term) => (term.kind === 'literal' ? Number(term.value) : NaN));
  if (wish.includes(NaN)) return [];
  const [centre = 0, lon0 = 0] = wish;
  const spread = wish.at(-1) ?? 0;
  const reach = spread * Math.min(1, 1 - threshold + MARGIN);
  if (test === 'near') {
    if (!wanted) return [];
    const [lats, lons] = boxAround(centre, lon0, reach);
    return [...demandOn(operands[0], lats), ...demandOn(operands[1], lons, true)];
  }
  if (wanted) {
    const low = test === 'at-most' ? -Infinity : centre - reach;
    return demandOn(operands[0], [{ low, high: test === 'at-least' ? Infinity : centre + reach }]);
  }
  const clearance = spread * Math.max(0, threshold - MARGIN);
  const below = test === 'at-most' ? [] : [{ low: -Infinity, high: centre - clearance }];
  const above = test === 'at-least' ? [] : [{ low: centre + clearance, high: Infinity }];
  return demandOn(operands[0], [...below, ...above]);
}
