import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { SilenceError } from '../../shared/transport/packets.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { texts, World } from './world.js';

const MIB = 1024 * 1024;
const onChannel = (messages, wanted) =>
  Buffer.concat(
    messages
      .filter(({ channel }) => channel === wanted)
      .flatMap(({ bytes }) => [Buffer.from(`${bytes.length}:`), bytes]),
  );

test.each([1, 2, 3, 4, 5, 6])(
  'messages arrive whole, once and in order over a terrible link (seed %i)',
  async (seed) => {
    const world = new World(seed);
    const { near, far } = await world.connect(seed % 2 ? '10.0.0.1' : '127.0.0.1');
    Object.assign(world.link, { loss: 0.1, duplication: 0.1, corruption: 0.02, jitterMs: 15 });
    far.onMessage = (bytes, channel) => far.connection.send(bytes, channel);
    const sizes = [0, 1, 64, 127, 128, 1_150, 1_200, 16_384];
    const sent = Array.from({ length: 300 }, (_, index) => ({
      bytes: randomBytes(sizes[Math.floor(world.random.fraction() * sizes.length)]),
      channel: [0, 7, 31][index % 3],
    }));
    for (const { bytes, channel } of sent) {
      near.connection.send(bytes, channel);
      await world.run(2);
    }
    await world.until(
      () => near.messages.length >= 300 && near.connection.queuedBytes + far.connection.queuedBytes === 0,
    );
    for (const channel of [0, 7, 31])
      expect(onChannel(near.messages, channel).equals(onChannel(sent, channel))).toBe(true);
    expect([near.closes, far.closes]).toEqual([[], []]);
  },
);

test('large messages beyond the flow window arrive, and hold back no small one', async () => {
  const world = new World();
  const { near, far } = await world.connect('127.0.0.1');
  world.link.loss = 0.02;
  const large = [randomBytes(6 * MIB), randomBytes(2 * MIB), randomBytes(2 * MIB)];
  large.forEach((bytes, index) => near.connection.send(bytes, 1 + (index % 2)));
  await world.run(50);
  near.connection.send(Buffer.from('small'), 3);
  expect(await world.until(() => far.messages.length > 0)).toBeLessThan(100);
  await world.until(() => far.messages.length === 4);
  expect(far.messages.map(({ bytes }) => large.findIndex((sent) => sent.equals(bytes)))).toEqual([-1, 0, 1, 2]);
});

test('a healthy request and reply cost one datagram each way, and show nothing in clear', async () => {
  const world = new World();
  const { near, far } = await world.connect();
  await world.run(100);
  world.sent = [];
  far.onMessage = (bytes) => far.connection.send(bytes, 0);
  near.onMessage = (bytes) => near.connection.send(bytes, 0);
  near.connection.send(Buffer.from('a secret'), 0);
  await world.until(() => near.messages.length === 50);
  expect(world.sent).toHaveLength(100);
  expect(world.sent.some(({ datagram }) => datagram.includes('a secret'))).toBe(false);
  expect(near.connection.rttMs).toBeCloseTo(20, 1);
});

test('what beforeSend adds rides in the acknowledgement that was leaving anyway', async () => {
  const world = new World();
  const { near, far } = await world.connect();
  await world.run(100);
  world.sent = [];
  far.connection.beforeSend = () => far.connection.send(Buffer.from('rider'), 1);
  near.connection.send(Buffer.from('hello'), 0);
  await world.until(() => near.messages.length > 0, 30);
  expect(world.sent).toHaveLength(2);
});

test('an idle connection lives on one exchange every three seconds', async () => {
  const world = new World();
  const { near, far } = await world.connect();
  await world.run(100);
  world.sent = [];
  await world.run(60_000);
  expect(world.sent.length).toBeLessThanOrEqual(40);
  expect([near.closes, far.closes]).toEqual([[], []]);
});

test("the peer's clock is known from the start, early by the one-way delay and never late", async () => {
  const world = new World();
  world.link.delayMs = 0.125;
  const { near, far } = await world.connect();
  // A reading is rounded down to a millisecond, and the clocks may drift by 6 ms in the 30 s until the next.
  for (const [waitMs, slackMs] of [
    [0, 0.001],
    [29_000, 8],
    [60_000, 8],
    [600_000, 8],
  ]) {
    await world.run(waitMs);
    for (const earlyMs of [5_000.25 - near.connection.toPeerTime(0), -far.connection.toPeerTime(5_000.25)]) {
      expect(earlyMs).toBeGreaterThan(0.124);
      expect(earlyMs).toBeLessThan(0.125 + slackMs);
    }
  }
});

test('a clean close sends what was queued and batched first', async () => {
  const world = new World();
  const { near, far } = await world.connect();
  near.connection.send(Buffer.from('queued'), 0);
  near.connection.beforeSend = () => near.connection.send(Buffer.from('batched'), 0);
  near.connection.close();
  await world.run(15);
  expect(texts(far)).toEqual(['queued', 'batched']);
  expect([near.closes, far.closes]).toEqual([[undefined], [undefined]]);
});

test('the peer learns the cause of a close, even if the close is lost', async () => {
  const world = new World();
  const { near, far } = await world.connect();
  await world.run(100);
  world.link.loss = 1;
  far.connection.close(new EsperantoError('aborted', 'Another process took over.'));
  world.link.loss = 0;
  await world.until(() => near.closes.length > 0);
  for (const { closes } of [near, far])
    expect(closes).toMatchObject([{ code: 'aborted', message: 'Another process took over.' }]);
});

test("a message over the receiver's limit closes the connection and names the limit", async () => {
  const world = new World();
  const { near, far } = await world.connect('10.0.0.1', { maxMessageBytes: 5_000 });
  near.connection.send(Buffer.alloc(5_000), 0);
  near.connection.send(Buffer.alloc(5_001), 0);
  expect(() => near.connection.send(Buffer.alloc(1), 32)).toThrow(/channel from 0 to 31/);
  await world.until(() => near.closes.length > 0);
  expect(near.closes).toMatchObject([{ code: 'resource_exhausted', message: expect.stringContaining('5000') }]);
  expect(far.messages.every(({ bytes }) => bytes.length <= 5_000)).toBe(true);
});

test('a connection follows the device to a new address, and a late packet does not move it back', async () => {
  const world = new World();
  const { near, far, device, mediator } = await world.connect();
  await world.run(100);
  world.link.loss = 1;
  near.connection.send(Buffer.from('before'), 0);
  await world.run(1);
  const late = world.sent.at(-1);
  world.link.loss = 0;
  world.rebind(device.carrier, '10.2.0.1');
  far.connection.send(Buffer.from('after'), 0);
  await world.until(() => near.messages.length + far.messages.length === 2, 500);
  world.deliver(late.datagram, late.from, mediator.endpoint);
  expect(far.connection.remote).toEqual(device.carrier.local);
  expect([texts(far), texts(near)]).toEqual([['before'], ['after']]);
});

test('an address that has not answered gets at most three times what it sent', async () => {
  const world = new World();
  const { near, far, device } = await world.connect();
  await world.run(100);
  world.rebind(device.carrier, '10.2.0.1');
  near.connection.send(Buffer.from('hello'), 0);
  await world.until(() => far.messages.length > 0);
  const received = world.sent.at(-1).datagram.length;
  world.link.loss = 1;
  far.connection.send(Buffer.alloc(MIB), 0);
  await world.until(() => far.closes.length > 0);
  const bytes = world.sent
    .filter(({ to }) => to.host === '10.2.0.1')
    .reduce((sum, { datagram }) => sum + datagram.length, 0);
  expect(bytes).toBeGreaterThan(0);
  expect(bytes).toBeLessThanOrEqual(3 * received);
});

test('a transfer survives rebinding, a 2 s black hole and a 750 ms delay', async () => {
  const world = new World();
  world.link.delayMs = 750;
  const { near, far, device } = await world.connect();
  const bytes = randomBytes(300_000);
  far.connection.send(bytes, 0);
  await world.run(4_000);
  world.rebind(device.carrier);
  await world.run(5_000);
  world.link.loss = 1;
  await world.run(2_000);
  world.link.loss = 0;
  await world.until(() => near.messages.length > 0);
  expect(near.messages[0].bytes.equals(bytes)).toBe(true);
});

test('datagrams grow only when traffic would use it, and shrink when the path starts to drop them', async () => {
  const world = new World();
  const { near, far } = await world.connect('127.0.0.1');
  const largest = () => Math.max(...world.sent.map(({ datagram }) => datagram.length));
  await world.run(10_000);
  expect(largest()).toBe(1_200);
  near.connection.send(Buffer.alloc(MIB), 0);
  await world.until(() => far.messages.length === 1);
  expect(world.sent.filter(({ datagram }) => datagram.length > 50_000).length).toBeGreaterThan(10);
  world.link.mtu = 1_280;
  near.connection.send(Buffer.alloc(MIB), 0);
  await world.until(() => far.messages.length === 2, 10_000);
});

test.each([
  ['both ways', () => true],
  ['towards the mediator', ({ to }) => to.port === 7400],
  ['towards the device', ({ from }) => from.port === 7400],
])('a link that is dead %s is noticed in about six seconds', async (_, drops) => {
  const world = new World();
  const { near } = await world.connect();
  await world.run(100);
  world.drops = drops;
  expect(await world.until(() => near.closes.length > 0, 6_500)).toBeGreaterThan(5_000);
  expect(near.closes[0].code).toBe('unavailable');
});

test('a process that was frozen probes its peer before giving up on it', async () => {
  const world = new World();
  const { near, far } = await world.connect();
  await world.run(100);
  world.nowMs += 3_600_000;
  await world.run(10_000);
  expect([near.closes, far.closes]).toEqual([[], []]);
});

test('the peer knows a close for silence by its kind, whatever the words', async () => {
  const heardOf = async (cause: EsperantoError) => {
    const world = new World();
    const { near, far } = await world.connect('10.0.0.1');
    far.connection.close(cause);
    await world.until(() => near.closes.length > 0);
    return [near.closes[0].code, near.closes[0] instanceof SilenceError];
  };
  expect(await heardOf(new SilenceError('Neniu respondas.'))).toEqual(['unavailable', true]);
  const lookalike = new EsperantoError('unavailable', 'Cannot use the database: it stopped answering.');
  expect(await heardOf(lookalike)).toEqual(['unavailable', false]);
});
