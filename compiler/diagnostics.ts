import { messages, WARNINGS, type MessageArguments, type MessageCode } from './messages.js';
import type { SourceLocation, Span } from './source.js';

const MAX_ERRORS = 100;
const MAX_WARNINGS = 1_000;
const EXCERPT_CHARACTERS = 160;

/** A mistake in the input. */
export interface Diagnostic {
  readonly severity: 'error' | 'warning';
  /** Such as `unknown-name`. The set is open. */
  readonly code: string;
  readonly message: string;
  readonly file: string;
  /** Absent when the fault lies with the file as a whole. */
  readonly location?: SourceLocation;
}

const catalogue: { [Code in MessageCode]: (...details: MessageArguments[Code]) => string } = messages;

/** Collects the diagnostics of one compilation. */
export class Reporter {
  readonly #diagnostics: Diagnostic[] = [];
  #errorCount = 0;
  #warningCount = 0;
  #overflow: Diagnostic | undefined;
  #warningOverflow: Diagnostic | undefined;

  get failed(): boolean {
    return this.#errorCount > 0;
  }

  get errorCount(): number {
    return this.#errorCount;
  }

  /** Nothing more will be recorded, so a stage may as well stop. */
  get full(): boolean {
    return this.#overflow !== undefined;
  }

  /** `at` is a span, or the path of a file that is at fault as a whole. */
  report<Code extends MessageCode>(at: Span | string, code: Code, ...details: MessageArguments[Code]): void {
    if (this.full) return;
    const file = typeof at === 'string' ? at : at.source.path;
    const severity = WARNINGS.has(code) ? 'warning' : 'error';
    if (severity === 'error' && ++this.#errorCount > MAX_ERRORS) {
      this.#overflow = { severity, code: 'too-many-errors', message: messages['too-many-errors'](MAX_ERRORS), file };
      return;
    }
    if (severity === 'warning' && ++this.#warningCount > MAX_WARNINGS) {
      const message = messages['too-many-warnings'](MAX_WARNINGS);
      this.#warningOverflow ??= { severity, code: 'too-many-warnings', message, file };
      return;
    }
    const place = typeof at === 'string' ? {} : { location: at.source.locate(at.start, at.end) };
    this.#diagnostics.push({ severity, code, message: catalogue[code](...details), file, ...place });
  }

  /** In reading order, whichever stage found them. */
  sorted(files: readonly string[]): Diagnostic[] {
    const sorted = this.#diagnostics.toSorted(
      (a, b) =>
        files.indexOf(a.file) - files.indexOf(b.file) ||
        (a.location?.line ?? 0) - (b.location?.line ?? 0) ||
        (a.location?.column ?? 0) - (b.location?.column ?? 0),
    );
    return [...sorted, this.#warningOverflow ?? [], this.#overflow ?? []].flat();
  }
}

/** `file:line:column: error code: message`, then the source line with carets under the fault. No final newline. */
export function formatDiagnostic({ severity, code, message, file, location }: Diagnostic): string {
  const place = location ? `${file}:${location.line}:${location.column}` : file;
  const headline = printable(`${place}: ${severity} ${code}: ${message}`);
  return location ? `${headline}\n${excerpt(location)}` : headline;
}

function excerpt({ line, column, length, lineText }: SourceLocation): string {
  // A character takes at most two code units, and a generated file may be one very long line.
  const characters = [...lineText.slice(0, 2 * (column + EXCERPT_CHARACTERS))];
  const from = characters.length > EXCERPT_CHARACTERS ? Math.max(0, column - 1 - EXCERPT_CHARACTERS / 2) : 0;
  const to = from + EXCERPT_CHARACTERS;
  const before = (from > 0 ? '…' : '') + characters.slice(from, column - 1).join('');
  const rest = characters.slice(column - 1, to).join('') + (to < characters.length ? '…' : '');
  // Tabs are kept, so that the carets line up whatever the terminal's tab width.
  const padding = before.replace(/[^\t]/gu, ' ');
  const carets = '^'.repeat(Math.max(1, Math.min(length, to - column + 1)));
  return `  ${line} | ${printable(before + rest)}\n  ${' '.repeat(String(line).length)} | ${padding}${carets}`;
}

/** Keeps a file's control characters from steering the terminal. */
function printable(text: string): string {
  return text.replace(/(?!\t)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, '\uFFFD');
}
