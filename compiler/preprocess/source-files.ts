import { realpathSync } from 'node:fs';
import { dirname, isAbsolute, join, resolve, sep } from 'node:path';
import { NO_FILE, stampOf } from '../../shared/node/files.js';
import { tokenize, type Token } from '../parse/lexer.js';
import { Source } from '../source.js';

/** The path of a file to read, or a text with the path to know it by. */
export type Input = string | { readonly path: string; readonly text: string };

export interface SourceFile {
  readonly source: Source;
  readonly tokens: readonly Token[];
}

/** Finds and reads the files of one compilation, each once, by however many paths it is reached. */
export class SourceFiles {
  readonly #texts = new Map<string, string>();
  readonly #files = new Map<string, SourceFile>();
  /** The state of each path, found or not, from just before it was first looked at. */
  readonly #stamps = new Map<string, string>();

  /** An input that is given as text can be included too. */
  constructor(
    inputs: readonly Input[],
    private readonly includePaths: readonly string[] = [],
  ) {
    for (const input of inputs) if (typeof input !== 'string') this.#texts.set(resolve(input.path), input.text);
  }

  /** Of the files read, in the order of their first reading. */
  get paths(): string[] {
    return [...this.#files.values()].map(({ source }) => source.path);
  }

  /** Whether an input that is given as text lies under `folder`, which then need not exist. */
  hasTextIn(folder: string): boolean {
    return [...this.#texts.keys()].some((path) => path.startsWith(join(resolve(folder), sep)));
  }

  /** Whether compiling again could give another result. */
  changed(): boolean {
    return [...this.#stamps].some(([path, stamp]) => stampOf(path) !== stamp);
  }

  /** Throws if the file cannot be read. */
  read(path: string): SourceFile {
    const text = this.#texts.get(resolve(path));
    if (text === undefined) this.#note(path);
    const identity = text === undefined ? identityOf(path) : resolve(path);
    let file = this.#files.get(identity);
    if (!file) {
      const source = text === undefined ? Source.read(path) : new Source(path, text);
      this.#files.set(identity, (file = { source, tokens: tokenize(source) }));
    }
    return file;
  }

  /** `"name"` is sought beside the including file first, and `<name>` there last. */
  find(name: string, from: Source, quoted: boolean): string | undefined {
    const beside = dirname(from.path);
    const folders = quoted ? [beside, ...this.includePaths] : [...this.includePaths, beside];
    const candidates = isAbsolute(name) ? [name] : folders.map((folder) => join(folder, name));
    return candidates.find((path) => this.#texts.has(resolve(path)) || this.#note(path) !== NO_FILE);
  }

  /** The folder above `from` that has the file, as the root of a ROS package has for `pkg/msg/Pose.idl`. */
  suggestFolder(name: string, from: Source): string | undefined {
    for (let folder = dirname(from.path); resolve(folder) !== resolve(folder, '..');) {
      folder = join(folder, '..');
      if (stampOf(join(folder, name)) !== NO_FILE) return folder;
    }
    return undefined;
  }

  #note(path: string): string {
    const stamp = this.#stamps.get(path) ?? stampOf(path);
    this.#stamps.set(path, stamp);
    return stamp;
  }
}

/** The same for every path that leads to one file. */
export function identityOf(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    // A pipe has no real path, and reading will say what is wrong with anything else.
    return resolve(path);
  }
}
