import { describe, expect, onTestFinished, test } from 'vitest';
import { createWorld } from '../../tools/sim/index.js';
import { eventsOf, gate, outcomeOf, recorder, Shop, upTo } from './site.js';

const POSITION = { replace: 'position' };
const QUEUED = { ...POSITION, until: 'queued' };

/** A van in the south that reports to a hub in the north. */
async function fleet({ van: vanOptions = {}, limits = {}, work = undefined, serving = {} } = {}) {
  const world = createWorld({ seed: 11 });
  onTestFinished(() => world.close());
  const north = await world.mediator({ domain: 'north', limits });
  const south = await world.mediator({ domain: 'south', limits });
  const hub = await world.connect({ id: 'hub@north' });
  const van = await world.connect({ id: 'van@south', ...vanOptions });
  const { ran, handlers } = recorder(work);
  const server = await hub.serve(Shop, 'shop', handlers, serving);
  await world.advance(1_000);
  return { world, north, south, hub, van, ran, handlers, server, shop: van.stub(Shop, 'hub@north/shop') };
}

describe('in the outbox', () => {
  test.each([
    ['without', {}],
    ['with', { state: 'van.db' }],
  ])('of 10,000 positions written offline one crosses, %s a state file', async (_, options) => {
    const { world, south, van, ran, shop } = await fleet({ van: options });
    const expired = eventsOf(van, 'expired');
    await van.moveOut();
    const writes = upTo(10_000).map((n) => shop.tell({ n }, POSITION));
    await world.run(Promise.all(writes.slice(0, -1)));
    await van.moveIn();
    await world.advance(1_000);
    expect({ ran, expired, replaced: van.replaced }).toEqual({ ran: [9_999], expired: [], replaced: 9_999 });
    expect(south.counters().written).toBe(1);
  });

  test('few cross from a van that has yet to notice its dead zone', async () => {
    const { world, south, ran, shop } = await fleet();
    world.partition('van@south');
    for (const n of upTo(1_000)) {
      await shop.tell({ n }, QUEUED);
      await world.advance(10);
    }
    world.heal();
    await world.advance(20_000);
    expect(ran).toEqual([999]);
    expect(south.counters().written).toBeLessThanOrEqual(2);
  });

  test('other calls keep their order, and so does the position that is left', async () => {
    const { world, van, ran, shop } = await fleet();
    await van.moveOut();
    for (const [n, options] of [[1, QUEUED], [2], [3, QUEUED], [4], [5, { ...QUEUED, replace: 'fuel' }], [6]])
      await shop.tell({ n }, options ?? { until: 'queued' });
    await van.moveIn();
    await world.advance(1_000);
    expect(ran).toEqual([2, 3, 4, 5, 6]);
  });

  test('a key is for one address, and a full outbox takes what replaces', async () => {
    const { world, hub, van, ran, handlers, shop } = await fleet({ van: { limits: { outboxTuples: 2 } } });
    await hub.serve(Shop, 'depot', handlers);
    await van.moveOut();
    await shop.tell({ n: 1 }, QUEUED);
    await van.stub(Shop, 'hub@north/depot').tell({ n: 2 }, QUEUED);
    expect(await outcomeOf(shop.tell({ n: 3 }))).toMatchObject({ code: 'resource_exhausted' });
    await shop.tell({ n: 4 }, QUEUED);
    await van.moveIn();
    await world.advance(1_000);
    expect(ran.toSorted()).toEqual([2, 4]);
  });

  test('a later process replaces what the state file holds', async () => {
    const { world, van, ran, shop } = await fleet({ van: { state: 'van.db' } });
    await van.moveOut();
    await shop.tell({ n: 1 }, QUEUED);
    world.partition('van@south');
    world.crash('van@south');
    const again = await world.connect({ id: 'van@south', state: 'van.db', wait: false });
    await again.stub(Shop, 'hub@north/shop').tell({ n: 2 }, QUEUED);
    world.heal();
    await world.advance(20_000);
    expect(ran).toEqual([2]);
  });

  test('a stored position outlives a newer one that dies with the van', async () => {
    const { world, hub, van, ran, shop } = await fleet();
    await hub.moveOut();
    await shop.tell({ n: 1 }, POSITION);
    await van.moveOut();
    await shop.tell({ n: 2 }, QUEUED);
    world.crash('van@south');
    await hub.moveIn();
    await world.advance(5_000);
    expect(ran).toEqual([1]);
  });

  test('a stored position still runs if the newer one is cancelled', async () => {
    const { world, hub, van, ran, shop } = await fleet();
    await hub.moveOut();
    await shop.tell({ n: 1 }, POSITION);
    await van.moveOut();
    expect(await outcomeOf(shop.tell({ n: 2 }, { ...POSITION, timeout: 100 }))).toMatchObject({ mayHaveRun: false });
    await van.moveIn();
    await hub.moveIn();
    await world.advance(5_000);
    expect(ran).toEqual([1]);
  });
});

describe('in a mailbox', () => {
  test('positions and fuel levels for an absent hub take a few rows, also across a restart', async () => {
    const { world, south, hub, van, ran, shop } = await fleet();
    const expired = eventsOf(van, 'expired');
    await hub.moveOut();
    await shop.tell({ n: -1 });
    let north;
    for (const n of upTo(400)) {
      await shop.tell({ n }, { replace: n % 10 === 5 ? 'fuel' : 'position' });
      if (n === 200) north = await world.restart('north');
    }
    await shop.tell({ n: -2 });
    await world.advance(2_000);
    expect(north.counters().backlog).toBeLessThanOrEqual(10);
    await hub.moveIn();
    await world.advance(60_000);
    expect(ran).toEqual([-1, 395, 399, -2]);
    expect(north.counters()).toMatchObject({ backlog: 0, expired: 0 });
    expect(expired).toEqual([]);
    const { written } = south.counters();
    await world.advance(120_000);
    expect(south.counters().written, 'the van has nothing left to send again').toBe(written);
  });

  test('positions cost a quiet van about as much with replace as without, while the hub is away', async () => {
    async function bytesAnHour(options) {
      const { world, hub, van, shop } = await fleet({ van: { keepalive: 60_000 } });
      await hub.moveOut();
      for (const n of upTo(120)) {
        await shop.tell({ n }, options);
        await world.advance(30_000);
      }
      return van.traffic.sent + van.traffic.received;
    }
    expect((await bytesAnHour(POSITION)) / (await bytesAnHour({}))).toBeLessThan(1.2);
  });

  test('a restarted van without a state file replaces what its earlier process stored', async () => {
    const { world, north, hub, ran, shop } = await fleet();
    await hub.moveOut();
    await shop.tell({ n: 1 }, POSITION);
    world.stepClock('van@south', new Date(0));
    const again = await world.restart('van@south');
    await again.stub(Shop, 'hub@north/shop').tell({ n: 2 }, POSITION);
    await hub.moveIn();
    await world.advance(5_000);
    expect(ran).toEqual([2]);
    expect(north.counters().replaced).toBe(1);
  });

  test('a full mailbox takes what replaces', async () => {
    const { world, hub, ran, shop } = await fleet({ limits: { mailboxTuples: 3 } });
    await hub.moveOut();
    for (const n of upTo(3)) await shop.tell({ n }, n === 2 ? POSITION : {});
    for (const n of upTo(20)) await shop.tell({ n: 10 + n }, POSITION);
    await hub.moveIn();
    await world.advance(5_000);
    expect(ran).toEqual([0, 1, 29]);
  });

  test('a ship whose link is down sends one position when it is back', async () => {
    const { world, south, ran, shop } = await fleet();
    world.isolate('south');
    await world.advance(10_000);
    for (const n of upTo(200)) await shop.tell({ n }, POSITION);
    world.heal();
    await world.advance(10_000);
    expect(ran).toEqual([199]);
    expect(south.counters().forwarded).toBeLessThanOrEqual(4);
  });

  test('a position that was cut off does not undo a newer one of another priority', async () => {
    const { world, van, north, ran, shop } = await fleet();
    world.isolate('south');
    await world.advance(10_000);
    await shop.tell({ n: 1 }, POSITION);
    await van.moveIn(north.address);
    await shop.tell({ n: 2 }, { ...POSITION, priority: 'urgent', until: 'consumed' });
    world.heal();
    await world.advance(20_000);
    expect(ran.at(-1)).toBe(2);
  });

  test('beyond replaceKeys a tuple waits like any other', async () => {
    const { world, hub, van } = await fleet({ limits: { replaceKeys: 1 } });
    const heard = [];
    await hub.subscribe('n >= 0', ({ attributes }) => void heard.push(attributes.n));
    await hub.moveOut();
    for (const n of upTo(4)) await van.publish({ n }, { replace: n % 2 === 0 ? 'a' : 'b' });
    await hub.moveIn();
    await world.advance(5_000);
    expect(heard).toEqual([1, 2, 3]);
  });
});

describe('at the receiver', () => {
  test('a slow handler goes on undisturbed, and then gets the newest', async () => {
    const { opened, open } = gate();
    const signals = [];
    const work = (_, { signal }) => (signals.push(signal), opened);
    const { world, north, ran, shop } = await fleet({ work, serving: { concurrency: 1 } });
    const writes = [];
    for (const n of upTo(50)) {
      writes.push(shop.tell({ n }, { ...POSITION, until: 'consumed' }));
      await world.advance(20);
    }
    await world.advance(5_000);
    open();
    await world.run(Promise.all(writes));
    expect(ran).toEqual([0, 49]);
    expect(signals.map(({ aborted }) => aborted)).toEqual([false, false]);
    expect(north.counters()).toMatchObject({ expired: 0, refused: 0 });
  });

  test.each(['hub@north', 'space:north'])('%s keeps only the newest plain tuple for a take', async (to) => {
    const { world, hub, van } = await fleet();
    await hub.space.read({ to });
    for (const n of upTo(5)) await van.space.write({ to, params: { n } }, POSITION);
    await world.advance(1_000);
    expect((await hub.space.take({ to })).params).toEqual({ n: 4 });
    expect(await hub.space.take({ to })).toBeUndefined();
  });

  test('a shared space replaces across its restart, and a claimed tuple once it is put back', async () => {
    const { world, hub, van } = await fleet();
    const to = 'space:north';
    const write = (n) => van.space.write({ to, params: { n } }, { ...POSITION, until: 'consumed' });
    await write(1);
    await world.restart('north');
    await write(2);
    const claim = await hub.space.claim({ to }, { timeout: 20_000 });
    await write(3);
    await claim.release();
    expect([claim.tuple.params, (await hub.space.take({ to })).params]).toEqual([{ n: 2 }, { n: 3 }]);
    expect(await hub.space.take({ to })).toBeUndefined();
  });
});

describe('events', () => {
  test.each(['publisher', 'subscriber'])('only the newest reaches a subscriber after the %s was away', async (away) => {
    const { world, hub, van } = await fleet();
    const heard = [];
    await hub.subscribe('n >= 0', ({ attributes }) => void heard.push(attributes.n));
    const absent = away === 'publisher' ? van : hub;
    await absent.moveOut();
    const until = away === 'publisher' ? 'queued' : 'stored';
    for (const n of upTo(100)) await van.publish({ n }, n === 50 ? { until } : { ...POSITION, until });
    if (away === 'subscriber') await world.restart('north');
    await van.publish({ n: 100 }, { ...POSITION, until });
    await absent.moveIn();
    await world.advance(20_000);
    expect(heard).toEqual([50, 100]);
  });

  test('a notification that waits for its listeners resolves when it is replaced', async () => {
    const { world, van, server } = await fleet();
    const { ran, handlers } = recorder();
    await van.listen(Shop, 'hub@north/shop', handlers);
    await van.moveOut();
    const first = server.clients.announce({ n: 1 }, { ...POSITION, until: 'consumed' });
    await world.advance(2_000);
    const second = server.clients.announce({ n: 2 }, { ...POSITION, until: 'consumed' });
    await first;
    await van.moveIn();
    await second;
    expect(ran).toEqual([2]);
  });
});

test('replace is refused on a request, and must be a text', async () => {
  const { shop } = await fleet();
  expect((await outcomeOf(shop.ask({ n: 1 }, POSITION))).message).toMatch(/waits for an answer.*make it oneway/);
  for (const replace of ['', true, 'x'.repeat(257)])
    expect((await outcomeOf(shop.tell({ n: 1 }, { replace }))).message).toMatch(/^replace is .*like 'position'/s);
});
