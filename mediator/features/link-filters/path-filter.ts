import { excludes } from '../../../shared/match/language/exclusion.js';
import type { Filter } from '../../../shared/match/language/filter.js';
import { isGraded } from '../../../shared/match/language/graded.js';
import type { Tuple } from '../../../shared/protocol/tuple.js';
import type { Narrowing } from '../../contracts.js';
import { filterOf } from '../../services/events/subscribers.js';
import { attributesIn, SLICE_NS } from '../../services/matching/evaluator.js';
import { Outline } from '../../services/matching/outline.js';

/** Link filters that an event must satisfy all of, such as those in one direction of a path. */
export class PathFilter implements Narrowing {
  readonly texts: readonly string[];
  /** Undefined if nothing passes: one of them is `false`, or only a newer mediator understands it. */
  readonly #filters: readonly Filter[] | undefined;
  /** The copies of an event come one after another. */
  #latest: { readonly event: Tuple; readonly passes: boolean } | undefined;

  static of(texts: readonly string[]): PathFilter {
    const distinct = [...new Set(texts)];
    const filters = distinct.flatMap((filter) => filterOf({ filter }) ?? []);
    return new PathFilter(distinct, filters.length === distinct.length ? filters : undefined);
  }

  private constructor(texts: readonly string[], filters: readonly Filter[] | undefined) {
    this.texts = texts;
    this.#filters = filters;
  }

  and(other: PathFilter): PathFilter {
    const filters = this.#filters && other.#filters && [...this.#filters, ...other.#filters];
    return new PathFilter([...this.texts, ...other.texts], filters);
  }

  passes(event: Tuple): boolean {
    if (this.#latest?.event !== event) {
      const outline = new Outline(event.body, SLICE_NS / 2, 0);
      const isEnough = this.#filters?.every(({ names }) => outline.isWholeIn(names)) ?? true;
      const attributes = isEnough ? (outline.attributes ?? {}) : attributesIn(event.body);
      this.#latest = { event, passes: this.#filters?.every((filter) => filter.test(attributes)) ?? false };
    }
    return this.#latest.passes;
  }

  excludes(filter: Filter): boolean {
    return this.#filters === undefined || excludes(this.#filters, filter);
  }

  /**
   * The filter for the events that match and also pass. It is left wider where it would be over the language's
   * limits, or would hold a graded link filter to the subscription's threshold.
   */
  narrow(filter: Filter): Filter {
    let narrowed = filter;
    const parts = filter.tree.kind === 'constant' ? [] : [filter.text];
    const { threshold } = filter;
    for (const { text, tree } of this.#filters ?? []) {
      if (threshold > 0 && isGraded(tree)) continue;
      const all = filterOf({ filter: [...parts, text].map((part) => `(${part})`).join(' && '), threshold });
      if (all === undefined) continue;
      parts.push(text);
      narrowed = all;
    }
    return narrowed;
  }
}
