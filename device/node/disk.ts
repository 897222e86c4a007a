import { constants, type BigIntStats } from 'node:fs';
import * as fs from 'node:fs/promises';
import { basename, join, resolve } from 'node:path';
import { EsperantoError, invalid, messageOf, systemCodeOf } from '../../shared/base/errors.js';
import type { Disk, Extent, Folder, Source } from '../api/files/disk.js';
import { blobSource } from '../api/files/source.js';

/** Holds the working files. No sender's name can start with a dot. */
const WORK_FOLDER = '.esperanto';
/** What `link` fails with where there are no hard links, as on FAT. */
const NO_LINKS = ['EPERM', 'ENOTSUP', 'ENOSYS', 'EMLINK', 'EISDIR'];

const CODES = new Map([
  ['ENOENT', 'not_found'],
  ['ENOTDIR', 'not_found'],
  ['EEXIST', 'invalid_argument'],
  ['EISDIR', 'invalid_argument'],
  ['EACCES', 'permission_denied'],
  ['EPERM', 'permission_denied'],
  ['EROFS', 'permission_denied'],
  ['ENOSPC', 'resource_exhausted'],
  ['EDQUOT', 'resource_exhausted'],
  ['EFBIG', 'resource_exhausted'],
]);

async function explained<Result>(what: string, work: () => Promise<Result>): Promise<Result> {
  try {
    return await work();
  } catch (cause) {
    if (cause instanceof EsperantoError) throw cause;
    const code = CODES.get(systemCodeOf(cause) ?? '') ?? 'unavailable';
    const reason = code === 'resource_exhausted' ? 'the disk is full' : messageOf(cause);
    throw new EsperantoError(code, `Cannot ${what}: ${reason}.`, { cause });
  }
}

/** Gives `fallback` if the work fails with one of the system's codes. */
function unless<Result, Fallback>(
  codes: string[],
  fallback: Fallback,
  work: Promise<Result>,
): Promise<Result | Fallback> {
  return work.catch((error: unknown) => {
    if (codes.includes(systemCodeOf(error) ?? '')) return fallback;
    throw error;
  });
}

async function withFile<Result>(
  path: string,
  flags: string | number,
  use: (file: fs.FileHandle) => Promise<Result>,
): Promise<Result> {
  const file = await fs.open(path, flags);
  try {
    return await use(file);
  } finally {
    await file.close();
  }
}

async function readInto(file: fs.FileHandle, offset: number, into: Uint8Array): Promise<number> {
  let length = 0;
  while (length < into.length) {
    const { bytesRead } = await file.read(into, length, into.length - length, offset + length);
    if (bytesRead === 0) break;
    length += bytesRead;
  }
  return length;
}

/** A write to a disk that is nearly full succeeds in part, and only the next one fails. */
async function writeAll(file: fs.FileHandle, { offset, bytes }: Extent): Promise<void> {
  for (let done = 0; done < bytes.length;)
    done += (await file.write(bytes, done, bytes.length - done, offset + done)).bytesWritten;
}

/** A new name is durable only once its folder is. Windows cannot open a folder, and some file systems cannot sync one. */
async function syncFolder(path: string): Promise<void> {
  if (process.platform === 'win32') return;
  await unless(
    ['EINVAL', 'ENOTSUP', 'ENOENT'],
    undefined,
    withFile(path, 'r', (folder) => folder.sync()),
  );
}

function stampOf({ size, mtimeNs }: BigIntStats): string {
  return `${size} ${mtimeNs}`;
}

async function openSource(given: string): Promise<Source> {
  const path = resolve(given);
  // Without the second flag, opening a pipe would wait for its writer.
  const file = await fs.open(path, constants.O_RDONLY | constants.O_NONBLOCK);
  const stats = await file.stat({ bigint: true });
  const stamp = stampOf(stats);
  // The files of /proc claim to be empty.
  if (!stats.isFile() || (stats.size === 0n && (await readInto(file, 0, new Uint8Array(1))) > 0)) {
    await file.close();
    throw invalid(`${path} is not an ordinary file. Copy or pack what it holds into one, and send that.`);
  }
  const read = async (offset: number, into: Uint8Array): Promise<boolean> =>
    (await readInto(file, offset, into)) === into.length && stampOf(await file.stat({ bigint: true })) === stamp;
  return {
    path,
    name: basename(path),
    size: Number(stats.size),
    stamp,
    read: (offset, into) => explained(`read ${path}`, () => read(offset, into)),
    close: () => file.close(),
  };
}

class SystemFolder implements Folder {
  readonly #directory: string;
  readonly #work: string;

  constructor(directory: string) {
    this.#directory = directory;
    this.#work = join(directory, WORK_FOLDER);
  }

  freeBytes(): Promise<number> {
    return this.#explained(async () => {
      await fs.mkdir(this.#directory, { recursive: true });
      const { blocks, bavail, bsize } = await fs.statfs(this.#directory);
      // Some network and user-space file systems give no figures.
      return blocks === 0 ? Infinity : bavail * bsize;
    });
  }

  list(): Promise<string[]> {
    return this.#explained(async () => (await unless(['ENOENT'], [], fs.readdir(this.#work))).sort());
  }

  read(name: string, offset: number, into: Uint8Array): Promise<number> {
    const read = (file: fs.FileHandle): Promise<number> => readInto(file, offset, into);
    return this.#explained(() => unless(['ENOENT'], 0, withFile(join(this.#work, name), 'r', read)));
  }

  write(name: string, extents: readonly Extent[]): Promise<void> {
    return this.#explained(() =>
      withFile(join(this.#work, name), constants.O_WRONLY | constants.O_CREAT, async (file) => {
        const isNew = (await file.stat()).size === 0;
        for (const extent of extents) await writeAll(file, extent);
        await file.datasync();
        if (isNew) await syncFolder(this.#work);
      }),
    );
  }

  replace(name: string, bytes: Uint8Array): Promise<void> {
    const [path, draft] = [join(this.#work, name), join(this.#work, `${name}.new`)];
    return this.#explained(async () => {
      try {
        // Removing the last working file takes their folder along, perhaps just now.
        while (!(await unless(['ENOENT'], false, this.#writeDraft(draft, bytes))));
        await fs.rename(draft, path);
      } catch (error) {
        await this.remove(basename(draft));
        throw error;
      }
      await syncFolder(this.#work);
    });
  }

  remove(name: string): Promise<void> {
    return this.#explained(async () => {
      if ((await unless(['ENOENT'], 'absent', fs.unlink(join(this.#work, name)))) === 'absent') return;
      await syncFolder(this.#work);
      // It fails, as it should, unless that was the last.
      await fs.rmdir(this.#work).catch(() => {});
    });
  }

  publish(name: string, as: string): Promise<string | undefined> {
    const [from, to] = [join(this.#work, name), join(this.#directory, as)];
    return this.#explained(async () => {
      const isOurs = await unless(['EEXIST'], false, place(from, to));
      // An earlier process may have got this far.
      if (!isOurs && !(await isSameFile(from, to))) return undefined;
      await syncFolder(this.#directory);
      return to;
    });
  }

  async #writeDraft(path: string, bytes: Uint8Array): Promise<true> {
    if ((await fs.mkdir(this.#work, { recursive: true })) !== undefined) await syncFolder(this.#directory);
    await fs.writeFile(path, bytes, { flush: true });
    return true;
  }

  #explained<Result>(work: () => Promise<Result>): Promise<Result> {
    return explained(`keep files in ${this.#directory}`, work);
  }
}

/** Fails with `EEXIST` if the name is taken, also by a link, or by a name that the file system holds to be the same. */
async function place(from: string, to: string): Promise<true> {
  if ((await unless(NO_LINKS, 'no links', fs.link(from, to))) !== 'no links') return true;
  await fs.writeFile(to, '', { flag: 'wx' });
  await fs.rename(from, to);
  return true;
}

async function isSameFile(a: string, b: string): Promise<boolean> {
  const [one, other] = await Promise.all([a, b].map((path) => fs.lstat(path, { bigint: true })));
  return one !== undefined && one.nlink > 1n && one.ino === other?.ino && one.dev === other.dev;
}

export const systemDisk: Disk = {
  openSource: async (file) =>
    file instanceof Blob ? blobSource(file) : explained(`read ${file}`, () => openSource(file)),
  openFolder: (directory) =>
    explained(`keep files in ${directory}`, async () => {
      await fs.mkdir(directory, { recursive: true });
      await fs.access(directory, constants.W_OK);
      return new SystemFolder(resolve(directory));
    }),
};
