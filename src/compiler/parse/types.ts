import type { Primitive } from '../model.js';
import type { Cursor } from './cursor.js';
import type { ScopedNameNode, TypeNode } from './syntax.js';

/** Longer spellings come before those they begin with. */
const PRIMITIVES: readonly (readonly [words: readonly string[], primitive: Primitive])[] = [
  [['unsigned', 'long', 'long'], 'unsignedLongLong'],
  [['unsigned', 'long'], 'unsignedLong'],
  [['unsigned', 'int'], 'unsignedLong'],
  [['unsigned', 'short'], 'unsignedShort'],
  [['long', 'long'], 'longLong'],
  [['long'], 'long'],
  [['int'], 'long'],
  [['short'], 'short'],
  [['boolean'], 'boolean'],
  [['octet'], 'octet'],
  [['char'], 'char'],
  [['float'], 'float'],
  [['double'], 'double'],
  [['string'], 'string'],
];

const TEMPLATE_TYPES = new Map([
  ['map', 'maps'],
  ['fixed', 'fixed-point numbers'],
  ['wstring', 'wide strings'],
]);
const CONSTRUCTED_TYPES = new Set(['struct', 'enum', 'union']);

/** Words that mean something where a type is expected, and so cannot name one. */
export const KEYWORDS: ReadonlySet<string> = new Set([
  ...PRIMITIVES.flatMap(([words]) => words),
  ...CONSTRUCTED_TYPES,
  ...['sequence', 'void', 'module', 'interface', 'exception', 'typedef'],
]);

export function parseType(cursor: Cursor): TypeNode {
  const first = cursor.token;
  if (cursor.accept('sequence')) {
    cursor.expect('<');
    const element = cursor.nested(() => parseType(cursor));
    if (cursor.at(',')) cursor.unsupported('bounded sequences', 'Remove the bound');
    cursor.expect('>');
    return { kind: 'sequence', element, span: cursor.spanFrom(first) };
  }

  if (cursor.at('long') && cursor.peek(1).text === 'double') cursor.unsupported("'long double'", "Use 'double'");
  for (const [words, primitive] of PRIMITIVES) {
    if (!words.every((word, distance) => cursor.peek(distance).text === word)) continue;
    for (const word of words) cursor.expect(word);
    if (primitive === 'string' && cursor.at('<')) cursor.unsupported('bounded strings', 'Remove the bound');
    return { kind: 'primitive', primitive, span: cursor.spanFrom(first) };
  }
  if (cursor.accept('unsigned')) cursor.failExpecting("'short' or 'long' after 'unsigned'");

  const template = TEMPLATE_TYPES.get(first.text);
  if (template && cursor.peek(1).text === '<') cursor.unsupported(template);
  if (CONSTRUCTED_TYPES.has(first.text)) {
    cursor.unsupported('types declared in place', 'Declare the type on its own and use its name here');
  }
  if (KEYWORDS.has(first.text)) cursor.failExpecting('a type');
  return parseScopedName(cursor, 'a type');
}

export function parseScopedName(cursor: Cursor, wanted: string): ScopedNameNode {
  const first = cursor.token;
  const absolute = cursor.accept('::');
  const parts = [cursor.word(wanted).text];
  while (cursor.accept('::')) parts.push(cursor.word("a name after '::'").text);
  if (cursor.at('.')) cursor.failExpecting("'::' between the parts of a name");
  return { kind: 'name', absolute, parts, span: cursor.spanFrom(first) };
}
