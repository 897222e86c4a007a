import type { Reporter } from '../diagnostics.js';
import type { Token } from '../parse/lexer.js';

interface Group {
  readonly opening: Token;
  /** `done` once a branch has been taken, and throughout a group that lies in skipped text. */
  state: 'taking' | 'seeking' | 'done';
  hasElse: boolean;
}

/** The `#if` groups that are open in one file. */
export class Conditionals {
  readonly #open: Group[] = [];

  constructor(private readonly reporter: Reporter) {}

  /** Whether the text here counts. */
  get active(): boolean {
    return (this.#open.at(-1)?.state ?? 'taking') === 'taking';
  }

  /** Returns false if the directive is not a conditional one. `holds` is asked only if its answer matters. */
  handle(directive: Token, holds: () => boolean): boolean {
    const { text } = directive;
    if (/^if(?:n?def)?$/.test(text)) {
      const state = !this.active ? 'done' : holds() ? 'taking' : 'seeking';
      this.#open.push({ opening: directive, state, hasElse: false });
      return true;
    }
    if (!/^(?:elif(?:n?def)?|else|endif)$/.test(text)) return false;

    const group = this.#open.at(-1);
    if (!group) {
      this.reporter.report(directive, 'unmatched-conditional', text, 'has no #if before it in this file');
    } else if (text === 'endif') {
      this.#open.pop();
    } else {
      if (group.hasElse) this.reporter.report(directive, 'unmatched-conditional', text, 'comes after the #else');
      group.hasElse ||= text === 'else';
      group.state = group.state !== 'seeking' ? 'done' : text === 'else' || holds() ? 'taking' : 'seeking';
    }
    return true;
  }

  endOfFile(): void {
    for (const { opening } of this.#open) {
      this.reporter.report(opening, 'unmatched-conditional', opening.text, 'is never closed. Add #endif');
    }
  }
}
