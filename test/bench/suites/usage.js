import { callSetups } from '../call-rig.js';
import { IN_FLIGHT, percentile } from '../measure.js';
import { interleave } from '../rounds.js';
import { ARGUMENT_BYTES } from '../workload.js';

export const title = `Accounting on and off: calls with ${ARGUMENT_BYTES} bytes, ${IN_FLIGHT} in flight`;
export const charted = [];

/** Two processes of the same code differ by a few percent for as long as they live, so each setup runs in several. */
const COPIES = ['A', 'B', 'C', 'D'];
const on = (copy) => ({ name: `Esperanto, accounting on, ${copy}`, driver: 'esperanto' });
const off = (copy) => ({ name: `Esperanto, accounting off, ${copy}`, driver: 'esperanto', flags: ['--no-usage'] });
/** Neither kind always has its turn first. */
const SETUPS = COPIES.flatMap((copy, index) => (index % 2 === 0 ? [on(copy), off(copy)] : [off(copy), on(copy)]));
const UNITS = { 'Calls/s': 'calls/s', 'Broker CPU': 'µs' };
/** The difference is far smaller than the machine's drift, so turns are short and many. */
const TURNS_PER_ROUND = 17;

/** A mediator whose compiler is still at work would decide the result. */
const WARM_UP_TURNS = 20;
const warm = new WeakSet();

async function round(rig) {
  if (!warm.has(rig)) for (let turn = 0; turn < WARM_UP_TURNS; turn++) await rig.throughput();
  warm.add(rig);
  const { callsPerSecond, brokersUs } = await rig.throughput();
  return { 'Calls/s': callsPerSecond, 'Broker CPU': brokersUs };
}

/** The median, over turns, of the mean figure of some setups over that of others. */
function against(rows, label, ours, theirs) {
  const valuesOf = ({ name }) => rows.find((row) => row.setup === name)?.figures[label]?.values;
  const absent = [...ours, ...theirs].find((setup) => !valuesOf(setup));
  if (absent) return { unit: '×', missing: `${absent.name} did not run` };
  const mean = (setups, turn) => setups.reduce((sum, setup) => sum + valuesOf(setup)[turn], 0) / setups.length;
  const ratios = valuesOf(ours[0]).map((_, turn) => mean(ours, turn) / mean(theirs, turn));
  return { unit: '×', value: percentile(ratios, 50) };
}

export async function run(context) {
  const turns = { ...context, rounds: context.rounds * TURNS_PER_ROUND, ms: Math.ceil(context.ms / 4) };
  const rows = await interleave(callSetups(SETUPS, round, turns), UNITS, turns);
  const [ons, offs] = [COPIES.map(on), COPIES.map(off)];
  const targets = [
    { measure: 'Calls/s with accounting against without', atLeast: 0.97, ...against(rows, 'Calls/s', ons, offs) },
    { measure: 'Broker CPU with accounting against without', ...against(rows, 'Broker CPU', ons, offs) },
    { measure: 'Calls/s of two halves of those without', ...against(rows, 'Calls/s', offs.slice(0, 2), offs.slice(2)) },
  ];
  return { rows, targets };
}
