import { Deadlines } from '../../platform/deadlines.js';
import { EsperantoError } from '../../platform/errors.js';
import { type Audience, Kind } from '../../tuple/gen/pdu_pb.js';
import type { Arrival } from '../../tuple/hop.js';
import type { Context } from '../context.js';
import type { CallTerms, WriteTerms } from './call-options.js';
import type { Addressing } from './flows.js';
import type { Operation, OperationHost } from './operation.js';
import type { Outbox } from './outbox.js';
import { type ReplyReader, Request, type Settlers } from './request.js';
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
  readonly #byStream = new Map<string, Map<number, Operation>>();
  #count = 0;
  #closedBecause: EsperantoError | undefined;

  constructor(context: Context, outbox: Outbox, offlineReason: () => string | undefined) {
    this.context = context;
    this.outbox = outbox;
    this.offlineReason = offlineReason;
    this.deadlines = new Deadlines(context.clock, (operation) => operation.timedOut());
  }

  get isIdle(): boolean {
    return this.#count === 0;
  }

  /** These three throw if the tuple cannot be written, and otherwise settle once. */
  request<Result>(
    addressing: Addressing,
    body: Uint8Array,
    terms: CallTerms,
    read: ReplyReader<Result>,
    settlers: Settlers<Result>,
  ): Request<Result> {
    this.checkOpen();
    return new Request(this, addressing, body, terms, read, settlers);
  }

  solicit(addressing: Addressing, body: Uint8Array, terms: CallTerms, listener: SolicitationListener): Solicitation {
    this.checkOpen();
    return new Solicitation(this, addressing, body, terms, listener);
  }

  write(addressing: Addressing, body: Uint8Array, terms: WriteTerms, settlers: Settlers<void>): void {
    this.checkOpen();
    if (addressing.kind !== Kind.EVENT || terms.until !== 'consumed')
      return void new Write(this, addressing, body, terms, settlers);
    // A publisher does not otherwise hear from its subscribers, so they are asked to answer.
    const { leaseMs, timeoutMs = leaseMs, signal } = terms;
    const solicitation = this.solicit(
      { ...addressing, kind: Kind.SOLICIT },
      body,
      { leaseMs, timeoutMs, signal },
      {
        answer: () => {},
        finish: (timeout) => {
          if (timeout === undefined) return settlers.resolve();
          this.outbox.withdraw(solicitation.tuple, solicitation.tuple.expiresAtMs);
          settlers.reject(timeout);
        },
        fail: (error) => settlers.reject(error),
      },
    );
  }

  replied({ tuple: reply, expiresAtMs }: Arrival): void {
    const operation = this.#byStream.get(reply.route.answeredStream)?.get(reply.seq);
    // Only the device that was called can answer.
    if (operation instanceof Request && reply.route.from === operation.tuple.route.mailbox)
      operation.answered(reply, expiresAtMs);
    else if (operation instanceof Solicitation) operation.answered(reply);
  }

  audience(audience: Audience): void {
    const operation = this.#byStream.get(this.outbox.flows.events.stream)?.get(audience.seq);
    if (operation instanceof Solicitation) operation.audience(audience);
  }

  began(operation: Operation): void {
    const { route, seq } = operation.tuple;
    const bySeq = this.#byStream.get(route.stream);
    if (bySeq === undefined) this.#byStream.set(route.stream, new Map([[seq, operation]]));
    else bySeq.set(seq, operation);
    this.#count++;
  }

  ended({ tuple: { route, seq } }: Operation): void {
    const bySeq = this.#byStream.get(route.stream);
    if (bySeq?.delete(seq) === true && bySeq.size === 0) this.#byStream.delete(route.stream);
    if (--this.#count === 0) this.onIdle?.();
  }

  checkOpen(): void {
    if (this.#closedBecause !== undefined) throw new EsperantoError('failed_precondition', this.#closedBecause.message);
  }

  close(cause: EsperantoError): void {
    this.#closedBecause = cause;
    const awaited = [...this.#byStream.values()].flatMap((bySeq) => [...bySeq.values()]);
    // A write that resolved when it was queued is no longer awaited, and would otherwise vanish in silence.
    for (const fate of new Set([...awaited, ...this.outbox.unsafeFates()])) fate.abandoned(cause);
    this.deadlines.clear();
  }
}
