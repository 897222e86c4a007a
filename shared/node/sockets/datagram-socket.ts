import { EventEmitter } from 'node:events';
import { MalformedError } from '../../base/bytes.js';
import { formatDuration } from '../../base/duration.js';
import { formatEndpoint } from '../../base/endpoint.js';
import { EsperantoError, invalid, quote } from '../../base/errors.js';
import { checkOptionNames } from '../../base/spelling.js';
import { systemClock } from '../platform.js';
import type { Connection } from '../../transport/connection.js';
import { Dialler, Port, requireDialler } from './connections.js';
import { beginMessage, LARGEST_PACKET_BYTES, MISMATCH, PACKET, readMessages } from './session.js';
import { checkOptions, checkTime, parseAddresses, type SocketOptions } from './options.js';
import { LinkStatus, type SocketStatus } from './status.js';

/** Of packets waiting to be received, and of those on their way to one peer. */
const QUEUE_BYTES = 8 * 1024 * 1024;
const QUEUE_PACKETS = 16_384;

export interface DatagramPacket {
  readonly data: Uint8Array;
  /** The sender of a packet that was received. A listening socket sends to it; one that dialled ignores it. */
  readonly address?: string;
}

type Received = { readonly data: Buffer; readonly address: string };

interface Receiver {
  readonly awaitsReconnection: boolean;
  settle(outcome: Received | EsperantoError): void;
}

/** Whole packets, each delivered at most once, over a link that follows the device. */
export class DatagramSocket extends EventEmitter<{ status: [SocketStatus] }> {
  readonly #status = new LinkStatus(systemClock);
  readonly #timeoutMs: number;
  #dialler: Dialler | undefined;
  #port: Port | undefined;
  /** By the address that each had at first, which goes on naming it when its path changes. */
  readonly #peers = new Map<string, Connection>();
  readonly #receivers = new Set<Receiver>();
  readonly #queue: Received[] = [];
  #queuedBytes = 0;

  /** Takes packets from any socket that connects to `address`, and can answer them. */
  static async listen(address: string, options: Omit<SocketOptions, 'linger'> = {}): Promise<DatagramSocket> {
    const settings = checkOptions(options, 'DatagramSocket.listen');
    const socket = new DatagramSocket(settings.timeoutMs);
    const port = (socket.#port = await Port.open(address, settings));
    port.accept = (connection) => socket.#adopt(connection);
    socket.#status.set('connected', port.address);
    return socket;
  }

  /** Keeps a link to one of the listening sockets at these addresses. */
  static async connect(
    address: string | readonly string[],
    options: Omit<SocketOptions, 'linger'> = {},
  ): Promise<DatagramSocket> {
    const [endpoints, settings] = [parseAddresses(address), checkOptions(options, 'DatagramSocket.connect')];
    const socket = new DatagramSocket(settings.timeoutMs);
    socket.#dialler = new Dialler(endpoints, settings, socket.#status, {
      connected(connection, local) {
        socket.#adopt(connection);
        connection.beforeSend = () => {
          if (socket.#status.state === 'connected') report();
        };
        const report = (): void => socket.#status.set('connected', local(), formatEndpoint(connection.remote));
        report();
      },
      refused: (cause) => socket.#shut(cause),
    });
    await socket.#status.established(settings.timeoutMs).catch((error: unknown) => {
      socket.#shut(undefined);
      throw error;
    });
    return socket;
  }

  private constructor(timeoutMs: number) {
    super();
    this.#timeoutMs = timeoutMs;
    this.#status.changed = (status) => this.emit('status', status);
  }

  get status(): SocketStatus {
    return this.#status.current;
  }

  /** Resolves once the packet is handed to an established link. It can still be lost if that link ends. */
  async send(packet: DatagramPacket): Promise<void> {
    const data: unknown = typeof packet === 'object' && packet !== null ? packet.data : undefined;
    if (!(data instanceof Uint8Array))
      throw invalid('A packet has no bytes. Give { data } with a Buffer or Uint8Array.');
    if (data.length > LARGEST_PACKET_BYTES)
      throw invalid(`A packet has ${data.length} bytes, over ${LARGEST_PACKET_BYTES}. Split it, or use a Socket.`);
    const message = beginMessage(PACKET).bytes(data).finish();
    await this.#status.established(this.#timeoutMs);
    const connection = this.#connectionTo(packet.address);
    if (connection.queuedBytes > QUEUE_BYTES)
      throw new EsperantoError('resource_exhausted', 'The link is not keeping up. Send more slowly, or use a Socket.');
    connection.send(message, 0);
  }

  /** The next packet. Fails when the link is down, unless `timeout` gives it time to come back. */
  receive(options: { readonly timeout?: number } = {}): Promise<Received> {
    return new Promise((resolve, reject) => {
      checkOptionNames(options, ['timeout'], 'receive');
      const awaitsReconnection = options.timeout !== undefined;
      const timeoutMs = checkTime(options.timeout ?? Infinity, 'timeout');
      const queued = this.#queue.shift();
      this.#queuedBytes -= queued?.data.length ?? 0;
      if (queued !== undefined) return resolve(queued);
      const { state } = this.#status;
      if (state === 'closed' || (state !== 'connected' && !awaitsReconnection)) throw this.#status.failure;
      const receiver: Receiver = {
        awaitsReconnection,
        settle: (outcome) => {
          timer.cancel();
          this.#receivers.delete(receiver);
          if (outcome instanceof EsperantoError) reject(outcome);
          else resolve(outcome);
        },
      };
      const timer = systemClock.after(timeoutMs, () => {
        const message = `No packet came in ${formatDuration(timeoutMs)}. Receive again, or raise timeout.`;
        receiver.settle(new EsperantoError('deadline_exceeded', message));
      });
      this.#receivers.add(receiver);
    });
  }

  /** Drops the link and stops dialling. */
  async moveOut(): Promise<void> {
    requireDialler(this.#dialler).moveOut();
    this.#failReceivers();
  }

  /** Connects again, to `address` if given. */
  async moveIn(address?: string): Promise<void> {
    await requireDialler(this.#dialler).moveIn(address);
  }

  async close(): Promise<void> {
    this.#shut(undefined);
  }

  #shut(cause: EsperantoError | undefined): void {
    this.#status.close(cause);
    // A clean close sends what is queued first.
    this.#dialler?.close();
    for (const connection of this.#peers.values()) connection.close();
    this.#port?.close();
    this.#failReceivers();
  }

  #connectionTo(address: string | undefined): Connection {
    if (this.#dialler !== undefined) {
      const [only] = this.#peers.values();
      if (only === undefined) throw this.#status.failure;
      return only;
    }
    if (address === undefined) throw invalid('The packet has no address. Give that of a packet that was received.');
    const peer = this.#peers.get(address);
    if (peer !== undefined) return peer;
    throw new EsperantoError('unavailable', `No socket is connected from ${quote(address)}. Wait for its next packet.`);
  }

  #adopt(connection: Connection): void {
    const address = formatEndpoint(connection.remote);
    this.#peers.set(address, connection);
    readMessages(
      connection,
      (type, fields) => {
        if (type !== PACKET) throw new MalformedError('a message is not a packet');
        this.#deliver({ data: Buffer.from(fields.bytes()), address });
      },
      (cause) => {
        if (this.#peers.get(address) === connection) this.#peers.delete(address);
        if (this.#dialler === undefined) return;
        if (cause?.code === MISMATCH) return this.#shut(cause);
        if (this.#status.state === 'connected') this.#status.set('connecting');
        // In a handover the next connection follows at once, and nobody need fail.
        queueMicrotask(() => this.#failReceivers());
      },
    );
  }

  #deliver(packet: Received): void {
    const [receiver] = this.#receivers;
    if (receiver !== undefined) return receiver.settle(packet);
    if (this.#queue.length >= QUEUE_PACKETS || this.#queuedBytes + packet.data.length > QUEUE_BYTES) return;
    this.#queue.push(packet);
    this.#queuedBytes += packet.data.length;
  }

  #failReceivers(): void {
    const { state, failure } = this.#status;
    if (state === 'connected') return;
    for (const receiver of this.#receivers)
      if (state === 'closed' || !receiver.awaitsReconnection) receiver.settle(failure);
  }
}
