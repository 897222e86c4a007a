// What surrounds the name of any item: annotations and doc comments.
import type { Cursor } from './cursor.js';
import { parseExpression } from './expressions.js';
import { NO_DOC, type Token } from './lexer.js';
import { nameOf } from './names.js';
import type { AnnotationNode, NamedNode } from './syntax.js';

/** A mistake in the arguments of these would change the generated code. Other tools' annotations may hold anything. */
const STRICT_ANNOTATIONS = new Set(['default', 'optional', 'value', 'position', 'bit_bound', 'range', 'min', 'max']);

/** What has been read of an item before its name. */
export interface Head {
  readonly doc: string[];
  readonly annotations: AnnotationNode[];
}

export function parseHead(cursor: Cursor): Head {
  const head: Head = { doc: [...cursor.token.docBefore], annotations: [] };
  extendHead(cursor, head);
  return head;
}

/** Annotations may also follow a keyword, as in `typedef @unit("m") double Length;`. */
export function extendHead(cursor: Cursor, head: Head): void {
  while (cursor.at('@') && !atAnnotationDeclaration(cursor)) {
    head.annotations.push(parseAnnotation(cursor));
    for (const line of [...cursor.peek(-1).docAfter, ...cursor.token.docBefore]) head.doc.push(line);
  }
}

/** `@annotation Name { … };`, or `@Annotation local interface Name { … };` as early DDS spelt it. */
export function atAnnotationDeclaration(cursor: Cursor): boolean {
  return cursor.at('@') && cursor.peek(1).text.toLowerCase() === 'annotation' && cursor.peek(2).kind === 'word';
}

/** Call this once the item is consumed, but for a following comma, so that a trailing doc comment can be seen. */
export function named(cursor: Cursor, head: Head, name: Token): NamedNode {
  const lines = [...head.doc, ...cursor.peek(-1).docAfter, ...(cursor.at(',') ? cursor.token.docAfter : [])];
  return {
    name: nameOf(name),
    escaped: name.text.startsWith('_'),
    span: name,
    doc: lines.length > 0 ? lines.slice(lines.findIndex(Boolean), lines.findLastIndex(Boolean) + 1) : NO_DOC,
    annotations: head.annotations,
  };
}

/** Consumes the closing `;`. */
export function finish(cursor: Cursor, head: Head, name: Token): NamedNode {
  cursor.semicolon();
  return named(cursor, head, name);
}

function parseAnnotation(cursor: Cursor): AnnotationNode {
  const first = cursor.next();
  cursor.accept('::');
  let name = nameOf(cursor.word("an annotation's name"));
  // After a space, `::` begins the type: `@key ::geo::Point at;`.
  while (!cursor.token.spaced && cursor.accept('::')) name += `::${nameOf(cursor.word("a name after '::'"))}`;

  let values: AnnotationNode['arguments'] = [];
  if (cursor.at('(')) {
    const parsed = STRICT_ANNOTATIONS.has(name)
      ? parseArguments(cursor)
      : cursor.attemptQuietly(() => parseArguments(cursor));
    if (parsed) values = parsed;
    else skipArguments(cursor);
  }
  return { name, arguments: values, span: cursor.spanFrom(first) };
}

function parseArguments(cursor: Cursor): AnnotationNode['arguments'] {
  cursor.expect('(');
  if (cursor.accept(')')) return [];
  const values = cursor.commaSeparated(() => {
    const name = cursor.peek(1).text === '=' ? nameOf(cursor.word("an argument's name")) : undefined;
    if (name !== undefined) cursor.next();
    return { name: name ?? 'value', value: parseExpression(cursor) };
  });
  cursor.expect(')', "',' or ')'");
  return values;
}

function skipArguments(cursor: Cursor): void {
  let open = 0;
  do {
    if (cursor.token.kind === 'end' || cursor.at(';')) cursor.failExpecting("')'");
    const { text } = cursor.next();
    if (text === '(') open++;
    else if (text === ')') open--;
  } while (open > 0);
}
