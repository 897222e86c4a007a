import type { Route } from './route.js';

/** Stands for every server of an interface. */
export const ANY_SERVER = '*';

/** What a listener subscribes to. A group's topic is its address. */
export function listenerTopic(interfaceName: string, server: string): string {
  return `${interfaceName} ${server}`;
}

/** The topics whose subscribers get an event. */
export function topicsOf(route: Route): string[] {
  if (route.to !== '') return [route.to];
  return [listenerTopic(route.interface, `${route.from}/${route.source}`), listenerTopic(route.interface, ANY_SERVER)];
}
