import { isBetween, islandsOf, linksOf, type Edge, type TiedDomain } from '../graph.js';
import { type Span, union } from '../plan.js';

/**
 * A time in which a mediator, or with `other` one of its links, is not counted on. These may overlap. A mediator that
 * is only slow may still be chosen as a relay, since routes go by the number of links.
 */
export interface Break extends Span {
  readonly domain: string;
  readonly other?: string;
  readonly isOnlySlow?: boolean;
}

/** A time in which no break begins or ends. */
interface Era extends Span {
  /** Holds only the mediators that work. */
  readonly islands: ReadonlyMap<string, number>;
  /** The links that work, if no longer path can be counted on. */
  readonly onlyLinks: readonly Edge[] | undefined;
}

/** When a path of working links and mediators led from one domain to another. */
export class Connectivity {
  readonly #domains: readonly string[];
  readonly #eras: Era[] = [];
  readonly #paths = new Map<string, readonly Span[]>();

  constructor(domains: readonly TiedDomain[], breaks: readonly Break[]) {
    this.#domains = domains.map(({ name }) => name);
    const links = linksOf(domains);
    const starts = [...new Set([0, ...breaks.flatMap(({ fromMs, toMs }) => [fromMs, toMs])])].sort((a, b) => a - b);
    const toCome = breaks.toSorted((a, b) => b.fromMs - a.fromMs);
    let current: Break[] = [];
    for (const [index, fromMs] of starts.entries()) {
      const begun = toCome.splice(toCome.findLastIndex((one) => one.fromMs > fromMs) + 1);
      current = current.concat(begun).filter(({ toMs }) => toMs > fromMs);
      this.#eras.push(this.#era({ fromMs, toMs: starts[index + 1] ?? Infinity }, links, current));
    }
  }

  between(here: string, there: string): readonly Span[] {
    const key = `${here} ${there}`;
    const isOpen = ({ islands, onlyLinks }: Era): boolean =>
      islands.has(here) &&
      islands.get(here) === islands.get(there) &&
      (here === there || (onlyLinks?.some((link) => isBetween(link, here, there)) ?? true));
    const spans = this.#paths.get(key) ?? union(this.#eras.filter(isOpen));
    this.#paths.set(key, spans);
    return spans;
  }

  /** When every mediator works, and reaches every other. */
  whole(): Span[] {
    return union(
      this.#eras.filter(({ islands }) => islands.size === this.#domains.length && new Set(islands.values()).size === 1),
    );
  }

  #era(span: Span, links: readonly Edge[], breaks: readonly Break[]): Era {
    const out = new Set(breaks.map(({ domain, other }) => (other === undefined ? domain : `${domain} ${other}`)));
    const working = links.filter(([a, b]) => ![a, b, `${a} ${b}`, `${b} ${a}`].some((part) => out.has(part)));
    const up = this.#domains.filter((domain) => !out.has(domain));
    const onlyLinks = breaks.some(({ isOnlySlow }) => isOnlySlow) ? working : undefined;
    return { ...span, islands: islandsOf(up, working), onlyLinks };
  }
}
