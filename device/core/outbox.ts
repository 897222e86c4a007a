import { Deadlines } from '../../shared/base/clock.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { DEFAULT_LEASE_MS, LARGEST_TUPLE_BYTES } from '../../shared/base/limits.js';
import type { Remark, Sink } from '../../shared/protocol/hop.js';
import { NO_HEADER } from '../../shared/protocol/event-header.js';
import { type Consumed, type EventHeader, Kind, Outcome, Withdrawal } from '../../shared/protocol/gen/pdu_pb.js';
import { type Failure, NO_BYTES, type Tuple } from '../../shared/protocol/tuple.js';
import type { Context } from './context.js';
import type { StateFile } from './state/state-file.js';
import { CausalClock } from './causal-clock.js';
import { type Fate, type Flow, Outgoing } from './flow.js';
import { type Addressing, Flows } from './flows.js';
import { Sender } from './sender.js';

/** The share of a full outbox that one eviction tries to free. */
const EVICTED_SHARE = 1 / 8;

type TupleLimits = Pick<Context['limits'], 'tupleBytes' | 'leaseMs'>;

export interface Letter {
  readonly addressing: Addressing;
  readonly body: Uint8Array;
  /** The default, unless given. */
  readonly leaseMs: number | undefined;
  /** How long the sender waits for a reply, or 0. */
  readonly timeoutMs: number;
  readonly event?: EventHeader | undefined;
  readonly metadata?: Uint8Array | undefined;
  readonly key?: string | undefined;
}

/** The sender's half of "once, in order": gives each tuple its identity, and keeps it until it is consumed. */
export class Outbox {
  readonly flows: Flows;
  readonly causalClock: CausalClock;
  /** Called whenever the last tuple that is not safe anywhere else becomes so. */
  onAllSafe: (() => void) | undefined;
  readonly #context: Context;
  readonly #sender: Sender;
  readonly #leases: Deadlines<Outgoing>;
  /** The smaller of the device's limits and its mediator's. */
  #limits: TupleLimits;
  #count = 0;
  #bytes = 0;
  #unsafeCount = 0;
  #hasEvictable = false;
  #isClosed = false;

  constructor(context: Context) {
    this.#context = context;
    this.#limits = context.limits;
    this.flows = new Flows(context);
    this.causalClock = new CausalClock(context.clock);
    this.#sender = new Sender(context, this.flows, this.causalClock);
    this.#leases = new Deadlines(context.clock, (tuple) => {
      this.remove(tuple);
      tuple.fate?.expired();
    });
    context.tap?.outbox(() => this.#count);
  }

  get size(): number {
    return this.#count;
  }

  get defaultLeaseMs(): number {
    return Math.floor(Math.min(DEFAULT_LEASE_MS, this.#limits.leaseMs));
  }

  get isAllSafe(): boolean {
    return this.#unsafeCount === 0;
  }

  /** Whoever cares about the tuples that are not known to be safe anywhere else. */
  *unsafeFates(): Generator<Fate> {
    if (this.#context.state !== undefined) return;
    for (const flow of this.flows.all()) {
      for (let tuple = flow.head; tuple !== undefined; tuple = tuple.next) {
        if (!tuple.isSafe && tuple.fate !== undefined) yield tuple.fate;
      }
    }
  }

  connect(sink: Sink<Outgoing> | undefined): void {
    this.#sender.connect(sink);
  }

  /** A limit that a mediator leaves at 0 is one that it does not tell. */
  adaptTo(mediator: TupleLimits): void {
    const { tupleBytes, leaseMs } = this.#context.limits;
    this.#limits = {
      tupleBytes: Math.min(tupleBytes, mediator.tupleBytes),
      leaseMs: Math.min(leaseMs, mediator.leaseMs || Infinity),
    };
  }

  /** Throws `resource_exhausted` if the tuple is too large or there is no room. */
  write(letter: Letter): Outgoing {
    const { addressing, body, leaseMs = this.defaultLeaseMs, timeoutMs, event = NO_HEADER } = letter;
    const { clock, state } = this.#context;
    if (state?.journal.failure !== undefined)
      throw new EsperantoError(state.journal.failure.code, state.journal.failure.message);
    this.checkSize(body);
    if (this.#isFull()) this.#makeRoom();
    const { flow, route } = this.flows.pathFor(addressing);
    const tuple = new Outgoing(flow, route, ++flow.lastSeq, body, leaseMs, clock.now() + leaseMs);
    tuple.timeoutMs = timeoutMs;
    tuple.metadata = letter.metadata ?? NO_BYTES;
    tuple.key = letter.key ?? '';
    tuple.defaultLease = letter.leaseMs === undefined;
    if (route.isEvent) {
      tuple.stamp = this.causalClock.nextStamp();
      tuple.event = { ...event, past: this.causalClock.past };
    }
    this.#add(tuple);
    return tuple;
  }

  /** Takes over what an earlier process left in the state file. Any of it may have been sent. */
  restore(state: StateFile): Outgoing[] {
    return state.loadOutbox().map(({ savedAs, tuple: saved, expiresAtMs, isEvicted }) => {
      const { route, seq, body, leaseMs, revision, withdrawal, stamp, timeoutMs, failure, event, metadata } = saved;
      const flow =
        withdrawal === Withdrawal.SIGNAL && !route.isEvent ? this.flows.signals : this.flows.adopt(route).flow;
      const tuple = new Outgoing(flow, route, seq, body, leaseMs, expiresAtMs);
      Object.assign(tuple, {
        revision,
        withdrawal,
        stamp,
        timeoutMs,
        failure,
        event,
        metadata,
        defaultLease: saved.defaultLease,
        key: saved.key,
        savedAs,
        copies: 1,
        wasSent: true,
      });
      this.causalClock.observe(saved);
      this.#enter(tuple);
      if (isEvicted || (revision === 0 && seq <= state.stored.atOpening(route.stream))) this.#markSafe(tuple);
      if (isEvicted) this.#evictOne(tuple);
      return tuple;
    });
  }

  /** Replies are never turned away: they are what empties other devices' outboxes. */
  reply(request: Tuple, expiresAtMs: number, body: Uint8Array, failure: Failure | undefined): void {
    const leaseMs = Math.ceil(expiresAtMs - this.#context.clock.now());
    if (leaseMs <= 0 || this.#isClosed) return;
    if (this.#isFull()) this.#evict();
    const { flow, route } = this.flows.replyPathFor(request.route);
    const tuple = new Outgoing(flow, route, request.seq, body, leaseMs, expiresAtMs);
    flow.lastSeq = request.seq;
    tuple.failure = failure;
    this.#add(tuple);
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
    tuple.fate = undefined;
    if (tuple.copies === 0) return this.#abandon(tuple);
    if (tuple.hasLeft || !tuple.route.isOrdered) return this.#signal(tuple, untilMs);
    this.#sender.recall(tuple);
    this.#bytes -= tuple.contentBytes;
    tuple.dropContent();
    this.#markUnsafe(tuple);
    tuple.withdrawal = Withdrawal.IN_PLACE;
    tuple.revision++;
    const { state } = this.#context;
    if (state === undefined) return this.#sender.transmit(tuple);
    // After a crash the call would be sent in its place, and the receiver's "consumed" be taken to mean that it ran.
    tuple.isUnsaved = true;
    state.save(tuple);
    state.journal.afterAttempt(() => {
      if (!tuple.hasLeft && tuple.number === 0) this.#sender.transmit(tuple);
      this.#saved(tuple);
    });
  }

  receipt(tuple: Outgoing, outcome: Outcome, remark: Remark | undefined): void {
    const { flow } = tuple;
    this.#sender.recall(tuple);
    if (outcome === Outcome.BUSY || outcome === Outcome.FULL || outcome === Outcome.REFUSED) {
      tuple.copies--;
      // A stricter mediator, met on a move, cannot take back what another has accepted. That copy will still arrive.
      if (remark?.atEntry === true && (tuple.isSafe || tuple.isPromised)) {
        tuple.safeInRound = flow.round;
        return this.#sender.pump(flow);
      }
      // What has been promised, or has nobody to tell, waits for room.
      const canFail =
        outcome === Outcome.REFUSED || (outcome === Outcome.FULL && tuple.fate?.isOver === false && !tuple.isSafe);
      return canFail && remark !== undefined ? this.#refuse(tuple, remark) : this.#sender.backOff(tuple);
    }
    flow.pauses = 0;
    if (outcome === Outcome.CONSUMED || outcome === Outcome.STORED) tuple.safeInRound = flow.round;
    if (outcome === Outcome.CONSUMED) this.#consumed(tuple);
    else if (outcome === Outcome.STORED) this.#stored(tuple, remark);
    else if (tuple.withdrawal === Withdrawal.SIGNAL) this.remove(tuple);
    this.#sender.pump(flow);
  }

  /** News of stored tuples, which comes by address. */
  consumed({ mailbox, stream, seqs }: Consumed): void {
    const flow = this.flows.find(mailbox, stream);
    for (const seq of seqs) {
      const tuple = flow?.safe.get(stream, seq);
      if (tuple !== undefined) this.#consumed(tuple);
    }
  }

  /** A reply that nobody waits for may say that a one-way call could not be run. */
  unhandled({ route, seq, failure }: Tuple): void {
    if (failure?.unhandled !== true) return;
    const tuple = this.flows.find(route.from, route.answeredStream)?.find(route.answeredStream, seq);
    if (tuple?.route.kind !== Kind.ONEWAY) return;
    if (!failure.mayHaveRun) tuple.copies = 0;
    this.remove(tuple);
    tuple.fate?.refused(failure);
  }

  remove(tuple: Outgoing): void {
    if (tuple.hasLeft) return;
    const { flow } = tuple;
    this.#sender.recall(tuple);
    this.#leases.delete(tuple);
    flow.remove(tuple);
    this.#context.state?.forget(tuple);
    if (!tuple.isEvicted) this.#uncount(tuple);
    if (!tuple.isSafe) this.#oneLessUnsafe();
    this.#reportStored(flow);
    if (flow.cursor !== undefined) this.#sender.pump(flow);
  }

  close(): void {
    this.#isClosed = true;
    this.#sender.close();
    this.#leases.clear();
  }

  #add(tuple: Outgoing): void {
    const { state, tap } = this.#context;
    tap?.written(tuple);
    tuple.isUnsaved = state !== undefined;
    this.#enter(tuple);
    state?.save(tuple);
    state?.journal.afterAttempt(() => {
      const { failure } = state.journal;
      if (failure === undefined) this.#saved(tuple);
      else if (tuple.fate === undefined) state.journal.afterCommit(() => this.#saved(tuple));
      else this.#refuse(tuple, failure);
    });
  }

  #saved(tuple: Outgoing): void {
    tuple.isUnsaved = false;
    tuple.fate?.queued();
    this.#sender.pump(tuple.flow);
  }

  #refuse(tuple: Outgoing, remark: Remark): void {
    this.#abandon(tuple);
    tuple.fate?.refused(remark);
  }

  #enter(tuple: Outgoing): void {
    this.#count++;
    this.#unsafeCount++;
    this.#bytes += tuple.contentBytes;
    tuple.flow.append(tuple);
    this.#leases.set(tuple, tuple.expiresAtMs);
    this.#sender.pump(tuple.flow);
  }

  #signal(original: Outgoing, untilMs: number): void {
    const { route, seq } = original;
    const leaseMs = Math.ceil(untilMs - this.#context.clock.now());
    this.remove(original);
    if (leaseMs <= 0) return;
    // An event's withdrawal needs its body, to find the same subscribers.
    const [flow, body] = route.isEvent ? [this.flows.events, original.body] : [this.flows.signals, NO_BYTES];
    const signal = new Outgoing(flow, route, seq, body, leaseMs, untilMs);
    signal.withdrawal = Withdrawal.SIGNAL;
    signal.revision = original.revision + 1;
    signal.stamp = original.stamp;
    signal.event = original.event;
    this.#add(signal);
  }

  /** Removes a tuple that will never reach its receiver, and corrects those that would wait for it. */
  #abandon(tuple: Outgoing): void {
    if (tuple.hasLeft) return;
    const stale = tuple.route.isOrdered ? [...tuple.flow.successorsOf(tuple)] : [];
    for (const successor of stale) {
      successor.isStale = true;
      successor.revision++;
      this.#context.state?.save(successor);
      this.#markUnsafe(successor);
    }
    this.remove(tuple);
    // One that is in flight goes again when its receipt comes, unless that is a refusal too.
    for (const successor of stale) if (successor.number === 0 && successor.isStale) this.#sender.transmit(successor);
  }

  #consumed(tuple: Outgoing): void {
    const { fate, route } = tuple;
    tuple.isConsumed = true;
    // A request stays until its reply, in case that is lost with the server.
    if (route.kind === Kind.REQUEST && fate !== undefined) this.#markSafe(tuple);
    else this.remove(tuple);
    fate?.consumed();
  }

  #stored(tuple: Outgoing, remark: Remark | undefined): void {
    if (tuple.isStale) return this.#sender.transmit(tuple);
    tuple.whereabouts = remark;
    if (tuple.route.isEvent || tuple.withdrawal === Withdrawal.SIGNAL) {
      this.remove(tuple);
      return tuple.fate?.stored();
    }
    // It may be here for long now, and should not keep the whole slab that it was written into.
    if (!tuple.isSafe) tuple.body = new Uint8Array(tuple.body);
    this.#markSafe(tuple);
  }

  #markSafe(tuple: Outgoing): void {
    if (tuple.isSafe) return;
    tuple.isSafe = true;
    tuple.flow.safe.set(tuple.route.stream, tuple.seq, tuple);
    this.#oneLessUnsafe();
    this.#reportStored(tuple.flow);
  }

  #markUnsafe(tuple: Outgoing): void {
    if (!tuple.isSafe) return;
    tuple.isSafe = false;
    tuple.flow.safe.delete(tuple.route.stream, tuple.seq);
    this.#unsafeCount++;
  }

  #oneLessUnsafe(): void {
    if (--this.#unsafeCount === 0) this.onAllSafe?.();
  }

  /** A stored tuple whose predecessor exists only here would be stranded if this device vanished, so it is not reported yet. */
  #reportStored(flow: Flow): void {
    for (let tuple = flow.firstUnreported; tuple?.isSafe === true; tuple = flow.firstUnreported) {
      flow.firstUnreported = tuple.next;
      this.#hasEvictable = tuple.isPromised = true;
      if (tuple.route.isOrdered) this.#context.state?.stored.raise(tuple.route.stream, tuple.seq, tuple.expiresAtMs);
      tuple.fate?.stored();
    }
  }

  #isFull(share = 1): boolean {
    const { outboxTuples, outboxBytes } = this.#context.limits;
    return this.#count >= outboxTuples * share || this.#bytes >= outboxBytes * share;
  }

  #makeRoom(): void {
    this.#evict();
    if (!this.#isFull()) return;
    throw new EsperantoError(
      'resource_exhausted',
      `The outbox is full: ${this.#count} tuples of ${this.#bytes} bytes wait for a mediator or a reply. ` +
        'Retry after reconnecting, or raise limits.outboxTuples or limits.outboxBytes.',
    );
  }

  /** Gives up copies of stored tuples, oldest first. */
  #evict(): void {
    if (!this.#hasEvictable) return;
    for (const flow of this.flows.all()) {
      for (let tuple = flow.head; tuple !== undefined && tuple !== flow.firstUnreported;) {
        if (!this.#isFull(1 - EVICTED_SHARE)) return;
        const { next } = tuple;
        if (tuple.isSafe && !tuple.isEvicted && tuple.fate?.keepsCopy !== true) this.#evictOne(tuple);
        tuple = next;
      }
    }
    this.#hasEvictable = false;
  }

  #evictOne(tuple: Outgoing): void {
    if (!tuple.route.isOrdered) return this.remove(tuple);
    this.#uncount(tuple);
    tuple.isEvicted = true;
    tuple.dropContent();
    tuple.fate = undefined;
    this.#context.state?.save(tuple);
    // Its stored copy names those before it, so successors need only name it.
    while (tuple.previous?.isEvicted === true && tuple.previous.expiresAtMs <= tuple.expiresAtMs)
      this.remove(tuple.previous);
  }

  #uncount(tuple: Outgoing): void {
    this.#count--;
    this.#bytes -= tuple.contentBytes;
  }
}
