import { invalid, quote } from '../../base/errors.js';
import { isStruct, lookUp, operandOf } from './attributes.js';
import { isNumber } from './operations.js';

/** A number known only to lie between two others, inclusive. It is a plain struct, and travels as one. */
export type Interval = { readonly low: number; readonly high: number };

/** An uncertain value for an event's attribute, which `about`, `at-most`, `at-least` and `near` understand. */
export function interval(low: number, high: number): Interval {
  if (typeof low === 'number' && typeof high === 'number' && low <= high) return { low, high };
  throw invalid(`An interval cannot run from ${quote(low)} to ${quote(high)}. Give two numbers, the lower first.`);
}

function numberOf(value: unknown): number {
  const operand = operandOf(value);
  return isNumber(operand) ? Number(operand.value) : NaN;
}

/** Reads an attribute's value as an interval. A number is one without width, and NaN is none. */
export function intervalOf(value: unknown): Interval | undefined {
  const isUncertain = isStruct(value);
  const low = numberOf(isUncertain ? lookUp(value, 'low') : value);
  const high = isUncertain ? numberOf(lookUp(value, 'high')) : low;
  return low <= high ? { low, high } : undefined;
}
