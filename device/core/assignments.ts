import { create, fromBinary, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import { Deadlines, type Scheduled } from '../../shared/base/clock.js';
import { DEFAULT_TUPLE_LIMITS } from '../../shared/base/limits.js';
import { AssignmentSchema, Outcome, MemberReportSchema } from '../../shared/protocol/gen/pdu_pb.js';
import type { Arrival, Remark } from '../../shared/protocol/hop.js';
import { type Assigned, Delivery, MARK_GRACE_MS } from '../../shared/protocol/intake.js';
import { LAST_WORD_SEQ } from '../../shared/protocol/services.js';
import { type Failure, NO_BYTES, type Route, Tuple } from '../../shared/protocol/tuple.js';
import type { Context } from './context.js';
import type { Consumer } from './event-inbox.js';
import type { Outbox } from './outbox.js';

/** A handler may end long after its call's lease, and its dispatcher still waits to hear. */
const LEAST_REPORT_LEASE_MS = 10 * 60_000;

type Report = MessageInitShape<typeof MemberReportSchema>;

/** One stream of assignments from one dispatcher. Its deadline is when it is forgotten. */
interface Engagement extends Scheduled {
  readonly route: Route;
  readonly member: string;
  nextSeq: number;
  /** Those that have overtaken one before them. */
  readonly early: Map<number, Arrival>;
  readonly unfinished: Map<number, Delivery>;
  highestFinished: number;
  /** Set once it is over: no assignment from this one on has started, or ever will. */
  unstarted: number | undefined;
  lastAnswered: number;
}

/**
 * The member's half of a service. It starts what a dispatcher assigns, in order and only in time, and reports on each.
 * When one cannot start, none behind it does, and the dispatcher is told from where on it may give them to others.
 */
export class Assignments {
  readonly #context: Context;
  readonly #outbox: Outbox;
  /** By the id of the membership. */
  readonly #members = new Map<string, Consumer>();
  readonly #engagements = new Map<string, Engagement>();
  readonly #idle: Deadlines<Engagement>;

  constructor(context: Context, outbox: Outbox) {
    this.#context = context;
    this.#outbox = outbox;
    this.#idle = new Deadlines(context.clock, (engagement) => {
      if (engagement.unfinished.size > 0) this.#idle.set(engagement, context.clock.now() + MARK_GRACE_MS);
      else this.#engagements.delete(engagement.route.streamKey);
    });
  }

  get memberships(): string[] {
    return [...this.#members.keys()];
  }

  join(member: string, consumer: Consumer): void {
    this.#members.set(member, consumer);
  }

  leave(member: string): void {
    this.#members.delete(member);
    for (const engagement of this.#engagements.values()) if (engagement.member === member) this.#end(engagement);
  }

  arrived(arrival: Arrival): void {
    const { tuple, expiresAtMs } = arrival;
    const { seq } = tuple;
    const { member, leaseLeftMs } = fromBinary(AssignmentSchema, tuple.metadata);
    // Only the process that it was meant for can say that it has not started.
    if (!member.startsWith(this.#context.process)) return arrival.answer(Outcome.CONSUMED);
    const engagement = this.#engagementOf(tuple, member);
    this.#idle.set(engagement, Math.max(engagement.dueAtMs, expiresAtMs + Math.max(0, leaseLeftMs) + MARK_GRACE_MS));
    if (seq > LAST_WORD_SEQ) {
      this.#end(engagement, seq);
    } else if (engagement.unstarted === undefined && seq >= engagement.nextSeq) {
      engagement.early.set(seq, arrival);
      return this.#admitInTurn(engagement);
    } else if (tuple.isWithdrawn) engagement.unfinished.get(seq)?.withdraw();
    arrival.answer(Outcome.CONSUMED);
  }

  close(): void {
    this.#idle.clear();
  }

  #engagementOf({ route }: Tuple, member: string): Engagement {
    const engagement = this.#engagements.get(route.streamKey) ?? {
      route,
      member,
      nextSeq: 1,
      early: new Map(),
      unfinished: new Map(),
      highestFinished: 0,
      unstarted: undefined,
      lastAnswered: 0,
      dueAtMs: -Infinity,
      heapIndex: -1,
    };
    this.#engagements.set(route.streamKey, engagement);
    return engagement;
  }

  #admitInTurn(engagement: Engagement): void {
    for (let next; (next = engagement.early.get(engagement.nextSeq)) !== undefined;) {
      const consumer = this.#members.get(engagement.member);
      if (consumer === undefined || next.tuple.isWithdrawn) return this.#end(engagement);
      engagement.early.delete(engagement.nextSeq++);
      next.answer(Outcome.CONSUMED);
      consumer.take(this.#unpack(engagement, next));
    }
  }

  /** The call as its sender wrote it, whose receipt and reply become one report to the dispatcher. */
  #unpack(engagement: Engagement, arrival: Arrival): Delivery {
    const { tuple: carrier } = arrival;
    const { startWithinMs, leaseLeftMs, note, late } = fromBinary(AssignmentSchema, carrier.metadata);
    const assignedAtMs = arrival.expiresAtMs - carrier.leaseMs;
    const [tuple, expiresAtMs] = [new Tuple(carrier.body), assignedAtMs + leaseLeftMs];
    const assigned: Assigned = { carrier, reply: undefined };
    const answer = (outcome: Outcome, remark?: Remark): void => {
      if (outcome === Outcome.HELD || outcome === Outcome.STARTED) return;
      engagement.unfinished.delete(carrier.seq);
      if (!delivery.isUsed) return this.#end(engagement);
      engagement.highestFinished = Math.max(engagement.highestFinished, carrier.seq);
      const { reply, letter, isGivenBack = false } = assigned;
      // From a member, "expired" would say that its program died in the call.
      const ending = isGivenBack && outcome === Outcome.EXPIRED ? Outcome.DEFERRED : outcome;
      const report = {
        outcome: ending,
        code: remark?.code,
        message: remark?.message,
        answered: reply !== undefined,
        letter,
      };
      this.#report(carrier, expiresAtMs, report, reply?.body, reply?.failure);
    };
    const delivery = new Delivery({ tuple, expiresAtMs, note, answer }, assigned);
    delivery.startByMs = Math.min(expiresAtMs, assignedAtMs + startWithinMs);
    delivery.late = late;
    engagement.unfinished.set(carrier.seq, delivery);
    if (tuple.route.isEvent) this.#outbox.causalClock.observe(tuple);
    return delivery;
  }

  /** Answers the dispatcher's question of that seq, or speaks unasked. */
  #end(engagement: Engagement, seq = LAST_WORD_SEQ): void {
    if (seq <= engagement.lastAnswered) return;
    engagement.lastAnswered = seq;
    engagement.unstarted ??= this.#stop(engagement);
    this.#report({ route: engagement.route, seq }, 0, { unstarted: engagement.unstarted });
  }

  /** Returns the first seq that has not started. */
  #stop(engagement: Engagement): number {
    let started = engagement.highestFinished;
    for (const [seq, delivery] of engagement.unfinished) {
      if (delivery.isUsed) started = Math.max(started, seq);
      else delivery.startByMs = -Infinity;
    }
    for (const arrival of engagement.early.values()) arrival.answer(Outcome.CONSUMED);
    engagement.early.clear();
    return started + 1;
  }

  #report(to: Pick<Tuple, 'route' | 'seq'>, untilMs: number, report: Report, body = NO_BYTES, failure?: Failure): void {
    const nowMs = this.#context.clock.now();
    const leaseMs = Math.min(Math.max(untilMs - nowMs, LEAST_REPORT_LEASE_MS), DEFAULT_TUPLE_LIMITS.leaseMs - 1);
    this.#outbox.reply(
      to,
      nowMs + leaseMs,
      body,
      failure,
      toBinary(MemberReportSchema, create(MemberReportSchema, report)),
    );
  }
}
