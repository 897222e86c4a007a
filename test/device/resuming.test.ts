import { describe, expect, onTestFinished, test } from 'vitest';
import { defineInterface, wire } from '../../device/index.js';
import { KeptBodies } from '../../shared/protocol/kept-bodies.js';
import { createWorld } from '../../tools/sim/index.js';
import { noise } from '../support/noise.js';

const MB = 1_000_000;
/** 128 kbit/s. */
const THIN = { bandwidth: 16_000, delay: 50 };
const ROUND = { upMs: 60_000, downMs: 15_000 };
/** 2 MB take 125 s, which with the two breaks in between is this long. */
const SENDING_MS = 155_000;
const LONG = { timeout: 3_600_000 };

const data = { data: wire.octets };
const Bulk = defineInterface('test.Bulk', {
  put: { kind: 'oneway', in: data },
  get: { kind: 'reqres', in: { size: wire.long }, returns: wire.octets },
  announce: { kind: 'notify', in: data },
});

/** A line of three mediators, so that `a` and `c` talk over a circuit. The hub is at `a`. */
async function line(vanHome: string, vanOptions = {}) {
  const world = createWorld({ seed: 7 });
  onTestFinished(() => world.close());
  const a = await world.mediator({ domain: 'a', mesh: false });
  const b = await world.mediator({ domain: 'b', join: ['a'], mesh: false });
  await world.mediator({ domain: 'c', join: ['b'], mesh: false });
  const hub = await world.connect({ id: 'hub@a' });
  const van = await world.connect({ id: `van@${vanHome}`, ...vanOptions });
  const got = [];
  const put = ({ data }) => void got.push(Buffer.from(data));
  const serve = () => hub.serve(Bulk, 'bulk', { put, get: ({ size }) => noise(size) });
  await world.advance(3_000);
  /** Keeps breaking a link, and returns how long it took until the condition held. */
  async function flap([one, other]: readonly string[], isDone: () => unknown) {
    const startMs = world.now;
    for (let second = 0; !isDone() && second < 900; second++) {
      const intoRoundMs = (second * 1_000) % (ROUND.upMs + ROUND.downMs);
      if (intoRoundMs === 0) {
        world.heal();
        world.degrade(one, other, THIN);
      } else if (intoRoundMs === ROUND.upMs) world.partition(one, other);
      await world.advance(1_000);
    }
    return world.now - startMs;
  }
  return { world, a, b, hub, van, got, put, serve, flap, bulk: van.stub(Bulk, 'hub@a/bulk') };
}

describe.for([
  ["the sender's link", 'a', ['van@a', 'a']],
  ["the receiver's link", 'a', ['hub@a', 'a']],
  ['a link between mediators', 'b', ['a', 'b']],
  ['a link of a relayed path', 'c', ['a', 'b']],
] as const)('when %s has 128 kbit/s, and is up for 60 s and down for 15 s', ([, home, link]) => {
  test('a call of 2 MB and the small one behind it arrive in little over the time that they take', async () => {
    const { got, serve, flap, bulk } = await line(home);
    await serve();
    const calls = [noise(2 * MB), noise(3)];
    const flapping = flap(link, () => got.length === 2);
    for (const data of calls) void bulk.put({ data });

    expect(await flapping).toBeLessThan(1.25 * SENDING_MS);
    expect(got.map((data, index) => data.equals(calls[index]))).toEqual([true, true]);
  });

  test('so does a reply', async () => {
    const { serve, flap, bulk } = await line(home);
    await serve();
    let isOver = false;
    const flapping = flap(link, () => isOver);
    const calling = bulk.get({ size: 2 * MB }, LONG).finally(() => (isOver = true));

    expect(await flapping).toBeLessThan(1.25 * SENDING_MS);
    expect(noise(2 * MB).equals(await calling)).toBe(true);
  });

  test('so does an event', async () => {
    const { van, got, put, serve, flap } = await line(home);
    const server = await serve();
    await van.listen(Bulk, server.address, { announce: put });
    const flapping = flap(link, () => got.length === 2);
    for (const size of [2 * MB, 3]) void server.clients.announce({ data: noise(size) });

    expect(await flapping).toBeLessThan(1.25 * SENDING_MS);
    expect(got.map((data) => data.equals(noise(data.length)) && data.length)).toEqual([2 * MB, 3]);
  });
});

test('a device that keeps changing mediators gets a large reply from both together', async () => {
  const { world, a, b, van, serve, bulk } = await line('a');
  await serve();
  world.degrade(van.id, THIN);
  const [startMs, before] = [world.now, van.traffic.received];
  let isOver = false;
  const calling = bulk.get({ size: MB }, LONG).finally(() => (isOver = true));
  for (let moves = 0; !isOver && moves < 30; moves++) {
    await world.advance(10_000);
    await van.moveIn([b, a][moves % 2].address);
  }
  expect(noise(MB).equals(await calling)).toBe(true);
  expect(van.traffic.received - before).toBeLessThan(1.3 * MB);
  expect(world.now - startMs).toBeLessThan(100_000);
});

test('a sender that restarts with its state file goes on with a large call', async () => {
  const { world, van, got, serve, bulk } = await line('a', { state: 'van.db' });
  await serve();
  world.degrade(van.id, THIN);
  await bulk.put({ data: noise(MB) }, { until: 'queued' });
  await world.advance(50_000);

  const restarted = await world.restart('van@a');
  await world.advance(30_000);

  expect(got.map((data) => data.equals(noise(MB)))).toEqual([true]);
  expect(restarted.traffic.sent).toBeLessThan(0.4 * MB);
});

test('a large call that waits in a mailbox does not cross a thin link again', async () => {
  const { world, van, got, serve, flap, bulk } = await line('a');
  world.degrade(van.id, 'a', THIN);
  await bulk.put({ data: noise(MB / 2) });
  const before = van.traffic.sent;

  await flap([van.id, 'a'], () => false);

  // Most of this is dialling in the dead zones.
  expect(van.traffic.sent - before).toBeLessThan(MB / 2);
  await serve();
  await world.advance(1_000);
  expect(got).toHaveLength(1);
});

test('a body that differs is never joined to the start of another of its size', async () => {
  const { world, van, got, serve, bulk } = await line('a');
  await serve();
  world.degrade(van.id, THIN);
  void bulk.put({ data: noise(200_000, 1) }).catch(() => {});
  await world.advance(5_000);

  await (await world.restart('van@a')).stub(Bulk, 'hub@a/bulk').put({ data: noise(200_000, 2) }, { until: 'consumed' });

  expect(got.map((data) => data.equals(noise(200_000, 2)))).toEqual([true]);
});

describe('what is kept of large tuples', () => {
  function store() {
    const timers = [];
    const clock = { nowMs: 0, now: () => clock.nowMs, after: (_ms, ring) => (timers.push(ring), { cancel() {} }) };
    const bodies = new KeptBodies(clock, 16 * MB);
    const leave = (peer: string, name: string, bytes: number) =>
      bodies.keep(Object.assign(bodies.begin(peer, name, 16 * MB), { bytes }));
    const has = (peer: string, name: string) => bodies.begin(peer, name, 16 * MB).bytes;
    const pass = (ms: number) => ((clock.nowMs += ms), timers.splice(0).forEach((ring) => ring()));
    return { leave, has, pass };
  }

  test("is each sender's own, and a greedy one pushes out only its own", () => {
    const { leave, has } = store();
    leave('modest', 'scan', MB);
    for (let index = 0; index < 50; index++) leave('greedy', `scan ${index}`, 15 * MB);

    expect([has('modest', 'scan'), has('greedy', 'scan')]).toEqual([MB, 0]);
    const kept = Array.from({ length: 50 }, (_, index) => has('greedy', `scan ${index}`));
    expect(kept).toEqual([...Array(42).fill(0), ...Array(8).fill(15 * MB)]);
  });

  test('is forgotten after an hour', () => {
    const { leave, has, pass } = store();
    leave('van', 'first', MB);
    pass(1_800_000);
    leave('van', 'second', MB);
    pass(1_800_000);
    expect([has('van', 'first'), has('van', 'second')]).toEqual([0, MB]);
  });
});
