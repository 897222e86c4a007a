// Gives some schedules long keepalives, and checks what is promised of a quiet device whose NAT forgets it.
import { Dice } from './dice.js';
import { nameOf, type Breach, type History } from './history.js';
import { LONG_MS, type CallPlan, type Fault, type Schedule } from './schedule.js';

/** Short enough for the sweep's allowance for recovery. */
const KEEPALIVES_MS = [1_000, 5_000, 12_000, 20_000];
const QUIET_MS = 120_000;
/** For the caller's own new binding, the path and a commit. */
const CROSSING_MS = 3_000;

export function withKeepalives(basis: Schedule): Schedule {
  const dice = new Dice(basis.seed, 'keepalives');
  // A haven is owed calls as soon as with the defaults.
  if (basis.haven.length > 0 || !dice.chance(0.3)) return basis;
  const sometimesQuiet = <Host extends object>(host: Host): Host =>
    dice.chance(0.6) ? { ...host, keepaliveMs: dice.pick(KEEPALIVES_MS) } : host;
  const schedule = {
    ...basis,
    devices: basis.devices.map(sometimesQuiet),
    topology: basis.topology.map(sometimesQuiet),
  };
  if (dice.chance(0.25)) return asQuietSpell(dice, schedule);
  const faults = [...schedule.faults, ...drawLapses(dice, schedule, schedule.calmAtMs - 2)];
  return { ...schedule, faults: faults.sort((a, b) => a.atMs - b.atMs) };
}

function drawLapses(dice: Dice, { devices }: Schedule, untilMs: number): Fault[] {
  return Array.from({ length: dice.between(2, 10) }, (): Fault => {
    return { kind: 'rebind', host: dice.pick(devices).id, atMs: dice.between(0, untilMs), forMs: 1 };
  }).sort((a, b) => a.atMs - b.atMs);
}

/** Two minutes of lone calls, in which nothing goes wrong but for bindings that lapse. */
function asQuietSpell(dice: Dice, schedule: Schedule): Schedule {
  const devices = schedule.devices.map((device) => ({ ...device, limits: {} }));
  const calls = Array.from({ length: 12 }, (_, index): CallPlan => {
    const from = dice.pick(devices).id;
    const to = dice.pick(devices.filter(({ id }) => id !== from)).id;
    const call = { n: index + 1, atMs: dice.between(0, QUIET_MS), from, to, leaseMs: LONG_MS };
    return dice.chance(0.5)
      ? { ...call, style: 'reqres', timeoutMs: LONG_MS }
      : { ...call, style: 'oneway', until: 'consumed' };
  }).sort((a, b) => a.atMs - b.atMs);
  const faults = drawLapses(dice, schedule, QUIET_MS);
  return { ...schedule, devices, calls, faults, limits: {}, strict: undefined, calmAtMs: QUIET_MS + 2 };
}

/** Where bindings lapse and nothing else happens, no device connects twice, and a call comes by its receiver's next ping. */
export function keepaliveBreaches(history: History): Breach[] {
  const { devices, faults, calmAtMs } = history.schedule;
  if (calmAtMs <= QUIET_MS || faults.some(({ kind }) => kind !== 'rebind')) return [];
  const reconnected = history.lives.filter(({ domains }) => domains.length > 1);
  const late = [...history.calls.values()].filter(({ style, to, atMs, starts: [start] }) => {
    const { keepaliveMs = 3_000 } = devices.find(({ id }) => id === to) ?? {};
    return (style === 'reqres' || style === 'oneway') && (start?.atMs ?? Infinity) > atMs + keepaliveMs + CROSSING_MS;
  });
  return [
    ...reconnected.map(({ name }) => `${name} lost its connection to a binding that lapsed`),
    ...late.map((made) => `${nameOf(made)} had not started by its receiver's next ping`),
  ].map((detail) => ({ rule: 'stalled on a path', detail }));
}
