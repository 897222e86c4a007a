// Which declarations use which, for the targets that must keep their files from importing each other in a circle.
import type { Declaration, Method, Type } from './model.js';

/** What the code of a declaration needs at run time, be it declared earlier or later. */
export function valuesUsedBy(declaration: Declaration): Declaration[] {
  switch (declaration.kind) {
    case 'enum':
    case 'bitmask':
      return [];
    case 'typedef':
    case 'const':
      return namedIn(declaration.type);
    case 'struct':
    case 'bitset':
    case 'exception':
      return declaration.fields.flatMap(({ type }) => namedIn(type));
    case 'union':
      return [declaration.discriminator, ...declaration.cases.map(({ type }) => type)].flatMap(namedIn);
    case 'interface':
      return [
        ...declaration.bases,
        ...declaration.methods.filter(({ declaredIn }) => declaredIn === declaration).flatMap(namedInMethod),
      ];
  }
}

export function namedInMethod({ parameters, returns, raises }: Method): Declaration[] {
  return [...parameters.flatMap(({ type }) => namedIn(type)), ...(returns ? namedIn(returns) : []), ...raises];
}

function namedIn(type: Type): Declaration[] {
  if ('element' in type) return namedIn(type.element);
  if (type.kind === 'map') return [...namedIn(type.key), ...namedIn(type.value)];
  return type.kind === 'named' ? [type.declaration] : [];
}

/**
 * The strongly connected components of a graph, by Kosaraju's algorithm: gives each node one node of its circle, the
 * same for all of them. It does not recurse, since a chain of modules may be longer than the stack is deep.
 */
export function findCircles<Node>(edges: ReadonlyMap<Node, ReadonlySet<Node>>): Map<Node, Node> {
  const reversed = new Map<Node, Node[]>(Array.from(edges.keys(), (node) => [node, []]));
  for (const [from, targets] of edges) for (const to of targets) reversed.get(to)?.push(from);

  const leaders = new Map<Node, Node>();
  for (const leader of finishingOrder(edges).reverse()) {
    const waiting = [leader];
    for (const node of waiting) {
      if (leaders.has(node)) continue;
      leaders.set(node, leader);
      for (const next of reversed.get(node) ?? []) waiting.push(next);
    }
  }
  return leaders;
}

function finishingOrder<Node>(edges: ReadonlyMap<Node, ReadonlySet<Node>>): Node[] {
  const finished: Node[] = [];
  const seen = new Set<Node>();
  const stack: { node: Node; rest: Iterator<Node> }[] = [];
  function enter(node: Node): void {
    if (seen.has(node)) return;
    seen.add(node);
    stack.push({ node, rest: (edges.get(node) ?? []).values() });
  }
  for (const start of edges.keys()) {
    enter(start);
    for (let top = stack.at(-1); top; top = stack.at(-1)) {
      const next = top.rest.next();
      if (next.done) {
        finished.push(top.node);
        stack.pop();
      } else enter(next.value);
    }
  }
  return finished;
}

export function grouped<Item, Key>(items: readonly Item[], keyOf: (item: Item) => Key): Map<Key, [Item, ...Item[]]> {
  const groups = new Map<Key, [Item, ...Item[]]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}
