// Gives a schedule files, and calls that are large enough to go in pieces.
import { PRIORITIES } from '../../shared/base/pipe.js';
import { Dice } from './dice.js';
import type { Fault, FilePlan, Schedule } from './schedule.js';

export function withBulk(schedule: Schedule): Schedule {
  const dice = new Dice(schedule.seed, 'bulk');
  // A haven's calls must be prompt, which they cannot be behind so many bytes.
  if (schedule.haven.length > 0) return schedule;
  const withLarge = dice.chance(0.15) ? withLargeCalls(dice, schedule) : schedule;
  const { limits, devices, strict } = schedule;
  // Pieces would take the room that the allowed refusals are reckoned from.
  const isCramped = [limits, ...devices.map((device) => device.limits)].some((given) => Object.keys(given).length > 0);
  return !isCramped && strict === undefined && dice.chance(0.25) ? withFiles(dice, withLarge) : withLarge;
}

/** All are of one size, so that a receiver can tell them apart only by their contents. */
function withLargeCalls(dice: Dice, schedule: Schedule): Schedule {
  const bytes = dice.between(50_000, 120_000);
  const share = 6 / Math.max(6, schedule.calls.length);
  return { ...schedule, calls: schedule.calls.map((call) => (dice.chance(share) ? { ...call, bytes } : call)) };
}

/** Each file starts just before one of the schedule's faults, or has a crash of its own. */
function withFiles(dice: Dice, schedule: Schedule): Schedule {
  const ids = schedule.devices.map(({ id }) => id);
  const faults: Fault[] = [...schedule.faults];
  const files = Array.from({ length: dice.between(1, 3) }, (_, n): FilePlan => {
    const [from, to] = [dice.pick(ids), dice.pick(ids)];
    const atMs = Math.max(0, dice.pick(schedule.faults).atMs - dice.scale(1, 300));
    if (dice.chance(0.6)) {
      const [host, kind] = [dice.pick([from, to]), dice.pick(['crash', 'power cut'] as const)];
      faults.push({ kind, host, atMs: atMs + dice.scale(10, 500), forMs: dice.scale(20, 2_000) });
    }
    return {
      name: `file-${n}`,
      atMs,
      from,
      to,
      size: dice.pick([dice.between(0, 100), dice.between(30_000, 200_000), dice.between(530_000, 700_000)]),
      priority: dice.chance(0.7) ? undefined : dice.pick(PRIORITIES),
      hasKey: dice.chance(0.5),
      workMs: dice.scale(1, 300),
      cancelAfterMs: dice.chance(0.1) ? dice.scale(1, 1_000) : undefined,
    };
  });
  const calmAtMs = Math.max(schedule.calmAtMs, ...faults.map(({ atMs, forMs }) => atMs + forMs + 1));
  return { ...schedule, files, calmAtMs, faults: faults.sort((a, b) => a.atMs - b.atMs) };
}
