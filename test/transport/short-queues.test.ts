import { expect, test } from 'vitest';
import { firstChannelOf, LEVELS, NORMAL, URGENT } from '../../shared/base/pipe.js';
import { SLOW_LINE, slowPath, startReno } from './slow-path.js';
import { World } from './world.js';

const MIB = 1024 * 1024;

test.each([
  ['no delay', { delayMs: 0.5 }, 0.92],
  ['a round trip of 100 ms', { delayMs: 50 }, 0.92],
  ['jitter', { delayMs: 25, jitterMs: 20 }, 0.9],
  ['a satellite', { delayMs: 300 }, 0.85],
])('with %s, a backlog fills 256 kbit/s from its start and delays nothing urgent much', async (_, link, share) => {
  for (let seed = 1; seed <= 12; seed++) {
    const { flood, measure, boundMs } = await slowPath(link, SLOW_LINE, new World(seed));
    flood(NORMAL);
    const { goodput, worstMs } = await measure(40_000);
    expect(goodput).toBeGreaterThan(share);
    expect(worstMs).toBeLessThan(boundMs);
  }
});

test('what is urgent interrupts a message of 16 MiB, also if it is large itself', async () => {
  const { far, measure, boundMs } = await slowPath();
  far.connection.send(Buffer.alloc(16 * MIB), firstChannelOf(NORMAL));
  expect((await measure(10_000)).worstMs).toBeLessThan(boundMs);
  far.connection.send(Buffer.alloc(1.5 * MIB), firstChannelOf(URGENT) + 2);
  expect((await measure(65_000)).shares[URGENT]).toBeGreaterThan(0.7);
  expect(far.connection.unsentBytes(URGENT)).toBeLessThan(100);
  expect(far.connection.unsentBytes(NORMAL)).toBeGreaterThan(15 * MIB);
});

test('a slow line on loopback is not tried with the largest datagrams', async () => {
  const { flood, measure, boundMs } = await slowPath({}, SLOW_LINE, new World(), '127.0.0.1');
  flood(NORMAL);
  expect((await measure(20_000)).worstMs).toBeLessThan(boundMs);
});

test('each level gets four times the share of the next, and the lowest is not starved', async () => {
  const { flood, measure } = await slowPath();
  flood(...LEVELS);
  const { shares } = await measure(60_000);
  for (const level of [0, 1, 2]) expect(Math.round(shares[level] / shares[level + 1])).toBe(4);
});

test('random loss does not empty the line', async () => {
  const { flood, measure } = await slowPath({ delayMs: 25, loss: 0.01 }, { bytesPerMs: 500, queueMs: 2_000 });
  flood(NORMAL);
  expect((await measure(10_000)).goodput).toBeGreaterThan(0.8);
});

test('a backlog follows a line that slows down, speeds up and grows longer', async () => {
  const { world, flood, measure, boundMs } = await slowPath({ delayMs: 25 }, { ...SLOW_LINE, bytesPerMs: 300 });
  flood(NORMAL);
  await measure(3_000);
  for (const bytesPerMs of [32, 300, 32]) {
    world.bottleneck.bytesPerMs = bytesPerMs;
    await measure(4_000);
    const { goodput, worstMs } = await measure(5_000);
    expect(goodput).toBeGreaterThan(0.85);
    expect(worstMs).toBeLessThan(boundMs);
  }
  world.link.delayMs = 300;
  await measure(10_000);
  expect((await measure(20_000)).goodput).toBeGreaterThan(0.8);
});

test('beside a sender that heeds only loss a backlog keeps moving, and the queue is short again once that has gone', async () => {
  const { world, flood, measure, boundMs } = await slowPath({ delayMs: 25 }, { ...SLOW_LINE, queueMs: 500 });
  flood(NORMAL);
  await measure(5_000);
  const stop = startReno(world);
  await measure(10_000);
  expect((await measure(120_000)).goodput).toBeGreaterThan(0.15);
  stop();
  await measure(10_000);
  expect((await measure(10_000)).worstMs).toBeLessThan(boundMs);
});

test('a connection outlives its own backlog on a line of 8 kbit/s', async () => {
  const { world, far, near, flood } = await slowPath({ delayMs: 50 }, { ...SLOW_LINE, bytesPerMs: 1 });
  flood(NORMAL);
  let bytes = 0;
  near.connection.reader.message = ({ length }) => (bytes += length);
  await world.run(120_000);
  expect(bytes).toBeGreaterThan(0.6 * 120_000);
  expect([near.closes, far.closes]).toEqual([[], []]);
});
