import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ByteWriter, MalformedError } from '../../shared/base/bytes.js';
import { readBatch, writeReceipts, writeTransfer } from '../../shared/protocol/batch.js';
import { NO_HEADER } from '../../shared/protocol/event-header.js';
import {
  BatchSchema,
  EventHeaderSchema,
  Kind,
  Outcome,
  TupleSchema,
  Withdrawal,
} from '../../shared/protocol/gen/pdu_pb.js';
import { encodeTuple, Route, Tuple, type TupleFields } from '../../shared/protocol/tuple.js';

const route = new Route({
  kind: Kind.REQUEST,
  stream: 's1',
  from: 'robot-7@süd',
  to: 'hub@north/dispatch',
  method: 'go',
});
const count = fc.integer({ min: 1, max: 2 ** 45 });

const tuples: fc.Arbitrary<TupleFields> = fc
  .record({
    route: fc.constant(route),
    event: fc.constant(NO_HEADER),
    seq: count.map((seq) => seq + 10),
    leaseMs: count,
    outlives: fc.array(fc.integer({ min: -(2 ** 40), max: 2 ** 40 }), { maxLength: 3 }),
    earlier: fc.array(fc.record({ stream: fc.constant('s0'), seq: count, outlivesMs: fc.integer() }), { maxLength: 2 }),
    defaultLease: fc.boolean(),
    key: fc.string({ unit: 'grapheme' }),
    retryOf: fc.string(),
    revision: fc.nat(),
    withdrawal: fc.constantFrom(Withdrawal.UNSPECIFIED, Withdrawal.IN_PLACE, Withdrawal.SIGNAL),
    stamp: fc.maxSafeNat(),
    timeoutMs: count,
    failure: fc.option(
      fc.record({
        code: fc.constant('unknown'),
        message: fc.string({ unit: 'grapheme' }),
        exception: fc.string(),
        mayHaveRun: fc.boolean(),
      }),
      { nil: undefined },
    ),
    metadata: fc.uint8Array({ maxLength: 200 }),
    body: fc.uint8Array({ maxLength: 400, size: 'max' }),
  })
  .map(({ outlives, earlier, ...fields }) => ({
    ...fields,
    after: [...outlives.map((outlivesMs, index) => ({ seq: fields.seq - 1 - index, outlivesMs })), ...earlier],
  }));

test('a tuple coded by hand is the one that idl/pdu.proto describes, in both directions', () => {
  const agree = (fields: TupleFields) => {
    const generated = fromBinary(TupleSchema, encodeTuple(fields));
    expect([generated.seq, generated.leaseMs, generated.stamp]).toEqual(
      [fields.seq, fields.leaseMs, fields.stamp].map(BigInt),
    );
    expect(generated.after).toEqual(
      fields.after.flatMap(({ stream, seq, outlivesMs }) => (stream ? [] : [fields.seq - seq, outlivesMs].map(BigInt))),
    );
    expect(generated.afterEarlier.map(({ stream, seq, outlivesMs }) => [stream, seq, outlivesMs])).toEqual(
      fields.after.flatMap(({ stream, seq, outlivesMs }) =>
        stream ? [[stream, BigInt(seq), BigInt(outlivesMs)]] : [],
      ),
    );
    const tuple = new Tuple(toBinary(TupleSchema, generated));
    const { body, metadata, failure, ...header } = fields;
    expect(tuple).toMatchObject(header);
    expect(tuple.failure).toEqual(failure && { ...failure });
    expect([...tuple.metadata]).toEqual([...metadata]);
    expect([...tuple.body]).toEqual([...body]);
  };
  fc.assert(fc.property(tuples, agree), { seed: 1 });
});

test('a batch coded by hand is the one that idl/pdu.proto describes, and repeats no event', () => {
  const [fields] = fc.sample(tuples, { seed: 2, numRuns: 1 });
  const transfer = {
    tuple: encodeTuple(fields),
    expiresAtMs: 12.5,
    number: 300,
    restart: true,
    mailbox: 'a@b',
    note: Uint8Array.of(1),
  };
  const writer = new ByteWriter();
  writeTransfer(writer, transfer, false);
  writeTransfer(writer, { ...transfer, number: 301, mailbox: 'c@d' }, true);
  writeReceipts(writer, { outcome: Outcome.REFUSED, runs: [1, 200], remark: { code: 'aborted', message: 'Why.' } });

  const generated = fromBinary(BatchSchema, writer.finish());
  expect(generated.transfers.map(({ tuple }) => tuple.length)).toEqual([transfer.tuple.length, 0]);
  const heard: unknown[] = [];
  readBatch(toBinary(BatchSchema, generated), {
    transfer: ({ tuple, ...rest }) =>
      heard.push([tuple.seq, rest.number, rest.mailbox, rest.expiresAtMs, rest.restart]),
    receipts: (receipts) => heard.push(receipts),
  });
  expect(heard).toEqual([
    [fields.seq, 300, 'a@b', 12.5, true],
    [fields.seq, 301, 'c@d', 12.5, true],
    { outcome: Outcome.REFUSED, runs: [1, 200], remark: { code: 'aborted', message: 'Why.' } },
  ]);
});

test('a tuple whose route does not fit its kind is malformed', () => {
  const misfits = [{ to: 'group:pickers' }, { from: 'nobody' }, { stream: '~s1' }, { kind: Kind.UNSPECIFIED }];
  for (const misfit of misfits) {
    const bytes = toBinary(
      TupleSchema,
      create(TupleSchema, { route: new Route({ ...route, ...misfit }).bytes, seq: 1n }),
    );
    expect(() => new Tuple(bytes)).toThrow(MalformedError);
  }
});

test('a withdrawal of 0, written out as other encoders may, is no withdrawal', () => {
  const bytes = toBinary(TupleSchema, create(TupleSchema, { route: route.bytes, seq: 1n }));
  expect(new Tuple(Uint8Array.of(...bytes, 6 << 3, 0)).isWithdrawn).toBe(false);
  expect(new Tuple(Uint8Array.of(...bytes, 6 << 3, 7)).isWithdrawn).toBe(true);
});

test("a mediator's rewriting of an event keeps the fields of a later version, at every depth", () => {
  const later = (no: number) => ({ $unknown: [{ no, wireType: 0, data: Uint8Array.of(no) }] });
  const event = create(EventHeaderSchema, { retain: 'door', past: [{ domain: 'north', count: 3 }] });
  Object.assign(event, later(41));
  Object.assign(event.past[0], later(42));
  const written = Object.assign(create(TupleSchema, { route: route.bytes, seq: 1n, event }), later(40));

  const arrived = new Tuple(toBinary(TupleSchema, written));
  const passedOn = fromBinary(
    TupleSchema,
    new Uint8Array(arrived.with({ event: { ...arrived.event, resent: true } }).bytes),
  );
  expect(passedOn).toMatchObject({ ...later(40), event: { ...later(41), resent: true, past: [later(42)] } });
});
