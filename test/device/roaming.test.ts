import { describe, expect, test } from 'vitest';
import { eventsOf, gate, openShop, outcomeOf, recorder, Shop, site, upTo } from './site.js';

describe('moving', () => {
  test('calls in flight run once and in order while both ends hand over', async () => {
    const { world, north, south, east, hub, robot, shop, ran } = await openShop();
    const calls = [];
    for (const round of upTo(12)) {
      for (const _ of upTo(20)) calls.push(shop.ask({ n: calls.length }));
      await world.advance(3 * round);
      await Promise.all([
        hub.moveIn([east, south, north][round % 3].address),
        robot.moveIn([north, east][round % 2].address),
      ]);
    }
    expect(await Promise.all(calls)).toEqual(upTo(240).map((n) => 2 * n));
    expect(ran).toEqual(upTo(240));
  });

  test('a reply follows a caller that left before it came', async () => {
    const { opened, open } = gate();
    const { world, east, robot, shop, ran } = await openShop({ work: () => opened.then(() => 7) });
    const call = shop.ask({ n: 1 }, { timeout: 120_000 });
    await world.advance(100);
    await robot.moveOut();
    open();
    await world.advance(60_000);
    await robot.moveIn(east.address);
    expect([await call, ran]).toEqual([7, [1]]);
  });

  test('a handover to a dead mediator fails, and the device stays where it was', async () => {
    const { world, east, robot, shop } = await openShop();
    world.crash('east');
    const error = await outcomeOf(robot.moveIn(east.address, { timeout: 2_000 }));
    expect(error).toMatchObject({ code: 'unavailable', message: expect.stringContaining(east.address) });
    expect([await shop.ask({ n: 1 }), robot.status.domain]).toEqual([2, 'south']);
  });

  test('10,000 calls made offline go out in order', async () => {
    const { east, robot, shop, ran } = await openShop();
    await robot.moveOut();
    for (const n of upTo(9_999)) void shop.tell({ n }, { until: 'queued' });
    await robot.moveIn(east.address);
    await shop.ask({ n: 9_999 });
    expect(ran).toEqual(upTo(10_000));
  });

  test('a backlog of 10,000 survives its sender and its mediator, and follows a receiver that keeps moving', async () => {
    const { world, south, east, hub, robot, shop, ran } = await openShop();
    await hub.moveOut();
    await world.run(async () => {
      for (const n of upTo(9_999)) void shop.tell({ n }, { until: 'queued' });
      await shop.tell({ n: 9_999 });
    });
    world.crash(robot.id);
    await world.restart('north');
    await world.advance(10_000);
    for (const next of [east, south, east]) {
      await hub.moveIn(next.address);
      await world.advance(40);
    }
    await world.advance(30_000);
    expect(ran).toEqual(upTo(10_000));
  });
});

describe('outages', () => {
  test('visitors to one domain reach each other while their homes are down', async () => {
    const { world, east, hub, robot, shop } = await openShop();
    for (const domain of ['north', 'south']) world.crash(domain);
    await Promise.all([hub.moveIn(east.address), robot.moveIn(east.address)]);
    expect(await shop.ask({ n: 1 }, { timeout: 1_000 })).toBe(2);
    const newcomer = await world.connect({ id: 'new@north', mediators: [east.address] });
    expect(await newcomer.stub(Shop, 'hub@north/shop').ask({ n: 2 }, { timeout: 1_000 })).toBe(4);
  });

  test('a device is found in another domain while its home is down', async () => {
    const { world, east, hub, shop } = await openShop();
    world.crash('north');
    await hub.moveIn(east.address);
    expect(await shop.ask({ n: 1 })).toBe(2);
  });

  test('devices come back by themselves to a restarted mediator, with their servers and listeners', async () => {
    const { world, robot, shop, server, ran } = await openShop();
    const client = recorder();
    await robot.listen(Shop, '*', client.handlers);
    for (const domain of ['north', 'south']) world.crash(domain);
    const call = shop.ask({ n: 1 }, { timeout: 120_000 });
    await world.advance(20_000);
    await Promise.all([world.restart('north'), world.restart('south')]);
    expect(await call).toBe(2);
    await server.clients.announce({ n: 2 }, { until: 'consumed' });
    expect([ran, client.ran]).toEqual([[1], [2]]);
  });

  test('a call that a crashed receiver had started comes again, marked, with the same id', async () => {
    const seen = [];
    const note = ({ id, redelivered }) => seen.push({ id, redelivered });
    const { world, shop } = await openShop({ work: (_, call) => (note(call), gate().opened) });
    const call = shop.ask({ n: 1 });
    await world.advance(1_000);
    const hub = await world.restart('hub@north');
    await hub.serve(Shop, 'shop', recorder((_, call) => note(call)).handlers);
    await call;
    expect(seen).toEqual([false, true].map((redelivered) => ({ id: seen[0].id, redelivered })));
  });
});

describe('status', () => {
  test('follows moves and the close, and a handover is never offline', async () => {
    const { north, east, robot } = await site();
    const statuses = eventsOf(robot, 'status');
    expect(robot.status).toMatchObject({ state: 'connected', domain: 'south' });
    expect(robot.status.rtt).toBeGreaterThan(0);
    await robot.moveIn(east.address);
    await robot.moveOut();
    await robot.moveIn(north.address);
    await robot.close();
    expect(statuses.map(({ state, domain, reason }) => `${state} ${domain ?? reason ?? ''}`.trim())).toEqual([
      'connected east',
      'offline moved out',
      'connecting',
      'connected north',
      'closed closed',
    ]);
  });

  test('a device whose mediator dies goes to the next on its list', async () => {
    const { world, south, east } = await openShop();
    const van = await world.connect({ id: 'van@south', mediators: [south.address, east.address] });
    world.crash('south');
    expect(await van.stub(Shop, 'hub@north/shop').ask({ n: 1 })).toBe(2);
    expect(van.status.domain).toBe('east');
  });

  test('with no mediator, connect fails, unless told not to wait', async () => {
    const { world, east } = await openShop();
    world.crash('east');
    const error = await outcomeOf(world.connect({ id: 'a@east' }));
    expect(error).toMatchObject({ code: 'unavailable', message: expect.stringContaining(east.address) });
    const van = await world.connect({ id: 'van@east', wait: false });
    expect(van.status.state).toBe('connecting');
    const call = van.stub(Shop, 'hub@north/shop').ask({ n: 1 });
    await world.restart('east');
    expect(await call).toBe(2);
  });
});

describe('close', () => {
  test('lets calls finish and writes get safe, then refuses more', async () => {
    const { world, robot, shop, ran } = await openShop();
    const call = shop.ask({ n: 1 });
    void shop.tell({ n: 2 }, { until: 'queued' });
    await robot.close();
    await world.advance(1_000);
    expect([await call, ran]).toEqual([2, [1, 2]]);
    await expect(shop.ask({ n: 3 })).rejects.toMatchObject({ code: 'failed_precondition', mayHaveRun: false });
  });

  test('lets a running handler reply, and leaves the rest to the next process', async () => {
    const { opened, open } = gate();
    const work = ({ n }) => opened.then(() => n);
    const { world, hub, shop, ran } = await openShop({ work, serving: { concurrency: 1 } });
    const calls = [1, 2].map((n) => shop.ask({ n }));
    await world.advance(100);
    const closing = hub.close();
    await world.advance(1_000);
    open();
    await closing;
    const next = recorder();
    await (await world.restart('hub@north')).serve(Shop, 'shop', next.handlers);
    expect([await Promise.all(calls), ran, next.ran]).toEqual([[1, 4], [1], [2]]);
  });

  test('cancels what is left at its timeout', async () => {
    let signal;
    const { world, hub, shop } = await openShop({ work: (_, call) => ((signal = call.signal), gate().opened) });
    void outcomeOf(shop.ask({ n: 1 }));
    const own = outcomeOf(hub.stub(Shop, 'ghost@north/shop').ask({ n: 1 }));
    await world.advance(100);
    await world.run(hub.close({ timeout: 1_000 }), { limit: 2_000 });
    expect([(await own).code, signal.reason.code]).toEqual(['cancelled', 'cancelled']);
  });

  test('reports the queued writes that it had to give up', async () => {
    const { robot, shop } = await openShop();
    const expired = eventsOf(robot, 'expired');
    await robot.moveOut();
    await shop.tell({ n: 1 }, { until: 'queued' });
    const awaited = outcomeOf(shop.ask({ n: 2 }));
    await robot.close();
    expect((await awaited).code).toBe('cancelled');
    expect(expired).toMatchObject([{ method: 'tell', error: { code: 'cancelled', mayHaveRun: false } }]);
  });
});
