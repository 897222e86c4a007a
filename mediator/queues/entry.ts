import { compareText } from '../../shared/base/text.js';
import type { Scheduled } from '../../shared/base/clock.js';
import type { Remark, Upstream } from '../../shared/protocol/hop.js';
import type { Outcome, Withdrawal } from '../../shared/protocol/gen/pdu_pb.js';
import { type Route, type Tuple, tupleId } from '../../shared/protocol/tuple.js';
import type { Position } from '../store/store.js';

/** The lane, as its entries' timers and receipts know it. */
export interface EntryOwner {
  store(entry: Entry): void;
  receipt(entry: Entry, outcome: Outcome, remark: Remark | undefined): void;
}

export type EntryState =
  /** Not sent to the present sink. */
  | 'waiting'
  | 'sent'
  /** Sent, and set aside by the receiver. */
  | 'held'
  /** Sent and turned down. It goes again when the lane is rewound. */
  | 'deferred'
  /** No longer in memory: consumed, or left to the store. */
  | 'gone';

/** A mailbox's copy of a tuple, while it is in memory. Its deadline is when it will be stored. */
export class Entry implements Scheduled, Position {
  dueAtMs = 0;
  heapIndex = -1;
  state: EntryState = 'waiting';
  readonly route: Route;
  readonly seq: number;
  readonly revision: number;
  readonly withdrawal: Withdrawal;
  readonly size: number;
  readonly contentBytes: number;
  readonly leaseMs: number;
  /** Let go of once it is both sent and stored. */
  tuple: Tuple | undefined;
  /** Whoever has not yet been told that this is safe. */
  upstream: Upstream | undefined;
  /** Of its transfer, while sent or held. */
  number = 0;
  /** This revision is fsynced. */
  isStored = false;
  /** Some revision of it may be in the store. */
  hasRow = false;
  /** Copies sent on and not turned down. While there is one, nobody may be told that the tuple was refused. */
  copies = 0;
  /** Its receiver has said that it is starting it. */
  isStarted = false;

  constructor(
    readonly lane: EntryOwner,
    tuple: Tuple,
    readonly expiresAtMs: number,
    readonly rank: number,
    readonly note: Uint8Array,
  ) {
    this.tuple = tuple;
    this.route = tuple.route;
    this.seq = tuple.seq;
    this.revision = tuple.revision;
    this.withdrawal = tuple.withdrawal;
    this.size = tuple.bytes.length;
    this.contentBytes = tuple.contentBytes;
    this.leaseMs = tuple.leaseMs;
  }

  get id(): string {
    return tupleId(this);
  }

  /** Returns false if nobody was waiting to hear. */
  answer(outcome: Outcome, remark?: Remark): boolean {
    const { upstream } = this;
    this.upstream = undefined;
    upstream?.answer(outcome, remark);
    return upstream !== undefined;
  }

  /** Copies of one tuple can come by several paths at once, and each is owed a receipt. */
  addUpstream(upstream: Upstream): void {
    const earlier = this.upstream;
    if (earlier instanceof Upstreams) earlier.all.push(upstream);
    else this.upstream = earlier === undefined ? upstream : new Upstreams([earlier, upstream]);
  }
}

class Upstreams implements Upstream {
  constructor(readonly all: Upstream[]) {}

  answer(outcome: Outcome, remark?: Remark): void {
    for (const upstream of this.all) upstream.answer(outcome, remark);
  }
}

export function comparePositions(a: Position, b: Position): number {
  return a.rank - b.rank || compareText(a.id, b.id);
}
