// A document's nodes as attributes: a summary of each path, which the index can use, and the tree, which decides.
import type { Params, Value } from '../../shared/protocol/values/params.js';
import {
  type DocumentBudget,
  type DocumentNode,
  MAX_PATH_LENGTH,
  MAX_PATHS,
  numberOf,
  pathTo,
  TREE,
  valueKey,
  VALUES,
} from './nodes.js';

interface Summary {
  first: DocumentNode | undefined;
  count: number;
  min: number;
  max: number;
}

export function attributesOf(top: readonly DocumentNode[], budget: DocumentBudget): Params {
  const summaries = new Map<string, Summary>();
  const values = new Map<string, Value>();
  const summarise = (node: DocumentNode, parent: string | undefined): void => {
    const path = pathTo(parent, node.name);
    if (path.length > MAX_PATH_LENGTH) budget.refuse(`has a path of more than ${MAX_PATH_LENGTH} characters`);
    const summary = summaries.get(path) ?? { first: undefined, count: 0, min: Infinity, max: -Infinity };
    if (summaries.set(path, summary).size > MAX_PATHS) budget.refuse(`has more than ${MAX_PATHS} different paths`);
    summary.count++;
    if (node.value !== undefined) summary.first ??= node;
    if (node.number < summary.min) summary.min = node.number;
    if (node.number > summary.max) summary.max = node.number;
    // JSON's 1e3 has a number that its text does not give.
    for (const value of Number.isNaN(node.number) ? [node.text] : [node.text, node.number]) {
      const key = valueKey(path, value);
      if (!values.has(key)) budget.addText(key.length);
      values.set(key, true);
    }
    for (const inner of [...node.attributes, ...node.children]) summarise(inner, path);
  };
  for (const node of top) summarise(node, undefined);
  return {
    ...Object.fromEntries([...summaries].flatMap(([path, summary]) => entriesOf(path, summary))),
    [VALUES]: Object.fromEntries(values),
    [TREE]: branchesOf(top) ?? [],
  };
}

function entriesOf(path: string, { first, count, min, max }: Summary): [string, Value][] {
  const entries: [string, Value][] = [];
  if (first?.value !== undefined) entries.push([path, first.value], [`${path}:text`, first.text]);
  entries.push([`${path}:count`, count]);
  if (min <= max) entries.push([`${path}:min`, min], [`${path}:max`, max]);
  return entries;
}

/** `position` and `last` count the siblings of the same name, as in the step `item[2]`. */
function branchesOf(siblings: readonly DocumentNode[]): Value[] | undefined {
  if (siblings.length === 0) return undefined;
  const counts = new Map<string, number>();
  const positions = siblings.map(({ name }) => {
    const position = (counts.get(name) ?? 0) + 1;
    counts.set(name, position);
    return position;
  });
  return siblings.map(({ name, uri, text, number, attributes, children, texts }, index) =>
    present({
      name,
      uri,
      text,
      number,
      position: positions[index],
      last: counts.get(name),
      attributes: branchesOf(attributes),
      children: branchesOf(children),
      texts: texts.length === 0 ? undefined : texts.map(runOf),
    }),
  );
}

function runOf(text: string, index: number, runs: readonly string[]): Value {
  return { text, number: numberOf(text), position: index + 1, last: runs.length };
}

function present(fields: Record<string, Value | undefined>): Value {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined));
}
