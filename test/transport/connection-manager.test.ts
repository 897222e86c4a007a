import { expect, test } from 'vitest';
import { EsperantoError } from '../../shared/base/errors.js';
import { World } from './world.js';

const [A, B, C] = ['10.0.0.1', '10.0.0.2', '10.0.0.3'];
const at = (host) => ({ host, port: 7400 });

test('a device takes the first mediator that answers, and does not flap when a better one appears', async () => {
  const world = new World();
  world.addMediator(B);
  const device = world.addDevice([at(A), at(B)]);
  await world.until(() => device.ends.length > 0, 600);
  world.addMediator(A);
  await world.run(60_000);
  expect(device.events).toEqual([B]);
  expect(device.manager.lastFailure).toBeUndefined();
});

test('a handover makes the new connection before it breaks the old', async () => {
  const world = new World();
  const { device, near, far } = await world.connect(A);
  world.addMediator(B);
  expect([device.manager.moveIn(at(A)), device.manager.moveIn()]).toEqual([false, false]);
  expect(device.manager.moveIn(at(B))).toBe(true);
  expect(await world.until(() => near.closes.length > 0)).toBe(20);
  await world.run(100);
  expect(device.events).toEqual([A, B]);
  expect([near.closes, far.closes]).toEqual([[undefined], [undefined]]);
});

test('a handover to a mediator that is down keeps the working connection', async () => {
  const world = new World();
  const { device } = await world.connect(A);
  device.manager.moveIn(at(B));
  await world.run(20_000);
  expect(device.events).toEqual([A]);
  expect(device.manager.lastFailure.message).toContain(`${B}:7400 (no answer)`);
});

test('a device that moved out stays silent, and on moving in falls back if its choice is down', async () => {
  const world = new World();
  const { device } = await world.connect(A);
  device.manager.moveOut();
  await world.run(100);
  world.sent = [];
  await world.run(20_000);
  expect(world.sent).toEqual([]);
  device.manager.moveIn(at(C));
  expect(await world.until(() => device.ends.length === 2, 6_000)).toBeGreaterThan(3_000);
  expect(device.events).toEqual([A, 'disconnected', A]);
});

test('a device is back within half a second of talking to a mediator that restarted', async () => {
  const world = new World();
  const { device, mediator, near } = await world.connect(A);
  await world.run(5_000);
  mediator.carrier.send = () => {};
  const restarted = world.addMediator(A);
  near.connection.send(Buffer.from('hello'), 0);
  await world.until(() => restarted.ends.length > 0, 500);
  expect(device.causes[0].message).toContain('no longer knows');
});

test('a false report that the mediator is gone does not end a healthy connection', async () => {
  const world = new World();
  const { device } = await world.connect(A);
  device.carrier.unreachable('connection refused');
  await world.run(10_000);
  expect(device.events).toEqual([A]);
});

test('a mediator that closes every connection is retried with backoff, and after the others', async () => {
  const world = new World();
  world.addMediator(A, { accept: (connection) => connection.close(new EsperantoError('permission_denied', 'No.')) });
  const device = world.addDevice([at(A)]);
  await world.run(60_000);
  expect(device.ends.length).toBeGreaterThan(10);
  expect(device.ends.length).toBeLessThan(30);
  world.addMediator(B);
  const other = world.addDevice([at(A), at(B)]);
  await world.run(10_000);
  expect(other.events).toEqual([A, 'disconnected', B]);
});

test('lastFailure names each mediator and its trouble, and names are looked up anew', async () => {
  const world = new World();
  const future = world.bind(at(B));
  future.receive = (hello, from) => future.send(Buffer.of(0xe5, ...hello.subarray(1, 7), 1, 1), from);
  const device = world.addDevice([at(A), at(B), at('north.test')]);
  await world.run(5_000);
  expect(device.manager.lastFailure.message).toMatch(
    /^Cannot reach .*1:7400 \(no answer\).*2:7400 \(The mediator .* version 1 .* version 2\. Upgrade.*north\.test:7400 \(name not found\)/,
  );
  world.addMediator(C);
  world.names.set('north.test', ['10.0.0.9', C]);
  await world.until(() => device.events.includes('north.test'), 10_000);
});

test('nothing is sent to an address that admit refuses', async () => {
  const world = new World();
  const refusal = new EsperantoError('permission_denied', 'Loopback only.');
  const refusals = [];
  world.addDevice([at(A), at(B)], { admit: () => refusal, refused: (cause) => refusals.push(cause) });
  await world.run(10);
  expect(refusals).toEqual([refusal]);
  await world.run(10_000);
  expect(world.sent).toEqual([]);
});

test.each([0, 5, 700, 4_550])('closing %i ms into dialling leaves no timer or socket', async (ms) => {
  const world = new World();
  const device = world.addDevice([at(A), at(B)]);
  if (ms > 0) await world.run(ms);
  device.manager.close();
  await world.run(20);
  expect([world.timers, world.carriers.size, device.manager.moveIn()]).toEqual([[], 0, false]);
});
