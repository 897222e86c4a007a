import { describe, expect, test } from 'vitest';
import { eventsOf, gate, openShop, outcomeOf, recorder, Shop, site } from './site.js';

describe('timeouts and leases', () => {
  test('a call that never left says why, and certainly did not run', async () => {
    const { world, robot, shop, ran } = await openShop();
    await robot.moveOut();
    const before = world.now;
    const error = await outcomeOf(shop.ask({ n: 1 }));
    expect(world.now - before).toBeCloseTo(30_000, -1);
    expect(error).toMatchObject({ code: 'deadline_exceeded', mayHaveRun: false });
    expect(error.message).toBe('shop.Shop.ask to hub@north/shop timed out after 30s: this device has moved out.');
    await robot.moveIn();
    await shop.ask({ n: 2 });
    expect(ran).toEqual([2]);
  });

  test('a timeout says where the call was waiting', async () => {
    const { world, hub, robot } = await site();
    const messageFor = async (to) => (await outcomeOf(robot.stub(Shop, to).ask({ n: 1 }, { timeout: 5_000 }))).message;
    expect(await messageFor('hub@north/shop')).toMatch(/timed out after 5s: .*serv/);
    expect(await messageFor('ghost@north/shop')).toMatch(/5s: .*ghost@north.*(never|not) /);
    expect(await messageFor('hub@nroth/shop')).toMatch(/5s: .*nroth/);
    await hub.moveOut();
    await world.advance(10_000);
    expect(await messageFor('hub@north/shop')).toMatch(/5s: .*hub@north.*offline/);
  });

  test('a handler that outlasts the timeout is told, and the caller that it may have run', async () => {
    let signal;
    const { world, shop } = await openShop({ work: (_, call) => ((signal = call.signal), gate().opened) });
    const error = await outcomeOf(shop.ask({ n: 1 }, { timeout: 2_000 }));
    expect(error).toMatchObject({ code: 'deadline_exceeded', mayHaveRun: true });
    await world.advance(100);
    expect(signal.reason.code).toBe('deadline_exceeded');
  });

  test('with a lease longer than its timeout, a call runs after the caller gave up', async () => {
    const { world, robot, shop, ran } = await openShop();
    await robot.moveOut();
    await expect(shop.ask({ n: 1 }, { timeout: 1_000, lease: 60_000 })).rejects.toMatchObject({ mayHaveRun: true });
    await robot.moveIn();
    await world.advance(1_000);
    expect(ran).toEqual([1]);
  });

  test('a short lease bounds the start, not the finish', async () => {
    const { opened, open } = gate();
    const work = ({ n }) => opened.then(() => n);
    const { world, shop, ran } = await openShop({ work, serving: { concurrency: 1 } });
    const [started, queued] = [1, 2].map((n) => outcomeOf(shop.ask({ n }, { timeout: 20_000, lease: 1_000 })));
    await world.advance(10_000);
    open();
    expect([await started, (await queued).code, ran]).toEqual([1, 'deadline_exceeded', [1]]);
  });

  test('a stored write that dies unconsumed is reported, and holds up nothing', async () => {
    const { world, hub, robot, shop, ran } = await openShop();
    const expired = eventsOf(robot, 'expired');
    await hub.moveOut();
    await shop.tell({ n: 1 }, { lease: 10_000 });
    await shop.tell({ n: 2 });
    await world.advance(11_000);
    await hub.moveIn();
    await world.advance(1_000);
    expect(ran).toEqual([2]);
    expect(expired).toMatchObject([{ to: 'hub@north/shop', method: 'tell' }]);
    expect(expired[0].error.message).toContain('is not known to have been consumed within its lease of 10s');
  });

  test('a stored write that is consumed is not reported as expired', async () => {
    const { world, hub, robot, east, shop, ran } = await openShop();
    const expired = eventsOf(robot, 'expired');
    await hub.moveOut();
    await shop.tell({ n: 1 }, { lease: 20_000 });
    await hub.moveIn(east.address);
    await world.advance(30_000);
    expect([ran, expired]).toEqual([[1], []]);
  });

  test('a write resolves when it is queued, stored or consumed, as asked', async () => {
    const { world, hub, robot, shop } = await openShop();
    await Promise.all([hub.moveOut(), robot.moveOut()]);
    const resolved = [];
    for (const until of ['queued', 'stored', 'consumed'])
      void shop.tell({ n: 1 }, { until }).finally(() => resolved.push(until));
    const resolvedSoon = async () => (await world.advance(10_000), resolved);
    expect(await resolvedSoon()).toEqual(['queued']);
    await robot.moveIn();
    expect(await resolvedSoon()).toEqual(['queued', 'stored']);
    await hub.moveIn();
    expect(await resolvedSoon()).toEqual(['queued', 'stored', 'consumed']);
  });

  test('a timeout withdraws a write', async () => {
    const { world, hub, shop, ran } = await openShop();
    await hub.moveOut();
    await expect(shop.tell({ n: 1 }, { until: 'consumed', timeout: 5_000 })).rejects.toThrow('timed out after 5s');
    await world.advance(1_000);
    await hub.moveIn();
    await shop.ask({ n: 2 }, { timeout: 1_000 });
    expect(ran).toEqual([2]);
  });
});

describe('cancellation', () => {
  test('a signal that has already fired sends nothing', async () => {
    const { shop, ran } = await openShop();
    const error = await outcomeOf(shop.ask({ n: 1 }, { signal: AbortSignal.abort() }));
    expect(error).toMatchObject({ code: 'cancelled', mayHaveRun: false });
    await shop.ask({ n: 2 });
    expect(ran).toEqual([2]);
  });

  test.each([
    ['in the outbox', 'robot', false],
    ['stored', 'hub', true],
  ])('a call cancelled while %s never runs, and holds up no other', async (_, absent, mayHaveRun) => {
    const scene = await openShop();
    const { world, east, shop, ran } = scene;
    await scene[absent].moveOut();
    const controller = new AbortController();
    const first = shop.ask({ n: 1 });
    const cancelled = outcomeOf(shop.ask({ n: 2 }, { signal: controller.signal, timeout: 3_600_000 }));
    const last = shop.ask({ n: 3 });
    await world.advance(10_000);
    controller.abort();
    expect(await cancelled).toMatchObject({ code: 'cancelled', mayHaveRun });
    await world.advance(1_000);
    await scene[absent].moveIn(east.address);
    await world.run(Promise.all([first, last]), { limit: 1_000 });
    expect(ran).toEqual([1, 3]);
  });

  test('a running handler hears of it, and a queued one never starts', async () => {
    const reasons = [];
    const work = ({ n }, { signal }) =>
      n === 3 ? n : new Promise((resolve) => (signal.onabort = () => resolve(reasons.push(signal.reason.code))));
    const { world, shop, ran } = await openShop({ work, serving: { concurrency: 1 } });
    const controller = new AbortController();
    const calls = [1, 2].map((n) => outcomeOf(shop.ask({ n }, { signal: controller.signal })));
    await world.advance(3_000);
    controller.abort();
    expect(await calls[0]).toMatchObject({ code: 'cancelled', mayHaveRun: true });
    expect(await shop.ask({ n: 3 }, { timeout: 1_000 })).toBe(3);
    expect([reasons, ran]).toEqual([['cancelled'], [1, 3]]);
  });

  test('losing the network cancels nothing', async () => {
    const { opened, open } = gate();
    const { world, shop } = await openShop({ work: (_, { signal }) => opened.then(() => Number(signal.aborted)) });
    const call = shop.ask({ n: 1 }, { timeout: 300_000 });
    await world.advance(100);
    for (const id of ['hub@north', 'robot@south']) world.partition(id);
    await world.advance(60_000);
    open();
    world.heal();
    expect(await call).toBe(0);
  });
});

describe.each(['north', 'south', 'east'])('a receiver that turns up in %s', (domain) => {
  test.each(['offline', 'new'])('runs what waited while it was %s, unless the lease ended', async (kind) => {
    const scene = await site();
    const { world, robot } = scene;
    const { ran, handlers } = recorder();
    const start = async (mediator) => {
      const van = await world.connect({ id: 'van@north', mediators: [mediator.address] });
      await van.serve(Shop, 'shop', handlers);
      return van;
    };
    const van = kind === 'offline' ? await start(scene.north) : undefined;
    await van?.moveOut();
    const shop = robot.stub(Shop, 'van@north/shop');
    await shop.tell({ n: 1 }, { lease: 120_000 });
    await shop.tell({ n: 2 }, { lease: 59_000 });
    await shop.tell({ n: 3 }, { lease: 120_000 });
    world.crash(robot.id);
    await world.advance(60_000);
    await (van?.moveIn(scene[domain].address) ?? start(scene[domain]));
    await world.advance(2_000);
    expect(ran).toEqual([1, 3]);
  });
});
