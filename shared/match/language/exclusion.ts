/** Proofs that no event satisfies two filters at once. A proof may be missed, but one that is found holds. */
import { compileDegree } from './degree.js';
import type { Filter } from './filter.js';
import { type WantedValue, wantedOf } from './interest.js';
import { isFinerThanDouble } from './literals.js';
import { type Predicate, type Term, walk } from './syntax.js';

/** These keep the work linear in the length of the filters, for each name that they share. */
const MOST_ALTERNATIVES = 32;
const MOST_CANDIDATES = 32;
const MOST_NAMES = 32;

/** One attribute, with the value that it is supposed to have, or none for its absence. */
interface Supposition {
  readonly name: string;
  readonly value: WantedValue | undefined;
}

/** Whether it is certain that no event satisfies `filter` together with all the `others`. */
export function excludes(others: readonly Filter[], { tree }: Filter): boolean {
  const names = new Set(others.flatMap((other) => other.names));
  const alternatives = tree.kind === 'or' && tree.operands.length <= MOST_ALTERNATIVES ? tree.operands : [tree];
  return alternatives.every((alternative) => {
    const all: Predicate = { kind: 'and', operands: [alternative, ...others.map((other) => other.tree)] };
    const shared = [...namesIn(alternative)].filter((name) => names.has(name));
    return shared.slice(0, MOST_NAMES).some((name) => hasNoFittingValue(all, name));
  });
}

function hasNoFittingValue(tree: Predicate, name: string): boolean {
  const { any, values, ranges } = wantedOf({ tree, threshold: 0 }, name);
  if (any || ranges.length > 0 || values.length > MOST_CANDIDATES) return false;
  return ![undefined, ...values].some((value) => canBe(tree, true, { name, value }));
}

/** Whether the predicate can come out as `outcome` to any degree, whatever the other attributes are. */
function canBe(tree: Predicate, outcome: boolean, supposed: Supposition): boolean {
  switch (tree.kind) {
    case 'not':
      return canBe(tree.operand, !outcome, supposed);
    case 'and':
    case 'or': {
      const can = (operand: Predicate): boolean => canBe(operand, outcome, supposed);
      return outcome === (tree.kind === 'and') ? tree.operands.every(can) : tree.operands.some(can);
    }
    default: {
      if (!isDecidedBy(tree, supposed)) return true;
      return compileDegree(outcome ? tree : { kind: 'not', operand: tree })({ [supposed.name]: supposed.value }) > 0;
    }
  }
}

function isDecidedBy(tree: Predicate, { name, value }: Supposition): boolean {
  if ([...namesIn(tree)].some((mentioned) => mentioned !== name)) return false;
  if (typeof value !== 'number' && typeof value !== 'bigint') return true;
  // A number stands for that value in every type. Types differ in arithmetic and past a double's digits, but compare alike.
  if (Math.abs(Number(value)) > Number.MAX_SAFE_INTEGER) return false;
  const isPlain = (term: Term): boolean =>
    term.kind === 'name' || (term.kind === 'literal' && !isFinerThanDouble(term));
  if (tree.kind === 'compare') return isPlain(tree.left) && isPlain(tree.right);
  if (tree.kind === 'equals') return isPlain(tree.subject) && tree.candidates.every(isPlain);
  return tree.kind === 'exists' || tree.kind === 'require';
}

function namesIn(tree: Predicate): Set<string> {
  const names = new Set<string>();
  walk(tree, (node) => {
    if (node.kind === 'name') names.add(node.name);
  });
  return names;
}
