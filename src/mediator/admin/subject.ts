import { EsperantoError } from '../../platform/errors.js';
import type { Logger } from '../../platform/log.js';
import type { Mediator } from '../mediator.js';
import type { Settings } from '../start-options.js';
import type { Snapshot, SnapshotSource } from '../store/store.js';

export type Readiness = 'ready' | 'starting' | 'stopping' | 'draining' | 'store_failing' | 'retired';

interface Open {
  readonly mediator: Mediator;
  readonly store: SnapshotSource;
}

/** What the admin port shows, and acts on. The port opens before the mediator, and closes after it. */
export class AdminSubject {
  readonly domain: string;
  readonly log: Logger;
  readonly isInRealm: boolean;
  readonly hasToken: boolean;
  onChange: (() => void) | undefined;
  #state: Open | 'starting' | 'stopping' = 'starting';

  constructor({ domain, log, credentials, adminAccess }: Settings) {
    this.domain = domain;
    this.log = log;
    this.isInRealm = credentials !== undefined;
    this.hasToken = adminAccess.token !== undefined;
  }

  get isOpen(): boolean {
    return typeof this.#state !== 'string';
  }

  get readiness(): Readiness {
    if (typeof this.#state === 'string') return this.#state;
    if (this.#state.mediator.isRetired) return 'retired';
    if (this.#state.mediator.drain.isActive) return 'draining';
    return this.#state.mediator.storeHealth.isFailing ? 'store_failing' : 'ready';
  }

  /** Throws `unavailable` unless it is open. */
  mediator(): Mediator {
    return this.#open().mediator;
  }

  async snapshot(): Promise<Snapshot> {
    await this.mediator().flush();
    return this.#open().store.snapshot();
  }

  opened(open: Open): void {
    this.#state = open;
    this.onChange?.();
  }

  stopping(): void {
    this.#state = 'stopping';
    this.onChange?.();
  }

  #open(): Open {
    if (typeof this.#state !== 'string') return this.#state;
    throw new EsperantoError('unavailable', `The mediator is ${this.#state}. Try again.`);
  }
}
