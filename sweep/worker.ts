import { drawSchedule } from './draw.js';
import { play } from './play.js';
import type { Report } from './pool.js';

process.on('message', (seed: number) => {
  const schedule = drawSchedule(seed);
  void play(schedule).then(({ breaches, calls, starts, recoveryMs }) => {
    const report: Report = { seed, breaches, calls, starts, recoveryMs, faults: schedule.faults.length };
    process.send?.(report);
  });
});
process.on('disconnect', () => process.exit());
process.send?.('ready');
