import { expect, onTestFinished, test } from 'vitest';
import { defineInterface, wire } from '../../device/index.js';
import { createWorld } from '../../tools/sim/index.js';

function stock({ fields = {}, states = ['new'], methods = {} } = {}) {
  const item = wire.struct('Item', { state: wire.enumeration('State', states), ...fields });
  return defineInterface('shop.Stock', { put: { kind: 'oneway', in: { items: wire.sequence(item, 9) } }, ...methods });
}

async function site() {
  const world = createWorld({ seed: 1 });
  onTestFinished(() => world.close());
  await world.mediator({ domain: 'north' });
  await world.mediator({ domain: 'south' });
  const hub = await world.connect({ id: 'hub@north' });
  const watch = (options = {}) => {
    const news = [];
    void (async () => {
      for await (const presence of hub.watchDevices(options)) news.push(presence);
    })().catch(() => {});
    return news;
  };
  async function van(id, descriptor, labels = {}) {
    const device = await world.connect({ id, labels });
    await device.serve(
      descriptor,
      'stock',
      Object.fromEntries([...descriptor.methods.keys()].map((name) => [name, () => {}])),
    );
    await world.advance(2_000);
    return device;
  }
  return { world, watch, van };
}

const outdatedIn = (news) =>
  [...new Map(news.map((one) => [one.id, one])).values()].filter(({ outdated }) => outdated.length > 0);

test('a watch by label yields the devices that have it, and each once more when it has it no longer', async () => {
  const { watch, van } = await site();
  const news = watch({ labels: { app: '1.0' } });
  const labels = { app: '1.0', note: '<b>a=b, "c"</b>', constructor: '' };
  await van('van-1@south', stock(), labels);
  await van('van-2@south', stock(), { app: '1.0.1' });
  await van('van-1@south', stock(), { app: '2.0' });
  expect(news).toMatchObject([
    { id: 'van-1@south', labels },
    { id: 'van-1@south', labels: { app: '2.0' } },
  ]);
});

test.each([
  [{ app: 2 }],
  [{ 'a=b': 'c' }],
  [{ '': 'c' }],
  [{ app: 'a\nb' }],
  [{ app: 'x'.repeat(129) }],
  [['app=1']],
  ['app=1'],
  [Object.fromEntries(Array.from({ length: 17 }, (_, n) => [`l${n}`, '']))],
])('the labels %j are refused with the rules', async (labels) => {
  const { world } = await site();
  await expect(world.connect({ id: 'van@south', labels })).rejects.toThrow('Give up to 16 like');
});

test.each([
  ['a method', { methods: { drop: { kind: 'oneway' } } }],
  ['a field within a sequence', { fields: { size: wire.optional(wire.string) } }],
  ['an enum member', { states: ['new', 'used'] }],
])('a device that lacks %s of another is outdated, until it is upgraded', async (_, change) => {
  const { watch, van } = await site();
  const news = watch();
  await van('van-1@south', stock());
  await van('van-2@north', stock());
  expect(outdatedIn(news)).toEqual([]);
  await van('van-2@north', stock(change));
  expect(outdatedIn(news)).toMatchObject([{ id: 'van-1@south', outdated: ['shop.Stock'] }]);
  await van('van-1@south', stock(change));
  expect(outdatedIn(news)).toEqual([]);
});

test('the labels and versions of a device that is away outlast a restart of the mediators', async () => {
  const { world, watch, van } = await site();
  await van('van-1@south', stock(), { app: '1.0' });
  await van('van-2@north', stock({ states: ['new', 'used'] }));
  for (const host of ['van-1@south', 'north', 'south']) world.crash(host);
  for (const domain of ['north', 'south']) await world.restart(domain);
  const news = watch();
  await world.advance(30_000);
  expect(outdatedIn(news)).toMatchObject([{ id: 'van-1@south', online: false, labels: { app: '1.0' } }]);
});

test('of two versions that each have something of their own neither is older, and a roll-back is noticed', async () => {
  const { watch, van } = await site();
  const news = watch();
  await van('van-1@south', stock({ states: ['new', 'used'] }));
  await van('van-2@north', stock({ states: ['new', 'lost'] }));
  await van('van-3@north', stock());
  expect(outdatedIn(news)).toMatchObject([{ id: 'van-3@north' }]);
  for (const id of ['van-1@south', 'van-2@north']) await van(id, stock());
  expect(outdatedIn(news)).toEqual([]);
});
