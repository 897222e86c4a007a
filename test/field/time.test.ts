import { expect, test } from 'vitest';
import { eventsOf, openShop, outcomeOf, Shop, upTo } from '../device/site.js';

const HOUR = 3_600_000;
const YEAR = 365 * 24 * HOUR;

test.each([HOUR, -HOUR, YEAR, -YEAR])(
  'wall clocks that step by %d ms drop no connection and no tuple',
  async (stepMs) => {
    const { world, hub, robot, shop, ran } = await openShop();
    const [statuses, expired] = [eventsOf(robot, 'status'), eventsOf(robot, 'expired')];
    await hub.moveOut();
    for (const [n, name] of ['north', 'south', hub.id, robot.id].entries()) {
      await shop.tell({ n }, { lease: 120_000 });
      world.stepClock(name, stepMs);
      await world.advance(5_000);
    }
    expect(statuses).toEqual([]);
    await robot.close();
    await world.restart('north');
    await hub.moveIn();
    await world.advance(5_000);
    expect([ran, expired]).toEqual([upTo(4), []]);
  },
);

test('a device that reboots into 1970 connects, and sends what it had queued', async () => {
  const { world, ran } = await openShop();
  const cart = await world.connect({ id: 'cart@south', state: 'cart.db' });
  await cart.moveOut();
  await cart.stub(Shop, 'hub@north/shop').tell({ n: 1 }, { until: 'queued' });
  world.powerCut(cart.id);
  world.stepClock(cart.id, new Date(0));
  expect(await (await world.restart('cart@south')).stub(Shop, 'hub@north/shop').ask({ n: 2 })).toBe(4);
  expect(ran).toEqual([1, 2]);
});

test('a device whose clock is set right after it queued a call does not lose it at a restart', async () => {
  const { world, ran } = await openShop();
  const cart = await world.connect({ id: 'cart@south', state: 'cart.db' });
  await cart.moveOut();
  await cart.stub(Shop, 'hub@north/shop').tell({ n: 1 }, { until: 'queued' });
  world.stepClock(cart.id, YEAR);
  await world.advance(5_000);
  await world.restart('cart@south');
  await world.advance(5_000);
  expect(ran).toEqual([1]);
});

test('a device whose timers ring once a minute stays connected and answers', async () => {
  const { world, hub, shop } = await openShop();
  const statuses = eventsOf(hub, 'status');
  world.throttle(hub.id, 60_000);
  for (const n of upTo(5)) {
    await world.advance(130_000);
    expect(await shop.ask({ n }, { timeout: 1_000 })).toBe(2 * n);
  }
  expect(statuses).toEqual([]);
});

test('a device that slept for ten minutes is back within 3 s, and runs no stale command', async () => {
  const { world, hub, shop, ran } = await openShop();
  world.suspend(hub.id);
  await shop.tell({ n: 1 }, { lease: 30_000 });
  await shop.tell({ n: 2 });
  await world.advance(600_000);
  world.resume(hub.id);
  await world.advance(3_000);
  expect([hub.status.state, ran]).toEqual(['connected', [2]]);
});

test.each([
  ['robot@south', 'south'],
  ['robot@south', 'east'],
  ['hub@north', 'north'],
  ['hub@north', 'east'],
])('a tuple that outlives its lease in the dead link of %s is not run on a return through %s', async (id, host) => {
  const scene = await openShop();
  const { world, hub, robot, shop, ran } = scene;
  const expired = eventsOf(robot, 'expired');
  world.partition(id);
  outcomeOf(shop.tell({ n: 1 }, { lease: 600_000 }));
  outcomeOf(shop.tell({ n: 2 }, { lease: 900_000 }));
  await world.advance(800_000);
  world.heal();
  await (id === hub.id ? hub : robot).moveIn(scene[host].address);
  await world.advance(10_000);
  expect([ran, expired.length]).toEqual([[2], 1]);
});
