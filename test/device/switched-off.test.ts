import { describe, expect, test } from 'vitest';
import { defineInterface, wire } from '../../device/index.js';
import { eventsOf, gate, openShop, outcomeOf, recorder, Shop, site, smallSite, upTo } from './site.js';

const [HOUR, DAY] = [3_600_000, 86_400_000];
const VAN = 'van@south';
const shopOf = (device) => device.stub(Shop, 'hub@north/shop');

async function withVan(shopOptions = {}) {
  const scene = await openShop(shopOptions);
  return { ...scene, van: await scene.world.connect({ id: VAN, state: 'van.db', wait: false }) };
}

/** Cuts the power, and boots with the wall clock changed. */
function reboot(world, name: string, step: number | Date = 0) {
  world.powerCut(name);
  world.stepClock(name, step);
  return world.restart(name);
}

describe('a state file that is put back from an older copy', () => {
  test.each(['online', 'offline'])('swallows no call made %s, and gives none an old answer', async (where) => {
    const { world, van, ran } = await withVan();
    await van.moveOut();
    await shopOf(van).tell({ n: 0 }, { until: 'queued' });
    const copy = world.snapshot(VAN);
    await van.moveIn();
    await Promise.all(upTo(100).map((n) => shopOf(van).ask({ n: n + 1 })));

    world.restore(VAN, copy);
    if (where === 'offline') world.partition(VAN);
    const again = await world.restart(VAN);
    const answers = upTo(120).map((n) => outcomeOf(shopOf(again).ask({ n: n + 101 })));
    await world.advance(1_000);
    world.heal();
    expect(await Promise.all(answers)).toEqual(upTo(120).map((n) => 2 * (n + 101)));
    expect(ran).toEqual(upTo(221));
  });

  test('marks the calls and events that were started after the copy was taken, and no others', async () => {
    const { world, north, hub, robot, shop } = await smallSite({ state: 'state.db' });
    const starts = [];
    const register = async (device, work) => {
      const note = (what) => (_, call) => (starts.push([what, call.redelivered]), work());
      await device.serve(
        Shop,
        'shop',
        { tell: (args, call) => note(args.n)(args, call), ask() {} },
        { concurrency: 1 },
      );
      await device.subscribe('true', note('event'), { name: 'all' });
    };
    await register(hub, () => gate().opened);
    await world.advance(1_000);
    const copy = world.snapshot(hub.id);
    await Promise.all([shop.tell({ n: 1 }), shop.tell({ n: 2 }), robot.publish({})]);
    await world.advance(1_000);

    world.restore(hub.id, copy);
    await world.restart(north.domain);
    starts.length = 0;
    await register(await world.restart('hub@north'), () => {});
    await world.advance(20_000);
    expect(Object.fromEntries(starts)).toEqual({ 1: true, 2: false, event: true });
  });
});

test("a full mailbox takes the call of an earlier process that a later one's calls wait for", async () => {
  const { world, hub } = await site();
  const west = await world.mediator({ domain: 'west', limits: { mailboxTuples: 2 } });
  await hub.moveIn(west.address);
  world.isolate('south');
  const van = await world.connect({ id: VAN, state: 'van.db', limits: { outboxTuples: 1 } });
  await shopOf(van).tell({ n: 0 });
  // This takes the room of the sender's own copy.
  await van.space.write({ to: 'ghost@south' });
  await van.close();
  const again = await world.connect({
    id: VAN,
    state: 'van.db',
    limits: { outboxTuples: 1 },
    mediators: [west.address],
  });
  for (const n of [1, 2]) await shopOf(again).tell({ n });
  world.heal();
  await world.advance(15_000);
  const { ran, handlers } = recorder();
  await hub.serve(Shop, 'shop', handlers);
  await world.advance(5_000);
  expect(ran).toEqual([0, 1, 2]);
});

test('a store that is restored from a backup marks what it offers again', async () => {
  const { world, hub, shop } = await site({ robotHome: 'north' });
  await shop.tell({ n: 1 });
  await hub.space.write({ to: 'space:north', params: { n: 2 } });
  const backup = world.snapshot('north');
  const starts = [];
  const work = async (device) => {
    await device.serve(Shop, 'shop', recorder(({ n }, call) => starts.push([n, call.redelivered])).handlers);
    await device.space.subscribe({ to: 'space:north' }, ({ params }, call) =>
      starts.push([params.n, call.redelivered]),
    );
    await world.advance(5_000);
  };
  await work(hub);
  await hub.close();
  world.wipe('south');
  world.wipe('east');
  world.restore('north', backup);
  await world.restart('north');
  await world.advance(20_000);
  await work(await world.restart('hub@north'));
  await shop.tell({ n: 3 }, { until: 'consumed' });
  expect(starts.map(String).sort()).toEqual(['1,false', '1,true', '2,false', '2,true', '3,false']);
});

describe('a group member and listener', () => {
  async function enrol(device) {
    const { ran, handlers } = recorder();
    const server = await device.serve(Shop, 'shop', handlers, { groups: ['vans'] });
    const listener = await device.listen(Shop, 'hub@north/shop', handlers, { where: 'n > 0' });
    return { ran, server, listener };
  }
  const callAll = async ({ hub, server }) => {
    await hub.stub(Shop, 'group:vans').tell({ n: 1 });
    await server.clients.announce({ n: 2 });
    await hub.space.write({ to: 'group:vans', params: { n: 3 } });
  };

  test.each(['crash', 'powerCut', 'close'])('with a state file gets what was sent after its %s', async (end) => {
    const scene = await withVan();
    const { world, van } = scene;
    await enrol(van);
    await world.advance(1_000);
    await (end === 'close' ? van.close() : world[end](VAN));
    await callAll(scene);
    const again = await world.restart(VAN);
    const dropped = eventsOf(again, 'dropped');
    await world.advance(5_000);
    const { ran } = await enrol(again);
    const tuple = await again.space.take({ to: 'group:vans' }, { timeout: 1_000 });
    expect([ran, tuple?.params.n, dropped]).toEqual([[1, 2], 3, []]);
  });

  test('is none after its own close()', async () => {
    const scene = await withVan();
    const { server, listener } = await enrol(scene.van);
    await scene.world.advance(1_000);
    await Promise.all([server.close(), listener.close()]);
    await callAll(scene);
    const { ran } = await enrol(await scene.world.restart(VAN));
    await scene.world.advance(5_000);
    expect(ran).toEqual([]);
  });

  test.each([
    [6, [1, 2]],
    [8, []],
  ])('that is unclaimed for %d days then gets %o', async (days, expected) => {
    const scene = await withVan();
    const { world, van } = scene;
    await enrol(van);
    await world.advance(1_000);
    await van.close();
    await world.advance(1_000);
    for (const domain of ['north', 'south', 'east']) await reboot(world, domain, days * DAY);
    await world.advance(20_000);
    await callAll(scene);
    const { ran } = await enrol(await world.restart(VAN));
    await world.advance(5_000);
    expect(ran).toEqual(expected);
  });

  test('that a changed program never claims holds up no other event, and what is dropped of it is counted', async () => {
    const { world, hub, server } = await openShop();
    const start = () => world.connect({ id: VAN, state: 'van.db', limits: { inboxTuples: 100 } });
    const van = await start();
    await enrol(van);
    await van.close();
    const changed = await start();
    const [dropped, heard] = [eventsOf(changed, 'dropped'), []];
    await changed.subscribe('true', ({ attributes }) => heard.push(attributes));
    await server.clients.announce({ n: 1 });
    await world.advance(61_000);
    await Promise.all(upTo(4_299).map(() => server.clients.announce({ n: 1 })));
    await hub.publish({ alarm: true }, { until: 'consumed', timeout: 1_000 });
    expect([heard, dropped.reduce((sum, { count }) => sum + count, 0)]).toEqual([[{ alarm: true }], 4_250]);
  });

  test('without a state file hears in its next process what was discarded, and the mediator counts it', async () => {
    const scene = await openShop();
    const { world, south, robot } = scene;
    await enrol(robot);
    world.powerCut(robot.id);
    await callAll(scene);
    const dropped = eventsOf(await world.restart('robot@south'), 'dropped');
    await world.advance(5_000);
    expect([dropped, south.counters().dropped]).toEqual([[{ reason: 'restarted', count: 3 }], 3]);
  });
});

describe('a lease', () => {
  test.each([
    [6.9, [1]],
    [7.1, []],
  ])('is 7 days unless given: after %d days switched off, %o runs', async (days, expected) => {
    const { world, van, ran } = await withVan();
    await van.moveOut();
    await shopOf(van).tell({ n: 1 }, { until: 'queued' });
    await reboot(world, VAN, days * DAY);
    await world.advance(5_000);
    expect(ran).toEqual(expected);
  });

  test("is the method's own, unless the call gives another", async () => {
    const { world, hub, robot } = await site();
    const Brief = defineInterface('shop.Shop', { tell: { kind: 'oneway', in: { n: wire.long }, leaseMs: 30_000 } });
    const shop = robot.stub(Brief, 'hub@north/shop');
    await shop.tell({ n: 1 });
    await shop.tell({ n: 2 }, { lease: 60_000 });
    await world.advance(31_000);
    const { ran, handlers } = recorder();
    await hub.serve(Shop, 'shop', handlers);
    await world.advance(1_000);
    expect(ran).toEqual([2]);
  });

  test('that is shorter than the timeout is named when the call times out', async () => {
    const { shop } = await site();
    const { message } = await outcomeOf(shop.ask({ n: 1 }, { lease: 2_000 }));
    expect(message).toContain('timed out after 30s, and is not known to have started within its lease of 2s');
  });

  test('of a rare caller costs its receiver one stream, not one for each call', async () => {
    const ids = [];
    const { world, shop } = await openShop({ work: (_, call) => ids.push(call.id) });
    for (const n of upTo(3)) await shop.tell({ n }).then(() => world.advance(130_000));
    expect(ids.map((id) => id.replace(ids[0].split('.')[0], ''))).toEqual(['.1', '.2', '.3']);
  });
});

describe.each([
  ['in 1970', -60 * 365 * DAY],
  ['a year early', -365 * DAY],
])('one boot %s', (_, byMs) => {
  test('costs a device no key and no queued call, whether from before or during that boot', async () => {
    const { world, van, ran } = await withVan();
    await shopOf(van).ask({ n: 1 }, { key: 'a' });
    world.partition(VAN);
    await shopOf(van).tell({ n: 2 }, { until: 'queued' });
    await shopOf(await reboot(world, VAN, byMs)).tell({ n: 3 }, { until: 'queued', lease: HOUR });
    const again = await reboot(world, VAN, 10 * DAY - byMs);
    world.heal();
    await shopOf(again).ask({ n: 1 }, { key: 'a' });
    await world.advance(5_000);
    expect(ran).toEqual([1, 2, 3]);
  });

  test('costs a mediator no stored call, and its next time off counts again', async () => {
    const { world, hub, robot, shop } = await site();
    await shop.tell({ n: 1 });
    await shop.tell({ n: 2 }, { lease: HOUR });
    await robot.close();
    for (const step of [byMs, -byMs, 2 * HOUR]) await reboot(world, 'north', step).then(() => world.advance(2_000));
    const { ran, handlers } = recorder();
    await hub.serve(Shop, 'shop', handlers);
    await world.advance(20_000);
    expect(ran).toEqual([1]);
  });
});
