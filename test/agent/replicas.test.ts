import { status } from '@grpc/grpc-js';
import { expect, test } from 'vitest';
import { failure, gate, NO_LOAD, rig, Till } from './rig.js';

const PATIENTLY = { timeout: 20_000 };
const asked = (n: number) => ({ n, load: NO_LOAD });
const answering = (returnValue: number) => ({ ask: () => ({ returnValue, echo: NO_LOAD }), tell() {} });

test('a program calls a service with an affinity or with none', async () => {
  const { agent, hub } = await rig();
  await hub.serve(Till, 'till', answering(7), { service: 'till' });
  const { rpc } = await agent();
  const ask = (entries) => rpc.ask(asked(1), { 'esperanto-to': 'service:till', ...entries });
  for (const entries of [{}, { 'esperanto-affinity': 'order-17' }, { 'esperanto-spread': 'true' }])
    expect((await ask(entries)).returnValue).toBe(7);
  for (const entries of [
    { 'esperanto-affinity': 'a', 'esperanto-spread': 'true' },
    { 'esperanto-spread': 'true', 'esperanto-to': 'hub@north/till' },
  ])
    expect((await failure(ask(entries))).code).toBe(status.INVALID_ARGUMENT);
});

test('a member leaves its service while its program is down, and the call that it died in goes on marked', async () => {
  const { agent, hub, program, programSocket } = await rig();
  const death = gate();
  const dying = await program({ ask: () => (dying.forceShutdown(), death.open(), new Promise(() => {})) });
  const { rpc } = await agent('--serve', `till=Till@${programSocket},service=till,concurrency=2`);
  const till = hub.stub(Till, 'service:till');
  const memberships = async () => (await hub.findPeers(Till)).peers.map(({ service }) => service);
  expect(await memberships()).toEqual(['till']);
  const first = till.ask(asked(1));
  await death;

  const marks = [];
  const ask = (_args, call) => (marks.push(call.redelivered), { returnValue: 2, echo: NO_LOAD });
  const standIn = await hub.serve(Till, 'till', { ask, tell() {} }, { service: 'till' });
  expect((await first).returnValue).toBe(2);
  // A member that is still there would hold some of these for longer than their leases.
  const spread = [2, 3, 4, 5].map((n) => till.ask(asked(n), { affinity: null, lease: 4_000, timeout: 20_000 }));
  await Promise.all(spread);
  expect(marks).toEqual([true, false, false, false, false]);

  await standIn.close();
  await program(answering(3));
  expect((await till.ask(asked(6))).returnValue).toBe(3);

  const heard = [];
  await hub.listen(Till, 'service:till', { announce: ({ n }) => void heard.push(n), count: () => 0 });
  await rpc.announce({ n: 9 });
  await expect.poll(() => heard, PATIENTLY).toEqual([9]);
});

test('two streams of one service share its events, and a listener joins one', async () => {
  const { agent, hub, program, programSocket } = await rig();
  const { rpc } = await agent();
  const streams = [1, 2].map(() => rpc.subscribe({ filter: 'n > 0', service: 'audit', autoAcknowledge: true }));
  await expect.poll(() => streams.map(({ messages }) => messages.length), PATIENTLY).toEqual([1, 1]);
  const heard = [];
  await program({ announce: ({ n }) => void heard.push(n) });
  for (const name of ['a', 'b'])
    await rpc.listen({ server: '*', interface: 'Till', address: programSocket, name, service: 'ears' });
  const { clients } = await hub.serve(Till, 'till', answering(1));
  for (const n of [1, 2, 3]) await Promise.all([hub.publish({ n }), clients.announce({ n })]);
  await expect.poll(() => heard, PATIENTLY).toEqual([1, 2, 3]);
  await expect.poll(() => streams.flatMap(({ messages }) => messages.slice(1)).length, PATIENTLY).toBe(3);
});
