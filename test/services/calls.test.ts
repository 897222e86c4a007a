import { expect, test } from 'vitest';
import { eventsOf, Files, gate, OutOfStock, outcomeOf, recorder, Shop, upTo } from '../device/site.js';
import { countBy, depot, numbersOf, overlapAcrossMembers, pause } from './rig.js';

const SPREAD = { affinity: null };

test('one member runs each call, which is still the call of its sender', async () => {
  const { shop, member, starts } = await depot();
  const seen = [];
  const work = (n, { key, metadata, priority }) => void seen.push({ key, ...metadata, priority });
  await member('a@north', { work });
  await member('b@north', { work });
  expect(await shop.ask({ n: 1 }, { key: 'order-1', metadata: { trace: 't' }, priority: 'high' })).toBe(2);
  await shop.tell({ n: 2 }, { until: 'consumed' });
  expect(starts.map(({ n, from, redelivered }) => [n, from, redelivered])).toEqual([
    [1, 'van@north', false],
    [2, 'van@north', false],
  ]);
  expect(seen[0]).toEqual({ key: 'order-1', trace: 't', priority: 'high' });
});

test("a member's exception, progress and lack of a method reach the caller", async () => {
  const { world, van, shop, member } = await depot();
  const { device } = await member('a@south', {
    async work(n, call) {
      call.progress('half');
      await pause(device, 200);
      throw new OutOfStock({ sku: 'nail' });
    },
  });
  const reports = [];
  const error = await outcomeOf(shop.ask({ n: 1 }, { onProgress: (value) => reports.push(value) }));
  await world.advance(1_000);
  expect(await error).toMatchObject({ sku: 'nail' });
  expect(reports).toEqual(['half']);
  await expect(van.stub(Files, 'service:shop').resize({ data: new Uint8Array(), size: 1 })).rejects.toMatchObject({
    code: 'unimplemented',
  });
});

test("cancelling fires the handler's signal, and a call that still waits never starts", async () => {
  const { world, shop, member, starts } = await depot();
  const signals = [];
  const work = (n, { signal }) =>
    new Promise((resolve) => signals.push(signal) && signal.addEventListener('abort', () => resolve(0)));
  await member('a@north', { work, concurrency: 1 });
  const [running, waiting] = [new AbortController(), new AbortController()];
  const calls = [running, waiting].map(({ signal }, n) => outcomeOf(shop.ask({ n }, { signal })));
  await world.advance(500);
  waiting.abort();
  await world.advance(500);
  running.abort();
  await world.advance(1_000);
  expect(await Promise.all(calls)).toMatchObject([{ code: 'cancelled' }, { code: 'cancelled' }]);
  expect(numbersOf(starts)).toEqual([0]);
  expect(signals[0].reason.code).toBe('cancelled');
});

test("a member in the caller's domain is preferred, then the nearest", async () => {
  const { world, shop, member, starts } = await depot();
  world.degrade('north', 'south', { delay: 200 });
  await member('far@south');
  await member('near@east');
  const own = await member('own@north');
  await world.advance(30_000);
  await shop.ask({ n: 1 });
  await own.device.close();
  await shop.ask({ n: 2 });
  expect(starts.map(({ by }) => by)).toEqual(['own@north', 'near@east']);
});

test('a site with its own member works while it is cut off, also for what a van queued on the road', async () => {
  const { world, south, van, shop, member, starts } = await depot();
  await member('n@north');
  await member('s@south');
  await shop.tell({ n: 1 }, { until: 'consumed' });
  await van.moveOut();
  world.isolate('south');
  await shop.tell({ n: 2 }, { until: 'queued' });
  await world.advance(30_000);
  await van.moveIn(south.address);
  expect(await shop.ask({ n: 3 })).toBe(6);
  expect(starts.map(({ n, by, redelivered }) => [n, by, redelivered])).toEqual([
    [1, 'n@north', false],
    [2, 's@south', false],
    [3, 's@south', false],
  ]);
});

test('a call that one site may have is never given to another, and those behind it wait', async () => {
  const { world, south, van, shop, member, starts } = await depot();
  await member('n@north', { ms: 500 });
  await member('s@south');
  await shop.tell({ n: 1 }, { until: 'queued' });
  await world.advance(100);
  world.isolate('north');
  await van.moveIn(south.address);
  await shop.tell({ n: 2 });
  await world.advance(60_000);
  expect(numbersOf(starts)).toEqual([1]);
  world.heal();
  await world.advance(60_000);
  await shop.ask({ n: 3 });
  expect(starts.map(({ n, by }) => `${n} ${by}`)).toEqual(['1 n@north', '2 n@north', '3 s@south']);
});

test("a sender's calls start in order at one member at a time, and senders spread over the members", async () => {
  const { world, member, starts } = await depot();
  for (const name of ['a', 'b', 'c']) await member(`${name}@north`, { ms: 20, concurrency: 4 });
  const senders = await Promise.all(upTo(3).map((index) => world.connect({ id: `van-${index}@south` })));
  await Promise.all(senders.flatMap((van) => upTo(30).map((n) => van.stub(Shop, 'service:shop').ask({ n }))));
  for (const { id } of senders) {
    const own = starts.filter(({ from }) => from === id);
    expect(numbersOf(own)).toEqual(upTo(30));
    expect(overlapAcrossMembers(own)).toBe(false);
  }
  expect(countBy(starts)).toEqual({ 'a@north': 30, 'b@north': 30, 'c@north': 30 });
});

test('calls with one affinity stay at one member at a time, whoever sends them from wherever', async () => {
  const { world, van, member, starts } = await depot();
  for (const name of ['a', 'b', 'c']) await member(`${name}@east`, { ms: 30, concurrency: 2 });
  const stubs = [van, await world.connect({ id: 'ship@south' })].map((device) => device.stub(Shop, 'service:shop'));
  await Promise.all(upTo(60).flatMap((n) => stubs.map((shop) => shop.ask({ n }, { affinity: `order-${n % 6}` }))));
  for (const order of upTo(6)) {
    const own = starts.filter(({ n }) => n % 6 === order);
    expect(overlapAcrossMembers(own)).toBe(false);
    expect(numbersOf(own.filter(({ from }) => from === van.id))).toEqual(upTo(10).map((k) => 6 * k + order));
  }
  expect(Object.keys(countBy(starts))).toHaveLength(3);
});

test('without affinity a slow member gets fewer calls', async () => {
  const { shop, member, starts } = await depot();
  await member('slow@north', { ms: 200, concurrency: 2 });
  await member('quick@north', { ms: 10, concurrency: 2 });
  await Promise.all(upTo(200).map((n) => shop.ask({ n }, SPREAD)));
  const counts = countBy(starts);
  expect(counts['quick@north']).toBeGreaterThan(5 * counts['slow@north']);
  expect(counts['slow@north']).toBeGreaterThan(2);
});

test('four members of a handler that takes 10 ms carry at least 3.5 times what one does', async () => {
  async function virtualMsWith(members: number) {
    const { world, shop, member } = await depot();
    for (const index of upTo(members)) await member(`m-${index}@north`, { ms: 10, concurrency: 1 });
    const began = world.now;
    await Promise.all(upTo(400).map((n) => shop.ask({ n }, SPREAD)));
    return world.now - began;
  }
  expect((await virtualMsWith(1)) / (await virtualMsWith(4))).toBeGreaterThanOrEqual(3.5);
});

test('senders that never pause move to a member that joins', async () => {
  const { world, member, starts } = await depot();
  await member('first@north', { ms: 20 });
  let isOver = false;
  for (const index of upTo(4)) {
    const shop = (await world.connect({ id: `van-${index}@north` })).stub(Shop, 'service:shop');
    const again = () =>
      void (
        isOver ||
        shop
          .ask({ n: 0 })
          .catch(() => {})
          .finally(again)
      );
    for (let depth = 0; depth < 8; depth++) {
      again();
      await world.advance(3);
    }
  }
  await member('second@north', { ms: 20 });
  await world.advance(1_000);
  starts.length = 0;
  await world.advance(500);
  isOver = true;
  expect(countBy(starts)['second@north']).toBeGreaterThan(starts.length / 5);
});

test('an urgent call does not wait for a member whose places are all taken', async () => {
  const { world, shop, member } = await depot();
  const { opened } = gate();
  await member('a@north', { concurrency: 1, work: (n) => (n === 1 ? opened : n) });
  void outcomeOf(shop.ask({ n: 1 }));
  await world.advance(100);
  expect(await shop.ask({ n: 2 }, { priority: 'urgent' })).toBe(2);
});

test('with no member calls wait out their lease, and only the latest value runs when one comes', async () => {
  const { world, van, shop, member, starts } = await depot();
  const expired = eventsOf(van, 'expired');
  await shop.tell({ n: 1 }, { lease: 5_000 });
  await shop.tell({ n: 2 });
  for (const n of [3, 4, 5]) await shop.tell({ n }, { replace: 'position' });
  await expect(shop.ask({ n: 6 }, { timeout: 10_000 })).rejects.toThrow('no member of service:shop is connected');
  await member('a@south');
  await world.advance(1_000);
  expect(starts.map(({ n, redelivered }) => [n, redelivered])).toEqual([
    [2, false],
    [5, false],
  ]);
  expect(expired.map(({ to }) => to)).toContain('service:shop');
});

test('a mistyped service is told from one that is down', async () => {
  const { van, member } = await depot();
  await member('a@south');
  await expect(van.stub(Shop, 'service:shoop').ask({ n: 1 }, { timeout: 1_000 })).rejects.toThrow('did you mean shop?');
});

test('listening to a service hears all its members, and no other server', async () => {
  const { world, van, member } = await depot();
  const { ran, handlers } = recorder();
  await van.listen(Shop, 'service:shop', handlers);
  const servers = [await member('a@north'), await member('b@south'), await member('c@south', { service: undefined })];
  for (const [n, { server }] of servers.entries()) await server.clients.announce({ n }, { until: 'consumed' });
  await world.advance(1_000);
  expect(ran).toEqual([0, 1]);
});

test('a member can still be called by its own address', async () => {
  const { van, member, starts } = await depot();
  await member('a@north');
  const { server } = await member('b@north');
  await van.stub(Shop, server.address).ask({ n: 1 });
  expect(starts[0].by).toBe('b@north');
});

test('mistakes are named at once', async () => {
  const { van, shop, member } = await depot();
  await expect(member('a@north', { service: 'two words' })).rejects.toThrow("The service's name is");
  await expect(shop.tell({ n: 1 }, { affinity: 41 })).rejects.toThrow('affinity is 41. Give a text');
  await expect(van.stub(Shop, 'a@north/shop').tell({ n: 1 }, SPREAD)).rejects.toThrow('is not for a service');
  await expect(van.space.write({ to: 'service:shop', params: {} })).rejects.toThrow('takes only calls');
  expect(() => van.stub(Shop, 'service:shop@north')).toThrow('is not an address');
});
