import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { percentile } from '../measure.js';
import { interleave, medianOf } from '../rounds.js';
import { startMediator } from '../servers.js';

export const title = 'Start-up of a device';

const PROGRAM = fileURLToPath(new URL('../start-up-device.js', import.meta.url));
const [BARE, IMPORTED, CONNECTED] = ['Bare Node', 'Esperanto, imported', 'Esperanto, imported and connected'];
const STEPS = { [BARE]: 'nothing', [IMPORTED]: 'import', [CONNECTED]: 'connect' };
const STARTS_PER_ROUND = 3;

export async function run(context) {
  const { address } = await startMediator(context.processes, context.folder);
  let starts = 0;
  async function timeProcess(step) {
    const startMs = performance.now();
    await promisify(execFile)(process.execPath, [PROGRAM, step, `device-${starts++}@north`, address]);
    return performance.now() - startMs;
  }
  const setups = Object.entries(STEPS).map(([name, step]) => ({
    name,
    start: () => ({
      async round() {
        const timesMs = [];
        while (timesMs.length < STARTS_PER_ROUND) timesMs.push(await timeProcess(step));
        return { 'From spawn to exit': percentile(timesMs, 50) };
      },
    }),
  }));
  const rows = await interleave(setups, { 'From spawn to exit': 'ms' }, context);
  const addedMs = medianOf(rows, CONNECTED, 'From spawn to exit') - medianOf(rows, BARE, 'From spawn to exit');
  const result = Number.isNaN(addedMs) ? { missing: 'a setup did not run' } : { value: addedMs };
  return { rows, targets: [{ measure: 'Added by importing and connecting', unit: 'ms', atMost: 150, ...result }] };
}
