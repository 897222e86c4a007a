import { type Clock, Deadlines, type Scheduled } from '../../shared/base/clock.js';

/** As long as a device lets its own handlers stall before it starts more. */
const STALLED_MS = 250;

/** The calls in which programs wait for another handler. One that lasts may be part of a circle of waiting handlers. */
export class OwnCalls {
  /** Each hears when a call that is lasting was made. */
  readonly watchers = new Set<(madeAtMs: number) => void>();
  readonly #clock: Clock;
  readonly #open: Deadlines<Scheduled & { readonly madeAtMs: number }>;

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#open = new Deadlines(clock, ({ madeAtMs }) => {
      for (const watcher of this.watchers) watcher(madeAtMs);
    });
  }

  async during<Result>(outcome: Result | Promise<Result>): Promise<Result> {
    const call = { madeAtMs: this.#clock.now(), dueAtMs: 0, heapIndex: -1 };
    this.#open.set(call, call.madeAtMs + STALLED_MS);
    try {
      return await outcome;
    } finally {
      this.#open.delete(call);
    }
  }
}
