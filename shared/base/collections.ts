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

/** For a list that mostly stays at one item. Pushing onto an empty array would make room for 17. */
export function withItem<Item>(list: Item[] | undefined, item: Item): Item[] {
  list?.push(item);
  return list ?? [item];
}

const NONE: ReadonlySet<never> = new Set();

/** A map to sets, which forgets a key with its last value. */
export class MultiMap<Key, Value> {
  readonly #sets = new Map<Key, Set<Value>>();

  get(key: Key): ReadonlySet<Value> {
    return this.#sets.get(key) ?? NONE;
  }

  add(key: Key, value: Value): void {
    const set = this.#sets.get(key);
    if (set === undefined) this.#sets.set(key, new Set([value]));
    else set.add(value);
  }

  delete(key: Key, value: Value): void {
    const set = this.#sets.get(key);
    if (set?.delete(value) === true && set.size === 0) this.#sets.delete(key);
  }
}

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

  /** A new set of its numbers that are not in the other. */
  without(other: RangeSet | undefined): RangeSet {
    const rest = new RangeSet();
    for (const [first, last] of this) {
      let from = first;
      for (let index = other ? other.#firstRunReaching(first) : 0; other && from <= last; index += 2) {
        if (index >= other.#bounds.length || other.#at(index) > last) break;
        if (other.#at(index) > from) rest.add(from, other.#at(index) - 1);
        from = other.#at(index + 1) + 1;
      }
      if (from <= last) rest.add(from, last);
    }
    return rest;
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

const FEWEST_SLOTS = 2;
/** An empty map gives back any more slots than this. */
const KEPT_SLOTS = 1024;
const VACANT = -1;

/**
 * A map whose keys are whole numbers that mostly rise, and mostly leave in the order in which they came.
 * A `Map` used that way rebuilds its table all the time, and its old tables keep dead values from being collected.
 */
export class SeqMap<Value extends object> {
  size = 0;
  #keys = new Array<number>(FEWEST_SLOTS).fill(VACANT);
  #values = new Array<Value | undefined>(FEWEST_SLOTS).fill(undefined);
  /** Those that stayed so long that a later key came round to their slot. */
  #stragglers: Map<number, Value> | undefined;

  get(key: number): Value | undefined {
    const slot = key & (this.#keys.length - 1);
    return this.#keys[slot] === key ? this.#values[slot] : this.#stragglers?.get(key);
  }

  set(key: number, value: Value): void {
    this.delete(key);
    if (++this.size > this.#keys.length) this.#resize(2 * this.#keys.length);
    this.#place(key, value);
  }

  /** Returns whether the key was there. */
  delete(key: number): boolean {
    const slot = key & (this.#keys.length - 1);
    if (this.#keys[slot] === key) {
      this.#keys[slot] = VACANT;
      this.#values[slot] = undefined;
    } else if (this.#stragglers?.delete(key) !== true) return false;
    else if (this.#stragglers.size === 0) this.#stragglers = undefined;
    if (--this.size === 0 && this.#keys.length > KEPT_SLOTS) this.clear();
    return true;
  }

  clear(): void {
    this.size = 0;
    this.#empty(FEWEST_SLOTS);
  }

  /** A copy, by rising key. */
  entries(): [number, Value][] {
    const entries = [...(this.#stragglers ?? [])];
    this.#values.forEach((value, slot) => {
      if (value !== undefined) entries.push([this.#keys[slot] ?? VACANT, value]);
    });
    return entries.sort(([a], [b]) => a - b);
  }

  #place(key: number, value: Value): void {
    const slot = key & (this.#keys.length - 1);
    const occupant = this.#values[slot];
    if (occupant !== undefined) (this.#stragglers ??= new Map()).set(this.#keys[slot] ?? VACANT, occupant);
    this.#keys[slot] = key;
    this.#values[slot] = value;
  }

  #resize(slots: number): void {
    const entries = this.entries();
    this.#empty(slots);
    for (const [key, value] of entries) this.#place(key, value);
  }

  #empty(slots: number): void {
    this.#keys = new Array<number>(slots).fill(VACANT);
    this.#values = new Array<Value | undefined>(slots).fill(undefined);
    this.#stragglers = undefined;
  }
}

/** Values by a tuple's stream and seq. Joining the two into one key would cost a new string and its hash each time. */
export class StreamMap<Value extends object> {
  size = 0;
  readonly #streams = new Map<string, SeqMap<Value>>();
  /** The stream that was last to become empty. It is kept, because steady talk empties it again and again. */
  #idleStream: string | undefined;

  get(stream: string, seq: number): Value | undefined {
    return this.#streams.get(stream)?.get(seq);
  }

  set(stream: string, seq: number, value: Value): void {
    let bySeq = this.#streams.get(stream);
    if (bySeq === undefined) this.#streams.set(stream, (bySeq = new SeqMap()));
    this.size -= bySeq.size;
    bySeq.set(seq, value);
    this.size += bySeq.size;
  }

  delete(stream: string, seq: number): void {
    const bySeq = this.#streams.get(stream);
    if (bySeq?.delete(seq) !== true) return;
    this.size--;
    if (bySeq.size > 0 || stream === this.#idleStream) return;
    if (this.#idleStream !== undefined && this.#streams.get(this.#idleStream)?.size === 0)
      this.#streams.delete(this.#idleStream);
    this.#idleStream = stream;
  }

  /** A copy, each stream's by rising seq. */
  values(): Value[] {
    if (this.size === 0) return [];
    return [...this.#streams.values()].flatMap((bySeq) => bySeq.entries().map(([, value]) => value));
  }
}

/** The latest of some things that go by a series and a number in it, with their times. Adding one allocates nothing. */
export class RecentLog<Series> {
  readonly #series: Series[] = [];
  readonly #numbers: number[] = [];
  readonly #timesMs: number[] = [];
  #next = 0;

  constructor(private readonly capacity: number) {}

  add(series: Series, number: number, atMs: number): void {
    this.#series[this.#next] = series;
    this.#numbers[this.#next] = number;
    this.#timesMs[this.#next] = atMs;
    this.#next = (this.#next + 1) % this.capacity;
  }

  find(isSeries: (series: Series) => boolean, number: number): { series: Series; atMs: number } | undefined {
    const at = this.#series.findIndex((series, index) => this.#numbers[index] === number && isSeries(series));
    const [series, atMs] = [this.#series[at], this.#timesMs[at]];
    return series === undefined || atMs === undefined ? undefined : { series, atMs };
  }
}
