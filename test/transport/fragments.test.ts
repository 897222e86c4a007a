import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { FRAGMENT } from '../../shared/transport/packets.js';
import { World } from './world.js';

const MESSAGES = Array.from({ length: 60 }, (_, index) => randomBytes([100_000, 17, 49_000 + index][index % 3]));
const MESSAGE_BYTES = MESSAGES.reduce((sum, { length }) => sum + length, 0);

const isFragment = ({ datagram }) => datagram[0] === FRAGMENT;
const shareOfFragments = (sent) => sent.filter(isFragment).length / sent.length;

async function connect(seed = 1) {
  const world = new World(seed);
  world.link.delayMs = 1;
  return { world, ...(await world.connect('10.0.0.1', { maxDatagramBytes: 1_200 })) };
}

/** Returns the datagrams that the sender needed. */
async function transfer(world, from, to) {
  [world.sent, to.messages] = [[], []];
  for (const message of MESSAGES) from.connection.send(message, 10);
  await world.until(() => to.messages.length === MESSAGES.length);
  expect(to.messages.filter(({ bytes }, index) => !bytes.equals(MESSAGES[index])).length).toBe(0);
  return world.sent.filter((sent) => sent.to.port === from.connection.remote.port);
}

test('a fast path that loses nothing gets large packets each way, in datagrams that it carries', async () => {
  const { world, near, far } = await connect();
  for (const [from, to, mostBytes] of [
    [near, far, 1_452],
    [far, near, 1_200],
  ]) {
    const sent = await transfer(world, from, to);
    expect(shareOfFragments(sent)).toBeGreaterThan(0.6);
    expect(Math.max(...sent.map(({ datagram }) => datagram.length))).toBe(mostBytes);
    expect(from.connection.measure().packets.lost).toBe(0);
  }
});

test.each([{ loss: 0.001 }, { loss: 0.01 }, { corruption: 0.002 }, { duplication: 0.05 }, { jitterMs: 0.001 }])(
  'large packets cost little more to send on a path with %o',
  async (faults) => {
    const { world, near, far } = await connect(7);
    Object.assign(world.link, faults);
    const sent = [...(await transfer(world, far, near)), ...(await transfer(world, far, near))];
    // Whole packets on a perfect path have 2.3% of headers. Reordering alone has some of those sent twice.
    const mostShare = faults.jitterMs ? 1.3 : 1.07;
    expect(sent.reduce((sum, { datagram }) => sum + datagram.length, 0)).toBeLessThan(mostShare * 2 * MESSAGE_BYTES);
  },
);

test('a path that begins to lose goes back to a packet in each datagram, and recovers', async () => {
  const { world, near, far } = await connect();
  await transfer(world, far, near);
  world.link.loss = 0.03;
  await transfer(world, far, near);
  expect(shareOfFragments(await transfer(world, far, near))).toBe(0);
  world.link.loss = 0;
  await world.run(10_000);
  expect(shareOfFragments(await transfer(world, far, near))).toBeGreaterThan(0.5);
});

test('a backlog fills 100 Mbit/s behind a short queue that overflows', async () => {
  const { world, near, far } = await connect();
  world.bottleneck = { bytesPerMs: 12_500, queueMs: 5 };
  await transfer(world, far, near);
  const startMs = world.nowMs;
  for (let count = 0; count < 3; count++) await transfer(world, far, near);
  expect(far.connection.measure().packets.lost).toBeGreaterThan(0);
  expect((3 * MESSAGE_BYTES) / (world.nowMs - startMs) / 12_500).toBeGreaterThan(0.93);
});

test('a slow path gets no packet that would hold up an urgent one', async () => {
  const { world, near, far } = await connect();
  world.bottleneck = { bytesPerMs: 1_250, queueMs: 500 };
  expect(shareOfFragments(await transfer(world, far, near))).toBe(0);
});

test('a stream gets none, since a browser could not join them', async () => {
  const world = Object.assign(new World(), { streams: true, drops: () => true });
  world.link.delayMs = 1;
  const { mediator, near, far } = await world.connect();
  const kinds = new Set();
  const { send } = mediator.carrier;
  mediator.carrier.send = (datagram, to) => (kinds.add(datagram[0]), send(datagram, to));
  await transfer(world, far, near);
  expect([kinds.size > 0, kinds.has(FRAGMENT)]).toEqual([true, false]);
});

test('damaged copies of fragments delay a transfer, and change nothing in it', async () => {
  const { world, near, far } = await connect();
  let copies = 0;
  world.drops = (sent) => {
    if (!isFragment(sent)) return false;
    const copy = Buffer.from(sent.datagram.subarray(0, copies % 3 === 0 ? copies % 40 : undefined));
    copy[7 + (copies++ % 9)] ^= 1 << (copies % 8);
    world.after(world.link.delayMs, () => world.deliver(copy, sent.from, sent.to));
    return false;
  };
  await transfer(world, near, far);
  expect([copies > 20, near.closes, far.closes]).toEqual([true, [], []]);
});
