import { readFileSync, statSync } from 'node:fs';
import type { Timer } from '../../shared/base/clock.js';
import { EsperantoError, messageOf, systemCodeOf } from '../../shared/base/errors.js';
import { decodeText } from '../../shared/node/files.js';
import { systemClock } from '../../shared/node/platform.js';
import { LARGEST_FILE_BYTES } from '../contracts.js';

const LOOK_EVERY_MS = 250;

/** A file that a setting names. It is polled by path, which follows renames and swapped links on any file system. */
export class WatchedFile {
  readonly path: string;
  readonly #option: string;
  #readStamp = '';
  #timer: Timer | undefined;

  constructor(path: string, option: string) {
    this.path = path;
    this.#option = option;
  }

  /** Throws `not_found` if there is no such file, and `invalid_argument` if it cannot be read. */
  read(): string {
    // Stamped first, so that a change during the read is noticed.
    this.#readStamp = this.#stamp();
    return decodeText(this.#bytes(), this.path);
  }

  #bytes(): Buffer {
    try {
      const stats = statSync(this.path);
      if (!stats.isFile()) throw new Error('it is not a file');
      if (stats.size > LARGEST_FILE_BYTES) throw new Error(`it is larger than ${LARGEST_FILE_BYTES} bytes`);
      return readFileSync(this.path);
    } catch (error) {
      const code = systemCodeOf(error);
      const cause = code === 'ENOENT' ? 'it does not exist' : (code ?? messageOf(error));
      throw new EsperantoError(
        code === 'ENOENT' ? 'not_found' : 'invalid_argument',
        `Cannot read the ${this.#option} file ${JSON.stringify(this.path)}: ${cause}. Check --${this.#option}.`,
        { cause: error },
      );
    }
  }

  /** `changed` must `read`. A change counts once it has lasted from one look to the next: writing takes time. */
  watch(changed: () => void, earlierStamp = this.#readStamp): void {
    this.#timer = systemClock.after(LOOK_EVERY_MS, () => {
      const stamp = this.#stamp();
      this.watch(changed, stamp);
      if (stamp !== this.#readStamp && stamp === earlierStamp) changed();
    });
  }

  close(): void {
    this.#timer?.cancel();
  }

  #stamp(): string {
    try {
      const { ino, size, mtimeMs, ctimeMs } = statSync(this.path);
      return [ino, size, mtimeMs, ctimeMs].join();
    } catch (error) {
      return systemCodeOf(error) ?? 'unreadable';
    }
  }
}
