import type { Remark } from '../../tuple/batch.js';
import type { Route } from '../../tuple/route.js';
import type { Tuple } from '../../tuple/tuple.js';
import type { EntryCommons } from './entries.js';
import type { Entry } from './entry.js';

/** What all lanes of a mediator share. */
export interface LaneCommons extends EntryCommons {
  nextRank(): number;
}

/** The mailbox, as its lanes know it. */
export interface LaneOwner {
  readonly name: string;
  /** Whether the sink is the receiver itself, and not the next mediator. */
  readonly isLocal: boolean;
  whereabouts(lane: string): Remark;
  /** `announced` says that the receipt went back along the tuple's own path. */
  consumed(entry: Entry, announced: boolean): void;
  isConsumed(tuple: Tuple): boolean;
  /** Why the sink may not be given tuples of this route, if it may not. */
  denialOf(route: Route): Remark | undefined;
  persistMarks(): void;
}
