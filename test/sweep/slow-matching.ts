// In some schedules nothing that a mediator matches fits in a slice, so all of it waits for the evaluator.
import { Dice } from './dice.js';
import type { Schedule } from './schedule.js';

/** True of every event, and no index can tell. */
export const UNINDEXED = '!contains(colour, "?")';

/** A haven's calls are timed, and so are those of a quiet spell. */
export function withSlowMatching(schedule: Schedule): Schedule {
  const dice = new Dice(schedule.seed, 'slow matching');
  const isQuietSpell = schedule.faults.every(({ kind }) => kind === 'rebind');
  if (isQuietSpell || schedule.haven.length > 0 || !dice.chance(0.25)) return schedule;
  return { ...schedule, matching: { sliceNs: 1, jobMs: dice.scale(1, 60) } };
}
