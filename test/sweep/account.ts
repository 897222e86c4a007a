import { show, type Rule } from './history.js';
import { play, type Result } from './play.js';
import type { Schedule } from './schedule.js';

const without = <T>(items: readonly T[], from: number, count: number): T[] => items.toSpliced(from, count);

/** Leaves out faults and calls for as long as the schedule still breaks the same rule. */
export async function shrink(whole: Schedule, rule: Rule): Promise<Schedule> {
  let schedule = whole;
  const attempt = async (smaller: Schedule): Promise<void> => {
    if ((await play(smaller)).breaches.some((breach) => breach.rule === rule)) schedule = smaller;
  };
  for (const count of [8, 3, 1, 1]) {
    for (const list of ['faults', 'calls', 'jobs', 'orders'] as const) {
      for (let from = (schedule[list]?.length ?? 0) - count; from >= 0; from -= count) {
        await attempt({ ...schedule, [list]: without<unknown>(schedule[list] ?? [], from, count) });
      }
    }
  }
  for (const [index, { ambush, ...call }] of schedule.calls.entries()) {
    if (ambush !== undefined) await attempt({ ...schedule, calls: schedule.calls.with(index, call) });
  }
  return schedule;
}

/** The setting, what happened in order of time, and what was wrong with it. */
export function account(schedule: Schedule, { story, breaches, faults, calls }: Result): string {
  const { seed, domains, topology, devices, access, backbone, detoursMs, limits, strict, commitLagMs, haven } =
    schedule;
  return [
    `Seed ${seed}: ${faults} faults and ${calls} calls in ${domains.join(', ')}. Times are milliseconds.`,
    `  access ${show(access)}; backbone ${show({ ...backbone, ...detoursMs })}; mediators ${show({ limits, strict, commitLagMs, haven })}`,
    ...topology.map(({ name, ...ties }) => `  ${name} ${show(ties)}`),
    ...devices.map(({ id, ...rest }) => `  ${id} ${show(rest)}`),
    '',
    ...story,
    '',
    ...(breaches.length === 0 ? ['Every promise held.'] : breaches.map(({ rule, detail }) => `${rule}: ${detail}`)),
  ].join('\n');
}
