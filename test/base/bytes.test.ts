import { expect, test } from 'vitest';
import { ByteReader, ByteWriter } from '../../shared/base/bytes.js';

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
