import { invalid, quote } from '../base/errors.js';
import { isStruct } from './language/attributes.js';
import type { Attributes } from './language/attributes.js';
import { checkThreshold, parseFilter } from './language/filter.js';
import { FilterIndex } from './tree/filter-index.js';
import type { Matches } from './tree/node.js';

interface AddOptions {
  /** The least degree that matches, from 0 to 1. By default any degree above 0 does. */
  readonly threshold?: number | undefined;
}

function thresholdIn(options: AddOptions): number {
  if (isStruct(options) && Object.keys(options).every((name) => name === 'threshold')) {
    return checkThreshold(options.threshold);
  }
  throw invalid('The only option of add is threshold. Give it in an object, like { threshold: 0.5 }.');
}

/** Finds the filters that an event satisfies, without trying each. Ids compare as a Map's keys do. */
export class Matcher<Id = number | string> {
  readonly #index = new FilterIndex<Id>();

  get size(): number {
    return this.#index.size;
  }

  /** Replaces any filter and threshold that the id has. A bad one throws `invalid_argument` and changes nothing. */
  add(id: Id, filterText: string, options?: AddOptions): void {
    this.#index.add(id, parseFilter(filterText, options === undefined ? 0 : thresholdIn(options)));
  }

  /** False if the id has no filter. */
  remove(id: Id): boolean {
    return this.#index.remove(id);
  }

  /** The ids whose filters match the attributes, each once, in no particular order. */
  match(attributes: Attributes): Id[] {
    return this.#search(attributes).found;
  }

  /** The same ids with their degrees, best first. Equal degrees come in the order in which they were last added. */
  rank(attributes: Attributes): { id: Id; degree: number }[] {
    const { found, degrees } = this.#search(attributes);
    return found
      .map((id) => ({ id, degree: degrees?.get(id) ?? 1, place: this.#index.placeOf(id) }))
      .sort((a, b) => b.degree - a.degree || a.place - b.place)
      .map(({ id, degree }) => ({ id, degree }));
  }

  #search(attributes: Attributes): Matches<Id> {
    if (isStruct(attributes) && !(attributes instanceof Map)) return this.#index.search(attributes);
    throw invalid(`Cannot match ${quote(attributes)}. Pass a plain object of attributes, such as { temp: -2 }.`);
  }
}
