import { EsperantoError } from '../../shared/base/errors.js';
import type { Logger } from '../../shared/base/log.js';
import type { Snapshot, SnapshotSource } from '../store/store.js';
import type { AdminSubject, Readiness } from '../features/admin/route.js';
import type { Mediator } from './mediator.js';
import type { Settings } from './start-options.js';

interface Open {
  readonly mediator: Mediator;
  readonly store: SnapshotSource;
  /** False while another process may have taken over. */
  readonly holds: () => boolean;
}

type State = Open | 'starting' | 'standby' | 'stopping';

/** Whether this process serves its domain now, and with which mediator. The admin port opens before the mediator, and closes after it. */
export class ServingState implements AdminSubject {
  readonly domain: string;
  readonly log: Logger;
  onChange: (() => void) | undefined;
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
