import { expect, test } from 'vitest';
import { outcomeOf, site, upTo } from './site.js';

const JOBS = { to: 'space:north' };
const job = (device, n = 1) => device.space.write({ ...JOBS, params: { n } });
const takeJob = async (device, timeout = 0) => (await device.space.take(JOBS, { timeout }))?.params.n;

test('a take that is cancelled at any moment has the tuple, or leaves it to another', async () => {
  const { world, hub, robot } = await site();
  const winners = new Set();
  for (const ms of upTo(70)) {
    const cancel = new AbortController();
    const isWaiting = ms % 2 === 1;
    if (!isWaiting) await job(hub, ms);
    const taking = outcomeOf(robot.space.take(JOBS, { timeout: 5_000, signal: cancel.signal }));
    if (isWaiting) await world.advance(100).then(() => void outcomeOf(job(hub, ms)));
    await world.advance(ms);
    cancel.abort();
    const [mine, theirs] = [(await taking).params?.n, await takeJob(hub, 1_000)];
    expect([mine, theirs].filter((n) => n !== undefined)).toEqual([ms]);
    winners.add(`${isWaiting} ${mine === undefined}`);
  }
  expect(winners.size).toBe(4);
});

test('a waiting take whose device has silently gone leaves the tuple to others, though it never returns', async () => {
  const { world, hub, robot } = await site();
  const taking = outcomeOf(robot.space.take(JOBS, { timeout: 60_000 }));
  await world.advance(100);
  world.partition(robot.id);
  await job(hub);
  await robot.close();
  expect([(await taking).code, await takeJob(hub, 15_000)]).toEqual(['cancelled', 1]);
});

test('a taker that comes back too late does not get what another has taken meanwhile', async () => {
  const { world, hub, robot } = await site();
  const taking = outcomeOf(robot.space.take(JOBS, { timeout: 120_000 }));
  await world.advance(100);
  world.partition(robot.id);
  await job(hub, 1);
  expect(await takeJob(hub, 15_000)).toBe(1);
  await job(hub, 2);
  world.heal();
  expect((await taking).params).toEqual({ n: 2 });
});

test('a take that stays offline past its deadline puts the tuple back on its return', async () => {
  const { world, hub, robot } = await site();
  await job(hub);
  world.block('*', robot.id);
  expect(await outcomeOf(robot.space.take(JOBS))).toMatchObject({ code: 'deadline_exceeded' });
  world.heal();
  expect([await takeJob(hub, 30_000), await takeJob(robot)]).toEqual([1, undefined]);
});

test.each([0, 10, 20])(
  'a take that its device gives up on after %i ms, in closing, puts the tuple back',
  async (ms) => {
    const { world, hub, robot } = await site();
    await job(hub);
    const taking = outcomeOf(robot.space.take(JOBS));
    await world.advance(ms);
    await robot.close({ timeout: 0 });
    expect([(await taking).code, await takeJob(hub, 1_000)]).toEqual(['cancelled', 1]);
  },
);

test('with a state file, the next process puts back what a take could not when it closed offline', async () => {
  const { world, hub } = await site();
  const van = await world.connect({ id: 'van@south', state: 'van.db' });
  await job(hub);
  world.block('*', van.id);
  const taking = outcomeOf(van.space.take(JOBS));
  await world.advance(500);
  world.partition(van.id);
  await van.close();
  expect([(await taking).code, await takeJob(hub, 60_000)]).toEqual(['cancelled', undefined]);
  world.heal();
  await world.restart('van@south');
  expect(await takeJob(hub, 5_000)).toBe(1);
});

test('a tuple that was handed over stays taken, though its taker and its mediator both die at once', async () => {
  const { world, north, hub, robot } = await site();
  await job(hub);
  expect((await robot.space.take(JOBS)).params).toEqual({ n: 1 });
  world.powerCut(robot.id);
  await world.restart('north');
  await world.restart(robot.id);
  expect([await takeJob(hub, 60_000), north.counters().spaceTuples]).toEqual([undefined, 0]);
});
