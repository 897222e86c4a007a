import { dispatcherAddress } from '../../../shared/protocol/address.js';
import { DOUBTFUL, mergeNotes, subscriptionNote } from '../../../shared/protocol/tuple.js';
import type { Roster } from './roster.js';

/** For each service that an event matched: the pools that it matched, and to what degree. */
export type ServiceMatches = Map<string, Map<string, number>>;

/** An event that its publisher has sent before. */
export interface Resending {
  /** The other domains that it may have been sent to, the latest first. */
  readonly sentTo: readonly string[];
  readonly writtenAtMs: number;
}

/**
 * Gives each service one copy of an event, for the nearest dispatcher. That knows a second copy, so one that is sent again
 * goes where the first probably did, and is marked if it may have gone elsewhere.
 */
export function* copiesForServices(
  roster: Roster,
  matches: ServiceMatches,
  resending: Resending | undefined,
): Generator<[mailbox: string, note: Uint8Array]> {
  for (const [service, pools] of matches) {
    const names = [...pools.keys()].sort();
    const [first = ''] = names;
    const pool = names.find((name) => roster.nearest(service, name).members.length > 0) ?? first;
    const note = subscriptionNote(pool, pools.get(pool));
    const { domain, sinceMs } = roster.nearest(service, pool);
    if (resending === undefined) {
      yield [dispatcherAddress(service, domain), note];
      continue;
    }
    const domains = new Set([...roster.membersOf(service)].map((member) => roster.domainOf(member)));
    const earlier = resending.sentTo.find((sentTo) => domains.has(sentTo));
    // The publisher may have come from a domain that has yet to announce it.
    const isCertain = sinceMs < resending.writtenAtMs && names.length === 1 && domains.size === 1;
    yield [dispatcherAddress(service, earlier ?? domain), isCertain ? note : mergeNotes(note, DOUBTFUL)];
  }
}
