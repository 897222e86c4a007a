import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Mediator } from '../../mediator/host/mediator.js';
import { answersOf, recorder, Shop } from '../device/site.js';
import { CONSUMED, subscriber } from '../events/fleet.js';
import { site } from './site.js';

const marked = (n: number) => ({ n, mark: `mark-${n}.` });
const OPEN = 'true';

/** Four ways to say that only `n > 2` may get from north to south. */
describe.each([
  ['an export filter', { north: { south: { export: 'n > 2' } } }],
  ['an import filter', { south: { north: { import: 'n > 2' } } }],
  ['an export filter for *', { north: { '*': { export: 'n > 2' }, east: { export: OPEN }, west: { export: OPEN } } }],
  ['an import filter for *', { south: { '*': { import: 'n > 2' }, east: { import: OPEN }, west: { import: OPEN } } }],
])('%s', (_, links) => {
  async function guarded(
    joins: Record<string, string[] | undefined> = { north: [], south: undefined, east: undefined },
  ) {
    const isMesh = Object.values(joins).includes(undefined);
    const plan = Object.entries(joins).map(([domain, join]) => [
      domain,
      { links: links[domain], ...(!isMesh && { mesh: false, join }) },
    ]);
    const place = await site(Object.fromEntries(plan));
    const others = ['north', 'east', 'west'];
    const reachedSouth = (text: string) => others.some((from) => place.crossed(text, from, 'south'));
    return { ...place, reachedSouth, sensor: await place.world.connect({ id: 'sensor@north' }) };
  }

  test('holds round a failed link, for events, retained events and their keys', async () => {
    const { world, sensor, reachedSouth } = await guarded();
    const [near, far] = [await subscriber(world, 'a@east'), await subscriber(world, 'b@south')];
    world.partition('north', 'south');
    await world.advance(12_000);
    for (const n of [1, 3]) await sensor.publish(marked(n), { retain: `key-${n}.` });
    const late = await subscriber(world, 'c@south');
    await world.advance(1_000);
    expect([near.heard, far.heard, late.heard]).toEqual([[1, 3], [3], [3]]);
    expect(['mark-1.', 'key-1.', 'mark-3.', 'key-3.'].filter(reachedSouth)).toEqual(['mark-3.', 'key-3.']);
  });

  test('holds round a failed link, for notifications, roll calls and groups', async () => {
    const { world, sensor } = await guarded();
    const robot = await world.connect({ id: 'robot@south' });
    const [{ clients }, { ran, handlers }] = [await sensor.serve(Shop, 'shop', recorder().handlers), recorder()];
    await robot.listen(Shop, '*', handlers);
    const take = () => robot.space.take({ to: 'group:pickers' });
    await take();
    world.partition('north', 'south');
    await world.advance(12_000);
    for (const n of [1, 3]) await clients.announce({ n }, CONSUMED);
    const rollCall = clients.poll({ n: 2 });
    expect([await answersOf(rollCall), rollCall.summary.complete, ran]).toEqual([[], true, [3]]);
    for (const n of [1, 4]) await sensor.space.write({ to: 'group:pickers', params: { n } });
    await world.advance(1_000);
    expect((await take()).params).toEqual({ n: 4 });
  });

  test('keeps events from a domain that would only relay them', async () => {
    const { world, sensor, reachedSouth } = await guarded({
      north: [],
      east: ['north'],
      south: ['east'],
      west: ['south'],
    });
    const { heard } = await subscriber(world, 'a@west');
    for (const n of [1, 3]) await sensor.publish(marked(n), CONSUMED);
    expect([heard, reachedSouth('mark-1.')]).toEqual([[3], false]);
  });

  test.each([
    ['published there', 'sensor@north'],
    ['only kept there', 'sensor@west'],
  ])('holds for a backlog that was %s, which a restarted third domain hands on', async (_, publisher) => {
    const plan = { north: [], south: undefined, east: undefined, west: undefined };
    const { world, east, south, sensor, reachedSouth } = await guarded(plan);
    const device = publisher === 'sensor@north' ? sensor : await world.connect({ id: publisher });
    const roamer = await subscriber(world, 'roamer@north', 'true', { name: 'log' });
    await roamer.device.close();
    for (const n of [1, 3]) await device.publish(marked(n));
    await (await world.connect({ id: 'roamer@north', mediators: [east.address] })).close();
    await world.advance(2_000);
    expect(east.counters().backlog).toBe(2);
    world.crash('north');
    await world.restart('east');
    await world.advance(40_000);

    const heard = [];
    const again = await world.connect({ id: 'roamer@north', mediators: [south.address] });
    await again.subscribe('true', ({ attributes }) => void heard.push(attributes.n), { name: 'log' });
    await world.advance(40_000);
    expect([heard, reachedSouth('mark-1.'), east.counters().backlog]).toEqual([[3], false, 0]);
  });

  test('holds for a backlog that drains pass on, through a mediator that never met its publisher', async () => {
    const { world, north, east, sensor, reachedSouth, mediators } = await guarded();
    const { device, heard } = await subscriber(world, 'roamer@north');
    await device.moveOut();
    for (const n of [1, 3]) await sensor.publish(marked(n));
    await sensor.close();
    expect(await north.drain({ to: 'east' })).toMatchObject({ state: 'drained' });
    world.crash('north');
    const west = await world.mediator({ domain: 'west', join: ['east'] });
    await world.advance(5_000);
    expect(await east.drain({ to: 'west' })).toMatchObject({ state: 'drained' });
    expect(west.counters().backlog).toBe(2);
    world.crash('east');
    await world.restart('west');
    await device.moveIn(mediators.south.address);
    await world.advance(60_000);
    expect([heard, reachedSouth('mark-1.')]).toEqual([[3], false]);
  });

  test.each(['east', 'south'])('holds for what a publisher sends again after it has moved to %s', async (host) => {
    const { world, sensor, mediators } = await guarded();
    const [near, far] = [await subscriber(world, 'a@east'), await subscriber(world, 'b@south')];
    world.partition('sensor@north', 'north');
    const published = [1, 3].map((n) => sensor.publish({ n }, { retain: `key-${n}` }));
    await world.advance(100);
    await sensor.moveIn(mediators[host].address);
    await Promise.all(published);
    // This one is published at the new host, and so is none of north's business.
    await sensor.publish({ n: 0 });
    const late = await subscriber(world, 'c@south');
    await world.advance(1_000);
    expect([near.heard, far.heard, late.heard]).toEqual([[1, 3, 0], [3, 0], [3]]);
  });

  test('holds for the question of a roll call that its caller cancels after a move', async () => {
    const { world, sensor, east, reachedSouth } = await guarded();
    const { clients } = await sensor.serve(Shop, 'mark-shop', recorder().handlers);
    const cancelled = [];
    for (const id of ['a@east', 'b@south']) {
      const poll = ({ n }, { signal }) =>
        new Promise((resolve) => signal.addEventListener('abort', () => resolve(cancelled.push(`${id} ${n}`))));
      await (await world.connect({ id })).listen(Shop, '*', { ...recorder().handlers, poll });
    }
    const ask = async (n: number) => {
      const controller = new AbortController();
      answersOf(clients.poll({ n }, { signal: controller.signal, timeout: 60_000 })).catch(() => {});
      await world.advance(1_000);
      return () => (controller.abort(), world.advance(1_000));
    };
    const cancel = await ask(1);
    await sensor.moveIn(east.address);
    await cancel();
    expect([cancelled, reachedSouth('mark-shop')]).toEqual([['a@east 1'], false]);
    await (
      await ask(2)
    )();
    expect(cancelled.toSorted()).toEqual(['a@east 1', 'a@east 2', 'b@south 2']);
  });

  test('withholds a subscription round a failed link, and when others speak for its host', async () => {
    const { world, sensor, crossed } = await guarded();
    const quench = await sensor.quench(['n'], () => {});
    await subscriber(world, 'b@south', 'n == 1 && plan == "takeover"');
    await subscriber(world, 'c@south', 'equals(n, 2, 3)');
    world.partition('north', 'south');
    await world.advance(12_000);
    expect(quench.interest.values('n')).toEqual([3]);
    world.crash('south');
    for (const domain of ['east', 'north']) await world.restart(domain);
    await world.advance(12_000);
    expect(['south', 'east'].filter((from) => crossed('takeover', from, 'north'))).toEqual([]);
    expect(crossed('takeover', 'south', 'east')).toBe(true);
  });
});

test('a filter that has been taken away stops no backlog, even where only a third domain can say so', async () => {
  const links = { south: { export: 'n > 2' } };
  const { world, east, south, west } = await site({ north: { links }, south: {}, east: {}, west: {} });
  const { device, heard } = await subscriber(world, 'roamer@east', 'true', { name: 'log' });
  await device.close();
  world.crash('west');
  const { open } = Mediator;
  const unfiltered = vi.spyOn(Mediator, 'open').mockImplementationOnce((setup) => open({ ...setup, links: {} }));
  onTestFinished(() => unfiltered.mockRestore());
  await world.restart('north');
  await world.advance(5_000);
  await (await world.connect({ id: 'sensor@north' })).publish({ n: 1 });
  world.crash('north');
  await world.restart('west');
  await world.advance(5_000);
  await (await world.connect({ id: 'roamer@east', mediators: [west.address] })).close();
  await world.advance(2_000);
  expect([east.counters().backlog, west.counters().backlog]).toEqual([0, 1]);
  const again = await world.connect({ id: 'roamer@east', mediators: [south.address] });
  await again.subscribe('true', ({ attributes }) => void heard.push(attributes.n), { name: 'log' });
  await world.advance(60_000);
  expect(heard).toEqual([1]);
});
