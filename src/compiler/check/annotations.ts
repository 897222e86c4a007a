// The few annotations that mean something to the broker. All others are accepted, and their arguments never evaluated.
import { nearMiss } from '../../platform/spelling.js';
import type { Reporter } from '../diagnostics.js';
import type { Type } from '../model.js';
import type { AnnotationNode, ExpressionNode, NamedNode } from '../parse/syntax.js';
import type { Site } from './expressions.js';
import { valueOf } from './values.js';

/** Misspelling one of these shows only when two versions meet in the field. */
const VERSION_ANNOTATIONS = ['optional', 'default', 'default_literal'];
const BOOLEAN: Type = { kind: 'primitive', primitive: 'boolean' };

/** Older DDS files write `@Optional`. */
export function annotation({ annotations }: NamedNode, name: string): AnnotationNode | undefined {
  return annotations.findLast((each) => each.name.toLowerCase() === name);
}

/** True for `@name` and `@name(TRUE)`. */
export function isMarked(node: NamedNode, name: string, site: Site): boolean {
  const found = annotation(node, name);
  const argument = found?.arguments[0];
  return argument ? valueOf(argument.value, BOOLEAN, site) === true : found !== undefined;
}

/** The `v` of `@name(v)` or `@name(value = v)`. */
export function argumentOf(node: NamedNode, name: string, reporter: Reporter): ExpressionNode | undefined {
  const found = annotation(node, name);
  const value = found?.arguments.find((argument) => argument.name === 'value')?.value;
  if (found && !value) reporter.report(found.span, 'bad-annotation', name, `needs one value, as in @${name}(1)`);
  return value;
}

export function checkAnnotationSpelling({ annotations }: NamedNode, reporter: Reporter): void {
  for (const { name, span } of annotations) {
    const near = nearMiss(name, VERSION_ANNOTATIONS);
    if (near && near !== name.toLowerCase()) reporter.report(span, 'misspelt-annotation', name, near);
  }
}
