import type { Ending } from '../check/trace.js';
import type { Breach } from '../check/verdict.js';
import type { Workload } from './figures.js';
import type { CallHops } from './hop-log.js';

/** Its multiples fill the space between 0 and 1 more evenly than those of any other number. */
const GOLDEN_RATIO = (Math.sqrt(5) - 1) / 2;

/** What the calls of one flow have in common. */
export interface Series {
  readonly workload: Workload;
  /** Or, for a workload, its style. */
  readonly method: string;
  readonly sender: string;
  readonly address: string;
  /** Those that should start each call, as far as that is known beforehand. */
  readonly receivers: readonly string[];
  readonly leaseMs: number;
  /** Of every call, also those that are no longer kept. */
  readonly sentAtMs: number[];
  readonly kept: Map<number, Call>;
  /** By receiver. */
  readonly highestStarted: Map<string, number>;
}

export interface Sighted {
  readonly receiver: string;
  readonly atMs: number;
}

/** All that is known of one call. */
export class Call {
  readonly starts: Sighted[] = [];
  readonly answers: Sighted[] = [];
  readonly breaches: { readonly breach: Breach; readonly text: string; readonly receiver: string | undefined }[] = [];
  ended: { readonly atMs: number; readonly ending: Ending } | undefined;
  journey: CallHops | undefined;
  /** Until its last handler started, or -1. */
  latencyMs = -1;
  hasCrossed = false;
  wasOvertaken = false;
  /** False if it was let go of, and only a breach has brought it back. */
  isWhole = true;
  /** Where only some calls can be kept, the lowest lots win. They are spread evenly, and the same in every run. */
  readonly lot: number;

  constructor(
    readonly series: Series,
    readonly n: number,
    readonly sentAtMs: number,
    serial: number,
  ) {
    this.lot = (serial * GOLDEN_RATIO) % 1;
  }

  get hasStartedEverywhere(): boolean {
    return this.starts.length >= this.series.receivers.length;
  }

  get hasFailed(): boolean {
    return this.isWhole && (this.ended?.ending.ok !== true || !this.hasStartedEverywhere);
  }

  /** Whether nothing more is likely to happen to it. */
  isOver(nowMs: number): boolean {
    if (this.ended === undefined) return false;
    return this.hasStartedEverywhere || !this.ended.ending.ok || nowMs > this.sentAtMs + this.series.leaseMs;
  }
}
