import type { Cursor } from './cursor.js';
import type { Token } from './lexer.js';
import type { LiteralNode } from './syntax.js';

const MAX_NUMBER_CHARACTERS = 1_000;

// C's suffixes are not IDL, but files that share constants with C have them.
const INTEGER = /^(0x[\da-f]+|0b[01]+|\d+)(?:ul{0,2}|l{1,2}u?)?$/i;
const FLOAT = /^((?:\d+\.\d*|\.\d+|\d+(?=e))(?:e[+-]?\d+)?)[fl]?$/i;
const FIXED = /^(\d*)(?:\.(\d*))?d$/i;

const ESCAPE = /\\(?:([0-7]{1,3})|x([\da-fA-F]{1,2})|u([\da-fA-F]{1,4})|([^]))/gu;
const ESCAPED_CHARACTERS = new Map(Object.entries({ n: '\n', t: '\t', v: '\v', b: '\b', r: '\r', f: '\f', a: '\x07' }));

/** The literal that starts here, if one does. */
export function parseLiteral(cursor: Cursor): LiteralNode | undefined {
  const first = cursor.token;
  const wide = first.text.startsWith('L');
  switch (first.kind) {
    case 'number':
      return readNumber(cursor, cursor.next());
    case 'char': {
      const value = unquote(cursor, cursor.next());
      if (/^[^]$/u.test(value)) return { kind: 'char', value, wide, span: first };
      return cursor.fail(first, 'invalid-literal', 'single quotes hold one character; a string takes double quotes');
    }
    case 'string': {
      let value = '';
      while (cursor.token.kind === 'string') value += unquote(cursor, cursor.next());
      return { kind: 'string', value, wide, span: cursor.spanFrom(first) };
    }
    default:
      if (!cursor.accept('TRUE') && !cursor.accept('FALSE')) return undefined;
      return { kind: 'boolean', value: first.text === 'TRUE', span: first };
  }
}

function readNumber(cursor: Cursor, span: Token): LiteralNode {
  const refuse = (reason: string): never => cursor.fail(span, 'invalid-literal', reason);
  if (span.text.length > MAX_NUMBER_CHARACTERS) refuse(`it is longer than ${MAX_NUMBER_CHARACTERS} characters`);

  const integer = INTEGER.exec(span.text)?.[1];
  if (integer) {
    const octal = /^0\d/.test(integer);
    if (octal && /[89]/.test(integer)) refuse('a leading 0 makes it octal, which has no 8 or 9; remove the 0');
    return { kind: 'integer', value: BigInt(octal ? `0o${integer}` : integer), span };
  }
  const float = FLOAT.exec(span.text)?.[1];
  if (float) {
    const value = Number(float);
    return Number.isFinite(value) ? { kind: 'float', value, span } : refuse('it is too large for a double');
  }
  const [, whole, fraction] = FIXED.exec(span.text) ?? refuse('write a number as 12, 0x1F, 1.5, 1e-3 or 1.50d');
  return { kind: 'fixed', value: (whole || '0') + (fraction ? `.${fraction}` : ''), span };
}

function unquote(cursor: Cursor, token: Token): string {
  const body = token.text.slice(token.text.startsWith('L') ? 2 : 1, -1);
  return body.replace(ESCAPE, (escape, octal?: string, byte?: string, unit?: string, other: string = '') => {
    if (octal) return String.fromCharCode(parseInt(octal, 8));
    const hexadecimal = byte ?? unit;
    if (hexadecimal) return String.fromCharCode(parseInt(hexadecimal, 16));
    const character = ESCAPED_CHARACTERS.get(other);
    if (!character && !`\\?'"`.includes(other)) cursor.report(token, 'unknown-escape', escape);
    return character ?? other;
  });
}
