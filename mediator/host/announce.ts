import { isIPv4 } from 'node:net';
import { isWildcard, type Endpoint, formatEndpoint } from '../../shared/base/endpoint.js';
import { invalid, quote } from '../../shared/base/errors.js';
import { systemClock, systemRandom } from '../../shared/node/platform.js';
import type { Part } from './parts.js';
import type { Settings } from './start-options.js';

export function checkMdns(mdns: unknown, listen: Endpoint): boolean {
  if (typeof mdns !== 'boolean') throw invalid(`mdns is ${quote(mdns)}. Give true or false.`);
  if (!mdns || isIPv4(listen.host) || isWildcard(listen.host)) return mdns;
  throw invalid(
    `mdns announces IPv4 addresses only, but listen is ${quote(formatEndpoint(listen))}. ` +
      'Listen on an IPv4 address or on 0.0.0.0, or leave mdns out.',
  );
}

/** Only a mediator that announces itself loads the library. */
export async function announce(settings: Settings, { host, port }: Endpoint, isReady: () => boolean): Promise<Part> {
  const { Announcer } = await import('../../shared/node/mdns/announcer.js');
  const { domain, log, credentials } = settings;
  return new Announcer({
    clock: systemClock,
    random: systemRandom,
    log,
    domain,
    listen: isWildcard(host) ? { port } : { host, port },
    membership: credentials?.(),
    isReady,
  });
}
