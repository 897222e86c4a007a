import { platform } from '#platform';
import { Alarm, type Clock, type Timer } from '../base/clock.js';
import { EsperantoError } from '../base/errors.js';
import type { Credentials, Identity } from '../base/identity.js';
import { describeVersions, WIRE_VERSION } from '../base/pipe.js';
import type { KeyPair } from '../base/platform.js';
import type { Random } from '../base/random.js';
import type { Carrier, Peer } from './carrier.js';
import { Connection, type Crowd, isSameEndpoint, sealClose } from './connection.js';
import { HandshakeBudget } from './handshake-budget.js';
import { authenticate, generateKeyPair, Handshake, type Introduction, type Vet } from './handshake.js';
import {
  BUSY,
  connectionIdOf,
  COOKIE_BYTES,
  decodeFinish,
  decodeHello,
  encodeRefusal,
  encodeRetry,
  encodeWelcome,
  FINISH,
  FULL,
  HELLO,
  isKnock,
  isPacket,
  OTHER_VERSION,
  PACKET_OVERHEAD_BYTES,
  type PacketCipher,
  PacketCounters,
  READY,
  UNKNOWN_CONNECTION,
} from './packets.js';

/** Node reads at most 32 datagrams from a socket in one turn of its loop, and each may need an answer. */
const SENDERS_PER_TURN = 24;
/** Long waits end on a grid, so that an idle fleet's timers wake the process a few times a second. */
const LONG_WAIT_MS = 1_000;
const GRID_MS = 250;

/** The long waits that end at one point of the grid. They share a timer, since a fleet has one wait for each device. */
class GridPoint {
  readonly waits: LongWait[] = [];
  liveCount = 0;
  timer: Timer | undefined;
}

class LongWait implements Timer {
  constructor(
    readonly point: GridPoint,
    public callback: (() => void) | undefined,
  ) {}

  cancel(): void {
    if (this.callback === undefined) return;
    this.callback = undefined;
    if (--this.point.liveCount === 0) this.point.timer?.cancel();
  }
}

/**
 * The clock of connections that share a socket. Only some of them get to send between two reads, and the rest queue.
 * Otherwise a listener that has fallen behind would answer and probe thousands of peers while its socket overflowed.
 */
export class SharedSocketClock implements Clock {
  readonly #clock: Clock;
  readonly #grid = new Map<number, GridPoint>();
  readonly #queue: (() => void)[] = [];
  #isTurnDue = false;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  now(): number {
    return this.#clock.now();
  }

  wall(): number {
    return this.#clock.wall();
  }

  /** A long timer may ring early. A connection then looks at what is due, and waits for the rest. */
  after(delayMs: number, callback: () => void): Timer {
    if (delayMs <= LONG_WAIT_MS) return this.#clock.after(delayMs, callback);
    const nowMs = this.now();
    const index = Math.floor((nowMs + delayMs) / GRID_MS);
    const point = this.#grid.get(index) ?? this.#addPoint(index, nowMs);
    const wait = new LongWait(point, callback);
    point.waits.push(wait);
    point.liveCount++;
    return wait;
  }

  soon(callback: () => void): void {
    this.#queue.push(callback);
    this.#planTurn();
  }

  #addPoint(index: number, nowMs: number): GridPoint {
    const point = new GridPoint();
    const timer = this.#clock.after(index * GRID_MS - nowMs, () => {
      this.#grid.delete(index);
      for (const wait of point.waits) {
        const { callback } = wait;
        wait.callback = undefined;
        callback?.();
      }
    });
    point.timer = {
      cancel: () => {
        timer.cancel();
        if (this.#grid.get(index) === point) this.#grid.delete(index);
      },
    };
    this.#grid.set(index, point);
    return point;
  }

  #planTurn(): void {
    if (this.#isTurnDue || this.#queue.length === 0) return;
    this.#isTurnDue = true;
    this.#clock.soon(this.#turn);
  }

  readonly #turn = (): void => {
    const senders = this.#queue.splice(0, SENDERS_PER_TURN);
    this.#isTurnDue = false;
    this.#planTurn();
    for (const send of senders) send();
  };
}

const SECRET_BYTES = 32;
/** A cookie is good for the period in which it was made, and the next. */
const PERIOD_MS = 5_000;

/** Lets a dialler prove that it receives at its address, at no cost in memory (RFC 9000, section 8.1.2). */
class Cookies {
  readonly #random: Random;
  #secret: Uint8Array | undefined;

  constructor(random: Random) {
    this.#random = random;
  }

  make(connectionId: number, { host, port }: Peer, nowMs: number): Uint8Array {
    this.#secret ??= this.#random.bytes(SECRET_BYTES);
    const text = `${Math.floor(nowMs / PERIOD_MS)} ${connectionId} ${port} ${host}`;
    return platform.crypto.hmacSha256(this.#secret, text).subarray(0, COOKIE_BYTES);
  }

  isGood(cookie: Uint8Array, connectionId: number, from: Peer, nowMs: number): boolean {
    if (cookie.every((byte) => byte === 0)) return false;
    return [nowMs, nowMs - PERIOD_MS].some((atMs) =>
      platform.crypto.isSameSecret(cookie, this.make(connectionId, from, atMs)),
    );
  }
}

/** What a datagram costs with all that follows from it, and the least for all of them that diallers are told of. */
const CROWD_MS = { each: 0.1, least: 32 } as const;
const DEFAULT_MAX_CONNECTIONS = 100_000;
const DEFAULT_HANDSHAKES_PER_SECOND = 2_000;
/** How many half-open handshakes, and how many closed connections, are remembered, and for how long. */
const REMEMBERED_ENTRIES = 4_096;
const REMEMBERED_MS = 10_000;
/** With this many half open, a hello needs a cookie, so that hellos from forged addresses push nobody out. */
const CROWDED_ENTRIES = 1_024;
/** No dialler waits longer for a welcome, so a slower finish was held up by a pause. RFC 9002's guess then stands in. */
const HANDSHAKE_RTT_MS = { longest: 4_000, unknown: 333 } as const;

export interface ListenerOptions {
  readonly clock: Clock;
  readonly random: Random;
  readonly carrier: Carrier;
  /** Called once the peer has passed every check. Set the connection's `reader` here. */
  accept(connection: Connection): void;
  /** Called for each handshake. With credentials, only a device of the same realm is accepted. */
  readonly credentials?: Credentials | undefined;
  /** Vets a device of the realm. The error that it returns is sent to the device. */
  readonly vet?: Vet | undefined;
  /** Told of each dialler that is refused for who it is, or for its version. */
  readonly rejected?: ((cause: EsperantoError, remote: Peer) => void) | undefined;
  readonly maxConnections?: number | undefined;
  /** Hellos beyond this rate are refused as busy, and their diallers back off. */
  readonly handshakesPerSecond?: number | undefined;
  readonly maxMessageBytes?: number | undefined;
  readonly maxDatagramBytes?: number | undefined;
}

interface Remembered {
  readonly remote: Peer;
  readonly sinceMs: number;
}

interface HalfOpen extends Remembered {
  readonly handshake: Handshake;
  /** Whether the hello was known to come from `remote`, and so was charged to it. */
  readonly proven: boolean;
}

class ListenerCounters extends PacketCounters {
  /** Handshakes completed and accepted. */
  handshakes = 0;
  /** Handshakes turned away for their version or for lack of room. */
  refused = 0;
  /** Handshakes turned away for who the dialler is, or is not. */
  rejected = 0;
  /** Handshakes put off by `handshakesPerSecond`, or by their source's share of it. */
  throttled = 0;
  /** Hellos answered with a cookie to bring back. */
  cookies = 0;
  /** Packets for a connection that is not known here. */
  strays = 0;
}

/** Accepts NCSOCKS connections on one carrier, and hands each datagram to the connection that it names. */
export class Listener implements Crowd {
  readonly counters = new ListenerCounters();
  readonly #options: ListenerOptions;
  readonly #keys: KeyPair;
  readonly #connections = new Map<number, Connection>();
  readonly #halfOpen = new Map<number, HalfOpen>();
  /** Kept so that a peer which missed the close can still learn its cause. */
  readonly #recentlyClosed = new Map<number, Remembered & { readonly farewell: Uint8Array | undefined }>();
  readonly #forgetting: Alarm;
  readonly #budget: HandshakeBudget;
  readonly #cookies: Cookies;
  readonly #connectionsClock: Clock;
  #closed = false;

  constructor(options: ListenerOptions) {
    this.#options = options;
    this.#budget = new HandshakeBudget(options.handshakesPerSecond ?? DEFAULT_HANDSHAKES_PER_SECOND);
    this.#cookies = new Cookies(options.random);
    this.#connectionsClock = new SharedSocketClock(options.clock);
    this.#keys = generateKeyPair(options.random);
    this.#forgetting = new Alarm(options.clock, () => {
      this.#forgetOld(this.#halfOpen);
      this.#forgetOld(this.#recentlyClosed);
    });
    options.carrier.receive = (datagram, from) => {
      if (!this.#receive(datagram, from)) this.counters.malformed++;
    };
  }

  /** The sizes of the tables that strangers can add to. */
  get held(): { halfOpen: number; recentlyClosed: number; sources: number } {
    return { halfOpen: this.#halfOpen.size, recentlyClosed: this.#recentlyClosed.size, sources: this.#budget.sources };
  }

  /** A power of two, so that it is seldom news. */
  get roundMs(): number {
    const roundMs = this.#connections.size * CROWD_MS.each;
    return roundMs < CROWD_MS.least ? 0 : 1 << (31 - Math.clz32(roundMs));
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
  #receive(datagram: Uint8Array, from: Peer): boolean {
    const id = connectionIdOf(datagram);
    if (isKnock(datagram)) {
      this.#options.carrier.send(encodeRefusal(id, this.#full ? FULL : READY), from);
      return true;
    }
    if (datagram.length <= PACKET_OVERHEAD_BYTES) return false;
    if (isPacket(datagram)) return this.#receivePacket(id, datagram, from);
    if (datagram[0] === HELLO) return this.#receiveHello(id, datagram, from);
    return datagram[0] === FINISH && this.#receiveFinish(id, datagram, from);
  }

  #receivePacket(id: number, packet: Uint8Array, from: Peer): boolean {
    const connection = this.#connections.get(id);
    connection?.receive(packet, from);
    if (connection !== undefined) return true;
    this.counters.strays++;
    const closed = this.#recentlyClosed.get(id);
    const farewell = closed !== undefined && isSameEndpoint(closed.remote, from) ? closed.farewell : undefined;
    this.#options.carrier.send(farewell ? platform.concat([farewell]) : encodeRefusal(id, UNKNOWN_CONNECTION), from);
    return true;
  }

  #receiveHello(id: number, datagram: Uint8Array, from: Peer): boolean {
    const hello = decodeHello(datagram);
    if (hello === undefined) return false;
    if (hello.version !== WIRE_VERSION) {
      const message = describeVersions('The device', hello.version, 'this mediator');
      this.#options.rejected?.(new EsperantoError('failed_precondition', message), from);
      return this.#refuse(id, OTHER_VERSION, from);
    }
    // A dialler never repeats a hello that was welcomed.
    if (this.#halfOpen.has(id) || this.#connections.has(id) || this.#recentlyClosed.has(id)) {
      this.counters.replayed++;
      return true;
    }
    if (this.#full) return this.#refuse(id, FULL, from);
    const { clock, random, carrier, credentials } = this.#options;
    // TCP has checked a stream's address already.
    const proven = from.overStream === true || this.#cookies.isGood(hello.cookie, id, from, clock.now());
    if (!this.#admit(id, from, proven)) return true;
    const handshake = new Handshake('listener', id, this.#keys, random, credentials?.());
    const sinceMs = clock.now();
    const welcome = handshake.answerHello(hello.noise, sinceMs);
    if (welcome === undefined) return false;
    this.#remember(this.#halfOpen, id, { handshake, proven, remote: { ...from }, sinceMs });
    carrier.send(encodeWelcome(id, welcome), from);
    return true;
  }

  /** Returns whether a hello gets a handshake now, and answers it if not. */
  #admit(id: number, from: Peer, proven: boolean): boolean {
    const { clock, carrier } = this.#options;
    const nowMs = clock.now();
    if (proven) {
      if (this.#budget.admitProven(from, nowMs)) return true;
      this.counters.throttled++;
      carrier.send(encodeRefusal(id, BUSY), from);
    } else {
      if (this.#halfOpen.size < CROWDED_ENTRIES && this.#budget.admitUnproven(nowMs)) return true;
      this.counters.cookies++;
      carrier.send(encodeRetry(id, this.#cookies.make(id, from, nowMs)), from);
    }
    return false;
  }

  #receiveFinish(id: number, datagram: Uint8Array, from: Peer): boolean {
    const finish = decodeFinish(datagram);
    if (finish === undefined) return false;
    const halfOpen = this.#halfOpen.get(id);
    if (halfOpen === undefined) return this.#receivePacket(id, finish.packet, from);
    this.#halfOpen.delete(id);
    const { handshake, remote, proven } = halfOpen;
    const introduction = handshake.read(finish.noise);
    if (introduction === undefined) return false;
    if (this.#full) return this.#refuse(id, FULL, from);
    const { clock, vet } = this.#options;
    const cipher = handshake.cipher(this.counters, clock.now());
    const peer = authenticate(handshake.membership, introduction, 'device', vet, 'The mediator refuses the device');
    if (peer instanceof EsperantoError) return this.#reject(cipher, peer, remote);
    if (proven) this.#budget.refund(remote);
    const connection = this.#open(cipher, halfOpen, introduction, peer);
    from.allowSilence?.(introduction.keepaliveMs);
    // A connection keeps its carrier for life, and a page that is being reloaded is about to ask for its id again.
    from.whenEnded?.(() => connection.close(new EsperantoError('unavailable', 'The WebSocket closed.')));
    this.counters.handshakes++;
    // The packet goes in first for its fresh clock reading; the connection holds its messages for the reader.
    connection.receive(finish.packet, from);
    if (!connection.closed) this.#options.accept(connection);
    return true;
  }

  /** Nothing that the dialler sent is opened. If the close is lost, its next finish draws it again. */
  #reject(cipher: PacketCipher, cause: EsperantoError, remote: Peer): true {
    const { clock, carrier, rejected } = this.#options;
    const farewell = sealClose(cipher, cause);
    cipher.erase();
    this.counters.rejected++;
    this.#remember(this.#recentlyClosed, cipher.connectionId, { remote, farewell, sinceMs: clock.now() });
    carrier.send(platform.concat([farewell]), remote);
    rejected?.(cause, remote);
    return true;
  }

  #open(
    cipher: PacketCipher,
    { remote, sinceMs }: Remembered,
    { peerMs, keepaliveMs }: Introduction,
    peer: Identity | undefined,
  ): Connection {
    const { clock, random, carrier, maxMessageBytes, maxDatagramBytes } = this.#options;
    const id = cipher.connectionId;
    const tookMs = clock.now() - sinceMs;
    const connection: Connection = new Connection({
      clock: this.#connectionsClock,
      random,
      carrier,
      cipher,
      counters: this.counters,
      remote,
      peer,
      peerMs,
      ownMs: sinceMs,
      keepaliveMs,
      maxMessageBytes,
      maxDatagramBytes,
      crowd: this,
      handshakeRttMs: tookMs > HANDSHAKE_RTT_MS.longest ? HANDSHAKE_RTT_MS.unknown : tookMs,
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
