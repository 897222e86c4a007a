import type { Route } from './tuple.js';

/** Stands for every server of an interface. */
export const ANY_SERVER = '*';

/** The topic of what `publish` sends. */
export const PUBLISHED = '';

const NAMED = 'name:';
/** No name that a program gives starts with "$". */
const LASTING = `${NAMED}$`;

/** The id of a subscription that outlives its process. */
export function namedId(name: string): string {
  return NAMED + name;
}

/** Likewise, for one that the program did not name: a membership or listener of a device with a state file. */
export function lastingId(digest: string): string {
  return LASTING + digest;
}

export function isLasting(id: string): boolean {
  return id.startsWith(LASTING);
}

/** Whether it outlives its process, be it lasting or named by the program. */
export function isNamed(id: string): boolean {
  return id.startsWith(NAMED);
}

/** What a listener subscribes to. A group's topic is its address. */
export function listenerTopic(interfaceName: string, server: string): string {
  return `${interfaceName} ${server}`;
}

/**
 * What a retain key belongs to. The policy grants calls by method, and nobody can speak as another's peer, so whoever
 * may send within a scope could have sent all else in it. Empty for published events, which share their keys.
 */
export function retentionScopeOf({ to, from, source, service, interface: name, method }: Route): string {
  if (to === '' && name === '') return '';
  return JSON.stringify([to || (service === '' ? `${from}/${source}` : `service:${service}`), name, method]);
}

/** The topics whose subscribers get an event. */
export function topicsOf(route: Route): string[] {
  if (route.to !== '') return [route.to];
  if (route.interface === '') return [PUBLISHED];
  const servers = [`${route.from}/${route.source}`, ANY_SERVER];
  if (route.service !== '') servers.push(`service:${route.service}`);
  return servers.map((server) => listenerTopic(route.interface, server));
}
