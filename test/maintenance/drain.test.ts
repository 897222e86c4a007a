import { expect, onTestFinished, test, vi } from 'vitest';
import { RedirectTargets } from '../../mediator/sessions/redirect-targets.js';
import { createWorld } from '../../tools/sim/index.js';
import { eventsOf, outcomeOf, recorder, Shop, upTo } from '../device/site.js';
import { threeDomains } from './site.js';

const NOTHING = { devices: 0, absentDevices: 0, tuples: 0 };

test('devices are shared among the neighbours without going offline, and newcomers follow', async () => {
  const { north, south, east, join } = await threeDomains();
  const robots = [];
  for (const n of upTo(6)) robots.push(await join(`robot-${n}@north`));
  const statuses = robots.map((robot) => eventsOf(robot, 'status'));
  expect(await north.drain()).toMatchObject({ state: 'drained', left: NOTHING, obstacles: [] });
  expect([north, south, east].map((mediator) => mediator.counters().devices)).toEqual([0, 3, 3]);
  expect(statuses.flat().filter(({ state }) => state !== 'connected')).toEqual([]);
  expect((await join('late@north')).status.domain).not.toBe('north');
  north.cancelDrain();
  expect((await join('later@north')).status.domain).toBe('north');
});

test('what waited for an offline device, and for one never seen, is delivered while the mediator is down', async () => {
  const { world, north, south, east, join } = await threeDomains();
  const [hub, robot] = [await join('hub@south'), await join('robot@north')];
  const [calls, firstCalls, events] = [recorder(), recorder(), []];
  await robot.serve(Shop, 'shop', calls.handlers);
  await robot.subscribe('n >= 0', (event) => void events.push(event.attributes.n));
  await robot.moveOut();
  await world.advance(100);
  for (const n of upTo(10)) {
    await hub.stub(Shop, 'robot@north/shop').tell({ n });
    await hub.stub(Shop, 'unseen@north/shop').tell({ n });
    await hub.publish({ n });
  }
  // Its sender would otherwise make up for a loss.
  world.crash('hub@south');
  expect(await north.drain({ to: 'east' })).toMatchObject({ state: 'drained', left: NOTHING });
  expect([north, south, east].map((mediator) => mediator.counters().backlog)).toEqual([0, 0, 30]);
  world.powerCut('north');

  await robot.moveIn();
  await (await join('unseen@north', { mediators: [south.address] })).serve(Shop, 'shop', firstCalls.handlers);
  await world.advance(10_000);
  await world.restart('north');
  await world.advance(10_000);
  expect([calls.ran, firstCalls.ran, events]).toEqual([upTo(10), upTo(10), upTo(10)]);
});

test.each(['crashed', 'cut off'])('what it holds for a domain that is %s leaves too', async (trouble) => {
  const { world, north, join } = await threeDomains();
  const [hub, robot] = [await join('hub@north'), await join('robot@east', { learnMediators: false })];
  const calls = recorder();
  await robot.serve(Shop, 'shop', calls.handlers);
  if (trouble === 'crashed') world.crash('east');
  else world.isolate('east');
  await world.advance(15_000);
  for (const n of upTo(20)) await hub.stub(Shop, 'robot@east/shop').tell({ n });
  world.crash('hub@north');
  expect(await north.drain()).toMatchObject({ state: 'drained' });
  world.powerCut('north');
  if (trouble === 'crashed') await world.restart('east');
  else world.heal();
  await world.advance(30_000);
  expect(calls.ran).toEqual(upTo(20));
  expect(robot.status).toMatchObject({ state: 'connected', domain: 'east' });
});

test('a device that reaches no other mediator is still served, is named, and leaves when it can', async () => {
  const { world, north, join } = await threeDomains();
  const [hub, robot] = [await join('hub@north'), await join('robot@north')];
  await robot.serve(Shop, 'shop', recorder().handlers);
  for (const domain of ['south', 'east']) world.partition('robot@north', domain);
  expect(await north.drain()).toMatchObject({
    state: 'blocked',
    left: { devices: 1 },
    obstacles: [{ cause: 'device_stuck', count: 1, names: ['robot@north'] }],
  });
  expect(await hub.stub(Shop, 'robot@north/shop').ask({ n: 4 })).toBe(8);
  expect((await join('homely@north', { learnMediators: false })).status.domain).toBe('north');
  world.heal();
  await world.advance(40_000);
  expect(robot.status.domain).not.toBe('north');
});

test('the report says what cannot leave', async () => {
  const { world, north, join } = await threeDomains();
  const hub = await join('hub@north');
  await hub.space.write({ to: 'space:north', params: { job: 1 } });
  await hub.stub(Shop, 'robot@nowhere/shop').tell({ n: 1 });
  world.crash('south');
  world.crash('east');
  expect(await north.drain({ timeout: 200 })).toMatchObject({ state: 'draining' });
  expect(await north.drain()).toMatchObject({
    state: 'blocked',
    left: { devices: 1, tuples: 1 },
    stays: { spaceTuples: 1 },
    obstacles: [
      { cause: 'no_neighbour', names: ['hub@north'] },
      { cause: 'host_unreachable', names: ['robot@nowhere'] },
    ],
  });
  await expect(north.drain({ to: 'west' })).rejects.toMatchObject({ code: 'not_found' });
  for (const options of [null, { timeout: -1 }, { target: 'east' }, { to: 7 }])
    await expect(world.run(outcomeOf(north.drain(options)))).resolves.toMatchObject({ code: 'invalid_argument' });
});

test.each([
  ['knows', true],
  ['does not know', false],
])('a device whose only address is a mediator that the drained one %s to be full stays served', async (_, isKnown) => {
  const world = createWorld({ seed: 5 });
  onTestFinished(() => world.close());
  await world.mediator({ domain: 'p', limits: { devices: 1 } });
  const q = await world.mediator({ domain: 'q' });
  await world.advance(1_000);
  const one = await world.connect({ id: 'one@p' });
  const two = await world.connect({ id: 'two@p', learnMediators: true });
  await two.serve(Shop, 'shop', recorder().handlers);
  expect(two.status.domain).toBe('q');
  // As when the device knows that mediator by another name.
  const unsaid = vi.spyOn(RedirectTargets.prototype, 'fullPlaces');
  onTestFinished(() => unsaid.mockRestore());
  if (!isKnown) unsaid.mockReturnValue([]);
  const states = new Set();
  two.on('status', ({ state }) => states.add(state));

  const blocked = { state: 'blocked', obstacles: [{ cause: 'device_stuck', names: ['two@p'] }] };
  expect(await q.drain()).toMatchObject(blocked);
  await world.advance(100_000);
  expect(two.status).toMatchObject({ state: 'connected', domain: 'q' });
  expect(await one.stub(Shop, 'two@p/shop').ask({ n: 4 })).toBe(8);
  expect(states.size > 0).toBe(!isKnown);
  await one.close();
  await world.advance(40_000);
  expect(two.status).toMatchObject({ state: 'connected', domain: 'p' });
});
