import { create } from '@bufbuild/protobuf';
import { invalid, messageOf, quote } from '../../../shared/base/errors.js';
import { suggest } from '../../../shared/base/spelling.js';
import { parseFilter } from '../../../shared/match/language/filter.js';
import { checkName } from '../../../shared/protocol/address.js';
import { type FilterTable, FilterTableSchema } from '../../../shared/protocol/gen/pdu_pb.js';
import { isRecord } from '../../../shared/protocol/values/codec.js';
import { bytesOf, EVERY_OTHER, FILTER_TABLE_BYTES, LINK_FILTER_BYTES } from '../../links/filter-table.js';

export const DIRECTIONS = ['export', 'import'] as const;

/** The events that may pass between this domain and another, by any path, as filters. `'true'` lets all pass, and `'false'` none. */
export interface LinkOptions {
  /** What may reach the other domain from here. */
  readonly export?: string;
  /** What may come from it. */
  readonly import?: string;
}

/** By the other domain. `'*'` stands in for each filter that a domain is not given. */
export type LinkTable = Readonly<Record<string, LinkOptions>>;

/** The filters as other mediators are told them. */
export function tableOf(links: LinkTable, domain: string, version: number): FilterTable {
  const entries = Object.entries(links).map(([name, filters]) => ({ ...filters, domain: name }));
  return create(FilterTableSchema, { domain, version, entries });
}

/** Returns a copy, with the filters trimmed. */
export function checkLinks(links: unknown = {}): LinkTable {
  if (!isPlainRecord(links)) {
    throw invalid(`links is ${quote(links)}. Give an object, like { south: { export: 'level > 2' } }.`);
  }
  return Object.fromEntries(Object.entries(links).map(([name, link]) => [name, checkLink(name, link)]));
}

export function checkLinksOf(links: LinkTable, domain: string): void {
  const bytes = bytesOf(tableOf(links, domain, 1));
  if (bytes > FILTER_TABLE_BYTES) {
    throw invalid(
      `The link filters take ${bytes} bytes together, and a mediator has at most ${FILTER_TABLE_BYTES}. Shorten them, or give the one that most domains have to '*'.`,
    );
  }
  if (!Object.hasOwn(links, domain)) return;
  throw invalid(
    `A link filter names ${domain}, which is this mediator's own domain. Name another domain, or '*' for all.`,
  );
}

function checkLink(name: string, link: unknown): LinkOptions {
  if (name !== EVERY_OTHER) checkName(name, 'A key of links');
  if (!isPlainRecord(link)) {
    throw invalid(`links.${name} is ${quote(link)}. Give an object, like { export: 'level > 2' }.`);
  }
  const given = Object.entries(link).filter(([, text]) => text !== undefined);
  return Object.fromEntries(
    given.map(([key, text]) => {
      const what = `links.${name}.${key}`;
      if (!DIRECTIONS.some((known) => known === key))
        throw invalid(`${what} is not known. ${suggest(key, DIRECTIONS)}`);
      const fault = faultOfLinkFilter(text);
      if (fault !== undefined) throw invalid(`${what} ${fault}`);
      return [key, String(text).trim()];
    }),
  );
}

/** A Map would pass for an object without keys, and leave every link open. */
function isPlainRecord(value: unknown): value is Record<string, unknown> {
  return isRecord(value) && !(value instanceof Map);
}

/** What is wrong with a filter, to continue a sentence that starts with its name. */
export function faultOfLinkFilter(text: unknown): string | undefined {
  if (typeof text !== 'string') return `is ${quote(text)}. Give a filter as text, like 'level > 2'.`;
  // An unset variable in a script must not open a link.
  if (text.trim() === '') return 'is empty. Give a filter, or true to let every event pass, or false for none.';
  if (Buffer.byteLength(text.trim()) > LINK_FILTER_BYTES)
    return `is longer than ${LINK_FILTER_BYTES} bytes. Shorten it.`;
  try {
    // The language refuses `false`, which is of no use in a subscription.
    if (text.trim() !== 'false') parseFilter(text.trim());
    return undefined;
  } catch (error) {
    return `is refused. ${messageOf(error)}`;
  }
}
