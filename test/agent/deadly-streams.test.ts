import { expect, test } from 'vitest';
import { numbers } from '../support/numbers.js';
import { startNode } from '../support/processes.js';
import { rig } from './rig.js';

/** Opens a stream, dies of the item whose `n` is 2, and prints and acknowledges the others. */
const PROGRAM = `
  const grpc = require('@grpc/grpc-js');
  const [, protos, socket, method, request] = process.argv;
  const definition = require('@grpc/proto-loader').loadSync('esperanto/v1/agent.proto', { includeDirs: [protos] });
  const { AgentService } = grpc.loadPackageDefinition(definition).esperanto.v1;
  const agent = new AgentService(socket, grpc.credentials.createInsecure());
  agent[method](JSON.parse(request)).on('data', ({ event, tuple, receipt = event?.receipt }) => {
    const n = (event?.attributes ?? tuple?.params)?.n.doubleValue;
    if (n === undefined) console.log('ready');
    else if (n === 2) process.kill(process.pid, 'SIGKILL');
    else agent.acknowledge({ receipts: [receipt] }, () => console.log(n));
  });
`;

test.each([
  ['an event', 'subscribe', { filter: 'n > 0', name: 'log' }, (hub, n) => hub.publish({ n }), 0],
  [
    'a tuple',
    'subscribeTuples',
    { template: { to: 'space:north' } },
    (hub, n) => hub.space.write({ to: 'space:north', params: { n } }),
    1,
  ],
])('%s that kills the program that reads its stream is set aside', async (_, method, request, send, letters) => {
  const { agent, hub, at, socket, mediator } = await rig();
  await agent();
  const terms = JSON.stringify({ ...request, concurrency: 1, maxAttempts: 3 });
  const start = () => startNode('-e', PROGRAM, at('proto'), socket, method, terms);
  let program = start();
  await program.firstLine();
  await send(hub, 2);
  for (const _ of numbers(0, 3)) {
    expect((await program.exited).signal).toBe('SIGKILL');
    program = start();
  }
  await send(hub, 3);
  await expect.poll(() => program.lines(), { timeout: 20_000 }).toEqual(['ready', '3']);
  await expect.poll(async () => (await mediator.deadLetters.list()).total).toBe(letters);
});
