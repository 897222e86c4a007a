import type { Predicate, Term } from './syntax.js';

export type Node = Predicate | Term;

function childrenOf(node: Node): readonly Node[] {
  if ('operands' in node) return node.operands;
  if ('operand' in node) return [node.operand];
  if ('left' in node) return [node.left, node.right];
  if ('candidates' in node) return [node.subject, ...node.candidates];
  return 'subject' in node ? [node.subject] : [];
}

/** Visits a node and then everything below it, left to right. */
export function walk(node: Node, visit: (node: Node) => void): void {
  visit(node);
  for (const child of childrenOf(node)) walk(child, visit);
}
