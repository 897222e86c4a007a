import { createHash } from 'node:crypto';
import type { Random } from '../../shared/base/random.js';

/**
 * Repeatable randomness (the sfc32 generator). Each use names its own stream, so that one part drawing more numbers
 * does not change what another part draws.
 */
export function seededRandom(seed: number, stream: string): Random {
  const state = createHash('sha256').update(`${seed}/${stream}`).digest();
  let [a, b, c, counter] = [state.readInt32LE(0), state.readInt32LE(4), state.readInt32LE(8), state.readInt32LE(12)];
  const next = (): number => {
    const drawn = (a + b + counter) | 0;
    counter = (counter + 1) | 0;
    a = b ^ (b >>> 9);
    b = (c + (c << 3)) | 0;
    c = (((c << 21) | (c >>> 11)) + drawn) | 0;
    return drawn >>> 0;
  };
  return {
    fraction: () => next() / 2 ** 32,
    bytes(length) {
      const bytes = Buffer.alloc(length);
      for (let index = 0; index < length; index++) bytes[index] = next() >>> 24;
      return bytes;
    },
  };
}
