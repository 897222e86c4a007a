import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { connectDevice } from '../support/devices.js';
import { startInspected } from '../support/inspected.js';
import { scratchFolder } from '../support/scratch.js';
import { MyService } from './gen/my-service.js';

const ignore = () => {};

async function caller(id: string, address: string) {
  const device = await connectDevice(id, address);
  onTestFinished(() => device.close({ timeout: 0 }));
  return device;
}

test('handovers keep their times over a restart, and those made meanwhile get theirs', async () => {
  const data = scratchFolder();
  const south = await startInspected('south');
  const west = await startInspected('west', { join: south.federation });
  const before = await startInspected('north', { data, join: south.federation });
  const [van, truck] = [await caller('van@south', south.address), await caller('truck@south', south.address)];
  await van.moveIn(west.address);
  await expect.poll(async () => (await before.ask('handovers')).total).toBe(1);
  const [seen] = (await before.ask('handovers')).items;
  await before.close();
  await truck.moveIn(west.address);
  await sleep(1_500);

  const restartedAt = Date.now();
  const north = await startInspected('north', { data, join: south.federation });
  await expect.poll(async () => (await north.ask('handovers')).items).toMatchObject([{ device: truck.id }, seen]);
  const [missed] = (await north.ask('handovers')).items;
  expect(Date.parse(missed.at)).toBeLessThan(restartedAt);
});

test('a lease that ended while the mediator was stopped is dated when it ended', async () => {
  const data = scratchFolder();
  const before = await startInspected('north', { data });
  const robot = await caller('robot@north', before.address);
  await robot.stub(MyService, 'hub@north/desk').fooA({ name: 'ant' }, { lease: 1_500 });
  await before.close();
  await sleep(2_500);

  const restartedAt = Date.now();
  const north = await startInspected('north', { data });
  await expect
    .poll(async () => (await north.ask('dead-letters')).items)
    .toMatchObject([{ kind: 'oneway', method: 'MyService.fooA', preview: "{ name: 'ant' }" }]);
  expect(Date.parse((await north.ask('dead-letters')).items[0].diedAt)).toBeLessThan(restartedAt);
});

test('a flood of losses is counted in full, and pushes out no other call', async () => {
  const data = scratchFolder();
  const limits = { mailboxTuples: 1, storeBytes: 4 * 2 ** 20 };
  const before = await startInspected('north', { data, limits });
  const robot = await caller('robot@north', before.address);
  const overfill = async (to: string, calls: number, name: string) => {
    const stub = robot.stub(MyService, `${to}@north/desk`);
    await stub.fooA({ name: 'first' });
    for (let n = 0; n < calls; n++) await expect(stub.fooA({ name })).rejects.toThrow('is full');
  };
  await overfill('lone', 1, 'precious');
  for (const to of ['a', 'b', 'c']) await overfill(to, 150, 'x'.repeat(500));
  await before.close();

  const north = await startInspected('north', { data, limits });
  const { items } = await north.ask('losses', { limit: '1000' });
  expect(items.reduce((sum, { count }) => sum + count, 0)).toBe(451);
  expect(items.length).toBeLessThan(120);
  expect(items.at(-1)).toMatchObject({ to: 'lone@north/desk', preview: "{ name: 'precious' }" });
  const counted = items.find(({ count }) => count > 1).id.replace(/\d+$/, '140');
  expect((await north.ask('losses', { search: counted })).items).toMatchObject([{ id: counted }]);
  expect((await north.ask('calls', { id: counted })).calls).toMatchObject([{ state: 'refused' }]);
});

test('calls of two methods that waited together are each found under their own', async () => {
  const north = await startInspected('north');
  const desk = (await caller('robot@north', north.address)).stub(MyService, 'hub@north/desk');
  await desk.fooA({ name: 'x' });
  const answer = desk.fooB({ op: 1 });
  await expect.poll(async () => (await north.ask('status')).counters.stored).toBe(2);
  const hub = await connectDevice('hub@north', north.address);
  await hub.serve(MyService, 'desk', { fooA: ignore, fooB: () => ({ returnValue: 1, result: 2 }) });
  await answer;
  const found = async (id: string) => (await north.ask('calls', { id })).calls.filter(({ reply }) => !reply);
  await expect.poll(() => found('1')).toMatchObject([{ state: 'done', operation: 'MyService.fooA' }]);
  await expect.poll(() => found('2')).toMatchObject([{ state: 'done', operation: 'MyService.fooB' }]);
});

test('a call is found by part of a name or id, in any case, and van-1 is not van-10', async () => {
  const north = await startInspected('north');
  for (const id of ['Van-1@north', 'Van-10@north'])
    await (await caller(id, north.address)).stub(MyService, 'hub@north/desk').fooA({ name: 'x' });
  const senders = async (query: object) => (await north.ask('calls', query)).calls.map(({ from }) => from).sort();
  const [{ id }] = (await north.ask('calls', { from: 'Van-1@north' })).calls;
  for (const from of ['van-1', 'VAN-1@NORTH']) expect(await senders({ from })).toEqual(['Van-1@north']);
  for (const typed of [id.toLowerCase(), id.toUpperCase(), `"${id}",`, id.slice(0, 10), id.slice(4)])
    expect(await senders({ id: typed }), typed).toEqual(['Van-1@north']);
  for (const query of [{ from: 'van' }, { to: 'HUB/desk' }, { to: 'desk' }])
    expect(await senders(query)).toEqual(['Van-10@north', 'Van-1@north']);
  expect(await senders({ to: 'hub/door' })).toEqual([]);
});

test('a search reaches a domain behind a relay, and brings back neither values nor events', async () => {
  const north = await startInspected('north', { mesh: false });
  const gate = await startInspected('gate', { mesh: false, join: north.federation });
  const south = await startInspected('south', { mesh: false, join: gate.federation });
  const [van, panel] = [await caller('van@south', south.address), await caller('panel@south', south.address)];
  await panel.subscribe('n > 0', ignore);
  await panel.moveOut();
  await van.publish({ n: 1 });
  await van.stub(MyService, 'hub@south/desk').fooA({ name: 'secret' }, { lease: 1_500 });
  await expect.poll(async () => (await south.ask('calls', { from: van.id })).calls).toHaveLength(2);
  await expect
    .poll(() => north.ask('calls', { from: van.id }))
    .toMatchObject({ complete: true, calls: [{ state: 'expired', mediator: 'south', operation: 'MyService.fooA' }] });
  expect(JSON.stringify(await north.ask('calls', { from: van.id }))).not.toContain('secret');
});

test('a request that nobody took in time is listed with its method and values', async () => {
  const north = await startInspected('north');
  const desk = (await caller('robot@north', north.address)).stub(MyService, 'hub@north/desk');
  await expect(desk.fooB({ op: 7 }, { timeout: 1_500 })).rejects.toMatchObject({ code: 'deadline_exceeded' });
  await expect
    .poll(async () => (await north.ask('dead-letters')).items)
    .toMatchObject([{ cause: 'expired', method: 'MyService.fooB', preview: '{ op: 7 }' }]);
  expect((await north.ask('losses')).items).toEqual([]);
});

test.each(['ops.example/north', 'javascript:alert(1)', 'https://me:secret@ops.example/'])(
  '%s is refused as the URL of a console',
  async (consoleUrl) => {
    await expect(startInspected('north', { consoleUrl })).rejects.toThrow(/^consoleUrl must be an https/);
  },
);
