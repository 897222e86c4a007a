import { expect, test } from 'vitest';
import { outcomeOf, recorder, Shop, upTo } from '../device/site.js';
import { LEASE, PAST_LEASE_MS, SHOP, site, siteWithLetters } from './site.js';

test("a retry is a new call in the first sender's name, which names the first and keeps its key and metadata", async () => {
  const { world, east, shop, openShop, letters } = await site({ robotOptions: { state: 'robot.db' } });
  await shop.tell({ n: 7 }, { ...LEASE, key: 'order-7', metadata: { tenant: 'acme' }, priority: 'high' });
  await world.advance(PAST_LEASE_MS);
  const [{ id }] = await letters();
  const { ran, calls } = await openShop();
  const { items } = await east.deadLetters.retry({ id });
  await world.advance(1_000);
  expect(ran).toEqual([7]);
  const { from, retryOf, key, metadata, priority, redelivered } = calls[0];
  expect({ from, retryOf, key, metadata, priority, redelivered }).toEqual({
    ...{ from: 'robot@south', retryOf: id, key: 'order-7' },
    ...{ metadata: { tenant: 'acme' }, priority: 'high', redelivered: false },
  });
  expect(items).toMatchObject([{ id, outcome: 'sent', retryId: calls[0].id }]);
  expect(calls[0].id).not.toBe(id);
  expect([await letters(), await letters({ id })]).toMatchObject([
    [],
    [{ state: 'retried', retry: { id: calls[0].id } }],
  ]);
});

test('letters are sent in the order written, and once, however often and wherever the retry is ordered', async () => {
  const { world, north, south, east, openShop } = await siteWithLetters(upTo(30));
  const { ran } = await openShop();
  const results = await world.run(() =>
    Promise.all([north, south, east].map((one) => one.deadLetters.retry({ all: true }))),
  );
  await world.restart('north');
  await world.restart('hub@north');
  expect(await east.deadLetters.retry({ all: true })).toMatchObject({ sent: 0, alreadySent: 30, failed: 0 });
  expect(results.reduce((sum, { sent }) => sum + sent, 0)).toBe(30);
  expect(ran).toEqual(upTo(30));
});

test.each(['crash', 'powerCut'] as const)(
  'a %s at any moment of a retry sends the call exactly once',
  async (fault) => {
    for (const crashAtMs of [0, 1, 2, 3, 4, 5, 7, 10, 15, 25, 40, 70, 100, 300]) {
      for (const isShopOpen of [true, false]) {
        const { world, north, openShop, letters } = await siteWithLetters([1], { seed: crashAtMs });
        const early = isShopOpen ? await openShop() : undefined;
        north.deadLetters.retry({ all: true }).catch(() => {});
        await world.advance(crashAtMs);
        world[fault]('north');
        await world.restart('north');
        await north.deadLetters.retry({ all: true });
        const { ran } = early ?? (await openShop());
        await world.advance(60_000);
        expect([crashAtMs, ran, await letters()]).toEqual([crashAtMs, [1], []]);
        world.close();
      }
    }
  },
);

test('two mediators that each retry their letter of one call, unaware of the other, have it run once', async () => {
  const { world, north, south, robot, shop, openShop } = await site();
  world.isolate('south');
  await shop.tell({ n: 1 }, { lease: 60_000 });
  await robot.moveIn(north.address);
  await world.advance(120_000);
  const { ran } = await openShop();
  for (const mediator of [north, south])
    expect(await mediator.deadLetters.retry({ all: true })).toMatchObject({ sent: 1 });
  world.heal();
  await world.advance(120_000);
  expect(ran).toEqual([1]);
});

test('`to` corrects a mistyped address, and is refused where it would gather several or cannot take the call', async () => {
  const { world, east, robot, openShop, letters } = await siteWithLetters([1]);
  await robot.stub(Shop, 'hub@nroth/shop').tell({ n: 2 }, LEASE);
  await world.advance(PAST_LEASE_MS);
  expect(await letters({ address: '@nroth' })).toMatchObject([
    { reason: expect.stringContaining('did you mean north?') },
  ]);
  const { ran } = await openShop();
  await expect(east.deadLetters.retry({ all: true, to: SHOP })).rejects.toThrow('were for 2 addresses');
  await expect(east.deadLetters.retry({ all: true, to: 'group:hubs' })).rejects.toThrow('Give an address like');
  expect(await east.deadLetters.retry({ address: '@nroth', to: 'hub@north' })).toMatchObject({
    failed: 1,
    items: [{ reason: expect.stringContaining('names no peer') }],
  });
  expect(await east.deadLetters.retry({ address: '@nroth', to: SHOP })).toMatchObject({ sent: 1 });
  await world.advance(1_000);
  expect(ran).toEqual([2]);
});

test('a retry that finds the mailbox full leaves its letter, to be retried later', async () => {
  const { world, east, shop, openShop, letters } = await siteWithLetters([1], { limits: { mailboxTuples: 1 } });
  await shop.tell({ n: 2 });
  expect(await east.deadLetters.retry({ all: true })).toMatchObject({
    items: [{ outcome: 'failed', reason: expect.stringContaining('is full') }],
  });
  expect(await letters()).toHaveLength(1);
  const { ran } = await openShop();
  await world.advance(1_000);
  await east.deadLetters.retry({ all: true });
  await world.advance(1_000);
  expect(ran).toEqual([2, 1]);
});

test('a retry that dies too is a new letter, and its own retry still names the first call', async () => {
  const { world, east, openShop, letters } = await siteWithLetters([1]);
  const [first] = await letters();
  const { items } = await east.deadLetters.retry({ all: true });
  await world.advance(3_610_000);
  expect(await letters()).toMatchObject([{ id: items[0].retryId, retryOf: first.id }]);
  const { calls } = await openShop();
  await east.deadLetters.retry({ all: true });
  await world.advance(1_000);
  expect(calls.map(({ retryOf }) => retryOf)).toEqual([first.id]);
});

test('a request, a tuple for a shared space and a call to a service can be retried', async () => {
  const { world, east, robot, shop, openShop } = await site();
  await outcomeOf(shop.ask({ n: 1 }, { timeout: 2_000 }));
  await robot.space.write({ to: 'space:north', params: { job: 'weld' } }, LEASE);
  await robot.stub(Shop, 'service:shop').tell({ n: 2 }, LEASE);
  await world.advance(PAST_LEASE_MS);
  const { hub, ran } = await openShop();
  const member = recorder();
  await hub.serve(Shop, 'replica', member.handlers, { service: 'shop' });
  await world.advance(1_000);
  expect(await east.deadLetters.retry({ sender: 'robot' })).toMatchObject({ sent: 3, failed: 0 });
  const taken = [];
  await hub.space.subscribe({ to: 'space:north' }, ({ from }, { retryOf }) => void taken.push({ from, retryOf }));
  await world.advance(1_000);
  const [{ id }] = (await east.deadLetters.list({ cause: 'expired_in_space', state: 'all' })).items;
  expect(taken).toEqual([{ from: 'robot@south', retryOf: id }]);
  expect([ran, member.ran]).toEqual([[1], [2]]);
});

test('an old value that is retried does not push out the newer one that waits', async () => {
  const { world, east, shop, openShop } = await site();
  await shop.tell({ n: 1 }, { ...LEASE, replace: 'level' });
  await world.advance(PAST_LEASE_MS);
  await shop.tell({ n: 2 }, { replace: 'level' });
  await east.deadLetters.retry({ all: true });
  const { ran } = await openShop();
  await world.advance(1_000);
  expect(ran.toSorted()).toEqual([1, 2]);
});
