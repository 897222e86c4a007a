import * as tags from './format.js';
import { mismatch } from './misfit.js';
import { sentAs, type WireType } from './wire-type.js';

interface Decimal {
  readonly sign: string;
  /** With no leading zeros, so empty below one. */
  readonly whole: string;
  /** With no trailing zeros. */
  readonly decimals: string;
}

function parse(value: unknown): Decimal | undefined {
  const match = typeof value === 'string' ? tags.DECIMAL.exec(value) : null;
  if (match === null) return undefined;
  const [, sign = '', padded = '', fraction = ''] = match;
  const [whole, decimals] = [padded.replace(/^0+/, ''), fraction.replace(/0+$/, '')];
  return { sign: whole === '' && decimals === '' ? '' : sign, whole, decimals };
}

function print({ sign, whole, decimals }: Decimal, scale: number): string {
  return `${sign}${whole || '0'}${scale > 0 ? '.' : ''}${decimals.padEnd(scale, '0')}`;
}

/** The same text for decimals of the same value. */
export function shortestDecimal(text: string): string {
  const decimal = parse(text);
  return decimal === undefined ? text : print(decimal, decimal.decimals.length);
}

function decimalType(name: string, check: (value: unknown) => string): WireType<string> {
  return {
    name,
    isDecimal: true,
    write: (writer, value) => void writer.varint(tags.FIXED).string(check(value)),
    read(reader, tag) {
      const sent = tag === tags.FIXED || tag === tags.STRING ? reader.scalar(tag) : reader.numeric(tag);
      if (sent === undefined) throw sentAs(tag, name);
      return check(String(sent));
    },
  };
}

/** A decimal of `digits` digits, `scale` of them after the point. It is text, because a `number` would round it. */
export function fixed(digits: number, scale: number): WireType<string> {
  const name = `fixed<${digits},${scale}>`;
  return decimalType(name, (value) => {
    const decimal = parse(value);
    if (decimal !== undefined && decimal.whole.length <= digits - scale && decimal.decimals.length <= scale) {
      return print(decimal, scale);
    }
    throw mismatch(
      value,
      `a decimal in a string, with at most ${digits - scale} digits before the point and ${scale} after it (${name})`,
    );
  });
}

/** A decimal of any precision, kept as it was written. */
export const anyFixed = decimalType('fixed', (value) => {
  if (typeof value === 'string' && tags.DECIMAL.test(value)) return value;
  throw mismatch(value, 'a decimal in a string, like "12.50" (fixed)');
});
