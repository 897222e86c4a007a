import type { Cursor } from './cursor.js';
import { NO_DOC, type Token } from './lexer.js';
import type { ScopedNameNode, SkippedNode } from './syntax.js';

/** Words that mean something wherever a type is expected, and so can name one only when escaped. */
export const KEYWORDS: ReadonlySet<string> = new Set([
  ...['boolean', 'octet', 'char', 'short', 'long', 'unsigned', 'float', 'double', 'string', 'sequence', 'void'],
  ...['module', 'interface', 'struct', 'union', 'enum', 'exception', 'typedef'],
]);

/** The name that a word spells: `_long` is the name `long`. */
export function nameOf({ text }: Token): string {
  return text.startsWith('_') ? text.slice(1) : text;
}

/** The name of a field, method, parameter or enum member. Even a keyword will do, as no type can stand there. */
export function parseName(cursor: Cursor, wanted: string): Token {
  const name = cursor.word(wanted);
  if (name.text.startsWith('_') && !/^_[A-Za-z]/.test(name.text)) {
    cursor.fail(name, 'reserved-name', name.text, "a name starts with a letter, or with one '_' and a letter");
  }
  return name;
}

/** The name of something that other declarations can refer to. */
export function parseDeclaredName(cursor: Cursor): Token {
  const name = parseName(cursor, 'a name');
  if (KEYWORDS.has(name.text)) {
    cursor.fail(name, 'reserved-name', name.text, `it is a keyword unless it is written '_${name.text}'`);
  }
  cursor.declared.add(name.text);
  return name;
}

export function parseScopedName(cursor: Cursor, wanted: string): ScopedNameNode {
  const first = cursor.token;
  const absolute = cursor.accept('::');
  const parts = [nameOf(parseName(cursor, wanted))];
  while (cursor.accept('::')) parts.push(nameOf(parseName(cursor, "a name after '::'")));
  if (cursor.at('.')) cursor.failExpecting("'::' between the parts of a name");
  return { kind: 'name', absolute, parts, span: cursor.spanFrom(first) };
}

/** Whether the word here begins a method as its return type, as `notify` does in `notify latest();`, if it names one. */
export function startsReturnType(cursor: Cursor): boolean {
  const { text } = cursor.token;
  if (!cursor.declared.has(text)) return false;
  return cursor.atPair(text, '::') || (cursor.peek(1).kind === 'word' && cursor.peek(2).text === '(');
}

const NAME_FOLLOWS = new Set([
  ...['struct', 'union', 'enum', 'exception', 'bitmask', 'bitset'],
  ...['module', 'interface', 'valuetype', 'eventtype'],
]);

/** The name that a broken definition was probably meant to declare, so that one mistake gives one error. */
export function salvageName(tokens: readonly Token[]): SkippedNode[] {
  const name = likelyName(tokens);
  if (name?.kind !== 'word' || !/^_?[A-Za-z]/.test(name.text) || KEYWORDS.has(name.text)) return [];
  return [skipped(name)];
}

export function skipped(name: Token): SkippedNode {
  const escaped = name.text.startsWith('_');
  return { kind: 'skipped', name: nameOf(name), escaped, span: name, doc: NO_DOC, annotations: [] };
}

function likelyName(tokens: readonly Token[]): Token | undefined {
  const index = tokens.findIndex(({ text }) => NAME_FOLLOWS.has(text) || text === 'typedef' || text === 'const');
  const keyword = tokens[index]?.text;
  if (!keyword) return undefined;
  if (NAME_FOLLOWS.has(keyword)) return tokens[index + 1];
  const end = tokens.findIndex(({ text }, at) => at > index && (keyword === 'const' ? text === '=' : text === '['));
  return tokens.slice(index + 1, end < 0 ? undefined : end).findLast(({ kind }) => kind === 'word');
}
