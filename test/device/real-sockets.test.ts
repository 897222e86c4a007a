import { randomBytes } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { startMediator } from '../../mediator/index.js';
import { connectDevice } from '../support/devices.js';
import { scratchFolder } from '../support/scratch.js';
import { answersOf, Files, outcomeOf, recorder, Shop, upTo } from './site.js';

const MIB = 1024 * 1024;

async function start(domain: string, options = {}) {
  const mediator = await startMediator({ domain, listen: '127.0.0.1:0', data: scratchFolder(), ...options });
  onTestFinished(() => mediator.close());
  return mediator;
}

test('all four styles work across two domains, and after a handover', async () => {
  const north = await start('north');
  const south = await start('south', { join: [north.federation] });
  const hub = await connectDevice('hub@north', north.address);
  const robot = await connectDevice('robot@south', south.address);
  const { ran, handlers } = recorder();
  const server = await hub.serve(Shop, 'shop', handlers);
  const shop = robot.stub(Shop, server.address);
  await shop.ask({ n: 0 });
  await robot.listen(Shop, server.address, handlers);
  for (const [n, next] of [[1, north] as const, [5, south] as const]) {
    await robot.moveIn(next.address);
    expect(await shop.ask({ n })).toBe(2 * n);
    await shop.tell({ n: n + 1 }, { until: 'consumed' });
    await server.clients.announce({ n: n + 2 });
    expect(await answersOf(server.clients.poll({ n: n + 3 }))).toMatchObject([{ from: robot.id, ok: true }]);
  }
  expect(ran).toEqual(upTo(9));
});

test('calls and tuples wait in SQLite through a restart of the mediator', async () => {
  const data = scratchFolder();
  const first = await start('north', { data });
  const robot = await connectDevice('robot@north', first.address);
  await Promise.all(upTo(200).map((n) => robot.stub(Shop, 'hub@north/shop').tell({ n })));
  for (const n of [1, 2]) await robot.space.write({ to: 'space:north', params: { n } });
  await robot.space.take({ to: 'space:north' });
  await robot.close();
  await first.close();

  const hub = await connectDevice('hub@north', (await start('north', { data })).address);
  const { ran, handlers } = recorder();
  await hub.serve(Shop, 'shop', handlers);
  await expect.poll(() => ran, { timeout: 30_000 }).toEqual(upTo(200));
  expect((await hub.space.take({ to: 'space:north' })).params).toEqual({ n: 2 });
});

test('a tuple may be 16 MiB, and an argument or result beyond that is refused', async () => {
  const { address } = await start('north');
  const [hub, robot] = [await connectDevice('hub@north', address), await connectDevice('robot@north', address)];
  const data = randomBytes(16 * MIB - 64);
  const received = [];
  await hub.serve(Files, 'files', { resize: (args) => (received.push(args.data), new Uint8Array(args.size)) });
  const files = robot.stub(Files, 'hub@north/files');
  expect(await files.resize({ data, size: 3 })).toHaveLength(3);
  expect(data.equals(received[0])).toBe(true);

  const tooLarge = await outcomeOf(files.resize({ data: new Uint8Array(16 * MIB), size: 0 }));
  expect(tooLarge).toMatchObject({ code: 'resource_exhausted', mayHaveRun: false });
  expect(tooLarge.message).toContain('limits.tupleBytes');
  const tooMuchBack = await outcomeOf(files.resize({ data: new Uint8Array(), size: 16 * MIB }));
  expect(tooMuchBack).toMatchObject({ code: 'resource_exhausted', mayHaveRun: true });
});
