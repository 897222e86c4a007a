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
