import { expect, test } from 'vitest';
import { gate, upTo } from '../device/site.js';
import { fleet, publishAll, subscriber } from './fleet.js';

const CROWD = 100;

/** Subscribers at north, whose handlers all wait for `opened`. */
async function heldCrowd(world, count: number, opened: Promise<unknown>) {
  for (const n of upTo(count)) await (await world.connect({ id: `held-${n}@north` })).subscribe('true', () => opened);
}

test('a burst whose copies do not fit in memory gets through a part at a time, and none is sent twice', async () => {
  const { world, north, sensor } = await fleet({ limits: { memoryBytes: 10_000 } });
  const panels = await Promise.all(upTo(5).map((n) => subscriber(world, `panel-${n}@north`)));
  await publishAll(sensor, upTo(20), { timeout: 10_000 });
  await world.advance(100);
  for (const { heard } of panels) expect(heard).toEqual(upTo(20));
  expect(north.counters()).toMatchObject({ published: 20, delivered: 100 });
});

test('a crowd that is a little late gets its event from memory', async () => {
  const [{ world, north, sensor }, { opened, open }] = [await fleet(), gate()];
  await heldCrowd(world, CROWD, opened);
  const published = sensor.publish({ n: 1 });
  await world.advance(150);
  open();
  await published;
  expect(north.counters()).toMatchObject({ delivered: CROWD, stored: 0 });
});

test("a crowd's one straggler does not keep the publisher waiting for the crowd's sake", async () => {
  const { world, north, sensor } = await fleet();
  await heldCrowd(world, 1, gate().opened);
  await Promise.all(upTo(CROWD).map((n) => subscriber(world, `panel-${n}@north`)));
  await sensor.publish({ n: 1 }, { timeout: 150 });
  expect(north.counters().stored).toBe(1);
});

test("a crowd that is stuck has its event's copies stored in the end", async () => {
  const { world, north, sensor } = await fleet();
  await heldCrowd(world, CROWD, gate().opened);
  await sensor.publish({ n: 1 }, { timeout: 500 });
  expect(north.counters().stored).toBe(CROWD);
});

test('a crowd that is late with a whole burst gets most of it from memory, and what it never takes is stored', async () => {
  const [{ world, north, sensor }, { opened, open }] = [await fleet(), gate()];
  await heldCrowd(world, CROWD, opened);
  const burst = () => Promise.all(upTo(400).map((n) => sensor.publish({ n }, { timeout: 10_000 })));
  const published = burst();
  await world.advance(2_000);
  open();
  await published;
  const { stored } = north.counters();
  expect(stored).toBeLessThan(200 * CROWD);

  for (const n of upTo(CROWD))
    await (await world.connect({ id: `stuck-${n}@north` })).subscribe('true', () => gate().opened);
  await burst();
  expect(north.counters().stored - stored).toBeGreaterThanOrEqual(400 * CROWD);
});
