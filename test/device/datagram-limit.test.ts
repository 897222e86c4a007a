import { randomBytes } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { connect } from '../../device/index.js';
import { startMediator } from '../../mediator/index.js';
import { scratchFolder } from '../support/scratch.js';
import { tapUdp } from '../support/udp-tap.js';

test.each([
  [1_200, 5_000],
  [5_000, 1_200],
])('a device sends datagrams of up to %i bytes, and its mediator of up to %i', async (atDevice, atMediator) => {
  const data = scratchFolder();
  const mediator = await startMediator({
    domain: 'north',
    listen: '127.0.0.1:0',
    data,
    limits: { datagramBytes: atMediator },
  });
  onTestFinished(() => mediator.close());
  const tap = await tapUdp(mediator.address);
  const robot = await connect({
    id: 'robot@north',
    mediators: [tap.address],
    limits: { datagramBytes: atDevice },
  });
  onTestFinished(() => robot.close());

  const spareBytes = (limit: number, datagrams: Buffer[]) => limit - Math.max(...datagrams.map(({ length }) => length));
  const spare = () => [spareBytes(atDevice, tap.fromDevice), spareBytes(atMediator, tap.fromMediator)];
  // A sender tries larger datagrams only on a path that has shown itself fast, which may take more than one map.
  await expect
    .poll(async () => {
      await robot.space.write({ to: robot.id, params: { map: randomBytes(200_000) } });
      expect((await robot.space.take({ to: robot.id })).params.map).toHaveLength(200_000);
      return Math.max(...spare());
    })
    .toBeLessThan(20);
  expect(Math.min(...spare())).toBeGreaterThanOrEqual(0);
});

test('a limit below the size of a handshake is refused', async () => {
  const limits = { datagramBytes: 1_199 };
  const refusal = 'limits.datagramBytes is 1199. Give a number, 1200 or more.';
  await expect(connect({ id: 'robot@north', mediators: ['127.0.0.1:7400'], limits })).rejects.toThrow(refusal);
  await expect(
    startMediator({ domain: 'north', listen: '127.0.0.1:0', data: scratchFolder(), limits }),
  ).rejects.toThrow(refusal);
});
