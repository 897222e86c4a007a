import { BASE_DATAGRAM_BYTES, LARGEST_DATAGRAM_BYTES } from '../../shared/transport/packets.js';
import { DEFAULT_TUPLE_LIMITS, MIB } from '../../shared/base/limits.js';

/** docs/limits.md says what happens at each. */
export interface DeviceLimits {
  /** The body of one tuple. */
  tupleBytes: number;
  /** The longest lease or timeout. */
  leaseMs: number;
  /** Tuples written and not yet safe elsewhere, and calls that wait for their replies. */
  outboxTuples: number;
  outboxBytes: number;
  /** Tuples received and set aside: for a predecessor, a `take` or a subscription that is not registered yet. */
  inboxTuples: number;
  inboxBytes: number;
  /** Calls with keys, and the replies kept for them. */
  keptCalls: number;
  keptBytes: number;
  /** How long the outcome of a call with a key is kept. */
  keptMs: number;
  /** The largest datagram that this side sends. */
  datagramBytes: number;
}

export const DEFAULT_LIMITS: DeviceLimits = {
  ...DEFAULT_TUPLE_LIMITS,
  outboxTuples: 250_000,
  outboxBytes: 256 * MIB,
  inboxTuples: 100_000,
  inboxBytes: 128 * MIB,
  keptCalls: 1_000_000,
  keptBytes: 256 * MIB,
  keptMs: 7 * 24 * 3_600_000,
  datagramBytes: LARGEST_DATAGRAM_BYTES,
};

export const LEAST_LIMITS: Partial<DeviceLimits> = { datagramBytes: BASE_DATAGRAM_BYTES };
