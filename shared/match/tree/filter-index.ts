import type { Attributes } from '../language/attributes.js';
import { costOf } from '../language/cost.js';
import { compileDegree } from '../language/degree.js';
import type { Filter } from '../language/filter.js';
import { Dimensions } from './dimensions.js';
import type { Judge, Matches, Search, Subscription } from './node.js';
import { clausesOf } from './normal-form.js';
import { ShardedMap } from './sharded-map.js';
import { Tree } from './tree.js';

const AT_ONCE: Judge<unknown> = { degreeOf: (_id, residue, event) => residue.degreeOf(event) };

/** Parsed filters by id. `Matcher` is its public face. */
export class FilterIndex<Id> {
  /** No string, prefix or suffix that it has ever narrowed by is longer. */
  longestText = 0;
  readonly #subscriptions = new ShardedMap<Id, Subscription<Id>>();
  readonly #dimensions = new Dimensions();
  readonly #tree = new Tree<Id>();
  #addCount = 0;
  #searchCount = 0;

  get size(): number {
    return this.#subscriptions.size;
  }

  add(id: Id, { tree, threshold }: Filter): void {
    const clauses = clausesOf(tree, threshold);
    const isExact = clauses.every(({ exact }) => exact);
    const residue = isExact ? undefined : { ...costOf(tree), degreeOf: compileDegree(tree, threshold) };
    const homes = clauses.length > 1 ? [] : undefined;
    const owner: Subscription<Id> = { id, residue, homes, settledIn: 0, place: this.#addCount++ };
    this.remove(id);
    this.#subscriptions.set(id, owner);
    for (const { conditions, exact } of clauses) {
      for (const { text = '' } of conditions) this.longestText = Math.max(this.longestText, text.length);
      this.#tree.insert({ owner, exact, checks: conditions.map((condition) => this.#dimensions.acquire(condition)) });
    }
    // A copy has none of the spare room that pushing leaves.
    if (Array.isArray(owner.homes)) owner.homes = owner.homes.slice();
  }

  remove(id: Id): boolean {
    const owner = this.#subscriptions.get(id);
    if (!owner) return false;
    this.#subscriptions.delete(id);
    this.#tree.remove(owner, (check) => this.#dimensions.release(check));
    return true;
  }

  *ids(): Generator<Id> {
    for (const { id } of this.#subscriptions.values()) yield id;
  }

  /** Higher for an id that was added later. */
  placeOf(id: Id): number {
    return this.#subscriptions.get(id)?.place ?? Infinity;
  }

  search(event: Attributes, judge: Judge<Id> = AT_ONCE): Matches<Id> {
    const reading = this.#dimensions.read(event);
    const search: Search<Id> = { event, reading, judge, serial: ++this.#searchCount, found: [], degrees: undefined };
    this.#tree.search(search);
    return search;
  }
}
