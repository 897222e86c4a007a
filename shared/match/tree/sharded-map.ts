/** A shard splits when they average more entries than this, and two merge at a quarter of it. */
const SHARD_ENTRIES = 2048;
const NEIGHBOURS = 512;

const double = new Float64Array(1);
const halves = new Int32Array(double.buffer);

function hashOf(key: unknown): number {
  let hash = 0;
  if (typeof key === 'number') {
    // Neighbouring integers share a shard, which stays in the cache while a counter runs through them. A Map takes
    // -0 for 0, and every NaN for the same key.
    double[0] = (Number.isSafeInteger(key) ? Math.floor(key / NEIGHBOURS) : key) || 0;
    hash = Math.imul(halves[0] ?? 0, 0x9e3779b1) ^ (halves[1] ?? 0);
  } else if (typeof key === 'string') {
    for (let at = 0; at < key.length; at++) hash = Math.imul(hash ^ key.charCodeAt(at), 0x01000193);
  } else if (typeof key === 'bigint') {
    return hashOf(key.toString(16));
  }
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return hash ^ (hash >>> 16);
}

/**
 * A Map that grows and shrinks one small shard at a time (linear hashing). A single Map rehashes everything at once,
 * which stops the process for a second at ten million entries, and refuses more than 2^24. Objects offer nothing to
 * hash, so as keys they all share one shard.
 */
export class ShardedMap<Key, Value> {
  readonly #first = new Map<Key, Value>();
  /** Undefined while the first shard is the only one. */
  #shards: Map<Key, Value>[] | undefined;
  #size = 0;

  get size(): number {
    return this.#size;
  }

  get(key: Key): Value | undefined {
    return this.#shardOf(key).get(key);
  }

  set(key: Key, value: Value): void {
    const shard = this.#shardOf(key);
    const before = shard.size;
    shard.set(key, value);
    this.#size += shard.size - before;
    if (this.#size > (this.#shards?.length ?? 1) * SHARD_ENTRIES) this.#split();
  }

  delete(key: Key): void {
    if (!this.#shardOf(key).delete(key)) return;
    this.#size--;
    if (this.#shards && this.#size * 4 < this.#shards.length * SHARD_ENTRIES) this.#merge(this.#shards);
  }

  *values(): Generator<Value> {
    for (const shard of this.#shards ?? [this.#first]) yield* shard.values();
  }

  #shardOf(key: Key): Map<Key, Value> {
    const shards = this.#shards;
    if (!shards) return this.#first;
    const mask = -1 >>> Math.clz32(shards.length - 1);
    const index = hashOf(key) & mask;
    return shards[index < shards.length ? index : index & (mask >>> 1)] ?? this.#first;
  }

  #split(): void {
    const shards = (this.#shards ??= [this.#first]);
    const topBit = 1 << (31 - Math.clz32(shards.length));
    const source = shards[shards.length - topBit] ?? this.#first;
    const added = new Map<Key, Value>();
    shards.push(added);
    source.forEach((value, key) => {
      if ((hashOf(key) & topBit) === 0) return;
      added.set(key, value);
      source.delete(key);
    });
  }

  #merge(shards: Map<Key, Value>[]): void {
    const last = shards.pop();
    if (shards.length === 1) this.#shards = undefined;
    last?.forEach((value, key) => this.#shardOf(key).set(key, value));
  }
}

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
