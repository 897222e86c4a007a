import { describe, expect, test } from 'vitest';
import { defineInterface, wire } from '../../device/index.js';
import { answersOf, outcomeOf, recorder, Shop, site, upTo } from './site.js';

const n = wire.long;
const Mall = defineInterface(
  'shop.Mall',
  { rent: { kind: 'reqres', returns: n }, page: { kind: 'notify', in: { n } } },
  { extends: [Shop] },
);

function mallRecorder() {
  const { ran, handlers } = recorder();
  return { ran, handlers: { ...handlers, rent: () => 99, page: handlers.announce } };
}

describe('interfaces that inherit', () => {
  test('a stub of the base calls a derived server, alone or in a group', async () => {
    const { world, hub, robot, shop } = await site();
    const { ran, handlers } = mallRecorder();
    await hub.serve(Mall, 'shop', handlers, { groups: ['tills'] });
    expect(await shop.ask({ n: 1 })).toBe(2);
    await robot.stub(Shop, 'group:tills').tell({ n: 2 });
    await world.advance(1_000);
    expect(ran).toEqual([1, 2]);
  });

  test('a derived stub calls the inherited methods of a base server, and no others', async () => {
    const { hub, robot } = await site();
    const mall = robot.stub(Mall, await hub.serve(Shop, 'shop', recorder().handlers));
    expect(await mall.ask({ n: 1 })).toBe(2);
    expect(await outcomeOf(mall.rent())).toMatchObject({ code: 'unimplemented' });
  });

  test("a derived method cannot be called under the base's name", async () => {
    const { hub, robot } = await site();
    const server = await hub.serve(Mall, 'shop', mallRecorder().handlers);
    const Mistaken = defineInterface('shop.Shop', { rent: { kind: 'reqres', returns: n } });
    expect(await outcomeOf(robot.stub(Mistaken, server).rent())).toMatchObject({ code: 'unimplemented' });
  });

  test('a listener of the base hears what a derived server inherits, and a derived listener hears all', async () => {
    const { world, hub, robot } = await site();
    const { clients, address } = await hub.serve(Mall, 'shop', mallRecorder().handlers);
    const [base, derived] = [recorder(), mallRecorder()];
    const visitor = await world.connect({ id: 'visitor@east' });
    await robot.listen(Shop, '*', base.handlers);
    await visitor.listen(Mall, address, derived.handlers, { where: 'n > 0' });
    for (const method of ['announce', 'page']) await clients[method]({ n: 0 });
    await clients.announce({ n: 1 });
    await clients.page({ n: 2 });
    expect(await answersOf(clients.poll({ n: 3 }))).toMatchObject([{ from: robot.id }, { from: visitor.id }]);
    expect([base.ran, derived.ran]).toEqual([
      [0, 1, 3],
      [1, 2, 3],
    ]);
  });

  test('a named listener gets its backlog of own and inherited calls in order, until it unsubscribes', async () => {
    const { world, hub, robot } = await site();
    const { clients, address } = await hub.serve(Mall, 'shop', mallRecorder().handlers);
    const { ran, handlers } = mallRecorder();
    const listen = (device) => device.listen(Mall, address, handlers, { name: 'log' });
    const send = async (numbers) => {
      for (const n of numbers) await clients[n % 2 === 0 ? 'announce' : 'page']({ n });
      await world.advance(1_000);
    };
    const first = await listen(robot);
    expect(await outcomeOf(listen(robot))).toMatchObject({ code: 'already_exists' });
    await first.close();
    await send([0, 1, 2]);
    await robot.close();
    await send([3, 4, 5]);
    const reborn = await world.connect({ id: robot.id });
    await world.advance(1_000);
    const second = await listen(reborn);
    await send([6, 7]);
    await second.unsubscribe();
    await send([8, 9]);
    await listen(reborn);
    await world.advance(1_000);
    expect(ran).toEqual(upTo(8));
  });

  test('a method may be inherited along two paths, but not from two interfaces', () => {
    expect(defineInterface('shop.Both', {}, { extends: [Mall, Shop] }).methods.size).toBe(Mall.methods.size);
    const Rival = defineInterface('shop.Rival', { ask: { kind: 'reqres' } });
    expect(() => defineInterface('shop.Both', {}, { extends: [Shop, Rival] })).toThrow('both shop.Shop and shop.Rival');
  });
});

test('a local interface cannot be served or called', async () => {
  const { hub } = await site();
  const Local = defineInterface('shop.Local', {}, { local: true });
  expect(() => hub.stub(Local, 'hub@north/shop')).toThrow('a local interface stays in one process');
  expect(await outcomeOf(hub.serve(Local, 'shop', {}))).toMatchObject({ code: 'invalid_argument' });
});

describe('references', () => {
  const Registry = defineInterface('shop.Registry', {
    enrol: { kind: 'reqres', in: { shop: wire.reference('shop.Shop') } },
  });

  async function registry() {
    const scene = await site();
    const enrolled = [];
    const server = await scene.hub.serve(Registry, 'registry', { enrol: ({ shop }) => enrolled.push(shop) });
    return { ...scene, enrolled, registry: scene.robot.stub(Registry, server) };
  }

  test('an address, a server and a stub all arrive as the address, and nil as null', async () => {
    const { robot, hub, registry: stub, enrolled } = await registry();
    const server = await robot.serve(Shop, 'stall', recorder().handlers);
    for (const shop of [server.address, server, robot.stub(Shop, server.address), null]) await stub.enrol({ shop });
    expect(enrolled).toEqual([...Array(3).fill('robot@south/stall'), null]);
    expect(() => hub.stub(Shop, enrolled[3])).toThrow('is null (nil)');
  });

  test('a peer is called back wherever it has roamed since', async () => {
    const { world, robot, hub, north, east, registry: stub, enrolled } = await registry();
    await stub.enrol({ shop: await robot.serve(Shop, 'stall', recorder().handlers) });
    await robot.moveIn(east.address);
    const stall = hub.stub(Shop, enrolled[0]);
    expect(await stall.ask({ n: 1 })).toBe(2);
    await robot.moveOut();
    const pending = stall.ask({ n: 2 });
    await world.advance(5_000);
    await robot.moveIn(north.address);
    expect(await pending).toBe(4);
  });
});
