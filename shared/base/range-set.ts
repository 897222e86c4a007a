/** A set of whole numbers kept as runs, so that a million consecutive ones cost two. */
export class RangeSet {
  /** First and last of each run, ascending. Runs never touch. */
  readonly #bounds: number[] = [];

  /** Pairs that are not a run of whole numbers are left out, so `bounds` may come from outside. */
  constructor(bounds: readonly number[] = []) {
    for (let index = 0; index < bounds.length; index += 2) {
      const [first = 0, last = -1] = [bounds[index], bounds[index + 1]];
      if (Number.isSafeInteger(first) && Number.isSafeInteger(last) && first >= 0 && first <= last)
        this.add(first, last);
    }
  }

  /** First and last of each run, ascending, as the constructor takes them. */
  get bounds(): readonly number[] {
    return this.#bounds;
  }

  get runs(): number {
    return this.#bounds.length / 2;
  }

  /** -1 when empty. */
  get highest(): number {
    return this.#at(this.#bounds.length - 1);
  }

  /** The first and last of each run. */
  *[Symbol.iterator](): Generator<[number, number]> {
    for (let index = 0; index < this.#bounds.length; index += 2) yield [this.#at(index), this.#at(index + 1)];
  }

  has(value: number): boolean {
    const index = this.#firstRunReaching(value);
    return index < this.#bounds.length && this.#at(index) <= value;
  }

  add(first: number, last = first): void {
    const bounds = this.#bounds;
    if (bounds.length === 0 || first > this.highest + 1) bounds.push(first, last);
    else if (first === this.highest + 1) bounds[bounds.length - 1] = last;
    else {
      const from = this.#firstRunReaching(first - 1);
      let to = from;
      while (to < bounds.length && this.#at(to) <= last + 1) to += 2;
      if (to === from) bounds.splice(from, 0, first, last);
      else bounds.splice(from, to - from, Math.min(first, this.#at(from)), Math.max(last, this.#at(to - 1)));
    }
  }

  /** Adds the value only if it follows the highest, and returns whether it did. */
  extend(value: number): boolean {
    const last = this.#bounds.length - 1;
    if (last < 0 || this.#bounds[last] !== value - 1) return false;
    this.#bounds[last] = value;
    return true;
  }

  /** Returns whether the value was there. */
  delete(value: number): boolean {
    if (!this.has(value)) return false;
    const index = this.#firstRunReaching(value);
    const [first, last] = [this.#at(index), this.#at(index + 1)];
    this.#bounds.splice(
      index,
      2,
      ...(first < value ? [first, value - 1] : []),
      ...(value < last ? [value + 1, last] : []),
    );
    return true;
  }

  /** Forgets the lowest runs until `runs` are left, and returns the highest number forgotten, or -1. */
  keepHighest(runs: number): number {
    return this.runs > runs ? (this.#bounds.splice(0, 2 * (this.runs - runs)).at(-1) ?? -1) : -1;
  }

  #at(index: number): number {
    return index < 0 ? -1 : (this.#bounds[index] ?? -1);
  }

  /** Where in `bounds` the first run that ends at or after `value` starts. */
  #firstRunReaching(value: number): number {
    let [low, high] = [0, this.runs];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.#at(2 * middle + 1) < value) low = middle + 1;
      else high = middle;
    }
    return 2 * low;
  }
}
