import { fromBinary } from '@bufbuild/protobuf';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Trunk } from '../../mediator/links/trunk.js';
import { ControlSchema } from '../../shared/protocol/gen/pdu_pb.js';
import { Hop } from '../../shared/protocol/hop.js';
import { createWorld } from '../../tools/sim/index.js';
import { seededRandom } from '../../tools/sim/seeded-random.js';
import { recorder, Shop, upTo } from '../device/site.js';
import { hear } from '../events/fleet.js';
import { federation } from './metered.js';

async function lineOf(domains: string[], { cutBefore = '' } = {}) {
  const world = createWorld();
  onTestFinished(() => world.close());
  const mediators = [];
  for (const [place, domain] of domains.entries()) {
    const starting = world.mediator({ domain, mesh: false, join: domains.slice(0, place).slice(-1) });
    if (domain === cutBefore) world.partition(domains[place - 1], domain);
    mediators.push(await starting);
  }
  return { world, mediators };
}

const LINE = { a: [], b: ['a'], c: ['b'], d: ['c'], e: ['d'], f: ['e'] };

/** The kinds of all control messages and circuit signals that are sent when the links heal. */
async function saidOnHealing(world) {
  const [control, encoded] = [vi.spyOn(Hop.prototype, 'control'), vi.spyOn(Hop.prototype, 'encodedControl')];
  const signal = vi.spyOn(Trunk.prototype, 'signal');
  onTestFinished(() => void [control, encoded, signal].forEach((spy) => spy.mockRestore()));
  world.heal();
  await world.advance(8_000);
  const controls = [
    // Devices hear of the places that they can go to, whenever those change.
    ...control.mock.calls.map(([pdu]) => pdu).filter((pdu) => pdu.case !== 'alternatives'),
    ...encoded.mock.calls.map(([bytes]) => fromBinary(ControlSchema, bytes).pdu),
  ];
  const signals = new Set(signal.mock.calls.map(([, kind]) => kind.case));
  return { controls, signals };
}

async function busyLine() {
  const { world, mediators } = await federation(LINE);
  const units = {};
  const { ran, handlers } = recorder();
  for (const domain of Object.keys(LINE)) {
    const device = await world.connect({ id: `unit@${domain}` });
    await device.serve(Shop, 'shop', handlers);
    units[domain] = { device, ...(await hear(device, `to == "${domain}"`)) };
  }
  await units.a.device.stub(Shop, 'unit@f/shop').tell({ n: 1 }, { until: 'consumed' });
  await units.b.device.publish({ to: 'later', n: 1 }, { retain: 'level' });
  await world.advance(3_000);
  world.partition('c', 'd');
  await world.advance(12_000);
  expect(mediators.a.counters().links).toBe(2);
  return { world, mediators, units, ran };
}

test('when a bridge heals and nothing has changed, the pairs across it go on without a word', async () => {
  const { world, mediators, units, ran } = await busyLine();
  const { controls, signals } = await saidOnHealing(world);
  expect([controls, signals.has('resume'), signals.has('open')]).toEqual([[], true, false]);
  expect(Object.values(mediators).map(({ counters }) => counters().links)).toEqual([5, 5, 5, 5, 5, 5]);

  await units.a.device.publish({ to: 'f', n: 1 }, { until: 'consumed' });
  await units.f.device.stub(Shop, 'unit@a/shop').tell({ n: 2 }, { until: 'consumed' });
  expect([units.f.heard, ran.length]).toEqual([[1], 2]);
});

test('only the device that changed meanwhile is announced, to those who missed it', async () => {
  const { world, units } = await busyLine();
  const { heard } = await hear(units.b.device, 'to == "news"');
  const { controls } = await saidOnHealing(world);
  const announced = controls.filter((pdu) => pdu.case === 'announce').map(({ value }) => value.presence.device);
  expect(announced).toEqual(['unit@b', 'unit@b', 'unit@b']);
  await units.f.device.publish({ to: 'news', n: 7 }, { until: 'consumed' });
  expect(heard).toEqual([7]);
});

test('a value that was retained just as the link fell silent replaces the one beyond it', async () => {
  const { world, units } = await busyLine();
  world.heal();
  await world.advance(8_000);
  world.partition('c', 'd');
  await units.e.device.publish({ to: 'later', n: 2 }, { retain: 'level' });
  await world.advance(12_000);
  world.heal();
  await world.advance(8_000);
  const { heard } = await hear(units.a.device, 'to == "later"');
  await world.advance(1_000);
  expect(heard).toEqual([2]);
});

test('after a long break the ends read each other’s clocks again, so that a short lease holds', async () => {
  const { world, units, ran } = await busyLine();
  await world.advance(900_000);
  const { signals } = await saidOnHealing(world);
  expect(signals.has('open')).toBe(false);
  // The way takes 50 ms, and a lease ends early by as much again. The old reading would cost it 180 ms more.
  await units.a.device.stub(Shop, 'unit@f/shop').tell({ n: 2 }, { until: 'consumed', lease: 220 });
  expect(ran).toHaveLength(2);
});

test.each(['c', 'd', 'e'])('a mediator that has restarted meanwhile, %s, is told everything', async (domain) => {
  const { world, mediators, units } = await busyLine();
  await world.wipe(domain);
  await world.restart(domain);
  world.heal();
  await world.advance(15_000);
  expect(mediators.a.counters().links).toBe(5);
  await units[domain].device.publish({ to: 'a', n: 1 }, { until: 'consumed' });
  await units.a.device.publish({ to: domain, n: 2 }, { until: 'consumed' });
  expect([units.a.heard, units[domain].heard]).toEqual([[1], [2]]);
});

test.each(upTo(6))('whatever links fail while devices subscribe and move, all agree in the end (%i)', async (seed) => {
  const random = seededRandom(seed, 'healing');
  const pick = (items) => items[Math.floor(random.fraction() * items.length)];
  const joins = { a: [], b: ['a'], c: ['b'], d: ['b'], e: seed % 2 === 0 ? ['d'] : ['d', 'c'] };
  const links = Object.entries(joins).flatMap(([domain, others]) => others.map((other) => [domain, other]));
  const { world, mediators } = await federation(joins, {}, seed);
  const units = [];
  for (const domain of Object.keys(joins))
    units.push({ device: await world.connect({ id: `unit@${domain}` }), held: [] });
  const subscribe = async ({ device, held }, zone) => {
    const heard = [];
    const subscription = await device.subscribe(`zone == ${zone}`, ({ from }) => void heard.push(from));
    held.push({ zone, heard, subscription });
  };
  const steps = [
    () => world.partition(...pick(links)),
    () => world.heal(),
    (unit) => subscribe(unit, pick([1, 2, 3])),
    (unit) => subscribe(unit, pick([1, 2, 3])),
    (unit) => unit.held.pop()?.subscription.close(),
    (unit) => unit.device.moveIn(pick(Object.values(mediators)).address),
  ];
  const begun = [];
  for (const _ of upTo(60)) {
    begun.push(pick(steps)(pick(units)));
    await world.advance(pick([0, 5, 30, 300, 3_000, 7_000]));
  }
  world.heal();
  await world.advance(15_000);
  await Promise.allSettled(begun);

  for (const { device } of units) for (const zone of [1, 2, 3]) await device.publish({ zone }, { until: 'consumed' });
  const held = units.flatMap((unit) => unit.held);
  expect(held.length).toBeGreaterThan(3);
  for (const { heard } of held) expect(heard).toEqual(units.map(({ device }) => device.id));
  for (const { counters } of Object.values(mediators)) expect(counters().subscriptions).toBe(held.length);
});

test.each([
  ['soon', (world) => world.advance(2_000)],
  ['before it is answered', (_, device) => device.subscribe('other == 1', () => {})],
])('a mediator hears by relay of the subscribers at a dead one, %s', async (_, wait) => {
  const { world, mediators } = await lineOf(['dead', 'witness', 'relay', 'newcomer'], { cutBefore: 'relay' });
  const [panel, shelf] = [await world.connect({ id: 'panel@dead' }), await world.connect({ id: 'shelf@newcomer' })];
  const heard = [];
  await panel.subscribe('level == 1', ({ attributes }) => void heard.push(attributes));
  world.partition('panel@dead');
  world.crash('dead');
  await world.advance(1_000);

  world.heal('witness', 'relay');
  while (mediators[3].counters().links < 2) await world.advance(10);
  await wait(world, shelf);
  await shelf.publish({ level: 1 });
  world.heal();
  await world.restart('dead');
  await world.advance(30_000);
  expect(heard).toEqual([{ level: 1 }]);
});
