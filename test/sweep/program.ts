// Some devices are agents. Their peers and listeners run in a program that dies by itself, and whose threads start the
// calls that they are sent in any order.
import type { Call } from '../../device/core/handlers.js';
import { type Attempt, Offer, type Program } from '../../tools/agent/offers.js';
import type { VirtualProcess } from '../../tools/sim/virtual/process.js';
import { Dice } from './dice.js';
import type { DevicePlan, Fault, Schedule } from './schedule.js';

/** The agent's least pause before it connects again. */
const RECONNECTING_MS = 50;

export function withPrograms(schedule: Schedule): Schedule {
  const dice = new Dice(schedule.seed, 'programs');
  const isQuietSpell = schedule.faults.every(({ kind }) => kind === 'rebind');
  if (isQuietSpell || !dice.chance(0.2)) return schedule;
  const faults: Fault[] = [...schedule.faults];
  const devices = schedule.devices.map((device): DevicePlan => {
    if (schedule.haven.includes(device.id) || dice.chance(0.3)) return device;
    const moments = schedule.calls.filter(({ to, atMs }) => [device.id, ''].includes(to) && atMs < schedule.calmAtMs);
    for (let left = moments.length === 0 ? 0 : dice.between(1, 4); left > 0; left--) {
      const atMs = dice.pick(moments).atMs + dice.scale(1, 200);
      faults.push({ kind: 'program dies', host: device.id, atMs, forMs: dice.scale(1, 2_000) });
    }
    return { ...device, program: dice.chance(0.7) ? 'threaded' : 'pipelined' };
  });
  const calmAtMs = Math.max(schedule.calmAtMs, ...faults.map(({ atMs, forMs }) => atMs + forMs + 1));
  return { ...schedule, devices, calmAtMs, faults: faults.sort((a, b) => a.atMs - b.atMs) };
}

/** Where a handler runs. */
export interface Thread {
  /** Counts the processes of the program. */
  readonly run: number;
  after(delayMs: number, action: () => void): void;
}

/** The program behind one peer or listener. */
export class VirtualProgram implements Program {
  readonly concurrency: number;
  readonly pipelined: boolean;
  readonly #process: VirtualProcess;
  readonly #dice: Dice;
  readonly #onOverload: (count: number) => void;
  readonly #open = new Map<Offer, { hasStarted: boolean; end(attempt: Attempt<never>): void }>();
  #ready: (() => void) | undefined;
  #outages = 0;
  #run = 0;

  constructor(plan: DevicePlan, process: VirtualProcess, dice: Dice, onOverload: (count: number) => void) {
    this.concurrency = plan.concurrency;
    this.pipelined = plan.program === 'pipelined';
    this.#process = process;
    this.#dice = dice;
    this.#onOverload = onOverload;
  }

  get isReady(): boolean {
    return this.#outages === 0;
  }

  summon(ready: () => void): void {
    this.#ready = ready;
  }

  die(forMs: number): void {
    this.#outages++;
    this.#run++;
    // Sockets report the loss of their calls in no order that could be relied on.
    const lost = [...this.#open.values()].reverse();
    for (const { hasStarted, end } of lost) end({ kind: 'lost', mayHaveStarted: hasStarted || this.#dice.chance(0.5) });
    this.#process.after(RECONNECTING_MS + forMs, () => {
      if (--this.#outages === 0) this.#ready?.();
    });
  }

  /** Takes a call from the agent. */
  handle<Result>(call: Call, handler: (thread: Thread) => Result | Promise<Result>): Promise<Result> {
    const [offer, run] = [Offer.of(call), this.#run];
    const after: Thread['after'] = (delayMs, action) =>
      this.#process.after(delayMs, () => this.#run === run && action());
    return offer.follow<Result>((end) => {
      const open = { hasStarted: false, end };
      this.#open.set(offer, open);
      const rivals = [...this.#open.keys()].filter(
        ({ priority }) => (priority === 'urgent') === (call.priority === 'urgent'),
      );
      if (rivals.length > this.concurrency) this.#onOverload(rivals.length);
      offer.signal.addEventListener('abort', () => {
        this.#open.delete(offer);
        end({ kind: 'answered', result: () => Promise.reject(offer.signal.reason) as Result });
      });
      const lagMs = this.pipelined ? 5 : this.#dice.scale(1, 40);
      after(lagMs, async () => {
        if (offer.signal.aborted) return;
        open.hasStarted = true;
        const outcome = new Promise<Result>((resolve) => resolve(handler({ run, after })));
        if (this.#dice.chance(0.5)) offer.started();
        await outcome.catch(() => {});
        this.#open.delete(offer);
        end({ kind: 'answered', result: () => outcome as Result });
      });
    });
  }
}
