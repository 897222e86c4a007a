import { fromBinary } from '@bufbuild/protobuf';
import type { Timer } from '../../../shared/base/clock.js';
import { MIB } from '../../../shared/base/limits.js';
import { URGENT } from '../../../shared/base/pipe.js';
import { type Random, randomName } from '../../../shared/base/random.js';
import { ConsumedEvents } from '../../../shared/protocol/consumed-events.js';
import { Kind, Outcome, type MemberReport, MemberReportSchema } from '../../../shared/protocol/gen/pdu_pb.js';
import { JobRecordSchema } from '../../../shared/protocol/gen/records_pb.js';
import { type Arrival, type ControlPdu, Hop, type Remark, type Sink, UNHANDLED } from '../../../shared/protocol/hop.js';
import { type Delivery, Intake, MARK_GRACE_MS } from '../../../shared/protocol/intake.js';
import type { StoredRecord } from '../../../shared/protocol/record-journal.js';
import { LAST_WORD_SEQ } from '../../../shared/protocol/services.js';
import { type Failure, NO_BYTES } from '../../../shared/protocol/tuple.js';
import type { Needs } from '../../store/journal.js';
import type { Entry } from '../../queues/lane.js';
import { RECEIVERS_CAUSES, setAside, type Verdict } from '../../queues/set-aside.js';
import type { TupleManager } from '../../queues/tuple-manager.js';
import type { Liveness } from '../../routing/device-manager.js';
import { LocalPipe } from '../local-pipe.js';
import { type Assignment, Engagement, type EngagementState, isUnsent, startByOf } from './engagement.js';
import { isBefore, Job, type Place, placeInRecord, placeOf, termsOf } from './job.js';
import { Pool, type Seat } from './pool.js';
import { Replies } from './replies.js';
import { CALLS, type Member, type Roster } from './roster.js';

export type DispatcherContext = Needs<
  'domain' | 'clock' | 'log' | 'limits' | 'journal' | 'observer' | 'deadLetters'
> & {
  readonly random: Random;
};

export const DISPATCHER_TABLES = {
  jobs: 'service-jobs',
  streams: 'service-streams',
  events: 'service-events',
} as const;
export type DispatcherRecords = Record<keyof typeof DISPATCHER_TABLES, StoredRecord[]>;

/** A member starts a call within this or gives it back. It doubles each time, for a call that is slow to travel. */
const START_WITHIN_MS = { first: 5_000, longest: 600_000 } as const;
/** Covers the drift of two clocks, and the report of a process that has just ended. */
const MARGIN_MS = 1_000;
const REST_MS = { first: 250, longest: 5_000 } as const;
/** A member that takes longer for a call is given none ahead, and loses those that have waited this long. */
const QUICK_MS = 100;
const ASK_AGAIN_MS = 10_000;
const REVIEW_MS = 250;
/** What may wait here in memory. The rest waits in the mailbox's store. */
const ROOM = { tuples: 20_000, bytes: 32 * MIB } as const;

export interface DispatcherParts {
  readonly roster: Roster;
  readonly tuples: TupleManager;
  /** When the store was made. What became of older calls is not on record. */
  readonly storeMadeAtMs: number;
  livenessOf(device: string, process: string): Liveness;
  mayGoTo(delivery: Delivery, domain: string): boolean;
}

interface Engaged {
  readonly engagement: Engagement<Job>;
  readonly seat: Seat<Job>;
  readonly pool: Pool<Job>;
}

/**
 * One service's receiver in one domain. It admits each call once, like a device, but has members run them. A call stays
 * in the mailbox until a member has reported on it, and its assignment is on disk before it is sent. So whatever
 * fails, it is known who may have started it.
 */
export class Dispatcher {
  /** Where its mailbox sends its tuples. */
  readonly sink: Sink<Entry>;
  readonly #context: DispatcherContext;
  readonly #parts: DispatcherParts;
  readonly #hop: Hop<Job>;
  readonly #intake: Intake;
  readonly #events: ConsumedEvents;
  readonly #replies: Replies;
  readonly #jobs = new Map<string, Job>();
  /** By the stream and seq of their assignments. */
  readonly #answering = new Map<string, Job>();
  readonly #pools = new Map<string, Pool<Job>>();
  /** By stream. */
  readonly #engaged = new Map<string, Engaged>();
  /** By level. */
  readonly #open = new WeakMap<Seat<Job>, Engaged[]>();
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

  /** Looks at what time and the members' comings and goings have changed. */
  review(): void {
    if (this.#isClosed) return;
    const nowMs = this.#context.clock.now();
    for (const engaged of [...this.#engaged.values()]) this.#reviewEngagement(engaged, nowMs);
    this.#advance();
  }

  /** Forgets the records of calls that never came back. */
  tidy(): void {
    const nowMs = this.#context.clock.now();
    for (const job of this.#jobs.values())
      if (job.state === 'absent' && job.expiresAtMs + MARK_GRACE_MS <= nowMs) this.#drop(job);
    if (this.#jobs.size === 0 && this.#engaged.size === 0) this.#pools.clear();
  }

  close(): void {
    this.#isClosed = true;
    this.#hop.close();
    this.#intake.close();
    this.#events.close();
    this.#replies.close();
    this.#reviewTimer?.cancel();
  }

  #restore({ key, value }: StoredRecord): void {
    const { clock, journal } = this.#context;
    const record = fromBinary(JobRecordSchema, value);
    const job = this.#newJob(key, placeInRecord(record), journal.time.fromStoreTimeAtLatest(record.expiresAt));
    const { mayHaveRun, deaths, maxAttempts, assignment } = record;
    Object.assign(job, { mayHaveRun, deaths, maxAttempts, isRecorded: true });
    if (assignment === undefined) return;
    const { device, process, member: id, stream, seq, startWithinMs } = assignment;
    const pool = this.#poolOf(job.pool);
    const engaged = this.#engaged.get(stream) ?? this.#engage(pool, pool.seatOf({ device, process, id }), job, stream);
    const { engagement, seat } = engaged;
    job.state = 'assigned';
    job.assignment = { call: job, engagement, seq, startWithinMs, state: 'sent', sinceMs: clock.now() };
    engagement.assignments.set(seq, job.assignment);
    pool.occupy(seat, job, clock.now());
    this.#become(engaged, 'ending');
  }

  #arrived(arrival: Arrival): void {
    const { tuple } = arrival;
    if (tuple.route.kind === Kind.REPLY) return this.#reported(arrival);
    if (!tuple.route.isEvent) return this.#intake.offer(arrival);
    if (this.#intake.absorb(arrival)) return;
    if (this.#events.has(tuple)) return arrival.answer(Outcome.CONSUMED);
    const delivery = this.#intake.accept(arrival);
    delivery.late = this.#events.isOvertaken(tuple) && !this.#jobs.has(tuple.id);
    this.#admit(delivery, delivery.note.subscriptions[0] ?? CALLS);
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
      this.#pausedUntilMs = this.#startedAtMs + START_WITHIN_MS.first + MARGIN_MS;
    }
    if (job.state === 'absent') this.#wait(job, delivery);
    else if (job.report !== undefined) this.#reported(job.report);
    else this.#follow(job, delivery);
    this.#advance();
  }

  /** Whether it may have been here before this mediator's store was lost, or put back from a backup. */
  #isUnrecorded({ tuple, expiresAtMs, note }: Delivery): boolean {
    const { route, event, leaseMs } = tuple;
    const isNewHere = route.isEvent && !event.resent && event.origin?.domain === this.#context.domain;
    const firstSentAtMs = expiresAtMs - leaseMs + termsOf(tuple).boundAfterMs;
    return note.restored || (!isNewHere && event.retainedId === '' && firstSentAtMs < this.#parts.storeMadeAtMs);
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
    const isAnyOut = (): boolean =>
      [...this.#engaged.values()].some(({ engagement }) => engagement.assignments.size > 0);
    if (this.#reviewTimer !== undefined || !([...this.#pools].some(hasWork) || isAnyOut())) return;
    this.#reviewTimer = this.#context.clock.after(REVIEW_MS, () => {
      this.#reviewTimer = undefined;
      this.review();
    });
  }

  #assign(job: Job, pool: Pool<Job>, seat: Seat<Job>, member: Member): void {
    const { clock, journal, random } = this.#context;
    const { delivery } = job;
    if (delivery === undefined) return;
    const known = this.#open.get(seat)?.[job.line.level];
    const isUsable =
      known?.engagement.state === 'open' &&
      (known.engagement.assignments.size > 0 || known.engagement.rememberedUntilMs > clock.now());
    const engaged = isUsable ? known : this.#engage(pool, seat, job, randomName(random));
    const { engagement } = engaged;
    const startWithinMs = Math.min(START_WITHIN_MS.first * 2 ** job.returns, START_WITHIN_MS.longest);
    const [seq, sinceMs] = [++engagement.lastSeq, clock.now()];
    const assignment: Assignment<Job> = { call: job, engagement, seq, startWithinMs, state: 'recording', sinceMs };
    engagement.assignments.set(seq, assignment);
    seat.unsentCount += Number(engagement.level !== URGENT);
    job.assign(assignment, member);
    this.#intake.unshelve(delivery);
    this.#follow(job, delivery);
    this.#record(job);
    journal.afterCommit(() => {
      if (job.assignment !== assignment || this.#isClosed) return;
      assignment.state = 'ready';
      this.#sendReady(seat);
    });
  }

  /** Fills the member's free places. */
  #sendReady(seat: Seat<Job>): void {
    const { clock } = this.#context;
    for (const engaged of this.#open.get(seat)?.filter(Boolean) ?? []) {
      const { engagement } = engaged;
      const isUrgent = engagement.level === URGENT;
      while (isUrgent || seat.calls.size - seat.urgentCount - seat.unsentCount < seat.concurrency) {
        const assignment = engagement.assignments.get(engagement.lastSentSeq + 1);
        const offer = assignment?.state === 'ready' ? assignment.call.offer : undefined;
        if (assignment === undefined || offer === undefined) break;
        if (assignment.call.delivery?.isVoid === true || offer.expiresAtMs <= clock.now()) {
          this.#takeBackUnsent(engaged);
          return this.#advance();
        }
        seat.unsentCount -= Number(!isUrgent);
        engagement.send(assignment, offer, () => clock.soon(() => this.#end(engaged)));
      }
    }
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

  #engage(pool: Pool<Job>, seat: Seat<Job>, { line: { level } }: Job, stream: string): Engaged {
    const engagement = new Engagement<Job>(this.#context, this.#parts.tuples, this.address, seat.member, stream, level);
    const [engaged, open] = [{ engagement, seat, pool }, this.#open.get(seat) ?? []];
    const former = open[level];
    open[level] = engaged;
    this.#open.set(seat, open);
    this.#engaged.set(stream, engaged);
    if (former?.engagement.state === 'open') this.#become(former, 'ending');
    return engaged;
  }

  #become({ engagement, seat }: Engaged, wanted: EngagementState): void {
    const state = wanted === 'ending' && engagement.assignments.size === 0 ? 'ended' : wanted;
    seat.doubts += Number(state === 'ending') - Number(engagement.state === 'ending');
    engagement.state = state;
    if (state !== 'ended') return;
    engagement.recall();
    if (engagement.assignments.size === 0) this.#engaged.delete(engagement.stream);
  }

  /** It takes no more. What was never sent comes back at once, and its member is asked about the rest. */
  #end(engaged: Engaged): void {
    const { engagement } = engaged;
    if (engagement.state !== 'open' || this.#isClosed) return;
    this.#takeBackUnsent(engaged);
    this.#become(engaged, 'ending');
    this.review();
  }

  #reviewEngagement(engaged: Engaged, nowMs: number): void {
    const { engagement } = engaged;
    const { member, assignments } = engagement;
    const next = assignments.get(engagement.lastSentSeq + 1);
    if (next?.state === 'ready' && nowMs - next.sinceMs > QUICK_MS) {
      engaged.seat.isQuick = false;
      this.#takeBackUnsent(engaged);
    }
    const all = [...assignments.values()];
    const isOverdue = all.some((assignment) => assignment.state === 'sent' && startByOf(assignment) <= nowMs);
    if (engagement.state === 'open' && (isOverdue || !this.#parts.roster.has(member))) return this.#end(engaged);
    const [oldest] = all;
    if (oldest === undefined) return;
    const liveness = this.#parts.livenessOf(member.device, member.process);
    if (liveness === 'online' && engagement.state === 'ending' && nowMs - engagement.askedAtMs >= ASK_AGAIN_MS)
      engagement.ask();
    // A member that is only away is waited for as long as nobody else could do its work.
    const isReplaceable =
      liveness === 'ended' ||
      (liveness === 'away' &&
        (this.#parts.roster.nearest(this.service, oldest.call.pool).members.length > 0 ||
          all.every(({ call }) => call.expiresAtMs <= nowMs)));
    if (!isReplaceable) return void (engagement.replaceableSinceMs = undefined);
    const graceMs = liveness === 'ended' ? MARGIN_MS : this.#context.limits.memberWaitMs;
    const hasWaited = nowMs - (engagement.replaceableSinceMs ??= nowMs) >= graceMs;
    if (hasWaited && all.every((assignment) => startByOf(assignment) + MARGIN_MS <= nowMs)) this.#giveUp(engaged);
  }

  /** Its member is lost, and can no longer start any of them. */
  #giveUp(engaged: Engaged): void {
    const { engagement, seat } = engaged;
    const { device } = engagement.member;
    this.#takeBackUnsent(engaged);
    const calls = engagement.assignments.size;
    this.#context.log.warn({ service: this.service, device, calls }, 'A member is lost. Its calls go to another.');
    const wasAlone = seat.calls.size === 1;
    for (const assignment of [...engagement.assignments.values()].reverse()) this.#lose(engaged, assignment, wasAlone);
    this.#become(engaged, 'ended');
  }

  #lose(engaged: Engaged, assignment: Assignment<Job>, wasAlone: boolean): void {
    const job = assignment.call;
    const { delivery } = job;
    job.mayHaveRun = true;
    if (++job.deaths < job.maxAttempts || !wasAlone || delivery === undefined) return this.#return(engaged, assignment);
    this.#unassign(engaged, assignment);
    const message = `Members of service:${this.service} died in it ${job.deaths} times, so it was set aside.`;
    const failure = { code: 'aborted', message, exception: '', mayHaveRun: true, unhandled: true };
    this.#setAside(delivery, { ...failure, cause: 'max_attempts', deaths: job.deaths });
    this.#finish(job, delivery, delivery.tuple.route.kind === Kind.ONEWAY ? UNHANDLED : undefined, {
      body: NO_BYTES,
      failure,
    });
  }

  #setAside({ tuple, expiresAtMs }: Delivery, verdict: Verdict): void {
    setAside(this.#context, { mailbox: this.address, tuple, expiresAtMs }, verdict);
  }

  /** They are the last of their engagement, so their numbers can be used again. */
  #takeBackUnsent(engaged: Engaged): void {
    this.#takeBack(engaged, isUnsent);
    engaged.engagement.lastSeq = engaged.engagement.lastSentSeq;
  }

  #takeBack(engaged: Engaged, isUnstarted: (assignment: Assignment<Job>) => boolean): number {
    const unstarted = [...engaged.engagement.assignments.values()].filter(isUnstarted).reverse();
    for (const assignment of unstarted) {
      assignment.call.returns += Number(!isUnsent(assignment) && startByOf(assignment) <= this.#context.clock.now());
      this.#return(engaged, assignment);
    }
    return unstarted.length;
  }

  #return(engaged: Engaged, assignment: Assignment<Job>): void {
    const job = assignment.call;
    this.#unassign(engaged, assignment);
    job.assignment = undefined;
    job.state = 'absent';
    this.#record(job);
    if (job.delivery !== undefined) this.#wait(job, job.delivery);
  }

  #unassign(engaged: Engaged, assignment: Assignment<Job>): void {
    const { engagement, seat, pool } = engaged;
    if (assignment.state === 'sent') engagement.recall(assignment);
    seat.unsentCount -= Number(isUnsent(assignment) && engagement.level !== URGENT);
    engagement.assignments.delete(assignment.seq);
    pool.vacate(seat, assignment.call);
    if (engagement.state !== 'open') this.#become(engaged, engagement.state);
  }

  #reported(arrival: Arrival): void {
    const { route, seq, body, failure, metadata } = arrival.tuple;
    const engaged = this.#engaged.get(route.answeredStream);
    const assignment = engaged?.engagement.assignments.get(seq);
    const job = assignment?.call;
    if (engaged?.engagement.member.device !== route.from) return this.#consumeWhenRecorded(arrival);
    if (route.isProgress) {
      if (job?.delivery !== undefined) this.#replies.progress(job.delivery, body);
      return arrival.answer(Outcome.CONSUMED);
    }
    const report = readReport(metadata);
    if (seq >= LAST_WORD_SEQ) this.#ended(engaged, report.unstarted);
    else if (assignment === undefined || job === undefined || isUnsent(assignment))
      return this.#consumeWhenRecorded(arrival);
    else if (report.outcome === Outcome.EXPIRED) this.#lose(engaged, assignment, engaged.seat.calls.size === 1);
    else if (job.delivery === undefined) return void (job.report = arrival);
    else {
      const remark = report.code === '' ? undefined : { code: report.code, message: report.message };
      engaged.seat.rest.count = 0;
      engaged.seat.isQuick = this.#context.clock.now() - assignment.sinceMs < QUICK_MS;
      job.report = arrival;
      job.delivery.isUsed = true;
      const cause = RECEIVERS_CAUSES.find((known) => known === report.letter?.cause);
      if (report.letter !== undefined && cause !== undefined) this.#setAside(job.delivery, { ...report.letter, cause });
      this.#unassign(engaged, assignment);
      this.#finish(job, job.delivery, remark, report.answered ? { body, failure } : undefined);
      this.#sendReady(engaged.seat);
      return this.#advance();
    }
    this.#consumeWhenRecorded(arrival);
    this.#sendReady(engaged.seat);
    this.#advance();
  }

  /** Its member has started none from `unstarted` on. */
  #ended(engaged: Engaged, unstarted: number): void {
    const { rest } = engaged.seat;
    if (this.#takeBack(engaged, ({ seq }) => seq >= unstarted) > 0)
      rest.untilMs = this.#context.clock.now() + Math.min(REST_MS.first * 2 ** rest.count++, REST_MS.longest);
    this.#become(engaged, 'ended');
  }

  /** A member keeps its report until the call is settled on disk, and that waits for the reply to be safe. */
  #finish(
    job: Job,
    delivery: Delivery,
    remark: Remark | undefined,
    reply: { readonly body: Uint8Array; readonly failure: Failure | undefined } | undefined,
  ): void {
    job.state = 'answering';
    delivery.onWithdrawn = undefined;
    delivery.passedBecause = remark;
    if (job.assignment !== undefined) this.#answering.set(reportKeyOf(job.assignment), job);
    const settle = (): void => {
      if (!this.#isClosed) this.#settle(job, delivery);
    };
    if (reply === undefined || delivery.withdrawn || delivery.tuple.route.kind === Kind.EVENT) settle();
    else this.#replies.send(delivery, reply.body, reply.failure, settle);
  }

  #settle(job: Job, delivery: Delivery): void {
    const { report, assignment } = job;
    if (assignment !== undefined) this.#answering.delete(reportKeyOf(assignment));
    this.#drop(job);
    // A caller that has its reply waits for nothing more, and a commit now would hold up its next call.
    this.#intake.consume(delivery, { urgent: delivery.tuple.route.kind !== Kind.REQUEST });
    if (report !== undefined) this.#consumeWhenRecorded(report);
  }

  /** A further copy of a report takes the place of the first, whose receipt would now be ignored. */
  #consumeWhenRecorded(report: Arrival): void {
    const { route, seq } = report.tuple;
    const job = route.isProgress ? undefined : this.#answering.get(`${route.answeredStream} ${seq}`);
    if (job?.assignment?.engagement.member.device === route.from) job.report = report;
    else this.#context.journal.afterCommit(() => report.answer(Outcome.CONSUMED), { urgent: false });
  }

  #drop(job: Job): void {
    const { delivery } = job;
    if (delivery?.tuple.route.isEvent === true) this.#events.add(delivery.tuple, delivery.expiresAtMs);
    job.state = 'gone';
    this.#jobs.delete(job.id);
    this.#poolOf(job.pool).release(job);
    if (job.isRecorded) this.#record(job);
  }

  #record(job: Job): void {
    const { journal } = this.#context;
    job.isRecorded = true;
    journal.record(DISPATCHER_TABLES.jobs, `${this.address} ${job.id}`, () => job.encode(journal.time));
  }
}

function reportKeyOf({ engagement, seq }: Assignment<Job>): string {
  return `${engagement.stream} ${seq}`;
}

/** One that does not parse says that the call ran, which can repeat nothing. */
function readReport(bytes: Uint8Array): MemberReport {
  try {
    return fromBinary(MemberReportSchema, bytes);
  } catch {
    return { ...fromBinary(MemberReportSchema, NO_BYTES), unstarted: Infinity };
  }
}
