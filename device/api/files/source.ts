import { platform } from '#platform';
import { EsperantoError, quote } from '../../../shared/base/errors.js';
import { BLOCK_BYTES } from './contract.js';
import type { Source } from './disk.js';

export function blobSource(blob: Blob): Source {
  return {
    path: '',
    name: 'name' in blob && typeof blob.name === 'string' ? blob.name : '',
    size: blob.size,
    stamp: '',
    async read(offset, into) {
      // A Blob that stands for a file cannot be read once that file has changed.
      const part = await blob
        .slice(offset, offset + into.length)
        .arrayBuffer()
        .catch(() => undefined);
      if (part?.byteLength !== into.length) return false;
      into.set(new Uint8Array(part));
      return true;
    },
    close: () => Promise.resolve(),
  };
}

export function changed(name: string): EsperantoError {
  const remedy = 'Send it once it is complete, or send a copy.';
  return new EsperantoError('aborted', `${quote(name)} changed while it was being sent. ${remedy}`);
}

/**
 * Reads `size` bytes from the start, and returns their SHA-256, or nothing if `read` fails. `visit` sees each block, and
 * with the last the checksum. The next block overwrites it.
 */
export async function readThrough(
  { size, read }: Pick<Source, 'size' | 'read'>,
  visit: (block: Uint8Array, offset: number, sha256: Uint8Array | undefined) => Promise<void> | void,
): Promise<Uint8Array | undefined> {
  const buffer = platform.allocateUnpooled(Math.min(size, BLOCK_BYTES));
  const hash = platform.crypto.startSha256();
  for (let offset = 0; ; offset += BLOCK_BYTES) {
    const block = buffer.subarray(0, Math.min(BLOCK_BYTES, size - offset));
    if (!(await read(offset, block))) return undefined;
    hash.update(block);
    platform.passedThrough(block.length);
    const sha256 = offset + block.length === size ? hash.digest() : undefined;
    await visit(block, offset, sha256);
    if (sha256 !== undefined) return sha256;
  }
}
