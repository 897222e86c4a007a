import { describe, expect, onTestFinished, test } from 'vitest';
import { defineInterface, EsperantoError, wire } from '../../device/index.js';
import { createWorld } from '../../tools/sim/index.js';
import { eventsOf, Files, openShop, outcomeOf, recorder, Shop, site, upTo } from './site.js';

const [HOUR, DAY] = [3_600_000, 86_400_000];

/** A robot at north, and a mediator at south with stricter limits. The hub serves nothing yet. */
async function besideStrict(limits, robotOptions = {}) {
  const world = createWorld({ seed: 3 });
  onTestFinished(() => world.close());
  await world.mediator('north');
  const south = await world.mediator({ domain: 'south', limits });
  const hub = await world.connect({ id: 'hub@north' });
  const robot = await world.connect({ id: 'robot@north', ...robotOptions });
  return { world, south, hub, robot, shop: robot.stub(Shop, 'hub@north/shop'), ...recorder() };
}

describe('a move to a stricter mediator', () => {
  test('loses none of the calls that were stored, though their copies were given up for room', async () => {
    const scene = await besideStrict({ leaseMs: HOUR }, { limits: { outboxTuples: 8 } });
    const { world, south, hub, robot, shop, ran, handlers } = scene;
    const asked = outcomeOf(shop.ask({ n: 0 }, { timeout: 2 * HOUR }));
    for (const n of upTo(9)) await shop.tell({ n: n + 1 });
    await robot.moveIn(south.address);
    await world.advance(5_000);
    await hub.serve(Shop, 'shop', handlers);
    expect([await asked, ran]).toEqual([0, upTo(10)]);
  });

  test('does not send an empty copy in place of one that waits behind a cancelled call', async () => {
    const scene = await besideStrict({ tupleBytes: 100 }, { limits: { outboxTuples: 8 } });
    const { world, south, hub, robot } = scene;
    const cancel = new AbortController();
    const write = (n, options = {}) => robot.space.write({ to: 'hub@north', params: { n } }, options);
    outcomeOf(write(0, { until: 'consumed', signal: cancel.signal, lease: 20 * DAY }));
    for (const n of upTo(9)) await write(n + 1);
    await robot.moveIn(south.address);
    cancel.abort();
    await world.advance(5_000);
    const taken = [];
    for (const _ of upTo(9)) taken.push((await hub.space.take({ to: 'hub@north' }, { timeout: 5_000 }))?.params.n);
    expect(taken).toEqual(upTo(10).slice(1));
  });

  test('keeps a stored call that is too large there, and refuses only a new one', async () => {
    const { world, south, hub, robot } = await besideStrict({ tupleBytes: 100 });
    const resize = () => robot.stub(Files, 'hub@north/files').resize({ data: new Uint8Array(500), size: 1 });
    const stored = outcomeOf(resize());
    await world.advance(1_000);
    await robot.moveIn(south.address);
    expect(await outcomeOf(resize())).toMatchObject({ code: 'resource_exhausted', mayHaveRun: false });
    await hub.serve(Files, 'files', { resize: ({ size }) => new Uint8Array(size) });
    expect(await stored).toHaveLength(1);
  });

  test('lets a server answer a call whose timeout is over its limit', async () => {
    const { south, hub, shop, handlers } = await besideStrict({ leaseMs: HOUR });
    await hub.moveIn(south.address);
    await hub.serve(Shop, 'shop', handlers);
    expect(await shop.ask({ n: 4 }, { timeout: 2 * HOUR })).toBe(8);
  });

  test('takes what was queued with the default lease, and shortens the default from then on', async () => {
    const { world, south, hub, robot, shop, ran, handlers } = await besideStrict({ leaseMs: 60_000 });
    await robot.moveOut();
    const queued = outcomeOf(shop.tell({ n: 1 }));
    await robot.moveIn(south.address);
    await queued;
    const expired = eventsOf(robot, 'expired');
    await shop.tell({ n: 2 });
    expect(await outcomeOf(shop.tell({ n: 3 }, { lease: 7 * DAY }))).toMatchObject({ code: 'resource_exhausted' });
    await world.advance(61_000);
    await hub.serve(Shop, 'shop', handlers);
    await world.advance(1_000);
    expect([ran, expired.map(({ error }) => error.code)]).toEqual([[1], ['deadline_exceeded']]);
  });
});

describe('a one-way call that its receiver cannot run', () => {
  const Newer = defineInterface('shop.Shop', {
    restock: { kind: 'oneway', in: {} },
    tell: { kind: 'oneway', in: { n: wire.string } },
  });
  const causes = [
    ['unimplemented', (shop, options) => shop.restock({}, options)],
    ['invalid_argument', (shop, options) => shop.tell({ n: 'seven' }, options)],
  ] as const;

  test.each(causes)('rejects with %s, and holds up no later call', async (code, call) => {
    const { hub, robot, shop, ran } = await openShop();
    const failures = eventsOf(hub, 'handlerError');
    const error = await outcomeOf(call(robot.stub(Newer, 'hub@north/shop'), { until: 'consumed' }));
    await shop.tell({ n: 1 }, { until: 'consumed' });
    expect([error, ran, failures]).toMatchObject([{ code, mayHaveRun: false }, [1], [{ error: { code } }]]);
  });

  test.each(causes)('is reported once as expired with %s if it had resolved, and its key fails', async (code, call) => {
    const { world, hub, robot } = await site();
    const expired = eventsOf(robot, 'expired');
    eventsOf(hub, 'handlerError');
    await call(robot.stub(Newer, 'hub@north/shop'), { key: 'a' });
    await robot.moveOut();
    await hub.serve(Shop, 'shop', recorder().handlers);
    await world.advance(5_000);
    await robot.moveIn();
    await world.advance(60_000);
    expect([expired, robot.calls()]).toMatchObject([[{ key: 'a', error: { code } }], [{ state: 'failed' }]]);
  });

  test('is named as failed when it went to a group, beside the members that ran it', async () => {
    const { world, hub, robot } = await openShop({ serving: { groups: ['shops'] } });
    eventsOf(hub, 'handlerError');
    const restock = () => outcomeOf(robot.stub(Newer, 'group:shops').restock({}, { until: 'consumed' }));
    const failed = [{ device: 'hub@north', code: 'unimplemented' }];
    expect(await restock()).toMatchObject({ done: [], failed });
    const modern = await world.connect({ id: 'modern@east' });
    await modern.serve(Newer, 'shop', { restock() {}, tell() {} }, { groups: ['shops'] });
    expect(await restock()).toMatchObject({ done: ['modern@east'], failed });
  });

  test("rejects with an interceptor's refusal, as a plain tuple does", async () => {
    const { world, robot } = await site();
    const incoming = () => {
      throw new EsperantoError('permission_denied', 'Closed today.');
    };
    const depot = await world.connect({ id: 'depot@north', interceptors: [{ incoming }] });
    eventsOf(depot, 'handlerError');
    await depot.serve(Shop, 'shop', recorder().handlers);
    await depot.space.subscribe({ to: depot.id }, () => {});
    const refusal = { code: 'permission_denied', message: 'Closed today.' };
    const until = 'consumed';
    expect(await outcomeOf(robot.stub(Shop, 'depot@north/shop').tell({ n: 1 }, { until }))).toMatchObject(refusal);
    expect(await outcomeOf(robot.space.write({ to: depot.id }, { until }))).toMatchObject(refusal);
  });

  test('does not strand the stored calls behind it when its receiver restarts', async () => {
    const { world, hub, robot, shop } = await site();
    eventsOf(hub, 'handlerError');
    await robot.stub(Newer, 'hub@north/shop').restock({});
    await shop.tell({ n: 1 });
    await robot.close();
    await hub.serve(Shop, 'shop', recorder(() => new Promise(() => {})).handlers);
    await world.advance(1_000);
    const { ran, handlers } = recorder();
    await (await world.restart('hub@north')).serve(Shop, 'shop', handlers);
    await world.advance(5_000);
    expect(ran).toEqual([1]);
  });

  test('still resolves if its handler ran and threw', async () => {
    const work = () => Promise.reject(new EsperantoError('unimplemented', 'Not yet.'));
    const { hub, robot, shop } = await openShop({ work, serving: { groups: ['shops'] } });
    const failures = eventsOf(hub, 'handlerError');
    await shop.tell({ n: 1 }, { until: 'consumed' });
    await robot.stub(Shop, 'group:shops').tell({ n: 2 }, { until: 'consumed' });
    expect(failures).toHaveLength(2);
  });
});
