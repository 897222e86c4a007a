import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { createWorld } from '../../tools/sim/index.js';
import { defineInterface } from '../../shared/protocol/interface.js';
import { wire } from '../../shared/protocol/values/wire.js';

const Door = defineInterface('home.Door', {
  unlock: { kind: 'reqres', in: { code: wire.long }, returns: wire.boolean },
  knock: { kind: 'oneway' },
  whoIsIn: { kind: 'solres', out: { name: wire.string } },
});

async function home(options = {}) {
  const world = createWorld({ seed: 7, ...options });
  onTestFinished(() => world.close());
  const [north, south] = [await world.mediator('north'), await world.mediator({ domain: 'south' })];
  const [door, phone] = [await world.connect({ id: 'door@north' }), await world.connect({ id: 'phone@south' })];
  const ran: unknown[] = [];
  const skeleton = {
    unlock: ({ code }) => ran.push(code) > 0,
    knock: () => void ran.push('knock'),
  };
  const server = await door.serve(Door, 'front', skeleton);
  return { world, north, south, door, phone, ran, skeleton, server, front: phone.stub(Door, 'door@north/front') };
}

test('awaiting a call moves time, and starting one does not', async () => {
  const { world, front, ran } = await home();
  const before = world.now;
  const pending = front.unlock({ code: 1 });
  const guarded = front.unlock({ code: 2 }).catch(() => 'failed');
  await sleep(20);
  expect([world.now, ran]).toEqual([before, []]);
  expect(await Promise.all([pending, guarded])).toEqual([true, true]);
  expect(world.now - before).toBeGreaterThanOrEqual(2 * (2 + 10 + 2));
});

test('two mediators behind NATs talk through a third, and only through it', async () => {
  const world = createWorld();
  onTestFinished(() => world.close());
  await world.mediator('shore');
  for (const domain of ['north', 'south']) await world.mediator({ domain, nat: true });
  const [door, phone] = [await world.connect({ id: 'door@north' }), await world.connect({ id: 'phone@south' })];
  await door.serve(Door, 'front', { unlock: () => true, knock: () => {} });
  const unlock = () => phone.stub(Door, 'door@north/front').unlock({ code: 1 }, { timeout: 20_000 });
  expect(await unlock()).toBe(true);

  world.partition('shore', 'north');
  await expect(unlock()).rejects.toMatchObject({ code: 'deadline_exceeded' });
  world.heal('shore', 'north');
  expect(await unlock()).toBe(true);
});

test('without a mesh, a call crosses every link of a line', async () => {
  const world = createWorld({ backbone: { delay: 100 } });
  onTestFinished(() => world.close());
  const line = ['north', 'east', 'west', 'south'];
  for (const [place, domain] of line.entries())
    await world.mediator({ domain, mesh: false, join: line.slice(0, place).slice(-1) });
  const [door, phone] = [await world.connect({ id: 'door@north' }), await world.connect({ id: 'phone@south' })];
  await door.serve(Door, 'front', { unlock: () => true, knock: () => {} });
  await world.advance(5_000);
  const before = world.now;
  await phone.stub(Door, 'door@north/front').unlock({ code: 1 });
  expect(Math.floor((world.now - before) / 100)).toBe(6);
});

test('a roll call can be iterated with no more ado', async () => {
  const { phone, server } = await home();
  await phone.listen(Door, 'door@north/front', { whoIsIn: () => ({ name: 'phone' }) });
  const rollCall = server.clients.whoIsIn({}, { timeout: 2_000 });
  const answers = [];
  for await (const answer of rollCall) answers.push(answer);
  expect(answers).toEqual([{ from: 'phone@south', ok: true, value: { name: 'phone' } }]);
  expect(rollCall.summary.complete).toBe(true);
});

test('a call waits out a partition, or times out in one', async () => {
  const { world, front, ran } = await home();
  world.partition('north', 'south');
  await expect(front.unlock({ code: 1 }, { timeout: 5_000 })).rejects.toMatchObject({ code: 'deadline_exceeded' });
  const pending = front.unlock({ code: 2 }, { timeout: 120_000 });
  await world.advance(60_000);
  expect(ran).toEqual([]);
  world.heal();
  await expect(pending).resolves.toBe(true);
  expect(ran).toEqual([2]);
});

test('what a mediator stored survives its crash, and reaches a restarted device', async () => {
  const { world, front, ran, skeleton } = await home();
  world.crash('door@north');
  await front.knock({});
  for (const name of ['phone@south', 'north', 'south']) world.crash(name);
  await world.advance(10_000);
  await Promise.all([world.restart('north'), world.restart('south')]);
  const door = await world.restart('door@north');
  await door.serve(Door, 'front', skeleton);
  await world.advance(20_000);
  expect(ran).toEqual(['knock']);
});

test('the same seed gives the same times', async () => {
  async function timeOf(seed: number) {
    const { world, north, phone, front } = await home({ seed, access: { loss: 0.2, jitter: 10 } });
    await phone.moveIn(north.address);
    for (let code = 0; code < 10; code++) await front.unlock({ code });
    return world.now;
  }
  expect(await timeOf(1)).toBe(await timeOf(1));
  expect(await timeOf(1)).not.toBe(await timeOf(2));
});

test('run gives up at its limit, and the world goes on', async () => {
  const { world, front } = await home();
  await expect(world.run(new Promise(() => {}), { limit: 5_000 })).rejects.toThrow('not settled after 5s');
  expect(await world.run(() => front.unlock({ code: 1 }))).toBe(true);
});

test('misuse is named', async () => {
  const { world } = await home();
  expect(() => world.partition('nroth')).toThrow(/"nroth".*north, south/);
  expect(() => createWorld({ access: { loss: 10 } })).toThrow('access.loss is 10');
  expect(() => createWorld({ log: console.log })).toThrow('It needs the methods debug, info, warn and error.');
  await expect(world.mediator('north')).rejects.toMatchObject({ code: 'already_exists' });
  await expect(world.connect({ id: 'van@east' })).rejects.toThrow('world.mediator("east")');
  await expect(world.advance(NaN)).rejects.toMatchObject({ code: 'invalid_argument' });
  world.close();
  await expect(world.advance(1)).rejects.toThrow('closed');
});

test('a partition cuts a link that was dialled before its other end existed', async () => {
  // With this delay, a dial is on its way when north gives up waiting and starts.
  const world = createWorld({ seed: 2, backbone: { delay: 350, jitter: 0 } });
  onTestFinished(() => world.close());
  const north = await world.mediator({ domain: 'north', join: ['south'] });
  await world.mediator({ domain: 'south', join: [] });
  await world.advance(5_000);
  expect(north.counters().links).toBe(1);
  world.partition('north', 'south');
  await world.advance(10_000);
  expect(north.counters().links).toBe(0);
});
