import { status } from '@grpc/grpc-js';
import { EsperantoError } from 'esperanto-broker';
import { expect, test } from 'vitest';
import { noise } from '../support/noise.js';
import { numbers } from '../support/numbers.js';
import { connectDevice } from '../support/devices.js';
import { deadlineIn, failure, gate, NO_LOAD, rig, SoldOut, Till, TO_HUB } from './rig.js';

async function site(handlers, ...flags) {
  const scene = await rig();
  const server = await scene.hub.serve(Till, 'till', { ask() {}, tell() {}, ...handlers });
  return { ...scene, server, ...(await scene.agent(...flags)) };
}
const echo = ({ n, load }) => ({ returnValue: n + 1, echo: load });
const mayHaveRun = (error) => error.metadata.get('esperanto-may-have-run')[0];

test('a stock stub calls a peer, and its options and metadata reach the handler', async () => {
  const calls = [];
  const { rpc } = await site({ ask: (args, call) => (calls.push(call), echo(args)) });
  const entries = {
    ...TO_HUB,
    'esperanto-priority': 'high',
    'esperanto-key-bin': Buffer.from('ordre-é'),
    'esperanto-meta-tenant': 'acme',
    'esperanto-meta-town-bin': Buffer.from('Łódź\r\n'),
    'esperanto-metadata': '{"shiftId": "7"}',
    traceparent: '00-abc',
    authorization: 'Bearer for-this-machine-only',
  };
  expect(await rpc.ask({ n: 1 }, entries)).toMatchObject({ returnValue: 2 });
  expect(calls).toMatchObject([{ from: 'robot@north', priority: 'high', key: 'ordre-é' }]);
  expect(calls[0].metadata).toEqual({ tenant: 'acme', town: 'Łódź\r\n', shiftId: '7', traceparent: '00-abc' });

  expect(await rpc.ask({ n: 1 }, entries)).toMatchObject({ returnValue: 2 });
  expect(calls).toHaveLength(1);
  const listed = rpc.listCalls();
  await listed.ended;
  expect(listed.messages).toMatchObject([{ key: 'ordre-é', method: 'ask', state: 'succeeded' }]);
});

test('a mistake in the metadata is named, and nothing is called', async () => {
  const { rpc } = await site({});
  for (const [call, words] of [
    [() => rpc.ask({}), 'Give the metadata esperanto-to'],
    [() => rpc.ask({}, { 'esperanto-to': 'hub' }), '"hub"'],
    [() => rpc.ask({}, { ...TO_HUB, 'esperanto-lase': '5s' }), 'Did you mean "esperanto-lease"?'],
    [() => rpc.ask({}, { ...TO_HUB, 'esperanto-lease': '5' }), 'is not a time'],
    [() => rpc.ask({}, { ...TO_HUB, 'esperanto-until': 'queued' }), 'Ask takes no metadata "esperanto-until"'],
    [() => rpc.tell({}, { ...TO_HUB, 'esperanto-key-bin': Buffer.from([0xff]) }), 'is not UTF-8'],
    [() => rpc.tell({}, { ...TO_HUB, 'esperanto-metadata': '{"a": secret' }), 'is not JSON'],
    [() => rpc.announce({}), 'esperanto-as'],
    [() => rpc.getStatus({}, TO_HUB), 'Leave it out'],
  ]) {
    const error = await failure(call());
    expect([error.code, mayHaveRun(error), error.details]).toEqual([3, 'false', expect.stringContaining(words)]);
  }
  expect(await failure(rpc.count({}))).toMatchObject({
    code: status.UNIMPLEMENTED,
    details: expect.stringMatching(/CountAll/),
  });
});

test('each code arrives as the gRPC code of its name, and a declared exception with its fields', async () => {
  const codes = numbers(1, 16);
  const { rpc, raisedIn, failureIn } = await site({
    ask({ n, load }) {
      if (n === 0) throw new SoldOut({ sku: 'bølt'.repeat(load.length) });
      throw new EsperantoError(status[n]?.toLowerCase() ?? 'on_strike', `Failure ${n}: ${'é'.repeat(4_000)}`);
    },
  });
  for (const n of codes) {
    const error = await failure(rpc.ask({ n }, TO_HUB));
    expect([error.code, error.details.split(':')[0], mayHaveRun(error)]).toEqual([n, `Failure ${n}`, 'true']);
    expect(encodeURI(error.details).length).toBeLessThan(4_000);
  }
  expect(await failure(rpc.ask({ n: 99 }, TO_HUB))).toMatchObject({
    code: status.UNKNOWN,
    details: expect.stringMatching(/^on_strike/),
  });

  const raised = await failure(rpc.ask({ n: 0, load: noise(1) }, TO_HUB));
  expect(raised.code).toBe(status.FAILED_PRECONDITION);
  expect(raisedIn(failureIn(raised))).toEqual({ type: 'type.googleapis.com/shop.v1.SoldOut', sku: 'bølt' });
  expect((await failure(rpc.ask({ n: 0, load: noise(9_000) }, TO_HUB))).code).toBe(status.FAILED_PRECONDITION);
  expect((await failure(rpc.ask({ n: 0, load: noise(20_000) }, TO_HUB))).code).toBe(status.RESOURCE_EXHAUSTED);
});

test('calls on one channel start in the order made, though a large one takes longer to reach the agent', async () => {
  const started = [];
  const { rpc } = await site({ tell: ({ n }) => void started.push(n) });
  await rpc.getStatus();
  const made = numbers(0, 200);
  const entries = { ...TO_HUB, 'esperanto-until': 'consumed' };
  await Promise.all(made.map((n) => rpc.tell({ n, load: n % 50 === 1 ? noise(1_000_000) : NO_LOAD }, entries)));
  expect(started).toEqual(made);
});

test('a call of nearly 16 MiB goes there and back, and a larger one is refused with the limit', async () => {
  const { rpc } = await site({ ask: echo });
  const load = Buffer.alloc(16 * 2 ** 20 - 100, 7);
  expect((await rpc.ask({ load }, TO_HUB)).echo.equals(load)).toBe(true);
  const error = await failure(rpc.ask({ load: Buffer.alloc(17 * 2 ** 20) }, TO_HUB));
  expect([error.code, mayHaveRun(error), error.details]).toEqual([8, 'false', expect.stringContaining('tupleBytes')]);
});

test('the deadline is the timeout, and its error says where the call waited', async () => {
  const { rpc } = await site({ ask: echo });
  await rpc.moveOut();
  const error = await failure(rpc.ask({}, { ...TO_HUB, ...deadlineIn(6_000) }));
  expect(error).toMatchObject({
    code: status.DEADLINE_EXCEEDED,
    details: expect.stringMatching(/this device has moved out/),
  });
  expect(mayHaveRun(error)).toBe('false');
  await rpc.moveIn();
  expect(await failure(rpc.ask({}, TO_HUB, 28 * 86_400_000))).toMatchObject({
    code: 3,
    details: expect.stringMatching(/24 days/),
  });
});

test("cancelling fires the handler's signal, also for a call with a key", async () => {
  const signals = [];
  const { rpc } = await site({ ask: (_, { signal }) => (signals.push(signal), gate()) });
  for (const [index, entries] of [TO_HUB, { ...TO_HUB, 'esperanto-key': 'k' }].entries()) {
    const call = rpc.ask({}, entries);
    await expect.poll(() => signals).toHaveLength(index + 1);
    call.cancel();
    await failure(call);
    await expect.poll(() => signals[index].reason?.code).toBe('cancelled');
  }
});

test('a call with a key outlasts the deadline of one who attaches to it', async () => {
  const [signals, finish] = [[], gate()];
  const { rpc } = await site({ ask: async (args, { signal }) => (signals.push(signal), await finish, echo(args)) });
  const entries = { ...TO_HUB, 'esperanto-key': 'k' };
  const first = rpc.ask({ n: 1 }, entries);
  await expect.poll(() => signals).toHaveLength(1);
  for (const timeoutMs of [20, 100, 300])
    expect((await failure(rpc.ask({ n: 1 }, entries, timeoutMs))).code).toBe(status.DEADLINE_EXCEEDED);
  finish.open();
  expect(await first).toMatchObject({ returnValue: 2 });
  expect(signals.map(({ aborted }) => aborted)).toEqual([false]);
});

test.for([
  ['a key', { 'esperanto-key': 'k' }],
  ['a long lease', { 'esperanto-lease': '2h' }],
])(
  'the end of a wait that has a deadline, however early it seems, leaves a call with %s running',
  async ([, terms]) => {
    const [signals, finish] = [[], gate()];
    const { rpc, hub } = await site({
      ask: async (args, { signal }) => (signals.push(signal), await finish, echo(args)),
    });
    await hub.serve(Till, 'other', { ask: echo, tell() {} });
    // This is all that an agent sees of an hour's deadline, if it was stalled for that hour before it read the request.
    const call = rpc.ask({ n: 1 }, { ...TO_HUB, ...terms }, 3_600_000);
    await expect.poll(() => signals).toHaveLength(1);
    call.cancel();
    await failure(call);
    for (const n of [1, 2]) await rpc.ask({ n }, { 'esperanto-to': 'hub@north/other' });
    expect(signals[0].aborted).toBe(false);
    finish.open();
  },
);

test('a deadline that passes while the agent is stalled does not cancel a call with a key', async () => {
  const [signals, finish] = [[], gate()];
  const { rpc, child } = await site({
    ask: async (args, { signal }) => (signals.push(signal), await finish, echo(args)),
  });
  const entries = { ...TO_HUB, 'esperanto-key': 'k' };
  const first = rpc.ask({ n: 1 }, entries);
  await expect.poll(() => signals).toHaveLength(1);
  child.kill('SIGSTOP');
  const late = await failure(rpc.ask({ n: 1 }, entries, 300)).finally(() => child.kill('SIGCONT'));
  expect(late.code).toBe(status.DEADLINE_EXCEEDED);
  await rpc.getStatus();
  finish.open();
  expect(await first).toMatchObject({ returnValue: 2 });
  expect(signals.map(({ aborted }) => aborted)).toEqual([false]);
});

test('only the last who waits for a call with a key can cancel it', async () => {
  const signals = [];
  const { rpc } = await site({ ask: (_, { signal }) => (signals.push(signal), gate()) });
  const waits = numbers(0, 3).map(() => rpc.ask({}, { ...TO_HUB, 'esperanto-key': 'k' }));
  await rpc.getStatus();
  await expect.poll(() => signals).toHaveLength(1);
  for (const [index, state] of [
    [1, 'pending'],
    [0, 'pending'],
    [2, 'failed'],
  ]) {
    waits[index].cancel();
    await failure(waits[index]);
    await rpc.getStatus();
    const listed = rpc.listCalls();
    await listed.ended;
    expect(listed.messages).toMatchObject([{ state }]);
  }
  await expect.poll(() => signals[0].reason?.code).toBe('cancelled');
});

test('calls that were queued offline survive a kill of the agent, and only the latest value goes', async () => {
  const scene = await rig();
  const started = [];
  await scene.hub.serve(Till, 'till', {
    ask: (args) => (started.push(args.n), echo(args)),
    tell: ({ n }) => started.push(n),
  });
  const first = await scene.agent('--state', scene.at('robot.db'));
  await first.rpc.moveOut();
  const keyed = { ...TO_HUB, 'esperanto-key': 'order-41' };
  const lost = failure(first.rpc.ask({ n: 41 }, keyed));
  const queued = { ...TO_HUB, 'esperanto-until': 'queued' };
  for (const n of [1, 2, 3]) await first.rpc.tell({ n }, { ...queued, 'esperanto-replace': 'position' });
  await first.rpc.tell({ n: 4 }, queued);
  await first.stop('SIGKILL');
  expect((await lost).code).toBe(status.UNAVAILABLE);

  const second = await scene.agent('--state', scene.at('robot.db'));
  expect(await second.rpc.ask({ n: 41 }, keyed)).toMatchObject({ returnValue: 42 });
  await expect.poll(() => started).toEqual([41, 3, 4]);
});

test('a caller follows the progress of its call', async () => {
  const finish = gate();
  const { rpc } = await site({ ask: async (args, call) => (call.progress({ done: 3 }), await finish, echo(args)) });
  const watch = rpc.watchProgress({ name: 'render' });
  await expect.poll(() => watch.messages).toHaveLength(1);
  const call = rpc.ask({}, { ...TO_HUB, 'esperanto-progress': 'render' });
  await expect
    .poll(() => watch.messages[1]?.value.structValue.params)
    .toMatchObject([{ name: 'done', doubleValue: 3 }]);
  finish.open();
  await call;
  expect((await watch.ended).code).toBe(status.OK);
});

test('a program notifies its listeners, and holds a roll call', async () => {
  const scene = await rig();
  const { rpc } = await scene.agent(...scene.serveFlag);
  const heard = [];
  const counts = {
    'ant@north': ({ n }) => 2 * n,
    'bee@north': () => Promise.reject(new SoldOut({ sku: 'nut' })),
    'cat@north': () => gate(),
  };
  for (const [id, count] of Object.entries(counts)) {
    const device = await connectDevice(id, scene.mediator.address);
    await device.listen(Till, 'robot@north/till', { announce: ({ n }) => heard.push(n), count });
  }
  await rpc.announce({ n: 7 }, { 'esperanto-until': 'consumed' });
  await rpc.announce({ n: 8 }, { 'esperanto-until': 'consumed', 'esperanto-as': 'another' });
  expect(heard).toEqual([7, 7, 7]);

  const rollCall = rpc.countAll({ n: 4 }, deadlineIn(6_000));
  expect((await rollCall.ended).code).toBe(status.OK);
  const [summary, ant, bee] = rollCall.messages.toSorted((a, b) => a.device.localeCompare(b.device));
  expect(ant).toMatchObject({ device: 'ant@north', answer: { returnValue: 8 } });
  expect(scene.raisedIn(bee.failure).sku).toBe('nut');
  expect(rollCall.messages.at(-1)).toBe(summary);
  expect(summary.summary).toMatchObject({ complete: false, missing: ['cat@north'] });
});

test('a program retains a group call, follows it, hears of its failures, and clears it', async () => {
  const { rpc, mediator } = await site({});
  const join = async (id: string, tell) => {
    const device = (await connectDevice(id, mediator.address)).on('handlerError', () => {});
    await device.serve(Till, 'till', { ask() {}, tell }, { groups: ['tills'] });
  };
  const [heard, to] = [[], { 'esperanto-to': 'group:tills' }];
  await rpc.tell({ n: 1 }, { ...to, 'esperanto-retain': 'price' });
  await join('ant@north', ({ n }, { retained }) => heard.push([n, retained]));
  await expect.poll(() => heard).toEqual([[1, true]]);
  await rpc.tell({}, { ...to, 'esperanto-clear': 'price' });
  await join('bee@north', ({ n }) => (heard.push(n), Promise.reject(new Error('jammed'))));

  const watch = rpc.watchProgress({ name: 'prices' });
  await expect.poll(() => watch.messages).toHaveLength(1);
  const error = await failure(
    rpc.tell({ n: 2 }, { ...to, 'esperanto-until': 'consumed', 'esperanto-progress': 'prices' }),
  );
  expect(error.details).toBe('tell failed on 1 of 2 devices. On bee@north: jammed');
  await watch.ended;
  expect(JSON.stringify(watch.messages.at(-1))).toMatch(/done.*ant@north.*failed.*bee@north/);
  expect(heard.map(String).sort()).toEqual(['1,true', '2', '2,false']);
});
