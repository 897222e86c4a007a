import { describe, expect, onTestFinished, test } from 'vitest';
import { defineInterface, wire } from '../../device/index.js';
import { createWorld } from '../../tools/sim/index.js';
import { gate, openShop, outcomeOf, recorder, Shop, upTo } from './site.js';

const URGENT = { priority: 'urgent' };

async function cramped({ mediator = {}, device = {} }) {
  const world = createWorld({ seed: 5 });
  onTestFinished(() => world.close());
  await world.mediator({ domain: 'north', limits: mediator });
  const hub = await world.connect({ id: 'hub@north' });
  const robot = await world.connect({ id: 'robot@north', limits: device });
  const { ran, handlers } = recorder();
  await hub.serve(Shop, 'shop', handlers);
  return { world, hub, robot, ran, shop: robot.stub(Shop, 'hub@north/shop') };
}

describe('handlers', () => {
  test('an urgent call starts beside a busy handler with concurrency 1, and urgent ones keep to that too', async () => {
    const { opened, open } = gate();
    const { world, ran, shop } = await openShop({ work: () => opened, serving: { concurrency: 1 } });
    for (const n of [1, 2]) await shop.tell({ n });
    for (const n of [8, 9]) await shop.tell({ n }, URGENT);
    expect(ran).toEqual([1, 8]);
    open();
    await world.advance(100);
    expect(ran.toSorted()).toEqual([1, 2, 8, 9]);
  });

  test('higher calls get a free handler first, and lower ones get their share', async () => {
    const { opened, open } = gate();
    const { world, ran, shop } = await openShop({ work: () => opened, serving: { concurrency: 1 } });
    await shop.tell({ n: 0 });
    await Promise.all([
      ...[300, 301].map((n) => shop.tell({ n }, { priority: 'low' })),
      ...[200, 201].map((n) => shop.tell({ n })),
      ...upTo(40).map((n) => shop.tell({ n: 100 + n }, { priority: 'high' })),
    ]);
    open();
    await world.advance(100);
    expect(ran.slice(0, 12)).toEqual([0, ...upTo(8).map((n) => 100 + n), 300, 200, 108]);
    expect(ran.indexOf(201)).toBeLessThan(ran.indexOf(139));
    expect(ran.filter((n) => n >= 100 && n < 200)).toEqual(upTo(40).map((n) => 100 + n));
  });

  test("a method's default yields to the option, and the handler and interceptors see which it was", async () => {
    const Brakes = defineInterface('shop.Brakes', {
      stop: { kind: 'reqres', returns: wire.string, priority: 'urgent' },
    });
    const { world, hub } = await openShop();
    const seen = [];
    const interceptors = [{ outgoing: ({ priority }) => void seen.push(priority) }];
    const van = await world.connect({ id: 'van@east', interceptors });
    await hub.serve(Brakes, 'brakes', { stop: (_, call) => call.priority });
    const { stop } = van.stub(Brakes, 'hub@north/brakes');
    expect([await stop(), await stop({}, { priority: 'low' })]).toEqual(['urgent', 'low']);
    expect(seen).toEqual(['urgent', 'low']);
    const { message } = await outcomeOf(stop({}, { priority: 1 }));
    expect(message).toBe('priority is 1. Give one of "urgent", "high", "normal", "low".');
  });
});

describe('room', () => {
  test('an outbox full of lower calls takes a higher one, up to the limit again', async () => {
    const { world, robot, ran, shop } = await cramped({ device: { outboxTuples: 2 } });
    await robot.moveOut();
    const tell = (n, priority) => outcomeOf(shop.tell({ n }, { priority, until: 'queued' }));
    const outcomes = [];
    for (const [n, priority] of ['normal', 'normal', 'normal', 'low', 'urgent', 'urgent', 'urgent', 'high'].entries())
      outcomes.push((await tell(n, priority))?.code ?? 'ok');
    const full = 'resource_exhausted';
    expect(outcomes).toEqual(['ok', 'ok', full, full, 'ok', 'ok', full, full]);
    await robot.moveIn();
    await world.advance(1_000);
    expect(ran).toEqual([4, 5, 0, 1]);
  });

  test('a mailbox full of lower calls takes an urgent one, and gives it out first after a restart', async () => {
    const { world, hub, ran, shop } = await cramped({ mediator: { mailboxTuples: 3 } });
    await hub.moveOut();
    for (const n of upTo(3)) await shop.tell({ n });
    expect(await outcomeOf(shop.tell({ n: 3 }))).toMatchObject({ code: 'resource_exhausted' });
    await shop.tell({ n: 9 }, URGENT);
    world.crash('robot@north');
    await world.restart('north');
    await hub.moveIn();
    await world.advance(1_000);
    expect(ran).toEqual([9, 0, 1, 2]);
  });

  test('a mailbox full of lower events drops no urgent one', async () => {
    const { world, hub, robot } = await cramped({ mediator: { mailboxTuples: 2 } });
    const heard = [];
    await hub.subscribe('n >= 0', ({ attributes, priority }) => void heard.push(`${priority} ${attributes.n}`));
    await hub.moveOut();
    for (const n of upTo(4)) await robot.publish({ n });
    await robot.publish({ n: 9 }, URGENT);
    await hub.moveIn();
    await world.advance(1_000);
    expect(heard).toEqual(['urgent 9', 'normal 0', 'normal 1']);
  });
});

describe('order', () => {
  test('an urgent call does not wait for a lower one that only a cut-off mediator has', async () => {
    const { world, north, robot, ran } = await openShop();
    const van = await world.connect({ id: 'van@south', limits: { outboxTuples: 1 } });
    const shop = van.stub(Shop, 'hub@north/shop');
    world.isolate('south');
    await shop.tell({ n: 1 });
    await van.space.write({ to: robot.id, params: {} });
    await van.moveIn(north.address);
    expect(await shop.ask({ n: 2 }, { ...URGENT, timeout: 100 })).toBe(4);
    expect(ran).toEqual([2]);
  });

  test('an urgent event does not wait for the cause of a lower one, and none is marked late', async () => {
    const { world, hub, robot } = await openShop();
    const van = await world.connect({ id: 'van@east' });
    const heard = [];
    await hub.subscribe('n > 0', ({ attributes, late }) => void heard.push([attributes.n, late]));
    await van.subscribe('n == 1', () => {
      void van.publish({ n: 2 });
      void van.publish({ n: 3 }, URGENT);
    });
    world.degrade('south', 'north', { delay: 500 });
    await robot.publish({ n: 1 });
    await world.advance(5_000);
    expect(heard).toEqual([3, 1, 2].map((n) => [n, false]));
  });

  test('the retained event is the one written last, though an older one of a lower priority comes after it', async () => {
    const { world, hub, robot } = await openShop();
    await robot.moveOut();
    await robot.publish({ n: 1 }, { retain: 'door', priority: 'low', until: 'queued' });
    await robot.publish({ n: 2 }, { retain: 'door', ...URGENT, until: 'queued' });
    await robot.moveIn();
    await world.advance(1_000);
    const heard = [];
    await hub.subscribe('n > 0', ({ attributes }) => void heard.push(attributes.n));
    await world.advance(1_000);
    expect(heard).toEqual([2]);
  });

  test('a take finds what waits at any priority', async () => {
    const { hub, robot } = await openShop();
    await robot.space.write({ to: hub.id, params: { n: 1 } }, { priority: 'low' });
    expect((await hub.space.take({ to: hub.id })).params).toEqual({ n: 1 });
  });
});

test('on a lossy link no call overtakes the news that an earlier process had started it', async () => {
  const marks = [];
  for (const seed of upTo(12)) {
    const world = createWorld({ seed });
    onTestFinished(() => world.close());
    const [north, south] = [await world.mediator('north'), await world.mediator('south')];
    const options = { id: 'hub@north', state: 'hub.db' };
    const hub = await world.connect({ ...options, mediators: [south.address] });
    await hub.serve(Shop, 'shop', recorder(() => gate().opened).handlers);
    await world.advance(1_000);
    const olderFile = world.snapshot(hub.id);
    const robot = await world.connect({ id: 'robot@south' });
    await robot.stub(Shop, 'hub@north/shop').tell({ n: 1 }, seed % 2 === 0 ? URGENT : {});
    world.isolate('south');
    world.restore(hub.id, olderFile);
    await world.advance(10_000);
    const again = await world.connect({ ...options, mediators: [north.address] });
    await again.serve(Shop, 'shop', recorder((_, { redelivered }) => void marks.push(redelivered)).handlers);
    world.heal();
    world.degrade(hub.id, { reorder: 0.5 });
    await world.advance(20_000);
  }
  expect(marks).toEqual(upTo(12).map(() => true));
});
