import { randomBytes } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { networkInterfaces } from 'node:os';
import { expect, onTestFinished, test, vi } from 'vitest';
import { bindUdp, Departures } from '../../shared/node/network.js';
import { offload } from '../../shared/node/offload.js';
import {
  encodeFinish,
  encodeHello,
  encodeKnock,
  PacketCipher,
  PacketCounters,
} from '../../shared/transport/packets.js';

const IS_OFFERED = process.platform === 'linux' && !process.env.ESPERANTO_NO_FFI;
const hasIpv6 = Object.values(networkInterfaces())
  .flat()
  .some(({ address }) => address === '::1');
const HOSTS = ['127.0.0.1', ...(hasIpv6 ? ['::1'] : [])];
const [NORTH, SOUTH] = [7400, 7401].map((port) => ({ host: '127.0.0.1', port }));

/** A socket and a system that record what they are given. Each datagram is filled with its place in the order. */
function scene({ cuts = true } = {}) {
  const calls = [];
  const socket = {
    queued: 0,
    getSendQueueCount: () => socket.queued,
    send: (bytes, port) => calls.push({ bytes, port }),
  };
  const system = {
    send: (_socket, train, segmentBytes, to) =>
      cuts && calls.push({ train: train.length, segmentBytes, port: to.port }) > 0,
  };
  const departures = new Departures(() => system);
  let count = 0;
  const send = (bytes, to = NORTH) => departures.send(socket, departures.allocate(bytes).fill(count++), to);
  return { calls, socket, departures, send };
}

test('a burst of full datagrams leaves in few system calls, each for one peer, and a small one waits for nothing', async () => {
  const { calls, send } = scene();
  send(40);
  expect(calls).toHaveLength(1);
  for (const bytes of [...Array(60).fill(1_200), 500]) send(bytes);
  for (const to of [NORTH, NORTH, SOUTH, SOUTH]) send(1_452, to);
  await undefined;
  expect(calls.slice(1)).toEqual([
    { train: 54 * 1_200, segmentBytes: 1_200, port: 7400 },
    { train: 6 * 1_200 + 500, segmentBytes: 1_200, port: 7400 },
    { train: 2 * 1_452, segmentBytes: 1_452, port: 7400 },
    { train: 2 * 1_452, segmentBytes: 1_452, port: 7401 },
  ]);
});

test('a datagram that has left gives its memory to the next', () => {
  const { calls, send } = scene();
  for (const bytes of [60_000, 60_000]) send(bytes);
  expect(new Set(calls[0].bytes)).toEqual(new Set([1]));
});

test.each([true, false])(
  'datagrams that wait in a socket keep their order and their bytes (cuts: %s)',
  async (cuts) => {
    const { calls, socket, send } = scene({ cuts });
    const sizes = [1_200, 1_200, 1_452, 40, 50_000, 9_000, ...Array(120).fill(1_200), 60_000, 1_200, 1_200];
    socket.queued = 1;
    for (const bytes of sizes) send(bytes);
    await undefined;
    expect(calls.map(({ bytes }) => [bytes.length, ...new Set(bytes)])).toEqual(sizes.map((size, i) => [size, i]));
  },
);

test('what the system will not cut goes a datagram at a time', () => {
  const { calls, send } = scene({ cuts: false });
  for (const bytes of [1_200, 1_200, 70]) send(bytes);
  expect(calls.map(({ bytes }) => [bytes.length, ...new Set(bytes)])).toEqual([
    [1_200, 0],
    [1_200, 1],
    [70, 2],
  ]);
});

test('offload is there on Linux unless it is turned off', () => {
  expect(offload.load() !== undefined).toBe(IS_OFFERED);
});

async function plainSocket(host) {
  const socket = createSocket(host.includes(':') ? 'udp6' : 'udp4');
  onTestFinished(() => void socket.close());
  await once(socket.bind(0, host), 'listening');
  const arrived = [];
  socket.on('message', (datagram) => arrived.push(datagram));
  return { socket, arrived, local: { host, port: socket.address().port } };
}

test.skipIf(!IS_OFFERED).each(HOSTS)('a peer at %s that knows no offload gets ordinary datagrams', async (host) => {
  const [sender, receiver] = [await plainSocket(host), await plainSocket(host)];
  expect(offload.load().send(sender.socket, Buffer.alloc(2_500), 1_200, receiver.local)).toBe(true);
  sender.socket.send(Buffer.alloc(3_000), receiver.local.port, host);
  await vi.waitFor(
    () => expect(receiver.arrived.map(({ length }) => length)).toEqual([1_200, 1_200, 100, 3_000]),
    30_000,
  );
});

test.skipIf(!IS_OFFERED).each(HOSTS)('a listener at %s cuts apart every kind that the system joins', async (host) => {
  const carrier = await bindUdp({ host, port: 0 });
  onTestFinished(() => carrier.close());
  const arrived = [];
  carrier.receive = (datagram) => arrived.push(datagram);
  const cipher = new PacketCipher('dialler', 1, randomBytes(32), randomBytes(32), new PacketCounters(), 0);
  const packet = (bytes) => Buffer.from(cipher.seal(randomBytes(bytes)));
  const finish = (bytes) => Buffer.concat([encodeFinish(1, randomBytes(300)), packet(bytes)]);
  const trains = [
    ...[1, 110, 111, 1_174].map((bytes) => [packet(bytes), packet(bytes), packet(1)]),
    [finish(800), finish(800), packet(9)],
    [encodeHello(1, randomBytes(32)), encodeHello(2, randomBytes(32))],
  ];
  const { socket } = await plainSocket(host);
  const send = (train) => offload.load().send(socket, Buffer.concat(train), train[0].length, carrier.local);
  expect([[encodeKnock(3), encodeKnock(3), encodeKnock(3)], ...trains].every(send)).toBe(true);
  await vi.waitFor(() => expect(arrived.at(-1)).toEqual(trains.at(-1).at(-1)), 30_000);
  // One knock for three shows that the system did join them.
  expect(arrived).toEqual([encodeKnock(3), ...trains.flat()]);
});
