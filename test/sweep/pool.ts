import { fork } from 'node:child_process';
import { withBundle } from './bundle.js';
import type { Result } from './play.js';
import type { Source } from './saved.js';

/** A schedule takes a fraction of a second, so one that takes this long is in a loop that never waits. */
const HUNG_MS = 120_000;
/** A run of no more schedules is over before V8 has earned back what it spends on inlining. */
const SHORT_RUN = 200;

export interface Report extends Omit<Result, 'story'> {
  readonly source: Source;
}

export interface PoolOptions {
  readonly sources: readonly Source[];
  readonly workers: number;
  /** The name of a bug to plant. */
  readonly plant?: string;
  /** Returns false to hand out no more schedules. */
  readonly report: (report: Report) => boolean;
}

export const seedsFrom = (first: number, count: number): number[] =>
  Array.from({ length: count }, (_, index) => first + index);

/** Plays schedules in worker processes. Rejects if a worker dies or hangs. */
export async function playAll({ sources, workers, plant, report }: PoolOptions): Promise<void> {
  const schedules = sources.length;
  let [next, end] = [0, schedules];
  const work = (file: string): Promise<void> =>
    new Promise((resolve, reject) => {
      const worker = fork(file, { execArgv: schedules <= SHORT_RUN ? ['--no-turbo-inlining'] : [] });
      const watchdog = setTimeout(() => worker.kill('SIGKILL'), HUNG_MS);
      let source: Source | undefined;
      worker.on('message', (message: Report | 'ready') => {
        watchdog.refresh();
        if (message !== 'ready' && !report(message)) end = next;
        if (next < end) worker.send((source = sources[next++] ?? 0));
        else worker.disconnect();
      });
      worker.on('exit', (code) => {
        clearTimeout(watchdog);
        if (code === 0) return resolve();
        end = next;
        reject(
          new Error(
            source === undefined ? 'A worker could not start.' : `A worker died or hung on schedule ${source}.`,
          ),
        );
      });
    });
  const workAll = (file: string): Promise<unknown> =>
    Promise.all(Array.from({ length: Math.min(workers, schedules) }, () => work(file)));
  await withBundle(new URL('worker.ts', import.meta.url), workAll, plant);
}
