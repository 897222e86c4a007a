// Adds to a schedule what fleets meet in the field: a stricter mediator, disk images, and clocks that come right again.
import { Dice } from './dice.js';
import {
  LONG_MS,
  STRICT,
  type CallPlan,
  type DevicePlan,
  type Fault,
  type Schedule,
  type Strictness,
} from './schedule.js';

export function withFieldTroubles(basis: Schedule): Schedule {
  const dice = new Dice(basis.seed, 'field');
  // A haven is owed calls on time, whichever mediator or disk they need.
  if (basis.haven.length > 0) return basis;
  let schedule = withDatesSetRight(dice, basis);
  if (dice.chance(0.15)) schedule = withStrictMediator(dice, schedule);
  if (dice.chance(0.2)) schedule = withImages(dice, schedule);
  return schedule;
}

function adding(schedule: Schedule, faults: readonly Fault[], calls: readonly Omit<CallPlan, 'n'>[] = []): Schedule {
  const lastN = Math.max(0, ...schedule.calls.map(({ n }) => n));
  const numbered = calls.map((call, index) => ({ n: lastN + 1 + index, ...call }));
  return {
    ...schedule,
    calmAtMs: Math.max(schedule.calmAtMs, ...faults.map(({ atMs, forMs }) => atMs + forMs + 1)),
    calls: [...schedule.calls, ...numbered].sort((a, b) => a.atMs - b.atMs),
    faults: [...schedule.faults, ...faults].sort((a, b) => a.atMs - b.atMs),
  };
}

function withDatesSetRight(dice: Dice, schedule: Schedule): Schedule {
  const reboots = schedule.faults
    .filter(({ kind }) => kind === 'reboot into 1970' && dice.chance(0.6))
    .map(({ host, atMs, forMs }): Fault => {
      const when = { atMs: atMs + forMs + dice.scale(20, 4_000), forMs: dice.scale(20, 2_000) };
      return { kind: 'reboot with the date', host, ...when };
    });
  return adding(schedule, reboots);
}

/** A sender with a small outbox has calls stored for an absent receiver, and then moves to a mediator that refuses some. */
function withStrictMediator(dice: Dice, schedule: Schedule): Schedule {
  const strict: Strictness = { domain: dice.pick(schedule.domains), about: dice.pick(['lease', 'size', 'policy']) };
  const restrict = <Call extends Omit<CallPlan, 'n'>>(call: Call): Call => {
    if (strict.about === 'size') return { ...call, bytes: STRICT.tupleBytes + 100 };
    if (strict.about === 'policy') return { ...call, isRestricted: true };
    return { ...call, leaseMs: 2 * STRICT.leaseMs, timeoutMs: call.timeoutMs ?? LONG_MS };
  };
  const sender = dice.pick(schedule.devices);
  const receiver = dice.pick(schedule.devices.filter((device) => device !== sender));
  const beganAtMs = dice.between(0, Math.min(schedule.calmAtMs, 6_000));
  const calls = Array.from({ length: dice.between(3, 8) }, (_, index): Omit<CallPlan, 'n'> => {
    const isRestricted = index === 0 || dice.chance(0.15);
    const terms =
      isRestricted && dice.chance(0.6)
        ? ({ style: 'reqres', timeoutMs: LONG_MS } as const)
        : ({ style: 'oneway', until: dice.pick(['queued', 'stored', 'stored'] as const) } as const);
    const call = { atMs: beganAtMs + 50 + 150 * index, from: sender.id, to: receiver.id, leaseMs: LONG_MS, ...terms };
    return isRestricted
      ? restrict({ ...call, cancelAfterMs: dice.chance(0.2) ? dice.scale(1, 3_000) : undefined })
      : call;
  });
  const elsewhere = dice.pick(schedule.domains.filter((domain) => domain !== strict.domain));
  const movesAtMs = beganAtMs + dice.between(50, 150 * calls.length + 500);
  const faults: Fault[] = [
    { kind: 'move', host: sender.id, through: [elsewhere], stayMs: 0, atMs: Math.max(0, beganAtMs - 300), forMs: 0 },
    { kind: 'move out', host: receiver.id, atMs: beganAtMs, forMs: dice.between(500, 4_000) },
    { kind: 'move', host: sender.id, through: [strict.domain], stayMs: 0, atMs: movesAtMs, forMs: 0 },
  ];
  const cramp = (device: DevicePlan): DevicePlan =>
    device === sender && dice.chance(0.6)
      ? { ...device, limits: { ...device.limits, outboxTuples: dice.between(2, 4) } }
      : device;
  const mayBeRestricted = ({ style, leaseMs }: CallPlan): boolean =>
    (style === 'reqres' || style === 'oneway') && leaseMs === LONG_MS;
  const others = schedule.calls.map((call) => (mayBeRestricted(call) && dice.chance(0.2) ? restrict(call) : call));
  return adding({ ...schedule, strict, devices: schedule.devices.map(cramp), calls: others }, faults, calls);
}

/** An image is taken amid a host's calls, and put back once, or twice as for a second clone. */
function withImages(dice: Dice, schedule: Schedule): Schedule {
  const call = dice.pick(schedule.calls);
  const involved = [call.from, call.to].filter((host) => host.includes('@'));
  const host = dice.chance(0.2) ? dice.pick(schedule.domains) : dice.pick(involved);
  const imageAtMs = Math.max(0, call.atMs + dice.pick([-1, 1]) * dice.scale(1, 300));
  let atMs = imageAtMs;
  const faults = Array.from({ length: dice.pick([1, 1, 2]) }, (): Fault => {
    const when = { atMs: atMs + dice.scale(50, 3_000), forMs: dice.scale(20, 1_500) };
    atMs = when.atMs + when.forMs;
    return { kind: 'restore', host, imageAtMs, ...when };
  });
  // What a restored file does wrong shows in the calls that follow, on the routes that it had used.
  const moments = [imageAtMs + 20, ...faults.map((fault) => fault.atMs + fault.forMs + 50)];
  const to = call.to.includes('@') ? call.to : dice.pick(schedule.devices).id;
  const calls = moments.flatMap((momentMs) =>
    Array.from({ length: dice.between(1, 3) }, (_, index): Omit<CallPlan, 'n'> => {
      const terms = dice.pick([
        { style: 'reqres', timeoutMs: LONG_MS },
        { style: 'oneway', until: 'consumed' },
      ] as const);
      const workMs = dice.chance(0.3) ? dice.scale(100, 4_000) : undefined;
      return { atMs: momentMs + index, from: call.from, to, leaseMs: LONG_MS, workMs, ...terms };
    }),
  );
  const devices = schedule.devices.map((device) => (device.id === host ? { ...device, hasState: true } : device));
  return adding({ ...schedule, devices }, faults, calls);
}
