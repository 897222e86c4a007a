import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { sizeFrom } from '../crowd.js';
import { IN_FLIGHT, percentile } from '../measure.js';
import { cpuMicroseconds } from '../processes.js';
import { interleave, ratio } from '../rounds.js';
import { startMediator, startMosquitto } from '../servers.js';

const SUBSCRIBERS = sizeFrom('BENCH_SUBSCRIBERS', 1_000);

export const title = `One event to ${SUBSCRIBERS.toLocaleString('en')} subscribers`;

const PEER = fileURLToPath(new URL('../fan-out-peer.js', import.meta.url));
const [OURS, THEIRS, THEIRS_TLS] = ['Esperanto', 'Mosquitto QoS 1', 'Mosquitto QoS 1, TLS'];
const [REACH, ANSWER] = ['A lone event reaches all', 'And its publisher is answered'];
/** Long enough for every process to be idle again. */
const LONE_GAP_MS = 100;
const SETUPS = {
  [OURS]: { system: 'esperanto', startBroker: startMediator },
  [THEIRS]: { system: 'mqtt', startBroker: startMosquitto },
  [THEIRS_TLS]: { system: 'mqtt', startBroker: startMosquitto, tls: true },
};
const UNITS = {
  'Deliveries/s': 'deliveries/s',
  'Broker CPU': 'µs',
  'Subscriber CPU': 'µs',
  [REACH]: 'ms',
  [ANSWER]: 'ms',
  'Its broker CPU': 'ms',
  'Its subscriber CPU': 'ms',
};

async function startSetup({ system, startBroker, tls }, { processes, folder, ms }) {
  const broker = await startBroker(processes, folder, { tls });
  const trust = tls ? [broker.certificate] : [];
  const [subscribers, publisher] = ['subscribers', 'publisher'].map((role) =>
    processes.start(process.execPath, [PEER, system, role, broker.address, `${SUBSCRIBERS}`, ...trust]),
  );
  await Promise.all([subscribers.receive(), publisher.receive()]);

  let published = 0;
  /** Resolves to the milliseconds until every subscriber has had every event, and until the publisher too has been answered. */
  async function deliver(events) {
    const startMs = performance.now();
    published += events;
    for (const peer of [subscribers, publisher]) peer.send({ upTo: published });
    await subscribers.receive();
    const reachMs = performance.now() - startMs;
    await publisher.receive();
    return { reachMs, answerMs: performance.now() - startMs };
  }
  const cpuTimes = () => [broker, subscribers].map(({ pid }) => cpuMicroseconds(pid));

  async function round() {
    // The work is fixed and not the time, because a broker that answers before it delivers could queue without end.
    const events = Math.ceil((ms * 2 * IN_FLIGHT) / 1_000);
    const before = cpuTimes();
    const deliveriesPerSecond = (events * SUBSCRIBERS) / ((await deliver(events)).answerMs / 1_000);
    const [brokerUs, subscriberUs] = cpuTimes().map((after, index) => (after - before[index]) / (events * SUBSCRIBERS));
    await sleep(LONE_GAP_MS);
    const [lone, beforeLone] = [[], cpuTimes()];
    for (
      const endMs = performance.now() + 3 * ms;
      lone.length === 0 || performance.now() < endMs;
      await sleep(LONE_GAP_MS)
    )
      lone.push(await deliver(1));
    const [brokerMs, subscriberMs] = cpuTimes().map(
      (after, index) => (after - beforeLone[index]) / lone.length / 1_000,
    );
    const loneMedian = (name) =>
      percentile(
        lone.map((times) => times[name]),
        50,
      );
    return {
      'Deliveries/s': deliveriesPerSecond,
      'Broker CPU': brokerUs,
      'Subscriber CPU': subscriberUs,
      [REACH]: loneMedian('reachMs'),
      [ANSWER]: loneMedian('answerMs'),
      'Its broker CPU': brokerMs,
      'Its subscriber CPU': subscriberMs,
    };
  }
  return { round };
}

export async function run(context) {
  const setups = Object.entries(SETUPS).map(([name, setup]) => ({ name, start: () => startSetup(setup, context) }));
  const rows = await interleave(setups, UNITS, context);
  const targets = [
    { measure: `Deliveries/s against ${THEIRS}`, atLeast: 1, ...ratio(rows, 'Deliveries/s', OURS, THEIRS) },
    ...[THEIRS, THEIRS_TLS].flatMap((theirs) => [
      { measure: `A lone event's time against ${theirs}`, atMost: 1, ...ratio(rows, REACH, OURS, theirs) },
      { measure: `With its publisher's answer, against ${theirs}`, ...ratio(rows, ANSWER, OURS, theirs) },
    ]),
  ];
  return { rows, targets };
}
