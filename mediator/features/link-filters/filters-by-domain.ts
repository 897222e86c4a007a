import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import {
  type Announce,
  type FilterTable,
  FilterTableSchema,
  SubscriptionSchema,
} from '../../../shared/protocol/gen/pdu_pb.js';
import type { ControlPdu } from '../../../shared/protocol/hop.js';
import type { Tuple } from '../../../shared/protocol/tuple.js';
import type { ControlHandler, ControlSink, LinkPolicy, Passage } from '../../contracts.js';
import type { Journal, Needs } from '../../store/journal.js';
import { checkTable, filtersFor, type LinkFilters } from '../../links/filter-table.js';
import { filterOf } from '../../services/events/subscribers.js';
import type { Evaluator } from '../../services/matching/evaluator.js';
import { PathFilter } from './path-filter.js';
import { Verdicts } from './verdicts.js';

type Context = Needs<'domain' | 'counts' | 'journal'>;

const TABLE = 'filters';

/** The present path to a domain. Without filters it has nothing to pay for. */
interface Path {
  readonly neighbour: ControlSink;
  readonly via: readonly string[];
  readonly outbound: PathFilter | undefined;
  readonly inbound: PathFilter | undefined;
  /** The tables that have been sent over it, by domain. */
  readonly introduced: Map<string, FilterTable>;
}

/**
 * Judges events by link filters: those that the mediators on a path have for one another, and those between each of
 * them and each domain on the event's trail. A domain that cannot be reached has no path, and so none yet.
 */
export class FiltersByDomain implements LinkPolicy, ControlHandler {
  readonly tables: FilterTables;
  readonly #context: Context;
  readonly #verdicts: Verdicts;
  readonly #paths = new Map<string, Path>();
  readonly #keptBack = new Map<string, number>();
  #filteredPaths = 0;

  constructor(context: Context, own: FilterTable, evaluator: Evaluator) {
    this.#context = context;
    this.#verdicts = new Verdicts(evaluator);
    this.tables = new FilterTables(context.journal, own);
  }

  get hasFilters(): boolean {
    return this.#filteredPaths > 0 || !this.tables.isEmpty;
  }

  outbound(domain: string): PathFilter | undefined {
    return this.#paths.get(domain)?.outbound;
  }

  inbound(domain: string): PathFilter | undefined {
    return this.#paths.get(domain)?.inbound;
  }

  isFiltered(domain: string): boolean {
    return (this.outbound(domain) ?? this.inbound(domain)) !== undefined;
  }

  open(domain: string, { via, outbound, inbound, tables }: Passage, neighbour: ControlSink): void {
    this.close(domain);
    const pathFilterOf = (texts: readonly string[]): PathFilter | undefined =>
      texts.length === 0 ? undefined : PathFilter.of(texts);
    this.#paths.set(domain, {
      neighbour,
      via,
      outbound: pathFilterOf(outbound),
      inbound: pathFilterOf(inbound),
      introduced: new Map(),
    });
    if (outbound.length > 0) this.#filteredPaths++;
    for (const table of tables) this.tables.witness(table);
  }

  close(domain: string): void {
    if (this.#paths.get(domain)?.outbound !== undefined) this.#filteredPaths--;
    this.#paths.delete(domain);
  }

  /** A table that another mediator remembers. What its owner has said on a path that is open outranks that. */
  control(pdu: ControlPdu): void {
    if (pdu.case !== 'filterTable') return;
    const table = checkTable(pdu.value);
    if (!this.#paths.has(table.domain)) this.tables.hear(table);
  }

  rehearse(event: Tuple, ask: () => unknown): Promise<void> | undefined {
    return this.#verdicts.rehearse(event, ask);
  }

  mayLeave(event: Tuple, trail: readonly string[], domain: string): boolean {
    const path = this.#paths.get(domain);
    if (path === undefined) return true;
    if (path.outbound?.passes(event, this.#verdicts) === false) return false;
    return this.#barrier(event, trail, [...path.via, domain]) === undefined;
  }

  mayEnter(event: Tuple, trail: readonly string[], domain: string): boolean {
    if (this.inbound(domain)?.passes(event, this.#verdicts) === false) return false;
    if (this.tables.isEmpty) return true;
    return this.#barrier(event, trail, [...(this.#paths.get(domain)?.via ?? []), this.#context.domain]) === undefined;
  }

  barrierToHere(event: Tuple, sentTo: readonly string[]): string | undefined {
    return sentTo.length === 0 ? undefined : this.#barrier(event, sentTo, [this.#context.domain]);
  }

  /** Sends the link filters of these domains ahead of something that they bind. The reader may never have met them. */
  introduce(to: string, domains: readonly string[]): void {
    const path = this.#paths.get(to);
    if (path === undefined || this.tables.isEmpty) return;
    for (const domain of domains) {
      const table = domain === this.#context.domain || domain === to ? undefined : this.tables.of(domain);
      if (table === undefined || path.introduced.get(domain) === table) continue;
      path.introduced.set(domain, table);
      path.neighbour.control({ case: 'filterTable', value: table });
    }
  }

  announcementFor(domain: string, announce: Announce): Announce {
    return withhold(announce, this.#filtersForTelling(domain, announce.presence?.host ?? ''));
  }

  /** For an operator: the filters on the present path, and the event copies for or from the domain that were kept back. */
  describe(domain: string): { outbound: readonly string[]; inbound: readonly string[]; keptBack: number } {
    const { outbound, inbound } = this.#paths.get(domain) ?? {};
    return {
      outbound: outbound?.texts ?? [],
      inbound: inbound?.texts ?? [],
      keptBack: this.#keptBack.get(domain) ?? 0,
    };
  }

  countKeptBack(domain: string): void {
    this.#keptBack.set(domain, (this.#keptBack.get(domain) ?? 0) + 1);
    this.#context.counts.keptBack++;
  }

  /** What rules out a subscription at `host` for a domain that we tell of it, or for a relay that would read it. */
  #filtersForTelling(domain: string, host: string): PathFilter[] {
    const path = this.#paths.get(domain);
    const own = path?.inbound === undefined ? [] : [path.inbound];
    if (path === undefined || this.tables.isEmpty || host === this.#context.domain) return own;
    const between = [...path.via, domain].map((reader) => this.tables.between(reader, host));
    return [
      ...own,
      ...between.filter(({ length }) => length > 0).map((pathFilters) => pathFilters.reduce((a, b) => a.and(b))),
    ];
  }

  /** The first domain of the trail that keeps the event from one of those ahead, or that one of them takes no such event from. */
  #barrier(event: Tuple, trail: readonly string[], ahead: readonly string[]): string | undefined {
    return trail.find((from) =>
      ahead.some((to) => this.tables.between(from, to).some((pathFilter) => !pathFilter.passes(event, this.#verdicts))),
    );
  }
}

/**
 * The announcement without the subscriptions that any one of the filters rules out. Those cross as bare ids, which let the
 * mediators there hand the device's events over, and keep its named subscriptions alive if it moves to them.
 */
function withhold(announce: Announce, pathFilters: readonly PathFilter[]): Announce {
  if (pathFilters.length === 0) return announce;
  const subscribe = announce.subscribe.map((subscription) => {
    // Calls cross any link, so every mediator has to know the members of a service.
    const filter = subscription.member === undefined ? filterOf(subscription) : undefined;
    if (filter === undefined || !pathFilters.some((pathFilter) => pathFilter.excludes(filter))) return subscription;
    return create(SubscriptionSchema, { id: subscription.id, leaseMs: subscription.leaseMs, withheld: true });
  });
  return { ...announce, subscribe };
}

interface Known {
  readonly table: FilterTable;
  /** By text, each made when it is first needed. */
  readonly pathFilters: Map<string, PathFilter>;
}

/**
 * The link filters of every mediator that has, or once had, any. They are stored, and outlast even a retirement, since
 * they bind the events that came through a domain when its mediator is no longer there to ask.
 */
class FilterTables {
  readonly own: FilterTable;
  readonly #journal: Journal;
  readonly #known = new Map<string, Known>();

  constructor(journal: Journal, own: FilterTable) {
    this.own = own;
    this.#journal = journal;
    if (own.entries.length > 0) this.#set(own);
  }

  get isEmpty(): boolean {
    return this.#known.size === 0;
  }

  async restore(): Promise<void> {
    for (const { value } of await this.#journal.store.records(TABLE)) this.#set(fromBinary(FilterTableSchema, value));
  }

  of(domain: string): FilterTable | undefined {
    return this.#known.get(domain)?.table;
  }

  /** The table is that of a mediator which is running now, and so holds whatever its clock says. */
  witness(table: FilterTable): void {
    const known = this.of(table.domain);
    if (known === undefined ? table.entries.length > 0 : known.version !== table.version) this.#keep(table);
  }

  /** Another mediator passes on what it last knew. */
  hear(table: FilterTable): void {
    if (table.version > (this.of(table.domain)?.version ?? -Infinity)) this.#keep(table);
  }

  /** What an event that has been in one domain must satisfy to reach another. */
  between(from: string, to: string): PathFilter[] {
    return from === to ? [] : [...this.#filterFor(from, 'export', to), ...this.#filterFor(to, 'import', from)];
  }

  #filterFor(owner: string, direction: keyof LinkFilters, other: string): PathFilter[] {
    const known = this.#known.get(owner);
    const text = known === undefined ? '' : filtersFor(known.table, other)[direction];
    if (known === undefined || text === '') return [];
    const pathFilter = known.pathFilters.get(text) ?? PathFilter.of([text]);
    known.pathFilters.set(text, pathFilter);
    return [pathFilter];
  }

  #keep(table: FilterTable): void {
    if (table.domain === this.own.domain) return;
    this.#set(table);
    this.#journal.record(TABLE, table.domain, () => toBinary(FilterTableSchema, table));
  }

  #set(table: FilterTable): void {
    this.#known.set(table.domain, { table, pathFilters: new Map() });
  }
}
