import type { Endpoint } from '../platform/endpoint.js';

/** Something that carries datagrams and may lose, repeat, reorder or damage them. Hosts are IP addresses. */
export interface Carrier {
  readonly local: Endpoint;
  /** The receiver owns each datagram, and may decrypt it in place. */
  receive: ((datagram: Uint8Array, from: Endpoint) => void) | undefined;
  /** Told when the network itself says that the other end is not there, as ICMP does. A hint, not a verdict. */
  unreachable: ((cause: string) => void) | undefined;
  /** The carrier owns the datagram afterwards. Never throws. */
  send(datagram: Uint8Array, to: Endpoint): void;
  /** Lets datagrams already given to `send` leave first. */
  close(): void;
}

/** A device's view of the network. */
export interface Network {
  /** The IP addresses of a host name or address, looked up anew. */
  resolve(host: string): Promise<readonly string[]>;
  /** A carrier of its own for talking to one IP address and port. */
  open(to: Endpoint): Promise<Carrier>;
}
