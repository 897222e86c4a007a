import { expect, test } from 'vitest';
import { ByteReader, ByteWriter, viewOf } from '../../shared/base/bytes.js';

test('large messages spoil no others, and small ones go on sharing their slab', () => {
  const writer = new ByteWriter();
  const bodies = [10, 70_000, 20, 200_000, 65_530, 30].map((length, index) => Buffer.alloc(length, index + 1));
  const messages = bodies.map((body) => {
    const begun = writer.begin();
    return writer.raw(body).end(begun).finish();
  });
  expect(messages.map((message, index) => new ByteReader(message).bytes().equals(bodies[index]))).not.toContain(false);
  expect(new Set(messages.filter(({ length }) => length < 100).map(({ buffer }) => buffer)).size).toBe(1);
});

test.each([0, 23, 24, 25, 126, 127, 70_000])('text after %i ASCII characters is written whole', (length) => {
  for (const end of ['', 'x', 'é', '€', '😀', '😀😀', 'é😀x']) {
    const text = 'x'.repeat(length) + end;
    const reader = new ByteReader(new ByteWriter().string(text).byte(7).finish());
    expect([reader.string(), reader.byte(), reader.done]).toEqual([text, 7, true]);
  }
});

test('numbers on both sides of each power of two are read back, and none that is cut short', () => {
  for (let bits = 0; bits < 53; bits++) {
    for (const value of [2 ** bits - 1, 2 ** bits]) {
      const bytes = new ByteWriter().varint(value).finish();
      expect(new ByteReader(bytes).varint()).toBe(value);
      expect(() => new ByteReader(bytes.subarray(0, -1)).varint()).toThrow('cut short');
    }
  }
});

test.each([4, 5, 7, 8, 71])('%i bytes are told from others that differ in any one', (length) => {
  const part = Uint8Array.from({ length }, (_, index) => index);
  const isAt = (bytes) =>
    Object.assign(new ByteReader(Buffer.of(9, ...bytes, 9)), { position: 1 }).isAt(viewOf(part), 1 + bytes.length);
  expect([isAt(part), isAt(part.subarray(1))]).toEqual([true, false]);
  for (let at = 0; at < length; at++) expect(isAt(part.with(at, 255))).toBe(false);
});
