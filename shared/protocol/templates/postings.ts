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
export class Postings<Content> {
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
