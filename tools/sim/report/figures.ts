import { spreadOf } from '../check/verdict.js';
import { REPORT_LIMITS, type Spread, type WorkloadFigures } from './data.js';

const PERIODS = 120;
const OTHERS = 'All others';

/** The running totals of one workload, or of one method of an application. */
export class Workload {
  sent = 0;
  failed = 0;
  readonly toHandlerMs: number[] = [];
  readonly toAnswerMs: number[] = [];

  constructor(
    readonly name: string,
    readonly method: string,
  ) {}
}

/** Counts and latencies of all calls, none left out: by workload, and by when the calls were made. */
export class Figures {
  readonly periodMs: number;
  readonly #byPeriod: number[][] = [];
  readonly #workloads = new Map<string, Workload>();

  constructor(durationMs: number) {
    this.periodMs = Math.max(1, durationMs / PERIODS);
  }

  workload(name: string, method: string): Workload {
    const key = `${method} ${name}`;
    const known = this.#workloads.get(key);
    if (known !== undefined) return known;
    if (this.#workloads.size >= REPORT_LIMITS.workloads && name !== OTHERS) return this.workload(OTHERS, '');
    const workload = new Workload(name, method);
    this.#workloads.set(key, workload);
    return workload;
  }

  started(workload: Workload, sentAtMs: number, atMs: number): void {
    workload.toHandlerMs.push(atMs - sentAtMs);
    (this.#byPeriod[Math.floor(sentAtMs / this.periodMs)] ??= []).push(atMs - sentAtMs);
  }

  latencies(): (Spread | null)[] {
    return Array.from(this.#byPeriod, (latenciesMs: number[] | undefined) => spreadOf(latenciesMs ?? []) ?? null);
  }

  workloads(): WorkloadFigures[] {
    return [...this.#workloads.values()].map(({ name, method, sent, failed, toHandlerMs, toAnswerMs }) => ({
      name,
      method,
      sent,
      ran: toHandlerMs.length,
      failed,
      toHandler: spreadOf(toHandlerMs) ?? null,
      toAnswer: spreadOf(toAnswerMs) ?? null,
    }));
  }
}
