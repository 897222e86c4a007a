/** When to stop waiting, besides when the lane has sent all that it holds. */
export interface Patience {
  /** When its window is full. */
  readonly orBlocked: boolean;
  /** When it gets another sink. Without this, the callback is then dropped. */
  readonly orMoved: boolean;
}

/** Those who wait for a lane to catch up. */
export class DrainWatch {
  #waiters: (Patience & { readonly callback: () => void })[] = [];

  get isEmpty(): boolean {
    return this.#waiters.length === 0;
  }

  add(callback: () => void, patience: Patience): void {
    this.#waiters.push({ ...patience, callback });
  }

  tell(state: 'drained' | 'blocked' | 'moved'): void {
    if (this.isEmpty) return;
    const waiters = this.#waiters;
    this.#waiters = state === 'blocked' ? waiters.filter(({ orBlocked }) => !orBlocked) : [];
    for (const { callback, orBlocked, orMoved } of waiters) {
      if (state === 'drained' || (state === 'blocked' ? orBlocked : orMoved)) callback();
    }
  }
}
