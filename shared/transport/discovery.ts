import { type Endpoint, formatEndpoint } from '../base/endpoint.js';
import { EsperantoError, messageOf } from '../base/errors.js';
import type { DialOptions, Failure } from './dial.js';
import { HAS_UDP } from './has-udp.js';
import type { KnownMediator } from './known-mediators.js';
import type { Cancel, Entrant } from './carrier-choice.js';

const NONE_FOUND = 'none without a realm announces itself on this network; start one with --mdns, or give credentials';
const NONE_OF_REALM = "none of this device's realm announces itself on this network; start one with --mdns";

export interface Discovery<Result> {
  /** Which of those announced to try, in order. */
  readonly choose: (announced: readonly Endpoint[]) => readonly KnownMediator[];
  readonly raceOf: (mediators: readonly KnownMediator[]) => Entrant<Result>;
}

/** Asks the network who is there now, and dials them as if they had been given. `entry` is told why that failed. */
export function discover<Result>(
  { network, credentials }: Pick<DialOptions, 'network' | 'credentials'>,
  entry: KnownMediator,
  { choose, raceOf }: Discovery<Result>,
): Entrant<Result> {
  return (won, failed) => {
    const search = new AbortController();
    let cancelRace: Cancel | undefined;
    const fail = (failure: Failure): void => {
      if (search.signal.aborted) return;
      entry.failure = failure;
      failed();
    };
    const dialAll = (announced: readonly Endpoint[]): void => {
      if (!HAS_UDP) return;
      const mediators = choose(announced);
      if (mediators.length === 0) fail(credentials === undefined ? NONE_FOUND : NONE_OF_REALM);
      else if (!search.signal.aborted) cancelRace = raceOf(mediators)(won, () => fail(failureOf(mediators)));
    };
    const found = network.discover?.(credentials?.(), search.signal) ?? Promise.reject(new Error('not available here'));
    found.then(dialAll, (error: unknown) => fail(messageOf(error)));
    return () => {
      search.abort();
      cancelRace?.();
    };
  };
}

/** A refusal stands for all only if all were refused, since it ends the wait of `connect`. */
function failureOf(mediators: readonly KnownMediator[]): Failure {
  const [first] = mediators;
  if (first?.failure !== undefined && mediators.every(({ failure }) => failure instanceof EsperantoError))
    return first.failure;
  return mediators
    .map(({ endpoint, failure = 'no answer' }) => `found ${formatEndpoint(endpoint)}: ${messageOf(failure)}`)
    .join('; ');
}
