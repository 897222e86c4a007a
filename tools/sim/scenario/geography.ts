import { quote } from '../../../shared/base/errors.js';
import { suggest } from '../../../shared/base/spelling.js';
import { Mistake, type KeyPath } from '../../../shared/node/yaml-file.js';
import { DEFAULT_ACCESS, type LinkQuality } from '../link-quality.js';
import type { Plan } from '../plan.js';
import type { TimeRange } from './fields.js';
import { qualityOf } from './links.js';
import type { Scenario } from './schema.js';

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
    this.domains = domains.map(({ name, access, join, mesh, nat }, index) => {
      this.#define({ name, domain: name, isArea: false, neighbours: new Set() }, ['domains', index]);
      const usualJoin = founder === undefined || founder === name ? [] : [founder];
      return { name, access: qualityOf(access, usual), join: join ?? usualJoin, mesh, nat };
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
