import type { Deadlines, Scheduled } from '../../shared/base/clock.js';
import { formatDuration } from '../../shared/base/duration.js';
import { EsperantoError } from '../../shared/base/errors.js';
import type { Remark } from '../../shared/protocol/hop.js';
import { publicId } from '../../shared/protocol/tuple.js';
import type { Context } from './context.js';
import type { Fate, Outgoing } from './flow.js';
import type { Addressing } from './flows.js';
import type { Outbox } from './outbox.js';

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
export abstract class Operation implements Scheduled, Fate {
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
    tuple.fate = this;
    signal?.addEventListener('abort', this);
    if (timeoutMs !== undefined) host.deadlines.set(this, tuple.expiresAtMs - tuple.leaseMs + timeoutMs);
    host.began(this);
  }

  queued(): void {}

  stored(): void {}

  consumed(): void {}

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
      const isGone = isCommitted || (this.tuple.isUnsaved && state.journal.failure !== undefined);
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
    const { to, method } = this.tuple.route;
    const id = publicId(this.tuple);
    if (!method.startsWith('$'))
      this.host.context.emit('expired', { id, key: this.host.lost(id, error), to, method, error });
  }

  overdue(what: 'timeout' | 'lease', mayHaveRun = this.mayHaveRun, timeoutMs = this.#timeoutMs): EsperantoError {
    const { route, leaseMs, whereabouts, isConsumed } = this.tuple;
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
