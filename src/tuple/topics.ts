import type { Route } from './route.js';

/** Stands for every server of an interface. */
export const ANY_SERVER = '*';

/** The topic of what `publish` sends. */
export const PUBLISHED = '';

const NAMED = 'name:';

/** The id of a subscription that outlives its process. */
export function namedId(name: string): string {
  return NAMED + name;
}

export function isNamed(id: string): boolean {
  return id.startsWith(NAMED);
}

/** What a listener subscribes to. A group's topic is its address. */
export function listenerTopic(interfaceName: string, server: string): string {
  return `${interfaceName} ${server}`;
}

/** The topics whose subscribers get an event. */
export function topicsOf(route: Route): string[] {
  if (route.to !== '') return [route.to];
  if (route.interface === '') return [PUBLISHED];
  return [listenerTopic(route.interface, `${route.from}/${route.source}`), listenerTopic(route.interface, ANY_SERVER)];
}
