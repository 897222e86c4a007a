import { dispatcherAddress } from '../../../shared/protocol/address.js';
import { DOUBTFUL, mergeNotes, subscriptionNote } from '../../../shared/protocol/tuple.js';
import type { Routes } from '../../routing/routes.js';
import type { Roster } from './roster.js';

/** The pools of a service that an event matched: to what degree, and one device that subscribes so. */
export type MatchedPools = Map<string, { readonly degree: number; readonly device: string }>;
export type ServiceMatches = Map<string, MatchedPools>;

/**
 * Gives each service one copy of an event, for the nearest dispatcher. That knows a second copy, so one that is sent again
 * goes where the first probably did. It is marked, since no mediator knows what another knew of the members then.
 * `sentTo` has the other domains that such an event may have been sent to, the latest first.
 */
export function* copiesForServices(
  { roster, routes }: { readonly roster: Roster; readonly routes: Pick<Routes, 'hostOf'> },
  matches: ServiceMatches,
  { resent, sentTo }: { readonly resent: boolean; readonly sentTo: readonly string[] },
): Generator<[mailbox: string, note: Uint8Array]> {
  for (const [service, pools] of matches) {
    const names = [...pools.keys()].sort();
    const [first = ''] = names;
    const pool = names.find((name) => roster.nearest(service, name).members.length > 0) ?? first;
    const { degree, device = '' } = pools.get(pool) ?? {};
    const [note, nearest] = [subscriptionNote(pool, degree), roster.nearest(service, pool)];
    const hasMembers = (domain: string): boolean =>
      [...roster.membersOf(service)].some((member) => roster.domainOf(member) === domain);
    // With no member in reach it joins the queue for where they were, or it would overtake what waits there.
    const domain = sentTo.find(hasMembers) ?? (nearest.members.length > 0 ? nearest.domain : routes.hostOf(device));
    yield [dispatcherAddress(service, domain), resent ? mergeNotes(note, DOUBTFUL) : note];
  }
}
