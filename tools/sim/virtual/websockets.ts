import type { LinkStream } from '../../../mediator/links/links.js';
import type { Carrier, Peer } from '../../../shared/transport/carrier.js';
import { formatEndpoint, type Endpoint } from '../../../shared/base/endpoint.js';
import { EsperantoError } from '../../../shared/base/errors.js';
import type { Host, VirtualProcess } from './process.js';
import type { StreamNetwork } from './streams.js';

const FIRST_PORT = 32_768;
const PORTS = 28_000;

/** Datagrams in a stream, for a device whose UDP is blocked. The first frame each way stands for the HTTP upgrade. */
export class WebSockets {
  readonly #streams: StreamNetwork;
  /** The ends that each device has open. */
  readonly #opened = new Map<Host, Set<LinkStream>>();
  #count = 0;

  constructor(streams: StreamNetwork) {
    this.#streams = streams;
  }

  /** Returns one carrier for a mediator's UDP socket and the streams to its port. */
  serve(process: VirtualProcess, udp: Carrier): Carrier {
    const accepted = new Map<string, LinkStream>();
    const carrier: Carrier = {
      local: udp.local,
      receive: undefined,
      unreachable: undefined,
      send: (datagram, to) =>
        to.overStream ? accepted.get(formatEndpoint(to))?.send(datagram) : udp.send(datagram, to),
      close: () => udp.close(),
    };
    udp.receive = (datagram, from) => carrier.receive?.(datagram, from);
    this.#streams.listen(process, formatEndpoint(udp.local)).accept = (stream) => {
      let peer: Peer | undefined;
      stream.reader = {
        frame: (frame) => {
          if (peer !== undefined) return carrier.receive?.(frame, peer);
          peer = { host: Buffer.from(frame).toString(), port: this.#nextPort(), overStream: true };
          accepted.set(formatEndpoint(peer), stream);
          stream.send(frame);
        },
        closed: () => peer && accepted.delete(formatEndpoint(peer)),
      };
    };
    return carrier;
  }

  open(process: VirtualProcess, to: Endpoint, signal: AbortSignal | undefined): Promise<Carrier> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const stream = this.#streams.dial(process, formatEndpoint(to));
      const opened = this.#opened.get(process.host) ?? new Set<LinkStream>();
      this.#opened.set(process.host, opened.add(stream));
      const carrier: Carrier = {
        local: { host: process.host.ip, port: this.#nextPort() },
        receive: undefined,
        unreachable: undefined,
        send: (datagram) => opened.has(stream) && stream.send(datagram),
        close: () => opened.delete(stream) && stream.close(),
      };
      const giveUp = (): void => {
        carrier.close();
        reject(new EsperantoError('unavailable', `No WebSocket could be opened to ${formatEndpoint(to)}.`));
      };
      signal?.addEventListener('abort', giveUp);
      let isUpgraded = false;
      stream.reader = {
        frame(frame) {
          if (!opened.has(stream)) return;
          if (isUpgraded) return carrier.receive?.(frame, to);
          isUpgraded = true;
          signal?.removeEventListener('abort', giveUp);
          resolve(carrier);
        },
        closed() {
          if (!isUpgraded) giveUp();
          else if (opened.delete(stream)) carrier.unreachable?.('the WebSocket closed');
        },
      };
      stream.send(Buffer.from(process.host.ip));
    });
  }

  /** A TCP connection survives no change of its address or port. It falls silent. */
  sever(host: Host): void {
    this.#opened.get(host)?.clear();
  }

  #nextPort(): number {
    return FIRST_PORT + (this.#count++ % PORTS);
  }
}
