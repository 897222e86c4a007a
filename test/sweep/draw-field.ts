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
  if (dice.chance(0.04)) schedule = withRestartBehindPartition(dice, schedule);
  if (dice.chance(0.03)) schedule = withFederationRestored(dice, schedule);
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

function drawEpisode(dice: Dice, { devices, calmAtMs }: Schedule) {
  const sender = dice.pick(devices);
  const receiver = dice.pick(devices.filter((device) => device !== sender));
  const beganAtMs = dice.between(0, Math.min(calmAtMs, 6_000));
  const tellAt = (afterMs: number): Omit<CallPlan, 'n'> => {
    return {
      atMs: beganAtMs + afterMs,
      from: sender.id,
      to: receiver.id,
      style: 'oneway',
      until: 'stored',
      leaseMs: LONG_MS,
    };
  };
  return { sender, receiver, beganAtMs, tellAt };
}

function changing(schedule: Schedule, device: DevicePlan, changes: Partial<DevicePlan>): Schedule {
  return { ...schedule, devices: schedule.devices.map((one) => (one === device ? { ...one, ...changes } : one)) };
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
  const { sender, receiver, beganAtMs } = drawEpisode(dice, schedule);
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
  const limits = dice.chance(0.6) ? { ...sender.limits, outboxTuples: dice.between(2, 4) } : sender.limits;
  const mayBeRestricted = ({ style, leaseMs }: CallPlan): boolean =>
    (style === 'reqres' || style === 'oneway') && leaseMs === LONG_MS;
  const others = schedule.calls.map((call) => (mayBeRestricted(call) && dice.chance(0.2) ? restrict(call) : call));
  return adding({ ...changing(schedule, sender, { limits }), strict, calls: others }, faults, calls);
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

/** A sender leaves calls with a mediator that is cut off, gives up its own copies, restarts, and calls on from elsewhere. */
function withRestartBehindPartition(dice: Dice, schedule: Schedule): Schedule {
  const { sender, receiver, beganAtMs, tellAt } = drawEpisode(dice, schedule);
  const [there = '', here = ''] = [
    receiver.domains[0],
    sender.domains.find((domain) => domain !== receiver.domains[0]),
  ];
  const faults: Fault[] = [
    { kind: 'isolate', host: here, atMs: beganAtMs, forMs: dice.between(3_000, 6_000) },
    { kind: 'move', host: sender.id, through: [here], stayMs: 0, atMs: beganAtMs, forMs: 0 },
    { kind: dice.pick(['crash', 'close']), host: sender.id, atMs: beganAtMs + 1_900, forMs: dice.scale(20, 200) },
  ];
  const limits = { ...sender.limits, outboxTuples: 1 };
  const changed = changing(schedule, sender, {
    hasState: true,
    limits,
    domains: [there, ...sender.domains.filter((domain) => domain !== there)],
  });
  return adding(changed, faults, [tellAt(200), { ...tellAt(1_500), to: sender.id }, tellAt(2_700)]);
}

/** Every store is put back to when a call waited for a closed device, which has run it and closed again since. */
function withFederationRestored(dice: Dice, schedule: Schedule): Schedule {
  const { receiver, beganAtMs, tellAt } = drawEpisode(dice, schedule);
  const restored = { imageAtMs: beganAtMs + 1_200, atMs: beganAtMs + 3_500, forMs: dice.scale(20, 500) };
  const faults: Fault[] = [
    { kind: 'close', host: receiver.id, atMs: beganAtMs, forMs: 1_500 },
    { kind: 'close', host: receiver.id, atMs: beganAtMs + 3_000, forMs: dice.between(1_500, 4_000) },
    ...schedule.domains.map((host): Fault => ({ kind: 'restore', host, ...restored })),
  ];
  return adding(changing(schedule, receiver, { hasState: false }), faults, [tellAt(400)]);
}
