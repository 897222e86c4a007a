import { expect, test } from 'vitest';
import { EsperantoError } from '../../shared/base/errors.js';
import { texts, World } from './world.js';

const ELSEWHERE = { host: '10.9.9.9', port: 9 };

test('garbage is counted and dropped', async () => {
  const world = new World();
  const { mediator } = await world.connect();
  await world.run(100);
  world.sent = [];
  const garbage = [
    Buffer.alloc(0),
    Buffer.from('GET / HTTP/1.1'),
    Buffer.alloc(1_300),
    Buffer.alloc(100, 0xe1),
    Buffer.alloc(100, 0xe3),
  ];
  for (const datagram of garbage) world.deliver(datagram, ELSEWHERE, mediator.endpoint);
  expect(mediator.listener.counters).toMatchObject({ malformed: garbage.length, handshakes: 1 });
  expect(world.sent).toEqual([]);
});

test('replayed, cut and altered datagrams disturb neither side', async () => {
  const world = new World();
  const { mediator, near, far } = await world.connect();
  near.connection.send(Buffer.from('once'), 0);
  await world.run(100);
  for (const { datagram, to } of [...world.sent]) {
    world.deliver(datagram, ELSEWHERE, to);
    for (let at = 0; at < Math.min(datagram.length, 130); at++) {
      world.deliver(datagram.subarray(0, at), ELSEWHERE, to);
      world.deliver(datagram.with(at, datagram[at] ^ 1), ELSEWHERE, to);
    }
  }
  near.connection.send(Buffer.from('still here'), 0);
  await world.run(1_000);
  expect(texts(far)).toEqual(['once', 'still here']);
  expect([near.closes, far.closes, mediator.ends.length]).toEqual([[], [], 1]);
});

test('a handshake that is never finished is not accepted, and is forgotten', async () => {
  const world = new World();
  world.drops = ({ datagram }) => datagram[0] === 0xe3;
  const mediator = world.addMediator('10.0.0.1');
  const device = world.addDevice([mediator.endpoint]);
  await world.run(100);
  device.manager.close();
  const finish = world.sent.find(world.drops);
  await world.run(11_000);
  expect(world.timers).toEqual([]);
  world.deliver(finish.datagram, finish.from, finish.to);
  expect(mediator.ends).toEqual([]);
});

test.each([1, 2, 3, 4, 5])('a handshake gets through 30%% loss (seed %i)', async (seed) => {
  const world = new World(seed * 7_919);
  world.link.loss = 0.3;
  await world.connect();
  expect(world.nowMs).toBeLessThan(10_000);
});

test('a full listener says so, and has room again when a device leaves', async () => {
  const world = new World();
  const { mediator, device } = await world.connect('10.0.0.1', { maxConnections: 1 });
  const second = world.addDevice([mediator.endpoint]);
  await world.run(100);
  expect(second.manager.lastFailure.message).toContain('no room');
  device.manager.close();
  await world.until(() => second.ends.length > 0, 1_000);
});

test('closing a listener tells every peer why, and leaves no timer', async () => {
  const world = new World();
  const { mediator, device, near } = await world.connect();
  mediator.listener.close(new EsperantoError('unavailable', 'Stopping.'));
  await world.run(15);
  expect(near.closes).toMatchObject([{ message: 'Stopping.' }]);
  device.manager.close();
  await world.run(20);
  expect(world.timers).toEqual([]);
});

test('a hello of another version is refused with this one, and the mediator can log both', async () => {
  const world = new World();
  const causes = [];
  const { endpoint } = world.addMediator('10.0.0.1', { rejected: (cause) => causes.push(cause.message) });
  const hello = Buffer.alloc(1_200, 1).fill(0xe1, 0, 1);
  world.deliver(hello, { host: '10.1.0.1', port: 9 }, endpoint);
  expect([...world.sent[0].datagram]).toEqual([0xe5, 1, 1, 1, 1, 1, 1, 1, 2]);
  expect(causes).toEqual([expect.stringMatching(/device speaks version 1 .* mediator version 2\. Upgrade/)]);
});
