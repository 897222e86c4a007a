import { expect, onTestFinished, test } from 'vitest';
import { LearntMediators } from '../../device/core/mediator-choice.js';
import { deviceAddressOf } from '../../mediator/links/sockets.js';
import { silentLogger } from '../../shared/base/log.js';
import { DEFAULT_ACCESS } from '../../tools/sim/link-quality.js';
import { Fleet } from '../../tools/sim/virtual/fleet.js';
import { upTo } from '../device/site.js';
import { threeDomains } from './site.js';

test('a device goes to the nearest neighbour when its mediator stays down, unless it opted out', async () => {
  const { world, join } = await threeDomains();
  world.degrade('north', 'south', { delay: 80 });
  await world.restart('north');
  await world.advance(5_000);
  const [robot, homely] = [await join('robot@north'), await join('homely@north', { learnMediators: false })];
  await world.restart('north');
  await world.advance(8_000);
  expect(robot.status.domain).toBe('north');
  world.powerCut('north');
  await world.advance(10_000);
  expect([robot.status.domain, homely.status.state]).toEqual(['east', 'offline']);
  await robot.moveOut();
  await world.advance(10_000);
  expect(robot.status.state).toBe('offline');
});

test('a connected device hears of a domain that joins later, and its next process remembers', async () => {
  const { world, join } = await threeDomains();
  await join('robot@north', { state: 'robot.db' });
  await world.mediator('west');
  await world.advance(2_000);
  for (const domain of ['north', 'south', 'east']) world.crash(domain);
  expect((await world.restart('robot@north')).status.domain).toBe('west');
});

test('a mediator that restarts out of touch with the others does not make its devices forget them', async () => {
  const { world, join } = await threeDomains();
  const robot = await join('robot@north');
  for (const domain of ['south', 'east']) world.partition('robot@north', domain);
  world.isolate('north');
  await world.restart('north');
  await world.advance(10_000);
  expect(robot.status.domain).toBe('north');
  world.crash('north');
  world.heal();
  await world.advance(10_000);
  expect(robot.status.state).toBe('connected');
});

test('a device that is being sent on does not forget the mediator that it came from', async () => {
  const { world, north, east, join } = await threeDomains();
  const robot = await join('robot@north');
  await north.drain({ to: 'south' });
  world.powerCut('north');
  await east.drain({ to: 'north', timeout: 0 });
  await robot.moveOut();
  void robot.moveIn(east.address);
  await world.advance(200);
  world.crash('east');
  await world.advance(10_000);
  expect(robot.status).toMatchObject({ state: 'connected', domain: 'south' });
});

test.each([
  ['crash', 3_000],
  ['suspend', 7_000],
])('after a %s, a device finds a standby within 1.5 s of its taking over', async (fault, takeoverMs) => {
  const fleet = new Fleet({ seed: 1, quality: () => DEFAULT_ACCESS, logFor: () => silentLogger });
  onTestFinished(() => ['active', 'spare', 'robot@active'].forEach((name) => fleet.crash(name)));
  const run = (promise) => fleet.timeline.run(promise, 60_000);
  const active = await run(fleet.startMediator('active', { join: [] }));
  const options = { id: 'robot@active', mediators: [fleet.addressOf('active')], learnMediators: true };
  const robot = await run(fleet.startDevice(options));
  active.setStandbys([{ address: fleet.addressOf('spare'), url: '' }]);
  await fleet.timeline.advance(5_000);
  fleet[fault]('active');
  await fleet.timeline.advance(takeoverMs);
  await run(fleet.startMediator('spare', { join: [] }));
  await fleet.timeline.advance(1_500);
  expect(robot.status).toMatchObject({ state: 'connected', domain: 'spare' });
});

test('a full mediator sends newcomers on, and when all are full they hear so and retry calmly', async () => {
  const { world, north, south, east, join } = await threeDomains({ limits: { devices: 3 } });
  const sum = (name) => [north, south, east].reduce((total, mediator) => total + mediator.counters()[name], 0);
  const robots = await world.run(Promise.all(upTo(9).map((n) => join(`robot-${n}@north`))));
  expect([north, south, east].map((mediator) => mediator.counters().devices)).toEqual([3, 3, 3]);
  await expect(join('refused@north')).rejects.toMatchObject({ code: 'resource_exhausted' });

  const patient = await join('patient@north', { wait: false });
  const before = sum('redirected');
  await world.advance(60_000);
  expect(patient.status.reason).toMatch(/has its 3 devices/);
  expect(sum('redirected') - before).toBeLessThan(30);
  await robots.find(({ status }) => status.domain === 'east').close();
  await world.advance(6_000);
  expect(patient.status.domain).toBe('east');
});

test('an address is passed on only where it means the same', () => {
  const learnt = new LearntMediators({ learnMediators: true, mediators: [] }, undefined);
  const told = ['127.0.0.1:7400', 'localhost:7400', 'no address', 'south.example:7400'];
  expect(learnt.usable(told, { host: '10.0.0.1', port: 7400 })).toEqual([{ host: 'south.example', port: 7400 }]);
  expect(learnt.usable(told, { host: '127.0.0.1', port: 7400 })).toHaveLength(3);
  const advertise = { host: 'north.example', port: 9 };
  expect(deviceAddressOf({ host: '0.0.0.0', port: 7400 }, advertise)).toBe('north.example:7400');
  expect(deviceAddressOf({ host: '0.0.0.0', port: 7400 }, undefined)).toBeUndefined();
});
