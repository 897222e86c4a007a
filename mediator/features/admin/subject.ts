import { EsperantoError } from '../../../shared/base/errors.js';
import type { Logger } from '../../../shared/base/log.js';
import type { Mediator } from '../../host/mediator.js';
import type { Settings } from '../../host/start-options.js';
import type { Snapshot, SnapshotSource } from '../../store/store.js';

export type Readiness = 'ready' | 'starting' | 'standby' | 'stopping' | 'draining' | 'store_failing' | 'retired';

interface Open {
  readonly mediator: Mediator;
  readonly store: SnapshotSource;
  /** False while another process may have taken over. */
  readonly holds: () => boolean;
}

type State = Open | 'starting' | 'standby' | 'stopping';

/** What the admin port shows, and acts on. The port opens before the mediator, and closes after it. */
export class AdminSubject {
  readonly domain: string;
  readonly log: Logger;
  onChange: (() => void) | undefined;
  /** On a standby: where the active mediator takes devices, if that is known. */
  activeAddress: string | undefined;
  #latest: State = 'starting';

  constructor({ domain, log }: Settings) {
    this.domain = domain;
    this.log = log;
  }

  get #state(): State {
    return typeof this.#latest === 'string' || this.#latest.holds() ? this.#latest : 'standby';
  }

  get isOpen(): boolean {
    return typeof this.#state !== 'string';
  }

  get readiness(): Readiness {
    const state = this.#state;
    if (typeof state === 'string') return state;
    if (state.mediator.isRetired) return 'retired';
    if (state.mediator.drain.isActive) return 'draining';
    return state.mediator.storeHealth.isFailing ? 'store_failing' : 'ready';
  }

  /** Throws `unavailable` unless it is open. */
  mediator(): Mediator {
    return this.#open().mediator;
  }

  async snapshot(): Promise<Snapshot> {
    await this.mediator().flush();
    return this.#open().store.snapshot();
  }

  /** Nothing follows `stopping`. */
  enter(state: State): void {
    if (this.#latest !== 'stopping') this.#latest = state;
    this.onChange?.();
  }

  #open(): Open {
    const state = this.#state;
    if (typeof state !== 'string') return state;
    const which =
      this.activeAddress === undefined ? 'whose /readyz answers 200' : `which takes devices at ${this.activeAddress}`;
    const message =
      state === 'standby'
        ? `This mediator is a standby. Ask the active one, ${which}.`
        : `The mediator is ${state}. Try again.`;
    throw new EsperantoError('unavailable', message);
  }
}
