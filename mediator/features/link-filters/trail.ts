// The trail of an event's copy is the domains that it has been in. It stays bound by the link filters of each.
import { mergeNotes, passageNote, readNote, type Tuple } from '../../../shared/protocol/tuple.js';

export function trailOf({ event: { origin, sentTo } }: Tuple, note: Uint8Array): string[] {
  return [...(origin === undefined ? [] : [origin.domain]), ...sentTo, ...readNote(note).passed];
}

/** The note of a copy that has now been in these domains too. One straight from its origin needs no addition. */
export function withPassed(note: Uint8Array, trail: readonly string[], domains: readonly string[]): Uint8Array {
  const further = domains.filter((domain) => !trail.includes(domain));
  return further.length === 0 ? note : mergeNotes(note, passageNote(further));
}
