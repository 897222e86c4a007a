import { expect, test } from 'vitest';
import { outcomeOf, site, upTo } from './site.js';

const jobs = { to: 'space:north' };

async function oneJob() {
  const scene = await site();
  await scene.hub.space.write({ ...jobs, params: { n: 1 } });
  return scene;
}

test('a claim hides its tuple, and done() removes it', async () => {
  const { world, hub, robot } = await oneJob();
  const claim = await robot.space.claim(jobs);
  expect([claim.tuple.params, claim.tuple.from, claim.attempt]).toEqual([{ n: 1 }, hub.id, 1]);
  for (const search of ['read', 'take', 'claim']) expect(await hub.space[search](jobs)).toBeUndefined();
  await claim.done();
  await world.advance(60_000);
  expect(await hub.space.read(jobs)).toBeUndefined();
});

test('a released tuple is offered again at once, behind those that were waiting', async () => {
  const { hub, robot } = await oneJob();
  await hub.space.write({ ...jobs, params: { n: 2 } });
  await (await robot.space.claim(jobs)).release();
  expect((await hub.space.take(jobs)).params.n).toBe(2);
  const again = await hub.space.claim(jobs);
  expect([again.tuple.params.n, again.attempt]).toEqual([1, 2]);
});

test('a lapsed claim goes to whoever waits, and its first holder learns so', async () => {
  const { world, hub, robot } = await oneJob();
  const slow = await robot.space.claim(jobs, { hold: 5_000 });
  const before = world.now;
  const next = await hub.space.claim(jobs, { timeout: 60_000 });
  expect(world.now - before).toBeCloseTo(5_000, -2);
  expect([(await outcomeOf(slow.done())).code, (await outcomeOf(slow.extend())).code]).toEqual(['aborted', 'aborted']);
  await slow.release();
  expect(await robot.space.read(jobs)).toBeUndefined();
  await next.done();
});

test('a lapsed claim that nobody else wanted can still be finished', async () => {
  const { world, robot } = await oneJob();
  const claim = await robot.space.claim(jobs, { hold: 1_000 });
  await world.advance(10_000);
  await claim.done();
  expect(await robot.space.read(jobs)).toBeUndefined();
});

test('an extended claim holds through a handover and a crash of the mediator', async () => {
  const { world, east, hub, robot } = await oneJob();
  const claim = await robot.space.claim(jobs, { hold: 5_000 });
  await claim.extend(120_000);
  await robot.moveIn(east.address);
  await world.restart('north');
  expect(await hub.space.claim(jobs, { timeout: 60_000 })).toBeUndefined();
  await claim.done();
  expect(await hub.space.claim(jobs, { timeout: 120_000 })).toBeUndefined();
});

test.each(['close', 'restart'])("a worker's %s frees its claim before the hold ends", async (how) => {
  const { world, hub, robot } = await oneJob();
  await robot.space.claim(jobs, { hold: 600_000 });
  await (how === 'close' ? robot.close() : world.restart(robot.id));
  expect((await hub.space.claim(jobs, { timeout: 5_000 })).attempt).toBe(2);
});

test('workers in three domains finish each job once over a lossy network', async () => {
  const { world, hub, robot } = await site({ access: { loss: 0.1, jitter: 10 } });
  await Promise.all(upTo(60).map((n) => hub.space.write({ ...jobs, params: { n } })));
  const finished = [];
  const work = async ({ space }) => {
    for (let claim; (claim = await space.claim(jobs)); await claim.done()) finished.push(claim.tuple.params.n);
  };
  await Promise.all([hub, robot, await world.connect({ id: 'drone@east' })].map(work));
  expect(finished.sort((a, b) => a - b)).toEqual(upTo(60));
});

test('only a shared space has claims', async () => {
  const { robot } = await site();
  await expect(robot.space.claim({ to: robot.id })).rejects.toMatchObject({ code: 'invalid_argument' });
  await expect(robot.space.claim({ to: 'hub@north' })).rejects.toMatchObject({ code: 'permission_denied' });
  await expect(robot.space.claim(jobs, { hold: -1 })).rejects.toMatchObject({ code: 'invalid_argument' });
});

test.each([
  ['read', undefined, 2_000],
  ['take', 500, 2_000],
  ['claim', 7_000, 7_000],
])('a hopeless %s with timeout %s fails after %d ms, having taken nothing', async (search, timeout, waitMs) => {
  const { world, hub, robot } = await site();
  await robot.moveOut();
  for (const [device, to, cause] of [
    [robot, 'space:north', /moved out/],
    [hub, 'space:jobs', /jobs/],
  ] as const) {
    const before = world.now;
    const error = await outcomeOf(device.space[search]({ to }, { timeout }));
    expect(error).toMatchObject({ code: 'deadline_exceeded', message: expect.stringMatching(cause) });
    expect(world.now - before).toBeCloseTo(waitMs, -2);
    if (device === robot) expect(error.mayHaveRun).toBe(false);
  }
});

test('a write to a domain that does not exist yet waits for it', async () => {
  const { world, hub } = await site();
  await hub.space.write({ to: 'space:west', params: { n: 1 } });
  await world.mediator('west');
  await world.advance(5_000);
  expect((await hub.space.take({ to: 'space:west' }, { timeout: 5_000 })).params).toEqual({ n: 1 });
});
