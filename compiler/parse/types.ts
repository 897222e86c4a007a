import type { Span } from '../source.js';
import { MAX_NESTING, type Cursor } from './cursor.js';
import { parseBound, parseExpression } from './expressions.js';
import { extendHead, named, parseHead, type Head } from './head.js';
import type { Token } from './lexer.js';
import { KEYWORDS, parseScopedName } from './names.js';
import { BUILT_IN_WORDS, type BuiltInWord, type ExpressionNode, type FieldNode } from './syntax.js';
import type { PrimitiveWord, TypeNode } from './syntax.js';

const BUILT_IN = new Map<string, BuiltInWord>([
  ...BUILT_IN_WORDS.map((word) => [word, word] as const),
  ['int', 'int32'],
]);

/** What to write for a generic type of TypeScript. */
const GENERICS = new Map([
  ['Array', "'sequence<T>'"],
  ['ReadonlyArray', "'sequence<T>'"],
  ['Set', "'sequence<T>'"],
  ['Map', "'map<K, V>'"],
  ['Record', "'map<K, V>'"],
  ['Promise', 'the type of the result alone; every stub returns a promise'],
]);

export function parseType(cursor: Cursor): TypeNode {
  const first = cursor.token;
  const type = parseBareType(cursor);
  if (!cursor.at('[')) return type;
  const shown = shownOr('T', type.span);
  if (cursor.peek(1).text !== ']') return parseMisplacedDimensions(cursor, type, shown);
  while (cursor.accept('[')) cursor.expect(']');
  const span = cursor.spanFrom(first);
  cursor.report(span, 'not-idl', `'${shown}[]'`, `'sequence<${shown}>'`);
  return { kind: 'sequence', element: type, span };
}

/** `long[3] a`, as in Java and in the messages of ROS. */
function parseMisplacedDimensions(cursor: Cursor, element: TypeNode, shown: string): TypeNode {
  const opening = cursor.token;
  const type = parseDimensions(cursor, opening, element);
  const span = cursor.spanFrom(opening);
  const lengths = shownOr('[N]', span);
  const isDeclarator = cursor.token.kind === 'word' && cursor.peek(1).text !== '(';
  const remedy = isDeclarator
    ? `the length after the name: '${shown} ${shownOr('name', cursor.token)}${lengths}'`
    : `'typedef ${shown} Name${lengths};' first, and use that name`;
  cursor.report(span, 'not-idl', `'${shown}${lengths}'`, remedy);
  return type;
}

/** The text of `span`, if it is short and plain enough to quote. */
function shownOr(standIn: string, { source, start, end }: Span): string {
  const text = source.text.slice(start, end);
  return /^[\w: [\]]{1,40}$/.test(text) ? text : standIn;
}

function parseBareType(cursor: Cursor): TypeNode {
  const first = cursor.token;
  const primitive = parsePrimitive(cursor);
  if (primitive) return { kind: 'primitive', primitive, span: cursor.spanFrom(first) };
  if (cursor.at('sequence') || cursor.peek(1).text === '<') return parseTemplate(cursor);
  if (cursor.accept('string')) return { kind: 'string', wide: false, span: first };

  // As in C, `struct Point at;` is `Point at;`.
  const tagged = cursor.peek(1).kind === 'word' && cursor.acceptOneOf(['struct', 'union', 'enum']);
  if (tagged && ['{', 'switch'].includes(cursor.peek(1).text)) {
    cursor.fail(first, 'expected', 'the name of a type that is declared on its own', `'${tagged}'`);
  }
  if (KEYWORDS.has(cursor.token.text)) cursor.failExpecting('a type');
  const name = parseScopedName(cursor, 'a type');
  const builtIn = cursor.peek(-1) === first ? BUILT_IN.get(first.text) : undefined;
  return builtIn ? { ...name, builtIn } : name;
}

function parsePrimitive(cursor: Cursor): PrimitiveWord | undefined {
  if (cursor.accept('unsigned')) {
    if (cursor.accept('short')) return 'unsignedShort';
    if (cursor.accept('int')) return 'unsignedLong';
    cursor.expect('long', "'short' or 'long' after 'unsigned'");
    return cursor.accept('long') ? 'unsignedLongLong' : 'unsignedLong';
  }
  if (cursor.accept('long'))
    return cursor.accept('long') ? 'longLong' : cursor.accept('double') ? 'longDouble' : 'long';
  // OMG IDL leaves `int` free as a name.
  if (!cursor.declared.has('int') && cursor.accept('int')) return 'long';
  return cursor.acceptOneOf(['double', 'boolean', 'octet', 'short', 'float', 'char']);
}

function parseTemplate(cursor: Cursor): TypeNode {
  const first = cursor.token;
  const word = cursor.acceptOneOf(['sequence', 'string', 'wstring', 'map', 'fixed']);
  if (!word) {
    const remedy = GENERICS.get(first.text);
    if (remedy) cursor.fail(first, 'not-idl', `'${first.text}<…>'`, remedy);
    cursor.failExpecting("'sequence', 'map', 'string', 'wstring' or 'fixed' before '<'");
  }
  cursor.expect('<');
  const close = (): TypeNode['span'] => {
    cursor.expect('>');
    return cursor.spanFrom(first);
  };
  const optionalBound = (): { bound?: ExpressionNode } => (cursor.accept(',') ? { bound: parseBound(cursor) } : {});
  switch (word) {
    case 'string':
    case 'wstring':
      return { kind: 'string', wide: word === 'wstring', bound: parseBound(cursor), span: close() };
    case 'sequence':
      return { kind: word, element: parseElement(cursor), ...optionalBound(), span: close() };
    case 'map': {
      const key = parseElement(cursor);
      cursor.expect(',');
      return { kind: word, key, value: parseElement(cursor), ...optionalBound(), span: close() };
    }
    case 'fixed': {
      const digits = parseBound(cursor);
      cursor.expect(',');
      return { kind: word, digits, scale: parseBound(cursor), span: close() };
    }
  }
}

function parseElement(cursor: Cursor): TypeNode {
  return cursor.nested(() => {
    const head = parseHead(cursor);
    const type = parseType(cursor);
    extendHead(cursor, head);
    return annotated(type, head);
  });
}

export function annotated(element: TypeNode, { annotations }: Head): TypeNode {
  return annotations.length === 0 ? element : { kind: 'annotated', annotations, element, span: element.span };
}

/** The names that share a type, and the closing `;`: `x, y[3];`. */
export function parseDeclarators(cursor: Cursor, head: Head, type: TypeNode, parseName: () => Token): FieldNode[] {
  const declarators = cursor.commaSeparated(() => {
    // In `long x, @max(9) y;` the annotation is not x's.
    const own = cursor.at('@') ? { doc: [...head.doc], annotations: [...head.annotations] } : head;
    extendHead(cursor, own);
    const name = parseName();
    return { own, name, type: parseDimensions(cursor, name, type) };
  });
  if (cursor.at('=')) cursor.fail(cursor.token, 'not-idl', "'=' here", "'@default(value)' before the type");
  cursor.semicolon();
  return declarators.map(({ own, name, type }) => ({ type, ...named(cursor, own, name) }));
}

/** `type`, or an array of it if `[…]` follows the name. */
export function parseDimensions(cursor: Cursor, name: Token, type: TypeNode): TypeNode {
  const innermost = cursor.at('@') && !cursor.token.startsLine ? annotated(type, parseHead(cursor)) : type;
  const lengths: ExpressionNode[] = [];
  while (cursor.at('[')) {
    const opening = cursor.next();
    if (lengths.length >= MAX_NESTING) cursor.fail(opening, 'too-deep', MAX_NESTING);
    if (cursor.accept(']')) {
      cursor.fail(cursor.spanFrom(opening), 'not-idl', 'array without a length', "'sequence<T>', or a length");
    }
    lengths.push(parseExpression(cursor));
    cursor.expect(']');
  }
  return lengths.reduceRight<TypeNode>(
    (element, length) => ({ kind: 'array', element, length, span: cursor.spanFrom(name) }),
    innermost,
  );
}

/** Refuses `name: type` and `name?: type` where a field or a parameter starts. */
export function refuseTypeAfterName(cursor: Cursor, prefix = ''): void {
  const { token } = cursor;
  const after = cursor.peek(1).text;
  if (token.kind !== 'word' || (after !== ':' && after !== '?')) return;
  const remedy = `the type first: '${after === '?' ? '@optional ' : ''}${prefix}string ${token.text}'`;
  cursor.fail(token, 'not-idl', after === '?' ? "'name?: type'" : "'name: type'", remedy);
}

/** `optional long a`, as in Protocol Buffers. The word is free as the name of a type. */
export function skipBareOptional(cursor: Cursor): void {
  if (!cursor.at('optional') || cursor.declared.has('optional') || cursor.peek(1).kind !== 'word') return;
  cursor.report(cursor.next(), 'not-idl', "keyword 'optional'", "'@optional'");
}
