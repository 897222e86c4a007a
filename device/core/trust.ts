import { EsperantoError } from '../../shared/base/errors.js';
import type { Credentials, Identity } from '../../shared/base/identity.js';
import type { StateFile } from './state/state-file.js';

/** Which mediators a device believes: those of its realm, but for the ones that it has heard are revoked. */
export class Trust {
  readonly #credentials: Credentials | undefined;
  readonly #state: StateFile | undefined;
  readonly #revoked = new Set<string>();

  constructor(credentials: Credentials | undefined, state: StateFile | undefined) {
    this.#credentials = credentials;
    this.#state = state;
    for (const { key } of state?.load('revocations') ?? []) this.#revoked.add(key);
  }

  vet({ name, serial }: Identity): EsperantoError | undefined {
    if (!this.#revoked.has(serial)) return undefined;
    return new EsperantoError(
      'unauthenticated',
      `The credentials of the mediator of ${name} have been revoked. Use another mediator.`,
    );
  }

  /** Each carries the realm's signature, so no mediator can talk a device out of trusting another. */
  learn(revocations: readonly Uint8Array[]): void {
    const membership = this.#credentials?.();
    for (const bytes of revocations) {
      try {
        const serial = membership?.verifyRevocation(bytes).serial;
        if (serial === undefined || this.#revoked.has(serial)) continue;
        this.#revoked.add(serial);
        const kept = new Uint8Array(bytes);
        this.#state?.journal.record('revocations', serial, () => kept);
      } catch (error) {
        if (!(error instanceof EsperantoError)) throw error;
      }
    }
  }
}
