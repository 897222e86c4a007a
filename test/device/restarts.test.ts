import { describe, expect, test } from 'vitest';
import { eventsOf, gate, openShop, outcomeOf, OutOfStock, recorder, Shop, upTo } from './site.js';

/** An open shop, and a cart with a state file that calls it. */
async function withCart({ cart: options = {}, ...shopOptions } = {}) {
  const scene = await openShop(shopOptions);
  const cart = await scene.world.connect({ id: 'cart@south', state: 'cart.db', wait: false, ...options });
  await scene.world.advance(1_000);
  return { ...scene, cart, reboot: () => (scene.world.powerCut(cart.id), scene.world.restart('cart@south')) };
}

const shopOf = (device) => device.stub(Shop, 'hub@north/shop');
const queue = (device, numbers, options = {}) =>
  Promise.all(numbers.map((n) => shopOf(device).tell({ n }, { until: 'queued', ...options })));

describe('a sender with a state file', () => {
  test('sends what it had queued before what it writes after a power cut', async () => {
    const { world, cart, ran, reboot } = await withCart();
    world.partition(cart.id);
    await queue(cart, [0, 1, 2]);
    await queue(await reboot(), [3, 4]);
    const last = await reboot();
    world.heal();
    await shopOf(last).ask({ n: 5 });
    expect(ran).toEqual(upTo(6));
  });

  test.each([250_000, 4])('stays behind tuples in an unreachable store, with room for %d', async (outboxTuples) => {
    const { world, north, hub, cart, ran, reboot } = await withCart({ cart: { limits: { outboxTuples } } });
    world.isolate('south');
    for (const n of upTo(10)) await shopOf(cart).tell({ n });
    const again = await reboot();
    await again.moveIn(north.address);
    await shopOf(again).tell({ n: 10 });
    await world.advance(20_000);
    expect(ran).toEqual(outboxTuples === 4 ? [] : upTo(11));
    world.heal();
    await world.advance(30_000);
    expect([hub.status.state, ran]).toEqual(['connected', upTo(11)]);
  });

  test('reports what expired while it was off, and goes on without it', async () => {
    const { world, cart, ran } = await withCart();
    await cart.moveOut();
    await queue(cart, [1], { lease: 5_000 });
    await queue(cart, [2]);
    world.crash(cart.id);
    await world.advance(6_000);
    const expired = eventsOf(await world.restart('cart@south'), 'expired');
    await world.advance(5_000);
    expect([ran, expired]).toMatchObject([[2], [{ to: 'hub@north/shop', method: 'tell' }]]);
  });

  test('does not send a call that was cancelled before the restart', async () => {
    const { world, cart, ran, reboot } = await withCart();
    await cart.moveOut();
    const stop = new AbortController();
    const call = outcomeOf(shopOf(cart).tell({ n: 1 }, { signal: stop.signal }));
    await queue(cart, [2]);
    stop.abort();
    expect(await call).toMatchObject({ code: 'cancelled', mayHaveRun: false });
    await reboot();
    await world.advance(5_000);
    expect(ran).toEqual([2]);
  });

  test('refuses writes while its disk is full, keeps the earlier ones, and recovers unaided', async () => {
    const { world, cart, ran, reboot } = await withCart();
    await cart.moveOut();
    await queue(cart, [0]);
    world.disk(cart.id, { full: true });
    for (const n of [98, 99])
      expect(await outcomeOf(queue(cart, [n]))).toMatchObject({ code: 'resource_exhausted', mayHaveRun: false });
    world.disk(cart.id);
    await world.advance(2_000);
    await queue(cart, [1]);
    await shopOf(await reboot()).ask({ n: 2 });
    expect(ran).toEqual([0, 1, 2]);
  });
});

describe('a key', () => {
  test('is refused with other arguments, also after a restart, but not with the same in another order', async () => {
    const { cart, ran, reboot } = await withCart();
    const write = (device, params) => device.space.write({ to: 'hub@north', params }, { key: 'b' });
    const stock = (...pairs) => new Map(pairs.map((pair) => [pair[0], pair[1]]));
    await shopOf(cart).ask({ n: 1 }, { key: 'a' });
    await write(cart, { at: { x: 1, y: 2 }, stock: stock('a1', 'b2'), list: [1, 2] });
    const again = await reboot();
    const refusal = { code: 'invalid_argument', message: expect.stringContaining('with other arguments') };
    await expect(shopOf(again).ask({ n: 2 }, { key: 'a' })).rejects.toMatchObject(refusal);
    await write(again, { list: [1, 2], stock: stock('b2', 'a1'), at: { y: 2, x: 1 } });
    for (const other of [{ list: [2, 1] }, { stock: stock('a2', 'b1') }, { at: { x: '1', y: 2 } }]) {
      const params = { at: { x: 1, y: 2 }, stock: stock('a1', 'b2'), list: [1, 2], ...other };
      await expect(write(again, params)).rejects.toMatchObject(refusal);
    }
    expect(ran).toEqual([1]);
  });

  test('attaches to the pending call and then to its outcome, even with no state file', async () => {
    const { robot, shop, ran } = await openShop();
    const twins = [1, 1].map((n) => shop.ask({ n }, { key: 'a' }));
    expect(robot.calls()).toMatchObject([{ key: 'a', to: 'hub@north/shop', method: 'ask', state: 'pending' }]);
    expect([...(await Promise.all(twins)), await shop.ask({ n: 1 }, { key: 'a' }), ran]).toEqual([2, 2, 2, [1]]);
    await expect(shop.tell({ n: 1 }, { key: 'a' })).rejects.toThrow(/already names another call/);
    await expect(shop.ask({ n: 1 }, { key: '' })).rejects.toMatchObject({ code: 'invalid_argument' });
  });

  test.each([0, 3, 6, 12, 20, 30, 40, 60, 500])('runs its call once if the power goes %d ms in', async (afterMs) => {
    const ids = [];
    const { world, cart, reboot } = await withCart({ work: ({ n }, call) => (ids.push(call.id), 2 * n) });
    outcomeOf(shopOf(cart).ask({ n: 4 }, { key: 'order-1' }));
    await world.advance(afterMs);
    const again = await reboot();
    expect(await shopOf(again).ask({ n: 4 }, { key: 'order-1' })).toBe(8);
    expect(again.calls().map(({ id, state }) => [id, state])).toEqual(ids.map((id) => [id, 'succeeded']));
  });

  test('collects a reply that came while its caller was off, with nobody asking', async () => {
    const { opened, open } = gate();
    const { world, cart, ran } = await withCart({ work: ({ n }) => opened.then(() => n) });
    outcomeOf(shopOf(cart).ask({ n: 4 }, { key: 'a', timeout: 600_000 }));
    await world.advance(1_000);
    world.crash(cart.id);
    open();
    await world.advance(120_000);
    const again = await world.restart('cart@south');
    expect(again.calls()).toMatchObject([{ state: 'pending' }]);
    await world.advance(5_000);
    expect([again.calls(), ran]).toMatchObject([[{ state: 'succeeded' }], [4]]);
  });

  test('keeps exceptions, failures and one-way outcomes across a restart', async () => {
    const work = ({ n }) => (n === 1 ? Promise.reject(new OutOfStock({ sku: 'bolt' })) : undefined);
    const { cart, ran, reboot } = await withCart({ work });
    const callAll = (device) =>
      Promise.all([
        outcomeOf(shopOf(device).ask({ n: 1 }, { key: 'a' })),
        outcomeOf(device.stub(Shop, 'ghost@north/shop').ask({ n: 1 }, { key: 'b', timeout: 1_000 })),
        shopOf(device).tell({ n: 2 }, { key: 'c', until: 'consumed' }),
      ]);
    const before = await callAll(cart);
    const again = await reboot();
    expect(again.calls().map(({ state }) => state)).toEqual(['failed', 'failed', 'succeeded']);
    const after = await callAll(again);
    expect(after[0]).toBeInstanceOf(OutOfStock);
    expect([after.map(String), ran]).toEqual([before.map(String), [1, 2]]);
  });
});

describe('a receiver with a state file', () => {
  async function serve(device, starts, work = (_: number): unknown => 7, options = {}) {
    const handler = ({ n }, call) => (starts.push([n, call.redelivered]), work(n));
    await device.serve(Shop, 'shop', recorder(handler).handlers, options);
  }

  test('marks as redelivered exactly the call that it had started', async () => {
    const { world, hub, cart, reboot } = await withCart();
    const [first, second] = [[], []];
    await serve(cart, first, (n) => n === 2 && gate().opened, { concurrency: 1 });
    for (const n of upTo(5)) await hub.stub(Shop, 'cart@south/shop').tell({ n });
    await world.advance(1_000);
    await serve(await reboot(), second);
    await world.advance(10_000);
    expect(first.map(([n]) => n)).toEqual([0, 1, 2]);
    expect(second).toEqual([
      [2, true],
      [3, false],
      [4, false],
    ]);
  });

  test('errs on the safe side once its file is lost', async () => {
    const { world, hub, cart } = await withCart();
    const starts = [];
    await serve(cart, [], () => gate().opened);
    await hub.stub(Shop, 'cart@south/shop').tell({ n: 0 });
    await world.advance(1_000);
    world.wipe(cart.id);
    await serve(await world.restart('cart@south'), starts);
    await world.advance(10_000);
    expect(starts).toEqual([[0, true]]);
  });

  test.each(upTo(12).map((step) => 12 + step))(
    'never loses or changes a reply if the power goes %d ms in',
    async (afterMs) => {
      const { world, hub, cart, reboot } = await withCart();
      const [first, second] = [[], []];
      await serve(cart, first, () => 1);
      await world.advance(1_000);
      const answer = outcomeOf(hub.stub(Shop, 'cart@south/shop').ask({ n: 0 }));
      await world.advance(afterMs);
      await serve(await reboot(), second, () => 2);
      const result = await answer;
      await world.advance(10_000);
      expect(result).toBe(second.length === 0 ? 1 : 2);
      if (first.length > 0) expect(second).not.toContainEqual([0, false]);
    },
  );

  test('sends the reply that it made offline, without running the call again', async () => {
    const { world, hub, cart, reboot } = await withCart();
    const [{ opened, open }, second] = [gate(), []];
    await serve(cart, [], () => opened.then(() => 1));
    const answer = outcomeOf(hub.stub(Shop, 'cart@south/shop').ask({ n: 0 }));
    await world.advance(1_000);
    await cart.moveOut();
    open();
    await world.advance(50);
    await serve(await reboot(), second);
    expect([await answer, second]).toEqual([1, []]);
  });

  test('does not hear again a notification that it had handled', async () => {
    const { world, cart, server, reboot } = await withCart();
    const { ran, handlers } = recorder();
    await cart.listen(Shop, server.address, handlers);
    await server.clients.announce({ n: 1 });
    await world.advance(1_000);
    await (await reboot()).listen(Shop, server.address, handlers);
    await world.advance(1_000);
    await server.clients.announce({ n: 2 });
    await world.advance(10_000);
    expect(ran).toEqual([1, 2]);
  });

  test('starts no handler while its disk is full, and catches up afterwards', async () => {
    const { world, hub, cart } = await withCart();
    const starts = [];
    await serve(cart, starts);
    world.disk(cart.id, { full: true });
    for (const n of upTo(3)) await hub.stub(Shop, 'cart@south/shop').tell({ n });
    await world.advance(20_000);
    expect(starts).toEqual([]);
    world.disk(cart.id);
    await world.advance(3_000);
    expect(starts).toEqual(upTo(3).map((n) => [n, false]));
  });
});
