// Given to `node --import`, this plants the bug named by SWEEP_PLANT as its file is loaded. No file is changed.
import { readFile } from 'node:fs/promises';
import { register } from 'node:module';
import { isMainThread } from 'node:worker_threads';
import { plantIn, urlOf } from './plants.js';

const name = process.env.SWEEP_PLANT;

// Node loads this file again in the thread that runs its hooks.
if (isMainThread) register(import.meta.url);

export async function load(url, context, nextLoad) {
  if (url !== urlOf(name).href) return nextLoad(url, context);
  return { format: 'module', source: plantIn(await readFile(new URL(url), 'utf8'), name), shortCircuit: true };
}
