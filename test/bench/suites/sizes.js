import { callSetups, ESPERANTO, NATS_REQUEST } from '../call-rig.js';
import { IN_FLIGHT } from '../measure.js';
import { interleave, ratio } from '../rounds.js';

export const title = `Larger arguments, ${IN_FLIGHT} in flight`;

const LARGE = { ...ESPERANTO, name: 'Esperanto, large datagrams' };
const SMALL = { ...ESPERANTO, name: 'Esperanto, 1,200-byte datagrams', limits: { datagramBytes: 1_200 } };
const SIZES = [1, 64].map((kib) => ({ kib, rate: `Calls/s at ${kib} KiB`, cpu: `CPU at ${kib} KiB` }));
const UNITS = Object.fromEntries([
  ...SIZES.map(({ rate }) => [rate, 'calls/s']),
  ...SIZES.map(({ cpu }) => [cpu, 'µs']),
]);

export const charted = SIZES.map(({ rate }) => rate);

async function round(rig) {
  const figures = {};
  for (const { kib, rate, cpu } of SIZES) {
    const { callsPerSecond, brokersUs, serverUs, clientUs } = await rig.throughput(kib * 1_024);
    Object.assign(figures, { [rate]: callsPerSecond, [cpu]: brokersUs + serverUs + clientUs });
  }
  return figures;
}

export async function run(context) {
  const rows = await interleave(callSetups([LARGE, SMALL, NATS_REQUEST], round, context), UNITS, context);
  const targetsOf = ({ name }, datagrams, goal) =>
    SIZES.map(({ rate }) => ({
      measure: `${rate}, ${datagrams} datagrams, against ${NATS_REQUEST.name}`,
      ...goal,
      ...ratio(rows, rate, name, NATS_REQUEST.name),
    }));
  return { rows, targets: [...targetsOf(LARGE, 'large', { atLeast: 1 }), ...targetsOf(SMALL, '1,200-byte')] };
}
