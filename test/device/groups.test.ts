import { expect, test } from 'vitest';
import { answersOf, gate, openShop, outcomeOf, OutOfStock, recorder, Shop, site, upTo } from './site.js';

async function member(world, id: string) {
  const device = await world.connect({ id });
  const { ran, handlers } = recorder();
  return { device, ran, server: await device.serve(Shop, 'shop', handlers, { groups: ['pickers'] }) };
}

async function listener(world, id: string, work = undefined, server = 'hub@north/shop') {
  const device = await world.connect({ id });
  const { ran, handlers } = recorder(work);
  return { device, ran, listening: await device.listen(Shop, server, handlers) };
}

test('each member of a group runs each call once, even one that was offline and came back elsewhere', async () => {
  const { world, robot, south } = await site();
  const members = [await member(world, 'a@north'), await member(world, 'b@south'), await member(world, 'c@east')];
  await members[2].device.moveOut();
  const pickers = robot.stub(Shop, 'group:pickers');
  await Promise.all(upTo(20).map((n) => pickers.tell({ n })));
  await world.advance(60_000);
  expect(members[2].ran).toEqual([]);
  await members[2].device.moveIn(south.address);
  await pickers.tell({ n: 20 }, { until: 'consumed' });
  expect(members.map(({ ran }) => ran)).toEqual([upTo(21), upTo(21), upTo(21)]);
});

test('a group call reaches those who are members when it is made', async () => {
  const { world, robot } = await site();
  const pickers = robot.stub(Shop, 'group:pickers');
  await pickers.tell({ n: 1 });
  const { ran, server } = await member(world, 'a@north');
  await pickers.tell({ n: 2 }, { until: 'consumed' });
  await server.close();
  await pickers.tell({ n: 3 });
  await world.advance(1_000);
  expect(ran).toEqual([2]);
});

test('a member in a domain that was cut off gets the call afterwards, though its sender is gone', async () => {
  const { world, robot } = await site();
  const { ran } = await member(world, 'a@east');
  world.partition('east', 'south');
  await world.advance(60_000);
  await robot.stub(Shop, 'group:pickers').tell({ n: 1 }, { timeout: 5_000 });
  world.crash(robot.id);
  await world.restart('south');
  world.heal();
  await world.advance(60_000);
  expect(ran).toEqual([1]);
});

test('a group call is not consumed while a member is cut off', async () => {
  const { world, robot } = await site();
  await member(world, 'a@east');
  world.partition('east');
  await world.advance(60_000);
  const call = robot.stub(Shop, 'group:pickers').tell({ n: 1 }, { until: 'consumed', timeout: 5_000 });
  await expect(call).rejects.toMatchObject({ code: 'deadline_exceeded' });
});

test('a cancelled group call never reaches a member that was offline', async () => {
  const { world, robot, south } = await site();
  const { device, ran } = await member(world, 'a@east');
  await device.moveOut();
  const pickers = robot.stub(Shop, 'group:pickers');
  await expect(pickers.tell({ n: 1 }, { until: 'consumed', timeout: 5_000 })).rejects.toThrow('timed out');
  await pickers.tell({ n: 2 });
  await world.advance(5_000);
  await device.moveIn(south.address);
  await world.advance(5_000);
  expect(ran).toEqual([2]);
});

test('a group cannot be asked for one reply', async () => {
  const { robot } = await site();
  await expect(robot.stub(Shop, 'group:pickers').ask({ n: 1 })).rejects.toMatchObject({ code: 'invalid_argument' });
});

test('a listener hears its server, and "*" every server, until it closes', async () => {
  const { world, robot, server, handlers } = await openShop();
  const other = await robot.serve(Shop, 'shop', handlers);
  const [one, all] = [await listener(world, 'one@east'), await listener(world, 'all@east', undefined, '*')];
  await server.clients.announce({ n: 1 }, { until: 'consumed' });
  await other.clients.announce({ n: 2 }, { until: 'consumed' });
  await all.listening.close();
  await server.clients.announce({ n: 3 }, { until: 'consumed' });
  expect(one.ran).toEqual([1, 3]);
  expect(all.ran).toEqual([1, 2]);
});

test('a listener that roams hears every notification once and in order', async () => {
  const { world, north, south, east, server } = await openShop();
  const { device, ran } = await listener(world, 'van@south');
  let n = 0;
  for (const next of [east, north, south, north, east, south]) {
    for (const _ of upTo(10)) void server.clients.announce({ n: n++ });
    await device.moveIn(next.address);
  }
  await world.advance(10_000);
  expect(ran).toEqual(upTo(60));
});

test('a roll call with no listeners is complete at once', async () => {
  const { world, server } = await openShop();
  const rollCall = server.clients.poll({ n: 1 });
  expect(await world.run(answersOf(rollCall), { limit: 1_000 })).toEqual([]);
  expect(rollCall.summary.complete).toBe(true);
});

test('a roll call gives answers and exceptions, and names who is missing', async () => {
  const { world, server } = await openShop();
  await listener(world, 'a@north');
  await listener(world, 'b@south', () => Promise.reject(new OutOfStock({ sku: 'nut' })));
  await (await listener(world, 'c@east')).device.moveOut();
  const rollCall = server.clients.poll({ n: 1 }, { timeout: 5_000 });
  expect(await answersOf(rollCall)).toEqual([
    { from: 'a@north', ok: true, value: { answer: 2 } },
    { from: 'b@south', ok: false, error: expect.any(OutOfStock) },
  ]);
  expect(rollCall.summary).toEqual({ complete: false, missing: ['c@east'], unreachableDomains: [] });
});

test.each([
  ['the listeners of a domain that has only just been cut off', 0, { missing: ['b@east'] }],
  ['a domain that is known to be cut off', 60_000, { unreachableDomains: ['east'] }],
])('a roll call names %s', async (_, agoMs, named) => {
  const { world, server } = await openShop();
  await listener(world, 'a@south');
  await listener(world, 'b@east');
  world.partition('east');
  await world.advance(agoMs);
  const rollCall = server.clients.poll({ n: 1 }, { timeout: 2_000 });
  expect(await answersOf(rollCall)).toMatchObject([{ from: 'a@south' }]);
  expect(rollCall.summary).toMatchObject({ complete: false, ...named });
});

test('leaving a roll call early cancels the handlers that are still running', async () => {
  const { world, server } = await openShop();
  let signal;
  await listener(world, 'quick@south');
  await listener(world, 'slow@east', (_, call) => ((signal = call.signal), gate().opened));
  for await (const _ of server.clients.poll({ n: 1 })) break;
  await world.advance(1_000);
  expect(signal.reason?.code).toBe('cancelled');
});

test('a roll call that reached no mediator fails', async () => {
  const { hub, server } = await openShop();
  await hub.moveOut();
  const error = await outcomeOf(answersOf(server.clients.poll({ n: 1 }, { timeout: 2_000 })));
  expect(error).toMatchObject({ code: 'deadline_exceeded', mayHaveRun: false });
});
