import { callSetups, ESPERANTO, GRPC, mosquittoAt, NATS_REQUEST, TWO_DOMAINS, withTls } from '../call-rig.js';
import { IN_FLIGHT } from '../measure.js';
import { interleave, ratio } from '../rounds.js';
import { ARGUMENT_BYTES } from '../workload.js';

export const title = `Calls with ${ARGUMENT_BYTES} bytes: ${IN_FLIGHT} in flight, and one at a time`;
export const charted = ['Calls/s', 'Round trip p50'];

const NATS_PUBLISH = { name: 'NATS core, plain publish', driver: 'nats-publish' };
const JETSTREAM = { name: 'NATS JetStream both ways', driver: 'jetstream' };
const [QOS_1, QOS_2] = [1, 2].map(mosquittoAt);
const [NATS_TLS, QOS_1_TLS, QOS_2_TLS] = [NATS_REQUEST, QOS_1, QOS_2].map(withTls);
const SETUPS = [
  ESPERANTO,
  TWO_DOMAINS,
  NATS_REQUEST,
  NATS_TLS,
  NATS_PUBLISH,
  JETSTREAM,
  QOS_1,
  QOS_1_TLS,
  QOS_2,
  QOS_2_TLS,
  GRPC,
];
const UNITS = {
  'Calls/s': 'calls/s',
  'Round trip p50': 'µs',
  p99: 'µs',
  'Broker CPU': 'µs',
  'Server CPU': 'µs',
  'Client CPU': 'µs',
};

async function round(rig) {
  const { p50Us, p99Us } = await rig.roundTrip();
  const { callsPerSecond, brokersUs, serverUs, clientUs } = await rig.throughput();
  const cpu = { 'Broker CPU': brokersUs, 'Server CPU': serverUs, 'Client CPU': clientUs };
  return { 'Calls/s': callsPerSecond, 'Round trip p50': p50Us, p99: p99Us, ...cpu };
}

export async function run(context) {
  const rows = await interleave(callSetups(SETUPS, round, context), UNITS, context);
  const against = (label, { name }, goal) => ({
    measure: `${label} against ${name}`,
    ...goal,
    ...ratio(rows, label, ESPERANTO.name, name),
  });
  const targets = [
    against('Calls/s', NATS_REQUEST, { atLeast: 2.5 }),
    against('Calls/s', NATS_TLS),
    against('Calls/s', JETSTREAM, { atLeast: 5 }),
    against('Calls/s', QOS_2, { atLeast: 10 }),
    against('Calls/s', QOS_2_TLS),
    against('Calls/s', NATS_PUBLISH),
    against('Round trip p50', NATS_REQUEST, { atMost: 1.2 }),
    against('Round trip p50', NATS_TLS),
    {
      measure: 'Calls/s in two domains against one',
      atLeast: 0.5,
      ...ratio(rows, 'Calls/s', TWO_DOMAINS.name, ESPERANTO.name),
    },
  ];
  return { rows, targets };
}
