import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect, defineInterface } from 'esperanto-broker';
import { expect, onTestFinished, test } from 'vitest';
import { connectDevice } from '../support/devices.js';
import { startInspected } from '../support/inspected.js';
import { startNode } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';
import { MyService } from './gen/my-service.js';

const ignore = () => {};
const HANDLERS = { fooA: ignore, fooB: ignore };

test.each([
  ['without a state file', false, 'sent'],
  ['with a state file', true, 'started'],
])('a call whose server, %s, is killed after the work is said to have perhaps run', async (_, hasState, progress) => {
  const north = await startInspected('north');
  const folder = scratchFolder();
  const [ledger, state] = [join(folder, 'ledger'), hasState ? join(folder, 'hub.state') : undefined];
  writeFileSync(ledger, '');
  const startHub = (fate) =>
    startNode('test/e2e/programs/dying-server.js', JSON.stringify({ mediator: north.address, ledger, state, fate }));
  const robot = await connectDevice('robot@north', north.address);
  const order = (key, timeout) => robot.stub(MyService, 'hub@north/desk').fooB({ op: 1 }, { key, timeout });
  const hub = startHub('die');
  await hub.firstLine();
  const failure = order('order-41', 1_500).catch((error) => error);
  await expect.poll(hub.lines).toContain('committed');
  await expect.poll(async () => (await north.ask('calls', { from: robot.id })).calls).toMatchObject([{ progress }]);
  await hub.stop('SIGKILL');
  expect(await failure).toMatchObject({ mayHaveRun: true, message: expect.stringMatching(/It may have run\.$/) });

  // The same key only finds the failure again.
  await expect(order('order-41', 1_500)).rejects.toMatchObject({ code: 'deadline_exceeded', mayHaveRun: true });
  await startHub('live').firstLine();
  const letters = async () => (await north.ask('dead-letters')).items;
  await expect.poll(letters).toMatchObject([{ cause: 'expired', mayHaveRun: true }]);
  const [{ id }] = await letters();
  expect((await north.ask('calls', { id })).summary).toContain('so it may have run');
  await order('order-41/2', 30_000);
  expect(readFileSync(ledger, 'utf8')).toBe('order-41\n');
});

test('a call that waits again, because its receiver left while running it, is not said to have only waited', async () => {
  const north = await startInspected('north');
  const robot = await connectDevice('robot@north', north.address);
  const desk = robot.stub(MyService, 'hub@north/desk');
  const failure = desk.fooB({ op: 1 }, { timeout: 1_500 }).catch((error) => error);
  await expect.poll(async () => (await north.ask('status')).counters.stored).toBe(1);
  const hub = await connectDevice('hub@north', north.address);
  await new Promise((started) => hub.serve(MyService, 'desk', { ...HANDLERS, fooB: () => new Promise(started) }));
  await hub.moveOut();
  await expect
    .poll(async () => (await north.ask('calls', { from: robot.id })).calls)
    .toMatchObject([{ state: 'waiting', progress: 'sent', explanation: expect.stringContaining('it may have run') }]);
  expect((await failure).message).toMatch(/the last report was that hub@north is not known to .* It may have run\.$/);
  await hub.close({ timeout: 0 });
});

test('a call that is refused after a move, and runs all the same, is not advised to be sent again', async () => {
  const north = await startInspected('north');
  // The hub's home lacks the call, so the robot sends it a copy.
  const south = await startInspected('south', { limits: { leaseMs: 60_000 } });
  const robot = await connectDevice('robot@north', north.address);
  const answer = robot.stub(MyService, 'hub@south/desk').fooB({ op: 1 }, { timeout: 120_000 });
  await expect.poll(async () => (await north.ask('status')).counters.stored).toBe(1);
  await robot.moveIn(south.address);
  const reason = expect.stringContaining('one that a mediator had stored before is still delivered');
  const advice = expect.stringContaining('only if its sender got an error');
  await expect.poll(async () => (await south.ask('losses')).items).toMatchObject([{ fate: 'refused', reason, advice }]);

  const hub = await connectDevice('hub@south', north.address);
  await hub.serve(MyService, 'desk', { ...HANDLERS, fooB: () => ({ returnValue: 1, result: 2 }) });
  await robot.moveIn(north.address);
  expect(await answer).toEqual({ returnValue: 1, result: 2 });
});

test('a call that its receiver cannot run, and an event for a process that has ended, each have their own cause', async () => {
  const north = await startInspected('north');
  const [robot, hub] = await Promise.all(['robot@north', 'hub@north'].map((id) => connectDevice(id, north.address)));
  hub.on('handlerError', ignore);
  await hub.serve(defineInterface('MyService', { other: { kind: 'oneway', in: {} } }), 'desk', { other: ignore });
  const call = robot.stub(MyService, 'hub@north/desk').fooA({ name: 'x' }, { until: 'consumed' });
  await expect(call).rejects.toMatchObject({ code: 'unimplemented', mayHaveRun: false });
  await hub.subscribe('n > 0', ignore);
  await hub.moveOut();
  await robot.publish({ n: 1 });
  await connectDevice('hub@north', north.address);
  await expect
    .poll(async () => (await north.ask('losses')).items)
    .toMatchObject([
      { fate: 'dropped', cause: 'unclaimed', reason: expect.stringContaining('a process of hub@north that has ended') },
    ]);
  expect((await north.ask('dead-letters')).items).toMatchObject([{ cause: 'no_such_method', mayHaveRun: false }]);
  expect((await north.ask('calls', { from: robot.id, to: 'hub@north/desk' })).calls).toContainEqual(
    expect.objectContaining({ state: 'dead', deadLetter: true }),
  );
});

test('a membership that lasts by a state file is told from a subscription with a name', async () => {
  const north = await startInspected('north');
  const van = await connect({ id: 'van@north', mediators: [north.address], state: join(scratchFolder(), 'van.state') });
  onTestFinished(() => van.close());
  await van.serve(MyService, 'desk', HANDLERS, { groups: ['vans'] });
  await van.subscribe('n > 0', ignore, { name: 'orders' });
  expect((await north.ask('subscriptions')).items).toMatchObject([
    { topic: 'group:vans', named: false, lasting: true },
    { topic: '', named: true, lasting: false },
  ]);
});
