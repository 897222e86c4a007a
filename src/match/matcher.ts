import { EsperantoError, quote } from '../platform/errors.js';
import { isStruct } from './language/attributes.js';
import type { Attributes } from './language/attributes.js';
import { compileTest, parseFilter } from './language/filter.js';
import { Dimensions } from './tree/dimensions.js';
import type { Subscription } from './tree/node.js';
import { clausesOf } from './tree/normal-form.js';
import { ShardedMap } from './tree/sharded-map.js';
import { Tree } from './tree/tree.js';

/** Finds the filters that an event satisfies, without trying each. Ids compare as a Map's keys do. */
export class Matcher<Id = number | string> {
  readonly #subscriptions = new ShardedMap<Id, Subscription<Id>>();
  readonly #dimensions = new Dimensions();
  readonly #tree = new Tree<Id>();
  #matchCount = 0;

  get size(): number {
    return this.#subscriptions.size;
  }

  /** Replaces any filter that the id has. A bad filter throws `invalid_argument` and changes nothing. */
  add(id: Id, filterText: string): void {
    const { tree } = parseFilter(filterText);
    const clauses = clausesOf(tree);
    const test = clauses.every(({ exact }) => exact) ? undefined : compileTest(tree);
    const owner: Subscription<Id> = { id, test, homes: clauses.length > 1 ? [] : undefined, settledIn: 0 };
    this.remove(id);
    this.#subscriptions.set(id, owner);
    for (const { conditions, exact } of clauses) {
      this.#tree.insert({ owner, exact, checks: conditions.map((condition) => this.#dimensions.acquire(condition)) });
    }
    // A copy has none of the spare room that pushing leaves.
    if (Array.isArray(owner.homes)) owner.homes = owner.homes.slice();
  }

  /** False if the id has no filter. */
  remove(id: Id): boolean {
    const owner = this.#subscriptions.get(id);
    if (!owner) return false;
    this.#subscriptions.delete(id);
    this.#tree.remove(owner, (check) => this.#dimensions.release(check));
    return true;
  }

  /** The ids whose filters are true of the attributes, each once, in no particular order. */
  match(attributes: Attributes): Id[] {
    if (!isStruct(attributes) || attributes instanceof Map) {
      throw new EsperantoError(
        'invalid_argument',
        `Cannot match ${quote(attributes)}. Pass a plain object of attributes, such as { temp: -2 }.`,
      );
    }
    const found: Id[] = [];
    const reading = this.#dimensions.read(attributes);
    this.#tree.search({ event: attributes, reading, serial: ++this.#matchCount, found });
    return found;
  }
}
