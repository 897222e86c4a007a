import { Worker } from 'node:worker_threads';
import type { Clock, Timer } from '../../shared/base/clock.js';
import { messageOf } from '../../shared/base/errors.js';
import type { Logger } from '../../shared/base/log.js';
import { type Evaluator, type Finding, type Job, perform, SLICE_NS } from '../services/matching/evaluator.js';

/** More than one, whatever the cores, so that a short job need not wait for a long one. */
const MOST_THREADS = 4;
const IDLE_MS = 30_000;

interface Task {
  readonly job: Job;
  resolve(finding: Finding): void;
}

interface Thread {
  readonly worker: Worker;
  task?: Task | undefined;
  idleTimer?: Timer;
}

/** Runs costly matching on threads, which start when there is some and end when there has been none for a while. */
export class EvaluatorThreads implements Evaluator {
  readonly sliceNs = SLICE_NS;
  readonly #clock: Clock;
  readonly #log: Logger;
  readonly #threads = new Set<Thread>();
  readonly #waiting: Task[] = [];
  #isClosed = false;

  constructor(clock: Clock, log: Logger) {
    this.#clock = clock;
    this.#log = log;
  }

  run(job: Job): Promise<Finding> {
    return new Promise((resolve) => {
      this.#waiting.push({ job, resolve });
      this.#startNext();
    });
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all([...this.#threads].map((thread) => this.#end(thread)));
  }

  #startNext(): void {
    const [task] = this.#waiting;
    if (task === undefined || this.#isClosed) return;
    const thread = [...this.#threads].find((one) => one.task === undefined) ?? this.#startThread();
    if (thread === undefined) return;
    thread.idleTimer?.cancel();
    thread.task = this.#waiting.shift();
    // A view would take along the whole batch that it came in.
    const bytes = new Uint8Array(task.job.bytes);
    thread.worker.postMessage({ ...task.job, bytes }, [bytes.buffer]);
  }

  #startThread(): Thread | undefined {
    if (this.#threads.size >= MOST_THREADS) return undefined;
    // The host program's flags, such as --input-type or --import, are not meant for this thread.
    const thread: Thread = { worker: new Worker(new URL('evaluator-worker.js', import.meta.url), { execArgv: [] }) };
    this.#threads.add(thread);
    thread.worker.on('message', (finding: Finding) => {
      if (!this.#threads.has(thread)) return;
      thread.task?.resolve(finding);
      thread.task = undefined;
      thread.idleTimer = this.#clock.after(IDLE_MS, () => void this.#end(thread));
      this.#startNext();
    });
    thread.worker.on('error', (error) => {
      if (!this.#threads.has(thread)) return;
      void this.#end(thread);
      this.#log.error({ cause: messageOf(error) }, "A matching thread failed, so its job holds up the mediator's own.");
      thread.task?.resolve(perform(thread.task.job));
      this.#startNext();
    });
    return thread;
  }

  #end(thread: Thread): Promise<unknown> {
    this.#threads.delete(thread);
    thread.idleTimer?.cancel();
    return thread.worker.terminate();
  }
}
