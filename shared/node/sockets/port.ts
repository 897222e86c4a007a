import { isIP } from 'node:net';
import { formatEndpoint, parseEndpoint } from '../../base/endpoint.js';
import { EsperantoError, invalid, quote } from '../../base/errors.js';
import { systemClock as clock, systemRandom as random } from '../platform.js';
import type { Carrier } from '../../transport/carrier.js';
import type { Connection } from '../../transport/connection.js';
import { Listener } from '../../transport/listener.js';
import { bindUdp, udpNetwork } from '../network.js';
import { LARGEST_MESSAGE_BYTES } from './messages.js';
import { refusalOf, type Settings } from './options.js';

export const MOST_PEERS = 10_000;

/** A UDP port that takes connections. */
export class Port {
  readonly address: string;
  accept: ((connection: Connection) => void) | undefined;
  readonly #carrier: Carrier;
  readonly #listener: Listener;

  static async open(address: string, settings: Settings): Promise<Port> {
    const endpoint = parseEndpoint(address, 'The address', { anyPort: true });
    const found = await udpNetwork.resolve(endpoint.host).catch(() => []);
    const host = found.find((candidate) => isIP(candidate) === 4) ?? found[0];
    if (host === undefined) throw invalid(`The host ${quote(endpoint.host)} cannot be found. Check its spelling.`);
    const refusal = refusalOf(host, settings);
    if (refusal !== undefined) throw refusal;
    return new Port(await bindUdp({ host, port: endpoint.port }));
  }

  private constructor(carrier: Carrier) {
    this.address = formatEndpoint(carrier.local);
    this.#carrier = carrier;
    this.#listener = new Listener({
      clock,
      random,
      carrier,
      maxConnections: MOST_PEERS,
      maxMessageBytes: LARGEST_MESSAGE_BYTES,
      accept: (connection) => this.accept?.(connection),
    });
  }

  close(): void {
    this.#listener.close(new EsperantoError('unavailable', `The socket at ${this.address} has closed.`));
    this.#carrier.close();
  }
}
