import type { Attributes } from '../../../shared/match/language/attributes.js';
import { estimateNs } from '../../../shared/match/language/cost.js';
import type { FilterIndex } from '../../../shared/match/tree/filter-index.js';
import type { Judge, Matches, Residue } from '../../../shared/match/tree/node.js';
import type { Evaluator } from './evaluator.js';
import { Outline } from './outline.js';

/** A filter that takes less than this share of a slice costs about as much to hand to the evaluator. */
const TRIVIAL_SHARE = 1 / 1_000;

/** What stands in an index for a filter. */
export interface Filtered {
  /** The filter with its threshold. */
  readonly written: string;
}

/**
 * The matching of one event. What fits in a slice is done at once, and the evaluator gets the rest. A search is then
 * repeated with its verdicts, so that the result is that of the subscriptions at the moment when it is used.
 */
export class Judgement implements Judge<Filtered> {
  spentNs = 0;
  readonly #evaluator: Evaluator;
  readonly #body: Uint8Array;
  #outline: Outline | undefined;
  /** By filter, of those that are not trivial. */
  #degrees: Map<string, number> | undefined;
  #undecided: Set<string> | undefined;
  #awaited: Promise<void> | undefined;

  constructor(evaluator: Evaluator, body: Uint8Array) {
    this.#evaluator = evaluator;
    this.#body = body;
  }

  /** Whether the searches since the last `settle` may have missed a match. */
  get isOpen(): boolean {
    return this.#undecided !== undefined || this.#awaited !== undefined;
  }

  search<Id extends Filtered>(index: FilterIndex<Id>): Matches<Id> {
    const attributes = this.#read(index.longestText);
    if (attributes !== undefined) return index.search(attributes, this);
    const degrees = new Map([...index.ids()].map((id) => [id, this.#degrees?.get(id.written) ?? this.#putOff(id)]));
    for (const [id, degree] of degrees) if (degree === 0) degrees.delete(id);
    return { found: [...degrees.keys()], degrees: new Map([...degrees].filter(([, degree]) => degree < 1)) };
  }

  /** The degree of a filter that is in no index. Undefined if it is left to the evaluator. */
  decide(filter: Filtered & Residue): number | undefined {
    const degree = this.degreeOf(filter, filter, this.#read(0) ?? {});
    return this.#undecided?.has(filter.written) === true ? undefined : degree;
  }

  /** Something else has to be known of the event first. */
  await(other: Promise<void>): void {
    this.#awaited = other;
  }

  degreeOf(id: Filtered, residue: Residue, attributes: Attributes): number {
    const { sliceNs } = this.#evaluator;
    const isWhole = this.#outline?.isWholeIn(residue.names) === true;
    const costNs = isWhole ? estimateNs(residue, attributes, this.#body.length) : Infinity;
    if (costNs <= sliceNs * TRIVIAL_SHARE) {
      this.spentNs += costNs;
      return residue.degreeOf(attributes);
    }
    const known = this.#degrees?.get(id.written);
    if (known !== undefined) return known;
    if (this.spentNs + costNs > sliceNs) return this.#putOff(id);
    this.spentNs += costNs;
    const degree = residue.degreeOf(attributes);
    (this.#degrees ??= new Map()).set(id.written, degree);
    return degree;
  }

  async settle(): Promise<void> {
    const filters = [...(this.#undecided ?? [])];
    const finding =
      filters.length === 0 ? undefined : this.#evaluator.run({ kind: 'event', bytes: this.#body, filters });
    const [{ degrees = [] } = {}] = await Promise.all([finding, this.#awaited]);
    for (const [index, written] of filters.entries()) (this.#degrees ??= new Map()).set(written, degrees[index] ?? 0);
    this.#undecided = this.#awaited = undefined;
    this.spentNs = 0;
  }

  #read(longestText: number): Attributes | undefined {
    if (this.#outline === undefined || this.#outline.longestText < longestText) {
      this.#outline = new Outline(this.#body, this.#evaluator.sliceNs / 2, longestText);
      this.spentNs += this.#outline.spentNs;
    }
    return this.#outline.attributes;
  }

  #putOff({ written }: Filtered): 0 {
    (this.#undecided ??= new Set()).add(written);
    return 0;
  }
}
