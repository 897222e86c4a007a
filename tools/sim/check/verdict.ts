import type { CallId } from './trace.js';

/** The ways in which a promise can break. */
export const BREACHES = [
  'lost',
  'repeated',
  'outOfOrder',
  'startedAfterLease',
  'unanswered',
  'wrongMayHaveRun',
  'wrongResults',
  'stalledLocally',
] as const;
export type Breach = (typeof BREACHES)[number];

/**
 * Why a call came to nothing at one receiver. It is `unheard` if it ran, but no answer came, and `underWay` if the run
 * was stopped while it could still start.
 */
export type Shortfall = 'lost' | 'undeliverable' | 'replaced' | 'unheard' | 'underWay';

/** A call that counts against a missed expectation. */
export interface Miss {
  readonly call: CallId;
  /** The one that was served worst. */
  readonly receiver?: string | undefined;
  /** How long that receiver waited, if the bound is on latency or backlog. */
  readonly waitedMs?: number;
}

/** What the checker concludes of single calls, of which a verdict has only the sums. */
export type Finding =
  | {
      readonly kind: 'breach';
      readonly breach: Breach;
      readonly text: string;
      readonly call: CallId | undefined;
      readonly receiver: string | undefined;
    }
  /** The call had its chance until `untilMs`. */
  | { readonly kind: Shortfall; readonly call: CallId; readonly receiver: string; readonly untilMs: number }
  /** `expectation` is its place in the plan. */
  | (Miss & { readonly kind: 'miss'; readonly expectation: number });

export type FindingListener = (finding: Finding) => void;

/** What ended a run before its time. */
export interface Stop {
  readonly atMs: number;
  readonly error: string;
}

export const PROMISES: readonly { readonly name: string; readonly breaches: readonly Breach[] }[] = [
  { name: 'Once', breaches: ['lost', 'repeated'] },
  { name: 'In order', breaches: ['outOfOrder'] },
  { name: 'Never silent', breaches: ['startedAfterLease', 'unanswered', 'wrongMayHaveRun', 'wrongResults'] },
  { name: 'Local first', breaches: ['stalledLocally'] },
];

export interface Counts extends Record<Breach, number> {
  /** Calls made. */
  sent: number;
  /** Handlers started, not counting repeats. A call to a group, or an event, may start many. */
  ran: number;
  /** Never started at a receiver, and rightly: refused, or with no lasting path within the lease. */
  undeliverable: number;
  /** Never started at a receiver, because a newer write under the same `replace` key took its place. */
  replaced: number;
  /** Calls that ended with a coded error. */
  failed: number;
  /** Handlers of apps that threw anything but a declared exception. */
  threw: number;
  /** Had yet to start at a receiver when an error stopped the run. */
  underWay: number;
  /** Events that were overtaken during an outage, and said so. */
  late: number;
  /** Calls that had to arrive while other mediators were out of reach. */
  localCalls: number;
  /** Times that a device attached to a domain other than its last. */
  handovers: number;
}

export interface ExpectationResult {
  readonly description: string;
  /** In words, with its unit. */
  readonly measured: string;
  readonly met: boolean;
}

/** A device's bytes on the air, IP headers included, from time 0 until the last call was over. */
export interface TrafficOfDevice {
  readonly device: string;
  readonly sent: number;
  readonly received: number;
}

export interface Verdict {
  /** Whether the run came to its end, every promise held and every expectation was met. */
  readonly ok: boolean;
  /** If the run was stopped, all else is of the time until then. */
  readonly stopped: Stop | undefined;
  readonly promises: readonly { readonly name: string; readonly held: boolean }[];
  readonly expectations: readonly ExpectationResult[];
  readonly counts: Readonly<Counts>;
  /** The first few breaches of each kind, in words. */
  readonly examples: readonly { readonly breach: Breach; readonly text: string }[];
  /** From a call until its handler starts. Missing if none did. */
  readonly latencyMs: { readonly median: number; readonly p99: number; readonly max: number } | undefined;
  /** The busiest device first. */
  readonly traffic: readonly TrafficOfDevice[];
  /** Of every observation and its time: equal digests mean equal traces. */
  readonly digest: string;
}

const EXAMPLES_PER_BREACH = 3;

export function spreadOf(latenciesMs: readonly number[]): Verdict['latencyMs'] {
  const sorted = Float64Array.from(latenciesMs).sort();
  const at = (share: number): number => Math.round(10 * (sorted[Math.ceil(share * sorted.length) - 1] ?? 0)) / 10;
  return sorted.length === 0 ? undefined : { median: at(0.5), p99: at(0.99), max: at(1) };
}

/** The running score. */
export class Tally {
  readonly counts: Counts = {
    sent: 0,
    ran: 0,
    undeliverable: 0,
    replaced: 0,
    failed: 0,
    threw: 0,
    underWay: 0,
    late: 0,
    localCalls: 0,
    handovers: 0,
    lost: 0,
    repeated: 0,
    outOfOrder: 0,
    startedAfterLease: 0,
    unanswered: 0,
    wrongMayHaveRun: 0,
    wrongResults: 0,
    stalledLocally: 0,
  };
  readonly #examples: { breach: Breach; text: string }[] = [];
  readonly #latenciesMs: number[] = [];
  readonly onFinding: FindingListener | undefined;

  constructor(onFinding?: FindingListener) {
    this.onFinding = onFinding;
  }

  breach(breach: Breach, text: string, call?: CallId, receiver?: string): void {
    this.onFinding?.({ kind: 'breach', breach, text, call, receiver });
    if (this.counts[breach]++ < EXAMPLES_PER_BREACH) this.#examples.push({ breach, text });
  }

  latency(ms: number): void {
    this.#latenciesMs.push(ms);
  }

  verdict(
    digest: string,
    expectations: readonly ExpectationResult[],
    traffic: readonly TrafficOfDevice[],
    stopped: Stop | undefined,
  ): Verdict {
    const promises = PROMISES.map(({ name, breaches }) => ({
      name,
      held: breaches.every((breach) => this.counts[breach] === 0),
    }));
    return {
      ok: stopped === undefined && promises.every(({ held }) => held) && expectations.every(({ met }) => met),
      stopped,
      promises,
      expectations,
      counts: this.counts,
      examples: this.#examples,
      latencyMs: spreadOf(this.#latenciesMs),
      traffic,
      digest,
    };
  }
}
