import { expect, test } from 'vitest';
import { connectDevice } from '../support/devices.js';
import { startMediatorProcess } from '../support/processes.js';
import { silentSocket } from '../support/scratch.js';
import { MyService } from './gen/my-service.js';

const fooB = ({ op }: { op: number }) => ({ returnValue: 0, result: op });

test('malformed datagrams are counted and get no answer, and calls go on', async () => {
  const north = await startMediatorProcess('north');
  const malformed = async () => (await north.health()).counters.malformed;
  const device = await connectDevice('a@north', north.address);
  await device.serve(MyService, 'service', { fooA() {}, fooB });
  expect(await malformed()).toBe(0);

  const { socket } = await silentSocket();
  const answers: Buffer[] = [];
  socket.on('message', (answer) => answers.push(answer));
  const garbage = [Buffer.alloc(0), Buffer.from([1]), Buffer.from('hello'), Buffer.alloc(1_200, 0xff)];
  for (const datagram of garbage) socket.send(datagram, Number(north.address.split(':')[1]), '127.0.0.1');

  await expect.poll(malformed).toBe(garbage.length);
  expect(await device.stub(MyService, 'a@north/service').fooB({ op: 7 })).toMatchObject({ result: 7 });
  expect(answers).toEqual([]);
});

test.each(['SIGTERM', 'SIGINT'] as const)('%s stops a mediator cleanly, with a device attached', async (signal) => {
  const north = await startMediatorProcess('north');
  await connectDevice('a@north', north.address);

  const { code, stderr } = await north.stop(signal);

  expect(code).toBe(0);
  expect(north.lines()).toHaveLength(1);
  const log = stderr.trimEnd().split('\n');
  for (const line of log) expect(JSON.parse(line)).toHaveProperty('msg');
});

test.each(['SIGTERM', 'SIGKILL'] as const)('a stored call outlives its sender and a %s', async (signal) => {
  const before = await startMediatorProcess('north');
  const client = await connectDevice('client@north', before.address);
  await client.stub(MyService, 'server@north/service').fooA({ name: 'kept' });
  await client.close();
  await before.stop(signal);

  const after = await startMediatorProcess('north', { data: before.data });
  const names: string[] = [];
  const server = await connectDevice('server@north', after.address);
  await server.serve(MyService, 'service', { fooA: ({ name }) => void names.push(name), fooB });

  await expect.poll(() => names).toEqual(['kept']);
});
