import { fileURLToPath } from 'node:url';
import { BROKER_HOST, createLossyLink } from '../lossy-link.js';
import { interleave, ratio } from '../rounds.js';
import { startMediator, startMosquitto } from '../servers.js';

const LOSS_PERCENT = 5;
const PAIRS = 10;
const STEADY_EVERY_MS = 2;
/** The default `--ms` gives each p99 1,000 calls. */
const CALLS_PER_MS = 1;
const PEER = fileURLToPath(new URL('../loss-peer.js', import.meta.url));

export const title = `Calls with ${LOSS_PERCENT}% of packets dropped each way, between network namespaces`;

const ESPERANTO = {
  name: 'Esperanto',
  system: 'esperanto',
  startBroker: (processes, folder, place) => startMediator(processes, folder, { ...place, flags: ['--insecure'] }),
};
const MOSQUITTO = { name: 'Mosquitto QoS 1', system: 'mosquitto', startBroker: startMosquitto };

// TCP repairs a loss quickly only when later packets reveal it, so it is measured both with and without them.
const IN_TURN = 'p99 one at a time';
const STEADY = `p99 at ${1_000 / STEADY_EVERY_MS} calls/s`;
const UNITS = { [IN_TURN]: 'ms', [STEADY]: 'ms', 'p50 one at a time': 'ms', 'Packets a call': '', Dropped: '%' };
export const charted = [IN_TURN, STEADY];

async function start({ system, startBroker }, { processes, folder, ms }) {
  const link = await createLossyLink(processes, LOSS_PERCENT);
  const place = { host: BROKER_HOST, port: 7400, prefix: link.brokerPrefix };
  await startBroker(processes, folder, place);
  async function startPeer(role) {
    const [program, ...args] = [...link.devicesPrefix, process.execPath, PEER, system, role];
    const child = processes.start(program, [...args, place.host, String(place.port), String(PAIRS)]);
    await child.receive();
    return child;
  }
  const servers = await startPeer('server');
  const clients = await startPeer('client');
  // The servers say no more, unless by dying, which must end the run and not leave the clients waiting.
  const serversDied = servers.receive();
  serversDied.catch(() => {});
  function measure(request) {
    clients.send(request);
    return Promise.race([clients.receive(), serversDied]);
  }

  // A count and not a time, or the system that stalls would have the fewest samples.
  const calls = PAIRS * Math.ceil((ms * CALLS_PER_MS) / PAIRS);
  // This warms up, before any loss.
  await measure({ calls: 5 * calls });
  link.start();
  async function round() {
    const before = link.count();
    const inTurn = await measure({ calls });
    const steady = await measure({ calls, everyMs: STEADY_EVERY_MS });
    const after = link.count();
    const packets = after.arrived - before.arrived;
    return {
      [IN_TURN]: inTurn.p99Ms,
      [STEADY]: steady.p99Ms,
      'p50 one at a time': inTurn.p50Ms,
      'Packets a call': packets / (2 * calls),
      Dropped: (100 * (after.dropped - before.dropped)) / packets,
    };
  }
  return { round, finish: link.check };
}

export async function run(context) {
  const setups = [ESPERANTO, MOSQUITTO].map((setup) => ({ name: setup.name, start: () => start(setup, context) }));
  const rows = await interleave(setups, UNITS, { ...context, warmUp: false });
  const targets = [IN_TURN, STEADY].map((label) => ({
    measure: `${label}, under loss, against ${MOSQUITTO.name}`,
    atMost: 0.5,
    ...ratio(rows, label, ESPERANTO.name, MOSQUITTO.name),
  }));
  return { rows, targets };
}
