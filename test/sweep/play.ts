import { setImmediate } from 'node:timers/promises';
import { SOUND_DRIVE } from '../../tools/sim/virtual/process.js';
import { LEVELS } from '../../shared/base/pipe.js';
import { EVENT_LANE, REPLY_LANE } from '../../shared/protocol/tuple.js';
import { causalBreaches } from './causal-order.js';
import { debtsOf, untakenTuples } from './liveness.js';
import type { Breach, Made } from './history.js';
import { Hosts } from './hosts.js';
import { keepaliveBreaches } from './keepalives.js';
import { Overload } from './overload.js';
import { orderPurge, purgeBreaches } from './purges.js';
import { Retries } from './retries.js';
import { safetyBreaches } from './safety.js';
import { isEvent, levelOf, LONG_MS, RECOVERY_MS, type CallPlan, type Schedule } from './schedule.js';

/** Long enough for a fleet to start, or to exchange its subscriptions and store them. */
const SETTLING_MS = 1_500;
const LOOK_EVERY_MS = 500;
/** Stray copies may still be about, and must not start anything. */
const AFTERMATH_MS = 2_500;
/** Numbers the calls that the sweep adds to a schedule's own. */
const FIRST_EXTRA_CALL = 1_000;

export interface Result {
  readonly breaches: readonly Breach[];
  readonly story: readonly string[];
  readonly faults: number;
  readonly calls: number;
  readonly starts: number;
  /** From the end of the faults until all that was owed had happened. */
  readonly recoveryMs: number;
}

/** Plays one schedule and judges it. Only one may be playing in a process, which is watched for stray errors. */
export async function play(schedule: Schedule): Promise<Result> {
  const performance = new Performance(schedule);
  const { history } = performance.hosts;
  const complain = (thrown: unknown): void =>
    history.breach('exception', thrown instanceof Error ? (thrown.stack ?? thrown.message) : String(thrown));
  process.on('unhandledRejection', complain).on('uncaughtException', complain);
  await performance.run().catch(complain);
  await setImmediate();
  process.off('unhandledRejection', complain).off('uncaughtException', complain);
  performance.hosts.files.judge();
  performance.hosts.service.judge();
  performance.hosts.rollouts.judge();
  performance.overload?.judge();
  const { story, faults, calls, starts } = history;
  const breaches = [
    ...history.breaches,
    ...safetyBreaches(history),
    ...causalBreaches(history),
    ...purgeBreaches(history),
    ...keepaliveBreaches(history),
  ];
  return { breaches, story, faults: faults.length, calls: calls.size, starts, recoveryMs: performance.recoveryMs };
}

class Performance {
  readonly hosts: Hosts;
  readonly overload: Overload | undefined;
  recoveryMs = 0;
  readonly #schedule: Schedule;
  readonly #retries: Retries;
  #nextCall = FIRST_EXTRA_CALL;

  constructor(schedule: Schedule) {
    this.#schedule = schedule;
    this.hosts = new Hosts(schedule);
    this.overload = schedule.overload && new Overload(this.hosts, schedule.overload);
    this.#retries = new Retries(this.hosts);
  }

  async run(): Promise<void> {
    const { domains, devices, calls, faults, calmAtMs, commitLagMs, purge } = this.#schedule;
    const { hosts } = this;
    const { history, fleet } = hosts;
    hosts.originMs = 2 * SETTLING_MS;
    for (const names of [domains, devices.map(({ id }) => id)]) {
      for (const name of names) hosts.boot(name);
      if (names !== domains) void this.overload?.connect();
      await fleet.timeline.advance(SETTLING_MS);
    }
    if (!hosts.areWell) return history.breach('no recovery', 'the fleet did not come up');
    for (const domain of domains) fleet.setDrive(domain, { ...SOUND_DRIVE, delayMs: commitLagMs });

    for (const fault of faults) {
      if (fault.kind === 'restore')
        fleet.timeline.after(fault.imageAtMs, () => hosts.takeImage(fault.host, fault.imageAtMs));
      fleet.timeline.after(fault.atMs, () => hosts.suffer(fault));
    }
    this.overload?.begin();
    if (purge !== undefined) fleet.timeline.after(purge.atMs, () => orderPurge(hosts, purge));
    for (const call of calls)
      if (call.reactsTo === undefined) fleet.timeline.after(call.atMs, () => this.#call(call, false));
    let quietAtMs = Math.max(calmAtMs, calls.at(-1)?.atMs ?? 0);
    const sprung = new Set<Made>();
    history.onMoment = (made, moment) => {
      if (made.ambush?.on !== moment || sprung.has(made) || history.now() > quietAtMs) return;
      sprung.add(made);
      const { kind, afterMs, forMs } = made.ambush;
      const atMs = history.now() + afterMs;
      quietAtMs = Math.max(quietAtMs, atMs + forMs);
      for (const host of made.ambush.hosts)
        fleet.timeline.after(afterMs, () => hosts.suffer({ kind, host, atMs, forMs }));
    };
    await this.#waitUntil(() => history.now() > quietAtMs, Infinity);
    if (!(await this.#recover(quietAtMs))) return;
    this.recoveryMs = history.now() - quietAtMs;

    history.isMended = true;
    if (await this.#retries.begin()) {
      if (!(await this.#recover(history.now()))) return;
      await this.#retries.repeat();
    }
    await fleet.timeline.advance(SETTLING_MS);
    this.#epilogue();
    hosts.rollouts.addNewcomers();
    if (!(await this.#recover(history.now()))) return;
    await fleet.timeline.advance(AFTERMATH_MS);
    await this.#waitUntil(() => this.#openCalls().length === 0, quietAtMs + LONG_MS + SETTLING_MS);
  }

  async #recover(sinceMs: number): Promise<boolean> {
    const { hosts } = this;
    const { history } = hosts;
    const debts = (): string[] => [
      ...debtsOf(history),
      ...hosts.files.debts(),
      ...hosts.service.debts(),
      ...hosts.rollouts.debts(),
      ...this.#retries.debts(),
      ...(this.overload?.debts() ?? []),
    ];
    const isRecovered = (): boolean => {
      hosts.readLetters();
      this.#emptySpace();
      return hosts.areWell && debts().length === 0;
    };
    if (await this.#waitUntil(isRecovered, sinceMs + RECOVERY_MS)) return true;
    if (!hosts.areWell) history.breach('no recovery', 'a device stayed offline, or a mediator unlinked');
    for (const debt of debts()) history.breach('lost', debt);
    return false;
  }

  /** Every device, however it has fared, must be able to call and be called. */
  #epilogue(): void {
    const ids = this.#schedule.devices.map(({ id }) => id);
    for (const [index, from] of ids.entries()) {
      const to = ids[(index + 1) % ids.length] ?? from;
      this.#call(this.#extra({ from, style: 'reqres', to, timeoutMs: LONG_MS }), true);
      for (const {
        colours: [colour = ''],
        leastSize: size,
      } of this.hosts.history.subscriptionsOf(to))
        this.#call(this.#extra({ from, style: 'publish', to: '', until: 'stored', content: { colour, size } }), true);
      if (index === 2) this.#call(this.#extra({ from, style: 'solres', to: '', timeoutMs: LONG_MS }), true);
      if (index > 1) continue;
      this.#call(
        this.#extra({
          from,
          style: index === 0 ? 'notify' : 'group',
          to: '',
          until: index === 0 ? 'stored' : 'consumed',
        }),
        true,
      );
    }
  }

  #emptySpace(): void {
    if (this.#openCalls().some(({ style, n }) => style === 'take' && n >= FIRST_EXTRA_CALL)) return;
    const { devices } = this.#schedule;
    for (const { to } of untakenTuples(this.hosts.history)) {
      const from = devices[this.#nextCall % devices.length]?.id ?? '';
      this.#call(this.#extra({ from, style: 'take', to, leaseMs: 1_000, timeoutMs: 1_000 }), false);
    }
  }

  #extra(call: Pick<CallPlan, 'from' | 'style' | 'to'> & Partial<CallPlan>): CallPlan {
    return { n: this.#nextCall++, atMs: this.hosts.history.now(), leaseMs: LONG_MS, ...call };
  }

  #call(call: CallPlan, isEpilogue: boolean): void {
    const application = this.hosts.applications.get(call.from);
    application?.act(() => {
      application.call(call, isEpilogue);
      // By then a refusal has reached its caller.
      this.hosts.fleet.timeline.after(0, () => this.#checkOutbox(call.from));
    });
  }

  #openCalls(): Made[] {
    return [...this.hosts.history.calls.values()].filter(
      ({ outcome, life }) => !outcome && life.diedAtMs === undefined,
    );
  }

  async #waitUntil(isDone: () => boolean, latestMs: number): Promise<boolean> {
    const { fleet, history } = this.hosts;
    while (!isDone()) {
      if (history.now() >= latestMs) return false;
      await fleet.timeline.advance(LOOK_EVERY_MS);
      if (this.hosts.areWell) history.wellAtMs.push(history.now());
      if (history.breaches.length === 0) this.#checkMailboxes();
    }
    return true;
  }

  #checkOutbox(id: string): void {
    const device = this.#schedule.devices.find((plan) => plan.id === id);
    const limit = device?.limits.outboxTuples;
    // With a state file, a call stays open for a commit after it has left the outbox.
    if (limit === undefined || device?.hasState === true) return;
    // An event leaves the outbox once it is stored, though its caller may wait on.
    const held = this.#openCalls().filter((made) => made.from === id && (!isEvent(made) || made.until === 'stored'));
    // Lower priorities take no room from a call, and one that replaces may wait beside the stored one that it replaces.
    const counted = held.filter(({ replace }) => replace === undefined);
    if (LEVELS.some((level) => counted.filter((made) => levelOf(made) === level).length > limit))
      this.hosts.history.breach('over limit', `${id} has ${held.length} calls in an outbox for ${limit}`);
  }

  #checkMailboxes(): void {
    const { domains, limits } = this.#schedule;
    const { fleet, history } = this.hosts;
    if (limits.mailboxTuples === undefined) return;
    for (const domain of domains) {
      for (const { mailbox, lane, count } of fleet.storeOf(domain).survey().lanes) {
        const kind = lane.startsWith(EVENT_LANE) ? 'events' : lane.startsWith(REPLY_LANE) ? 'replies' : 'calls';
        // A tuple that can be delivered at once has as much room again, and a call that stored ones wait for twice that.
        if (count <= (kind === 'calls' ? 4 : 2) * limits.mailboxTuples) continue;
        history.breach(
          'over limit',
          `${domain} stores ${count} ${kind} for ${mailbox} in a mailbox for ${limits.mailboxTuples}`,
        );
      }
    }
  }
}
