// The values that constant expressions work with, before they are fitted to a type.
import type { Bitmask, Enum } from '../model.js';

export const MAX_FIXED_DIGITS = 31;

/** `units` tenths, hundredths and so on: 1.50 is 150 at scale 2. */
export interface Decimal {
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
