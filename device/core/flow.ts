import type { Scheduled } from '../../shared/base/clock.js';
import type { EsperantoError } from '../../shared/base/errors.js';
import type { Remark } from '../../shared/protocol/hop.js';
import { NO_HEADER } from '../../shared/protocol/event-header.js';
import { Withdrawal } from '../../shared/protocol/gen/pdu_pb.js';
import {
  type Failure,
  MOST_PREDECESSORS,
  NO_BYTES,
  NO_PREDECESSORS,
  type Predecessor,
  type Route,
  type TupleFields,
  withPredecessor,
} from '../../shared/protocol/tuple.js';
import { StreamMap } from '../../shared/base/collections.js';
import { Window } from '../../shared/protocol/window.js';

/** Whoever waits to hear what became of a tuple. */
export interface Fate {
  /** Whether the outbox must keep the tuple even when it is stored and room is short. */
  readonly keepsCopy: boolean;
  /** Whether the application has had its answer, so that a refusal can no longer be passed on. */
  readonly isOver: boolean;
  /** It is in the state file. */
  queued(): void;
  /** It and all before it are fsynced somewhere, or consumed. */
  stored(): void;
  consumed(): void;
  refused(remark: Remark): void;
  expired(): void;
  /** The device is closing, and its copy goes with it. */
  abandoned(cause: EsperantoError): void;
}

/** A tuple in the outbox. Its deadline is the end of its lease. */
export class Outgoing implements Scheduled, TupleFields {
  dueAtMs = 0;
  heapIndex = -1;
  after: readonly Predecessor[] = NO_PREDECESSORS;
  revision = 0;
  withdrawal = Withdrawal.UNSPECIFIED;
  stamp = 0;
  timeoutMs = 0;
  failure: Failure | undefined = undefined;
  event = NO_HEADER;
  metadata = NO_BYTES;
  defaultLease = false;
  key = '';
  fate: Fate | undefined = undefined;

  /** Its neighbours in its flow. `previous` stays when it leaves, for the sake of others' `longer`. */
  previous: Outgoing | undefined = undefined;
  next: Outgoing | undefined = undefined;
  /** The nearest earlier tuple that outlives this one, when last looked for. */
  longer: Outgoing | undefined = undefined;
  hasLeft = false;

  /** Of its transfer on the present connection, until the receipt. 0 otherwise. */
  number = 0;
  sentBytes = 0;
  wasSent = false;
  /** Copies sent and not turned down. While there are none, it certainly has not run. */
  copies = 0;
  /** A mediator has stored it, or, for a request that still waits for its reply, it was consumed. */
  isSafe = false;
  isConsumed = false;
  /** It and all before it have been safe, so its sender may have been told that it is stored. */
  isPromised = false;
  /** The flow's round in which a mediator last said so. */
  safeInRound = -1;
  /** The copies out there name a predecessor that will never come. */
  isStale = false;
  /** Its body was given up for room. It stays only to be named by its successors. */
  isEvicted = false;
  /** What the mediator last said of why it waits. */
  whereabouts: Remark | undefined = undefined;
  /** Its key in the state file. */
  savedAs: string | undefined = undefined;
  /** It may not be sent yet: after a crash the state file would not know that it had been. */
  isUnsaved = false;

  constructor(
    readonly flow: Flow,
    readonly route: Route,
    readonly seq: number,
    public body: Uint8Array,
    readonly leaseMs: number,
    readonly expiresAtMs: number,
  ) {}

  /** What it counts for in the outbox's limit. */
  get contentBytes(): number {
    return this.body.length + this.metadata.length;
  }

  dropContent(): void {
    this.body = this.metadata = NO_BYTES;
    this.key = '';
  }
}

/** How the last check found a flow, and since when it has been so. */
export interface Standstill {
  readonly head: Outgoing | undefined;
  readonly lastSeq: number;
  sinceMs: number;
  /** Until it is sent again. */
  waitMs: number;
  resends: number;
}

/** The outbox's queue for one stream, oldest first. What earlier processes left comes ahead, in their own streams. */
export class Flow {
  readonly window: Window;
  head: Outgoing | undefined;
  /** The next tuple to send on the present connection. */
  cursor: Outgoing | undefined;
  /** Every tuple before this one has been reported stored. */
  firstUnreported: Outgoing | undefined;
  /** The tuples about which a receipt may come by address. */
  readonly safe = new StreamMap<Outgoing>();
  /** Those under which `Flows` finds it. */
  readonly keys: string[] = [];
  lastSeq = 0;
  /** Counts the times that the whole flow has been sent again. */
  round = 0;
  isRestarting = true;
  pausedUntilMs = 0;
  pauses = 0;
  watched: Standstill | undefined;
  isRetired = false;
  #tail: Outgoing | undefined;

  constructor(
    readonly stream: string,
    readonly queueName: string,
  ) {
    this.window = new Window(queueName);
  }

  append(tuple: Outgoing): void {
    tuple.previous = tuple.longer = this.#tail;
    if (this.#tail === undefined) this.head = tuple;
    else this.#tail.next = tuple;
    this.#tail = tuple;
    this.cursor ??= tuple;
    this.firstUnreported ??= tuple;
    if (tuple.route.isOrdered) nearestOutliving(tuple);
    else tuple.longer = undefined;
  }

  remove(tuple: Outgoing): void {
    const { previous, next } = tuple;
    if (previous === undefined) this.head = next;
    else previous.next = next;
    if (next === undefined) this.#tail = previous;
    else next.previous = previous;
    if (this.cursor === tuple) this.cursor = next;
    if (this.firstUnreported === tuple) this.firstUnreported = next;
    if (tuple.isSafe) this.safe.delete(tuple.route.stream, tuple.seq);
    tuple.hasLeft = true;
    tuple.next = tuple.longer = undefined;
  }

  /**
   * The tuple before this one, then each earlier one that outlives all in between. A receiver that has waited for these
   * has waited for everything: the nearest one that it admits vouches for the rest, and the others expire no later.
   */
  predecessorsOf(tuple: Outgoing): readonly Predecessor[] {
    if (tuple.previous === undefined || !tuple.route.isOrdered) return NO_PREDECESSORS;
    let named: Predecessor[] | undefined;
    for (
      let earlier: Outgoing | undefined = tuple.previous;
      earlier !== undefined;
      earlier = nearestOutliving(earlier)
    ) {
      const outlivesMs = Math.ceil(earlier.expiresAtMs - tuple.expiresAtMs);
      // Waiting for a predecessor that outlives the tuple ends with the tuple's own lease, so no earlier one matters.
      const isLast = outlivesMs >= 0 || named?.length === MOST_PREDECESSORS - 1;
      named = withPredecessor(named, {
        stream: earlier.route.stream === tuple.route.stream ? undefined : earlier.route.stream,
        seq: earlier.seq,
        outlivesMs: isLast ? Math.max(0, outlivesMs) : outlivesMs,
      });
      if (isLast) break;
    }
    return named ?? NO_PREDECESSORS;
  }

  /** For the rare tuple that is looked for without being safe. Those that are answered are near the head. */
  find(stream: string, seq: number): Outgoing | undefined {
    for (let tuple = this.head; tuple !== undefined; tuple = tuple.next) {
      if (tuple.route.stream === stream && tuple.seq >= seq) return tuple.seq === seq ? tuple : undefined;
    }
    return undefined;
  }

  /** The later tuples whose copies may name this one, and that can be sent again. An evicted one has no body to send. */
  *successorsOf(tuple: Outgoing): Generator<Outgoing> {
    for (let later = tuple.next; later !== undefined && later.wasSent; later = later.next) {
      if (later.copies > 0 && !later.isEvicted) yield later;
      if (later.expiresAtMs >= tuple.expiresAtMs) return;
    }
  }
}

function nearestOutliving(tuple: Outgoing): Outgoing | undefined {
  let earlier = tuple.longer;
  while (earlier !== undefined && (earlier.hasLeft || earlier.expiresAtMs <= tuple.expiresAtMs)) {
    earlier = earlier.hasLeft ? earlier.previous : earlier.longer;
  }
  return (tuple.longer = earlier);
}
