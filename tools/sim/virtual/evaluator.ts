import {
  type Evaluator,
  type Finding,
  type Job,
  perform,
  SLICE_NS,
} from '../../../mediator/services/matching/evaluator.js';
import type { VirtualProcess } from './process.js';

export interface EvaluatorTerms {
  readonly sliceNs: number;
  /** A job takes from one to two times this. */
  readonly jobMs: number;
}

/** Stands in for a mediator's matching threads. */
export class VirtualEvaluator implements Evaluator {
  readonly sliceNs: number;
  readonly #process: VirtualProcess;
  readonly #jobMs: number;
  #isClosed = false;

  constructor(process: VirtualProcess, { sliceNs, jobMs }: EvaluatorTerms = { sliceNs: SLICE_NS, jobMs: 5 }) {
    this.sliceNs = sliceNs;
    this.#process = process;
    this.#jobMs = jobMs;
  }

  run(job: Job): Promise<Finding> {
    const process = this.#process;
    return new Promise((resolve) => {
      process.after(this.#jobMs * (1 + process.random.fraction()), () => this.#isClosed || resolve(perform(job)));
    });
  }

  close(): void {
    this.#isClosed = true;
  }
}
