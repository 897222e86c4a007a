import { ALWAYS, type Check, Node, type Partition, type Row, type Search, type Subscription } from './node.js';
import { Pile } from './partitions.js';
import { proposePartitions } from './split.js';

/** A node with this many rows is split. Scanning fewer is quicker than the cache misses of another level. */
const FULL_ROWS = 64;

/** The child that the node's best partition has for the row, if any takes it. */
function childFor<Id>(node: Node<Id>, checks: readonly Check[]): Node<Id> | undefined {
  let best: Partition<Id> | undefined;
  let bestCheck: Check | undefined;
  for (const check of checks) {
    const partitions = node.partitionsNear(check.dimension);
    if (!partitions) continue;
    for (const partition of partitions) {
      if (partition.dimension !== check.dimension || (best && best.preference >= partition.preference)) continue;
      if (!partition.accepts(check)) continue;
      best = partition;
      bestCheck = check;
    }
  }
  return bestCheck && best?.childFor(bestCheck);
}

function move<Id>(row: Row<Id>, from: Node<Id>, to: Node<Id>): void {
  to.append(row);
  const { owner } = row;
  if (Array.isArray(owner.homes)) owner.homes[owner.homes.lastIndexOf(from)] = to;
  else owner.homes = to;
}

function pileOf<Id>(node: Node<Id>): Pile<Id> {
  let pile = node.partitionsNear(ALWAYS)?.find((each): each is Pile<Id> => each instanceof Pile);
  if (!pile) node.addPartition((pile = new Pile(node)));
  return pile;
}

/** Moves the rows that the partition takes into its children, and returns the others. */
function distribute<Id>(rows: readonly Row<Id>[], partition: Partition<Id>): Row<Id>[] {
  const kept: Row<Id>[] = [];
  for (const row of rows) {
    const check = row.checks.find((each) => each.dimension === partition.dimension && partition.accepts(each));
    if (check) move(row, partition.node, partition.childFor(check));
    else kept.push(row);
  }
  if (!partition.isEmpty) partition.node.addPartition(partition);
  return kept;
}

/**
 * Moves rows one level down, half of them if it can, so that the next split is many additions away. A child that is
 * full in turn waits for its own next row.
 */
function split<Id>(node: Node<Id>): void {
  let rows = node.takeAll();
  const proposals = proposePartitions(node, rows);
  for (const { build } of proposals) if (rows.length > FULL_ROWS / 2) rows = distribute(rows, build());
  if (proposals.length > 0) {
    for (const row of rows) node.append(row);
  } else {
    const piled = pileOf(node).childFor();
    for (const row of rows) move(row, node, piled);
  }
}

function prune<Id>(start: Node<Id>): void {
  for (let node = start; node.isEmpty && node.parent; node = node.parent.node) {
    node.parent.drop(node.cell);
    if (node.parent.isEmpty) node.parent.node.removePartition(node.parent);
  }
}

/** Rows in a tree that splits itself wherever they crowd, by whichever of their checks tells them apart. */
export class Tree<Id> {
  readonly #root = new Node<Id>(undefined, 0);

  /** The owner's `homes` must be an array if it has several rows. */
  insert(row: Row<Id>): void {
    let node = this.#root;
    for (let child = childFor(node, row.checks); child; child = childFor(node, row.checks)) node = child;
    node.append(row);
    if (Array.isArray(row.owner.homes)) row.owner.homes.push(node);
    else row.owner.homes = node;
    if (node.rowCount >= FULL_ROWS) split(node);
  }

  /** Removes all the owner's rows, and hands over each of their checks. */
  remove(owner: Subscription<Id>, release: (check: Check) => void): void {
    if (!owner.homes) return;
    for (const node of Array.isArray(owner.homes) ? owner.homes : [owner.homes]) {
      for (const check of node.take(owner)) release(check);
      prune(node);
    }
  }

  search(search: Search<Id>): void {
    // Finding all the nodes before scanning any lets the processor fetch them side by side.
    const queue = [this.#root];
    for (const node of queue) node.descend(search.reading, queue);
    for (const node of queue) node.scan(search);
  }
}
