import { mkdir, open } from 'node:fs/promises';
import { dirname } from 'node:path';
import { invalid, messageOf } from '../../shared/base/errors.js';

const VERSION = 1;
const NEWLINE = 0x0a;

/** What could not be delivered, as lines of JSON. It is opened for each line, so it can be moved away at any time. */
export class RejectedFile {
  #last: Promise<unknown> = Promise.resolve();

  private constructor(readonly path: string) {}

  /** Finds out at the start, and not at the first bad event, that the file cannot be written. */
  static async open(path: string): Promise<RejectedFile> {
    const file = new RejectedFile(path);
    try {
      await mkdir(dirname(path), { recursive: true });
      await file.#append('');
    } catch (thrown) {
      throw invalid(`Cannot write the file of rejected events: ${messageOf(thrown)}. Name another with "rejected:".`);
    }
    return file;
  }

  /** Resolves once the disk has it. */
  add(record: object): Promise<void> {
    const line = `${JSON.stringify({ version: VERSION, time: new Date().toISOString(), ...record })}\n`;
    const added = this.#last.then(() => this.#append(line));
    this.#last = added.catch(() => {});
    return added;
  }

  async #append(text: string): Promise<void> {
    const file = await open(this.path, 'a+', 0o600);
    try {
      const { size } = await file.stat();
      const { buffer } = await file.read(Buffer.of(NEWLINE), 0, 1, Math.max(0, size - 1));
      // A line that a crash or a full disk cut short must not spoil the next.
      await file.appendFile(buffer[0] === NEWLINE ? text : `\n${text}`);
      await file.datasync();
    } finally {
      await file.close();
    }
  }
}
