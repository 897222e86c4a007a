import { availableParallelism } from 'node:os';
import { Command } from 'commander';
import { wholeNumber } from './options.js';
import { playAll, seedsFrom } from './pool.js';

const PROGRESS_EVERY = 1_000;

interface Options {
  readonly schedules: number;
  readonly from: number;
  readonly workers: number;
  readonly seed?: number;
  readonly replay?: string;
  readonly save?: string;
  readonly whole?: boolean;
}

async function sweep({ schedules, from, workers }: Options): Promise<boolean> {
  const totals = { played: 0, failed: 0, faults: 0, calls: 0, starts: 0, recoveryMs: 0, slowestSeed: from };
  const beganAtMs = performance.now();
  await playAll({
    sources: seedsFrom(from, schedules),
    workers,
    report({ source: seed, breaches: [breach], faults, calls, starts, recoveryMs }) {
      totals.faults += faults;
      totals.calls += calls;
      totals.starts += starts;
      if (recoveryMs > totals.recoveryMs) Object.assign(totals, { recoveryMs, slowestSeed: seed });
      if (breach !== undefined) {
        totals.failed++;
        console.log(`seed ${seed}: ${breach.rule}: ${breach.detail}\n  replay: npm run sweep -- --seed ${seed}`);
      }
      if (++totals.played % PROGRESS_EVERY === 0) console.error(`${totals.played} of ${schedules} played`);
      return true;
    },
  });
  const seconds = (ms: number): string => `${(ms / 1_000).toFixed(1)} s`;
  console.log(
    `${totals.played - totals.failed} of ${totals.played} schedules kept every promise, in ${seconds(performance.now() - beganAtMs)}: ` +
      `${totals.faults} faults, ${totals.calls} calls, ${totals.starts} handlers started. ` +
      `The slowest recovery took ${seconds(totals.recoveryMs)} of virtual time (seed ${totals.slowestSeed}).`,
  );
  return totals.failed === 0;
}

const options = new Command('npm run sweep --')
  .description('Plays random fault schedules, and checks the promises.')
  .option('--schedules <count>', 'how many to play', wholeNumber(1), 10_000)
  .option('--from <seed>', 'the first seed', wholeNumber(0), 1)
  .option('--workers <count>', 'how many processes play them', wholeNumber(1), availableParallelism())
  .option('--seed <seed>', 'replay one schedule, and tell what happened', wholeNumber(0))
  .option('--replay <file>', 'replay a saved schedule')
  .option('--save <file>', 'with --seed, save the schedule that is replayed')
  .option('--whole', 'in a replay, keep the faults and calls that a breach does not need')
  .parse()
  .opts<Options>();
// Only a replay loads the broker into this process, where its stack traces name the lines of the source.
const source = options.replay ?? options.seed;
const hasHeld = await (source === undefined
  ? sweep(options)
  : (await import('./replay.js')).replay(source, options.whole === true, options.save));
process.exitCode = hasHeld ? 0 : 1;
