import { createInterface } from 'node:readline';
import type { ConnectOptions } from 'esperanto-broker';
import { startNode } from './processes.js';

/** A device in a process of its own, which sends numbered calls when told to and reports those that it starts. */
export async function startPuppet(options: ConnectOptions, start = startNode) {
  const running = start('test/e2e/programs/puppet.js', JSON.stringify(options));
  const started: number[] = [];
  const waiting: ((result: unknown) => void)[] = [];
  createInterface({ input: running.child.stdout }).on('line', (line) => {
    const report = JSON.parse(line);
    if ('started' in report) started.push(report.started);
    if ('done' in report) waiting[report.done](report.result);
  });
  await running.firstLine();

  function order(name: string, fields = {}) {
    const outcome = new Promise((resolve, reject) => {
      running.child.stdin.write(`${JSON.stringify({ name, id: waiting.push(resolve) - 1, ...fields })}\n`);
      void running.exited.then(({ stderr }) => reject(new Error(`${options.id} ended during ${name}:\n${stderr}`)));
    });
    outcome.catch(() => {}); // Tests await some orders much later, which reports the failure.
    return outcome;
  }
  return {
    started,
    stop: running.stop,
    /** Requests, each of which is answered with twice its number. Number 0 runs until the callee's `release`. */
    ask: (to: string, first: number, last = first) => order('ask', { to, first, last }),
    write: (to: string, first: number, last: number, until: string) => order('write', { to, first, last, until }),
    release: () => order('release'),
    /** Orders are taken in turn, so its answer also shows that the calls ordered before it have been made. */
    status: () => order('status'),
  };
}
