import { Alarm } from '../base/alarm.js';
import { ByteReader, MalformedError } from '../base/bytes.js';
import type { Clock } from '../base/clock.js';
import { type Endpoint, formatEndpoint } from '../base/endpoint.js';
import { EsperantoError } from '../base/errors.js';
import { free } from '../base/free.js';
import type { Identity } from '../base/identity/identity.js';
import { PeerClock } from '../base/peer-clock.js';
import { type Pipe, PIPE_CHANNELS, PIPE_MESSAGE_BYTES, type PipeReader } from '../base/pipe.js';
import type { Random } from '../base/random.js';
import { type Ack, readAck, ReceivedPackets } from './acks.js';
import type { Carrier, Peer } from './carrier.js';
import { type PacketCipher, type PacketCounters, packetNumberOf } from './cipher.js';
import { ACK, CHALLENGE, CLOCK, CLOSE, PADDING, PING, readClose, RESPONSE, STREAM } from './frames.js';
import { DIALLER_KEEPALIVE_MS, LISTENER_KEEPALIVE_MS, Liveness } from './liveness.js';
import { isSameEndpoint, Path } from './path.js';
import { ReceiveStreams } from './receive-streams.js';
import { SilenceError } from './silence.js';
import { Transmitter } from './transmitter.js';

/** A timer this late means that the process was stopped or the machine asleep. */
const FROZEN_MS = 1_000;
/** Rounding can ring a timer a hair early; waiting out the rest might never move the clock. */
const TIMER_SLACK_MS = 0.001;
/** An owner may be holding back while this much is queued, so it gets a `beforeSend` when some of it clears. */
const BACKLOG_BYTES = 16 * 1024;
/** A packet this large is worth freeing without waiting for the collector. */
const FREED_PACKET_BYTES = 16 * 1024;

export interface ConnectionOptions {
  readonly clock: Clock;
  readonly random: Random;
  readonly carrier: Carrier;
  readonly cipher: PacketCipher;
  readonly counters: PacketCounters;
  readonly peer: Identity | undefined;
  /** The address at which the handshake reached the peer. */
  readonly remote: Endpoint;
  readonly handshakeRttMs: number;
  /** The peer's clock, as its handshake message gave it. */
  readonly peerMs: number;
  /** The last handshake message, on the side that dialled. */
  readonly finish?: Buffer;
  readonly maxMessageBytes: number | undefined;
  readonly maxDatagramBytes: number | undefined;
  /** Called after the reader's `closed`, with the datagram that told the peer if this side closed. */
  readonly ended: (cause: EsperantoError | undefined, farewell: Buffer | undefined) => void;
}

/** An encrypted, reliable connection over datagrams. A `Listener` or a `ConnectionManager` makes them. */
export class Connection implements Pipe {
  reader: PipeReader | undefined;
  beforeSend: (() => void) | undefined;
  readonly peer: Identity | undefined;
  readonly #counters: PacketCounters;
  readonly #clock: Clock;
  readonly #random: Random;
  readonly #cipher: PacketCipher;
  readonly #ended: ConnectionOptions['ended'];
  readonly #dialled: boolean;
  readonly #path: Path;
  readonly #received = new ReceivedPackets();
  readonly #incoming: ReceiveStreams;
  readonly #transmitter: Transmitter;
  readonly #liveness: Liveness;
  readonly #peerClock = new PeerClock();
  readonly #alarm: Alarm;
  /** Whole messages wait here until their packet is dealt with, so a reader never meets a half-updated connection. */
  #arrived: { bytes: Uint8Array; channel: number }[] = [];
  /** `new` lasts until the turn in which the connection is handed over has ended. */
  #state: 'new' | 'open' | 'closing' | 'closed' = 'new';
  #turnScheduled = false;
  #flushWanted = false;
  #inBeforeSend = false;
  #alarmRang = false;

  constructor(options: ConnectionOptions) {
    const { clock, carrier, cipher, handshakeRttMs, maxDatagramBytes, finish } = options;
    this.peer = options.peer;
    this.#counters = options.counters;
    this.#clock = clock;
    this.#random = options.random;
    this.#cipher = cipher;
    this.#ended = options.ended;
    this.#dialled = finish !== undefined;
    const path = (this.#path = new Path(options.remote));
    const incoming = (this.#incoming = new ReceiveStreams(
      options.maxMessageBytes ?? PIPE_MESSAGE_BYTES,
      (bytes, channel) => this.#arrived.push({ bytes, channel }),
    ));
    const received = this.#received;
    this.#transmitter = new Transmitter({
      carrier,
      cipher,
      path,
      received,
      incoming,
      handshakeRttMs,
      maxDatagramBytes,
    });
    this.#transmitter.finish = finish;
    const keepaliveMs = this.#dialled ? DIALLER_KEEPALIVE_MS : LISTENER_KEEPALIVE_MS;
    this.#liveness = new Liveness(this.#transmitter.recovery, keepaliveMs, clock.now());
    this.#peerClock.sample(options.peerMs, clock.now());
    // Timers are judged only once waiting input is handled: it may hold the very answer that seems overdue.
    this.#alarm = new Alarm(clock, () => {
      this.#alarmRang = true;
      this.#scheduleTurn();
    });
    if (this.#dialled) this.#transmitter.ping();
    this.flushSoon();
  }

  /** The peer's address now. */
  get remote(): Endpoint {
    return this.#path.remote;
  }

  get rttMs(): number {
    return this.#transmitter.recovery.rttMs;
  }

  get queuedBytes(): number {
    return this.#transmitter.streams.queuedBytes;
  }

  get closed(): boolean {
    return this.#state === 'closed';
  }

  send(bytes: Uint8Array, channel: number, tail?: Uint8Array): void {
    if (this.closed) return;
    const length = bytes.length + (tail?.length ?? 0);
    if (!(channel >= 0 && channel < PIPE_CHANNELS && Number.isInteger(channel)) || length > PIPE_MESSAGE_BYTES) {
      throw new EsperantoError(
        'invalid_argument',
        `Cannot send ${length} bytes on channel ${channel}. ` +
          `Use a channel from 0 to ${PIPE_CHANNELS - 1} and at most ${PIPE_MESSAGE_BYTES} bytes.`,
      );
    }
    this.#transmitter.streams.push(bytes, channel, tail);
    if (!this.#inBeforeSend) this.flushSoon();
  }

  flushSoon(): void {
    this.#flushWanted = true;
    this.#scheduleTurn();
  }

  hurry(): void {
    if (this.#state === 'open') this.#transmitter.transmit(this.#clock.now());
  }

  toPeerTime(localMs: number): number {
    return this.#peerClock.toPeerTime(localMs);
  }

  close(cause?: EsperantoError): void {
    if (this.#state === 'closing' || this.closed) return;
    this.#state = 'closing';
    try {
      if (cause === undefined) this.#flush();
    } finally {
      if (!this.closed) this.#end(cause, this.#transmitter.sendClose(cause));
    }
  }

  /** Takes a packet from the carrier. One that is not authentic, or has come before, is counted and dropped. */
  receive(packet: Buffer, from: Peer): void {
    if (this.closed) return;
    const nowMs = this.#clock.now();
    const frames = this.#cipher.open(packet, nowMs);
    if (frames === undefined) {
      const replayed = this.#cipher.isOutdated(packet) && this.#received.isReplay(packetNumberOf(packet));
      return void this.#counters[replayed ? 'replayed' : 'malformed']++;
    }
    const number = packetNumberOf(packet);
    if (this.#received.isReplay(number)) return void this.#counters.replayed++;
    this.#liveness.handleHeard(nowMs);
    this.#transmitter.finish = undefined;
    // Only the newest packet moves the path, or a late one from the old address would move it back.
    if (!this.#dialled && number > this.#received.highest && !isSameEndpoint(from, this.remote))
      this.#migrate(from, nowMs);
    this.#path.handleReceived(packet.length, from);
    let closing: { cause: EsperantoError | undefined } | undefined;
    try {
      closing = this.#readFrames(new ByteReader(frames), number, nowMs);
    } catch (error) {
      return this.close(this.#violation(error));
    }
    if (packet.length >= FREED_PACKET_BYTES) this.#freeUnlessNeeded(packet);
    if (this.#state !== 'new' || closing !== undefined) this.#deliver();
    if (closing !== undefined) this.#end(closing.cause, undefined);
    else if (this.#received.ackDueAtMs <= nowMs || this.#transmitter.streams.canSend) this.flushSoon();
    else if (!this.#turnScheduled && !this.closed) this.#alarm.ringBy(this.#wakeAtMs());
  }

  /** Takes an unauthenticated sign that the peer is gone. The peer then has a moment to show that it is not. */
  suspect(hint: string): void {
    if (this.closed || !this.#liveness.handleHint(hint, this.#clock.now())) return;
    this.#transmitter.ping();
    this.flushSoon();
  }

  /** Returns the peer's close, if the packet holds one. */
  #readFrames(reader: ByteReader, number: number, nowMs: number): { cause: EsperantoError | undefined } | undefined {
    let wantsAck = false;
    let urgent = false;
    let accepted = true;
    while (!reader.done) {
      const type = reader.byte();
      if (type === STREAM) {
        wantsAck = true;
        accepted = this.#incoming.accept(reader.byte(), reader.varint(), reader.bytes()) && accepted;
      } else if (type === ACK) this.#handleAck(readAck(reader), nowMs);
      else if (type === CLOCK) this.#sampleClock(reader.double(), nowMs);
      else if (type === PING) {
        wantsAck = urgent = true;
        // Where the system throttles timers, the peer's pings stand in for them.
        this.#alarmRang = true;
      } else if (type === CHALLENGE) {
        this.#transmitter.response = reader.varint();
        this.#transmitter.ping();
        wantsAck = urgent = true;
      } else if (type === RESPONSE) this.#path.handleResponse(reader.varint());
      else if (type === CLOSE) return { cause: readClose(reader) };
      else if (type === PADDING) break;
      else throw new MalformedError('a frame has an unknown type');
    }
    if (!accepted) return undefined;
    const inOrder = number === this.#received.highest + 1;
    this.#received.add(number, nowMs);
    if (wantsAck) this.#received.oweAck(reader.buffer.length, urgent || !inOrder, nowMs);
    return undefined;
  }

  #handleAck(ack: Ack, nowMs: number): void {
    if (ack.largest >= this.#cipher.nextNumber)
      throw new MalformedError('it acknowledged a packet that was never sent');
    this.#cipher.handleAcked(ack.largest, nowMs);
    const { streams, recovery } = this.#transmitter;
    const { queuedBytes } = streams;
    streams.handleOrdered(ack.orderedBytes);
    recovery.handleAck(ack, nowMs);
    if (queuedBytes >= BACKLOG_BYTES && streams.queuedBytes < queuedBytes) this.flushSoon();
  }

  #sampleClock(peerMs: number, nowMs: number): void {
    if (!Number.isFinite(peerMs)) throw new MalformedError('a clock reading is not a number');
    this.#peerClock.sample(peerMs, nowMs);
  }

  #migrate(to: Peer, nowMs: number): void {
    // A new port alone is a NAT rebinding, and the route is still the one that was measured.
    if (to.host !== this.remote.host) {
      this.#transmitter.recovery.restart(nowMs);
      this.#transmitter.size.restart(to.host);
    }
    this.#path.moveTo(to, this.#random);
    this.#transmitter.ping();
    this.flushSoon();
  }

  #violation(error: unknown): EsperantoError {
    if (error instanceof EsperantoError) return error;
    if (!(error instanceof MalformedError)) throw error;
    return new EsperantoError(
      'internal',
      `A packet broke the NCSOCKS protocol: ${error.message}. Check that both sides run the same release.`,
    );
  }

  /** A message that came whole in the packet is a view of it. Parts of longer ones have been copied out. */
  #freeUnlessNeeded(packet: Buffer): void {
    if (!this.#arrived.some(({ bytes }) => bytes.buffer === packet.buffer)) free(packet);
  }

  #deliver(): void {
    const arrived = this.#arrived;
    if (arrived.length === 0) return;
    this.#arrived = [];
    for (const { bytes, channel } of arrived) if (!this.closed) this.reader?.message(bytes, channel);
  }

  #scheduleTurn(): void {
    if (this.#turnScheduled || this.closed) return;
    this.#turnScheduled = true;
    this.#clock.soon(this.#turn);
  }

  readonly #turn = (): void => {
    if (this.#state === 'new') {
      this.#state = 'open';
      this.#deliver();
    }
    if (this.#alarmRang && !this.closed) this.#handleTimers(this.#clock.now() + TIMER_SLACK_MS);
    this.#turnScheduled = false;
    if (this.#flushWanted && !this.closed) this.#flush();
    if (!this.closed) this.#alarm.ringBy(this.#wakeAtMs());
  };

  #flush(): void {
    this.#flushWanted = false;
    if (!this.#inBeforeSend) {
      this.#inBeforeSend = true;
      try {
        this.beforeSend?.();
      } finally {
        this.#inBeforeSend = false;
      }
    }
    if (!this.closed) this.#transmitter.transmit(this.#clock.now());
  }

  #wakeAtMs(): number {
    const { recovery, pacedUntilMs } = this.#transmitter;
    const { pingAtMs, deadAtMs } = this.#liveness;
    return Math.min(this.#received.ackDueAtMs, recovery.wakeAtMs, pacedUntilMs, pingAtMs, deadAtMs);
  }

  #handleTimers(nowMs: number): void {
    this.#alarmRang = false;
    const wakeAtMs = this.#wakeAtMs();
    if (nowMs < wakeAtMs) return;
    const transmitter = this.#transmitter;
    if (nowMs - wakeAtMs > FROZEN_MS) this.#liveness.handleThaw(nowMs);
    if (nowMs >= this.#liveness.deadAtMs) {
      const { hint } = this.#liveness;
      const message = `Lost the connection to ${formatEndpoint(this.remote)}: ${hint ?? 'it stopped answering'}.`;
      return this.close(hint === undefined ? new SilenceError(message) : new EsperantoError('unavailable', message));
    }
    if (nowMs >= this.#liveness.pingAtMs) transmitter.ping();
    if (nowMs >= transmitter.recovery.wakeAtMs && transmitter.recovery.handleTimeout(nowMs)) transmitter.probe();
    if (nowMs >= this.#received.ackDueAtMs) this.#received.ackDueAtMs = -Infinity;
    this.#flushWanted = true;
  }

  #end(cause: EsperantoError | undefined, farewell: Buffer | undefined): void {
    if (this.closed) return;
    this.#state = 'closed';
    this.#alarm.cancel();
    this.#transmitter.streams.clear();
    this.#transmitter.recovery.clear();
    this.#incoming.clear();
    this.#cipher.erase();
    try {
      this.reader?.closed(cause);
    } finally {
      this.#ended(cause, farewell);
    }
  }
}
