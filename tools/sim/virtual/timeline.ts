import { nextTick } from 'node:process';
import { setImmediate } from 'node:timers';
import type { Timer } from '../../../shared/base/clock.js';
import { formatDuration } from '../../../shared/base/duration.js';
import { EsperantoError } from '../../../shared/base/errors.js';
import { EventHeap, type ScheduledEvent } from './event-heap.js';

/** Times are multiples of this binary fraction, so that adding a clock's origin and taking it off again is exact. */
const TICKS_PER_MS = 1024;
/** The real event loop gets a turn this often, so that signals and a test runner's timeouts still work. */
const EVENTS_PER_TURN = 8_192;
/** More events than this in one instant are a loop that never waits. */
const MOST_EVENTS_PER_INSTANT = 10_000_000;
/** Events that have run are let go of in lots of this many. */
const DUE_KEPT = 256;
const NEAR_MS = 100;

const settled = Promise.resolve();

class Callback implements ScheduledEvent, Timer {
  isCancelled = false;

  constructor(readonly run: () => void) {}

  cancel(): void {
    this.isCancelled = true;
  }
}

/** Virtual time. It moves only while somebody waits for it, and only once every promise reaction has run. */
export class Timeline {
  /** Most events are packets, which are soon due. Sorted apart from a fleet's many long timers, they find their places sooner. */
  readonly #near = new EventHeap();
  readonly #far = new EventHeap();
  /** Those that were added for this very instant, which are a third of all and need no sorting. */
  #due: ScheduledEvent[] = [];
  #nextDue = 0;
  /** How to fail each wait that is keeping time moving. */
  readonly #waits = new Set<(cause: unknown) => void>();
  readonly #afterStep: (() => void) | undefined;
  #nowMs = 0;
  #events = 0;
  #eventsThisInstant = 0;
  #moving = false;
  /** How many pieces of work outside the world time stands still for. */
  #holds = 0;
  #isHeldUp = false;
  #stopped: { readonly cause: unknown } | undefined;

  /** `afterStep` runs once a step and all its promise reactions have. If it throws, time stops. */
  constructor(afterStep?: () => void) {
    this.#afterStep = afterStep;
  }

  get nowMs(): number {
    return this.#nowMs;
  }

  after(delayMs: number, run: () => void): Timer {
    const event = new Callback(run);
    this.schedule(delayMs, event);
    return event;
  }

  schedule(delayMs: number, event: ScheduledEvent): void {
    if (!(delayMs > 0)) return void this.#due.push(event);
    const roundedMs = Math.ceil(delayMs * TICKS_PER_MS) / TICKS_PER_MS;
    (roundedMs < NEAR_MS ? this.#near : this.#far).add(this.#nowMs + roundedMs, event);
  }

  advance(durationMs: number): Promise<void> {
    // The second hop lets whatever else is due at the last instant go first.
    return this.run(new Promise((resolve) => this.after(durationMs, () => this.after(0, resolve))), durationMs + 1);
  }

  /** Moves time until `promise` settles, for at most `limitMs`. */
  run<T>(promise: PromiseLike<T>, limitMs: number): Promise<T> {
    return new Promise((resolve, reject) => {
      const finish = (): void => {
        limit.cancel();
        this.#waits.delete(fail);
      };
      const fail = (cause: unknown): void => {
        finish();
        reject(cause);
      };
      const limit = this.after(limitMs, () => fail(neverSettled(limitMs)));
      promise.then((value) => {
        finish();
        resolve(value);
      }, fail);
      const stopped = this.#stopped;
      // What needs no time, such as closing a closed device, may still succeed.
      if (stopped !== undefined) return void setImmediate(() => fail(stopped.cause));
      this.#waits.add(fail);
      if (this.#moving) return;
      this.#moving = true;
      void settled.then(this.#stepWhenDrained);
    });
  }

  /** No further step is taken until some work outside the world has ended, however that ends. */
  standStillFor(work: Promise<unknown>): void {
    const release = (): void => {
      if (--this.#holds > 0 || !this.#isHeldUp) return;
      this.#isHeldUp = false;
      this.#stepWhenDrained();
    };
    this.#holds++;
    work.then(release, release);
  }

  /** Ends time for good. Waits already begun never end, and later ones fail with `cause`. */
  abandon(cause: unknown): void {
    this.#waits.clear();
    this.stop(cause);
  }

  /** Ends time for good. Every wait, now or later, fails with `cause`. */
  stop(cause: unknown): void {
    this.#stopped ??= { cause };
    for (const fail of this.#waits) fail(cause);
  }

  // A tick queued from a microtask runs only when no microtask is left: far cheaper than a turn of the event loop.
  readonly #stepWhenDrained = (): void => {
    if (++this.#events % EVENTS_PER_TURN === 0) setImmediate(this.#step);
    else nextTick(this.#step);
  };

  readonly #step = (): void => {
    if (this.#holds > 0) return void (this.#isHeldUp = true);
    try {
      this.#afterStep?.();
    } catch (thrown) {
      this.stop(thrown);
    }
    const event = this.#waits.size > 0 ? this.#takeNext() : undefined;
    if (event === undefined) {
      this.#moving = false;
      return;
    }
    try {
      if (this.#eventsThisInstant++ > MOST_EVENTS_PER_INSTANT) {
        throw new EsperantoError('internal', `Virtual time is stuck at ${this.#nowMs} ms: some loop never waits.`);
      }
      event.run();
    } catch (thrown) {
      // In a real process this would have been an uncaught exception.
      this.stop(thrown);
    }
    void settled.then(this.#stepWhenDrained);
  };

  /** Moves time on to it. */
  #takeNext(): ScheduledEvent | undefined {
    for (;;) {
      // Of two that are due together, the far one was added earlier.
      const heap = this.#near.firstAtMs < this.#far.firstAtMs ? this.#near : this.#far;
      const { firstAtMs } = heap;
      const isDue = firstAtMs > this.#nowMs && this.#nextDue < this.#due.length;
      const event = isDue ? this.#due[this.#nextDue++] : heap.takeFirst();
      if (this.#nextDue >= Math.max(DUE_KEPT, this.#due.length / 2))
        [this.#due, this.#nextDue] = [this.#due.slice(this.#nextDue), 0];
      if (event?.isCancelled === true) continue;
      if (event !== undefined && !isDue && firstAtMs > this.#nowMs) {
        this.#nowMs = firstAtMs;
        this.#eventsThisInstant = 0;
      }
      return event;
    }
  }
}

function neverSettled(limitMs: number): EsperantoError {
  return new EsperantoError(
    'deadline_exceeded',
    `The promise has not settled after ${formatDuration(limitMs)} of virtual time. It may be waiting for a crashed ` +
      'device, or for something outside the world such as a file or a real timer, which world.hold(promise) waits for. ' +
      'If it needs longer, raise `limit`.',
    { mayHaveRun: true },
  );
}
