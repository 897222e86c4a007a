import { createServer } from 'node:net';
import { setTimeout } from 'node:timers/promises';
import { status } from '@grpc/grpc-js';
import { expect, onTestFinished, test } from 'vitest';
import { numbers } from '../support/numbers.js';
import { testRealm } from '../support/realm.js';
import { failure, gate, metadata, NO_LOAD, rig, SoldOut, Till, TO_HUB } from './rig.js';

const asked = (n: number) => ({ n, load: NO_LOAD });
const echo = ({ n, load }) => ({ returnValue: n + 1, echo: load });
/** A handler that notes each call as `N` or, if it is marked, `N again`. */
const noting =
  (notes, then = echo) =>
  (request, entries, call) => {
    notes.push(`${request.n}${entries['esperanto-redelivered'] === 'true' ? ' again' : ''}`);
    return then(request, entries, call);
  };

test("a stock server gets a call with its context and deadline, and no caller can forge the agent's keys", async () => {
  const { agent, program, robot, serveFlag } = await rig();
  let seen, deadline;
  await program({
    ask: (request, entries, call) => ((seen = entries), (deadline = call.getDeadline()), echo(request)),
  });
  await agent(...serveFlag);
  const given = { tenant: 'acme', 'esperanto-from': 'boss@north', town: 'Łódź', shiftId: '7', traceparent: '00-abc' };
  const load = Buffer.alloc(16 * 2 ** 20 - 100, 7);
  const result = await robot.ask({ n: 1, load }, { key: 'k', priority: 'low', metadata: given, timeout: 600_000 });
  expect([result.returnValue, load.equals(result.echo)]).toEqual([2, true]);
  expect(seen).toEqual({
    'esperanto-from': 'hub@north',
    'esperanto-to': 'robot@north/till',
    'esperanto-id': expect.any(String),
    'esperanto-key': 'k',
    'esperanto-priority': 'low',
    'esperanto-age-ms': expect.stringMatching(/^\d+$/),
    'esperanto-redelivered': 'false',
    'esperanto-late': 'false',
    'esperanto-degree': '1',
    'esperanto-meta-tenant': 'acme',
    'esperanto-meta-esperanto-from': 'boss@north',
    'esperanto-meta-town-bin': Buffer.from('Łódź'),
    'esperanto-metadata': '{"shiftId":"7"}',
    traceparent: '00-abc',
  });
  expect((deadline - Date.now()) / 600_000).toBeCloseTo(1, 0);
});

test("a program's codes and declared exceptions reach the caller, and its own UNAVAILABLE is an answer", async () => {
  const { agent, program, robot, serveFlag, soldOut } = await rig();
  const notes = [];
  await program({
    ask: noting(notes, ({ n }) => Promise.reject(n === 0 ? soldOut('bølt') : { code: n, details: 'Nö, 100%.' })),
  });
  await agent(...serveFlag);
  const raised = await failure(robot.ask(asked(0)));
  expect([raised instanceof SoldOut, raised.sku]).toEqual([true, 'bølt']);
  const codes = numbers(1, 16);
  for (const n of codes)
    expect(await failure(robot.ask(asked(n)))).toMatchObject({
      code: status[n].toLowerCase(),
      message: 'Nö, 100%.',
      mayHaveRun: true,
    });
  expect(notes).toEqual([0, ...codes].map(String));
});

test('an answer that breaks the connection fails its call, which is not sent again and again', async () => {
  const { agent, program, robot, serveFlag, soldOut } = await rig();
  const notes = [];
  await program({
    ask: noting(notes, (request) => (request.n === 0 ? Promise.reject(soldOut('x'.repeat(100_000))) : echo(request))),
  });
  await agent(...serveFlag);
  expect(await failure(robot.ask(asked(0)))).toMatchObject({
    code: 'internal',
    message: expect.stringMatching(/64 KiB/),
  });
  await robot.ask(asked(1));
  expect(notes).toEqual(['0', '1']);
});

test('the sender of a one-way call hears if the program lacks the method, or takes no message of that size', async () => {
  const { agent, program, robot, serveFlag, programSocket } = await rig();
  const without = await program({});
  await agent(...serveFlag);
  expect(await failure(robot.tell(asked(1), { until: 'consumed' }))).toMatchObject({ code: 'unimplemented' });
  await new Promise((resolve) => without.tryShutdown(resolve));
  await program({ tell: () => Promise.reject(new Error('Oops.')) }, programSocket, {});
  const large = { n: 1, load: new Uint8Array(5 * 2 ** 20) };
  expect(await failure(robot.tell(large, { until: 'consumed' }))).toMatchObject({ code: 'resource_exhausted' });
  const swollen = { until: 'consumed', metadata: { Odd: '\u0001'.repeat(16_000) }, timeout: 20_000 };
  expect(await failure(robot.tell(asked(1), swollen))).toMatchObject({ code: 'resource_exhausted' });
  await robot.tell(asked(2), { until: 'consumed' });
});

test("in a realm, what a program's handler threw stays in its agent's log", async () => {
  const realm = await testRealm();
  const { launch, socket, program, robot, serveFlag } = await rig({
    mediator: { credentials: await realm.mediator('north') },
    hub: { credentials: await realm.device('hub@north') },
  });
  await program({ ask: () => Promise.reject(new Error('password=hunter2')) });
  const agent = launch('--credentials', await realm.device('robot@north'), '--listen', socket, ...serveFlag);
  const error = await failure(robot.ask(asked(1)));
  expect([error.code, error.message]).toEqual(['unknown', expect.not.stringContaining('hunter2')]);
  await expect.poll(agent.stderr).toContain('hunter2');
});

test('while the program is down its calls wait unstarted: they expire, are replaced and keep their order', async () => {
  const { agent, program, robot, serveFlag, at, hub } = await rig();
  const expired = [];
  hub.on('expired', ({ key }) => expired.push(key));
  const first = await agent(...serveFlag, '--state', at('robot.db'));
  await robot.tell(asked(1));
  await robot.tell(asked(2), { lease: 1_500, key: 'brief' });
  for (const n of [3, 4]) await robot.tell(asked(n), { replace: 'position' });
  const answer = robot.ask(asked(5), { timeout: 60_000 });
  await expect.poll(() => expired).toEqual(['brief']);
  expect(first.stderr().match(/The program is down/g)).toHaveLength(1);
  await first.stop('SIGKILL');
  await agent(...serveFlag, '--state', at('robot.db'));

  const notes = [];
  await program({ tell: noting(notes), ask: noting(notes) });
  expect((await answer).returnValue).toBe(6);
  expect(notes).toEqual(['1', '4', '5']);
});

test('the agent tries a program that is down less and less often, and not at all while nothing waits', async () => {
  const { agent, robot, serveFlag, at } = await rig();
  let tries = 0;
  const rude = createServer((socket) => (tries++, socket.destroy())).listen(at('program.sock'));
  onTestFinished(() => void rude.close());
  await agent(...serveFlag);
  await setTimeout(300);
  expect(tries).toBe(0);
  const [asking, askedAtMs] = [new AbortController(), performance.now()];
  const failed = failure(robot.ask(asked(1), { timeout: 600_000, signal: asking.signal }));
  await expect.poll(() => tries).toBeGreaterThanOrEqual(6);
  // Five pauses that double from 50 ms. A busy machine only makes them longer.
  expect(performance.now() - askedAtMs).toBeGreaterThan(1_000);
  asking.abort();
  await failed;
  const isQuiet = async (before = tries) => (await setTimeout(1_500), tries === before);
  await expect.poll(isQuiet).toBe(true);
});

test('calls that the program died in come again, marked and in order, ahead of those that it never had', async () => {
  const { agent, program, robot, serveFlag } = await rig();
  const [before, after] = [[], []];
  const hang = noting(before, ({ n }, _, call) => (n < 3 && call.sendMetadata(metadata()), gate()));
  const doomed = await program({ ask: hang, tell: hang });
  await agent(...serveFlag);
  const calls = [1, 2, 3, 4].map((n) => (n % 2 ? robot.ask(asked(n)) : robot.tell(asked(n), { until: 'consumed' })));
  await expect.poll(() => before).toEqual(['1', '2', '3']);
  doomed.forceShutdown();
  await program({ ask: noting(after), tell: noting(after) });
  await Promise.all(calls);
  expect(after).toEqual(['1 again', '2 again', '3 again', '4']);
});

test('the log names a call that the program goes down in for the second time', async () => {
  const { agent, program, robot, serveFlag } = await rig();
  const { stderr } = await agent(...serveFlag);
  await robot.tell(asked(1), { until: 'queued' });
  for (const expected of ['1', '1 again']) {
    const seen = [];
    const doomed = await program({ tell: noting(seen, gate) });
    await expect.poll(() => seen).toEqual([expected]);
    expect(stderr()).not.toContain('in this call');
    doomed.forceShutdown();
  }
  await expect.poll(stderr).toMatch(/"method":"tell".*went down in this call again/);
});

test('a call that the agent was killed in comes again, marked, to the program that had registered at run time', async () => {
  const { agent, program, robot, programSocket, at, hub } = await rig();
  const notes = [];
  const handle = noting(notes, (request) => (notes.length === 1 ? gate() : echo(request)));
  await program({ ask: handle, tell: handle, announce: handle });
  const first = await agent('--state', at('robot.db'));
  const role = { interface: 'Till', address: programSocket };
  expect(await first.rpc.serve({ ...role, name: 'till', groups: ['tills'] })).toEqual({ peer: 'robot@north/till' });
  await first.rpc.listen({ ...role, name: 'news', server: 'hub@north/till', where: 'n > 1' });
  await first.rpc.listen({ ...role, name: 'news', server: 'hub@north/till', where: 'n > 2' });
  const { clients } = await hub.serve(Till, 'till', { ask() {}, tell() {} });
  const answer = robot.ask(asked(1), { timeout: 60_000 });
  await expect.poll(() => notes).toEqual(['1']);
  await first.stop('SIGKILL');
  await hub.stub(Till, 'group:tills').tell(asked(2));
  for (const n of [2, 3]) await clients.announce({ n });

  const second = await agent('--state', at('robot.db'));
  expect((await answer).returnValue).toBe(2);
  await expect.poll(() => notes.toSorted()).toEqual(['1', '1 again', '2', '3']);

  await second.rpc.stopServing({ name: 'till' });
  await second.stop();
  await agent('--state', at('robot.db'));
  expect(await failure(robot.ask(asked(4), { timeout: 500 }))).toMatchObject({ code: 'deadline_exceeded' });
});

test('a program that comes back at another address says so, and gets the calls that waited', async () => {
  const { agent, program, robot, programSocket } = await rig();
  const { rpc } = await agent('--serve', `fixed=Till@${programSocket}`);
  const role = { name: 'till', interface: 'shop::Till', address: programSocket };
  await rpc.serve(role);
  const answer = robot.ask(asked(1));
  const { port } = await program({ ask: echo }, '127.0.0.1:0');
  await rpc.serve({ ...role, address: `127.0.0.1:${port}` });
  expect((await answer).returnValue).toBe(2);

  await rpc.serve({ ...role, name: 'fixed' });
  for (const [request, code, details] of [
    [{ ...role, name: 'fixed', groups: ['more'] }, status.ALREADY_EXISTS, /command line/],
    [{ ...role, interface: 'shop.Til' }, status.INVALID_ARGUMENT, /Did you mean "shop.Till"/],
    [{ ...role, address: 'unix:program.sock' }, status.INVALID_ARGUMENT, /absolute/],
  ])
    expect(await failure(rpc.serve(request))).toMatchObject({ code, details: expect.stringMatching(details) });
  expect((await robot.ask(asked(2))).returnValue).toBe(3);
});

test("a sender's next call waits for a sign that the last has started, but an urgent one or another's does not", async () => {
  const { agent, program, robot, serveFlag } = await rig();
  const [notes, calls] = [[], []];
  await program({ tell: noting(notes, (_, __, call) => (calls.push(call), gate())) });
  const { rpc, stderr } = await agent(...serveFlag);
  for (const n of [1, 2]) await robot.tell(asked(n));
  await robot.tell(asked(3), { priority: 'urgent' });
  await rpc.tell({ n: 4 }, { 'esperanto-to': 'robot@north/till' });
  await expect.poll(stderr).toContain('send its initial metadata');
  await expect.poll(() => notes).toEqual(['1', '3', '4']);
  calls[0].sendMetadata(metadata());
  await expect.poll(() => notes).toEqual(['1', '3', '4', '2']);
});

test('a pipelined program gets calls side by side, up to its concurrency', async () => {
  const { agent, program, robot, programSocket } = await rig();
  const [notes, finish] = [[], gate()];
  await program({ tell: noting(notes, () => finish) });
  await agent('--serve', `till=Till@${programSocket},pipelined,concurrency=3`);
  for (const n of [1, 2, 3, 4]) await robot.tell(asked(n));
  await robot.tell(asked(5), { priority: 'urgent' });
  await expect.poll(() => notes).toEqual(['1', '2', '3', '5']);
  finish.open();
  await expect.poll(() => notes).toHaveLength(5);
});

test('handlers that call each other back and forth do not deadlock', async () => {
  const { agent, program, robot, serveFlag, hub } = await rig();
  const { rpc } = await agent(...serveFlag);
  await program({ ask: ({ n }) => (n === 0 ? { returnValue: 100 } : rpc.ask({ n: n - 1 }, TO_HUB)) });
  await hub.serve(Till, 'till', { ask: ({ n }) => robot.ask(asked(n)), tell() {} });
  expect((await robot.ask(asked(3))).returnValue).toBe(100);
});

test("a handler reports progress, and hears of its caller's cancelling", async () => {
  const { agent, program, robot, serveFlag } = await rig();
  const { rpc } = await agent(...serveFlag);
  const cancelled = gate();
  await program({
    async ask(_, entries, call) {
      call.on('cancelled', cancelled.open);
      await rpc.reportProgress({ id: entries['esperanto-id'], value: { stringValue: 'halfway' } });
      return gate();
    },
  });
  const [heard, caller] = [[], new AbortController()];
  const call = failure(robot.ask(asked(1), { signal: caller.signal, onProgress: (value) => heard.push(value) }));
  await expect.poll(() => heard).toEqual(['halfway']);
  caller.abort();
  await Promise.all([call, cancelled]);
});

test('a program listens, and answers a roll call', async () => {
  const { agent, program, hub, programSocket } = await rig();
  const notes = [];
  await program({ announce: noting(notes), count: ({ n }) => ({ returnValue: 2 * n }) });
  await agent('--listen-to', `hub@north/till=Till@${programSocket},where=equals(n, 4, 5)`);
  const { clients } = await hub.serve(Till, 'till', { ask() {}, tell() {} });
  for (const n of [3, 4, 5]) await clients.announce({ n }, { until: 'consumed' });
  expect(notes).toEqual(['4', '5']);
  const answers = [];
  for await (const answer of clients.count({ n: 4 })) answers.push(answer);
  expect(answers).toEqual([{ from: 'robot@north', ok: true, value: 8 }]);
});

test('a stopping agent lets a handler finish, with its own calls, and leaves the rest to the next', async () => {
  const { agent, program, robot, serveFlag, hub, at } = await rig();
  await hub.serve(Till, 'till', { ask: echo, tell() {} });
  const first = await agent(...serveFlag, '--state', at('robot.db'));
  const [notes, finish] = [[], gate()];
  const handle = async (request, entries) => {
    if (request.n === 1) return (await finish, first.rpc.ask({ n: 10 }, TO_HUB));
    return request.n === 3 && entries['esperanto-redelivered'] === 'false' ? gate() : echo(request);
  };
  await program({ ask: noting(notes, handle) });
  const answers = [1, 2, 3].map((n) => robot.ask(asked(n), { timeout: 60_000, priority: n === 3 ? 'high' : 'normal' }));
  await expect.poll(() => notes.toSorted()).toEqual(['1', '3']);
  const watch = first.rpc.watchStatus();
  await expect.poll(() => watch.messages).toHaveLength(1);
  const stopped = first.stop();
  await expect.poll(first.stderr).toContain('Stopping.');
  finish.open();
  expect((await answers[0]).returnValue).toBe(11);
  expect((await stopped).code).toBe(0);
  expect((await watch.ended).code).toBe(status.UNAVAILABLE);

  await agent(...serveFlag, '--state', at('robot.db'));
  expect(await Promise.all(answers)).toMatchObject([11, 3, 4].map((returnValue) => ({ returnValue })));
  expect(notes.toSorted()).toEqual(['1', '2', '3', '3 again']);
});

test('a dead letter that is retried tells the program which call it was', async () => {
  const { agent, program, robot, serveFlag, mediator } = await rig();
  await robot.tell(asked(1), { lease: 1_500 });
  await expect.poll(async () => (await mediator.deadLetters.list()).total).toBe(1);
  const seen = [];
  await program({ tell: (_request, entries) => (seen.push(entries['esperanto-retry-of']), {}) });
  await agent(...serveFlag);
  const { items } = await mediator.deadLetters.retry({ all: true });
  await expect.poll(() => seen).toEqual([items[0].id]);
});
