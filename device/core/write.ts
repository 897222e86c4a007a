import type { EsperantoError } from '../../shared/base/errors.js';
import type { WriteTerms } from './call-options.js';
import type { Outgoing } from './flow.js';
import { Operation, type OperationHost } from './operation.js';
import type { Settlers } from './request.js';

/** A one-way tuple, which is watched until it is consumed even when nobody waits that long. */
export class Write extends Operation {
  readonly keepsCopy: boolean;
  readonly #until: WriteTerms['until'];
  readonly #settlers: Settlers<void>;

  constructor(
    host: OperationHost,
    tuple: Outgoing,
    terms: Omit<WriteTerms, 'leaseMs' | 'key'>,
    settlers: Settlers<void>,
  ) {
    super(host, tuple, terms.timeoutMs, terms.signal);
    this.keepsCopy = terms.until === 'consumed';
    this.#until = terms.until;
    this.#settlers = settlers;
    if (!tuple.isUnsaved) this.queued();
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
