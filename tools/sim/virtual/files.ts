import type { Disk, Folder, Source } from '../../../device/api/files/disk.js';
import { EsperantoError } from '../../../shared/base/errors.js';
import type { VirtualProcess } from './process.js';
import { READ_MS, writeMsOn } from './store.js';
import type { Timeline } from './timeline.js';

/**
 * A process's use of files. They are real ones, so that a handler can open the path that it is given. Virtual time
 * stands still while the real disk works, and each operation takes its turn, so a run still repeats exactly.
 */
export class VirtualFiles implements Disk {
  readonly #disk: Disk;
  readonly #process: VirtualProcess;
  readonly #timeline: Timeline;

  constructor(disk: Disk, process: VirtualProcess, timeline: Timeline) {
    this.#disk = disk;
    this.#process = process;
    this.#timeline = timeline;
  }

  async openSource(file: string | Blob): Promise<Source> {
    const source = await this.#read(() => this.#disk.openSource(file));
    const forget = this.#process.onDeath(() => void source.close());
    return {
      ...source,
      read: (offset, into) => this.#read(() => source.read(offset, into)),
      close: () => this.#read(() => source.close().finally(forget)),
    };
  }

  async openFolder(directory: string): Promise<Folder> {
    const folder = await this.#read(() => this.#disk.openFolder(directory));
    return {
      freeBytes: () => this.#read(async () => (this.#process.host.drive.isFull ? 0 : folder.freeBytes())),
      list: () => this.#read(() => folder.list()),
      read: (name, offset, into) => this.#read(() => folder.read(name, offset, into)),
      write: (name, extents) => this.#write('grows', () => folder.write(name, extents)),
      replace: (name, bytes) => this.#write('grows', () => folder.replace(name, bytes)),
      remove: (name) => this.#write('needs no room', () => folder.remove(name)),
      publish: (name, as) => this.#write('needs no room', () => folder.publish(name, as)),
    };
  }

  #read<Result>(work: () => Promise<Result>): Promise<Result> {
    return this.#perform(READ_MS, work);
  }

  #write<Result>(need: 'grows' | 'needs no room', work: () => Promise<Result>): Promise<Result> {
    return this.#perform(writeMsOn(this.#process), async () => {
      const { isFull, isFailing } = this.#process.host.drive;
      if (isFailing) throw new EsperantoError('unavailable', 'The disk fails to write.');
      if (isFull && need === 'grows') throw new EsperantoError('resource_exhausted', 'The disk is full.');
      return work();
    });
  }

  /** The work is done halfway, so a crash may come before it, or after it and before anybody is told. */
  #perform<Result>(durationMs: number, work: () => Promise<Result>): Promise<Result> {
    return new Promise((resolve) =>
      this.#process.after(durationMs / 2, () => {
        const outcome = work();
        this.#timeline.standStillFor(outcome);
        this.#process.after(durationMs / 2, () => resolve(outcome));
      }),
    );
  }
}
