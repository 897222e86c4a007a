import { expect, test } from 'vitest';
import { upTo } from '../device/site.js';
import { hear } from '../events/fleet.js';
import { federation } from './metered.js';

const LINE = { far: [], hub: ['far'], site: ['hub'] };
const long = (n: number) => `n == ${n} && text != "${`${n}`.padEnd(2_000, '.')}"`;

async function fleetAtSite(count: number) {
  const { world, mediators, sent } = await federation(LINE);
  const connect = (n) => world.connect({ id: `unit-${n}@site` });
  const devices = await world.run(Promise.all(upTo(count).map(connect)));
  const sensor = await world.connect({ id: 'sensor@far' });
  /** What `site` sends to `hub` meanwhile. */
  const bytesOf = async (act: () => Promise<unknown>) => {
    sent.site = 0;
    await world.run(act());
    return sent.site;
  };
  return { world, mediators, devices, sensor, bytesOf };
}

test('a filter crosses a link once, however many devices hold it and whenever they come', async () => {
  const { world, devices, sensor, bytesOf } = await fleetAtSite(40);
  const listeners = [];
  const subscribe = async (device) => {
    for (const n of upTo(5)) listeners.push(await hear(device, long(n)));
  };
  expect(await bytesOf(() => subscribe(devices[0]))).toBeGreaterThan(5 * 2_000);
  await world.advance(60_000);
  // For two readers, each further subscription costs a few bytes.
  expect(await bytesOf(() => Promise.all(devices.slice(1).map(subscribe)))).toBeLessThan(39 * 5 * 15);

  await sensor.publish({ n: 3, text: '' }, { until: 'consumed' });
  expect(listeners.flatMap(({ heard }) => heard)).toEqual(Array(40).fill(3));
});

test('a device that connects again repeats none of its filters', async () => {
  const { mediators, devices, sensor, bytesOf } = await fleetAtSite(1);
  const { heard } = await hear(devices[0], long(1));
  await devices[0].moveOut();
  expect(await bytesOf(() => devices[0].moveIn(mediators.site.address))).toBeLessThan(1_000);
  await sensor.publish({ n: 1, text: '' }, { until: 'consumed' });
  expect(heard).toEqual([1]);
});

test('filters stay their own when there have been so many that the numbers are given out anew', async () => {
  const { world, devices, sensor } = await fleetAtSite(2);
  const subscribe = (device, place) => upTo(400).map((n) => hear(device, `n == ${400 * place + n}`));
  const listeners = await world.run(Promise.all(devices.flatMap(subscribe)));
  const again = await hear(devices[1], 'n == 0');
  for (const n of [0, 399, 799]) await sensor.publish({ n }, { until: 'consumed' });
  expect(listeners.flatMap(({ heard }, place) => heard.map((n) => [place, n]))).toEqual(
    [0, 399, 799].map((n) => [n, n]),
  );
  expect(again.heard).toEqual([0]);
});

test('a subscription that waits for others is not overtaken by what its device then publishes', async () => {
  const { world, devices, sensor } = await fleetAtSite(2);
  await sensor.subscribe('question == 1', () => void sensor.publish({ answer: 1, n: 42 }));
  world.partition('hub', 'far');
  const stuck = hear(devices[0], 'other == 1');
  await world.advance(20);
  const listening = hear(devices[1], 'answer == 1');
  await world.advance(20);
  void devices[1].publish({ question: 1 });
  await world.advance(20);
  world.heal();
  await world.advance(1_000);
  await stuck;
  expect((await listening).heard).toEqual([42]);
});
