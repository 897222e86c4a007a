import { expect, test } from 'vitest';
import { openShop, outcomeOf, site, upTo } from '../device/site.js';

test('a thousand devices spread their return to a restarted mediator over a few seconds', async () => {
  const { world, east } = await site();
  await Promise.all(upTo(1_000).map((n) => world.connect({ id: `d${n}@east` })));
  world.crash('east');
  await world.advance(12_000);
  await world.restart('east');
  const arrivals = [];
  for (let back = 0; back < 1_000 && arrivals.length < 100; back = east.counters().devices) {
    await world.advance(100);
    arrivals.push(east.counters().devices - back);
  }
  expect(arrivals.length).toBeLessThanOrEqual(55);
  expect(Math.max(...arrivals)).toBeLessThan(100);
});

test('a subscriber that stops reading slows none of the other nineteen, and catches up', async () => {
  const { world, hub } = await site();
  const heard = upTo(20).map(() => []);
  for (const index of upTo(20)) {
    const device = await world.connect({ id: `d${index}@north` });
    await device.space.subscribe({ to: 'group:all' }, ({ params }) =>
      heard[index].push({ n: params.n, delayMs: world.now - params.sentAt }),
    );
  }
  for (const n of upTo(100)) {
    if (n === 20) world.suspend('d0@north');
    outcomeOf(hub.space.write({ to: 'group:all', params: { n, sentAt: world.now, pad: new Uint8Array(16_384) } }));
    await world.advance(100);
  }
  const worstMs = (from, to) =>
    Math.max(...heard.slice(1).flatMap((all) => all.slice(from, to).map((one) => one.delayMs)));
  expect(worstMs(20, 100)).toBeLessThanOrEqual(worstMs(0, 20));
  expect(heard[0]).toHaveLength(20);
  world.resume('d0@north');
  await world.advance(10_000);
  for (const all of heard) expect(all.map(({ n }) => n)).toEqual(upTo(100));
});

test('a backlog of 25 MB drains over 1 Mbit/s on one connection, and small calls get through', async () => {
  const { world, hub, robot, shop } = await openShop();
  let received = 0;
  await robot.space.subscribe({ to: `${robot.id}/files` }, () => received++);
  await robot.moveOut();
  for (const n of upTo(25))
    await hub.space.write({ to: `${robot.id}/files`, params: { n, data: new Uint8Array(1e6) } });
  world.degrade(robot.id, { bandwidth: 125_000, delay: 10 });
  await robot.moveIn();
  const [statuses, delays, startedAt] = [[], [], world.now];
  robot.on('status', (status) => statuses.push(status));
  while (received < 25 && world.now - startedAt < 300_000) {
    const before = world.now;
    await shop.ask({ n: 1 });
    delays.push(world.now - before);
    await world.advance(1_000);
  }
  expect([received, statuses]).toEqual([25, []]);
  expect(world.now - startedAt).toBeLessThan(240_000);
  expect(Math.max(...delays)).toBeLessThan(200);
});
