import { expect, test } from 'vitest';
import { publicKey } from '../../device/index.js';
import { eventsOf, recorder, Shop, upTo } from '../device/site.js';
import { fleet, hear, subscriber } from './fleet.js';

/** Quenches, and notes the wanted values of `id` at each call. */
async function quenchIds(device, options = {}) {
  const told = [];
  const note = (interest) => told.push(interest.values('id').sort((a, b) => a - b));
  return { told, quench: await device.quench(['id', 'x', 'y'], note, options) };
}

test('a producer is told at once, even that nothing is wanted, and then of each change in any domain', async () => {
  const { world, sensor } = await fleet();
  const { told, quench } = await quenchIds(sensor);
  expect([told, quench.interest.wanted]).toEqual([[[]], false]);
  const near = await subscriber(world, 'near@north', 'id == 1 && exists(x)');
  const far = await subscriber(world, 'far@south', 'id == 2 || id == 3');
  expect(quench.interest.wanted).toBe(true);
  await far.subscription.replace('id == 4');
  await near.subscription.close();
  await far.device.close();
  await world.advance(1_000);
  expect(told).toEqual([[], [1], [1, 2, 3], [1, 4], [4], []]);
  expect(quench.interest.wanted).toBe(false);
});

test('subscriptions that are there already are in the first call, however many', async () => {
  const { world, sensor } = await fleet();
  const panel = await world.connect({ id: 'panel@south' });
  await Promise.all(upTo(300).map((id) => hear(panel, `id == ${id} && note != "${'x'.repeat(500)}"`)));
  expect((await quenchIds(sensor)).told).toEqual([upTo(300)]);
});

test('other attributes, listeners, and a second subscription with the same filter are no news', async () => {
  const { world, sensor } = await fleet();
  const { device, subscription } = await subscriber(world, 'panel@south', 'id == 1');
  const { told } = await quenchIds(sensor);
  await hear(device, 'temp > 5');
  await device.listen(Shop, '*', recorder().handlers);
  await hear(device, 'id == 1');
  await subscription.close();
  await world.advance(1_000);
  expect(told).toEqual([[1]]);
});

test('the interest gives values and ranges, and says whether an event is wanted', async () => {
  const { world, sensor } = await fleet();
  const { device } = await subscriber(world, 'panel@south', 'unit == "cold" && temp > -5 && temp <= 10');
  await hear(device, 'unit == "frozen" && temp < -12');
  const { interest } = await sensor.quench(['unit', 'temp'], () => {});
  expect(interest.values('unit').sort()).toEqual(['cold', 'frozen']);
  expect(interest.ranges('temp').sort((a, b) => a.max - b.max)).toMatchObject([
    { min: -Infinity, max: -12, maxInclusive: false },
    { min: -5, max: 10, minInclusive: false, maxInclusive: true },
  ]);
  expect(['unit', 'temp', 'humidity'].map((name) => interest.any(name))).toEqual([false, false, true]);
  expect([-13, -5, 10].map((temp) => interest.wants({ unit: 'cold', temp }))).toEqual([false, false, true]);
});

test.each(['true', 'exists(id)', 'id != 3'])('a subscription to %s wants any id', async (filter) => {
  const { world, sensor } = await fleet();
  await subscriber(world, 'panel@south', filter);
  const { interest } = await sensor.quench(['id'], () => {});
  expect([interest.wanted, interest.any('id'), interest.wants({ id: 7 })]).toEqual([true, true, true]);
});

test('moves and restarts are no news, but what changed while the producer was away is', async () => {
  const { world, sensor, south, east } = await fleet();
  const panel = await subscriber(world, 'panel@south', 'id == 1');
  const { told } = await quenchIds(sensor);
  await panel.device.moveIn(east.address);
  await sensor.moveIn(south.address);
  world.crash('south');
  await world.restart('south');
  await panel.device.moveOut();
  await world.advance(60_000);
  expect(told).toEqual([[1]]);

  await sensor.moveOut();
  await panel.device.moveIn(south.address);
  await panel.subscription.replace('id == 2');
  await sensor.moveIn(east.address);
  await world.advance(1_000);
  expect(told).toEqual([[1], [2]]);
});

test('a quench made offline wants nothing until it is back, and a closed one hears no more', async () => {
  const { world, sensor } = await fleet();
  const { device } = await subscriber(world, 'panel@south', 'id == 1');
  await sensor.moveOut();
  const { told, quench } = await quenchIds(sensor);
  expect([told, quench.interest.wanted]).toEqual([[], false]);
  await sensor.moveIn();
  await world.advance(1_000);
  await quench.close();
  await hear(device, 'id == 2');
  await world.advance(1_000);
  expect(told).toEqual([[1]]);
});

test('a producer learns only of the subscriptions that its keys could serve', async () => {
  const { world, sensor } = await fleet();
  const keys = [{ producer: publicKey('secret') }];
  const quenches = [
    await quenchIds(sensor),
    await quenchIds(sensor, { keys: [{ producer: 'guess' }] }),
    await quenchIds(sensor, { keys: [{ producer: 'secret' }] }),
    await quenchIds(sensor, { keys: [{ producer: 'secret' }], allowInsecure: true }),
  ];
  const { device } = await subscriber(world, 'panel@south', 'id == 1', { keys });
  await hear(device, 'id == 2');
  await world.advance(1_000);
  expect(quenches.map(({ told }) => told)).toEqual([[[], [2]], [[]], [[], [1]], [[], [1], [1, 2]]]);
});

test('a handler that throws is reported, and hears the next change', async () => {
  const { world, sensor } = await fleet();
  const failures = eventsOf(sensor, 'handlerError');
  await sensor.quench(['id'], ({ wanted }) => Promise.reject(new Error(`${wanted}`)));
  await subscriber(world, 'panel@south', 'id == 1');
  await world.advance(1_000);
  expect(failures.map(({ error }) => error.message)).toEqual(['false', 'true']);
});

test('a quench past the limit is refused, and closing one makes room', async () => {
  const { sensor } = await fleet({ limits: { quenches: 2 } });
  const [{ quench }] = [await quenchIds(sensor), await quenchIds(sensor)];
  await expect(quenchIds(sensor)).rejects.toMatchObject({
    code: 'resource_exhausted',
    message: expect.stringContaining('limits.quenches'),
  });
  await quench.close();
  expect((await quenchIds(sensor)).told).toEqual([[]]);
});
