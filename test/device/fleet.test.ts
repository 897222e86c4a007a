import { describe, expect, test } from 'vitest';
import { defineInterface, RolloutError, wire } from '../../device/index.js';
import { gate, openShop, outcomeOf, recorder, Shop, site } from './site.js';

const DAY_MS = 86_400_000;
const CONFIG = { retain: 'config' };
const CONSUMED = { until: 'consumed' } as const;

async function van(world, id: string, { work = undefined, groups = ['vans'], ...options } = {}) {
  const scene = { device: await world.connect({ id, ...options }), ran: [], calls: [], server: undefined, serve };
  async function serve() {
    const { handlers } = recorder((args, call) => (scene.ran.push(args.n), scene.calls.push(call), work?.(args, call)));
    scene.device.on('handlerError', () => {});
    scene.server = await scene.device.serve(Shop, 'shop', handlers, { groups });
    await world.advance(1_000);
  }
  await serve();
  return scene;
}

async function office(options = {}) {
  const scene = await site(options);
  const device = await scene.world.connect({ id: 'office@north', state: 'office.state' });
  return { ...scene, office: device, vans: device.stub(Shop, 'group:vans') };
}

test('a roll-out counts a van as failed once what waited for it is purged', async () => {
  const { world, north, vans } = await office();
  await van(world, 'well@south');
  await van(world, 'wrecked@south', { state: 'van.state' });
  world.crash('wrecked@south');
  await world.advance(30_000);
  const rollout = outcomeOf(vans.tell({ n: 1 }, { ...CONSUMED, timeout: 60_000 }));
  await world.advance(1_000);
  await north.deadLetters.purgeAddress('wrecked@south');
  expect(await world.run(rollout)).toMatchObject({
    done: ['well@south'],
    failed: [{ device: 'wrecked@south', code: 'aborted' }],
  });
});

describe('a retained call', () => {
  test('reaches a replacement unit, which has the same id and a new state file, but not a unit that restarts', async () => {
    const { world, vans } = await office();
    await vans.tell({ n: 1 }, CONFIG);
    const ran = [];
    for (const state of ['old.state', 'old.state', 'new.state', 'new.state']) {
      ran.push((await van(world, 'van@south', { state })).ran);
      world.crash('van@south');
    }
    expect(ran).toEqual([[1], [], [1], []]);
  });

  test('reaches a van that joins later, which can tell, and only the latest does', async () => {
    const { world, vans } = await office();
    const early = await van(world, 'early@south');
    for (const n of [1, 2]) await vans.tell({ n }, CONFIG);
    await vans.tell({ n: 3 });
    const late = await van(world, 'late@east');
    expect([early.ran, late.ran]).toEqual([[1, 2, 3], [2]]);
    expect([early.calls[1], late.calls[0]]).toMatchObject([
      { retained: false, from: 'office@north' },
      { retained: true, from: 'office@north', id: early.calls[1].id },
    ]);
  });

  test('outlasts the longest lease and restarts, unless it has a lease', async () => {
    const { world, vans } = await office();
    await vans.tell({ n: 1 }, { retain: true });
    await vans.tell({ n: 2 }, { retain: 'offer', lease: DAY_MS });
    world.crash('north');
    world.stepClock('north', 45 * DAY_MS);
    await world.restart('north');
    await world.advance(10_000);
    const { ran, calls } = await van(world, 'late@east');
    expect(ran).toEqual([1]);
    expect(calls[0].age).toBeGreaterThan(45 * DAY_MS);
  });

  test('waits for a member that is away for longer than the default lease', async () => {
    const { world, vans, north } = await office();
    const { device, ran } = await van(world, 'van@north');
    await device.moveOut();
    await vans.tell({ n: 1 }, CONFIG);
    world.crash('north');
    world.stepClock('north', 10 * DAY_MS);
    await world.restart('north');
    await device.moveIn(north.address);
    await world.advance(5_000);
    expect(ran).toEqual([1]);
  });

  test('is cleared from any domain, also across a partition and a restart', async () => {
    const { world, vans, robot } = await office();
    await vans.tell({ n: 1 }, CONFIG);
    await vans.tell({ n: 2 }, { retain: 'other' });
    const member = await van(world, 'member@south');
    world.partition('north');
    await world.advance(30_000);
    await robot.stub(Shop, 'group:vans').tell.clear('config');
    await world.restart('south');
    world.heal();
    await world.advance(60_000);
    expect((await van(world, 'late@north')).ran).toEqual([2]);
    expect(member.ran).toEqual([1, 2]);
    await vans.tell({ n: 3 }, CONFIG);
    expect((await van(world, 'later@east')).ran).toEqual([2, 3]);
  });

  test('shares its key with no other group, method, server or event', async () => {
    const { world, hub, robot, server, handlers } = await openShop();
    const Lamp = defineInterface('shop.Lamp', { tell: { kind: 'oneway', in: { n: wire.long } } });
    await robot.stub(Shop, 'group:vans').tell({ n: 1 }, CONFIG);
    await server.clients.announce({ n: 2 }, CONFIG);
    await (await robot.serve(Shop, 'shop', handlers)).clients.announce({ n: 3 }, CONFIG);
    await robot.stub(Shop, 'group:bikes').tell({ n: 4 }, CONFIG);
    await hub.publish({ n: 5 }, CONFIG);
    await hub.stub(Lamp, 'group:vans').tell({ n: 6 }, CONFIG);
    await hub.stub(Lamp, 'group:vans').tell.clear('config');
    const { device, ran } = await van(world, 'van@east', { groups: ['vans', 'bikes'] });
    const [one, all, filtered] = [recorder(), recorder(), recorder()];
    await device.listen(Shop, 'hub@north/shop', one.handlers);
    await device.listen(Shop, '*', all.handlers);
    await device.listen(Shop, '*', filtered.handlers, { where: 'n > 2' });
    await device.subscribe('true', ({ attributes }) => ran.push(attributes.n));
    await world.advance(1_000);
    expect([ran, one.ran, all.ran, filtered.ran].map((list) => list.sort())).toEqual([[1, 4, 5], [2], [2, 3], [3]]);
  });

  test('never follows a newer one, though the van has restarted in between', async () => {
    const { world, vans, robot } = await office();
    await vans.tell({ n: 1 }, CONFIG);
    world.partition('north');
    await world.advance(30_000);
    await robot.stub(Shop, 'group:vans').tell({ n: 2 }, CONFIG);
    // North hears of the van before it hears of the newer value.
    const late = await van(world, 'van@east', { state: 'van.state' });
    late.device = await world.restart('van@east');
    await late.serve();
    world.crash('south');
    world.heal();
    await world.advance(60_000);
    expect(late.ran).toEqual([2]);
  });

  test('that waited in an outbox does not undo one that was made meanwhile', async () => {
    const { world, office: device, vans, robot, north } = await office();
    const member = await van(world, 'member@east');
    await device.moveOut();
    await vans.tell({ n: 1 }, { ...CONFIG, until: 'queued' });
    await world.advance(60_000);
    await robot.stub(Shop, 'group:vans').tell({ n: 2 }, CONFIG);
    await device.moveIn(north.address);
    await world.advance(5_000);
    expect([member.ran, (await van(world, 'late@south')).ran]).toEqual([[2], [2]]);
  });

  test('comes once to a membership, and again to a new one', async () => {
    const { world, vans, south } = await office();
    await vans.tell({ n: 1 }, CONFIG);
    const member = await van(world, 'van@east', { state: 'van.state' });
    await member.device.moveIn(south.address);
    await world.restart('north');
    member.device = await world.restart('van@east');
    await member.serve();
    await world.advance(30_000);
    expect(member.ran).toEqual([1]);
    await member.server.close();
    await member.serve();
    expect(member.ran).toEqual([1, 1]);
  });

  test.each([20, 30, 40, 50])('reaches a newcomer whose mediator dies %i ms after it has joined', async (afterMs) => {
    const { world, vans } = await office();
    await vans.tell({ n: 1 }, CONFIG);
    const device = await world.connect({ id: 'van@north' });
    const { ran, handlers } = recorder();
    world.block('north', 'van@north');
    void device.serve(Shop, 'shop', handlers, { groups: ['vans'] });
    await world.advance(afterMs);
    await world.restart('north');
    world.heal();
    await world.advance(60_000);
    expect(ran).toEqual([1]);
  });

  test('is refused past the limit, and clearing makes room', async () => {
    const { world } = await site();
    await world.mediator({ domain: 'west', limits: { retainedEvents: 1 } });
    const { tell } = (await world.connect({ id: 'office@west' })).stub(Shop, 'group:vans');
    await tell({ n: 1 }, CONFIG);
    await expect(tell({ n: 2 }, { retain: 'other' })).rejects.toMatchObject({ code: 'resource_exhausted' });
    await tell.clear('config');
    await tell({ n: 3 }, { retain: 'other' });
    expect((await van(world, 'van@north')).ran).toEqual([3]);
  });

  test('takes its key from the defaults of its stub', async () => {
    const { world, office: device } = await office();
    const { tell } = device.stub(Shop, 'group:vans', CONFIG);
    await tell({ n: 1 });
    expect((await van(world, 'a@south')).ran).toEqual([1]);
    await tell.clear();
    expect((await van(world, 'b@south')).ran).toEqual([]);
  });

  test.each([
    [/retain is ""/, 'group:vans', { retain: '' }],
    [/retain is 7/, 'group:vans', { retain: 7 }],
    [/no option "retain"/, 'hub@north/shop', CONFIG],
    [/Give until: 'consumed' too/, 'group:vans', { onProgress() {} }],
  ])('names the mistake: %s', async (message, to, options) => {
    const { robot } = await site();
    await expect(robot.stub(Shop, to).tell({ n: 1 }, options)).rejects.toThrow(message);
  });
});

describe('a roll-out', () => {
  const broken = { work: () => Promise.reject(new Error('disk full')) };

  test('names who is done and who failed, and leaves out members of other interfaces', async () => {
    const { world, vans, robot, hub } = await office();
    await van(world, 'b@south');
    await van(world, 'a@east');
    await van(world, 'c@east', broken);
    const Lamp = defineInterface('shop.Lamp', { dim: { kind: 'oneway', in: {} } });
    await robot.serve(Lamp, 'lamp', { dim() {} }, { groups: ['vans', 'lamps'] });
    await hub.space.subscribe({ to: 'group:vans' }, () => {});
    const misdirected = hub.stub(Shop, 'group:lamps').tell({ n: 1 }, CONSUMED);
    expect(await outcomeOf(misdirected)).toMatchObject({ code: 'not_found', mayHaveRun: false });
    expect(await vans.tell({ n: 1 }, CONSUMED)).toEqual({
      done: ['a@east', 'b@south'],
      failed: [{ device: 'c@east', code: 'unknown', message: 'disk full' }],
    });
    expect(await vans.tell({ n: 2 })).toBeUndefined();
  });

  test('of a notification names its listeners, of which there may be none', async () => {
    const { server, robot } = await openShop();
    expect(await server.clients.announce({ n: 1 }, CONSUMED)).toEqual({ done: [], failed: [] });
    await robot.listen(Shop, '*', recorder().handlers);
    expect(await server.clients.announce({ n: 2 }, CONSUMED)).toEqual({ done: ['robot@south'], failed: [] });
  });

  test.each([
    ['takes it back from', {}, []],
    ['leaves a retained one for', CONFIG, [1]],
  ])('that times out names who is missing, and %s them', async (_, options, later) => {
    const { world, vans, south } = await office();
    await van(world, 'a@south');
    const away = await van(world, 'b@east');
    await away.device.moveOut();
    const error = await outcomeOf(vans.tell({ n: 1 }, { ...CONSUMED, ...options, timeout: 5_000 }));
    expect(error).toBeInstanceOf(RolloutError);
    expect(error).toMatchObject({ code: 'deadline_exceeded', done: ['a@south'], failed: [], missing: ['b@east'] });
    expect(error.message).toContain('No answer has come from b@east.');
    await world.advance(5_000);
    await away.device.moveIn(south.address);
    await world.advance(5_000);
    expect(away.ran).toEqual(later);
  });

  test('to a group without members is not found, unless some may be out of reach or are to come', async () => {
    const { world, office: device } = await office();
    const tell = (group, options = {}) =>
      outcomeOf(device.stub(Shop, group).tell({ n: 1 }, { ...CONSUMED, ...options }));
    await van(world, 'a@south');
    const mistyped = { code: 'not_found', mayHaveRun: false, message: expect.stringContaining('mean group:vans?') };
    expect(await tell('group:vanz')).toMatchObject(mistyped);
    expect(await tell('group:vanz', CONFIG)).toMatchObject(mistyped);
    expect(await tell('group:trucks')).toMatchObject({ code: 'not_found' });
    expect(await tell('group:trucks', CONFIG)).toEqual({ done: [], failed: [] });
    world.crash('north');
    await world.restart('north');
    await world.advance(30_000);
    expect((await van(world, 'b@south', { groups: ['trucks', 'vanz'] })).ran).toEqual([1]);
    world.partition('east');
    await world.advance(60_000);
    expect(await tell('group:drones')).toMatchObject({ code: 'unavailable', message: expect.stringContaining('east') });
  });

  test('is picked up by its key after a restart, with the answers from before, during and after it', async () => {
    const { world, vans, south } = await office();
    const slow = gate();
    await van(world, 'before@south');
    await van(world, 'broken@south', broken);
    await van(world, 'during@east', { work: () => slow.opened });
    const after = await van(world, 'after@east');
    await after.device.moveOut();
    const options = { ...CONSUMED, ...CONFIG, key: 'v1', timeout: 5_000 };
    expect(await outcomeOf(vans.tell({ n: 1 }, options))).toMatchObject({ missing: ['after@east', 'during@east'] });
    world.crash('office@north');
    slow.open();
    await world.advance(60_000);

    let device = await world.restart('office@north');
    const seen = [];
    const onProgress = ({ done, missing }) => seen.push([done.length, missing.length]);
    expect(await outcomeOf(device.result('v1', { timeout: 5_000, onProgress }))).toMatchObject({
      done: ['before@south', 'during@east'],
      missing: ['after@east'],
    });
    expect(seen.at(-1)).toEqual([2, 1]);
    await after.device.moveIn(south.address);
    const outcome = { done: ['after@east', 'before@south', 'during@east'], failed: [{ device: 'broken@south' }] };
    expect(await device.stub(Shop, 'group:vans').tell({ n: 1 }, options)).toMatchObject(outcome);
    device = await world.restart('office@north');
    expect(await device.result('v1')).toMatchObject(outcome);
    expect(after.ran).toEqual([1]);
  });

  test('that is replaced resolves with the answers so far, also in a later process', async () => {
    const { world, vans, south } = await office();
    await van(world, 'here@south');
    const away = await van(world, 'away@east');
    await away.device.moveOut();
    const latest = { ...CONFIG, replace: 'config' };
    await outcomeOf(vans.tell({ n: 1 }, { ...latest, ...CONSUMED, key: 'v1', timeout: 5_000 }));
    const device = await world.restart('office@north');
    await device.stub(Shop, 'group:vans').tell({ n: 2 }, latest);
    expect(await device.result('v1', { timeout: 5_000 })).toEqual({ done: ['here@south'], failed: [] });
    await away.device.moveIn(south.address);
    await world.advance(5_000);
    expect(away.ran).toEqual([2]);
  });

  test("of a service's notification has one key for all its members, and counts a listening service once", async () => {
    const { world, hub, robot } = await site();
    const serve = (device) => device.serve(Shop, 'shop', recorder().handlers, { service: 'shops' });
    const [one, other] = [await serve(hub), await serve(robot)];
    await one.clients.announce({ n: 1 }, CONFIG);
    await other.clients.announce({ n: 2 }, CONFIG);
    await world.advance(1_000);
    const { ran, handlers } = recorder();
    for (const id of ['a@east', 'b@east'])
      await (await world.connect({ id })).listen(Shop, 'service:shops', handlers, { service: 'audit' });
    expect(await one.clients.announce({ n: 3 }, CONSUMED)).toEqual({ done: ['service:audit@east'], failed: [] });
    expect(ran).toEqual([2, 3]);
  });

  test('that has timed out tells a later process who was missing', async () => {
    const { world, vans } = await office();
    await (await van(world, 'away@east')).device.moveOut();
    await outcomeOf(vans.tell({ n: 1 }, { ...CONSUMED, key: 'v1', timeout: 5_000 }));
    await world.advance(1_000);
    const device = await world.restart('office@north');
    expect(await outcomeOf(device.result('v1'))).toMatchObject({ code: 'deadline_exceeded', missing: ['away@east'] });
  });
});

describe('cancel, from a later process', () => {
  test.each([
    ['a stored group call', {}],
    ['a retained one', CONFIG],
    ['a roll-out that is under way', { ...CONFIG, ...CONSUMED, timeout: 2_000 }],
  ])('takes %s back from a van that is away, and from those to come', async (_, options) => {
    const { world, vans, south, east } = await office();
    const away = await van(world, 'away@east');
    await away.device.moveOut();
    await outcomeOf(vans.tell({ n: 1 }, { key: 'v1', ...options }));
    await world.advance(5_000);
    const device = await world.restart('office@north');
    await device.moveIn(south.address);
    expect(await device.cancel('v1')).toEqual({ mayHaveRun: true });
    await world.advance(5_000);
    await away.device.moveIn(east.address);
    expect([(await van(world, 'late@north')).ran, away.ran]).toEqual([[], []]);
    expect(await outcomeOf(device.result('v1'))).toMatchObject({ code: 'cancelled' });
  });

  test('finds the listeners of a notification by their filters', async () => {
    const { world, office: first, robot, south } = await office();
    const { ran, handlers } = recorder();
    await robot.listen(Shop, '*', handlers, { where: 'n > 0' });
    await robot.moveOut();
    const { clients } = await first.serve(Shop, 'shop', recorder().handlers);
    for (const n of [1, 2]) await clients.announce({ n }, { key: `v${n}` });
    await world.advance(1_000);
    await (await world.restart('office@north')).cancel('v1');
    await world.advance(5_000);
    await robot.moveIn(south.address);
    await world.advance(5_000);
    expect(ran).toEqual([2]);
  });

  test('leaves the value that has replaced it, and reaches a holder that was cut off', async () => {
    const { world, office: device, vans, south } = await office();
    await vans.tell({ n: 1 }, { ...CONFIG, key: 'v1' });
    await vans.tell({ n: 2 }, { ...CONFIG, key: 'v2' });
    await device.cancel('v1');
    expect((await van(world, 'a@east')).ran).toEqual([2]);
    await device.moveIn(south.address);
    world.partition('north');
    await world.restart('south');
    await world.advance(30_000);
    await device.cancel('v2');
    await world.advance(5_000);
    world.heal();
    await world.advance(60_000);
    expect((await van(world, 'b@north')).ran).toEqual([]);
  });
});
