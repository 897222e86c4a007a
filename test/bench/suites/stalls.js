import { fileURLToPath } from 'node:url';
import { cpuMicroseconds } from '../processes.js';
import { interleave, medianOf } from '../rounds.js';
import { startLimitedMediator } from '../servers.js';

export const title = 'A quiet device beside trouble';

const PEER = fileURLToPath(new URL('../stalls-peer.js', import.meta.url));
const [LONGEST, CPU, TAKEN] = ["Quiet device's longest call", 'Mediator CPU', "Others' calls taken"];
const UNITS = { [LONGEST]: 'ms', 'Its p99': 'ms', 'The trouble takes': 'ms', [CPU]: '%', [TAKEN]: '%' };
const STALL = { label: LONGEST, atMost: 20 };
const SETUPS = {
  'No trouble': { trouble: 'none' },
  'Costly filters on large events': { trouble: 'filters', goal: STALL },
  'Decoding an event of 200,000 items': { trouble: 'decoding', goal: STALL },
  'A template and a tuple of 50,000 items': { trouble: 'templates', goal: STALL },
  'New subscriptions beside retained events': { trouble: 'retained', goal: STALL },
  'Calls that wait for unserved peers': { trouble: 'waiting', isIdle: true, goal: { label: CPU, atMost: 1 } },
  'One sender fills a mailbox': {
    trouble: 'mailbox',
    limits: { mailboxTuples: 20_000 },
    goal: { label: TAKEN, atLeast: 100 },
  },
};

async function startSetup({ trouble, limits, isIdle }, { processes, folder }) {
  const mediator = await startLimitedMediator(processes, folder, { limits });
  const start = async (role) => {
    const peer = processes.start(process.execPath, [PEER, role, mediator.address]);
    await peer.receive();
    return () => (peer.send({}), peer.receive());
  };
  const makeTrouble = await start(trouble);
  const toggleQuiet = isIdle ? () => ({}) : await start('quiet');
  return {
    async round() {
      await toggleQuiet();
      const [startMs, startUs] = [performance.now(), cpuMicroseconds(mediator.pid)];
      const { takenPercent } = await makeTrouble();
      const [ms, cpuUs] = [performance.now() - startMs, cpuMicroseconds(mediator.pid) - startUs];
      const { longestMs, p99Ms } = await toggleQuiet();
      if (isIdle) return { [CPU]: cpuUs / ms / 10 };
      return { [LONGEST]: longestMs, 'Its p99': p99Ms, 'The trouble takes': ms, [TAKEN]: takenPercent };
    },
    finish: () => processes.stopAll(),
  };
}

export async function run(context) {
  const [rows, targets] = [[], []];
  // One at a time, and with no round to warm up: the first stall counts like any other.
  for (const [name, { goal, ...setup }] of Object.entries(SETUPS)) {
    const start = () => startSetup(setup, context);
    rows.push(...(await interleave([{ name, start }], UNITS, { ...context, warmUp: false })));
    const { label, ...bounds } = goal ?? {};
    const value = medianOf(rows, name, label);
    if (value !== undefined) targets.push({ measure: `${name}: ${label}`, unit: UNITS[label], value, ...bounds });
  }
  return { rows, targets };
}
