import { quote } from '../../base/errors.js';
import { fractionOf, order } from '../../base/fraction.js';
import { type Literal, Mistake, type Scalar } from './syntax.js';

const SHORT_DECIMAL = /^(?:0|[1-9]\d{0,8})$/;
const INTEGER = /^(\d+|0[xX][\da-fA-F]+)([lL])?$/;
const DOUBLE = /^(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?$/;
/** A double keeps any decimal of this many characters. */
const ALWAYS_KEPT = 15;
/** Room for any `fixed`. A longer literal is only a double. */
const LONGEST_EXACT = 100;

export function literalOf(scalar: Scalar, offset: number): Literal {
  return { kind: 'literal', ...scalar, offset };
}

/** The sign is read with the digits, because the least value of each integer type has no positive counterpart. */
export function numberLiteral(written: string, negative: boolean, offset: number): Literal {
  if (SHORT_DECIMAL.test(written)) {
    return { kind: 'literal', type: 'long', value: (negative ? -Number(written) : Number(written)) | 0, offset };
  }
  if (/^0\d/.test(written)) {
    throw new Mistake(offset, `${quote(written)} could be octal or decimal. Drop the leading zero, or use 0x for hex.`);
  }
  const [, digits, suffix] = INTEGER.exec(written) ?? [];
  if (digits !== undefined) {
    const value = negative ? -BigInt(digits) : BigInt(digits);
    if (BigInt.asIntN(64, value) !== value) {
      throw new Mistake(offset, `${quote(written)} does not fit a long long. Write it as a double, like 1e19.`);
    }
    const isLong = suffix === undefined && BigInt.asIntN(32, value) === value;
    return literalOf(isLong ? { type: 'long', value: Number(value) } : { type: 'long long', value }, offset);
  }
  if (!DOUBLE.test(written)) {
    const hint = 'Write it like 31, 0x1F, 31L or 2.5e2; a name that starts with a digit needs a backslash first.';
    throw new Mistake(offset, `${quote(written)} is not a number. ${hint}`);
  }
  const value = Number(written);
  if (value === Infinity) throw new Mistake(offset, `${quote(written)} does not fit a double. Stay below 1.8e308.`);
  const literal = { kind: 'literal', type: 'double', value: negative ? -value : value, offset } as const;
  if (written.length <= ALWAYS_KEPT || written.length > LONGEST_EXACT || value === 0 || String(value) === written)
    return literal;
  const exact = fractionOf(negative ? `-${written}` : written);
  return order(exact, fractionOf(literal.value)) === 0n ? literal : { ...literal, exact };
}

/** Whether it was written with digits that its double lacks. */
export function isFinerThanDouble(literal: Literal): boolean {
  return 'exact' in literal;
}
