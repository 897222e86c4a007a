import { type Clock, Deadlines, type Scheduled, type Timer } from '../../shared/base/clock.js';
import { EsperantoError, invalid, quote } from '../../shared/base/errors.js';
import { LEVELS, type Priority, URGENT } from '../../shared/base/pipe.js';
import { Kind, Outcome } from '../../shared/protocol/gen/pdu_pb.js';
import type { Delivery } from '../../shared/protocol/intake.js';
import { decodeMetadata, type Metadata } from '../../shared/protocol/metadata.js';
import { publicId, rolesOf } from '../../shared/protocol/tuple.js';
import type { Context } from './context.js';
import type { Inbox } from './inbox.js';
import { Isolation } from './isolation.js';
import { encodeProgress, type ProgressReporter } from './progress.js';
import { checkMaxAttempts } from './suspects.js';

/** A handler's second argument. */
export interface Call {
  /** The same for every delivery of one call, also after a restart: a key for making its effects idempotent. */
  readonly id: string;
  /** The calling device's id. */
  readonly from: string;
  /** The caller's, from its certificate, as checked by the mediator that took the call. Empty outside a realm. */
  readonly roles: readonly string[];
  /** The `key` that the caller gave the call, if any. */
  readonly key: string | undefined;
  /** Set if an operator has sent a dead letter again: the id of the first call, however often it was retried. */
  readonly retryOf?: string | undefined;
  readonly priority: Priority;
  /** Milliseconds from the making of the call to the start of this handler. Errs high by about the delay of each hop. */
  readonly age: number;
  /** What the caller and its interceptors attached. Empty if nothing. */
  readonly metadata: Metadata;
  /** Fires when the caller cancels or stops waiting, or this device closes. Losing the network does not fire it. */
  readonly signal: AbortSignal;
  /** An earlier process of this device, or another member of its service, may have started this call, or a handler gave it back. */
  readonly redelivered: boolean;
  /** An event that was delayed so long that one which came after it went ahead. */
  readonly late: boolean;
  /** It was sent before this device joined the group, listened or subscribed, and was kept for those who come later. */
  readonly retained: boolean;
  /** How well an event matched its subscription's filter, above 0 and up to 1. For anything else it is 1. */
  readonly degree: number;
  /**
   * Tells the caller of a `reqres` how far it has got: any value that an event's attribute could have, in up to 16 KiB.
   * It may be called as often as you like, since only the latest is sent. For any other style it does nothing.
   */
  readonly progress: (value: unknown) => void;
  /**
   * Gives a one-way call or an event back, as when a database is down. It is offered again `ms` after this handler ends,
   * however that ends, if its lease lasts. Meanwhile it keeps its place among the `concurrency`.
   */
  readonly retryAfter: (ms: number) => void;
}

export function cannotRetry(causeAndRemedy: string): EsperantoError {
  return new EsperantoError('failed_precondition', `retryAfter ${causeAndRemedy}`);
}

/** Most handlers never look at the id, the metadata or the signal, so these are made on demand. */
export class RunningCall implements Call {
  readonly from: string;
  readonly key: string | undefined;
  readonly priority: Priority;
  readonly age: number;
  readonly redelivered: boolean;
  readonly late: boolean;
  readonly degree: number;
  /** Whoever knows the method corrects this: a one-way call to many may ask for answers too. */
  isOneWay: boolean;
  /** Set if its handler has given it back. */
  retryAfterMs: number | undefined;
  readonly #delivery: Delivery;
  readonly #inbox: Inbox;
  readonly #clock: Clock;
  #metadata: Metadata | undefined;
  #controller: AbortController | undefined;
  #deadlineTimer: Timer | undefined;
  #reporter: ProgressReporter | undefined;
  #onVoid: (() => void) | undefined;
  #isOver = false;

  constructor(delivery: Delivery, inbox: Inbox, clock: Clock, nowMs: number, degree: number, isRetry: boolean) {
    const { tuple, expiresAtMs } = delivery;
    this.from = tuple.route.from;
    this.key = tuple.key === '' ? undefined : tuple.key;
    this.priority = tuple.route.priority;
    this.age = Math.max(0, nowMs - (expiresAtMs - tuple.leaseMs));
    this.redelivered = isRetry || inbox.mayHaveRunBefore(delivery);
    this.isOneWay = tuple.route.kind !== Kind.REQUEST;
    this.late = delivery.late;
    this.degree = degree;
    this.#delivery = delivery;
    this.#inbox = inbox;
    this.#clock = clock;
  }

  get id(): string {
    return publicId(this.#delivery.tuple);
  }

  get retained(): boolean {
    return this.#delivery.tuple.event.retainedId !== '';
  }

  get roles(): readonly string[] {
    return rolesOf(this.#delivery.tuple.route);
  }

  get retryOf(): string | undefined {
    return this.#delivery.tuple.retryOf || undefined;
  }

  get metadata(): Metadata {
    return (this.#metadata ??= decodeMetadata(this.#delivery.tuple.metadata));
  }

  get progress(): Call['progress'] {
    return (value) => {
      const body = encodeProgress(value);
      if (this.#isOver || !this.#delivery.tuple.route.watched) return;
      (this.#reporter ??= this.#inbox.reporterFor(this.#delivery)).report(body);
    };
  }

  get retryAfter(): Call['retryAfter'] {
    return (ms) => {
      if (!this.isOneWay) throw cannotRetry('is for one-way calls and events. Throw, and let the caller try again.');
      if (!Number.isFinite(ms) || ms < 0) throw invalid(`retryAfter got ${quote(ms)}. Give milliseconds, 0 or more.`);
      if (!this.#isOver) this.retryAfterMs = ms;
      else if (!this.signal.aborted)
        throw cannotRetry('came after the handler had ended. Have the handler await its work.');
    };
  }

  get signal(): AbortSignal {
    if (this.#controller !== undefined) return this.#controller.signal;
    const delivery = this.#delivery;
    const { tuple } = delivery;
    const controller = (this.#controller = new AbortController());
    this.#onVoid = () => {
      if (delivery.withdrawn) this.abort(new EsperantoError('cancelled', `${this.from} cancelled the call.`));
    };
    this.#onVoid();
    if (!this.#isOver) (delivery.watchers ??= new Set()).add(this.#onVoid);
    if (tuple.timeoutMs >= tuple.leaseMs && !this.#isOver) {
      this.#deadlineTimer = this.#clock.after(this.#inbox.deadlineOf(delivery) - this.#clock.now(), () =>
        this.abort(new EsperantoError('deadline_exceeded', `${this.from} has stopped waiting for the call.`)),
      );
    }
    return controller.signal;
  }

  abort(reason: EsperantoError): void {
    this.end();
    (this.#controller ??= new AbortController()).abort(reason);
  }

  end(): void {
    this.#isOver = true;
    this.#deadlineTimer?.cancel();
    this.#reporter?.end();
    if (this.#onVoid !== undefined) this.#delivery.watchers?.delete(this.#onVoid);
  }
}

export const DEFAULT_CONCURRENCY = 256;
/** When a queue is looked at. The first look is early enough for the mediator to tell callers when it stores their calls. */
export const REVIEW_MS = { first: 20, stalled: 250, later: 1_000 } as const;

/** Runs one handler. It never throws or rejects, and returns a promise only if the handler did. */
export type Job = (delivery: Delivery, call: RunningCall) => Promise<void> | undefined;

/** Takes a delivery that its starter will not run. */
export type TakeBack = (delivery: Delivery) => void;

/** Decides when the deliveries of one peer or subscription start, and finishes each with the inbox. */
export interface Starter {
  push(delivery: Delivery, job: Job, degree?: number): void;
  /** Nothing more starts. Hands over the deliveries that wait, and later any that a running handler gives back. */
  stop(takeBack: TakeBack): void;
}

/** Hears whether calls are waiting for handlers. */
export type OnBusy = (isBusy: boolean) => void;

/** The option under which the agent, whose handlers run in other processes, gives a starter of its own. */
export const STARTER = Symbol('starter');

export interface StarterOption {
  readonly [STARTER]?: (handlers: RunningHandlers, maxAttempts: number, onBusy?: OnBusy) => Starter;
}

export interface HandlerOptions {
  /** How many handlers may run side by side. Unless given 256, not counting those that wait for calls of their own. */
  concurrency?: number;
  /** A call is set aside once a process of this device has died in it so often. 5. */
  maxAttempts?: number;
}

/** What such a handler returns for a file, or for a tuple of a shared space, that is to be offered again. */
export const UNFINISHED = Symbol('unfinished');
/** The same for a tuple, if its program died in it. */
export const DIED = Symbol('died');

/** The handlers that are running anywhere on one device. */
export class RunningHandlers {
  readonly running = new Set<Pick<RunningCall, 'abort'>>();
  /** While the device is closing, nothing new starts. What has not started is left for the next process. */
  isStopped = false;
  /** Called whenever the last running handler ends. */
  onIdle: (() => void) | undefined;
  /** The runners that have a queue, or had one a moment ago. */
  readonly reviews: Deadlines<Scheduled & { review(): void }>;
  readonly isolation: Isolation;
  readonly #pauses = new Set<{ review(): void }>();

  constructor(
    readonly context: Context,
    readonly inbox: Inbox,
    /** How many calls of this device have not ended. */
    readonly countPendingCalls: () => number,
  ) {
    this.reviews = new Deadlines(context.clock, (runner) => runner.review());
    this.isolation = new Isolation(context.clock, this.running);
  }

  /** Whether a tuple that has a place may start without `prepare`. */
  get startsAtOnce(): boolean {
    return this.context.state === undefined && !this.inbox.suspects.isAlert && !this.isolation.isEngaged;
  }

  starterFor(options: HandlerOptions & StarterOption, concurrency: number | undefined, onBusy?: OnBusy): Starter {
    const maxAttempts = checkMaxAttempts(options.maxAttempts);
    return options[STARTER]?.(this, maxAttempts, onBusy) ?? new Runner(this, concurrency, maxAttempts, onBusy);
  }

  /**
   * With a state file, the start is on record before it happens, which is what makes `redelivered` exact. The mediator
   * hears of it too, since the file may one day be replaced by an older copy. After a death, it also waits for its turn
   * among the suspects.
   */
  prepare(delivery: Delivery, maxAttempts: number, start: () => void): void {
    const [{ state }, { suspects }] = [this.context, this.inbox];
    const isolate = (): void =>
      !this.isStopped && (suspects.isAlert || this.isolation.isEngaged)
        ? this.isolation.enter(suspects.judge(delivery, maxAttempts), start)
        : start();
    // The start of an assigned call is on its dispatcher's record.
    if (state === undefined || delivery.assigned !== undefined) return isolate();
    state.started.raise(delivery.tuple.route.streamKey, delivery.tuple.seq, delivery.expiresAtMs);
    delivery.isStarted = true;
    delivery.upstream.answer(Outcome.STARTED);
    state.journal.afterCommit(isolate);
  }

  /**
   * Waits with a tuple that its handler gave back. `over` hears whether to run it again, unless the returned function is
   * called first. A member never runs it again unasked, since its dispatcher may have given it to another by then.
   */
  pause(delivery: Delivery, delayMs: number, over: (runsAgain: boolean) => void): () => void {
    const { context, inbox, reviews } = this;
    const { assigned, expiresAtMs } = delivery;
    const wake = (): void => reviews.set(pause, context.clock.now());
    const cancel = (): void => {
      delivery.watchers?.delete(wake);
      reviews.delete(pause);
      this.#pauses.delete(pause);
    };
    const review = (): void => {
      cancel();
      const isOver = delivery.isVoid || assigned !== undefined || expiresAtMs <= context.clock.now();
      if (isOver) inbox.finish(delivery, delivery.isVoid ? 'done' : 'expired');
      over(!isOver && !this.isStopped);
    };
    const pause = { dueAtMs: 0, heapIndex: -1, review };
    if (assigned !== undefined) assigned.isGivenBack = true;
    inbox.suspects.survived(delivery);
    inbox.intake.linger(delivery);
    (delivery.watchers ??= new Set()).add(wake);
    this.#pauses.add(pause);
    if (this.isStopped || delivery.isVoid) context.clock.soon(() => this.#pauses.has(pause) && review());
    else reviews.set(pause, Math.min(context.clock.now() + Math.max(delayMs, 1), expiresAtMs));
    return cancel;
  }

  /** Nothing starts from now on. */
  stop(): void {
    this.isStopped = true;
    for (const pause of this.#pauses) pause.review();
    this.isolation.close();
  }

  /** Counts work that no runner started among the running handlers. */
  async track<Result>(work: (signal: AbortSignal) => Promise<Result>): Promise<Result> {
    const job = new AbortController();
    this.running.add(job);
    try {
      return await work(job.signal);
    } finally {
      this.ended(job);
    }
  }

  ended(job: Pick<RunningCall, 'abort'>): void {
    this.running.delete(job);
    if (this.isolation.isEngaged) this.isolation.advance();
    if (this.running.size === 0) this.onIdle?.();
  }

  abortAll(reason: EsperantoError): void {
    this.stop();
    this.reviews.clear();
    for (const call of [...this.running]) call.abort(reason);
  }
}

type Turn = readonly [Delivery, Job, degree: number, isRetry?: boolean];

/** A level that waits gets a turn after it has been passed over this often. */
const MOST_PASSED_OVER = 8;

/** The turns that wait: by level, and within one in the order in which their tuples were admitted. */
export class WaitingTurns<Turn extends readonly [Delivery, ...unknown[]]> {
  size = 0;
  readonly #levels = LEVELS.map(() => ({ turns: new Array<Turn>(), next: 0, passedOver: 0 }));

  push(turn: Turn): void {
    this.#levels[turn[0].tuple.route.level]?.turns.push(turn);
    this.size++;
  }

  shift(): Turn | undefined {
    const waiting = this.#levels.filter(({ turns }) => turns.length > 0);
    const chosen = waiting.findLast(({ passedOver }) => passedOver >= MOST_PASSED_OVER) ?? waiting[0];
    if (chosen === undefined) return undefined;
    for (const level of waiting) level.passedOver = level === chosen ? 0 : level.passedOver + 1;
    const turn = chosen.turns[chosen.next++];
    if (2 * chosen.next >= chosen.turns.length) [chosen.turns, chosen.next] = [chosen.turns.slice(chosen.next), 0];
    this.size--;
    return turn;
  }

  /** Takes those at the front of each level whose leases are over. */
  takeExpired(nowMs: number): Turn[] {
    const expired: Turn[] = [];
    for (const level of this.#levels) {
      for (let turn; (turn = level.turns[level.next]) !== undefined && turn[0].expiresAtMs <= nowMs; level.next++)
        expired.push(turn);
      if (2 * level.next >= level.turns.length) [level.turns, level.next] = [level.turns.slice(level.next), 0];
    }
    this.size -= expired.length;
    return expired;
  }

  takeAll(): Turn[] {
    this.size = 0;
    return this.#levels.flatMap((level) => {
      const turns = level.turns.splice(0).slice(level.next);
      level.next = 0;
      return turns;
    });
  }
}

/**
 * Starts handlers by priority and then in order, and lets up to `concurrency` run side by side. Urgent tuples have as
 * many places again, so that they never wait for a lower handler to end.
 */
class Runner implements Starter, Scheduled {
  dueAtMs = 0;
  heapIndex = -1;
  readonly #handlers: RunningHandlers;
  readonly #concurrency: number | undefined;
  readonly #maxAttempts: number;
  readonly #onBusy: OnBusy | undefined;
  /** Both are made when first needed: a device may have thousands of runners. */
  #queue: WaitingTurns<Turn> | undefined;
  #forUrgent: Runner | undefined;
  /** Those that have a place, and start once that is on record. */
  readonly #recording = new Set<Turn>();
  /** Those that were given back and keep their places, each with how to end its wait. */
  #paused: Map<Turn, () => void> | undefined;
  /** Set once it is stopped. */
  #takeBack: TakeBack | undefined;
  #runningCount = 0;
  #limit: number;
  /** 'stalled' is busy, with no handler having ended since the last review. */
  #load: 'free' | 'busy' | 'stalled' = 'free';
  #isStarting = false;

  /** Without a `concurrency`, handlers that wait for calls of their own make room for others. */
  constructor(handlers: RunningHandlers, concurrency: number | undefined, maxAttempts: number, onBusy?: OnBusy) {
    this.#handlers = handlers;
    this.#maxAttempts = maxAttempts;
    this.#concurrency = concurrency;
    this.#onBusy = onBusy;
    this.#limit = concurrency ?? DEFAULT_CONCURRENCY;
  }

  push(delivery: Delivery, job: Job, degree = 1): void {
    const isUrgent = delivery.tuple.route.level === URGENT;
    (isUrgent ? (this.#forUrgent ??= new Runner(this.#handlers, this.#concurrency, this.#maxAttempts)) : this).#take(
      delivery,
      job,
      degree,
    );
  }

  stop(takeBack: TakeBack): void {
    const turns = [...(this.#paused?.keys() ?? []), ...this.#recording, ...(this.#queue?.takeAll() ?? [])];
    for (const cancel of this.#paused?.values() ?? []) cancel();
    this.#takeBack = takeBack;
    this.#paused = undefined;
    this.#recording.clear();
    this.#handlers.reviews.delete(this);
    this.review();
    this.#forUrgent?.stop(takeBack);
    for (const [delivery, , , isRetry] of turns) {
      if (isRetry === true) delivery.inherited = true;
      takeBack(delivery);
    }
  }

  /** Tells whether calls wait for handlers, and starts more if the running ones may all be waiting for those calls. */
  review(): void {
    const { context, inbox } = this.#handlers;
    // Behind a handler that is stuck, their mediator would otherwise not learn that they are lost.
    for (const [delivery] of this.#queue?.takeExpired(context.clock.now()) ?? [])
      inbox.finish(delivery, delivery.isVoid ? 'done' : 'expired');
    const [wasBusy, wasStalled] = [this.#load !== 'free', this.#load === 'stalled'];
    this.#load = this.#hasQueue ? 'stalled' : 'free';
    if (this.#hasQueue !== wasBusy) this.#onBusy?.(this.#hasQueue);
    if (!this.#hasQueue) return;
    // Each waiting handler has a call pending, so this leaves the default for those that work.
    const ceiling = this.#concurrency ?? DEFAULT_CONCURRENCY + this.#handlers.countPendingCalls();
    const canGrow = this.#limit < ceiling;
    this.#planReview(canGrow ? REVIEW_MS.stalled : REVIEW_MS.later);
    if (!canGrow || !wasStalled) return;
    this.#limit = Math.min(2 * this.#limit, ceiling);
    this.#startNext();
  }

  get #hasQueue(): boolean {
    return this.#queue !== undefined && this.#queue.size > 0;
  }

  get #hasRoom(): boolean {
    return (
      this.#runningCount + this.#recording.size + (this.#paused?.size ?? 0) < this.#limit && !this.#handlers.isStopped
    );
  }

  #take(delivery: Delivery, job: Job, degree: number): void {
    if (this.#isStarting || this.#hasQueue || !this.#hasRoom) this.#enqueue([delivery, job, degree]);
    else {
      this.#isStarting = true;
      this.#recordAndStart(delivery, job, degree);
      this.#isStarting = false;
    }
    this.#startNext();
  }

  #enqueue(turn: Turn): void {
    const [delivery] = turn;
    const { route } = delivery.tuple;
    const { intake, suspects } = this.#handlers.inbox;
    (this.#queue ??= new WaitingTurns()).push(turn);
    if (suspects.isAlert) suspects.expect(delivery);
    // A peer's calls have their lane to themselves, and wait best at the mediator. The others share theirs.
    if (route.isEvent || route.method === '') intake.linger(delivery);
    if (this.heapIndex < 0) this.#planReview(REVIEW_MS.first);
  }

  #planReview(delayMs: number): void {
    const { context, isStopped, reviews } = this.#handlers;
    if (!isStopped) reviews.set(this, context.clock.now() + delayMs);
  }

  #startNext(): void {
    // A handler that causes a delivery must not have it start inside itself.
    if (this.#isStarting || !this.#hasQueue) return;
    this.#isStarting = true;
    while (this.#hasRoom) {
      const next = this.#queue?.shift();
      if (next === undefined) break;
      this.#recordAndStart(...next);
    }
    this.#isStarting = false;
  }

  #recordAndStart(delivery: Delivery, job: Job, degree: number, isRetry = false): void {
    if (this.#handlers.startsAtOnce) return this.#start(delivery, job, degree, isRetry);
    const turn: Turn = [delivery, job, degree, isRetry];
    this.#recording.add(turn);
    this.#handlers.prepare(delivery, this.#maxAttempts, () => {
      if (!this.#recording.delete(turn)) return;
      if (!this.#handlers.isStopped) this.#start(delivery, job, degree, isRetry);
      this.#startNext();
    });
  }

  #start(delivery: Delivery, job: Job, degree: number, isRetry: boolean): void {
    const { context, inbox, running } = this.#handlers;
    if (delivery.isVoid) return inbox.finish(delivery, 'done');
    const nowMs = context.clock.now();
    if (delivery.startByMs <= nowMs) return inbox.finish(delivery, 'expired');
    delivery.isUsed = true;
    const call = new RunningCall(delivery, inbox, context.clock, nowMs, degree, isRetry);
    const pending = job(delivery, call);
    if (pending === undefined) return this.#conclude(delivery, job, call);
    this.#runningCount++;
    running.add(call);
    inbox.intake.linger(delivery);
    void pending.then(() => {
      this.#ended();
      this.#conclude(delivery, job, call);
      this.#startNext();
      this.#handlers.ended(call);
    });
  }

  #conclude(delivery: Delivery, job: Job, call: RunningCall): void {
    call.end();
    if (call.retryAfterMs === undefined) return this.#handlers.inbox.finish(delivery, 'done');
    const turn: Turn = [delivery, job, call.degree, true];
    const cancel = this.#handlers.pause(delivery, call.retryAfterMs, (runsAgain) => {
      this.#paused?.delete(turn);
      this.#isStarting = true;
      if (runsAgain) this.#recordAndStart(...turn);
      this.#isStarting = false;
      this.#startNext();
    });
    (this.#paused ??= new Map()).set(turn, cancel);
    if (this.#takeBack !== undefined) this.stop(this.#takeBack);
  }

  #ended(): void {
    if (--this.#runningCount < DEFAULT_CONCURRENCY) this.#limit = this.#concurrency ?? DEFAULT_CONCURRENCY;
    if (this.#load === 'stalled') this.#load = 'busy';
  }
}

/** Calls a handler, which may or may not be async, and passes on how it ended. */
export function invoke(
  handler: () => unknown,
  returned: (result: unknown) => void,
  threw: (error: unknown) => void,
): Promise<void> | undefined {
  let result: unknown;
  try {
    result = handler();
    if (isThenable(result)) return Promise.resolve(result).then(returned, threw);
  } catch (error) {
    return void threw(error);
  }
  return void returned(result);
}

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof value === 'object' && value !== null && 'then' in value && typeof value.then === 'function';
}
