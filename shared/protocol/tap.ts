import type { Remark } from './batch.js';
import type { Outcome } from './gen/pdu_pb.js';
import type { TupleFields } from './tuple.js';

/** What tells one tuple, in one revision, from all others. */
export type TupleName = Pick<TupleFields, 'route' | 'seq' | 'withdrawal'>;

/** Watches one end of a hop. `number` and `mailbox` are the transfer's, and are the same at both ends. */
export interface HopTap<Item = TupleName> {
  sent(tuple: Item, number: number, mailbox: string): void;
  arrived(tuple: TupleName, number: number, mailbox: string): void;
  receipt(tuple: Item, number: number, outcome: Outcome, remark: Remark | undefined): void;
}

/** Watches the tuples of one process, and changes nothing. Only the simulator has one. */
export interface Tap {
  /** `peer` is the device or domain at the other end, once that is known. */
  hop(peer: () => string | undefined): HopTap;
  /** A device has opened its outbox, of which `size` tells how many tuples it holds. */
  outbox(size: () => number): void;
  /** A device has put a tuple in its outbox. */
  written(tuple: TupleFields): void;
}
