// The operators of constant expressions. Integers and fixed-point numbers are exact.
import type { BinaryOperator, UnaryOperator } from '../parse/syntax.js';
import type { Range } from '../type-facts.js';
import { asDecimal, asFloat, asInteger, digitsOf, MAX_FIXED_DIGITS, rescale } from './operand.js';
import type { Decimal, Operand } from './operand.js';

export const MAX_SHIFT_BITS = 64n;
/** Room for the product of any two 64-bit values, while a chain of constants that square each other stops early. */
const MAX_MAGNITUDE = 1n << 128n;

export type Fault = 'bad-operand' | 'division-by-zero' | 'bad-shift' | 'overflow';

/** `range` is that of the type which the result is for: `~0` is -1 as a `long`, and 255 as an `octet`. */
export function applyUnary(operator: UnaryOperator, operand: Operand, range: Range | undefined): Operand | Fault {
  const integer = asInteger(operand);
  if (operator === '~') {
    if (integer === undefined) return 'bad-operand';
    return { kind: 'integer', value: range?.min === 0n && integer >= 0n ? range.max - integer : ~integer };
  }
  const negate = operator === '-';
  if (integer !== undefined) return { kind: 'integer', value: negate ? -integer : integer };
  if (operand.kind === 'float') return negate ? { kind: 'float', value: -operand.value } : operand;
  if (operand.kind === 'fixed') return negate ? { ...operand, units: -operand.units } : operand;
  return 'bad-operand';
}

export function applyBinary(operator: BinaryOperator, left: Operand, right: Operand): Operand | Fault {
  const [a, b] = [asInteger(left), asInteger(right)];
  if (a !== undefined && b !== undefined) {
    const value = onIntegers(operator, a, b);
    if (typeof value === 'string') return value;
    return value > MAX_MAGNITUDE || value < -MAX_MAGNITUDE ? 'overflow' : { kind: 'integer', value };
  }
  if (operator !== '+' && operator !== '-' && operator !== '*' && operator !== '/') return 'bad-operand';
  if (left.kind === 'fixed' || right.kind === 'fixed') {
    const [x, y] = [asDecimal(left), asDecimal(right)];
    return x && y ? onDecimals(operator, x, y) : 'bad-operand';
  }
  const [x, y] = [asFloat(left), asFloat(right)];
  if (x === undefined || y === undefined) return 'bad-operand';
  if (operator === '/' && y === 0) return 'division-by-zero';
  const value = { '+': x + y, '-': x - y, '*': x * y, '/': x / y }[operator];
  return Number.isFinite(value) ? { kind: 'float', value } : 'overflow';
}

function onIntegers(operator: BinaryOperator, a: bigint, b: bigint): bigint | Fault {
  switch (operator) {
    case '+':
      return a + b;
    case '-':
      return a - b;
    case '*':
      return a * b;
    case '/':
      return b === 0n ? 'division-by-zero' : a / b;
    case '%':
      return b === 0n ? 'division-by-zero' : a % b;
    case '|':
      return a | b;
    case '^':
      return a ^ b;
    case '&':
      return a & b;
    case '<<':
    case '>>':
      if (b < 0n || b > MAX_SHIFT_BITS) return 'bad-shift';
      return operator === '<<' ? a << b : a >> b;
  }
}

function onDecimals(operator: '+' | '-' | '*' | '/', x: Decimal, y: Decimal): Decimal | Fault {
  if (operator === '*') return truncated({ kind: 'fixed', units: x.units * y.units, scale: x.scale + y.scale });
  const scale = Math.max(x.scale, y.scale);
  const [a, b] = [rescale(x, scale).units, rescale(y, scale).units];
  if (operator !== '/') return truncated({ kind: 'fixed', units: operator === '+' ? a + b : a - b, scale });
  if (b === 0n) return 'division-by-zero';
  let quotient: Decimal = { kind: 'fixed', units: (a * 10n ** BigInt(MAX_FIXED_DIGITS)) / b, scale: MAX_FIXED_DIGITS };
  while (quotient.scale > 0 && quotient.units % 10n === 0n) quotient = rescale(quotient, quotient.scale - 1);
  return truncated(quotient);
}

/** OMG IDL keeps 31 digits of a result, and does not round. */
function truncated(decimal: Decimal): Decimal | Fault {
  const excess = Math.max(0, digitsOf(decimal) - MAX_FIXED_DIGITS);
  return excess > decimal.scale ? 'overflow' : rescale(decimal, decimal.scale - excess);
}
