/** What keeps a report small, and its recording within memory, however large the run. docs/report.md lists them. */
export const REPORT_LIMITS = {
  /** On the timeline: devices, their stays and troubles in all, and the connections of one. */
  tracks: 1_000,
  spans: 50_000,
  spansOfTrack: 2_000,
  /** Rows in the table of workloads. The rest are counted together. */
  workloads: 200,
  calls: 1_500,
  /** Of those calls: the slowest, the failed, those that crossed a handover, and those with each kind of breach. */
  callsOfKind: 100,
  /** And the slowest call of each of so many senders. */
  senders: 500,
  /** Of a call to many. */
  receivers: 3,
  /** Of a call's way to one receiver. */
  steps: 120,
  /** While so many hops are held in memory, those of new calls are not recorded. */
  hopsInMemory: 1_000_000,
  /** Finished calls that are kept because the checker may yet find that they broke a promise. */
  suspects: 5_000,
} as const;
