// Interfaces and value types, and what they hold.
import type { Span } from '../source.js';
import type { Cursor } from './cursor.js';
import { acceptColon, parseFields, parseTypeDefinition, parseTypeOrDefinition } from './data-types.js';
import { extendHead, finish, named, parseHead, type Head } from './head.js';
import { KEYWORDS, parseDeclaredName, parseName, parseScopedName, salvageName, startsReturnType } from './names.js';
import type { AttributeNode, DefinitionNode, ExportNode, InterfaceNode, MethodNode, ParameterNode } from './syntax.js';
import type { ScopedNameNode, TypeDefinitionNode, ValueTypeNode } from './syntax.js';
import { parseDimensions, parseType, refuseTypeAfterName, skipBareOptional } from './types.js';

const METHOD_KINDS = ['reqres', 'oneway', 'notify', 'solres'] as const;

/** From after the word `interface`. */
export function parseInterface(cursor: Cursor, head: Head, modifier: InterfaceNode['modifier']): DefinitionNode {
  const name = parseDeclaredName(cursor);
  const modified = modifier && { modifier };
  if (cursor.at(';')) return { kind: 'forward', of: 'interface', ...modified, ...finish(cursor, head, name) };
  const bases = acceptColon(cursor) ? parseNames(cursor, 'an interface') : [];
  const body = cursor.block(() => parseExport(cursor, parseHead(cursor)), salvageName);
  return { kind: 'interface', ...modified, bases, body, ...finish(cursor, head, name) };
}

/** From after the word `valuetype` or `eventtype`. */
export function parseValueType(cursor: Cursor, head: Head, modifier: ValueTypeNode['modifier']): DefinitionNode[] {
  const name = parseDeclaredName(cursor);
  const modified = modifier && { modifier };
  if (cursor.at(';')) return [{ kind: 'forward', of: 'valuetype', ...modified, ...finish(cursor, head, name) }];
  if (!modifier && !['{', ':', 'supports'].includes(cursor.token.text)) {
    const inPlace: TypeDefinitionNode[] = [];
    const type = parseTypeOrDefinition(cursor, head, inPlace);
    return [...inPlace, { kind: 'valuebox', type, ...finish(cursor, head, name) }];
  }
  const inherits = cursor.accept(':');
  if (inherits) cursor.accept('truncatable');
  const bases = inherits ? parseNames(cursor, 'a value type') : [];
  const supports = cursor.accept('supports') ? parseNames(cursor, 'an interface') : [];
  const body = cursor.block(() => parseValueElement(cursor), salvageName);
  return [{ kind: 'valuetype', ...modified, bases, supports, body, ...finish(cursor, head, name) }];
}

function parseValueElement(cursor: Cursor): ValueTypeNode['body'] {
  const head = parseHead(cursor);
  if (cursor.accept('factory')) {
    const name = parseName(cursor, "a factory's name");
    const parameters = parseParameters(cursor);
    return [{ kind: 'factory', parameters, raises: parseRaises(cursor), ...finish(cursor, head, name) }];
  }
  const visibility = startsReturnType(cursor) ? undefined : cursor.acceptOneOf(['public', 'private']);
  if (!visibility) return parseExport(cursor, head);
  const inPlace: TypeDefinitionNode[] = [];
  const fields = parseFields(cursor, head, inPlace);
  return [...inPlace, ...fields.map((field) => ({ kind: 'state' as const, ...field }))];
}

function parseExport(cursor: Cursor, head: Head): ExportNode[] {
  if (startsReturnType(cursor)) return [parseMethod(cursor, head, 'reqres')];
  if (cursor.at('readonly') || cursor.at('attribute')) return parseAttributes(cursor, head);
  return parseTypeDefinition(cursor, head) ?? [parseMethod(cursor, head, cursor.acceptOneOf(METHOD_KINDS))];
}

function parseAttributes(cursor: Cursor, head: Head): AttributeNode[] {
  const readonly = cursor.accept('readonly');
  cursor.expect('attribute');
  extendHead(cursor, head);
  const type = parseType(cursor);
  const names = cursor.commaSeparated(() => parseName(cursor, "an attribute's name"));
  const setRaisesFirst = readonly ? [] : parseRaises(cursor, 'setraises');
  const getRaises = parseRaises(cursor, cursor.at('getraises') ? 'getraises' : 'raises');
  const setRaises = readonly || setRaisesFirst.length > 0 ? setRaisesFirst : parseRaises(cursor, 'setraises');
  cursor.semicolon();
  return names.map((name) => ({
    kind: 'attribute',
    readonly,
    type,
    getRaises,
    setRaises,
    ...named(cursor, head, name),
  }));
}

function parseMethod(cursor: Cursor, head: Head, style: MethodNode['methodKind'] | undefined): MethodNode {
  extendHead(cursor, head);
  const first = cursor.token;
  refuseTypeAfterName(cursor, 'attribute ');
  if (cursor.peek(1).text === '(' && !KEYWORDS.has(first.text)) cursor.failExpecting("a return type or 'void'");
  const returns = cursor.accept('void') ? undefined : parseType(cursor);
  if (!style && first === cursor.peek(-1) && returns?.kind === 'name' && cursor.peek(1).kind === 'word') {
    cursor.fail(first, 'expected', "'reqres', 'oneway', 'notify' or 'solres'", `'${first.text}'`);
  }
  const name = parseName(cursor, 'a method name');
  const parameters = parseParameters(cursor);
  const raises = parseRaises(cursor);
  const context = parseContext(cursor);
  const methodKind = style ?? 'reqres';
  return { kind: 'method', methodKind, returns, parameters, raises, ...context, ...finish(cursor, head, name) };
}

function parseParameters(cursor: Cursor): ParameterNode[] {
  cursor.expect('(');
  if (cursor.peek(1).text === ')') cursor.accept('void');
  const parameters = cursor.at(')') ? [] : cursor.commaSeparated(() => parseParameter(cursor));
  cursor.expect(')', "',' or ')'");
  return parameters;
}

function parseParameter(cursor: Cursor): ParameterNode {
  const head = parseHead(cursor);
  skipBareOptional(cursor);
  const directionSpan = cursor.token;
  refuseTypeAfterName(cursor, 'in ');
  const direction = cursor.acceptOneOf(['in', 'out', 'inout']) ?? cursor.failExpecting("'in', 'out' or 'inout'");
  extendHead(cursor, head);
  skipBareOptional(cursor);
  refuseTypeAfterName(cursor, `${direction} `);
  const element = parseType(cursor);
  const name = parseName(cursor, 'a parameter name');
  const type = parseDimensions(cursor, name, element);
  return { direction, directionSpan, type, ...named(cursor, head, name) };
}

function parseRaises(cursor: Cursor, keyword = 'raises'): ScopedNameNode[] {
  if (keyword === 'raises' && cursor.at('throws')) {
    cursor.report(cursor.next(), 'not-idl', "'throws'", "'raises (Exception)'");
    if (!cursor.at('(')) return parseNames(cursor, 'an exception');
  } else if (!cursor.accept(keyword)) return [];
  cursor.expect('(');
  const names = parseNames(cursor, 'an exception');
  cursor.expect(')', "',' or ')'");
  return names;
}

function parseContext(cursor: Cursor): { context?: Span } {
  const first = cursor.token;
  if (cursor.peek(1).text !== '(' || !cursor.accept('context')) return {};
  cursor.next();
  cursor.commaSeparated(() => {
    if (cursor.token.kind !== 'string') cursor.failExpecting('a string');
    while (cursor.token.kind === 'string') cursor.next();
  });
  cursor.expect(')', "',' or ')'");
  return { context: cursor.spanFrom(first) };
}

function parseNames(cursor: Cursor, wanted: string): ScopedNameNode[] {
  return cursor.commaSeparated(() => parseScopedName(cursor, wanted));
}
