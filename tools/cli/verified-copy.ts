import { createHash, randomUUID } from 'node:crypto';
import { existsSync, renameSync, rmSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { dirname } from 'node:path';
import { EsperantoError, messageOf, systemCodeOf } from '../../shared/base/errors.js';
import { MIB } from '../../shared/base/limits.js';
import { syncFolder } from '../../shared/node/files.js';
import { formatBytes, STOP_SIGNALS } from './terminal.js';

const PROGRESS_INTERVAL_MS = 1_000;

export interface Source {
  readonly pieces: AsyncIterable<Uint8Array>;
  readonly bytes: number;
}

/** The file gets its name only once it is whole, on the disk, and has passed `verify`. Only its owner may read it. */
export async function writeVerified<Contents>(
  source: Source,
  file: string,
  { replace, verify }: { replace: boolean; verify: (copy: string) => Contents },
): Promise<Contents & { bytes: number; sha256: string }> {
  const partial = `${file}.${randomUUID().slice(0, 8)}.partial`;
  const discard = (): void => rmSync(partial, { force: true });
  const interrupt = (signal: string): void => {
    discard();
    process.kill(process.pid, signal);
  };
  for (const signal of STOP_SIGNALS) process.once(signal, interrupt);
  try {
    const written = await write(source, partial);
    const contents = verify(partial);
    if (!replace && existsSync(file)) {
      throw new EsperantoError('already_exists', `${file} has appeared meanwhile, and was left as it is. Try again.`);
    }
    renameSync(partial, file);
    syncFolder(dirname(file));
    return { ...contents, ...written };
  } catch (thrown) {
    if (thrown instanceof EsperantoError || systemCodeOf(thrown) === undefined) throw thrown;
    const remedy = 'Check the permissions, and the room on the disk.';
    throw new EsperantoError('unavailable', `Cannot copy to ${file}: ${messageOf(thrown)}. ${remedy}`);
  } finally {
    for (const signal of STOP_SIGNALS) process.off(signal, interrupt);
    discard();
  }
}

async function write(source: Source, path: string): Promise<{ bytes: number; sha256: string }> {
  const handle = await open(path, 'wx', 0o600);
  const hash = createHash('sha256');
  let [bytes, isLong] = [0, false];
  const progress = setInterval(() => {
    isLong = true;
    process.stderr.write(
      `Copied ${formatBytes(bytes)}${source.bytes > 0 ? ` of ${formatBytes(source.bytes)}` : ''}.\n`,
    );
  }, PROGRESS_INTERVAL_MS);
  try {
    for await (const piece of source.pieces) {
      await handle.appendFile(piece);
      hash.update(piece);
      bytes += piece.length;
    }
    await handle.sync();
  } finally {
    clearInterval(progress);
    await handle.close();
  }
  if (isLong || bytes > 16 * MIB) process.stderr.write(`Verifying ${formatBytes(bytes)}.\n`);
  return { bytes, sha256: hash.digest('hex') };
}
