import { EsperantoError, messageOf } from '../../shared/base/errors.js';
import type { Failure, Tuple } from '../../shared/protocol/tuple.js';
import type { Outgoing } from './flow.js';
import type { Addressing } from './flows.js';
import { describe, Operation, type OperationHost } from './operation.js';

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

/** A call that waits for one reply. */
export class Request<Result = unknown> extends Operation {
  readonly keepsCopy = true;
  readonly #read: ReplyReader<Result>;
  readonly #settlers: Settlers<Result>;

  constructor(
    host: OperationHost,
    tuple: Outgoing,
    signal: AbortSignal | undefined,
    read: ReplyReader<Result>,
    settlers: Settlers<Result>,
  ) {
    super(host, tuple, tuple.timeoutMs, signal);
    this.#read = read;
    this.#settlers = settlers;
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
    if (!this.tuple.isConsumed && (this.isOver || !this.mayHaveRun || this.tuple.timeoutMs <= this.tuple.leaseMs)) {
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
    } else if (tuple.isConsumed) this.host.outbox.remove(tuple);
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
