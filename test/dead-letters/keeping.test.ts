import { expect, test } from 'vitest';
import { DAY_MS } from '../../shared/base/duration.js';
import { MIB } from '../../shared/base/limits.js';
import { gate, outcomeOf, Shop, upTo } from '../device/site.js';
import { LEASE, PAST_LEASE_MS, SHOP, site, siteWithLetters } from './site.js';

test('a call that expires is kept with its values, sender, address, times and cause, also over a restart', async () => {
  const { world, north } = await siteWithLetters([7]);
  await world.restart('north');
  await world.advance(2_000);
  const { items, total, unasked } = await north.deadLetters.list({ values: 'all' });
  expect({ total, unasked }).toEqual({ total: 1, unasked: [] });
  expect(items[0]).toMatchObject({
    from: 'robot@south',
    to: SHOP,
    method: 'shop.Shop.tell',
    cause: 'expired',
    reason: expect.stringContaining('hub@north is not known to have connected'),
    mayHaveRun: false,
    values: { n: 7 },
  });
  expect(Date.parse(items[0].diedAt) - Date.parse(items[0].sentAt)).toBeCloseTo(LEASE.lease, -1);
});

test('another mediator lists the letter, and neither has nor shows its values', async () => {
  const { letters } = await siteWithLetters([7]);
  expect(await letters({ values: 'all' })).toMatchObject([{ mediator: 'north', preview: null, values: null }]);
});

test('a request that was stored, and a tuple that nobody took from a shared space, are letters too', async () => {
  const { world, robot, shop, letters } = await site();
  await outcomeOf(shop.ask({ n: 1 }, { timeout: 2_000 }));
  await robot.space.write({ to: 'space:north', params: { job: 'weld' } }, LEASE);
  await world.advance(PAST_LEASE_MS);
  expect(await letters()).toMatchObject([
    { kind: 'write', to: 'space:north', cause: 'expired_in_space' },
    { kind: 'request', to: SHOP, cause: 'expired' },
  ]);
});

test('no letter is kept of a call that ran, was cancelled or was replaced, nor of an event or a take', async () => {
  const { world, robot, shop, openShop, letters } = await site();
  const cancelling = new AbortController();
  const cancelled = outcomeOf(shop.ask({ n: 1 }, { timeout: 5_000, signal: cancelling.signal }));
  for (const n of [2, 3, 4]) await shop.tell({ n }, { ...LEASE, replace: 'level' });
  cancelling.abort();
  await cancelled;
  await outcomeOf(robot.space.take({ to: 'space:north', params: { job: 'none' } }, { timeout: 1_000 }));
  await world.advance(PAST_LEASE_MS);
  const { ran } = await openShop();
  await shop.tell({ n: 5 }, LEASE);
  await world.advance(PAST_LEASE_MS);
  expect(ran).toEqual([5]);
  expect((await letters()).map(({ id }) => id.split('.')[1])).toEqual(['4']);
});

test('a call whose sender was told that it is refused is no letter', async () => {
  const { world, shop, letters } = await site({ limits: { mailboxTuples: 1 } });
  await shop.tell({ n: 1 });
  expect(await outcomeOf(shop.tell({ n: 2 }, LEASE))).toMatchObject({ code: 'resource_exhausted' });
  await world.advance(PAST_LEASE_MS);
  expect(await letters()).toEqual([]);
});

test('a call that is refused after it had been accepted is kept', async () => {
  const { world, north, south, robot } = await site();
  world.crash('east');
  await robot.space.write({ to: 'space:east', params: { job: 'weld' } });
  await world.advance(120_000);
  await north.retire('east');
  await world.advance(5_000);
  expect((await south.deadLetters.list({ values: 'all' })).items).toMatchObject([
    { cause: 'refused', reason: expect.stringContaining('its shared space is gone'), values: { job: 'weld' } },
  ]);
});

test('a handler that outlasts its lease makes no letter, unless its device dies in it', async () => {
  const { world, north, shop, openShop, letters } = await site();
  const { opened, open } = gate();
  await openShop(({ n }) => (n === 1 ? opened : gate().opened));
  for (const n of [1, 2]) await shop.tell({ n }, LEASE);
  await world.advance(PAST_LEASE_MS);
  expect(await letters()).toEqual([]);
  open();
  await world.advance(1_000);
  world.crash('hub@north');
  await world.advance(120_000);
  expect((await north.deadLetters.list()).items).toMatchObject([{ preview: '{ n: 2 }', mayHaveRun: true }]);
});

test('a call that was sent to a device which then vanished says that it may have run', async () => {
  const { world, shop, openShop, letters } = await site();
  await openShop();
  world.partition('hub@north');
  await shop.tell({ n: 1 }, { lease: 200_000 });
  await world.advance(210_000);
  expect(await letters()).toMatchObject([{ cause: 'expired', mayHaveRun: true }]);
});

test.each(['crash', 'powerCut'] as const)(
  'a %s at any moment of an expiry leaves exactly one letter',
  async (fault) => {
    for (const step of upTo(12)) {
      const { world, north, shop } = await site({ seed: step });
      await shop.tell({ n: step }, LEASE);
      await world.advance(4_900);
      while (north.counters().expired === 0) await world.advance(1);
      await world.advance(step / 2);
      world[fault]('north');
      await world.restart('north');
      await world.advance(3_000);
      expect((await north.deadLetters.list()).items).toMatchObject([{ preview: `{ n: ${step} }` }]);
      world.close();
    }
  },
);

test('a stale copy that expires behind a partition says that it may have run, and goes when the truth arrives', async () => {
  const { world, north, south, robot, shop, openShop, letters, held } = await site();
  const { ran } = await openShop();
  world.isolate('south');
  await shop.tell({ n: 1 }, { lease: 60_000 });
  await robot.moveIn(north.address);
  await world.advance(3_600_000);
  expect(ran).toEqual([1]);
  expect(await south.deadLetters.list()).toMatchObject({
    unasked: ['east', 'north'],
    items: [{ mayHaveRun: true, doubt: expect.stringContaining('north') }],
  });
  world.heal();
  await world.advance(60_000);
  expect([await letters(), held()]).toEqual([[], [0, 0, 0]]);
  expect(south.counters().deadLettersCleared).toBe(1);
});

test('so does the stale copy of a call that was cancelled elsewhere', async () => {
  const { world, north, robot, shop, held } = await site();
  const cancelling = new AbortController();
  world.isolate('south');
  const call = outcomeOf(shop.ask({ n: 1 }, { timeout: 60_000, signal: cancelling.signal }));
  await world.advance(2_000);
  await robot.moveIn(north.address);
  cancelling.abort();
  await call;
  await world.advance(600_000);
  expect(held()).toEqual([0, 1, 0]);
  world.heal();
  await world.advance(60_000);
  expect(held()).toEqual([0, 0, 0]);
});

test('two copies of one call that expire on both sides of a partition become one letter', async () => {
  const { world, north, robot, shop, letters, held } = await site();
  world.isolate('south');
  await shop.tell({ n: 1 }, { lease: 60_000 });
  await robot.moveIn(north.address);
  await world.advance(120_000);
  expect(held()).toEqual([1, 1, 0]);
  world.heal();
  await world.advance(60_000);
  expect(held().toSorted()).toEqual([0, 0, 1]);
  expect(await letters()).toHaveLength(1);
});

test('a drained mediator hands its letters on with their values, also if it crashes on the way', async () => {
  for (const crashAtMs of [0, 3, 6, 10, 20, 40, 80]) {
    const { world, north, east, held } = await siteWithLetters(upTo(5));
    north.drain({ to: 'east' }).catch(() => {});
    await world.advance(crashAtMs);
    await world.restart('north');
    await world.advance(3_000);
    expect(await north.drain({ to: 'east' })).toMatchObject({ state: 'drained', left: { deadLetters: 0 } });
    await world.advance(1_000);
    expect(held()).toEqual([0, 0, 5]);
    expect((await east.deadLetters.list()).items.map(({ preview }) => preview).sort()).toEqual(
      upTo(5).map((n) => `{ n: ${n} }`),
    );
    world.close();
  }
});

test('a drain that has nowhere to take the letters says so', async () => {
  const { world, north } = await siteWithLetters([1]);
  world.isolate('north');
  await world.advance(60_000);
  expect(await north.drain()).toMatchObject({
    state: 'blocked',
    obstacles: [{ cause: 'no_neighbour', names: expect.arrayContaining(['dead letters']) }],
  });
});

test.each([{ deadLetters: 10 }, { deadLetterBytes: 4_000 }])(
  'past %o a flood loses its oldest, and a lone call keeps its letter',
  async (limits) => {
    const { world, north, shop } = await site({ limits });
    await outcomeOf(shop.ask({ n: -1 }, { timeout: 1_000 }));
    for (const n of upTo(40)) await shop.tell({ n }, LEASE);
    await world.advance(PAST_LEASE_MS + 2_000);
    const previews = (await north.deadLetters.list()).items.map(({ preview }) => preview);
    expect([previews[0], previews.at(-1)]).toEqual(['{ n: 39 }', '{ n: -1 }']);
    expect(previews.length).toBeLessThanOrEqual(12);
    expect(north.counters().deadLettersDropped).toBe(41 - previews.length);
  },
);

test('a letter is kept for seven days, counting the time that its mediator was stopped', async () => {
  const { world, north } = await siteWithLetters([1]);
  for (const name of ['north', 'south', 'east', 'robot@south']) world.crash(name);
  await world.advance(7 * DAY_MS - 60_000);
  await world.restart('north');
  expect(north.counters().deadLetters).toBe(1);
  await world.advance(120_000);
  expect(north.counters()).toMatchObject({ deadLetters: 0, deadLettersDropped: 1 });
});

test('a store that is full of letters takes as many live tuples as an empty one', async () => {
  const { world, north } = await site({ limits: { storeBytes: MIB } });
  const writer = await world.connect({ id: 'writer@north' });
  const fill = async () => {
    const write = () =>
      writer.space.write({ to: 'hub@north', params: { data: new Uint8Array(100_000) } }, { lease: 60_000 });
    for (let count = 0; ; count++) if ((await outcomeOf(write())) instanceof Error) return count;
  };
  const first = await fill();
  await world.advance(70_000);
  expect([await fill(), north.counters().deadLetters]).toEqual([first, first]);
});

test('while the disk is full tuples still expire, and their letters are stored once there is room', async () => {
  const { world, north, shop } = await site();
  await shop.tell({ n: 1 }, LEASE);
  world.disk('north', { full: true });
  await world.advance(PAST_LEASE_MS);
  expect(north.counters()).toMatchObject({ backlog: 0, deadLetters: 1 });
  world.disk('north');
  await world.advance(30_000);
  await world.restart('north');
  expect((await north.deadLetters.list()).items).toMatchObject([{ preview: '{ n: 1 }' }]);
});

test('each cause is logged at once, and then once a minute with a count and no values', async () => {
  const lines = [];
  const ignore = () => {};
  const warn = (fields, message) => message.includes('dead letter') && lines.push(fields);
  const { world, robot } = await siteWithLetters(upTo(50), {
    log: { debug: ignore, info: ignore, error: ignore, warn },
  });
  await robot.space.write({ to: 'space:north', params: { job: 'secret' } }, LEASE);
  await world.advance(120_000);
  expect(lines.map(({ cause, count }) => `${cause} ${count}`)).toEqual([
    'expired 1',
    'expired_in_space 1',
    'expired 49',
  ]);
  expect(JSON.stringify(lines)).not.toContain('secret');
});

test('filters match whole names, and pages follow one another without a gap', async () => {
  const { world, east, letters } = await site();
  for (const id of ['van-1@north', 'van-10@south']) {
    const van = await world.connect({ id });
    for (const n of upTo(3)) await van.stub(Shop, `hub@${id.split('@')[1]}/shop`).tell({ n }, LEASE);
  }
  await world.advance(PAST_LEASE_MS);
  const all = await letters();
  const counts = async (...queries) => Promise.all(queries.map(async (query) => (await letters(query)).length));
  expect(await counts({ sender: 'VAN-1' }, { sender: '@south' }, { sender: 'van' }, { search: 'van-1' })).toEqual([
    3, 3, 0, 6,
  ]);
  expect(await counts({ address: 'hub@north' }, { address: 'hub' }, { address: 'hub@north/sho' })).toEqual([3, 6, 0]);
  expect(await counts({ method: 'tell' }, { method: 'Shop' }, { method: 'tel' }, { cause: 'refused' })).toEqual([
    6, 6, 0, 0,
  ]);
  expect(await counts({ id: all[1].id }, { since: '1d' }, { until: '1d' }, { since: all[0].diedAt })).toEqual([
    1, 6, 0, 1,
  ]);

  const paged = [];
  for (let after; after !== null;) {
    const page = await east.deadLetters.list({ limit: 2, after });
    paged.push(...page.items);
    after = page.next;
  }
  expect(paged).toEqual(all);
});

test('a purge needs a filter, reaches every domain, and names those that it could not', async () => {
  const { world, east, robot, held } = await siteWithLetters([1, 2]);
  await robot.stub(Shop, 'hub@south/shop').tell({ n: 3 }, LEASE);
  await world.advance(PAST_LEASE_MS);
  await expect(east.deadLetters.purge({ sender: '' })).rejects.toThrow('Say which dead letters');
  await expect(east.deadLetters.purge({ sendr: 'robot' })).rejects.toThrow('Did you mean "sender"?');
  world.crash('south');
  expect(await east.deadLetters.purge({ sender: 'robot' })).toEqual({ purged: 2, retriedLeft: 0, unasked: ['south'] });
  for (const domain of ['north', 'south']) await world.restart(domain);
  expect(held()).toEqual([0, 1, 0]);
});
