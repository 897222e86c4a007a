import { statSync } from 'node:fs';

/** Also the stamp of a folder, and of a device or a pipe, which a read could wait on for ever. */
export const NO_FILE = '';

/** Changes whenever the file is written, replaced, or given other permissions. */
export function stampOf(path: string): string {
  try {
    const stats = statSync(path, { throwIfNoEntry: false });
    return stats?.isFile() ? [stats.ino, stats.size, stats.mode, stats.mtimeMs, stats.ctimeMs].join() : NO_FILE;
  } catch {
    return NO_FILE;
  }
}
