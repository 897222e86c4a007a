import { EsperantoError, quote } from './errors.js';

/** Lays a user's limits over the defaults, refusing unknown names and values that are not positive numbers. */
export function withLimits<Limits extends Record<keyof Limits, number>>(defaults: Limits, given: unknown): Limits {
  if (given === undefined) return defaults;
  if (typeof given !== 'object' || given === null) {
    throw new EsperantoError(
      'invalid_argument',
      `limits is ${quote(given)}. Give an object, like { tupleBytes: 1024 }.`,
    );
  }
  const limits = { ...defaults };
  const entries: [string, unknown][] = Object.entries(given);
  for (const [name, value] of entries) {
    if (!Object.hasOwn(defaults, name)) {
      const known = Object.keys(defaults).join(', ');
      throw new EsperantoError('invalid_argument', `There is no limit called ${quote(name)}. The limits are ${known}.`);
    }
    if (value === undefined) continue;
    if (typeof value !== 'number' || !(value >= 1)) {
      throw new EsperantoError('invalid_argument', `limits.${name} is ${quote(value)}. Give a number, 1 or more.`);
    }
    Object.assign(limits, { [name]: value });
  }
  return limits;
}
