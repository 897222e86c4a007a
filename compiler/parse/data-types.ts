// The definitions that may stand both in a module and in an interface.
import type { Span } from '../source.js';
import type { Cursor } from './cursor.js';
import { parseBound, parseExpression } from './expressions.js';
import { atAnnotationDeclaration, extendHead, finish, named, parseHead, type Head } from './head.js';
import type { Token } from './lexer.js';
import { nameOf, parseDeclaredName, parseName, parseScopedName } from './names.js';
import type { BitfieldNode, CaseNode, EnumMemberNode, ExpressionNode, FieldNode, NamedNode } from './syntax.js';
import type { ScopedNameNode, TypeDefinitionNode, TypeNode } from './syntax.js';
import { annotated, parseDeclarators, parseType, refuseTypeAfterName, skipBareOptional } from './types.js';

const CONSTRUCTED = ['struct', 'union', 'enum', 'bitmask', 'bitset'] as const;

/** A definition that waits for its name and doc comments, which are known only after its last token. */
type Unfinished = (named: NamedNode) => TypeDefinitionNode;

/** Nothing, if no such definition starts here. */
export function parseTypeDefinition(cursor: Cursor, head: Head): TypeDefinitionNode[] | undefined {
  if (atAnnotationDeclaration(cursor)) {
    skipAnnotationDeclaration(cursor);
    return [];
  }
  const keyword = cursor.acceptOneOf([
    ...CONSTRUCTED,
    'exception',
    'typedef',
    'const',
    'native',
    'typeid',
    'typeprefix',
  ]);
  switch (keyword) {
    case undefined:
      return undefined;
    case 'typedef': {
      const inPlace: TypeDefinitionNode[] = [];
      const type = parseTypeOrDefinition(cursor, head, inPlace);
      const aliases = parseDeclarators(cursor, head, type, () => parseDeclaredName(cursor));
      // C's `typedef struct Point { … } Point;` declares one name.
      const distinct = aliases.filter((alias) => alias.name !== inPlace[0]?.name || alias.type !== type);
      return [...inPlace, ...distinct.map((alias) => ({ kind: keyword, ...alias }))];
    }
    case 'const': {
      if (cursor.peek(1).text === '=') cursor.failExpecting("the constant's type before its name");
      refuseTypeAfterName(cursor, 'const ');
      const type = parseType(cursor);
      const name = parseName(cursor, 'a name');
      cursor.expect('=');
      return [{ kind: keyword, type, value: parseExpression(cursor), ...finish(cursor, head, name) }];
    }
    case 'native':
      return [{ kind: keyword, ...finish(cursor, head, parseDeclaredName(cursor)) }];
    case 'typeid':
    case 'typeprefix':
      if (cursor.peek(1).kind !== 'string' || !cursor.accept('::')) parseScopedName(cursor, 'a name');
      if (cursor.token.kind !== 'string') cursor.failExpecting('a string');
      parseExpression(cursor);
      cursor.semicolon();
      return [];
    default: {
      extendHead(cursor, head);
      const name = parseDeclaredName(cursor);
      if ((keyword === 'struct' || keyword === 'union') && cursor.at(';')) {
        return [{ kind: 'forward', of: keyword, ...finish(cursor, head, name) }];
      }
      return [parseBody(cursor, keyword)(finish(cursor, head, name))];
    }
  }
}

/** A type that may be declared on the spot, in which case its definition is added to `inPlace`. */
export function parseTypeOrDefinition(cursor: Cursor, head: Head, inPlace: TypeDefinitionNode[]): TypeNode {
  extendHead(cursor, head);
  if (cursor.peek(1).text === '{' && CONSTRUCTED.some((word) => cursor.at(word))) {
    cursor.next();
    cursor.failExpecting('a name');
  }
  const after = cursor.peek(2).text;
  const defines = after === '{' || after === ':' || (after === 'switch' && cursor.at('union'));
  const keyword = defines ? cursor.acceptOneOf(CONSTRUCTED) : undefined;
  if (!keyword) return parseType(cursor);
  const name = parseDeclaredName(cursor);
  inPlace.push(parseBody(cursor, keyword)(named(cursor, head, name)));
  return { kind: 'name', absolute: false, parts: [nameOf(name)], span: name };
}

/** Whether a list of bases follows. */
export function acceptColon(cursor: Cursor): boolean {
  if (!cursor.at('extends')) return cursor.accept(':');
  cursor.report(cursor.next(), 'not-idl', "'extends'", "':' before the base");
  return true;
}

function parseBody(cursor: Cursor, kind: (typeof CONSTRUCTED)[number] | 'exception'): Unfinished {
  switch (kind) {
    case 'struct':
    case 'exception': {
      const base = kind === 'struct' ? parseBase(cursor) : {};
      const nested: TypeDefinitionNode[] = [];
      const fields = cursor.block(() => parseFields(cursor, parseHead(cursor), nested));
      return (name) => ({ kind, ...base, nested, fields, ...name });
    }
    case 'union': {
      const nested: TypeDefinitionNode[] = [];
      cursor.expect('switch');
      cursor.expect('(');
      const discriminator = cursor.nested(() => {
        const head = parseHead(cursor);
        return annotated(parseTypeOrDefinition(cursor, head, nested), head);
      });
      cursor.expect(')');
      const cases = cursor.block(() => parseCase(cursor, nested));
      return (name) => ({ kind, discriminator, nested, cases, ...name });
    }
    case 'enum':
    case 'bitmask': {
      const members = parseMembers(cursor, kind);
      return (name) => ({ kind, members, ...name });
    }
    case 'bitset': {
      const base = parseBase(cursor);
      const bitfields = cursor.block(() => [parseBitfield(cursor)]);
      return (name) => ({ kind, ...base, bitfields, ...name });
    }
  }
}

function parseBase(cursor: Cursor): { base?: ScopedNameNode } {
  return acceptColon(cursor) ? { base: parseScopedName(cursor, 'the name of a base') } : {};
}

/** One declaration of fields, such as `double x, y;`. */
export function parseFields(cursor: Cursor, head: Head, nested: TypeDefinitionNode[]): FieldNode[] {
  skipBareOptional(cursor);
  refuseTypeAfterName(cursor);
  const type = parseTypeOrDefinition(cursor, head, nested);
  if (cursor.peek(-1).text === '}' && cursor.accept(';')) return [];
  return parseDeclarators(cursor, head, type, () => parseName(cursor, 'a field name'));
}

function parseCase(cursor: Cursor, nested: TypeDefinitionNode[]): CaseNode[] {
  const head = parseHead(cursor);
  const labels: ExpressionNode[] = [];
  let defaultSpan: Span | undefined;
  do {
    if (cursor.at('default') && !defaultSpan) defaultSpan = cursor.next();
    else if (cursor.accept('case')) labels.push(parseExpression(cursor));
    else cursor.failExpecting(defaultSpan ? "'case' or a type" : "'case' or 'default'");
    cursor.expect(':');
    for (const line of [...cursor.peek(-1).docAfter, ...cursor.token.docBefore]) head.doc.push(line);
    extendHead(cursor, head);
  } while (cursor.at('case') || cursor.at('default'));

  const [field, extra] = parseFields(cursor, head, nested);
  if (!field) return cursor.fail(cursor.peek(-1), 'expected', 'a field name', "';'");
  if (extra) cursor.report(extra.span, 'expected', 'one field for each case', `'${extra.name}' as well`);
  return [{ labels, ...field, ...(defaultSpan && { defaultSpan }) }];
}

function parseMembers(cursor: Cursor, kind: 'enum' | 'bitmask'): EnumMemberNode[] {
  const members: EnumMemberNode[] = [];
  cursor.expect('{');
  do {
    const head = parseHead(cursor);
    const name = parseName(cursor, kind === 'enum' ? 'an enum member' : 'a flag');
    const value = kind === 'enum' && cursor.accept('=') ? { value: parseExpression(cursor) } : {};
    members.push({ ...named(cursor, head, name), ...value });
  } while (cursor.accept(',') && !cursor.at('}'));
  cursor.expect('}', "',' or '}'");
  return members;
}

function parseBitfield(cursor: Cursor): BitfieldNode {
  const head = parseHead(cursor);
  const first = cursor.token;
  cursor.expect('bitfield');
  cursor.expect('<');
  const width = parseBound(cursor);
  const type = cursor.accept(',') ? { type: parseType(cursor) } : {};
  cursor.expect('>');
  const span = cursor.spanFrom(first);
  const names: Token[] = [];
  // The standard's grammar puts no commas between the names, though its readers do.
  while (cursor.token.kind === 'word' && !cursor.at('bitfield')) {
    names.push(parseName(cursor, 'a field name'));
    cursor.accept(',');
  }
  cursor.semicolon();
  return { width, ...type, names: names.map((name) => named(cursor, head, name)), span };
}

/** Every annotation is accepted, declared or not, so a declaration adds nothing. */
function skipAnnotationDeclaration(cursor: Cursor): void {
  cursor.next();
  while (cursor.token.kind === 'word' || cursor.at(':') || cursor.at('::')) cursor.next();
  if (!cursor.at(';')) skipBlock(cursor);
  cursor.semicolon();
}

/** Moves past a pair of braces, whatever they hold. */
export function skipBlock(cursor: Cursor): void {
  cursor.expect('{');
  for (let open = 1; open > 0;) {
    if (cursor.token.kind === 'end') cursor.failExpecting("'}'");
    const { text } = cursor.next();
    if (text === '{') open++;
    else if (text === '}') open--;
  }
}
