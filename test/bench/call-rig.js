// The brokers, the server and the client of one setup, each in a process of its own.
import { fileURLToPath } from 'node:url';
import { IN_FLIGHT } from './measure.js';
import { cpuMicroseconds } from './processes.js';
import { ARGUMENT_BYTES } from './workload.js';

const PEER = fileURLToPath(new URL('./peer.js', import.meta.url));

// `driver` names a file in drivers/, whose `startBrokers` is given the whole setup.
export const ESPERANTO = { name: 'Esperanto, one domain', driver: 'esperanto' };
export const TWO_DOMAINS = { name: 'Esperanto, two domains', driver: 'esperanto', domains: 2 };
export const NATS_REQUEST = { name: 'NATS core request()', driver: 'nats-request' };
export const GRPC = { name: 'Direct gRPC', driver: 'grpc' };
export const withTls = (setup) => ({ ...setup, name: `${setup.name}, TLS`, tls: true });
export const mosquittoAt = (qos) => ({ name: `Mosquitto QoS ${qos}`, driver: 'mosquitto', qos });

/** Makes setups for `interleave`, whose rounds are `round(rig)`. */
export function callSetups(setups, round, context) {
  return setups.map((setup) => ({
    name: setup.name,
    async start() {
      const rig = await startRig(setup, context);
      // One discarded round is too short for the compiler to finish with any of the JavaScript processes.
      await round(rig);
      return { round: () => round(rig) };
    },
  }));
}

async function startRig(setup, { processes, folder, ms }) {
  const driverUrl = new URL(`./drivers/${setup.driver}.js`, import.meta.url).href;
  const { startBrokers } = await import(driverUrl);
  const { brokers, settings } = await startBrokers(setup, processes, folder);
  async function startPeer(role) {
    const child = processes.start(process.execPath, [PEER, driverUrl, role, JSON.stringify(settings)]);
    await child.receive();
    return child;
  }
  const server = await startPeer('server');
  const client = await startPeer('client');
  // The server says no more, unless by dying, which must end the run and not leave the client waiting.
  const serverDied = server.receive();
  serverDied.catch(() => {});

  function ask(request) {
    client.send({ ms, ...request });
    return Promise.race([client.receive(), serverDied]);
  }
  const cpuTimes = () =>
    [brokers, [server], [client]].map((children) =>
      children.length === 0 ? NaN : children.reduce((sum, { pid }) => sum + cpuMicroseconds(pid), 0),
    );

  return {
    roundTrip: (bytes = ARGUMENT_BYTES) => ask({ bytes, inFlight: 1 }),
    async throughput(bytes = ARGUMENT_BYTES, inFlight = IN_FLIGHT) {
      const before = cpuTimes();
      const { calls, callsPerSecond } = await ask({ bytes, inFlight });
      const [brokersUs, serverUs, clientUs] = cpuTimes().map((after, index) => (after - before[index]) / calls);
      return { callsPerSecond, brokersUs, serverUs, clientUs };
    },
  };
}
