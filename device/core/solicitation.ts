import type { EsperantoError } from '../../shared/base/errors.js';
import { KEPT_BACK } from '../../shared/protocol/hop.js';
import type { Audience } from '../../shared/protocol/gen/pdu_pb.js';
import type { Tuple } from '../../shared/protocol/tuple.js';
import type { Outgoing } from './flow.js';
import { Operation, type OperationHost } from './operation.js';

/** Bounds the answers kept from devices that no mediator has yet named as asked. */
const MOST_UNVOUCHED_ANSWERS = 10_000;

export interface SolicitationListener {
  answer(reply: Tuple): void;
  /** `timeout` is set if some answers never came. */
  finish(timeout: EsperantoError | undefined): void;
  fail(error: EsperantoError): void;
}

/** An event that every subscriber answers. Its mediator says whom it matched, so the caller knows who is missing. */
export class Solicitation extends Operation {
  readonly keepsCopy = true;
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

  /** Comes again each time the tuple is sent again. */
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
