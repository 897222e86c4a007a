import { Alarm } from '../platform/alarm.js';
import { asBuffer } from '../platform/bytes.js';
import type { Clock } from '../platform/clock.js';
import type { EsperantoError } from '../platform/errors.js';
import type { Random } from '../platform/random.js';
import type { Carrier, Peer } from './carrier.js';
import { PACKET_OVERHEAD_BYTES } from './cipher.js';
import { Connection } from './connection.js';
import {
  BASE_DATAGRAM_BYTES,
  BUSY,
  connectionIdOf,
  decodeFinish,
  encodeRefusal,
  encodeWelcome,
  FINISH,
  FULL,
  HELLO,
  OTHER_VERSION,
  PACKET,
  PREFIX_BYTES,
  PROTOCOL_VERSION,
  UNKNOWN_CONNECTION,
} from './datagram.js';
import { generateKeyPair, Handshake, type KeyPair, PUBLIC_KEY_BYTES } from './handshake.js';
import { isSameEndpoint } from './path.js';

const DEFAULT_MAX_CONNECTIONS = 100_000;
const DEFAULT_HANDSHAKES_PER_SECOND = 2_000;
/** This much time's worth of handshakes may come at once. Connected peers wait while they are computed. */
const HANDSHAKE_BURST_MS = 250;
/** How many half-open handshakes, and how many closed connections, are remembered, and for how long. */
const REMEMBERED_ENTRIES = 4_096;
const REMEMBERED_MS = 10_000;

export interface ListenerOptions {
  readonly clock: Clock;
  readonly random: Random;
  readonly carrier: Carrier;
  /** Called once the peer's last handshake message has proved authentic. Set the connection's `reader` here. */
  accept(connection: Connection): void;
  readonly maxConnections?: number | undefined;
  /** Hellos beyond this rate are refused as busy, and their diallers back off. */
  readonly handshakesPerSecond?: number | undefined;
  readonly maxMessageBytes?: number | undefined;
}

interface Remembered {
  readonly remote: Peer;
  readonly sinceMs: number;
}

/** Accepts NCSOCKS connections on one carrier, and hands each datagram to the connection that it names. */
export class Listener {
  readonly counters = {
    /** Datagrams that did not parse or were not authentic. */
    malformed: 0,
    /** Handshakes completed. */
    handshakes: 0,
    /** Handshakes turned away for their version or for lack of room. */
    refused: 0,
    /** Handshakes put off by `handshakesPerSecond`. */
    throttled: 0,
    /** Packets for a connection that is not known here. */
    strays: 0,
  };
  readonly #options: ListenerOptions;
  readonly #keys: KeyPair;
  readonly #connections = new Map<number, Connection>();
  readonly #halfOpen = new Map<number, Remembered & { readonly handshake: Handshake }>();
  /** Kept so that a peer which missed the close can still learn its cause. */
  readonly #recentlyClosed = new Map<number, Remembered & { readonly farewell: Buffer | undefined }>();
  readonly #forgetting: Alarm;
  /** When the handshakes admitted so far would have been done, had they come at the allowed rate. */
  #handshakesPaidAtMs = -Infinity;
  #closed = false;

  constructor(options: ListenerOptions) {
    this.#options = options;
    this.#keys = generateKeyPair(options.random);
    this.#forgetting = new Alarm(options.clock, () => {
      this.#forgetOld(this.#halfOpen);
      this.#forgetOld(this.#recentlyClosed);
    });
    options.carrier.receive = (datagram, from) => {
      if (!this.#receive(asBuffer(datagram), from)) this.counters.malformed++;
    };
  }

  /** Closes every connection, telling its peer. The carrier stays open. */
  close(cause?: EsperantoError): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#options.carrier.receive = undefined;
    for (const connection of this.#connections.values()) connection.close(cause);
    this.#halfOpen.clear();
    this.#recentlyClosed.clear();
    this.#forgetting.cancel();
  }

  get #full(): boolean {
    return this.#connections.size >= (this.#options.maxConnections ?? DEFAULT_MAX_CONNECTIONS);
  }

  /** Returns false for a malformed datagram, as do the methods that it calls. */
  #receive(datagram: Buffer, from: Peer): boolean {
    if (datagram.length <= PACKET_OVERHEAD_BYTES) return false;
    const id = connectionIdOf(datagram);
    if (datagram[0] === PACKET) return this.#receivePacket(id, datagram, from);
    if (datagram[0] === HELLO) return this.#receiveHello(id, datagram, from);
    return datagram[0] === FINISH && this.#receiveFinish(id, datagram, from);
  }

  #receivePacket(id: number, packet: Buffer, from: Peer): boolean {
    const connection = this.#connections.get(id);
    if (connection !== undefined) return connection.receive(packet, from);
    this.counters.strays++;
    const closed = this.#recentlyClosed.get(id);
    const farewell = closed !== undefined && isSameEndpoint(closed.remote, from) ? closed.farewell : undefined;
    this.#options.carrier.send(farewell ? Buffer.from(farewell) : encodeRefusal(id, UNKNOWN_CONNECTION), from);
    return true;
  }

  #receiveHello(id: number, datagram: Buffer, from: Peer): boolean {
    if (datagram.length < BASE_DATAGRAM_BYTES) return false;
    if (datagram[PREFIX_BYTES] !== PROTOCOL_VERSION) return this.#refuse(id, OTHER_VERSION, from);
    // A dialler never repeats a hello, so this one was duplicated on the way.
    if (this.#halfOpen.has(id) || this.#connections.has(id) || this.#recentlyClosed.has(id)) return true;
    if (this.#full) return this.#refuse(id, FULL, from);
    const { clock, random, carrier } = this.#options;
    if (!this.#admitHandshake(clock.now())) {
      this.counters.throttled++;
      carrier.send(encodeRefusal(id, BUSY), from);
      return true;
    }
    const handshake = new Handshake('listener', id, this.#keys, random);
    const keyAt = PREFIX_BYTES + 1;
    const welcome = handshake.answerHello(datagram.subarray(keyAt, keyAt + PUBLIC_KEY_BYTES), clock.now());
    if (welcome === undefined) return false;
    this.#remember(this.#halfOpen, id, {
      handshake,
      remote: { ...from },
      sinceMs: clock.now(),
    });
    carrier.send(encodeWelcome(id, welcome), from);
    return true;
  }

  #admitHandshake(nowMs: number): boolean {
    if (this.#handshakesPaidAtMs >= nowMs + HANDSHAKE_BURST_MS) return false;
    const costMs = 1_000 / (this.#options.handshakesPerSecond ?? DEFAULT_HANDSHAKES_PER_SECOND);
    this.#handshakesPaidAtMs = Math.max(this.#handshakesPaidAtMs, nowMs) + costMs;
    return true;
  }

  #receiveFinish(id: number, datagram: Buffer, from: Peer): boolean {
    const finish = decodeFinish(datagram);
    if (finish === undefined) return false;
    const halfOpen = this.#halfOpen.get(id);
    if (halfOpen === undefined) return this.#receivePacket(id, finish.packet, from);
    this.#halfOpen.delete(id);
    const peerMs = halfOpen.handshake.read(finish.noise);
    if (peerMs === undefined) return false;
    if (this.#full) return this.#refuse(id, FULL, from);
    const connection = this.#open(halfOpen.handshake, halfOpen, peerMs);
    this.counters.handshakes++;
    // The packet goes in first for its fresh clock reading; the connection holds its messages for the reader.
    const authentic = connection.receive(finish.packet, from);
    if (!connection.closed) this.#options.accept(connection);
    return authentic;
  }

  #open(handshake: Handshake, { remote, sinceMs }: Remembered, peerMs: number): Connection {
    const { clock, random, carrier, maxMessageBytes } = this.#options;
    const cipher = handshake.cipher();
    const id = cipher.connectionId;
    const connection: Connection = new Connection({
      clock,
      random,
      carrier,
      cipher,
      remote,
      peerMs,
      maxMessageBytes,
      handshakeRttMs: clock.now() - sinceMs,
      ended: (_cause, farewell) => {
        this.#connections.delete(id);
        // Only the handshake's address is sure to be validated, and a farewell may be larger than what prompts it.
        if (!this.#closed) this.#remember(this.#recentlyClosed, id, { remote, farewell, sinceMs: clock.now() });
      },
    });
    this.#connections.set(id, connection);
    return connection;
  }

  #refuse(id: number, reason: number, to: Peer): true {
    this.counters.refused++;
    this.#options.carrier.send(encodeRefusal(id, reason), to);
    return true;
  }

  #remember<Entry extends Remembered>(table: Map<number, Entry>, id: number, entry: Entry): void {
    table.set(id, entry);
    this.#forgetOld(table);
  }

  #forgetOld(table: Map<number, Remembered>): void {
    const nowMs = this.#options.clock.now();
    for (const [id, { sinceMs }] of table) {
      const expiresAtMs = sinceMs + REMEMBERED_MS;
      if (table.size <= REMEMBERED_ENTRIES && expiresAtMs > nowMs) return this.#forgetting.ringBy(expiresAtMs + 1);
      table.delete(id);
    }
  }
}
