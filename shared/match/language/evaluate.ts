import { lookUp, operandOf, type Attributes, type Operand } from './attributes.js';
import { applySign, calculate, compare, sizeOf, transformText } from './operations.js';
import { textTestOf } from './patterns.js';
import { compileSome } from './some.js';
import type { Predicate, Term, TypeTest } from './syntax.js';

type Truth = boolean | undefined;
type Decide = (attributes: Attributes) => Truth;
type Compute = (attributes: Attributes) => Operand | undefined;

const TESTED_TYPES: Readonly<Record<Exclude<TypeTest, 'nan'>, Operand['type']>> = {
  int32: 'long',
  int64: 'long long',
  real64: 'double',
  string: 'string',
  opaque: 'opaque',
};

export function compileTerm(term: Term): Compute {
  switch (term.kind) {
    case 'literal':
      return () => term;
    case 'name':
      return (attributes) => operandOf(lookUp(attributes, term.name));
    case 'arithmetic': {
      const [left, right] = [compileTerm(term.left), compileTerm(term.right)];
      return (attributes) => calculate(term.operator, left(attributes), right(attributes));
    }
    case 'sign': {
      const operand = compileTerm(term.operand);
      return (attributes) => applySign(term.operator, operand(attributes));
    }
    case 'size': {
      const operand = compileTerm(term.operand);
      return (attributes) => sizeOf(operand(attributes));
    }
    case 'transform': {
      const operand = compileTerm(term.operand);
      return (attributes) => {
        const text = operand(attributes);
        if (text?.type !== 'string') return undefined;
        return { type: 'string', value: transformText(term.transform, text.value) };
      };
    }
  }
}

/** `&&` is settled by the first false operand and `||` by the first true one. */
function settledBy(decisive: boolean, operands: readonly Decide[]): Decide {
  return (attributes) => {
    let result: Truth = !decisive;
    for (const operand of operands) {
      const truth = operand(attributes);
      if (truth === decisive) return decisive;
      if (truth === undefined) result = undefined;
    }
    return result;
  };
}

function parity(operands: readonly Decide[]): Decide {
  return (attributes) => {
    let odd = false;
    for (const operand of operands) {
      const truth = operand(attributes);
      if (truth === undefined) return undefined;
      odd = odd !== truth;
    }
    return odd;
  };
}

function equalsAny(subject: Compute, candidates: readonly Compute[]): Decide {
  return (attributes) => {
    const value = subject(attributes);
    if (value === undefined) return undefined;
    let result: Truth = false;
    for (const candidate of candidates) {
      const truth = compare('==', value, candidate(attributes));
      if (truth === true) return true;
      if (truth === undefined) result = undefined;
    }
    return result;
  };
}

function hasType(test: TypeTest, operand: Operand | undefined): Truth {
  if (test === 'nan') return operand?.type === 'double' ? Number.isNaN(operand.value) : undefined;
  return operand && operand.type === TESTED_TYPES[test];
}

/** A graded part has no crisp value: trees that have one are for degree.ts. */
export function compilePredicate(tree: Predicate): Decide {
  switch (tree.kind) {
    case 'graded':
      return () => undefined;
    case 'constant':
      return () => tree.value;
    case 'and':
    case 'or':
      return settledBy(tree.kind === 'or', tree.operands.map(compilePredicate));
    case 'xor':
      return parity(tree.operands.map(compilePredicate));
    case 'not': {
      const operand = compilePredicate(tree.operand);
      return (attributes) => {
        const truth = operand(attributes);
        return truth === undefined ? undefined : !truth;
      };
    }
    case 'compare': {
      const [left, right] = [compileTerm(tree.left), compileTerm(tree.right)];
      return (attributes) => compare(tree.operator, left(attributes), right(attributes));
    }
    case 'equals':
      return equalsAny(compileTerm(tree.subject), tree.candidates.map(compileTerm));
    case 'exists':
      return (attributes) => lookUp(attributes, tree.subject.name) !== undefined;
    case 'some':
      return compileSome(tree.subject.name, compilePredicate(tree.condition));
    case 'require':
      return (attributes) => (lookUp(attributes, tree.subject.name) === undefined ? undefined : true);
    case 'type': {
      const subject = compileTerm(tree.subject);
      return (attributes) => hasType(tree.test, subject(attributes));
    }
    case 'text': {
      const [subject, fits] = [compileTerm(tree.subject), textTestOf(tree)];
      return (attributes) => {
        const text = subject(attributes);
        return text?.type === 'string' ? fits(text.value) : undefined;
      };
    }
  }
}
