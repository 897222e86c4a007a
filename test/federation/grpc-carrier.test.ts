import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { GrpcCarrier } from '../../mediator/links/grpc-carrier.js';
import { LINK_FRAME_BYTES, type LinkStream } from '../../mediator/links/links.js';
import { systemClock, systemRandom } from '../../shared/node/platform.js';
import { watchMesh } from './backbone.js';

const eventually = <T>(read: () => T) => expect.poll(read, { timeout: 30_000, interval: 10 });

async function listen(port = 0) {
  const carrier = await GrpcCarrier.listen({ host: '127.0.0.1', port });
  onTestFinished(() => carrier.close());
  return carrier;
}

function watch(stream: LinkStream) {
  const seen = { stream, frames: [] as Uint8Array[], closes: [] as unknown[] };
  stream.reader = { frame: (bytes) => seen.frames.push(bytes), closed: (cause) => seen.closes.push(cause) };
  return seen;
}

async function server() {
  const carrier = await listen();
  const accepted: ReturnType<typeof watch>[] = [];
  carrier.accept = (stream) => accepted.push(watch(stream));
  return { carrier, accepted };
}

async function startMesh(domain: string, join: string[] = [], port = 0) {
  const carrier = await listen(port);
  const node = watchMesh({ clock: systemClock, random: systemRandom, carrier, domain, join, members: [] });
  onTestFinished(() => node.mesh.close());
  return Object.assign(node, { carrier });
}

test.each(['dialler', 'listener'])('frames that the %s sends before it closes all arrive', async (closer) => {
  const { carrier, accepted } = await server();
  const dialled = watch((await listen()).dial(carrier.address));
  if (closer === 'listener') await eventually(() => accepted.length).toBe(1);
  const sender = closer === 'dialler' ? dialled : accepted[0];
  const sizes = [LINK_FRAME_BYTES, ...Array.from({ length: 40 }, (_, size) => size)];
  for (const size of sizes) sender.stream.send(new Uint8Array(size));
  sender.stream.close();

  const receiver = () => (closer === 'dialler' ? accepted[0] : dialled);
  await eventually(() => receiver()?.closes).toEqual([undefined]);
  expect(receiver().frames.map(({ length }) => length)).toEqual(sizes);
  expect(sender.closes).toEqual([]);
});

test('a dial that cannot succeed tells the reader why', async () => {
  const [carrier, gone] = [await listen(), await listen()];
  await gone.close();
  // The unspecified address leads back to this test's own port, but is not loopback.
  const dials = [gone.address, 'nonsense', `0.0.0.0:${carrier.local.port}`].map((to) => watch(carrier.dial(to)));
  await eventually(() => dials.flatMap(({ closes }) => closes)).toMatchObject([
    { code: 'unavailable', message: expect.stringContaining(`Nothing listens on TCP ${gone.address}`) },
    { code: 'invalid_argument' },
    { code: 'permission_denied', message: expect.stringContaining('loopback only') },
  ]);
});

test('every dial has its own connection, which no proxy setting diverts, and both ends hear it break', async () => {
  const { carrier, accepted } = await server();
  const sockets: Socket[] = [];
  const relay = createServer((socket) => {
    const onward = connect(carrier.local.port, '127.0.0.1');
    for (const end of [socket, onward]) sockets.push(end.on('error', () => {}));
    socket.pipe(onward).pipe(socket);
  }).listen(0, '127.0.0.1');
  onTestFinished(() => void relay.close());
  await once(relay, 'listening');
  const dialler = await listen();
  vi.stubEnv('grpc_proxy', `http://${dialler.address}`).stubEnv('no_grpc_proxy', 'none');
  onTestFinished(() => void vi.unstubAllEnvs());

  const dials = [1, 2].map(() => watch(dialler.dial(`localhost:${(relay.address() as AddressInfo).port}`)));
  await eventually(() => accepted.length).toBe(2);
  expect(sockets).toHaveLength(4);

  for (const socket of sockets) socket.destroy();
  await eventually(() => [...dials, ...accepted].map(({ closes }) => closes.length)).toEqual([1, 1, 1, 1]);
});

test('three mediators link over gRPC, carry a large message, and link again after a restart', async () => {
  const north = await startMesh('north');
  const south = await startMesh('south', [north.carrier.address]);
  const east = await startMesh('east', [north.carrier.address]);
  await eventually(() => [north, south, east].map((node) => node.pipes.size)).toEqual([2, 2, 2]);

  const large = randomBytes(10 * 1024 * 1024);
  south.pipes.get('east')!.send(large, 3);
  await eventually(() => south.pipes.get('east')!.queuedBytes).toBe(0);
  expect(east.inbox[0].bytes.equals(large)).toBe(true);

  north.mesh.close();
  await north.carrier.close();
  await eventually(() => [south.causes, east.causes]).toEqual([[undefined], [undefined]]);
  const restarted = await startMesh('north', [], north.carrier.local.port);
  await eventually(() => restarted.linked()).toEqual(['east', 'south']);
});
