import { randomUUID } from 'node:crypto';
import { linkSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { EsperantoError, messageOf, systemCodeOf } from '../../base/errors.js';
import { type KeyFileRole, MAX_KEY_FILE_BYTES, unusable } from '../../protocol/identity/key-text.js';
import { decodeText } from '../files.js';

const ACCESS_BY_OTHERS = 0o077;
const READING_BY_GROUP = 0o040;

/**
 * Reads a file that only its owner may have access to. Root may also let a group read one: that is how it hands a key to
 * a program that must not change it, and how Kubernetes mounts a Secret.
 */
export function readKeyFile(role: KeyFileRole): string {
  const { path } = role;
  try {
    const stats = statSync(path);
    if (!stats.isFile()) throw unusable(role, stats.isDirectory() ? 'it is a folder' : 'it is not a regular file');
    if (stats.size > MAX_KEY_FILE_BYTES) throw unusable(role, `it is over ${MAX_KEY_FILE_BYTES} bytes`);
    const forbidden = stats.uid === 0 ? ACCESS_BY_OTHERS & ~READING_BY_GROUP : ACCESS_BY_OTHERS;
    if (process.platform !== 'win32' && (stats.mode & forbidden) !== 0) {
      const mode = (stats.mode & 0o777).toString(8);
      const run =
        stats.uid === 0 ? 'For a Kubernetes Secret, set defaultMode: 0440 and an fsGroup. Otherwise run' : 'Run';
      throw unusable(role, `it is open to other users (mode ${mode})`, `${run}: chmod 600 ${path}`);
    }
    return decodeText(readFileSync(path), path);
  } catch (thrown) {
    if (thrown instanceof EsperantoError) throw thrown;
    const code = systemCodeOf(thrown);
    if (code === 'ENOENT' || code === 'ENOTDIR') throw unusable(role, 'there is no such file');
    if (code === 'EACCES') throw unusable(role, 'permission is denied', 'Give it to the user who runs this program.');
    throw unusable(role, messageOf(thrown));
  }
}

/** A reader sees the whole file or none of it. Without `replace`, a file that is there stays, and `EEXIST` is thrown. */
export function writeKeyFile(path: string, text: string, { replace }: { replace: boolean }): void {
  const draft = join(dirname(path), `.esperanto-${randomUUID()}`);
  const options = { mode: 0o600, flag: 'wx', flush: true };
  try {
    writeFileSync(draft, text, options);
    if (replace) return renameSync(draft, path);
    try {
      linkSync(draft, path);
    } catch {
      // Memory sticks, where keys are often kept, have no links. If the name is taken, this fails too.
      writeFileSync(path, text, options);
    }
  } finally {
    rmSync(draft, { force: true });
  }
}
