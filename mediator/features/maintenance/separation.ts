import type { Neighbours } from '../../routing/neighbours.js';

/** The groups into which the other domains fall without this one. None if that is one group, or is not known yet. */
export function separatedGroups(neighbours: Neighbours): string[][] {
  const { reachable } = neighbours;
  if (reachable.some((domain) => neighbours.linksOf(domain) === undefined)) return [];
  const ungrouped = new Set([...reachable].sort());
  const groups: string[][] = [];
  for (const first of ungrouped) {
    ungrouped.delete(first);
    const group = [first];
    for (const member of group) group.push(...(neighbours.linksOf(member) ?? []).filter((to) => ungrouped.delete(to)));
    groups.push(group.sort());
  }
  return groups.length > 1 ? groups : [];
}
