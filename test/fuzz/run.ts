// Feeds random and mutated input to the broker's parsers. Options: --inputs N, --seed N, --target NAME.
import { randomInt } from 'node:crypto';
import { parseArgs } from 'node:util';
import { Worker } from 'node:worker_threads';
import { capture } from './capture.js';
import { LEASE_MS, openStage } from './stage.js';
import { TARGETS } from './targets.js';

/** Compiled code and caches account for up to this much. */
const FLAT_BYTES = 3 * 2 ** 20;
const STALL_MS = 45_000;

const text = { type: 'string' } as const;
const { values } = parseArgs({ options: { inputs: text, seed: text, target: text } });
const [inputs, seed] = [Number(values.inputs ?? 1_000_000), Number(values.seed ?? randomInt(2 ** 31))];
if (!(inputs > 0) || !Number.isInteger(seed) || (values.target && !(values.target in TARGETS))) {
  throw new Error(`Give whole numbers for --inputs and --seed, and a --target among ${Object.keys(TARGETS)}.`);
}
console.log(`Seed ${seed}. Replay with: npm run fuzz -- --seed ${seed} --inputs ${inputs} [--target NAME]`);

// Another thread watches, because a loop that never ends lets no timer of this one ring.
const progress = new Int32Array(new SharedArrayBuffer(8));
const latest = Buffer.from(new SharedArrayBuffer(4_096));
const watchdog = `
  const { progress, latest } = require('node:worker_threads').workerData;
  for (let seen = -1; seen !== (seen = Atomics.load(progress, 0)); ) Atomics.wait(progress, 0, seen, ${STALL_MS});
  require('node:fs').writeSync(1, 'FAILED: stuck after ' + Buffer.from(latest.slice(0, progress[1])).toString('hex') + '\\n');
  process.kill(process.pid, 'SIGKILL');`;
new Worker(watchdog, { eval: true, execArgv: [], workerData: { progress, latest } }).unref();

const failures = new Set<string>();
function failed(error): void {
  const stack = String(error?.stack ?? JSON.stringify(error));
  const place = stack.split('\n')[1] ?? stack;
  if (!failures.has(place)) console.log(`FAILED: ${stack}\n  latest input: ${latest.toString('hex', 0, progress[1])}`);
  failures.add(place);
}
process.on('uncaughtException', failed).on('unhandledRejection', failed);

function heapBytes(): number {
  for (let pass = 0; pass < 2; pass++) globalThis.gc();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

async function fuzz(name: string, { share, open }, real): Promise<void> {
  let fed = 0;
  const feed = (input: Uint8Array) => {
    fed++;
    progress[0]++;
    latest.set(input.subarray(0, (progress[1] = Math.min(input.length, latest.length))));
    return input;
  };
  const startMs = performance.now();
  const stage = await openStage(seed, name, failed);
  const target = open(stage, real, feed);
  const heaps = [];
  for (const part of [0.1, 1]) {
    while (fed < inputs * share * part) await target.step();
    // What is still within its lease is held on purpose.
    await stage.timeline.advance(2 * LEASE_MS);
    await stage.checkServed();
    heaps.push(heapBytes());
  }
  await target.close?.();
  const [first, last] = heaps.map((bytes) => (bytes / 2 ** 20).toFixed(1));
  console.log(`${name}: ${fed} inputs in ${Math.round(performance.now() - startMs)} ms, heap ${first} -> ${last} MiB`);
  if (heaps[1] - heaps[0] > FLAT_BYTES) failed(`The heap grew during ${name}.`);
}

const real = await capture().catch((error) => (failed(error), process.exit(1)));
for (const [name, target] of Object.entries(TARGETS)) {
  if ((values.target ?? name) === name) await fuzz(name, target, real).catch(failed);
}
console.log(`${progress[0]} inputs, ${failures.size} failures`);
process.exit(failures.size === 0 ? 0 : 1);
