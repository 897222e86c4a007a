import { expect, test } from 'vitest';
import { gate, openShop, outcomeOf, recorder, Shop, smallSite, upTo } from './site.js';

/** A shop whose handler runs until `finish`, and whose progress the test reports. */
async function longJob(options = {}) {
  const { opened, open: finish } = gate();
  const calls = [];
  const scene = await openShop({ ...options, work: (_args, call) => (calls.push(call), opened.then(() => 42)) });
  const heard = [];
  async function start(terms = {}) {
    const onProgress = (value) => heard.push(value);
    const asking = outcomeOf(scene.shop.ask({ n: 1 }, { timeout: 3_600_000, onProgress, ...terms }));
    await scene.world.advance(500);
    return { asking };
  }
  return { ...scene, heard, start, finish, report: (value) => calls.at(-1).progress(value) };
}

test('a caller hears each value of a handler that takes its time, and then the result', async () => {
  const { world, heard, start, report, finish } = await longJob();
  const { asking } = await start();
  const values = [0.1, 'sorting', { done: 3, of: 4n, names: ['a'] }, null];
  for (const value of values) {
    report(value);
    await world.advance(100);
  }
  finish();
  expect([await asking, heard]).toEqual([42, values]);
});

test('a million reports cost a few tuples, and the last is heard', async () => {
  const { world, hub, heard, start, report } = await longJob();
  await start();
  const before = hub.traffic.sent;
  for (let done = 1; done <= 1_000_000; done++) {
    report(done);
    if (done % 10_000 === 0) await world.advance(10);
  }
  await world.advance(200);
  expect(heard).toEqual(heard.toSorted((a, b) => a - b));
  expect([heard.at(-1), heard.length < 25]).toEqual([1_000_000, true]);
  expect(hub.traffic.sent - before).toBeLessThan(5_000);
});

test('nothing is sent to a caller that did not ask', async () => {
  const { world, north, start, report } = await longJob();
  await start({ onProgress: undefined });
  const before = north.counters().forwarded;
  report(1);
  await world.advance(1_000);
  expect(north.counters().forwarded).toBe(before);
});

test.for(['robot', 'hub'])('while the %s is away, only the latest value waits', async (who) => {
  const scene = await longJob();
  const { world, south, east, heard, start, report } = scene;
  await start();
  await scene[who].moveOut();
  for (const done of upTo(600)) {
    report(done);
    await world.advance(100);
  }
  await world.advance(10_000);
  expect(south.counters().backlog).toBeLessThanOrEqual(1);
  expect(south.counters().stored).toBeLessThan(20);

  await scene[who].moveIn(east.address);
  await world.advance(1_000);
  expect(heard).toEqual([599]);
});

test('a value that was held up is not heard after a newer one, nor after the result', async () => {
  const { world, robot, north, south, heard, start, report, finish } = await longJob();
  const { asking } = await start();
  await robot.moveOut();
  report('old');
  await world.advance(1_000);
  world.isolate('south');
  await robot.moveIn(north.address);
  report('new');
  await world.advance(10_000);
  world.heal();
  await world.advance(10_000);
  expect([heard, south.counters().backlog]).toEqual([['new'], 0]);

  await robot.moveOut();
  report('late');
  await world.advance(1_000);
  world.isolate('north');
  finish();
  await world.advance(1_000);
  await robot.moveIn(north.address);
  await asking;
  const atResult = [...heard];
  report('after');
  world.heal();
  await world.advance(10_000);
  expect(heard).toEqual(atResult);
});

test('a server that restarts goes on being heard', async () => {
  const { world, heard, start, report } = await longJob();
  await start();
  for (const done of upTo(20)) {
    report(done);
    await world.advance(100);
  }
  const { handlers } = recorder((_args, { progress }) => (progress('again'), gate().opened));
  await (await world.restart('hub@north')).serve(Shop, 'shop', handlers);
  await world.advance(5_000);
  expect(heard.slice(-2)).toEqual([19, 'again']);
});

test('whoever attaches to a call by its key hears it too, also after a restart', async () => {
  const { world, hub, shop } = await smallSite({ state: 'state.db' });
  let report;
  await hub.serve(Shop, 'shop', recorder((_args, call) => ((report = call.progress), gate().opened)).handlers);
  const heard = [];
  const ask = (stub, who) =>
    outcomeOf(stub.ask({ n: 1 }, { key: 'job', onProgress: (value) => heard.push(`${who} ${value}`) }));
  void [ask(shop, 'first'), ask(shop, 'second')];
  await world.advance(500);
  report(1);
  await world.advance(500);
  void ask((await world.restart('robot@south')).stub(Shop, 'hub@north/shop'), 'third');
  report(2);
  await world.advance(500);
  expect(heard).toEqual(['first 1', 'second 1', 'third 2']);
});

test("progress has its request's priority", async () => {
  const { world, hub, heard, start, report } = await longJob({ access: { bandwidth: 32_000 } });
  await start({ priority: 'urgent' });
  for (const n of upTo(5_000)) void outcomeOf(hub.space.write({ to: 'robot@south', params: { n, text: `${n ** 9}` } }));
  await world.advance(200);
  report('now');
  await world.advance(400);
  expect(heard).toEqual(['now']);
});

test('interceptors see progress on its way out, and may report it', async () => {
  const seen = [];
  const interceptor = {
    outgoing: () => ({ progressed: (value) => seen.push(`observer ${value}`) }),
    incoming: (call) => call.progress('admitted'),
  };
  const { hub, shop } = await smallSite({ interceptors: [interceptor] });
  await hub.serve(Shop, 'shop', recorder().handlers);
  await shop.ask({ n: 1 }, { onProgress: (value) => seen.push(`caller ${value}`) });
  expect(seen).toEqual(['observer admitted', 'caller admitted']);
});

test('mistakes are named', async () => {
  const { server, shop, start, report } = await longJob();
  await start({ onProgress: undefined });
  expect(() => report(() => {})).toThrow('The progress cannot be sent');
  expect(() => report('x'.repeat(20_000))).toThrow('over the limit of 16384');
  await expect(shop.ask({ n: 1 }, { onProgress: true })).rejects.toThrow('Give a function');
  await expect(shop.tell({ n: 1 }, { onProgress() {} })).rejects.toThrow('onProgress');
  expect(() => server.clients.poll({ n: 1 }, { onProgress() {} })).toThrow('reports no progress');
});
