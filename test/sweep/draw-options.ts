// Gives a schedule's calls priorities, and keys under which they replace each other.
import { PRIORITIES } from '../../shared/base/pipe.js';
import { Dice } from './dice.js';
import { isWrite, LONG_MS, type CallPlan, type Schedule } from './schedule.js';

const KEYS = ['position', 'position', 'fuel'];

export function withCallOptions(basis: Schedule): Schedule {
  const dice = new Dice(basis.seed, 'options');
  const schedule = dice.chance(0.35) ? withReplacing(dice, basis) : basis;
  if (!dice.chance(0.35)) return schedule;
  const priorities = dice.some(PRIORITIES, 0.6);
  // A reaction mostly has the priority of its cause, since only then is it owed an order.
  const byCause = new Map<number | undefined, CallPlan['priority']>();
  const calls = schedule.calls.map((call) => {
    if (call.style === 'take') return call;
    const priority = (dice.chance(0.8) ? byCause.get(call.reactsTo) : undefined) ?? dice.pick(priorities);
    byCause.set(call.n, priority);
    return { ...call, priority };
  });
  return { ...schedule, calls };
}

/** Some writes get a key, and a few of those become a series, in which other writes to the same address are mixed. */
function withReplacing(dice: Dice, schedule: Schedule): Schedule {
  const share = dice.pick([0.2, 0.8]);
  const calls = schedule.calls.map((call) =>
    isWrite(call) && dice.chance(share) ? { ...call, replace: dice.pick(KEYS) } : call,
  );
  let n = Math.max(0, ...calls.map((call) => call.n));
  const firsts = calls.filter((call) => isWrite(call) && call.reactsTo === undefined);
  for (let left = firsts.length === 0 ? 0 : dice.between(1, 3); left > 0; left--) {
    const { from, to, style, content, workMs, atMs: beganAtMs } = dice.pick(firsts);
    const gapMs = dice.scale(1, 600);
    for (let index = dice.between(3, 12), atMs = beganAtMs; index > 0 && atMs < schedule.calmAtMs; index--) {
      const leaseMs = dice.chance(0.85) ? LONG_MS : dice.scale(100, 5_000);
      const until = dice.pick(['queued', 'stored', 'stored', 'consumed'] as const);
      const replace = dice.chance(0.85) ? dice.pick(KEYS) : undefined;
      calls.push({ n: ++n, atMs, from, to, style, content, workMs, leaseMs, until, replace });
      atMs += dice.between(0, 2 * gapMs);
    }
  }
  return { ...schedule, calls: calls.sort((a, b) => a.atMs - b.atMs) };
}
