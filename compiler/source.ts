import { isUtf8 } from 'node:buffer';
import { readFileSync, statSync } from 'node:fs';
import { countCharacters } from '../shared/base/text.js';
import { EsperantoError } from '../shared/base/errors.js';
import { decodeLoosely, plainText } from '../shared/node/files.js';

const MAX_SOURCE_BYTES = 16 * 1024 * 1024;

/** A stretch of one source. Every token carries its own, so a declaration may be pieced together from several files. */
export interface Span {
  readonly source: Source;
  readonly start: number;
  readonly end: number;
}

/** A place in a file, as an editor counts: lines and columns start at 1, and a column is one character. */
export interface SourceLocation {
  readonly line: number;
  readonly column: number;
  /** How many characters of this line are at fault. */
  readonly length: number;
  readonly lineText: string;
}

/** The text of one file, with `\n` line ends. */
export class Source {
  readonly text: string;
  #lineStarts: number[] | undefined;

  constructor(
    readonly path: string,
    text: string,
    /** What stands in the text for bytes that were none. They are harmless in a comment. */
    readonly stray = /\0/,
  ) {
    this.text = plainText(text);
  }

  static read(path: string): Source {
    if (statSync(path).size > MAX_SOURCE_BYTES) {
      throw new EsperantoError('resource_exhausted', `it is larger than ${MAX_SOURCE_BYTES / 2 ** 20} MiB; split it`);
    }
    const bytes = readFileSync(path);
    return new Source(path, decodeLoosely(bytes), isUtf8(bytes) ? undefined : /[\0\uFFFD]/);
  }

  locate(start: number, end: number): SourceLocation {
    const starts = (this.#lineStarts ??= [0, ...Array.from(this.text.matchAll(/\n/g), (match) => match.index + 1)]);
    let index = 0;
    for (let beyond = starts.length; beyond - index > 1;) {
      const middle = (index + beyond) >>> 1;
      if ((starts[middle] ?? 0) <= start) index = middle;
      else beyond = middle;
    }
    const lineStart = starts[index] ?? 0;
    const lineEnd = (starts[index + 1] ?? this.text.length + 1) - 1;
    return {
      line: index + 1,
      column: countCharacters(this.text.slice(lineStart, start)) + 1,
      length: countCharacters(this.text.slice(start, Math.min(end, lineEnd))),
      lineText: this.text.slice(lineStart, lineEnd),
    };
  }
}

/** `file:line:column`, for a message that points at a second place. */
export function placeOf({ source, start, end }: Span): string {
  const { line, column } = source.locate(start, end);
  return `${source.path}:${line}:${column}`;
}
