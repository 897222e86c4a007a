import { OUTSIDE } from './conditions.js';
import type { Check, Node, Partition, Row } from './node.js';
import { ByBound, ByExclusion, ByGrid, ByValue, boundRank, cellWidthFor, isPoint, stepBetween } from './partitions.js';
import type { Side } from './partitions.js';

/** Rows that all fall in one cell are still worth a partition, since other events skip them. It comes last, though. */
const MOST_VISITED_SHARE = 0.95;
/** An excluded value gets a partition of its own when this many rows of a node share it. */
const LEAST_EXCLUDING_ROWS = 8;

export interface Proposal<Id> {
  /** How many rows an event can expect to be spared. */
  readonly gain: number;
  readonly build: () => Partition<Id>;
}

function addTo<Key, Value>(groups: Map<Key, Value[]>, key: Key, value: Value): void {
  const group = groups.get(key);
  if (group) group.push(value);
  else groups.set(key, [value]);
}

/** The share of the rows in an event's cell, supposing that events fall where rows do. */
function shareOfCell(cells: readonly number[]): number {
  const sorted = new Float64Array(cells).sort();
  let pairs = 0;
  for (let at = 0, run = 0; at < sorted.length; at++) {
    run = at > 0 && sorted[at] === sorted[at - 1] ? run + 1 : 0;
    pairs += 2 * run + 1;
  }
  return pairs / cells.length ** 2;
}

function gainOf(rows: number, visitedShare: number): number {
  return rows * (1 - Math.min(visitedShare, MOST_VISITED_SHARE));
}

function byValue<Id>(node: Node<Id>, dimension: number, checks: readonly Check[]): Proposal<Id> | undefined {
  const values = checks.filter(isPoint).map(({ low }) => low);
  if (values.length === 0) return undefined;
  return { gain: gainOf(values.length, shareOfCell(values)), build: () => new ByValue(node, dimension) };
}

function byGrid<Id>(node: Node<Id>, dimension: number, checks: readonly Check[]): Proposal<Id>[] {
  const cellsByWidth = new Map<number, number[]>();
  for (const check of checks) {
    const width = cellWidthFor(check);
    if (width !== undefined) addTo(cellsByWidth, width, Math.floor(check.low / width));
  }
  return [...cellsByWidth].map(([width, cells]) => ({
    gain: gainOf(cells.length, 2 * shareOfCell(cells)),
    build: () => new ByGrid(node, dimension, width),
  }));
}

function byBound<Id>(
  node: Node<Id>,
  dimension: number,
  checks: readonly Check[],
  side: Side,
  above: readonly Partition<Id>[],
): Proposal<Id> | undefined {
  const earlier = above.filter((each) => each instanceof ByBound).filter((each) => each.side === side);
  const ranks = checks.map((check) => boundRank(check, side)).filter((rank) => rank !== undefined);
  if (ranks.length === 0 || earlier.some(({ step }) => step === 1)) return undefined;
  const least = Math.min(...ranks);
  const step = stepBetween(least, Math.max(...ranks));
  const share = (1 + shareOfCell(ranks.map((rank) => Math.floor(rank / step)))) / 2;
  // Each further digit of one bound matters to fewer events: most have passed the whole child already.
  const gain = gainOf(ranks.length, share) / 4 ** earlier.length;
  return { gain, build: () => new ByBound(node, dimension, side, step, least) };
}

function byExclusion<Id>(
  node: Node<Id>,
  dimension: number,
  checks: readonly Check[],
  above: readonly Partition<Id>[],
): Proposal<Id>[] {
  const groups = new Map<number | undefined, Check[]>();
  for (const check of checks) if (check.mode === OUTSIDE) addTo(groups, check.low, check);
  if (groups.size === 0) return [];
  const earlier = above.filter((each) => each instanceof ByExclusion);
  const values = [...groups].filter(([, group]) => group.length >= LEAST_EXCLUDING_ROWS).map(([value]) => value);
  if (earlier.length === 0) values.push(undefined);
  // Most events pass an exclusion, so this gains less than a partition by value of a single row.
  const gain = gainOf(1, 1) / 2;
  return values
    .filter((value) => earlier.every(({ excluded }) => excluded !== value))
    .map((value) => ({ gain, build: () => new ByExclusion(node, dimension, value) }));
}

/** A partition for each dimension of a full node's rows, best first. None once the path has used up their checks. */
export function proposePartitions<Id>(node: Node<Id>, rows: readonly Row<Id>[]): Proposal<Id>[] {
  const checksByDimension = new Map<number, Check[]>();
  for (const { checks } of rows) for (const check of checks) addTo(checksByDimension, check.dimension, check);
  const path = new Map<number, Partition<Id>[]>();
  for (let above = node.parent; above; above = above.node.parent) addTo(path, above.dimension, above);

  const bests: Proposal<Id>[] = [];
  for (const [dimension, checks] of checksByDimension) {
    const above = path.get(dimension) ?? [];
    if (above.some((each) => each instanceof ByValue)) continue;
    const proposals = [
      byValue(node, dimension, checks),
      ...(above.some((each) => each instanceof ByGrid) ? [] : byGrid(node, dimension, checks)),
      byBound(node, dimension, checks, 1, above),
      byBound(node, dimension, checks, -1, above),
      ...byExclusion(node, dimension, checks, above),
    ];
    let best: Proposal<Id> | undefined;
    for (const proposal of proposals) if (proposal && (!best || proposal.gain > best.gain)) best = proposal;
    if (best) bests.push(best);
  }
  return bests.sort((a, b) => b.gain - a.gain);
}
