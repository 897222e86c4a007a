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
