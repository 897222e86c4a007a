import { quote } from '../../../shared/base/errors.js';
import { Mistake, type KeyPath } from '../../../shared/node/yaml-file.js';
import { isBetween, islandsOf, joinsOf, linksOf, neighboursOf, type Edge, type TiedDomain } from '../graph.js';
import type { Geography } from './geography.js';

/** Throws a `Mistake` unless the joins can be made, and make one federation of all the domains. */
export function checkTies(geography: Geography): void {
  const { domains } = geography;
  for (const [index, { name, join }] of domains.entries()) {
    for (const [place, other] of join.entries()) {
      const path = ['domains', index, 'join', place];
      if (geography.domain(other, path) === name) throw new Mistake(path, 'names its own domain. Give another.');
      if (domains.some((joined) => joined.name === other && joined.nat)) {
        throw new Mistake(path, `names ${quote(other)}, which cannot be dialled behind its NAT. Let that one join.`);
      }
    }
  }
  const names = domains.map(({ name }) => name);
  const islands = islandsOf(names, joinsOf(domains));
  const stranded = names.findIndex((name) => islands.get(name) !== 0);
  if (stranded >= 0) {
    throw new Mistake(['domains', stranded], `has no path to ${quote(names[0])}. Give one of the two sides a join.`);
  }
}

/** Reads the two ends of a link, which must be one that the mediators make. */
export function linkFinder(domains: readonly TiedDomain[]): (ends: readonly string[], path: KeyPath) => Edge {
  const links = linksOf(domains);
  return ([one = '', other = '', ...more], path) => {
    if (other === '' || more.length > 0) throw new Mistake(path, 'must name two domains, like [north, south].');
    const link = links.find((edge) => isBetween(edge, one, other));
    if (link !== undefined) return link;
    const neighbours = neighboursOf(links).get(one)?.slice(0, 8).join(', ') ?? 'nobody';
    throw new Mistake(path, `names no link: ${quote(one)} links to ${neighbours}, and not to ${quote(other)}.`);
  };
}
