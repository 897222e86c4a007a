import { callSetups, ESPERANTO, mosquittoAt, NATS_REQUEST, withTls } from '../call-rig.js';
import { IN_FLIGHT } from '../measure.js';
import { interleave, ratio } from '../rounds.js';

export const title = `Larger arguments, ${IN_FLIGHT} in flight`;

const LARGE = { ...ESPERANTO, name: 'Esperanto, large datagrams' };
const SMALL = { ...ESPERANTO, name: 'Esperanto, 1,200-byte datagrams', limits: { datagramBytes: 1_200 } };
const NATS_TLS = withTls(NATS_REQUEST);
const SETUPS = [LARGE, SMALL, NATS_REQUEST, NATS_TLS, mosquittoAt(1), withTls(mosquittoAt(1))];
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
  const rows = await interleave(callSetups(SETUPS, round, context), UNITS, context);
  const against = ({ rate }, ours, theirs, goal) => ({
    measure: `${rate}, ${ours === LARGE ? 'large' : '1,200-byte'} datagrams, against ${theirs.name}`,
    ...goal,
    ...ratio(rows, rate, ours.name, theirs.name),
  });
  const [medium, large] = SIZES;
  const targets = [
    against(medium, LARGE, NATS_REQUEST, { atLeast: 1 }),
    against(large, LARGE, NATS_REQUEST, { atLeast: 1 }),
    against(medium, SMALL, NATS_REQUEST, { atLeast: 1.2 }),
    against(large, SMALL, NATS_REQUEST, { atLeast: 0.6 }),
    against(medium, SMALL, NATS_TLS),
    against(large, SMALL, NATS_TLS, { atLeast: 1 }),
  ];
  return { rows, targets };
}
