// Exact arithmetic for `fixed` values, which have more digits than a double, and decimal ones.

export interface Fraction {
  readonly numerator: bigint;
  /** Above zero. */
  readonly denominator: bigint;
}

const NUMBER = /^(-?\d*)\.?(\d*)(?:e([+-]?\d+))?$/i;

/** From digits with an optional point and exponent. A double stands for the shortest decimal that reads back as it. */
export function fractionOf(finite: string | number | bigint): Fraction {
  if (typeof finite === 'bigint') return { numerator: finite, denominator: 1n };
  const [, whole = '', decimals = '', exponent = 0] = NUMBER.exec(String(finite)) ?? [];
  const [digits, scale] = [BigInt(whole + decimals), decimals.length - Number(exponent)];
  const power = 10n ** BigInt(Math.abs(scale));
  return scale < 0 ? { numerator: digits * power, denominator: 1n } : { numerator: digits, denominator: power };
}

/** Below, at or above zero as `a` is below, at or above `b`. */
export function order(a: Fraction, b: Fraction): bigint {
  return a.numerator * b.denominator - b.numerator * a.denominator;
}

export function negated({ numerator, denominator }: Fraction): Fraction {
  return { numerator: -numerator, denominator };
}

export function sum(a: Fraction, b: Fraction): Fraction {
  if (a.denominator === b.denominator) return { numerator: a.numerator + b.numerator, denominator: a.denominator };
  return { numerator: order(a, negated(b)), denominator: a.denominator * b.denominator };
}

export function product(a: Fraction, b: Fraction): Fraction {
  return { numerator: a.numerator * b.numerator, denominator: a.denominator * b.denominator };
}

/** Undefined if `b` is zero. */
export function quotient(a: Fraction, { numerator, denominator }: Fraction): Fraction | undefined {
  if (numerator === 0n) return undefined;
  const sign = numerator < 0n ? -1n : 1n;
  return product(a, { numerator: sign * denominator, denominator: sign * numerator });
}
