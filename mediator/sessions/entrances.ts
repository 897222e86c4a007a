// A mediator can have two addresses: one to dial directly, and a URL. A device is told of those that it can use.
import type { Greeting, Reception } from '../../shared/protocol/gen/pdu_pb.js';

export const MOST_ORIGINS = 64;
export const LONGEST_ORIGIN = 300;

/** Where devices reach one process. Each is empty if there is none, or the process does not know it. */
export interface Entrance {
  /** `HOST:PORT`. */
  readonly address: string;
  readonly url: string;
}

/** How a device came in, and so how it can be expected to get in elsewhere. */
export type Approach = Pick<Greeting, 'byUrl' | 'origin'>;

export type Entrances = Pick<Reception, 'address' | 'standbys' | 'url' | 'standbyUrls' | 'origins'>;

/** A device that dials directly can take a URL too, and gets that where there is nothing else. */
export function entrancesOf(own: Entrance, standbys: readonly Entrance[], origins: readonly string[]): Entrances {
  const distinct = (addresses: string[]): string[] => [...new Set(addresses)].filter((address) => address !== '');
  return {
    address: own.address || own.url,
    standbys: distinct(standbys.map(({ address, url }) => address || url)),
    url: own.url,
    standbyUrls: distinct(standbys.map(({ url }) => url)),
    origins: [...origins],
  };
}

/** Those of a domain's addresses that are open to such a device. `address` is empty if that one is not. */
export function openTo({ byUrl, origin }: Approach, entrances: Entrances): Pick<Entrances, 'address' | 'standbys'> {
  if (origin !== '' && !entrances.origins.includes(origin)) return { address: '', standbys: [] };
  return byUrl ? { address: entrances.url, standbys: entrances.standbyUrls } : entrances;
}
