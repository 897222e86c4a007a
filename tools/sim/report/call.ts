import type { Ending } from '../check/trace.js';
import type { Shortfall } from '../check/verdict.js';
import type { Flow } from '../plan.js';
import type { Workload } from './figures.js';
import type { CallHops } from './hop-log.js';

/** The calls of one flow. */
export interface Series {
  /** The flow's place in the plan, or after those for an app's. */
  readonly index: number;
  readonly flow: Flow;
  readonly workload: Workload;
  /** Or, for a workload, its style. */
  readonly method: string;
  /** Where each of its calls is in the table of all calls. */
  readonly serials: number[];
  /** By receiver. */
  readonly highestStarted: Map<string, number>;
}

export interface Sighted {
  readonly receiver: string;
  readonly atMs: number;
}

/** What a diagram needs of one call. A large run keeps this for only some. */
export class Call {
  /** At a member, with the service for which it ran. */
  readonly starts: (Sighted & { readonly service?: string | undefined })[] = [];
  readonly answers: Sighted[] = [];
  readonly throws: Sighted[] = [];
  readonly shortfalls: (Sighted & { readonly kind: Shortfall })[] = [];
  /** The receivers that a breach or a missed expectation is about. */
  readonly named: string[] = [];
  ended: { readonly atMs: number; readonly ending: Ending } | undefined;
  journey: CallHops | undefined;
  wasOvertaken = false;

  constructor(
    readonly series: Series,
    readonly n: number,
    readonly serial: number,
    readonly sentAtMs: number,
  ) {}

  get hasStartedEverywhere(): boolean {
    return this.starts.length >= this.series.flow.receivers.length;
  }

  /** Whether nothing more is likely to happen to it. */
  isOver(nowMs: number): boolean {
    if (this.ended === undefined) return false;
    return this.hasStartedEverywhere || !this.ended.ending.ok || nowMs > this.sentAtMs + this.series.flow.leaseMs;
  }
}
