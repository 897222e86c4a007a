import type { Filter } from '../../shared/match/language/filter.js';
import type { Params } from '../../shared/protocol/values/params.js';

/** A kind of event, and the attributes that say which match it belongs to. */
export interface Condition {
  readonly filter: Filter;
  readonly join: readonly string[];
}

export interface Step extends Condition {
  readonly count: number;
  /** For each name in the summary, the attribute that it takes from this step's last event. */
  readonly copy: readonly (readonly [name: string, attribute: string])[];
}

export interface Rule {
  readonly name: string;
  /** Changes with all that gives the rule's partial matches their meaning. */
  readonly fingerprint: string;
  readonly steps: readonly Step[];
  readonly isOrdered: boolean;
  readonly absent: Condition | undefined;
  readonly withinMs: number;
  readonly constants: Params;
  /** Of its summaries. Undefined for the default, which every mediator takes, whatever its limit. */
  readonly leaseMs: number | undefined;
  /** Whether to report an absence from a time in which events may have been lost. */
  readonly publishesUnsure: boolean;
}

export interface RuleSet {
  readonly rules: readonly Rule[];
  /** Matches every event that some rule wants. */
  readonly filter: string;
  /** How long an event may take to arrive, and still be judged in its place. */
  readonly graceMs: number;
  /** The shortest lease that publishers give these events. */
  readonly eventLeaseMs: number;
  readonly subscriptionLeaseMs: number;
}

export const RULE_LIMITS = { rules: 256, steps: 16, events: 1_000, join: 8, attributes: 256 } as const;

export const LIMITS = {
  /** What one rule keeps of its partial matches. */
  keptEvents: 100_000,
  keptBytes: 64 * 2 ** 20,
  /** For one rule and one value of its join. */
  keptPerJoin: 2 * RULE_LIMITS.events,
  /** What one step copies from one event. */
  copiedBytes: 64 * 2 ** 10,
  /** Events that wait for their turn in time. */
  heldEvents: 100_000,
  heldBytes: 128 * 2 ** 20,
  unsentSummaries: 10_000,
  unsentBytes: 64 * 2 ** 20,
  rememberedIds: 100_000,
  /** How many rules in a row may feed each other. */
  chain: 8,
  /** How many summaries may be fed back for one event or deadline. */
  cascade: 1_000,
};

export type Limits = Readonly<typeof LIMITS>;

/** Only the correlator's own probes have this attribute. */
export const PROBE_ATTRIBUTE = 'correlate:probe';
