import { Alarm, Deadlines } from '../../shared/base/clock.js';
import { BoundedMap } from '../../shared/base/collections.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { DEFAULT_LEASE_MS, LARGEST_TUPLE_BYTES, MIB } from '../../shared/base/limits.js';
import { LEVELS, PRIORITIES, type Priority } from '../../shared/base/pipe.js';
import { randomName } from '../../shared/base/random.js';
import { NO_HEADER } from '../../shared/protocol/event-header.js';
import {
  type Consumed,
  type EventHeader,
  Kind,
  Outcome,
  type Pace,
  Withdrawal,
} from '../../shared/protocol/gen/pdu_pb.js';
import type { Remark, Sink } from '../../shared/protocol/hop.js';
import { REPLACED } from '../../shared/protocol/replacing.js';
import { type Auditable, type Auditor, Scheduler } from '../../shared/protocol/scheduler.js';
import {
  AGE_UNKNOWN,
  encodeTuple,
  laneKeyOf,
  type Failure,
  NO_BYTES,
  publicId,
  Route,
  type Tuple,
  tupleId,
} from '../../shared/protocol/tuple.js';
import { CausalClock } from './causal-clock.js';
import type { Context, DeviceLimits } from './context.js';
import type { OutboxEntry } from './events.js';
import {
  CallQueue,
  type Connection,
  type DeliveryListener,
  EventQueue,
  OutboxQueue,
  Outgoing,
  ProgressQueue,
  SeriesQueue,
  type Standstill,
} from './outbox-queue.js';
import { OutboxSlots } from './outbox-slots.js';
import { Recalls } from './recalls.js';
import { Reports } from './reports.js';
import { Dispatchers, ServiceQueue, type ServiceQueueOwner } from './service-queue.js';
import type { Sent, StateFile } from './state-file.js';

/** The share of a full outbox that one eviction tries to free. */
const EVICTED_SHARE = 1 / 8;
const CACHED_ROUTES_BYTES = 12 * MIB;
const REMEMBERED_IDLE_STREAMS = 50_000;
const CHECK_MS = 1_000;
const RESEND_MS = { first: 2_000, longest: 30_000, keepalives: 10, perTuple: 2, perKilobyte: 20 } as const;
/** The queues that only wait at a mediator are asked after at this rate between them, however many they are. */
const INQUIRIES_PER_CHECK = 50;
/** As long as an event waits for its predecessors by default. A copy that takes longer would be late in any case. */
const REPLACED_EVENT_MS = 2_000;
/** An empty queue is kept this long. */
const IDLE_QUEUE_MS = 60_000;
/** The key of a queue that is never retired. */
const LASTING = '';

type TupleLimits = Pick<DeviceLimits, 'tupleBytes' | 'leaseMs'>;

/** A route, but for the sender and stream that the outbox gives it. */
export interface Addressing {
  readonly kind: Kind;
  readonly to: string;
  readonly interface?: string;
  readonly method?: string;
  readonly source?: string;
  /** That of which the source is a member. */
  readonly service?: string | undefined;
  /** The one-way calls written with this very object get a `SeriesQueue` to themselves. */
  readonly isSeries?: boolean;
  readonly watched?: boolean;
}

export interface WriteRequest {
  readonly addressing: Addressing;
  readonly body: Uint8Array;
  /** The default, unless given. */
  readonly leaseMs: number | undefined;
  /** How long the sender waits for a reply, or 0. */
  readonly timeoutMs: number;
  readonly event?: EventHeader | undefined;
  readonly metadata?: Uint8Array | undefined;
  readonly key?: string | undefined;
  readonly serviceTerms?: Uint8Array | undefined;
  readonly priority: Priority;
  /** Empty if no newer tuple is to replace it. */
  readonly replace: string;
}

/** Keeps totals of which each counts its own level and all higher ones, so that lower tuples take no room from it. */
export function addFrom(totals: number[], level: number, amount: number): void {
  for (let lower = level; lower < totals.length; lower++) totals[lower] = (totals[lower] ?? 0) + amount;
}

/** The sender's half of "once, in order": gives each tuple its identity, and keeps it until it is consumed. */
export class Outbox implements ServiceQueueOwner, Auditable {
  readonly causalClock: CausalClock;
  readonly reports: Reports;
  readonly recalls: Recalls;
  readonly slots = new OutboxSlots(this);
  readonly dispatchers: Dispatchers = new Dispatchers(this);
  readonly auditor: Auditor | undefined;
  connection: Connection | undefined;
  /** Called whenever the last tuple that is not safe anywhere else becomes so. */
  onAllSafe: (() => void) | undefined;
  /** Hears what a mediator says of why a tuple that it has stored must wait. */
  onWaiting: ((whereabouts: Remark) => void) | undefined;
  readonly #context: Context;
  readonly #queues: OutboxQueues;
  readonly #leases: Deadlines<Outgoing>;
  readonly #checkAlarm: Alarm;
  /** The smaller of the device's limits and its mediator's. */
  #limits: TupleLimits;
  /** Of the tuples that are not evicted: at each level, those of that level and higher. */
  readonly #counts = LEVELS.map(() => 0);
  readonly #bytes = LEVELS.map(() => 0);
  /** Set a moment before `connection`, if the state file has first to hear of it. */
  #sink: Sink<Outgoing> | undefined;
  #lastSerial = 0;
  #unsafeCount = 0;
  /** No level above this one has a copy to give up. */
  #highestEvictable = Infinity;
  #isCheckDue = false;
  #isClosed = false;

  constructor(context: Context) {
    this.#context = context;
    this.#limits = context.limits;
    this.auditor = context.auditor;
    this.reports = new Reports(context);
    this.recalls = new Recalls(context, this);
    this.causalClock = new CausalClock(context.clock);
    this.#queues = new OutboxQueues(context, this, this.causalClock);
    this.#checkAlarm = new Alarm(context.clock, () => this.#check());
    this.#leases = new Deadlines(context.clock, (tuple) => {
      this.#reportIfPromised(tuple, 'expired_at_sender', {
        code: 'deadline_exceeded',
        message: `Its lease ran out on ${context.id}, before a mediator was known to have it.`,
      });
      this.remove(tuple);
      tuple.listener?.expired();
    });
    context.tap?.outbox(() => this.size);
  }

  get size(): number {
    return this.#counts.at(-1) ?? 0;
  }

  get defaultLeaseMs(): number {
    return Math.floor(Math.min(DEFAULT_LEASE_MS, this.#limits.leaseMs));
  }

  get isAllSafe(): boolean {
    return this.#unsafeCount === 0;
  }

  /** Whoever cares about the tuples that are not known to be safe anywhere else. */
  unsafeListeners(): DeliveryListener[] {
    if (this.#context.state !== undefined) return [];
    return [...this.#tuples()].flatMap(({ isSafe, listener }) => (isSafe ? [] : (listener ?? [])));
  }

  /** The last mediator may be cut off, so the next gets every tuple that is not consumed, or finds out who has it. */
  connect(sink: Sink<Outgoing> | undefined): void {
    for (const queue of this.#queues.all()) queue.disconnect();
    this.connection = undefined;
    this.dispatchers.forget();
    this.slots.joinAll();
    this.#sink = sink;
    const { state } = this.#context;
    if (sink !== undefined && state?.noteOffline(false) === true)
      return state.journal.afterAttempt(() => this.#sink === sink && this.connect(sink));
    this.connection = sink && { sink, scheduler: new Scheduler(this.#context.clock, sink), paces: [] };
    for (const queue of [...this.#queues.all()].sort((a, b) => a.window.level - b.window.level)) queue.rewind();
  }

  find(id: string): Outgoing | undefined {
    const [stream = '', seq] = id.split('.');
    for (const queue of this.#queues.all()) {
      // Only a queue's oldest tuples can be of an earlier process.
      const mayHold = queue.stream === stream || queue.head?.route.stream !== queue.stream;
      const tuple = mayHold ? (queue.safe.get(stream, Number(seq)) ?? queue.find(stream, Number(seq))) : undefined;
      if (tuple?.stage !== undefined) return tuple;
    }
    return undefined;
  }

  queues(): Iterable<OutboxQueue> {
    return this.#queues.all();
  }

  entryOf(tuple: Outgoing): OutboxEntry {
    const { clock, methods } = this.#context;
    const { route, key, body, expiresAtMs, leaseMs, stage = 'queued' } = tuple;
    const [args, age] = [methods.argumentsOf(route, body), Math.max(0, clock.now() - expiresAtMs + leaseMs)];
    return { id: publicId(tuple), key: key || undefined, to: route.to, method: route.method, args, age, stage };
  }

  paced(pace: Pace): void {
    // Either way a queue that its pace holds back has receipts to come, and so gets another turn.
    const queue = this.#queues.find(pace.mailbox, pace.stream);
    if (queue !== undefined) queue.farPace = pace;
    else if (pace.mailbox === '' && this.connection !== undefined) this.connection.paces[pace.level] = pace;
  }

  adaptTo(mediator: TupleLimits): void {
    const { tupleBytes, leaseMs } = this.#context.limits;
    this.#limits = {
      tupleBytes: Math.min(tupleBytes, mediator.tupleBytes),
      leaseMs: Math.min(leaseMs, mediator.leaseMs),
    };
  }

  /** Throws `resource_exhausted` if the tuple is too large or there is no room. */
  write(request: WriteRequest): Outgoing {
    const { addressing, body, leaseMs = this.defaultLeaseMs, timeoutMs, event = NO_HEADER } = request;
    const { clock, state } = this.#context;
    if (state?.journal.failure !== undefined)
      throw new EsperantoError(state.journal.failure.code, state.journal.failure.message);
    this.checkSize(body);
    const { queue, route } = this.#queues.pathFor(addressing, request);
    // Were such calls queued, each would be sent with its time nearly up, and none would end well. The margin is for
    // a mediator that slows down further.
    const waitMs = (queue.size - queue.safe.size) * (queue.pace?.tupleMs ?? 0);
    if (4 * waitMs > Math.min(leaseMs, timeoutMs || leaseMs) && route.slot === '')
      throw new EsperantoError(
        'resource_exhausted',
        `A mediator or link is overloaded: the call would wait for ${Math.ceil(waitMs)} ms. Retry later, or give it four times that.`,
      );
    if (this.#isFull(route.level) && !this.slots.hasRoomFor(route)) this.#makeRoom(route.level);
    const tuple = new Outgoing(queue, route, ++queue.lastSeq, body, leaseMs, clock.now() + leaseMs);
    tuple.timeoutMs = timeoutMs;
    tuple.metadata = request.metadata ?? NO_BYTES;
    tuple.key = request.key ?? '';
    tuple.serviceTerms = request.serviceTerms ?? NO_BYTES;
    tuple.defaultLease = request.leaseMs === undefined;
    if (queue instanceof EventQueue) queue.stamp(tuple, event);
    else if (route.slot !== '') tuple.stamp = this.slots.nextStamp();
    if (this.#sink === undefined) state?.noteOffline(true);
    this.#list(tuple);
    this.#add(tuple);
    return tuple;
  }

  /** Takes over what an earlier process left in the state file. Any of it may have been sent. */
  restore(state: StateFile): Outgoing[] {
    return state.loadOutbox().map(({ savedAs, tuple: saved, expiresAtMs, isEvicted }) => {
      const { route, seq, body, leaseMs, revision, withdrawal, stamp, timeoutMs, failure, event, metadata } = saved;
      const queue = withdrawal === Withdrawal.SIGNAL ? this.#queues.forSignal(route) : this.#queues.adopt(route).queue;
      const tuple = new Outgoing(queue, route, seq, body, leaseMs, expiresAtMs);
      Object.assign(tuple, { revision, withdrawal, stamp, timeoutMs, failure, event, metadata, savedAs });
      Object.assign(tuple, { defaultLease: saved.defaultLease, key: saved.key, copies: 1, sentRevision: revision });
      tuple.serviceTerms = saved.serviceTerms;
      if (route.isUnbound) tuple.becomeUnsent();
      tuple.isUnsentOnRecord = state.isUnsent(savedAs);
      if (!isEvicted && route.kind !== Kind.REPLY && withdrawal === Withdrawal.UNSPECIFIED) this.#list(tuple);
      this.causalClock.observe(saved);
      this.#enter(tuple);
      const isStored = queue.keepsPlaces && revision === 0 && seq <= state.stored.atOpening(route.stream);
      if (isEvicted || isStored) this.#secure(tuple, 'stored');
      if (isEvicted) this.#evictOne(tuple);
      return tuple;
    });
  }

  /** An event that a mediator has stored, as it was when it left. It can be awaited or withdrawn, but is not sent again. */
  recollect({ tuple: sent, expiresAtMs }: Sent): Outgoing {
    const { route, seq, body, leaseMs, stamp, timeoutMs, event, key } = sent;
    const tuple = new Outgoing(this.#queues.adopt(route).queue, route, seq, body, leaseMs, expiresAtMs);
    tuple.becomeGone();
    return Object.assign(tuple, { stamp, timeoutMs, event, key, copies: 1 });
  }

  /** Replies are never turned away: they are what empties other devices' outboxes. */
  reply(
    request: Pick<Tuple, 'route' | 'seq'>,
    expiresAtMs: number,
    body: Uint8Array,
    failure: Failure | undefined,
    metadata = NO_BYTES,
  ): void {
    const leaseMs = Math.ceil(expiresAtMs - this.#context.clock.now());
    if (leaseMs <= 0 || this.#isClosed) return;
    if (this.#isFull(request.route.level)) this.#evict(request.route.level);
    const { queue, route } = this.#queues.replyPathFor(request.route);
    const tuple = new Outgoing(queue, route, request.seq, body, leaseMs, expiresAtMs);
    queue.lastSeq = request.seq;
    tuple.failure = failure;
    tuple.metadata = metadata;
    this.#add(tuple);
  }

  /** Returns nothing if the caller has stopped waiting. */
  progress(
    request: Tuple,
    expiresAtMs: number,
    report: Pick<Outgoing, 'body' | 'revision' | 'listener'>,
  ): Outgoing | undefined {
    const leaseMs = Math.ceil(expiresAtMs - this.#context.clock.now());
    if (leaseMs <= 0 || this.#isClosed) return undefined;
    const { queue, route } = this.#queues.adopt(request.route.replyFrom(this.#context.id, 'progress'));
    const tuple = Object.assign(new Outgoing(queue, route, request.seq, report.body, leaseMs, expiresAtMs), report);
    queue.lastSeq++;
    this.#add(tuple);
    return tuple;
  }

  checkSize(body: Uint8Array): void {
    const { tupleBytes } = this.#limits;
    if (body.length <= tupleBytes) return;
    const remedy =
      body.length > LARGEST_TUPLE_BYTES ? '' : ', or raise limits.tupleBytes on the devices and their mediators';
    throw new EsperantoError(
      'resource_exhausted',
      `The tuple has ${body.length} bytes, over the limit of ${tupleBytes}. Send less at a time${remedy}.`,
    );
  }

  /** Keeps the tuple from starting, or tells its handler. A handler may be running until `untilMs`. */
  withdraw(tuple: Outgoing, untilMs: number): void {
    const { queue } = tuple;
    tuple.listener = undefined;
    this.#advance(tuple, undefined);
    if (tuple.route.slot !== '') this.slots.left(tuple);
    if (tuple.copies === 0) return this.#abandon(tuple);
    if (tuple.hasLeft || !queue.keepsPlaces) return this.#signal(tuple, untilMs);
    queue.recall(tuple);
    addFrom(this.#bytes, tuple.route.level, -tuple.contentBytes);
    this.#noteUnsafe(tuple);
    tuple.becomeWithdrawn();
    const state = this.#stateFor(tuple);
    if (state === undefined) return queue.transmit(tuple);
    // After a crash the call would be sent in its place, and the receiver's "consumed" be taken to mean that it ran.
    tuple.becomeSaving();
    state.save(tuple);
    state.journal.afterAttempt(() => {
      tuple.becomeSaved();
      if (!tuple.hasLeft) queue.transmit(tuple);
      queue.takeTurn();
    });
  }

  /** Gives the tuple up for a newer one. Returns whether it stays as a stand-in. */
  replace(tuple: Outgoing): boolean {
    this.#advance(tuple, undefined);
    if (tuple.copies === 0) this.#abandon(tuple);
    else if (!tuple.queue.keepsPlaces) this.#phaseOut(tuple);
    if (tuple.hasLeft || tuple.isEvicted || !tuple.queue.keepsPlaces) return false;
    this.auditor?.touched(this);
    addFrom(this.#bytes, tuple.route.level, -tuple.contentBytes);
    tuple.becomeReplaced();
    this.#context.state?.save(tuple);
    return true;
  }

  sending({ expiresAtMs, leaseMs }: Outgoing): Uint8Array {
    if (!this.#isCheckDue) this.#planCheck(CHECK_MS);
    return this.#context.state?.journal.time.isAgeUnknown(expiresAtMs - leaseMs) === true ? AGE_UNKNOWN : NO_BYTES;
  }

  receipt(tuple: Outgoing, outcome: Outcome, remark: Remark | undefined): void {
    const { queue } = tuple;
    queue.recall(tuple);
    if (outcome === Outcome.BUSY || outcome === Outcome.FULL || outcome === Outcome.REFUSED)
      this.#notTaken(tuple, outcome, remark);
    else {
      queue.window.progressed();
      if (outcome === Outcome.CONSUMED || outcome === Outcome.STORED) tuple.safeInRound = queue.round;
      if (outcome === Outcome.CONSUMED) this.#consumed(tuple);
      else if (outcome === Outcome.STORED) this.#stored(tuple, remark);
      else if (tuple.withdrawal === Withdrawal.SIGNAL) this.remove(tuple);
      else if (outcome === Outcome.PASSED && tuple.route.slot !== '')
        this.slots.passed(tuple, remark?.code === REPLACED.code);
    }
    queue.takeTurn();
  }

  /** News of stored tuples, which comes by address. */
  consumed({ mailbox, stream, runs, missing }: Consumed): void {
    const queue = this.#queues.find(mailbox, stream);
    if (queue === undefined) return;
    for (const tuple of queue.safeAmong(stream, runs)) if (tuple.isSafe) this.#consumed(tuple);
    queue.sendAgain(queue.safeAmong(stream, missing));
  }

  /** A reply that nobody waits for may say that a one-way call could not be run. */
  unhandled({ route, seq, failure }: Tuple): void {
    if (failure?.unhandled !== true) return;
    const tuple = this.#queues.find(route.from, route.answeredStream)?.find(route.answeredStream, seq);
    if (tuple?.route.kind !== Kind.ONEWAY) return;
    if (!failure.mayHaveRun) tuple.copies = 0;
    this.remove(tuple);
    tuple.listener?.refused(failure);
  }

  remove(tuple: Outgoing): void {
    if (tuple.hasLeft) return;
    const { queue, isSafe } = tuple;
    this.auditor?.touched(this);
    this.#leases.delete(tuple);
    this.#advance(tuple, undefined);
    queue.remove(tuple);
    this.#context.state?.forget(tuple);
    if (!tuple.isEvicted) this.#count(tuple, -1);
    tuple.becomeGone();
    if (isSafe) queue.safe.delete(tuple.route.stream, tuple.seq);
    else this.#oneLessUnsafe();
    if (tuple.route.slot !== '') this.slots.left(tuple);
    this.#reportStored(queue);
    if (queue.cursor !== undefined) queue.takeTurn();
  }

  close(): void {
    this.#isClosed = true;
    this.connect(undefined);
    this.recalls.close();
    this.#checkAlarm.cancel();
    this.#leases.clear();
  }

  violation(): string | undefined {
    const [counts, bytes] = [LEVELS.map(() => 0), LEVELS.map(() => 0)];
    let unsafeCount = 0;
    for (const queue of this.#queues.all()) {
      for (let tuple = queue.head; tuple !== undefined; tuple = tuple.next) {
        addFrom(counts, tuple.route.level, Number(!tuple.isEvicted));
        addFrom(bytes, tuple.route.level, tuple.contentBytes);
        unsafeCount += Number(!tuple.isSafe);
      }
    }
    const isRight = LEVELS.every(
      (level) => counts[level] === this.#counts[level] && bytes[level] === this.#bytes[level],
    );
    if (isRight && unsafeCount === this.#unsafeCount) return undefined;
    const counted = `${this.#counts.join()} tuples of ${this.#bytes.join()} bytes`;
    return `the outbox counts ${counted}, and holds ${counts.join()} tuples of ${bytes.join()} bytes`;
  }

  *#tuples(): Generator<Outgoing> {
    for (const queue of this.#queues.all())
      for (let tuple = queue.head; tuple !== undefined; tuple = tuple.next) yield tuple;
  }

  #list(tuple: Outgoing): void {
    if (tuple.route.isInternal) return;
    tuple.serial = ++this.#lastSerial;
    this.#announce(tuple, 'queued');
  }

  /** Without a stage, the call is no longer the application's to see. */
  #advance(tuple: Outgoing, stage: 'stored' | undefined): void {
    if (tuple.stage !== undefined && tuple.stage !== stage) this.#announce(tuple, stage);
  }

  #announce(tuple: Outgoing, stage: Outgoing['stage']): void {
    tuple.stage = stage;
    if (this.#context.outboxListeners.size > 0)
      this.#context.emit('outbox', { ...this.entryOf(tuple), stage: stage ?? 'finished' });
  }

  #stateFor({ queue }: Outgoing): StateFile | undefined {
    return queue.isReproducible ? undefined : this.#context.state;
  }

  #add(tuple: Outgoing): void {
    const state = this.#stateFor(tuple);
    this.#context.tap?.written(tuple);
    if (state === undefined) {
      this.#enter(tuple);
      return tuple.route.slot === '' ? undefined : this.slots.written(tuple);
    }
    tuple.becomeSaving();
    this.#enter(tuple);
    state.save(tuple);
    state.journal.afterAttempt(() => {
      const { failure } = state.journal;
      if (failure === undefined) this.#saved(tuple);
      else if (tuple.listener === undefined) state.journal.afterCommit(() => this.#saved(tuple));
      else this.#refuse(tuple, failure);
    });
  }

  #enter(tuple: Outgoing): void {
    this.auditor?.touched(this);
    this.#count(tuple, 1);
    this.#unsafeCount++;
    tuple.queue.append(tuple);
    this.#leases.set(tuple, tuple.expiresAtMs);
    tuple.queue.takeTurn();
  }

  #saved(tuple: Outgoing): void {
    tuple.becomeSaved();
    tuple.listener?.queued();
    if (tuple.route.slot !== '' && !tuple.hasLeft) this.slots.written(tuple);
    tuple.queue.takeTurn();
  }

  #notTaken(tuple: Outgoing, outcome: Outcome, remark: Remark | undefined): void {
    tuple.copies--;
    // A stricter mediator, met on a move, cannot take back what another has accepted. That copy will still arrive.
    if (remark?.atEntry === true && (tuple.isSafe || tuple.assurance !== 'none'))
      return void (tuple.safeInRound = tuple.queue.round);
    // What has been promised, or has nobody to tell, waits for room.
    const canFail =
      outcome === Outcome.REFUSED || (outcome === Outcome.FULL && tuple.listener?.isOver === false && !tuple.isSafe);
    if (canFail && remark !== undefined) this.#refuse(tuple, remark);
    else tuple.queue.turnedDown(tuple);
  }

  /** A call whose writer has moved on, and which no mediator has answered for, would otherwise leave no trace. */
  #reportIfPromised(tuple: Outgoing, cause: 'expired_at_sender' | 'refused', { code, message }: Remark): void {
    const { route, listener, expiresAtMs: expiresAt } = tuple;
    const isUnawaited = route.kind === Kind.ONEWAY || (route.kind === Kind.REQUEST && tuple.timeoutMs < tuple.leaseMs);
    const isOnlyHere = tuple.state === 'local' && tuple.assurance === 'none';
    if (!isUnawaited || !isOnlyHere || listener?.isOver === false) return;
    if (tuple.withdrawal !== Withdrawal.UNSPECIFIED || route.isInternal) return;
    const mayHaveRun = tuple.copies > 0;
    this.reports.ownLetter({ tuple: encodeTuple(tuple), expiresAt, cause, code, message, mayHaveRun, deaths: 0 });
  }

  #refuse(tuple: Outgoing, remark: Remark): void {
    const { listener, copies, queue, expiresAtMs } = tuple;
    this.#reportIfPromised(tuple, 'refused', remark);
    // A former mediator may have a copy, which a restarted receiver would start behind the successors.
    if (remark.atEntry === true && copies > 0 && queue.keepsPlaces && listener?.isOver === false)
      this.withdraw(tuple, expiresAtMs);
    else this.#abandon(tuple);
    listener?.refused(remark);
  }

  #signal(original: Outgoing, runsUntilMs: number): void {
    const { route, seq, event } = original;
    const nowMs = this.#context.clock.now();
    // A retained call may last beyond its lease.
    const untilMs = event.retain !== '' && route.method !== '' ? nowMs + this.defaultLeaseMs - 1 : runsUntilMs;
    const leaseMs = Math.ceil(untilMs - nowMs);
    this.remove(original);
    if (leaseMs <= 0) return;
    const queue = this.#queues.forSignal(route);
    // An event's withdrawal needs its body, to find the same subscribers.
    const signal = new Outgoing(
      queue,
      route,
      seq,
      queue instanceof EventQueue ? original.body : NO_BYTES,
      leaseMs,
      untilMs,
    );
    signal.withdrawal = Withdrawal.SIGNAL;
    signal.revision = original.revision + 1;
    signal.stamp = original.stamp;
    signal.event = original.event;
    this.#add(signal);
  }

  /**
   * Until a replaced event has its receipt, its successors cannot name it in their past. So after a move it has to go
   * again ahead of them, or they would overtake the copy that the former mediator has.
   */
  #phaseOut(event: Outgoing): void {
    if (event.hasLeft || this.#isFull(event.route.level, 1 / 2)) this.remove(event);
    else this.#leases.set(event, Math.min(event.expiresAtMs, this.#context.clock.now() + REPLACED_EVENT_MS));
  }

  /** Removes a tuple that will never reach its receiver, and corrects those that would wait for it. */
  #abandon(tuple: Outgoing): void {
    if (tuple.hasLeft) return;
    const stale = tuple.queue.successorsOf(tuple);
    for (const successor of stale) {
      this.#noteUnsafe(successor);
      successor.becomeRevised();
      this.#stateFor(successor)?.save(successor);
    }
    this.remove(tuple);
    // One that is in flight goes again when its receipt comes, unless that is a refusal too.
    for (const successor of stale) {
      const { number, state, sentRevision, revision } = successor;
      if (number === 0 && state === 'local' && sentRevision < revision) tuple.queue.transmit(successor);
    }
  }

  #consumed(tuple: Outgoing): void {
    const { listener, route } = tuple;
    tuple.assurance = 'consumed';
    if (route.slot !== '') this.slots.secured(tuple);
    if (route.kind !== Kind.REQUEST || listener === undefined) this.remove(tuple);
    else if (tuple.state !== 'awaitingReply') this.#secure(tuple, 'awaitingReply');
    listener?.consumed();
  }

  #stored(tuple: Outgoing, remark: Remark | undefined): void {
    const { queue, route } = tuple;
    if (tuple.sentRevision < tuple.revision) return queue.transmit(tuple);
    tuple.whereabouts = remark;
    tuple.whenStored?.();
    tuple.whenStored = undefined;
    if (remark !== undefined) this.onWaiting?.(remark);
    if (queue.letsGoWhenStored(tuple)) {
      if (route.slot !== '') this.slots.secured(tuple);
      this.remove(tuple);
      return tuple.listener?.stored();
    }
    this.auditor?.acknowledged({ mailbox: route.mailbox, lane: route.laneKey, id: tupleId(tuple) }, tuple.revision);
    if (tuple.isSafe) return;
    // It may be here for long now, and should not keep the whole slab that it was written into.
    if (!queue.isReproducible) tuple.body = new Uint8Array(tuple.body);
    this.#secure(tuple, 'stored');
  }

  #secure(tuple: Outgoing, as: 'stored' | 'awaitingReply'): void {
    const { queue, isSafe: wasSafe } = tuple;
    if (as === 'stored') tuple.becomeStored();
    else tuple.becomeAwaitingReply();
    if (wasSafe) return;
    // A process that died before it had finished a call may have left the same reply.
    const twin = queue.safe.get(tuple.route.stream, tuple.seq);
    if (twin !== undefined) this.remove(twin);
    queue.safe.set(tuple.route.stream, tuple.seq, tuple);
    this.#oneLessUnsafe();
    this.#reportStored(queue);
  }

  /** Comes before a revision, which no mediator has yet. */
  #noteUnsafe(tuple: Outgoing): void {
    this.auditor?.touched(this);
    if (!tuple.isSafe) return;
    tuple.queue.safe.delete(tuple.route.stream, tuple.seq);
    this.#unsafeCount++;
  }

  #oneLessUnsafe(): void {
    if (--this.#unsafeCount === 0) this.onAllSafe?.();
  }

  /** A stored tuple whose predecessor exists only here would be stranded if this device vanished, so it is not reported yet. */
  #reportStored(queue: OutboxQueue): void {
    for (let tuple = queue.firstUnreported; tuple?.isSafe === true; tuple = queue.firstUnreported) {
      queue.firstUnreported = tuple.next;
      this.#highestEvictable = Math.min(this.#highestEvictable, tuple.route.level);
      if (tuple.assurance === 'none') tuple.assurance = 'stored';
      if (queue.keepsPlaces) this.#stateFor(tuple)?.stored.raise(tuple.route.stream, tuple.seq, tuple.expiresAtMs);
      this.#advance(tuple, 'stored');
      tuple.listener?.stored();
      if (tuple.route.slot !== '') this.slots.secured(tuple);
      if (queue.isReproducible && tuple.state === 'stored') this.#evictOne(tuple);
    }
  }

  #isFull(level: number, share = 1): boolean {
    const { outboxTuples, outboxBytes } = this.#context.limits;
    return (this.#counts[level] ?? 0) >= outboxTuples * share || (this.#bytes[level] ?? 0) >= outboxBytes * share;
  }

  #makeRoom(level: number): void {
    this.#evict(level);
    if (!this.#isFull(level)) return;
    throw new EsperantoError(
      'resource_exhausted',
      `The outbox is full: ${this.#counts[level]} tuples of ${this.#bytes[level]} bytes wait for a mediator or a reply. ` +
        'Retry after reconnecting, or raise limits.outboxTuples or limits.outboxBytes.',
    );
  }

  /** Gives up copies of stored tuples that take room from the level, oldest first. */
  #evict(level: number): void {
    if (level < this.#highestEvictable) return;
    for (const queue of this.#queues.all()) {
      if (queue.window.level > level) continue;
      for (let tuple = queue.head; tuple !== undefined && tuple !== queue.firstUnreported;) {
        if (!this.#isFull(level, 1 - EVICTED_SHARE)) return;
        const { next } = tuple;
        if (tuple.isSafe && !tuple.isEvicted && tuple.listener?.keepsCopy !== true) this.#evictOne(tuple);
        tuple = next;
      }
    }
    this.#highestEvictable = level + 1;
  }

  #evictOne(tuple: Outgoing): void {
    if (!tuple.queue.keepsPlaces) return this.remove(tuple);
    this.#count(tuple, -1);
    this.#advance(tuple, undefined);
    tuple.becomeEvicted();
    this.#stateFor(tuple)?.save(tuple);
    // Its stored copy names those before it, so successors need only name it.
    while (tuple.previous?.isEvicted === true && tuple.previous.expiresAtMs <= tuple.expiresAtMs)
      this.remove(tuple.previous);
  }

  #count({ route, contentBytes }: Outgoing, sign: 1 | -1): void {
    addFrom(this.#counts, route.level, sign);
    addFrom(this.#bytes, route.level, sign * contentBytes);
  }

  #planCheck(delayMs: number): void {
    this.#isCheckDue = delayMs <= CHECK_MS;
    this.#checkAlarm.ringBy(this.#context.clock.now() + delayMs);
  }

  /** A queue that stands still is sent again: its mediator may have lost its disk, or a receipt its way. */
  #check(): void {
    const nowMs = this.#context.clock.now();
    const roundMs = (this.#queues.all().size * CHECK_MS) / INQUIRIES_PER_CHECK;
    let [nextCheckMs, inquiries] = [Infinity, 0];
    this.#isCheckDue = false;
    for (const queue of this.#queues.all()) {
      const { head, lastSeq } = queue;
      // A head that gave way to a later stand-in has got nowhere, so the waits go on growing.
      const former = queue.watched?.head;
      if (queue.watched && head && former?.withdrawal === Withdrawal.REPLACED && former.assurance !== 'consumed')
        queue.watched.head = head;
      if (
        queue.watched === undefined ||
        queue.watched.head !== head ||
        (head === undefined && queue.watched.lastSeq !== lastSeq)
      )
        queue.watched = { head, lastSeq, sinceMs: nowMs, resends: 0, waitMs: RESEND_MS.first };
      const { watched } = queue;
      const stillMs = nowMs - watched.sinceMs;
      if (head === undefined && stillMs >= IDLE_QUEUE_MS) this.#queues.retire(queue);
      else if (head === undefined) nextCheckMs = Math.min(nextCheckMs, IDLE_QUEUE_MS);
      else if (this.connection !== undefined) {
        nextCheckMs = CHECK_MS;
        if (stillMs < watched.waitMs || queue.cursor !== undefined) continue;
        const canWait = roundMs > CHECK_MS && queue.safe.size === queue.size && head.expiresAtMs > nowMs + 4 * roundMs;
        if (!canWait || ((watched.resends === 0 || stillMs >= roundMs) && inquiries++ < INQUIRIES_PER_CHECK))
          resendIfDue(queue, watched, this.#context.keepaliveMs, nowMs);
      }
    }
    if (nextCheckMs < Infinity) this.#planCheck(nextCheckMs);
  }
}

function resendIfDue(queue: OutboxQueue, watched: Standstill, keepaliveMs: number, nowMs: number): void {
  // A large backlog waits in proportion, so that sending it again takes a small share of any link.
  let paceMs = 0;
  for (let tuple = queue.head; tuple !== undefined; tuple = tuple.next) {
    paceMs += RESEND_MS.perTuple + (tuple.state === 'stored' ? 0 : (RESEND_MS.perKilobyte * tuple.contentBytes) / 1024);
  }
  if (nowMs - watched.sinceMs < paceMs) watched.waitMs = paceMs;
  else {
    const stillMs = nowMs - watched.sinceMs;
    watched.sinceMs = nowMs;
    // A call to an absent peer must not cost a quiet device more than its pings do.
    const longestMs = Math.max(RESEND_MS.longest, RESEND_MS.keepalives * keepaliveMs);
    watched.waitMs = Math.min(RESEND_MS.first * 2 ** ++watched.resends, longestMs);
    // At longer and longer intervals the host is asked whatever the links did: it may have let go of a tuple.
    queue.rewind(Number.isInteger(Math.log2(watched.resends)) ? 0 : stillMs);
  }
}

interface Path {
  readonly queue: OutboxQueue;
  readonly route: Route;
}

/**
 * Which queue each tuple belongs to. Each priority has one for each peer, one for each stream answered, and one for
 * all events.
 */
class OutboxQueues {
  readonly #context: Context;
  readonly #owner: ServiceQueueOwner;
  readonly #causalClock: CausalClock;
  /** Every stream of this process starts with it. */
  readonly #writer: string;
  /** By level, and made when first needed. */
  readonly #events: EventQueue[] = [];
  /** Likewise, for withdrawals of calls that have left their own queues. */
  readonly #signals: OutboxQueue[] = [];
  readonly #all = new Set<OutboxQueue>();
  readonly #byKey = new Map<string, OutboxQueue>();
  /** By peer and level, as is the next. */
  readonly #byPeer = new Map<string, OutboxQueue>();
  /** Longest idle first. A receiver remembers each stream for a whole lease, so a rare caller keeps to one. */
  readonly #idleStreams = new Map<string, Pick<OutboxQueue, 'stream' | 'lastSeq'>>();
  readonly #pathsByObject = new WeakMap<Addressing, Path>();
  readonly #pathsByText = new BoundedMap<Path>(CACHED_ROUTES_BYTES);
  #streamCount = 0;

  constructor(context: Context, owner: ServiceQueueOwner, causalClock: CausalClock) {
    this.#context = context;
    this.#owner = owner;
    this.#causalClock = causalClock;
    this.#writer = randomName(context.random);
  }

  all(): ReadonlySet<OutboxQueue> {
    return this.#all;
  }

  find(mailbox: string, stream: string): OutboxQueue | undefined {
    return this.#byKey.get(`${mailbox} ${stream}`);
  }

  forSignal({ isEvent, level }: Route): OutboxQueue {
    if (isEvent) return this.#eventsAt(level);
    return (this.#signals[level] ??= this.#lasting(new OutboxQueue(this.#owner, '', '', level)));
  }

  /** Stubs pass the same object every time, which makes this one look-up. */
  pathFor(addressing: Addressing, { priority, replace }: WriteRequest): Path {
    const known = this.#pathsByObject.get(addressing);
    if (isCurrent(known) && known.route.priority === priority && known.route.replace === replace) return known;
    if (addressing.isSeries === true) return this.#newSeries(addressing, priority);
    const { kind, to, interface: name, method, source, service, watched } = addressing;
    const text = `${kind} ${to} ${name} ${method} ${source} ${service} ${watched} ${priority} ${replace}`;
    let path = this.#pathsByText.get(text);
    if (!isCurrent(path)) {
      const level = PRIORITIES.indexOf(priority);
      const { stream } =
        kind === Kind.EVENT || kind === Kind.SOLICIT ? this.#eventsAt(level) : this.#queueTo(to, level);
      const { id: from, roles } = this.#context;
      path = this.adopt(
        new Route({
          kind,
          to,
          interface: name,
          method,
          source,
          service,
          watched,
          from,
          stream,
          priority,
          replace,
          roles,
        }),
      );
      this.#pathsByText.set(text, path, path.route.footprint);
    }
    this.#pathsByObject.set(addressing, path);
    return path;
  }

  replyPathFor(request: Route): Path {
    const known = this.#pathsByObject.get(request);
    if (isCurrent(known)) return known;
    const path = this.adopt(request.replyFrom(this.#context.id));
    this.#pathsByObject.set(request, path);
    return path;
  }

  /** The path of a route, which may be an earlier process's. This is where a tuple's kind of queue is chosen. */
  adopt(route: Route): Path {
    const { to, stream, level } = route;
    if (route.isEvent) return { queue: this.#eventsAt(level), route };
    let queue = this.find(route.mailbox, stream);
    if (queue === undefined) {
      const Replies = route.isProgress ? ProgressQueue : OutboxQueue;
      queue = route.isOrdered ? this.#queueTo(to, level) : new Replies(this.#owner, stream, to, level);
      this.#register(queue, route);
    }
    return { queue, route };
  }

  /** Forgets an empty queue. */
  retire(queue: OutboxQueue): void {
    if (queue.keys[0] === LASTING || !this.#all.delete(queue)) return;
    queue.disconnect();
    for (const key of queue.keys.splice(0)) this.#byKey.delete(key);
    const peer = laneKeyOf(queue.name, queue.window.level);
    if (this.#byPeer.get(peer) !== queue) return;
    this.#byPeer.delete(peer);
    this.#idleStreams.set(peer, { stream: queue.stream, lastSeq: queue.lastSeq });
    const [longestIdle = ''] = this.#idleStreams.keys();
    if (this.#idleStreams.size > REMEMBERED_IDLE_STREAMS) this.#idleStreams.delete(longestIdle);
  }

  #newSeries(addressing: Addressing, priority: Priority): Path {
    const { id: from, roles } = this.#context;
    const route = new Route({ ...addressing, from, stream: this.#newStream(), priority, roles });
    const queue = new SeriesQueue(this.#owner, route.stream, route.to, route.level);
    this.#register(queue, route);
    const path = { queue, route };
    this.#pathsByObject.set(addressing, path);
    return path;
  }

  #register(queue: OutboxQueue, { mailbox, stream }: Route): void {
    const key = `${mailbox} ${stream}`;
    queue.keys.push(key);
    this.#byKey.set(key, queue);
    this.#all.add(queue);
  }

  #eventsAt(level: number): EventQueue {
    return (this.#events[level] ??= this.#lasting(
      new EventQueue(this.#owner, this.#newStream(), level, this.#causalClock),
    ));
  }

  #lasting<Queue extends OutboxQueue>(queue: Queue): Queue {
    queue.keys.push(LASTING);
    this.#all.add(queue);
    return queue;
  }

  #queueTo(to: string, level: number): OutboxQueue {
    const peer = laneKeyOf(to, level);
    let queue = this.#byPeer.get(peer);
    if (queue === undefined) {
      const idle = this.#idleStreams.get(peer);
      this.#idleStreams.delete(peer);
      const stream = idle?.stream ?? this.#newStream();
      queue = to.startsWith('service:')
        ? new ServiceQueue(this.#context, this.#owner, { stream, to, level }, (bound) => this.adopt(bound))
        : new CallQueue(this.#owner, stream, to, level);
      queue.lastSeq = idle?.lastSeq ?? 0;
      this.#byPeer.set(peer, queue);
    }
    return queue;
  }

  /**
   * A process never writes on in a stream from its state file. The file may be an old copy, or one of many, and a
   * receiver would take a number that another copy has used for a duplicate.
   */
  #newStream(): string {
    return this.#writer + (this.#streamCount++).toString(36);
  }
}

function isCurrent(path: Path | undefined): path is Path {
  return path !== undefined && path.queue.keys.length > 0;
}
