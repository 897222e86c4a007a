// What the recorder hands to the page, as JSON. Times are milliseconds of the plan's time.

export interface Report {
  /** The name of the scenario's file. */
  readonly scenario: string;
  readonly seed: number;
  readonly live: boolean;
  readonly digest: string;
  readonly durationMs: number;
  /** When the last call started or ended, or else the duration, or when the run was stopped. */
  readonly endMs: number;
  readonly graceMs: number;
  /** What ended the run before its time, if anything did. */
  readonly stopped: { readonly atMs: number; readonly error: string } | null;
  readonly domains: readonly string[];
  readonly deviceCount: number;
  readonly promises: readonly PromiseResult[];
  readonly expectations: readonly ExpectationReport[];
  readonly totals: Totals;
  readonly latency: Spread | null;
  /** What befell each domain's mediator. */
  readonly sites: readonly { readonly domain: string; readonly troubles: readonly Trouble[] }[];
  readonly tracks: readonly Track[];
  readonly periodMs: number;
  /** Of the calls made in each period. */
  readonly periods: readonly PeriodFigures[];
  readonly backlog: Backlog | null;
  readonly workloads: readonly WorkloadFigures[];
  /** The bytes of the busiest devices, the busiest first. */
  readonly traffic: readonly { readonly device: string; readonly sent: number; readonly received: number }[];
  /** By flow. */
  readonly series: readonly CallSeries[];
  /** Each set of receivers, once. */
  readonly audiences: readonly (readonly string[])[];
  /** Each sentence on how a call ended, once. */
  readonly outcomes: readonly string[];
  /** In the order in which they were made. */
  readonly calls: readonly ListedCall[];
}

export interface ExpectationReport {
  readonly description: string;
  readonly measured: string;
  readonly met: boolean;
  /** How many calls count against it, if it was missed. */
  readonly missCount: number;
  /** The worst of them first. `call` is a place in `calls`. */
  readonly misses: readonly {
    readonly call: number;
    readonly receiver: string | null;
    readonly waitedMs: number | null;
  }[];
  /** The one that went furthest over a bound on bytes. */
  readonly device: string | null;
}

export interface PeriodFigures {
  readonly toHandler: Spread | null;
  readonly slowestAnswerMs: number | null;
  readonly failed: number;
}

/** How a call fails. If it does in several ways, the first counts. */
export const FAILURES = ['error', 'threw', 'undelivered', 'unanswered'] as const;
export type Failure = (typeof FAILURES)[number];

export interface PromiseResult {
  readonly name: string;
  readonly held: boolean;
  readonly breaches: readonly { readonly label: string; readonly count: number }[];
  readonly examples: readonly string[];
}

export interface Totals {
  readonly sent: number;
  readonly ran: number;
  /** Calls, each under one heading. */
  readonly failures: Readonly<Record<Failure, number>>;
  readonly broke: number;
  readonly undeliverable: number;
  readonly replaced: number;
  /** Of all devices, both ways. */
  readonly bytes: number;
  readonly handovers: number;
  /** Calls whose sender or receiver changed domain while they were under way. */
  readonly crossed: number;
}

export interface Spread {
  readonly median: number;
  readonly p99: number;
  readonly max: number;
}

export interface Period {
  readonly fromMs: number;
  readonly toMs: number;
}

export interface Trouble extends Period {
  /** `gap` is a dead spot between two stays. */
  readonly kind: 'gap' | 'outage' | 'fault';
  readonly label: string;
  /** The dead zone that it is, if the scenario names one. */
  readonly area?: string;
  /** What to say when it ends. */
  readonly relief: string;
}

export interface Connection extends Period {
  readonly domain: string;
}

/** One device's way. */
export interface Track {
  readonly device: string;
  /** As the device reported them. */
  readonly connections: readonly Connection[];
  /** Where the scenario put it, if it has coverage areas. */
  readonly areas: readonly (Period & { readonly area: string })[];
  readonly troubles: readonly Trouble[];
  /** Where it was cut short, if it was too long to show. */
  readonly cutAtMs: number | null;
}

export interface Backlog {
  readonly periodMs: number;
  /** The tuples in all devices' outboxes, and in the fullest one. */
  readonly outboxes: readonly number[];
  readonly fullestOutbox: readonly number[];
  readonly peak: { readonly device: string; readonly tuples: number };
  /** The tuples on each domain's disk, in the order of the domains. */
  readonly mediators: readonly (readonly number[])[];
}

export interface WorkloadFigures {
  readonly name: string;
  readonly method: string;
  readonly sent: number;
  readonly ran: number;
  readonly failed: number;
  /** Null if it has no `replace` key. */
  readonly replaced: number | null;
  readonly toHandler: Spread | null;
  readonly toAnswer: Spread | null;
}

export type Mark = 'broke' | 'failed' | 'crossed';

/** What the calls of one flow have in common. */
export interface CallSeries {
  /** Places in `workloads` and in `audiences`. */
  readonly workload: number;
  readonly audience: number;
  readonly method: string;
  readonly sender: string;
  readonly address: string;
  /** How many of them are not in `calls`. */
  readonly unlisted: number;
}

export interface ListedCall {
  readonly flow: number;
  readonly n: number;
  readonly sentAtMs: number;
  /** Until its last handler started, if any did. */
  readonly toHandlerMs: number | null;
  /** Until that, its last answer or its end for the caller, whichever came last. */
  readonly tookMs: number;
  readonly marks: readonly Mark[];
  /** A place in `outcomes`. */
  readonly outcome: number;
  readonly breaches?: readonly string[];
  /** Only some calls have one. */
  readonly story?: CallStory;
}

export interface CallStory {
  readonly receiverCount: number;
  readonly hasHops: boolean;
  /** One for each receiver that is shown. */
  readonly ways: readonly Way[];
}

export interface Way {
  readonly receiver: string;
  /** In order of time. */
  readonly steps: readonly Step[];
}

export type Step = Arrow | Note;

export interface Arrow {
  readonly kind: 'call' | 'reply' | 'receipt';
  readonly atMs: number;
  readonly from: string;
  /** Null if the sender had not yet learnt whom it had reached, and nobody got it. */
  readonly to: string | null;
  readonly label: string;
  /** Null if it never arrived. A receipt has only the time at which it did. */
  readonly tookMs?: number | null;
}

export interface Note {
  readonly kind: 'application' | 'disk' | 'move' | 'trouble' | 'failure' | 'omission';
  readonly atMs: number;
  readonly at: string;
  readonly label: string;
}

/** What keeps a report small, and its recording within memory, however large the run. */
export const REPORT_LIMITS = {
  /** On the timeline: devices, their stays and troubles in all, and the connections of one. */
  tracks: 1_000,
  spans: 50_000,
  spansOfTrack: 2_000,
  /** Rows in the table of workloads. The rest are counted together. */
  workloads: 200,
  /** Calls in the list. Those that failed or broke a promise come on top, up to `failures`. */
  calls: 50_000,
  failures: 500_000,
  /** Calls that are listed as missing an expectation. The expectations that a plan has share this. */
  misses: 50_000,
  /** Different error messages, and calls whose breaches are put into words. */
  messages: 10_000,
  /** Calls with a diagram. Those of failures, of misses and of a followed device come on top. */
  stories: 1_500,
  failureStories: 2_500,
  missStories: 1_000,
  followedStories: 10_000,
  /** Of those calls: the slowest, those that crossed a handover, and those with each kind of breach. */
  storiesOfKind: 100,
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
