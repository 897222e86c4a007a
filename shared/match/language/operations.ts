/** What the operators and functions do to values. Constant folding and evaluation share it, so they cannot differ. */
import { platform } from '#platform';
import { type Fraction, fractionOf, negated, order, product, quotient, sum } from '../../base/fraction.js';
import type { Operand } from './attributes.js';
import type { Arithmetic, Comparison, NumberValue, Sign, Transform } from './syntax.js';

const LONG_LONG_BOUND = 2 ** 63;
/** A result with a larger numerator or denominator goes on as a double, or each product would cost more than the last. */
const EXACT_BOUND = 10n ** 200n;

export function isNumber(operand: Operand | undefined): operand is NumberValue {
  const type = operand?.type;
  return type === 'double' || type === 'long' || type === 'long long' || type === 'fixed';
}

/** Both as fractions, if one is a `fixed` and the other is finite. */
function exactPair(left: NumberValue, right: NumberValue): [Fraction, Fraction] | undefined {
  if (left.type !== 'fixed' && right.type !== 'fixed') return undefined;
  const [a, b] = [exactOf(left), exactOf(right)];
  return a && b && [a, b];
}

function exactOf(number: NumberValue): Fraction | undefined {
  if ('exact' in number) return number.exact;
  return typeof number.value === 'bigint' || Number.isFinite(number.value) ? fractionOf(number.value) : undefined;
}

export function needsIntegers(operator: Arithmetic | Sign): boolean {
  return operator !== '+' && operator !== '-' && operator !== '*' && operator !== '/';
}

function holds(operator: Comparison, left: number | bigint, right: number | bigint): boolean {
  switch (operator) {
    case '==':
      return left <= right && left >= right;
    case '!=':
      return !(left <= right && left >= right);
    case '<':
      return left < right;
    case '<=':
      return left <= right;
    case '>':
      return left > right;
    case '>=':
      return left >= right;
  }
}

export function compare(operator: Comparison, left?: Operand, right?: Operand): boolean | undefined {
  if (isNumber(left) && isNumber(right)) {
    const pair = exactPair(left, right);
    if (pair) return holds(operator, order(...pair), 0n);
    return left.type === 'double' || right.type === 'double'
      ? holds(operator, Number(left.value), Number(right.value))
      : holds(operator, left.value, right.value);
  }
  if (operator !== '==' && operator !== '!=') return undefined;
  if ((left?.type !== 'string' && left?.type !== 'boolean') || right?.type !== left.type) return undefined;
  return (left.value === right.value) === (operator === '==');
}

const ON_LONGS: Readonly<Record<Arithmetic, (left: number, right: number) => number>> = {
  '|': (left, right) => left | right,
  '^': (left, right) => left ^ right,
  '&': (left, right) => left & right,
  '<<': (left, right) => left << right,
  '>>': (left, right) => left >> right,
  '>>>': (left, right) => left >>> right,
  '+': (left, right) => left + right,
  '-': (left, right) => left - right,
  '*': Math.imul,
  '/': (left, right) => left / right,
  '%': (left, right) => left % right,
};

const ON_LONG_LONGS: Readonly<Record<Arithmetic, (left: bigint, right: bigint) => bigint>> = {
  '|': (left, right) => left | right,
  '^': (left, right) => left ^ right,
  '&': (left, right) => left & right,
  '<<': (left, right) => left << (right & 63n),
  '>>': (left, right) => left >> (right & 63n),
  '>>>': (left, right) => BigInt.asUintN(64, left) >> (right & 63n),
  '+': (left, right) => left + right,
  '-': (left, right) => left - right,
  '*': (left, right) => left * right,
  '/': (left, right) => left / right,
  '%': (left, right) => left % right,
};

function onDoubles(operator: Arithmetic, left: number, right: number): number {
  if (operator === '+') return left + right;
  if (operator === '-') return left - right;
  return operator === '*' ? left * right : left / right;
}

function onFractions(operator: Arithmetic, left: Fraction, right: Fraction): Fraction | undefined {
  if (operator === '+' || operator === '-') return sum(left, operator === '+' ? right : negated(right));
  return operator === '*' ? product(left, right) : quotient(left, right);
}

function isWithinBound({ numerator, denominator }: Fraction): boolean {
  return denominator < EXACT_BOUND && numerator < EXACT_BOUND && numerator > -EXACT_BOUND;
}

/** A whole double or `fixed` counts as a `long long` whatever its size, so that `n >> 32` does not depend on how large n is. */
function wholeOf(number: NumberValue): bigint | undefined {
  if (number.type === 'fixed') {
    const { numerator, denominator } = number.exact;
    const whole = numerator / denominator;
    return whole * denominator === numerator && BigInt.asIntN(64, whole) === whole ? whole : undefined;
  }
  const { value } = number;
  if (typeof value === 'bigint') return value;
  return Number.isInteger(value) && value >= -LONG_LONG_BOUND && value < LONG_LONG_BOUND ? BigInt(value) : undefined;
}

function longLong(value: bigint): NumberValue {
  return { type: 'long long', value: BigInt.asIntN(64, value) };
}

export function calculate(operator: Arithmetic, left?: Operand, right?: Operand): NumberValue | undefined {
  if (!isNumber(left) || !isNumber(right)) return undefined;
  const pair = needsIntegers(operator) ? undefined : exactPair(left, right);
  if (pair) {
    const exact = onFractions(operator, ...pair);
    if (!exact) return undefined;
    if (isWithinBound(exact))
      return { type: 'fixed', value: Number(exact.numerator) / Number(exact.denominator), exact };
  }
  if ((pair || left.type === 'double' || right.type === 'double') && !needsIntegers(operator)) {
    return { type: 'double', value: onDoubles(operator, Number(left.value), Number(right.value)) };
  }
  if ((operator === '/' || operator === '%') && Number(right.value) === 0) return undefined;
  if (left.type === 'long' && right.type === 'long') {
    return { type: 'long', value: ON_LONGS[operator](left.value, right.value) | 0 };
  }
  const [wholeLeft, wholeRight] = [wholeOf(left), wholeOf(right)];
  if (wholeLeft === undefined || wholeRight === undefined) return undefined;
  return longLong(ON_LONG_LONGS[operator](wholeLeft, wholeRight));
}

export function applySign(operator: Sign, operand?: Operand): NumberValue | undefined {
  if (!isNumber(operand)) return undefined;
  if (operator === '+') return operand;
  if (operator === '~') return calculate('^', operand, { type: 'long', value: -1 });
  if (operand.type === 'long long') return longLong(-operand.value);
  if (operand.type === 'long') return { type: 'long', value: -operand.value | 0 };
  const value = -operand.value;
  return operand.exact ? { type: operand.type, value, exact: negated(operand.exact) } : { type: 'double', value };
}

export function sizeOf(operand?: Operand): NumberValue | undefined {
  if (operand?.type === 'string') return { type: 'long', value: platform.utf8Length(operand.value) };
  return operand?.type === 'opaque' ? { type: 'long', value: operand.value.length } : undefined;
}

/**
 * JavaScript has no case folding, but down, up and down again makes the same strings equal (ẞ, ß and ss among them).
 * The exceptions are dotless ı, which must not become i, and the final ς that lowering produces.
 */
function foldCase(text: string): string {
  return text.replace(/[^ı]+/g, (run) => run.toLowerCase().toUpperCase().toLowerCase()).replaceAll('ς', 'σ');
}

export function transformText(transform: Transform, text: string): string {
  return transform === 'fold-case' ? foldCase(text) : text.normalize(transform === 'decompose' ? 'NFD' : 'NFKD');
}
