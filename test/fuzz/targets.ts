import assert from 'node:assert/strict';
import { fromBinary, toBinary } from '@bufbuild/protobuf';
import { encodeFrame } from '../../mediator/links/frames.js';
import { GrpcCarrier } from '../../mediator/links/grpc-carrier.js';
import { Mesh } from '../../mediator/links/mesh.js';
import { PacketCipher } from '../../shared/transport/packets.js';
import { Listener } from '../../shared/transport/listener.js';
import { silentLogger as log } from '../../shared/base/log.js';
import { systemClock } from '../../shared/node/platform.js';
import { LinkFrameSchema } from '../../shared/protocol/gen/federation_pb.js';
import { BatchSchema } from '../../shared/protocol/gen/pdu_pb.js';
import { handlers, Shop } from './capture.js';
import { deaf, NORTH, NORTH_LINKS } from './stage.js';

// A target is given a stage, real traffic, and `feed`, which counts an input and returns it. Its `step` sends a few
// inputs.

const KEPT_SAMPLES = 64;

function keep(samples: Buffer[], bytes: Uint8Array, mutator) {
  samples[samples.length < KEPT_SAMPLES ? samples.length : mutator.below(KEPT_SAMPLES)] = Buffer.from(bytes);
}

/** Calls back with every datagram that passes a dialler's carriers. */
function tapped(network, seen: (datagram: Uint8Array, outgoing: boolean, carrier) => void) {
  return {
    ...network,
    async open(to) {
      const inner = await network.open(to);
      const outer = {
        ...inner,
        send: (datagram, ...rest) => (seen(datagram, true, outer), inner.send(datagram, ...rest)),
      };
      inner.receive = (datagram, from) => (seen(datagram, false, outer), outer.receive?.(datagram, from));
      return outer;
    },
  };
}

/** Damaged datagrams get there ahead of each real one, from the hello on. */
const datagrams = (toListener: boolean) => (stage, real, feed) => {
  const { mutator, timeline } = stage;
  const samples: Buffer[] = [];
  let left = 0;
  const network = tapped(stage.datagrams.viewFrom(stage.rogue), (datagram, outgoing, carrier) => {
    if (outgoing !== toListener) return;
    keep(samples, datagram, mutator);
    // A spoilt handshake is started again, so some are left alone.
    if (datagram[0] !== 0xe4 && mutator.chance(0.6)) return;
    for (let count = datagram[0] === 0xe1 ? 4 : 25; count > 0 && left > 0; count--, left--) {
      const refusal = Buffer.of(0xe5, ...datagram.subarray(1, 7), mutator.below(5), mutator.below(3));
      const source = mutator.chance(0.8) ? datagram : mutator.chance(0.98) ? mutator.pick(samples) : refusal;
      const input = feed(mutator.chance(0.2) ? mutator.noise(100) : mutator.damage(source));
      if (toListener) stage.carrier.receive(input, carrier.local);
      else carrier.receive?.(input, NORTH);
    }
  });
  return {
    async step() {
      left = 200;
      const connection = await stage.dial(network);
      while (left > 0 && !connection.closed) {
        // An empty batch, a kilobyte of one unknown field.
        connection.send(Buffer.concat([Buffer.of(0x7a, 0x80, 8), Buffer.alloc(1_024)]), 0);
        await timeline.advance(6);
      }
      connection.close();
    },
  };
};

/** Both sides seal damaged frames, so that the packets are authentic. */
function sealedFrames(stage, real, feed) {
  const { mutator, rogue, timeline } = stage;
  const host = stage.spawn('echo', '127.1.0.9');
  const accept = (connection) =>
    (connection.reader = { ...deaf, message: (bytes, channel) => connection.send(bytes, channel) });
  new Listener({ clock: host.clock, random: host.random, carrier: stage.datagrams.bind(host, NORTH.port), accept });
  const network = { ...stage.datagrams.viewFrom(rogue), resolve: async () => [host.host.ip] };
  const { seal } = PacketCipher.prototype;
  return {
    async step() {
      const connection = await stage.dial(network);
      PacketCipher.prototype.seal = function (frames) {
        if (mutator.chance(0.3)) return seal.call(this, frames);
        const invented = () =>
          Buffer.concat([Buffer.of(mutator.pick([mutator.below(9), mutator.below(97)])), mutator.noise(24)]);
        return seal.call(this, feed(mutator.chance(0.05) ? invented() : mutator.damage(frames)));
      };
      for (let round = 0; round < 20 && !connection.closed; round++) {
        connection.send(Buffer.alloc(mutator.pick([5, 300, 9_000]), round), mutator.below(32));
        await timeline.advance(2);
      }
      PacketCipher.prototype.seal = seal;
      connection.close();
    },
  };
}

/** Sends real batches, with leases renewed, and mutated ones, until the peer hangs up. */
async function sendBatches(stage, pipe, batches: Buffer[], feed, clock = stage.rogue.clock) {
  const { mutator } = stage;
  let [open, number, next] = [true, 0, 0];
  pipe.reader = { ...deaf, closed: () => (open = false) };
  for (let count = 0; open && count < 40; count++) {
    if (mutator.chance(0.5)) next = mutator.below(batches.length);
    const batch = fromBinary(BatchSchema, batches[next++ % batches.length]);
    for (const transfer of batch.transfers) {
      transfer.number = BigInt(++number);
      transfer.expiresAt = pipe.toPeerTime(clock.now() + 5_000);
    }
    const bytes = toBinary(BatchSchema, batch);
    pipe.send(mutator.chance(0.15) ? bytes : feed(mutator.message(BatchSchema, bytes)), mutator.chance(0.9) ? 0 : 1);
    await stage.timeline.advance(mutator.chance(0.03) ? 200 : 1);
  }
  pipe.close();
}

async function startShop(stage, device) {
  device.on('handlerError', () => {});
  await stage.run(device.serve(Shop, 'shop', handlers, { groups: ['pickers'] }));
  return device;
}

function batchesFromDevice(stage, real, feed) {
  let hub;
  let attachment = 0;
  return {
    async step() {
      hub ??= await startShop(stage, await stage.connect('hub@north'));
      const connection = await stage.dial();
      const greeting = fromBinary(BatchSchema, real.fromDevice[0]);
      Object.assign(greeting.controls[0].pdu.value, { attachment: ++attachment, process: `p${attachment >> 6}` });
      const bytes = toBinary(BatchSchema, greeting);
      connection.send(stage.mutator.chance(0.1) ? feed(stage.mutator.message(BatchSchema, bytes)) : bytes, 0);
      await stage.timeline.advance(3);
      if (!connection.closed) await sendBatches(stage, connection, real.fromDevice.slice(1), feed);
    },
  };
}

function batchesToDevice(stage, real, feed) {
  const host = stage.spawn('false', '127.1.0.9');
  let pipe, device;
  const accept = (connection) => {
    pipe = Object.assign(connection, { reader: deaf });
    pipe.send(
      stage.mutator.chance(0.1) ? feed(stage.mutator.message(BatchSchema, real.toDevice[0])) : real.toDevice[0],
      0,
    );
  };
  new Listener({ clock: host.clock, random: host.random, carrier: stage.datagrams.bind(host, NORTH.port), accept });
  const ignore = () => {};
  const address = `${host.host.ip}:${NORTH.port}`;
  return {
    async step() {
      if (device === undefined || device.status.state === 'closed') {
        device = await stage.connect('robot@north', { mediators: [address], wait: false });
        device.on('handlerError', ignore);
        device.serve(Shop, 'shop', handlers, { groups: ['pickers'] }).catch(ignore);
        device.listen(Shop, 'hub@north/shop', handlers).catch(ignore);
      }
      device.moveIn(address, { timeout: 1_000 }).catch(ignore);
      device.stub(Shop, 'hub@north/shop').ask({ n: 1 }, { timeout: 500 }).catch(ignore);
      await stage.until(() => pipe?.closed === false || device.status.state === 'closed');
      if (pipe?.closed === false) await sendBatches(stage, pipe, real.toDevice.slice(1), feed, host.clock);
      await stage.timeline.advance(1);
    },
  };
}

/** Links to the mediator as the domain `south`, and returns the pipe and the stream under it. */
async function linkAsSouth(stage, frames: Buffer[] = []) {
  const { clock, random } = stage.rogue;
  const inner = stage.streams.listen(stage.rogue, '127.1.0.2:7401');
  let stream, pipe;
  const dial = (address: string) => {
    const dialled = inner.dial(address);
    const send = dialled.send.bind(dialled);
    if (address === NORTH_LINKS) stream = { send };
    return Object.assign(dialled, { send: (frame) => (keep(frames, frame, stage.mutator), send(frame)) });
  };
  const carrier = { address: inner.address, accept: undefined, dial };
  const mesh = new Mesh({
    clock,
    random,
    log,
    carrier,
    domain: 'south',
    join: [NORTH_LINKS],
    members: [],
    remember() {},
  });
  mesh.start({ linked: (_domain, linked) => (pipe = Object.assign(linked, { reader: deaf })) });
  await stage.until(() => pipe);
  return { mesh, pipe, stream, inner };
}

function batchesFromLink(stage, real, feed) {
  let hub;
  return {
    async step() {
      hub ??= await startShop(stage, await stage.connect('hub@north'));
      const { mesh, pipe } = await linkAsSouth(stage);
      await sendBatches(stage, pipe, real.link, feed);
      mesh.close();
      await stage.timeline.advance(1);
    },
  };
}

const HANDSHAKE = [
  encodeFrame({ case: 'hello', value: { version: 2, domain: 'west', address: '127.1.0.7:7401', incarnation: 'w' } }),
  encodeFrame({ case: 'ready', value: { clockMs: 1, table: { domain: 'west' } } }),
  encodeFrame({ case: 'ping', value: { clockMs: 2 } }),
];

/** Opens a stream and goes through a handshake that is damaged from some frame on. */
async function sendFrames(stream, mutator, samples, feed, pause: () => Promise<unknown>) {
  let open = true;
  stream.reader = { frame() {}, closed: () => (open = false) };
  const intact = mutator.pick([0, 1, 2, 2, 2]);
  for (let index = 0; open && index < 30; index++) {
    const frame = HANDSHAKE[index] ?? mutator.pick(samples);
    stream.send(index < intact ? frame : feed(mutator.message(LinkFrameSchema, frame)));
    await pause();
  }
  stream.close();
}

function linkFrames(stage, real, feed) {
  const samples: Buffer[] = [];
  let carrier;
  return {
    async step() {
      if (carrier === undefined) {
        const { mesh, pipe, inner } = await linkAsSouth(stage, samples);
        for (const batch of real.link.slice(0, 20)) {
          pipe.send(batch, 0);
          await stage.timeline.advance(1);
        }
        mesh.close();
        carrier = inner;
      }
      await sendFrames(carrier.dial(NORTH_LINKS), stage.mutator, samples, feed, () => stage.timeline.advance(1));
    },
  };
}

/** A real gRPC stream on loopback. The mesh behind it cannot dial, because the frames name addresses at random. */
function grpcMessages(stage, real, feed) {
  const open = async (domain: string, join: string[]) => {
    const grpc = await GrpcCarrier.listen({ host: '127.0.0.1', port: 0 });
    const dial = (to: string) => (join.includes(to) ? grpc.dial(to) : { reader: undefined, send() {}, close() {} });
    const carrier = { address: grpc.address, accept: undefined, dial };
    grpc.accept = (stream) => carrier.accept?.(stream);
    const mesh = new Mesh({
      clock: systemClock,
      random: stage.rogue.random,
      log,
      carrier,
      domain,
      join,
      members: [],
      remember() {},
    });
    const linked = new Set<string>();
    mesh.start({ linked: (other, pipe) => (linked.add(other), (pipe.reader = deaf)) });
    return { grpc, linked, close: () => (mesh.close(), grpc.close()) };
  };
  const pause = (ms = 1) => new Promise((resolve) => setTimeout(resolve, ms));
  const victim = open('north', []);
  const samples = [...HANDSHAKE, encodeFrame({ case: 'data', value: Buffer.of(0, 0, 1, 1, 0) })];
  return {
    async step() {
      const { grpc } = await victim;
      await sendFrames(grpc.dial(grpc.address), stage.mutator, samples, feed, pause);
    },
    async close() {
      const east = await open('healthy', [(await victim).grpc.address]);
      for (let tries = 0; tries < 2_000 && !east.linked.has('north'); tries++) await pause(10);
      await Promise.all([east.close(), (await victim).close()]);
      assert(east.linked.has('north'), 'A healthy mediator could not link.');
    },
  };
}

/** Each target with its share of the inputs. */
export const TARGETS = {
  'datagrams-to-listener': { share: 0.36, open: datagrams(true) },
  'datagrams-to-dialler': { share: 0.36, open: datagrams(false) },
  'sealed-frames': { share: 0.08, open: sealedFrames },
  'batches-from-device': { share: 0.04, open: batchesFromDevice },
  'batches-to-device': { share: 0.04, open: batchesToDevice },
  'batches-from-link': { share: 0.05, open: batchesFromLink },
  'link-frames': { share: 0.065, open: linkFrames },
  'grpc-messages': { share: 0.005, open: grpcMessages },
};
