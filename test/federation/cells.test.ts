import { create, toBinary } from '@bufbuild/protobuf';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { CIRCUIT_WINDOW_BYTES } from '../../mediator/links/circuit.js';
import { PartDecoder, PartEncoder, SHARED_BYTES } from '../../mediator/links/part-codec.js';
import { PIECE_BYTES } from '../../mediator/links/pieces.js';
import { ByteReader, ByteWriter } from '../../shared/base/bytes.js';
import { CircuitSignalSchema } from '../../shared/protocol/gen/federation_pb.js';
import { Backbone } from './backbone.js';

/** `a` has the circuits 1 and 3 through `h`, and sends whatever cells it likes. */
function star() {
  const backbone = new Backbone();
  const h = backbone.start('h', { mesh: false });
  const [a, b, c] = ['a', 'b', 'c'].map((domain) => backbone.start(domain, { join: ['h:1'], mesh: false }));
  backbone.advance(1_000);
  const link = a.pipes.get('h');
  const send = (...cells: Uint8Array[]) => (cells.forEach((cell) => link.sendCell(cell)), backbone.advance(500));
  const othersAreUndisturbed = () => !b.history.includes('closed c') && !b.history.includes('closed h');
  return { a, b, c, h, send, othersAreUndisturbed };
}

const signal = (circuit: number, kind) =>
  Buffer.concat([Buffer.of(0), toBinary(CircuitSignalSchema, create(CircuitSignalSchema, { circuit, kind }))]);
const opener = { domain: 'a', incarnation: 'x', address: 'a:1' };
const open = (circuit: number, value: object) =>
  signal(circuit, { case: 'open', value: { path: ['a', 'h', 'b'], opener, ...value } });

test('both ends of a link forget old events alike, and one that was forgotten is sent again', () => {
  const [encoder, decoder, writer] = [new PartEncoder(), new PartDecoder(), new ByteWriter()];
  const cross = (n: number) => {
    const bytes = Buffer.alloc(PIECE_BYTES, `${n},`);
    encoder.write(writer, { bytes, isShared: true, ends: 0 });
    const encoded = writer.finish();
    expect(bytes.equals(decoder.read(new ByteReader(encoded)).bytes)).toBe(true);
    return encoded.length > PIECE_BYTES ? 'whole' : 'reference';
  };
  const count = SHARED_BYTES / PIECE_BYTES;
  for (let n = 0; n < count; n++) cross(n);
  expect([cross(count - 1), cross(1), cross(0), cross(1)]).toEqual(['reference', 'reference', 'whole', 'whole']);
});

test.each([
  ['a path that loops', open(9, { path: ['a', 'h', 'b', 'h', 'c'] }), /does not follow its path/],
  ["another's path", open(9, { path: ['c', 'h', 'b'], opener: { ...opener, domain: 'c' } }), /does not follow/],
  ['a number in use', open(1, {}), /not free/],
  ["one of the relay's numbers", open(8, {}), /not free/],
  ['a clock that is no number', open(9, { opener: { ...opener, clockMs: NaN } }), /not a number/],
  [
    'an expiry that is no date',
    open(9, { path: ['z', 'a', 'h', 'b'], opener: { ...opener, domain: 'z', expiresAtMs: -1e300 } }),
    /not a date/,
  ],
  ['an endless filter', open(9, { outbound: ['x'.repeat(10_000)] }), /filter is too long/],
  ['a reference to nothing', Buffer.of(1, 1, 6, 1), /never sent/],
])('%s costs the sender its link, and goes no further', (_what, cell, cause) => {
  const { h, send, othersAreUndisturbed } = star();
  send(cell);
  expect([h.causes[0]?.message, othersAreUndisturbed()]).toEqual([expect.stringMatching(cause), true]);
});

test('a relay closes a circuit whose end ignores the window', () => {
  const { b, c, send, othersAreUndisturbed } = star();
  const cell = new ByteWriter()
    .raw(Buffer.of(1, 1, 0))
    .bytes(Buffer.alloc(PIECE_BYTES))
    .finish();
  send(...Array(CIRCUIT_WINDOW_BYTES / PIECE_BYTES + 2).fill(cell));
  expect([...b.causes, ...c.causes]).toMatchObject([{ message: expect.stringContaining('more than a relay holds') }]);
  expect(othersAreUndisturbed()).toBe(true);
});

test('random cells disturb nobody but their sender', () => {
  const cell = fc.tuple(fc.nat(5), fc.nat(3), fc.array(fc.oneof(fc.nat(8), fc.nat(255)), { maxLength: 12 }));
  const property = fc.property(fc.array(cell, { maxLength: 4 }), (cells) => {
    const { send, othersAreUndisturbed } = star();
    send(...cells.map((bytes) => Buffer.from(bytes.flat())));
    expect(othersAreUndisturbed()).toBe(true);
  });
  fc.assert(property, { seed: 1, numRuns: 20 });
});
