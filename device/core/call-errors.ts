import { EsperantoError } from '../../shared/base/errors.js';

const fromCalls = new WeakSet<EsperantoError>();

/** Marks what a call fails with, on its way to the application. */
export function asCallError<Thrown>(error: Thrown): Thrown {
  if (error instanceof EsperantoError) fromCalls.add(error);
  return error;
}

/**
 * Whether a handler made the error that it threw. One that escaped from a call of its own speaks of that call: passed
 * on, its `unimplemented` or `permission_denied` would be taken for the handler's answer.
 */
export function isHandlersOwn(thrown: unknown): thrown is EsperantoError {
  return thrown instanceof EsperantoError && !fromCalls.has(thrown);
}
