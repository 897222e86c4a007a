// Some schedules have calls whose handlers throw, and calls that kill whoever runs them.
import { Dice } from './dice.js';
import { type CallPlan, isDirect, LONG_MS, type Schedule } from './schedule.js';

const MOST_KILLERS = 2;

export function withPoison(schedule: Schedule): Schedule {
  const dice = new Dice(schedule.seed, 'poison');
  const isQuietSpell = schedule.faults.every(({ kind }) => kind === 'rebind');
  if (isQuietSpell || !dice.chance(0.3)) return schedule;
  const exposed = schedule.calls.filter((call) => isDirect(call) && !schedule.haven.includes(call.to));
  const killers = new Set(
    Array.from({ length: exposed.length === 0 ? 0 : dice.between(0, MOST_KILLERS) }, () => dice.pick(exposed)),
  );
  const throwingShare = dice.pick([0, 0.2, 0.6]);
  const calls = schedule.calls.map((call): CallPlan => {
    if (killers.has(call)) return { ...call, leaseMs: LONG_MS, killsAfterMs: dice.pick([0, 0, dice.scale(1, 800)]) };
    return call.style === 'oneway' && dice.chance(throwingShare) ? { ...call, throws: true } : call;
  });
  const devices = schedule.devices.map((device) => ({ ...device, maxAttempts: dice.pick([2, 3, 5]) }));
  return { ...schedule, calls, devices };
}
