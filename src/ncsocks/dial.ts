import { asBuffer } from '../platform/bytes.js';
import type { Clock, Timer } from '../platform/clock.js';
import type { Endpoint } from '../platform/endpoint.js';
import { type EsperantoError, messageOf } from '../platform/errors.js';
import type { Random } from '../platform/random.js';
import type { Carrier, Network } from './carrier.js';
import { Connection, type ConnectionOptions } from './connection.js';
import {
  BUSY,
  connectionIdOf,
  decodeRefusal,
  encodeFinish,
  encodeHello,
  FULL,
  ID_BYTES,
  OTHER_VERSION,
  PREFIX_BYTES,
  PROTOCOL_VERSION,
  WELCOME,
} from './datagram.js';
import { Handshake, type KeyPair } from './handshake.js';

/** The wait after each hello. The address is given up after the last. */
const HELLO_WAITS_MS = [200, 300, 500, 500, 750, 750, 1_000];

export interface DialOptions {
  readonly clock: Clock;
  readonly random: Random;
  readonly network: Network;
  readonly keys: KeyPair;
  readonly maxMessageBytes: number | undefined;
  /** Called when a connection that a dial made has closed, after its reader has been told. */
  readonly ended: (connection: Connection, cause: EsperantoError | undefined) => void;
}

/**
 * One attempt to connect to one IP address and port. Each hello starts a handshake of its own, so whichever is
 * answered gives a true round trip and a fresh clock reading, and a damaged answer spoils only one of them.
 */
export class Dial {
  readonly #options: DialOptions;
  readonly #remote: Endpoint;
  readonly #won: (connection: Connection) => void;
  /** `answered` says that the listener itself refused. */
  readonly #failed: (reason: string, answered: boolean) => void;
  readonly #hellos = new Map<number, { handshake: Handshake; sentAtMs: number }>();
  /** A stream stays its opener's to close, unless the dial succeeds. */
  readonly #borrowed: boolean;
  #carrier: Carrier | undefined;
  #timer: Timer | undefined;
  #over = false;

  constructor(
    options: DialOptions,
    remote: Endpoint,
    won: (connection: Connection) => void,
    failed: (reason: string, answered: boolean) => void,
    stream?: Carrier,
  ) {
    this.#options = options;
    this.#remote = remote;
    this.#won = won;
    this.#failed = failed;
    this.#borrowed = stream !== undefined;
    (stream === undefined ? options.network.open(remote) : Promise.resolve(stream)).then(
      (carrier) => this.#start(carrier),
      (error: unknown) => this.#fail(messageOf(error)),
    );
  }

  cancel(): void {
    if (this.#over) return;
    this.#over = true;
    this.#timer?.cancel();
    if (this.#carrier === undefined) return;
    this.#carrier.receive = this.#carrier.unreachable = undefined;
    if (!this.#borrowed) this.#carrier.close();
  }

  #start(carrier: Carrier): void {
    if (this.#over) return this.#borrowed ? undefined : carrier.close();
    this.#carrier = carrier;
    carrier.receive = (datagram) => this.#receive(carrier, asBuffer(datagram));
    carrier.unreachable = (cause) => this.#fail(cause);
    this.#sendHello(carrier, 0);
  }

  #sendHello(carrier: Carrier, attempt: number): void {
    const waitMs = HELLO_WAITS_MS[attempt];
    if (waitMs === undefined) return this.#fail('no answer');
    const { clock, random, keys } = this.#options;
    const id = asBuffer(random.bytes(ID_BYTES)).readUIntLE(0, ID_BYTES);
    const handshake = new Handshake('dialler', id, keys, random);
    const hello = encodeHello(id, handshake.writeHello());
    this.#hellos.set(id, { handshake, sentAtMs: clock.now() });
    this.#timer = clock.after(waitMs, () => this.#sendHello(carrier, attempt + 1));
    carrier.send(hello, this.#remote);
  }

  #receive(carrier: Carrier, datagram: Buffer): void {
    if (datagram.length < PREFIX_BYTES) return;
    const id = connectionIdOf(datagram);
    const hello = this.#hellos.get(id);
    if (hello === undefined) return;
    const refusal = decodeRefusal(datagram);
    if (refusal !== undefined) return this.#fail(describeRefusal(refusal), true);
    if (datagram[0] !== WELCOME) return;
    this.#hellos.delete(id);
    const { clock } = this.#options;
    const handshakeRttMs = clock.now() - hello.sentAtMs;
    const peerMs = hello.handshake.read(datagram.subarray(PREFIX_BYTES));
    if (peerMs === undefined) return;
    this.#over = true;
    this.#timer?.cancel();
    const finish = encodeFinish(id, hello.handshake.write(clock.now()));
    const established = { cipher: hello.handshake.cipher(), remote: this.#remote, handshakeRttMs, peerMs, finish };
    this.#won(openConnection(this.#options, carrier, established));
  }

  #fail(reason: string, answered = false): void {
    if (this.#over) return;
    this.cancel();
    this.#failed(reason, answered);
  }
}

function openConnection(
  { clock, random, maxMessageBytes, ended }: DialOptions,
  carrier: Carrier,
  established: Pick<ConnectionOptions, 'cipher' | 'remote' | 'handshakeRttMs' | 'peerMs' | 'finish'>,
): Connection {
  const connection: Connection = new Connection({
    ...established,
    clock,
    random,
    carrier,
    maxMessageBytes,
    ended: (cause) => {
      release(carrier);
      ended(connection, cause);
    },
  });
  const id = established.cipher.connectionId;
  carrier.unreachable = (cause) => connection.suspect(cause);
  carrier.receive = (bytes, from) => {
    const datagram = asBuffer(bytes);
    if (datagram.length < PREFIX_BYTES || connectionIdOf(datagram) !== id) return;
    const refusal = decodeRefusal(datagram);
    if (refusal === undefined) connection.receive(datagram, from);
    else connection.suspect(describeRefusal(refusal));
  };
  return connection;
}

function release(carrier: Carrier): void {
  carrier.receive = carrier.unreachable = undefined;
  carrier.close();
}

function describeRefusal({ reason, version }: { reason: number; version: number }): string {
  if (reason === OTHER_VERSION) return `other protocol version: it speaks ${version}, this side ${PROTOCOL_VERSION}`;
  if (reason === BUSY) return 'it is busy with other handshakes';
  return reason === FULL ? 'it has no room for more connections' : 'it no longer knows this connection';
}
