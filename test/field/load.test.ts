import { expect, test } from 'vitest';
import { openShop, outcomeOf, recorder, Shop, site, upTo } from '../device/site.js';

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

test('a crowd that came one by one pings in bursts, and no more often than a lone device', async () => {
  const { world, robot } = await site();
  const crowd = [];
  for (const n of upTo(1_500)) {
    crowd.push(world.connect({ id: `d${n}@east` }));
    await world.advance(2);
  }
  const devices = await Promise.all(crowd);
  await world.advance(7_000);
  const sentBy = (senders) => senders.reduce((sum, { traffic }) => sum + traffic.sent, 0) / senders.length;
  const [crowdBefore, aloneBefore] = [sentBy(devices), sentBy([robot])];
  let busySteps = 0;
  for (let step = 0; step < 600; step++) {
    const before = sentBy(devices);
    await world.advance(5);
    busySteps += Number(sentBy(devices) > before);
  }
  expect(busySteps).toBeGreaterThanOrEqual(16);
  expect(busySteps).toBeLessThan(150);
  await world.advance(27_000);
  expect(sentBy(devices) - crowdBefore).toBeLessThan(1.15 * (sentBy([robot]) - aloneBefore));
});

test('a crowd probes a stalled mediator less than a few devices do, and comes back to it with fewer tries', async () => {
  const { world, east, hub, robot } = await site();
  const crowd = await Promise.all(upTo(2_600).map((n) => world.connect({ id: `d${n}@east` })));
  await hub.serve(Shop, 'shop', recorder().handlers);
  await world.advance(4_000);
  /** The bytes that the lone robot at south sends meanwhile, and those that one of the crowd does. */
  async function bytesDuring(trouble) {
    const watched = [robot, ...crowd.slice(0, 50)];
    const before = watched.map(({ traffic }) => traffic.sent);
    await trouble(watched);
    const [alone, ...others] = watched.map(({ traffic }, index) => traffic.sent - before[index]);
    return { alone, inCrowd: others.reduce((sum, bytes) => sum + bytes) / others.length };
  }

  const dropped = await bytesDuring(async () => {
    for (const domain of ['south', 'east']) world.crash(domain);
    await world.advance(5_000);
  });
  expect(dropped.inCrowd).toBeLessThan(0.8 * dropped.alone);
  for (const domain of ['south', 'east']) await world.restart(domain);
  await world.advance(5_000);
  expect(east.counters().devices).toBe(2_600);
  await world.advance(4_000);

  const stalled = await bytesDuring(async (devices) => {
    for (const domain of ['south', 'east']) world.suspend(domain);
    const calls = devices.map((device) => device.stub(Shop, 'hub@north/shop').ask({ n: 1 }));
    await world.advance(1_000);
    for (const domain of ['south', 'east']) world.resume(domain);
    for (const call of calls) expect(await call).toBe(2);
  });
  expect(stalled.inCrowd).toBeLessThan(0.8 * stalled.alone);
});
