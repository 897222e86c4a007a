import type { Candidate } from './candidate.js';
import { Postings, type Entry } from './postings.js';
import { matches, type Pattern } from './template.js';
import { termsOfCandidate, termsOfPattern } from './terms.js';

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
