import { randomBytes } from 'node:crypto';
import { Socket } from 'node:dgram';
import { expect, onTestFinished, test, vi } from 'vitest';
import { connect } from '../../device/index.js';
import { startMediator } from '../../mediator/index.js';
import { scratchFolder } from '../support/scratch.js';

test.each([
  [1_200, 5_000],
  [5_000, 1_200],
])('a device sends datagrams of up to %i bytes, and its mediator of up to %i', async (atDevice, atMediator) => {
  // What leaves with the system's offload does not pass through `send`.
  vi.stubEnv('ESPERANTO_NO_FFI', '1');
  const send = vi.spyOn(Socket.prototype, 'send');
  onTestFinished(() => send.mockRestore());
  const data = scratchFolder();
  const mediator = await startMediator({
    domain: 'north',
    listen: '127.0.0.1:0',
    data,
    limits: { datagramBytes: atMediator },
  });
  onTestFinished(() => mediator.close());
  const robot = await connect({
    id: 'robot@north',
    mediators: [mediator.address],
    limits: { datagramBytes: atDevice },
  });
  onTestFinished(() => robot.close());

  await robot.space.write({ to: robot.id, params: { map: randomBytes(200_000) } });
  expect((await robot.space.take({ to: robot.id })).params.map).toHaveLength(200_000);

  // A device's socket is connected, so only the mediator names a port.
  const largest = (namesPort: boolean) =>
    Math.max(...send.mock.calls.filter((args) => args.length > 1 === namesPort).map(([datagram]) => datagram.length));
  for (const spareBytes of [atDevice - largest(false), atMediator - largest(true)]) {
    expect(spareBytes).toBeGreaterThanOrEqual(0);
    expect(spareBytes).toBeLessThan(20);
  }
});

test('a limit below the size of a handshake is refused', async () => {
  const limits = { datagramBytes: 1_199 };
  const refusal = 'limits.datagramBytes is 1199. Give a number, 1200 or more.';
  await expect(connect({ id: 'robot@north', mediators: ['127.0.0.1:7400'], limits })).rejects.toThrow(refusal);
  await expect(
    startMediator({ domain: 'north', listen: '127.0.0.1:0', data: scratchFolder(), limits }),
  ).rejects.toThrow(refusal);
});
