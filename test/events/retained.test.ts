import { expect, test } from 'vitest';
import { publicKey } from '../../device/index.js';
import { upTo } from '../device/site.js';
import { CONSUMED, fleet, hear, publishAll, subscriber } from './fleet.js';

const DOOR = { retain: 'door' };

/** What a subscriber who comes now gets. */
async function newcomerHears(world, id: string, filter = 'true', options = {}) {
  const { device, heard } = await subscriber(world, id, filter, options);
  await world.advance(5_000);
  await device.close();
  return heard;
}

test.each(['north', 'south'])('a later subscriber in %s gets the latest matching event of each key', async (home) => {
  const { world, sensor } = await fleet();
  await publishAll(sensor, [1, 2], DOOR);
  await sensor.publish({ n: 3 }, { retain: 'window' });
  await sensor.publish({ n: 400 }, { retain: 'roof' });
  await sensor.publish({ n: 5 });
  const { events } = await subscriber(world, `panel@${home}`, 'n < 100');
  await sensor.publish({ n: 6 }, { ...DOOR, ...CONSUMED });
  expect(events.map(({ attributes, retained, late, from }) => [attributes.n, retained, late, from])).toEqual([
    [2, true, false, 'sensor@north'],
    [3, true, false, 'sensor@north'],
    [6, false, false, 'sensor@north'],
  ]);
});

test('an event from another domain supersedes one under the same key', async () => {
  const { world, sensor } = await fleet();
  const other = await world.connect({ id: 'sensor@south' });
  for (const [n, publisher] of [sensor, other, sensor, other].entries()) {
    await publisher.publish({ n }, DOOR);
    await world.advance(1_000);
    expect(await newcomerHears(world, `panel-${n}@east`)).toEqual([n]);
  }
});

test('both sides of a partition retain an event under one key, and one is left after it heals', async () => {
  const { world, sensor } = await fleet();
  const other = await world.connect({ id: 'sensor@south' });
  world.isolate('south');
  await Promise.all([sensor.publish({ n: 1 }, DOOR), other.publish({ n: 2 }, DOOR)]);
  await world.advance(60_000);
  world.heal();
  await world.advance(60_000);
  const heard = await newcomerHears(world, 'a@north');
  expect(heard).toHaveLength(1);
  expect(await newcomerHears(world, 'b@south')).toEqual(heard);
});

test('a subscriber who comes while the holder is cut off gets the event when it is back', async () => {
  const { world, sensor } = await fleet();
  await sensor.publish({ n: 1 }, DOOR);
  world.isolate('north');
  await world.advance(60_000);
  const { heard } = await subscriber(world, 'panel@south');
  expect(heard).toEqual([]);
  world.heal();
  await world.advance(60_000);
  expect(heard).toEqual([1]);
});

test('an event is retained for its lease, and does not bring back the one that it superseded', async () => {
  const { world, sensor } = await fleet();
  await sensor.publish({ n: 1 }, DOOR);
  await sensor.publish({ n: 2 }, { ...DOOR, lease: 20_000 });
  expect(await newcomerHears(world, 'a@south')).toEqual([2]);
  await world.advance(20_000);
  expect(await newcomerHears(world, 'b@south')).toEqual([]);
});

test('a retained event outlives its publisher and a restart, which does not renew its lease', async () => {
  const { world, sensor } = await fleet();
  await publishAll(sensor, [1, 2], { ...DOOR, lease: 120_000 });
  world.crash(sensor.id);
  world.crash('north');
  await world.advance(30_000);
  await world.restart('north');
  await world.advance(30_000);
  expect(await newcomerHears(world, 'a@south')).toEqual([2]);
  await world.advance(60_000);
  expect(await newcomerHears(world, 'b@south')).toEqual([]);
});

test('a subscription gets a retained event once, whatever moves or restarts', async () => {
  const { world, sensor, east } = await fleet();
  const early = await subscriber(world, 'early@south');
  await sensor.publish({ n: 1 }, DOOR);
  const later = await subscriber(world, 'later@south');
  for (const { device, subscription } of [early, later]) {
    await device.moveOut();
    await device.moveIn(east.address);
    await subscription.replace('n > 0');
  }
  for (const domain of ['north', 'east']) {
    world.crash(domain);
    await world.restart(domain);
    await world.advance(60_000);
  }
  expect([early.heard, later.heard]).toEqual([[1], [1]]);
});

test('each subscription of a device gets it, but a name that is registered again does not', async () => {
  const { world, sensor } = await fleet();
  await sensor.publish({ n: 1 }, DOOR);
  const named = await subscriber(world, 'panel@south', 'true', { name: 'log' });
  const plain = await hear(named.device);
  await world.advance(1_000);
  await named.device.close();
  expect([named.heard, plain.heard]).toEqual([[1], [1]]);
  expect(await newcomerHears(world, 'panel@south', 'true', { name: 'log' })).toEqual([]);
});

test('whoever subscribes in the middle of a stream sees it go forward only, to its end', async () => {
  const { world, sensor } = await fleet();
  const [panel, joining] = [await world.connect({ id: 'panel@south' }), []];
  for (const n of upTo(40)) {
    void sensor.publish({ n }, DOOR);
    const heard = [];
    joining.push({ heard, done: panel.subscribe('true', ({ attributes }) => heard.push(attributes.n)) });
    await world.advance(3);
  }
  await world.advance(5_000);
  for (const { heard } of joining) expect(heard).toEqual(upTo(40).slice(heard[0] ?? 39));
});

test('a retained event keeps its keys, also through a restart', async () => {
  const { world, sensor } = await fleet();
  await sensor.publish({ n: 1 }, { ...DOOR, keys: [{ producer: 'secret' }] });
  world.crash('north');
  await world.restart('north');
  await world.advance(30_000);
  expect(await newcomerHears(world, 'a@south')).toEqual([]);
  expect(await newcomerHears(world, 'b@south', 'true', { keys: [{ producer: publicKey('secret') }] })).toEqual([1]);
});

test.each([{ retainedEvents: 2 }, { retainedBytes: 2_000 }])('%o refuses a new key, and only that', async (limits) => {
  const { world, sensor } = await fleet({ limits });
  const publish = (n, retain) => sensor.publish({ n, padding: 'x'.repeat(1_000) }, { retain, lease: 60_000 });
  await publish(1, 'a');
  await publish(2, 'b');
  await expect(publish(3, 'c')).rejects.toMatchObject({
    code: 'resource_exhausted',
    message: expect.stringContaining(`limits.${Object.keys(limits)[0]}`),
  });
  await publish(4, 'b');
  expect(await newcomerHears(world, 'a@south')).toEqual([1, 4]);
  await world.advance(60_000);
  await publish(5, 'c');
  expect(await newcomerHears(world, 'b@south')).toEqual([5]);
});

test.each([
  ['1970-01-01', ['south', 'north']],
  ['2027-01-01', ['south', 'north']],
  ['1970-01-01', ['north', 'south']],
])('after north has booted on %s, the later of the events at %j is retained', async (date, order) => {
  const { world } = await fleet();
  world.powerCut('north');
  world.stepClock('north', new Date(date));
  for (const other of ['south', 'east']) world.partition('north', other);
  await world.restart('north');
  for (const domain of order) {
    const door = await world.connect({ id: `door@${domain}` });
    await door.publish({ n: domain }, { retain: 'door' });
    await world.advance(5_000);
  }
  world.heal();
  await world.advance(20_000);
  for (const id of ['panel@north', 'panel@south']) {
    const { heard } = await subscriber(world, id);
    await world.advance(1_000);
    expect(heard).toEqual([order[1]]);
  }
});
