import type { Clock } from '../../shared/base/clock.js';
import { DEFAULT_TUPLE_LIMITS, MIB } from '../../shared/base/limits.js';
import type { Random } from '../../shared/base/random.js';
import type { Tap } from '../../shared/protocol/hop.js';
import type { Auditor } from '../../shared/protocol/scheduler.js';
import { BASE_DATAGRAM_BYTES, LARGEST_DATAGRAM_BYTES } from '../../shared/transport/packets.js';
import type { DeviceEvents } from './events.js';
import type { KnownMethods } from './known-methods.js';
import type { StateFile } from './state-file.js';

/** docs/reference/limits.md says what happens at each. */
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
  /** One file, sent or received. */
  fileBytes: number;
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
  fileBytes: 64 * 1024 * MIB,
  datagramBytes: LARGEST_DATAGRAM_BYTES,
};

export const LEAST_LIMITS: Partial<DeviceLimits> = { datagramBytes: BASE_DATAGRAM_BYTES };

/** What every part of one device shares. */
export interface Context {
  readonly id: string;
  /** Random, and new for each process. */
  readonly process: string;
  /** It has credentials, so its callers need not be its author's own programs. */
  readonly isInRealm: boolean;
  /** Of the certificate that it last showed, as a route has them. Giving them spares its mediator a correction. */
  roles?: string | undefined;
  readonly clock: Clock;
  readonly random: Random;
  readonly limits: DeviceLimits;
  readonly keepaliveMs: number;
  readonly state: StateFile | undefined;
  readonly tap?: Tap | undefined;
  readonly auditor?: Auditor | undefined;
  readonly methods: KnownMethods;
  /** Without any, no event is made of each call. */
  readonly outboxListeners: ReadonlySet<unknown>;
  emit<Name extends keyof DeviceEvents>(name: Name, event: DeviceEvents[Name]): void;
}
