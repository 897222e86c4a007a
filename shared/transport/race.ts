import type { Clock, Timer } from '../base/clock.js';

export type Cancel = () => void;

/** Starts one way of getting a result. It reports once at most: never before it returns, nor after it is cancelled. */
export type Entrant<Result> = (won: (result: Result) => void, failed: () => void) => Cancel;

/** Starts each entrant when the one before has failed or has had its head start (RFC 8305). The first result wins. */
export function race<Result>(clock: Clock, headStartMs: number, entrants: readonly Entrant<Result>[]): Entrant<Result> {
  return (won, failed) => {
    const waiting = [...entrants];
    const running = new Map<Entrant<Result>, Cancel>();
    let timer: Timer | undefined;
    const cancel = (): void => {
      timer?.cancel();
      for (const cancelEntrant of running.values()) cancelEntrant();
      running.clear();
    };
    const startNext = (): void => {
      timer?.cancel();
      const entrant = waiting.shift();
      if (entrant === undefined) return running.size === 0 ? failed() : undefined;
      if (waiting.length > 0) timer = clock.after(headStartMs, startNext);
      const handleWon = (result: Result): void => {
        running.delete(entrant);
        cancel();
        won(result);
      };
      const handleFailed = (): void => {
        running.delete(entrant);
        startNext();
      };
      running.set(entrant, entrant(handleWon, handleFailed));
    };
    startNext();
    return cancel;
  };
}
