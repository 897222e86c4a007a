import { readFileSync } from 'node:fs';
import { connect } from 'esperanto-broker';
import { expect, onTestFinished, test } from 'vitest';
import { connectDevice } from '../support/devices.js';
import { startInspected } from '../support/inspected.js';
import { testRealm } from '../support/realm.js';
import { MyService } from './gen/my-service.js';

const ignore = () => {};

test('a call is followed from its wait, by way of its handler, to its reply', async () => {
  const north = await startInspected('north');
  const robot = await connectDevice('robot@north', north.address);
  const find = async (query = { from: robot.id, to: 'hub@north/desk' }) => (await north.ask('calls', query)).calls[0];
  const answer = robot.stub(MyService, 'hub@north/desk').fooB({ op: 20 });
  await expect
    .poll(find)
    .toMatchObject({ state: 'waiting', explanation: expect.stringContaining('not known to have connected') });
  const { id, tuple } = await find();
  expect(tuple).toMatchObject({ kind: 'request', operation: 'MyService.fooB', preview: '{ op: 20 }' });

  const hub = await connectDevice('hub@north', north.address);
  expect((await find({ id })).explanation).toContain('serves no peer called desk');
  let finish;
  const running = new Promise((started) => {
    const fooB = (_, call) => (started(call.id), new Promise((resolve) => (finish = resolve)));
    void hub.serve(MyService, 'desk', { fooA: ignore, fooB });
  });
  expect(await running).toBe(id);
  expect((await find({ id })).state).toBe('running');

  await robot.moveOut();
  await expect.poll(async () => (await north.ask('devices', { state: 'offline' })).total).toBe(1);
  finish({ returnValue: 1, result: 2 });
  await expect.poll(() => find({ id })).toMatchObject({ reply: true, state: 'waiting', from: robot.id });
  await robot.moveIn();
  await answer;
  await expect.poll(() => find({ id })).toMatchObject({ state: 'done' });
  await expect.poll(async () => (await north.ask('mailboxes')).total).toBe(0);
});

test('a call that never waited is known to be done, and one that was never made is not', async () => {
  const north = await startInspected('north');
  const [hub, robot] = await Promise.all(['hub@north', 'robot@north'].map((id) => connectDevice(id, north.address)));
  let id = '';
  await hub.serve(MyService, 'desk', { fooA: (_, call) => void (id = call.id), fooB: ignore });
  await robot.stub(MyService, 'hub@north/desk').fooA({ name: 'x' });
  await expect
    .poll(async () => id && (await north.ask('calls', { id })).calls)
    .toMatchObject([
      { state: 'done', operation: expect.stringContaining('MyService.foo'), at: expect.stringMatching(/^20/) },
    ]);

  await robot.moveOut();
  await expect
    .poll(() => north.ask('calls', { id: `${id}0`, from: robot.id }))
    .toMatchObject({ calls: [], complete: true, summary: expect.stringContaining('may still be in its own outbox') });
});

test('a call for another domain is traced there, and a lost link is named as the cause', async () => {
  const north = await startInspected('north');
  const south = await startInspected('south', { join: north.federation });
  const robot = await connectDevice('robot@north', north.address);
  const rover = await connectDevice('rover@north', north.address);
  await rover.moveIn(south.address);
  await expect
    .poll(async () => (await north.ask('handovers')).items)
    .toMatchObject([{ device: rover.id, from: 'north', to: 'south' }]);

  const desk = robot.stub(MyService, 'rover@north/desk');
  await desk.fooA({ name: 'first' });
  await expect
    .poll(async () => (await north.ask('calls', { to: rover.id })).calls)
    .toMatchObject([
      { state: 'waiting', mediator: 'south', tuple: null, trail: [{ mediator: 'north', state: 'forwarded' }] },
    ]);
  expect((await south.ask('calls', { to: rover.id })).calls).toMatchObject([{ state: 'waiting' }]);
  expect((await north.ask('status')).domains).toMatchObject([
    { domain: 'north', link: 'self', online: 1 },
    { domain: 'south', link: 'up', online: 1, rttMs: expect.any(Number) },
  ]);

  await rover.moveOut();
  await south.close();
  await desk.fooA({ name: 'second' });
  expect((await north.ask('status')).domains[1]).toMatchObject({ link: 'down', online: 0, backlog: 1 });
  expect((await north.ask('mailboxes')).items).toMatchObject([
    { mailbox: rover.id, lanes: [{ lane: 'desk', cause: 'link_down', oldest: { preview: "{ name: 'second' }" } }] },
  ]);
  await robot.close({ timeout: 0 });
});

test('what expires, is refused or is dropped is listed with its cause, and each call by itself', async () => {
  const north = await startInspected('north', { limits: { mailboxTuples: 3 } });
  const [robot, panel] = await Promise.all(
    ['robot@north', 'panel@north'].map((id) => connectDevice(id, north.address)),
  );
  await panel.subscribe('n > 0', ignore);
  await panel.moveOut();
  await expect.poll(async () => (await north.ask('devices', { state: 'offline' })).total).toBe(1);
  const call = (to, lease) => robot.stub(MyService, to).fooA({ name: 'x' }, { lease });
  const addresses = ['panel@north/a', 'panel@north/a', 'ghost@north/a', 'robot@north/a', 'hub@nroth/a'];
  await Promise.allSettled(addresses.map((to) => call(to, 800)));
  for (let n = 1; n <= 3; n++) await call('full@north/a', 60_000);
  await expect(call('full@north/a', 60_000)).rejects.toMatchObject({ code: 'resource_exhausted' });
  for (let n = 1; n <= 5; n++) await robot.publish({ n });

  const losses = async () =>
    (await north.ask('losses')).items.map(({ fate, to, cause, count }) => `${fate} ${to} ${cause} ${count}`).sort();
  const letters = async () =>
    (await north.ask('dead-letters')).items.map(({ to, reason }) => `${to}: ${reason}`).sort();
  await expect
    .poll(letters)
    .toEqual(
      [
        /^ghost@north\/a: .* is not known to have connected/,
        /^hub@nroth\/a: .* no mediator of a domain called nroth/,
        /^panel@north\/a: .* is offline/,
        /^panel@north\/a: .* is offline/,
        /^robot@north\/a: .* serves no peer called a/,
      ].map((pattern) => expect.stringMatching(pattern)),
    );
  await expect
    .poll(losses)
    .toEqual(['dropped panel@north resource_exhausted 2', 'refused full@north/a resource_exhausted 1']);
  const [{ id }] = (await north.ask('dead-letters', { search: 'GHOST' })).items;
  expect((await north.ask('calls', { id })).summary).toMatch(
    /^Its lease ran out, and ghost@north is not known to have connected; .* No delivery is on record,/,
  );
  await robot.close({ timeout: 0 });
});

test('a call is found deep in a backlog, and a search that stops early says so', async () => {
  const north = await startInspected('north');
  const robot = await connectDevice('robot@north', north.address);
  const desk = robot.stub(MyService, 'hub@north/desk');
  await Promise.all(Array.from({ length: 700 }, (_, n) => desk.fooA({ name: `${n + 1}` })));
  const broad = await north.ask('calls', { from: robot.id });
  expect(broad).toMatchObject({ complete: false, summary: expect.stringContaining('at least 20') });
  const { calls } = await north.ask('calls', { id: broad.calls[0].id.replace(/\d+$/, '700') });
  expect(calls).toMatchObject([{ state: 'waiting', tuple: { preview: "{ name: '700' }" } }]);
  await robot.close({ timeout: 0 });
});

test('in a realm, values are shown only behind a token', async () => {
  const realm = await testRealm();
  for (const adminToken of [undefined, 'correct-horse-battery']) {
    const north = await startInspected('north', { credentials: await realm.mediator('north'), adminToken });
    const robot = await connect({ credentials: await realm.device('robot@north'), mediators: [north.address] });
    onTestFinished(() => robot.close({ timeout: 0 }));
    await robot.space.write({ to: 'safe@north', params: { pin: 1234 } });
    expect(await north.ask('mailboxes')).toMatchObject({ code: 'unauthenticated' });
    const token = adminToken ?? readFileSync(north.adminTokenFile, 'utf8').trim();
    const { items } = await north.ask('mailboxes', {}, { authorization: `Bearer ${token}` });
    expect(items[0].lanes[0].oldest.preview).toBe('{ pin: 1234 }');
  }
});

test('a question that cannot be answered is told what to change', async () => {
  const { ask } = await startInspected('north');
  for (const [route, query, remedy] of [
    ['devices', { serach: 'x' }, 'It takes search'],
    ['devices', { limit: '1001' }, 'from 0 to 1000'],
    ['devices', { offset: '-1' }, 'whole number'],
    ['devices', { state: 'up' }, 'online, offline'],
    ['calls', { id: ' ' }, 'its sender'],
    ['calls', { id: 'a call' }, 'not a call id'],
    ['calls', { from: 'robot'.repeat(200) }, 'longer than any address'],
    ['calls', { to: 'group:all' }, 'Give a member'],
  ])
    expect(await ask(route, query)).toEqual({ code: 'invalid_argument', message: expect.stringContaining(remedy) });
});
