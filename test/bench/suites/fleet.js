import { once } from 'node:events';
import { createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { withTls } from '../call-rig.js';
import { ask, sizeFrom } from '../crowd.js';
import { cpuMicroseconds, residentBytes } from '../processes.js';
import { interleave, medianOf } from '../rounds.js';

const DEVICES = sizeFrom('BENCH_DEVICES', 10_000);

export const title = `${DEVICES.toLocaleString('en')} devices on one broker`;
export const charted = ['Calls/s'];

const CROWD = fileURLToPath(new URL('../fleet-devices.js', import.meta.url));
/** With a young generation of the usual size, the devices of one process would spend their time collecting garbage. */
const CROWD_FLAGS = ['--min-semi-space-size=128', '--max-semi-space-size=128'];
const DEVICES_PER_PROCESS = 5_000;
/** With the usual `--ms` a spell lasts 6 s, in which each idle device pings twice. */
const SPELL_IN_MEASUREMENTS = 6;
const IDLE_SPELLS = 2;
/** A call waits behind one from every other device, so calling is measured for long, and once. */
const CALLING_SPELLS = 4;
const LONGEST_RETURN_MS = 120_000;
/** Below the range from which systems pick. */
const FIRST_FIXED_PORT = 27_400;

const ESPERANTO = { name: 'Esperanto', driver: 'esperanto' };
const THRIFTY = { name: 'Esperanto, 60 s keepalive', driver: 'esperanto', keepalive: 60_000 };
const PEERS = [
  { name: 'NATS core request()', driver: 'nats' },
  { name: 'Mosquitto QoS 1', driver: 'mosquitto' },
].flatMap((setup) => [setup, withTls(setup)]);

const UNITS = {
  'Idle CPU': '%',
  'Idle CPU at first': '%',
  'Memory, each': 'KB',
  'All back': 's',
  'Not back in 2 min': '',
  'Calls/s': 'calls/s',
  'Broker CPU': 'µs',
  'Server CPU': 'µs',
  'Device CPU': 'µs',
  Timeouts: '',
  'Lost connections': '',
};

const percentOf = ({ cpuUs: [us], seconds }) => us / seconds / 10_000;
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/** While the broker is down, one of the redialling devices would soon be given a port that the system had picked. */
async function freeFixedPort(first) {
  for (let port = first; ; port++) {
    const server = createServer().listen(port, '127.0.0.1');
    try {
      await once(server, 'listening');
      await once(server.close(), 'close');
      return port;
    } catch (error) {
      if (error.code !== 'EADDRINUSE') throw error;
    }
  }
}

/** Resolves to what `work` gives, the seconds that it took, and the CPU time of each group of processes meanwhile. */
async function timed(groups, work) {
  const cpuTimes = () => groups.map((children) => sum(children.map(({ pid }) => cpuMicroseconds(pid))));
  const [startMs, before] = [performance.now(), cpuTimes()];
  const result = await work();
  const seconds = (performance.now() - startMs) / 1_000;
  return { result, seconds, cpuUs: cpuTimes().map((after, index) => after - before[index]) };
}

/** One fleet fills the machine, so each setup has it to itself, from start to end. */
async function liveThrough(setup, port, { processes, folder, ms }) {
  const { startBroker } = await import(`../fleets/${setup.driver}.js`);
  const spellMs = SPELL_IN_MEASUREMENTS * ms;
  const broker = await startBroker({ ...setup, port }, processes, folder);
  const terms = [CROWD, setup.driver, JSON.stringify(broker.settings)];
  const startCrowd = (name, count) => processes.start(process.execPath, [...CROWD_FLAGS, ...terms, name, `${count}`]);
  const crowds = [];
  for (let first = 0; first < DEVICES; first += DEVICES_PER_PROCESS)
    crowds.push(startCrowd(`device-${first}`, Math.min(DEVICES_PER_PROCESS, DEVICES - first)));
  const askAll = (command, more) => Promise.all(crowds.map((crowd) => ask(crowd, command, more)));
  const countLosses = async () => sum((await askAll('roll')).map(({ losses }) => losses));

  const emptyBytes = residentBytes(broker.pid);
  await askAll('connect');
  // The devices connected together, and so ping together. Only a whole period shows the mean.
  const idleMs = setup.keepalive === undefined ? IDLE_SPELLS * spellMs : setup.keepalive * Math.min(1, ms / 1_000);
  const firstIdle = await timed([[broker]], () => sleep(setup.keepalive === undefined ? spellMs : spellMs + idleMs));
  const idle = await timed([[broker]], () => sleep(idleMs));
  const idling = {
    'Idle CPU at first': percentOf(firstIdle),
    'Idle CPU': percentOf(idle),
    'Memory, each': (residentBytes(broker.pid) - emptyBytes) / DEVICES / 1_000,
    'Lost connections': await countLosses(),
  };
  if (setup.keepalive !== undefined) return idling;

  /** Being connected means being served: one call from each. */
  async function startServer() {
    const server = startCrowd('server', 0);
    await ask(server, 'serve');
    await askAll('callOnce');
    return server;
  }
  const server = await startServer();
  const calling = await timed([[broker], [server], crowds], () => askAll('call', { ms: CALLING_SPELLS * spellMs }));
  const calls = sum(calling.result.map((crowd) => crowd.calls));
  const [brokerUs, serverUs, deviceUs] = calling.cpuUs.map((us) => us / calls);
  const working = {
    ...idling,
    'Calls/s': calls / calling.seconds,
    'Broker CPU': brokerUs,
    'Server CPU': serverUs,
    'Device CPU': deviceUs,
    Timeouts: sum(calling.result.map(({ timeouts }) => timeouts)),
    'Lost connections': idling['Lost connections'] + (await countLosses()),
  };

  await server.kill();
  const killedAtMs = performance.now();
  await broker.kill();
  await startBroker({ ...setup, port }, processes, folder);
  const returns = await askAll('return', { ms: LONGEST_RETURN_MS });
  const backSeconds = (performance.now() - killedAtMs) / 1_000;
  const away = sum(returns.map((crowd) => crowd.away));
  if (away > 0) return { ...working, 'Not back in 2 min': away };
  await startServer();
  return { ...working, 'All back': backSeconds };
}

export async function run(context) {
  let port = FIRST_FIXED_PORT;
  const setups = [ESPERANTO, THRIFTY, ...PEERS].map((setup) => ({
    name: setup.name,
    async start() {
      port = await freeFixedPort(port + 1);
      const figures = await liveThrough(setup, port, context).finally(() => context.processes.stopAll());
      return { round: () => figures };
    },
  }));
  const rows = await interleave(setups, UNITS, { only: context.only, rounds: 1, warmUp: false });
  function target(measure, { name }, label, bounds) {
    const value = medianOf(rows, name, label);
    return { measure, unit: UNITS[label], value, ...bounds, ...(value === undefined && { missing: 'it did not run' }) };
  }
  return {
    rows,
    targets: [
      target('Calls/s with one in flight from each device', ESPERANTO, 'Calls/s', { atLeast: 10_000 }),
      target('Calls that timed out', ESPERANTO, 'Timeouts', { atMost: 0 }),
      target('Connections lost, idle or calling', ESPERANTO, 'Lost connections', { atMost: 0 }),
      target('From killing the mediator until all are back', ESPERANTO, 'All back', { atMost: 15 }),
      target("The mediator's share of a core while the devices are idle", ESPERANTO, 'Idle CPU', { atMost: 8 }),
      target('The same with a keepalive of 60 s', THRIFTY, 'Idle CPU', { atMost: 1 }),
      target("The mediator's resident memory for each device", ESPERANTO, 'Memory, each', { atMost: 30 }),
    ],
  };
}
