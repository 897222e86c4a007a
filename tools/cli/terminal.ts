import type { Readable, Writable } from 'node:stream';
import { CommanderError } from 'commander';
import { EsperantoError, messageOf, systemCodeOf, withoutPrivateKeys } from '../../shared/base/errors.js';
import { MIB } from '../../shared/base/limits.js';

export const STOP_SIGNALS = ['SIGINT', 'SIGTERM'] as const;

/** What a command uses of its process. Tests hand in their own. */
export interface Terminal {
  readonly stdin: Readable;
  readonly stdout: Writable & { readonly isTTY?: boolean };
  readonly stderr: Writable & { readonly isTTY?: boolean };
  readonly env: Readonly<Record<string, string | undefined>>;
  exitCode?: number | string | null | undefined;
  on(signal: 'SIGINT' | 'SIGTERM', listener: () => void): unknown;
  off(signal: 'SIGINT' | 'SIGTERM', listener: () => void): unknown;
}

/** Characters that a terminal obeys, or that reorder or break the line around them. */
export const UNPRINTABLE = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

/** Shows those characters as JSON does, so JSON on one line keeps its meaning. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

export function printLines(lines: readonly string[]): void {
  process.stdout.write(lines.map((line) => `${printable(line)}\n`).join(''));
}

/** A command's result: as one JSON object with `--json`, and otherwise as these lines. */
export function printResult({ json }: { readonly json?: boolean }, result: object, lines: readonly string[]): void {
  printLines(json ? [JSON.stringify(result)] : lines);
}

export function table(rows: readonly string[][]): string[] {
  const cells = rows.map((row) => row.map(printable));
  const widths: number[] = [];
  for (const row of cells) row.forEach((cell, column) => (widths[column] = Math.max(widths[column] ?? 0, cell.length)));
  return cells.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join('  ')
      .trimEnd(),
  );
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
}

export function formatBytes(bytes: number): string {
  return bytes < MIB ? `${Math.ceil(bytes / 1024)} KiB` : `${(bytes / MIB).toFixed(1)} MiB`;
}

/** Progress on stderr. A terminal gets one line that changes, and a log gets a line each time. */
export class ProgressLine {
  #isOpen = false;

  constructor(private readonly stderr: Terminal['stderr']) {}

  get medium(): 'terminal' | 'log' {
    return this.stderr.isTTY ? 'terminal' : 'log';
  }

  show(message: string): void {
    this.#isOpen = this.medium === 'terminal';
    this.stderr.write(this.#isOpen ? `\r${message}\x1b[K` : `${message}\n`);
  }

  /** Makes room for other output. */
  clear(): void {
    if (this.#isOpen) this.stderr.write('\r\x1b[K');
    this.#isOpen = false;
  }
}

const EXIT_FAILED = 1;
const EXIT_BAD_INPUT = 2;

/** The codes that mean the command line, or a file that it names, must change before a retry can work. */
const BAD_INPUT_CODES: ReadonlySet<string> = new Set(['invalid_argument', 'not_found', 'out_of_range']);

/** Messages quote users' text, whose line breaks, terminal escapes and private keys must not reach the screen. */
export function oneLine(text: string): string {
  return withoutPrivateKeys(text)
    .replace(/\p{Cc}+/gu, ' ')
    .trim();
}

/** Tells the user why a command failed, and returns the exit code. */
export function reportFailure(thrown: unknown, stderr: NodeJS.WritableStream = process.stderr): number {
  // Commander has printed its own message, or the help or version that was asked for.
  if (thrown instanceof CommanderError) return thrown.exitCode === 0 ? 0 : EXIT_BAD_INPUT;

  const isExpected = thrown instanceof EsperantoError || systemCodeOf(thrown) !== undefined;
  // Anything else is our own bug, and whoever reports it needs the stack.
  const stack = !isExpected && thrown instanceof Error ? thrown.stack : undefined;
  stderr.write(`error: ${stack ?? oneLine(messageOf(thrown))}\n`);
  return thrown instanceof EsperantoError && BAD_INPUT_CODES.has(thrown.code) ? EXIT_BAD_INPUT : EXIT_FAILED;
}

/**
 * A reader that has seen enough, as in `esperanto … | head`, is no failure. The command runs on to its end, so that
 * its exit code still tells the truth and a mediator outlives whatever was reading its log.
 */
export function watchOutput(): void {
  process.stdout.on('error', (error) => {
    if (systemCodeOf(error) !== 'EPIPE') process.exitCode = reportFailure(error);
  });
  // There is nowhere left to report a failure of stderr.
  process.stderr.on('error', () => {});
}
