import { MultiMap } from '../../shared/base/collections.js';
import { EsperantoError, messageOf } from '../../shared/base/errors.js';
import { Kind, type Marks, Outcome, type Welcome } from '../../shared/protocol/gen/pdu_pb.js';
import { type Arrival, UNHANDLED } from '../../shared/protocol/hop.js';
import { type Delivery, Intake, MARK_GRACE_MS } from '../../shared/protocol/intake.js';
import { KeptBodies } from '../../shared/protocol/kept-bodies.js';
import { ASSIGNMENT_LANE, type Failure, NO_BYTES, publicId } from '../../shared/protocol/tuple.js';
import { Assignments } from './assignments.js';
import type { Context } from './context.js';
import { type Consumer, EventInbox } from './event-inbox.js';
import type { Operations } from './operations.js';
import { ProgressReporter } from './progress.js';

const LONGEST_MESSAGE = 4096;

/** The receiver's half of "once, in order": admits what arrives, and hands it to whoever wants it. */
export class Inbox {
  readonly intake: Intake;
  readonly events: EventInbox;
  readonly assignments: Assignments;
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
    this.bodies = new KeptBodies(clock, limits.tupleBytes);
    this.events = new EventInbox(context, this, operations.outbox.causalClock);
    this.assignments = new Assignments(context, operations.outbox);
    const room = { tuples: limits.inboxTuples, bytes: limits.inboxBytes };
    const durable = state && { journal: state.journal, table: 'streams' };
    this.intake = new Intake({ clock, room, wanted, durable, admit: (delivery) => this.dispatch(delivery) });
    this.intake.restore(state?.load('streams') ?? []);
  }

  welcomed({ earlierProcess, earlierProcessMs = Infinity }: Welcome): void {
    const [early, { clock, process, state }] = [this.#early, this.#context];
    const untilMs = clock.now() - earlierProcessMs;
    if (!this.#wasWelcomed) this.#earlierProcessUntilMs = state?.welcomed(process, earlierProcess, untilMs) ?? untilMs;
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
    for (const { stream, runs, started, unhandled, expiresAt } of marks) {
      const lastSettled = Math.max(runs.at(-1) ?? 0, unhandled);
      if (lastSettled > 0) this.intake.order.inherit(stream, lastSettled, expiresAt);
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
    const { kind } = delivery.tuple.route;
    if (kind === Kind.EVENT) return;
    // "Consumed" could overtake the reply, and would resolve the call.
    if (kind === Kind.ONEWAY) delivery.passedBecause = UNHANDLED;
    // A device gives one answer for all its listeners, and another of them may be let through.
    const mayHaveRun = redelivered || delivery.note.subscriptions.length > 1;
    const isBug = error.code === 'internal' && !(error.cause instanceof EsperantoError);
    const message = isBug ? this.disclose(delivery, error) : error.message;
    this.reply(delivery, NO_BYTES, { code: error.code, message, exception: '', mayHaveRun, unhandled: true });
  }

  /** What a caller may read of an error that was not written for it. Such texts hold addresses, queries and passwords. */
  disclose({ tuple }: Delivery, thrown: unknown): string {
    const { id, isInRealm } = this.#context;
    if (!isInRealm) return messageOf(thrown);
    return `Call ${publicId(tuple)} failed on ${id}. That device's "handlerError" event has the cause, under this id.`;
  }

  finish(delivery: Delivery, how: 'done' | 'expired'): void {
    if (--delivery.holders > 0) return;
    if (how === 'expired') return this.intake.expire(delivery);
    if (delivery.tuple.route.kind === Kind.SOLICIT) {
      const message = `${this.#context.id} is no longer listening.`;
      this.reply(delivery, NO_BYTES, {
        code: 'unavailable',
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
}

function clip(message: string): string {
  return message.length > LONGEST_MESSAGE ? `${message.slice(0, LONGEST_MESSAGE)}…` : message;
}
