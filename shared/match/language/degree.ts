/** Evaluates a filter to a degree from 0 to 1. On crisp predicates it agrees with evaluate.ts. */
import { type Attributes, lookUp } from './attributes.js';
import { compilePredicate, compileTerm } from './evaluate.js';
import { type Interval, intervalOf, metresBetween } from './interval.js';
import { isGraded, subjectCount } from './graded.js';
import { isNumber } from './operations.js';
import type { Graded, Predicate, Term } from './syntax.js';

/** The degrees of a predicate and of its negation. They add up to 1, or to less if something is undefined. */
interface Grade {
  readonly truth: number;
  readonly falsity: number;
}
type Judge = (attributes: Attributes) => Grade;

const TRUE: Grade = { truth: 1, falsity: 0 };
const FALSE: Grade = { truth: 0, falsity: 1 };
const UNDEFINED: Grade = { truth: 0, falsity: 0 };

const { min, max } = Math;
const JOIN: Readonly<Record<'and' | 'or' | 'xor', (a: Grade, b: Grade) => Grade>> = {
  and: (a, b) => ({ truth: min(a.truth, b.truth), falsity: max(a.falsity, b.falsity) }),
  or: (a, b) => ({ truth: max(a.truth, b.truth), falsity: min(a.falsity, b.falsity) }),
  xor: (a, b) => ({
    truth: max(min(a.truth, b.falsity), min(a.falsity, b.truth)),
    falsity: max(min(a.truth, b.truth), min(a.falsity, b.falsity)),
  }),
};

/** Apart from its caller, so that the closure holds the number and not the tree. */
function constantly(value: number): () => number {
  return () => value;
}

/** NaN unless the term is a number. */
function compileNumber(term: Term | undefined): (attributes: Attributes) => number {
  if (term?.kind === 'literal') return constantly(Number(term.value));
  const compute = term && compileTerm(term);
  return (attributes) => {
    const operand = compute?.(attributes);
    return isNumber(operand) ? Number(operand.value) : NaN;
  };
}

function compileSubject(term: Term | undefined): (attributes: Attributes) => Interval | undefined {
  const read = term?.kind === 'name' ? (attributes: Attributes) => lookUp(attributes, term.name) : compileNumber(term);
  return (attributes) => intervalOf(read(attributes));
}

/** How far the subject is from what is wished for. An interval is as far as its nearest point. */
function compileDistance({ test, operands }: Graded): (attributes: Attributes) => number | undefined {
  const [subject, centre] = [compileSubject(operands[0]), compileNumber(operands[subjectCount(test)])];
  if (test === 'near') {
    const [longitude, lon0] = [compileSubject(operands[1]), compileNumber(operands[3])];
    return (attributes) => {
      const [lats, lons] = [subject(attributes), longitude(attributes)];
      return lats && lons && metresBetween(lats, lons, centre(attributes), lon0(attributes));
    };
  }
  return (attributes) => {
    const [value, wish] = [subject(attributes), centre(attributes)];
    if (value === undefined || !Number.isFinite(wish)) return undefined;
    return max(0, test === 'at-least' ? 0 : value.low - wish, test === 'at-most' ? 0 : wish - value.high);
  };
}

function compileGraded(call: Graded): Judge {
  const [distanceOf, spreadOf] = [compileDistance(call), compileNumber(call.operands.at(-1))];
  return (attributes) => {
    const [distance, spread] = [distanceOf(attributes), spreadOf(attributes)];
    if (distance === undefined || !(spread > 0 && spread < Infinity)) return UNDEFINED;
    // 1 - 9 / 10 would round to less than a threshold of 0.1.
    return distance >= spread ? FALSE : { truth: (spread - distance) / spread, falsity: distance / spread };
  };
}

function compileJudge(tree: Predicate): Judge {
  switch (tree.kind) {
    case 'graded':
      return compileGraded(tree);
    case 'not': {
      const operand = compileJudge(tree.operand);
      return (attributes) => {
        const { truth, falsity } = operand(attributes);
        return { truth: falsity, falsity: truth };
      };
    }
    case 'and':
    case 'or':
    case 'xor': {
      const [join, neutral] = [JOIN[tree.kind], tree.kind === 'and' ? TRUE : FALSE];
      const operands = tree.operands.map(compileJudge);
      return (attributes) => operands.reduce((grade, operand) => join(grade, operand(attributes)), neutral);
    }
    default: {
      const decide = compilePredicate(tree);
      return (attributes) => {
        const truth = decide(attributes);
        return truth === undefined ? UNDEFINED : truth ? TRUE : FALSE;
      };
    }
  }
}

/** The degree to which an event matches, or 0 if that is below the threshold. Never throws. */
export function compileDegree(tree: Predicate, threshold = 0): (attributes: Attributes) => number {
  const judge = isGraded(tree) ? compileJudge(tree) : undefined;
  const decide = judge ? undefined : compilePredicate(tree);
  return (attributes) => {
    try {
      if (!judge) return decide?.(attributes) === true ? 1 : 0;
      const { truth } = judge(attributes);
      return truth >= threshold ? truth : 0;
    } catch {
      // A getter that throws must not stop an event on its way to other subscribers.
      return 0;
    }
  };
}
