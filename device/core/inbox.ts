import { MultiMap } from '../../shared/base/collections.js';
import { EsperantoError, messageOf } from '../../shared/base/errors.js';
import { Kind, type Marks, Outcome, type Welcome, Withdrawal } from '../../shared/protocol/gen/pdu_pb.js';
import { type Arrival, KEPT_BACK, UNHANDLED } from '../../shared/protocol/hop.js';
import { Delivery, Intake, MARK_GRACE_MS } from '../../shared/protocol/intake.js';
import { KeptBodies } from '../../shared/protocol/kept-bodies.js';
import { ASSIGNMENT_LANE, type Failure, NO_BYTES, publicId, type Tuple } from '../../shared/protocol/tuple.js';
import { Assignments } from './assignments.js';
import type { Context } from './context.js';
import { type Consumer, EventInbox } from './event-inbox.js';
import { isHandlersOwn, type Operations } from './operations.js';
import { ProgressReporter } from './progress.js';
import type { Reports } from './reports.js';
import { Suspects } from './suspects.js';

const LONGEST_MESSAGE = 4096;
const CAUSES_BY_CODE: Partial<Record<string, Cause>> = {
  unimplemented: 'no_such_method',
  invalid_argument: 'undecodable',
};

type Cause = 'handler_threw' | 'undecodable' | 'no_such_method' | 'refused' | 'max_attempts' | 'purged';

/** The receiver's half of "once, in order": admits what arrives, and hands it to whoever wants it. */
export class Inbox {
  readonly intake: Intake;
  readonly events: EventInbox;
  readonly assignments: Assignments;
  readonly reports: Reports;
  readonly suspects = new Suspects(this);
  /** What has come of large tuples. Any mediator may go on with what another began. */
  readonly bodies: KeptBodies;
  /** Takes the tuples that are not calls. */
  plainTuples: Consumer | undefined;
  /** Tuples written before this may have been started by an earlier process. */
  #earlierProcessUntilMs = -Infinity;
  /** Until each welcome, which with the marks before it says whether they may have run: the tuples that overtook it. */
  #early: Arrival[] | undefined = [];
  #wasWelcomed = false;
  readonly #context: Context;
  readonly #operations: Operations;
  readonly #peers = new Map<string, Consumer>();
  readonly #unserved = new MultiMap<string, Delivery>();

  constructor(context: Context, operations: Operations, wanted: (lane: string) => void) {
    const { clock, limits, state } = context;
    this.#context = context;
    this.#operations = operations;
    this.reports = operations.outbox.reports;
    this.bodies = new KeptBodies(clock, limits.tupleBytes);
    this.events = new EventInbox(context, this, operations.outbox.causalClock);
    this.assignments = new Assignments(context, operations.outbox);
    const room = { tuples: limits.inboxTuples, bytes: limits.inboxBytes };
    const durable = state && { journal: state.journal, table: 'streams' };
    this.intake = new Intake({ clock, room, wanted, durable, admit: (delivery) => this.dispatch(delivery) });
    this.intake.restore(state?.load('streams') ?? []);
  }

  welcomed({ earlierProcess, earlierProcessMs = Infinity, diedMs }: Welcome): void {
    const [early, { clock, process, state }] = [this.#early, this.#context];
    const untilMs = clock.now() - earlierProcessMs;
    if (!this.#wasWelcomed) this.#earlierProcessUntilMs = state?.welcomed(process, earlierProcess, untilMs) ?? untilMs;
    if (diedMs !== undefined) this.suspects.earlierProcessDied(clock.now() - diedMs);
    this.#wasWelcomed = true;
    this.#early = undefined;
    for (const arrival of early ?? []) this.arrived(arrival);
  }

  disconnected(): void {
    this.#early = [];
  }

  arrived(arrival: Arrival): void {
    const { route } = arrival.tuple;
    if (this.#early !== undefined) this.#early.push(arrival);
    else if (route.lane === ASSIGNMENT_LANE) this.assignments.arrived(arrival);
    else if (route.isOrdered && arrival.tuple.withdrawal === Withdrawal.IN_PLACE) this.#withdrawn(arrival);
    else if (route.isOrdered) this.intake.offer(arrival);
    else if (route.isEvent) this.events.arrived(arrival);
    else {
      this.#operations.replied(arrival);
      // The outcome of a call with a key must be in the state file before the server lets go of it.
      const { state } = this.#context;
      if (state === undefined || route.isProgress) arrival.answer(Outcome.CONSUMED);
      else state.journal.afterCommit(() => arrival.answer(Outcome.CONSUMED));
    }
  }

  marks({ marks }: Marks): void {
    for (const { stream, runs, started, unhandled, purged, attempts, expiresAt } of marks) {
      for (const attempt of attempts) this.suspects.heard(stream, attempt);
      const lastSettled = Math.max(runs.at(-1) ?? 0, unhandled);
      if (lastSettled > 0) this.intake.order.inherit(stream, lastSettled, expiresAt, purged);
      // The state file may be a copy from before these starts.
      this.#context.state?.started.inherit(stream, started, expiresAt - MARK_GRACE_MS);
    }
  }

  isServed(peer: string): boolean {
    return this.#peers.has(peer);
  }

  setPeer(peer: string, consumer: Consumer | undefined): void {
    if (consumer === undefined) return void this.#peers.delete(peer);
    this.#peers.set(peer, consumer);
    for (const delivery of [...this.#unserved.get(peer)]) {
      this.intake.unshelve(delivery);
      this.dispatch(delivery);
    }
  }

  /** Hands an admitted tuple to its peer, or keeps it until there is one. */
  dispatch(delivery: Delivery): void {
    // Its member has left, and another can start it sooner.
    if (delivery.assigned !== undefined) return this.finish(delivery, 'expired');
    if (delivery.inherited && !delivery.isVoid && this.intake.order.isPurged(delivery.tuple)) {
      this.#setAside(delivery, 'purged', `An operator purged what waited for ${delivery.tuple.route.to}.`);
      return this.finish(delivery, 'done');
    }
    const { lane, method } = delivery.tuple.route;
    const consumer = method === '' ? this.plainTuples : this.#peers.get(lane);
    if (consumer !== undefined) return consumer.take(delivery);
    if (delivery.isVoid) return this.finish(delivery, 'done');
    this.#unserved.add(lane, delivery);
    this.intake.shelve(delivery, () => this.#unserved.delete(lane, delivery));
  }

  mayHaveRunBefore({ assigned, inherited, expiresAtMs, note, tuple }: Delivery): boolean {
    if (assigned !== undefined) return inherited || note.restored;
    const startedSeq = this.#context.state?.started.atOpening(tuple.route.streamKey) ?? 0;
    const writtenAtMs = note.ageUnknown ? -Infinity : expiresAtMs - tuple.leaseMs;
    return inherited || note.restored || tuple.seq <= startedSeq || writtenAtMs < this.#earlierProcessUntilMs;
  }

  /** When its sender stops waiting for the reply. */
  deadlineOf({ expiresAtMs, tuple }: Delivery): number {
    return tuple.route.kind === Kind.ONEWAY ? expiresAtMs : expiresAtMs - tuple.leaseMs + tuple.timeoutMs;
  }

  /** A device gives one answer, however many of its listeners were asked. */
  reply(delivery: Delivery, body: Uint8Array, failure?: Failure): void {
    if (delivery.isAnswered || delivery.withdrawn) return;
    delivery.isAnswered = true;
    const clipped = failure && { ...failure, message: clip(failure.message) };
    if (delivery.assigned !== undefined) delivery.assigned.reply = { body, failure: clipped };
    else this.#operations.outbox.reply(delivery.tuple, this.deadlineOf(delivery), body, clipped);
  }

  reporterFor(delivery: Delivery): ProgressReporter {
    return new ProgressReporter(delivery, this.deadlineOf(delivery), this.#context.clock, this.#operations.outbox);
  }

  /** No handler will have the tuple. Its sender is told why, unless it is an event that asks for no answers. */
  turnAway(delivery: Delivery, error: EsperantoError, { redelivered }: { readonly redelivered: boolean }): void {
    // A device gives one answer for all its listeners, and another of them may be let through.
    const mayHaveRun = redelivered || delivery.note.subscriptions.length > 1;
    const isBug = error.code === 'internal' && !(error.cause instanceof EsperantoError);
    const message = isBug ? this.disclose(delivery.tuple, error) : error.message;
    const failure = { code: error.code, message, exception: '', mayHaveRun, unhandled: true };
    this.#fail(delivery, CAUSES_BY_CODE[error.code] ?? 'refused', failure);
  }

  /** Its handler threw what its method does not declare. Only a sender that asked for a reply is told. */
  threw(delivery: Delivery, thrown: unknown): void {
    this.#fail(delivery, 'handler_threw', this.failureOf(delivery.tuple, thrown));
  }

  condemn(delivery: Delivery, deaths: number): void {
    const [{ route }, id] = [delivery.tuple, publicId(delivery.tuple)];
    const message = `Call ${id} is set aside: ${this.#context.id} has died in it ${deaths} times. Mend its handler, or raise maxAttempts.`;
    const error = new EsperantoError('aborted', message, { mayHaveRun: true });
    this.#context.emit('handlerError', { id, from: route.from, method: route.method, error });
    this.#setAside(delivery, 'max_attempts', message, deaths);
  }

  /** What others may read of what a handler threw. */
  failureOf(call: Tuple | string, thrown: unknown): Failure {
    const isOwn = isHandlersOwn(thrown);
    const message = clip(isOwn ? messageOf(thrown) : this.disclose(call, thrown));
    return { code: isOwn ? String(thrown.code) : 'unknown', message, exception: '', mayHaveRun: true };
  }

  /** What a caller may read of an error that was not written for it. Such texts hold addresses, queries and passwords. */
  disclose(call: Tuple | string, thrown: unknown): string {
    const { id, isInRealm } = this.#context;
    if (!isInRealm) return messageOf(thrown);
    return `Call ${typeof call === 'string' ? call : publicId(call)} failed on ${id}. That device's "handlerError" event has the cause, under this id.`;
  }

  /** A group's call has met a member that does not serve its interface. */
  passOver(delivery: Delivery): void {
    delivery.isForOthers = true;
    this.finish(delivery, 'done');
  }

  finish(delivery: Delivery, how: 'done' | 'expired'): void {
    if (--delivery.holders > 0) return;
    if (this.suspects.isAlert) this.suspects.finished(delivery);
    if (how === 'expired') return this.intake.expire(delivery);
    if (delivery.tuple.route.kind === Kind.SOLICIT) {
      const message = `${this.#context.id} is no longer listening.`;
      this.reply(delivery, NO_BYTES, {
        // It is then none of the call's receivers, and its caller leaves it out.
        code: delivery.isForOthers && delivery.tuple.route.to !== '' ? KEPT_BACK : 'unavailable',
        message,
        exception: '',
        mayHaveRun: this.mayHaveRunBefore(delivery),
      });
    }
    if (delivery.tuple.route.isEvent && delivery.assigned === undefined)
      this.#context.state?.events.add(delivery.tuple, delivery.expiresAtMs);
    this.intake.consume(delivery);
  }

  close(): void {
    this.intake.close();
    this.events.close();
    this.assignments.close();
    this.bodies.close();
  }

  /** Tells the sender whether its call is sure never to start. */
  #withdrawn(arrival: Arrival): void {
    const { intake } = this;
    const { route, seq } = arrival.tuple;
    const held = intake.held(arrival.tuple);
    // A plain tuple is taken without a handler, and is known to be waiting only while it is on its shelf.
    const isUnused =
      held === undefined
        ? !intake.order.isPast(route.streamKey, seq)
        : !held.isUsed && (route.method !== '' || held.unshelve !== undefined);
    const isNew = isUnused && !this.mayHaveRunBefore(held ?? new Delivery(arrival));
    intake.offer(arrival);
    // Without room for the withdrawal, nothing here would stop a copy of the call that comes later.
    const unstarted = isNew && (intake.held(arrival.tuple) !== undefined || intake.order.isPast(route.streamKey, seq));
    const value = { sender: route.from, stream: route.stream, seq, unstarted };
    this.#operations.outbox.connection?.sink.control({ case: 'recallAnswer', value });
  }

  #setAside(delivery: Delivery, cause: Cause, message: string, deaths?: number): void {
    this.#fail(delivery, cause, { code: 'aborted', message, exception: '', mayHaveRun: true, unhandled: true }, deaths);
  }

  /** What nobody waits to hear of becomes a dead letter. Until that is safe, nothing is said that would let a copy go. */
  #fail(delivery: Delivery, cause: Cause, failure: Failure, deaths = 0): void {
    const { tuple, expiresAtMs: expiresAt } = delivery;
    const { route } = tuple;
    if (delivery.isGivenUp) return;
    const tell = (): void => {
      if (route.kind === Kind.EVENT || (route.kind === Kind.ONEWAY && cause === 'handler_threw')) return;
      // "Consumed" could overtake the reply, and would resolve the call.
      if (route.kind === Kind.ONEWAY) delivery.passedBecause = UNHANDLED;
      this.reply(delivery, NO_BYTES, failure);
    };
    const hasOutlivedCaller =
      route.kind === Kind.REQUEST &&
      tuple.timeoutMs < tuple.leaseMs &&
      this.deadlineOf(delivery) <= this.#context.clock.now();
    const isLetter = cause === 'max_attempts' || cause === 'purged' || route.kind === Kind.ONEWAY || hasOutlivedCaller;
    if (!isLetter || delivery.withdrawn || route.isInternal) return tell();
    delivery.isGivenUp = true;
    const verdict = { ...failure, message: clip(failure.message), cause, deaths };
    // Its dispatcher still has the call, and keeps the letter.
    if (delivery.assigned !== undefined) {
      delivery.assigned.letter = verdict;
      return tell();
    }
    delivery.holders++;
    this.intake.linger(delivery);
    this.reports.letter({ ...verdict, tuple: tuple.bytes, expiresAt }, route.level, () => {
      tell();
      this.finish(delivery, 'done');
    });
  }
}

function clip(message: string): string {
  return message.length > LONGEST_MESSAGE ? `${message.slice(0, LONGEST_MESSAGE)}…` : message;
}
