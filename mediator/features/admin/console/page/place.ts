import { useEffect, useState } from 'preact/hooks';
import type { Query } from './api.js';

/** What the page shows. It is kept in the address, so that it can be bookmarked, and Back works. */
export interface Place {
  readonly view: string;
  readonly query: Query;
}

export function linkTo(view: string, query: Query = {}): string {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value !== '')).toString();
  return `#${view}${search === '' ? '' : `?${search}`}`;
}

/** Changes part of the query, without a step in the history for each key that is typed. */
export function refine(changes: Query): void {
  const { view, query } = readPlace();
  history.replaceState(null, '', linkTo(view, { ...query, offset: '', ...changes }));
  dispatchEvent(new HashChangeEvent('hashchange'));
}

export function usePlace(): Place {
  const [place, setPlace] = useState(readPlace);
  useEffect(() => {
    const follow = (): void => setPlace(readPlace());
    addEventListener('hashchange', follow);
    follow();
    return () => removeEventListener('hashchange', follow);
  }, []);
  return place;
}

function readPlace(): Place {
  const [view = '', search = ''] = location.hash.slice(1).split('?');
  return { view: view || 'overview', query: Object.fromEntries(new URLSearchParams(search)) };
}
