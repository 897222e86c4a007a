import type { Macro } from './macros.js';
import type { SourceFile } from './source-files.js';

interface History {
  once: boolean;
  /** Every word in the file, any of which might be a macro. */
  words?: ReadonlySet<string>;
  readonly settings: { readonly block: number; readonly macros: readonly Macro[] }[];
}

/**
 * Knows when including a file again would only repeat its declarations. ROS and DDS files have no include guards, and
 * expect that to be harmless. Older ones include a file again on purpose, in another module or with other macros.
 */
export class Inclusions {
  readonly #histories = new Map<SourceFile, History>();

  constructor(private readonly macros: ReadonlyMap<string, Macro>) {}

  /** For `#pragma once`. */
  neverAgain(file: SourceFile): void {
    this.#historyOf(file).once = true;
  }

  /** The macros, as they stand, that can affect the file. */
  macrosOf(file: SourceFile): Macro[] {
    if (this.macros.size === 0) return [];
    const words = (this.#historyOf(file).words ??= new Set(file.tokens.map(({ text }) => text)));
    const names =
      this.macros.size < words.size ? [...this.macros.keys()].filter((name) => words.has(name)) : [...words];
    return names.flatMap((name) => this.macros.get(name) ?? []);
  }

  /** Records that the file has been read to its end, inside the braces known as `block`. */
  record(file: SourceFile, block: number, macrosBefore: readonly Macro[]): void {
    // The file's own definitions are no reason to read it again.
    this.#historyOf(file).settings.push({ block, macros: macrosBefore }, { block, macros: this.macrosOf(file) });
  }

  isRepeat(file: SourceFile, block: number, macros: readonly Macro[]): boolean {
    const { once, settings } = this.#historyOf(file);
    const holds = ({ name, spelling }: Macro): boolean => this.macros.get(name.text)?.spelling === spelling;
    return (
      once ||
      settings.some((was) => was.block === block && was.macros.length === macros.length && was.macros.every(holds))
    );
  }

  #historyOf(file: SourceFile): History {
    const history = this.#histories.get(file) ?? { once: false, settings: [] };
    this.#histories.set(file, history);
    return history;
  }
}
