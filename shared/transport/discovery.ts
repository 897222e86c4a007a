import { type Endpoint, formatEndpoint } from '../base/endpoint.js';
import { EsperantoError, messageOf } from '../base/errors.js';
import type { Credentials } from '../base/identity.js';
import type { Network } from './carrier.js';
import type { Failure } from './dial.js';
import type { KnownMediator } from './known-mediators.js';
import type { Cancel, Entrant } from './carrier-choice.js';

const NONE_FOUND = 'none without a realm announces itself on this network; start one with --mdns, or give credentials';
const NONE_OF_REALM = "none of this device's realm announces itself on this network; start one with --mdns";

export type Search = NonNullable<Network['discover']>;

export interface Discovery<Result> {
  /** Which of those announced to try, in order. */
  readonly choose: (announced: readonly Endpoint[]) => readonly KnownMediator[];
  readonly raceOf: (mediators: readonly KnownMediator[]) => Entrant<Result>;
}

/** Asks the network who is there now, and dials them as if they had been given. `entry` is told why that failed. */
export function discover<Result>(
  search: Search,
  credentials: Credentials | undefined,
  entry: KnownMediator,
  { choose, raceOf }: Discovery<Result>,
): Entrant<Result> {
  return (won, failed) => {
    const searching = new AbortController();
    let cancelRace: Cancel | undefined;
    const fail = (failure: Failure): void => {
      if (searching.signal.aborted) return;
      entry.failure = failure;
      failed();
    };
    const dialAll = (announced: readonly Endpoint[]): void => {
      const mediators = choose(announced);
      if (mediators.length === 0) fail(credentials === undefined ? NONE_FOUND : NONE_OF_REALM);
      else if (!searching.signal.aborted) cancelRace = raceOf(mediators)(won, () => fail(failureOf(mediators)));
    };
    search(credentials?.(), searching.signal).then(dialAll, (error: unknown) => fail(messageOf(error)));
    return () => {
      searching.abort();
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
