import type { Bitmask, Enum } from '../model.js';
import type { BinaryOperator, UnaryOperator } from '../parse/syntax.js';
import type { Range } from '../type-facts.js';

// The values that constant expressions work with, before they are fitted to a type.

export const MAX_FIXED_DIGITS = 31;

/** `units` tenths, hundredths and so on: 1.50 is 150 at scale 2. */
interface Decimal {
  readonly kind: 'fixed';
  readonly units: bigint;
  readonly scale: number;
}

export type Operand =
  | { readonly kind: 'integer'; readonly value: bigint }
  | { readonly kind: 'float'; readonly value: number }
  | Decimal
  | { readonly kind: 'boolean'; readonly value: boolean }
  | { readonly kind: 'char' | 'string'; readonly value: string }
  | { readonly kind: 'member'; readonly of: Enum; readonly name: string; readonly value: bigint }
  | { readonly kind: 'flags'; readonly of: Bitmask; readonly value: bigint };

const DESCRIPTIONS = {
  integer: 'an integer',
  float: 'a floating-point number',
  fixed: 'a fixed-point number',
  boolean: 'a boolean',
  char: 'a character',
  string: 'a string',
};

export function describe(operand: Operand): string {
  if (operand.kind === 'member') return `a member of '${operand.of.name}'`;
  return operand.kind === 'flags' ? `a flag of '${operand.of.name}'` : DESCRIPTIONS[operand.kind];
}

/** Enum members and flags count as their numbers. */
export function asInteger(operand: Operand): bigint | undefined {
  return operand.kind !== 'fixed' && typeof operand.value === 'bigint' ? operand.value : undefined;
}

export function asFloat(operand: Operand): number | undefined {
  if (operand.kind === 'fixed') return Number(decimalText(operand));
  return typeof operand.value === 'bigint' || operand.kind === 'float' ? Number(operand.value) : undefined;
}

export function asDecimal(operand: Operand): Decimal | undefined {
  if (operand.kind === 'fixed') return operand;
  if (operand.kind === 'integer') return { kind: 'fixed', units: operand.value, scale: 0 };
  if (operand.kind !== 'float') return undefined;
  const [mantissa = '', exponent = '0'] = String(operand.value).split('e');
  const { units, scale } = parseDecimal(mantissa);
  const shifted: Decimal = { kind: 'fixed', units, scale: scale - Number(exponent) };
  return rescale(shifted, Math.max(0, shifted.scale));
}

export function parseDecimal(text: string): Decimal {
  const [whole = '', fraction = ''] = text.split('.');
  return { kind: 'fixed', units: BigInt(whole + fraction), scale: fraction.length };
}

/** Cuts off the digits that a smaller scale has no room for. */
export function rescale({ units, scale }: Decimal, to: number): Decimal {
  const factor = 10n ** BigInt(Math.abs(to - scale));
  return { kind: 'fixed', units: to >= scale ? units * factor : units / factor, scale: to };
}

export function digitsOf({ units, scale }: Decimal): number {
  return Math.max(scale, String(units).replace('-', '').length);
}

export function decimalText({ units, scale }: Decimal): string {
  const digits = String(units < 0n ? -units : units).padStart(scale + 1, '0');
  const point = digits.length - scale;
  return `${units < 0n ? '-' : ''}${digits.slice(0, point)}${scale > 0 ? '.' : ''}${digits.slice(point)}`;
}

// The operators of constant expressions. Integers and fixed-point numbers are exact.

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
