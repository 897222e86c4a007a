import type { Deadlines, Scheduled } from '../../platform/deadlines.js';
import { formatDuration } from '../../platform/duration.js';
import { EsperantoError } from '../../platform/errors.js';
import type { Remark } from '../../tuple/batch.js';
import { publicId } from '../../tuple/tuple.js';
import type { Context } from '../context.js';
import type { Fate, Outgoing } from './flow.js';
import type { Addressing } from './flows.js';
import type { Letter, Outbox } from './outbox.js';

/** What operations need of the `Operations` that holds them. */
export interface OperationHost {
  readonly context: Context;
  readonly outbox: Outbox;
  readonly deadlines: Deadlines<Operation>;
  /** Why tuples cannot leave the device, if they cannot. */
  offlineReason(): string | undefined;
  began(operation: Operation): void;
  ended(operation: Operation): void;
}

export function describe({ to, interface: name = '', method = '' }: Addressing): string {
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
  protected isOver = false;
  readonly #signal: AbortSignal | undefined;
  readonly #timeoutMs: number;

  /** Throws if the tuple cannot be written. */
  constructor(host: OperationHost, letter: Letter, timeoutMs: number | undefined, signal: AbortSignal | undefined) {
    if (signal?.aborted === true) throw cancelled(letter.addressing, false, signal.reason);
    const nowMs = host.context.clock.now();
    this.host = host;
    this.tuple = host.outbox.write(letter, this, nowMs);
    this.#signal = signal;
    this.#timeoutMs = timeoutMs ?? letter.leaseMs;
    signal?.addEventListener('abort', this);
    if (timeoutMs !== undefined) host.deadlines.set(this, nowMs + timeoutMs);
    host.began(this);
  }

  stored(): void {}

  consumed(): void {}

  refused({ code, message }: Remark): void {
    this.die(new EsperantoError(code, message, { mayHaveRun: this.mayHaveRun }));
  }

  abandoned({ code, message }: EsperantoError): void {
    const { mayHaveRun, tuple } = this;
    this.die(new EsperantoError(code, `${describe(tuple.route)} did not finish. ${message}`, { mayHaveRun }));
  }

  abstract expired(): void;

  abstract timedOut(): void;

  /** The signal fired. */
  handleEvent(): void {
    const error = cancelled(this.tuple.route, this.mayHaveRun, this.#signal?.reason);
    this.withdraw();
    this.abort(error);
  }

  abort(error: EsperantoError): void {
    if (this.end()) this.fail(error);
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
    if (!method.startsWith('$')) this.host.context.emit('expired', { id: publicId(this.tuple), to, method, error });
  }

  protected overdue(what: 'timeout' | 'lease', mayHaveRun = this.mayHaveRun): EsperantoError {
    const { route, leaseMs, whereabouts, isConsumed } = this.tuple;
    const outcome =
      what === 'lease'
        ? `was not consumed within its lease of ${formatDuration(leaseMs)}`
        : `timed out after ${formatDuration(this.#timeoutMs)}`;
    const cause =
      this.host.offlineReason() ?? (isConsumed ? 'its reply has not arrived' : (whereabouts ?? 'no answer came'));
    return new EsperantoError('deadline_exceeded', `${describe(route)} ${outcome}: ${cause}.`, { mayHaveRun });
  }
}

function cancelled(addressing: Addressing, mayHaveRun: boolean, cause: unknown): EsperantoError {
  return new EsperantoError('cancelled', `${describe(addressing)} was cancelled.`, { mayHaveRun, cause });
}
