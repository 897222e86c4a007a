import { createSocket } from 'node:dgram';
import multicastDns from 'multicast-dns';
import { Alarm, type Clock } from '../../base/clock.js';
import { type Endpoint, formatEndpoint } from '../../base/endpoint.js';
import type { Membership } from '../../base/identity.js';
import { currentSegments, MDNS_GROUP, mediatorsIn, realmTextOf, SERVICE } from './records.js';

const PATIENCE_MS = 1_000;
/** How long after the first answer the others may take. */
const GATHERING_MS = 100;
const MOST_FOUND = 16;
/** So that one talkative host cannot crowd out the rest. */
const MOST_FROM_ONE_HOST = 4;

/**
 * Asks once, on every interface, for the mediators of a realm, or for those without one. The quickest comes first.
 * It is a one-shot query (RFC 6762, 5.1): the answers come by unicast, and nothing is left open or remembered.
 */
export function browse(clock: Clock, membership: Membership | undefined, signal: AbortSignal): Promise<Endpoint[]> {
  return new Promise((resolve) => {
    signal.throwIfAborted();
    const realmText = realmTextOf(membership);
    const found = new Map<string, { endpoint: Endpoint; from: string }>();
    const note = (endpoint: Endpoint, from: string): void => {
      const key = formatEndpoint(endpoint);
      const fromThere = [...found.values()].filter((other) => other.from === from).length;
      if (found.has(key) || found.size >= MOST_FOUND || fromThere >= MOST_FROM_ONE_HOST) return;
      found.set(key, { endpoint, from });
      alarm.ringBy(clock.now() + GATHERING_MS);
    };
    const askers = currentSegments().map(({ address }) =>
      ask(address, (response, from) => {
        for (const endpoint of mediatorsIn(response, realmText, from)) note(endpoint, from);
      }),
    );
    const finish = (): void => {
      alarm.cancel();
      signal.removeEventListener('abort', finish);
      for (const asker of askers) asker.destroy();
      resolve([...found.values()].map(({ endpoint }) => endpoint));
    };
    const alarm = new Alarm(clock, finish);
    alarm.ringBy(clock.now() + PATIENCE_MS);
    signal.addEventListener('abort', finish);
  });
}

/** An interface that cannot multicast, or has just gone, brings no answers, and must not spoil those of the others. */
function ask(
  address: string,
  heard: (response: multicastDns.ResponsePacket, from: string) => void,
): multicastDns.MulticastDNS {
  const socket = createSocket('udp4');
  const mdns = multicastDns({ socket, bind: false, multicast: false });
  mdns.on('error', () => {});
  mdns.on('response', (response, from) => from.port === MDNS_GROUP.port && heard(response, from.address));
  socket.bind({ address, port: 0, exclusive: true }, () => {
    try {
      socket.setMulticastInterface(address);
      mdns.query([{ name: SERVICE, type: 'PTR' }], MDNS_GROUP);
    } catch {
      mdns.destroy();
    }
  });
  return mdns;
}
