import { expect, onTestFinished, test, vi } from 'vitest';
import { Causality } from '../../mediator/services/events/causality.js';
import { Mediator } from '../../mediator/host/mediator.js';
import { answersOf, outcomeOf, recorder, Shop } from '../device/site.js';
import { fleet, subscriber } from '../events/fleet.js';

const MINUTE = 60_000;
/** Longer than it takes to notice a silent link, or to dial again. */
const A_WHILE = 12_000;

/** North, south and east, which wait for each other's events for ever, and an operator's way to each. */
async function federation() {
  const open = vi.spyOn(Mediator, 'open');
  onTestFinished(() => open.mockRestore());
  const logged = [];
  const note = (fields, message) => logged.push({ ...fields, message });
  const log = { debug: note, info: note, warn: note, error: note };
  const scene = await fleet({ limits: { causalWaitMs: Infinity }, log });
  const latest = (domain: string) => open.mock.calls.findLastIndex(([setup]) => setup.domain === domain);
  const at = (domain: string): Mediator => open.mock.settledResults[latest(domain)].value;
  const retire = (domain: string, through = 'north') => scene.world.run(at(through).retiring.retire(domain));
  const lose = (domain: string) => (scene.world.powerCut(domain), scene.world.advance(A_WHILE));
  const carrierOf = (domain: string) => open.mock.calls[latest(domain)][0].linkCarrier;
  return { ...scene, at, retire, lose, carrierOf, logged };
}

test('a running domain and a mistyped name are refused with the remedy', async () => {
  const { retire, lose, at } = await federation();
  await expect(retire('east')).rejects.toThrow(/east is running and has not been drained.*"esperanto drain"/);
  await expect(retire('north')).rejects.toThrow(/north is running and has not been drained/);
  await lose('east');
  await expect(retire('eest')).rejects.toThrow('knows no domain called "eest". Did you mean "east"?');
  await expect(retire('hub@east')).rejects.toMatchObject({ code: 'invalid_argument' });
  expect(at('north').retiring.list()).toEqual([]);
});

test('a retirement reaches a mediator that was down, by way of another, and outlasts restarts', async () => {
  const { world, retire, lose, at, south } = await federation();
  await world.mediator('west');
  await world.advance(1_000);
  world.crash('south');
  await lose('east');
  const retirement = await retire('east');
  expect(retirement).toMatchObject({ domain: 'east', by: 'north', unreachableDomains: ['south'] });
  expect(await retire('east', 'west')).toEqual(retirement);

  await lose('north');
  await world.restart('west');
  await world.restart('south');
  await world.advance(5_000);
  expect(at('south').retiring.list()).toMatchObject([{ domain: 'east', by: 'north', at: retirement.at }]);
  expect(south.counters()).toMatchObject({ links: 1, linksDown: 1 });
});

test('nobody misses a retired domain, and those that joined it join whoever comes to its address', async () => {
  const { world, retire, lose, at, carrierOf, south } = await federation();
  const hub = await world.connect({ id: 'hub@south' });
  const server = await hub.serve(Shop, 'shop', recorder().handlers);
  const rollCall = async () => {
    const call = server.clients.poll({ n: 1 }, { timeout: 2_000 });
    await answersOf(call);
    return call.summary;
  };
  await lose('north');
  expect(await rollCall()).toMatchObject({ complete: false, unreachableDomains: ['north'] });
  await retire('north', 'east');
  expect(await rollCall()).toEqual({ complete: true, missing: [], unreachableDomains: [] });

  for (let restarts = 0; restarts < 2; restarts++) await world.restart('south');
  expect(south.counters()).toMatchObject({ links: 1, linksDown: 0 });
  const status = await world.run(at('south').inspector.status());
  expect(status).toMatchObject({ joined: true, domains: [{ domain: 'south' }, { domain: 'east' }] });

  await world.mediator({ domain: 'heir', join: [] });
  const [carrier, dial] = [carrierOf('south'), carrierOf('south').dial];
  carrier.dial = (to) => dial.call(carrier, to === carrierOf('north').address ? carrierOf('heir').address : to);
  await world.advance(10_000);
  expect(south.counters()).toMatchObject({ links: 2, linksDown: 0 });
});

test('an event that waits for its cause from the dead domain goes out, and later ones no longer name it', async () => {
  const { world, sensor, retire, lose, at } = await federation();
  const relay = await world.connect({ id: 'relay@south' });
  await relay.subscribe('n > 0', ({ attributes }) => void relay.publish({ n: -attributes.n }));
  const { heard } = await subscriber(world, 'watcher@east');
  world.partition('north', 'east');
  world.degrade('north', 'south', { delay: 1 });
  void sensor.publish({ n: 1 });
  await world.advance(200);
  await lose('north');
  expect(heard).toEqual([]);
  await retire('north', 'south');
  await world.advance(1_000);
  expect(heard).toEqual([-1]);

  const judge = vi.spyOn(Causality.prototype, 'judge');
  onTestFinished(() => judge.mockRestore());
  await relay.publish({ n: -2 }, { until: 'consumed' });
  expect(judge.mock.lastCall[0].event.past.map(({ domain }) => domain)).toEqual(['south']);
  expect(at('east').counters().backlog).toBe(0);
});

test('a subscriber that attached during the outage gets its events, and so does one that comes later', async () => {
  const { world, sensor, retire, lose } = await federation();
  await lose('east');
  const early = await subscriber(world, 'early@south');
  await early.device.moveOut();
  await early.device.moveIn();
  await sensor.publish({ n: 1 });
  await world.advance(A_WHILE);
  expect(early.heard).toEqual([]);
  await retire('east');
  const late = await subscriber(world, 'late@south');
  await late.device.moveOut();
  await late.device.moveIn();
  await sensor.publish({ n: 2 });
  await world.advance(1_000);
  expect([early.heard, late.heard]).toEqual([[1, 2], [2]]);
});

test('tuples for its devices, seen or unseen, are delivered wherever those turn up', async () => {
  const { world, sensor, retire, lose, south } = await federation();
  const robot = await world.connect({ id: 'robot@east' });
  const [seen, unseen] = [recorder(), recorder()];
  await robot.serve(Shop, 'shop', seen.handlers);
  world.suspend('robot@east');
  const tellBoth = async (n: number) => {
    for (const id of ['robot', 'unseen']) await sensor.stub(Shop, `${id}@east/shop`).tell({ n });
  };
  await lose('east');
  await tellBoth(1);
  await retire('east', 'south');
  await tellBoth(2);
  const impatient = sensor.stub(Shop, 'robot@east/shop').ask({ n: 0 }, { timeout: 1_000 });
  await expect(impatient).rejects.toThrow('robot@east is offline');
  await sensor.close();
  await world.restart('north');

  world.resume('robot@east');
  await robot.moveIn(south.address);
  const newcomer = await world.connect({ id: 'unseen@east', mediators: [south.address] });
  await newcomer.serve(Shop, 'shop', unseen.handlers);
  await world.advance(5_000);
  expect([seen.ran, unseen.ran]).toEqual([
    [1, 2],
    [1, 2],
  ]);
  expect(await newcomer.stub(Shop, 'robot@east/shop').ask({ n: 4 })).toBe(8);
});

test('a named subscription that was hosted there lapses with its lease', async () => {
  const { world, retire, lose, north, south } = await federation();
  await subscriber(world, 'watcher@east', 'true', { name: 'all', lease: MINUTE });
  world.crash('watcher@east');
  await lose('east');
  await retire('east');
  const subscriptions = () => [north, south].map((mediator) => mediator.counters().subscriptions);
  await world.advance(MINUTE - 5_000);
  expect(subscriptions()).toEqual([1, 1]);
  await world.advance(10_000);
  expect(subscriptions()).toEqual([0, 0]);
});

test('calls to its shared space fail with the cause, also those that were already waiting', async () => {
  const { world, sensor, retire, lose, north } = await federation();
  const job = { to: 'space:east', params: { n: 1 } };
  await lose('east');
  await sensor.space.write(job);
  const waiting = outcomeOf(sensor.space.take(job, { timeout: 10 * MINUTE }));
  await world.advance(1_000);
  await retire('east');
  const refusal = { code: 'not_found', message: expect.stringMatching(/east was retired for good.*space is gone/) };
  const retiredAt = world.now;
  expect(await outcomeOf(sensor.space.write(job))).toMatchObject({ ...refusal, mayHaveRun: false });
  expect(await outcomeOf(sensor.space.read(job))).toMatchObject(refusal);
  expect(world.now - retiredAt).toBeLessThan(200);
  expect(await waiting).toMatchObject(refusal);
  expect(world.now - retiredAt).toBeLessThan(MINUTE);
  await world.advance(1_000);
  expect(north.counters().backlog).toBe(0);
});

test.each(['crash', 'wipe'])('a mediator that comes back after a %s does not start, and says why', async (fault) => {
  const { world, retire, north } = await federation();
  world[fault]('east');
  await world.advance(A_WHILE);
  await retire('east');
  await expect(world.restart('east')).rejects.toThrow(/east was retired for good .* north\. Start .* another --domain/);
  expect(north.counters()).toMatchObject({ links: 1, linksDown: 0 });
});

test('a mediator that was only cut off stops serving when it hears, and its devices go elsewhere', async () => {
  const { world, retire, at, logged } = await federation();
  const robot = await world.connect({ id: 'robot@east', learnMediators: true });
  await world.advance(5_000);
  world.isolate('east');
  await world.advance(A_WHILE);
  await retire('east');
  world.heal();
  await world.advance(A_WHILE);
  expect(at('east').isRetired).toBe(true);
  const message = 'This domain is retired, so its mediator serves nobody.';
  expect(logged.filter((line) => line.message === message)).toMatchObject([{ domain: 'east' }]);
  expect(robot.status).toMatchObject({ state: 'connected', domain: expect.stringMatching(/north|south/) });
});

test.each(['north', 'east'])('a drained domain is retired through %s, and nothing is lost', async (through) => {
  const { world, sensor, retire, at, south } = await federation();
  const robot = await world.connect({ id: 'robot@east' });
  const { ran, handlers } = recorder();
  await robot.serve(Shop, 'shop', handlers);
  await robot.moveOut();
  await sensor.stub(Shop, 'robot@east/shop').tell({ n: 1 });
  await sensor.close();
  at('east').drain.start('south');
  await expect(retire('east', through)).rejects.toThrow('has not been drained');
  await world.advance(5_000);
  expect(await retire('east', through)).toMatchObject({ domain: 'east', by: through, unreachableDomains: [] });
  await world.advance(1_000);
  expect([at('east').isRetired, south.counters().linksDown]).toEqual([true, 0]);
  await robot.moveIn(south.address);
  await world.advance(1_000);
  expect(ran).toEqual([1]);

  world.isolate('east');
  await expect(world.restart('east')).rejects.toThrow('east was retired for good');
});

test("a mediator that keeps tuples for a retired domain's devices can be drained", async () => {
  const { world, sensor, retire, lose, at, south } = await federation();
  const robot = await world.connect({ id: 'robot@east' });
  const { ran, handlers } = recorder();
  await robot.serve(Shop, 'shop', handlers);
  await robot.moveOut();
  await lose('east');
  await retire('east');
  for (const id of ['robot', 'unseen']) await sensor.stub(Shop, `${id}@east/shop`).tell({ n: 1 });
  await sensor.close();
  expect(await world.run(at('north').drain.run())).toMatchObject({ state: 'drained' });
  await lose('north');
  expect(south.counters().backlog).toBe(2);
  await robot.moveIn(south.address);
  await world.advance(1_000);
  expect(ran).toEqual([1]);
});

test('without a mesh, a domain is retired from several links away', async () => {
  const { world, retire, at } = await federation();
  const chain = ['north', 'a', 'b', 'c'];
  for (const [index, domain] of chain.slice(1).entries())
    await world.mediator({ domain, join: [chain[index]], mesh: false });
  await world.advance(5_000);
  await expect(retire('c', 'south')).rejects.toThrow('has not been drained');
  await world.run(at('c').drain.run());
  await retire('c', 'south');
  await world.restart('b');
  await world.advance(10_000);
  for (const domain of ['north', 'south', 'a', 'b'])
    expect(at(domain).counters(), domain).toMatchObject({ links: 4, linksDown: 0 });
  await expect(world.restart('c')).rejects.toThrow('c was retired for good');
});

/** East has two tuples in its shared space and retains one event, and has been drained. */
async function drainedWithHoldings() {
  const scene = await federation();
  const clerk = await scene.world.connect({ id: 'clerk@east' });
  for (const n of [1, 2]) await clerk.space.write({ to: 'space:east', params: { n } });
  await clerk.publish({ door: 'open' }, { retain: 'door', until: 'stored' });
  await clerk.close();
  expect(await scene.world.run(scene.at('east').drain.run())).toMatchObject({ state: 'drained' });
  return scene;
}

test.each(['north', 'east'])(
  'what a drained domain holds is given up through %s only with discard',
  async (through) => {
    const { world, retire, at } = await drainedWithHoldings();
    await expect(retire('east', through)).rejects.toMatchObject({
      code: 'failed_precondition',
      message: expect.stringMatching(
        /2 tuples in its shared space and 1 retained event.*space export space:east.*--discard/,
      ),
    });
    expect(at('north').retiring.list()).toEqual([]);
    expect(at('east').counters()).toMatchObject({ spaceTuples: 2, retained: 1 });
    await world.run(at(through).retiring.retire('east', { discard: true }));
    expect(await retire('east')).toMatchObject({ domain: 'east', by: through });
  },
);

test('a drained domain that has been emptied since needs no discard', async () => {
  const { world, retire, sensor } = await drainedWithHoldings();
  for (const n of [1, 2]) await sensor.space.take({ to: 'space:east', params: { n } });
  await world.advance(1_000);
  await expect(retire('east')).rejects.toThrow('east still holds 1 retained event, which');
  await sensor.publish({ door: 'open' }, { retain: 'door', until: 'stored' });
  await world.advance(1_000);
  expect(await retire('east')).toMatchObject({ domain: 'east' });
});

test('what a domain held when it was drained and stopped is remembered, by a latecomer too and across a restart', async () => {
  const { world, lose, south } = await drainedWithHoldings();
  const west = await world.mediator('west');
  await world.advance(1_000);
  await lose('east');
  await world.restart('south');
  for (const mediator of [south, west])
    await expect(mediator.retire('east')).rejects.toThrow(
      /east was drained and stopped with 2 tuples.*start its mediator/,
    );
  await expect(south.retire('east', { discard: 'no' } as never)).rejects.toMatchObject({ code: 'invalid_argument' });
  expect(await south.retire('east', { discard: true })).toMatchObject({ domain: 'east' });
});
