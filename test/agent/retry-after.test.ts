import { status } from '@grpc/grpc-js';
import { expect, test } from 'vitest';
import { failure, metadata, NO_LOAD, rig } from './rig.js';

const down = (time: string) => ({
  code: status.UNAVAILABLE,
  details: 'The database is down.',
  metadata: metadata({ 'esperanto-retry-after': time }),
});

test('a handler gives a call back with a trailer, more often than maxAttempts, and the next waits', async () => {
  const { agent, program, robot, programSocket } = await rig();
  const runs = [];
  await program({
    tell({ n }, entries) {
      runs.push(`${n} ${entries['esperanto-redelivered']}`);
      if (runs.length <= 3) throw down('20ms');
    },
    ask: () => Promise.reject(down('1s')),
  });
  await agent('--serve', `till=Till@${programSocket},concurrency=1,maxAttempts=1`);
  await Promise.all([1, 2].map((n) => robot.tell({ n, load: NO_LOAD }, { until: 'consumed' })));
  expect(runs).toEqual(['1 false', '1 true', '1 true', '1 true', '2 false']);
  await expect(robot.ask({ n: 1, load: NO_LOAD })).rejects.toThrow('esperanto-retry-after is for one-way calls');
});

test('a trailer that is no time leaves a dead letter that says so', async () => {
  const { agent, program, robot, serveFlag, mediator } = await rig();
  await program({ tell: () => Promise.reject(down('soon')) });
  await agent(...serveFlag);
  await robot.tell({ n: 1, load: NO_LOAD }, { until: 'consumed' });
  const { items } = await mediator.deadLetters.list({});
  expect(items).toMatchObject([{ reason: expect.stringContaining('esperanto-retry-after') }]);
});

test('a stream gives an event back as it acknowledges, which a shared space refuses', async () => {
  const { agent, hub } = await rig();
  const { rpc } = await agent();
  const { messages } = rpc.subscribe({ filter: 'true', concurrency: 1 });
  await expect.poll(() => messages).toHaveLength(1);
  for (const n of [1, 2]) await hub.publish({ n });
  for (const [index, retryAfterMs] of [20, 0, 0].entries()) {
    await expect.poll(() => messages).toHaveLength(index + 2);
    await rpc.acknowledge({ receipts: [messages.at(-1).event.receipt], retryAfterMs });
  }
  const runs = messages.slice(1).map(({ event }) => `${event.attributes.n.doubleValue} ${event.redelivered}`);
  expect(runs).toEqual(['1 false', '1 true', '2 false']);

  await hub.space.write({ to: 'space:north', params: {} });
  const tuples = rpc.subscribeTuples({ template: { to: 'space:north' } }).messages;
  await expect.poll(() => tuples).toHaveLength(2);
  const receipts = [tuples[1].receipt];
  expect((await failure(rpc.acknowledge({ receipts, retryAfterMs: 20 }))).code).toBe(status.FAILED_PRECONDITION);
  await rpc.acknowledge({ receipts });
});
