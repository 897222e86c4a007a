import { expect, test } from 'vitest';
import { interval } from '../../device/index.js';
import { openShop, recorder, Shop } from '../device/site.js';
import { CONSUMED, fleet, hear, publishAll, subscriber } from './fleet.js';

const degreesOf = ({ events }) => events.map(({ degree }) => degree);
const HALF = { threshold: 0.5 };

test('each subscription of a device has its own degree, and what is below the threshold stays off the links', async () => {
  const { world, sensor, south } = await fleet();
  const choosy = await subscriber(world, 'phone@south', 'about(n, 10, 4)', HALF);
  const easy = await hear(choosy.device, 'at-least(n, 20, 10)');
  const crisp = await hear(choosy.device, 'n == 12', HALF);
  await publishAll(sensor, [7, 9, 12, 13, interval(0, 8)], CONSUMED);
  expect([choosy, easy, crisp].map(degreesOf)).toEqual([[0.75, 0.5, 0.5], [0.2, 0.3], [1]]);
  expect(choosy.heard).toEqual([9, 12, { low: 0, high: 8 }]);
  expect(south.counters()).toMatchObject({ eventsFromLinks: 4 });
  await expect(hear(sensor, 'true', { threshold: 2 })).rejects.toMatchObject({ code: 'invalid_argument' });
});

test('a backlog keeps the degrees that it matched with, and the threshold outlasts a move and a new filter', async () => {
  const { world, sensor, east } = await fleet();
  const phone = await subscriber(world, 'phone@south', 'about(n, 10, 4)', HALF);
  await phone.device.moveOut();
  await publishAll(sensor, [7, 9]);
  await phone.subscription.replace('about(n, 20, 4)');
  await phone.device.moveIn(east.address);
  await world.advance(1_000);
  await publishAll(sensor, [9, 17, 18], CONSUMED);
  expect([phone.heard, degreesOf(phone)]).toEqual([
    [9, 18],
    [0.75, 0.5],
  ]);
});

test('a named subscription keeps its threshold, and its backlog the degrees, through restarts', async () => {
  const { world, sensor } = await fleet();
  const first = await subscriber(world, 'phone@south', 'about(n, 10, 4)', { ...HALF, name: 'flats' });
  await first.device.close();
  await publishAll(sensor, [7, 9]);
  for (const name of ['south', 'north']) {
    world.crash(name);
    await world.restart(name);
  }
  await publishAll(sensor, [12, 13]);
  const second = await subscriber(world, 'phone@south', 'n > 99', { name: 'flats' });
  await world.advance(5_000);
  expect([second.heard, degreesOf(second)]).toEqual([
    [9, 12],
    [0.75, 0.5],
  ]);
});

test('retained events are held to the threshold too', async () => {
  const { world, sensor } = await fleet();
  for (const n of [7, 9]) await sensor.publish({ n }, { retain: `flat-${n}` });
  const phone = await subscriber(world, 'phone@south', 'about(n, 10, 4)', HALF);
  await world.advance(1_000);
  expect(phone.events).toMatchObject([{ attributes: { n: 9 }, degree: 0.75, retained: true }]);
});

test('a listener has a threshold for its where, and the degree in its call', async () => {
  const { robot, server } = await openShop();
  const degrees = [];
  const { ran, handlers } = recorder((_, call) => degrees.push(call.degree));
  await robot.listen(Shop, '*', handlers, { where: 'at-most(n, 0, 4)', ...HALF });
  for (const n of [0, 1, 3]) await server.clients.announce({ n }, CONSUMED);
  expect([ran, degrees]).toEqual([
    [0, 1],
    [1, 0.75],
  ]);
});

test('quench knows the threshold, and does not hold a link filter to it', async () => {
  const { world } = await fleet();
  await world.mediator({ domain: 'west', links: { '*': { export: 'at-most(cost, 0, 10) && n != 10' } } });
  await subscriber(world, 'phone@south', 'about(n, 10, 4)', HALF);
  await world.advance(5_000);
  const interestOf = async (id: string) => {
    const quench = await (await world.connect({ id })).quench(['n'], () => {});
    await world.advance(1_000);
    return quench.interest;
  };
  const [open, fenced] = [await interestOf('meter@north'), await interestOf('meter@west')];
  expect([7, 8, interval(0, 9)].map((n) => open.wants({ n }))).toEqual([false, true, true]);
  expect(open.ranges('n')).toMatchObject([{ min: expect.closeTo(8), max: expect.closeTo(12) }]);
  expect([7, 8].map((n) => fenced.wants({ n, cost: 9 }))).toEqual([false, true]);
});
