import { BASE_DATAGRAM_BYTES, LARGEST_DATAGRAM_BYTES } from '../shared/transport/datagram.js';
import { DEFAULT_TUPLE_LIMITS, MIB } from '../shared/base/limits.js';

/** docs/limits.md says what happens at each. */
export interface MediatorLimits {
  /** The body of one tuple. */
  tupleBytes: number;
  /** The longest lease, and so how long an absent device and its subscriptions are remembered. */
  leaseMs: number;
  /** What may wait for one device. Calls, replies and events each get this much. */
  mailboxTuples: number;
  mailboxBytes: number;
  /** Queues that hold something, over all mailboxes. Each peer of each device has its own. */
  queues: number;
  /** All that the store holds. In a data folder it also leaves the disk a tenth of the room that there is for it. */
  storeBytes: number;
  /** Tuples held in memory because they are neither consumed nor stored yet. */
  memoryBytes: number;
  /** What the domain's shared space holds. */
  spaceTuples: number;
  spaceBytes: number;
  /** Of one device. */
  subscriptions: number;
  /** The memory that they take here, by estimate, with their filters parsed and compiled. */
  subscriptionBytes: number;
  /** Peers that one device serves or reads. */
  peers: number;
  /** Of one device. */
  quenches: number;
  /** Retained events that were published here. */
  retainedEvents: number;
  retainedBytes: number;
  /** Stored usage totals: one for each device and period. */
  usageRows: number;
  /** Streams of which accounting remembers what it has counted. */
  usageStreams: number;
  /** Newcomers beyond these are sent to other mediators. That takes a connection, so keep it below `connections`. */
  devices: number;
  connections: number;
  handshakesPerSecond: number;
  /** How long an event waits for one that came before it. May be `Infinity`. */
  causalWaitMs: number;
  /** The largest datagram that this side sends. */
  datagramBytes: number;
}

export const DEFAULT_LIMITS: MediatorLimits = {
  ...DEFAULT_TUPLE_LIMITS,
  mailboxTuples: 1_000_000,
  mailboxBytes: 1024 * MIB,
  queues: 200_000,
  storeBytes: Infinity,
  memoryBytes: 64 * MIB,
  spaceTuples: 200_000,
  spaceBytes: 256 * MIB,
  subscriptions: 20_000,
  subscriptionBytes: 256 * MIB,
  peers: 20_000,
  quenches: 256,
  retainedEvents: 100_000,
  retainedBytes: 128 * MIB,
  usageRows: 5_000_000,
  usageStreams: 250_000,
  devices: 45_000,
  connections: 50_000,
  handshakesPerSecond: 2_000,
  causalWaitMs: 2_000,
  datagramBytes: LARGEST_DATAGRAM_BYTES,
};

export const LEAST_LIMITS: Partial<MediatorLimits> = { datagramBytes: BASE_DATAGRAM_BYTES, storeBytes: MIB };
