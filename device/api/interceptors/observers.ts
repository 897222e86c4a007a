import { EsperantoError, messageOf } from '../../../shared/base/errors.js';
import { isThenable } from '../../core/runner.js';
import { warn } from '../../core/emitter.js';
import { MUST_NOT_WAIT } from './check.js';
import type { CallOutcome, HandlerObserver } from './types.js';

/** What the interceptors' hooks returned for one call. */
export class Observers {
  #observers: HandlerObserver[] = [];

  /** Throws for a promise: a check that has not finished must not count as passed. */
  add(observer: HandlerObserver | void): void {
    if (isThenable(observer)) {
      observer.then(undefined, () => {});
      throw new Error(`it returned a promise. ${MUST_NOT_WAIT}`);
    }
    if (typeof observer === 'object' && observer !== null) this.#observers.push(observer);
  }

  /** Runs the handler inside every `around`. Returns a function that ends as it did, or throws if it did not start. */
  surround(handler: () => unknown): () => unknown {
    let ending: (() => unknown) | undefined;
    let mayStart = true;
    const start = (): void => {
      if (!mayStart) return;
      mayStart = false;
      try {
        const result = handler();
        ending = () => result;
      } catch (error) {
        ending = () => {
          throw error;
        };
      }
    };
    const enter = (index: number): void => {
      const observer = this.#observers[index];
      if (observer === undefined) start();
      else if (observer.around === undefined) enter(index + 1);
      else {
        const result: unknown = observer.around(() => enter(index + 1));
        if (isThenable(result)) result.then(undefined, warnOf('around'));
      }
    };
    try {
      enter(0);
    } catch (error) {
      if (ending === undefined) throw error;
      warnOf('around')(error);
    } finally {
      mayStart = false;
    }
    if (ending === undefined) throw new Error(`its "around" returned without calling run. ${MUST_NOT_WAIT}`);
    return ending;
  }

  /** Tells each observer once, the innermost first, and never from inside the protocol's own work. */
  end(outcome: CallOutcome): void {
    for (const observer of this.#observers.splice(0).reverse()) {
      Promise.resolve()
        .then(() => observer.ended?.(outcome))
        .catch(warnOf('ended'));
    }
  }

  /** Ends the call for what a hook threw. The hook chooses the code and message, but not `mayHaveRun`. */
  refuse(thrown: unknown, mayHaveRun: boolean): EsperantoError {
    const code = thrown instanceof EsperantoError ? thrown.code : 'internal';
    const message = thrown instanceof EsperantoError ? thrown.message : `An interceptor failed: ${messageOf(thrown)}`;
    const error = new EsperantoError(String(code), message, { mayHaveRun, cause: thrown });
    this.end({ ok: false, error });
    return error;
  }
}

function warnOf(hook: string): (error: unknown) => void {
  return (error) => warn(`An interceptor's "${hook}" failed`, error);
}
