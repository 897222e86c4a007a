import { BlockList } from 'node:net';
import { networkInterfaces } from 'node:os';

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
