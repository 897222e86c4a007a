import { fromBinary } from '@bufbuild/protobuf';
import type { Timer } from '../../../shared/base/clock.js';
import { MIB } from '../../../shared/base/limits.js';
import { ConsumedEvents } from '../../../shared/protocol/consumed-events.js';
import {
  Kind,
  Outcome,
  type MemberReport,
  MemberReportSchema,
  type RecallAnswer,
  Withdrawal,
} from '../../../shared/protocol/gen/pdu_pb.js';
import { JobRecordSchema } from '../../../shared/protocol/gen/records_pb.js';
import { type Arrival, type ControlPdu, Hop, type Sink, UNHANDLED } from '../../../shared/protocol/hop.js';
import { type Assigned, Delivery, Intake, MARK_GRACE_MS } from '../../../shared/protocol/intake.js';
import type { StoredRecord } from '../../../shared/protocol/record-journal.js';
import { LAST_WORD_SEQ } from '../../../shared/protocol/services.js';
import { NO_BYTES } from '../../../shared/protocol/tuple.js';
import type { Needs } from '../../store/journal.js';
import type { Entry } from '../../queues/lane.js';
import { RECEIVERS_CAUSES, setAside, type Verdict } from '../../queues/set-aside.js';
import { LocalPipe } from '../local-pipe.js';
import { isUnsent } from './engagement.js';
import {
  Engagements,
  type EngagementsContext,
  type EngagementsOwner,
  type EngagementsParts,
  UNSTARTABLE_AFTER_MS,
} from './engagements.js';
import { isBefore, Job, type Place, placeInRecord, placeOf, termsOf } from './job.js';
import { Pool, type Seat } from './pool.js';
import { Replies } from './replies.js';
import { CALLS, type Member } from './roster.js';

export type DispatcherContext = EngagementsContext & Needs<'domain' | 'observer' | 'deadLetters'>;

export const DISPATCHER_TABLES = {
  jobs: 'service-jobs',
  streams: 'service-streams',
  events: 'service-events',
} as const;
export type DispatcherRecords = Record<keyof typeof DISPATCHER_TABLES, StoredRecord[]>;

const REVIEW_MS = 250;
/** What may wait here in memory. The rest waits in the mailbox's store. */
const ROOM = { tuples: 20_000, bytes: 32 * MIB } as const;

export interface DispatcherParts extends EngagementsParts {
  recalled(answer: Omit<RecallAnswer, '$typeName' | 'request'>): void;
  mayGoTo(delivery: Delivery, domain: string): boolean;
}

/**
 * One service's receiver in one domain. It admits each call once, like a device, but has members run them. A call stays
 * in the mailbox until a member has reported on it, and its assignment is on disk before it is sent. So whatever
 * fails, it is known who may have started it.
 */
export class Dispatcher implements EngagementsOwner {
  /** Where its mailbox sends its tuples. */
  readonly sink: Sink<Entry>;
  readonly #context: DispatcherContext;
  readonly #parts: DispatcherParts;
  readonly #hop: Hop<Job>;
  readonly #intake: Intake;
  readonly #events: ConsumedEvents;
  readonly #replies: Replies;
  readonly #jobs = new Map<string, Job>();
  /** By the ids of their reports. */
  readonly #answering = new Map<string, Job>();
  readonly #pools = new Map<string, Pool<Job>>();
  readonly #engagements: Engagements;
  readonly #startedAtMs: number;
  /** Nothing is assigned before this. */
  #pausedUntilMs = -Infinity;
  /** The lanes that have yet to send again what they held at a restart. */
  #lanesBehind = 0;
  #reviewTimer: Timer | undefined;
  #serial = 0;
  #isClosed = false;

  constructor(
    context: DispatcherContext,
    parts: DispatcherParts,
    readonly service: string,
    readonly address: string,
    records: DispatcherRecords = { jobs: [], streams: [], events: [] },
  ) {
    const { clock, journal } = context;
    const [toDispatcher, pipe] = LocalPipe.pair(clock);
    this.#context = context;
    this.#parts = parts;
    this.#startedAtMs = clock.now();
    this.#engagements = new Engagements(context, parts, this);
    this.#replies = new Replies(context, parts.tuples, address);
    this.sink = LocalPipe.sinkOf(toDispatcher, clock, () => parts.tuples.mailbox(address));
    this.#hop = new Hop(pipe, clock, {
      arrived: (arrival) => this.#arrived(arrival),
      receipt: () => {},
      control: (pdu) => this.#heard(pdu),
      closed: () => {},
    });
    const own = {
      time: journal.time,
      afterCommit: journal.afterCommit.bind(journal),
      record: (table: string, key: string, encode: () => Uint8Array | undefined) =>
        journal.record(table, `${address} ${key}`, encode),
    };
    this.#intake = new Intake({
      clock,
      room: ROOM,
      admit: (delivery) => this.#admit(delivery, CALLS),
      wanted: (lane) => this.#hop.reopen(lane),
      durable: { journal: own, table: DISPATCHER_TABLES.streams },
    });
    this.#intake.restore(records.streams);
    this.#events = new ConsumedEvents(clock, own, DISPATCHER_TABLES.events, records.events);
    for (const record of records.jobs) this.#restore(record);
  }

  /** Without a member, calls are best left in the store. */
  get wantsCalls(): boolean {
    const { roster } = this.#parts;
    return this.#jobs.size > 0 || [...roster.membersOf(this.service)].some((member) => roster.domainOf(member));
  }

  get isIdle(): boolean {
    return this.#jobs.size + this.#intake.order.streamCount + this.#events.size === 0;
  }

  /** How many calls that it has assigned the member has yet to report on. */
  loadOf(member: Member): number {
    return this.#pools.get(member.pool)?.loadOf(member) ?? 0;
  }

  /** The device of the member that has the call. */
  memberWith(id: string): string | undefined {
    return this.#jobs.get(id)?.assignment?.engagement.member.device;
  }

  isUnstarted(streamKey: string, seq: number): boolean {
    const job = this.#jobs.get(streamKey + seq);
    if (job === undefined) return !this.#intake.order.isPast(streamKey, seq);
    return !job.mayHaveRun && (job.assignment === undefined || isUnsent(job.assignment));
  }

  /** After a restart, once the mailboxes are restored. Calls are put back in order before any is assigned. */
  resume(): void {
    const { clock } = this.#context;
    const caughtUp = (): void => {
      if (--this.#lanesBehind === 0) this.review();
    };
    for (const lane of this.#parts.tuples.find(this.address)?.lanes.values() ?? []) {
      this.#lanesBehind++;
      lane.whenDrained(() => clock.soon(caughtUp), { orBlocked: true, orMoved: true });
    }
    this.review();
  }

  review(): void {
    if (this.#isClosed) return;
    this.#engagements.review();
    this.#advance();
  }

  returned(job: Job): void {
    job.assignment = undefined;
    job.state = 'absent';
    this.#record(job);
    if (job.delivery !== undefined) this.#wait(job, job.delivery);
  }

  lost(job: Job, wasAlone: boolean): void {
    const { delivery } = job;
    job.mayHaveRun = true;
    if (++job.deaths < job.maxAttempts || !wasAlone || delivery === undefined) return this.returned(job);
    const message = `The call is set aside: members of service:${this.service} have died in it ${job.deaths} times. Mend its handler, or raise maxAttempts.`;
    const failure = { code: 'aborted', message, exception: '', mayHaveRun: true, unhandled: true };
    job.state = 'answering';
    this.#setAside(delivery, { ...failure, cause: 'max_attempts', deaths: job.deaths });
    if (delivery.tuple.route.kind === Kind.ONEWAY) delivery.passedBecause = UNHANDLED;
    this.#answer(job, delivery, { body: NO_BYTES, failure });
  }

  /** Forgets the records of calls that never came back. */
  tidy(): void {
    const nowMs = this.#context.clock.now();
    for (const job of this.#jobs.values()) {
      if (job.delivery === undefined && job.state !== 'assigned' && job.expiresAtMs + MARK_GRACE_MS <= nowMs)
        this.#drop(job);
    }
    if (this.#jobs.size === 0 && this.#engagements.isEmpty) this.#pools.clear();
  }

  close(): void {
    this.#isClosed = true;
    this.#engagements.close();
    this.#hop.close();
    this.#intake.close();
    this.#events.close();
    this.#replies.close();
    this.#reviewTimer?.cancel();
  }

  #restore({ key, value }: StoredRecord): void {
    const { journal } = this.#context;
    const record = fromBinary(JobRecordSchema, value);
    const job = this.#newJob(key, placeInRecord(record), journal.time.fromStoreTimeAtLatest(record.expiresAt));
    const { mayHaveRun, deaths, maxAttempts, assignment } = record;
    Object.assign(job, { mayHaveRun, deaths, maxAttempts, isRecorded: true });
    if (assignment !== undefined) this.#engagements.restore(job, this.#poolOf(job.pool), assignment);
  }

  #arrived(arrival: Arrival): void {
    const [{ tuple }, { domain }] = [arrival, this.#context];
    if (tuple.route.kind === Kind.REPLY) return this.#reported(arrival);
    if (tuple.route.isOrdered && tuple.withdrawal === Withdrawal.IN_PLACE) return this.#withdrawn(arrival);
    if (!tuple.route.isEvent) return this.#intake.offer(arrival);
    if (this.#intake.absorb(arrival)) return;
    if (this.#events.has(tuple)) return arrival.answer(Outcome.CONSUMED);
    const delivery = this.#intake.accept(arrival);
    const { roster } = this.#parts;
    const isElsewhere = (member: Member): boolean => (roster.domainOf(member) ?? domain) !== domain;
    // While it could not get here, later ones may have gone to the members of another domain.
    const mayBeOvertaken = delivery.note.heldUp && [...roster.membersOf(this.service)].some(isElsewhere);
    delivery.late = mayBeOvertaken || (this.#events.isOvertaken(tuple) && !this.#jobs.has(tuple.id));
    this.#admit(delivery, delivery.note.subscriptions[0] ?? CALLS);
  }

  /** Tells the sender whether its call is sure never to start, as a device would. */
  #withdrawn(arrival: Arrival): void {
    const { tuple } = arrival;
    const { from: sender, stream, streamKey } = tuple.route;
    const isNew = this.isUnstarted(streamKey, tuple.seq) && !this.#isUnrecorded(new Delivery(arrival));
    this.#intake.offer(arrival);
    const unstarted =
      isNew && (this.#intake.held(tuple) !== undefined || this.#intake.order.isPast(streamKey, tuple.seq));
    this.#parts.recalled({ sender, mailbox: this.address, stream, seq: tuple.seq, unstarted, isFinal: true });
  }

  #heard(pdu: ControlPdu): void {
    if (pdu.case === 'dropped') this.#hop.control({ case: 'dropped', value: { ...pdu.value, heard: true } });
    // Another mediator may know of calls that were consumed before this one lost its disk.
    if (pdu.case !== 'marks') return;
    for (const { stream, runs, unhandled, expiresAt } of pdu.value.marks)
      this.#intake.order.inherit(stream, Math.max(runs.at(-1) ?? 0, unhandled), expiresAt);
  }

  #admit(delivery: Delivery, pool: string): void {
    const { tuple, expiresAtMs } = delivery;
    const job = this.#jobs.get(tuple.id) ?? this.#newJob(tuple.id, placeOf(tuple, pool), expiresAtMs);
    job.delivery = delivery;
    if (this.#isUnrecorded(delivery)) {
      job.mayHaveRun = true;
      // A member may have been given it just before the record of that was lost.
      this.#pausedUntilMs = this.#startedAtMs + UNSTARTABLE_AFTER_MS;
    }
    if (job.state === 'absent') this.#wait(job, delivery);
    else if (job.report !== undefined) this.#conclude(job, delivery, job.report);
    else this.#follow(job, delivery);
    this.#advance();
  }

  /** Whether it may have been here before this mediator's store was lost, or put back from a backup. */
  #isUnrecorded({ tuple, expiresAtMs, note }: Delivery): boolean {
    const { route, event, leaseMs } = tuple;
    const isNewHere = route.isEvent && !event.resent && event.origin?.domain === this.#context.domain;
    const firstSentAtMs = expiresAtMs - leaseMs + termsOf(tuple).boundAfterMs;
    return note.restored || (!isNewHere && event.retainedId === '' && firstSentAtMs < this.#context.journal.madeAtMs);
  }

  #newJob(id: string, { pool, key, level, affinity }: Place, expiresAtMs: number): Job {
    const job = new Job(id, pool, this.#poolOf(pool).lineFor(key, level, affinity), ++this.#serial, expiresAtMs);
    this.#jobs.set(id, job);
    return job;
  }

  #poolOf(name: string): Pool<Job> {
    const known = this.#pools.get(name);
    if (known !== undefined) return known;
    const pool: Pool<Job> = new Pool<Job>({
      domain: this.#context.domain,
      nearest: () => this.#parts.roster.nearest(this.service, name),
      mayGoTo: ({ delivery }, domain) => delivery !== undefined && this.#parts.mayGoTo(delivery, domain),
      assign: (job, seat, member) => this.#assign(job, pool, seat, member),
    });
    this.#pools.set(name, pool);
    return pool;
  }

  /** Puts a job that no member has in its line, unless it is over. */
  #wait(job: Job, delivery: Delivery): void {
    if (delivery.isVoid) return this.#settle(job, delivery);
    if (delivery.expiresAtMs <= this.#context.clock.now()) {
      this.#drop(job);
      return this.#intake.expire(delivery);
    }
    const pool = this.#poolOf(job.pool);
    job.state = 'waiting';
    pool.enqueue(job, isBefore);
    this.#intake.shelve(delivery, () => {
      if (job.state !== 'waiting') return;
      pool.dequeue(job);
      this.#drop(job);
    });
  }

  #advance(): void {
    const nowMs = this.#context.clock.now();
    if (this.#lanesBehind === 0 && this.#pausedUntilMs <= nowMs)
      for (const pool of this.#pools.values()) pool.advance(nowMs);
    const hasWork = ([name, pool]: [string, Pool<Job>]): boolean =>
      pool.waitingCount > 0 && this.#parts.roster.nearest(this.service, name).members.length > 0;
    if (this.#reviewTimer !== undefined || !([...this.#pools].some(hasWork) || this.#engagements.hasAssignments))
      return;
    this.#reviewTimer = this.#context.clock.after(REVIEW_MS, () => {
      this.#reviewTimer = undefined;
      this.review();
    });
  }

  #assign(job: Job, pool: Pool<Job>, seat: Seat<Job>, member: Member): void {
    if (job.delivery === undefined) return;
    this.#record(job);
    this.#engagements.assign(job, pool, seat, member);
    this.#intake.unshelve(job.delivery);
    this.#follow(job, job.delivery);
  }

  /** The job is with a member, who is to hear if its caller cancels. */
  #follow(job: Job, delivery: Delivery): void {
    this.#intake.linger(delivery);
    delivery.onWithdrawn = () => {
      const { assignment } = job;
      if (assignment !== undefined && !isUnsent(assignment)) assignment.engagement.withdraw(assignment);
    };
    if (delivery.withdrawn) delivery.onWithdrawn();
  }

  #reported(arrival: Arrival): void {
    const { route, seq, body, metadata } = arrival.tuple;
    const engaged = this.#engagements.answeredBy(route);
    const assignment = engaged?.engagement.assignments.get(seq);
    if (route.isProgress) {
      if (assignment?.call.delivery !== undefined) this.#replies.progress(assignment.call.delivery, body);
      return arrival.answer(Outcome.CONSUMED);
    }
    const { outcome, unstarted } = readReport(metadata);
    if (engaged !== undefined && seq >= LAST_WORD_SEQ) this.#engagements.ended(engaged, unstarted);
    else if (engaged !== undefined && assignment !== undefined && !isUnsent(assignment)) {
      if (outcome === Outcome.EXPIRED) this.#engagements.abandoned(engaged, assignment);
      else if (outcome === Outcome.DEFERRED) this.#engagements.givenBack(engaged, assignment);
      else {
        this.#engagements.finished(engaged, assignment);
        return this.#ran(assignment.call, arrival);
      }
    }
    // A further copy of a report takes the place of the first, whose receipt would now be ignored.
    const job = this.#answering.get(arrival.tuple.id);
    if (job === undefined) this.#consumeWhenRecorded(arrival);
    else job.report = arrival;
    this.#advance();
  }

  #ran(job: Job, report: Arrival): void {
    [job.state, job.report] = ['answering', report];
    this.#answering.set(report.tuple.id, job);
    // Its row may have expired while the mediator was down, and then it never comes back.
    if (job.delivery === undefined) this.#context.deadLetters.consumed(job.streamKey, job.seq);
    else this.#conclude(job, job.delivery, report);
    this.#advance();
  }

  #conclude(job: Job, delivery: Delivery, { tuple: { metadata, body, failure } }: Arrival): void {
    const { code, message, answered, letter } = readReport(metadata);
    const cause = RECEIVERS_CAUSES.find((known) => known === letter?.cause);
    if (letter !== undefined && cause !== undefined) this.#setAside(delivery, { ...letter, cause });
    delivery.isUsed = true;
    if (code === UNHANDLED.code) delivery.passedBecause = { code, message };
    this.#answer(job, delivery, answered ? { body, failure } : undefined);
  }

  #setAside({ tuple, expiresAtMs }: Delivery, verdict: Verdict): void {
    setAside(this.#context, { mailbox: this.address, tuple, expiresAtMs }, verdict);
  }

  /** A member keeps its report until the call is settled on disk, and that waits for the reply to be safe. */
  #answer(job: Job, delivery: Delivery, reply: Assigned['reply']): void {
    const settle = (): void => {
      if (!this.#isClosed) this.#settle(job, delivery);
    };
    delivery.onWithdrawn = undefined;
    if (reply === undefined || delivery.withdrawn || delivery.tuple.route.kind === Kind.EVENT) settle();
    else this.#replies.send(delivery, reply.body, reply.failure, settle);
  }

  #settle(job: Job, delivery: Delivery): void {
    this.#drop(job);
    // A caller that has its reply waits for nothing more, and a commit now would hold up its next call.
    this.#intake.consume(delivery, { urgent: delivery.tuple.route.kind !== Kind.REQUEST });
  }

  #consumeWhenRecorded(report: Arrival): void {
    this.#context.journal.afterCommit(() => report.answer(Outcome.CONSUMED), { urgent: false });
  }

  #drop(job: Job): void {
    const { delivery, report } = job;
    if (delivery?.tuple.route.isEvent === true) this.#events.add(delivery.tuple, delivery.expiresAtMs);
    job.state = 'gone';
    this.#jobs.delete(job.id);
    this.#poolOf(job.pool).release(job);
    if (job.isRecorded) this.#record(job);
    if (report === undefined) return;
    this.#answering.delete(report.tuple.id);
    this.#consumeWhenRecorded(report);
  }

  #record(job: Job): void {
    const { journal } = this.#context;
    job.isRecorded = true;
    journal.record(DISPATCHER_TABLES.jobs, `${this.address} ${job.id}`, () => job.encode(journal.time));
  }
}

/** One that does not parse says that the call ran, which can repeat nothing. */
function readReport(bytes: Uint8Array): MemberReport {
  try {
    return fromBinary(MemberReportSchema, bytes);
  } catch {
    return { ...fromBinary(MemberReportSchema, NO_BYTES), unstarted: Infinity };
  }
}
