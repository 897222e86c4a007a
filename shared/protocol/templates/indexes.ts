import { type Candidate, type Parameters, shorten } from './candidate.js';
import { familyOf, matches, type Pattern } from './template.js';

// A term is one fact about a tuple, as a string. A tuple that matches a pattern has every one of the pattern's terms,
// so any of them narrows a search. The converse need not hold: the indexes leave the last word to `matches`.

function valueTerm(to: string, name: string, key: string): string {
  return shorten(`${to} =${key}${name}`);
}

function typeTerm(to: string, name: string, type: string): string {
  return shorten(`${to} :${familyOf(type)}:${name}`);
}

function senderTerm(to: string, from: string): string {
  return `${to} <${from}`;
}

function schemaTerm(to: string, parameters: Parameters): string {
  const parts = [...parameters].map(([name, { type }]) => `${name}:${familyOf(type)}`);
  return shorten(`${to} (${parts.sort().join()})`);
}

function termsOfCandidate({ to, from, parameters }: Candidate): string[] {
  const terms = [to, senderTerm(to, from), schemaTerm(to, parameters)];
  for (const [name, { type, key = '' }] of parameters) terms.push(valueTerm(to, name, key), typeTerm(to, name, type));
  return terms;
}

/** At least one term, with those first that are likely to be rarest. */
function termsOfPattern({ to, from, open, parameters }: Pattern): string[] {
  const terms: string[] = [];
  for (const [name, { key }] of parameters) if (key !== undefined) terms.push(valueTerm(to, name, key));
  if (from !== undefined) terms.push(senderTerm(to, from));
  if (open) {
    for (const [name, { type, key }] of parameters) if (key === undefined) terms.push(typeTerm(to, name, type));
  } else if (parameters.size > 0) {
    terms.push(schemaTerm(to, parameters));
  }
  return terms.length > 0 ? terms : [to];
}

/** Something filed under one or more terms. */
export interface Entry<Content> {
  /** Grows with each entry filed. */
  readonly order: number;
  /** Undefined once removed. */
  content: Content | undefined;
  readonly lists: readonly PostingList<Content>[];
}

/**
 * The entries filed under one term, oldest first. An array with gaps rather than a Set, because V8 walks over a Set's
 * deleted entries to find its first, which makes draining one from the front quadratic.
 */
export class PostingList<Content> {
  entries: Entry<Content>[] = [];
  /** Entries before this position are all removed. */
  head = 0;
  size = 0;

  add(entry: Entry<Content>): void {
    // Most lists hold one entry, and `push` would reserve room for seventeen.
    if (this.size++ === 0) this.entries = [entry];
    else this.entries.push(entry);
  }

  noteRemoval(): void {
    if (--this.size * 2 < this.entries.length) {
      this.entries = this.entries.filter((entry) => entry.content !== undefined);
      this.head = 0;
    }
    while (this.head < this.entries.length && this.entries[this.head]?.content === undefined) this.head++;
  }

  /** The position of the first entry whose order is at least `order`. */
  seek(order: number): number {
    let low = this.head;
    let high = this.entries.length;
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.entries[middle]?.order ?? order) < order) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

/** An inverted index: from terms to entries. */
class Postings<Content> {
  readonly #lists = new Map<string, PostingList<Content>>();
  #emptyLists = 0;
  #nextOrder = 0;

  get nextOrder(): number {
    return this.#nextOrder;
  }

  list(term: string): PostingList<Content> | undefined {
    return this.#lists.get(term);
  }

  /** The first of the terms with the fewest entries. */
  rarest(terms: readonly string[]): string {
    const sizeOf = (term: string): number => this.#lists.get(term)?.size ?? 0;
    return terms.reduce((best, term) => (sizeOf(term) < sizeOf(best) ? term : best));
  }

  add(terms: readonly string[], content: Content): Entry<Content> {
    const entry = { order: this.#nextOrder++, content, lists: terms.map((term) => this.#listToFill(term)) };
    for (const list of entry.lists) list.add(entry);
    return entry;
  }

  remove(entry: Entry<Content>): void {
    entry.content = undefined;
    for (const list of entry.lists) {
      list.noteRemoval();
      if (list.size === 0) this.#emptyLists++;
    }
    // Empty lists go in batches. Deleting and setting one key over and over, as a value that keeps coming and going
    // would, grows a chain of dead entries in a large Map that every later miss must walk.
    if (this.#emptyLists * 2 <= this.#lists.size) return;
    for (const [term, list] of this.#lists) if (list.size === 0) this.#lists.delete(term);
    this.#emptyLists = 0;
  }

  #listToFill(term: string): PostingList<Content> {
    let list = this.#lists.get(term);
    if (list === undefined) this.#lists.set(term, (list = new PostingList()));
    else if (list.size === 0) this.#emptyLists--;
    return list;
  }
}

interface Waiting<Item> {
  readonly pattern: Pattern;
  readonly item: Item;
}

/** Waiting templates, searched by tuple. Each is filed under one term: the one that the fewest others are under. */
export class PatternIndex<Item> {
  readonly #postings = new Postings<Waiting<Item>>();
  readonly #entries = new Map<Item, Entry<Waiting<Item>>>();

  get size(): number {
    return this.#entries.size;
  }

  /** Adding an item again replaces it, and makes it the newest. */
  add(pattern: Pattern, item: Item): void {
    this.delete(item);
    const term = this.#postings.rarest(termsOfPattern(pattern));
    this.#entries.set(item, this.#postings.add([term], { pattern, item }));
  }

  delete(item: Item): boolean {
    const entry = this.#entries.get(item);
    if (entry !== undefined) this.#postings.remove(entry);
    return this.#entries.delete(item);
  }

  /** The items whose patterns match, oldest first. */
  matching(candidate: Candidate): Item[] {
    if (this.size === 0) return [];
    const found: { order: number; item: Item }[] = [];
    for (const term of termsOfCandidate(candidate)) {
      for (const { order, content } of this.#postings.list(term)?.entries ?? []) {
        if (content !== undefined && matches(content.pattern, candidate)) found.push({ order, item: content.item });
      }
    }
    return found.sort((a, b) => a.order - b.order).map(({ item }) => item);
  }
}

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
