import type { EsperantoError } from '../../platform/errors.js';
import type { Delivery } from '../../tuple/intake.js';
import type { Context } from '../context.js';
import { type Call, RunningCall } from './call.js';
import type { Inbox } from './inbox.js';

/** Runs one handler. It never throws or rejects, and returns a promise only if the handler did. */
export type Job = (delivery: Delivery, call: Call) => Promise<void> | undefined;

/** The handlers that are running anywhere on one device. */
export class Workshop {
  readonly running = new Set<Pick<RunningCall, 'abort'>>();
  /** While the device is closing, nothing new starts. What has not started is left for the next process. */
  isStopped = false;
  /** Called whenever the last running handler ends. */
  onIdle: (() => void) | undefined;

  constructor(
    readonly context: Context,
    readonly inbox: Inbox,
  ) {}

  /** Counts work that no runner started among the running handlers. */
  async track(work: (signal: AbortSignal) => Promise<void>): Promise<void> {
    const job = new AbortController();
    this.running.add(job);
    try {
      await work(job.signal);
    } finally {
      this.ended(job);
    }
  }

  ended(job: Pick<RunningCall, 'abort'>): void {
    this.running.delete(job);
    if (this.running.size === 0) this.onIdle?.();
  }

  abortAll(reason: EsperantoError): void {
    this.isStopped = true;
    for (const call of [...this.running]) call.abort(reason);
  }
}

/** Starts handlers in the order in which their tuples were admitted, and lets up to `concurrency` run side by side. */
export class Runner {
  readonly #workshop: Workshop;
  readonly #concurrency: number;
  #queue: [Delivery, Job, degree: number][] = [];
  #nextInQueue = 0;
  #runningCount = 0;
  #isStarting = false;

  constructor(workshop: Workshop, concurrency: number) {
    this.#workshop = workshop;
    this.#concurrency = concurrency;
  }

  push(delivery: Delivery, job: Job, degree = 1): void {
    if (this.#isStarting || this.#nextInQueue < this.#queue.length || !this.#hasRoom)
      this.#queue.push([delivery, job, degree]);
    else {
      this.#isStarting = true;
      this.#recordAndStart(delivery, job, degree);
      this.#isStarting = false;
    }
    this.#startNext();
  }

  /** Gives back the deliveries that have not started. */
  stop(): Delivery[] {
    return this.#queue.splice(this.#nextInQueue).map(([delivery]) => delivery);
  }

  get #hasRoom(): boolean {
    return this.#runningCount < this.#concurrency && !this.#workshop.isStopped;
  }

  #startNext(): void {
    // A handler that causes a delivery must not have it start inside itself.
    if (this.#isStarting || this.#queue.length === 0) return;
    this.#isStarting = true;
    while (this.#hasRoom) {
      const next = this.#queue[this.#nextInQueue];
      if (next === undefined) break;
      this.#nextInQueue++;
      this.#recordAndStart(...next);
    }
    if (2 * this.#nextInQueue >= this.#queue.length) {
      this.#queue = this.#queue.slice(this.#nextInQueue);
      this.#nextInQueue = 0;
    }
    this.#isStarting = false;
  }

  /** With a state file, the start is on record before it happens, which is what makes `redelivered` exact. */
  #recordAndStart(delivery: Delivery, job: Job, degree: number): void {
    const { state } = this.#workshop.context;
    if (state === undefined) return this.#start(delivery, job, degree);
    this.#runningCount++;
    state.started.raise(delivery.tuple.route.streamKey, delivery.tuple.seq, delivery.expiresAtMs);
    state.journal.afterCommit(() => {
      this.#runningCount--;
      if (!this.#workshop.isStopped) this.#start(delivery, job, degree);
      this.#startNext();
    });
  }

  #start(delivery: Delivery, job: Job, degree: number): void {
    const { context, inbox, running } = this.#workshop;
    if (delivery.withdrawn) return inbox.finish(delivery, 'done');
    if (delivery.expiresAtMs <= context.clock.now()) return inbox.finish(delivery, 'expired');
    const call = new RunningCall(delivery, inbox, context.clock, degree);
    const pending = job(delivery, call);
    if (pending === undefined) {
      call.end();
      return inbox.finish(delivery, 'done');
    }
    this.#runningCount++;
    running.add(call);
    void pending.then(() => {
      this.#runningCount--;
      call.end();
      inbox.finish(delivery, 'done');
      this.#startNext();
      this.#workshop.ended(call);
    });
  }
}

/** Calls a handler, which may or may not be async, and passes on how it ended. */
export function invoke(
  handler: () => unknown,
  returned: (result: unknown) => void,
  threw: (error: unknown) => void,
): Promise<void> | undefined {
  let result: unknown;
  try {
    result = handler();
    if (isThenable(result)) return Promise.resolve(result).then(returned, threw);
  } catch (error) {
    return void threw(error);
  }
  return void returned(result);
}

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof value === 'object' && value !== null && 'then' in value && typeof value.then === 'function';
}
