import type { Remark } from '../../shared/protocol/hop.js';
import type { Outcome } from '../../shared/protocol/gen/pdu_pb.js';
import type { Tuple } from '../../shared/protocol/tuple.js';
import type { Patience } from './drain-watch.js';
import type { EntryCommons } from './entries.js';
import type { Entry } from './entry.js';

/** Whether an event's turn has come: 'ahead' is yes, but without the certainty that those before it have had theirs. */
export type CausalReadiness = 'ready' | 'ahead' | 'wait';

/** A lane of events for another mediator that has not sent all it holds. */
export interface BackloggedLane {
  readonly mailboxName: string;
  whenDrained(callback: () => void, patience: Patience): void;
}

/** What all lanes of a mediator share. */
export interface LaneCommons extends EntryCommons {
  readonly backloggedEventLanes: Set<BackloggedLane>;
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
  /** The receiver is starting the tuple, or has passed it for the reason given. */
  reached(entry: Entry, outcome: Outcome, remark: Remark | undefined): void;
  /** Tells the observer what became of the tuple. */
  noteOutcome(entry: Entry, outcome: Outcome, remark?: Remark): void;
  isConsumed(tuple: Tuple): boolean;
  /** Why the sink may not be given the tuple, if it may not. The lane then lets go of it. */
  denialOf(tuple: Tuple, note: Uint8Array): Remark | undefined;
  /** On 'wait', `resume` is called when that may have changed. */
  standingOf(event: Tuple, resume?: () => void): CausalReadiness;
  /** Whether the event waited here for a host that may have gone on without it, until its subscriber came here. */
  wasHeldUp(event: Entry): boolean;
  /** The next mediator turned events down, and has to be told again when it has them all. */
  eventsTurnedDown(): void;
  persistMarks(): void;
}
