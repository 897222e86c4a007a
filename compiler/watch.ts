import { setTimeout as sleep } from 'node:timers/promises';
import { EsperantoError } from '../shared/base/errors.js';
import { compileTracked, type CompileOptions, type CompileResult } from './compile.js';
import { expand } from './folders.js';
import type { Input } from './preprocess/source-files.js';

const POLL_INTERVAL_MS = 200;

/**
 * Compiles now, and again whenever a file that was read or sought in vain changes. It polls, because change events
 * miss a folder that does not exist yet, a file replaced by renaming, and most network and container mounts.
 */
export async function* watch(files: readonly string[], options: CompileOptions): AsyncGenerator<CompileResult, never> {
  for (let inputs = expand(files); ;) {
    const { result, sources } = compileTracked(inputs, options);
    const compiled = JSON.stringify(inputs);
    yield result;
    do {
      await sleep(POLL_INTERVAL_MS);
      inputs = listAgain(files) ?? inputs;
    } while (!sources.changed() && JSON.stringify(inputs) === compiled);
  }
}

/** A folder may be empty for a moment, as during a checkout, which must not end the watch. */
function listAgain(files: readonly string[]): Input[] | undefined {
  try {
    return expand(files);
  } catch (thrown) {
    if (thrown instanceof EsperantoError) return undefined;
    throw thrown;
  }
}
