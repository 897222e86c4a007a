import { MultiMap } from '../../platform/multi-map.js';
import { Kind, type Marks, Outcome } from '../../tuple/gen/pdu_pb.js';
import type { Arrival } from '../../tuple/hop.js';
import { type Delivery, Intake } from '../../tuple/intake.js';
import { type Failure, NO_BYTES } from '../../tuple/tuple.js';
import type { Context } from '../context.js';
import { type Consumer, EventInbox } from './event-inbox.js';
import type { Operations } from './operations.js';

/** The receiver's half of "once, in order": admits what arrives, and hands it to whoever wants it. */
export class Inbox {
  readonly intake: Intake;
  readonly events: EventInbox;
  /** Takes the tuples that are not calls. */
  plainTuples: Consumer | undefined;
  /** Tuples written before this may have been started by an earlier process. */
  earlierProcessUntilMs = -Infinity;
  readonly #context: Context;
  readonly #operations: Operations;
  readonly #peers = new Map<string, Consumer>();
  readonly #unserved = new MultiMap<string, Delivery>();

  constructor(context: Context, operations: Operations, wanted: (lane: string) => void) {
    const { clock, limits, state } = context;
    this.#context = context;
    this.#operations = operations;
    this.events = new EventInbox(context, this, operations.outbox.causalClock);
    const room = { tuples: limits.inboxTuples, bytes: limits.inboxBytes };
    const durable = state && { journal: state.journal, table: 'streams' };
    this.intake = new Intake({ clock, room, wanted, durable, admit: (delivery) => this.dispatch(delivery) });
    this.intake.restore(state?.load('streams') ?? []);
  }

  arrived(arrival: Arrival): void {
    const { route } = arrival.tuple;
    if (route.isOrdered) this.intake.offer(arrival);
    else if (route.isEvent) this.events.arrived(arrival);
    else {
      this.#operations.replied(arrival);
      // The outcome of a call with a key must be in the state file before the server lets go of it.
      const { state } = this.#context;
      if (state === undefined) arrival.answer(Outcome.CONSUMED);
      else state.journal.afterCommit(() => arrival.answer(Outcome.CONSUMED));
    }
  }

  marks({ marks }: Marks): void {
    for (const { stream, runs, expiresAt } of marks) this.intake.order.inherit(stream, runs.at(-1) ?? 0, expiresAt);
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
    const { lane, method } = delivery.tuple.route;
    const consumer = method === '' ? this.plainTuples : this.#peers.get(lane);
    if (consumer !== undefined) return consumer.take(delivery);
    if (delivery.withdrawn) return this.finish(delivery, 'done');
    this.#unserved.add(lane, delivery);
    this.intake.shelve(delivery, () => this.#unserved.delete(lane, delivery));
  }

  mayHaveRunBefore({ inherited, expiresAtMs, note, tuple }: Delivery): boolean {
    const startedSeq = this.#context.state?.started.atOpening(tuple.route.streamKey) ?? 0;
    const writtenAtMs = note.ageUnknown ? -Infinity : expiresAtMs - tuple.leaseMs;
    return inherited || tuple.seq <= startedSeq || writtenAtMs < this.earlierProcessUntilMs;
  }

  /** When its sender stops waiting for the reply. */
  deadlineOf({ expiresAtMs, tuple }: Delivery): number {
    return expiresAtMs - tuple.leaseMs + tuple.timeoutMs;
  }

  /** A device gives one answer, however many of its listeners were asked. */
  reply(delivery: Delivery, body: Uint8Array, failure?: Failure): void {
    if (delivery.isAnswered || delivery.withdrawn) return;
    delivery.isAnswered = true;
    this.#operations.outbox.reply(delivery.tuple, this.deadlineOf(delivery), body, failure);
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
    if (delivery.tuple.route.isEvent) this.#context.state?.events.add(delivery.tuple, delivery.expiresAtMs);
    this.intake.consume(delivery);
  }

  close(): void {
    this.intake.close();
    this.events.close();
  }
}
