// Conditions on a document's summaries that hold whenever the XPath does. The index reads these, and not the tree.
import { inFilter, pathTo, valueKey, VALUES } from '../names.js';
import { compared, joined, oriented } from './conditions.js';
import type { Comparison, Expression, Path } from './syntax.js';

/** `parent` is the flattened name of the context node, or undefined at the root. */
export function guardOf(expression: Expression, parent?: string): string {
  switch (expression.kind) {
    case 'and':
    case 'or': {
      const parts = [...new Set(expression.operands.map((operand) => guardOf(operand, parent)))];
      return expression.kind === 'or' && parts.includes('true') ? 'true' : joined(expression.kind, parts);
    }
    case 'path':
      return guardAlong(expression, parent);
    case 'compare': {
      const { subject } = oriented(expression);
      return subject.kind === 'path' ? guardAlong(subject, parent, expression) : 'true';
    }
    default:
      return 'true';
  }
}

function guardAlong({ steps }: Path, parent: string | undefined, comparison?: Comparison): string {
  const parts: string[] = [];
  let path = parent;
  let isWhole = true;
  for (const { name, predicates } of steps) {
    // Summaries are kept by name, so they say nothing of `*` and text().
    isWhole = name !== undefined;
    if (name === undefined) break;
    path = pathTo(path, name);
    for (const predicate of predicates) parts.push(guardOf(predicate, path));
  }
  if (path === undefined) return 'true';
  const value = isWhole && comparison !== undefined ? valueGuard(path, comparison) : undefined;
  return joined('and', [...parts, value ?? `exists(${inFilter(`${path}:count`)})`]);
}

function valueGuard(path: string, comparison: Comparison): string | undefined {
  const { operator, value } = oriented(comparison);
  if (value === undefined || operator === '!=') return undefined;
  if (operator === '=') return `exists(${inFilter(`${VALUES}.${valueKey(path, value)}`)})`;
  return compared(inFilter(`${path}:${operator.startsWith('<') ? 'min' : 'max'}`), operator, value);
}
