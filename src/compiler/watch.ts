import { setTimeout as sleep } from 'node:timers/promises';
import { compileTracked, type CompileOptions, type CompileResult } from './compile.js';

const POLL_INTERVAL_MS = 200;

/**
 * Compiles now, and again whenever a file that was read or sought in vain changes. It polls, because change events
 * miss a folder that does not exist yet, a file replaced by renaming, and most network and container mounts.
 */
export async function* watch(files: readonly string[], options: CompileOptions): AsyncGenerator<CompileResult, never> {
  for (;;) {
    const { result, sources } = compileTracked(files, options);
    yield result;
    do await sleep(POLL_INTERVAL_MS);
    while (!sources.changed());
  }
}
