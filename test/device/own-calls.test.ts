import { expect, test } from 'vitest';
import { depot, numbersOf } from '../services/rig.js';
import { eventsOf, gate, OutOfStock, outcomeOf, recorder, Shop, smallSite, upTo } from './site.js';

const QUEUED = { until: 'queued' } as const;
const STATE = { state: 'state.db' };
const stagesOf = (entries) => entries.map(({ args, stage }) => `${args.n} ${stage}`);

/** The robot crashes, and its next process starts without a network. */
async function restartOffline(world) {
  world.crash('robot@south');
  world.partition('robot@south');
  return world.connect({ id: 'robot@south', wait: false, ...STATE });
}

test('the outbox lists every unfinished call and write, and an event tells of each change', async () => {
  const { world, hub, robot, shop } = await smallSite();
  const changes = eventsOf(robot, 'outbox');
  await shop.tell({ n: 1 }, { key: 'scan-1' });
  await robot.moveOut();
  const asked = outcomeOf(shop.ask({ n: 2 }));
  await robot.space.write({ to: 'space:north', params: { n: 3 } }, QUEUED);
  await robot.publish({ n: 4 }, QUEUED);
  await world.advance(5_000);
  const id = expect.any(String);
  const age = expect.closeTo(5_000, -3);
  expect(robot.outbox()).toEqual([
    { id, key: 'scan-1', to: 'hub@north/shop', method: 'tell', args: { n: 1 }, age, stage: 'stored' },
    { id, key: undefined, to: 'hub@north/shop', method: 'ask', args: { n: 2 }, age, stage: 'queued' },
    { id, key: undefined, to: 'space:north', method: '', args: { n: 3 }, age, stage: 'queued' },
    { id, key: undefined, to: '', method: '', args: { n: 4 }, age, stage: 'queued' },
  ]);

  await robot.moveIn();
  await world.advance(1_000);
  await hub.serve(Shop, 'shop', recorder().handlers);
  await world.run(asked);
  await world.advance(1_000);
  expect(robot.outbox()).toEqual([]);
  const storyOf = (n) => changes.filter(({ args }) => args.n === n).map(({ stage }) => stage);
  expect([1, 2, 4].map(storyOf)).toEqual([
    ['queued', 'stored', 'finished'],
    ['queued', 'stored', 'finished'],
    ['queued', 'finished'],
  ]);
});

test('a later process sees what is unsent and what is stored, and only the latest value', async () => {
  const { world, robot, shop } = await smallSite(STATE);
  await shop.tell({ n: 1 });
  await world.advance(1_000);
  await robot.moveOut();
  await shop.tell({ n: 2 }, { ...QUEUED, key: 'scan-2' });
  for (const n of [3, 4]) await shop.tell({ n }, { ...QUEUED, replace: 'position' });
  await world.advance(1_000);
  const next = await restartOffline(world);
  expect(stagesOf(next.outbox())).toEqual(['1 stored', '2 queued', '4 queued']);
  expect(next.calls()).toMatchObject([{ key: 'scan-2', state: 'pending' }]);
  world.heal();
  await world.advance(60_000);
  expect(next.calls()).toMatchObject([{ key: 'scan-2', state: 'succeeded' }]);
});

test('pages follow each other oldest first, though calls leave meanwhile', async () => {
  const { robot, shop } = await smallSite();
  await robot.moveOut();
  const other = robot.stub(Shop, 'hub@north/other');
  await Promise.all(upTo(2_500).map((n) => (n % 3 ? shop : other).tell({ n }, QUEUED)));
  const seen = [];
  for (let page = robot.outbox({ limit: 100 }); page.length > 0;) {
    seen.push(...page.map(({ args }) => args.n));
    await robot.cancel(page.at(-1).id);
    page = robot.outbox({ limit: 100, after: page.at(-1).id });
  }
  expect(seen).toEqual(upTo(2_500));
  expect(() => robot.outbox({ after: 'scan-1' })).toThrow('Give the id of the last call on the page before');
  expect(() => robot.outbox({ limit: 0 })).toThrow('limit is 0');
});

test('a call that never left is taken back for certain, also by a later process', async () => {
  const { world, hub, robot, shop } = await smallSite(STATE);
  const { ran, handlers } = recorder();
  await hub.serve(Shop, 'shop', handlers);
  await robot.moveOut();
  for (const n of [1, 2, 3]) await shop.tell({ n }, { ...QUEUED, key: `scan-${n}` });
  expect(await robot.cancel(robot.outbox()[0].id)).toEqual({ mayHaveRun: false });
  const next = await restartOffline(world);
  expect(await next.cancel('scan-2')).toEqual({ mayHaveRun: false });
  const last = await restartOffline(world);
  expect(await last.cancel('scan-2')).toEqual({ mayHaveRun: false });
  await expect(last.result('scan-1')).rejects.toMatchObject({ code: 'cancelled', mayHaveRun: false });
  world.heal();
  await world.advance(60_000);
  expect(ran).toEqual([3]);
});

test('a later process does not call a call unsent that went out just before a crash', async () => {
  const { world, hub, robot, shop } = await smallSite(STATE);
  await hub.serve(Shop, 'shop', recorder(() => world.crash('robot@south')).handlers);
  await robot.moveOut();
  await shop.tell({ n: 1 }, { ...QUEUED, key: 'scan-1' });
  void robot.moveIn();
  await world.advance(1_000);
  expect(await (await restartOffline(world)).cancel('scan-1')).toEqual({ mayHaveRun: true });
});

test.each(['moveOut', 'close'])('a stored command is recalled for certain after its receiver did %s', async (leave) => {
  const { world, north, hub, shop } = await smallSite(STATE);
  await hub[leave]();
  await world.advance(1_000);
  for (const n of [1, 2, 3]) await shop.tell({ n }, { key: `command-${n}`, lease: 600_000 });
  await world.advance(1_000);
  world.crash('robot@south');
  const next = await world.connect({ id: 'robot@south', ...STATE });
  expect(await next.cancel('command-2')).toEqual({ mayHaveRun: false });
  expect(stagesOf(next.outbox())).toEqual(['1 stored', '3 stored']);
  world.crash('robot@south');
  world.crash('hub@north');
  const { ran, handlers } = recorder();
  await (await world.connect({ id: 'hub@north', ...STATE })).serve(Shop, 'shop', handlers);
  await world.advance(700_000);
  expect(ran).toEqual([1, 3]);
  expect((await north.deadLetters.list({})).items).toEqual([]);
});

test('a receiver says that a call was still waiting for its handler, or had started', async () => {
  const { world, hub, robot, shop } = await smallSite();
  const [signals, { opened, open }] = [[], gate()];
  const { ran, handlers } = recorder((_, { signal }) => (signals.push(signal), opened));
  await hub.serve(Shop, 'shop', handlers, { concurrency: 1 });
  for (const n of [1, 2, 3]) await shop.tell({ n }, { key: `command-${n}` });
  expect(await robot.cancel('command-2')).toEqual({ mayHaveRun: false });
  expect(await robot.cancel('command-1')).toEqual({ mayHaveRun: true });
  expect(signals[0].reason.code).toBe('cancelled');
  open();
  await world.advance(1_000);
  expect(ran).toEqual([1, 3]);
  expect(await robot.cancel('command-3')).toEqual({ mayHaveRun: true });
});

test('a call that ran just before its receiver left is not said never to have run', async () => {
  const { world, hub, robot, shop } = await smallSite();
  const { ran, handlers } = recorder(() => world.partition('hub@north'));
  await hub.serve(Shop, 'shop', handlers);
  await shop.tell({ n: 1 }, { key: 'command' });
  await world.advance(60_000);
  expect(ran).toEqual([1]);
  expect(await robot.cancel('command')).toEqual({ mayHaveRun: true });
});

test.each([
  ['the sender is offline', ({ robot }) => robot.moveOut()],
  ['a domain cannot be asked', ({ world }) => (world.isolate('north'), world.advance(10_000))],
])('while %s, a stored call is taken back with doubt', async (_, hinder) => {
  const scene = await smallSite();
  const { world, hub, robot, shop } = scene;
  await shop.tell({ n: 1 }, { key: 'command' });
  await hinder(scene);
  expect(await robot.cancel('command')).toEqual({ mayHaveRun: true });
  world.heal();
  await robot.moveIn();
  await world.advance(30_000);
  const { ran, handlers } = recorder();
  await hub.serve(Shop, 'shop', handlers);
  await world.advance(1_000);
  expect(ran).toEqual([]);
});

test('a call to a service is taken back for certain while no member has had it', async () => {
  const { world, van, shop, member, starts } = await depot();
  for (const n of [1, 2, 3]) await shop.tell({ n }, { key: `job-${n}` });
  expect(await van.cancel('job-1')).toEqual({ mayHaveRun: false });
  await member('a@north', { concurrency: 1, ms: 5_000 });
  await world.advance(1_000);
  expect(await Promise.all([van.cancel('job-3'), van.cancel('job-2')])).toEqual([
    { mayHaveRun: false },
    { mayHaveRun: true },
  ]);
  await world.advance(20_000);
  expect(numbersOf(starts)).toEqual([2]);
});

test('cancelling a request rejects it, and a key that names nothing is refused', async () => {
  const { robot, shop } = await smallSite();
  await robot.moveOut();
  const asked = outcomeOf(shop.ask({ n: 1 }));
  const { id } = robot.outbox()[0];
  expect(await Promise.all([robot.cancel(id), robot.cancel(id)])).toEqual([
    { mayHaveRun: false },
    { mayHaveRun: false },
  ]);
  expect(await asked).toMatchObject({ code: 'cancelled', mayHaveRun: false });
  await expect(robot.cancel('scan-9')).rejects.toMatchObject({ code: 'not_found' });
  await expect(robot.result('scan-9')).rejects.toThrow('No call has the key "scan-9"');
});

test("a later process gets a request's result, or its exception, by the key alone", async () => {
  const { world, hub, shop } = await smallSite(STATE);
  for (const n of [1, 2]) void shop.ask({ n }, { key: `order-${n}`, timeout: 600_000 }).catch(() => {});
  await world.advance(1_000);
  world.crash('robot@south');
  const next = await world.connect({ id: 'robot@south', ...STATE });
  await expect(next.result('order-1', { timeout: 100 })).rejects.toThrow('is still pending');
  await hub.serve(
    Shop,
    'shop',
    recorder(({ n }) => (n === 1 ? 41 : Promise.reject(new OutOfStock({ sku: 'nail' })))).handlers,
  );
  expect(await next.result('order-1')).toBe(41);
  await expect(next.result('order-2')).rejects.toBeInstanceOf(OutOfStock);
});

test('the event of an expired call carries its arguments', async () => {
  const { world, robot, shop } = await smallSite();
  const expired = eventsOf(robot, 'expired');
  await shop.tell({ n: 7 }, { lease: 1_000 });
  await world.advance(2_000);
  expect(expired).toMatchObject([{ method: 'tell', args: { n: 7 } }]);
});

test("a stub's defaults apply to the methods that take them, and a call's own options win", async () => {
  const { hub, robot } = await smallSite();
  const seen = [];
  await hub.serve(Shop, 'shop', recorder((_, { priority, metadata }) => seen.push({ priority, ...metadata })).handlers);
  const shop = robot.stub(Shop, 'hub@north/shop', {
    until: 'consumed',
    priority: 'high',
    metadata: { shift: 'night' },
  });
  await shop.tell({ n: 1 });
  expect(seen).toHaveLength(1);
  await shop.ask({ n: 2 }, { priority: 'low', metadata: { trace: 't' } });
  await shop.tell({ n: 3 }, { priority: undefined });
  expect(seen).toEqual([
    { priority: 'high', shift: 'night' },
    { priority: 'low', shift: 'night', trace: 't' },
    { priority: 'high', shift: 'night' },
  ]);
  expect(() => robot.stub(Shop, 'hub@north/shop', { timout: 5 })).toThrow('Did you mean "timeout"?');
  expect(() => robot.stub(Shop, 'hub@north/shop', { until: 'done' })).toThrow('until is "done"');
  expect(() => robot.stub(Shop, 'hub@north/shop', 5_000)).toThrow('stub');
});
