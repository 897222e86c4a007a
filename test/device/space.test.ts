import { describe, expect, test } from 'vitest';
import { formal, typed } from '../../device/index.js';
import { eventsOf, gate, outcomeOf, site, upTo } from './site.js';

describe.each(['hub@north', 'hub@north/tray', 'group:pickers', 'space:north', 'space:east'])('at %s', (to) => {
  const job = { to, params: { n: formal('double') } };

  async function scene() {
    const { world, hub, robot } = await site();
    // Looking at a group is what makes the hub a member.
    if (to.startsWith('group:')) await hub.space.read(job);
    const write = (params, options = {}) => robot.space.write({ to, params }, options);
    return { world, hub, robot, space: hub.space, write };
  }

  test('read leaves the oldest match and take removes it', async () => {
    const { space, write } = await scene();
    for (const n of [1, 2]) await write({ n });
    const seen = await space.read(job);
    expect(seen).toEqual({ id: expect.any(String), from: 'robot@south', to, params: { n: 1 }, metadata: {} });
    expect(await space.take(job)).toEqual(seen);
    expect((await space.take(job)).params).toEqual({ n: 2 });
    expect(await space.take(job)).toBeUndefined();
  });

  test('names, address, writer, types and values must all match', async () => {
    const { space, write } = await scene();
    await write({ kind: 'job', n: 3 });
    const matches = async (template) => (await space.read({ to, ...template })) !== undefined;
    expect(await matches({})).toBe(true);
    expect(await matches({ params: { n: 3, kind: formal('string') }, from: 'robot@south' })).toBe(true);
    expect(await matches({ params: { n: 3 }, open: true })).toBe(true);
    expect(await matches({ params: { n: 3 } })).toBe(false);
    expect(await matches({ to: 'hub@north/other' })).toBe(false);
    expect(await matches({ from: 'van@south' })).toBe(false);
    expect(await matches({ params: { kind: 'job', n: 4 } })).toBe(false);
    expect(await matches({ params: { kind: 'job', n: typed('long', 3) } })).toBe(false);
  });

  test('a take waits for a match until its timeout, and one that was cancelled takes nothing', async () => {
    const { world, space, write } = await scene();
    const before = world.now;
    expect(await space.take(job, { timeout: 5_000 })).toBeUndefined();
    expect(world.now - before).toBeCloseTo(5_000, -3);
    const controller = new AbortController();
    const cancelled = outcomeOf(space.take(job, { timeout: 60_000, signal: controller.signal }));
    const waiting = space.take(job, { timeout: 60_000 });
    await world.advance(10_000);
    controller.abort();
    await world.advance(1_000);
    await write({ n: 1 });
    expect([(await cancelled).code, (await waiting).params]).toEqual(['cancelled', { n: 1 }]);
  });

  test('a tuple is gone after its lease', async () => {
    const { world, space, write } = await scene();
    await write({ n: 1 }, { lease: 5_000 });
    await write({ n: 2 });
    expect((await space.read(job)).params).toEqual({ n: 1 });
    await world.advance(5_000);
    expect((await space.take(job)).params).toEqual({ n: 2 });
  });

  test('a subscription consumes old and new matches in order, and leaves the rest', async () => {
    const { world, hub, space, write } = await scene();
    const failures = eventsOf(hub, 'handlerError');
    const got = [];
    await write({ other: true });
    await write({ n: 0 });
    const subscription = await space.subscribe(job, ({ params }) => {
      if (got.push(params.n) === 2) throw new Error('jammed');
    });
    await Promise.all(upTo(9).map((n) => write({ n: n + 1 })));
    await world.advance(2_000);
    await subscription.close();
    await write({ n: 10 });
    await world.advance(2_000);
    expect([got, failures.length]).toEqual([upTo(10), 1]);
    expect((await space.take({ to })).params).toEqual({ other: true });
    expect((await space.take({ to })).params).toEqual({ n: 10 });
  });

  test('what was not taken survives a restart of the mediators, and what was stays gone', async () => {
    const { world, robot, space, write } = await scene();
    for (const n of [1, 2]) await write({ n });
    await space.take(job);
    await world.advance(1_000);
    world.crash(robot.id);
    for (const domain of ['north', 'south', 'east']) await world.restart(domain);
    await world.advance(30_000);
    expect((await space.take(job)).params).toEqual({ n: 2 });
    expect(await space.take(job)).toBeUndefined();
  });

  test('subscriptions that open and close while tuples flow lose and repeat none', async () => {
    const { world, space, write } = await scene();
    const got = [];
    for (const round of upTo(20)) {
      const subscription = await space.subscribe(job, ({ params }) => got.push(params.n));
      for (const n of upTo(3)) void write({ n: 3 * round + n });
      await world.advance(3 * round);
      await subscription.close();
    }
    await space.subscribe(job, ({ params }) => got.push(params.n));
    await world.advance(10_000);
    expect(got.sort((a, b) => a - b)).toEqual(upTo(60));
  });

  test('closing the device cancels a waiting take', async () => {
    const { world, hub, space } = await scene();
    const waiting = outcomeOf(space.take(job, { timeout: 60_000 }));
    await world.advance(1_000);
    await world.run(hub.close(), { limit: 1_000 });
    expect(await waiting).toMatchObject({ code: 'cancelled' });
  });
});

test('in a shared space each tuple has one winner', async () => {
  const { world, hub, robot } = await site({ access: { loss: 0.1, duplicate: 0.1, jitter: 10 } });
  const takers = [hub, robot, await world.connect({ id: 'van@east' })];
  const takes = upTo(60).map((index) => takers[index % 3].space.take({ to: 'space:north' }, { timeout: 20_000 }));
  await Promise.all(upTo(40).map((n) => robot.space.write({ to: 'space:north', params: { n } })));
  const won = (await Promise.all(takes)).flatMap((tuple) => tuple?.params.n ?? []);
  expect(won.sort((a, b) => a - b)).toEqual(upTo(40));
});

test.each(['hub@north/tray', 'space:north'])('a take at %s finds what waited before a move', async (to) => {
  const { east, hub, robot } = await site();
  await hub.moveOut();
  await robot.space.write({ to, params: { n: 1 } });
  await robot.close();
  await hub.moveIn(east.address);
  expect((await hub.space.take({ to }, { timeout: 1_000 }))?.params).toEqual({ n: 1 });
});

test('in a group each member takes its own copy', async () => {
  const { hub, robot } = await site();
  const to = 'group:pickers';
  for (const { space } of [hub, robot]) await space.read({ to });
  await hub.space.write({ to, params: { n: 1 } });
  for (const { space } of [hub, robot]) expect((await space.take({ to })).params).toEqual({ n: 1 });
});

test.each(['hub@north/tray', 'space:east'])('a tuple at %s outlives a subscriber that dies on it', async (to) => {
  const { world, hub, robot } = await site();
  await hub.space.subscribe({ to }, () => gate().opened);
  await robot.space.write({ to, params: { n: 1 } });
  await world.advance(1_000);
  const got = [];
  const next = await world.restart('hub@north');
  await next.space.subscribe({ to }, ({ params }, { redelivered }) => got.push({ ...params, redelivered }));
  await world.advance(30_000);
  expect(got).toEqual([{ n: 1, redelivered: true }]);
});

test('a shared space that cannot be reached is an error, not an empty space', async () => {
  const { world, hub } = await site();
  world.crash('east');
  await expect(hub.space.take({ to: 'space:east' })).rejects.toMatchObject({ code: 'deadline_exceeded' });
});

test("another device's tuples are not to be had", async () => {
  const { robot } = await site();
  await expect(robot.space.read({ to: 'hub@north' })).rejects.toMatchObject({ code: 'permission_denied' });
});

test('a take with no timeout finds a match behind 5,000 tuples that nobody wants', async () => {
  const { hub, robot } = await site({ robotHome: 'north' });
  const to = 'hub@north/tray';
  for (const other of upTo(5_000)) void robot.space.write({ to, params: { other } }, { until: 'queued' });
  await robot.space.write({ to, params: { n: 1 } });
  expect((await hub.space.take({ to, params: { n: 1 } }))?.params).toEqual({ n: 1 });
});
