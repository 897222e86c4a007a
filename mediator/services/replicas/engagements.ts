import { URGENT } from '../../../shared/base/pipe.js';
import { type Random, randomName } from '../../../shared/base/random.js';
import type { JobRecord_Assignment } from '../../../shared/protocol/gen/records_pb.js';
import type { Route } from '../../../shared/protocol/tuple.js';
import type { Needs } from '../../store/journal.js';
import type { TupleManager } from '../../queues/tuple-manager.js';
import type { Liveness } from '../../routing/device-manager.js';
import { type Assignment, Engagement, type EngagementState, isUnsent, startByOf } from './engagement.js';
import type { Job } from './job.js';
import type { Pool, Seat } from './pool.js';
import type { Member, Roster } from './roster.js';

export type EngagementsContext = Needs<'clock' | 'log' | 'limits' | 'journal'> & { readonly random: Random };

/**
 * A member starts a call within this or gives it back. It doubles each time, for a call that is slow to travel. Each
 * death is waited out for as long, so a call that has met one gets less.
 */
const START_WITHIN_MS = { first: 5_000, afterDeath: 1_000, longest: 600_000 } as const;
/** A member that has not confirmed a call within this share of that time may be dead, and gets no more until it speaks. */
const CONFIRMED_WITHIN = 1 / 5;
/** Covers the drift of two clocks. */
const MARGIN_MS = 250;
/** For the last reports of a process that has ended. */
const LAST_REPORTS_MS = 1_000;
/** By then no member can start a call that it was given only once. */
export const UNSTARTABLE_AFTER_MS = START_WITHIN_MS.first + MARGIN_MS;
const REST_MS = { first: 250, longest: 5_000 } as const;
/** A member that takes longer for a call is given none ahead, and loses those that have waited this long. */
const QUICK_MS = 100;
const ASK_AGAIN_MS = 10_000;

export interface EngagementsParts {
  readonly roster: Roster;
  readonly tuples: TupleManager;
  livenessOf(device: string, process: string): Liveness;
}

/** The dispatcher, as its engagements know it. */
export interface EngagementsOwner {
  readonly service: string;
  readonly address: string;
  /** No member has the job any more, and none has started it this time. */
  returned(job: Job): void;
  /** Its member may have started it, and will never report. */
  lost(job: Job, wasAlone: boolean): void;
  /** Something has changed that no call from the dispatcher led to. */
  review(): void;
}

export interface Engaged {
  readonly engagement: Engagement<Job>;
  readonly seat: Seat<Job>;
  readonly pool: Pool<Job>;
}

/** All that a dispatcher has given to members: sends it when it may go, and takes it back when a member leaves or is lost. */
export class Engagements {
  readonly #context: EngagementsContext;
  readonly #parts: EngagementsParts;
  readonly #owner: EngagementsOwner;
  readonly #byStream = new Map<string, Engaged>();
  /** The latest of each level. */
  readonly #bySeat = new WeakMap<Seat<Job>, Engaged[]>();
  #isClosed = false;

  constructor(context: EngagementsContext, parts: EngagementsParts, owner: EngagementsOwner) {
    this.#context = context;
    this.#parts = parts;
    this.#owner = owner;
  }

  get isEmpty(): boolean {
    return this.#byStream.size === 0;
  }

  get hasAssignments(): boolean {
    return [...this.#byStream.values()].some(({ engagement }) => engagement.assignments.size > 0);
  }

  /** The one that a reply is about, if its member sent that. */
  answeredBy({ answeredStream, from }: Route): Engaged | undefined {
    const engaged = this.#byStream.get(answeredStream);
    return engaged?.engagement.member.device === from ? engaged : undefined;
  }

  /** Nothing is sent again after a restart. The member is asked how far it got. */
  restore(job: Job, pool: Pool<Job>, record: JobRecord_Assignment): void {
    const { device, process, member: id, stream, seq, startWithinMs } = record;
    const nowMs = this.#context.clock.now();
    const engaged = this.#byStream.get(stream) ?? this.#engage(pool, pool.seatOf({ device, process, id }), job, stream);
    const { engagement, seat } = engaged;
    job.state = 'assigned';
    job.assignment = { call: job, engagement, seq, startWithinMs, state: 'sent', sinceMs: nowMs };
    engagement.assignments.set(seq, job.assignment);
    pool.occupy(seat, job, nowMs);
    this.#become(engaged, 'ending');
  }

  /** It is sent after the next commit, which must have the job's record. */
  assign(job: Job, pool: Pool<Job>, seat: Seat<Job>, member: Member): void {
    const { clock, journal, random } = this.#context;
    const known = this.#bySeat.get(seat)?.[job.line.level];
    const engaged = known?.engagement.takesMore === true ? known : this.#engage(pool, seat, job, randomName(random));
    const { engagement } = engaged;
    const leastMs = job.deaths > 0 ? START_WITHIN_MS.afterDeath : START_WITHIN_MS.first;
    const startWithinMs = Math.min(leastMs * 2 ** job.returns, START_WITHIN_MS.longest);
    const [seq, sinceMs] = [++engagement.lastSeq, clock.now()];
    const assignment: Assignment<Job> = { call: job, engagement, seq, startWithinMs, state: 'recording', sinceMs };
    engagement.assignments.set(seq, assignment);
    seat.unsentCount += Number(engagement.level !== URGENT);
    job.assign(assignment, member);
    journal.afterCommit(() => {
      if (job.assignment !== assignment || this.#isClosed) return;
      assignment.state = 'ready';
      this.#sendReady(seat);
    });
  }

  /** Its member has run it. */
  finished(engaged: Engaged, assignment: Assignment<Job>): void {
    const { seat } = engaged;
    seat.rest.count = 0;
    seat.isQuick = this.#context.clock.now() - assignment.sinceMs < QUICK_MS;
    this.#remove(engaged, assignment);
    this.#sendReady(seat);
  }

  /** Its handler asked for another attempt, and its member has waited for as long as that said. */
  givenBack(engaged: Engaged, assignment: Assignment<Job>): void {
    this.#remove(engaged, assignment);
    assignment.call.mayHaveRun = true;
    this.#owner.returned(assignment.call);
    // What was lined up behind it must not go first.
    this.#takeBackUnsent(engaged);
    this.#sendReady(engaged.seat);
  }

  /** The program behind an agent has died in it. */
  abandoned(engaged: Engaged, assignment: Assignment<Job>): void {
    const { seat } = engaged;
    const wasAlone = seat.calls.size - seat.unsentCount === 1;
    this.#remove(engaged, assignment);
    this.#owner.lost(assignment.call, wasAlone);
    this.#end(engaged);
  }

  /** Its member has started none from `unstarted` on, and never will. */
  ended(engaged: Engaged, unstarted: number): void {
    const { rest } = engaged.seat;
    this.#takeBackUnsent(engaged);
    if (this.#takeBack(engaged, ({ seq }) => seq >= unstarted) > 0)
      rest.untilMs = this.#context.clock.now() + Math.min(REST_MS.first * 2 ** rest.count++, REST_MS.longest);
    this.#become(engaged, 'ended');
    this.#sendReady(engaged.seat);
  }

  /** Looks at what time and the members' comings and goings have changed. */
  review(): void {
    const nowMs = this.#context.clock.now();
    for (const engaged of [...this.#byStream.values()]) {
      const { engagement, seat } = engaged;
      const next = engagement.nextToSend;
      if (next !== undefined && nowMs - next.sinceMs > QUICK_MS) {
        seat.isQuick = false;
        this.#takeBackUnsent(engaged);
      }
      const isOverdue = [...engagement.assignments.values()].some(
        (assignment) => assignment.state === 'sent' && isSlow(assignment, nowMs),
      );
      if (isOverdue || !this.#parts.roster.has(engagement.member)) this.#end(engaged);
      this.#watchMember(engaged, nowMs);
    }
  }

  close(): void {
    this.#isClosed = true;
  }

  #engage(pool: Pool<Job>, seat: Seat<Job>, { line: { level } }: Job, stream: string): Engaged {
    const { address } = this.#owner;
    const engagement = new Engagement<Job>(this.#context, this.#parts.tuples, address, seat.member, stream, level);
    const [engaged, latest] = [{ engagement, seat, pool }, this.#bySeat.get(seat) ?? []];
    const former = latest[level];
    latest[level] = engaged;
    this.#bySeat.set(seat, latest);
    this.#byStream.set(stream, engaged);
    if (former !== undefined) this.#end(former);
    return engaged;
  }

  /** Fills the member's free places. */
  #sendReady(seat: Seat<Job>): void {
    const { clock } = this.#context;
    this.#bySeat.get(seat)?.forEach((engaged) => {
      const { engagement } = engaged;
      const isUrgent = engagement.level === URGENT;
      const turnedDown = (): void =>
        clock.soon(() => {
          this.#end(engaged);
          this.#owner.review();
        });
      for (let next = engagement.nextToSend; next !== undefined; next = engagement.nextToSend) {
        if (!isUrgent && seat.calls.size - seat.urgentCount - seat.unsentCount >= seat.concurrency) return;
        const { offer, delivery } = next.call;
        if (offer === undefined || delivery?.isVoid === true || offer.expiresAtMs <= clock.now()) {
          this.#takeBackUnsent(engaged);
          return clock.soon(() => this.#owner.review());
        }
        seat.unsentCount -= Number(!isUrgent);
        engagement.send(next, offer, turnedDown);
      }
    });
  }

  #watchMember(engaged: Engaged, nowMs: number): void {
    const { engagement } = engaged;
    const { member } = engagement;
    const all = [...engagement.assignments.values()];
    const [oldest] = all;
    const liveness = oldest && this.#parts.livenessOf(member.device, member.process);
    if (liveness === 'online' && engagement.state === 'ending' && nowMs - engagement.askedAtMs >= ASK_AGAIN_MS)
      engagement.ask();
    // A member that is only away is waited for as long as nobody else could do its work.
    const isReplaceable =
      liveness === 'ended' ||
      (liveness === 'away' &&
        (this.#parts.roster.nearest(this.#owner.service, oldest?.call.pool ?? '').members.length > 0 ||
          all.every(({ call }) => call.expiresAtMs <= nowMs)));
    if (!isReplaceable) return void (engagement.replaceableSinceMs = undefined);
    const graceMs = liveness === 'ended' ? LAST_REPORTS_MS : this.#context.limits.memberWaitMs;
    const hasWaited = nowMs - (engagement.replaceableSinceMs ??= nowMs) >= graceMs;
    if (hasWaited && all.every((assignment) => startByOf(assignment) + MARGIN_MS <= nowMs)) this.#giveUp(engaged);
  }

  /** Its member is lost, and can no longer start any of them. */
  #giveUp(engaged: Engaged): void {
    const { engagement, seat } = engaged;
    this.#takeBackUnsent(engaged);
    const lost = [...engagement.assignments.values()].reverse();
    const fields = { service: this.#owner.service, device: engagement.member.device, calls: lost.length };
    this.#context.log.warn(fields, 'A member is lost. Its calls go to another.');
    // Its calls of another priority may have been given up a moment ago.
    const wasAlone = seat.calls.size - seat.unsentCount === 1 && seat.lastLossMs < engagement.lastSentAtMs;
    seat.lastLossMs = this.#context.clock.now();
    for (const assignment of lost) {
      this.#remove(engaged, assignment);
      this.#owner.lost(assignment.call, wasAlone);
    }
    this.#become(engaged, 'ended');
  }

  /** It takes no more. What was never sent comes back at once, and its member is to be asked about the rest. */
  #end(engaged: Engaged): void {
    if (engaged.engagement.state !== 'open' || this.#isClosed) return;
    this.#takeBackUnsent(engaged);
    this.#become(engaged, 'ending');
  }

  #become({ engagement, seat }: Engaged, wanted: EngagementState): void {
    const state = wanted === 'ending' && engagement.assignments.size === 0 ? 'ended' : wanted;
    seat.doubts += Number(state === 'ending') - Number(engagement.state === 'ending');
    engagement.state = state;
    if (state !== 'ended') return;
    engagement.recall();
    if (engagement.assignments.size === 0) this.#byStream.delete(engagement.stream);
  }

  /** They are the last of their engagement, so their numbers can be used again. */
  #takeBackUnsent(engaged: Engaged): void {
    this.#takeBack(engaged, isUnsent);
    engaged.engagement.lastSeq = engaged.engagement.lastSentSeq;
  }

  #takeBack(engaged: Engaged, isUnstarted: (assignment: Assignment<Job>) => boolean): number {
    const unstarted = [...engaged.engagement.assignments.values()].filter(isUnstarted).reverse();
    for (const assignment of unstarted) {
      assignment.call.returns += Number(!isUnsent(assignment) && isSlow(assignment, this.#context.clock.now()));
      this.#remove(engaged, assignment);
      this.#owner.returned(assignment.call);
    }
    return unstarted.length;
  }

  #remove(engaged: Engaged, assignment: Assignment<Job>): void {
    const { engagement, seat, pool } = engaged;
    if (assignment.state === 'sent') engagement.recall(assignment);
    seat.unsentCount -= Number(isUnsent(assignment) && engagement.level !== URGENT);
    engagement.assignments.delete(assignment.seq);
    pool.vacate(seat, assignment.call);
    if (engagement.state !== 'open') this.#become(engaged, engagement.state);
  }
}

function isSlow({ sinceMs, startWithinMs }: Assignment<Job>, nowMs: number): boolean {
  return nowMs - sinceMs >= CONFIRMED_WITHIN * startWithinMs;
}
