import type { Attributes } from '../language/attributes.js';
import type { Cost } from '../language/cost.js';
import { ABSENT, INSIDE, INSIDE_OR_NAN, LOOSE_HIGH, LOOSE_LOW } from './conditions.js';
import { ShardedMap } from './sharded-map.js';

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

/** A condition in numbers. */
export interface Check {
  readonly dimension: number;
  readonly mode: number;
  readonly low: number;
  readonly high: number;
  readonly loose: number;
}

/** What is left to do for a filter whose checks hold, and do not settle it. */
export interface Residue extends Cost {
  /** 0 for no match. */
  readonly degreeOf: (event: Attributes) => number;
}

/** Decides whether and when a residue is worked out. */
export interface Judge<Id> {
  degreeOf(id: Id, residue: Residue, event: Attributes): number;
}

export interface Subscription<Id> {
  readonly id: Id;
  /** Kept only when some clause is not exact. */
  readonly residue: Residue | undefined;
  /** Orders equal degrees. */
  readonly place: number;
  /** The node of each clause. Most filters have one, and an array would double their size. */
  homes: Node<Id> | Node<Id>[] | undefined;
  /** The last match that settled it, so that several clauses give one result. */
  settledIn: number;
}

/** One clause of a subscription. */
export interface Row<Id> {
  readonly owner: Subscription<Id>;
  readonly exact: boolean;
  readonly checks: readonly Check[];
}

/** Divides rows among child nodes by their check in one dimension, so that an event visits few of the children. */
export interface Partition<Id> {
  readonly node: Node<Id>;
  readonly dimension: number;
  /** Of two partitions that would take a row, the higher gets it. */
  readonly preference: number;
  readonly isEmpty: boolean;
  /** Its place in its node's list. */
  position: number;
  accepts(check: Check): boolean;
  /** The child for an accepted check, made if need be. */
  childFor(check: Check): Node<Id>;
  drop(cell: number): void;
  /** Adds every child that may hold a match for a key from `key` up to `top`. */
  visit(key: number, top: number, queue: Node<Id>[]): void;
}

export interface Matches<Id> {
  readonly found: Id[];
  /** Of those found whose degree is below 1. */
  degrees: Map<Id, number> | undefined;
}

export interface Search<Id> extends Matches<Id> {
  readonly event: Attributes;
  readonly reading: Reading;
  readonly serial: number;
  readonly judge: Judge<Id>;
}

/** Up to this many partitions are tried in turn. More are looked up by dimension. */
const FEW_PARTITIONS = 16;
const CHECK_LENGTH = 3;

function holds(code: number, low: number, high: number, { keys, tops, isPresent }: Reading): boolean {
  const key = keys[code >> 4] ?? NaN;
  const top = tops[code >> 4] ?? NaN;
  const loose = code >> 2;
  const inside =
    key <= high && top >= low && (key >= low || (loose & LOOSE_LOW) > 0) && (top <= high || (loose & LOOSE_HIGH) > 0);
  const mode = code & 3;
  if (mode === INSIDE) return inside;
  if (isPresent[code >> 4] !== 1) return mode === ABSENT;
  return mode === INSIDE_OR_NAN ? inside || Number.isNaN(key) : mode !== ABSENT && !inside;
}

/** Holds the rows that none of its partitions takes. */
export class Node<Id> {
  /**
   * The rows end to end, so that a scan follows no pointers. Each is a header (twice its length, plus one if it is
   * exact) and then for each check: dimension × 16 + loose × 4 + mode, low, high.
   */
  #packed: number[] = [];
  #owners: Subscription<Id>[] = [];
  #partitions: Partition<Id>[] | undefined;
  #byDimension: ShardedMap<number, Partition<Id>[]> | undefined;

  constructor(
    public parent: Partition<Id> | undefined,
    public cell: number,
  ) {}

  get rowCount(): number {
    return this.#owners.length;
  }

  get isEmpty(): boolean {
    return this.#owners.length === 0 && !this.#partitions;
  }

  append({ owner, exact, checks }: Row<Id>): void {
    const packed = this.#packed;
    const first = packed.length === 0;
    packed.push((1 + checks.length * CHECK_LENGTH) * 2 + Number(exact));
    for (const { dimension, mode, low, high, loose } of checks) {
      // V8 inlines a push of one value onto an array of doubles, and boxes the values of any other.
      packed.push(dimension * 16 + loose * 4 + mode);
      packed.push(low);
      packed.push(high);
    }
    // A push leaves room for 16 more, which a node of one row would never use.
    if (first) [this.#packed, this.#owners] = [this.#packed.slice(), [owner]];
    else this.#owners.push(owner);
  }

  /** Removes one of the owner's rows, and returns its checks. */
  take(owner: Subscription<Id>): Check[] {
    const index = this.#owners.indexOf(owner);
    if (index < 0) throw new Error('A subscription is missing from its node.');
    let start = 0;
    for (let row = 0; row < index; row++) start += this.#lengthAt(start);
    const checks = this.#checksAt(start);
    this.#packed.splice(start, this.#lengthAt(start));
    this.#owners.splice(index, 1);
    return checks;
  }

  takeAll(): Row<Id>[] {
    let start = 0;
    const rows = this.#owners.map((owner) => {
      const row = { owner, exact: ((this.#packed[start] ?? 0) & 1) === 1, checks: this.#checksAt(start) };
      start += this.#lengthAt(start);
      return row;
    });
    this.#packed = [];
    this.#owners = [];
    return rows;
  }

  /** Includes all of its partitions in the dimension, and may include others. */
  partitionsNear(dimension: number): readonly Partition<Id>[] | undefined {
    return this.#byDimension ? this.#byDimension.get(dimension) : this.#partitions;
  }

  addPartition(partition: Partition<Id>): void {
    partition.position = this.#partitions?.length ?? 0;
    if (this.#partitions) this.#partitions.push(partition);
    else this.#partitions = [partition];
    if (!this.#byDimension && this.#partitions.length <= FEW_PARTITIONS) return;
    const unlisted = this.#byDimension ? [partition] : this.#partitions;
    const byDimension = (this.#byDimension ??= new ShardedMap());
    for (const each of unlisted) byDimension.set(each.dimension, [each].concat(byDimension.get(each.dimension) ?? []));
  }

  removePartition(partition: Partition<Id>): void {
    const partitions = this.#partitions ?? [];
    const last = partitions.pop();
    if (last && last !== partition) {
      last.position = partition.position;
      partitions[last.position] = last;
    }
    if (partitions.length === 0) this.#partitions = this.#byDimension = undefined;
    const others = this.#byDimension?.get(partition.dimension)?.filter((each) => each !== partition);
    if (others?.length) this.#byDimension?.set(partition.dimension, others);
    else this.#byDimension?.delete(partition.dimension);
  }

  /** Adds the children that the event leads to. */
  descend({ keys, tops, isPresent, dimensions, count }: Reading, queue: Node<Id>[]): void {
    if (!this.#partitions) return;
    if (this.#byDimension && count < this.#partitions.length) {
      for (const dimension of dimensions.subarray(0, count)) {
        for (const partition of this.#byDimension.get(dimension) ?? []) {
          partition.visit(keys[dimension] ?? NaN, tops[dimension] ?? NaN, queue);
        }
      }
      return;
    }
    for (const partition of this.#partitions) {
      const { dimension } = partition;
      if (isPresent[dimension] === 1) partition.visit(keys[dimension] ?? NaN, tops[dimension] ?? NaN, queue);
    }
  }

  /** Adds the matches among its own rows. */
  scan(search: Search<Id>): void {
    const { event, reading, serial, found, judge } = search;
    const packed = this.#packed;
    for (let start = 0, row = 0; start < packed.length; row++) {
      const header = packed[start] ?? 0;
      let at = start + 1;
      start += header >> 1;
      while (at < start && holds(packed[at] ?? 0, packed[at + 1] ?? 0, packed[at + 2] ?? 0, reading))
        at += CHECK_LENGTH;
      const owner = at < start ? undefined : this.#owners[row];
      if (!owner || owner.settledIn === serial) continue;
      owner.settledIn = serial;
      const degree = (header & 1) === 1 ? 1 : owner.residue ? judge.degreeOf(owner.id, owner.residue, event) : 0;
      if (degree === 0) continue;
      found.push(owner.id);
      if (degree < 1) (search.degrees ??= new Map()).set(owner.id, degree);
    }
  }

  #lengthAt(start: number): number {
    return (this.#packed[start] ?? 0) >> 1;
  }

  #checksAt(start: number): Check[] {
    const packed = this.#packed;
    const checks: Check[] = [];
    for (let at = start + 1, end = start + this.#lengthAt(start); at < end; at += CHECK_LENGTH) {
      const code = packed[at] ?? 0;
      const [low, high] = [packed[at + 1] ?? 0, packed[at + 2] ?? 0];
      checks.push({ dimension: code >> 4, mode: code & 3, low, high, loose: (code >> 2) & 3 });
    }
    return checks;
  }
}
