import { createCipheriv } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { percentile } from '../measure.js';
import { cpuMicroseconds } from '../processes.js';
import { interleave, ratio } from '../rounds.js';

const RELAY = fileURLToPath(new URL('../threads-relay.js', import.meta.url));
/** A datagram that a full buffer has dropped is given up after this long. */
const PATIENCE_MS = 200;

export const title = 'A relay that only opens and seals, with and without a thread for that and its socket';

const [INLINE, WORKER] = ['One thread', 'With a worker'];
const LOADS = [
  { name: '200 B', bytes: 200, inFlight: 32 },
  { name: '60 KB', bytes: 60_000, inFlight: 8 },
];
const ROUND_TRIP = 'Round trip p50';
const labelsOf = ({ name }) => [`Datagrams/s at ${name}`, `Main thread's CPU at ${name}`, `All CPU at ${name}`];
const UNITS = Object.fromEntries([
  [ROUND_TRIP, 'µs'],
  ...LOADS.flatMap((load) => labelsOf(load).map((label, index) => [label, index === 0 ? 'datagrams/s' : 'µs'])),
]);

function sealed(bytes) {
  const cipher = createCipheriv('chacha20-poly1305', Buffer.alloc(32), Buffer.alloc(12), { authTagLength: 16 });
  return Buffer.concat([cipher.update(Buffer.alloc(bytes - 16)), cipher.final(), cipher.getAuthTag()]);
}

/** Replaces each datagram as its echo comes. Resolves to the moments at which they came. */
function exchange(socket, { bytes, inFlight }, ms) {
  const datagram = sealed(bytes);
  const timesMs = [performance.now()];
  let awaited = inFlight;
  return new Promise((resolve, reject) => {
    const end = () => {
      clearTimeout(timer);
      socket.removeAllListeners('message');
      resolve(timesMs);
    };
    const timer = setTimeout(end, ms + PATIENCE_MS);
    socket.on('message', (echo) => {
      // One from an earlier exchange may come late.
      if (echo.length !== bytes) return;
      if (!echo.equals(datagram)) reject(new Error('The relay changed a datagram.'));
      timesMs.push(performance.now());
      if (timesMs.at(-1) < timesMs[0] + ms) socket.send(datagram);
      else if (--awaited === 0) end();
    });
    for (let count = 0; count < inFlight; count++) socket.send(datagram);
  });
}

async function start(mode, { processes, ms }) {
  const { pid, receive } = processes.start(process.execPath, [RELAY, mode]);
  const socket = createSocket({ type: 'udp4', recvBufferSize: 4 * 2 ** 20 }).unref();
  socket.connect((await receive()).port, '127.0.0.1');
  await once(socket, 'connect');
  const cpuTimes = () => [cpuMicroseconds(pid, [pid]), cpuMicroseconds(pid)];
  async function round() {
    const lone = await exchange(socket, { ...LOADS[0], inFlight: 1 }, ms);
    const figures = {
      [ROUND_TRIP]:
        1_000 *
        percentile(
          lone.slice(1).map((atMs, index) => atMs - lone[index]),
          50,
        ),
    };
    for (const load of LOADS) {
      const before = cpuTimes();
      const [firstMs, ...timesMs] = await exchange(socket, load, ms);
      const cpu = cpuTimes().map((after, index) => (after - before[index]) / timesMs.length);
      const values = [(1_000 * timesMs.length) / (timesMs.at(-1) - firstMs), ...cpu];
      labelsOf(load).forEach((label, index) => (figures[label] = values[index]));
    }
    return figures;
  }
  return { round, finish: () => socket.close() };
}

export async function run(context) {
  const setups = [
    { name: INLINE, start: () => start('inline', context) },
    { name: WORKER, start: () => start('worker', context) },
  ];
  const rows = await interleave(setups, UNITS, context);
  const targets = Object.keys(UNITS).map((label) => ({
    measure: `${label}, with a worker against without`,
    ...ratio(rows, label, WORKER, INLINE),
  }));
  return { rows, targets };
}
