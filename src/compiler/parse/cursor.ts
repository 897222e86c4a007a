import type { Reporter } from '../diagnostics.js';
import type { MessageArguments, MessageCode } from '../messages.js';
import type { Doc } from '../model.js';
import type { Source, Span } from '../source.js';
import type { Token } from './lexer.js';

const MAX_NESTING = 64;
const LONGEST_QUOTED_TOKEN = 40;

/** Unwinds to the nearest list, which skips the item. The mistake has been reported by then. */
class Abandoned extends Error {}

/** A position in the tokens, with the means to report a mistake and carry on after it. */
export class Cursor {
  readonly #end: Token;
  #index = 0;
  #depth = 0;
  #lastFaultIndex = -1;

  constructor(
    source: Source,
    private readonly tokens: readonly Token[],
    private readonly reporter: Reporter,
  ) {
    const end = tokens.at(-1)?.end ?? 0;
    this.#end = { kind: 'end', text: '', source, start: end, end, docBefore: [], docAfter: [] };
  }

  get token(): Token {
    return this.peek(0);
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

  accept(text: string): boolean {
    if (!this.at(text)) return false;
    this.#index++;
    return true;
  }

  expect(text: string, wanted = `'${text}'`): void {
    if (!this.accept(text)) this.failExpecting(wanted);
  }

  word(wanted: string): Token {
    if (this.token.kind !== 'word') this.failExpecting(wanted);
    if (this.token.text.startsWith('_')) this.unsupported('escaped identifiers', "Remove the leading '_'");
    return this.next();
  }

  /** A `;` forgotten after a brace or at the end of a line is taken as read, which saves the next item. */
  semicolon(): void {
    if (this.accept(';')) return;
    const { source, end, text } = this.peek(-1);
    const ended = text === '}' || this.at('}') || source.text.slice(end, this.token.start).includes('\n');
    if (!ended) this.failExpecting("';'");
    this.#reportExpected("';'", { source, start: end, end });
  }

  /** From `first` to the last token consumed. */
  spanFrom(first: Span): Span {
    const last = this.peek(-1);
    return { source: first.source, start: first.start, end: last.source === first.source ? last.end : first.end };
  }

  /** The doc comments around an item that began at `first` and has just been consumed, but for a following comma. */
  docFrom(first: Token): Doc {
    const lines = [...first.docBefore, ...this.peek(-1).docAfter, ...(this.at(',') ? this.token.docAfter : [])];
    return lines.slice(lines.findIndex(Boolean), lines.findLastIndex(Boolean) + 1);
  }

  fail<Code extends MessageCode>(at: Span, code: Code, ...details: MessageArguments[Code]): never {
    this.reporter.report(at, code, ...details);
    throw new Abandoned();
  }

  failExpecting(wanted: string): never {
    if (this.at('@')) this.unsupported('annotations');
    this.#reportExpected(wanted, this.token);
    throw new Abandoned();
  }

  unsupported(feature: string, remedy?: string): never {
    this.fail(this.token, 'unsupported', feature, remedy);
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
  block<T>(parse: () => readonly T[]): T[] {
    return this.nested(() => {
      this.expect('{');
      const items = this.items(parse, '}');
      if (!this.accept('}')) this.#reportExpected("'}'", this.token);
      return items;
    });
  }

  /** Items up to `closer` or the end. One that cannot be parsed is left out. */
  items<T>(parse: () => readonly T[], closer?: string): T[] {
    const items: T[] = [];
    while (this.token.kind !== 'end' && this.token.text !== closer && !this.reporter.full) {
      if (this.accept(';')) continue;
      const startIndex = this.#index;
      try {
        for (const item of parse()) items.push(item);
      } catch (thrown) {
        if (!(thrown instanceof Abandoned)) throw thrown;
        this.#skipItem(startIndex);
      }
    }
    return items;
  }

  /** Starts over from the item's first token, so that the braces it had already opened are counted. */
  #skipItem(startIndex: number): void {
    this.#index = startIndex;
    let openBraces = 0;
    do {
      const { text } = this.next();
      if (text === '{') openBraces++;
      else if (text === '}' && openBraces > 0) openBraces--;
      else if (text === ';' && openBraces === 0) return;
    } while (this.token.kind !== 'end' && !(openBraces === 0 && this.at('}')));
  }

  #reportExpected(wanted: string, at: Span): void {
    const { kind, text } = this.token;
    // A second complaint about one token, or one about what the lexer refused, is only an echo of the first.
    const echo = this.#lastFaultIndex === this.#index || kind === 'invalid' || this.peek(-1).kind === 'invalid';
    this.#lastFaultIndex = this.#index;
    const found = kind === 'end' ? 'the end of the file' : `'${text.slice(0, LONGEST_QUOTED_TOKEN)}'`;
    if (!echo) this.reporter.report(at, 'expected', wanted, found);
  }
}
