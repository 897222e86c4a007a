// A mediator acknowledges much without a commit: a duplicate, a subscription it has, a read. The fencing token cannot
// stop that, so all that a core hears and says passes a gate, which is shut whenever its lease may have run out.
import type { Carrier, Peer } from '../../../shared/transport/carrier.js';
import {
  connectionIdOf,
  encodeRefusal,
  FINISH,
  HELLO,
  isKnock,
  isPacket,
  PACKET_OVERHEAD_BYTES,
  STANDING_BY,
  UNKNOWN_CONNECTION,
} from '../../../shared/transport/packets.js';
import { asBuffer, systemClock } from '../../../shared/node/platform.js';
import type { Endpoint } from '../../../shared/base/endpoint.js';
import { EsperantoError } from '../../../shared/base/errors.js';
import type { Identity } from '../../../shared/base/identity.js';
import type { LinkCarrier, LinkReader, LinkStream } from '../../links/links.js';

interface Authority {
  readonly holds: boolean;
}

/** What a port does with no core behind it. The answer is no larger than the datagram, and sends a device on at once. */
export function turnAway(port: Carrier, bytes: Uint8Array, from: Peer): void {
  const datagram = asBuffer(bytes);
  const [kind = 0] = datagram;
  const isLong = datagram.length > PACKET_OVERHEAD_BYTES;
  const isDialling = isKnock(datagram) || (isLong && kind === HELLO);
  if (!isDialling && !(isLong && (kind === FINISH || isPacket(datagram)))) return;
  port.send(encodeRefusal(connectionIdOf(datagram), isDialling ? STANDING_BY : UNKNOWN_CONNECTION), from);
}

export class GatedCarrier implements Carrier {
  readonly local: Endpoint;
  receive: Carrier['receive'];
  unreachable: Carrier['unreachable'];
  readonly #port: Carrier;
  readonly #authority: Authority;

  constructor(port: Carrier, authority: Authority) {
    this.#port = port;
    this.#authority = authority;
    this.local = port.local;
    port.receive = (datagram, from) => {
      if (this.receive !== undefined && authority.holds) this.receive(datagram, from);
      else turnAway(port, datagram, from);
    };
  }

  allocate(bytes: number, to: Peer): Uint8Array | undefined {
    return this.#port.allocate?.(bytes, to);
  }

  send(datagram: Uint8Array, to: Peer): void {
    if (this.#authority.holds) this.#port.send(datagram, to);
  }

  /** The port stays open. */
  close(): void {
    this.receive = undefined;
  }
}

export class GatedLinkCarrier implements LinkCarrier {
  readonly address: string;
  accept: LinkCarrier['accept'];
  readonly #carrier: LinkCarrier;
  readonly #authority: Authority;

  constructor(carrier: LinkCarrier, authority: Authority) {
    this.#carrier = carrier;
    this.#authority = authority;
    this.address = carrier.address;
    carrier.accept = (stream) => {
      if (this.accept !== undefined && authority.holds) this.accept(new GatedStream(stream, authority));
      else stream.close();
    };
  }

  dial(address: string): LinkStream {
    return new GatedStream(this.#carrier.dial(address), this.#authority);
  }
}

/** A stream may not lose a frame and go on, so it breaks at the first that meets a shut gate. */
class GatedStream implements LinkStream {
  reader: LinkReader | undefined;
  readonly authenticates: boolean;
  readonly #stream: LinkStream;
  readonly #authority: Authority;
  #isBroken = false;

  constructor(stream: LinkStream, authority: Authority) {
    this.#stream = stream;
    this.#authority = authority;
    this.authenticates = stream.authenticates ?? false;
    stream.reader = {
      identified: (peer) => this.reader?.identified?.(peer),
      frame: (bytes) => (this.#passes() ? this.reader?.frame(bytes) : undefined),
      closed: (cause) => this.reader?.closed(cause),
    };
  }

  get peer(): Identity | undefined {
    return this.#stream.peer;
  }

  send(frame: Uint8Array): void {
    if (this.#passes()) this.#stream.send(frame);
  }

  close(): void {
    this.reader = undefined;
    this.#stream.close();
  }

  #passes(): boolean {
    if (this.#isBroken || this.#authority.holds) return !this.#isBroken;
    this.#isBroken = true;
    this.#stream.close();
    const cause = new EsperantoError('unavailable', 'This mediator may no longer be the active one.');
    systemClock.soon(() => this.reader?.closed(cause));
    return false;
  }
}
