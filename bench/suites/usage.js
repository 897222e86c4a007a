import { callSetups } from '../call-rig.js';
import { IN_FLIGHT, percentile } from '../measure.js';
import { interleave } from '../rounds.js';
import { ARGUMENT_BYTES } from '../workload.js';

export const title = `Accounting on and off: calls with ${ARGUMENT_BYTES} bytes, ${IN_FLIGHT} in flight`;
export const charted = [];

const ON = { name: 'Esperanto, accounting on', driver: 'esperanto' };
const OFF = { name: 'Esperanto, accounting off', driver: 'esperanto', flags: ['--no-usage'] };
/** Two setups that are the same show how much of a difference is noise. */
const CONTROL = { ...OFF, name: 'Esperanto, accounting off again' };
const UNITS = { 'Calls/s': 'calls/s', 'Broker CPU': 'µs' };
/** The difference is far smaller than the machine's drift, so turns are short and many. */
const TURNS_PER_ROUND = 10;

/** A mediator whose compiler is still at work would decide the result. */
const WARM_UP_TURNS = 20;
const warm = new WeakSet();

async function round(rig) {
  if (!warm.has(rig)) for (let turn = 0; turn < WARM_UP_TURNS; turn++) await rig.throughput();
  warm.add(rig);
  const { callsPerSecond, brokersUs } = await rig.throughput();
  return { 'Calls/s': callsPerSecond, 'Broker CPU': brokersUs };
}

/** The median, over turns, of a setup's figure over that of the setup without accounting. */
function againstOff(rows, label, { name }) {
  const [ours, theirs] = [name, OFF.name].map((setup) => rows.find((row) => row.setup === setup)?.figures[label]);
  if (!ours || !theirs) return { unit: '×', missing: `${ours ? OFF.name : name} did not run` };
  const ratios = ours.values.map((value, turn) => value / theirs.values[turn]);
  return { unit: '×', value: percentile(ratios, 50) };
}

export async function run(context) {
  const turns = { ...context, rounds: context.rounds * TURNS_PER_ROUND, ms: Math.ceil(context.ms / 2) };
  const rows = await interleave(callSetups([ON, OFF, CONTROL], round, turns), UNITS, turns);
  const targets = [
    { measure: 'Calls/s with accounting against without', atLeast: 0.97, ...againstOff(rows, 'Calls/s', ON) },
    { measure: 'Broker CPU with accounting against without', ...againstOff(rows, 'Broker CPU', ON) },
    { measure: 'Calls/s of two setups without accounting', ...againstOff(rows, 'Calls/s', CONTROL) },
  ];
  return { rows, targets };
}
