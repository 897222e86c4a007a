import type { Clock, Timer } from '../../../shared/base/clock.js';
import type { Random } from '../../../shared/base/random.js';
import type { ScheduledEvent } from './event-heap.js';
import type { Timeline } from './timeline.js';

/** How a host's disk treats writes. */
export interface Drive {
  readonly isFull: boolean;
  readonly isFailing: boolean;
  /** Added to each write. */
  readonly delayMs: number;
}

export const SOUND_DRIVE: Drive = { isFull: false, isFailing: false, delayMs: 0 };

/** A simulated machine. It outlives the processes that run on it. */
export interface Host {
  /** A domain's name or a device's id. */
  readonly name: string;
  ip: string;
  /** Its wall clock, less the virtual time. */
  wallOriginMs: number;
  drive: Drive;
  /** Unless 0, timers ring only at multiples of this. */
  timerPeriodMs: number;
}

export type Death = 'crash' | 'power cut';

const LATEST_MONOTONIC_ORIGIN_MS = 1_000_000;

/** One object and no closure, since a run makes millions. */
class ProcessTimer implements ScheduledEvent, Timer {
  constructor(
    readonly process: VirtualProcess,
    /** Undefined once it is cancelled. */
    public callback: (() => void) | undefined,
    public mayBeThrottled: boolean,
  ) {}

  get isCancelled(): boolean {
    return this.callback === undefined;
  }

  run(): void {
    this.process.ring(this);
  }

  cancel(): void {
    this.callback = undefined;
  }
}

/** One run of a program on a host, with a clock and randomness of its own. */
export class VirtualProcess {
  readonly host: Host;
  readonly random: Random;
  readonly clock: Clock;
  readonly #timeline: Timeline;
  readonly #cleanups = new Set<(death: Death) => void>();
  /** What came due, and what arrived, while it was suspended. */
  readonly #held: Record<'timers' | 'input', (() => void)[]> = { timers: [], input: [] };
  #state: 'running' | 'suspended' | 'catching up' | 'dead' = 'running';
  #nextHeld: Timer | undefined;

  constructor(timeline: Timeline, host: Host, random: Random) {
    this.#timeline = timeline;
    this.host = host;
    this.random = random;
    const originMs = Math.floor(random.fraction() * LATEST_MONOTONIC_ORIGIN_MS);
    this.clock = {
      now: () => originMs + timeline.nowMs,
      wall: () => host.wallOriginMs + Math.floor(timeline.nowMs),
      // As coarse as Node's timers, so that code cannot come to rely on better.
      after: (delayMs, callback) => this.#timer(delayMs > 1 ? Math.ceil(delayMs) : 1, callback, true),
      soon: (callback) => void this.after(0, callback),
    };
  }

  get alive(): boolean {
    return this.#state !== 'dead';
  }

  /** How much input waits for it to wake. */
  get heldInput(): number {
    return this.#held.input.length;
  }

  /** Calls back after exactly `delayMs`, or on waking if that is later, unless the process has died. */
  after(delayMs: number, callback: () => void): Timer {
    return this.#timer(delayMs, callback, false);
  }

  /** Hands over what has arrived: now, or in its turn after waking. */
  input(handle: () => void): void {
    if (this.#state === 'running') handle();
    else if (this.alive) this.#held.input.push(handle);
  }

  suspend(): void {
    if (this.alive) this.#state = 'suspended';
    this.#nextHeld?.cancel();
  }

  resume(): void {
    if (this.#state !== 'suspended') return;
    this.#state = 'catching up';
    const { timers, input } = this.#held;
    // Which comes first depends on where in its loop a process was stopped.
    const [first, second] = this.random.fraction() < 0.5 ? [timers, input] : [input, timers];
    const step = (): void => {
      const next = first.shift() ?? second.shift();
      if (next === undefined) this.#state = 'running';
      else this.#nextHeld = this.#timeline.after(0, step);
      next?.();
    };
    this.#nextHeld = this.#timeline.after(0, step);
  }

  /** Registers what the system would do when the process dies. Returns how to take that back, if it is still to do. */
  onDeath(cleanup: (death: Death) => void): () => boolean {
    this.#cleanups.add(cleanup);
    return () => this.#cleanups.delete(cleanup);
  }

  kill(death: Death): void {
    this.#state = 'dead';
    this.#nextHeld?.cancel();
    for (const cleanup of this.#cleanups) cleanup(death);
    this.#cleanups.clear();
  }

  ring(timer: ProcessTimer): void {
    const periodMs = timer.mayBeThrottled ? this.host.timerPeriodMs : 0;
    if (periodMs !== 0) {
      timer.mayBeThrottled = false;
      this.#timeline.schedule(periodMs - (this.#timeline.nowMs % periodMs), timer);
    } else if (this.#state === 'running') timer.callback?.();
    else if (this.alive) this.#held.timers.push(() => timer.callback?.());
  }

  #timer(delayMs: number, callback: () => void, mayBeThrottled: boolean): Timer {
    const timer = new ProcessTimer(this, callback, mayBeThrottled);
    this.#timeline.schedule(delayMs, timer);
    return timer;
  }
}
