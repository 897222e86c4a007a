import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { ConnectionManager } from '../../shared/transport/connection-manager.js';
import { connectionIdOf, decodeRetry, encodeHello } from '../../shared/transport/packets.js';
import { generateKeyPair } from '../../shared/transport/handshake.js';
import { Listener } from '../../shared/transport/listener.js';
import { bindUdp, udpNetwork } from '../../shared/node/network.js';
import { systemClock as clock, systemRandom as random } from '../../shared/node/platform.js';
import { record, texts, World } from './world.js';

const { publicKey } = generateKeyPair(random);
const PATIENCE = { timeout: 20_000 };

/** Hands the mediator one hello, and returns its answer, which goes nowhere. */
function greet({ carrier }, id, from, cookie?) {
  const { send } = carrier;
  let answer;
  carrier.send = (datagram) => (answer = datagram);
  carrier.receive(encodeHello(id, publicKey, cookie), from);
  carrier.send = send;
  return answer;
}

test.each([
  ['forged addresses', false, (n) => ({ host: `10.7.${(n >> 8) & 255}.${n & 255}`, port: 9 }), 150],
  ["forgeries of the members' own address", false, (n) => ({ host: '10.1.0.1', port: 40_000 + (n % 4) }), 150],
  ["one socket at the members' address that brings cookies back", true, () => ({ host: '10.1.0.1', port: 9 }), 170],
  ['every port of one address', true, (n) => ({ host: '10.7.0.1', port: n }), 800],
  ['one IPv6 network', true, (n) => ({ host: `2001:db8::${n.toString(16)}`, port: 9 }), 800],
])('10,000 hellos a second from %s cost little and keep no member out', async (_, echoes, sourceOf, mostHeld) => {
  const world = new World();
  const { mediator, near, far } = await world.connect();
  far.onMessage = (bytes) => far.connection.send(bytes, 0);
  near.onMessage = (bytes) => near.connection.send(bytes, 0);
  near.connection.send(Buffer.from('echo'), 0);
  let id = 0;
  async function flood(ms) {
    for (let left = ms; left > 0; left -= 10) {
      for (let count = 0; count < 100; count++) {
        const cookie = decodeRetry(greet(mediator, ++id, sourceOf(id)));
        if (echoes && cookie) greet(mediator, id, sourceOf(id), cookie);
      }
      await world.run(10);
    }
  }
  await flood(1_400);
  const latecomer = world.addDevice([mediator.endpoint]);
  await flood(100);
  expect([latecomer.events, mediator.ends.length]).toEqual([['10.0.0.1'], 2]);
  expect(near.messages.length).toBeGreaterThanOrEqual(74);
  expect(mediator.listener.held.halfOpen).toBeLessThan(mostHeld);
  expect(mediator.listener.held.sources).toBeLessThan(mostHeld);
  await world.run(11_000);
  expect(mediator.listener.held.halfOpen).toBe(0);
});

test('hellos from many true addresses fill the table to its limit and no further', async () => {
  const world = new World();
  const mediator = world.addMediator('10.0.0.1');
  for (let id = 1; id <= 4_500; id++) {
    const from = { host: `10.7.${id >> 8}.${id & 255}`, port: 9 };
    const cookie = decodeRetry(greet(mediator, id, from));
    if (cookie) greet(mediator, id, from, cookie);
    if (id % 100 === 0) await world.run(50);
  }
  expect(mediator.listener.held.halfOpen).toBe(4_096);
  expect(mediator.listener.held.sources).toBeLessThan(1_200);
  world.addDevice([mediator.endpoint]);
  await world.until(() => mediator.ends.length === 1, 100);
});

test('a cookie is good for one hello from one place, and not for long', async () => {
  const world = new World();
  const mediator = world.addMediator('10.0.0.1', { handshakesPerSecond: 0.1 });
  const from = { host: '10.7.0.1', port: 9 };
  greet(mediator, 1, from);
  const cookie = decodeRetry(greet(mediator, 2, from));
  const isTaken = (...hello) => decodeRetry(greet(mediator, ...hello, cookie)) === undefined;
  expect([isTaken(3, from), isTaken(2, { ...from, port: 8 }), isTaken(2, { ...from, host: '10.7.0.2' })]).not.toContain(
    true,
  );
  await world.run(4_000);
  expect(isTaken(2, from)).toBe(true);
  await world.run(6_000);
  expect(isTaken(2, from)).toBe(false);
});

test('on real sockets, members are served and admitted during a flood', async () => {
  const carrier = await bindUdp({ host: '127.0.0.1', port: 0 });
  const accept = (connection) => (record(connection).onMessage = (bytes) => connection.send(bytes, 0));
  // A low rate makes this a flood however slowly the machine sends it.
  const listener = new Listener({ clock, random, carrier, accept, handshakesPerSecond: 200 });
  const flooder = await udpNetwork.open(carrier.local);
  flooder.receive = (datagram) => {
    const cookie = decodeRetry(datagram);
    if (cookie) flooder.send(encodeHello(connectionIdOf(datagram), publicKey, cookie));
  };
  onTestFinished(() => (flooder.close(), listener.close(), carrier.close()));
  function member() {
    const ends = [];
    const connected = (connection) => ends.push(record(connection));
    const manager = new ConnectionManager({
      clock,
      random,
      network: udpNetwork,
      mediators: [carrier.local],
      connected,
      disconnected() {},
    });
    onTestFinished(() => manager.close());
    return ends;
  }
  const early = member();
  await expect.poll(() => early.length, PATIENCE).toBe(1);
  let late;
  const isServed = (ends) => ends?.flatMap(texts).includes('call');
  for (let id = 1; id <= 200_000 && !(id > 5_000 && isServed(early) && isServed(late)); id++) {
    flooder.send(encodeHello(id, publicKey), carrier.local);
    if (id === 2_000) late = member();
    if (id > 2_000 && id % 500 === 0)
      for (const ends of [early, late]) ends.at(-1)?.connection.send(Buffer.from('call'), 0);
    if (id % 10 === 0) await nextTurn();
  }
  expect([isServed(early), isServed(late)]).toEqual([true, true]);
  expect(listener.counters.throttled).toBeGreaterThan(1_000);
  expect(listener.held.halfOpen).toBeLessThan(1_024);
});
