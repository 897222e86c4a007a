import { create, toBinary } from '@bufbuild/protobuf';
import { expect, test } from 'vitest';
import { MalformedError } from '../../shared/base/bytes.js';
import { BatchSchema, ResumptionStep as Step } from '../../shared/protocol/gen/pdu_pb.js';
import { KeptBodies } from '../../shared/protocol/kept-bodies.js';
import { Resumption } from '../../shared/protocol/resumption.js';

const LARGEST = 100_000;
const offer = (number: number, size = 20_000) => ({ step: Step.OFFER, number, size, sha256: new Uint8Array(32) });
const piece = (length: number, number = 1) => ({ step: Step.PIECE, number, bytes: new Uint8Array(length) });

function receiver() {
  const answers = [];
  const clock = { now: () => 0, after: () => ({ cancel() {} }) };
  const pipe = { send: (bytes) => answers.push(bytes), flushSoon() {} };
  const resumption = new Resumption(pipe, clock, { bodies: new KeptBodies(clock, LARGEST), peer: () => 'van' });
  const read = (message) => resumption.read(toBinary(BatchSchema, create(BatchSchema, { resumption: message })));
  return { answers, read };
}

test.for([
  ['an offer out of turn', [offer(2)]],
  ['an offer at no priority', [{ ...offer(1), level: 4 }]],
  ['a piece that was not offered', [piece(10_000)]],
  ['a piece of a body that is over the limit', [offer(1, LARGEST + 1), piece(10_000)]],
  ['more than was offered', [offer(1), piece(10_000), piece(10_001)]],
  ['a tiny piece', [offer(1), piece(1)]],
  ['an end before the body', [offer(1), piece(10_000), { step: Step.SPLICE, number: 1 }]],
  ['an answer to nothing', [{ step: Step.WANT, number: 1 }]],
] as const)('%s breaks the protocol', ([, messages]) => {
  const { read } = receiver();
  for (const message of messages.slice(0, -1)) read(message);
  expect(() => read(messages.at(-1))).toThrow(MalformedError);
});

test('one connection is asked for only so much at a time, at each priority', () => {
  const { answers, read } = receiver();
  for (const number of [1, 2, 3]) read(offer(number, 60_000));
  expect(answers).toHaveLength(2);
  read({ ...offer(4), level: 1 });
  expect(answers).toHaveLength(3);

  read(piece(60_000));
  expect(read({ step: Step.SPLICE, number: 1 })).toHaveLength(60_000);
  expect(answers).toHaveLength(4);
});
