import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { BROKER_HOST, createLossyLink } from '../lossy-link.js';
import { interleave, medianOf } from '../rounds.js';
import { startMediator, startMosquitto } from '../servers.js';

const PEER = fileURLToPath(new URL('../air-peer.js', import.meta.url));
const WARM_UP_CALLS = 3;
const CALLS = 10;
/** The default `--ms` gives calls 1.5 s apart, and a keepalive of 60 s. */
const GAP_PER_MS = 1.5;
const KEEPALIVE_PER_MS = 60;
const MINUTES_A_MONTH = 30 * 24 * 60;

export const title = 'Bytes at a device, both ways, with IP headers';

const [REQUEST, ONE_WAY, IDLE] = ['Request and reply', 'One-way call', 'Idle for a month, at 60 s'];
const UNITS = { [REQUEST]: 'B', [ONE_WAY]: 'B', [IDLE]: 'MB' };
const GOALS = { [REQUEST]: 300, [ONE_WAY]: 220, [IDLE]: 6 };

async function startEsperanto(processes, folder, place) {
  await startMediator(processes, folder, { ...place, flags: ['--insecure'] });
}

async function startMosquittoWithTls(processes, folder, place) {
  const { certificate } = await startMosquitto(processes, folder, { ...place, tls: true });
  return { certificate };
}

const ESPERANTO = { system: 'esperanto', startBroker: startEsperanto };
const MOSQUITTO = { system: 'mosquitto', startBroker: startMosquittoWithTls };
// An answer that takes a while, as one from across a network does, leaves no acknowledgement a packet to ride in.
const SETUPS = [
  { ...ESPERANTO, name: 'Esperanto, server 40 ms away', serverMs: 40 },
  { ...ESPERANTO, name: 'Esperanto, server at hand', serverMs: 0 },
  { ...MOSQUITTO, name: 'Mosquitto QoS 1, server 40 ms away', qos: 1, serverMs: 40 },
  { ...MOSQUITTO, name: 'Mosquitto QoS 1, server at hand', qos: 1, serverMs: 0 },
  { ...MOSQUITTO, name: 'Mosquitto QoS 2, server 40 ms away', qos: 2, serverMs: 40 },
];

async function start({ startBroker, ...setup }, { processes, folder, ms }) {
  const link = await createLossyLink(processes, 0);
  const place = { host: BROKER_HOST, port: 7400 };
  const keepaliveMs = 1_000 * Math.min(60, Math.ceil((KEEPALIVE_PER_MS * ms) / 1_000));
  const told = await startBroker(processes, folder, { ...place, prefix: link.brokerPrefix });
  const settings = JSON.stringify({ ...setup, ...place, ...told, keepaliveMs });
  async function startPeer(role, [program, ...args]) {
    const child = processes.start(program, [...args, process.execPath, PEER, role, settings]);
    await child.receive();
    return child;
  }
  await startPeer('server', link.brokerPrefix);
  const device = await startPeer('device', link.devicesPrefix);
  link.start();

  async function bytesFor(method, count) {
    const before = link.count().bytes;
    for (let call = 0; call < count; call++) {
      device.send({ method, value: 100_000 + call });
      await device.receive();
      await sleep(GAP_PER_MS * ms);
    }
    return (link.count().bytes - before) / count;
  }
  async function measure() {
    const figures = {};
    for (const [label, method] of Object.entries({ [REQUEST]: 'ask', [ONE_WAY]: 'tell' })) {
      await bytesFor(method, WARM_UP_CALLS);
      figures[label] = await bytesFor(method, CALLS);
    }
    // Long enough for one ping, and too short for two.
    const before = link.count().bytes;
    await sleep(1.2 * keepaliveMs);
    return { ...figures, [IDLE]: ((link.count().bytes - before) * MINUTES_A_MONTH) / 1e6 };
  }
  // Counts do not depend on the machine's load, so the setups wait side by side, and once.
  const measured = measure();
  measured.catch(() => {});
  return { round: () => measured };
}

export async function run(context) {
  const setups = SETUPS.map((setup) => ({ name: setup.name, start: () => start(setup, context) }));
  const rows = await interleave(setups, UNITS, { ...context, rounds: 1, warmUp: false });
  const [{ name }] = SETUPS;
  const targets = Object.entries(GOALS).map(([label, atMost]) => {
    const value = medianOf(rows, name, label);
    return { measure: label, unit: UNITS[label], atMost, value, missing: value === undefined && `${name} did not run` };
  });
  return { rows, targets };
}
