import { createCipheriv } from 'node:crypto';

/** The same for the same seed, and incompressible. */
export function noise(size: number, seed = 0): Buffer {
  const counter = Buffer.alloc(16);
  counter.writeUInt32BE(seed);
  return createCipheriv('aes-128-ctr', Buffer.alloc(16), counter).update(Buffer.alloc(size));
}
