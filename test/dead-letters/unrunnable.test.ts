import { describe, expect, test } from 'vitest';
import { defineInterface, wire } from '../../device/index.js';
import { eventsOf, gate, outcomeOf, OutOfStock, recorder, Shop, upTo } from '../device/site.js';
import { fleetOf, NEVER } from './supervised.js';

const fail = () => {
  throw new Error('The shelf is jammed.');
};

async function shopWith(work) {
  const scene = await fleetOf();
  const hub = await scene.connect('hub@north');
  const { ran, handlers } = recorder(work);
  await scene.run(hub.serve(Shop, 'shop', handlers));
  return { ...scene, hub, ran };
}

describe('a one-way call whose handler throws', () => {
  test('is kept with its values, and the calls around it are not', async () => {
    const { run, shop, letters, ran } = await shopWith(({ n }) => n === 1 && fail());
    await run(Promise.all(upTo(3).map((n) => shop.tell({ n }, { until: 'consumed' }))));
    expect(await letters()).toMatchObject([
      { n: 1, cause: 'handler_threw', reason: 'The shelf is jammed.', progress: 'started' },
    ]);
    expect(ran).toEqual([0, 1, 2]);
  });

  test('is kept though its lease has ended meanwhile, and its mediator has let go of its bytes', async () => {
    const { opened, open } = gate();
    const { run, advance, shop, letters } = await shopWith(() => opened.then(fail));
    await run(shop.tell({ n: 1 }, { lease: 2_000 }));
    await advance(10_000);
    open();
    await advance(1_000);
    expect(await letters()).toMatchObject([{ n: 1, cause: 'handler_threw' }]);
  });

  test('is kept once if it throws out of reach, and its receiver comes back elsewhere', async () => {
    const { opened, open } = gate();
    const { fleet, run, advance, hub, shop, letters, ran } = await shopWith(() => opened.then(fail));
    await run(shop.tell({ n: 1 }));
    await hub.moveOut();
    open();
    await advance(1_000);
    await run(hub.moveIn(fleet.addressOf('south')));
    await advance(10_000);
    expect([await letters(), ran]).toMatchObject([[{ n: 1, cause: 'handler_threw' }], [1]]);
  });

  test.each([0, 1, 2, 3, 4, 5, 6, 8, 12])('is kept if its mediator loses power %i ms later', async (afterMs) => {
    const { fleet, start, advance, shop, letters, ran } = await shopWith(() => {
      fleet.timeline.after(afterMs, () => fleet.cutPower('north'));
      fail();
    });
    void shop.tell({ n: 1 });
    await advance(500);
    await start('north');
    await advance(30_000);
    expect([await letters(), ran]).toMatchObject([[{ n: 1, cause: 'handler_threw' }], [1]]);
  });

  test('is kept by a device that closes straight afterwards', async () => {
    const { opened, open } = gate();
    const { run, advance, hub, shop, letters, mediators } = await shopWith(() => opened.then(fail));
    await run(shop.tell({ n: 1 }));
    open();
    await run(hub.close());
    expect(await letters()).toMatchObject([{ n: 1, cause: 'handler_threw' }]);
    await advance(1_000);
    expect(mediators.north.counters().backlog).toBe(0);
  });

  test('is not kept if its sender had cancelled it', async () => {
    const { advance, shop, letters, ran } = await shopWith(
      (_, { signal }) => new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason))),
    );
    const giveUp = new AbortController();
    void outcomeOf(shop.tell({ n: 1 }, { until: 'consumed', signal: giveUp.signal }));
    await advance(500);
    giveUp.abort();
    await advance(5_000);
    expect([await letters(), ran]).toEqual([[], [1]]);
  });
});

test('a call that its receiver lacks is kept, and its sender is told', async () => {
  const { run, robot, letters } = await shopWith(undefined);
  const Other = defineInterface('other.Shop', { tell: { kind: 'oneway', in: { n: wire.long } } });
  const told = await run(outcomeOf(robot.stub(Other, 'hub@north/shop').tell({ n: 1 }, { until: 'consumed' })));
  expect(told).toMatchObject({ code: 'unimplemented', mayHaveRun: false });
  expect(await letters()).toMatchObject([{ n: 1, cause: 'no_such_method', progress: 'unknown' }]);
});

test('a call whose values its receiver cannot decode is kept', async () => {
  const { run, connect, shop, letters } = await fleetOf();
  const Newer = defineInterface('shop.Shop', { tell: { kind: 'oneway', in: { n: wire.string } } });
  await run((await connect('hub@north')).serve(Newer, 'shop', { tell() {} }));
  expect((await run(outcomeOf(shop.tell({ n: 1 }, { until: 'consumed' })))).code).toBe('invalid_argument');
  expect(await letters()).toMatchObject([{ n: 1, cause: 'undecodable', progress: 'unknown' }]);
});

test('a request that fails is kept only if it was meant to outlive its caller, and has', async () => {
  const { run, advance, connect, shop, letters } = await fleetOf();
  const late = { timeout: 500, lease: 60_000 };
  await run(Promise.all([1, 2].map((n) => outcomeOf(shop.ask({ n }, late)))));
  const { handlers } = recorder(({ n }) => (n === 2 ? Promise.reject(new OutOfStock({ sku: 'bolt' })) : fail()));
  await run((await connect('hub@north')).serve(Shop, 'shop', handlers));
  expect((await run(outcomeOf(shop.ask({ n: 3 }, late)))).code).toBe('unknown');
  await advance(1_000);
  expect(await letters()).toMatchObject([{ n: 1, cause: 'handler_threw' }]);
});

test.each(['hub@north', 'space:north'])('a tuple for %s whose subscriber throws is kept', async (to) => {
  const { run, advance, connect, robot, letters } = await fleetOf();
  await run((await connect('hub@north')).space.subscribe({ to }, ({ params }) => params.n === 2 && fail()));
  for (const n of [1, 2]) await run(robot.space.write({ to, params: { n } }));
  await advance(1_000);
  expect(await letters()).toMatchObject([{ n: 2, cause: 'handler_threw', reason: 'The shelf is jammed.' }]);
});

describe("a call that expires in its sender's state file", () => {
  const offline = async ({ connect, fleet }) => {
    fleet.topology.cut('van@south', 'south');
    return connect('van@south', { state: 'van.db', wait: false });
  };
  const queue = (van, n, options = {}) =>
    van.stub(Shop, 'hub@north/shop').tell({ n }, { until: 'queued', lease: 5_000, ...options });

  test('is reported when the device is next connected, once, whichever process it expired in', async () => {
    const scene = await fleetOf();
    const { fleet, run, advance, connect, letters, mediators } = scene;
    const first = await offline(scene);
    await run(Promise.all([queue(first, 1), queue(first, 2, { lease: 20_000 })]));
    await advance(10_000);
    fleet.crash('van@south');
    await advance(20_000);
    fleet.topology.heal();
    await connect('van@south', { state: 'van.db' });
    await advance(1_000);
    expect(await letters()).toMatchObject([
      { n: 1, cause: 'expired_at_sender', progress: 'unknown' },
      { n: 2, cause: 'expired_at_sender' },
    ]);

    fleet.wipe('south');
    await scene.start('south');
    fleet.crash('van@south');
    await connect('van@south', { state: 'van.db' });
    await advance(1_000);
    expect(mediators.south.heldLetters.size).toBe(0);
  });

  test('is not reported if its writer was still waiting, or it was replaced', async () => {
    const scene = await fleetOf();
    const van = await offline(scene);
    const waiting = outcomeOf(queue(van, 1, { until: 'stored' }));
    for (const n of [2, 3]) await scene.run(queue(van, n, { replace: 'level' }));
    await scene.advance(10_000);
    scene.fleet.topology.heal();
    await scene.advance(30_000);
    expect([(await waiting).code, await scene.letters()]).toMatchObject(['deadline_exceeded', [{ n: 3 }]]);
  });

  test('is not reported if it ran, and only the receipt was lost', async () => {
    const { fleet, run, advance, connect, letters, ran } = await shopWith(undefined);
    const van = await connect('van@north', { state: 'van.db' });
    const expired = eventsOf(van, 'expired');
    fleet.topology.block('north', 'van@north');
    await run(queue(van, 1));
    await advance(10_000);
    fleet.topology.heal();
    await advance(30_000);
    expect([ran, expired.length, await letters()]).toEqual([[1], 1, []]);
  });

  test('is reported without its values if it is far too large for the mediator, and the connection lasts', async () => {
    const scene = await fleetOf({ limits: { tupleBytes: 1_000 } });
    const van = await offline(scene);
    const params = { load: new Uint8Array(10 * 2 ** 20) };
    await scene.run(van.space.write({ to: 'hub@north', params }, { until: 'queued', lease: 5_000 }));
    await scene.advance(10_000);
    scene.fleet.topology.heal();
    await scene.advance(30_000);
    const { items } = await scene.run(scene.mediators.south.deadLetters.list());
    expect([van.status.state, items]).toMatchObject(['connected', [{ cause: 'expired_at_sender', bytes: 0 }]]);
  });

  test('is reported too if a mediator refuses it after its write has resolved', async () => {
    const scene = await fleetOf({ limits: { leaseMs: 60_000 } });
    await scene.run(queue(await offline(scene), 1, { lease: 3_600_000 }));
    scene.fleet.topology.heal();
    await scene.advance(30_000);
    expect(await scene.letters()).toMatchObject([{ n: 1, cause: 'refused', reason: expect.stringMatching(/lease/) }]);
  });
});

describe('a tuple that is taken from a shared space', () => {
  const jobs = { to: 'space:north' };

  async function takeUnconfirmed(options = {}, lease = undefined) {
    const scene = await fleetOf();
    await scene.run(scene.robot.space.write({ ...jobs, params: { n: 1 } }, { lease }));
    const worker = await scene.connect('worker@north', options);
    await scene.run(worker.space.take(jobs).then(() => scene.fleet.topology.cut('worker@north', 'north')));
    await scene.advance(100);
    return scene;
  }

  test('is kept if its taker dies before confirming', async () => {
    const { fleet, advance, connect, letters } = await takeUnconfirmed();
    fleet.crash('worker@north');
    fleet.topology.heal();
    await connect('worker@north');
    await advance(31_000);
    expect(await letters()).toMatchObject([{ n: 1, cause: 'taker_died', progress: 'started' }]);
  });

  test('is kept at the end of its lease if its taker never comes back', async () => {
    const { advance, letters } = await takeUnconfirmed({}, 120_000);
    await advance(100_000);
    expect(await letters()).toEqual([]);
    await advance(30_000);
    expect(await letters()).toMatchObject([{ n: 1, cause: 'taker_died' }]);
  });

  test("is not kept if the taker's next process confirms from its state file, even past a short lease", async () => {
    const { fleet, advance, connect, letters } = await takeUnconfirmed({ state: 'worker.db' }, 2_000);
    fleet.crash('worker@north');
    fleet.topology.heal();
    await advance(5_000);
    await connect('worker@north', { state: 'worker.db' });
    await advance(120_000);
    expect(await letters()).toEqual([]);
  });
});

describe('lost events', () => {
  test('are counted for each subscriber, and the counts survive a crash', async () => {
    const { fleet, start, run, advance, connect, robot, lostEvents } = await fleetOf({ limits: { mailboxTuples: 3 } });
    for (const [id, filter] of [
      ['all@north', 'n >= 0'],
      ['few@north', 'n >= 4'],
    ]) {
      const subscriber = await connect(id);
      await run(subscriber.subscribe(filter, () => {}, { name: 'readings' }));
      await run(subscriber.close());
    }
    for (const n of upTo(5)) await run(robot.publish({ n }, { lease: 5_000 }));
    await advance(10_000);
    fleet.crash('north');
    await start('north');
    expect(lostEvents().toSorted((a, b) => a.subscriber.localeCompare(b.subscriber))).toMatchObject([
      { subscriber: 'all@north', expired: 3, dropped: 2 },
      { subscriber: 'few@north', expired: 1, dropped: 0 },
    ]);
  });

  test('are counted when they expire behind a handler that is stuck, as at a forwarder whose target is down', async () => {
    const { run, advance, connect, robot, lostEvents } = await fleetOf();
    await run((await connect('route@north')).subscribe('n >= 0', () => NEVER, { name: 'forward', concurrency: 1 }));
    for (const n of upTo(4)) await run(robot.publish({ n }, { lease: 5_000 }));
    await advance(10_000);
    expect(lostEvents()).toMatchObject([{ subscriber: 'route@north', expired: 3, dropped: 0 }]);
  });
});
