// In some schedules, handlers give one-way calls and events back a few times before they run them.
import type { Call } from '../../device/core/handlers.js';
import { leaseEndOf } from './allowed-losses.js';
import { Dice } from './dice.js';
import { type History, type Made, nameOf, type Start } from './history.js';
import type { CallPlan, Schedule } from './schedule.js';

const STYLES: readonly CallPlan['style'][] = ['oneway', 'group', 'notify', 'publish'];
/** Timers and leases are whole milliseconds. */
const TOLERANCE_MS = 1;

export function withGivingBack(schedule: Schedule): Schedule {
  const dice = new Dice(schedule.seed, 'giving back');
  const isQuietSpell = schedule.faults.every(({ kind }) => kind === 'rebind');
  if (isQuietSpell || !dice.chance(0.25)) return schedule;
  const calls = schedule.calls.map((call): CallPlan => {
    if (!STYLES.includes(call.style) || call.killsAfterMs !== undefined || !dice.chance(0.3)) return call;
    return { ...call, givesBack: { times: dice.between(1, 3), forMs: dice.scale(1, 1_000) } };
  });
  return { ...schedule, calls };
}

/** The start that this run goes on with, if its handler gave the call back in this very process. It judges the run too. */
export function resumedStart(history: History, made: Made, run: Start, concurrency: number): Start | undefined {
  const isSameHandler = ({ life, handler, run: program }: Start): boolean =>
    life === run.life && handler === run.handler && program === run.run;
  const start = made.starts.findLast(isSameHandler);
  const wait = start?.wait;
  if (start === undefined || wait === undefined) return undefined;
  start.wait = undefined;
  const what = `${run.life.name} started ${nameOf(made)} again`;
  if (!run.redelivered) history.breach('unmarked rerun', `${what} after giving it back, and not as redelivered`);
  if (run.atMs < wait.untilMs - TOLERANCE_MS) history.breach('repeated', `${what} before its wait was over`);
  if (run.atMs > leaseEndOf(history, made) + TOLERANCE_MS) history.breach('started after lease', `${what} too late`);
  const isRival = (other: Made): boolean =>
    (other.priority === 'urgent') === (made.priority === 'urgent') &&
    other.starts.some((one) => isSameHandler(one) && one.serial >= wait.nextSerial);
  const rival = concurrency === 1 ? [...history.calls.values()].find(isRival) : undefined;
  if (rival !== undefined) history.breach('out of order', `${what} after call ${rival.n}, which had to wait for it`);
  return start;
}

/** Returns false if the run is to end as usual. A haven's calls are timed, so nothing waits there. */
export function givesBack(history: History, made: Made, start: Start, call: Call): boolean {
  const { times = 0, forMs = 0 } = made.givesBack ?? {};
  const timesSoFar = made.starts
    .filter(({ life, handler }) => life.host === start.life.host && handler === start.handler)
    .reduce((sum, { timesGivenBack = 0 }) => sum + timesGivenBack, 0);
  if (timesSoFar >= times || history.schedule.haven.includes(start.life.host)) return false;
  history.tell(start.life.name, `gives call ${made.n} back for ${forMs} ms`);
  call.retryAfter(forMs);
  start.timesGivenBack = (start.timesGivenBack ?? 0) + 1;
  start.wait = { untilMs: history.now() + forMs, nextSerial: history.starts };
  return true;
}
