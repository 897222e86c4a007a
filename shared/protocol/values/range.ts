import { platform } from '#platform';
import { fractionOf, order } from '../../base/fraction.js';
import { mismatch, numbers, type Packing, type WireType, within } from './codec.js';

/** A number as its type has it: a `fixed` is a decimal in a string. */
export type Limit = number | bigint | string;

/** From `@range`, `@min` and `@max`. Both ends are inclusive. */
export interface Limits {
  readonly min?: Limit | undefined;
  readonly max?: Limit | undefined;
}

export function isLimit(value: unknown): value is Limit {
  return typeof value === 'number' || typeof value === 'bigint' || typeof value === 'string';
}

/** Exact across types. False of NaN. */
export function isAtMost(a: Limit, b: Limit): boolean {
  return typeof a === 'string' || typeof b === 'string' ? order(fractionOf(a), fractionOf(b)) <= 0n : a <= b;
}

export function isWithin(value: Limit, { min, max }: Limits): boolean {
  return (min === undefined || isAtMost(min, value)) && (max === undefined || isAtMost(value, max));
}

export function intersection(a: Limits, b: Limits): Limits {
  return {
    min: a.min === undefined || (b.min !== undefined && isAtMost(a.min, b.min)) ? b.min : a.min,
    max: a.max === undefined || (b.max !== undefined && isAtMost(b.max, a.max)) ? b.max : a.max,
  };
}

/** Completes "must be …". */
export function describeLimits({ min, max }: Limits): string {
  if (min === undefined) return `at most ${max}`;
  return max === undefined ? `at least ${min}` : `from ${min} to ${max}`;
}

/** As they are for a `float`. Unrounded, a maximum of 0.1 would refuse the float 0.1. */
export function asFloats({ min, max }: Limits): Limits {
  const round = (limit: Limit | undefined): Limit | undefined => limit && Math.fround(Number(limit));
  return { min: round(min), max: round(max) };
}

/** Narrows a number, or each of some octets, which the receiver checks too: its interface may be another version. */
export function range<T>(type: WireType<T>, declared: Limits): WireType<T> {
  const isFloat = type.name === numbers.float.name;
  const limits = isFloat ? asFloats(declared) : declared;
  const expected = describeLimits(declared);
  /** For what `type` has accepted. */
  function check<Checked>(value: Checked): Checked {
    if (platform.types.isUint8Array(value)) {
      const index = value.findIndex((octet) => !isWithin(octet, limits));
      if (index >= 0) throw within(index, mismatch(value[index], expected));
    } else if (isLimit(value) && !isWithin(isFloat ? Math.fround(Number(value)) : value, limits)) {
      throw mismatch(value, expected);
    }
    return value;
  }
  const narrowed = (packing: Packing<T>): Packing<T> => ({
    tag: packing.tag,
    put(writer, value) {
      packing.put(writer, value);
      check(value);
    },
    fit: (sent, sentTag) => check(packing.fit(sent, sentTag)),
  });
  return {
    name: type.name,
    base: () => type,
    packing: type.packing && narrowed(type.packing),
    write(writer, value, depth) {
      type.write(writer, value, depth);
      check(value);
    },
    read: (reader, tag, depth) => check(type.read(reader, tag, depth)),
  };
}
