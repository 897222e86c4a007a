import { once } from 'node:events';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { sizeFrom } from '../crowd.js';
import { percentile } from '../measure.js';
import { cpuMicroseconds } from '../processes.js';

const DEVICES = sizeFrom('BENCH_DEVICES', 10_000);

export const title = `${DEVICES.toLocaleString('en')} devices on one mediator`;

const MEDIATOR = fileURLToPath(new URL('../fleet-mediator.js', import.meta.url));
const CROWD = fileURLToPath(new URL('../fleet-devices.js', import.meta.url));
const DEVICES_PER_PROCESS = 5_000;
/** With the usual `--ms` a spell lasts 3 s, in which each idle device pings once. */
const SPELL_IN_MEASUREMENTS = 6;
/** A call waits behind one from every other device, so calling takes long to settle and is measured once. */
const CALLING_SPELLS = 3;
const LONGEST_RETURN_MS = 120_000;
/** Below the range from which systems pick. */
const FIRST_FIXED_PORT = 27_400;

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

function ask(child, command, more) {
  child.send({ command, ...more });
  return child.receive();
}

/** While the mediator is down, one of the redialling devices would soon be given a port that the system had picked. */
async function freeFixedAddress() {
  for (let port = FIRST_FIXED_PORT; ; port++) {
    const server = createServer().listen(port, '127.0.0.1');
    try {
      await once(server, 'listening');
      await once(server.close(), 'close');
      return `127.0.0.1:${port}`;
    } catch (error) {
      if (error.code !== 'EADDRINUSE') throw error;
    }
  }
}

async function startMediator({ processes, folder }, listen) {
  const child = processes.start(process.execPath, ['--expose-gc', MEDIATOR, listen, join(folder, 'data')]);
  return { ...child, ...(await child.receive()) };
}

/** Resolves to the seconds that `work` took, and the share of one core that the mediator used meanwhile. */
async function timed({ pid }, work) {
  const [startMs, startUs] = [performance.now(), cpuMicroseconds(pid)];
  const result = await work();
  const seconds = (performance.now() - startMs) / 1_000;
  return { result, seconds, corePercent: (cpuMicroseconds(pid) - startUs) / seconds / 10_000 };
}

export async function run(context) {
  const { processes, rounds } = context;
  const ms = SPELL_IN_MEASUREMENTS * context.ms;
  const mediator = await startMediator(context, await freeFixedAddress());
  const startCrowd = (name, count) => processes.start(process.execPath, [CROWD, mediator.address, name, `${count}`]);
  const crowds = [];
  for (let first = 0; first < DEVICES; first += DEVICES_PER_PROCESS) {
    crowds.push(startCrowd(`device-${first}`, Math.min(DEVICES_PER_PROCESS, DEVICES - first)));
  }
  const askAll = (command, more) => Promise.all(crowds.map((crowd) => ask(crowd, command, more)));
  const countLosses = async () => sum((await askAll('roll')).map(({ losses }) => losses));
  const figures = {};
  const record = (label, unit, value) => (figures[label] ??= { unit, values: [] }).values.push(value);

  await ask(startCrowd('server', 0), 'serve');
  const empty = await ask(mediator, 'memory');
  await askAll('connect');
  await countLosses();
  for (let round = 0; round < rounds; round++) {
    record('Idle CPU', '%', (await timed(mediator, () => sleep(ms))).corePercent);
  }
  const full = await ask(mediator, 'memory');
  record('Resident, each', 'KB', (full.residentBytes - empty.residentBytes) / DEVICES / 1_000);
  record('Live, each', 'KB', (full.liveBytes - empty.liveBytes) / DEVICES / 1_000);
  const lostIdle = await countLosses();

  const killedAtMs = performance.now();
  await mediator.kill();
  const restarted = await startMediator(context, mediator.address);
  await askAll('return', { ms: LONGEST_RETURN_MS });
  record('All back', 's', (performance.now() - killedAtMs) / 1_000);
  // Being back means being served: one call from each.
  await askAll('callOnce');
  const { webSockets } = await ask(restarted, 'memory');

  await countLosses();
  const { result, seconds } = await timed(restarted, () => askAll('call', { ms: CALLING_SPELLS * ms }));
  record('Calls/s', 'calls/s', sum(result.map(({ calls }) => calls)) / seconds);
  const lostCalling = await countLosses();
  const timeouts = sum(result.map((crowd) => crowd.timeouts));

  function target(measure, label, bounds) {
    const { unit, values } = figures[label];
    const value = percentile(values, 50);
    return { measure, unit, value, ...bounds, ...(Number.isNaN(value) && { missing: 'it needs /proc' }) };
  }
  return {
    rows: [{ setup: 'Esperanto', figures }],
    targets: [
      target("The mediator's resident memory for each device", 'Resident, each', { atMost: 30 }),
      target("The mediator's share of a core while the devices are idle", 'Idle CPU', { atMost: 15 }),
      target('From killing the mediator until all are back', 'All back', { atMost: 30 }),
      target('Calls/s with one in flight from each device', 'Calls/s'),
      { measure: 'Calls that timed out', unit: '', value: timeouts, atMost: 0 },
      { measure: 'Connections lost while idle', unit: '', value: lostIdle, atMost: 0 },
      { measure: 'Connections lost when all began to call at once', unit: '', value: lostCalling },
      { measure: 'Devices that fell back to a WebSocket, at first', unit: '', value: full.webSockets },
      { measure: 'Devices that fell back to a WebSocket, after the restart', unit: '', value: webSockets },
    ],
  };
}
