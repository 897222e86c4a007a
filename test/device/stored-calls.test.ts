import { randomBytes } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { createWorld } from '../../tools/sim/index.js';
import { eventsOf } from './site.js';

const SIZE = 200_000;

/** A van has had ten large tuples stored for a hub that is away. */
async function storedForAbsentHub() {
  const world = createWorld({ seed: 7 });
  onTestFinished(() => world.close());
  const [north, south, east] = [
    await world.mediator('north'),
    await world.mediator('south'),
    await world.mediator('east'),
  ];
  const hub = await world.connect({ id: 'hub@north' });
  const van = await world.connect({ id: 'van@south' });
  const taken = [];
  await hub.space.subscribe({ to: hub.id }, ({ params }) => void taken.push(params.n));
  await hub.moveOut();
  for (let n = 0; n < 10; n++) await van.space.write({ to: hub.id, params: { n, log: randomBytes(SIZE) } });
  const before = van.traffic.sent;
  return {
    world,
    north,
    south,
    east,
    hub,
    van,
    taken,
    sentAgain: () => Math.round((van.traffic.sent - before) / SIZE),
  };
}

test('stored tuples are not sent again while they wait, nor after a dead zone, a move or a broken link', async () => {
  const { world, south, east, hub, van, taken, sentAgain } = await storedForAbsentHub();
  await world.advance(300_000);
  await van.moveOut();
  await van.moveIn();
  world.isolate('south');
  await world.advance(60_000);
  world.heal();
  await world.advance(60_000);
  await van.moveIn(east.address);
  await world.advance(60_000);
  await hub.moveIn();
  await world.advance(5_000);
  expect(taken).toHaveLength(10);
  expect([sentAgain(), south.counters().forwarded]).toEqual([0, 10]);
});

test('a van that was away hears that they were consumed, without sending them again', async () => {
  const { world, hub, van, sentAgain } = await storedForAbsentHub();
  const last = van.space.write({ to: hub.id, params: { n: 10 } }, { until: 'consumed' });
  const expired = eventsOf(van, 'expired');
  await world.advance(1_000);
  await van.moveOut();
  await hub.moveIn();
  await world.advance(5_000);
  await van.moveIn();
  await last;
  expect([sentAgain(), expired]).toEqual([0, []]);
});

test('they are sent again, once, to a host that has lost its disk', async () => {
  const { world, hub, taken, sentAgain } = await storedForAbsentHub();
  await world.advance(200_000);
  world.wipe('north');
  await world.restart('north');
  await world.advance(200_000);
  expect(sentAgain()).toBeGreaterThanOrEqual(10);
  expect(sentAgain()).toBeLessThan(13);
  await hub.moveIn();
  await world.advance(5_000);
  expect(taken).toEqual([0, 1, 2, 3, 4, 5, 6, 7, 8, 9]);
});
