import { DAY_MS } from './duration.js';
import { EsperantoError, quote } from './errors.js';
import { PIPE_MESSAGE_BYTES } from './pipe.js';

export const MIB = 1024 * 1024;

/** A device and a mediator start from the same, so that by default neither refuses what the other allows. */
export const DEFAULT_TUPLE_LIMITS = { tupleBytes: 16 * MIB, leaseMs: 30 * DAY_MS } as const;

/** Of a one-way call, a write or an event whose sender chose none: long enough for a device that is off for a holiday. */
export const DEFAULT_LEASE_MS = 7 * DAY_MS;

/** What a message may hold besides one tuple's body. */
export const MESSAGE_SLACK_BYTES = 8 * MIB;
/** No pipe could carry a larger body. */
export const LARGEST_TUPLE_BYTES = PIPE_MESSAGE_BYTES - MESSAGE_SLACK_BYTES;

/**
 * Lays a user's limits over the defaults, refusing unknown names and values below 1, or below those in `least`.
 * A `tupleBytes` beyond the largest, such as `Infinity`, stands for the largest.
 */
export function withLimits<Limits extends Record<keyof Limits, number>>(
  defaults: Limits,
  given: unknown,
  least: Partial<Record<string, number>> = {},
): Limits {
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
    const lowest = least[name] ?? 1;
    if (typeof value !== 'number' || !(value >= lowest)) {
      throw new EsperantoError(
        'invalid_argument',
        `limits.${name} is ${quote(value)}. Give a number, ${lowest} or more.`,
      );
    }
    Object.assign(limits, { [name]: name === 'tupleBytes' ? Math.min(value, LARGEST_TUPLE_BYTES) : value });
  }
  return limits;
}

/** In one answer of `findPeers`. */
export const MOST_PEERS_FOUND = 1_000;
