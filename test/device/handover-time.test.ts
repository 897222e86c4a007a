import { expect, test } from 'vitest';
import { openShop, recorder, Shop, upTo } from './site.js';

const ROUND_TRIP_MS = 100;

const MOVES = {
  'while the old link is up': () => {},
  'when the old link has gone silent': ({ world }) => world.partition('robot@south', 'south'),
  'after moveOut': ({ robot }) => robot.moveOut(),
};

test.each(Object.entries(MOVES))('calls flow both ways within three round trips of moveIn %s', async (_, leave) => {
  const near = { delay: 1, jitter: 0 };
  const scene = await openShop({ access: near, backbone: near });
  const { world, east, hub, robot, shop } = scene;
  world.degrade('robot@south', { delay: ROUND_TRIP_MS / 2 });
  await robot.serve(Shop, 'shop', recorder().handlers);
  const robotShop = hub.stub(Shop, 'robot@south/shop');
  await leave(scene);
  await world.advance(ROUND_TRIP_MS);

  const startMs = world.now;
  const [calls, outgoing, incoming] = [[], [], []];
  // Unlike `then`, `finally` does not move virtual time.
  const time = (stub, times: number[]) =>
    stub.ask({ n: 1 }).finally(() => times.push((world.now - startMs) / ROUND_TRIP_MS));
  void robot.moveIn(east.address);
  // The new connection takes a round trip, and the old one cannot answer the last of the calls made meanwhile.
  for (const _ of upTo(10)) {
    calls.push(time(shop, outgoing), time(robotShop, incoming));
    await world.advance(ROUND_TRIP_MS / 10);
  }

  expect(await Promise.all(calls)).toEqual(upTo(20).map(() => 2));
  expect(robot.status.domain).toBe('east');
  // A fifth of a round trip allows for the other links and the disks.
  expect(Math.max(...outgoing)).toBeGreaterThan(2);
  expect(Math.max(...outgoing)).toBeLessThan(2.2);
  expect(Math.max(...incoming)).toBeGreaterThan(2.5);
  expect(Math.max(...incoming)).toBeLessThan(2.7);
});
