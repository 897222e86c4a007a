import type { Reporter } from '../diagnostics.js';
import type { Direction, MethodKind, Named } from '../model.js';
import type { Source } from '../source.js';
import { Cursor } from './cursor.js';
import { tokenize, type Token } from './lexer.js';
import type { DefinitionNode, FieldNode, MethodNode, ParameterNode, TypeDefinitionNode } from './syntax.js';
import { KEYWORDS, parseScopedName, parseType } from './types.js';

const METHOD_KINDS: readonly MethodKind[] = ['reqres', 'oneway', 'notify', 'solres'];
const DIRECTIONS: readonly Direction[] = ['in', 'out', 'inout'];

/** OMG IDL that is recognised by its first word, only to be refused by name. */
const UNSUPPORTED_DEFINITIONS = new Map([
  ['const', 'constants'],
  ['union', 'unions'],
  ['bitmask', 'bitmasks'],
  ['bitset', 'bitsets'],
  ['native', 'native types'],
  ['attribute', 'attributes'],
  ['readonly', 'attributes'],
  ['local', 'local interfaces'],
  ['abstract', 'abstract interfaces and value types'],
  ['valuetype', 'value types'],
  ['custom', 'value types'],
  ['eventtype', 'event types'],
  ['component', 'components'],
  ['home', 'components'],
  ['import', 'imports'],
  ['typeid', 'repository ids'],
  ['typeprefix', 'repository ids'],
]);

/** The definitions that could be understood. The others have been reported. */
export function parse(source: Source, reporter: Reporter): DefinitionNode[] {
  const cursor = new Cursor(source, tokenize(source, reporter), reporter);
  return cursor.items(() => parseDefinition(cursor));
}

function parseDefinition(cursor: Cursor): DefinitionNode[] {
  const first = cursor.token;
  if (cursor.accept('module')) {
    const name = parseDeclaredName(cursor);
    const body = cursor.block(() => parseDefinition(cursor));
    return [{ kind: 'module', body, ...finish(cursor, first, name) }];
  }
  if (cursor.accept('interface')) {
    const name = parseHeader(cursor);
    const body = cursor.block<MethodNode | TypeDefinitionNode>(
      () => parseTypeDefinition(cursor) ?? [parseMethod(cursor)],
    );
    return [{ kind: 'interface', body, ...finish(cursor, first, name) }];
  }
  return (
    parseTypeDefinition(cursor) ??
    cursor.failExpecting("'module', 'interface', 'struct', 'enum', 'typedef' or 'exception'")
  );
}

/** What may be declared both in a module and in an interface; nothing if no such thing starts here. */
function parseTypeDefinition(cursor: Cursor): TypeDefinitionNode[] | undefined {
  const first = cursor.token;
  const kind = acceptOneOf(cursor, ['struct', 'exception', 'enum', 'typedef']);
  switch (kind) {
    case 'struct':
    case 'exception': {
      const name = parseHeader(cursor);
      const fields = cursor.block(() => parseDeclarators(cursor, cursor.token, () => cursor.word('a field name')));
      return [{ kind, fields, ...finish(cursor, first, name) }];
    }
    case 'enum': {
      const name = parseDeclaredName(cursor);
      const members = parseEnumMembers(cursor);
      return [{ kind, members, ...finish(cursor, first, name) }];
    }
    case 'typedef':
      return parseDeclarators(cursor, first, () => parseDeclaredName(cursor)).map((alias) => ({ kind, ...alias }));
    case undefined: {
      const feature = UNSUPPORTED_DEFINITIONS.get(first.text);
      // These words are free as names: `home::Door open()` and `home find()` are methods.
      const namesType = cursor.peek(1).text === '::' || cursor.peek(2).text === '(';
      return feature && !namesType ? cursor.unsupported(feature) : undefined;
    }
  }
}

function parseEnumMembers(cursor: Cursor): Named[] {
  const members: Named[] = [];
  cursor.expect('{');
  do {
    const name = cursor.word('an enum member');
    members.push({ name: name.text, span: name, doc: cursor.docFrom(name) });
  } while (cursor.accept(',') && !cursor.at('}'));
  cursor.expect('}', "',' or '}'");
  return members;
}

/** A type and the names that share it: `double x, y;`. */
function parseDeclarators(cursor: Cursor, first: Token, parseName: () => Token): FieldNode[] {
  const type = parseType(cursor);
  const names = cursor.commaSeparated(parseName);
  if (cursor.at('[')) cursor.unsupported('arrays', 'Use a sequence');
  cursor.semicolon();
  const doc = cursor.docFrom(first);
  return names.map((name) => ({ name: name.text, span: name, doc, type }));
}

function parseMethod(cursor: Cursor): MethodNode {
  const first = cursor.token;
  const methodKind = acceptOneOf(cursor, METHOD_KINDS) ?? 'reqres';
  if (cursor.peek(1).text === '(' && !KEYWORDS.has(cursor.token.text)) cursor.failExpecting("a return type or 'void'");
  const returns = cursor.accept('void') ? undefined : parseType(cursor);
  if (first === cursor.peek(-1) && returns?.kind === 'name' && KEYWORDS.has(cursor.token.text)) {
    cursor.fail(first, 'expected', "'reqres', 'oneway', 'notify' or 'solres'", `'${first.text}'`);
  }
  const name = cursor.word('a method name');
  cursor.expect('(');
  const parameters = cursor.at(')') ? [] : cursor.commaSeparated(() => parseParameter(cursor));
  cursor.expect(')', "',' or ')'");

  const throws = cursor.accept('raises');
  if (throws) cursor.expect('(');
  const raises = throws ? cursor.commaSeparated(() => parseScopedName(cursor, 'an exception')) : [];
  if (throws) cursor.expect(')', "',' or ')'");
  if (cursor.at('context') && cursor.peek(1).text === '(') cursor.unsupported('context clauses');
  return { kind: 'method', methodKind, returns, parameters, raises, ...finish(cursor, first, name) };
}

function parseParameter(cursor: Cursor): ParameterNode {
  const first = cursor.token;
  const direction = acceptOneOf(cursor, DIRECTIONS) ?? cursor.failExpecting("'in', 'out' or 'inout'");
  const type = parseType(cursor);
  const name = cursor.word('a parameter name');
  return { name: name.text, span: name, doc: cursor.docFrom(first), direction, directionSpan: first, type };
}

/** The name of an interface, struct or exception, up to its opening brace. */
function parseHeader(cursor: Cursor): Token {
  const name = parseDeclaredName(cursor);
  if (cursor.at(';')) cursor.fail(name, 'unsupported', 'forward declarations');
  if (cursor.at(':')) cursor.unsupported('inheritance');
  return name;
}

function parseDeclaredName(cursor: Cursor): Token {
  const name = cursor.word('a name');
  if (KEYWORDS.has(name.text)) cursor.fail(name, 'reserved-name', name.text, 'it is a keyword of the language');
  return name;
}

/** Consumes the closing `;`, after which a trailing doc comment can be seen. */
function finish(cursor: Cursor, first: Token, name: Token): Named {
  cursor.semicolon();
  return { name: name.text, span: name, doc: cursor.docFrom(first) };
}

function acceptOneOf<const Word extends string>(cursor: Cursor, words: readonly Word[]): Word | undefined {
  return words.find((word) => cursor.accept(word));
}
