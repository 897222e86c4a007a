const DAY_MS = 86_400_000;

export const SCENARIO_LIMITS = {
  fileBytes: 1024 * 1024,
  durationMs: 30 * DAY_MS,
  leaseMs: DAY_MS,
  delayMs: 10_000,
  /** Beyond this no connection makes progress, and no promise could be judged. */
  loss: 0.5,
  burst: 1_000,
  bandwidthMiB: 10_000,
  clockStepMs: 36_500 * DAY_MS,
  domains: 100,
  areas: 1_000,
  expectations: 1_000,
  devices: 100_000,
  /** In any one list. */
  entries: 10_000,
  /** Of all devices together. */
  moves: 2_000_000,
  /** Counting each device, and each pair of domains that a partition parts. */
  outages: 100_000,
  callsPerSecond: 1_000_000,
  payloadMiB: 8,
  /** Sender and receiver pairs, summed over the workload. */
  pairs: 200_000,
  /** Handlers to start in all. */
  deliveries: 10_000_000,
} as const;
