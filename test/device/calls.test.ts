import { describe, expect, test } from 'vitest';
import { defineInterface, wire } from '../../device/index.js';
import { answersOf, eventsOf, gate, openShop, outcomeOf, OutOfStock, recorder, Shop, site, upTo } from './site.js';

describe.each(['north', 'south'])('with the server in north and the client in %s', (robotHome) => {
  test('all four styles work, and handlers know who called', async () => {
    const callers = [];
    const work = ({ n }, call) => (callers.push(call.from), 2 * n);
    const { robot, shop, server, ran } = await openShop({ robotHome, work });
    const client = recorder(work);
    await robot.listen(Shop, server.address, client.handlers);

    expect(await shop.ask({ n: 1 })).toBe(2);
    await shop.tell({ n: 2 }, { until: 'consumed' });
    await server.clients.announce({ n: 3 });
    const rollCall = server.clients.poll({ n: 4 });

    expect(await answersOf(rollCall)).toEqual([{ from: robot.id, ok: true, value: { answer: 8 } }]);
    expect(rollCall.summary).toEqual({ complete: true, missing: [], unreachableDomains: [] });
    expect([ran, client.ran].flat()).toEqual([1, 2, 3, 4]);
    expect(callers).toEqual([robot.id, robot.id, 'hub@north', 'hub@north']);
  });

  test('calls start once and in order over a link that loses, repeats and reorders', async () => {
    const { shop, ran } = await openShop({ robotHome, access: { loss: 0.15, duplicate: 0.1, jitter: 20 } });
    await Promise.all(upTo(500).map((n) => (n % 2 ? shop.ask({ n }) : shop.tell({ n }))));
    expect(ran).toEqual(upTo(500));
  });
});

test('a device can call itself', async () => {
  const { hub, server } = await openShop();
  expect(await hub.stub(Shop, server.address).ask({ n: 4 })).toBe(8);
});

test('out and inout parameters come back beside the return value', async () => {
  const { hub, robot } = await site();
  const [inputs, out] = [{ count: wire.long }, { count: wire.long, shelf: wire.string }];
  const Stock = defineInterface('shop.Stock', { pick: { kind: 'reqres', in: inputs, out, returns: wire.boolean } });
  await hub.serve(Stock, 'stock', { pick: ({ count }) => ({ returnValue: true, count: count - 1, shelf: 'B' }) });
  const result = await robot.stub(Stock, 'hub@north/stock').pick({ count: 3 });
  expect(result).toEqual({ returnValue: true, count: 2, shelf: 'B' });
});

describe('failures', () => {
  test('a declared exception reaches the caller as its class', async () => {
    const { shop } = await openShop({ work: () => Promise.reject(new OutOfStock({ sku: 'bolt' })) });
    const error = await outcomeOf(shop.ask({ n: 1 }));
    expect(error).toBeInstanceOf(OutOfStock);
    expect(error.sku).toBe('bolt');
  });

  test('any other throw is unknown to a caller, and a handlerError where it was thrown', async () => {
    const { hub, shop } = await openShop({
      work() {
        throw new TypeError('jammed');
      },
    });
    const failures = eventsOf(hub, 'handlerError');
    await expect(shop.ask({ n: 1 })).rejects.toMatchObject({ code: 'unknown', message: 'jammed', mayHaveRun: true });
    await shop.tell({ n: 2 }, { until: 'consumed' });
    expect(failures).toMatchObject(
      ['ask', 'tell'].map((method) => ({ from: 'robot@south', method, error: { message: 'jammed' } })),
    );
  });

  test('whatever a handler throws, the caller gets an answer', async () => {
    const oddities = [undefined, Object.create(null), new Error('x' + '😀'.repeat(5_000)), new Error('\ud800')];
    const { hub, shop } = await openShop({ work: ({ n }) => Promise.reject(oddities[n]) });
    const failures = eventsOf(hub, 'handlerError');
    for (const n of oddities.keys()) await expect(shop.ask({ n })).rejects.toMatchObject({ code: 'unknown' });
    expect(failures).toHaveLength(oddities.length);
  });

  test('a result that does not fit is internal, and a bad argument is never sent', async () => {
    const { shop, ran } = await openShop({ work: () => 'many' });
    await expect(shop.ask({ n: 0.5 })).rejects.toMatchObject({ code: 'invalid_argument', mayHaveRun: false });
    const error = await outcomeOf(shop.ask({ n: 1 }));
    expect(error).toMatchObject({ code: 'internal', mayHaveRun: true });
    expect(error.message).toContain('Bad result from shop.Shop.ask');
    expect(ran).toEqual([1]);
  });

  test.each([
    ['shop.Shop', 'refund'],
    ['shop.Till', 'ask'],
  ])('%s.%s is unimplemented at a peer that lacks it', async (name, method) => {
    const { robot, ran } = await openShop();
    const stub = robot.stub(defineInterface(name, { [method]: { kind: 'reqres' } }), 'hub@north/shop');
    await expect(stub[method]({})).rejects.toMatchObject({ code: 'unimplemented', mayHaveRun: false });
    expect(ran).toEqual([]);
  });

  test('mistakes in serving and calling are named', async () => {
    const { hub, shop, handlers } = await openShop();
    await expect(hub.serve(Shop, 'shop', handlers)).rejects.toMatchObject({ code: 'already_exists' });
    await expect(hub.serve(Shop, 'other', { ask() {} })).rejects.toThrow('no handler for shop.Shop.tell');
    await expect(shop.ask({ n: 1 }, { timeot: 5 })).rejects.toThrow('Did you mean "timeout"?');
    expect(() => hub.stub(Shop, 'hub@north')).toThrow('hub@north/dispatch');
  });
});

describe('handlers', () => {
  test.each([
    [{ concurrency: 1 }, 1],
    [{}, 256],
  ])('with %o, start in order and %i at a time', async (serving, most) => {
    const { opened, open } = gate();
    const { world, shop, ran } = await openShop({ serving, work: ({ n }) => opened.then(() => n) });
    const calls = upTo(300).map((n) => shop.ask({ n }));
    await world.advance(5_000);
    expect(ran).toEqual(upTo(most));
    open();
    expect(await Promise.all(calls)).toEqual(upTo(300));
    expect(ran).toEqual(upTo(300));
  });

  test('a slow one does not hold up the replies of later ones, and runs once however slow', async () => {
    const { opened, open } = gate();
    const { world, shop, ran } = await openShop({ work: ({ n }) => (n === 0 ? opened.then(() => n) : n) });
    const slow = shop.ask({ n: 0 }, { timeout: 600_000 });
    expect(await shop.ask({ n: 1 })).toBe(1);
    await world.advance(120_000);
    open();
    expect(await slow).toBe(0);
    expect(ran).toEqual([0, 1]);
  });
});

describe('serving', () => {
  test('a call waits for its peer to be served, and holds up no other peer', async () => {
    const { world, hub, robot, shop } = await openShop();
    const early = robot.stub(Shop, 'hub@north/late').ask({ n: 1 });
    await world.advance(5_000);
    expect(await shop.ask({ n: 2 })).toBe(4);
    await hub.serve(Shop, 'late', recorder().handlers);
    expect(await early).toBe(2);
  });

  test('a closed server finishes what is running, and the next one gets the rest in order', async () => {
    const { opened, open } = gate();
    const work = ({ n }) => opened.then(() => n);
    const { world, hub, shop, server, ran } = await openShop({ work, serving: { concurrency: 1 } });
    const calls = [1, 2, 3].map((n) => shop.ask({ n }));
    await world.advance(1_000);
    await server.close();
    open();
    calls.push(shop.ask({ n: 4 }));
    await world.advance(5_000);
    const next = recorder();
    await hub.serve(Shop, 'shop', next.handlers);
    expect(await Promise.all(calls)).toEqual([1, 4, 6, 8]);
    expect([ran, next.ran]).toEqual([[1], [2, 3, 4]]);
  });
});
