// Gives some schedules further devices that offer a slow mediator many times what it takes, and judges how they fare.
import type { CallOptions, WriteOptions } from '../../device/api/call-options.js';
import type { Device } from '../../device/api/device.js';
import type { Call } from '../../device/core/handlers.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { PRIORITIES } from '../../shared/base/pipe.js';
import { defineInterface } from '../../shared/protocol/interface.js';
import { wire } from '../../shared/protocol/values/wire.js';
import { Dice } from './dice.js';
import type { Hosts } from './hosts.js';
import { type Fault, type FloodPlan, LONG_MS, type OverloadPlan, type Schedule } from './schedule.js';

/** These can lose what a mediator has stored, or end its leases. */
const LOSSY_FAULTS: readonly Fault['kind'][] = ['wipe', 'restore', 'disk', 'reboot with the date', 'step clock'];
const STEP_MS = 50;
/** The floods together offer this many times the mediator's rate. */
const TIMES_THE_RATE = 4;
const REQUEST_TIMEOUT_MS = 5_000;
/** For a round trip, and the turns of a few others. */
const QUIET_CALL_MS = 600;

const drop = { flood: wire.long, n: wire.long };
type Drop = { flood: number; n: number };
type Handler = (args: Drop, call: Call) => void;
const Sink = defineInterface<
  { ask(args: Drop, options: CallOptions): Promise<void>; tell(args: Drop, options: WriteOptions): Promise<void> },
  { ask: Handler; tell: Handler }
>('sweep.Sink', { ask: { kind: 'reqres', in: drop }, tell: { kind: 'oneway', in: drop } });

export function withOverload(schedule: Schedule): Schedule {
  const dice = new Dice(schedule.seed, 'overload');
  const { domains, limits, strict, faults, calmAtMs } = schedule;
  const isQuietSpell = faults.every(({ kind }) => kind === 'rebind');
  if (limits.mailboxTuples !== undefined || strict !== undefined || isQuietSpell || !dice.chance(0.05)) return schedule;
  const domain = dice.pick(domains);
  const overload: OverloadPlan = {
    domain,
    sinkDomain: dice.chance(0.7) ? domain : dice.pick(domains),
    atMs: dice.between(0, Math.min(calmAtMs, 4_000)),
    forMs: dice.between(1_000, 2_000),
    floods: Array.from({ length: dice.between(1, 3) }, () => ({
      style: dice.pick(['reqres', 'oneway', 'publish'] as const),
      priority: dice.chance(0.7) ? 'normal' : dice.pick(PRIORITIES),
    })),
  };
  // One mediator passes on no more than another takes, so it needs floods from several to overload one through its links.
  const converging = new Dice(schedule.seed, 'converging floods').chance(0.4) && {
    floods: [...overload.floods, ...overload.floods].map((flood, index) => ({
      ...flood,
      from: domains[index % domains.length],
    })),
  };
  const cramped = dice.chance(0.4) && { memoryBytes: dice.between(20_000, 60_000) };
  return {
    ...schedule,
    overload: { ...overload, ...converging },
    limits: { ...limits, tuplesPerSecond: dice.between(100, 200), ...cramped },
    faults: dice.chance(0.3) ? [] : faults,
    calmAtMs: Math.max(calmAtMs, overload.atMs + overload.forMs + 1),
  };
}

interface Flood extends FloodPlan {
  readonly name: string;
  readonly started: Set<number>;
  /** Those that must run, since their sender was told that they are safe or done. */
  readonly owed: Set<number>;
  readonly neverRan: Set<number>;
  made: number;
  open: number;
  highestStarted: number;
}

export class Overload {
  readonly #hosts: Hosts;
  readonly #plan: OverloadPlan;
  readonly #floods: Flood[];
  readonly #sinkAddress: string;
  readonly #devices = new Map<string, Device>();
  #lostConnections = 0;
  #slowestQuietCallMs = 0;

  constructor(hosts: Hosts, plan: OverloadPlan) {
    this.#hosts = hosts;
    this.#plan = plan;
    this.#sinkAddress = `sink@${plan.sinkDomain}/sink`;
    this.#floods = plan.floods.map((flood, index) => ({
      ...flood,
      name: `flood${index}@${flood.from ?? plan.domain}`,
      started: new Set(),
      owed: new Set(),
      neverRan: new Set(),
      made: 0,
      open: 0,
      highestStarted: -1,
    }));
  }

  async connect(): Promise<void> {
    const { domain, sinkDomain } = this.#plan;
    const [sink, quiet] = await Promise.all(
      [`sink@${sinkDomain}`, `quiet@${domain}`, ...this.#floods.map(({ name }) => name)].map((id) => this.#connect(id)),
    );
    const handle: Handler = (args, call) => this.#started(args, call);
    await Promise.all([
      sink?.serve(Sink, 'sink', { ask: handle, tell: handle }),
      sink?.subscribe('flood >= 0', ({ attributes: { flood, n } }, call) =>
        handle({ flood: Number(flood), n: Number(n) }, call),
      ),
      quiet?.serve(Sink, 'sink', { ask: () => {}, tell: () => {} }),
    ]);
  }

  /** At the schedule's time 0. */
  begin(): void {
    const { fleet, history } = this.#hosts;
    const { atMs, forMs } = this.#plan;
    const rate = history.schedule.limits.tuplesPerSecond ?? 0;
    const perStep = Math.ceil((TIMES_THE_RATE * rate * STEP_MS) / 1_000 / this.#floods.length);
    fleet.timeline.after(atMs, () => history.tell(this.#plan.domain, `is flooded for ${forMs} ms`));
    for (let stepAtMs = atMs; stepAtMs < atMs + forMs; stepAtMs += STEP_MS) {
      fleet.timeline.after(stepAtMs, () => {
        for (const index of this.#floods.keys()) for (let left = perStep; left > 0; left--) this.#make(index);
      });
    }
    fleet.timeline.after(atMs + forMs, () => void this.#callQuietly());
  }

  /** Among them is all that overload leaves behind: when the load ends, so does the trouble. */
  debts(): string[] {
    const { history, mediators } = this.#hosts;
    const mayLose = history.faults.some(({ kind }) => LOSSY_FAULTS.includes(kind));
    const floods = this.#floods.flatMap(({ name, open, owed, started }) => {
      if (open > 0) return `${open} calls of ${name} have no outcome`;
      const missing = mayLose ? [] : [...owed].filter((n) => !started.has(n));
      return missing.length > 0 ? `${missing.length} calls of ${name} never ran, the first being ${missing[0]}` : [];
    });
    const behind = [...mediators].flatMap(([domain, mediator]) => {
      const { arrivalsWaiting = 0, sendersPaced = 0 } = mediator.counters();
      return arrivalsWaiting + sendersPaced > 0 ? `${domain} is still behind, or slows a sender down` : [];
    });
    return [...floods, ...behind];
  }

  judge(): void {
    const { history } = this.#hosts;
    for (const { name, neverRan, started } of this.#floods) {
      const ran = [...neverRan].find((n) => started.has(n));
      if (ran !== undefined) history.breach('wrong mayHaveRun', `call ${ran} of ${name} ran though it was refused`);
    }
    if (history.faults.length > 0) return;
    if (this.#lostConnections > 0) history.breach('no recovery', 'overload alone cost a device its connection');
    if (this.#slowestQuietCallMs > QUIET_CALL_MS)
      history.breach('stalled locally', `a quiet device's call took ${this.#slowestQuietCallMs} ms beside a flood`);
  }

  async #connect(id: string): Promise<Device> {
    const { fleet } = this.#hosts;
    const mediators = [fleet.addressOf(id.slice(id.indexOf('@') + 1))];
    const device = await fleet.startDevice({ id, mediators, wait: false });
    this.#devices.set(id, device);
    device.on('status', ({ state }) => (this.#lostConnections += Number(state === 'offline')));
    return device;
  }

  #make(index: number): void {
    const flood = this.#floods[index];
    const device = flood && this.#devices.get(flood.name);
    if (flood === undefined || device === undefined) return;
    const { style, priority } = flood;
    const args = { flood: index, n: flood.made++ };
    const stub = device.stub(Sink, this.#sinkAddress);
    const making =
      style === 'reqres'
        ? stub.ask(args, { priority, timeout: REQUEST_TIMEOUT_MS })
        : style === 'oneway'
          ? stub.tell(args, { priority, lease: LONG_MS })
          : device.publish(args, { priority, lease: LONG_MS });
    flood.open++;
    making
      .then(
        () => flood.owed.add(args.n),
        (error: unknown) => error instanceof EsperantoError && !error.mayHaveRun && flood.neverRan.add(args.n),
      )
      .finally(() => flood.open--)
      .catch(() => {});
  }

  async #callQuietly(): Promise<void> {
    const { history } = this.#hosts;
    const id = `quiet@${this.#plan.domain}`;
    const beganAtMs = history.now();
    this.#slowestQuietCallMs = Infinity;
    const asking = this.#devices.get(id)?.stub(Sink, `${id}/sink`).ask({ flood: -1, n: 0 }, { timeout: LONG_MS });
    await asking?.then(
      () => (this.#slowestQuietCallMs = history.now() - beganAtMs),
      () => {},
    );
  }

  #started({ flood: index, n }: Drop, { late }: Call & { readonly late?: boolean }): void {
    const { history } = this.#hosts;
    const flood = this.#floods[index];
    if (flood === undefined) return;
    if (flood.started.has(n)) history.breach('repeated', `call ${n} of ${flood.name} started twice`);
    else if (n < flood.highestStarted && (late !== true || history.faults.length === 0))
      history.breach('out of order', `call ${n} of ${flood.name} started after call ${flood.highestStarted}`);
    flood.started.add(n);
    flood.highestStarted = Math.max(flood.highestStarted, n);
  }
}
