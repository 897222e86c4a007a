import { describe, expect, onTestFinished, test } from 'vitest';
import { createWorld } from '../../tools/sim/index.js';
import { WINDOW_TUPLES } from '../../shared/protocol/scheduler.js';
import { eventsOf, Files, outcomeOf, recorder, Shop, upTo } from './site.js';

const DAY = 86_400_000;
const EXHAUSTED = { code: 'resource_exhausted', mayHaveRun: false };

/** One domain, where the robot has the `device` limits. */
async function limited({ mediator = {}, device = {} }) {
  const world = createWorld({ seed: 5 });
  onTestFinished(() => world.close());
  const north = await world.mediator({ domain: 'north', limits: mediator });
  const hub = await world.connect({ id: 'hub@north' });
  const robot = await world.connect({ id: 'robot@north', limits: device });
  const write = (to, n, options = {}) => robot.space.write({ to, params: { n, pad: new Uint8Array(1_000) } }, options);
  return { world, north, hub, robot, write, shop: robot.stub(Shop, 'hub@north/shop') };
}

/** Writes one after another until one fails. */
async function fill(write) {
  for (const n of upTo(100)) {
    const error = await outcomeOf(write(n));
    if (error !== undefined) return { accepted: n, error };
  }
  throw new Error('No write was refused.');
}

async function drain(device, to) {
  const taken = [];
  for (let tuple; (tuple = await device.space.take({ to }, { timeout: 5_000 }));) taken.push(tuple.params.n);
  return taken;
}

describe.each(['device', 'mediator'])("at the %s's", (side) => {
  test('tupleBytes, a call and a reply are refused and later calls go on', async () => {
    const { hub, robot } = await limited({ [side]: { tupleBytes: 1_000 } });
    const resize = ({ size }) => new Uint8Array(size);
    await hub.serve(Files, 'files', { resize });
    await robot.serve(Files, 'files', { resize });
    const call = (from, to, bytes, size) =>
      from.stub(Files, `${to.id}/files`).resize({ data: new Uint8Array(bytes), size });
    expect(await outcomeOf(call(robot, hub, 2_000, 0))).toMatchObject(EXHAUSTED);
    expect(await outcomeOf(call(hub, robot, 0, 2_000))).toMatchObject({ ...EXHAUSTED, mayHaveRun: true });
    expect(await call(robot, hub, 900, 900)).toHaveLength(900);
  });

  test('leaseMs, a longer lease is refused and holds up nothing', async () => {
    const { hub, write } = await limited({ [side]: { leaseMs: DAY } });
    expect(await outcomeOf(write(hub.id, 1, { lease: 2 * DAY }))).toMatchObject(EXHAUSTED);
    await write(hub.id, 2, { lease: side === 'device' ? Infinity : DAY });
    expect(await drain(hub, hub.id)).toEqual([2]);
  });
});

describe('a device', () => {
  test('refuses a tuple that no connection could carry, however high tupleBytes is', async () => {
    const limits = { tupleBytes: Infinity };
    const { hub, robot, write } = await limited({ mediator: limits, device: limits });
    const error = await outcomeOf(robot.space.write({ to: hub.id, params: { pad: new Uint8Array(2 ** 28) } }));
    expect(error).toMatchObject({ ...EXHAUSTED, message: expect.stringMatching(/Send less at a time\.$/) });
    await write(hub.id, 1);
    expect(await drain(hub, hub.id)).toEqual([1]);
  });

  test.each([{ outboxTuples: 5 }, { outboxBytes: 5_000 }])('refuses writes while offline at %o', async (device) => {
    const { hub, robot, write } = await limited({ device });
    await robot.moveOut();
    const { accepted, error } = await fill((n) => write(hub.id, n, { until: 'queued' }));
    expect([accepted, error]).toMatchObject([5, EXHAUSTED]);
    await robot.moveIn();
    expect(await drain(hub, hub.id)).toEqual(upTo(5));
  });

  test('gives up its copies of stored tuples to make room', async () => {
    const { hub, write } = await limited({ device: { outboxTuples: 5 } });
    await hub.moveOut();
    for (const n of upTo(30)) await write(hub.id, n);
    await hub.moveIn();
    expect(await drain(hub, hub.id)).toEqual(upTo(30));
  });

  test('replies although its outbox is full', async () => {
    const { hub, robot, shop } = await limited({ device: { outboxTuples: 2 } });
    await robot.serve(Shop, 'shop', recorder().handlers);
    for (const n of upTo(2)) outcomeOf(shop.ask({ n }));
    expect(await outcomeOf(shop.ask({ n: 2 }))).toMatchObject(EXHAUSTED);
    expect(await hub.stub(Shop, 'robot@north/shop').ask({ n: 4 })).toBe(8);
  });

  test.each([{ inboxTuples: 5 }, { inboxBytes: 500 }])('leaves tuples at the mediator at %o', async (device) => {
    const { world, hub, robot } = await limited({ device });
    await robot.space.read({ to: robot.id });
    // The device also holds a window of tuples in transit, so it takes more than a window to see the limit.
    const numbers = upTo(WINDOW_TUPLES + 50);
    await Promise.all(numbers.map((n) => hub.space.write({ to: robot.id, params: { n } })));
    await world.advance(1_000);
    await robot.moveOut();
    const held = await drain(robot, robot.id);
    expect(held.length).toBeLessThanOrEqual(WINDOW_TUPLES + 10);
    await robot.moveIn();
    expect([...held, ...(await drain(robot, robot.id))]).toEqual(numbers);
  });

  test.each([{ keptCalls: 1 }, { keptBytes: 1 }])('refuses new keys at %o, until keptMs has passed', async (limit) => {
    const { world, hub, robot, shop } = await limited({ device: { ...limit, keptMs: 60_000 } });
    await hub.serve(Shop, 'shop', recorder().handlers);
    await shop.ask({ n: 1 }, { key: 'a' });
    expect(await outcomeOf(shop.ask({ n: 2 }, { key: 'b' }))).toMatchObject(EXHAUSTED);
    expect([await shop.ask({ n: 1 }, { key: 'a' }), await shop.ask({ n: 4 })]).toEqual([2, 8]);
    await world.advance(61_000);
    expect(robot.calls()).toEqual([]);
    expect(await shop.ask({ n: 5 }, { key: 'a' })).toBe(10);
  });

  test('names a limit that it does not know', async () => {
    await expect(limited({ device: { outbox: 5 } })).rejects.toThrow(/outbox.*outboxTuples/);
  });
});

describe('a mediator', () => {
  test.each([
    [{ mailboxTuples: 5 }, 'hub@north'],
    [{ mailboxBytes: 5_500 }, 'hub@north'],
    [{ spaceTuples: 5 }, 'space:north'],
    [{ spaceBytes: 5_500 }, 'space:north'],
  ])('refuses writes at %o, keeps the rest, and accepts more once drained', async (mediator, to) => {
    const { world, hub, write } = await limited({ mediator });
    await hub.moveOut();
    await world.advance(10_000);
    const { accepted, error } = await fill((n) => write(to, n));
    expect(error).toMatchObject({ code: 'resource_exhausted' });
    expect([5, 6]).toContain(accepted);
    await hub.moveIn();
    expect(await drain(hub, to)).toEqual(upTo(accepted));
    await write(to, 99);
    expect(await drain(hub, to)).toEqual([99]);
  });

  test.each([
    ['hub@north', 5],
    ['space:north', 6],
  ])('refuses writes to %s at storeBytes, until it is drained', async (to, accepted) => {
    const { world, hub, robot } = await limited({ mediator: { storeBytes: 2 ** 20 } });
    const write = (n) => robot.space.write({ to, params: { n, pad: new Uint8Array(200_000) } });
    await hub.moveOut();
    await world.advance(10_000);
    const error = { ...EXHAUSTED, message: expect.stringContaining('limits.storeBytes') };
    expect(await fill(write)).toMatchObject({ accepted, error });
    await hub.moveIn();
    expect(await drain(hub, to)).toEqual(upTo(accepted));
    await write(99);
    expect(await drain(hub, to)).toEqual([99]);
  });

  test('tells a subscriber how many events its mailbox had no room for', async () => {
    const { world, hub, robot } = await limited({ mediator: { mailboxTuples: 5 } });
    const server = await hub.serve(Shop, 'shop', recorder().handlers);
    const { ran, handlers } = recorder();
    await robot.listen(Shop, server.address, handlers);
    const dropped = eventsOf(robot, 'dropped');
    await robot.moveOut();
    await world.advance(10_000);
    for (const n of upTo(12)) await server.clients.announce({ n });
    await robot.moveIn();
    await world.advance(5_000);
    expect([ran, dropped]).toEqual([upTo(5), [{ reason: 'overflow', count: 7 }]]);
  });

  test('refuses a write that needs one queue too many', async () => {
    const { write } = await limited({ mediator: { queues: 3 } });
    expect(await fill((n) => write(`ghost@north/peer-${n}`, n))).toMatchObject({ accepted: 3, error: EXHAUSTED });
    await write('ghost@north/peer-0', 9);
  });

  test('pauses writers at memoryBytes, and loses nothing', async () => {
    const storingTime = async (mediator) => {
      const { world, hub, write } = await limited({ mediator });
      await hub.moveOut();
      await world.advance(10_000);
      const before = world.now;
      await Promise.all(upTo(40).map((n) => write(hub.id, n, { timeout: 30_000 })));
      const tookMs = world.now - before;
      await hub.moveIn();
      expect(await drain(hub, hub.id)).toEqual(upTo(40));
      return tookMs;
    };
    expect(await storingTime({ memoryBytes: 4_000 })).toBeGreaterThan(await storingTime({}));
  });

  test('refuses a subscription and a peer too many, until one is closed', async () => {
    const { robot } = await limited({ mediator: { subscriptions: 2, peers: 2 } });
    const { handlers } = recorder();
    const listen = (n) => robot.listen(Shop, `hub@north/shop-${n}`, handlers);
    for (const register of [listen, (n) => robot.serve(Shop, `shop-${n}`, handlers)]) {
      const [first] = [await register(0), await register(1)];
      await expect(register(2)).rejects.toMatchObject({ code: 'resource_exhausted' });
      await first.close();
      await register(2);
    }
  });

  test('refuses subscriptions whose filters take too much memory, however few and short they are', async () => {
    const { robot } = await limited({ mediator: { subscriptionBytes: 1_000_000 } });
    const heavy = () => robot.subscribe('regex(text, "[a-z]{1000}")', () => {});
    const [first, second] = [await heavy(), await heavy()];
    await expect(heavy()).rejects.toThrow('raise its limits.subscriptionBytes');
    await expect(second.replace(`text == "${'x'.repeat(20_000)}"`)).rejects.toThrow('limits.subscriptionBytes');
    await first.replace('n > 0');
    await (await heavy()).close();
    await heavy();
  });

  test('counts the named subscriptions that are closed, and lets each be taken up again', async () => {
    const { robot } = await limited({ mediator: { subscriptions: 2 } });
    const open = (name) => robot.subscribe('true', () => {}, { name });
    for (const name of ['a', 'b']) await (await open(name)).close();
    await expect(open('c')).rejects.toThrow('Unsubscribe from some of the 2 that are closed');
    await (await open('a')).unsubscribe();
    await open('c');
  });

  test('refuses a quench with names of no end', async () => {
    const { robot } = await limited({});
    await expect(robot.quench(['x'.repeat(70_000)], () => {})).rejects.toMatchObject({ code: 'resource_exhausted' });
  });

  test('turns a device too many away, to its next mediator', async () => {
    const { world, north } = await limited({ mediator: { connections: 2 } });
    const south = await world.mediator('south');
    await expect(world.connect({ id: 'a@north' })).rejects.toMatchObject({ code: 'unavailable' });
    const device = await world.connect({ id: 'b@north', mediators: [north.address, south.address] });
    expect(device.status.domain).toBe('south');
  });

  test('admits a crowd at handshakesPerSecond', async () => {
    const { world } = await limited({ mediator: { handshakesPerSecond: 5 } });
    const before = world.now;
    await Promise.all(upTo(30).map((n) => world.connect({ id: `d${n}@north`, timeout: 120_000 })));
    expect(world.now - before).toBeGreaterThan(4_000);
  });

  test('lets an event go ahead after causalWaitMs, and marks the one that was held up as late', async () => {
    const { world, north, hub, robot } = await limited({ mediator: { causalWaitMs: 500 } });
    const south = await world.mediator('south');
    const server = await hub.serve(Shop, 'shop', recorder().handlers);
    const heard = [];
    await robot.listen(Shop, server.address, recorder(({ n }, call) => heard.push([n, call.late])).handlers);
    await hub.moveIn(south.address);
    await world.advance(1_000);
    world.isolate();
    await server.clients.announce({ n: 1 });
    await hub.moveIn(north.address);
    await server.clients.announce({ n: 2 });
    await world.advance(1_500);
    expect(heard.at(-1)?.[0]).toBe(2);
    world.heal();
    await world.advance(30_000);
    expect(heard).toEqual([
      [2, false],
      [1, true],
    ]);
  });
});
