import { expect, onTestFinished, test, vi } from 'vitest';
import { Mediator } from '../../src/mediator/mediator.js';
import { createWorld } from '../../src/sim/index.js';
import { presenceSeenBy, recorder, Shop, upTo } from '../device/site.js';
import { subscriber } from '../events/fleet.js';

/** Mediators outside the mesh, each with the domains that it joins. `sent` counts the bytes on links that one dials. */
async function federation(joins: Record<string, string[]>) {
  const world = createWorld({ seed: 9 });
  onTestFinished(() => world.close());
  const sent: Record<string, number> = {};
  const open = Mediator.open;
  const spy = vi.spyOn(Mediator, 'open').mockImplementation((setup) => {
    const dial = setup.linkCarrier.dial.bind(setup.linkCarrier);
    setup.linkCarrier.dial = (address) => {
      const stream = dial(address);
      const send = stream.send.bind(stream);
      stream.send = (frame) => ((sent[setup.domain] = (sent[setup.domain] ?? 0) + frame.length), send(frame));
      return stream;
    };
    return open(setup);
  });
  onTestFinished(() => spy.mockRestore());
  const mediators = {};
  for (const [domain, join] of Object.entries(joins))
    mediators[domain] = await world.mediator({ domain, join, mesh: false });
  await world.advance(3_000);
  return { world, mediators, sent };
}

test('an event for subscribers in 12 domains crosses each link on the way once', async () => {
  const leaves = upTo(10).map((n) => `leaf${n}`);
  const { world, sent } = await federation({
    hub: [],
    gate: ['hub'],
    source: ['gate'],
    ...Object.fromEntries(leaves.map((leaf) => [leaf, ['hub']])),
  });
  const subscribers = [];
  for (const domain of ['gate', 'hub', ...leaves]) subscribers.push(await subscriber(world, `watcher@${domain}`));
  const sensor = await world.connect({ id: 'sensor@source' });
  await world.advance(1_000);

  const sizes = [20_000, 150_000, ...Array(20).fill(4_000)];
  sent.source = sent.gate = 0;
  for (const [n, size] of sizes.entries()) void sensor.publish({ n, text: `${n}`.padEnd(size, '.') });
  await world.advance(2_000);
  for (const { events } of subscribers) expect(events.map(({ attributes }) => attributes.text.length)).toEqual(sizes);
  const once = sizes.reduce((sum, size) => sum + size);
  for (const bytes of [sent.source, sent.gate]) {
    expect(bytes).toBeGreaterThan(once);
    expect(bytes).toBeLessThan(1.1 * once);
  }
});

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
