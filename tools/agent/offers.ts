// Decides when a program gets each call. It owns no socket or timer, so the sweep drives this very code.
import assert from 'node:assert';
import {
  type Call,
  type Job,
  type OnBusy,
  REVIEW_MS,
  RunningCall,
  type RunningHandlers,
  STARTER,
  type Starter,
  type StarterOption,
  type TakeBack,
  WaitingTurns,
} from '../../device/core/handlers.js';
import type { Scheduled } from '../../shared/base/clock.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { URGENT } from '../../shared/base/pipe.js';
import { Kind } from '../../shared/protocol/gen/pdu_pb.js';
import type { Delivery } from '../../shared/protocol/intake.js';
import type { OwnCalls } from './own-calls.js';

/** Another process, in which the handlers of a peer or subscription run. */
export interface Program {
  readonly isReady: boolean;
  /** How many calls it may have at once. Urgent ones have as many places again. */
  readonly concurrency: number;
  /** A call need not wait for a sign that the last has started. The order of starts is then the program's affair. */
  readonly pipelined: boolean;
  /** Set once it is known to have died, by one whose calls are taken back rather than lost. */
  readonly hasDied?: boolean;
  /** Calls wait for it. It calls back, never at once, when it is ready or is worth summoning again. */
  summon(ready: () => void): void;
  /** Calls have long been waiting for a sign that a call of this method has started. */
  holdsUp?(method: string): void;
}

/** What came of sending a call: the handler's result, or that the program went away first. */
export type Attempt<Result> =
  { readonly kind: 'answered'; result(): Result } | { readonly kind: 'lost'; readonly mayHaveStarted: boolean };

interface Turn {
  readonly delivery: Delivery;
  readonly job: Job;
  readonly degree: number;
  readonly line: Line;
  /** Rises in the order of admission. */
  readonly serial: number;
  next: Turn | undefined;
  /** The program has given it back before. */
  isRetry?: boolean;
}

/** Calls that must start in order: those of one sender at one priority, or all the events of one priority. */
interface Line {
  readonly key: string;
  readonly pool: Pool;
  first: Turn | undefined;
  last: Turn | undefined;
  /** Have left the queue, and are not known to have started. Unless the program is pipelined, there is one at most. */
  readonly unstarted: Set<Turn>;
  isEnlisted: boolean;
}

interface Pool {
  /** The lines whose first call may go. */
  readonly enlisted: WaitingTurns<readonly [Delivery, Line]>;
  taken: number;
}

interface OffersOptions {
  readonly maxAttempts: number;
  readonly ownCalls: OwnCalls | undefined;
  readonly onBusy: OnBusy | undefined;
}

interface OfferOwner {
  started(): void;
  lost(mayHaveStarted: boolean): void;
}

/** One sending of a call to a program. A call that the program dies in is sent again, as another offer. */
export class Offer extends RunningCall {
  readonly sentAtMs: number;
  #state: 'open' | 'answered' | 'void' = 'open';
  readonly #delivery: Delivery;
  readonly #handlers: RunningHandlers;
  readonly #owner: OfferOwner;

  /** The handlers that run under `offeringTo` get nothing else as their call. */
  static of(call: Call): Offer {
    assert(call instanceof Offer);
    return call;
  }

  constructor(
    { delivery, degree, isRetry = false }: Turn,
    handlers: RunningHandlers,
    nowMs: number,
    owner: OfferOwner,
  ) {
    super(delivery, handlers.inbox, handlers.context.clock, nowMs, degree, isRetry);
    this.sentAtMs = nowMs;
    this.#delivery = delivery;
    this.#handlers = handlers;
    this.#owner = owner;
  }

  /** How long its caller goes on waiting. Undefined if the call is meant to run whether or not anyone waits. */
  get timeoutMs(): number | undefined {
    const { tuple } = this.#delivery;
    if (tuple.route.kind === Kind.ONEWAY || tuple.timeoutMs < tuple.leaseMs) return undefined;
    return this.#handlers.inbox.deadlineOf(this.#delivery) - this.sentAtMs;
  }

  /** The program has shown that the handler is running, so the next call may follow. */
  started(): void {
    if (this.#state === 'open') this.#owner.started();
  }

  /** Tells the sender of a one-way call that it could not be run. */
  turnAway(error: EsperantoError): void {
    // The program says so, but may have run some of the handler first.
    this.#handlers.inbox.turnAway(this.#delivery, error, { redelivered: true });
  }

  /**
   * What the handler returns. If the program is lost, it never settles, just as a handler in a process that died:
   * any ending would be sent to the caller, and would consume the call.
   */
  follow<Result>(send: (end: (attempt: Attempt<Result>) => void) => void): Promise<Result> {
    return new Promise((resolve, reject) =>
      send((attempt) => {
        if (this.#state !== 'open') return;
        if (attempt.kind === 'lost') return this.#owner.lost(attempt.mayHaveStarted);
        this.#state = 'answered';
        try {
          resolve(attempt.result());
        } catch (error) {
          reject(error);
        }
      }),
    );
  }

  /** Makes whatever the program says from now on count for nothing. Returns false if it has answered already. */
  revoke(reason: EsperantoError): boolean {
    if (this.#state !== 'open') return false;
    this.#state = 'void';
    this.abort(reason);
    return true;
  }
}

const TAKEN_BACK = new EsperantoError('cancelled', 'The call was taken back from its program.');

/** Options for `serve`, `listen` or `subscribe`, whose handlers must then return what `Offer.follow` does. */
export function offeringTo(program: Program, ownCalls?: OwnCalls): StarterOption {
  return {
    [STARTER]: (handlers, maxAttempts, onBusy) => new Offers(handlers, program, { maxAttempts, ownCalls, onBusy }),
  };
}

/**
 * While the program is down, its calls stay unstarted: they expire, are replaced and are cancelled as they would be in
 * any inbox, and a state file has no record of them. A server's threads start calls in any order, so each line has
 * only one call at a time that is not known to have started.
 */
class Offers implements Starter, Scheduled {
  dueAtMs = 0;
  heapIndex = -1;
  readonly #handlers: RunningHandlers;
  readonly #program: Program;
  readonly #maxAttempts: number;
  readonly #ownCalls: OwnCalls | undefined;
  readonly #onBusy: OnBusy | undefined;
  readonly #lines = new Map<string, Line>();
  readonly #urgent: Pool = { enlisted: new WaitingTurns(), taken: 0 };
  readonly #others: Pool = { enlisted: new WaitingTurns(), taken: 0 };
  /** Those that are sent once their start is on record. */
  readonly #recording = new Set<Turn>();
  readonly #offers = new Map<Turn, { readonly offer: Offer; abort(reason: EsperantoError): void }>();
  /** Those that were given back and keep their places, each with how to end its wait. */
  readonly #paused = new Map<Turn, () => void>();
  #takeBack: TakeBack | undefined;
  #waiting = 0;
  #serial = 0;
  #wasBusy = false;
  #state: 'idle' | 'advancing' | 'stopped' = 'idle';

  constructor(handlers: RunningHandlers, program: Program, { maxAttempts, ownCalls, onBusy }: OffersOptions) {
    this.#maxAttempts = maxAttempts;
    this.#handlers = handlers;
    this.#program = program;
    this.#ownCalls = ownCalls;
    this.#onBusy = onBusy;
    ownCalls?.watchers.add(this.#presumeStarted);
  }

  push(delivery: Delivery, job: Job, degree = 1): void {
    const { isEvent, method, level } = delivery.tuple.route;
    // What one dispatcher assigns starts in order, whoever sent it.
    const { from } = (delivery.assigned?.carrier ?? delivery.tuple).route;
    const { intake, suspects } = this.#handlers.inbox;
    const line = this.#lineFor(`${level} ${isEvent ? '' : from}`, level === URGENT ? this.#urgent : this.#others);
    // A peer's calls have their lane to themselves, and wait best at the mediator. The others share theirs.
    if (isEvent || method === '') intake.linger(delivery);
    if (suspects.isAlert) suspects.expect(delivery);
    this.#queue({ delivery, job, degree, line, serial: ++this.#serial, next: undefined });
    this.#advance();
  }

  /** A peer's calls that the program has are left to finish. Events could not find their subscription again later. */
  stop(takeBack: TakeBack): void {
    this.#state = 'stopped';
    this.#takeBack = takeBack;
    this.#ownCalls?.watchers.delete(this.#presumeStarted);
    const turns = [...this.#recording];
    this.#recording.clear();
    for (const [turn, cancel] of this.#paused) {
      cancel();
      turns.push(turn);
    }
    this.#paused.clear();
    for (const [turn, { offer }] of [...this.#offers]) {
      const { isEvent, method } = turn.delivery.tuple.route;
      if ((!isEvent && method !== '') || !offer.revoke(TAKEN_BACK)) continue;
      turn.delivery.inherited = true;
      if (this.#program.hasDied === true) this.#handlers.inbox.suspects.died(turn.delivery);
      this.#forget(turn);
      turns.push(turn);
    }
    for (const line of this.#lines.values()) while (line.first !== undefined) turns.push(this.#dequeue(line.first));
    this.#handlers.reviews.delete(this);
    this.review();
    for (const turn of turns.sort((a, b) => a.serial - b.serial)) this.#handOver(turn);
  }

  /** Lets go of calls that have died waiting, and tells callers whether others still wait. */
  review(): void {
    for (const line of this.#lines.values()) {
      for (let turn = line.first; turn !== undefined; turn = line.first) {
        const fate = this.#fateOf(turn);
        if (fate === undefined) break;
        this.#handlers.inbox.finish(this.#dequeue(turn).delivery, fate);
      }
      this.#tend(line);
      if (line.first !== undefined && this.#isBlocked(line)) this.#noteHoldUp(line);
    }
    // Callers would be told to raise the concurrency, which is no remedy for a program that is down.
    const isBusy = this.#waiting > 0 && this.#program.isReady;
    if (isBusy !== this.#wasBusy) this.#onBusy?.((this.#wasBusy = isBusy));
    if (this.#waiting > 0) this.#planReview(REVIEW_MS.later);
    // The program may have been given more room since.
    this.#advance();
  }

  /**
   * The program has long been waiting for a call that it made at this time. The handler that made it may be waiting,
   * by way of other devices, for a call in its own line, and has surely started.
   */
  readonly #presumeStarted = (madeAtMs: number): void => {
    for (const { offer } of [...this.#offers.values()]) if (offer.sentAtMs <= madeAtMs) offer.started();
  };

  #noteHoldUp({ unstarted: [turn] }: Line): void {
    const sentAtMs = turn && this.#offers.get(turn)?.offer.sentAtMs;
    if (turn !== undefined && this.#handlers.context.clock.now() - (sentAtMs ?? Infinity) >= REVIEW_MS.later)
      this.#program.holdsUp?.(turn.delivery.tuple.route.method);
  }

  #lineFor(key: string, pool: Pool): Line {
    let line = this.#lines.get(key);
    if (line === undefined) {
      line = { key, pool, first: undefined, last: undefined, unstarted: new Set(), isEnlisted: false };
      this.#lines.set(key, line);
    }
    return line;
  }

  /** A new turn goes last, and one that comes back goes where it was. */
  #queue(turn: Turn): void {
    const { line } = turn;
    let before = line.last !== undefined && line.last.serial < turn.serial ? line.last : undefined;
    for (let next = before ? undefined : line.first; next !== undefined && next.serial < turn.serial; next = next.next)
      before = next;
    turn.next = before === undefined ? line.first : before.next;
    if (before === undefined) line.first = turn;
    else before.next = turn;
    if (turn.next === undefined) line.last = turn;
    this.#waiting++;
    this.#tend(line);
  }

  /** Takes the first turn of its line. */
  #dequeue(turn: Turn): Turn {
    const { line } = turn;
    line.first = turn.next;
    if (line.first === undefined) line.last = undefined;
    turn.next = undefined;
    this.#waiting--;
    return turn;
  }

  #isBlocked({ unstarted }: Line): boolean {
    return unstarted.size > 0 && !this.#program.pipelined;
  }

  /** Enlists a line whose first call may go, and forgets one that has nothing to keep in order. */
  #tend(line: Line): void {
    if (line.isEnlisted) return;
    if (line.first !== undefined && !this.#isBlocked(line)) {
      line.isEnlisted = true;
      line.pool.enlisted.push([line.first.delivery, line]);
    } else if (line.first === undefined && line.unstarted.size === 0 && this.#lines.get(line.key) === line)
      this.#lines.delete(line.key);
  }

  readonly #advance = (): void => {
    // A handler that causes a delivery must not have it start inside itself.
    if (this.#state !== 'idle' || this.#handlers.isStopped) return;
    this.#state = 'advancing';
    for (let line = this.#nextLine(); line !== undefined; line = this.#nextLine()) {
      line.isEnlisted = false;
      if (line.first !== undefined && !this.#isBlocked(line)) this.#recordAndSend(this.#dequeue(line.first));
      this.#tend(line);
    }
    if (this.#state === 'advancing') this.#state = 'idle';
    if (this.#waiting === 0) return;
    if (!this.#program.isReady) this.#program.summon(this.#advance);
    if (this.heapIndex < 0) this.#planReview(REVIEW_MS.first);
  };

  #nextLine(): Line | undefined {
    const { isReady, concurrency } = this.#program;
    if (!isReady || this.#handlers.isStopped) return undefined;
    const pool = [this.#urgent, this.#others].find(({ enlisted, taken }) => enlisted.size > 0 && taken < concurrency);
    return pool?.enlisted.shift()?.[1];
  }

  #planReview(delayMs: number): void {
    const { context, isStopped, reviews } = this.#handlers;
    if (!isStopped) reviews.set(this, context.clock.now() + delayMs);
  }

  #fateOf({ delivery }: Turn): 'done' | 'expired' | undefined {
    if (delivery.isVoid) return 'done';
    return delivery.startByMs <= this.#handlers.context.clock.now() ? 'expired' : undefined;
  }

  #recordAndSend(turn: Turn): void {
    turn.line.unstarted.add(turn);
    turn.line.pool.taken++;
    if (this.#handlers.startsAtOnce || this.#fateOf(turn) !== undefined) return this.#send(turn);
    this.#recording.add(turn);
    this.#handlers.prepare(turn.delivery, this.#maxAttempts, () => {
      if (this.#handlers.isStopped || !this.#recording.delete(turn)) return;
      if (this.#program.isReady) this.#send(turn);
      else this.#putBack(turn);
      this.#advance();
    });
  }

  #send(turn: Turn): void {
    const { context, inbox, running } = this.#handlers;
    const { delivery, job, line } = turn;
    const fate = this.#fateOf(turn);
    if (fate !== undefined) return this.#finish(turn, fate);
    delivery.isUsed = true;
    const offer = new Offer(turn, this.#handlers, context.clock.now(), {
      started: () => {
        line.unstarted.delete(turn);
        this.#tend(line);
        this.#advance();
      },
      lost: (mayHaveStarted) => {
        offer.revoke(TAKEN_BACK);
        delivery.inherited ||= mayHaveStarted;
        if (mayHaveStarted) inbox.suspects.died(delivery);
        this.#putBack(turn);
        this.#advance();
      },
    });
    // A device that closes under a call leaves it to the next process.
    const held = { offer, abort: (reason: EsperantoError) => void offer.revoke(reason) };
    this.#offers.set(turn, held);
    running.add(held);
    const end = (): void => {
      offer.end();
      if (offer.retryAfterMs === undefined) this.#finish(turn, 'done');
      else this.#pause(turn, offer.retryAfterMs);
      this.#advance();
    };
    const pending = job(delivery, offer);
    if (pending === undefined) return end();
    inbox.intake.linger(delivery);
    void pending.then(end);
  }

  #pause(turn: Turn, delayMs: number): void {
    const { pool } = turn.line;
    const cancel = this.#handlers.pause(turn.delivery, delayMs, (runsAgain) => {
      this.#paused.delete(turn);
      pool.taken--;
      if (runsAgain && this.#program.isReady) this.#recordAndSend(turn);
      else if (runsAgain) this.#queue({ ...turn, line: this.#lineFor(turn.line.key, pool) });
      this.#advance();
    });
    turn.isRetry = true;
    this.#paused.set(turn, cancel);
    // It keeps its place, though it is no longer running.
    pool.taken++;
    this.#forget(turn);
    if (this.#takeBack !== undefined) this.stop(this.#takeBack);
  }

  #handOver({ delivery, isRetry }: Turn): void {
    if (isRetry === true) delivery.inherited = true;
    this.#takeBack?.(delivery);
  }

  #finish(turn: Turn, how: 'done' | 'expired'): void {
    this.#handlers.inbox.finish(turn.delivery, how);
    this.#forget(turn);
  }

  #putBack(turn: Turn): void {
    if (this.#state === 'stopped') {
      this.#forget(turn);
      return this.#handOver(turn);
    }
    // Its line is forgotten if it had started and nothing was behind it.
    const line = this.#lineFor(turn.line.key, turn.line.pool);
    // Later ones must not pass it while they are being recorded.
    const behind = [...line.unstarted].filter((other) => this.#recording.delete(other));
    for (const returning of [turn, ...behind]) {
      this.#queue({ ...returning, line });
      this.#forget(returning);
    }
  }

  #forget(turn: Turn): void {
    const held = this.#offers.get(turn);
    this.#offers.delete(turn);
    turn.line.unstarted.delete(turn);
    turn.line.pool.taken--;
    this.#tend(turn.line);
    if (held !== undefined) this.#handlers.ended(held);
  }
}
