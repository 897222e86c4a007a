import { fileURLToPath } from 'node:url';
import { IN_FLIGHT } from '../measure.js';
import { cpuMicroseconds } from '../processes.js';
import { interleave, ratio } from '../rounds.js';
import { ARGUMENT_BYTES } from '../workload.js';

export const title = `Stored for an absent receiver, ${ARGUMENT_BYTES} bytes: ${IN_FLIGHT} in flight, and one at a time`;
export const charted = ['Writes/s', 'One write p50'];

const PEER = fileURLToPath(new URL('../durable-peer.js', import.meta.url));
const ESPERANTO = { name: 'Esperanto oneway, fsynced', driver: 'esperanto-durable' };
const SYNCED = { name: 'NATS JetStream, sync_interval: always', driver: 'jetstream-durable', syncAlways: true };
const UNSYNCED = { name: 'NATS JetStream, not fsynced', driver: 'jetstream-durable' };
const UNITS = { 'Writes/s': 'writes/s', 'One write p50': 'µs', p99: 'µs', 'Broker CPU': 'µs', 'Writer CPU': 'µs' };

async function start(setup, { processes, folder, ms }) {
  const driverUrl = new URL(`../drivers/${setup.driver}.js`, import.meta.url).href;
  const { startBroker } = await import(driverUrl);
  const broker = await startBroker(setup, processes, folder);
  const writer = processes.start(process.execPath, [PEER, driverUrl, broker.address]);
  await writer.receive();

  let written = 0;
  async function write(inFlight) {
    writer.send({ inFlight, ms });
    const result = await writer.receive();
    written += result.calls;
    return result;
  }
  const cpuTimes = () => [broker, writer].map(({ pid }) => cpuMicroseconds(pid));

  return {
    async round() {
      const { p50Us, p99Us } = await write(1);
      const before = cpuTimes();
      const { calls, callsPerSecond } = await write(IN_FLIGHT);
      const [brokerUs, writerUs] = cpuTimes().map((after, index) => (after - before[index]) / calls);
      const cpu = { 'Broker CPU': brokerUs, 'Writer CPU': writerUs };
      return { 'Writes/s': callsPerSecond, 'One write p50': p50Us, p99: p99Us, ...cpu };
    },
    /** The writer dies too, so that nothing but the store can bring the messages back. */
    async finish() {
      await Promise.all([writer.kill(), broker.kill()]);
      const { address } = await startBroker({ ...setup, data: broker.data }, processes, folder);
      await processes.start(process.execPath, [PEER, driverUrl, address, `${written}`]).receive();
    },
  };
}

export async function run(context) {
  const setups = [ESPERANTO, SYNCED, UNSYNCED].map((setup) => ({ ...setup, start: () => start(setup, context) }));
  const rows = await interleave(setups, UNITS, context);
  const against = (label, { name }, goal) => ({
    measure: `${label} against ${name}`,
    ...goal,
    ...ratio(rows, label, ESPERANTO.name, name),
  });
  const targets = [
    against('Writes/s', SYNCED, { atLeast: 3 }),
    against('Writes/s', UNSYNCED),
    against('One write p50', SYNCED),
  ];
  return { rows, targets };
}
