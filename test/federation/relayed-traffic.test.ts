import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Trunk } from '../../mediator/links/trunk.js';
import { seededRandom } from '../../tools/sim/seeded-random.js';
import { Hop } from '../../shared/protocol/hop.js';
import { presenceSeenBy, recorder, Shop, upTo } from '../device/site.js';
import { hear, subscriber } from '../events/fleet.js';
import { federation } from './metered.js';

/** `source`, `gate` and `hub` in a line, and six leaves on `hub`. */
async function broom(options = {}) {
  const leaves = upTo(6).map((n) => `leaf${n}`);
  const joins = {
    hub: [],
    gate: ['hub'],
    source: ['gate'],
    ...Object.fromEntries(leaves.map((leaf) => [leaf, ['hub']])),
  };
  const { world, sent } = await federation(joins, options);
  const sensor = await world.connect({ id: 'sensor@source' });
  /** Each of the two links from `source` to `hub` carries `once` bytes meanwhile, and little more. */
  const expectOneCopy = async (once: number, act: () => unknown, most = 1.1) => {
    await world.advance(1_000);
    sent.source = sent.gate = 0;
    await act();
    await world.advance(4_000);
    for (const bytes of [sent.source, sent.gate]) {
      expect(bytes).toBeGreaterThan(once);
      expect(bytes).toBeLessThan(most * once);
    }
  };
  return { world, sensor, domains: ['gate', 'hub', ...leaves], expectOneCopy };
}

const SIZES = [20_000, 150_000, ...Array(20).fill(4_000)];
/** Random, so that compression does not hide a second copy. */
const TEXTS = SIZES.map((size, n) => seededRandom(n, 'text').bytes(size));
const ALL_BYTES = SIZES.reduce((sum, size) => sum + size);
const lengthsOf = ({ events }) => events.map(({ attributes }) => attributes.text.length);

describe('for eight domains, each link on the way carries one copy', () => {
  test('of events, also of those that were stored during an outage', async () => {
    const { world, sensor, domains, expectOneCopy } = await broom();
    const subscribers = [];
    for (const domain of domains) subscribers.push(await subscriber(world, `watcher@${domain}`));
    const publish = () => Promise.all(TEXTS.map((text) => sensor.publish({ text })));
    await expectOneCopy(ALL_BYTES, publish);

    world.partition('source', 'gate');
    await world.advance(8_000);
    await publish();
    await expectOneCopy(ALL_BYTES, () => world.heal());
    for (const each of subscribers) expect(lengthsOf(each)).toEqual([...SIZES, ...SIZES]);
  });

  test('of events that are compressed, also on a link that has just come up', async () => {
    const { world, sensor, domains, expectOneCopy } = await broom();
    const subscribers = [];
    for (const domain of domains) subscribers.push(await subscriber(world, `watcher@${domain}`));
    world.partition('source', 'gate');
    await world.advance(8_000);
    await Promise.all(TEXTS.map((bytes) => sensor.publish({ text: Buffer.from(bytes).toString('hex') })));
    await expectOneCopy(ALL_BYTES, () => world.heal(), 1.3);
    for (const each of subscribers) expect(lengthsOf(each)).toEqual(SIZES.map((size) => 2 * size));
  });

  test('of retained events for new subscriptions, and of group calls', async () => {
    const { world, sensor, domains, expectOneCopy } = await broom();
    // With no subscribers yet, only the keys cross.
    const retain = (text: Uint8Array, n: number) => sensor.publish({ text }, { retain: `${n}`.padEnd(1_000, '.') });
    await expectOneCopy(1_000 * TEXTS.length, () => Promise.all(TEXTS.map(retain)), 1.4);
    const subscribers = [];
    await expectOneCopy(ALL_BYTES + 1_000 * TEXTS.length, async () => {
      for (const domain of domains) subscribers.push(await subscriber(world, `watcher@${domain}`));
    });
    for (const each of subscribers) expect(lengthsOf(each)).toEqual(SIZES);

    const { ran, handlers } = recorder();
    for (const { device } of subscribers) await device.serve(Shop, 'shop', handlers, { groups: ['pickers'] });
    const metadata = { note: '.'.repeat(7_000) };
    const pickers = sensor.stub(Shop, 'group:pickers');
    await expectOneCopy(10 * 7_000, () => Promise.all(upTo(10).map((n) => pickers.tell({ n }, { metadata }))));
    expect(ran).toHaveLength(10 * domains.length);
  });

  test('of subscriptions, also of those made during an outage, and none of one that a link filter withholds', async () => {
    const { world, sensor, expectOneCopy } = await broom({ source: { links: { gate: { import: 'n > 0' } } } });
    const filter = (n: number) => `n == ${n} && text != "${`${n}`.padEnd(7_000, '.')}"`;
    const listeners = [];
    await expectOneCopy(20 * 7_000, async () => {
      for (const n of upTo(20)) listeners.push(await hear(sensor, filter(n + 1)));
      for (const n of upTo(3)) listeners.push(await hear(sensor, filter(-n)));
    });
    world.partition('source', 'gate');
    await world.advance(8_000);
    for (const n of upTo(20)) listeners.push(await hear(sensor, filter(n + 21)));
    await expectOneCopy(20 * 7_000, () => world.heal());

    const far = await world.connect({ id: 'far@leaf3' });
    for (const n of [5, -1, 25]) await far.publish({ n, text: '' }, { until: 'consumed' });
    expect(listeners.flatMap(({ heard }) => heard)).toEqual([5, 25]);
  });
});

test.each(['b', 'c'])(
  'a mediator keeps its filter for %s on a path, even if the others leave it out of their answer',
  async (to) => {
    const signal = Trunk.prototype.signal;
    const spy = vi.spyOn(Trunk.prototype, 'signal').mockImplementation(function (circuit, kind) {
      if (kind.case === 'accept') Object.assign(kind.value, { outbound: [], inbound: [] });
      signal.call(this, circuit, kind);
    });
    onTestFinished(() => spy.mockRestore());
    const { world } = await federation({ a: [], b: ['a'], c: ['b'] }, { a: { links: { [to]: { export: 'n > 1' } } } });
    const hops = vi.spyOn(Hop.prototype, 'send');
    onTestFinished(() => hops.mockRestore());
    const { heard } = await subscriber(world, 'watcher@c');
    const sensor = await world.connect({ id: 'sensor@a' });
    for (const n of [1, 2]) await sensor.publish({ n }, { until: 'consumed' });
    const copiesOnLinks = hops.mock.calls.filter(([, { mailbox }]) => mailbox === 'watcher@c');
    expect([heard, copiesOnLinks.length]).toEqual([[2], 1]);
  },
);

test('calls run once and in order while a ring loses a link and then a relay, and nobody seems to be away', async () => {
  const ring = { a: [], b: ['a'], c: ['b'], d: ['c'], e: ['d', 'a'] };
  const { world, mediators } = await federation(ring);
  const [hub, robot] = [await world.connect({ id: 'hub@a' }), await world.connect({ id: 'robot@c' })];
  const { ran, handlers } = recorder();
  await hub.serve(Shop, 'shop', handlers);
  const readUpTo = presenceSeenBy(hub);
  await readUpTo('robot@c online in c');
  const shop = robot.stub(Shop, 'hub@a/shop');

  const faults = { 5: () => world.partition('a', 'b'), 30: () => world.heal(), 55: () => world.powerCut('b') };
  const answers = [];
  for (const n of upTo(80)) {
    faults[n]?.();
    answers.push(shop.ask({ n }).catch((error) => error));
    await world.advance(400);
  }
  expect(await world.run(Promise.all(answers))).toEqual(upTo(80).map((n) => 2 * n));
  expect(ran).toEqual(upTo(80));
  expect(mediators.a.counters()).toMatchObject({ links: 3, linksRelayed: 2, linksDown: 1 });
  await robot.moveIn(mediators.d.address);
  expect(await readUpTo('robot@c online in d')).toEqual(['robot@c online in d']);
});

test('what waited for a device follows it to the far end of a line', async () => {
  const { world, mediators } = await federation({ a: [], b: ['a'], c: ['b'], d: ['c'] });
  const { device: robot, heard } = await subscriber(world, 'robot@a');
  const { ran, handlers } = recorder();
  await robot.serve(Shop, 'shop', handlers);
  const hub = await world.connect({ id: 'hub@c' });
  await robot.moveOut();
  for (const n of upTo(5)) await Promise.all([hub.stub(Shop, 'robot@a/shop').tell({ n }), hub.publish({ n })]);
  await robot.moveIn(mediators.d.address);
  await world.advance(1_000);
  expect([ran, heard, mediators.a.counters().backlog]).toEqual([upTo(5), upTo(5), 0]);
});
