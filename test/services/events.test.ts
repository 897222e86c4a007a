import { expect, test } from 'vitest';
import { createWorld } from '../../tools/sim/index.js';
import { answersOf, recorder, Shop, upTo } from '../device/site.js';
import { CONSUMED, fleet, hear, publishAll, subscriber } from '../events/fleet.js';

const AUDIT = { service: 'audit' };
const sorted = (numbers: number[]) => numbers.toSorted((a, b) => a - b);

test('each event goes to one member, and still to every other subscriber', async () => {
  const { world } = await fleet();
  const members = [
    await subscriber(world, 'a@south', 'n < 100', AUDIT),
    await subscriber(world, 'b@south', 'n < 100', AUDIT),
  ];
  const own = await hear(members[0].device);
  const sensors = await Promise.all(upTo(4).map((index) => world.connect({ id: `sensor-${index}@north` })));
  await Promise.all(sensors.map((sensor, index) => publishAll(sensor, [index, index + 4, 100 + index], CONSUMED)));
  expect(sorted(members.flatMap(({ heard }) => heard))).toEqual(upTo(8));
  expect(members.map(({ heard }) => heard.length > 0)).toEqual([true, true]);
  expect(own.heard).toHaveLength(12);
  expect(members[0].events[0]).toMatchObject({
    from: expect.stringMatching(/^sensor-/),
    redelivered: false,
    late: false,
  });
});

test('a member gets only what its own filter matches, to its own degree', async () => {
  const { world, sensor } = await fleet();
  const old = await subscriber(world, 'old@north', 'n < 10', AUDIT);
  const next = await subscriber(world, 'new@north', 'about(n, 10, 10)', AUDIT);
  await publishAll(sensor, [-50, 5, 15], CONSUMED);
  expect(sorted([...old.heard, ...next.heard])).toEqual([-50, 5, 15]);
  expect(old.heard).toContain(-50);
  expect(next.events.at(-1)).toMatchObject({ attributes: { n: 15 }, degree: 0.5 });
});

test('the events of a member that dies go to another', async () => {
  const { world, sensor } = await fleet();
  const first = await world.connect({ id: 'a@north' });
  await first.subscribe('true', () => new Promise(() => {}), { ...AUDIT, concurrency: 1 });
  await publishAll(sensor, [1, 2]);
  const { events } = await subscriber(world, 'b@south', 'true', AUDIT);
  world.crash('a@north');
  await world.advance(60_000);
  expect(events.map(({ attributes, redelivered }) => [attributes.n, redelivered])).toEqual([
    [1, true],
    [2, false],
  ]);
});

test('with a name, events are collected while no member runs, for whichever comes', async () => {
  const { world, sensor } = await fleet();
  const options = { ...AUDIT, name: 'audit' };
  await (await subscriber(world, 'a@south', 'true', options)).device.close();
  await publishAll(sensor, [1, 2]);
  const { heard } = await subscriber(world, 'b@east', 'true', options);
  await world.advance(1_000);
  expect(heard).toEqual([1, 2]);
});

test('a retained event reaches the service once, however many members join', async () => {
  const { world, sensor } = await fleet();
  await sensor.publish({ n: 1 }, { retain: 'door' });
  const members = [
    await subscriber(world, 'a@south', 'true', AUDIT),
    await subscriber(world, 'b@south', 'true', AUDIT),
  ];
  await world.advance(1_000);
  expect(members.flatMap(({ heard }) => heard)).toEqual([1]);
});

test('an event that is sent again after a move is not run again', async () => {
  const { world, south, sensor } = await fleet();
  const members = [
    await subscriber(world, 'a@north', 'true', AUDIT),
    await subscriber(world, 'b@south', 'true', AUDIT),
  ];
  world.block('north', 'sensor@north');
  await sensor.publish({ n: 1 }, { until: 'queued' });
  await world.advance(500);
  await sensor.moveIn(south.address);
  await world.advance(10_000);
  expect(members.map(({ heard }) => heard)).toEqual([[1], []]);
});

test('listeners share notifications, and answer a roll call as one', async () => {
  const { world, sensor } = await fleet();
  const { clients } = await sensor.serve(Shop, 'shop', recorder().handlers);
  const { ran, handlers } = recorder();
  for (const id of ['a@south', 'b@south']) await (await world.connect({ id })).listen(Shop, '*', handlers, AUDIT);
  await clients.announce({ n: 1 }, CONSUMED);
  expect(await world.run(answersOf(clients.poll({ n: 2 })))).toMatchObject([{ from: 'service:audit@south' }]);
  expect(ran).toEqual([1, 2]);
});

test('a link filter keeps an event from the members beyond it', async () => {
  const world = createWorld({ seed: 5 });
  await world.mediator({ domain: 'north', links: { south: { export: 'n > 10' } } });
  await world.mediator('south');
  const sensor = await world.connect({ id: 'sensor@north' });
  const own = await world.connect({ id: 'a@north' });
  await own.subscribe('true', () => new Promise(() => {}), AUDIT);
  const { heard } = await subscriber(world, 'b@south', 'true', AUDIT);
  await sensor.publish({ n: 1 });
  world.crash('a@north');
  await world.advance(60_000);
  await publishAll(sensor, [2, 11]);
  await world.advance(1_000);
  expect(heard).toEqual([11]);
  await world.close();
});

test("a publisher's events stay in order while the members' mediator restarts", async () => {
  const { world } = await fleet();
  const sensor = await world.connect({ id: 'sensor@south' });
  const { heard, events } = await subscriber(world, 'a@north', 'true', AUDIT);
  for (const n of upTo(300)) {
    await sensor.publish({ n }, { until: 'queued' });
    await world.advance(40);
    if (n === 20) world.partition('north', 'south');
    if (n === 23) world.crash('north');
    if (n === 250) await world.restart('north').finally(() => world.heal());
  }
  await world.advance(60_000);
  expect(heard).toEqual(upTo(300));
  expect(events.filter(({ late }) => late)).toEqual([]);
});

test("an event that was held up while another site's members went on says that it is late", async () => {
  const { world } = await fleet();
  const sensor = await world.connect({ id: 'sensor@south' });
  const far = await subscriber(world, 'a@north', 'true', AUDIT);
  world.isolate('north');
  await sensor.publish({ n: 1 });
  const near = await subscriber(world, 'b@south', 'true', AUDIT);
  await sensor.publish({ n: 2 }, CONSUMED);
  world.heal();
  await world.advance(60_000);
  expect([near.events, far.events]).toMatchObject([[{ attributes: { n: 2 } }], [{ attributes: { n: 1 }, late: true }]]);
});
