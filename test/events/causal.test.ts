import { expect, test } from 'vitest';
import { upTo } from '../device/site.js';
import { CONSUMED, fleet, subscriber } from './fleet.js';

/** A relay in the south answers each event `n` from the north with `-n`, and a watcher in the east hears both. */
async function triangle(limits = {}) {
  const scene = await fleet({ limits });
  const relay = await scene.world.connect({ id: 'relay@south' });
  await relay.subscribe('n > 0', ({ attributes }) => void relay.publish({ n: -attributes.n }));
  const watcher = await subscriber(scene.world, 'watcher@east');
  const lateness = () => watcher.events.map(({ attributes, late }) => [attributes.n, late]);
  return { ...scene, relay, watcher, lateness };
}

const IN_ORDER = [
  [1, false],
  [-1, false],
];

test('an effect that takes the fast way waits for its cause on the slow link', async () => {
  const { world, sensor, east, watcher, lateness } = await triangle();
  world.degrade('north', 'east', { delay: 500 });
  void sensor.publish({ n: 1 });
  await world.advance(300);
  expect([east.counters().eventsFromLinks, watcher.heard]).toEqual([1, []]);
  await world.advance(1_000);
  expect(lateness()).toEqual(IN_ORDER);
});

test('an effect does not wait out causalWaitMs for a cause that nobody here wants', async () => {
  const { world, sensor, east, watcher } = await triangle({ causalWaitMs: Infinity });
  await watcher.subscription.replace('n < 0');
  void sensor.publish({ n: 1 });
  await world.advance(200);
  expect([east.counters().eventsFromLinks, watcher.heard]).toEqual([1, [-1]]);
});

test('a publisher that moves carries its past with it', async () => {
  const { world, sensor, south } = await fleet();
  const { heard } = await subscriber(world, 'watcher@east');
  world.degrade('north', 'east', { delay: 700 });
  void sensor.publish({ n: 1 });
  await world.advance(20);
  await sensor.moveOut();
  await sensor.moveIn(south.address);
  await sensor.publish({ n: 2 }, CONSUMED);
  await world.advance(5_000);
  expect(heard).toEqual([1, 2]);
});

test.each([0, 150])('causes come first, and all once, while everyone roams with gaps of %i ms', async (gapMs) => {
  const { world, sensor, relay, watcher, north, south, east } = await triangle();
  world.degrade('north', 'east', { delay: 200 });
  const [devices, mediators] = [
    [watcher.device, sensor, relay],
    [north, south, east],
  ];
  const causes = upTo(90).map((n) => n + 1);
  for (const n of causes) {
    void sensor.publish({ n });
    await world.advance(20);
    if (n % 5 !== 0) continue;
    const device = devices[(n / 5) % 3];
    if (gapMs > 0) await device.moveOut();
    await world.advance(gapMs);
    await device.moveIn(mediators[Math.floor(n / 15) % 3].address);
  }
  await world.advance(30_000);
  const { heard, events } = watcher;
  expect(heard.filter((n) => n > 0)).toEqual(causes);
  expect(heard.filter((n) => n < 0)).toEqual(causes.map((n) => -n));
  expect(causes.filter((n) => heard.indexOf(-n) < heard.indexOf(n))).toEqual([]);
  expect(events.filter(({ late }) => late)).toEqual([]);
});

test('past causalWaitMs the effect goes ahead, and its cause arrives marked late', async () => {
  const { world, sensor, watcher, lateness } = await triangle();
  world.partition('north', 'east');
  void sensor.publish({ n: 1 });
  await world.advance(1_500);
  expect(watcher.heard).toEqual([]);
  await world.advance(1_000);
  expect(watcher.heard).toEqual([-1]);
  await world.advance(60_000);
  world.heal();
  await world.advance(60_000);
  expect(lateness()).toEqual([
    [-1, false],
    [1, true],
  ]);
});

test('with a causalWaitMs of Infinity the effect waits as long as the partition lasts', async () => {
  const { world, sensor, watcher, lateness } = await triangle({ causalWaitMs: Infinity });
  world.partition('north', 'east');
  void sensor.publish({ n: 1 });
  await world.advance(1_000);
  // Before the cause finds its way round through the south.
  world.isolate('north');
  await world.advance(600_000);
  expect(watcher.heard).toEqual([]);
  world.heal();
  await world.advance(60_000);
  expect(lateness()).toEqual(IN_ORDER);
});
