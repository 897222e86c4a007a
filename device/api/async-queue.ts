/** Items pushed by the protocol and pulled by a `for await`. */
export class AsyncQueue<Item> implements AsyncIterableIterator<Item> {
  readonly #onAbandoned: () => void;
  readonly #items: Item[] = [];
  readonly #wakers: (() => void)[] = [];
  #isEnded = false;
  #error: Error | undefined;

  /** `onAbandoned` is called when the loop is left early. */
  constructor(onAbandoned: () => void) {
    this.#onAbandoned = onAbandoned;
  }

  get length(): number {
    return this.#items.length;
  }

  push(item: Item): void {
    if (this.#isEnded) return;
    this.#items.push(item);
    this.#wakers.shift()?.();
  }

  /** Keeps only the items that pass. */
  filter(keep: (item: Item) => boolean): void {
    this.#items.splice(0).forEach((item) => keep(item) && this.#items.push(item));
  }

  /** The loop ends, or throws `error`, after the items that are queued. */
  end(error?: Error): void {
    if (this.#isEnded) return;
    [this.#isEnded, this.#error] = [true, error];
    for (const wake of this.#wakers.splice(0)) wake();
  }

  async next(): Promise<IteratorResult<Item, undefined>> {
    while (this.#items.length === 0 && !this.#isEnded) await new Promise<void>((wake) => this.#wakers.push(wake));
    const value = this.#items.shift();
    if (value !== undefined) return { done: false, value };
    const error = this.#error;
    this.#error = undefined;
    if (error !== undefined) throw error;
    return { done: true, value: undefined };
  }

  async return(): Promise<IteratorResult<Item, undefined>> {
    this.#items.length = 0;
    if (!this.#isEnded) this.#onAbandoned();
    this.end();
    return { done: true, value: undefined };
  }

  [Symbol.asyncIterator](): this {
    return this;
  }
}
