import { expect, onTestFinished, test } from 'vitest';
import { createWorld } from '../../tools/sim/index.js';
import { recorder, Shop } from '../device/site.js';
import { subscriber } from '../events/fleet.js';

/** Mediators that do not mesh, each with those that it joins. The one called `hub` has the `links`. */
async function federation(joins: Record<string, string[]>, links = {}) {
  const world = createWorld();
  onTestFinished(() => world.close());
  const at = {};
  for (const [domain, join] of Object.entries(joins))
    at[domain] = await world.mediator({ domain, join, mesh: false, links: domain === 'hub' ? links : {} });
  await world.advance(2_000);
  return { world, at, join: (id) => world.connect({ id, learnMediators: true }) };
}

const STAR = { hub: [], a: ['hub'], b: ['hub'] };
const NO_SECRETS = { export: 'n > 1' };

test.each([
  ['line', { ...STAR, c: ['b'] }, [['a'], ['b', 'c']]],
  ['ring', { ...STAR, c: ['a', 'b'] }, []],
])('the drained hub of a %s says whom its stop separates, and calls outlast that', async (_, joins, separates) => {
  const { world, at, join } = await federation(joins);
  const [caller, robot, { ran, handlers }] = [await join('caller@c'), await join('robot@hub'), recorder()];
  await robot.serve(Shop, 'shop', handlers);
  expect(await at.hub.drain({ to: 'a' })).toMatchObject({ state: 'drained', separates });
  world.crash('hub');
  await caller.stub(Shop, 'robot@hub/shop').tell({ n: 1 });
  await world.advance(3_000);
  expect(ran).toEqual(separates.length > 0 ? [] : [1]);
  await world.restart('hub');
  await world.advance(4_000);
  expect(ran).toEqual([1]);
});

test.each(['hub', 'a'])('a far spoke hears that the hub was retired through %s', async (through) => {
  const { world, at } = await federation(STAR);
  world.degrade('hub', 'b', { delay: 200 });
  await at.hub.drain();
  await at[through].retire('hub');
  await world.advance(8_000);
  expect([at.a, at.b].map((spoke) => spoke.counters().linksDown)).toEqual([1, 1]);
});

test('devices and their events go where no link filter is in the way', async () => {
  const { world, at, join } = await federation(STAR, { a: NO_SECRETS });
  const [sensor, spy] = [await join('sensor@hub'), await subscriber(world, 'spy@a')];
  const { device, heard } = await subscriber(world, 'watcher@hub');
  await device.moveOut();
  await sensor.publish({ n: 1 });
  expect(await at.hub.drain()).toMatchObject({ state: 'drained' });
  await device.moveIn(at.b.address);
  await sensor.publish({ n: 0 });
  await world.advance(1_000);
  expect([sensor.status.domain, heard, spy.heard]).toEqual(['b', [1, 0], []]);
  for (const domain of ['hub', 'b']) world.crash(domain);
  await world.advance(12_000);
  expect(sensor.status.state).not.toBe('connected');
});

test('a mediator that filters fence in keeps its devices, and with a target those for which events wait', async () => {
  const { world, at, join } = await federation(STAR, { '*': NO_SECRETS });
  const sensor = await join('sensor@hub');
  const { device, heard } = await subscriber(world, 'watcher@hub', 'true');
  await device.moveOut();
  await sensor.publish({ n: 1 });
  const blocked = (...names) => ({ state: 'blocked', obstacles: [{ cause: 'link_filter', names }] });
  expect(await at.hub.drain()).toMatchObject(blocked('sensor@hub', 'watcher@hub'));
  expect(await at.hub.drain({ to: 'a' })).toMatchObject(blocked('watcher@hub'));
  expect(sensor.status.domain).toBe('a');
  await device.moveIn();
  await world.advance(1_000);
  expect([heard, at.hub.counters().keptBack]).toEqual([[1], 0]);
});

test('events for a domain that is down do not get round its link filter by way of a third', async () => {
  const { world, at, join } = await federation({ ...STAR, b: ['hub', 'a'] }, { a: NO_SECRETS });
  const [sensor, spy] = [await join('sensor@hub'), await subscriber(world, 'spy@a')];
  world.crash('a');
  await world.advance(4_000);
  for (const n of [1, 2]) await sensor.publish({ n });
  const report = await at.hub.drain();
  await world.restart('a');
  await world.advance(8_000);
  expect(spy.heard).toEqual([2]);
  expect(report).toMatchObject({ state: 'blocked', obstacles: [{ cause: 'host_unreachable', names: ['spy@a'] }] });
});
