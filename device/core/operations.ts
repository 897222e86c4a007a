import { Deadlines } from '../../shared/base/clock.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { type Audience, Kind } from '../../shared/protocol/gen/pdu_pb.js';
import type { Arrival } from '../../shared/protocol/hop.js';
import { StreamMap } from '../../shared/base/collections.js';
import type { Failure } from '../../shared/protocol/tuple.js';
import type { Context } from './context.js';
import type { CallTerms, WriteTerms } from './call-options.js';
import type { Outgoing } from './flow.js';
import type { Addressing } from './flows.js';
import { cancelled, type Operation, type OperationHost } from './operation.js';
import type { Outbox } from './outbox.js';
import { errorOf, type ReplyReader, Request, type Settlers } from './request.js';
import { Solicitation, type SolicitationListener } from './solicitation.js';
import { Write } from './write.js';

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

  /** This and the next two throw if the tuple cannot be written, and otherwise settle once. */
  request<Result>(
    addressing: Addressing,
    body: Uint8Array,
    terms: CallTerms,
    read: ReplyReader<Result>,
    settlers: Settlers<Result>,
  ): Request<Result> {
    return new Request(this, this.#post(addressing, body, terms, terms.timeoutMs), terms.signal, read, settlers);
  }

  solicit(addressing: Addressing, body: Uint8Array, terms: CallTerms, listener: SolicitationListener): Solicitation {
    return new Solicitation(this, this.#post(addressing, body, terms, terms.timeoutMs), terms.signal, listener);
  }

  write(addressing: Addressing, body: Uint8Array, terms: WriteTerms, settlers: Settlers<void>): Operation {
    if (addressing.kind !== Kind.EVENT || terms.until !== 'consumed') {
      return new Write(this, this.#post(addressing, body, terms, 0), terms, settlers);
    }
    // A publisher does not otherwise hear from its subscribers, so they are asked to answer.
    const timeoutMs = terms.timeoutMs ?? terms.leaseMs ?? this.outbox.defaultLeaseMs;
    const tuple = this.#post({ ...addressing, kind: Kind.SOLICIT }, body, terms, timeoutMs);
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

  replied({ tuple: reply, expiresAtMs }: Arrival): void {
    const operation = this.#byStream.get(reply.route.answeredStream, reply.seq);
    // Only the device that was called can answer.
    if (operation instanceof Request && reply.route.from === operation.tuple.route.mailbox)
      operation.answered(reply, expiresAtMs);
    else if (operation instanceof Solicitation) operation.answered(reply);
    else this.outbox.unhandled(reply);
  }

  audience(audience: Audience): void {
    const operation = this.#byStream.get(audience.stream, audience.seq);
    if (operation instanceof Solicitation) operation.audience(audience);
  }

  began(operation: Operation): void {
    const { route, seq } = operation.tuple;
    this.#byStream.set(route.stream, seq, operation);
  }

  ended({ tuple: { route, seq } }: Operation): void {
    this.#byStream.delete(route.stream, seq);
    if (this.isIdle) this.onIdle?.();
  }

  checkOpen(): void {
    if (this.#closedBecause !== undefined) throw new EsperantoError('failed_precondition', this.#closedBecause.message);
  }

  close(cause: EsperantoError): void {
    this.#closedBecause = cause;
    const awaited = this.#byStream.values();
    // A write that resolved when it was queued is no longer awaited, and would otherwise vanish in silence.
    for (const fate of new Set([...awaited, ...this.outbox.unsafeFates()])) fate.abandoned(cause);
    this.deadlines.clear();
  }

  #post(
    addressing: Addressing,
    body: Uint8Array,
    { leaseMs, signal, event, metadata, key }: CallTerms | WriteTerms,
    timeoutMs: number,
  ): Outgoing {
    this.checkOpen();
    if (signal?.aborted === true) throw cancelled(addressing, false, signal.reason);
    // A call can outlast its tuple, so the outbox alone does not bound them.
    if (this.#byStream.size >= this.context.limits.outboxTuples) {
      const remedy = 'Retry when some have ended, or raise limits.outboxTuples.';
      throw new EsperantoError(
        'resource_exhausted',
        `The outbox is full: ${this.#byStream.size} calls are waiting already. ${remedy}`,
      );
    }
    return this.outbox.write({ addressing, body, leaseMs, timeoutMs, event, metadata, key });
  }
}
