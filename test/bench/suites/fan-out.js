import { fileURLToPath } from 'node:url';
import { sizeFrom } from '../crowd.js';
import { IN_FLIGHT, percentile } from '../measure.js';
import { cpuMicroseconds } from '../processes.js';
import { interleave, ratio } from '../rounds.js';
import { startMediator, startMosquitto } from '../servers.js';

const SUBSCRIBERS = sizeFrom('BENCH_SUBSCRIBERS', 1_000);

export const title = `One event to ${SUBSCRIBERS.toLocaleString('en')} subscribers`;

const PEER = fileURLToPath(new URL('../fan-out-peer.js', import.meta.url));
const [OURS, THEIRS] = ['Esperanto', 'Mosquitto QoS 1'];
const SETUPS = {
  [OURS]: { system: 'esperanto', startBroker: startMediator },
  [THEIRS]: { system: 'mqtt', startBroker: startMosquitto },
};
const UNITS = {
  'Deliveries/s': 'deliveries/s',
  'Broker CPU': 'µs',
  'Subscriber CPU': 'µs',
  'A lone event reaches all': 'ms',
};

async function startSetup({ system, startBroker }, { processes, folder, ms }) {
  const broker = await startBroker(processes, folder);
  const [subscribers, publisher] = ['subscribers', 'publisher'].map((role) =>
    processes.start(process.execPath, [PEER, system, role, broker.address, `${SUBSCRIBERS}`]),
  );
  await Promise.all([subscribers.receive(), publisher.receive()]);

  let published = 0;
  /** Resolves to the milliseconds until every subscriber has had every event, and the publisher has been answered. */
  async function deliver(events) {
    const startMs = performance.now();
    published += events;
    for (const peer of [subscribers, publisher]) peer.send({ upTo: published });
    await Promise.all([subscribers.receive(), publisher.receive()]);
    return performance.now() - startMs;
  }
  const cpuTimes = () => [broker, subscribers].map(({ pid }) => cpuMicroseconds(pid));

  async function round() {
    // The work is fixed and not the time, because a broker that answers before it delivers could queue without end.
    const events = Math.ceil((ms * 2 * IN_FLIGHT) / 500);
    const before = cpuTimes();
    const deliveriesPerSecond = (events * SUBSCRIBERS) / ((await deliver(events)) / 1_000);
    const [brokerUs, subscriberUs] = cpuTimes().map((after, index) => (after - before[index]) / (events * SUBSCRIBERS));
    const loneMs = [];
    for (const endMs = performance.now() + ms; loneMs.length === 0 || performance.now() < endMs;) {
      loneMs.push(await deliver(1));
    }
    return {
      'Deliveries/s': deliveriesPerSecond,
      'Broker CPU': brokerUs,
      'Subscriber CPU': subscriberUs,
      'A lone event reaches all': percentile(loneMs, 50),
    };
  }
  return { round };
}

export async function run(context) {
  const setups = Object.entries(SETUPS).map(([name, setup]) => ({ name, start: () => startSetup(setup, context) }));
  const rows = await interleave(setups, UNITS, context);
  const targets = [
    { measure: `Deliveries/s against ${THEIRS}`, atLeast: 1, ...ratio(rows, 'Deliveries/s', OURS, THEIRS) },
    { measure: `A lone event's time against ${THEIRS}`, ...ratio(rows, 'A lone event reaches all', OURS, THEIRS) },
  ];
  return { rows, targets };
}
