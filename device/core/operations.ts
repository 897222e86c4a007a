import { Deadlines, type Scheduled } from '../../shared/base/clock.js';
import { StreamMap } from '../../shared/base/collections.js';
import { formatDuration } from '../../shared/base/duration.js';
import { EsperantoError, invalid, messageOf } from '../../shared/base/errors.js';
import { LEVELS, PRIORITIES, type Priority } from '../../shared/base/pipe.js';
import { type Audience, type EventHeader, Kind } from '../../shared/protocol/gen/pdu_pb.js';
import { type Arrival, KEPT_BACK, type Remark } from '../../shared/protocol/hop.js';
import { type Failure, type Tuple } from '../../shared/protocol/tuple.js';
import { readParams } from '../../shared/protocol/values/params.js';
import type { Context } from './context.js';
import { warn } from './events.js';
import type { DeliveryListener, Outgoing } from './outbox-queue.js';
import { addFrom, type Addressing, type Outbox } from './outbox.js';
import type { RolloutProgress } from './rollout.js';

export interface CallTerms {
  readonly event?: EventHeader | undefined;
  readonly metadata?: Uint8Array | undefined;
  readonly serviceTerms?: Uint8Array | undefined;
  readonly priority?: Priority | undefined;
  readonly timeoutMs: number;
  /** Undefined for the default of writes. */
  readonly leaseMs: number | undefined;
  readonly signal: AbortSignal | undefined;
  readonly key?: string | undefined;
  /** Hears that the request is safe, and why it waits if a mediator has said so. */
  readonly onStored?: ((whereabouts: Remark | undefined) => void) | undefined;
  readonly onProgress?: ((value: unknown) => unknown) | undefined;
}

export interface WriteTerms {
  readonly event?: EventHeader | undefined;
  readonly metadata?: Uint8Array | undefined;
  readonly serviceTerms?: Uint8Array | undefined;
  readonly priority?: Priority | undefined;
  readonly timeoutMs: number | undefined;
  /** Undefined if neither the call nor its method has one. */
  readonly leaseMs: number | undefined;
  readonly signal: AbortSignal | undefined;
  readonly key: string | undefined;
  readonly until: 'queued' | 'stored' | 'consumed';
  readonly replace?: string | undefined;
  readonly onProgress?: ((progress: RolloutProgress) => unknown) | undefined;
}

/** What operations need of the `Operations` that holds them. */
export interface OperationHost {
  readonly context: Context;
  readonly outbox: Outbox;
  readonly deadlines: Deadlines<Operation>;
  /** Why tuples cannot leave the device, if they cannot. */
  offlineReason(): string | undefined;
  /** Returns the call's key, if it has one. */
  lost(id: string, error: EsperantoError): string | undefined;
  began(operation: Operation): void;
  ended(operation: Operation): void;
}

export function describe({ to, interface: name = '', method = '' }: Omit<Addressing, 'kind'>): string {
  if (method.startsWith('$')) return `${method.slice(1)} on ${to}`;
  if (method === '') return to === '' ? 'The event' : `The tuple for ${to}`;
  return to === '' ? `${name}.${method}` : `${name}.${method} to ${to}`;
}

/** A tuple that the application is waiting on. However it ends, it ends once and by its deadline. */
export abstract class Operation implements Scheduled, DeliveryListener {
  dueAtMs = 0;
  heapIndex = -1;
  abstract readonly keepsCopy: boolean;
  readonly tuple: Outgoing;
  protected readonly host: OperationHost;
  isOver = false;
  readonly #signal: AbortSignal | undefined;
  readonly #timeoutMs: number;

  constructor(host: OperationHost, tuple: Outgoing, timeoutMs: number | undefined, signal: AbortSignal | undefined) {
    this.host = host;
    this.tuple = tuple;
    this.#signal = signal;
    this.#timeoutMs = timeoutMs ?? tuple.leaseMs;
    tuple.listener = this;
    signal?.addEventListener('abort', this);
    if (timeoutMs !== undefined) host.deadlines.set(this, tuple.expiresAtMs - tuple.leaseMs + timeoutMs);
    host.began(this);
  }

  queued(): void {}

  stored(): void {}

  consumed(): void {}

  replaced(): void {}

  refused({ code, message }: Remark): void {
    this.die(failureOf(this.tuple.route, code, message, this.mayHaveRun));
  }

  abandoned({ code, message }: EsperantoError): void {
    const { tuple } = this;
    const mayHaveRun = this.mayHaveRun || tuple.savedAs !== undefined;
    this.die(failureOf(tuple.route, code, `${describe(tuple.route)} was given up. ${message}`, mayHaveRun));
  }

  abstract expired(): void;

  abstract timedOut(): void;

  /** The signal fired. */
  handleEvent(): void {
    this.cancel(this.#signal?.reason);
  }

  cancel(reason: unknown): void {
    this.giveUp(cancelled(this.tuple.route, this.mayHaveRun, reason));
  }

  /** Withdraws the tuple, and fails with the error, or else for having waited in vain. */
  giveUp(error = this.overdue('timeout')): void {
    if (this.isOver) return;
    this.withdraw();
    this.abort(error);
  }

  abort(error: EsperantoError): void {
    const { state } = this.host.context;
    if (!this.end()) return;
    if (state === undefined || (error.mayHaveRun && error.code !== 'cancelled')) return this.fail(error);
    // Until the state file has let go of the tuple, a restart would send it after all.
    const deadlineMs =
      error.code === 'deadline_exceeded' ? -Infinity : this.tuple.expiresAtMs - this.tuple.leaseMs + this.#timeoutMs;
    state.afterCommitOrBy(deadlineMs, (isCommitted) => {
      const isGone = isCommitted || (this.tuple.state === 'unsaved' && state.journal.failure !== undefined);
      this.fail(isGone || error.mayHaveRun ? error : failureOf(this.tuple.route, error.code, error.message, true));
    });
  }

  get mayHaveRun(): boolean {
    return this.tuple.copies > 0;
  }

  protected abstract fail(error: EsperantoError): void;

  /** Returns false if it had already ended. */
  protected end(): boolean {
    if (this.isOver) return false;
    this.isOver = true;
    this.#signal?.removeEventListener('abort', this);
    this.host.deadlines.delete(this);
    this.host.ended(this);
    return true;
  }

  protected withdraw(): void {
    const { expiresAtMs, leaseMs, timeoutMs } = this.tuple;
    this.host.outbox.withdraw(this.tuple, expiresAtMs + Math.max(0, timeoutMs - leaseMs));
  }

  /** The tuple is dead. Whoever no longer waits for it hears of that through the device's event. */
  protected die(error: EsperantoError): void {
    if (this.isOver) this.reportExpired(error);
    else this.abort(error);
  }

  protected reportExpired(error: EsperantoError): void {
    const { context, outbox } = this.host;
    if (this.tuple.route.isInternal) return;
    const { id, to, method, args } = outbox.entryOf(this.tuple);
    context.emit('expired', { id, key: this.host.lost(id, error), to, method, args, error });
  }

  overdue(what: 'timeout' | 'lease', mayHaveRun = this.mayHaveRun, timeoutMs = this.#timeoutMs): EsperantoError {
    const { route, leaseMs, whereabouts, assurance } = this.tuple;
    const isConsumed = assurance === 'consumed';
    const outcome =
      what === 'lease'
        ? `${mayHaveRun ? 'is not known to have been' : 'was not'} consumed within its lease of ${formatDuration(leaseMs)}`
        : `timed out after ${formatDuration(timeoutMs)}${leaseMs < timeoutMs && !isConsumed ? `, and is not known to have started within its lease of ${formatDuration(leaseMs)}` : ''}`;
    // A mediator says why a tuple waits when it stores it, and not when that changes.
    const lastHeard = whereabouts === undefined ? 'no answer came' : `the last report was that ${whereabouts.message}`;
    const cause = this.host.offlineReason() ?? (isConsumed ? 'its reply has not arrived' : lastHeard);
    return failureOf(route, 'deadline_exceeded', `${describe(route)} ${outcome}: ${cause}.`, mayHaveRun);
  }
}

export function cancelled(addressing: Addressing, mayHaveRun: boolean, cause: unknown): EsperantoError {
  return failureOf(addressing, 'cancelled', `${describe(addressing)} was cancelled.`, mayHaveRun, cause);
}

/** Whoever reads only the message must not take a failure for proof that nothing happened. */
function failureOf(
  { method = '' }: Addressing,
  code: string,
  message: string,
  mayHaveRun: boolean,
  cause?: unknown,
): EsperantoError {
  // A read or a take that fails has handed nothing over, so it is no cause for doubt.
  const doubt = !mayHaveRun || method.startsWith('$') ? '' : ` It may have ${method === '' ? 'arrived' : 'run'}.`;
  return new EsperantoError(code, message + doubt, { mayHaveRun, cause });
}

export interface Settlers<Result> {
  resolve(result: Result): void;
  reject(error: unknown): void;
}

/** Turns a reply into a result, or throws the error that it carries. */
export type ReplyReader<Result> = (reply: Tuple, writtenAtMs: number) => Result;

/** The error in a reply that is not a result. */
export function errorOf({ code, message, mayHaveRun }: Omit<Failure, 'exception'>): EsperantoError {
  return new EsperantoError(code, message, { mayHaveRun });
}

type RequestTerms = Pick<CallTerms, 'signal' | 'onStored' | 'onProgress'>;

/** A call that waits for one reply. */
export class Request<Result = unknown> extends Operation {
  readonly keepsCopy = true;
  readonly #read: ReplyReader<Result>;
  readonly #settlers: Settlers<Result>;
  readonly #terms: RequestTerms;
  #progressRevision = 0;

  constructor(
    host: OperationHost,
    tuple: Outgoing,
    terms: RequestTerms,
    read: ReplyReader<Result>,
    settlers: Settlers<Result>,
  ) {
    super(host, tuple, tuple.timeoutMs, terms.signal);
    this.#terms = terms;
    this.#read = read;
    this.#settlers = settlers;
  }

  override stored(): void {
    this.#terms.onStored?.(this.tuple.whereabouts);
  }

  /** Reports can overtake each other on different paths. The listener's turn is booked now, and so before the result's. */
  progressed({ revision, body }: Tuple): void {
    if (revision <= this.#progressRevision) return;
    this.#progressRevision = revision;
    const { onProgress } = this.#terms;
    Promise.resolve()
      .then(() => onProgress?.(readParams(body).value))
      .catch((error: unknown) => warn('onProgress failed', error));
  }

  answered(reply: Tuple, expiresAtMs: number): void {
    this.host.outbox.remove(this.tuple);
    if (!this.end()) return;
    try {
      this.#settlers.resolve(this.#read(reply, expiresAtMs - reply.leaseMs));
    } catch (error) {
      this.#settlers.reject(error);
    }
  }

  expired(): void {
    // If a copy is out, its handler may be running, and the reply is worth waiting for.
    if (
      this.tuple.assurance !== 'consumed' &&
      (this.isOver || !this.mayHaveRun || this.tuple.timeoutMs <= this.tuple.leaseMs)
    ) {
      this.reportExpired(this.overdue('lease'));
    }
    if (!this.mayHaveRun) this.abort(this.overdue(this.tuple.timeoutMs > this.tuple.leaseMs ? 'lease' : 'timeout'));
  }

  timedOut(): void {
    const { tuple } = this;
    // With a lease longer than its timeout, the call is meant to run whether or not anyone waits.
    const outlivesCaller = tuple.leaseMs > tuple.timeoutMs && !tuple.hasLeft;
    this.abort(this.overdue('timeout', outlivesCaller || this.mayHaveRun));
    if (!outlivesCaller && !tuple.hasLeft) {
      this.host.outbox.remove(tuple);
      this.expired();
    } else if (tuple.assurance === 'consumed') this.host.outbox.remove(tuple);
  }

  override consumed(): void {
    if (this.isOver) this.host.outbox.remove(this.tuple);
  }

  protected fail(error: EsperantoError): void {
    this.#settlers.reject(error);
  }
}

/** For a reply that arrived and cannot be understood. */
export function unreadable(addressing: Addressing, error: unknown): EsperantoError {
  const message = `The reply of ${describe(addressing)} does not fit this device's version of the interface: ${messageOf(error)}`;
  return new EsperantoError('internal', message, { mayHaveRun: true, cause: error });
}

/** A one-way tuple, which is watched until it is consumed even when nobody waits that long. */
export class Write extends Operation {
  readonly keepsCopy: boolean;
  readonly #until: WriteTerms['until'];
  readonly #settlers: Settlers<void>;

  constructor(
    host: OperationHost,
    tuple: Outgoing,
    terms: Pick<WriteTerms, 'timeoutMs' | 'signal' | 'until'>,
    settlers: Settlers<void>,
  ) {
    super(host, tuple, terms.timeoutMs, terms.signal);
    this.keepsCopy = terms.until === 'consumed';
    this.#until = terms.until;
    this.#settlers = settlers;
    if (tuple.state !== 'saving') this.queued();
    if (tuple.isSafe) this.stored();
  }

  override queued(): void {
    if (this.#until === 'queued') this.consumed();
  }

  override stored(): void {
    if (this.#until === 'stored') this.consumed();
  }

  override consumed(): void {
    if (this.end()) this.#settlers.resolve();
  }

  override replaced(): void {
    this.consumed();
  }

  expired(): void {
    const error = this.overdue('lease');
    this.reportExpired(error);
    this.abort(error);
  }

  timedOut(): void {
    this.giveUp();
  }

  protected fail(error: EsperantoError): void {
    this.#settlers.reject(error);
  }
}

/** Bounds the answers kept from devices that no mediator has yet named as asked. */
export const MOST_UNVOUCHED_ANSWERS = 10_000;

/** An event that every subscriber answers. Its mediator says whom it matched, so the caller knows who is missing. */
export abstract class Gathering extends Operation {
  readonly keepsCopy = true;

  /** Comes again each time the tuple is sent again. */
  abstract audience(audience: Audience): void;

  abstract answered(reply: Tuple): void;
}

export interface SolicitationListener {
  answer(reply: Tuple): void;
  /** `timeout` is set if some answers never came. */
  finish(timeout: EsperantoError | undefined): void;
  fail(error: EsperantoError): void;
}

/** Passes each answer on as it comes. */
export class Solicitation extends Gathering {
  readonly missing = new Set<string>();
  unreachableDomains: readonly string[] = [];
  hasAudience = false;
  readonly #listener: SolicitationListener;
  readonly #answered = new Set<string>();
  readonly #unvouched = new Map<string, Tuple>();

  constructor(host: OperationHost, tuple: Outgoing, signal: AbortSignal | undefined, listener: SolicitationListener) {
    super(host, tuple, tuple.timeoutMs, signal);
    this.#listener = listener;
  }

  audience({ devices, unreachableDomains }: Audience): void {
    this.hasAudience = true;
    this.unreachableDomains = unreachableDomains;
    for (const device of devices) if (!this.#answered.has(device)) this.missing.add(device);
    for (const reply of [...this.#unvouched.values()]) this.answered(reply);
    this.#finishIfComplete();
  }

  answered(reply: Tuple): void {
    const { from } = reply.route;
    if (this.missing.delete(from)) {
      this.#answered.add(from);
      this.#unvouched.delete(from);
      if (reply.failure?.code !== KEPT_BACK) this.#listener.answer(reply);
      this.#finishIfComplete();
    } else if (!this.#answered.has(from) && this.#unvouched.size < MOST_UNVOUCHED_ANSWERS)
      this.#unvouched.set(from, reply);
  }

  override replaced(): void {
    if (this.end()) this.#listener.finish(undefined);
  }

  /** The caller has heard enough. */
  stop(): void {
    if (this.isOver) return;
    this.withdraw();
    this.end();
  }

  expired(): void {
    if (!this.mayHaveRun) this.abort(this.overdue('lease'));
  }

  timedOut(): void {
    const { tuple } = this;
    if (tuple.leaseMs <= tuple.timeoutMs) this.host.outbox.remove(tuple);
    const error = this.overdue('timeout', this.mayHaveRun || !tuple.hasLeft);
    if (!this.hasAudience) this.abort(error);
    else if (this.end()) this.#listener.finish(error);
  }

  protected fail(error: EsperantoError): void {
    this.#listener.fail(error);
  }

  #finishIfComplete(): void {
    if (this.missing.size === 0 && this.end()) this.#listener.finish(undefined);
  }
}

/** Everything that the application is waiting on, by stream and seq, which is how replies name it. */
export class Operations implements OperationHost {
  readonly context: Context;
  readonly outbox: Outbox;
  readonly deadlines: Deadlines<Operation>;
  readonly offlineReason: () => string | undefined;
  /** Called whenever the last operation ends. */
  onIdle: (() => void) | undefined;
  lost: OperationHost['lost'] = () => undefined;
  readonly #byStream = new StreamMap<Operation>();
  /** At each level, those of that level and higher. */
  readonly #countByLevel = LEVELS.map(() => 0);
  #closedBecause: EsperantoError | undefined;

  constructor(context: Context, outbox: Outbox, offlineReason: () => string | undefined) {
    this.context = context;
    this.outbox = outbox;
    this.offlineReason = offlineReason;
    this.deadlines = new Deadlines(context.clock, (operation) => operation.timedOut());
  }

  get size(): number {
    return this.#byStream.size;
  }

  get isIdle(): boolean {
    return this.#byStream.size === 0;
  }

  find(id: string): Operation | undefined {
    const [stream = '', seq] = id.split('.');
    return this.#byStream.get(stream, Number(seq));
  }

  /** This and the next two throw if the tuple cannot be written, and otherwise settle once. */
  request<Result>(
    addressing: Addressing,
    body: Uint8Array,
    terms: CallTerms,
    read: ReplyReader<Result>,
    settlers: Settlers<Result>,
  ): Request<Result> {
    return new Request(this, this.#post(addressing, body, terms, terms.timeoutMs), terms, read, settlers);
  }

  solicit(addressing: Addressing, body: Uint8Array, terms: CallTerms, listener: SolicitationListener): Solicitation {
    return new Solicitation(this, this.#post(addressing, body, terms, terms.timeoutMs), terms.signal, listener);
  }

  write(addressing: Addressing, body: Uint8Array, terms: WriteTerms, settlers: Settlers<void>): Operation {
    if (addressing.kind !== Kind.EVENT || terms.until !== 'consumed') {
      return new Write(this, this.#post(addressing, body, terms, 0), terms, settlers);
    }
    const tuple = this.postForAnswers(addressing, body, terms);
    let refusal: Failure | undefined;
    let mayHaveRun = false;
    return new Solicitation(this, tuple, terms.signal, {
      answer({ failure }) {
        if (failure?.unhandled === true) refusal ??= failure;
        mayHaveRun ||= failure?.unhandled !== true || failure.mayHaveRun;
      },
      finish: (timeout) => {
        if (timeout !== undefined) {
          this.outbox.withdraw(tuple, tuple.expiresAtMs);
          return settlers.reject(timeout);
        }
        if (refusal === undefined) return settlers.resolve();
        // Sent again, it could reach a member that has joined since.
        this.outbox.remove(tuple);
        settlers.reject(errorOf({ ...refusal, mayHaveRun }));
      },
      fail: (error) => settlers.reject(error),
    });
  }

  /** A publisher does not otherwise hear from its subscribers, so they are asked to answer. */
  postForAnswers(addressing: Addressing, body: Uint8Array, terms: WriteTerms): Outgoing {
    const timeoutMs = terms.timeoutMs ?? terms.leaseMs ?? this.outbox.defaultLeaseMs;
    return this.#post({ ...addressing, kind: Kind.SOLICIT }, body, terms, timeoutMs);
  }

  replied({ tuple: reply, expiresAtMs }: Arrival): void {
    const operation = this.#byStream.get(reply.route.answeredStream, reply.seq);
    // Only the device that was called can answer.
    const request =
      operation instanceof Request && reply.route.from === operation.tuple.route.mailbox ? operation : undefined;
    if (reply.route.isProgress) request?.progressed(reply);
    else if (request !== undefined) request.answered(reply, expiresAtMs);
    else if (operation instanceof Gathering) operation.answered(reply);
    else this.outbox.unhandled(reply);
  }

  audience(audience: Audience): void {
    const operation = this.#byStream.get(audience.stream, audience.seq);
    if (operation instanceof Gathering) operation.audience(audience);
  }

  began(operation: Operation): void {
    const { route, seq } = operation.tuple;
    this.#byStream.set(route.stream, seq, operation);
    addFrom(this.#countByLevel, route.level, 1);
  }

  ended({ tuple }: Operation): void {
    const { route, seq } = tuple;
    if (route.slot !== '' && tuple.hasLeft) this.outbox.slots.left(tuple);
    this.#byStream.delete(route.stream, seq);
    addFrom(this.#countByLevel, route.level, -1);
    if (this.isIdle) this.onIdle?.();
  }

  checkOpen(): void {
    if (this.#closedBecause !== undefined) throw new EsperantoError('failed_precondition', this.#closedBecause.message);
  }

  close(cause: EsperantoError): void {
    this.#closedBecause = cause;
    const awaited = this.#byStream.values();
    // A write that resolved when it was queued is no longer awaited, and would otherwise vanish in silence.
    for (const listener of new Set([...awaited, ...this.outbox.unsafeListeners()])) listener.abandoned(cause);
    this.deadlines.clear();
  }

  #post(
    addressing: Addressing,
    body: Uint8Array,
    terms: (CallTerms | WriteTerms) & Pick<WriteTerms, 'replace'>,
    timeoutMs: number,
  ): Outgoing {
    const { leaseMs, signal, event, metadata, serviceTerms, key, priority = 'normal', replace = '' } = terms;
    this.checkOpen();
    if (serviceTerms !== undefined && !addressing.to.startsWith('service:'))
      throw invalid(`${describe(addressing)} is not for a service, so affinity does nothing. Leave it out.`);
    if (signal?.aborted === true) throw cancelled(addressing, false, signal.reason);
    // A call can outlast its tuple, so the outbox alone does not bound them.
    const waiting = this.#countByLevel[PRIORITIES.indexOf(priority)] ?? 0;
    // One that replaces another has to get in before that ends.
    if (waiting >= (replace === '' ? 1 : 2) * this.context.limits.outboxTuples) {
      const remedy = 'Retry when some have ended, or raise limits.outboxTuples.';
      throw new EsperantoError(
        'resource_exhausted',
        `The outbox is full: ${waiting} calls are waiting already. ${remedy}`,
      );
    }
    return this.outbox.write({
      addressing,
      body,
      leaseMs,
      timeoutMs,
      event,
      metadata,
      serviceTerms,
      key,
      priority,
      replace,
    });
  }
}

const fromCalls = new WeakSet<EsperantoError>();

/** Marks what a call fails with, on its way to the application. */
export function asCallError<Thrown>(error: Thrown): Thrown {
  if (error instanceof EsperantoError) fromCalls.add(error);
  return error;
}

/**
 * Whether a handler made the error that it threw. One that escaped from a call of its own speaks of that call: passed
 * on, its `unimplemented` or `permission_denied` would be taken for the handler's answer.
 */
export function isHandlersOwn(thrown: unknown): thrown is EsperantoError {
  return thrown instanceof EsperantoError && !fromCalls.has(thrown);
}
