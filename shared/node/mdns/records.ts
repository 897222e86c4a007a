import { createHash, X509Certificate } from 'node:crypto';
import { BlockList } from 'node:net';
import { networkInterfaces } from 'node:os';
import type { ResponsePacket } from 'multicast-dns';
import { type Endpoint, isLoopback } from '../../base/endpoint.js';
import type { Membership } from '../../base/identity.js';

// A mediator as a DNS-SD service (RFC 6763): the records that it announces, and what a device reads from them.

export type DnsRecord = ResponsePacket['answers'][number];

export const SERVICE = '_esperanto._udp.local';
export const ALL_SERVICES = '_services._dns-sd._udp.local';
const VERSION = 'txtvers=1';
/** Of a domain's name, so that it fits a DNS label of 63 bytes along with the suffix, and a text of 255. */
const NAME_BYTES = { label: 48, text: 240 } as const;

export interface Service {
  readonly domain: string;
  /** Random, so that no other host claims the names that end in it. */
  readonly suffix: string;
  readonly port: number;
  /** From `realmTextOf`. */
  readonly realmText: string;
}

/** Lets a device skip the mediators that it could not use. It proves nothing: the handshake does. */
export function realmTextOf(membership: Membership | undefined): string {
  if (membership === undefined) return 'realm=none';
  const { raw } = new X509Certificate(membership.tls.realmPem);
  return `realm=${createHash('sha256').update(raw).digest('hex').slice(0, 16)}`;
}

/** The service's pointer comes first. */
export function recordsOf({ domain, suffix, port, realmText }: Service, address: string): DnsRecord[] {
  const instance = `${shorten(domain, NAME_BYTES.label).replaceAll('.', '-')}-${suffix}.${SERVICE}`;
  const host = `esperanto-${suffix}.local`;
  return [
    { type: 'PTR', name: SERVICE, data: instance },
    { type: 'SRV', name: instance, data: { target: host, port } },
    { type: 'TXT', name: instance, data: [VERSION, `domain=${shorten(domain, NAME_BYTES.text)}`, realmText] },
    { type: 'A', name: host, data: address },
  ];
}

/** Where the response says that mediators of this realm are. Anyone on the network may have written it. */
export function mediatorsIn({ answers, additionals }: ResponsePacket, realmText: string, from: string): Endpoint[] {
  const records = [...answers, ...additionals].filter((record) => 'ttl' in record && record.ttl !== 0);
  const named = (name: string): DnsRecord[] => records.filter((record) => isSameName(record.name, name));
  const isOurs = (record: DnsRecord): boolean => {
    const texts = record.type === 'TXT' ? [record.data].flat().map(String) : [];
    return texts.includes(VERSION) && texts.includes(realmText);
  };
  // Only the first: a mediator answers for itself, and a packet full of pointers should not be searched for each.
  const [pointer] = named(SERVICE);
  const instance = pointer?.type === 'PTR' ? named(pointer.data) : [];
  const place = instance.find((record) => record.type === 'SRV')?.data;
  if (place === undefined || place.port === 0 || !instance.some(isOurs)) return [];
  return named(place.target).flatMap((record) =>
    record.type === 'A' && isCredible(record.data, from) ? [{ host: record.data, port: place.port }] : [],
  );
}

export function isSameName(a: string, b: string): boolean {
  return a.toLowerCase() === b.toLowerCase();
}

/** Another machine must not point a device at the device's own loopback, which it trusts without credentials. */
function isCredible(address: string, from: string): boolean {
  const firstByte = Number.parseInt(address);
  return firstByte > 0 && firstByte < 224 && (!isLoopback(address) || isLoopback(from));
}

function shorten(text: string, mostBytes: number): string {
  return text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(mostBytes)).read);
}

export const MDNS_GROUP = { address: '224.0.0.251', port: 5353 } as const;
const MOST_SEGMENTS = 64;

/** One IPv4 address of this machine, and the subnet that it is on. Multicast is sent and heard on each by itself. */
export interface Segment {
  readonly address: string;
  readonly prefixLength: number;
}

/** Those of the interfaces that are up now. */
export function currentSegments(isWanted: (address: string) => boolean = () => true): Segment[] {
  return Object.values(networkInterfaces())
    .flatMap((addresses) => addresses ?? [])
    .filter(({ family, address }) => family === 'IPv4' && isWanted(address))
    .slice(0, MOST_SEGMENTS)
    .map(({ address, cidr }) => ({ address, prefixLength: Number(cidr?.split('/')[1] ?? 32) }));
}

export function subnetOf({ address, prefixLength }: Segment): BlockList {
  const subnet = new BlockList();
  subnet.addSubnet(address, prefixLength);
  return subnet;
}
