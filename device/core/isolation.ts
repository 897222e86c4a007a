import { Alarm, type Clock } from '../../shared/base/clock.js';

/** How a piece of work runs, or that it does not. */
export type Company = 'alone' | 'together' | 'over';

/** Work that a process has died in, or may have. */
export interface Suspect {
  readonly deaths: number;
  readonly maxAttempts: number;
  /** Tells whoever outlives this process how the work is to run. Returns nothing if that is on record already. */
  record(company: Company): Promise<void> | undefined;
}

/** Any crash takes some work with it. What was there for this many may be the cause. */
const ALONE_AFTER_DEATHS = 2;
/** How long other work waits for a handler, so that the two do not run side by side. It grows with each death. */
const PATIENCE_MS = { first: 1_000, factor: 4, longest: 256_000 } as const;

const mustRunAlone = ({ deaths, maxAttempts }: Suspect): boolean =>
  deaths > 0 && deaths >= Math.min(ALONE_AFTER_DEATHS, maxAttempts - 1);

/**
 * Starts the work of a whole device in order, and a suspect while nothing else runs, so that a death can be laid at one
 * door. No wait is endless, since a handler may itself be waiting for what is held up here.
 */
export class Isolation {
  /** False until the first suspect. Work need not come here before that. */
  isEngaged = false;
  readonly #clock: Clock;
  readonly #running: ReadonlySet<unknown>;
  readonly #alarm: Alarm;
  readonly #queue: (readonly [Suspect | undefined, start: () => void])[] = [];
  /** Work without a handler, such as a claim, with the time at which it is over at the latest. */
  readonly #held = new Map<string, number>();
  #lone: Suspect | undefined;
  #lastStartAtMs = 0;
  #state: 'idle' | 'advancing' | 'recording' | 'closed' = 'idle';

  constructor(clock: Clock, running: ReadonlySet<unknown>) {
    this.#clock = clock;
    this.#running = running;
    this.#alarm = new Alarm(clock, () => this.advance());
  }

  /** By the time that `start` returns, the work must be running, held or over. */
  enter(suspect: Suspect | undefined, start: () => void): void {
    if (this.#state === 'closed') return start();
    this.isEngaged ||= suspect !== undefined;
    this.#queue.push([suspect, start]);
    this.advance();
  }

  /** Counts the work as running for so long from now. */
  hold(name: string, forMs: number): void {
    this.#held.delete(name);
    this.#held.set(name, this.#clock.now() + forMs);
    this.#forgetLapsed();
    this.advance();
  }

  /** Some work has ended. */
  advance(): void {
    if (this.#state !== 'idle') return;
    this.#state = 'advancing';
    while (this.#startFirst());
    if (this.#state === 'advancing') this.#state = 'idle';
  }

  /** Whatever waits is let through, and finds the device closing. */
  close(): void {
    this.#state = 'closed';
    this.#alarm.cancel();
    for (const [, start] of this.#queue.splice(0)) start();
  }

  #forgetLapsed(): void {
    for (const [name, untilMs] of this.#held) {
      if (untilMs > this.#clock.now()) return;
      this.#held.delete(name);
    }
  }

  #startFirst(): boolean {
    this.#forgetLapsed();
    const isBusy = this.#running.size + this.#held.size > 0;
    const [suspect, start] = this.#queue[0] ?? [];
    if (start === undefined) return false;
    const lone = this.#lone;
    if (!isBusy && lone !== undefined) {
      this.#lone = undefined;
      // The news of its end may not have left yet, and what starts now may kill before it has.
      return !this.#awaits(lone.record('over'));
    }
    let isAlone = suspect !== undefined && mustRunAlone(suspect);
    if (isBusy && (isAlone || lone !== undefined)) {
      const { first, factor, longest } = PATIENCE_MS;
      const deaths = Math.max(suspect?.deaths ?? 0, lone?.deaths ?? 0, ALONE_AFTER_DEATHS);
      const patienceMs = Math.min(first * factor ** (deaths - ALONE_AFTER_DEATHS), longest);
      if (this.#clock.now() < this.#lastStartAtMs + patienceMs) {
        this.#alarm.ringBy(this.#lastStartAtMs + patienceMs);
        return false;
      }
      // A handler that has outlasted the longest wait is taken to be harmless. It might otherwise shield a suspect for ever.
      isAlone &&= patienceMs === longest;
      this.#lone = undefined;
      if (this.#awaits(lone?.record('together'))) return false;
    }
    if (this.#awaits(suspect?.record(isAlone ? 'alone' : 'together'))) return false;
    this.#queue.shift();
    this.#lone = isAlone ? suspect : undefined;
    this.#lastStartAtMs = this.#clock.now();
    start();
    return true;
  }

  #awaits(recorded: Promise<void> | undefined): boolean {
    if (recorded === undefined) return false;
    this.#state = 'recording';
    void recorded.then(() => {
      if (this.#state === 'recording') this.#state = 'idle';
      this.advance();
    });
    return true;
  }
}
