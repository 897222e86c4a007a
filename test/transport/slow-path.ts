import { firstChannelOf, NORMAL, URGENT } from '../../shared/base/pipe.js';
import { World } from './world.js';

const PIECE = Buffer.alloc(2_000);
/** 256 kbit/s, behind a buffer that never overflows. */
export const SLOW_LINE = { bytesPerMs: 32, queueMs: 45_000 };

/** A connection whose listener's side sends through a bottleneck, and on which urgent messages are echoed. */
export async function slowPath(link = {}, bottleneck = SLOW_LINE, world = new World(3), host = '10.0.0.1') {
  Object.assign(world.link, link);
  world.bottleneck = { ...bottleneck };
  const { near, far } = await world.connect(host);
  const arrived = [0, 0, 0, 0];
  const roundTrips: number[] = [];
  near.connection.reader.message = (bytes, channel) => {
    if (bytes.length === 64) return near.connection.send(bytes, channel);
    arrived[arrived.findLastIndex((_, level) => channel >= firstChannelOf(level))] += bytes.length;
  };
  far.onMessage = (bytes) => roundTrips.push(world.nowMs - Buffer.from(bytes).readDoubleLE());

  /** Sends an urgent message three times a second. Returns their round trips, and each level's share of the line. */
  async function measure(ms: number) {
    roundTrips.length = 0;
    arrived.fill(0);
    const fromMs = world.nowMs;
    while (world.nowMs < fromMs + ms) {
      const message = Buffer.alloc(64);
      message.writeDoubleLE(world.nowMs);
      far.connection.send(message, firstChannelOf(URGENT));
      await world.run(200 + 266 * world.random.fraction());
      world.sent.length = 0;
    }
    const shares = arrived.map((bytes) => bytes / (world.nowMs - fromMs) / world.bottleneck.bytesPerMs);
    const sorted = roundTrips.toSorted((a, b) => a - b);
    const at = (share: number) => sorted[Math.floor(share * (sorted.length - 1))];
    return { shares, goodput: shares[NORMAL], medianMs: at(0.5), p95Ms: at(0.95), worstMs: at(1) };
  }

  /** Keeps these levels from ever running out of messages. */
  function flood(...levels: number[]) {
    far.connection.beforeSend = () => {
      for (const level of levels)
        while (far.connection.unsentBytes(level) < 200_000) far.connection.send(PIECE, firstChannelOf(level) + 2);
    };
    far.connection.flushSoon();
  }

  const idleMs = (await measure(5_000)).medianMs;
  return { world, near, far, measure, flood, boundMs: 1.5 * idleMs + 100 };
}

/** A sender that heeds only loss, as TCP Reno does, through the same bottleneck. */
export function startReno(world: World) {
  const [sender, receiver] = [world.bind({ host: '10.9.0.1', port: 7400 }), world.bind({ host: '10.9.0.2', port: 1 })];
  let [window, threshold, sent, answered, recoveredAt] = [10, Infinity, 0, 0, 0];
  const fill = () => {
    while (sent - answered < window) {
      const packet = Buffer.alloc(1_400);
      packet.writeUInt32LE(++sent);
      sender.send(packet, receiver.local);
    }
  };
  receiver.receive = (packet) => receiver.send(packet.subarray(0, 4), sender.local);
  sender.receive = (answer) => {
    const number = answer.readUInt32LE();
    if (number > answered + 1 && answered >= recoveredAt) [window, recoveredAt] = [(threshold = window / 2), sent];
    else window += window < threshold ? 1 : 1 / window;
    answered = number;
    fill();
  };
  fill();
  return () => sender.close();
}
