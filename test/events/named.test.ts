import { expect, test } from 'vitest';
import { WINDOW_TUPLES } from '../../shared/protocol/scheduler.js';
import { eventsOf, gate, upTo } from '../device/site.js';
import { CONSUMED, fleet, hear, publishAll, subscriber } from './fleet.js';

const LOG = { name: 'log' };

async function logged(options = {}) {
  const scene = await fleet();
  return { ...scene, first: await subscriber(scene.world, 'logger@south', 'n >= 0', { ...LOG, ...options }) };
}

test('close only detaches a named subscription, whose backlog waits for the name', async () => {
  const { world, sensor, first } = await logged();
  await sensor.publish({ n: 0 }, CONSUMED);
  await first.subscription.close();
  await publishAll(sensor, [1, -1, 2]);
  await world.advance(60_000);
  const second = await hear(first.device, 'n >= 0', LOG);
  await sensor.publish({ n: 3 }, CONSUMED);
  expect([first.heard, second.heard]).toEqual([[0], [1, 2, 3]]);
});

test.each([
  ['closes', 'south', false],
  ['crashes', 'south', false],
  ['closes', 'east', false],
  ['crashes', 'east', false],
  ['closes', 'south', true],
  ['crashes', 'east', true],
])('the process %s and the next, in %s, gets the backlog (mediators restart: %s)', async (end, domain, restarts) => {
  const scene = await logged();
  const { world, sensor, first } = scene;
  await sensor.publish({ n: 0 }, CONSUMED);
  if (end === 'closes') await first.device.close();
  else world.crash(first.device.id);
  await publishAll(sensor, [1, 2]);
  for (const name of restarts ? ['south', 'north'] : []) {
    world.crash(name);
    await world.restart(name);
  }
  await publishAll(sensor, [3, -1, 4]);
  await world.advance(60_000);

  const device = await world.connect({ id: 'logger@south', mediators: [scene[domain].address] });
  const drops = eventsOf(device, 'dropped');
  await world.advance(5_000);
  await sensor.publish({ n: 5 });
  const second = await hear(device, 'n >= 0', LOG);
  await sensor.publish({ n: 6 }, CONSUMED);
  expect([first.heard, second.heard, drops]).toEqual([[0], [1, 2, 3, 4, 5, 6], []]);
});

test('an event whose handler was running at the crash comes again, marked', async () => {
  const { world, sensor } = await fleet();
  const logger = await world.connect({ id: 'logger@south' });
  await logger.subscribe('true', () => gate().opened, LOG);
  await sensor.publish({ n: 1 });
  world.crash(logger.id);
  const { events } = await hear(await world.restart(logger.id), 'true', LOG);
  await world.advance(5_000);
  expect(events).toMatchObject([{ attributes: { n: 1 }, redelivered: true }]);
});

test('events that had not started at close wait for the name too', async () => {
  const { world, sensor } = await fleet();
  const { opened, open } = gate();
  const subscription = await sensor.subscribe('true', () => opened, { ...LOG, concurrency: 1 });
  await publishAll(sensor, upTo(4));
  await subscription.close();
  open();
  const { heard } = await hear(sensor, 'true', LOG);
  await world.advance(1_000);
  expect(heard).toEqual([1, 2, 3]);
});

test('a backlog does not hold up, or repeat for, the other subscriptions of the device', async () => {
  const { world, sensor, first } = await logged();
  await first.subscription.close();
  const live = await hear(first.device);
  await publishAll(sensor, upTo(200));
  await world.advance(5_000);
  expect(live.heard).toEqual(upTo(200));
  const second = await hear(first.device, 'n >= 0', LOG);
  await world.advance(5_000);
  expect([second.heard, live.heard]).toEqual([upTo(200), upTo(200)]);
});

test("past the inbox limit and one window, the device's other events wait behind the backlog, and none is lost", async () => {
  const { world, sensor } = await fleet();
  const logger = await world.connect({ id: 'logger@south', limits: { inboxTuples: 10 } });
  await (await hear(logger, 'n >= 0', LOG)).subscription.close();
  const live = await hear(logger, 'n < 0');
  await publishAll(sensor, [...upTo(WINDOW_TUPLES + 10), -1]);
  await world.advance(5_000);
  expect(live.heard).toEqual([]);
  const { heard } = await hear(logger, 'n >= 0', LOG);
  await world.advance(30_000);
  expect([heard, live.heard]).toEqual([upTo(WINDOW_TUPLES + 10), [-1]]);
});

test('registering a name with another filter keeps the backlog', async () => {
  const { world, sensor, first } = await logged();
  await first.device.close();
  await sensor.publish({ n: 1 });
  const { heard } = await subscriber(world, 'logger@south', 'n < 0', LOG);
  await publishAll(sensor, [2, -2], CONSUMED);
  expect(heard).toEqual([1, -2]);
});

test('a name is open once on a device, and means nothing to another', async () => {
  const { world, sensor, first } = await logged();
  await expect(hear(first.device, 'true', LOG)).rejects.toMatchObject({ code: 'already_exists' });
  const other = await subscriber(world, 'other@south', 'true', LOG);
  await sensor.publish({ n: 1 }, CONSUMED);
  expect([first.heard, other.heard]).toEqual([[1], [1]]);
});

test('the lease does not run while a connected process has the subscription', async () => {
  const { world, sensor, first } = await logged({ lease: 10_000 });
  await world.advance(60_000);
  await sensor.publish({ n: 1 }, CONSUMED);
  expect(first.heard).toEqual([1]);
});

test.each(['detached', 'closed', 'crashed'])(
  'the lease of a %s subscriber ends, and it collects no more',
  async (end) => {
    const { world, sensor, north, first } = await logged({ lease: 10_000 });
    if (end === 'crashed') world.crash(first.device.id);
    else await (end === 'closed' ? first.device : first.subscription).close();
    await world.advance(120_000);
    await sensor.publish({ n: 1 }, CONSUMED);
    expect(north.counters().forwarded).toBe(0);
    const device = end === 'detached' ? first.device : await world.connect({ id: 'logger@south' });
    const { heard } = await hear(device, 'n >= 0', LOG);
    await sensor.publish({ n: 2 }, CONSUMED);
    expect(heard).toEqual([2]);
  },
);

test('a process that was offline past the lease is told that it was forgotten, and is subscribed again', async () => {
  const { world, sensor, first } = await logged({ lease: 10_000 });
  const drops = eventsOf(first.device, 'dropped');
  await first.device.moveOut();
  await world.advance(120_000);
  await sensor.publish({ n: 1 });
  await first.device.moveIn();
  await world.advance(1_000);
  await sensor.publish({ n: 2 }, CONSUMED);
  expect([first.heard, drops]).toEqual([[2], [{ reason: 'forgotten', count: undefined }]]);
});

test.each(['online', 'offline'])('unsubscribe while %s deletes the subscription and its backlog', async (state) => {
  const { world, sensor, north, first } = await logged();
  await first.subscription.close();
  await sensor.publish({ n: 1 });
  if (state === 'offline') await first.device.moveOut();
  await sensor.publish({ n: 2 });
  await first.subscription.unsubscribe();
  if (state === 'offline') await first.device.moveIn();
  await world.advance(1_000);
  const { forwarded } = north.counters();
  await sensor.publish({ n: 3 }, CONSUMED);
  expect(north.counters().forwarded).toBe(forwarded);

  await first.device.close();
  const { heard } = await subscriber(world, 'logger@south', 'n >= 0', LOG);
  await sensor.publish({ n: 4 }, CONSUMED);
  expect(heard).toEqual([4]);
});

test('a name that is deleted and taken up again while offline is in force afterwards', async () => {
  const { world, sensor, first } = await logged();
  await first.device.moveOut();
  await first.subscription.unsubscribe();
  const { heard } = await hear(first.device, 'n < 0', LOG);
  await first.device.moveIn();
  await world.advance(1_000);
  await publishAll(sensor, [1, -1], CONSUMED);
  expect(heard).toEqual([-1]);
});
