import { expect, test } from 'vitest';
import { connectDevice } from '../support/devices.js';
import { startFederation, startNode } from '../support/processes.js';
import { MyService } from './gen/my-service.js';

const parse = (lines: string[]) => lines.map((line) => JSON.parse(line));

test('all four methods of MyService work between two processes in different domains, which then exit', async () => {
  const [north, south] = await startFederation('north', 'south');
  const server = startNode('test/e2e/programs/my-server.js', north.address);
  await server.firstLine();

  // Neither program calls process.exit: each ends only because close() leaves nothing running.
  const client = startNode('test/e2e/programs/my-client.js', south.address);
  expect(await client.exited).toMatchObject({ code: 0, stderr: '' });
  expect(await server.stop()).toMatchObject({ code: 0, stderr: '' });

  expect(parse(client.lines())).toEqual([
    { fooB: { returnValue: -21, result: 42 } },
    { fooC: 'where are you?', from: 'server@north' },
    { fooD: 'pluvo ☔', from: 'server@north' },
  ]);
  expect(parse(server.lines())).toEqual([
    { serving: 'server@north/service' },
    { fooB: 21, from: 'client@south' },
    { fooA: 'Zamenhof', from: 'client@south' },
    { fooC: { from: 'client@south', ok: true, value: { position: 'Napoli' } } },
    { complete: true },
  ]);
});

test('a device that has never connected gets its calls at any mediator, except those whose lease ran out', async () => {
  const [north, south] = await startFederation('north', 'south');
  const client = await connectDevice('client@north', north.address);
  const service = client.stub(MyService, 'server@north/service');
  await expect(service.fooB({ op: 1 }, { timeout: 300 })).rejects.toMatchObject({ code: 'deadline_exceeded' });
  await service.fooA({ name: 'still wanted' });
  await client.close();

  const ran: unknown[] = [];
  const server = await connectDevice('server@north', south.address);
  await server.serve(MyService, 'service', {
    fooA: ({ name }) => void ran.push(name),
    fooB({ op }) {
      ran.push(op);
      return { returnValue: 0, result: 0 };
    },
  });

  // Calls start in order, so the expired one would have come first.
  await expect.poll(() => ran).toEqual(['still wanted']);
});
