import { toBinary } from '@bufbuild/protobuf';
import { MalformedError } from '../../shared/base/bytes.js';
import { isName } from '../../shared/protocol/address.js';
import { type FilterTable, FilterTableSchema } from '../../shared/protocol/gen/pdu_pb.js';
import type { PathFilters } from '../contracts.js';

export const EVERY_OTHER = '*';
/** A table shares one frame with the members of the largest federation. */
export const FILTER_TABLE_BYTES = 64 * 1024;

/** The longest text of one filter, in UTF-8. */
export const LINK_FILTER_BYTES = 8 * 1024;

/** What one mediator lets in from a domain, and out to it. An empty text lets everything pass. */
export interface LinkFilters {
  readonly import: string;
  readonly export: string;
}

export function filtersFor({ entries }: FilterTable, domain: string): LinkFilters {
  const [named, fallback] = [domain, EVERY_OTHER].map((name) => entries.find((entry) => entry.domain === name));
  const textOf = (direction: keyof LinkFilters): string => {
    const text = named?.[direction] ?? fallback?.[direction] ?? 'true';
    return text === 'true' ? '' : text;
  };
  return { export: textOf('export'), import: textOf('import') };
}

/** What one mediator on a path asks of the events that go from its first domain to its last, and of those that go back. */
export function filtersAlong(table: FilterTable, path: readonly string[]): PathFilters {
  const place = path.indexOf(table.domain);
  const before = path.slice(0, place).map((domain) => filtersFor(table, domain));
  const after = path.slice(place + 1).map((domain) => filtersFor(table, domain));
  return {
    outbound: distinctFilters([...before.map((filters) => filters.import), ...after.map((filters) => filters.export)]),
    inbound: distinctFilters([...before.map((filters) => filters.export), ...after.map((filters) => filters.import)]),
  };
}

export function distinctFilters(texts: readonly (string | undefined)[]): string[] {
  return [...new Set(texts)].flatMap((text) => (text ? [text] : []));
}

export function bytesOf(table: FilterTable): number {
  return toBinary(FilterTableSchema, table).length;
}

export function checkTable(table: FilterTable): FilterTable {
  if (!isName(table.domain) || !Number.isFinite(table.version) || bytesOf(table) > FILTER_TABLE_BYTES)
    throw new MalformedError('a table of filters is out of bounds');
  checkFilters(table.entries.flatMap((entry) => [entry.export ?? '', entry.import ?? '']));
  return table;
}

export function checkFilters(texts: readonly string[]): void {
  if (texts.some((text) => Buffer.byteLength(text) > LINK_FILTER_BYTES))
    throw new MalformedError('a filter is too long');
}
