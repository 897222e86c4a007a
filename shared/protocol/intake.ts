import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { type Clock, Deadlines, type Scheduled } from '../base/clock.js';
import { BoundedMap, RangeSet, StreamMap } from '../base/collections.js';
import { MIB } from '../base/limits.js';
import { type Letter, type Note, Outcome, Withdrawal } from './gen/pdu_pb.js';
import { StreamRecordSchema } from './gen/records_pb.js';
import { type Arrival, type Remark, UNHANDLED, type Upstream } from './hop.js';
import type { RecordJournal, StoredRecord } from './record-journal.js';
import { compareVersions, REPLACED, type Version, versionOf } from './replacing.js';
import { WINDOW_BYTES, WINDOW_TUPLES } from './scheduler.js';
import type { StoreClock } from './store-clock.js';
import { type Failure, readNote, streamKeyOfPredecessor, type Tuple } from './tuple.js';

/** Copies of one tuple disagree a little about its expiry, so what is known of a stream outlives the last by this. */
export const MARK_GRACE_MS = 60_000;
/** Older runs of passed tuples are forgotten: their senders gave up on them long ago. */
const PASSED_RUNS = 256;
/** About 100,000 slots with names of a usual length. */
const SLOTS_BYTES = 32 * MIB;
const VERSION_BYTES = 160;

export interface Offer {
  readonly tuple: Tuple;
  readonly expiresAtMs: number;
}

/** Exactly one of these is called for each offer, except that a parked one comes back later. */
export interface Receiver<Item extends Offer> {
  /** It is this tuple's turn. `inherited` says that an earlier process got this far, and may have started it. */
  admit(item: Item, inherited: boolean): void;
  /** It has to wait for a predecessor. Returning false declines to keep it; `wanted` then says when to ask again. */
  park(item: Item): boolean;
  wanted(lane: string): void;
  duplicate(item: Item): void;
  expired(item: Item): void;
  /** A successor has started already, so this never may. */
  passed(item: Item): void;
  /** It has had its turn, and could not be run. */
  unhandled(item: Item): void;
}

/** How an admitted tuple's turn ended. */
export type Settlement = 'consumed' | 'unhandled' | 'expired';

/** What a durable receiver stores of a stream. */
interface StreamState {
  /** The highest seq that was consumed, or could not be run. */
  readonly mark: number;
  /** The runs below the mark that are neither. */
  readonly open: readonly number[];
  readonly unhandled: readonly number[];
  readonly purged: number;
  readonly expiresAtMs: number;
}

class Stream<Item> implements Scheduled {
  dueAtMs = 0;
  heapIndex = -1;
  /** The highest seq admitted. */
  mark = 0;
  highestConsumed = 0;
  expiresAtMs = 0;
  /** Below the mark, but on an earlier process's account: still to be admitted here if a copy turns up. */
  inherited = new RangeSet();
  readonly passed = new RangeSet();
  unhandled: RangeSet | undefined;
  /** An operator has purged this seq, and all before it. */
  purged = 0;
  /** Admitted and not settled. Kept for durable receivers only. */
  readonly open = new RangeSet();
  /** Those that wait for a tuple of this stream. Ordered by the seq waited for, then by their own. */
  readonly parked: Parked<Item>[] = [];
  /** Stands in for the earliest tuple that the receiver declined to park. */
  declined: Parked<Item> | undefined;

  constructor(readonly key: string) {}
}

interface Parked<Item> extends Scheduled {
  readonly stream: Stream<Item>;
  /** Another than its own, if it waits for what an earlier process of its sender wrote. */
  readonly awaited: Stream<Item>;
  readonly item: Item | undefined;
  readonly lane: string;
  readonly seq: number;
  readonly awaitedSeq: number;
}

/**
 * The receiver's half of "once, in order": admits each stream's tuples by rising seq, none twice, and holds one
 * that has overtaken a predecessor until that is admitted or its lease is over.
 */
export class StreamOrder<Item extends Offer> {
  readonly #clock: Clock;
  readonly #receiver: Receiver<Item>;
  readonly #changed: ((streamKey: string) => void) | undefined;
  readonly #streams = new Map<string, Stream<Item>>();
  readonly #parked = new Map<Item, Parked<Item>>();
  readonly #idleStreams: Deadlines<Stream<Item>>;
  readonly #waits: Deadlines<Parked<Item>>;

  /** A durable receiver gives `changed`, and stores `stateOf` each stream that it names. */
  constructor(clock: Clock, receiver: Receiver<Item>, changed?: (streamKey: string) => void) {
    this.#clock = clock;
    this.#receiver = receiver;
    this.#changed = changed;
    this.#idleStreams = new Deadlines(clock, (stream) => this.#forgetIfIdle(stream));
    this.#waits = new Deadlines(clock, (parked) => {
      this.#resume(parked);
      this.#release(parked.stream);
    });
  }

  /** Whether the tuple has had its turn, here or in an earlier process, or can no longer have one. */
  isPast(streamKey: string, seq: number): boolean {
    return seq <= (this.#streams.get(streamKey)?.mark ?? 0);
  }

  /** A mediator that was cut off, or restored, may still send such a tuple, after its successors have started. */
  isPurged({ route, seq }: Tuple): boolean {
    return seq <= (this.#streams.get(route.streamKey)?.purged ?? 0);
  }

  get streamCount(): number {
    return this.#streams.size;
  }

  offer(item: Item): void {
    const stream = this.#stream(item.tuple.route.streamKey, item.expiresAtMs + MARK_GRACE_MS);
    this.#judge(stream, item);
    this.#release(stream);
  }

  /** Takes back a parked item. Returns false if it is not parked. */
  unpark(item: Item): boolean {
    const parked = this.#parked.get(item);
    if (parked !== undefined) this.#remove(parked);
    return parked !== undefined;
  }

  settle({ route, seq }: Tuple, how: Settlement): void {
    if (how === 'consumed' && this.#changed === undefined) return;
    const stream = this.#streams.get(route.streamKey);
    if (stream === undefined) return;
    stream.open.delete(seq);
    if (how === 'expired') this.#pass(stream, seq, seq);
    else stream.highestConsumed = Math.max(stream.highestConsumed, seq);
    if (how === 'unhandled') {
      (stream.unhandled ??= new RangeSet()).add(seq);
      stream.unhandled.keepHighest(PASSED_RUNS);
    }
    this.#changed?.(stream.key);
  }

  /**
   * Learns that some process consumed the stream's tuple `seq`. If that was not this one, everything up to it has
   * had its turn, and successors must not wait for copies that were deleted on being consumed.
   */
  inherit(streamKey: string, seq: number, expiresAtMs: number, purged = 0): void {
    const stream = this.#stream(streamKey, expiresAtMs);
    stream.purged = Math.max(stream.purged, purged);
    if (seq <= stream.mark) return;
    stream.inherited.add(stream.mark + 1, seq);
    stream.mark = seq;
    this.#release(stream);
  }

  stateOf(streamKey: string): StreamState | undefined {
    const stream = this.#streams.get(streamKey);
    if (stream === undefined) return undefined;
    const open = new RangeSet();
    for (const [first, last] of [...stream.open, ...stream.inherited]) {
      if (first <= stream.highestConsumed) open.add(first, Math.min(last, stream.highestConsumed));
    }
    const { highestConsumed: mark, unhandled, purged, expiresAtMs } = stream;
    return { mark, open: open.bounds, unhandled: unhandled?.bounds ?? [], purged, expiresAtMs };
  }

  restore(streamKey: string, { mark, open, unhandled, purged, expiresAtMs }: StreamState): void {
    const stream = this.#stream(streamKey, expiresAtMs);
    stream.mark = stream.highestConsumed = mark;
    stream.inherited = new RangeSet(open);
    stream.purged = purged;
    if (unhandled.length > 0) stream.unhandled = new RangeSet(unhandled);
    this.#changed?.(streamKey);
  }

  close(): void {
    this.#idleStreams.clear();
    this.#waits.clear();
  }

  #judge(stream: Stream<Item>, item: Item): void {
    const { route, seq, after } = item.tuple;
    const nowMs = this.#clock.now();
    if (seq <= stream.mark && !stream.inherited.has(seq)) {
      if (stream.unhandled?.has(seq) === true) return this.#receiver.unhandled(item);
      return stream.passed.has(seq) ? this.#receiver.passed(item) : this.#receiver.duplicate(item);
    }
    if (item.expiresAtMs <= nowMs) return this.#receiver.expired(item);
    let overtaken: [Stream<Item>, seq: number][] | undefined;
    for (const predecessor of after) {
      const awaited =
        predecessor.stream === undefined
          ? stream
          : this.#stream(streamKeyOfPredecessor(route, predecessor), item.expiresAtMs + MARK_GRACE_MS);
      if (predecessor.seq <= awaited.mark) break;
      const untilMs = Math.min(item.expiresAtMs + predecessor.outlivesMs, item.expiresAtMs);
      if (untilMs > nowMs) return this.#park(item, { stream, awaited, awaitedSeq: predecessor.seq }, untilMs);
      if (awaited !== stream) (overtaken ??= []).push([awaited, predecessor.seq]);
    }
    // Copies disagree about an expiry, so one that seems to be over here might otherwise still start, out of turn.
    if (overtaken !== undefined) for (const [earlier, last] of overtaken) this.#passUpTo(earlier, last);
    const inherited = seq <= stream.mark && stream.inherited.delete(seq);
    this.#passUpTo(stream, seq - 1);
    stream.mark = Math.max(stream.mark, seq);
    if (this.#changed !== undefined) stream.open.add(seq);
    this.#receiver.admit(item, inherited);
    if (overtaken !== undefined) for (const [earlier] of overtaken) this.#release(earlier);
  }

  #park(item: Item, wait: Pick<Parked<Item>, 'stream' | 'awaited' | 'awaitedSeq'>, untilMs: number): void {
    const { seq, route } = item.tuple;
    const { stream, awaited, awaitedSeq } = wait;
    const kept = this.#receiver.park(item);
    if (!kept && stream.declined !== undefined) {
      if (stream.declined.seq <= seq) return;
      this.#remove(stream.declined);
    }
    const parked = { ...wait, item: kept ? item : undefined, lane: route.lane, seq, dueAtMs: 0, heapIndex: -1 };
    if (kept) this.#parked.set(item, parked);
    else stream.declined = parked;
    const before = awaited.parked.findLastIndex((other) => (other.awaitedSeq - awaitedSeq || other.seq - seq) <= 0);
    awaited.parked.splice(before + 1, 0, parked);
    this.#waits.set(parked, untilMs);
  }

  #release(stream: Stream<Item>): void {
    for (let next = stream.parked[0]; next !== undefined && next.awaitedSeq <= stream.mark; next = stream.parked[0]) {
      this.#resume(next);
      if (next.stream !== stream) this.#release(next.stream);
    }
  }

  #resume(parked: Parked<Item>): void {
    this.#remove(parked);
    if (parked.item === undefined) this.#receiver.wanted(parked.lane);
    else this.#judge(parked.stream, parked.item);
  }

  #remove(parked: Parked<Item>): void {
    const { stream, awaited, item } = parked;
    if (awaited.parked[0] === parked) awaited.parked.shift();
    else awaited.parked.splice(awaited.parked.indexOf(parked), 1);
    this.#waits.delete(parked);
    if (item === undefined) stream.declined = undefined;
    else this.#parked.delete(item);
  }

  #passUpTo(stream: Stream<Item>, last: number): void {
    if (last <= stream.mark) return;
    this.#pass(stream, stream.mark + 1, last);
    stream.mark = last;
  }

  #pass(stream: Stream<Item>, first: number, last: number): void {
    stream.passed.add(first, last);
    stream.passed.keepHighest(PASSED_RUNS);
  }

  #stream(key: string, keepUntilMs: number): Stream<Item> {
    let stream = this.#streams.get(key);
    if (stream === undefined) {
      stream = new Stream(key);
      this.#streams.set(key, stream);
      this.#idleStreams.set(stream, keepUntilMs);
    }
    if (keepUntilMs > stream.expiresAtMs) stream.expiresAtMs = keepUntilMs;
    return stream;
  }

  #forgetIfIdle(stream: Stream<Item>): void {
    if (stream.expiresAtMs > this.#clock.now()) return this.#idleStreams.set(stream, stream.expiresAtMs);
    this.#streams.delete(stream.key);
    this.#changed?.(stream.key);
  }
}

function encodeStreamState(state: StreamState | undefined, time: StoreClock): Uint8Array | undefined {
  if (state === undefined) return undefined;
  const { open, unhandled, expiresAtMs } = state;
  const record = { ...state, open: [...open], unhandled: [...unhandled], expiresAt: time.toStoreTime(expiresAtMs) };
  return toBinary(StreamRecordSchema, create(StreamRecordSchema, record));
}

function decodeStreamState(bytes: Uint8Array, time: StoreClock): StreamState {
  const record = fromBinary(StreamRecordSchema, bytes);
  return { ...record, expiresAtMs: time.fromStoreTimeAtLatest(record.expiresAt) };
}

/** How a call came to a member of a service, and what is to go back that way. */
export interface Assigned {
  readonly carrier: Tuple;
  reply: { readonly body: Uint8Array; readonly failure: Failure | undefined } | undefined;
  letter?: Pick<Letter, 'cause' | 'code' | 'message' | 'mayHaveRun' | 'deaths'>;
  /** Its handler has asked for another attempt. */
  isGivenBack?: boolean;
}

/** A tuple in a receiver's hands, from its arrival until its last receipt. */
export class Delivery implements Scheduled {
  dueAtMs = 0;
  heapIndex = -1;
  tuple: Tuple;
  readonly expiresAtMs: number;
  /** No handler may start on it from then on. Before its expiry only if it is assigned. */
  startByMs: number;
  /** The latest copy's transfer: receipts for earlier ones would be ignored. */
  upstream: Upstream;
  readonly note: Note;
  withdrawn: boolean;
  /** A newer tuple has its slot. A handler that has started goes on, and no other starts. */
  isReplaced = false;
  /** It is being kept as a dead letter, and starts no more. */
  isGivenUp = false;
  /** Some handler has started on it. */
  isUsed = false;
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
  /** It is a group's call, and has met a member that serves another interface. */
  isForOthers = false;
  /** Set by whoever has it, to hear that its sender withdrew it. */
  onWithdrawn: (() => void) | undefined;
  /** Those of its handlers, and of their waits for another attempt, that are to hear if it is withdrawn or replaced. */
  watchers: Set<() => void> | undefined;
  /** Takes it out of wherever it is shelved. */
  unshelve: (() => void) | undefined;

  constructor(
    arrival: Upstream & Pick<Arrival, 'tuple' | 'expiresAtMs' | 'note'>,
    readonly assigned?: Assigned,
  ) {
    this.tuple = arrival.tuple;
    this.expiresAtMs = this.startByMs = arrival.expiresAtMs;
    this.upstream = arrival;
    this.note = readNote(arrival.note);
    this.withdrawn = arrival.tuple.isWithdrawn;
  }

  /** It only has to take its turn, so that its successors can. */
  get isVoid(): boolean {
    return this.withdrawn || this.isReplaced || this.isGivenUp;
  }

  withdraw(): void {
    if (this.withdrawn) return;
    this.withdrawn = true;
    this.onWithdrawn?.();
    this.tellWatchers();
  }

  tellWatchers(): void {
    for (const watcher of this.watchers ?? []) watcher();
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
  /** The newest of each slot. It outlasts its tuple, since an older one may yet come by another path. */
  readonly #slots = new BoundedMap<{ readonly version: Version; readonly streamKey: string; readonly seq: number }>(
    SLOTS_BYTES,
  );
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

  held({ route, seq }: Tuple): Delivery | undefined {
    return this.#inHand.get(route.streamKey, seq);
  }

  /** Deals with a further copy of a tuple that is in hand. Returns false if the tuple is not. */
  absorb(arrival: Arrival): boolean {
    const { tuple } = arrival;
    const delivery = this.#inHand.get(tuple.route.streamKey, tuple.seq);
    if (delivery === undefined) return false;
    delivery.upstream = arrival;
    if (delivery.isStarted) arrival.answer(Outcome.STARTED);
    if (delivery.isSetAside) arrival.answer(Outcome.HELD);
    if (tuple.withdrawal === Withdrawal.REPLACED) this.#replace(delivery);
    else if (tuple.isWithdrawn) delivery.withdraw();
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
    if (arrival.tuple.route.slot !== '') this.#takeSlot(delivery);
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
    let lingering = this.#lingering.get(route.laneKey);
    if (lingering === undefined) this.#lingering.set(route.laneKey, (lingering = { deliveries: new Set(), bytes: 0 }));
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

  /** `urgency` says whether anybody waits for the receipt. */
  consume(delivery: Delivery, urgency?: { urgent: boolean }): void {
    this.unshelve(delivery);
    const { tuple, passedBecause } = delivery;
    const outcome = passedBecause === undefined ? Outcome.CONSUMED : Outcome.PASSED;
    if (tuple.route.isOrdered) this.order.settle(tuple, passedBecause === undefined ? 'consumed' : 'unhandled');
    const remark = passedBecause ?? (delivery.isReplaced && !delivery.isUsed ? REPLACED : undefined);
    // Every other copy is deleted on this receipt, so it must not leave before the consumption is durable.
    const { durable } = this.#options;
    if (durable === undefined) this.#finish(delivery, outcome, remark);
    else durable.journal.afterCommit(() => this.#finish(delivery, outcome, remark), urgency);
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

  #takeSlot(delivery: Delivery): void {
    const { tuple, expiresAtMs, note } = delivery;
    const { slot, streamKey } = tuple.route;
    const nowMs = this.#options.clock.now();
    if (tuple.isWithdrawn || expiresAtMs <= nowMs) return;
    const [version, known] = [versionOf(tuple, expiresAtMs, note.ageUnknown), this.#slots.get(slot)];
    // Another process may have had the slot in between, and ages cannot always tell how the two stand.
    const isOtherWriter = known !== undefined && known.version.writer !== version.writer;
    const own = isOtherWriter ? this.#slots.get(`${version.writer} ${slot}`) : undefined;
    const rival = own !== undefined && own.version.stamp > version.stamp ? own : known;
    const order = rival === undefined ? 'doubtful' : compareVersions(version, rival.version, nowMs);
    if (order === 'older') return void (delivery.isReplaced = true);
    if (isOtherWriter) this.#slots.set(`${known.version.writer} ${slot}`, known, VERSION_BYTES);
    this.#slots.set(slot, { version, streamKey, seq: tuple.seq }, VERSION_BYTES);
    const older = known !== undefined && order === 'newer' ? this.#inHand.get(known.streamKey, known.seq) : undefined;
    if (older !== undefined) this.#replace(older);
  }

  #replace(delivery: Delivery): void {
    delivery.isReplaced = true;
    delivery.tellWatchers();
    if (delivery.unshelve !== undefined) this.consume(delivery);
  }

  #finish(delivery: Delivery, outcome: Outcome, remark?: Remark): void {
    // An event that is assigned may also have come for a subscription of the device's own.
    if (delivery.assigned === undefined) this.#inHand.delete(delivery.tuple.route.streamKey, delivery.tuple.seq);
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
    const lingering = this.#lingering.get(route.laneKey);
    if (lingering?.deliveries.delete(delivery) !== true) return;
    lingering.bytes -= contentBytes;
    if (lingering.deliveries.size === 0) this.#lingering.delete(route.laneKey);
  }
}
