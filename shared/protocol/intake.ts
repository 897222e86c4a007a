import type { Clock } from '../base/clock.js';
import { Deadlines, type Scheduled } from '../base/deadlines.js';
import { type Remark, UNHANDLED } from './batch.js';
import { type Note, Outcome, Withdrawal } from './gen/pdu_pb.js';
import type { Arrival, Upstream } from './hop.js';
import { readNote } from './note.js';
import type { RecordJournal } from './record-journal.js';
import type { StoredRecord } from './record-store.js';
import { StreamMap } from './stream-map.js';
import { StreamOrder } from './stream-order.js';
import { decodeStreamState, encodeStreamState } from './stream-record.js';
import type { Tuple } from './tuple.js';
import { WINDOW_BYTES, WINDOW_TUPLES } from './window.js';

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
  /** Its start is in the state file, or on its way there. */
  isStarted = false;
  /** Why no handler had it, if the receiver is done with it all the same. */
  passedBecause: Remark | undefined;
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
  /** How much may be set aside: waiting for a predecessor or a handler, or on a shelf. */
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

/** The tuples of one lane that handlers have yet to finish, and that fill the lane's window meanwhile. Oldest first. */
interface Lingering {
  readonly deliveries: Set<Delivery>;
  bytes: number;
}

/** What a device's inbox and a shared space have in common: copies come in, and each tuple is admitted once. */
export class Intake {
  readonly order: StreamOrder<Delivery>;
  readonly #options: IntakeOptions;
  readonly #inHand = new StreamMap<Delivery>();
  readonly #shelfLife: Deadlines<Delivery>;
  readonly #lingering = new Map<string, Lingering>();
  /** The lanes that would set some of those aside, if there were room. */
  readonly #shortOfRoom = new Set<Lingering>();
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
        unhandled: (delivery) => this.#finish(delivery, Outcome.PASSED, UNHANDLED),
      },
      durable &&
        ((key) =>
          durable.journal.record(durable.table, key, () =>
            encodeStreamState(this.order.stateOf(key), durable.journal.time),
          )),
    );
  }

  /** How much of the room is in use; 1 at the limit. */
  get load(): number {
    const { room } = this.#options;
    return Math.max(this.#setAsideTuples / room.tuples, this.#setAsideBytes / room.bytes);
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
    if (delivery.isStarted) arrival.answer(Outcome.STARTED);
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
    if (this.load >= 1) return false;
    this.#stopLingering(delivery);
    delivery.isSetAside = true;
    delivery.tuple = delivery.tuple.detach();
    this.#setAsideTuples++;
    this.#setAsideBytes += delivery.tuple.bytes.length;
    delivery.upstream.answer(Outcome.HELD);
    return true;
  }

  /** The tuple is with a handler that may take long. Such tuples get half of their lane's window, so that others pass. */
  linger(delivery: Delivery): void {
    if (delivery.isSetAside) return;
    const { route, contentBytes } = delivery.tuple;
    let lingering = this.#lingering.get(route.lane);
    if (lingering === undefined) this.#lingering.set(route.lane, (lingering = { deliveries: new Set(), bytes: 0 }));
    if (lingering.deliveries.has(delivery)) return;
    lingering.deliveries.add(delivery);
    lingering.bytes += contentBytes;
    this.#clearWindow(lingering);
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
    const { tuple, passedBecause } = delivery;
    const outcome = passedBecause === undefined ? Outcome.CONSUMED : Outcome.PASSED;
    if (tuple.route.isOrdered) this.order.settle(tuple, passedBecause === undefined ? 'consumed' : 'unhandled');
    // Every other copy is deleted on this receipt, so it must not leave before the consumption is durable.
    const { durable } = this.#options;
    if (durable === undefined) this.#finish(delivery, outcome, passedBecause);
    else durable.journal.afterCommit(() => this.#finish(delivery, outcome, passedBecause));
  }

  expire(delivery: Delivery): void {
    this.unshelve(delivery);
    if (delivery.tuple.route.isOrdered) this.order.settle(delivery.tuple, 'expired');
    this.#finish(delivery, Outcome.EXPIRED);
  }

  close(): void {
    this.order.close();
    this.#shelfLife.clear();
  }

  #finish(delivery: Delivery, outcome: Outcome, remark?: Remark): void {
    this.#inHand.delete(delivery.tuple.route.streamKey, delivery.tuple.seq);
    if (this.#lingering.size > 0) this.#stopLingering(delivery);
    delivery.upstream.answer(outcome, remark);
    this.#giveBackRoom(delivery);
  }

  #giveBackRoom(delivery: Delivery): void {
    if (!delivery.isSetAside) return;
    delivery.isSetAside = false;
    this.#setAsideTuples--;
    this.#setAsideBytes -= delivery.tuple.bytes.length;
    for (const lingering of this.#shortOfRoom) this.#clearWindow(lingering);
  }

  #clearWindow(lingering: Lingering): void {
    const { deliveries } = lingering;
    while (deliveries.size > WINDOW_TUPLES / 2 || lingering.bytes > WINDOW_BYTES / 2) {
      const [oldest] = deliveries;
      if (oldest === undefined || !this.setAside(oldest)) return void this.#shortOfRoom.add(lingering);
    }
    this.#shortOfRoom.delete(lingering);
  }

  #stopLingering(delivery: Delivery): void {
    const { route, contentBytes } = delivery.tuple;
    const lingering = this.#lingering.get(route.lane);
    if (lingering?.deliveries.delete(delivery) !== true) return;
    lingering.bytes -= contentBytes;
    if (lingering.deliveries.size === 0) this.#lingering.delete(route.lane);
  }
}
