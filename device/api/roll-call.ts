import type { EsperantoError } from '../../shared/base/errors.js';
import { publicId, type Tuple } from '../../shared/protocol/tuple.js';
import { asCallError, type Solicitation, type SolicitationListener } from '../core/operations.js';
import { AsyncQueue } from './async-queue.js';
import type { Departure } from './interceptors.js';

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
  departure: Departure | undefined,
): RollCall<unknown> {
  const observed: Answer<unknown>[] = [];
  const tellObservers = (): void =>
    departure?.end({ ok: true, value: { answers: observed, ...summaryOf(solicitation) } });
  const answers = new AsyncQueue<Answer<unknown>>(() => {
    if (!solicitation.isOver) tellObservers();
    solicitation.stop();
  });
  const solicitation = solicit({
    answer(reply) {
      const answer = answerOf(reply, read);
      if (departure !== undefined) observed.push(answer);
      answers.push(answer);
    },
    finish() {
      tellObservers();
      answers.end();
    },
    fail(error: EsperantoError) {
      departure?.end({ ok: false, error });
      answers.end(asCallError(error));
    },
  });
  departure?.written(publicId(solicitation.tuple));
  return {
    [Symbol.asyncIterator]: () => answers,
    get summary() {
      return summaryOf(solicitation);
    },
  };
}

function answerOf(reply: Tuple, read: (reply: Tuple) => unknown): Answer<unknown> {
  const { from } = reply.route;
  try {
    return { from, ok: true, value: read(reply) };
  } catch (error) {
    if (!(error instanceof Error)) throw error;
    return { from, ok: false, error: asCallError(error) };
  }
}

function summaryOf({ hasAudience, missing, unreachableDomains }: Solicitation): RollCallSummary {
  const complete = hasAudience && missing.size === 0 && unreachableDomains.length === 0;
  return { complete, missing: [...missing], unreachableDomains: [...unreachableDomains] };
}
