/** Estimates how long a filter takes on an event, without running it. The figures are nanoseconds, and err high. */
import { type Attributes, lookUp, operandOf } from './attributes.js';
import { weightOfPatterns } from './patterns.js';
import { type Node, type Predicate, walk } from './syntax.js';

const NODE_NS = 30;
const FIXED_POINT_NS = 300;
/** For each character. A pattern that its engine cannot cache takes this for each unit of its weight. */
const CHARACTER_NS = { search: 2, pattern: 10, transform: 30 } as const;
/** An item of a sequence is taken to have at least this many bytes. */
const ITEM_BYTES = 4;

export interface Cost {
  /** The attributes that it reads. */
  readonly names: readonly string[];
  readonly fixedNs: number;
  /** For each character of the longest string among those, or each byte of an event in which one is a sequence. */
  readonly unitNs: number;
}

function unitNsOf(node: Node): number {
  if (node.kind === 'size') return CHARACTER_NS.search;
  if (node.kind === 'transform') return CHARACTER_NS.transform;
  if (node.kind === 'compare') return Number(node.right.kind !== 'literal');
  if (node.kind === 'equals') return node.candidates.filter(({ kind }) => kind !== 'literal').length;
  if (node.kind === 'some') {
    const { fixedNs, unitNs } = costOf(node.condition);
    return fixedNs / ITEM_BYTES + unitNs;
  }
  if (node.kind !== 'text' || node.test === 'begins-with' || node.test === 'ends-with') return 0;
  return CHARACTER_NS.search * node.patterns.length + CHARACTER_NS.pattern * weightOfPatterns(node);
}

export function costOf(tree: Predicate): Cost {
  const names = new Set<string>();
  let [fixedNs, unitNs] = [0, 0];
  walk(tree, (node) => {
    if (node.kind === 'name') names.add(node.name);
    fixedNs +=
      node.kind === 'arithmetic' ? FIXED_POINT_NS : NODE_NS * (node.kind === 'text' ? node.patterns.length : 1);
    unitNs += unitNsOf(node);
  });
  return { names: [...names], fixedNs, unitNs };
}

export function estimateNs({ names, fixedNs, unitNs }: Cost, attributes: Attributes, eventBytes: number): number {
  if (unitNs === 0) return fixedNs;
  let units = 0;
  for (const name of names) {
    const operand = operandOf(lookUp(attributes, name));
    if (operand?.type === 'string') units = Math.max(units, operand.value.length);
    else if (operand?.type === 'other') units = eventBytes;
  }
  return fixedNs + unitNs * units;
}
