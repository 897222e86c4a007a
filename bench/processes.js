import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';

const KEPT_STDERR_CHARACTERS = 4_000;

/** The child processes of one run. Each speaks JSON, one object a line. */
export class Processes {
  #running = [];

  start(program, args) {
    const child = spawn(program, args);
    const closed = once(child, 'close');
    this.#running.push({ child, closed });

    let stderr = '';
    child.stderr.on('data', (text) => (stderr = (stderr + text).slice(-KEPT_STDERR_CHARACTERS)));
    // Writing to a child that has died fails here, and `receive` reports why it died.
    child.stdin.on('error', () => {});
    const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
    return {
      send: (message) => child.stdin.write(`${JSON.stringify(message)}\n`),
      async receive() {
        const { done, value } = await lines.next();
        if (!done) return JSON.parse(value);
        await closed;
        throw new Error(`${args.join(' ')} ended early:\n${stderr}`);
      },
    };
  }

  async stopAll() {
    for (const { child } of this.#running) child.kill('SIGKILL');
    await Promise.allSettled(this.#running.map(({ closed }) => closed));
  }
}
