import { INSIDE, INSIDE_OR_NAN, nextUp, OUTSIDE, rankOf } from './conditions.js';
import { ALWAYS, type Check, Node, type Partition } from './node.js';
import { ShardedMap } from './sharded-map.js';

/** A partition with any number of children, found by the number of their cell. */
abstract class Hashed<Id> {
  position = 0;
  protected readonly children = new ShardedMap<number, Node<Id>>();

  constructor(
    readonly node: Node<Id>,
    readonly dimension: number,
  ) {}

  get isEmpty(): boolean {
    return this.children.size === 0;
  }

  drop(cell: number): void {
    this.children.delete(cell);
  }

  protected childAt(parent: Partition<Id>, cell: number): Node<Id> {
    let child = this.children.get(cell);
    if (!child) this.children.set(cell, (child = new Node(parent, cell)));
    return child;
  }

  protected visitCell(cell: number, queue: Node<Id>[]): void {
    const child = this.children.get(cell);
    if (child) queue.push(child);
  }

  /** Looks at every child, which is for when the cells between cannot be counted, or outnumber the children. */
  protected visitBetween(first: number, last: number, queue: Node<Id>[]): void {
    for (const child of this.children.values()) if (child.cell >= first && child.cell <= last) queue.push(child);
  }
}

export function isPoint({ mode, low, high }: Check): boolean {
  return mode === INSIDE && low === high;
}

/** A child for each value that rows demand. An event visits one. */
export class ByValue<Id> extends Hashed<Id> implements Partition<Id> {
  readonly preference = 4;

  accepts(check: Check): boolean {
    return isPoint(check);
  }

  childFor({ low }: Check): Node<Id> {
    return this.childAt(this, low);
  }

  visit(key: number, top: number, queue: Node<Id>[]): void {
    if (top > key && top > nextUp(key)) return this.visitBetween(key, top, queue);
    this.visitCell(key, queue);
    if (top > key) this.visitCell(top, queue);
  }
}

function fitsGrid({ mode, low, high }: Check, cellWidth: number): boolean {
  if (mode !== INSIDE || (high - low) * 4 <= cellWidth) return false;
  const first = Math.floor(low / cellWidth);
  const last = Math.floor(high / cellWidth);
  return high - low <= cellWidth && last - first <= 1 && Number.isSafeInteger(first) && Number.isSafeInteger(last);
}

/** The width of the finest grid that takes the check, if any does. */
export function cellWidthFor(check: Check): number | undefined {
  const cellWidth = 2 ** Math.ceil(Math.log2(check.high - check.low));
  return fitsGrid(check, cellWidth) ? cellWidth : undefined;
}

/** Ranges about as wide as a cell, by the cell they begin in. An event visits its own cells and the one before. */
export class ByGrid<Id> extends Hashed<Id> implements Partition<Id> {
  readonly preference = 3;

  constructor(
    node: Node<Id>,
    dimension: number,
    private readonly cellWidth: number,
  ) {
    super(node, dimension);
  }

  accepts(check: Check): boolean {
    return fitsGrid(check, this.cellWidth);
  }

  childFor({ low }: Check): Node<Id> {
    return this.childAt(this, Math.floor(low / this.cellWidth));
  }

  visit(key: number, top: number, queue: Node<Id>[]): void {
    const cell = Math.floor(key / this.cellWidth);
    this.visitCell(cell, queue);
    this.visitCell(cell - 1, queue);
    if (!(top > key)) return;
    const last = Math.floor(top / this.cellWidth);
    if (last - cell >= this.children.size) return this.visitBetween(cell + 1, last, queue);
    for (let step = 1; step <= last - cell; step++) this.visitCell(cell + step, queue);
  }
}

/**
 * One child, for the rows that rule out one value, or any value if none is given. An event skips it when it has that
 * value, or no value at all.
 */
export class ByExclusion<Id> extends Hashed<Id> implements Partition<Id> {
  readonly preference: number;

  constructor(
    node: Node<Id>,
    dimension: number,
    readonly excluded: number | undefined,
  ) {
    super(node, dimension);
    this.preference = excluded === undefined ? 0 : 1;
  }

  accepts({ mode, low }: Check): boolean {
    return mode === OUTSIDE && low === (this.excluded ?? low);
  }

  childFor(): Node<Id> {
    return this.childAt(this, 0);
  }

  visit(key: number, top: number, queue: Node<Id>[]): void {
    if (key !== this.excluded || top > key) this.visitCell(0, queue);
  }
}

/** Full nodes whose rows nothing tells apart. An event visits them all. */
export class Pile<Id> extends Hashed<Id> implements Partition<Id> {
  readonly preference = 0;
  #nextCell = 0;

  constructor(node: Node<Id>) {
    super(node, ALWAYS);
  }

  accepts(): boolean {
    return false;
  }

  childFor(): Node<Id> {
    return this.childAt(this, this.#nextCell++);
  }

  visit(_key: number, _top: number, queue: Node<Id>[]): void {
    for (const child of this.children.values()) queue.push(child);
  }
}

/** 1 for lower bounds. -1 for upper bounds, which are negated so that the same code serves both. */
export type Side = 1 | -1;

const RADIX = 16;

/** The rank of the check's bound on that side, if it has one. */
export function boundRank(check: Check, side: Side): number | undefined {
  const bound = side === 1 ? check.low : -check.high;
  return check.mode > INSIDE_OR_NAN || isPoint(check) || bound === -Infinity ? undefined : rankOf(bound);
}

/** The place value of the first digit in which two ranks differ, or 1. */
export function stepBetween(a: number, b: number): number {
  let step = 1;
  while (Math.floor(a / (step * RADIX)) !== Math.floor(b / (step * RADIX))) step *= RADIX;
  return step;
}

/**
 * Ranges by one digit of one bound, as in a path-compressed radix tree, which needs no rebalancing whatever the order
 * of arrival. An event visits the children whose bounds it may have passed.
 */
export class ByBound<Id> implements Partition<Id> {
  readonly preference = 2;
  position = 0;
  #children = new Array<Node<Id> | undefined>(RADIX).fill(undefined);
  /** The least rank of the first child. */
  #base: number;

  constructor(
    public node: Node<Id>,
    readonly dimension: number,
    readonly side: Side,
    public step: number,
    rank: number,
  ) {
    this.#base = rank - (rank % (step * RADIX));
  }

  get isEmpty(): boolean {
    return this.#children.every((child) => !child);
  }

  accepts(check: Check): boolean {
    return boundRank(check, this.side) !== undefined;
  }

  childFor(check: Check): Node<Id> {
    const rank = boundRank(check, this.side) ?? this.#base;
    const step = stepBetween(rank, this.#base);
    if (step > this.step) this.#widen(step);
    return this.#childAt(rank);
  }

  drop(cell: number): void {
    this.#children[cell] = undefined;
  }

  visit(key: number, top: number, queue: Node<Id>[]): void {
    const furthest = this.side === 1 ? top : -key;
    // NaN passes the negation of every bound.
    const passed = Number.isNaN(key) ? RADIX : Math.floor((rankOf(furthest) - this.#base) / this.step) + 1;
    for (let cell = 0; cell < passed && cell < RADIX; cell++) {
      const child = this.#children[cell];
      if (child) queue.push(child);
    }
  }

  #childAt(rank: number): Node<Id> {
    const cell = Math.floor((rank - this.#base) / this.step);
    return (this.#children[cell] ??= new Node(this, cell));
  }

  /** Moves to a higher digit. The present children go, as they are, under one new child. */
  #widen(step: number): void {
    const narrow = new ByBound(this.node, this.dimension, this.side, this.step, this.#base);
    [narrow.#children, this.#children] = [this.#children, narrow.#children];
    for (const child of narrow.#children) if (child) child.parent = narrow;
    this.step = step;
    this.#base -= this.#base % (step * RADIX);
    narrow.node = this.#childAt(narrow.#base);
    narrow.node.addPartition(narrow);
  }
}
