import { expect, onTestFinished, test } from 'vitest';
import { createWorld } from '../../tools/sim/index.js';
import { seededRandom } from '../../tools/sim/seeded-random.js';
import { eventsOf, gate, openShop, outcomeOf, recorder, Shop, site, upTo } from '../device/site.js';

test.each(['receiver', 'sender'])(
  'the backlog of an offline %s starts in order, however long handlers take',
  async (who) => {
    const random = seededRandom(1, 'work');
    const working = [];
    const work = () => new Promise((resolve) => working.push(resolve));
    const { world, hub, robot, shop, ran } = await openShop({
      work,
      serving: { concurrency: 8 },
      access: { jitter: 20, loss: 0.05 },
    });
    const absent = who === 'sender' ? robot : hub;
    await absent.moveOut();
    await Promise.all(upTo(100).map((n) => shop.tell({ n }, { until: who === 'sender' ? 'queued' : 'stored' })));
    await absent.moveIn();
    for (let step = 0; step < 500; step++) {
      await world.advance(20);
      working.splice(Math.floor(random.fraction() * working.length), 1)[0]?.();
    }
    expect(ran).toEqual(upTo(100));
  },
);

test('hours of failed reconnections leave one copy in the outbox, which runs once', async () => {
  const world = createWorld();
  onTestFinished(() => world.close());
  const south = await world.mediator('south');
  const cart = await world.connect({ id: 'cart@south', limits: { outboxTuples: 2 } });
  const tell = (n) => cart.stub(Shop, 'hub@south/shop').tell({ n }, { until: 'queued', lease: 86_400_000 });
  world.crash('south');
  await tell(1);
  // Each attempt is refused at once, and the next follows within 5 s.
  await world.advance(1_800 * 5_000);
  await tell(2);
  await expect(tell(3)).rejects.toMatchObject({ code: 'resource_exhausted' });
  await world.restart('south');
  const { ran, handlers } = recorder();
  await (await world.connect({ id: 'hub@south' })).serve(Shop, 'shop', handlers);
  await world.advance(30_000);
  expect(ran).toEqual([1, 2]);
  expect(south.counters().written).toBeLessThanOrEqual(4);
});

test('a mediator that dies between a handler and its receipt causes no second run', async () => {
  const handled = gate();
  const { world, hub, shop, ran } = await openShop({ work: () => (world.powerCut('north'), handled.open()) });
  await hub.moveOut();
  await shop.tell({ n: 1 });
  await world.advance(1_000);
  outcomeOf(hub.moveIn());
  await world.run(handled.opened);
  await world.restart('north');
  await world.advance(60_000);
  expect([ran, hub.status.state]).toEqual([[1], 'connected']);
});

test('a device that dies in a handler is offered the call again, marked and with the same id', async () => {
  const calls = [];
  const work = (_, { id, redelivered }) => (calls.push({ id, redelivered }) === 1 ? gate().opened : 7);
  const { world, shop, handlers } = await openShop({ work });
  const answer = outcomeOf(shop.ask({ n: 1 }));
  await world.advance(1_000);
  await (await world.restart('hub@north')).serve(Shop, 'shop', handlers);
  expect(await answer).toBe(7);
  expect(calls).toEqual([false, true].map((redelivered) => ({ id: calls[0].id, redelivered })));
});

test('70,000 calls queued before any mediator was seen survive a kill, once each and in order', async () => {
  const { world, ran } = await openShop({ work: () => {} });
  world.crash('south');
  const cart = await world.connect({ id: 'cart@south', state: 'cart.db', wait: false });
  const { tell } = cart.stub(Shop, 'hub@north/shop');
  const writes = upTo(70_000).map((n) => tell({ n }, { until: 'queued' }));
  await writes.at(-1);
  world.crash(cart.id);
  await world.restart('south');
  await (await world.restart('cart@south')).stub(Shop, 'hub@north/shop').tell({ n: 70_000 }, { until: 'consumed' });
  expect([ran.length, ran.findIndex((n, index) => n !== index)]).toEqual([70_001, -1]);
}, 120_000);

test('a listener that never heard anything resumes, and is told when it was away too long', async () => {
  const { world } = await site();
  await world.mediator({ domain: 'west', join: [], limits: { leaseMs: 60_000 } });
  const hub = await world.connect({ id: 'hub@west' });
  const robot = await world.connect({ id: 'robot@west' });
  const server = await hub.serve(Shop, 'shop', recorder().handlers);
  const [{ ran, handlers }, dropped] = [recorder(), eventsOf(robot, 'dropped')];
  await robot.listen(Shop, server.address, handlers);
  const announceWhileAway = async (n, awayMs) => {
    world.partition(robot.id);
    await world.advance(awayMs);
    await server.clients.announce({ n }, { lease: 60_000 });
    world.heal();
    await world.advance(15_000);
  };
  await world.advance(300_000);
  await announceWhileAway(1, 20_000);
  expect([ran, dropped]).toEqual([[1], []]);
  await announceWhileAway(2, 300_000);
  await announceWhileAway(3, 0);
  expect([ran, dropped]).toEqual([[1, 3], [{ reason: 'forgotten', count: undefined }]]);
});

test('a call to an offline device runs if it returns in time, and never once overdue or cancelled', async () => {
  const { world, hub, shop, ran } = await openShop();
  await hub.moveOut();
  const stop = new AbortController();
  const calls = [{ timeout: 5_000 }, { timeout: 60_000, signal: stop.signal }, { timeout: 60_000 }].map((options, n) =>
    outcomeOf(shop.ask({ n }, options)),
  );
  await world.advance(10_000);
  stop.abort();
  await world.advance(1_000);
  await hub.moveIn();
  expect(await Promise.all(calls)).toMatchObject([{ code: 'deadline_exceeded' }, { code: 'cancelled' }, 4]);
  await world.advance(60_000);
  expect(ran).toEqual([2]);
});

test('a hundred times a full mailbox, onto a slow disk, is refused call by call and the rest is kept', async () => {
  const { world } = await site();
  const west = await world.mediator({
    domain: 'west',
    limits: { mailboxTuples: 20, mailboxBytes: 30_000, memoryBytes: 50_000 },
  });
  const writer = await world.connect({ id: 'writer@west' });
  world.disk('west', { delay: 200 });
  const write = (n) => outcomeOf(writer.space.write({ to: 'sleeper@west', params: { n, pad: new Uint8Array(1_000) } }));
  const outcomes = await Promise.all(upTo(2_000).map(write));
  const accepted = upTo(2_000).filter((n) => outcomes[n] === undefined);
  expect(new Set(outcomes.map((outcome) => outcome?.code))).toEqual(new Set([undefined, 'resource_exhausted']));
  expect([accepted.length, west.counters().refused >= 1_980]).toEqual([20, true]);
  const sleeper = await world.connect({ id: 'sleeper@west' });
  const received = [];
  await sleeper.space.subscribe({ to: sleeper.id }, ({ params }) => received.push(params.n));
  await world.advance(30_000);
  expect(received).toEqual(accepted);
});
