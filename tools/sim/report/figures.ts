import { spreadOf } from '../check/verdict.js';
import { type PeriodFigures, REPORT_LIMITS, type WorkloadFigures } from './data.js';

const PERIODS = 120;
const OTHERS = 'All others';

/** The running totals of one workload, or of one method of an application. */
export class Workload {
  sent = 0;
  failed = 0;
  /** Null while none of its flows has a `replace` key. */
  replaced: number | null = null;
  readonly toHandlerMs: number[] = [];
  readonly toAnswerMs: number[] = [];

  constructor(
    readonly index: number,
    readonly name: string,
    readonly method: string,
  ) {}
}

interface RunningPeriod {
  readonly toHandlerMs: number[];
  slowestAnswerMs: number | null;
  failed: number;
}

/** Counts and latencies of all calls, none left out: by workload, and by when the calls were made. */
export class Figures {
  readonly periodMs: number;
  readonly #periods: RunningPeriod[] = [];
  readonly #workloads = new Map<string, Workload>();

  constructor(durationMs: number) {
    this.periodMs = Math.max(1, durationMs / PERIODS);
  }

  workload(name: string, method: string): Workload {
    const key = `${method} ${name}`;
    const known = this.#workloads.get(key);
    if (known !== undefined) return known;
    if (this.#workloads.size >= REPORT_LIMITS.workloads && name !== OTHERS) return this.workload(OTHERS, '');
    const workload = new Workload(this.#workloads.size, name, method);
    this.#workloads.set(key, workload);
    return workload;
  }

  started(workload: Workload, sentAtMs: number, atMs: number): void {
    workload.toHandlerMs.push(atMs - sentAtMs);
    this.#periodAt(sentAtMs).toHandlerMs.push(atMs - sentAtMs);
  }

  answered(workload: Workload, sentAtMs: number, atMs: number): void {
    workload.toAnswerMs.push(atMs - sentAtMs);
    const period = this.#periodAt(sentAtMs);
    period.slowestAnswerMs = Math.max(period.slowestAnswerMs ?? 0, atMs - sentAtMs);
  }

  failed(workload: Workload, sentAtMs: number): void {
    workload.failed++;
    this.#periodAt(sentAtMs).failed++;
  }

  periods(): PeriodFigures[] {
    return Array.from(this.#periods, (period: RunningPeriod | undefined) => ({
      toHandler: spreadOf(period?.toHandlerMs ?? []) ?? null,
      slowestAnswerMs: period?.slowestAnswerMs ?? null,
      failed: period?.failed ?? 0,
    }));
  }

  workloads(): WorkloadFigures[] {
    return [...this.#workloads.values()].map(({ name, method, sent, failed, replaced, toHandlerMs, toAnswerMs }) => ({
      name,
      method,
      sent,
      ran: toHandlerMs.length,
      failed,
      replaced,
      toHandler: spreadOf(toHandlerMs) ?? null,
      toAnswer: spreadOf(toAnswerMs) ?? null,
    }));
  }

  #periodAt(atMs: number): RunningPeriod {
    return (this.#periods[Math.floor(atMs / this.periodMs)] ??= { toHandlerMs: [], slowestAnswerMs: null, failed: 0 });
  }
}
