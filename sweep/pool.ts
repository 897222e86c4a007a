import { fork } from 'node:child_process';
import { withBundle } from './bundle.js';
import type { Result } from './play.js';

/** A schedule takes a fraction of a second, so one that takes this long is in a loop that never waits. */
const HUNG_MS = 120_000;
/** A run of no more schedules is over before V8 has earned back what it spends on inlining. */
const SHORT_RUN = 200;

export interface Report extends Omit<Result, 'story'> {
  readonly seed: number;
}

export interface PoolOptions {
  readonly from: number;
  readonly schedules: number;
  readonly workers: number;
  /** The name of a bug to plant. */
  readonly plant?: string;
  /** Returns false to hand out no more seeds. */
  readonly report: (report: Report) => boolean;
}

/** Plays a range of seeds in worker processes. Rejects if a worker dies or hangs. */
export async function playAll({ from, schedules, workers, plant, report }: PoolOptions): Promise<void> {
  let [next, end] = [from, from + schedules];
  const work = (file: string): Promise<void> =>
    new Promise((resolve, reject) => {
      const worker = fork(file, { execArgv: schedules <= SHORT_RUN ? ['--no-turbo-inlining'] : [] });
      const watchdog = setTimeout(() => worker.kill('SIGKILL'), HUNG_MS);
      let seed: number | undefined;
      worker.on('message', (message: Report | 'ready') => {
        watchdog.refresh();
        if (message !== 'ready' && !report(message)) end = next;
        if (next < end) worker.send((seed = next++));
        else worker.disconnect();
      });
      worker.on('exit', (code) => {
        clearTimeout(watchdog);
        if (code === 0) return resolve();
        end = next;
        reject(new Error(seed === undefined ? 'A worker could not start.' : `A worker died or hung on seed ${seed}.`));
      });
    });
  const workAll = (file: string): Promise<unknown> =>
    Promise.all(Array.from({ length: Math.min(workers, schedules) }, () => work(file)));
  await withBundle(new URL('worker.ts', import.meta.url), workAll, plant);
}
