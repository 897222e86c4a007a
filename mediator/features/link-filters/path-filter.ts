import { costOf } from '../../../shared/match/language/cost.js';
import { excludes } from '../../../shared/match/language/exclusion.js';
import type { Filter } from '../../../shared/match/language/filter.js';
import { isGraded } from '../../../shared/match/language/graded.js';
import type { Residue } from '../../../shared/match/tree/node.js';
import type { Tuple } from '../../../shared/protocol/tuple.js';
import type { Narrowing } from '../../contracts.js';
import { filterOf } from '../../services/events/subscribers.js';
import type { Filtered } from '../../services/matching/judgement.js';
import type { Verdicts } from './verdicts.js';

/** Link filters that an event must satisfy all of, such as those in one direction of a path. */
export class PathFilter implements Narrowing {
  readonly texts: readonly string[];
  /** Undefined if nothing passes: one of them is `false`, or only a newer mediator understands it. */
  readonly #filters: readonly Filter[] | undefined;
  /** The same, made when first needed. */
  #tests: readonly (Filtered & Residue)[] | undefined;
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

  /** An event passes a filter that is undecided, so that a rehearsal meets all those behind it too. */
  passes(event: Tuple, verdicts: Verdicts): boolean {
    if (this.#latest?.event === event) return this.#latest.passes;
    this.#tests ??= this.#filters?.map((filter) => ({
      ...costOf(filter.tree),
      written: filter.text,
      degreeOf: (attributes) => filter.degreeOf(attributes),
    }));
    const results = this.#tests?.map((test) => verdicts.passes(event, test)) ?? [false];
    const passes = !results.includes(false);
    if (!results.includes(undefined)) this.#latest = { event, passes };
    return passes;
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
