// The few annotations that mean something to the broker. All others are accepted, and their arguments never evaluated.
import { durationOf } from '../../shared/base/duration.js';
import { PRIORITIES, type Priority } from '../../shared/base/pipe.js';
import { nearMiss } from '../../shared/base/spelling.js';
import type { Reporter } from '../diagnostics.js';
import type { Type } from '../model.js';
import type { AnnotationNode, ExpressionNode, NamedNode } from '../parse/syntax.js';
import { evaluate, type Site } from './expressions.js';
import { RANGE_ANNOTATIONS } from './ranges.js';
import { valueOf } from './values.js';

/** Misspelling one of these shows only in the field, when two versions meet or a call is late or wrong. */
const CRITICAL_ANNOTATIONS = ['optional', 'default', 'default_literal', 'lease', 'priority', ...RANGE_ANNOTATIONS];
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

/** From `@id(7)`. Files written for DDS may give it any expression, which is passed over like other annotations. */
export function idOf(node: NamedNode): { id?: number } {
  const given = annotation(node, 'id')?.arguments[0]?.value;
  return given?.kind === 'integer' ? { id: Number(given.value) } : {};
}

/** From `@lease("30s")`, in milliseconds. */
export function leaseOf(node: NamedNode, site: Site): number | undefined {
  const found = annotation(node, 'lease');
  if (!found) return undefined;
  const [argument, extra] = found.arguments;
  const given = argument?.name === 'value' && !extra ? argument.value : undefined;
  const operand = given && evaluate(given, undefined, site);
  if (given && !operand) return undefined;
  const ms = Math.round((operand?.kind === 'string' ? durationOf(operand.value) : undefined) ?? 0);
  if (ms > 0 && Number.isSafeInteger(ms)) return ms;
  const fault = 'needs a time of 1ms or more, in quotes and with its unit (ms, s, m, h or d), as in @lease("30s")';
  site.resolver.reporter.report((given ?? found).span, 'bad-annotation', found.name, fault);
  return undefined;
}

/** From `@priority(high)`. The word may be in quotes or in capitals, and is not looked up among the file's names. */
export function priorityOf(node: NamedNode, site: Site): Priority | undefined {
  const found = annotation(node, 'priority');
  if (!found) return undefined;
  const [argument, extra] = found.arguments;
  const given = argument?.name === 'value' && !extra ? argument.value : undefined;
  const operand = given?.kind === 'name' ? undefined : given && evaluate(given, undefined, site);
  const word = given?.kind === 'name' ? given.parts.join('::') : operand?.kind === 'string' ? operand.value : '';
  const priority = PRIORITIES.find((known) => known === word.toLowerCase());
  const fault = `needs one of ${PRIORITIES.join(', ')}, as in @priority(high)`;
  if (!priority) site.resolver.reporter.report((given ?? found).span, 'bad-annotation', found.name, fault);
  return priority;
}

export function checkAnnotationSpelling({ name, span }: AnnotationNode, reporter: Reporter): void {
  const near = nearMiss(name, CRITICAL_ANNOTATIONS);
  if (near && near !== name.toLowerCase()) reporter.report(span, 'misspelt-annotation', name, near);
}
