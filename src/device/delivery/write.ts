import type { EsperantoError } from '../../platform/errors.js';
import type { WriteTerms } from './call-options.js';
import type { Addressing } from './flows.js';
import { Operation, type OperationHost } from './operation.js';
import type { Settlers } from './request.js';

/** A one-way tuple, which is watched until it is consumed even when nobody waits that long. */
export class Write extends Operation {
  readonly keepsCopy: boolean;
  readonly #settlers: Settlers<void>;

  constructor(
    host: OperationHost,
    addressing: Addressing,
    body: Uint8Array,
    terms: WriteTerms,
    settlers: Settlers<void>,
  ) {
    super(host, { addressing, body, leaseMs: terms.leaseMs, timeoutMs: 0 }, terms.timeoutMs, terms.signal);
    this.keepsCopy = terms.until === 'consumed';
    this.#settlers = settlers;
    if (terms.until === 'queued') this.consumed();
  }

  override stored(): void {
    if (!this.keepsCopy) this.consumed();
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
    const error = this.overdue('timeout');
    this.withdraw();
    this.abort(error);
  }

  protected fail(error: EsperantoError): void {
    this.#settlers.reject(error);
  }
}
