import { isIP } from 'node:net';
import { type Endpoint, formatEndpoint, parseEndpoint } from '../../base/endpoint.js';
import { EsperantoError, invalid, quote } from '../../base/errors.js';
import type { Carrier } from '../../transport/carrier.js';
import { ConnectionManager } from '../../transport/connection-manager.js';
import type { Connection } from '../../transport/connection.js';
import { Listener } from '../../transport/listener.js';
import { bindUdp, udpNetwork } from '../network.js';
import { systemClock as clock, systemRandom as random } from '../platform.js';
import { refusalOf, type Settings } from './options.js';
import { LARGEST_MESSAGE_BYTES } from './session.js';
import type { LinkStatus } from './status.js';

export interface DiallerOwner {
  /** `local` gives this side's address, which can change during the connection. */
  connected(connection: Connection, local: () => string | undefined): void;
  refused(cause: EsperantoError): void;
}

/** Keeps the dialling side of a socket connected. Its owner says when the link counts as established. */
export class Dialler {
  readonly #manager: ConnectionManager;
  readonly #status: LinkStatus;
  readonly #settings: Settings;

  constructor(endpoints: readonly Endpoint[], settings: Settings, status: LinkStatus, owner: DiallerOwner) {
    this.#status = status;
    this.#settings = settings;
    /** The latest carrier to each address, until one of them wins. */
    const carriers = new Map<string, Carrier>();
    const open = async (to: Endpoint): Promise<Carrier> => {
      const carrier = await udpNetwork.open(to);
      carriers.set(formatEndpoint(to), carrier);
      return carrier;
    };
    this.#manager = new ConnectionManager({
      clock,
      random,
      network: { resolve: (host) => udpNetwork.resolve(host), open },
      mediators: endpoints,
      maxMessageBytes: LARGEST_MESSAGE_BYTES,
      admit: (address) => refusalOf(address, settings),
      refused: (cause) => owner.refused(cause),
      connected: (connection) => {
        const carrier = carriers.get(formatEndpoint(connection.remote));
        carriers.clear();
        owner.connected(connection, () => carrier && formatEndpoint(carrier.local));
      },
      disconnected: () => {},
    });
    status.explain = () => this.#manager.lastFailure?.message.replaceAll('a mediator', 'a server');
  }

  moveOut(): void {
    if (this.#status.state === 'closed') throw this.#status.failure;
    this.#status.set('offline');
    this.#manager.moveOut();
  }

  async moveIn(address: string | undefined): Promise<void> {
    const status = this.#status;
    if (status.state === 'closed') throw status.failure;
    const endpoint = address === undefined ? undefined : parseEndpoint(address, 'The address');
    // A name is vetted each time it is looked up; a plain address can be turned down at once.
    const refusal = endpoint !== undefined && isIP(endpoint.host) !== 0 && refusalOf(endpoint.host, this.#settings);
    if (refusal) throw refusal;
    if (status.state === 'offline') status.set('connecting');
    const { timeoutMs } = this.#settings;
    return this.#manager.moveIn(endpoint) ? status.nextConnected(timeoutMs) : status.established(timeoutMs);
  }

  close(): void {
    this.#manager.close();
  }
}

export function requireDialler(dialler: Dialler | undefined): Dialler {
  if (dialler === undefined) throw invalid('Only the side that called connect can move. Move that socket instead.');
  return dialler;
}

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
