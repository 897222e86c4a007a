import { expect, test } from 'vitest';
import { eventsOf, gate, openShop, outcomeOf, presenceSeenBy, recorder, Shop, site, upTo } from '../device/site.js';

test.each([
  ['one mediator', ['south', 'south']],
  ['two mediators and back', ['east', 'south']],
])('abandoned connections time out without harming the newest, across %s', async (_, hosts) => {
  const scene = await site();
  const { world, hub, robot } = scene;
  await robot.serve(Shop, 'shop', recorder().handlers);
  const readUpTo = presenceSeenBy(hub);
  await readUpTo('robot@south online in south');
  for (const [n, host] of hosts.entries()) {
    // The mediator hears no goodbye, so its end of the old connection stays open.
    world.partition(robot.id);
    await robot.moveOut();
    await world.advance(100);
    world.heal();
    await robot.moveIn(scene[host].address);
    const statuses = eventsOf(robot, 'status');
    await world.advance(n === 0 ? 20_000 : 60_000);
    expect([await hub.stub(Shop, 'robot@south/shop').ask({ n }, { timeout: 200 }), statuses]).toEqual([2 * n, []]);
  }
  await world.connect({ id: 'last@north' });
  expect((await readUpTo('last@north online in north')).filter((line) => line.includes('offline'))).toEqual([]);
});

test.each([
  ['one mediator', 'south', false],
  ['two mediators', 'east', false],
  ['two sides of a partition', 'east', true],
])('of two processes with one id at %s, one stops for good and the other is left alone', async (_, host, isParted) => {
  const scene = await site();
  const { world, robot } = scene;
  if (isParted) world.isolate();
  const twin = await world.connect({ id: robot.id, mediators: [scene[host].address] });
  const changes = [robot, twin].map((device) => eventsOf(device, 'status'));
  await world.advance(20_000);
  world.heal();
  await world.advance(600_000);
  expect([robot, twin].map(({ status }) => status.reason ?? status.state).sort()).toEqual(['connected', 'superseded']);
  expect(changes.flat().length).toBeLessThanOrEqual(4);
});

test('presence ends up online at the right site after fifty flaps and handovers', async () => {
  const { world, north, south, east, hub, robot } = await site();
  const readUpTo = presenceSeenBy(hub);
  world.partition(robot.id);
  await readUpTo('robot@south offline in south');
  world.heal();
  await readUpTo('robot@south online in south');
  for (const flap of upTo(50)) {
    world.partition(robot.id);
    await world.advance((flap * 1_700) % 9_000);
    world.heal();
    outcomeOf(robot.moveIn([north, east, south][flap % 3].address));
    await world.advance((flap * 37) % 400);
  }
  await world.advance(30_000);
  await world.connect({ id: 'last@north' });
  const seen = (await readUpTo('last@north online in north')).filter((line) => line.startsWith('robot'));
  expect([robot.status.state, seen.at(-1)]).toEqual(['connected', `robot@south online in ${robot.status.domain}`]);
});

test.each([
  ['both ways', (world) => world.partition('robot@south')],
  ['outbound', (world) => world.block('robot@south', '*')],
  ['inbound', (world) => world.block('*', 'robot@south')],
])('a link that silently drops packets %s is noticed in 7 s, and resumes unaided', async (_, cut) => {
  const { world, robot, shop, ran } = await openShop();
  cut(world);
  const before = world.now;
  const [brief, patient] = [3_000, 120_000].map((timeout, n) => outcomeOf(shop.ask({ n }, { timeout })));
  expect((await brief).code).toBe('deadline_exceeded');
  expect(world.now - before).toBeCloseTo(3_000, -1);
  await world.advance(4_000);
  expect(robot.status.state).not.toBe('connected');
  await world.advance(53_000);
  world.heal();
  expect(await patient).toBe(2);
  expect(world.now - before).toBeLessThan(70_000);
  expect(ran.filter((n) => n === 1)).toEqual([1]);
});

test.each(['robot@south', 'hub@north'])('a running call survives a new IP address for %s', async (id) => {
  const { opened, open } = gate();
  const { world, shop, ran } = await openShop({ work: ({ n }) => opened.then(() => n) });
  const answer = outcomeOf(shop.ask({ n: 1 }));
  await world.advance(2_000);
  world.readdress(id);
  await world.advance(3_000);
  open();
  expect([await answer, ran]).toEqual([1, [1]]);
});
