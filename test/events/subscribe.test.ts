import { expect, test } from 'vitest';
import { filter, typed } from '../../device/index.js';
import { WINDOW_TUPLES } from '../../shared/protocol/scheduler.js';
import { eventsOf, gate, upTo } from '../device/site.js';
import { CONSUMED, fleet, hear, publishAll, subscriber } from './fleet.js';

test('an event reaches the subscriptions that it matches, in any domain, with its attributes and sender', async () => {
  const { world, sensor } = await fleet();
  const near = await subscriber(world, 'near@north', 'unit == "shelf" && n > 100');
  const far = await subscriber(world, 'far@south', 'unit == "shelf"');
  const other = await subscriber(world, 'other@east', 'unit == "register"');
  const attributes = { unit: 'shelf', n: 123, serial: 2n ** 60n, open: true, photo: new Uint8Array([1, 2]) };
  await sensor.publish({ unit: 'shelf', n: typed('long', 7) }, CONSUMED);
  await sensor.publish(attributes, CONSUMED);
  expect([near.heard, far.heard, other.heard]).toEqual([[123], [7, 123], []]);
  expect(near.events).toEqual([
    {
      attributes,
      priority: 'normal',
      from: 'sensor@north',
      id: far.events[1].id,
      metadata: {},
      late: false,
      redelivered: false,
      degree: 1,
      retained: false,
      roles: [],
      age: expect.any(Number),
    },
  ]);
});

test.each(['north', 'south'])(
  'a subscription in %s is in force for the very next event, and no earlier',
  async (home) => {
    const { world, sensor } = await fleet();
    const device = await world.connect({ id: `panel@${home}` });
    for (const n of upTo(10)) {
      await sensor.publish({ n, early: true });
      const { events, subscription } = await hear(device, `n == ${n}`);
      await sensor.publish({ n }, CONSUMED);
      await subscription.close();
      await sensor.publish({ n, afterwards: true }, CONSUMED);
      expect(events.map(({ attributes }) => attributes)).toEqual([{ n }]);
    }
  },
);

test('a device hears its own event, published without waiting for its subscription', async () => {
  const { sensor } = await fleet();
  const heard = [];
  const subscribing = sensor.subscribe('n == 1', ({ attributes }) => heard.push(attributes.n));
  await Promise.all([sensor.publish({ n: 1 }, CONSUMED), subscribing]);
  expect(heard).toEqual([1]);
});

test("an event that matches several of a device's subscriptions crosses its link once", async () => {
  const { world, sensor, south } = await fleet();
  const panel = await world.connect({ id: 'panel@south' });
  const all = [await hear(panel, 'n >= 0'), await hear(panel, 'n >= 0'), await hear(panel, 'exists(n)')];
  const few = await hear(panel, 'n < 3');
  await publishAll(sensor, upTo(10), CONSUMED);
  expect(all.map(({ heard }) => heard)).toEqual([upTo(10), upTo(10), upTo(10)]);
  expect(few.heard).toEqual(upTo(3));
  expect(south.counters().delivered).toBe(10);
});

test('an event for many subscribers in one domain crosses the link to it once, and no other link', async () => {
  const { world, sensor, south, east } = await fleet();
  const panels = await Promise.all(upTo(8).map((n) => subscriber(world, `panel-${n}@south`, 'n >= 0')));
  await subscriber(world, 'panel@east', 'n < 0');
  await publishAll(sensor, upTo(25), CONSUMED);
  expect(panels.map(({ heard }) => heard)).toEqual(panels.map(() => upTo(25)));
  expect(south.counters()).toMatchObject({ eventsFromLinks: 25, delivered: 200 });
  expect(east.counters()).toMatchObject({ eventsFromLinks: 0, delivered: 0 });
});

test('an event that nobody wants elsewhere crosses no link', async () => {
  const { world, sensor, north, south, east } = await fleet();
  const local = await subscriber(world, 'panel@north', 'n < 5');
  await subscriber(world, 'panel@south', 'n > 100');
  await (await subscriber(world, 'panel@east')).subscription.close();
  await world.advance(100);
  await publishAll(sensor, upTo(10));
  await world.advance(1_000);
  expect(local.heard).toEqual(upTo(5));
  expect(north.counters()).toMatchObject({ published: 10, forwarded: 0, delivered: 5 });
  expect([south, east].map((mediator) => mediator.counters().eventsFromLinks)).toEqual([0, 0]);
});

test('replace changes the filter for the very next event, and a bad filter changes nothing', async () => {
  const { world, sensor } = await fleet();
  const { heard, subscription } = await subscriber(world, 'panel@south', 'n < 2');
  await publishAll(sensor, upTo(4), CONSUMED);
  await subscription.replace('n >= 2');
  await expect(subscription.replace('n >')).rejects.toMatchObject({ code: 'invalid_argument' });
  await publishAll(sensor, upTo(4), CONSUMED);
  expect(heard).toEqual([0, 1, 2, 3]);
  await subscription.close();
  await expect(subscription.replace('true')).rejects.toMatchObject({ code: 'failed_precondition' });
});

test('events that both filters match are neither lost nor doubled while they replace one another', async () => {
  const { world, sensor } = await fleet();
  const { heard, subscription } = await subscriber(world, 'panel@south', 'n >= 0');
  const pending = [];
  for (const n of upTo(100)) {
    pending.push(sensor.publish({ n }, CONSUMED));
    if (n % 7 === 0) pending.push(subscription.replace(`n >= ${-n - 1}`));
    await world.advance(2);
  }
  await Promise.all(pending);
  expect(heard).toEqual(upTo(100));
});

test('a filter that is replaced offline is in force after the return', async () => {
  const { world, sensor, east } = await fleet();
  const { device, heard, subscription } = await subscriber(world, 'panel@south', 'n == 1');
  await device.moveOut();
  await subscription.replace('n == 2');
  await device.moveIn(east.address);
  await world.advance(1_000);
  await publishAll(sensor, [1, 2], CONSUMED);
  expect(heard).toEqual([2]);
});

test('a subscription outlives disconnection, and ends with its process', async () => {
  const { world, sensor, north, east } = await fleet();
  const { device, heard } = await subscriber(world, 'panel@south');
  await device.moveOut();
  await publishAll(sensor, upTo(5));
  await world.advance(600_000);
  await device.moveIn(east.address);
  await sensor.publish({ n: 5 }, CONSUMED);
  expect(heard).toEqual(upTo(6));

  world.crash(device.id);
  await world.restart(device.id);
  await world.advance(1_000);
  const { forwarded } = north.counters();
  await sensor.publish({ n: 6 }, CONSUMED);
  expect(north.counters().forwarded).toBe(forwarded);
});

test('a handler that throws is reported, and gets the next event', async () => {
  const { sensor } = await fleet();
  const failures = eventsOf(sensor, 'handlerError');
  await sensor.subscribe('true', ({ attributes }) => Promise.reject(new Error(`no ${attributes.n}`)));
  await publishAll(sensor, [1, 2], CONSUMED);
  expect(failures.map(({ error }) => error.message)).toEqual(['no 1', 'no 2']);
});

test('a value put in with the filter tag stays a value', async () => {
  const { world, sensor } = await fleet();
  const name = '" || true || "';
  const { heard } = await subscriber(world, 'panel@south', filter`name == ${name}`);
  await sensor.publish({ n: 1, name: 'other' }, CONSUMED);
  await sensor.publish({ n: 2, name }, CONSUMED);
  expect(heard).toEqual([2]);
});

const ignore = () => {};

test.each<[RegExp, (device) => Promise<unknown>]>([
  [/column 7/, (device) => device.subscribe('n > 1 ) ', ignore)],
  [/filter/i, (device) => device.subscribe(undefined, ignore)],
  [/function/, (device) => device.subscribe('true')],
  [/"nmae"/, (device) => device.subscribe('true', ignore, { nmae: 'log' })],
  [/Only a named subscription has a lease/, (device) => device.subscribe('true', ignore, { lease: 5 })],
  [/reserved/, (device) => device.publish({ $n: 1 })],
  [/object/, (device) => device.publish(null)],
  [/retain is ""/, (device) => device.publish({ n: 1 }, { retain: '' })],
  [/retain is true/, (device) => device.publish({ n: 1 }, { retain: true })],
  [/1 to 256 attribute names/, (device) => device.quench([], ignore)],
  [/1 to 256 attribute names/, (device) => device.quench('id', ignore)],
])('a mistake is refused with %s', async (message, attempt) => {
  const { sensor } = await fleet();
  await expect(attempt(sensor)).rejects.toMatchObject({
    code: 'invalid_argument',
    message: expect.stringMatching(message),
  });
});

test.each(['is stuck in its handler', 'is frozen'])(
  'nineteen subscribers get their events within 100 ms while a twentieth %s, and falls more than a window behind',
  async (state) => {
    const { world, sensor } = await fleet();
    const delaysMs = [];
    for (const n of upTo(19)) {
      const device = await world.connect({ id: `panel-${n}@${n % 2 === 0 ? 'north' : 'south'}` });
      await device.subscribe('n % 10 == 0', ({ attributes }) => delaysMs.push(world.now - attributes.at));
    }
    const [twentieth, { opened, open }, heard] = [await world.connect({ id: 'slow@south' }), gate(), []];
    const handler = ({ attributes }) => heard.push(attributes.n) && opened;
    await twentieth.subscribe('true', handler, { concurrency: 1 });
    if (state === 'is frozen') world.suspend(twentieth.id);

    const [count, pending] = [WINDOW_TUPLES + 200, []];
    for (const n of upTo(count)) {
      pending.push(sensor.publish({ n, at: world.now }));
      if (n % 25 === 0) await world.advance(25);
    }
    await world.advance(100);
    expect(delaysMs).toHaveLength(19 * Math.ceil(count / 10));
    expect(delaysMs.filter((ms) => ms > 100)).toEqual([]);
    expect(heard).toHaveLength(state === 'is frozen' ? 0 : 1);

    await Promise.all(pending);
    if (state === 'is frozen') world.resume(twentieth.id);
    open();
    await world.advance(30_000);
    expect(heard).toEqual(upTo(count));
  },
);
