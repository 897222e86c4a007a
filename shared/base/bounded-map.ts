/** A slot in the table, and the head of a string. */
const ENTRY_BYTES = 80;

/**
 * For what can be worked out again, or done without. It is bounded by memory, since others choose how long its keys
 * are. When it is full it forgets everything, which spares a look-up any bookkeeping.
 */
export class BoundedMap<Value> {
  readonly #entries = new Map<string, Value>();
  readonly #mostBytes: number;
  #bytes = 0;

  constructor(mostBytes: number) {
    this.#mostBytes = mostBytes;
  }

  get(key: string): Value | undefined {
    return this.#entries.get(key);
  }

  /** `valueBytes` is what the value holds besides its slot. One that replaces another is taken to be as large. */
  set(key: string, value: Value, valueBytes = 0): void {
    if (!this.#entries.has(key)) {
      const bytes = ENTRY_BYTES + 2 * key.length + valueBytes;
      if (this.#bytes + bytes > this.#mostBytes) {
        this.#entries.clear();
        this.#bytes = 0;
      }
      this.#bytes += bytes;
    }
    this.#entries.set(key, value);
  }
}
