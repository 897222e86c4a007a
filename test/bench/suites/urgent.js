import { fileURLToPath } from 'node:url';
import { BROKER_HOST, createLossyLink, DEVICES_HOST, requireNamespaces } from '../lossy-link.js';
import { percentile } from '../measure.js';
import { interleave, medianOf } from '../rounds.js';
import { startMediator } from '../servers.js';

const PEER = fileURLToPath(new URL('../urgent-peer.js', import.meta.url));
const BYTES_PER_MS = 32;
const CALLS = { count: 2_500, bytes: 10_000 };
const TUPLE = { count: 1, bytes: 16 * 1024 * 1024 - 1_000 };
const UNITS = { Idle: 'ms', Median: 'ms', Slowest: 'ms', 'Slowest after 2 s': 'ms', Goodput: '%' };

export const title = 'Urgent calls behind a backlog, over 256 kbit/s between network namespaces';

/** The van is on one side of the narrow link. Its mediator, and any relay, may be on either. */
async function startFleet(path, link, { processes, folder }) {
  const start = (domain, port, isAboard, join) =>
    startMediator(processes, folder, {
      domain,
      port,
      host: isAboard ? DEVICES_HOST : BROKER_HOST,
      prefix: isAboard ? link.devicesPrefix : link.brokerPrefix,
      flags: ['--insecure', '--no-mesh', ...(join ? ['--join', join.federation] : [])],
    });
  const city = await start('city', 7400, false);
  const port = path === 'Relay' ? await start('port', 7500, false, city) : city;
  const depot = path === 'Relay' || path === 'Link' ? await start('depot', 7400, true, port) : city;
  if (path === 'WebSocket') link.blockUdp();
  const ids = [`van@${depot.domain}`, 'office@city'];
  async function startPeer(prefix, { address }, id, other) {
    const [program, ...args] = [...prefix, process.execPath, PEER, id, address, other];
    const child = processes.start(program, args);
    await child.receive();
    const order = (order, terms) => (child.send({ order, ...terms }), child.receive());
    return { order, kill: child.kill };
  }
  const van = await startPeer(link.devicesPrefix, depot, ...ids);
  const office = await startPeer(link.brokerPrefix, city, ...ids.toReversed());
  return {
    van,
    office,
    stop: () => Promise.all([van, office, ...new Set([city, port, depot])].map(({ kill }) => kill())),
  };
}

async function round({ path, isUp, backlog }, context) {
  const link = await createLossyLink(context.processes, 0);
  link.narrow('256kbit');
  const { van, office, stop } = await startFleet(path, link, context);
  const [from, to] = isUp ? [van, office] : [office, van];
  const idle = await from.order('time', { ms: 2 * context.ms });
  await from.order('write', backlog);
  const before = await to.order('count');
  // While the backlog is being written, the processes are short of CPU as well.
  const early = await from.order('time', { ms: 2_000 });
  const later = await from.order('time', { ms: 12 * context.ms });
  const timesMs = [...early.timesMs, ...later.timesMs];
  const after = await to.order('count');
  await stop();
  return {
    Idle: percentile(idle.timesMs, 50),
    Median: percentile(timesMs, 50),
    Slowest: Math.max(...timesMs),
    'Slowest after 2 s': Math.max(...later.timesMs),
    Goodput:
      backlog === CALLS
        ? (100 * after.loggedBytes - 100 * before.loggedBytes) / (after.atMs - before.atMs) / BYTES_PER_MS
        : NaN,
  };
}

export async function run(context) {
  const setups = ['UDP', 'WebSocket', 'Link', 'Relay'].flatMap((path) =>
    [CALLS, TUPLE].flatMap((backlog) =>
      [true, false].map((isUp) => ({
        name: `${path}, ${backlog === CALLS ? '25 MB of calls' : 'one 16 MiB tuple'} ${isUp ? 'up' : 'down'}`,
        async start() {
          requireNamespaces();
          return { round: () => round({ path, isUp, backlog }, context) };
        },
      })),
    ),
  );
  const rows = await interleave(setups, UNITS, { ...context, warmUp: false });
  const targets = rows
    .filter(({ missing }) => !missing)
    .map(({ setup }) => ({
      measure: `Slowest round trip, ${setup}`,
      unit: 'ms',
      value: medianOf(rows, setup, 'Slowest'),
      atMost: 1.5 * medianOf(rows, setup, 'Idle') + 100,
    }));
  return { rows, targets };
}
