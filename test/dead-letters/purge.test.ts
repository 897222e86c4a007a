import { expect, test } from 'vitest';
import { outcomeOf, recorder, Shop, upTo } from '../device/site.js';
import { SHOP, site } from './site.js';

const HUB = 'hub@north';

test('purged calls become letters, their sender hears of it, and a later call does not wait for them', async () => {
  const { world, east, robot, shop, openShop, letters } = await site();
  const refusals = [];
  robot.on('expired', ({ error }) => refusals.push(error.message));
  for (const n of upTo(3)) await shop.tell({ n });
  const awaited = [outcomeOf(shop.ask({ n: 8 })), outcomeOf(shop.tell({ n: 9 }, { until: 'consumed' }))];
  await world.advance(1_000);
  expect(await east.deadLetters.purgeAddress(HUB)).toEqual({ address: HUB, calls: 5, events: 0, left: 0, unasked: [] });
  await shop.tell({ n: 10 });
  const { ran } = await openShop();
  await world.advance(1_000);
  expect(ran).toEqual([10]);
  expect(await Promise.all(awaited)).toMatchObject([{ code: 'aborted' }, { code: 'aborted' }]);
  expect(refusals).toEqual(Array(3).fill(expect.stringContaining('An operator purged what waited for hub@north')));
  expect(await letters()).toMatchObject(Array(5).fill({ cause: 'purged', mayHaveRun: false }));
  await east.deadLetters.retry({ cause: 'purged' });
  await world.advance(1_000);
  expect(ran).toEqual([10, ...upTo(3), 8, 9]);
});

test.each([0, 1, 3, 10, 30, 100, 600])(
  'a sender that was away brings no stale call, with a crash after %i ms',
  async (ms) => {
    const { world, north, south, east, robot, shop, openShop, letters } = await site({ seed: ms });
    await shop.tell({ n: 1 });
    await robot.moveOut();
    await shop.tell({ n: 2 }, { until: 'queued' });
    await world.advance(1_000);
    void east.deadLetters.purgeAddress(HUB);
    await world.advance(ms);
    world.powerCut('north');
    await world.advance(1_000);
    await shop.tell({ n: 3 }, { until: 'queued' });
    await world.restart('north');
    await world.advance(5_000);
    const { ran } = await openShop();
    await robot.moveIn((ms % 2 === 0 ? north : south).address);
    await world.advance(5_000);
    expect(ran).toEqual([3]);
    expect(await letters()).toMatchObject([{ cause: 'purged' }, { cause: 'purged' }]);
  },
);

test('a purge outlasts a restart of every mediator', async () => {
  const { world, north, east, robot, shop, openShop } = await site();
  await robot.moveOut();
  await shop.tell({ n: 1 }, { until: 'queued' });
  await world.advance(1_000);
  await east.deadLetters.purgeAddress(HUB);
  for (const domain of ['north', 'south', 'east']) world.powerCut(domain);
  for (const domain of ['north', 'south', 'east']) await world.restart(domain);
  const { ran } = await openShop();
  await robot.moveIn(north.address);
  await shop.tell({ n: 2 });
  await world.advance(1_000);
  expect(ran).toEqual([2]);
});

test('a domain that was cut off is named, and purges what it holds once it is back, but nothing later', async () => {
  const { world, east, shop, openShop, letters } = await site();
  world.isolate('south');
  await shop.tell({ n: 1 });
  await world.advance(30_000);
  expect(await east.deadLetters.purgeAddress(HUB)).toMatchObject({ calls: 0, unasked: ['south'] });
  await shop.tell({ n: 2 });
  const { ran } = await openShop();
  world.heal();
  await world.advance(60_000);
  expect([ran, await letters()]).toMatchObject([[2], [{ cause: 'purged' }]]);
});

test.each([{}, { state: 'hub.db' }])(
  'a receiver that has gone on after a purge turns the old call away in a domain that was cut off: %o',
  async (options) => {
    const { world, south, east, robot, shop, letters } = await site();
    await shop.tell({ n: 1 });
    world.isolate('south');
    await robot.moveOut();
    await world.advance(30_000);
    const { ran, handlers } = recorder(() => 0);
    await east.deadLetters.purgeAddress(HUB);
    const hub = await world.connect({ id: HUB, ...options });
    await hub.serve(Shop, 'shop', handlers);
    await hub.moveIn(south.address);
    await robot.moveIn(south.address);
    await shop.tell({ n: 2 });
    await world.advance(30_000);
    expect(ran).toEqual([2]);
    world.heal();
    await world.advance(60_000);
    expect([ran, await letters()]).toMatchObject([[2], [{ cause: 'purged' }]]);
  },
);

test('a call that a unit died in is purged as one that may have run, and one that it still runs is left to it', async () => {
  const { world, east, shop, openShop, letters } = await site();
  await openShop(() => new Promise(() => {}));
  await shop.tell({ n: 1 });
  await world.advance(1_000);
  expect(await east.deadLetters.purgeAddress(HUB)).toMatchObject({ calls: 0, left: 1 });
  world.crash(HUB);
  const { ran } = await openShop();
  await shop.tell({ n: 2 });
  await world.advance(1_000);
  expect([ran, await letters()]).toMatchObject([[2], [{ cause: 'purged', mayHaveRun: true }]]);
});

test('the address of a peer or a service purges nothing else', async () => {
  const { world, east, robot, shop, openShop } = await site();
  const service = robot.stub(Shop, 'service:shop');
  await Promise.all([shop.tell({ n: 1 }), robot.stub(Shop, `${HUB}/shpo`).tell({ n: 2 }), service.tell({ n: 3 })]);
  expect(await east.deadLetters.purgeAddress(`${HUB}/shpo`)).toMatchObject({ calls: 1 });
  await robot.moveOut();
  await service.tell({ n: 4 }, { until: 'queued' });
  await world.advance(1_000);
  expect(await east.deadLetters.purgeAddress('service:shop')).toMatchObject({ calls: 1 });
  await service.tell({ n: 5 }, { until: 'queued' });
  const [{ hub, ran }, member] = [await openShop(), recorder()];
  await hub.serve(Shop, 'replica', member.handlers, { service: 'shop' });
  await robot.moveIn(east.address);
  await world.advance(3_000);
  expect([ran, member.ran]).toEqual([[1], [5]]);
  for (const address of ['hub', 'group:hubs', 'space:north', ''])
    await expect(east.deadLetters.purgeAddress(address)).rejects.toThrow('Give a device like');
});

test('a group call that waits for the device is discarded, and the other members get theirs', async () => {
  const { world, east, robot } = await site();
  const join = async (id) => {
    const [device, { ran, handlers }] = [await world.connect({ id, state: 'unit.db' }), recorder()];
    await device.serve(Shop, 'shop', handlers, { groups: ['hubs'] });
    return { device, ran };
  };
  await join(HUB);
  const other = await join('depot@north');
  world.crash(HUB);
  await world.advance(30_000);
  await robot.stub(Shop, 'group:hubs').tell({ n: 1 });
  await world.advance(2_000);
  expect(await east.deadLetters.purgeAddress(HUB)).toMatchObject({ events: 1 });
  const successor = await join(HUB);
  await robot.stub(Shop, 'group:hubs').tell({ n: 2 });
  await world.advance(1_000);
  expect([successor.ran, other.ran]).toEqual([[2], [1, 2]]);
});

test('a backlog of many pages is purged whole', async () => {
  const { world, east, shop, held } = await site();
  await world.run(() => Promise.all(upTo(2_500).map((n) => shop.tell({ n }))));
  expect(await east.deadLetters.purgeAddress(SHOP)).toMatchObject({ calls: 2_500 });
  await world.advance(5_000);
  expect(held()).toEqual([2_500, 0, 0]);
});

test('a call to a mistyped address is redirected, also after a retry with a second mistake', async () => {
  const { world, east, robot, openShop } = await site();
  const { ran, calls } = await openShop();
  await robot.stub(Shop, 'hub@nroth/shop').tell({ n: 1 });
  await east.deadLetters.purgeAddress('hub@nroth');
  const { items } = await east.deadLetters.retry({ address: '@nroth', to: 'hub@north/shpo' });
  expect(items).toMatchObject([{ outcome: 'sent', waiting: expect.stringContaining('did you mean shop?') }]);
  await east.deadLetters.purgeAddress('hub@north/shpo');
  expect((await east.deadLetters.retry({ address: 'hub@north/shpo', to: SHOP })).items).toMatchObject([
    { waiting: null },
  ]);
  await world.advance(1_000);
  expect([ran, calls[0].retryOf]).toEqual([[1], items[0].id]);
  expect(await east.deadLetters.purge({ cause: 'purged' })).toMatchObject({ purged: 0, retriedLeft: 2 });
});
