import { dispatcherAddress } from '../../../shared/protocol/address.js';
import { DOUBTFUL, mergeNotes, subscriptionNote } from '../../../shared/protocol/tuple.js';
import type { Roster } from './roster.js';

/** For each service that an event matched: the pools that it matched, and to what degree. */
export type ServiceMatches = Map<string, Map<string, number>>;

/**
 * Gives each service one copy of an event, for the nearest dispatcher. That knows a second copy, so one that is sent again
 * goes where the first probably did. It is marked, since no mediator knows what another knew of the members then.
 * `sentTo` has the other domains that such an event may have been sent to, the latest first.
 */
export function* copiesForServices(
  roster: Roster,
  matches: ServiceMatches,
  { resent, sentTo }: { readonly resent: boolean; readonly sentTo: readonly string[] },
): Generator<[mailbox: string, note: Uint8Array]> {
  for (const [service, pools] of matches) {
    const names = [...pools.keys()].sort();
    const [first = ''] = names;
    const pool = names.find((name) => roster.nearest(service, name).members.length > 0) ?? first;
    const note = subscriptionNote(pool, pools.get(pool));
    const hasMembers = (domain: string): boolean =>
      [...roster.membersOf(service)].some((member) => roster.domainOf(member) === domain);
    const domain = sentTo.find(hasMembers) ?? roster.nearest(service, pool).domain;
    yield [dispatcherAddress(service, domain), resent ? mergeNotes(note, DOUBTFUL) : note];
  }
}
