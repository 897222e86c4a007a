import { randomBytes } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { decodeFrame, encodeFrame } from '../../mediator/links/frames.js';
import { PIECE_BYTES, WINDOW_BYTES } from '../../mediator/links/pieces.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { Backbone, linkedPair } from './backbone.js';

test('messages of every size arrive whole and in one order, whatever their channels of one level', () => {
  const { backbone, south, down } = linkedPair();
  const sizes = [0, 1, 3 * WINDOW_BYTES + 5, 7, PIECE_BYTES - 1, PIECE_BYTES, PIECE_BYTES + 1, 2 * PIECE_BYTES, 0];
  const sent = sizes.map((size, index) => ({ bytes: randomBytes(size), channel: 25 - index }));
  for (const { bytes, channel } of sent) down.send(bytes, channel);
  expect(down.queuedBytes).toBe(sizes.reduce((sum, size) => sum + size));
  backbone.advance(1_000);

  expect(south.inbox.map(({ channel }) => channel)).toEqual(sent.map(({ channel }) => channel));
  expect(south.inbox.map(({ bytes }, index) => bytes.equals(sent[index].bytes))).not.toContain(false);
  expect(down.queuedBytes).toBe(0);
});

test('a higher level interrupts a lower one, and nothing overtakes control', () => {
  const { backbone, south, down } = linkedPair();
  for (const [channel, size] of [
    [26, 300_000],
    [10, 100_000],
    [1, 10],
    [0, 200_000],
  ])
    down.send(Buffer.alloc(size), channel);
  backbone.advance(1_000);
  expect(south.inbox.map(({ channel }) => channel)).toEqual([0, 1, 10, 26]);
});

test('bytes stay queued until the peer has them, however few they are', () => {
  const { backbone, down } = linkedPair();
  down.send(Buffer.from('hello'), 0);
  backbone.advance(15);
  expect(down.queuedBytes).toBe(5);
  backbone.advance(30);
  expect(down.queuedBytes).toBe(0);
});

test("one turn's messages leave together, with what the owner adds just before", () => {
  const { backbone, south, down } = linkedPair();
  const batched = ['three'];
  let flushes = 0;
  down.beforeSend = () => {
    flushes++;
    for (const text of batched.splice(0)) down.send(Buffer.from(text), 0);
  };
  down.send(Buffer.from('one'), 0);
  down.send(Buffer.from('two'), 0);
  backbone.advance(10);
  expect([south.texts(), flushes]).toEqual([['one', 'two', 'three'], 1]);

  batched.push('with the next ping');
  backbone.advance(1_000);
  expect(south.texts()).toHaveLength(4);
});

test("from its first moment a pipe knows the peer's clock, never late, and it follows the round trip", () => {
  const backbone = new Backbone();
  const [north, south] = [backbone.start('north'), backbone.start('south', { join: ['north:1'] })];
  for (const [node, peer] of [
    [north, south],
    [south, north],
  ]) {
    while (node.pipes.size === 0) backbone.advance(1);
    const pipe = node.pipes.get(peer.domain)!;
    expect(peer.clock.now() - pipe.toPeerTime(node.clock.now())).toBe(10);
    expect(pipe.rttMs).toBeLessThanOrEqual(20);
    expect(pipe.rttMs).toBeGreaterThan(0);
  }
  backbone.delayMs = 375;
  backbone.advance(60_000);
  expect(north.pipes.get('south')!.rttMs).toBeCloseTo(750, -1);
});

test('closing a pipe tells both readers the cause, once, and a new pipe follows', () => {
  const { backbone, north, south, down } = linkedPair();
  down.close(new EsperantoError('aborted', 'Start afresh.'));
  down.close();
  down.send(Buffer.from('too late'), 0);
  backbone.advance(500);
  for (const node of [north, south]) expect(node.causes).toMatchObject([{ code: 'aborted', message: 'Start afresh.' }]);
  expect([south.history, south.inbox]).toEqual([['linked north', 'closed north', 'linked north'], []]);
});

const hello = (changes = {}) =>
  encodeFrame({ case: 'hello', value: { version: 2, domain: 'south', address: 's:1', incarnation: 'x', ...changes } });
const ready = (clockMs = 0) => encodeFrame({ case: 'ready', value: { clockMs, table: { domain: 'south' } } });

/** Sends frames to a mediator as its peer, and returns the last thing that it says. */
function play(frames: Uint8Array[]) {
  const backbone = new Backbone();
  const north = backbone.start('north');
  const stream = backbone.host('s:1').carrier.dial(north.address);
  let last;
  stream.reader = { frame: (bytes) => (last = decodeFrame(bytes)), closed() {} };
  for (const frame of frames) stream.send(frame);
  backbone.advance(20_000);
  expect(north.linked()).toEqual([]);
  return last;
}

test.each(
  Object.entries({
    'bytes that do not parse': [Buffer.from([0xff, 0xff])],
    'data before the handshake': [Buffer.from([0x0a, 1, 0])],
    'a hello without a name': [hello({ domain: 'no name' })],
    'a second hello': [hello(), hello()],
    'a clock that is not a number': [hello(), ready(NaN)],
    'an acknowledgement of what was never sent': [hello(), ready(), Buffer.from([0x0a, 1, 9])],
    'a channel out of range': [hello(), ready(), Buffer.from([0x0a, 3, 0, 37, 0])],
    'a piece cut short': [hello(), ready(), Buffer.from([0x0a, 3, 0, 0, 5])],
    'a message in tiny pieces': [hello(), ready(), Buffer.from([0x0a, 4, 0, 128, 1, 7])],
  }),
)('%s closes the stream', (_, frames) => {
  expect(play(frames)).toMatchObject({ case: 'close', value: { code: 'invalid_argument' } });
});

test('another version of the protocol is refused with the remedy', () => {
  expect(play([hello({ version: 1 })])).toMatchObject({
    value: { message: expect.stringMatching(/south speaks version 1 .* version 2\. Upgrade/) },
  });
});

test('a kind of frame from a later release is passed over', () => {
  expect(play([hello(), ready(), Buffer.from([0x7a, 1, 0])])).toMatchObject({ value: { code: 'unavailable' } });
});

test('random frames crash nothing, at any stage', () => {
  const frame = fc
    .tuple(fc.integer({ min: 1, max: 6 }), fc.uint8Array({ maxLength: 30 }))
    .map(([field, body]) => Buffer.from([(field << 3) | 2, body.length, ...body]));
  const property = fc.property(fc.nat(2), fc.array(fc.oneof(frame, fc.uint8Array())), (stage, frames) => {
    expect(play([...[hello(), ready()].slice(0, stage), ...frames])).toMatchObject({ case: 'close' });
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
