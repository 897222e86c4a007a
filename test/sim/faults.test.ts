import { expect, onTestFinished, test } from 'vitest';
import { createWorld, type WorldOptions } from '../../tools/sim/index.js';

async function scene(options: WorldOptions = {}) {
  const world = createWorld(options);
  onTestFinished(() => world.close());
  const [north, south] = [await world.mediator('north'), await world.mediator('south')];
  const hub = await world.connect({ id: 'hub@north' });
  const robot = await world.connect({ id: 'robot@south', state: 'robot.db' });
  const heard: unknown[] = [];
  await hub.space.subscribe({ to: 'hub@north' }, ({ params }) => heard.push(params.n));
  const tell = (n: number, options = {}) => robot.space.write({ to: 'hub@north', params: { n } }, options);
  return { world, north, south, hub, robot, heard, tell };
}

test('a device whose UDP is blocked gets through over a stream', async () => {
  const { world, heard, tell } = await scene();
  world.degrade('robot@south', { udp: false });
  await world.run(tell(1, { until: 'consumed' }), { limit: 30_000 });
  expect(heard).toEqual([1]);
});

test('a one-way partition lets a tuple arrive and keeps its receipt away', async () => {
  const { world, heard, tell } = await scene();
  world.block('*', 'robot@south');
  await expect(tell(1, { timeout: 1_000 })).rejects.toMatchObject({ code: 'deadline_exceeded', mayHaveRun: true });
  expect(heard).toEqual([1]);
});

test('isolating a mediator leaves its devices connected', async () => {
  const { world, south, robot, heard, tell } = await scene();
  world.isolate('south');
  await tell(1);
  await world.advance(30_000);
  expect([heard, robot.status.state, south.counters().links]).toEqual([[], 'connected', 0]);
  world.heal('south');
  await world.advance(30_000);
  expect(heard).toEqual([1]);
});

test.each(['readdress', 'rebind'] as const)(
  'after %s, the old address leads nowhere until the device speaks',
  async (fault) => {
    const { world, hub, heard, tell } = await scene();
    world[fault]('hub@north');
    world.throttle('hub@north', 10_000);
    await tell(1);
    expect(heard).toEqual([]);
    world.throttle('hub@north', 0);
    await world.advance(30_000);
    expect([heard, hub.status.state]).toEqual([[1], 'connected']);
  },
);

test('a suspended device finds what waited in its socket, and starts none of it after its lease', async () => {
  const { world, heard, tell } = await scene();
  world.suspend('hub@north');
  await tell(1, { lease: 500 });
  await tell(2);
  await world.advance(1_000);
  expect(heard).toEqual([]);
  world.resume('hub@north');
  await world.advance(0.5);
  expect(heard).toEqual([2]);
});

test('a state file survives a power cut and a boot into 1970, but not a wipe', async () => {
  const { world, robot, heard, tell } = await scene();
  await robot.moveOut();
  await tell(1, { until: 'queued', key: 'first' });
  void tell(2, { until: 'queued' });
  await world.advance(1);
  world.powerCut('robot@south');
  world.stepClock('robot@south', new Date(0));
  expect((await world.restart('robot@south')).calls()).toHaveLength(1);
  await world.advance(1_000);
  expect(heard).toEqual([1]);
  world.wipe('robot@south');
  expect((await world.restart('robot@south')).calls()).toEqual([]);
});

test('a crash resets the links of a mediator, and a power cut leaves them silent', async () => {
  const links = [];
  for (const fault of ['crash', 'powerCut'] as const) {
    const { world, north } = await scene();
    world[fault]('south');
    await world.advance(100);
    links.push(north.counters().links);
  }
  expect(links).toEqual([0, 1]);
});

test('a full disk refuses, and a slow one delays', async () => {
  const { world, tell } = await scene();
  world.disk('robot@south', { full: true });
  await expect(tell(1)).rejects.toMatchObject({ code: 'resource_exhausted' });
  world.disk('robot@south', { delay: 500 });
  await world.advance(5_000);
  const before = world.now;
  await tell(2, { until: 'queued' });
  expect(world.now - before).toBeGreaterThan(500);
});

test('a fault that makes no sense is refused with its remedy', async () => {
  const { world } = await scene();
  expect(() => world.degrade('north', { los: 1 } as never)).toThrow('Did you mean "loss"?');
  expect(() => world.degrade('north', 'south', { corrupt: 5 })).toThrow('Give a share from 0 to 1');
  expect(() => world.disk('north', { full: 1 } as never)).toThrow('Give true or false');
  expect(() => world.stepClock('north', new Date(NaN))).toThrow('1970 or later');
  expect(() => world.rebind('north')).toThrow("Give a device's id");
  expect(() => world.isolate('hub@north')).toThrow('use partition');
  expect(() => world.suspend('west')).toThrow('no mediator or device named "west"');
});
