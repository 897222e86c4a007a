// V8 collects its young generation when that is full of objects, or holds 32 MiB of buffers. Bulk data makes many buffers
// and few objects, so by itself every thread that a file passes through would keep some 40 MB of garbage.
import { createRequire } from 'node:module';
import type * as V8 from 'node:v8';
import type * as Vm from 'node:vm';
import { MIB } from '../base/limits.js';

/** More than a file's window, so that what is in flight at one collection is gone by the next, and is not promoted. */
const BYTES_PER_COLLECTION = 1536 * 1024;

/** What is promoted all the same needs a full collection, whose pause is short only while the heap is small. */
const FULL = { afterGrowthBytes: 8 * MIB, largestHeapBytes: 96 * MIB, everyMinors: 16 } as const;

const load: { (name: 'node:v8'): typeof V8; (name: 'node:vm'): typeof Vm } = createRequire(import.meta.url);

let collect: unknown;
let uncollectedBytes = 0;
let minors = 0;
/** The least that has been in use since the last full collection. */
let settledBytes = Infinity;

/** The flag gives `gc` to the contexts that are made while it is set. The program's own context does not get it. */
function findCollector(): unknown {
  if (globalThis.gc !== undefined) return globalThis.gc;
  const { setFlagsFromString } = load('node:v8');
  setFlagsFromString('--expose-gc');
  const found: unknown = load('node:vm').runInNewContext('globalThis.gc');
  setFlagsFromString('--no-expose-gc');
  return found;
}

export function passedThrough(byteCount: number): void {
  uncollectedBytes += byteCount;
  if (uncollectedBytes < BYTES_PER_COLLECTION) return;
  uncollectedBytes = 0;
  // The flag is the whole process's, so another thread may have cleared it just then.
  collect ??= findCollector();
  if (typeof collect !== 'function') return;
  Reflect.apply(collect, undefined, [{ type: 'minor' }]);
  const { used_heap_size: heapBytes, external_memory: bufferBytes } = load('node:v8').getHeapStatistics();
  settledBytes = Math.min(settledBytes, heapBytes + bufferBytes);
  const hasGrown = heapBytes + bufferBytes > settledBytes + FULL.afterGrowthBytes;
  if (++minors < FULL.everyMinors || !hasGrown || heapBytes > FULL.largestHeapBytes) return;
  Reflect.apply(collect, undefined, []);
  [minors, settledBytes] = [0, Infinity];
}
