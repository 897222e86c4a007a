import { describe, expect, test } from 'vitest';
import { defineInterface, EsperantoError, wire } from '../../device/index.js';
import { eventsOf, gate, openShop, outcomeOf, recorder, Shop, site, smallSite, upTo } from './site.js';

describe('with a state file, nothing starts after close()', () => {
  const ways = {
    server: [(hub, note) => hub.serve(Shop, 'shop', recorder(note).handlers), ({ shop }) => shop.tell({ n: 1 })],
    'named subscription': [
      (hub, note) => hub.subscribe('true', note, { name: 'all' }),
      ({ robot }) => robot.publish({}),
    ],
    'tuple subscription': [
      (hub, note) => hub.space.subscribe({ to: hub.id }, note),
      ({ robot }) => robot.space.write({ to: 'hub@north' }),
    ],
  };

  test.each(Object.keys(ways))('of a %s, and what waited for the disk goes to the next', async (way) => {
    const [open, send] = ways[way];
    const scene = await smallSite({ state: 'state.db' });
    const started: string[] = [];
    const first = await open(scene.hub, () => started.push('first'));
    scene.world.disk(scene.hub.id, { delay: 1_000 });
    await send(scene);
    await first.close();
    await scene.world.advance(5_000);
    await open(scene.hub, () => started.push('second'));
    await scene.world.advance(5_000);
    expect(started).toEqual(['second']);
  });
});

test('a subscription that an event closes does not get that event', async () => {
  const { world, hub, robot } = await site();
  const started: string[] = [];
  await hub.subscribe('true', () => (started.push('first'), void second.close()));
  const second = await hub.subscribe('true', () => started.push('second'));
  await robot.publish({});
  await world.advance(1_000);
  expect(started).toEqual(['first']);
});

describe('two devices whose handlers call each other', () => {
  const Echo = defineInterface('shop.Echo', {
    ask: { kind: 'reqres', in: { n: wire.long, pad: wire.octets }, returns: wire.long },
  });

  async function askEachWay({ calls, depth = 1, bytes = 0, serving = {} }) {
    const { world, hub, robot } = await smallSite();
    const stubs = [hub.stub(Echo, 'robot@south/echo'), robot.stub(Echo, 'hub@north/echo')];
    for (const [index, device] of [hub, robot].entries()) {
      eventsOf(device, 'handlerError');
      const ask = ({ n }) => (n > 0 ? stubs[index].ask({ n: n - 1, pad: new Uint8Array(0) }) : 7);
      await device.serve(Echo, 'echo', { ask }, serving);
    }
    const pad = new Uint8Array(bytes);
    return world.run(
      Promise.all(upTo(calls).flatMap(() => stubs.map((stub) => outcomeOf(stub.ask({ n: depth, pad }))))),
    );
  }

  test.each([
    ['more calls than handlers', { calls: 600 }],
    ['calls several deep', { calls: 300, depth: 4 }],
    ['more calls than a window holds', { calls: 4_200 }],
  ])('complete %s', async (_, load) => {
    expect(new Set(await askEachWay(load))).toEqual(new Set([7]));
  });

  test('time out under a concurrency that is set, and are told that the handlers were busy', async () => {
    const errors = await askEachWay({ calls: 20, serving: { concurrency: 4 } });
    expect(errors).toHaveLength(40);
    for (const { message } of errors)
      expect(message).toMatch(/timed out after 30s: the last report was that all the handlers of .*echo were busy/);
  });
});

test('handlers that make no calls stay at 256, however long they take', async () => {
  const { world, shop, ran } = await openShop({ work: () => gate().opened });
  for (const n of upTo(300)) outcomeOf(shop.tell({ n }));
  await world.advance(10_000);
  expect(ran).toEqual(upTo(256));
});

describe("a subscription's backlog", () => {
  test.each([
    ['a slow handler', (world) => world.advance(100)],
    ['a stuck handler', () => gate().opened],
  ])('behind %s holds up no other subscription, listener or group', async (_, work) => {
    const { world, hub, robot } = await site();
    const [readings, heard] = [[], []];
    const note = (what) => recorder(() => heard.push(what)).handlers;
    const { opened, open } = gate();
    let isHurrying = false;
    const read = ({ attributes }) => (readings.push(attributes.n), isHurrying || Promise.race([work(world), opened]));
    await hub.subscribe('exists(n)', read, { concurrency: 1 });
    await hub.subscribe('alarm == true', () => heard.push('alarm'));
    await hub.listen(Shop, '*', note('notification'));
    await hub.serve(Shop, 'shop', note('group call'), { groups: ['shops'] });
    const { clients } = await robot.serve(Shop, 'shop', recorder().handlers);

    await Promise.all(upTo(4_300).map((n) => robot.publish({ n })));
    outcomeOf(robot.publish({ alarm: true }, { lease: 5_000 }));
    outcomeOf(clients.announce({ n: 1 }));
    outcomeOf(robot.stub(Shop, 'group:shops').tell({ n: 1 }));
    await world.advance(100);
    expect(heard).toEqual(['alarm', 'notification', 'group call']);

    isHurrying = true;
    open();
    await world.advance(1_000);
    expect(readings).toEqual(upTo(4_300));
  });

  test('of plain tuples holds up no other template', async () => {
    const { hub, robot } = await site();
    const write = (params) => robot.space.write({ to: hub.id, params });
    await hub.space.subscribe({ to: hub.id, params: { slow: true } }, () => gate().opened, { concurrency: 1 });
    await Promise.all(upTo(4_300).map(() => write({ slow: true })));
    await write({ slow: false });
    expect(await hub.space.take({ to: hub.id, params: { slow: false } }, { timeout: 100 })).toBeDefined();
  });
});

describe('an EsperantoError from a handler', () => {
  test('reaches the caller with its code and message if the handler made it', async () => {
    const work = () => Promise.reject(new EsperantoError('permission_denied', 'Not your shelf.'));
    const { hub, shop } = await openShop({ work });
    eventsOf(hub, 'handlerError');
    const refusal = { code: 'permission_denied', message: 'Not your shelf.', mayHaveRun: true };
    expect(await outcomeOf(shop.ask({ n: 1 }))).toMatchObject(refusal);
  });

  test.each([
    ['a call', (hub) => hub.stub(Shop, 'ghost@north/shop').ask({ n: 1 }, { timeout: 100 })],
    ['a call with a key', (hub) => hub.stub(Shop, 'ghost@north/shop').ask({ n: 1 }, { timeout: 100, key: 'a' })],
    ['bad arguments', (hub) => hub.stub(Shop, 'ghost@north/shop').tell({ n: 'one' })],
    ['a take', (hub) => hub.space.take({ to: 'space:nowhere' })],
  ])('is unknown if it only escaped from %s of its own', async (_, work) => {
    const { hub, shop } = await openShop({ work: () => work(hub) });
    eventsOf(hub, 'handlerError');
    expect(await outcomeOf(shop.ask({ n: 1 }))).toMatchObject({ code: 'unknown', mayHaveRun: true });
  });
});

test("a handler is told its call's key and age, for every kind of tuple", async () => {
  const { world, hub, robot, shop } = await site();
  const seen = {};
  const note = (_, { key, age }) => (seen[key] = Math.round(age / 1_000));
  await hub.subscribe('true', note);
  await hub.moveOut();
  await shop.tell({ n: 1 }, { key: 'call' });
  await shop.tell({ n: 2 });
  await robot.publish({}, { key: 'event' });
  await robot.space.write({ to: 'space:north' }, { key: 'job' });
  await world.advance(20_000);
  await hub.serve(Shop, 'shop', recorder(note).handlers);
  await hub.moveIn();
  await hub.space.subscribe({ to: 'space:north' }, note);
  await world.advance(1_000);
  expect(seen).toEqual({ call: 20, undefined: 20, event: 20, job: 20 });
});
