import type { Endpoint } from '../base/endpoint.js';
import type { EsperantoError } from '../base/errors.js';
import type { Membership } from '../base/identity.js';

/** Where a datagram came from. A TCP port and the UDP port of the same number are different places. */
export interface Peer extends Endpoint {
  readonly overStream?: boolean;
  /**
   * Which of our addresses it was sent to, where a carrier has several. The answer must come from that one.
   * For a stream it is the address that opened it, which may be a proxy's.
   */
  readonly via?: string;
  /** Where a carrier closes what stays silent: lets this peer stay so for that much longer. */
  readonly allowSilence?: (durationMs: number) => void;
  /** Where a carrier can tell that this peer's stream has ended: calls back then. */
  readonly whenEnded?: (callback: () => void) => void;
}

/** The cause with which a carrier says that this machine has lost its own network. */
export const NO_ROUTE = 'network unreachable';

/** Something that carries datagrams and may lose, repeat, reorder or damage them. Hosts are IP addresses. */
export interface Carrier {
  readonly local: Endpoint;
  /** The receiver owns each datagram, and may decrypt it in place or free it. */
  receive: ((datagram: Uint8Array, from: Peer) => void) | undefined;
  /**
   * Told when the network itself says that the other end is not there, as ICMP does. A hint, not a verdict.
   * An error says that the other end has refused this stream.
   */
  unreachable: ((cause: string | EsperantoError) => void) | undefined;
  /** Told of an address of this machine that a peer has used. A machine can have more than its interfaces list. */
  reachedAt?(address: string): void;
  /** Memory that the carrier can use again, for a datagram that must be sent or dropped before the next is made. */
  allocate?(bytes: number, to: Peer): Uint8Array | undefined;
  /** The carrier owns the datagram afterwards. Never throws. */
  send(datagram: Uint8Array, to: Peer): void;
  /** Lets datagrams already given to `send` leave first. */
  close(): void;
}

/** A device's view of the network. */
export interface Network {
  /** In a browser: that of the page, which a mediator must have been told to admit. */
  readonly origin?: string | undefined;
  /** The IP addresses of a host name or address, looked up anew. */
  resolve(host: string): Promise<readonly string[]>;
  /** Where the mediators of this member's realm, or those of none, say that they are now. Nothing vouches for it. */
  discover?(membership: Membership | undefined, signal: AbortSignal): Promise<readonly Endpoint[]>;
  /** A carrier of its own for talking to one IP address and port. A browser has none. */
  open?(to: Endpoint): Promise<Carrier>;
  /**
   * Like `open`, but the datagrams travel in a stream, for paths that block UDP. Resolves once the other end has
   * accepted the stream, and the carrier reports its end as `unreachable`. `signal` gives up the opening.
   * The host of a URL has not been resolved, since a proxy may be the only one that can.
   */
  openStream?(to: Endpoint, signal?: AbortSignal): Promise<Carrier>;
  /** Calls back whenever the network may have come, gone or changed, until the function that it returns is called. */
  watch?(changed: () => void): () => void;
}
