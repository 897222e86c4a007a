import { createCipheriv } from 'node:crypto';
import { expect, test } from 'vitest';
import { PacketCipher, PacketCounters, REKEY_MS, REKEY_PACKETS } from '../../shared/transport/packets.js';
import { texts, World } from './world.js';

const FRAMES = Buffer.from('frames');
const key = () => Buffer.alloc(32, 7);

function pair() {
  const [counters, sendKey, receiveKey] = [new PacketCounters(), key(), key()];
  const sender = new PacketCipher('dialler', 1, sendKey, key(), counters, 0);
  return {
    counters,
    sendKey,
    receiveKey,
    sender,
    receiver: new PacketCipher('listener', 1, key(), receiveKey, counters, 0),
  };
}

test("after enough packets the key becomes Noise's REKEY of itself, and is erased", () => {
  const { sender, sendKey, counters } = pair();
  for (let count = 1; count < REKEY_PACKETS; count++) sender.seal(FRAMES);
  sender.handleAcked(0, 0);
  expect(counters.rekeys).toBe(0);
  sender.seal(FRAMES);
  sender.handleAcked(0, 0);
  expect([counters.rekeys, sendKey]).toEqual([1, Buffer.alloc(32)]);
  const encrypt = (secret, nonce, bytes) =>
    createCipheriv('chacha20-poly1305', secret, Buffer.concat([Buffer.alloc(4), nonce]), { authTagLength: 16 }).update(
      bytes,
    );
  const next = encrypt(key(), Buffer.alloc(8, 0xff), Buffer.alloc(32));
  const packet = sender.seal(FRAMES);
  const nonce = Buffer.of(...packet.subarray(8, 14), 0, packet[0]);
  expect(packet.subarray(14, -16)).toEqual(encrypt(next, nonce, FRAMES));
});

test('a key does not change again until the peer is known to have it', () => {
  const { sender, counters } = pair();
  sender.seal(FRAMES);
  sender.handleAcked(0, REKEY_MS);
  sender.seal(FRAMES);
  sender.handleAcked(0, 9 * REKEY_MS);
  expect(counters.rekeys).toBe(1);
  sender.handleAcked(1, 9 * REKEY_MS);
  expect(counters.rekeys).toBe(2);
});

test('an overtaken packet opens for a while, and then its key is erased', () => {
  const { sender, receiver, receiveKey } = pair();
  const [, late, later] = [1, 2, 3].map(() => sender.seal(FRAMES));
  sender.handleAcked(0, REKEY_MS);
  expect(receiver.open(sender.seal(FRAMES), REKEY_MS)).toEqual(FRAMES);
  expect(receiver.open(late, REKEY_MS + 1_000)).toEqual(FRAMES);
  expect(receiver.open(later, REKEY_MS + 5_000)).toBeUndefined();
  expect(receiveKey).toEqual(Buffer.alloc(32));
});

test('a packet that only claims another key changes none', () => {
  const { sender, receiver, counters } = pair();
  const packet = sender.seal(FRAMES);
  for (let change = 1; change < 256; change++)
    expect(receiver.open(Buffer.from(packet).fill(packet[0] ^ change, 0, 1), 0)).toBeUndefined();
  expect([counters.peerRekeys, receiver.open(packet, 0)]).toEqual([0, FRAMES]);
});

test('a packet opens after any number have been lost, and when 1,000 have overtaken it', () => {
  const { sender, receiver } = pair();
  for (const lost of [0, 255, 1_022, 1_023, 1_024, 2_048, 10_000, 1]) {
    for (let count = 0; count < lost; count++) sender.seal(FRAMES);
    expect(receiver.open(sender.seal(FRAMES), 0)).toEqual(FRAMES);
    sender.handleAcked(sender.nextNumber - 1, 0);
  }
  const [overtaken, ...later] = Array.from({ length: 1_001 }, () => sender.seal(FRAMES));
  for (const packet of [later.at(-1), overtaken]) expect(receiver.open(packet, 0)).toEqual(FRAMES);
});

test('the generation wraps around', () => {
  const { sender, receiver } = pair();
  for (let number = 0; number < 600; number++) {
    expect(receiver.open(sender.seal(FRAMES), 0)).toEqual(FRAMES);
    sender.handleAcked(number, (number + 1) * REKEY_MS);
  }
});

test.each([
  ['an idle connection', 0, {}],
  ['traffic one way, with loss and reordering,', 4_000, { loss: 0.1, jitterMs: 300, duplication: 0.05 }],
])('%s changes keys in both directions every two minutes', async (_, count, link) => {
  const world = new World();
  const { mediator, device, near, far } = await world.connect();
  Object.assign(world.link, link);
  const sent = Array.from({ length: count }, (_, index) => `${index}`);
  for (const text of sent) {
    near.connection.send(Buffer.from(text), 0);
    await world.run(100);
  }
  await world.run(410_000 - world.nowMs);
  expect([texts(far), near.closes]).toEqual([sent, []]);
  for (const { counters } of [mediator.listener, device.manager]) {
    expect(counters).toMatchObject({ rekeys: 3, peerRekeys: 3, malformed: 0 });
  }
});
