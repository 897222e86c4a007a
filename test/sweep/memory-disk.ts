import type { Disk, Extent, Folder, Source } from '../../device/api/files/disk.js';

interface File {
  bytes: Buffer;
}

/** One host's files. Each operation is whole and durable, and the simulator lets a crash come between any two. */
export class MemoryDisk implements Disk, Folder {
  readonly published = new Map<string, File>();
  readonly #working = new Map<string, File>();
  readonly #contentsOf: (path: string) => Buffer;

  constructor(contentsOf: (path: string) => Buffer) {
    this.#contentsOf = contentsOf;
  }

  async openSource(file: string | Blob): Promise<Source> {
    const path = typeof file === 'string' ? file : '';
    const bytes = this.#contentsOf(path);
    const read = async (offset: number, into: Uint8Array): Promise<boolean> => bytes.copy(into, 0, offset) >= 0;
    return { path, name: path, size: bytes.length, stamp: '', read, close: async () => {} };
  }

  async openFolder(): Promise<Folder> {
    return this;
  }

  async freeBytes(): Promise<number> {
    return Infinity;
  }

  async list(): Promise<string[]> {
    return [...this.#working.keys()].sort();
  }

  async read(name: string, offset: number, into: Uint8Array): Promise<number> {
    return this.#working.get(name)?.bytes.subarray(offset).copy(into) ?? 0;
  }

  async write(name: string, extents: readonly Extent[]): Promise<void> {
    const file = this.#working.get(name) ?? { bytes: Buffer.alloc(0) };
    const ends = extents.map(({ offset, bytes }) => offset + bytes.length);
    file.bytes = Buffer.concat([file.bytes], Math.max(file.bytes.length, ...ends));
    for (const { offset, bytes } of extents) file.bytes.set(bytes, offset);
    this.#working.set(name, file);
  }

  async replace(name: string, bytes: Uint8Array): Promise<void> {
    this.#working.set(name, { bytes: Buffer.from(bytes) });
  }

  async remove(name: string): Promise<void> {
    this.#working.delete(name);
  }

  async publish(name: string, as: string): Promise<string | undefined> {
    const file = this.#working.get(name);
    if (file === undefined || (this.published.get(as) ?? file) !== file) return undefined;
    this.published.set(as, file);
    return as;
  }
}
