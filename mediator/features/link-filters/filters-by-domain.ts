import type { FilterTable } from '../../../shared/protocol/gen/pdu_pb.js';
import type { Tuple } from '../../../shared/protocol/tuple.js';
import type { Context } from '../../context.js';
import type { Passage } from '../../links/links.js';
import { FilterTables } from './filter-tables.js';
import { PathFilter } from './path-filter.js';

/** The present path to a domain. Without filters it has no sieves, and nothing to pay for. */
interface Path {
  readonly via: readonly string[];
  readonly outbound: PathFilter | undefined;
  readonly inbound: PathFilter | undefined;
  /** The domains whose tables came with the path. */
  readonly witnessed: Set<string>;
}

/**
 * Judges events by link filters: those that the mediators on a path have for one another, and those between each of
 * them and each domain on the event's trail. A domain that cannot be reached has no path, and so none yet.
 */
export class FiltersByDomain {
  readonly tables: FilterTables;
  readonly #context: Context;
  readonly #paths = new Map<string, Path>();
  readonly #keptBack = new Map<string, number>();
  #filteredPaths = 0;

  constructor(context: Context, own: FilterTable) {
    this.#context = context;
    this.tables = new FilterTables(context.journal, own);
  }

  /** Whether any event may have a filter to pass. */
  get hasFilters(): boolean {
    return this.#filteredPaths > 0 || !this.tables.isEmpty;
  }

  outbound(domain: string): PathFilter | undefined {
    return this.#paths.get(domain)?.outbound;
  }

  inbound(domain: string): PathFilter | undefined {
    return this.#paths.get(domain)?.inbound;
  }

  /** After a reroute, this replaces the filters of the old path. */
  open(domain: string, { via, outbound, inbound, tables }: Passage): void {
    this.close(domain);
    const sieveOf = (texts: readonly string[]): PathFilter | undefined =>
      texts.length === 0 ? undefined : PathFilter.of(texts);
    const witnessed = new Set(tables.map((table) => table.domain));
    this.#paths.set(domain, { via, outbound: sieveOf(outbound), inbound: sieveOf(inbound), witnessed });
    if (outbound.length > 0) this.#filteredPaths++;
    for (const table of tables) this.tables.witness(table);
  }

  close(domain: string): void {
    if (this.#paths.get(domain)?.outbound !== undefined) this.#filteredPaths--;
    this.#paths.delete(domain);
  }

  /** Whether the path to one domain brought the table of another, or of that one. */
  hasWitnessed(domain: string, owner: string): boolean {
    return this.#paths.get(domain)?.witnessed.has(owner) === true;
  }

  /** A table that the mediator of `teller` has sent by itself. What its owner says outranks what others remember. */
  told(teller: string, table: FilterTable): void {
    if (table.domain === teller) {
      this.#paths.get(teller)?.witnessed.add(teller);
      this.tables.witness(table);
    } else if (!this.hasWitnessed(table.domain, table.domain)) this.tables.hear(table);
  }

  mayLeave(event: Tuple, trail: readonly string[], domain: string): boolean {
    const path = this.#paths.get(domain);
    if (path === undefined) return true;
    if (path.outbound?.passes(event) === false) return false;
    return this.#barrier(event, trail, [...path.via, domain]) === undefined;
  }

  mayEnter(event: Tuple, trail: readonly string[], domain: string): boolean {
    if (this.inbound(domain)?.passes(event) === false) return false;
    if (this.tables.isEmpty) return true;
    return this.#barrier(event, trail, [...(this.#paths.get(domain)?.via ?? []), this.#context.domain]) === undefined;
  }

  /** The domain from which its publisher has brought an event that may not reach this one, if there is any. */
  barrierToHere(event: Tuple, sentTo: readonly string[]): string | undefined {
    return sentTo.length === 0 ? undefined : this.#barrier(event, sentTo, [this.#context.domain]);
  }

  /** What rules out a subscription at `host` for a domain that we tell of it, or for a relay that would read it. */
  sievesForTelling(domain: string, host: string): PathFilter[] {
    const path = this.#paths.get(domain);
    const own = path?.inbound === undefined ? [] : [path.inbound];
    if (path === undefined || this.tables.isEmpty || host === this.#context.domain) return own;
    const between = [...path.via, domain].map((reader) => this.tables.between(reader, host));
    return [...own, ...between.filter(({ length }) => length > 0).map((sieves) => sieves.reduce((a, b) => a.and(b)))];
  }

  /** Event copies for or from the domain. */
  keptBack(domain: string): number {
    return this.#keptBack.get(domain) ?? 0;
  }

  countKeptBack(domain: string): void {
    this.#keptBack.set(domain, this.keptBack(domain) + 1);
    this.#context.counts.keptBack++;
  }

  /** The first domain of the trail that keeps the event from one of those ahead, or that one of them takes no such event from. */
  #barrier(event: Tuple, trail: readonly string[], ahead: readonly string[]): string | undefined {
    return trail.find((from) =>
      ahead.some((to) => this.tables.between(from, to).some((sieve) => !sieve.passes(event))),
    );
  }
}
