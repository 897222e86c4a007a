import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';

const KEPT_STDERR_CHARACTERS = 4_000;

/** The CPU time of a process's living threads, or of some of them, or NaN where there is no /proc to tell it. */
export function cpuMicroseconds(pid, threads) {
  try {
    const nanosecondsOf = (thread) => parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, 'utf8'));
    return (
      (threads ?? readdirSync(`/proc/${pid}/task`)).reduce((sum, thread) => sum + nanosecondsOf(thread), 0) / 1_000
    );
  } catch {
    return NaN;
  }
}

/** NaN where there is no /proc to tell it. */
export function residentBytes(pid) {
  try {
    return 1024 * Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]);
  } catch {
    return NaN;
  }
}

/** The child processes of one run. Ours speak JSON, one object a line. */
export class Processes {
  #running = [];

  start(program, args, options) {
    const child = spawn(program, args, options);
    const closed = once(child, 'close');
    this.#running.push({ child, closed });

    let stderr = '';
    child.stderr.on('data', (text) => (stderr = (stderr + text).slice(-KEPT_STDERR_CHARACTERS)));
    // Writing to a child that has died fails here, and `receive` reports why it died.
    child.stdin.on('error', () => {});
    const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
    const endedEarly = () => new Error(`${[program, ...args].join(' ')} ended early:\n${stderr}`);
    return {
      pid: child.pid,
      send: (message) => child.stdin.write(`${JSON.stringify(message)}\n`),
      async receive() {
        const { done, value } = await lines.next();
        if (!done) return JSON.parse(value);
        await closed;
        throw endedEarly();
      },
      /** Resolves once the child has written `pattern` to stderr. */
      logged: (pattern) =>
        new Promise((resolve, reject) => {
          const look = () => pattern.test(stderr) && resolve(void child.stderr.off('data', look));
          child.stderr.on('data', look);
          closed.then(() => reject(endedEarly()), reject);
          look();
        }),
      async kill(signal = 'SIGKILL') {
        child.kill(signal);
        await closed;
      },
    };
  }

  async stopAll() {
    const stopping = this.#running.splice(0);
    for (const { child } of stopping) child.kill('SIGKILL');
    await Promise.allSettled(stopping.map(({ closed }) => closed));
  }
}
