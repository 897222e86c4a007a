// Gives some schedules a service, whose members are some of their devices, and judges what becomes of its work.
import type { Device } from '../../device/api/device.js';
import type { Call } from '../../device/core/handlers.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { PRIORITIES } from '../../shared/base/pipe.js';
import { defineInterface } from '../../shared/protocol/interface.js';
import { wire } from '../../shared/protocol/values/wire.js';
import type { VirtualProcess } from '../../tools/sim/virtual/process.js';
import type { CallOptions, WriteOptions } from '../../device/api/call-options.js';
import { Dice } from './dice.js';
import { type History, type Life, show } from './history.js';
import { type Fault, type JobPlan, LONG_MS, type Schedule } from './schedule.js';

/** These can lose what a disk held, or end its leases. */
const LOSSY_FAULTS: readonly Fault['kind'][] = ['wipe', 'restore', 'disk', 'reboot with the date', 'step clock'];
/** These part no member from its dispatcher for long enough to lose it. */
const MILD_FAULTS: readonly Fault['kind'][] = ['move', 'rebind', 'step clock'];

type Work = (job: { job: number }, call: Call) => Promise<number>;

const job = { job: wire.long };
const Jobs = defineInterface<
  {
    ask(args: { job: number }, options: CallOptions): Promise<number>;
    tell(args: { job: number }, options: WriteOptions): Promise<void>;
  },
  { ask: Work; tell: Work }
>('sweep.Jobs', { ask: { kind: 'reqres', in: job, returns: wire.long }, tell: { kind: 'oneway', in: job } });

export function withService(schedule: Schedule): Schedule {
  const dice = new Dice(schedule.seed, 'service');
  const { haven, limits, devices, strict, faults, calmAtMs } = schedule;
  // Its tuples would take the room that the allowed refusals are reckoned from.
  const isCramped = [limits, ...devices.map((device) => device.limits)].some((given) => Object.keys(given).length > 0);
  if (haven.length > 0 || isCramped || strict !== undefined || faults.length === 0 || !dice.chance(0.4))
    return schedule;
  const ids = devices.map(({ id }) => id);
  const styles = dice.some<JobPlan['style']>(['reqres', 'oneway', 'publish'], 0.6);
  const affinities = dice.some<JobPlan['affinity']>(['sender', 'sender', 'none', 'a', 'b'], 0.5);
  const priorities = dice.chance(0.7) ? (['normal'] as const) : dice.some(PRIORITIES, 0.5);
  const jobs: JobPlan[] = [];
  for (let bursts = dice.between(2, 6); bursts > 0; bursts--) {
    const [from, fault] = [dice.pick(ids), dice.pick(faults)];
    let atMs = Math.max(0, fault.atMs + dice.pick([0, 0, fault.forMs]) + dice.pick([-1, -1, 1]) * dice.scale(1, 600));
    for (let left = dice.between(1, 6); left > 0 && atMs < calmAtMs; left--, atMs += dice.pick([0, 0, 5, 80])) {
      const [style, affinity, priority] = [dice.pick(styles), dice.pick(affinities), dice.pick(priorities)];
      const cancelAfterMs = dice.chance(0.05) ? dice.scale(1, 1_000) : undefined;
      jobs.push({ atMs, from, style, affinity, priority, workMs: dice.scale(1, 1_000), cancelAfterMs });
    }
  }
  const members = dice.some(ids, 0.65).map((id) => ({ id, concurrency: dice.pick([1, 2, 256]) }));
  const all = [...faults, ...(jobs.length === 0 ? [] : drawLosses(dice, schedule, members, jobs))];
  return {
    ...schedule,
    members,
    jobs: jobs.sort((a, b) => a.atMs - b.atMs),
    faults: all.sort((a, b) => a.atMs - b.atMs),
    calmAtMs: Math.max(calmAtMs, ...all.map(({ atMs, forMs }) => atMs + forMs + 1)),
  };
}

/** Few other faults last long enough for a member to be given up, or meet a dispatcher in the middle of a commit. */
function drawLosses(
  dice: Dice,
  { domains, faults }: Schedule,
  members: readonly { id: string }[],
  jobs: JobPlan[],
): Fault[] {
  // A schedule with only mild faults is judged more strictly, and stays so.
  if (faults.every(({ kind }) => MILD_FAULTS.includes(kind))) return [];
  const soonAfterAJob = (): number => dice.pick(jobs).atMs + dice.scale(1, 300);
  const losses: Fault[] = [];
  if (dice.chance(0.6)) {
    const kind = dice.pick(['suspend', 'suspend', 'crash', 'move out'] as const);
    losses.push({ kind, host: dice.pick(members).id, atMs: soonAfterAJob(), forMs: dice.between(10_000, 20_000) });
  }
  if (dice.chance(0.3))
    losses.push({ kind: 'power cut', host: dice.pick(domains), atMs: soonAfterAJob(), forMs: dice.scale(20, 2_000) });
  return losses;
}

interface Run {
  readonly serial: number;
  readonly life: Life;
  readonly redelivered: boolean;
  readonly atMs: number;
  endedAtMs?: number;
}

interface Story {
  readonly n: number;
  readonly plan: JobPlan;
  /** The process that made it, and its place among all that were made. */
  maker?: { readonly life: Life; readonly serial: number };
  outcome?: 'resolved' | 'failed' | 'failed unseen';
  isCancelled: boolean;
  readonly runs: Run[];
}

/** A process on a device. */
interface Actor {
  readonly device: Device;
  readonly life: Life;
  readonly process: VirtualProcess;
}

export class ServiceStories {
  readonly #history: History;
  readonly #stories: Story[];
  #serial = 0;

  constructor(history: History) {
    this.#history = history;
    this.#stories = (history.schedule.jobs ?? []).map((plan, n) => ({ n, plan, isCancelled: false, runs: [] }));
  }

  async start(actor: Actor): Promise<void> {
    const { device, life, process } = actor;
    for (const story of this.#stories) {
      const inMs = story.plan.atMs - this.#history.now();
      if (story.plan.from === life.host && inMs >= 0)
        process.after(inMs, () => life.diedAtMs === undefined && this.#make(actor, story));
    }
    const { concurrency } = this.#history.schedule.members?.find(({ id }) => id === life.host) ?? {};
    if (concurrency === undefined) return;
    const work: Work = ({ job: n }, call) => this.#run(actor, n, call);
    const options = { service: 'jobs', concurrency };
    await Promise.all([
      device.serve(Jobs, 'jobs', { ask: work, tell: work }, options),
      device.subscribe('job >= 0', ({ attributes }, call) => work({ job: Number(attributes.job) }, call), {
        ...options,
        name: 'jobs',
      }),
    ]);
  }

  debts(): string[] {
    if (this.#hasFault(LOSSY_FAULTS)) return [];
    return this.#stories.flatMap(({ n, plan, maker, outcome, isCancelled, runs }) => {
      const isAwaited = maker !== undefined && maker.life.diedAtMs === undefined;
      if (isAwaited && outcome === undefined) return `job ${n} has no outcome at its sender`;
      const isOwed = !isCancelled && (isAwaited || (outcome === 'resolved' && plan.style !== 'reqres'));
      return isOwed && !runs.some(({ endedAtMs }) => endedAtMs !== undefined) ? `job ${n} has not run to its end` : [];
    });
  }

  judge(): void {
    const history = this.#history;
    // An older copy of a state file may send again, elsewhere, what it holds as never sent.
    const wasRolledBack = (id: string): boolean =>
      history.wipes.some(({ host, backToMs }) => host === id && backToMs > -Infinity);
    const isMild = history.faults.every(({ kind }) => MILD_FAULTS.includes(kind));
    for (const { n, plan, runs, outcome } of this.#stories) {
      // Of two copies of an event that went to two dispatchers, the marked one may start first.
      const repeats =
        plan.style === 'publish' ? runs.filter(({ redelivered }) => !redelivered).slice(1) : runs.slice(1);
      if (repeats.some(({ redelivered }) => !redelivered) && !wasRolledBack(plan.from))
        history.breach('unmarked rerun', `job ${n} started unmarked, though it had started before`);
      if (isMild && plan.style !== 'publish' && runs.some(({ redelivered }) => redelivered))
        history.breach('repeated', `job ${n} was marked, though no member was lost`);
      if (runs.length > 0 && outcome === 'failed unseen' && !wasRolledBack(plan.from))
        history.breach('wrong mayHaveRun', `job ${n} ran, though its sender was told that it had not`);
    }
    if (!this.#hasFault(['wipe', 'restore'])) for (const story of this.#stories) this.#judgeOrder(story);
  }

  #judgeOrder(later: Story): void {
    const [first] = later.runs;
    const { style, affinity, priority } = later.plan;
    if (first === undefined || style === 'publish' || affinity === 'none') return;
    for (const { n, plan, maker, runs, isCancelled } of this.#stories) {
      const isInLine = plan.style !== 'publish' && plan.affinity === affinity && plan.priority === priority;
      if (!isInLine || maker === undefined || maker.life !== later.maker?.life || maker.serial >= later.maker.serial)
        continue;
      const [run] = runs;
      if (run !== undefined && run.serial > first.serial)
        this.#history.breach('out of order', `job ${later.n} started before job ${n}`);
      const endedAtMs = run?.endedAtMs ?? run?.life.diedAtMs ?? Infinity;
      // One that was given up, by its caller or with its member, may still be running there.
      if (run !== undefined && runs.length === 1 && !isCancelled && run.life !== first.life && endedAtMs > first.atMs)
        this.#history.breach('out of order', `job ${later.n} started while another member had job ${n}`);
    }
  }

  #hasFault(kinds: readonly Fault['kind'][]): boolean {
    return this.#history.faults.some(({ kind }) => kinds.includes(kind));
  }

  #make({ device, life, process }: Actor, story: Story): void {
    const [history, { n, plan }] = [this.#history, story];
    const controller = new AbortController();
    const options = { lease: LONG_MS, timeout: LONG_MS, priority: plan.priority, signal: controller.signal };
    const affinity = plan.affinity === 'sender' ? undefined : plan.affinity === 'none' ? null : plan.affinity;
    if (plan.cancelAfterMs !== undefined) {
      process.after(plan.cancelAfterMs, () => {
        story.isCancelled ||= story.outcome === undefined;
        controller.abort();
      });
    }
    story.maker = { life, serial: this.#serial++ };
    history.tell(life.name, `makes job ${n}: ${show({ ...plan, atMs: '', from: '' })}`);
    const method = plan.style === 'reqres' ? 'ask' : 'tell';
    const made =
      plan.style === 'publish'
        ? device.publish({ job: n }, options)
        : device.stub(Jobs, 'service:jobs')[method]({ job: n }, { ...options, affinity });
    made.then(
      (answer: unknown) => {
        history.tell(life.name, `job ${n} resolves`);
        story.outcome = 'resolved';
        if (plan.style === 'reqres' && !story.runs.some(({ serial }) => serial === answer))
          history.breach('wrong result', `job ${n} got an answer that no member gave`);
      },
      (error: unknown) => {
        history.tell(life.name, `job ${n} fails: ${String(error)}`);
        if (life.diedAtMs !== undefined) return;
        story.outcome = error instanceof EsperantoError && !error.mayHaveRun ? 'failed unseen' : 'failed';
        if (!story.isCancelled && !this.#hasFault(LOSSY_FAULTS))
          history.breach('wrong result', `job ${n} failed for no reason: ${String(error)}`);
      },
    );
  }

  async #run({ life, process }: Actor, n: number, { from, redelivered }: Call): Promise<number> {
    const [history, story] = [this.#history, this.#stories[n]];
    const run: Run = { serial: this.#serial++, life, redelivered, atMs: history.now() };
    history.tell(life.name, `STARTS job ${n} ${show({ redelivered })}`);
    if (story?.plan.from !== from)
      history.breach('wrong result', `${life.name} got a job ${n} that ${from} did not make`);
    story?.runs.push(run);
    await new Promise<void>((resolve) => process.after(story?.plan.workMs ?? 0, resolve));
    history.tell(life.name, `ends job ${n}`);
    run.endedAtMs = history.now();
    return run.serial;
  }
}
