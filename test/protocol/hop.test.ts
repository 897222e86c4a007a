import { deflateRawSync } from 'node:zlib';
import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { platform } from '#platform';
import { joined } from '../../shared/base/bytes.js';
import { BatchSchema, Kind } from '../../shared/protocol/gen/pdu_pb.js';
import { Hop } from '../../shared/protocol/hop.js';
import { encodeTuple, NO_BYTES, replyFields, Route, Tuple } from '../../shared/protocol/tuple.js';
import { seededRandom } from '../../tools/sim/seeded-random.js';

const LIMIT_BYTES = 100_000;

/** Two hops, and the messages between them, which the test hands over in an order of its own. */
function pair(rttMs = 50) {
  const clock = { nowMs: 0, now: () => clock.nowMs, after: () => ({ cancel() {} }) };
  const [messages, arrivals, causes] = [[], [], []];
  const pipeOf = () => ({
    rttMs,
    send: (bytes, channel, tail) => messages.push({ bytes: joined(bytes, tail), channel }),
    flushSoon() {},
    toPeerTime: (ms) => ms,
    close: (cause) => causes.push(cause.message),
  });
  const [near, far] = [pipeOf(), pipeOf()];
  const options = { tupleBytes: LIMIT_BYTES, peerTupleBytes: LIMIT_BYTES };
  const sender = new Hop(near, clock, {}, options);
  new Hop(far, clock, { arrived: (arrival) => arrivals.push(arrival) }, options);
  function send({ peer = 0, seq = 1, body = NO_BYTES, key = '', ...cargo }) {
    const route = new Route({ kind: Kind.ONEWAY, stream: 's', from: 'a@north', to: `b@north/p${peer}` });
    const tuple = encodeTuple({ ...replyFields(route, seq, 2 ** 45, body), key });
    const whole = {
      route: new Tuple(tuple).route,
      tuple,
      expiresAtMs: 1,
      restart: false,
      mailbox: '',
      note: NO_BYTES,
      channel: 10,
      ...cargo,
    };
    const number = sender.send({}, whole);
    sender.flush();
    return { ...whole, number };
  }
  const read = ({ bytes, channel = 10 }) => far.reader.message(bytes, channel);
  return { clock, messages, arrivals, causes, send, read };
}

test('every transfer comes out byte for byte and no later, however its channel overtakes others', () => {
  const transfer = fc.record({
    peer: fc.oneof(fc.nat(2), fc.nat(200)),
    seq: fc.oneof(
      fc.integer({ min: 1, max: 4 }),
      fc.maxSafeNat().map((n) => n || 1),
    ),
    body: fc.oneof(
      fc.uint8Array(),
      fc.nat(40_000).map((length) => new Uint8Array(length)),
    ),
    key: fc.constantFrom('', 'k', 'long'.repeat(80)),
    note: fc.constantFrom(NO_BYTES, Uint8Array.of(8, 1), new Uint8Array(300)),
    expiresAtMs: fc.double({ min: -1e12, max: 1e12, noNaN: true }),
    restart: fc.boolean(),
    channel: fc.constantFrom(10, 10, 11),
  });
  const hex = (bytes) => Buffer.from(bytes).toString('hex');
  const summary = (tuple, { number, restart, note }) => [number, restart, hex(note), hex(tuple)];
  const agree = (transfers) => {
    const { messages, arrivals, send, read } = pair();
    const sent = transfers.map(send);
    messages.sort((a, b) => b.channel - a.channel).forEach(read);
    arrivals.sort((a, b) => a.number - b.number);
    expect(arrivals.map((one) => summary(one.tuple.bytes, one))).toEqual(sent.map((one) => summary(one.tuple, one)));
    for (const [index, { expiresAtMs }] of sent.entries()) {
      expect([expiresAtMs, Math.floor(expiresAtMs)].map((ms) => ms + 0)).toContain(arrivals[index].expiresAtMs + 0);
    }
  };
  fc.assert(fc.property(fc.array(transfer, { maxLength: 300, size: 'max' }), agree), { seed: 1, numRuns: 15 });
});

test.each([
  ['admits to a size over the limit', 50_000_000, /larger than was allowed/],
  ['is longer than it says', LIMIT_BYTES, /longer than it says/],
])('a compressed body that %s ends the hop, and reaches nobody', (_, expandedBytes, cause) => {
  const { messages, arrivals, causes, send, read } = pair();
  send({ mailbox: 'b@north', body: deflateRawSync(Buffer.alloc(50_000_000)).subarray(0, 200) });
  const [transfer] = fromBinary(BatchSchema, messages.at(-1).bytes).transfers;
  read({ bytes: toBinary(BatchSchema, create(BatchSchema, { transfers: [{ ...transfer, expandedBytes }] })) });
  expect([arrivals, causes]).toEqual([[], [expect.stringMatching(cause)]]);
});

test('a brief with an alias that was never given ends the hop', () => {
  const { messages, arrivals, causes, send, read } = pair();
  for (const seq of [1, 2]) send({ seq });
  read(messages.at(-1));
  expect([arrivals, causes]).toEqual([[], [expect.stringMatching(/never given/)]]);
});

function deflatedBytes() {
  const deflate = vi.spyOn(platform, 'deflate');
  onTestFinished(() => deflate.mockRestore());
  return () => deflate.mock.calls.reduce((sum, [bytes]) => sum + bytes.length, 0);
}

test.each([
  ['random bodies of 64 KiB', 50, seededRandom(1, 'body').bytes(65_536)],
  ['random bodies of 1 KiB', 50, seededRandom(1, 'body').bytes(1_024)],
  ['any body on a local path', 0.1, new Uint8Array(65_536)],
])('of a stream of %s, under 3%% goes through the compressor', (_, rttMs, body) => {
  const [{ clock, send }, deflated] = [pair(rttMs), deflatedBytes()];
  for (let seq = 1; seq <= 1_000; seq++, clock.nowMs += 0.2) send({ seq, body });
  expect(deflated()).toBeGreaterThan(0);
  expect(deflated()).toBeLessThan(0.03 * 1_000 * body.length);
});
