/** Every event has a reading in this dimension. */
export const ALWAYS = 0;

/** One event as the index sees it: a number in each dimension that it has a value for. Reused for every event. */
export class Reading {
  /** By dimension. NaN where the event has no value, so that no range holds it. */
  keys = new Float64Array(0);
  /** By dimension. The upper end of an interval whose lower end is the key, and otherwise the key again. */
  tops = new Float64Array(0);
  /** By dimension. Tells a value of NaN from none. */
  isPresent = new Uint8Array(0);
  /** The first `count` are the dimensions present. */
  dimensions = new Int32Array(0);
  count = 0;

  /** Forgets the last event, and makes room for dimensions numbered below `limit`. */
  reset(limit: number): void {
    if (limit > this.keys.length || limit * 8 < this.keys.length) {
      this.keys = new Float64Array(limit * 2).fill(NaN);
      this.tops = new Float64Array(limit * 2);
      this.isPresent = new Uint8Array(limit * 2);
      this.dimensions = new Int32Array(limit * 2);
    } else {
      for (let at = 0; at < this.count; at++) {
        const dimension = this.dimensions[at] ?? ALWAYS;
        this.keys[dimension] = NaN;
        this.isPresent[dimension] = 0;
      }
    }
    this.count = 0;
    this.set(ALWAYS, 0);
  }

  set(dimension: number, key: number, top = key): void {
    if (this.isPresent[dimension] === 1) return;
    this.keys[dimension] = key;
    this.tops[dimension] = top;
    this.isPresent[dimension] = 1;
    this.dimensions[this.count++] = dimension;
  }
}
