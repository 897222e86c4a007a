import { describe, expect, test } from 'vitest';
import { eventsOf, gate, outcomeOf, recorder, Shop, upTo } from '../device/site.js';
import { fleetOf, NEVER } from './supervised.js';

const timesOf = (list, n) => list.filter((other) => other === n).length;

/** Work that takes `workMs`, unless its `n` is among `deadly`. Those kill the process after `killMs`, or at once. */
function deadlyWork({ deadly = [3], killMs = undefined, workMs = 50 } = {}) {
  const [started, finished] = [[], []];
  const workIn =
    ({ die, sleep, isAlive }) =>
    (n: number) => {
      if (!isAlive()) return NEVER;
      started.push(n);
      if (deadly.includes(n)) return killMs === undefined ? die() : sleep(killMs).then(die);
      return sleep(workMs).then(() => finished.push(n));
    };
  return { started, finished, workIn };
}

async function deadlyShop({ serving = {}, optionsOf = undefined, ...terms } = {}) {
  const scene = await fleetOf();
  const { workIn, ...notes } = deadlyWork(terms);
  const hub = await scene.supervise(
    'hub@north',
    (process) => process.device.serve(Shop, 'shop', recorder(({ n }) => workIn(process)(n)).handlers, serving),
    optionsOf,
  );
  const tell = (count: number) => upTo(count).forEach((n) => void scene.shop.tell({ n }));
  return { ...scene, ...notes, hub, tell };
}

describe.each([
  ['without a state file', {}],
  ['with a state file', { state: 'hub.db' }],
])('%s', (_, options) => {
  const optionsOf = () => options;

  test.each([
    ['at once', undefined, 256],
    ['at once, one handler at a time', undefined, 1],
    ['later', 20, 256],
    ['after seconds', 3_000, 256],
  ])('a call that kills its receiver %s is set aside after 5 deaths, and no other', async (_, killMs, concurrency) => {
    const { advance, tell, letters, hub, started, finished } = await deadlyShop({
      killMs,
      optionsOf,
      serving: { concurrency },
      workMs: killMs > 1_000 ? 3_500 : 50,
    });
    tell(8);
    await advance(120_000);
    expect(await letters()).toMatchObject([{ n: 3, cause: 'max_attempts', attempts: 5, progress: 'started' }]);
    expect([hub.deaths, timesOf(started, 3)]).toEqual([5, 5]);
    expect([...new Set(finished)].sort()).toEqual([0, 1, 2, 4, 5, 6, 7]);
  });

  test.each(['north', 'south'])(
    'a call that survives its last attempt with no network is not blamed for the next death, back in the %s',
    async (domain) => {
      const { fleet, run, advance, tell, letters, hub, started } = await deadlyShop({
        deadly: [1],
        workMs: 500,
        optionsOf,
        serving: { maxAttempts: 2 },
      });
      tell(2);
      while (timesOf(started, 0) < 2) await advance(10);
      const { device } = hub;
      await run(device.moveOut());
      await advance(5_000);
      device.moveIn(fleet.addressOf(domain)).catch(() => {});
      await advance(60_000);
      expect(await letters()).toMatchObject([{ n: 1, cause: 'max_attempts' }]);
    },
  );

  test('each of two such calls has its own attempts', async () => {
    const { advance, tell, letters, started } = await deadlyShop({
      deadly: [1, 3],
      optionsOf,
      serving: { maxAttempts: 3 },
    });
    tell(5);
    await advance(60_000);
    expect((await letters()).map(({ n }) => n)).toEqual([1, 3]);
    expect([timesOf(started, 1), timesOf(started, 3)]).toEqual([3, 3]);
  });

  test('a deadly call that follows another at once does not keep that one from being let go', async () => {
    const { advance, tell, letters, hub } = await deadlyShop({
      deadly: [0, 1, 2],
      optionsOf,
      serving: { maxAttempts: 2 },
    });
    tell(4);
    await advance(60_000);
    expect([(await letters()).map(({ n }) => n), hub.deaths]).toEqual([[0, 1, 2], 6]);
  });

  test('a call that threw while it was alone is not blamed for the death that comes straight after', async () => {
    const { supervise, advance, shop, letters } = await fleetOf();
    const { workIn } = deadlyWork();
    await supervise(
      'hub@north',
      (process) => {
        const { handlers } = recorder(({ n }) => (n === 3 ? workIn(process)(n) : Promise.reject(new Error('Jammed.'))));
        return process.device.serve(Shop, 'shop', handlers, { maxAttempts: 2 });
      },
      optionsOf,
    );
    for (const n of [2, 3]) void shop.tell({ n });
    await advance(60_000);
    expect((await letters()).map(({ cause }) => cause)).toEqual(['handler_threw', 'max_attempts']);
  });

  test('the count follows a receiver that comes back in another domain each time', async () => {
    const roaming = (deaths: number) => ({ ...options, at: deaths % 2 === 0 ? 'north' : 'south' });
    const { advance, tell, letters, hub } = await deadlyShop({ optionsOf: roaming });
    tell(5);
    await advance(60_000);
    expect([await letters(), hub.deaths]).toMatchObject([[{ n: 3 }], 5]);
  });

  test('a caller that waits is told, and the next request is answered', async () => {
    const { run, shop } = await deadlyShop({ optionsOf });
    const [deadly, next] = await run(Promise.all([3, 4].map((n) => outcomeOf(shop.ask({ n })))));
    expect(deadly).toMatchObject({
      code: 'aborted',
      mayHaveRun: true,
      message: expect.stringMatching(/died in it 5 times/),
    });
    expect(next).toBe(1);
  });

  test('closing in a call, or losing the network in it, is no death', async () => {
    const { fleet, run, advance, connect, shop, letters } = await fleetOf();
    await run(shop.tell({ n: 1 }));
    const { ran, handlers } = recorder(() => NEVER);
    for (const life of upTo(9)) {
      const hub = await connect('hub@north', options);
      await run(hub.serve(Shop, 'shop', handlers, { maxAttempts: 3 }));
      await advance(500);
      await hub.moveOut();
      await run(hub.moveIn());
      if (life < 2) fleet.crash('hub@north');
      else await run(hub.close({ timeout: 0 }));
    }
    expect([ran.length, await letters()]).toEqual([9, []]);
  });
});

test('the count survives a crash of the mediator', async () => {
  const { fleet, start, advance, tell, letters, hub } = await deadlyShop();
  tell(5);
  while (hub.deaths < 3) await advance(10);
  fleet.crash('north');
  await start('north');
  await advance(60_000);
  expect([await letters(), hub.deaths]).toMatchObject([[{ n: 3 }], 5]);
});

test("a slow call to another peer is not blamed for the deadly one's deaths", async () => {
  const { supervise, advance, robot, shop, letters } = await fleetOf();
  const { workIn, finished } = deadlyWork({ workMs: 20_000, killMs: 10 });
  await supervise('hub@north', (process) => {
    const { handlers } = recorder(({ n }) => workIn(process)(n));
    return Promise.all(['slow', 'shop'].map((name) => process.device.serve(Shop, name, handlers)));
  });
  void robot.stub(Shop, 'hub@north/slow').tell({ n: 1 });
  void shop.tell({ n: 3 });
  await advance(300_000);
  expect([await letters(), finished]).toMatchObject([[{ n: 3 }], [1]]);
});

test('a handler that never ends does not shield a deadly call for ever', async () => {
  const { advance, shop, letters } = await deadlyShop({ workMs: 1e9 });
  for (const n of [1, 3]) void shop.tell({ n });
  await advance(900_000);
  expect(await letters()).toMatchObject([{ n: 3 }]);
});

test('suspects that need each other to end are let run together after a while', async () => {
  const { fleet, run, advance, connect, shop } = await fleetOf();
  const answers = Promise.all([1, 2].map((n) => shop.ask({ n })));
  for (const life of upTo(3)) {
    const { opened, open } = gate();
    const { ran, handlers } = recorder(() => {
      if (life === 2 && ran.length === 2) open();
      return opened.then(() => 7);
    });
    await run((await connect('hub@north')).serve(Shop, 'shop', handlers));
    await advance(500);
    if (life < 2) fleet.crash('hub@north');
  }
  expect(await run(answers)).toEqual([7, 7]);
});

test('after one crash a backlog costs a record for many calls, and later calls cost none', async () => {
  const { fleet, run, advance, connect, shop, mediators } = await fleetOf();
  await connect('hub@north');
  await run(Promise.all(upTo(640).map((n) => shop.tell({ n }))));
  fleet.crash('hub@north');
  const { ran, handlers } = recorder();
  const commits = () => mediators.north.storeHealth.commitTimes.count;
  const before = commits();
  await run((await connect('hub@north')).serve(Shop, 'shop', handlers, { concurrency: 1 }));
  await advance(10_000);
  expect(ran).toEqual(upTo(640));
  expect(commits() - before).toBeLessThan(30);
  const settled = commits();
  for (const n of upTo(50)) await run(shop.ask({ n }));
  expect(commits() - settled).toBeLessThanOrEqual(1);
});

test('maxAttempts is checked', async () => {
  const { robot } = await fleetOf();
  for (const maxAttempts of [0, 1.5, '5', null])
    await expect(robot.subscribe('n > 0', () => {}, { maxAttempts })).rejects.toThrow(/maxAttempts is .* 1 or more/);
});

test('an event that kills its subscriber is set aside and counted, and the others are handled', async () => {
  const { supervise, advance, robot, letters, lostEvents } = await fleetOf();
  const { workIn, finished } = deadlyWork();
  let errors = [];
  const hub = await supervise('hub@north', (process) => {
    errors = eventsOf(process.device, 'handlerError');
    return process.device.subscribe('n >= 0', ({ attributes }) => workIn(process)(attributes.n), { name: 'all' });
  });
  for (const n of upTo(6)) void robot.publish({ n });
  await advance(60_000);
  expect([hub.deaths, [...new Set(finished)], await letters()]).toEqual([5, [0, 1, 2, 4, 5], []]);
  expect(lostEvents()).toMatchObject([{ subscriber: 'hub@north', setAside: 1, expired: 0, dropped: 0 }]);
  expect(errors).toMatchObject([{ from: 'robot@south', error: { code: 'aborted' } }]);
});

describe('a tuple of a shared space that kills its workers', () => {
  const jobs = { to: 'space:north' };
  const write = ({ run, robot }, count) =>
    run(Promise.all(upTo(count).map((n) => robot.space.write({ ...jobs, params: { n } }))));

  test.each([undefined, 300])('is set aside, and none that ran beside it (after %s ms)', async (killMs) => {
    const scene = await fleetOf();
    const { workIn, started, finished } = deadlyWork({ killMs, workMs: 500 });
    await write(scene, 6);
    await scene.supervise('worker@south', (process) =>
      process.device.space.subscribe(jobs, ({ params }) => workIn(process)(params.n)),
    );
    await scene.advance(60_000);
    expect(await scene.letters()).toMatchObject([{ n: 3, cause: 'max_attempts', attempts: 5 }]);
    expect([timesOf(started, 3), [...new Set(finished)].sort()]).toEqual([5, [0, 1, 2, 4, 5]]);
  });

  test('is set aside though each worker has an id of its own and never comes back', async () => {
    const scene = await fleetOf();
    const { fleet, run, connect, letters } = scene;
    await write(scene, 1);
    const attempts = [];
    for (const n of upTo(4)) {
      const worker = await connect(`worker-${n}@north`);
      attempts.push((await run(worker.space.claim(jobs, { timeout: 60_000, maxAttempts: 3 })))?.attempt);
      fleet.crash(worker.id);
    }
    expect([attempts, await letters()]).toMatchObject([[1, 2, 3, undefined], [{ n: 0, attempts: 3 }]]);
  });

  test('is not one that a worker releases, is too slow for, or loses the network with', async () => {
    const scene = await fleetOf();
    const { run, advance, robot, letters } = scene;
    await write(scene, 1);
    for (const round of upTo(9)) {
      const claim = await run(robot.space.claim(jobs, { hold: 20_000, maxAttempts: 2 }));
      if (round % 3 === 0) await run(claim.release());
      if (round % 3 === 1) await robot.moveOut();
      await advance(25_000);
      await run(robot.moveIn());
    }
    expect([(await run(robot.space.claim(jobs))).attempt, await letters()]).toEqual([10, []]);
  });
});
