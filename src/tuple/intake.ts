import type { Clock } from '../platform/clock.js';
import { Deadlines, type Scheduled } from '../platform/deadlines.js';
import { type Note, Outcome, Withdrawal } from './gen/pdu_pb.js';
import type { Arrival, Upstream } from './hop.js';
import { readNote } from './note.js';
import type { RecordJournal } from './record-journal.js';
import type { StoredRecord } from './record-store.js';
import { StreamMap } from './stream-map.js';
import { StreamOrder } from './stream-order.js';
import { decodeStreamState, encodeStreamState } from './stream-record.js';
import type { Tuple } from './tuple.js';

/** A tuple in a receiver's hands, from its arrival until its last receipt. */
export class Delivery implements Scheduled {
  dueAtMs = 0;
  heapIndex = -1;
  tuple: Tuple;
  readonly expiresAtMs: number;
  /** The latest copy's transfer: receipts for earlier ones would be ignored. */
  upstream: Upstream;
  readonly note: Note;
  withdrawn: boolean;
  /** An earlier process may have started it. */
  inherited = false;
  /** An event that arrived after one that it came before. */
  late = false;
  /** How many of the receiver's subscriptions have yet to finish with it. */
  holders = 1;
  isAnswered = false;
  isSetAside = false;
  /** Set by whoever has it, to hear that its sender withdrew it. */
  onWithdrawn: (() => void) | undefined;
  /** Takes it out of wherever it is shelved. */
  unshelve: (() => void) | undefined;

  constructor(arrival: Arrival) {
    this.tuple = arrival.tuple;
    this.expiresAtMs = arrival.expiresAtMs;
    this.upstream = arrival;
    this.note = readNote(arrival.note);
    this.withdrawn = arrival.tuple.isWithdrawn;
  }
}

export interface IntakeOptions {
  readonly clock: Clock;
  /** How much may be set aside: waiting for a predecessor, or on a shelf. */
  readonly room: { readonly tuples: number; readonly bytes: number };
  /** It is this tuple's turn. The receiver must in the end `consume` or `expire` it, even if it is withdrawn. */
  admit(delivery: Delivery): void;
  /** Tuples of the lane that were deferred should be sent again. */
  wanted(lane: string): void;
  /** Where a receiver whose marks outlive it keeps them. */
  readonly durable?: {
    readonly journal: Pick<RecordJournal, 'record' | 'afterCommit' | 'time'>;
    readonly table: string;
  };
}

/** What a device's inbox and a shared space have in common: copies come in, and each tuple is admitted once. */
export class Intake {
  readonly order: StreamOrder<Delivery>;
  readonly #options: IntakeOptions;
  readonly #inHand = new StreamMap<Delivery>();
  readonly #shelfLife: Deadlines<Delivery>;
  #setAsideTuples = 0;
  #setAsideBytes = 0;

  constructor(options: IntakeOptions) {
    const { clock, durable } = options;
    this.#options = options;
    this.#shelfLife = new Deadlines(clock, (delivery) => this.expire(delivery));
    this.order = new StreamOrder<Delivery>(
      clock,
      {
        admit: (delivery, inherited) => {
          delivery.inherited = inherited;
          options.admit(delivery);
        },
        park: (delivery) => {
          const kept = this.setAside(delivery);
          if (!kept) this.#finish(delivery, Outcome.DEFERRED);
          return kept;
        },
        wanted: (lane) => options.wanted(lane),
        duplicate: (delivery) => this.#finish(delivery, Outcome.CONSUMED),
        expired: (delivery) => this.#finish(delivery, Outcome.EXPIRED),
        passed: (delivery) => this.#finish(delivery, Outcome.PASSED),
      },
      durable &&
        ((key) =>
          durable.journal.record(durable.table, key, () =>
            encodeStreamState(this.order.stateOf(key), durable.journal.time),
          )),
    );
  }

  restore(records: readonly StoredRecord[]): void {
    const time = this.#options.durable?.journal.time;
    if (time !== undefined)
      for (const { key, value } of records) this.order.restore(key, decodeStreamState(value, time));
  }

  /** Takes in a tuple of an ordered stream. */
  offer(arrival: Arrival): void {
    if (this.absorb(arrival)) return;
    if (arrival.tuple.withdrawal === Withdrawal.SIGNAL) return arrival.answer(Outcome.CONSUMED);
    this.order.offer(this.accept(arrival));
  }

  /** Deals with a further copy of a tuple that is in hand. Returns false if the tuple is not. */
  absorb(arrival: Arrival): boolean {
    const { tuple } = arrival;
    const delivery = this.#inHand.get(tuple.route.streamKey, tuple.seq);
    if (delivery === undefined) return false;
    delivery.upstream = arrival;
    if (delivery.isSetAside) arrival.answer(Outcome.HELD);
    if (tuple.isWithdrawn && !delivery.withdrawn) {
      delivery.withdrawn = true;
      delivery.onWithdrawn?.();
    }
    const isCorrection = tuple.revision > delivery.tuple.revision && tuple.withdrawal !== Withdrawal.SIGNAL;
    if (isCorrection && this.order.unpark(delivery)) {
      this.#giveBackRoom(delivery);
      delivery.tuple = tuple;
      this.order.offer(delivery);
    }
    return true;
  }

  /** Takes a new tuple in hand. */
  accept(arrival: Arrival): Delivery {
    const delivery = new Delivery(arrival);
    this.#inHand.set(arrival.tuple.route.streamKey, arrival.tuple.seq, delivery);
    return delivery;
  }

  /** Lets the lane's window move past the tuple. Returns false, and the tuple goes on filling it, if there is no room. */
  setAside(delivery: Delivery): boolean {
    if (delivery.isSetAside) return true;
    const { room } = this.#options;
    if (this.#setAsideTuples >= room.tuples || this.#setAsideBytes >= room.bytes) return false;
    delivery.isSetAside = true;
    delivery.tuple = delivery.tuple.detach();
    this.#setAsideTuples++;
    this.#setAsideBytes += delivery.tuple.bytes.length;
    delivery.upstream.answer(Outcome.HELD);
    return true;
  }

  /** Sets aside an admitted tuple that nothing wants yet. `remove` is called when it leaves, for whatever reason. */
  shelve(delivery: Delivery, remove: () => void): void {
    this.setAside(delivery);
    delivery.unshelve = remove;
    delivery.onWithdrawn = () => this.consume(delivery);
    this.#shelfLife.set(delivery, delivery.expiresAtMs);
  }

  unshelve(delivery: Delivery): void {
    const { unshelve } = delivery;
    delivery.unshelve = delivery.onWithdrawn = undefined;
    this.#shelfLife.delete(delivery);
    unshelve?.();
  }

  consume(delivery: Delivery): void {
    this.unshelve(delivery);
    if (delivery.tuple.route.isOrdered) this.order.settle(delivery.tuple, true);
    // Every other copy is deleted on this receipt, so it must not leave before the consumption is durable.
    const { durable } = this.#options;
    if (durable === undefined) this.#finish(delivery, Outcome.CONSUMED);
    else durable.journal.afterCommit(() => this.#finish(delivery, Outcome.CONSUMED));
  }

  expire(delivery: Delivery): void {
    this.unshelve(delivery);
    if (delivery.tuple.route.isOrdered) this.order.settle(delivery.tuple, false);
    this.#finish(delivery, Outcome.EXPIRED);
  }

  close(): void {
    this.order.close();
    this.#shelfLife.clear();
  }

  #finish(delivery: Delivery, outcome: Outcome): void {
    this.#inHand.delete(delivery.tuple.route.streamKey, delivery.tuple.seq);
    this.#giveBackRoom(delivery);
    delivery.upstream.answer(outcome);
  }

  #giveBackRoom(delivery: Delivery): void {
    if (!delivery.isSetAside) return;
    delivery.isSetAside = false;
    this.#setAsideTuples--;
    this.#setAsideBytes -= delivery.tuple.bytes.length;
  }
}
