// Gives some schedules a setting that one device rolls out to a group, and judges what its members make of that.
import type { Device } from '../../device/api/device.js';
import type { FleetOptions } from '../../device/api/fleet.js';
import type { Call } from '../../device/core/handlers.js';
import type { Rollout } from '../../device/core/rollout.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { PRIORITIES } from '../../shared/base/pipe.js';
import { defineInterface } from '../../shared/protocol/interface.js';
import { wire } from '../../shared/protocol/values/wire.js';
import type { VirtualProcess } from '../../tools/sim/virtual/process.js';
import { Dice } from './dice.js';
import { type History, type Life, show } from './history.js';
import type { Fault, OrderPlan, Schedule } from './schedule.js';

/** These can lose what a disk held, or confuse the ages by which the values of two processes are ordered. */
const LOSSY_FAULTS: readonly Fault['kind'][] = [
  'wipe',
  'restore',
  'disk',
  'reboot with the date',
  'reboot into 1970',
  'step clock',
];
/** Two processes' values that are closer than this may be taken in either order. */
const CLEARLY_LATER_MS = 5_000;
/** Before the fleet boots. A schedule is saved as JSON, which has no infinity. */
const FROM_THE_START_MS = -1_000_000;
const GROUP = 'group:fleet';
const NEWCOMER = 'newcomer';

const Settings = defineInterface<
  { set(args: { n: number }, options?: FleetOptions): Promise<void> },
  { set(args: { n: number }, call: Call): Promise<void> }
>('sweep.Settings', { set: { kind: 'oneway', in: { n: wire.long } } });

export function withRollouts(schedule: Schedule): Schedule {
  const dice = new Dice(schedule.seed, 'rollouts');
  const { haven, limits, devices, strict, faults, calmAtMs } = schedule;
  // Its tuples would take the room that the allowed refusals are reckoned from.
  const isCramped = [limits, ...devices.map((device) => device.limits)].some((given) => Object.keys(given).length > 0);
  if (haven.length > 0 || isCramped || strict !== undefined || faults.length === 0 || !dice.chance(0.4))
    return schedule;
  const nearAFault = (): number => {
    const { atMs, forMs } = dice.pick(faults);
    const nearMs = atMs + dice.pick([0, 0, forMs]) + dice.pick([-1, -1, 1]) * dice.scale(1, 600);
    return Math.max(0, Math.min(calmAtMs - 1, nearMs));
  };
  const priorities = dice.chance(0.6) ? (['normal'] as const) : dice.some(PRIORITIES, 0.6);
  const orders: OrderPlan[] = [];
  for (let bursts = dice.between(1, 4); bursts > 0; bursts--) {
    for (let [atMs, left] = [nearAFault(), dice.between(1, 3)]; left > 0; left--, atMs += dice.pick([0, 0, 30])) {
      const kind = dice.pick(['set', 'set', 'roll out', 'roll out', 'clear', 'cancel'] as const);
      orders.push({ atMs: Math.min(atMs, calmAtMs - 1), kind, priority: dice.pick(priorities) });
    }
  }
  orders.sort((a, b) => a.atMs - b.atMs);
  const lastAtMs = orders.at(-1)?.atMs ?? 0;
  if (dice.chance(0.3)) orders.push({ atMs: lastAtMs + dice.scale(100, 3_000), kind: 'cancel', priority: 'normal' });
  // More is owed where every device has a state file.
  const durable = devices.filter(({ hasState }) => hasState);
  const ids = (durable.length > 0 && dice.chance(0.6) ? durable : devices).map(({ id }) => id);
  const author = dice.pick(ids);
  const fleet = dice.some(ids, 0.7).map((id) => ({
    id,
    joinsAtMs: dice.chance(0.5) ? FROM_THE_START_MS : nearAFault(),
    workMs: dice.scale(1, 3_000),
  }));
  // Few other faults stop the author in the middle of a roll-out. A schedule that stops nobody is judged more strictly.
  const atMs = dice.pick(orders).atMs + dice.scale(100, 1_500);
  const stops: Fault[] =
    faults.some(({ kind }) => kind === 'crash' || kind === 'power cut') && dice.chance(0.6)
      ? [{ kind: 'crash', host: author, atMs, forMs: dice.scale(20, 2_000) }]
      : [];
  return {
    ...schedule,
    author,
    fleet,
    orders,
    faults: [...faults, ...stops].sort((a, b) => a.atMs - b.atMs),
    calmAtMs: Math.max(calmAtMs, (orders.at(-1)?.atMs ?? 0) + 1, ...stops.map((stop) => stop.atMs + stop.forMs + 1)),
  };
}

/** A process on a device. */
interface Actor {
  readonly device: Device;
  readonly life: Life;
  readonly process: VirtualProcess;
}

interface Order {
  /** Its place among those that were made. */
  readonly n: number;
  readonly kind: OrderPlan['kind'];
  readonly life: Life;
  readonly atMs: number;
  isAcknowledged: boolean;
  isCancelled: boolean;
  outcome?: Rollout | 'failed';
}

interface Start {
  readonly order: Order;
  readonly life: Life;
  readonly peer: string;
  readonly redelivered: boolean;
}

export class RolloutStories {
  readonly #history: History;
  readonly #orders: Order[] = [];
  readonly #starts: Start[] = [];
  readonly #actors = new Map<string, Actor>();
  #newcomers: readonly Life[] = [];

  constructor(history: History) {
    this.#history = history;
  }

  async start(actor: Actor): Promise<void> {
    const { device, life, process } = actor;
    const { author, orders = [], fleet = [] } = this.#history.schedule;
    this.#actors.set(life.host, actor);
    const at = (atMs: number, act: () => unknown): unknown =>
      process.after(atMs - this.#history.now(), () => life.diedAtMs === undefined && act());
    if (author === life.host) {
      for (const plan of orders) if (plan.atMs >= this.#history.now()) at(plan.atMs, () => this.#make(actor, plan));
      const keys = new Set(device.calls().map(({ key }) => key));
      for (const order of this.#orders)
        if (order.kind === 'roll out' && keys.has(keyOf(order))) this.#await(order, life, device.result(keyOf(order)));
    }
    const { joinsAtMs = Infinity } = fleet.find(({ id }) => id === life.host) ?? {};
    if (joinsAtMs <= this.#history.now()) await this.#join(actor, 'member');
    else if (joinsAtMs < Infinity) at(joinsAtMs, () => this.#join(actor, 'member'));
  }

  /** Once all is well, each device joins with a peer that knows nothing. */
  addNewcomers(): void {
    if (this.#orders.length === 0) return;
    const actors = [...this.#actors.values()].filter(({ life }) => life.diedAtMs === undefined);
    this.#newcomers = actors.map(({ life }) => life);
    for (const actor of actors) actor.process.after(0, () => void this.#join(actor, NEWCOMER));
  }

  debts(): string[] {
    const last = this.#certainlyLast();
    if (this.#isLossy) return [];
    const { fleet = [], author = '' } = this.#history.schedule;
    const has = (order: Order, peer: string, life: Life): boolean =>
      this.#starts.some((start) => start.order === order && start.peer === peer && this.#shareMemory(start.life, life));
    const debts: string[] = [];
    if (last !== undefined && last.kind !== 'clear' && !last.isCancelled) {
      const members = fleet.flatMap(({ id }) => this.#actors.get(id)?.life ?? []);
      for (const [peer, lives] of [['member', members] as const, [NEWCOMER, this.#newcomers] as const])
        for (const life of lives.filter(({ diedAtMs }) => diedAtMs === undefined))
          if (!has(last, peer, life)) debts.push(`the ${peer} of ${life.name} lacks setting ${last.n}`);
    }
    // An answer may die with a device that has no state file.
    if ([author, ...fleet.map(({ id }) => id)].every((id) => this.#hasState(id))) {
      const kept = new Set(
        this.#actors
          .get(author)
          ?.device.calls()
          .map(({ key }) => key),
      );
      for (const order of this.#orders)
        if (order.kind === 'roll out' && order.outcome === undefined && kept.has(keyOf(order)))
          debts.push(`the roll-out of setting ${order.n} has no outcome`);
    }
    return debts;
  }

  judge(): void {
    const history = this.#history;
    if (this.#isLossy) return;
    for (const [index, { order, life, peer, redelivered }] of this.#starts.entries()) {
      for (const earlier of this.#starts.slice(0, index)) {
        // A process may die in a handler before its state file knows of that value, which then comes again.
        if (
          earlier.peer !== peer ||
          !(earlier.life === life || (this.#shareMemory(earlier.life, life) && !redelivered))
        )
          continue;
        if (earlier.order === order) history.breach('repeated', `${life.name} got setting ${order.n} twice`);
        else if (isLater(earlier.order, order))
          history.breach('out of order', `${life.name} got setting ${order.n} after setting ${earlier.order.n}`);
      }
    }
    const last = this.#certainlyLast();
    for (const { order, life, peer } of this.#starts) {
      const isGone = last !== undefined && (order !== last || order.isCancelled);
      if (peer === NEWCOMER && isGone && !(last.isCancelled && order !== last))
        history.breach(
          'wrong result',
          `a newcomer on ${life.name} got setting ${order.n}, which is no longer retained`,
        );
    }
    for (const order of this.#orders) {
      for (const device of typeof order.outcome === 'object' ? order.outcome.done : []) {
        if (!this.#starts.some((start) => start.life.host === device && !isLater(order, start.order)))
          history.breach('wrong result', `${device} is said to be done with setting ${order.n}, and never had it`);
      }
    }
  }

  get #isLossy(): boolean {
    return this.#history.faults.some(({ kind }) => LOSSY_FAULTS.includes(kind));
  }

  #hasState(id: string): boolean {
    return this.#history.schedule.devices.some((device) => device.id === id && device.hasState);
  }

  #shareMemory(a: Life, b: Life): boolean {
    return a === b || (a.host === b.host && this.#hasState(a.host));
  }

  #certainlyLast(): Order | undefined {
    const last = this.#orders.at(-1);
    const isSafe = last !== undefined && (last.isAcknowledged || last.life.diedAtMs === undefined);
    return isSafe && this.#orders.every((other) => other === last || isLater(last, other)) ? last : undefined;
  }

  async #join({ device, life, process }: Actor, peer: string): Promise<void> {
    const { workMs = 0 } = this.#history.schedule.fleet?.find(({ id }) => id === life.host) ?? {};
    const set = ({ n }: { n: number }, { redelivered, retained }: Call): Promise<void> => {
      const order = this.#orders[n];
      this.#history.tell(life.name, `STARTS setting ${n} ${show({ peer, redelivered, retained })}`);
      if (order === undefined) this.#history.breach('wrong result', `nobody made setting ${n}`);
      else this.#starts.push({ order, life, peer, redelivered });
      return new Promise((resolve) => process.after(peer === NEWCOMER ? 0 : workMs, resolve));
    };
    await device.serve(Settings, peer, { set }, { groups: [GROUP] }).catch((error: unknown) => {
      if (life.diedAtMs === undefined) throw error;
    });
  }

  #make({ device, life }: Actor, { kind, priority }: OrderPlan): void {
    const history = this.#history;
    if (kind === 'cancel') return this.#cancelLast(device, life);
    const order = {
      n: this.#orders.length,
      kind,
      life,
      atMs: history.now(),
      isAcknowledged: false,
      isCancelled: false,
    };
    this.#orders.push(order);
    history.tell(life.name, `makes setting ${order.n}: ${show({ kind, priority })}`);
    const { set } = device.stub(Settings, GROUP);
    const options = { retain: 'setting', key: keyOf(order), priority };
    if (kind === 'clear') this.#await(order, life, set.clear('setting', { priority }));
    else this.#await(order, life, set({ n: order.n }, { ...options, until: kind === 'set' ? 'stored' : 'consumed' }));
  }

  #cancelLast(device: Device, life: Life): void {
    const order = this.#orders.at(-1);
    if (order === undefined || order.isCancelled || !device.calls().some(({ key }) => key === keyOf(order))) return;
    this.#history.tell(life.name, `cancels setting ${order.n}`);
    // From now on it is the cancellation that has to be safe, which it is once it is in a state file.
    Object.assign(order, { isCancelled: true, isAcknowledged: false });
    device.cancel(keyOf(order)).then(
      () => (order.isAcknowledged = life.diedAtMs === undefined && this.#hasState(life.host)),
      () => {},
    );
  }

  #await(order: Order, life: Life, outcome: Promise<unknown>): void {
    outcome.then(
      (value) => {
        this.#history.tell(life.name, `setting ${order.n} resolves ${JSON.stringify(value)}`);
        order.isAcknowledged ||= !order.isCancelled;
        if (isRollout(value)) order.outcome = value;
      },
      (error: unknown) => {
        this.#history.tell(life.name, `setting ${order.n} fails: ${String(error)}`);
        if (life.diedAtMs !== undefined) return;
        order.outcome = 'failed';
        const isCancellation = order.isCancelled && error instanceof EsperantoError && error.code === 'cancelled';
        if (!isCancellation && !this.#isLossy)
          this.#history.breach('wrong result', `setting ${order.n} failed for no reason: ${String(error)}`);
      },
    );
  }
}

const keyOf = ({ n }: Pick<Order, 'n'>): string => `setting-${n}`;

function isLater(a: Order, b: Order): boolean {
  return a.life === b.life ? a.n > b.n : a.atMs > b.atMs + CLEARLY_LATER_MS;
}

function isRollout(value: unknown): value is Rollout {
  return typeof value === 'object' && value !== null;
}
