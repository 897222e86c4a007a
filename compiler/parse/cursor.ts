import type { Reporter } from '../diagnostics.js';
import type { MessageArguments, MessageCode } from '../messages.js';
import type { Span } from '../source.js';
import { NO_DOC, type Token } from './lexer.js';

export const MAX_NESTING = 64;
const LONGEST_QUOTED_TOKEN = 40;

/** Unwinds to the nearest list, which skips the item. The mistake has been reported by then. */
class Abandoned extends Error {}

/** A position in the tokens, with the means to report a mistake and carry on after it. */
export class Cursor {
  readonly #end: Token;
  #index = 0;
  #depth = 0;
  #lastFaultIndex = -1;
  #quiet = false;

  /**
   * @param last Whatever comes just before the end, where a complaint about the end points.
   * @param declared The names declared so far, in any scope. A word that is among them may be no keyword.
   */
  constructor(
    private readonly tokens: readonly Token[],
    last: Span,
    private readonly reporter: Reporter,
    private readonly extent: 'file' | 'line',
    readonly declared = new Set<string>(),
  ) {
    const place = { source: last.source, start: last.end, end: last.end, startsLine: true, spaced: true };
    this.#end = { kind: 'end', text: '', ...place, docBefore: NO_DOC, docAfter: NO_DOC };
  }

  get token(): Token {
    return this.tokens[this.#index] ?? this.#end;
  }

  peek(distance: number): Token {
    return this.tokens[this.#index + distance] ?? this.#end;
  }

  next(): Token {
    const { token } = this;
    if (token.kind !== 'end') this.#index++;
    return token;
  }

  at(text: string): boolean {
    return this.token.text === text;
  }

  /** Whether this token is `first`, and `second` follows with no space between. */
  atPair(first: string, second: string): boolean {
    return this.at(first) && this.peek(1).text === second && !this.peek(1).spaced;
  }

  accept(text: string): boolean {
    if (!this.at(text)) return false;
    this.#index++;
    return true;
  }

  acceptOneOf<const Word extends string>(words: readonly Word[]): Word | undefined {
    const { text } = this.token;
    for (const word of words) {
      if (word !== text) continue;
      this.#index++;
      return word;
    }
    return undefined;
  }

  expect(text: string, wanted?: string): void {
    if (!this.accept(text)) this.failExpecting(wanted ?? `'${text}'`);
  }

  word(wanted: string): Token {
    if (this.token.kind !== 'word') this.failExpecting(wanted);
    return this.next();
  }

  /** A `;` forgotten after a brace or at the end of a line is taken as read, which saves the next item. */
  semicolon(): void {
    if (this.accept(';')) return;
    const { source, end, text } = this.peek(-1);
    if (text !== '}' && !this.at('}') && !this.token.startsLine) this.failExpecting("';'");
    this.#reportExpected("';'", { source, start: end, end });
  }

  /** From `first` to the last token consumed, unless `#include` or a macro has put that somewhere else. */
  spanFrom({ source, start, end }: Span): Span {
    const last = this.peek(-1);
    return { source, start, end: last.source === source ? Math.max(end, last.end) : end };
  }

  report<Code extends MessageCode>(at: Span, code: Code, ...details: MessageArguments[Code]): void {
    if (!this.#quiet) this.reporter.report(at, code, ...details);
  }

  fail<Code extends MessageCode>(at: Span, code: Code, ...details: MessageArguments[Code]): never {
    this.report(at, code, ...details);
    throw new Abandoned();
  }

  failExpecting(wanted: string): never {
    this.#reportExpected(wanted, this.token);
    throw new Abandoned();
  }

  /** What `parse` returns; or, if it fails, nothing, with the cursor back where it was. */
  attempt<T>(parse: () => T): T | undefined {
    const startIndex = this.#index;
    try {
      return parse();
    } catch (thrown) {
      if (!(thrown instanceof Abandoned)) throw thrown;
      this.#index = startIndex;
      return undefined;
    }
  }

  /** An attempt that reports nothing. */
  attemptQuietly<T>(parse: () => T): T | undefined {
    this.#quiet = true;
    const result = this.attempt(parse);
    this.#quiet = false;
    return result;
  }

  nested<T>(parse: () => T): T {
    if (this.#depth >= MAX_NESTING) this.fail(this.token, 'too-deep', MAX_NESTING);
    this.#depth++;
    try {
      return parse();
    } finally {
      this.#depth--;
    }
  }

  commaSeparated<T>(parse: () => T): T[] {
    const items = [parse()];
    while (this.accept(',')) items.push(parse());
    return items;
  }

  /** The items between a pair of braces. */
  block<T>(parse: () => readonly T[], salvage?: (skipped: readonly Token[]) => readonly T[]): T[] {
    return this.nested(() => {
      this.expect('{');
      const items = this.items(parse, salvage, '}');
      if (!this.accept('}')) this.#reportExpected("'}'", this.token);
      return items;
    });
  }

  /** Items up to `closer` or the end. In place of one that cannot be parsed stands what `salvage` makes of it. */
  items<T>(parse: () => readonly T[], salvage?: (skipped: readonly Token[]) => readonly T[], closer?: string): T[] {
    const items: T[] = [];
    while (this.token.kind !== 'end' && this.token.text !== closer && !this.reporter.full) {
      if (this.accept(';')) continue;
      const parsed = this.attempt(parse);
      const skipped = parsed ? [] : this.skipItem();
      for (const item of parsed ?? salvage?.(skipped) ?? []) items.push(item);
    }
    return items;
  }

  /** Moves past an item, and returns those of its tokens that are outside braces. */
  skipItem(): Token[] {
    const outside: Token[] = [];
    let openBraces = 0;
    do {
      const token = this.next();
      if (openBraces === 0) outside.push(token);
      if (token.text === '{') openBraces++;
      else if (token.text === ';' && openBraces === 0) break;
      // An item whose `;` is missing too must not take the next one with it.
      else if (token.text === '}' && openBraces > 0 && --openBraces === 0 && this.#atNewItem()) break;
    } while (this.token.kind !== 'end' && !(openBraces === 0 && this.at('}')));
    return outside;
  }

  #atNewItem(): boolean {
    return this.token.startsLine && (this.at('@') || (this.token.kind === 'word' && this.peek(1).kind === 'word'));
  }

  #reportExpected(wanted: string, at: Span): void {
    if (this.#quiet) return;
    const { kind, text } = this.token;
    // A second complaint about one token, or one about an invalid token, is only an echo of the first.
    const echo = this.#lastFaultIndex === this.#index || kind === 'invalid' || this.peek(-1).kind === 'invalid';
    this.#lastFaultIndex = this.#index;
    const found = kind === 'end' ? `the end of the ${this.extent}` : `'${text.slice(0, LONGEST_QUOTED_TOKEN)}'`;
    if (!echo) this.reporter.report(at, 'expected', wanted, found);
  }
}

/** Reports the tokens that the lexer could make nothing of. A cursor keeps quiet about them. */
export function reportInvalid(tokens: readonly Token[], reporter: Reporter): void {
  for (const token of tokens) {
    if (token.kind !== 'invalid') continue;
    const quote = /^L?(["'])/.exec(token.text)?.[1];
    if (quote) reporter.report(token, 'unterminated-literal', quote);
    else if (token.text.startsWith('/*')) reporter.report({ ...token, end: token.start + 2 }, 'unterminated-comment');
    else reporter.report(token, 'invalid-character', describeCharacter(token.text));
  }
}

function describeCharacter(text: string): string {
  const point = text.codePointAt(0) ?? 0;
  return `'${String.fromCodePoint(point)}' (U+${point.toString(16).toUpperCase().padStart(4, '0')})`;
}
