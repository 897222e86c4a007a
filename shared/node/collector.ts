// V8 collects its young generation when that is full of objects, or holds 32 MiB of buffers. Bulk data makes many buffers
// and few objects, so by itself every thread that a file passes through would keep some 40 MB of garbage.
import { createRequire } from 'node:module';
import type * as V8 from 'node:v8';
import type * as Vm from 'node:vm';

const BYTES_PER_COLLECTION = 1536 * 1024;
/** Collections take at most this share of the time, also in a program whose own young objects make them slow. */
const TIME_SHARE = 0.1;

const load: { (name: 'node:v8'): typeof V8; (name: 'node:vm'): typeof Vm } = createRequire(import.meta.url);

let collect: unknown;
let uncollectedBytes = 0;
let earliestMs = 0;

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
  if (uncollectedBytes < BYTES_PER_COLLECTION || performance.now() < earliestMs) return;
  uncollectedBytes = 0;
  // The flag is the whole process's, so another thread may have cleared it just then.
  collect ??= findCollector();
  const startMs = performance.now();
  if (typeof collect === 'function') Reflect.apply(collect, undefined, [{ type: 'minor' }]);
  earliestMs = startMs + (performance.now() - startMs) / TIME_SHARE;
}
