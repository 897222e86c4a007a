import { quote } from '../../base/errors.js';
import { Mistake } from './syntax.js';

export const NAME_START = String.raw`\p{L}_`;
export const NAME_PART = String.raw`\p{L}\p{M}\p{N}_.:\-`;

const NAME = new RegExp(String.raw`(?:[${NAME_START}]|\\.)(?:[${NAME_PART}]|\\.)*`, 'suy');
/** Takes in whatever is stuck to a number, so that `12px` is one bad number rather than two good tokens. */
const NUMBER = /0[xX][\p{L}\p{N}_.]*|(?:[eE][+-]|[\p{L}\p{N}_.])+/uy;
const OPERATOR = /\|\|?|\^\^?|&&?|[=!]==|=~|[=!<>]=|<[<>]?|>{1,3}|[-+*/%~!=(),]/y;
const SPACE = /\s/;
const STRING_ESCAPE = /\\(u[0-9a-fA-F]{4}|.)/gs;
const ESCAPED: Readonly<Record<string, string>> = { n: '\n', t: '\t', r: '\r', '\\': '\\', '"': '"', "'": "'" };
const BACKSLASH = 0x5c;

const MISTAKEN_OPERATORS: ReadonlyMap<string, string> = new Map([
  ['=', '=='],
  ['===', '=='],
  ['!==', '!='],
  ['<>', '!='],
  ['=~', 'regex(name, "pattern")'],
]);

export type TokenKind = 'name' | 'boolean' | 'number' | 'string' | 'operator' | 'end';

function isDigit(code: number): boolean {
  return code >= 0x30 && code <= 0x39;
}

function unescapeString(whole: string, escape: string): string {
  return escape.length > 1 ? String.fromCharCode(parseInt(escape.slice(1), 16)) : (ESCAPED[escape] ?? whole);
}

/** Stands on one token at a time and makes no object for it, because a mediator parses filters by the million. */
export class Lexer {
  kind: TokenKind = 'end';
  /** The token as written, except that a name or string has its escapes resolved and a string its quotes removed. */
  value = '';
  offset = 0;
  #end = 0;

  constructor(private readonly text: string) {
    this.advance();
  }

  isAt(operator: string): boolean {
    return this.kind === 'operator' && this.value === operator;
  }

  /** Steps over the operator, if it is next. */
  take(operator: string): boolean {
    const found = this.isAt(operator);
    if (found) this.advance();
    return found;
  }

  /** The token, for an error message. */
  describe(): string {
    if (this.kind === 'end') return 'the end of the filter';
    return this.kind === 'string' ? `the string ${quote(this.value)}` : quote(this.value);
  }

  advance(): void {
    const { text } = this;
    let offset = this.#end;
    while (offset < text.length && this.#isSpace(offset)) offset++;
    this.offset = offset;
    if (offset === text.length) return this.#found('end', offset);
    const code = text.charCodeAt(offset);
    if (code === 0x22 || code === 0x27) return this.#readString(code);
    if (isDigit(code) || (code === 0x2e && isDigit(text.charCodeAt(offset + 1)))) this.#read('number', NUMBER);
    else if (code < 0x41 || code === 0x5e || (code > 0x7a && code < 0x7f)) this.#readOperator();
    else this.#readName();
  }

  #isSpace(offset: number): boolean {
    const code = this.text.charCodeAt(offset);
    return code === 0x20 || ((code < 0x20 || code > 0x7e) && SPACE.test(this.text.charAt(offset)));
  }

  #found(kind: TokenKind, end: number): void {
    this.kind = kind;
    this.value = this.text.slice(this.offset, end);
    this.#end = end;
  }

  #read(kind: TokenKind, shape: RegExp): void {
    shape.lastIndex = this.offset;
    if (!shape.test(this.text)) throw this.#strayCharacter();
    this.#found(kind, shape.lastIndex);
  }

  #readOperator(): void {
    this.#read('operator', OPERATOR);
    const meant = MISTAKEN_OPERATORS.get(this.value);
    if (meant !== undefined) throw new Mistake(this.offset, `${this.value} is not an operator. Use ${meant}.`);
  }

  #readName(): void {
    this.#read('name', NAME);
    if (this.value === 'true' || this.value === 'false') this.kind = 'boolean';
    else if (this.value.includes('\\')) this.value = this.value.replace(/\\(.)/gsu, '$1');
  }

  #readString(quoteCode: number): void {
    const { text, offset } = this;
    let escaped = false;
    for (let end = offset + 1; end < text.length; end++) {
      const code = text.charCodeAt(end);
      if (code === BACKSLASH) {
        escaped = true;
        end++;
      } else if (code === quoteCode) {
        const body = text.slice(offset + 1, end);
        this.kind = 'string';
        this.value = escaped ? body.replace(STRING_ESCAPE, unescapeString) : body;
        this.#end = end + 1;
        return;
      }
    }
    throw new Mistake(offset, `this string never ends. Close it with ${text.charAt(offset)}.`);
  }

  #strayCharacter(): Mistake {
    const character = String.fromCodePoint(this.text.codePointAt(this.offset) ?? 0);
    const hint = /[“”‘’`]/.test(character)
      ? 'Put a string between straight quotes.'
      : 'Put it in a quoted string, or after a backslash if it is part of a name.';
    return new Mistake(this.offset, `${quote(character)} has no meaning here. ${hint}`);
  }
}
