import type { Clock } from '../../../shared/base/clock.js';
import type { Listing, PageQuery } from '../../api-views.js';

const VISITS_PER_TURN = 500;

/** Visits a collection of any size, and lets the mediator get on with its work in between. */
export async function walk<Item>(clock: Clock, items: Iterable<Item>, visit: (item: Item) => void): Promise<void> {
  let visits = 0;
  for (const item of items) {
    visit(item);
    if (++visits % VISITS_PER_TURN === 0) await new Promise<void>((resume) => clock.after(0, resume));
  }
}

export function searchFor(search: string): (...texts: string[]) => boolean {
  const wanted = search.toLowerCase();
  return (...texts) => wanted === '' || texts.some((text) => text.toLowerCase().includes(wanted));
}

export function pageOf<Item, View>(
  all: readonly Item[],
  { offset, limit }: PageQuery,
  viewOf: (item: Item) => View,
): Listing<View> {
  return { total: all.length, offset, items: all.slice(offset, offset + limit).map(viewOf) };
}
