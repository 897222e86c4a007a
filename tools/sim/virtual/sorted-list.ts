const LARGEST_BLOCK = 512;

/** The first index at which `reached` holds, given that it holds from there on. */
function firstWhere<T>(items: readonly T[], reached: (item: T) => boolean): number {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    const item = items[middle];
    if (item !== undefined && reached(item)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** Distinct items in order, kept in blocks so that a change to a list of millions moves only hundreds. */
export class SortedList<Key, Item extends Key> {
  readonly #compare: (a: Key, b: Key) => number;
  /** None is empty. */
  readonly #blocks: Item[][] = [];

  constructor(compare: (a: Key, b: Key) => number) {
    this.#compare = compare;
  }

  add(item: Item): void {
    const { blockIndex, index } = this.#find((other) => this.#compare(other, item) >= 0);
    const block = this.#blocks[blockIndex];
    if (block === undefined) return void this.#blocks.push([item]);
    block.splice(index, 0, item);
    if (block.length > LARGEST_BLOCK) this.#blocks.splice(blockIndex + 1, 0, block.splice(LARGEST_BLOCK / 2));
  }

  /** Removes an item that is in the list. */
  delete(item: Item): void {
    const { blockIndex, index } = this.#find((other) => this.#compare(other, item) >= 0);
    const block = this.#blocks[blockIndex];
    block?.splice(index, 1);
    if (block?.length === 0) this.#blocks.splice(blockIndex, 1);
  }

  /** The items that follow `key`, or all of them. The list must not change meanwhile. */
  *after(key: Key | undefined): Generator<Item> {
    const start = this.#find((other) => key === undefined || this.#compare(other, key) > 0);
    for (let blockIndex = start.blockIndex; blockIndex < this.#blocks.length; blockIndex++) {
      yield* this.#blocks[blockIndex]?.slice(blockIndex === start.blockIndex ? start.index : 0) ?? [];
    }
  }

  #find(reached: (item: Item) => boolean): { blockIndex: number; index: number } {
    const firstBeyond = firstWhere(this.#blocks, (block) => {
      const last = block.at(-1);
      return last !== undefined && reached(last);
    });
    const blockIndex = Math.max(0, Math.min(firstBeyond, this.#blocks.length - 1));
    return { blockIndex, index: firstWhere(this.#blocks[blockIndex] ?? [], reached) };
  }
}
