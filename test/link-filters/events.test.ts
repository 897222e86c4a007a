import { expect, onTestFinished, test, vi } from 'vitest';
import { publicKey } from '../../device/index.js';
import { FiltersByDomain } from '../../mediator/features/link-filters/filters-by-domain.js';
import { answersOf, eventsOf, recorder, Shop } from '../device/site.js';
import { CONSUMED, hear, publishAll, subscriber } from '../events/fleet.js';
import { site } from './site.js';

const ABOVE_TWO = { north: { links: { south: { export: 'n > 2' } } }, south: {} };
const marked = (n: number) => ({ n, mark: `mark-${n}.` });

test.each([
  ['an export filter', ABOVE_TWO],
  ['an import filter', { north: {}, south: { links: { '*': { import: 'n > 2' } } } }],
])('%s keeps events off the wire, one way, and their publisher does not wait', async (_, plan) => {
  const { world, north, crossed } = await site(plan);
  const [here, there] = [await subscriber(world, 'a@north'), await subscriber(world, 'b@south')];
  for (const n of [1, 3, 2, 4]) await here.device.publish(marked(n), CONSUMED);
  await there.device.publish({ n: 0 }, CONSUMED);
  expect([here.heard, there.heard]).toEqual([
    [1, 3, 2, 4, 0],
    [3, 4, 0],
  ]);
  expect([1, 2, 3, 4].filter((n) => crossed(`mark-${n}.`, 'north', 'south'))).toEqual([3, 4]);
  expect(north.counters().keptBack).toBe(2);
  expect([...here.events, ...there.events].filter(({ late }) => late)).toEqual([]);
});

test('* stands in for each filter that a neighbour is not given', async () => {
  const links = { '*': { export: 'false', import: 'n != 7' }, south: { export: 'true' } };
  const { world } = await site({ north: { links }, south: {}, east: {} });
  const [north, south, east] = [
    await subscriber(world, 'a@north'),
    await subscriber(world, 'b@south'),
    await subscriber(world, 'c@east'),
  ];
  await north.device.publish({ n: 1 }, CONSUMED);
  await publishAll(south.device, [7, 8], CONSUMED);
  expect([north.heard, south.heard, east.heard]).toEqual([
    [1, 8],
    [1, 7, 8],
    [7, 8],
  ]);
});

test('the receiving end turns down what a sender lets through', async () => {
  const mayLeave = vi.spyOn(FiltersByDomain.prototype, 'mayLeave').mockReturnValue(true);
  onTestFinished(() => mayLeave.mockRestore());
  const { world, south, crossed } = await site({ north: {}, south: { links: { north: { import: 'n > 2' } } } });
  const [sensor, { heard }] = [await world.connect({ id: 'a@north' }), await subscriber(world, 'b@south')];
  for (const n of [1, 3]) await sensor.publish(marked(n), CONSUMED);
  expect([heard, crossed('mark-1.', 'north', 'south'), south.counters().keptBack]).toEqual([[3], true, 1]);
});

test('a backlog stored during a partition is judged when it leaves, also after a restart', async () => {
  const { world, north, crossed } = await site(ABOVE_TWO);
  const [sensor, { heard }] = [await world.connect({ id: 'a@north' }), await subscriber(world, 'b@south')];
  world.partition('north', 'south');
  await world.advance(30_000);
  for (const n of [1, 3, 2]) await sensor.publish(marked(n));
  expect(north.counters().backlog).toBe(3);
  await world.restart('north');
  world.heal();
  await world.advance(30_000);
  expect([heard, crossed('mark-1.', 'north', 'south'), crossed('mark-2.', 'north', 'south')]).toEqual([
    [3],
    false,
    false,
  ]);
  expect(north.counters()).toMatchObject({ backlog: 0, keptBack: 2 });
});

test('a subscriber cannot carry its mailbox across', async () => {
  const { world, north, south, crossed } = await site(ABOVE_TWO);
  const [sensor, { heard, device }] = [await world.connect({ id: 'a@north' }), await subscriber(world, 'b@north')];
  await device.moveOut();
  for (const n of [1, 3]) await sensor.publish(marked(n));
  await device.moveIn(south.address);
  await world.advance(1_000);
  expect([heard, crossed('mark-1.', 'north', 'south'), north.counters().backlog]).toEqual([[3], false, 0]);
  await device.moveIn(north.address);
  await sensor.publish({ n: 2 }, CONSUMED);
  expect(heard).toEqual([3, 2]);
});

test('a retained event stays, with its key, and supersedes nothing beyond the link', async () => {
  const { world, crossed } = await site(ABOVE_TWO);
  const [a, b] = [await world.connect({ id: 'a@north' }), await world.connect({ id: 'b@south' })];
  await b.publish({ n: 9 }, { retain: 'shared' });
  await world.advance(1_000);
  await a.publish(marked(1), { retain: 'vault-door' });
  await a.publish(marked(2), { retain: 'shared' });
  await a.publish(marked(3), { retain: 'front-door' });
  await world.restart('south');
  await world.advance(20_000);
  const { heard } = await subscriber(world, 'c@south');
  await world.advance(1_000);
  expect(heard.toSorted()).toEqual([3, 9]);
  const texts = ['mark-1.', 'mark-2.', 'vault-door', 'front-door'];
  expect(texts.filter((text) => crossed(text, 'north', 'south'))).toEqual(['front-door']);
});

test('an event whose cause was kept back does not wait for it', async () => {
  const limits = { causalWaitMs: Infinity };
  const { world } = await site({ north: ABOVE_TWO.north, south: { limits }, east: {} });
  const [sensor, relay] = [await world.connect({ id: 'a@north' }), await world.connect({ id: 'b@east' })];
  const { heard, events } = await subscriber(world, 'c@south');
  await relay.subscribe('n == 1', () => relay.publish({ n: 5 }));
  await sensor.publish({ n: 1 });
  await world.advance(500);
  expect([heard, events[0].late]).toEqual([[5], false]);
});

test('keys do not open a link', async () => {
  const { world } = await site(ABOVE_TWO);
  const { heard } = await subscriber(world, 'b@south', 'true', { keys: [{ producer: publicKey('secret') }] });
  await publishAll(await world.connect({ id: 'a@north' }), [1, 3], { keys: [{ producer: 'secret' }], ...CONSUMED });
  expect(heard).toEqual([3]);
});

async function shop() {
  const place = await site(ABOVE_TWO);
  const [hub, robot] = [
    await place.world.connect({ id: 'hub@north' }),
    await place.world.connect({ id: 'robot@south' }),
  ];
  const [{ clients }, { ran, handlers }] = [await hub.serve(Shop, 'shop', recorder().handlers), recorder()];
  await robot.listen(Shop, '*', handlers);
  return { ...place, hub, robot, clients, ran, handlers };
}

test('notifications, roll calls and writes to groups are filtered, and addressed calls are not', async () => {
  const { world, hub, robot, clients, ran, handlers } = await shop();
  for (const n of [1, 3]) await clients.announce({ n }, CONSUMED);
  const rollCall = clients.poll({ n: 2 });
  expect([await answersOf(rollCall), rollCall.summary.complete]).toEqual([[], true]);
  await robot.serve(Shop, 'till', handlers);
  expect(await hub.stub(Shop, 'robot@south/till').ask({ n: 0 })).toBe(0);
  expect(ran).toEqual([3, 0]);

  const take = () => robot.space.take({ to: 'group:pickers' });
  expect(await take()).toBeUndefined();
  for (const n of [1, 4]) await hub.space.write({ to: 'group:pickers', params: { n } });
  await world.advance(1_000);
  expect((await take()).params).toEqual({ n: 4 });
});

test('a roll call stops waiting for a device as soon as its copy is kept back', async () => {
  const { world, north, south, robot, clients, ran } = await shop();
  await robot.moveIn(north.address);
  await robot.moveOut();
  const [rollCall, startedAt] = [clients.poll({ n: 1 }, { timeout: 60_000 }), world.now];
  await world.advance(1_000);
  expect(rollCall.summary.missing).toEqual(['robot@south']);
  await robot.moveIn(south.address);
  expect([await answersOf(rollCall), ran]).toEqual([[], []]);
  expect(rollCall.summary).toMatchObject({ complete: true, missing: [] });
  expect(world.now - startedAt).toBeLessThan(2_000);
});

test('a subscription that cannot match stays on its side, and quench sees the rest narrowed', async () => {
  const { world, north, south, crossed } = await site(ABOVE_TWO);
  const quench = await (await world.connect({ id: 'a@north' })).quench(['n'], () => {});
  const { device, subscription } = await subscriber(world, 'b@south', 'n == 1 && plan == "takeover"');
  expect([quench.interest.wanted, crossed('takeover', 'south', 'north')]).toEqual([false, false]);
  expect(north.counters().subscriptions).toBe(0);

  await subscription.replace('equals(n, 1, 2, 3, 4)');
  await world.advance(100);
  expect([quench.interest.values('n'), quench.interest.wants({ n: 1 })]).toEqual([[3, 4], false]);
  await device.moveIn(north.address);
  await world.advance(100);
  expect(quench.interest.values('n')).toEqual([1, 2, 3, 4]);
  await device.moveIn(south.address);
  await subscription.replace('true');
  await world.advance(100);
  expect(quench.interest.ranges('n')).toEqual([{ min: 2, max: Infinity, minInclusive: false, maxInclusive: true }]);
  await subscription.replace('n < 0');
  await world.advance(100);
  expect(quench.interest.wanted).toBe(false);
});

test('a device whose subscriptions are all withheld moves across without a wait or a false alarm', async () => {
  const limits = { causalWaitMs: Infinity };
  const closed = { links: { '*': { export: 'false' } }, limits };
  const { world, north, south } = await site({ north: closed, south: { limits }, east: closed });
  const sensor = await world.connect({ id: 'a@north' });
  const { device, heard } = await subscriber(world, 'b@south', 'n > 0', { name: 'log' });
  const dropped = eventsOf(device, 'dropped');
  await device.moveIn(north.address);
  await sensor.publish({ n: 1 }, CONSUMED);
  await device.moveIn(south.address);
  await sensor.publish({ n: 2 }, CONSUMED);
  await device.publish({ n: 3 }, CONSUMED);
  expect([heard, dropped]).toEqual([[1, 3], []]);
});

test.each([
  ['at once', false],
  ['when its former host is back', true],
])('a withheld named subscription follows a new process across the link, %s', async (_, isCut) => {
  const { world, north, south } = await site(ABOVE_TWO);
  const [a, b] = [await world.connect({ id: 'a@north' }), await world.connect({ id: 'b@south' })];
  await (await subscriber(world, 'logger@south', 'n < 2', { name: 'log' })).device.close();
  await b.publish({ n: -1 });
  await world.restart('north');
  await world.advance(20_000);
  if (isCut) world.crash('south');

  await (await world.connect({ id: 'logger@south', mediators: [north.address] })).close();
  if (isCut) await world.restart('south');
  await world.advance(isCut ? 20_000 : 0);
  await publishAll(a, [1, 5]);
  await b.publish({ n: 0 });

  const logger = await world.connect({ id: 'logger@south', mediators: [north.address] });
  const { heard } = await hear(logger, 'n < 2', { name: 'log' });
  await world.advance(1_000);
  expect(heard.toSorted()).toEqual([-1, 0, 1]);
  expect(south.counters().subscriptions).toBe(1);
});

/** North reaches south through west, and could through east. Each relay has an export filter for south. */
async function twoRelays(west: string, east: string) {
  const relay = (filter: string) => ({ mesh: false, join: ['north'], links: { south: { export: filter } } });
  const south = { mesh: false, join: ['west', 'east'] };
  const place = await site({ north: { mesh: false }, west: relay(west), east: relay(east), south });
  place.world.partition('east', 'south');
  await place.world.advance(15_000);
  return place;
}

test.each([
  ['stricter', 'true', 'n > 2', [3]],
  ['looser', 'n > 2', 'true', [1, 3]],
])('a backlog is judged by the path that it finally takes, which is %s', async (_, before, after, expected) => {
  const { world, crossed } = await twoRelays(before, after);
  const [sensor, { heard }] = [await world.connect({ id: 'a@north' }), await subscriber(world, 'b@south')];
  world.partition('west', 'south');
  await world.advance(20_000);
  for (const n of [1, 3]) await sensor.publish(marked(n));
  world.heal('south', 'east');
  await world.advance(20_000);
  expect(heard).toEqual(expected);
  expect([1, 3].filter((n) => crossed(`mark-${n}.`, 'north', 'east'))).toEqual(expected);
});

test('a withheld subscription comes into force on a looser path, and goes out of it again', async () => {
  const { world } = await twoRelays('n > 2', 'true');
  const sensor = await world.connect({ id: 'a@north' });
  const [quench, { heard }] = [await sensor.quench(['n'], () => {}), await subscriber(world, 'b@south', 'n < 2')];
  const wanted = [];
  const swap = (up: string, down: string) => () => (world.heal(up, 'south'), world.partition(down, 'south'));
  for (const [n, change] of [() => {}, swap('east', 'west'), swap('west', 'east')].entries()) {
    change();
    await world.advance(15_000);
    wanted.push(quench.interest.wanted);
    await sensor.publish({ n: n - 1 }, CONSUMED);
  }
  expect([wanted, heard]).toEqual([[false, true, false], [0]]);
});
