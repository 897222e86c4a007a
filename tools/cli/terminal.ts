import type { Readable, Writable } from 'node:stream';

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

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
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
