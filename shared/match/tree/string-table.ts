import { ShardedMap } from './sharded-map.js';

/** The key of every string that no filter mentions. */
const UNKNOWN = -1;

interface Entry {
  readonly text: string;
  readonly key: number;
  uses: number;
}

/** A copy with characters of its own. V8 keeps a whole filter's text alive for the sake of one slice of it. */
export function detached(text: string): string {
  return ` ${text}`.slice(1);
}

/** Numbers the strings in use, so that the index compares nothing but numbers. */
export class StringTable {
  readonly #byText = new ShardedMap<string, Entry>();
  readonly #byKey = new ShardedMap<number, Entry>();
  #nextKey = 0;

  keyOf(text: string): number {
    return this.#byText.get(text)?.key ?? UNKNOWN;
  }

  acquire(text: string): number {
    let entry = this.#byText.get(text);
    if (!entry) {
      entry = { text: detached(text), key: this.#nextKey++, uses: 0 };
      this.#byText.set(entry.text, entry);
      this.#byKey.set(entry.key, entry);
    }
    entry.uses++;
    return entry.key;
  }

  release(key: number): void {
    const entry = this.#byKey.get(key);
    if (!entry || --entry.uses > 0) return;
    this.#byText.delete(entry.text);
    this.#byKey.delete(key);
  }
}
