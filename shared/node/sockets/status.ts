import type { Clock } from '../../base/clock.js';
import { formatDuration } from '../../base/duration.js';
import { EsperantoError } from '../../base/errors.js';

export interface SocketStatus {
  /** `offline` is after `moveOut`. The set is open: a later release may add to it. */
  readonly state: 'connecting' | 'connected' | 'offline' | 'closed' | (string & {});
  /** This side's `IP:PORT`, while connected. */
  readonly local: string | undefined;
  /** The other side's `IP:PORT`, while connected. For the side that dialled, its access point. */
  readonly remote: string | undefined;
}

/** A link's status, and the paper's rule for sending: go ahead, wait for a while, or fail. */
export class LinkStatus {
  current: SocketStatus = Object.freeze({ state: 'connecting', local: undefined, remote: undefined });
  changed: ((status: SocketStatus) => void) | undefined;
  /** Says why the link is not coming up. */
  explain: (() => string | undefined) | undefined;
  readonly #clock: Clock;
  readonly #waiting = new Set<(failure: EsperantoError | undefined) => void>();
  #cause: EsperantoError | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get state(): SocketStatus['state'] {
    return this.current.state;
  }

  /** What to tell someone who needs the link while it is not established. */
  get failure(): EsperantoError {
    if (this.state === 'closed')
      return this.#cause ?? new EsperantoError('failed_precondition', 'The socket is closed. Open another.');
    const remedy = this.state === 'offline' ? 'has moved out. Call moveIn first' : 'is reconnecting. Give a timeout';
    return new EsperantoError('unavailable', `The socket ${remedy}.`);
  }

  set(state: SocketStatus['state'], local?: string, remote?: string): void {
    const before = this.current;
    if (before.state === 'closed') return;
    if (before.state === state && before.local === local && before.remote === remote) return;
    const status = (this.current = Object.freeze({ state, local, remote }));
    if (state !== 'connecting') {
      for (const settle of [...this.#waiting]) settle(state === 'connected' ? undefined : this.failure);
    }
    // A listener may throw or call back in, and must not do so in the middle of a packet.
    queueMicrotask(() => this.changed?.(status));
  }

  close(cause?: EsperantoError): void {
    if (this.state !== 'closed') this.#cause = cause;
    this.set('closed');
  }

  established(timeoutMs: number): Promise<void> {
    if (this.state === 'connected') return Promise.resolve();
    return this.state === 'connecting' ? this.nextConnected(timeoutMs) : Promise.reject(this.failure);
  }

  /** Waits for the next change to a connected status, even if it is connected now. */
  nextConnected(timeoutMs: number): Promise<void> {
    return new Promise((resolve, reject) => {
      const settle = (failure: EsperantoError | undefined): void => {
        timer.cancel();
        this.#waiting.delete(settle);
        if (failure === undefined) resolve();
        else reject(failure);
      };
      const timer = this.#clock.after(timeoutMs, () => {
        const remedy = this.explain?.() ?? 'Check that the other side is running, or raise timeout.';
        settle(new EsperantoError('unavailable', `No link was established in ${formatDuration(timeoutMs)}. ${remedy}`));
      });
      this.#waiting.add(settle);
    });
  }
}
