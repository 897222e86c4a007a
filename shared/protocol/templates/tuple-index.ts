import { shorten, type Candidate } from './candidate.js';
import { Postings, type Entry } from './postings.js';
import { matches, type Pattern } from './template.js';
import { termsOfCandidate, termsOfPattern } from './terms.js';

/** A search that passes over more entries than this leaves a bookmark. */
const LONG_SEARCH = 16;
const MAX_BOOKMARKS = 4096;

interface Held<Item> {
  readonly candidate: Candidate;
  readonly item: Item;
}

function identityOf({ to, from, open, parameters }: Pattern): string {
  return shorten(JSON.stringify([to, from, open, [...parameters]]));
}

/** Tuples at rest, searched by template. A search looks only at those that share the template's rarest term. */
export class TupleIndex<Item> {
  readonly #postings = new Postings<Held<Item>>();
  readonly #entries = new Map<Item, Entry<Held<Item>>>();
  /**
   * For a pattern, the order below which nothing matches. Terms can each be common and yet rare together; without
   * this, every take with such a template would pass over the same tuples again.
   */
  readonly #bookmarks = new Map<string, number>();

  get size(): number {
    return this.#entries.size;
  }

  /** Adding an item again replaces it, and makes it the newest. */
  add(candidate: Candidate, item: Item): void {
    this.delete(item);
    this.#entries.set(item, this.#postings.add(termsOfCandidate(candidate), { candidate, item }));
  }

  delete(item: Item): boolean {
    const entry = this.#entries.get(item);
    if (entry !== undefined) this.#postings.remove(entry);
    return this.#entries.delete(item);
  }

  /** The oldest item that matches. */
  first(pattern: Pattern): Item | undefined {
    const list = this.#postings.list(this.#postings.rarest(termsOfPattern(pattern)));
    if (list === undefined) return undefined;
    let identity: string | undefined;
    let position = list.head;
    let entry = list.entries[position];
    for (let passed = 0; entry !== undefined; entry = list.entries[position]) {
      if (entry.content !== undefined && matches(pattern, entry.content.candidate)) break;
      position++;
      if (++passed === LONG_SEARCH) {
        identity = identityOf(pattern);
        position = Math.max(position, list.seek(this.#bookmarks.get(identity) ?? 0));
      }
    }
    if (identity !== undefined) this.#bookmark(identity, entry?.order ?? this.#postings.nextOrder);
    return entry?.content?.item;
  }

  #bookmark(identity: string, order: number): void {
    if (this.#bookmarks.size >= MAX_BOOKMARKS && !this.#bookmarks.has(identity)) this.#bookmarks.clear();
    this.#bookmarks.set(identity, order);
  }
}
