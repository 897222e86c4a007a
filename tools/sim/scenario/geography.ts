import { quote } from '../../../shared/base/errors.js';
import { suggest } from '../../../shared/base/spelling.js';
import { type KeyPath, Mistake } from '../../../shared/node/yaml-file.js';
import { type Edge, isBetween, islandsOf, joinsOf, linksOf, neighboursOf, type TiedDomain } from '../graph.js';
import { DEFAULT_ACCESS, LINK_PROFILES, type LinkQuality } from '../link-quality.js';
import type { Plan } from '../plan.js';
import type { TimeRange } from './fields.js';
import type { Scenario } from './schema.js';

type LinkEntry = Scenario['domains'][number]['access'];

/** Holds only what the entry and its profile give. */
export function changesOf(link: LinkEntry): Partial<LinkQuality> {
  const { profile, delay, jitter, mtu, udp, bandwidth, buffer, ...shares } = link ?? {};
  const named = {
    delayMs: delay,
    jitterMs: jitter,
    mtuBytes: mtu,
    udp,
    bytesPerSecond: bandwidth,
    bufferMs: buffer,
    ...shares,
  };
  const given = Object.entries(named).filter(([, value]) => value !== undefined);
  return { ...(profile && LINK_PROFILES[profile]), ...Object.fromEntries(given) };
}

export function qualityOf(link: LinkEntry, usual: LinkQuality): LinkQuality {
  return { ...usual, ...changesOf(link) };
}

/** Somewhere for a device to be: an area, or anywhere in a domain. */
export interface Location {
  readonly name: string;
  /** Missing for a dead zone. */
  readonly domain?: string | undefined;
  readonly isArea: boolean;
  /** Only if it is not the domain's. */
  readonly link?: LinkQuality | undefined;
  readonly dwell?: TimeRange | undefined;
  readonly neighbours: Set<Location>;
}

/** A scenario's domains and coverage areas. */
export class Geography {
  readonly domains: Plan['domains'];
  readonly areas: readonly Location[];
  readonly #byName = new Map<string, Location>();

  constructor({ domains, areas, links }: Scenario) {
    const usual = qualityOf(links?.access, DEFAULT_ACCESS);
    const founder = domains.find(({ nat }) => !nat)?.name;
    this.domains = domains.map(({ name, access, backbone, join, mesh, nat, keepalive }, index) => {
      this.#define({ name, domain: name, isArea: false, neighbours: new Set() }, ['domains', index]);
      const usualJoin = founder === undefined || founder === name ? [] : [founder];
      const own = { access: qualityOf(access, usual), ...(backbone && { backbone: changesOf(backbone) }) };
      return { name, ...own, join: join ?? usualJoin, mesh, nat, keepaliveMs: keepalive };
    });
    this.areas = areas.map(({ name, domain, link, dwell }, index) => {
      const path = ['areas', index];
      if (domain !== undefined) this.domain(domain, [...path, 'domain']);
      else if (link !== undefined) {
        throw new Mistake([...path, 'link'], 'leads nowhere. Give the area a domain, or no link if it is a dead zone.');
      }
      const quality = link && qualityOf(link, this.domains.find((known) => known.name === domain)?.access ?? usual);
      return this.#define({ name, domain, isArea: true, link: quality, dwell, neighbours: new Set() }, path);
    });
    for (const [index, { name, neighbours }] of areas.entries()) {
      const here = this.area(name, []);
      for (const [place, other] of neighbours.entries()) {
        const there = this.area(other, ['areas', index, 'neighbours', place]);
        here.neighbours.add(there);
        there.neighbours.add(here);
      }
    }
  }

  domain(name: string, path: KeyPath): string {
    return this.#find(name, path, 'domains', ({ isArea }) => !isArea).name;
  }

  area(name: string, path: KeyPath): Location {
    return this.#find(name, path, 'areas', ({ isArea }) => isArea);
  }

  location(name: string, path: KeyPath): Location {
    return this.#find(name, path, this.areas.length > 0 ? 'areas or domains' : 'domains', () => true);
  }

  #find(name: string, path: KeyPath, sort: string, fits: (location: Location) => boolean): Location {
    const found = this.#byName.get(name);
    if (found !== undefined && fits(found)) return found;
    const names = [...this.#byName.values()].filter(fits).map((location) => location.name);
    const hint = names.length === 0 ? `List it under ${sort}.` : suggest(name, names);
    throw new Mistake(path, `names ${quote(name)}, which is not among the ${sort}. ${hint}`);
  }

  #define(location: Location, path: KeyPath): Location {
    if (this.#byName.has(location.name)) throw new Mistake(path, `repeats ${quote(location.name)}. Name it once.`);
    this.#byName.set(location.name, location);
    return location;
  }
}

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
