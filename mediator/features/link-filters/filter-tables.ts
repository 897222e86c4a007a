import { fromBinary, toBinary } from '@bufbuild/protobuf';
import { type FilterTable, FilterTableSchema } from '../../../shared/protocol/gen/pdu_pb.js';
import type { Journal } from '../../store/journal.js';
import { filtersFor, type LinkFilters } from '../../links/filter-table.js';
import { PathFilter } from './path-filter.js';

const TABLE = 'filters';

interface Known {
  readonly table: FilterTable;
  /** By text, each made when it is first needed. */
  readonly pathFilters: Map<string, PathFilter>;
}

/**
 * The link filters of every mediator that has, or once had, any. They are stored, and outlast even a retirement, since
 * they bind the events that came through a domain when its mediator is no longer there to ask.
 */
export class FilterTables {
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
