import { expect, test } from 'vitest';
import { gate, outcomeOf, Shop, upTo } from '../device/site.js';
import { countBy, depot, numbersOf } from './rig.js';

const SPREAD = { affinity: null };
const PATIENT = { timeout: 600_000 };
const never = () => new Promise(() => {});
const story = (starts) => starts.map(({ n, by, redelivered }) => `${n} ${by}${redelivered ? ' again' : ''}`);

test.each([
  ['device', 'north'],
  ['server', 'north'],
  ['device', 'south'],
])('a rolling deploy that closes each %s in %s fails and repeats no call', async (closed, domain) => {
  const { world, member, starts } = await depot({ access: { jitter: 3, loss: 0.02 } });
  const running = [];
  for (const index of upTo(3)) running.push(await member(`old-${index}@${domain}`, { ms: 15, concurrency: 4 }));
  const outcomes = [];
  let [sent, isOver] = [0, false];
  for (const index of upTo(4)) {
    const shop = (await world.connect({ id: `van-${index}@north` })).stub(Shop, 'service:shop');
    const again = () => {
      if (!isOver) outcomes.push(outcomeOf(shop.ask({ n: ++sent }, index % 2 ? SPREAD : {})).finally(again));
    };
    upTo(5).forEach(again);
  }
  for (const [index, old] of running.entries()) {
    await world.advance(300);
    await old[closed].close();
    await member(`new-${index}@${domain}`, { ms: 15, concurrency: 4 });
  }
  await world.advance(300);
  isOver = true;
  await world.advance(4_000);
  expect(await Promise.all(outcomes)).toEqual(upTo(sent).map((n) => 2 * n + 2));
  expect(starts).toHaveLength(sent);
  expect(countBy(starts, 'redelivered')).toEqual({ false: sent });
  expect(Object.keys(countBy(starts))).toHaveLength(6);
});

test('when a member dies, what it may have started goes to another marked, and the rest unmarked', async () => {
  const { world, shop, member, starts } = await depot();
  await member('a@north', { work: never, concurrency: 2 });
  const calls = upTo(4).map((n) => outcomeOf(shop.ask({ n }, PATIENT)));
  await world.advance(500);
  await member('b@north');
  world.crash('a@north');
  expect(await world.run(Promise.all(calls))).toEqual([0, 2, 4, 6]);
  expect(story(starts)).toEqual([
    '0 a@north',
    '1 a@north',
    '0 b@north again',
    '1 b@north again',
    '2 b@north',
    '3 b@north',
  ]);
  expect(starts[2].id).toBe(starts[0].id);
});

test('the only member gets its calls again when it restarts', async () => {
  const { world, shop, member, starts } = await depot();
  await member('a@north', { work: never });
  const call = outcomeOf(shop.ask({ n: 1 }, PATIENT));
  await world.advance(500);
  world.crash('a@north');
  await member('a@north');
  expect(await world.run(call)).toBe(2);
  expect(story(starts)).toEqual(['1 a@north', '1 a@north again']);
});

test('a member that is cut off starts nothing that another may be given', async () => {
  const { world, van, shop, member, starts } = await depot();
  const { opened, open } = gate();
  const { server } = await member('a@north', { concurrency: 1, work: (n) => (n === 0 ? opened : n) });
  // Its one place is taken by a direct call, so the assigned one waits there.
  void outcomeOf(van.stub(Shop, server.address).tell({ n: 0 }));
  await world.advance(100);
  const call = outcomeOf(shop.ask({ n: 1 }, PATIENT));
  await world.advance(100);
  world.partition('a@north');
  await member('b@north');
  await world.run(call);
  open();
  await world.advance(1_000);
  world.heal();
  await world.advance(60_000);
  expect(story(starts)).toEqual(['0 a@north', '1 b@north again']);
});

test('the only member is waited for however long it is away, and nothing is repeated', async () => {
  const { world, south, shop, member, starts } = await depot();
  const { device } = await member('a@north', { ms: 2_000 });
  const call = outcomeOf(shop.ask({ n: 1 }, PATIENT));
  await world.advance(500);
  await device.moveOut();
  await world.advance(120_000);
  await device.moveIn(south.address);
  expect(await world.run(call)).toBe(2);
  expect(story(starts)).toEqual(['1 a@north']);
});

test('a handler may run for longer than any wait of the dispatcher', async () => {
  const { shop, member, starts } = await depot();
  await member('a@north', { ms: 400_000 });
  await member('b@north');
  expect(await shop.ask({ n: 1 }, PATIENT)).toBe(2);
  expect(starts).toHaveLength(1);
});

test.each(['crash', 'powerCut'])('a %s of the mediator repeats no call, and keeps their order', async (fault) => {
  const { world, shop, member, starts } = await depot();
  await member('a@north', { ms: 100, concurrency: 3 });
  await member('b@north', { ms: 100, concurrency: 3 });
  const calls = upTo(40).map((n) => outcomeOf(shop.ask({ n }, PATIENT)));
  await world.advance(350);
  world[fault]('north');
  await world.advance(2_000);
  await world.restart('north');
  expect(await world.run(Promise.all(calls))).toEqual(upTo(40).map((n) => 2 * n));
  expect(numbersOf(starts)).toEqual(upTo(40));
  expect(countBy(starts, 'redelivered')).toEqual({ false: 40 });
});

test('a mediator that has lost its disk marks the calls that it may have had', async () => {
  const { world, shop, member, starts } = await depot();
  await member('a@north', { ms: 1_000 });
  const call = outcomeOf(shop.ask({ n: 1 }, PATIENT));
  await world.advance(500);
  world.wipe('north');
  await world.restart('north');
  await world.run(call);
  await shop.ask({ n: 2 });
  expect(story(starts)).toEqual(['1 a@north', '1 a@north again', '2 a@north']);
});

test('a caller that restarts elsewhere sends its call to the dispatcher that had it', async () => {
  const { world, south, shop, member, starts } = await depot({ vanOptions: { state: 'van.db' } });
  await member('n@north', { ms: 1_000 });
  await member('s@south');
  void shop.ask({ n: 1 }, { ...PATIENT, key: 'order-1' }).catch(() => {});
  await world.advance(500);
  world.crash('van@north');
  const van = await world.connect({ id: 'van@north', state: 'van.db', mediators: [south.address] });
  expect(await van.stub(Shop, 'service:shop').ask({ n: 1 }, { ...PATIENT, key: 'order-1' })).toBe(2);
  expect(story(starts)).toEqual(['1 n@north']);
});

test('a drain moves the members, and their calls finish once', async () => {
  const { world, north, member, starts } = await depot();
  const connecting = { learnMediators: true };
  await member('a@north', { ms: 300, concurrency: 2, connecting });
  const ship = await world.connect({ id: 'ship@north', ...connecting });
  await Promise.all(upTo(20).map((n) => ship.stub(Shop, 'service:shop').tell({ n })));
  world.crash('van@north');
  expect(await north.drain({ to: 'south' })).toMatchObject({ state: 'drained' });
  expect(story(starts)).toEqual(upTo(20).map((n) => `${n} a@north`));
});

test('a drain says which service has calls and no member', async () => {
  const { world, north, shop } = await depot();
  await shop.tell({ n: 1 });
  world.crash('van@north');
  expect(await north.drain()).toMatchObject({
    state: 'blocked',
    obstacles: [{ cause: 'no_member', names: ['service:shop@north'] }],
  });
});

test('a call whose lease ends while its mediator is down is no dead letter if it ran, and holds up no other', async () => {
  const { world, shop, member, starts } = await depot();
  await member('a@north', { ms: 1_000, concurrency: 1 });
  await shop.tell({ n: 1 }, { lease: 5_000 });
  await world.advance(500);
  world.crash('north');
  await world.advance(20_000);
  const north = await world.restart('north');
  expect(await shop.ask({ n: 2 }, PATIENT)).toBe(4);
  await world.advance(60_000);
  expect(story(starts)).toEqual(['1 a@north', '2 a@north']);
  expect((await north.deadLetters.list({})).items).toEqual([]);
});

test('a member that has fallen silent gets no more calls, long before it is given up', async () => {
  const { world, shop, member, starts } = await depot();
  await member('a@north');
  await member('b@north');
  world.powerCut('a@north');
  for (const n of upTo(100)) {
    void outcomeOf(shop.ask({ n }, { ...SPREAD, ...PATIENT }));
    await world.advance(50);
  }
  await world.advance(30_000);
  expect(starts).toHaveLength(100);
  expect(numbersOf(starts.filter(({ redelivered }) => redelivered)).filter((n) => n > 30)).toEqual([]);
});
