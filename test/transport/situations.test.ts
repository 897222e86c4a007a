import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { texts, World } from './world.js';

const MIB = 1024 * 1024;
const FILE = randomBytes(MIB);

/** Sends a file each way on one connection, and returns how long that took. */
async function exchange(world, { near, far }, limitMs = 120_000) {
  for (const { connection } of [near, far]) connection.send(FILE, 0);
  const tookMs = await world.until(() => near.messages.length > 0 && far.messages.length > 0, limitMs);
  for (const { messages, closes } of [near, far]) expect([messages[0].bytes.equals(FILE), closes]).toEqual([true, []]);
  return tookMs;
}

test.each(['loss', 'corruption'])(
  'fifty handshakes, each with a request, get through %s of 30 in 100',
  async (fault) => {
    const world = new World(11);
    world.link[fault] = 0.3;
    const mediator = world.addMediator('10.0.0.1');
    for (let count = 0; count < 50; count++) {
      world.addDevice([mediator.endpoint], { connected: (connection) => connection.send(Buffer.from(`${count}`), 0) });
    }
    await world.until(() => new Set(mediator.ends.flatMap(texts)).size === 50, 20_000);
  },
);

test.each(['loss', 'corruption'])('a transfer gets through %s of 2 in 100', async (fault) => {
  const world = new World(5);
  const pair = await world.connect();
  world.link[fault] = 0.02;
  await exchange(world, pair, 4_000);
});

test('a transfer resumes after a black hole of 2 s', async () => {
  const world = new World();
  const pair = await world.connect();
  world.after(60, () => (world.link.loss = 1));
  world.after(2_060, () => (world.link.loss = 0));
  expect(await exchange(world, pair, 5_000)).toBeGreaterThan(2_060);
});

test('a transfer over a delay of 750 ms sends next to nothing twice', async () => {
  const world = new World();
  world.link.delayMs = 750;
  await exchange(world, await world.connect(), 20_000);
  expect(world.sent.reduce((sum, { datagram }) => sum + datagram.length, 0)).toBeLessThan(2.2 * MIB);
});

test('a transfer survives rebinding every 5 s, and a late packet from the old port does not move it back', async () => {
  const world = new World();
  world.bottleneck = { bytesPerMs: 60, queueMs: 200 };
  const pair = await world.connect();
  const { device, mediator, near, far } = pair;
  const followed = [];
  const rebind = () => {
    let late;
    world.drops = (sent) => {
      if (sent.to.port !== 7400 || late) return false;
      world.after(1, () => world.rebind(device.carrier));
      return Boolean((late = sent));
    };
    near.connection.send(Buffer.alloc(0), 0);
    world.after(3_900, () => {
      world.deliver(late.datagram, late.from, mediator.endpoint);
      followed.push(
        late.from.port !== device.carrier.local.port && far.connection.remote.port === device.carrier.local.port,
      );
    });
    world.after(5_000, rebind);
  };
  world.after(1_000, rebind);
  await exchange(world, pair, 35_000);
  expect(followed.length).toBeGreaterThanOrEqual(3);
  expect(followed).not.toContain(false);
});

test('a listener sends a dialler that never finishes less than it got', async () => {
  const world = new World();
  world.drops = ({ from }) => from.port === 7400;
  world.addDevice([world.addMediator('10.0.0.1').endpoint]);
  await world.run(20_000);
  const bytes = (side) =>
    world.sent.reduce((sum, sent) => sum + (sent[side].port === 7400 ? sent.datagram.length : 0), 0);
  expect(bytes('from')).toBeGreaterThan(0);
  expect(bytes('from')).toBeLessThan(bytes('to'));
});

test('a latecomer gets a fair share of a bottleneck, and the two fill it', async () => {
  const world = new World();
  world.link.jitterMs = 1;
  world.bottleneck = { bytesPerMs: 500, queueMs: 60 };
  const mediator = world.addMediator('10.0.0.1');
  const ends = [];
  for (const index of [0, 1]) {
    const device = world.addDevice([mediator.endpoint]);
    await world.until(() => mediator.ends.length > index);
    for (let count = 0; count < 1_000; count++) mediator.ends[index].connection.send(FILE.subarray(0, 10_000), 0);
    ends.push(device.ends[0]);
    await world.run(2_000);
  }
  for (const end of ends) end.messages = [];
  await world.run(10_000);
  const [first, second] = ends.map(({ messages }) => (messages.length * 10_000) / (500 * 10_000));
  expect(Math.min(first, second)).toBeGreaterThan(0.38);
  expect(first + second).toBeGreaterThan(0.9);
});

test.each([
  ['an MTU of 1,280', ({ datagram }) => datagram.length > 1_232, false],
  ['a limit of 1,100 bytes', ({ datagram }) => datagram.length > 1_100, true],
  ['no UDP', () => true, true],
])('a path with %s carries a file', async (_, drops, overStream) => {
  const world = Object.assign(new World(), { streams: true, drops });
  const pair = await world.connect();
  expect(world.nowMs).toBeLessThan(600);
  await exchange(world, pair);
  expect([pair.far.connection.remote.overStream === true, world.streamsOpened > 0]).toEqual([overStream, overStream]);
});

test.each([
  ['both ways', () => true],
  ['towards the device', ({ from }) => from.port === 7400],
  ['towards the mediator', ({ to }) => to.port === 7400],
])('a path that narrows to 1,100 bytes %s is left for a stream', async (_, narrow) => {
  const world = Object.assign(new World(), { streams: true });
  const arrived = new Set();
  const swap = (side) => (connection) => {
    connection.reader = { message: () => arrived.add(side), closed() {} };
    connection.send(FILE, 0);
  };
  world.addDevice([world.addMediator('10.0.0.1', { accept: swap('far') }).endpoint], { connected: swap('near') });
  await world.run(50);
  world.drops = (sent) => sent.datagram.length > 1_100 && narrow(sent);
  await world.until(() => arrived.size === 2, 30_000);
});

test('a device stays on a stream that works, redials it sooner, and returns to UDP when it can', async () => {
  const world = Object.assign(new World(), { streams: true, drops: () => true });
  const { device, mediator } = await world.connect();
  const reconnect = () => {
    const known = mediator.ends.length;
    device.manager.moveOut();
    device.manager.moveIn();
    return world.until(() => mediator.ends.length > known);
  };
  expect(await reconnect()).toBeLessThan(200);
  world.drops = () => false;
  await world.run(60_000);
  expect(device.ends).toHaveLength(2);
  await reconnect();
  await world.run(1_000);
  expect(mediator.ends.map(({ connection }) => connection.remote.overStream)).toEqual([true, true, undefined]);
  device.manager.close();
  expect(world.carriers.size).toBe(1);
});

test('an outage that ends in the middle of dialling does not leave the device on a stream', async () => {
  const world = Object.assign(new World(), { streams: true, drops: () => world.nowMs < 430 });
  const { far } = await world.connect();
  expect([world.streamsOpened, far.connection.remote.overStream, world.carriers.size]).toEqual([1, undefined, 2]);
});

test('a device follows a name through a failed look-up to its new address', async () => {
  const world = new World();
  const [old, moved] = ['127.0.0.2', '127.0.0.3'].map((host) => world.addMediator(host));
  world.names.set('north.test', ['127.0.0.2']);
  const device = world.addDevice([{ host: 'north.test', port: 7400 }]);
  await world.until(() => old.ends.length > 0);
  world.names.clear();
  old.listener.close();
  await world.run(10_000);
  expect(device.manager.lastFailure.message).toContain('name not found');
  world.names.set('north.test', ['127.0.0.3']);
  await world.until(() => moved.ends.length > 0, 5_100);
});

test('a device whose timers ring once a minute stays connected, and repairs a loss within seconds', async () => {
  const world = new World();
  const mediator = world.addMediator('10.0.0.1');
  const after = (delayMs, callback) =>
    world.after(Math.ceil((world.nowMs + delayMs) / 60_000) * 60_000 - world.nowMs, callback);
  const device = world.addDevice([mediator.endpoint], { clock: { ...world.clock(), after } });
  await world.run(601_000);
  const [[near], [far]] = [device.ends, mediator.ends];
  world.link.loss = 1;
  near.connection.send(Buffer.from('lost at first'), 0);
  await world.run(1);
  world.link.loss = 0;
  await world.until(() => far.messages.length > 0, 5_000);
  far.messages = [];
  await exchange(world, { near, far }, 30_000);
  await world.run(600_000);
  expect(device.events).toEqual(['10.0.0.1']);
});

test('a device that was frozen for ten minutes is back within half a second of waking', async () => {
  const world = new World();
  const mediator = world.addMediator('10.0.0.1');
  const asleepMs = () => (world.nowMs > 1_000 ? Math.max(0, 601_000 - world.nowMs) : 0);
  const after = (delayMs, callback) => {
    let timer = world.after(delayMs, () => (timer = world.after(asleepMs(), callback)));
    return { cancel: () => timer.cancel() };
  };
  world.drops = () => asleepMs() > 0;
  world.addDevice([mediator.endpoint], { clock: { ...world.clock(), after } });
  await world.run(600_999);
  expect(mediator.ends.map(({ closes }) => closes.length)).toEqual([1]);
  await world.until(() => mediator.ends.length === 2, 500);
});

/** A process that can be stopped. What comes meanwhile waits, and is handled before or after its overdue timers. */
function stoppable(world, first: 'input' | 'timers') {
  let wakesAtMs = 0;
  const whenAwake = (kind, callback) =>
    world.nowMs < wakesAtMs ? world.after(wakesAtMs - world.nowMs + (kind === first ? 0 : 0.01), callback) : callback();
  const after = (delayMs, callback) => {
    let isCancelled = false;
    world.after(delayMs, () => whenAwake('timers', () => isCancelled || callback()));
    return { cancel: () => (isCancelled = true) };
  };
  return {
    clock: { ...world.clock(), after },
    stopFor: (ms) => (wakesAtMs = world.nowMs + ms),
    holdInput(isOurs) {
      const deliver = world.deliver.bind(world);
      world.deliver = (datagram, from, to) =>
        isOurs(to) ? whenAwake('input', () => deliver(datagram, from, to)) : deliver(datagram, from, to);
    },
  };
}

test.each([
  ['device', 'input', 3_000],
  ['device', 'timers', 3_000],
  ['device', 'input', 15_000],
  ['device', 'timers', 15_000],
  ['mediator', 'input', 8_000],
  ['mediator', 'timers', 8_000],
] as const)('a %s that wakes to its %s after %d ms takes no pause for a round trip', async (side, first, pauseMs) => {
  // The pause begins at each step of the handshake, and of the exchange that follows it.
  for (let fromMs = 5; fromMs < 70; fromMs += 10) {
    const world = new World();
    const process = stoppable(world, first);
    process.holdInput((to) => (to.port === 7400) === (side === 'mediator'));
    const optionsOf = (name) => (name === side ? { clock: process.clock } : {});
    const mediator = world.addMediator('10.0.0.1', optionsOf('mediator'));
    const device = world.addDevice([mediator.endpoint], optionsOf('device'));
    await world.run(fromMs);
    const { ends } = side === 'device' ? device : mediator;
    ends[0]?.connection.ping();
    await world.run(1);
    process.stopFor(pauseMs);
    await world.run(pauseMs + 1);
    for (const { connection } of ends) expect(connection.rttMs).toBeLessThan(500);
    await world.run(4_000);
    device.ends.at(-1).connection.send(Buffer.from('awake'), 0);
    await world.until(() => mediator.ends.flatMap(texts).includes('awake'), 100);
  }
});

test('a storm of five times the handshake rate gets through over UDP, while a member is served', async () => {
  const handshakesPerSecond = 60;
  const world = Object.assign(new World(), { streams: true });
  const { mediator, near, far } = await world.connect('10.0.0.1', { handshakesPerSecond });
  far.onMessage = (bytes) => far.connection.send(bytes, 0);
  near.onMessage = (bytes) => near.connection.send(bytes, 0);
  near.connection.send(Buffer.from('echo'), 0);
  for (let count = 0; count < 5 * handshakesPerSecond; count++) world.addDevice([mediator.endpoint]);
  await world.run(2_000);
  expect(mediator.ends.length).toBeLessThanOrEqual(2.25 * handshakesPerSecond + 2);
  expect(near.messages.length).toBeGreaterThanOrEqual(99);
  await world.until(() => mediator.ends.length > 5 * handshakesPerSecond, 18_000);
  expect(mediator.listener.counters.throttled).toBeGreaterThan(4 * handshakesPerSecond);
  expect(world.streamsOpened).toBe(0);
});
