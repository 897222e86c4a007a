import { expect, onTestFinished, test } from 'vitest';
import { startMediator } from '../../mediator/index.js';
import { Kind } from '../../shared/protocol/gen/pdu_pb.js';
import { encodeTuple, NO_BYTES, replyFields, Route } from '../../shared/protocol/tuple.js';
import { connectRaw } from '../support/raw-device.js';
import { scratchFolder } from '../support/scratch.js';

async function reporter() {
  const north = await startMediator({ domain: 'north', listen: '127.0.0.1:0', data: scratchFolder() });
  onTestFinished(() => north.close());
  const raw = await connectRaw(north.address);
  raw.greet('van@north');
  return { north, raw };
}

test.each([
  ['a call between two others', 'boss@north', 'hub@north/shop', 'handler_threw'],
  ["a receiver's verdict on its own call", 'van@north', 'hub@north/shop', 'max_attempts'],
  ['a cause that is none', 'boss@north', 'van@north/shop', 'boredom'],
])('a device cannot report %s', async (_, from, to, cause) => {
  const { north, raw } = await reporter();
  const route = new Route({ kind: Kind.ONEWAY, stream: 's', from, to, interface: 'shop.Shop', method: 'tell' });
  const tuple = encodeTuple(replyFields(route, 1, 60_000, NO_BYTES));
  raw.hop.control({ case: 'report', value: { request: 1, letter: { tuple, cause } } });
  expect((await raw.closed)?.message).toMatch(/not its reporter's/);
  expect((await north.deadLetters.list()).total).toBe(0);
});

test('attempts at calls that a device was never sent are kept for 256 streams at most', async () => {
  const { north, raw } = await reporter();
  void raw.send({ kind: Kind.ONEWAY, stream: 's', from: 'van@north', to: 'van@north/unserved' }, 1);
  const attempts = [{ seq: 1, version: 1, deaths: 1 }];
  const marks = Array.from({ length: 1_000 }, (_, n) => ({ stream: `made#up${n}#`, expiresAt: 1e15, attempts }));
  raw.hop.control({ case: 'report', value: { request: 1, marks } });
  await expect.poll(() => raw.controls.map((pdu) => pdu.case)).toContain('reported');
  const next = await connectRaw(north.address);
  next.greet('van@north', { process: 'next', attachment: 2 });
  await expect.poll(() => next.controls.map((pdu) => pdu.case)).toContain('welcome');
  expect(next.controls.flatMap((pdu) => (pdu.case === 'marks' ? pdu.value.marks : []))).toHaveLength(256);
});
