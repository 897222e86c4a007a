import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { networkInterfaces } from 'node:os';
import { expect, onTestFinished, test } from 'vitest';
import { WebSocket } from 'ws';
import { openDevice } from '../../device/api/open.js';
import { connect } from '../../device/index.js';
import { startMediator } from '../../mediator/index.js';
import { ConnectionManager } from '../../shared/transport/connection-manager.js';
import { Listener } from '../../shared/transport/listener.js';
import { bindPort, systemNetwork } from '../../shared/node/network.js';
import { formatEndpoint } from '../../shared/base/endpoint.js';
import { systemClock as clock, systemRandom as random } from '../../shared/node/platform.js';
import { scratchFolder } from '../support/scratch.js';
import { record } from './world.js';

const PATIENCE = { timeout: 20_000 };
const hasIpv6 = Object.values(networkInterfaces()).some((list) => list.some(({ address }) => address === '::1'));
const udpBlocked = { ...systemNetwork, open: async (to) => ({ local: to, send() {}, close() {} }) };

async function bind(mostStreams?: number) {
  const port = await bindPort({ host: '127.0.0.1', port: 0 }, undefined, mostStreams);
  onTestFinished(() => port.close());
  return port;
}

function dial(port, protocol = 'ncsocks.1') {
  const options = { headers: { 'keep-alive': 'direct' } };
  const socket = new WebSocket(`ws://${formatEndpoint(port.local)}/ncsocks`, protocol, options).on('error', () => {});
  onTestFinished(() => socket.terminate());
  return once(socket, 'open').then(() => socket);
}

test('where UDP is blocked, a WebSocket carries a large message each way and then the close', async () => {
  const carrier = await bind();
  let near, far;
  const listener = new Listener({ clock, random, carrier, accept: (connection) => (far = record(connection)) });
  const manager = new ConnectionManager({
    clock,
    random,
    network: udpBlocked,
    mediators: [carrier.local],
    connected: (connection) => (near = record(connection)),
    disconnected() {},
  });
  onTestFinished(() => (manager.close(), listener.close()));
  await expect.poll(() => far?.connection.remote.overStream, PATIENCE).toBe(true);
  const bytes = randomBytes(5_000_000);
  far.onMessage = (echo) => far.connection.send(echo, 0);
  near.connection.send(bytes, 0);
  await expect.poll(() => near.messages[0]?.bytes.equals(bytes), PATIENCE).toBe(true);
  manager.close();
  await expect.poll(() => far.closes, PATIENCE).toEqual([undefined]);
});

test('other protocols and plain requests are turned away', async () => {
  const port = await bind();
  await expect(dial(port, 'mqtt')).rejects.toThrow('400');
  expect((await fetch(`http://${formatEndpoint(port.local)}/healthz`)).status).toBe(426);
});

test.each([
  ['text', 'hello'],
  ['an oversized frame', Buffer.alloc(60_001)],
])('%s ends a stream', async (_, message) => {
  const port = await bind();
  const received = [];
  port.receive = (datagram) => received.push(datagram);
  const socket = await dial(port);
  socket.send(message);
  await once(socket, 'close');
  expect(received).toEqual([]);
});

test('streams beyond the limit are dropped, and so is what a reader cannot keep up with', async () => {
  const port = await bind(1);
  const socket = await dial(port);
  await expect(dial(port)).rejects.toThrow();
  socket.send(Buffer.of(1));
  const peer = await new Promise((resolve) => (port.receive = (_, from) => resolve(from)));
  const sizes = [];
  socket.on('message', (data) => sizes.push(data.length));
  const datagram = Buffer.alloc(60_000);
  for (let count = 0; count < 2_000; count++) port.send(datagram, peer);
  await expect.poll(() => (port.send(Buffer.of(1), peer), sizes.at(-1)), PATIENCE).toBe(1);
  expect(sizes.length).toBeLessThan(1_000);
});

test.for(['127.0.0.1', '[::1]'])(
  'on %s, both carriers, the federation and the admin port work',
  async (host, { skip }) => {
    if (host === '[::1]' && !hasIpv6) skip('This machine has no ::1.');
    const start = async (options) => {
      const mediator = await startMediator({ listen: `${host}:0`, data: scratchFolder(), ...options });
      onTestFinished(() => mediator.close());
      return mediator;
    };
    const north = await start({ domain: 'north' });
    const south = await start({ domain: 'south', join: north.federation });
    for (const address of [south.address, south.federation, south.admin]) expect(address).toContain(`${host}:`);
    expect((await fetch(`http://${south.admin}/healthz`)).status).toBe(200);
    const overUdp = await connect({ id: 'a@north', mediators: [north.address] });
    onTestFinished(() => overUdp.close());
    const overStream = await openDevice(
      { id: 'b@south', mediators: [south.address] },
      { clock, random, network: udpBlocked },
    );
    onTestFinished(() => overStream.close());
    await overUdp.space.write({ to: 'space:south', params: { n: 1 } });
    expect((await overStream.space.take({ to: 'space:south' }, PATIENCE)).params).toEqual({ n: 1 });
  },
);
