import type { Reporter } from '../diagnostics.js';
import { Cursor, reportInvalid } from './cursor.js';
import { parseTypeDefinition, skipBlock } from './data-types.js';
import { finish, parseHead, type Head } from './head.js';
import { parseInterface, parseValueType } from './interfaces.js';
import type { Token } from './lexer.js';
import { parseDeclaredName, parseScopedName, salvageName, skipped } from './names.js';
import type { DefinitionNode } from './syntax.js';

/** What to write for a word that begins a statement of TypeScript. */
const STATEMENTS = new Map([
  ['type', "'typedef T Name;'"],
  ['namespace', "'module'"],
  ['class', "'struct' for data, or 'interface' for methods"],
  ['function', "a method inside an 'interface'"],
]);

/**
 * The definitions that could be understood. The others have been reported.
 * @param declared The names that earlier files have declared. Those of this one are added.
 */
export function parse(tokens: readonly Token[], declared: Set<string>, reporter: Reporter): DefinitionNode[] {
  const last = tokens.at(-1);
  if (!last) return [];
  reportInvalid(tokens, reporter);
  const cursor = new Cursor(tokens, last, reporter, 'file', declared);
  return cursor.items(() => parseDefinition(cursor), salvageName);
}

function parseDefinition(cursor: Cursor): DefinitionNode[] {
  const head = parseHead(cursor);
  if (cursor.at('export'))
    cursor.report(cursor.next(), 'not-idl', "'export'", 'the declaration alone; all are exported');
  const first = cursor.token;
  if (cursor.accept('module')) return [parseModule(cursor, head)];
  if (cursor.accept('import')) return skipImport(cursor, first);

  const modifier = cursor.acceptOneOf(['local', 'abstract', 'custom']);
  if (modifier !== 'custom' && cursor.accept('interface')) return [parseInterface(cursor, head, modifier)];
  if (modifier !== 'local' && cursor.acceptOneOf(['valuetype', 'eventtype'])) {
    return parseValueType(cursor, head, modifier);
  }
  if (modifier) cursor.failExpecting(modifier === 'custom' ? "'valuetype'" : "'interface'");

  if (cursor.acceptOneOf(['component', 'home', 'porttype', 'connector'])) {
    const name = parseDeclaredName(cursor);
    skipDefinition(cursor);
    cursor.report(name, 'skipped', first.text, 'Serve its interfaces instead');
    return [skipped(name)];
  }
  const remedy = STATEMENTS.get(first.text);
  if (remedy) cursor.fail(first, 'not-idl', `'${first.text}'`, remedy);
  return (
    parseTypeDefinition(cursor, head) ??
    cursor.failExpecting("a definition, such as 'module', 'interface', 'struct', 'enum', 'typedef' or 'const'")
  );
}

function parseModule(cursor: Cursor, head: Head): DefinitionNode {
  const first = cursor.token;
  if (cursor.at('::') || ['<', '::'].includes(cursor.peek(1).text)) {
    parseScopedName(cursor, 'a name');
    if (!cursor.at('<'))
      cursor.fail(cursor.spanFrom(first), 'not-idl', 'scoped module name', 'one module inside another');
    // A template declares nothing by itself, so only an instance of it would be missed.
    const remedy = 'Write the module out for each type';
    if (skipDefinition(cursor)) cursor.report(first, 'skipped', 'template module', remedy);
    else cursor.fail(first, 'unsupported', 'template modules', remedy);
    return skipped(first);
  }
  const name = parseDeclaredName(cursor);
  const body = cursor.block(() => parseDefinition(cursor), salvageName);
  return { kind: 'module', body, ...finish(cursor, head, name) };
}

/** An import names a scope in an interface repository, and there is none to ask. */
function skipImport(cursor: Cursor, keyword: Token): DefinitionNode[] {
  if (cursor.at('{') || cursor.at('*')) cursor.fail(keyword, 'not-idl', "'import … from'", `'#include "file.eidl"'`);
  if (cursor.token.kind === 'string') cursor.next();
  else parseScopedName(cursor, 'a name or a string');
  cursor.report(cursor.spanFrom(keyword), 'skipped', 'import', 'Use #include, or pass the file that it stands for');
  cursor.semicolon();
  return [];
}

/** Moves past the rest of a definition, and tells whether it had a body. */
function skipDefinition(cursor: Cursor): boolean {
  while (cursor.token.kind !== 'end' && !['{', '}', ';'].includes(cursor.token.text)) cursor.next();
  const hasBody = cursor.at('{');
  if (hasBody) skipBlock(cursor);
  cursor.semicolon();
  return hasBody;
}
