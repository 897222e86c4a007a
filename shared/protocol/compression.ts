// Bodies are compressed on each hop and not in the tuple, so filters, spaces, stores and usage only ever meet them whole.
// Each is compressed by itself: with a dictionary in common, the size of one would tell of the secrets in another.
import { platform } from '#platform';
import { MalformedError } from '../base/bytes.js';

/** Shorter bodies seldom shrink. */
export const SHORTEST_COMPRESSED_BYTES = 256;
/** Compressing pays if it leaves no more than this share. */
const WORTHWHILE_SHARE = 0.9;
/** A long body is judged by a few stretches first, so that a photograph costs next to nothing. */
const SAMPLE = { stretches: 4, bytes: 1_024, fromBytes: 16 * 1024 } as const;
/** After a few that did not shrink, a pipe tries only so often. */
const MISSES = { atOnce: 8, everyMs: 20 } as const;

/** Compresses the bodies that one pipe sends. */
export class Compressor {
  #missesPaidAtMs = -Infinity;

  /** Returns nothing where it does not pay. */
  compress(body: Uint8Array, nowMs: number): Uint8Array | undefined {
    if (this.#missesPaidAtMs > nowMs) return undefined;
    const deflated = body.length < SAMPLE.fromBytes || shrunk(sampleOf(body)) !== undefined ? shrunk(body) : undefined;
    if (deflated === undefined)
      this.#missesPaidAtMs = Math.max(this.#missesPaidAtMs, nowMs - MISSES.atOnce * MISSES.everyMs) + MISSES.everyMs;
    return deflated;
  }
}

function shrunk(bytes: Uint8Array): Uint8Array | undefined {
  const deflated = platform.deflate(bytes);
  return deflated.length <= WORTHWHILE_SHARE * bytes.length ? deflated : undefined;
}

function sampleOf(body: Uint8Array): Uint8Array {
  const stretches = Array.from({ length: SAMPLE.stretches }, (_, index) => {
    const start = Math.floor((index * body.length) / SAMPLE.stretches);
    return body.subarray(start, start + SAMPLE.bytes);
  });
  return platform.concat(stretches);
}

/** The caller has checked `length` against its limit. No more memory than that is taken, whatever the bytes say. */
export function expand(deflated: Uint8Array, length: number): Uint8Array {
  let body: Uint8Array;
  try {
    body = platform.inflate(deflated, length);
  } catch {
    throw new MalformedError('a compressed body is damaged, or longer than it says');
  }
  if (body.length !== length) throw new MalformedError('a compressed body is not as long as it says');
  return body;
}
