import type { EsperantoError } from '../../platform/errors.js';
import type { Tuple } from '../../tuple/tuple.js';
import { AsyncQueue } from '../async-queue.js';
import type { Solicitation, SolicitationListener } from '../delivery/solicitation.js';

export type Answer<Value> =
  | { readonly from: string; readonly ok: true; readonly value: Value }
  /** `error` is a declared exception or an `EsperantoError`. */
  | { readonly from: string; readonly ok: false; readonly error: Error };

export interface RollCallSummary {
  /** Everyone who was asked has answered, and every domain could be asked. */
  readonly complete: boolean;
  /** The devices that were asked and have not answered. */
  readonly missing: readonly string[];
  readonly unreachableDomains: readonly string[];
}

/** The answers to a `solres`, as they come. It ends when all have answered, or at the timeout. */
export interface RollCall<Value> extends AsyncIterable<Answer<Value>> {
  /** Final once the loop has ended. */
  readonly summary: RollCallSummary;
}

export function startRollCall(
  read: (reply: Tuple) => unknown,
  solicit: (listener: SolicitationListener) => Solicitation,
): RollCall<unknown> {
  const answers = new AsyncQueue<Answer<unknown>>(() => solicitation.stop());
  const solicitation = solicit({
    answer(reply) {
      const { from } = reply.route;
      try {
        answers.push({ from, ok: true, value: read(reply) });
      } catch (error) {
        if (!(error instanceof Error)) throw error;
        answers.push({ from, ok: false, error });
      }
    },
    finish: () => answers.end(),
    fail: (error: EsperantoError) => answers.end(error),
  });
  return {
    [Symbol.asyncIterator]: () => answers,
    get summary() {
      const { hasAudience, missing, unreachableDomains } = solicitation;
      const complete = hasAudience && missing.size === 0 && unreachableDomains.length === 0;
      return { complete, missing: [...missing], unreachableDomains: [...unreachableDomains] };
    },
  };
}
