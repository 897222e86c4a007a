import { type Clock, Deadlines, type Scheduled } from '../../shared/base/clock.js';
import { MultiMap, RangeSet } from '../../shared/base/collections.js';
import { Outcome } from '../../shared/protocol/gen/pdu_pb.js';
import { type Arrival, UNCLAIMED } from '../../shared/protocol/hop.js';
import { type Delivery, type Intake, MARK_GRACE_MS } from '../../shared/protocol/intake.js';
import { isLasting, isNamed } from '../../shared/protocol/topics.js';
import { readNote, type Tuple } from '../../shared/protocol/tuple.js';
import type { CausalClock } from './causal-clock.js';
import type { Context } from './context.js';
import type { DroppedEvents } from './events.js';
import { RetainedValues } from './retained-values.js';

/** A program that has not served or listened again by then has probably changed, and never will. */
const CLAIM_WITHIN_MS = 60_000;

/** Takes deliveries from the inbox, and calls its `finish` once for each. */
export interface Consumer {
  take(delivery: Delivery): void;
}

/** The inbox, as its events know it. */
export interface EventInboxOwner {
  readonly intake: Intake;
  readonly plainTuples: Consumer | undefined;
  mayHaveRunBefore(delivery: Delivery): boolean;
  finish(delivery: Delivery, how: 'done' | 'expired'): void;
}

/** An event that waits for its named subscription to be registered, until its lease ends. */
interface Backlogged extends Scheduled {
  readonly id: string;
  readonly delivery: Delivery;
}

/** Admits each event once, and gives it to the subscriptions that its mediator matched. */
export class EventInbox {
  readonly retained: RetainedValues;
  readonly #context: Context;
  readonly #inbox: EventInboxOwner;
  readonly #causalClock: CausalClock;
  readonly #seen: SeenEvents;
  readonly #consumers = new Map<string, Consumer>();
  /** Named subscriptions that this process has deleted, whose last events may still be on their way. */
  readonly #deleted = new Set<string>();
  readonly #backlog = new MultiMap<string, Backlogged>();
  readonly #leases: Deadlines<Backlogged>;
  readonly #startedAtMs: number;
  #droppedAtMs = -Infinity;
  #firstArrivalAtMs: number | undefined;
  readonly #untoldDiscards = new Map<string, number>();

  constructor(context: Context, inbox: EventInboxOwner, causalClock: CausalClock) {
    this.#context = context;
    this.#inbox = inbox;
    this.#startedAtMs = context.clock.now();
    this.#causalClock = causalClock;
    this.retained = new RetainedValues(context.state);
    this.#seen = new SeenEvents(context.clock);
    this.#leases = new Deadlines(context.clock, (backlogged) => {
      const delivery = this.#remove(backlogged);
      const isExpired = delivery.expiresAtMs <= context.clock.now();
      if (!isExpired) this.#discarded('overflow');
      // Its mediator keeps the lasting count.
      if (!isExpired && !delivery.isUsed) delivery.passedBecause = UNCLAIMED;
      inbox.finish(delivery, isExpired ? 'expired' : 'done');
    });
  }

  /** The mediator had no room for some copies. */
  dropped(count: number): void {
    this.#droppedAtMs = this.#context.clock.now();
    this.#context.emit('dropped', { reason: 'overflow', count });
  }

  has(id: string): boolean {
    return this.#consumers.has(id);
  }

  attach(id: string, consumer: Consumer): void {
    this.#consumers.set(id, consumer);
    this.#deleted.delete(id);
    for (const backlogged of [...this.#backlog.get(id)]) consumer.take(this.#remove(backlogged));
  }

  /** A named subscription goes on collecting its events. */
  detach(id: string): void {
    this.#consumers.delete(id);
  }

  delete(id: string): void {
    this.detach(id);
    this.retained.forget(id);
    if (isNamed(id)) this.#deleted.add(id);
    for (const backlogged of [...this.#backlog.get(id)]) this.#inbox.finish(this.#remove(backlogged), 'done');
  }

  /** Takes an event from a subscription that was closed, and may be open again by now. */
  takeBack(id: string, delivery: Delivery): void {
    const consumer = this.#consumers.get(id);
    if (consumer === undefined) this.#keepFor(id, delivery);
    else consumer.take(delivery);
  }

  /** Takes an event that the subscription is not there to handle. */
  #keepFor(id: string, delivery: Delivery): void {
    if (!this.#isInForce(id)) return this.#inbox.finish(delivery, 'done');
    const backlogged = { id, delivery, dueAtMs: 0, heapIndex: -1 };
    this.#backlog.add(id, backlogged);
    // Nobody can unsubscribe what has no name, so such a backlog must not be what holds up the device's other events.
    const { intake } = this.#inbox;
    const isSurplus = isLasting(id) && intake.load >= 1 / 2;
    const untilMs = isSurplus ? (this.#firstArrivalAtMs ?? 0) + CLAIM_WITHIN_MS : Infinity;
    this.#leases.set(backlogged, Math.min(untilMs, delivery.expiresAtMs));
    intake.setAside(delivery);
  }

  arrived(arrival: Arrival): void {
    const { tuple, expiresAtMs } = arrival;
    const { intake, plainTuples } = this.#inbox;
    this.#firstArrivalAtMs ??= this.#context.clock.now();
    if (intake.absorb(arrival)) return;
    const verdict = this.#context.state?.events.has(tuple) === true ? 'duplicate' : this.#seen.judge(tuple);
    if (verdict === 'unknown') this.#context.emit('dropped', { reason: 'overflow', count: 1 });
    if (verdict === 'unknown' || verdict === 'duplicate') return arrival.answer(Outcome.CONSUMED);
    const note = readNote(arrival.note);
    this.#seen.add(tuple, expiresAtMs);
    const delivery = intake.accept(arrival);
    // One that was dropped, or that an earlier process had, may be coming again behind its successors.
    const writtenAtMs = expiresAtMs - tuple.leaseMs;
    const mayHaveBeenDropped = writtenAtMs <= this.#droppedAtMs;
    // That process may have passed over a value for a newer one, and gone on to what followed.
    const mayHaveMissedItsTurn = tuple.event.resent || tuple.route.slot !== '';
    const doubtful =
      note.doubtful || mayHaveBeenDropped || (mayHaveMissedItsTurn && this.#inbox.mayHaveRunBefore(delivery));
    const earliestWrittenAtMs = note.ageUnknown ? -Infinity : writtenAtMs;
    // A named subscription outlives the process that knew what had gone ahead.
    const mayBeLateForName =
      (note.heldUp || note.ageUnknown || doubtful) &&
      earliestWrittenAtMs < this.#startedAtMs &&
      note.subscriptions.some(isNamed);
    const mayBeOvertaken = this.#causalClock.receive(tuple, { ahead: note.ahead, doubtful }, earliestWrittenAtMs);
    // A retained event is older than its subscription by its nature.
    delivery.late = (mayBeOvertaken || verdict === 'late' || mayBeLateForName) && tuple.event.retainedId === '';

    this.#countIfUnclaimed(delivery);
    // Whatever made the device a member of a group, the group's plain tuples are there for its `take`.
    const isPlain = tuple.route.to !== '' && tuple.route.method === '';
    const takers: Consumer[] = [];
    for (const id of note.subscriptions) {
      // Looked up only now: a handler that has had the event may have closed this subscription.
      const consumer = isPlain && this.#isInForce(id) ? plainTuples : this.#consumers.get(id);
      if (consumer !== undefined && takers.includes(consumer)) continue;
      delivery.holders++;
      if (consumer === undefined) this.#keepFor(id, delivery);
      else {
        takers.push(consumer);
        consumer.take(delivery);
      }
    }
    this.#inbox.finish(delivery, expiresAtMs > this.#context.clock.now() ? 'done' : 'expired');
  }

  close(): void {
    this.#seen.close();
    this.#leases.clear();
  }

  #isInForce(id: string): boolean {
    return this.#consumers.has(id) || (isNamed(id) && !this.#deleted.has(id));
  }

  /** A subscription that ended with an earlier process leaves its events to nobody. */
  #countIfUnclaimed(delivery: Delivery): void {
    const { process } = this.#context;
    const isUnclaimed = (id: string): boolean => !isNamed(id) && !id.startsWith(process);
    const { subscriptions } = delivery.note;
    if (delivery.isVoid || !subscriptions.some(isUnclaimed)) return;
    if (subscriptions.every(isUnclaimed)) delivery.passedBecause = UNCLAIMED;
    this.#discarded('restarted');
  }

  #discarded(reason: DroppedEvents['reason']): void {
    const untold = this.#untoldDiscards;
    untold.set(reason, (untold.get(reason) ?? 0) + 1);
    if (untold.get(reason) !== 1) return;
    this.#context.clock.soon(() => {
      this.#context.emit('dropped', { reason, count: untold.get(reason) });
      untold.delete(reason);
    });
  }

  #remove(backlogged: Backlogged): Delivery {
    this.#backlog.delete(backlogged.id, backlogged);
    this.#leases.delete(backlogged);
    return backlogged.delivery;
  }
}

/** A subscriber gets only some of a publisher's events, so what it has seen has gaps. This many runs are remembered. */
const WINDOW_RUNS = 16_384;

interface Publisher extends Scheduled {
  readonly key: string;
  readonly seen: RangeSet;
  /** Of the events up to here, nothing is remembered. */
  forgottenSeq: number;
  expiresAtMs: number;
}

/** Tells new events from copies of those already received. */
export class SeenEvents {
  readonly #publishers = new Map<string, Publisher>();
  readonly #idle: Deadlines<Publisher>;

  constructor(clock: Clock) {
    this.#idle = new Deadlines(clock, (publisher) => {
      if (publisher.expiresAtMs > clock.now()) this.#idle.set(publisher, publisher.expiresAtMs);
      else this.#publishers.delete(publisher.key);
    });
  }

  /** 'late' is new, but behind a later event of its publisher. 'unknown' is too old to tell. */
  judge({ route, seq }: Tuple): 'new' | 'late' | 'duplicate' | 'unknown' {
    const publisher = this.#publishers.get(route.streamKey);
    if (publisher === undefined || seq > publisher.seen.highest) return 'new';
    return seq <= publisher.forgottenSeq ? 'unknown' : publisher.seen.has(seq) ? 'duplicate' : 'late';
  }

  add({ route, seq }: Tuple, expiresAtMs: number): void {
    const key = route.streamKey;
    let publisher = this.#publishers.get(key);
    if (publisher === undefined) {
      publisher = { key, seen: new RangeSet(), forgottenSeq: 0, expiresAtMs: 0, dueAtMs: 0, heapIndex: -1 };
      this.#publishers.set(key, publisher);
      this.#idle.set(publisher, expiresAtMs + MARK_GRACE_MS);
    }
    publisher.seen.add(seq);
    publisher.expiresAtMs = Math.max(publisher.expiresAtMs, expiresAtMs + MARK_GRACE_MS);
    // Halving at once keeps the cost of forgetting constant for each event.
    if (publisher.seen.runs >= 2 * WINDOW_RUNS) publisher.forgottenSeq = publisher.seen.keepHighest(WINDOW_RUNS);
  }

  close(): void {
    this.#idle.clear();
  }
}
