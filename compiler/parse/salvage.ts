import { NO_DOC, type Token } from './lexer.js';
import { KEYWORDS, nameOf } from './names.js';
import type { SkippedNode } from './syntax.js';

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
