import { platform } from '#platform';
import { invalid, quote } from '../../../shared/base/errors.js';
import { editDistance } from '../../../shared/base/spelling.js';
import type { Interceptor } from './types.js';

const MOST_INTERCEPTORS = 64;
const MOST_TYPING_SLIPS = 2;

export const MUST_NOT_WAIT =
  'A hook that waited would let later calls overtake. Do the waiting in the caller or handler.';

export function checkInterceptors(interceptors: readonly Interceptor[] = []): readonly Interceptor[] {
  const given: unknown = interceptors;
  if (!Array.isArray(given) || given.length > MOST_INTERCEPTORS) {
    throw invalid(`interceptors is ${quote(given)}. Give an array of at most ${MOST_INTERCEPTORS}.`);
  }
  return Array.from(interceptors, (interceptor, index) => {
    checkHooks(interceptor, `interceptors[${index}]`);
    return interceptor;
  });
}

function checkHooks(interceptor: unknown, what: string): void {
  const names = ['outgoing', 'incoming'];
  const hookOf = (name: string): unknown =>
    typeof interceptor === 'object' && interceptor !== null ? Reflect.get(interceptor, name) : undefined;
  if (names.every((name) => hookOf(name) === undefined)) {
    throw invalid(`${what} is ${quote(interceptor)} with no hook. Give an object with "outgoing", "incoming" or both.`);
  }
  for (const name of names) {
    const hook = hookOf(name);
    if (hook === undefined) refuseMisspelling(interceptor, name, what);
    if (platform.types.isAsyncFunction(hook)) throw invalid(`${what}.${name} is async. ${MUST_NOT_WAIT}`);
    if (hook !== undefined && typeof hook !== 'function')
      throw invalid(`${what}.${name} is ${quote(hook)}. Give a function.`);
  }
}

/** An interceptor may have members of its own, but a guard under a misspelt name would silently let everything in. */
function refuseMisspelling(interceptor: unknown, hook: string, what: string): void {
  for (let at = interceptor; typeof at === 'object' && at !== null; at = Reflect.getPrototypeOf(at)) {
    const slip = Object.getOwnPropertyNames(at).find((name) => editDistance(name, hook) <= MOST_TYPING_SLIPS);
    if (slip !== undefined && slip !== hook)
      throw invalid(`${what} has no hook ${quote(slip)}. Did you mean "${hook}"?`);
  }
}
