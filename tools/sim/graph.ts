/** How a domain's mediator is tied to the others. */
export interface Ties {
  /** Domains. */
  readonly join: readonly string[];
  /** Whether it also links to every other mediator that meshes. */
  readonly mesh: boolean;
  /** Whether it is behind a NAT, so that it can dial other mediators and they cannot dial it. */
  readonly nat: boolean;
  readonly keepaliveMs?: number | undefined;
}

export interface TiedDomain extends Ties {
  readonly name: string;
}

/** The two domains that a link joins, in either order. */
export type Edge = readonly [string, string];

export const isBetween = ([a, b]: Edge, one: string, other: string): boolean =>
  (a === one && b === other) || (a === other && b === one);

/** The links that mediators are told to make, and can. */
export function joinsOf(domains: readonly TiedDomain[]): Edge[] {
  return pairsOf(domains, (a, b) => canJoin(a, b) || canJoin(b, a));
}

/** Every link that there should be while nothing is wrong. It is worked out apart from the mediators' own code. */
export function linksOf(domains: readonly TiedDomain[]): Edge[] {
  const isMeshed = (a: TiedDomain, b: TiedDomain): boolean => a.mesh && b.mesh && !(a.nat && b.nat);
  return pairsOf(domains, (a, b) => canJoin(a, b) || canJoin(b, a) || isMeshed(a, b));
}

/** Gives the same number to domains that a path joins. */
export function islandsOf(domains: readonly string[], links: readonly Edge[]): Map<string, number> {
  const neighbours = neighboursOf(links);
  const islands = new Map<string, number>();
  for (const [index, domain] of domains.entries()) {
    if (!islands.has(domain)) for (const reached of hopsFrom(domain, neighbours).keys()) islands.set(reached, index);
  }
  return islands;
}

export function isConnected(domains: readonly string[], links: readonly Edge[]): boolean {
  return new Set(islandsOf(domains, links).values()).size <= 1;
}

/** How many links the longest of the shortest paths has, and at least 1. */
export function diameterOf(domains: readonly TiedDomain[]): number {
  const neighbours = neighboursOf(linksOf(domains));
  return Math.max(1, ...domains.map(({ name }) => Math.max(...hopsFrom(name, neighbours).values())));
}

export function neighboursOf(links: readonly Edge[]): Map<string, string[]> {
  const neighbours = new Map<string, string[]>(links.flat().map((domain) => [domain, []]));
  for (const [a, b] of links) {
    neighbours.get(a)?.push(b);
    neighbours.get(b)?.push(a);
  }
  return neighbours;
}

function hopsFrom(start: string, neighbours: ReadonlyMap<string, readonly string[]>): Map<string, number> {
  const hops = new Map([[start, 0]]);
  for (const [domain, count] of hops) {
    for (const next of neighbours.get(domain) ?? []) if (!hops.has(next)) hops.set(next, count + 1);
  }
  return hops;
}

function canJoin(joiner: TiedDomain, joined: TiedDomain): boolean {
  return !joined.nat && joiner.join.includes(joined.name);
}

function pairsOf(domains: readonly TiedDomain[], isLinked: (a: TiedDomain, b: TiedDomain) => boolean): Edge[] {
  return domains.flatMap((a, index) =>
    domains.slice(index + 1).flatMap((b): Edge[] => (isLinked(a, b) ? [[a.name, b.name]] : [])),
  );
}
