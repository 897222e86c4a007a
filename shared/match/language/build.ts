/** Makes the tree's operator nodes: checks the types that the text shows, and folds what is constant. */
import { quote } from '../../base/errors.js';
import { literalOf } from './literals.js';
import { type Arithmetic, type Comparison, Mistake, type Predicate, type Sign, type Term } from './syntax.js';
import { applySign, calculate, compare, needsIntegers } from './operations.js';

/** What has been parsed, before its place decides whether it must be a term or a predicate. */
export type Expression = Term | Predicate;
export type Family = 'number' | 'string' | 'boolean';

const MIRRORED: Readonly<Record<Comparison, Comparison>> = {
  '==': '==',
  '!=': '!=',
  '<': '>',
  '<=': '>=',
  '>': '<',
  '>=': '<=',
};

function isTerm(expression: Expression): expression is Term {
  const { kind } = expression;
  return (
    kind === 'name' ||
    kind === 'literal' ||
    kind === 'arithmetic' ||
    kind === 'sign' ||
    kind === 'size' ||
    kind === 'transform'
  );
}

/** Undefined for a name, whose type only an event can tell. */
export function familyOf(term: Term): Family | undefined {
  if (term.kind === 'name') return undefined;
  if (term.kind === 'literal') return term.type === 'string' || term.type === 'boolean' ? term.type : 'number';
  return term.kind === 'transform' ? 'string' : 'number';
}

export function asPredicate(expression: Expression, offset: number): Predicate {
  if (!isTerm(expression)) return expression;
  if (expression.kind === 'literal' && expression.type === 'boolean') {
    return { kind: 'constant', value: expression.value };
  }
  if (expression.kind !== 'name') {
    throw new Mistake(offset, `this is a ${familyOf(expression)}, not a condition. Compare it with something.`);
  }
  const hint = 'Compare it, as in name == true, or use exists(name).';
  throw new Mistake(offset, `${quote(expression.name)} is a name, not a condition. ${hint}`);
}

export function asTerm(expression: Expression, user: string, offset: number): Term {
  if (isTerm(expression)) return expression;
  throw new Mistake(offset, `${user} takes values, not conditions. Join conditions with &&, || or ^^.`);
}

/** The hint for `&`, `|` or `^` where the doubled operator was probably meant. */
export function doublingHint(operator: string): string | undefined {
  if (operator !== '&' && operator !== '|' && operator !== '^') return undefined;
  return `Use ${operator}${operator} between conditions.`;
}

function asNumber(expression: Expression, operator: Arithmetic | Sign, offset: number): Term {
  const family = isTerm(expression) ? familyOf(expression) : 'condition';
  if (!isTerm(expression) || (family !== undefined && family !== 'number')) {
    const hint = doublingHint(operator) ?? 'Give it a number or a name.';
    throw new Mistake(offset, `${operator} works on numbers, not on a ${family}. ${hint}`);
  }
  if (expression.kind === 'literal' && expression.type === 'double' && needsIntegers(operator)) {
    const hint = doublingHint(operator) ?? '';
    throw new Mistake(offset, `${operator} works on integers, not on a double. Write a whole number. ${hint}`.trim());
  }
  return expression;
}

export function arithmetic(operator: Arithmetic, first: Expression, second: Expression, offset: number): Term {
  const [left, right] = [asNumber(first, operator, offset), asNumber(second, operator, offset)];
  if (left.kind !== 'literal' || right.kind !== 'literal') return { kind: 'arithmetic', operator, left, right };
  const result = calculate(operator, left, right);
  if (result === undefined) throw new Mistake(offset, 'this divides an integer by zero. Change the divisor.');
  return literalOf(result, left.offset);
}

export function signed(operator: Sign, expression: Expression, offset: number): Term {
  const operand = asNumber(expression, operator, offset);
  const result = operand.kind === 'literal' ? applySign(operator, operand) : undefined;
  return result === undefined ? { kind: 'sign', operator, operand } : literalOf(result, offset);
}

export function checkComparable(left: Term, right: Term, offset: number): void {
  const leftFamily = familyOf(left);
  const rightFamily = familyOf(right);
  if (leftFamily === undefined || rightFamily === undefined || leftFamily === rightFamily) return;
  throw new Mistake(offset, `a ${leftFamily} cannot be compared with a ${rightFamily}. Give both sides one type.`);
}

function checkOrdered(term: Term, operator: Comparison, offset: number): void {
  const family = familyOf(term);
  if (family === undefined || family === 'number') return;
  const hint = family === 'string' ? 'Use ==, != or begins-with().' : 'Use == or !=.';
  throw new Mistake(offset, `${operator} orders only numbers, not a ${family}. ${hint}`);
}

export function comparison(operator: Comparison, first: Expression, second: Expression, offset: number): Predicate {
  const left = asTerm(first, operator, offset);
  const right = asTerm(second, operator, offset);
  if (operator !== '==' && operator !== '!=') {
    checkOrdered(left, operator, offset);
    checkOrdered(right, operator, offset);
  }
  checkComparable(left, right, offset);
  if (left.kind !== 'literal') return { kind: 'compare', operator, left, right };
  if (right.kind !== 'literal') return { kind: 'compare', operator: MIRRORED[operator], left: right, right: left };
  return { kind: 'constant', value: compare(operator, left, right) === true };
}

export function negation(operand: Predicate): Predicate {
  if (operand.kind === 'constant') return { kind: 'constant', value: !operand.value };
  return operand.kind === 'not' ? operand.operand : { kind: 'not', operand };
}

export function junction(kind: 'and' | 'or' | 'xor', parts: readonly Predicate[]): Predicate {
  const operands: Predicate[] = [];
  let inverted = false;
  for (const part of parts) {
    if (part.kind === kind) for (const inner of part.operands) operands.push(inner);
    else if (part.kind !== 'constant') operands.push(part);
    else if (kind === 'xor') inverted = inverted !== part.value;
    else if (part.value === (kind === 'or')) return part;
  }
  const joined: Predicate =
    operands.length > 1 ? { kind, operands } : (operands[0] ?? { kind: 'constant', value: kind === 'and' });
  return inverted ? negation(joined) : joined;
}
