import { randomBytes } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { networkInterfaces } from 'node:os';
import { buffer, text } from 'node:stream/consumers';
import { finished } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { DatagramSocket, ServerSocket, Socket } from '../../shared/node/sockets/index.js';

const ANY_PORT = '127.0.0.1:0';
const MIB = 2 ** 20;
const hasIpv6 = Object.values(networkInterfaces()).some((list) => list.some(({ address }) => address === '::1'));
const portOf = (address: string) => Number(address.split(':').at(-1));
const errorOf = async (socket) => (await once(socket, 'error'))[0];
const eventually = (read) => expect.poll(read, { timeout: 30_000, interval: 10 });

async function listen(address = ANY_PORT, options = {}) {
  const server = await ServerSocket.listen(address, options);
  onTestFinished(() => void server.close());
  return server;
}

async function pair(server, address = server.address, options = {}) {
  const [near, [far]] = await Promise.all([Socket.connect(address, options), once(server, 'connection')]);
  onTestFinished(() => [near, far].forEach((socket) => socket.on('error', () => {}).destroy()));
  return { near, far };
}

async function closing(opening: Promise<DatagramSocket>) {
  const socket = await opening;
  onTestFinished(() => socket.close());
  return socket;
}

/** An access point: passes datagrams on to `target`, and can change the port that they seem to come from. */
async function relay(target: string) {
  const open = async (forward) => {
    const socket = createSocket('udp4').on('message', forward);
    await once(socket.bind(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void socket.close());
    return socket;
  };
  let client, back;
  const front = await open((datagram, from) => {
    client = from;
    back.send(datagram, portOf(target), '127.0.0.1');
  });
  const rebind = async () => (back = await open((datagram) => front.send(datagram, client.port, '127.0.0.1')));
  await rebind();
  return { address: `127.0.0.1:${front.address().port}`, rebind };
}

test.for([ANY_PORT, ...(hasIpv6 ? ['[::1]:0'] : [])])('a server on %s answers after a half-close', async (address) => {
  const server = await listen(address);
  const client = await Socket.connect(server.address);
  expect(client.status).toMatchObject({ state: 'connected', remote: server.address });
  const answer = text(client.end('saluton'));
  for await (const socket of server) {
    let asked = '';
    await once(
      socket.on('data', (bytes) => (asked += bytes)),
      'end',
    );
    await finished(socket.end(asked.toUpperCase()));
    await server.close();
  }
  expect(await answer).toBe('SALUTON');
  await eventually(() => client.status.state).toBe('closed');
});

test.for(['near', 'far'])('the %s side is held back while the other does not read', async (side) => {
  const { near, far } = await pair(await listen());
  const [writer, reader] = side === 'near' ? [near, far] : [far, near];
  const sent = randomBytes(4 * MIB);
  let written = false;
  writer.write(sent, () => (written = true));
  await eventually(() => reader.readableLength).toBeGreaterThanOrEqual(MIB);
  await sleep(100);
  expect(written).toBe(false);
  expect(reader.readableLength).toBeLessThan(1.2 * MIB);
  writer.end();
  expect((await buffer(reader.end())).equals(sent)).toBe(true);
});

test('an echo loses and repeats nothing across changes of access point', async () => {
  const server = await listen();
  const points = [await relay(server.address), await relay(server.address)].map(({ address }) => address);
  const { near, far } = await pair(server);
  far.pipe(far);
  const remotes = new Set();
  near.on('status', ({ remote }) => remotes.add(remote));
  const echoed = buffer(near);
  const pieces = Array.from({ length: 8 }, () => randomBytes(MIB / 2));
  for (const [index, piece] of pieces.entries()) {
    await new Promise((resolve) => near.write(piece, resolve));
    if (index % 2 === 0) await near.moveOut();
    await near.moveIn(points[index % 2]);
  }
  near.end();
  expect((await echoed).equals(Buffer.concat(pieces))).toBe(true);
  expect([...remotes]).toEqual(expect.arrayContaining(points));
});

test('the server hears when the path changes under a connection', async () => {
  const server = await listen();
  const point = await relay(server.address);
  const { near, far } = await pair(server, point.address);
  near.write('a');
  await once(far, 'data');
  const changed = once(far, 'status');
  const { port } = (await point.rebind()).address();
  near.write('b');
  expect((await changed)[0]).toMatchObject({ state: 'connected', remote: `127.0.0.1:${port}` });
});

test('a write fails at once after moving out, and on the other side after its timeout', async () => {
  const { near, far } = await pair(await listen(ANY_PORT, { timeout: 50 }));
  await eventually(() => far.status.state).toBe('connected');
  await near.moveOut();
  near.write('a');
  expect(await errorOf(near)).toMatchObject({ code: 'unavailable', message: expect.stringContaining('moved out') });
  await eventually(() => far.status.state).toBe('connecting');
  far.write('b');
  expect(await errorOf(far)).toMatchObject({ code: 'unavailable', message: expect.stringContaining('in 50ms') });
});

test('a stream that the server has given up fails on both sides', async () => {
  const { near, far } = await pair(await listen(ANY_PORT, { linger: 50 }));
  await near.moveOut();
  expect((await errorOf(far)).message).toMatch(/raise linger/);
  const failure = errorOf(near);
  await expect(near.moveIn()).rejects.toMatchObject({ code: 'data_loss' });
  expect((await failure).code).toBe('data_loss');
});

test('destroying a socket is an error at the other end, not an end', async () => {
  const { near, far } = await pair(await listen());
  near.destroy();
  await expect(text(far)).rejects.toMatchObject({ code: 'aborted' });
});

test('mistakes are named', async () => {
  const [server, bound] = [await listen(), await closing(DatagramSocket.listen(ANY_PORT))];
  // The unspecified address leads back to this test's own port, but is not loopback.
  const outside = `0.0.0.0:${portOf(server.address)}`;
  const codeOf = (promise) => promise.catch(({ code }) => code);
  for (const open of [Socket.connect, ServerSocket.listen, DatagramSocket.connect, DatagramSocket.listen]) {
    expect(await codeOf(open(outside))).toBe('permission_denied');
    expect(await codeOf(open('nowhere'))).toBe('invalid_argument');
    expect(await codeOf(open(server.address, { timeout: NaN }))).toBe('invalid_argument');
    await expect(open(server.address, { timeuot: 1 })).rejects.toThrow('Did you mean "timeout"?');
  }
  expect(await codeOf(Socket.connect(bound.status.local))).toBe('failed_precondition');
  expect(await codeOf(bound.send({ data: Buffer.alloc(65_537) }))).toBe('invalid_argument');
  if (process.platform === 'linux')
    expect((await pair(server, outside, { insecure: true })).near.status.state).toBe('connected');
});

test('packets are sent, wait or fail according to the link', async () => {
  const [first, second] = [
    await closing(DatagramSocket.listen(ANY_PORT)),
    await closing(DatagramSocket.listen(ANY_PORT)),
  ];
  const device = await closing(DatagramSocket.connect(first.status.local));
  const data = randomBytes(65_536);
  await device.send({ data });
  await first.send(await first.receive());
  expect((await device.receive()).data.equals(data)).toBe(true);
  await expect(device.receive({ timeout: 10 })).rejects.toMatchObject({ code: 'deadline_exceeded' });

  const impatient = device.receive().catch(({ code }) => code);
  const patient = device.receive({ timeout: 30_000 });
  await device.moveOut();
  expect(await impatient).toBe('unavailable');
  await expect(device.send({ data })).rejects.toMatchObject({ code: 'unavailable' });

  await Promise.all([device.moveIn(second.status.local), device.send({ data: Buffer.from('waited') })]);
  await second.send(await second.receive());
  expect(await patient).toEqual({ data: Buffer.from('waited'), address: second.status.local });

  await second.close();
  await eventually(() => device.status.remote).toBe(first.status.local);
});
