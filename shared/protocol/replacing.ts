// What every place where tuples wait agrees on when one replaces another. idl/pdu.proto has the reasons.
import { Withdrawal } from './gen/pdu_pb.js';
import type { Remark } from './hop.js';
import { NO_BYTES, type Predecessor, type Tuple, type TupleFields, writerOf } from './tuple.js';

/** With `CONSUMED`: no handler had it, since a newer one came. With `PASSED`: nothing need stand in for it any more. */
export const REPLACED: Remark = { code: 'replaced', message: '' };

/** Ages err by the delay of each hop. Two processes' tuples that are closer than this are not told apart by them. */
const CLEARLY_MS = { newer: 1_000, older: 10_000 } as const;
const HIGHEST_REVISION = 2 ** 31 - 1;

/** What tells which of two tuples in one slot was written later. */
export interface Version {
  readonly writer: string;
  readonly stamp: number;
  /** On our clock. */
  readonly writtenAtMs: number;
  /** Someone lost track of time, so it may have been written earlier. */
  readonly isAgeUnknown: boolean;
}

export function versionOf({ route, stamp, leaseMs }: Tuple, expiresAtMs: number, isAgeUnknown: boolean): Version {
  return { writer: writerOf(route.streamKey), stamp, writtenAtMs: expiresAtMs - leaseMs, isAgeUnknown };
}

/** How a tuple that arrives now stands to the one that had its slot. If that is in doubt, both are delivered. */
export function compareVersions(come: Version, known: Version, nowMs: number): 'newer' | 'older' | 'same' | 'doubtful' {
  if (come.writer === known.writer)
    return come.stamp > known.stamp ? 'newer' : come.stamp < known.stamp ? 'older' : 'same';
  const laterByMs = come.writtenAtMs - known.writtenAtMs;
  // One that was written just now has not been held up behind a later process's.
  if (!come.isAgeUnknown && laterByMs > Math.min(CLEARLY_MS.newer, nowMs - come.writtenAtMs)) return 'newer';
  return !known.isAgeUnknown && -laterByMs > CLEARLY_MS.older ? 'older' : 'doubtful';
}

/**
 * The revision for a stand-in that is to name these predecessors. Of two that stand in for one call, the one that names
 * further back wins, since it covers more.
 */
export function revisionReaching(
  { seq, revision }: Pick<TupleFields, 'seq' | 'revision'>,
  after: readonly Predecessor[],
  coveredFrom = seq,
): number {
  return Math.min(revision + coveredFrom - nearestOwnSeq(after), HIGHEST_REVISION);
}

/** Of the nearest predecessor in the tuple's own stream, or 0. */
export function nearestOwnSeq([nearest]: readonly Predecessor[]): number {
  return nearest === undefined || nearest.stream !== undefined ? 0 : nearest.seq;
}

/** What holds a replaced tuple's place, for the successors that name it. */
export function standInFor(tuple: Tuple): Tuple {
  const revision = revisionReaching(tuple, tuple.after);
  return tuple
    .with({ withdrawal: Withdrawal.REPLACED, revision, body: NO_BYTES, metadata: NO_BYTES, key: '' })
    .detach();
}
