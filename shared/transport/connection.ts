import { platform } from '#platform';
import { ByteReader, MalformedError, readUint } from '../base/bytes.js';
import { Alarm, type Clock, PeerClock } from '../base/clock.js';
import { withItem } from '../base/collections.js';
import { type Endpoint, formatEndpoint } from '../base/endpoint.js';
import { EsperantoError, messageOf } from '../base/errors.js';
import type { Identity } from '../base/identity.js';
import { KEEPALIVE_MS } from '../base/keepalive.js';
import {
  CONTROL_CHANNEL,
  type Pipe,
  PIPE_CHANNELS,
  PIPE_MESSAGE_BYTES,
  type PipeMeasures,
  type PipeReader,
} from '../base/pipe.js';
import type { Random } from '../base/random.js';
import type { Carrier, Peer } from './carrier.js';
import { allocateUncut, PacketSize, Reassembly, sendFragments } from './fragments.js';
import { HAS_UDP } from './has-udp.js';
import {
  ACK,
  BASE_DATAGRAM_BYTES,
  BUSY,
  CHALLENGE,
  CLOCK,
  CLOSE,
  connectionIdOf,
  CROWD,
  decodeRefusal,
  EXPECTED,
  FRAGMENT,
  FrameWriter,
  FULL,
  isPacket,
  type PacketCipher,
  type PacketCounters,
  PADDING,
  PING,
  PREFIX_BYTES,
  readClose,
  RESPONSE,
  RETRY,
  type Role,
  SilenceError,
  STANDING_BY,
  STREAM,
  WELCOME,
  writeClose,
} from './packets.js';
import {
  type Ack,
  ACK_RANGES,
  covers,
  DatagramSize,
  FROZEN_MS,
  readAck,
  ReceivedPackets,
  Recovery,
} from './recovery.js';
import { ReceiveStreams, type Segment, SendStreams } from './streams.js';

const AMPLIFICATION_FACTOR = 3;
const CHALLENGE_BYTES = 6;

export function isSameEndpoint(one: Peer, other: Peer): boolean {
  return (
    one.port === other.port && one.host === other.host && one.overStream === other.overStream && one.via === other.via
  );
}

/** Where the peer is, and whether it has proved that it can be reached there (RFC 9000, section 8). */
class Path {
  remote: Peer;
  /** The number that the peer must echo. Unset while the address is validated. */
  challenge: number | undefined;
  /** The challenge waits until there is something to send, since a quiet device may ping from a new port every time. */
  isChallengeDeferred = false;
  #creditBytes = Infinity;

  constructor(validated: Peer) {
    this.remote = validated;
  }

  moveTo(to: Peer, random: Random): void {
    this.remote = { ...to };
    this.challenge = readUint(random.bytes(CHALLENGE_BYTES), 0, CHALLENGE_BYTES);
    this.#creditBytes = 0;
  }

  handleReceived(bytes: number, from: Peer): void {
    if (this.challenge !== undefined && isSameEndpoint(from, this.remote))
      this.#creditBytes += AMPLIFICATION_FACTOR * bytes;
  }

  handleResponse(response: number): void {
    if (response !== this.challenge) return;
    this.challenge = undefined;
    this.#creditBytes = Infinity;
  }

  /** Returns whether this many bytes may be sent, and if so counts them. */
  spend(bytes: number): boolean {
    if (bytes > this.#creditBytes) return false;
    this.#creditBytes -= bytes;
    return true;
  }
}

/** While anything is awaited, a dialler pings after this much silence at most. */
const WATCHFUL_MS = KEEPALIVE_MS.ofDevices;
/** A listener waits this much longer than its dialler, so that one exchange serves both. */
const LISTENER_LAG_MS = 1_000;
const DEAD_AFTER_MS = 6_000;
/** However slow the path, the peer gets this many probe timeouts in which to answer. */
const PROBES_BEFORE_DEAD = 3;
const HINT_GRACE_MS = 250;
const THAW_GRACE_MS = 2_000;
/** A crowd's pings come in bursts that take the listener about this long. Waking for each would cost it far more. */
const PING_BURST_MS = 8;
/** So that no ping is much early, which would cost a metered device. */
const FEWEST_BURSTS = 16;

/** Decides when to ping a silent peer, and when to give it up. */
class Liveness {
  /** Why the peer is thought to be gone, if there has been a sign of it. */
  hint: string | undefined;
  /** No probe leaves before this. */
  restUntilMs = -Infinity;
  /**
   * Whether this listens to a dialler with a long keepalive. Such a peer may be alive behind a NAT that has forgotten
   * it, and cannot be told from a dead one until its next ping is overdue.
   */
  readonly peerMayDoze: boolean;
  readonly peerClock = new PeerClock();
  readonly #recovery: Recovery;
  readonly #lagMs: number;
  readonly #keepaliveMs: number;
  readonly #isAwaiting: () => boolean;
  #heardAtMs: number;
  #hintExpiresAtMs = Infinity;
  #sparedUntilMs = -Infinity;

  constructor(recovery: Recovery, role: Role, keepaliveMs: number, isAwaiting: () => boolean, nowMs: number) {
    this.peerMayDoze = role === 'listener' && keepaliveMs > WATCHFUL_MS;
    this.#recovery = recovery;
    this.#lagMs = role === 'listener' ? LISTENER_LAG_MS : 0;
    this.#keepaliveMs = role === 'listener' ? Math.max(keepaliveMs, WATCHFUL_MS) : keepaliveMs;
    this.#isAwaiting = isAwaiting;
    this.#heardAtMs = nowMs;
  }

  /** While packets are unanswered, the probe timeout does the pinging. */
  get pingAtMs(): number {
    if (this.#recovery.unansweredSinceMs < Infinity) return Infinity;
    const isWatchful = this.#keepaliveMs > WATCHFUL_MS && !this.peerMayDoze && this.#isAwaiting();
    const waitMs = isWatchful ? WATCHFUL_MS : this.#keepaliveMs;
    if (HAS_UDP && this.#lagMs === 0 && this.#recovery.crowdMs > 0) return this.#burstAtMs(waitMs);
    return this.#heardAtMs + waitMs + this.#lagMs;
  }

  get deadAtMs(): number {
    const patienceMs = Math.max(DEAD_AFTER_MS, WATCHFUL_MS + this.#lagMs + this.#probingMs);
    return Math.max(this.#sparedUntilMs, Math.min(this.#missedSinceMs + patienceMs, this.#hintExpiresAtMs));
  }

  /** Hearing the peer is not enough: on a one-way link it talks, but acknowledges nothing. */
  get #missedSinceMs(): number {
    if (this.peerMayDoze) return this.#heardAtMs + this.#keepaliveMs;
    const { unansweredSinceMs } = this.#recovery;
    return Math.min(unansweredSinceMs, Math.max(this.#heardAtMs, unansweredSinceMs - WATCHFUL_MS - this.#lagMs));
  }

  get heardAtMs(): number {
    return this.#heardAtMs;
  }

  get #probingMs(): number {
    return PROBES_BEFORE_DEAD * this.#recovery.probeTimeoutMs;
  }

  handleHeard(nowMs: number): void {
    this.#heardAtMs = nowMs;
    this.restUntilMs = -Infinity;
    this.hint = undefined;
    this.#hintExpiresAtMs = Infinity;
  }

  /** The last burst within the wait. They are timed by the listener's clock, and divide the wait evenly. */
  #burstAtMs(waitMs: number): number {
    const stepMs = waitMs / Math.max(FEWEST_BURSTS, this.#recovery.crowdMs / PING_BURST_MS);
    const dueAtMs = this.#heardAtMs + waitMs;
    const peerDueAtMs = this.peerClock.toPeerTime(dueAtMs, dueAtMs);
    return dueAtMs - peerDueAtMs + stepMs * Math.floor(peerDueAtMs / stepMs);
  }

  /** A peer that may be out of reach for half an hour is probed ever more rarely. */
  handleProbed(nowMs: number): void {
    const silentMs = nowMs - Math.max(this.#heardAtMs, this.#recovery.unansweredSinceMs);
    if (this.peerMayDoze && silentMs >= DEAD_AFTER_MS) this.restUntilMs = nowMs + silentMs;
  }

  /** Anyone can forge a hint, so it only shortens the wait for an answer. Returns whether it is the first. */
  handleHint(hint: string, nowMs: number): boolean {
    const isFirst = this.hint === undefined;
    this.hint = hint;
    if (!isFirst) return false;
    this.#hintExpiresAtMs = nowMs + Math.max(HINT_GRACE_MS, this.#probingMs);
    // A process that has just woken is spared for the silence it slept through, not for what it hears now.
    this.#sparedUntilMs = Math.min(this.#sparedUntilMs, this.#hintExpiresAtMs);
    return true;
  }

  /** This process was not running, so the silence was not the peer's fault. */
  handleThaw(nowMs: number): void {
    this.#sparedUntilMs = nowMs + Math.max(THAW_GRACE_MS, this.#probingMs);
  }
}

/** Every one of the first packets carries a clock reading, so that a slow handshake is soon made up for. */
const EARLY_CLOCK_PACKETS = 8;
/** Later ones go in busy times once both of these have passed, and in quiet times rarely. */
const CLOCK_INTERVAL = { ms: 250, packets: 64 } as const;
const QUIET_CLOCK_INTERVAL_MS = 30_000;
/** Later timeouts send one: a silent peer may be overloaded, and a whole fleet may be probing it. */
const FIRST_PROBES = 2;
/** A probe timeout repairs a loss sooner than an inquiry, so for this many packets after one, every packet has it. */
const WARY_PACKETS = 32;
/** Nothing acknowledges a close, so it is repeated. */
const CLOSE_COPIES = 2;

/** Shared by every connection: a packet is written and sealed without yielding. */
const writer = new FrameWriter();

/** The only packet that a refused dialler gets. */
export function sealClose(cipher: PacketCipher, cause: EsperantoError): Uint8Array {
  writeClose(writer, cause);
  return cipher.seal(writer.finish());
}

/** What the connections of one listener share. */
export interface Crowd {
  /** How long reading a datagram from each of them takes. 0 while they are few. */
  readonly roundMs: number;
}

export interface TransmitterParts {
  readonly carrier: Carrier;
  readonly cipher: PacketCipher;
  readonly path: Path;
  readonly received: ReceivedPackets;
  readonly incoming: ReceiveStreams;
  readonly handshakeRttMs: number;
  readonly ownMs: number;
  readonly maxDatagramBytes: number | undefined;
  readonly crowd: Crowd | undefined;
}

/** Decides what goes into each of a connection's packets, and sends as many as the path allows. */
class Transmitter {
  readonly streams = new SendStreams();
  readonly size: DatagramSize;
  readonly recovery: Recovery;
  /** The last handshake message. It leads every datagram until the listener is heard from. */
  finish: Uint8Array | undefined;
  /** A path challenge to echo. */
  response: number | undefined;
  /** When pacing lets the next packet go, if one is waiting for that. */
  pacedUntilMs = Infinity;
  readonly #parts: TransmitterParts;
  #packetSize: PacketSize | undefined;
  #pingsOwed = 0;
  #clockSentAtMs = -Infinity;
  #clockSentIn = 0;
  /** All that is queued is one message that the peer expects. */
  #isNextExpected = false;
  #waryUntilNumber = 0;
  /** The packet that carried such a message. No timer watches it: the peer asks if it is missing. */
  #expected: { readonly number: number; readonly segments: readonly Segment[] } | undefined;

  constructor(parts: TransmitterParts) {
    this.#parts = parts;
    this.size = new DatagramSize(parts.path.remote.host, parts.maxDatagramBytes);
    this.recovery = new Recovery(this.streams, this.size, parts.handshakeRttMs);
  }

  /** Makes the next packet ask for an immediate answer, and go even if the window is full. */
  ping(): void {
    this.#pingsOwed = Math.max(this.#pingsOwed, 1);
  }

  /** A packet may have been lost, in either direction. */
  handleGap(): void {
    this.#waryUntilNumber = this.#parts.cipher.nextNumber + WARY_PACKETS;
  }

  probe(): void {
    this.handleGap();
    this.#pingsOwed = this.recovery.timeouts > 1 || this.recovery.crowdMs > 0 ? 1 : FIRST_PROBES;
  }

  push(bytes: Uint8Array, channel: number, tail: Uint8Array | undefined, isExpected: boolean): void {
    this.#isNextExpected = isExpected && this.streams.queuedBytes === 0;
    this.streams.push(bytes, channel, tail);
    if (this.#parts.path.isChallengeDeferred) this.ping();
  }

  /** The peer has acknowledged that packet, or a later one without it, or else has asked for it. */
  settleExpected(ack: Ack | undefined): void {
    const packet = this.#expected;
    if (packet === undefined || (ack !== undefined && ack.largest < packet.number)) return;
    this.#expected = undefined;
    const hasArrived = ack !== undefined && covers(ack, packet.number);
    if (!hasArrived) this.handleGap();
    for (const segment of packet.segments) {
      if (hasArrived) this.streams.handleAcked(segment);
      else this.streams.resend(segment);
    }
  }

  transmit(nowMs: number): void {
    // The peer's own probe timeout watches a packet that carries an acknowledgement which it is owed.
    const isWary =
      this.#parts.cipher.nextNumber < this.#waryUntilNumber && this.#parts.received.ackDueAtMs === Infinity;
    const isExpected = this.#isNextExpected && this.#pingsOwed === 0 && !isWary;
    this.#isNextExpected = false;
    this.pacedUntilMs = Infinity;
    const { challenge } = this.#parts.path;
    if (HAS_UDP && challenge !== undefined) return this.#sendChallenge(challenge, nowMs);
    const { congestion } = this.recovery;
    if (isExpected) this.#sendExpected(nowMs);
    let packets = 0;
    // Pings keep to the base size, so that they get through a path that has begun to drop larger datagrams.
    for (; this.#pingsOwed > 0; this.#pingsOwed--, packets++) {
      writer.byte(PING);
      this.#sendPacket(congestion.packetBytes(BASE_DATAGRAM_BYTES), true, false, nowMs);
    }
    let packetBytes = congestion.packetBytes(this.size.bytes);
    if (HAS_UDP && this.streams.queuedBytes > packetBytes && this.#parts.path.remote.overStream !== true)
      packetBytes = (this.#packetSize ??= new PacketSize()).choose(
        packetBytes,
        this.recovery,
        this.streams.ackedBytes,
        nowMs,
      );
    while (this.streams.canSend) {
      const isHeldBack = !this.#mayCarryData(packetBytes, nowMs);
      if (isHeldBack && !(congestion.admitsPressing(packetBytes) && this.streams.isPressing)) break;
      this.#sendPacket(packetBytes, packets++ === 0, isHeldBack, nowMs);
    }
    if (packets === 0 && this.#parts.received.ackDueAtMs <= nowMs) {
      this.#writeControl(true, nowMs);
      this.#send(this.#seal());
    }
    if (packets > 1 && this.streams.queuedBytes > this.size.bytes) this.#probeSize(nowMs);
  }

  /** Returns the datagram, for anyone who has to repeat it. */
  sendClose(cause: EsperantoError | undefined): Uint8Array {
    writeClose(writer, cause, this.#roomIn(BASE_DATAGRAM_BYTES));
    const datagram = platform.concat([this.#seal()]);
    for (let copy = 0; copy < CLOSE_COPIES; copy++) this.#send(platform.concat([datagram]));
    return datagram;
  }

  #roomIn(datagramBytes: number): number {
    return datagramBytes - this.#parts.cipher.overheadBytes - (this.finish?.length ?? 0);
  }

  #sendExpected(nowMs: number): void {
    writer.byte(EXPECTED);
    this.#writeControl(this.#parts.received.hasNews(nowMs), nowMs);
    const segments = this.streams.fill(writer, this.#roomIn(BASE_DATAGRAM_BYTES), false) ?? [];
    this.#expected = { number: this.#parts.cipher.nextNumber, segments };
    this.#send(this.#seal());
  }

  #mayCarryData(packetBytes: number, nowMs: number): boolean {
    const sendAtMs = this.recovery.congestion.sendAtMs(nowMs, packetBytes);
    if (sendAtMs > nowMs) this.pacedUntilMs = sendAtMs;
    return sendAtMs <= nowMs;
  }

  #sendPacket(packetBytes: number, withAck: boolean, onlyPressing: boolean, nowMs: number): void {
    const pings = writer.length > 0;
    this.#writeControl(pings || (withAck && this.#parts.received.hasNews(nowMs)), nowMs);
    const limit = this.#roomIn(packetBytes);
    const segments = this.streams.fill(writer, limit, onlyPressing);
    // The streams can turn out to have nothing after all, when a resend was acknowledged while it waited.
    if (segments === undefined && !pings) return writer.length > 0 ? void this.#send(this.#seal()) : undefined;
    const { cipher, carrier, path } = this.#parts;
    const number = cipher.nextNumber;
    const isCut = HAS_UDP && writer.length > this.#roomIn(this.size.bytes);
    const packet = isCut ? cipher.seal(writer.finish(), allocateUncut) : this.#seal();
    this.recovery.handleSent(number, packet.length, segments, false, nowMs);
    if (isCut) sendFragments(packet, this.size.bytes, cipher, carrier, path.remote);
    else this.#send(packet);
  }

  #writeControl(withAck: boolean, nowMs: number): void {
    const { received, incoming, cipher, ownMs, crowd } = this.#parts;
    if (withAck) {
      received.writeAck(writer, incoming.orderedBytes, ACK_RANGES, nowMs);
      received.handleReported(cipher.nextNumber);
    }
    if (this.response !== undefined) writer.byte(RESPONSE).varint(this.response);
    this.response = undefined;
    const isBusy = cipher.nextNumber - this.#clockSentIn >= CLOCK_INTERVAL.packets;
    const isDue = nowMs - this.#clockSentAtMs >= (isBusy ? CLOCK_INTERVAL.ms : QUIET_CLOCK_INTERVAL_MS);
    // It is repeated with the clock, in case it was lost.
    if (HAS_UDP && crowd !== undefined && (crowd.roundMs !== this.recovery.crowdMs || (isDue && crowd.roundMs > 0)))
      writer.byte(CROWD).varint((this.recovery.crowdMs = crowd.roundMs));
    if (!isDue && cipher.nextNumber >= EARLY_CLOCK_PACKETS && this.finish === undefined) return;
    writer.byte(CLOCK).varint(Math.floor(nowMs - ownMs));
    this.#clockSentAtMs = nowMs;
    this.#clockSentIn = cipher.nextNumber;
  }

  /** Until a new address is validated it gets only these, each small enough for one packet from there to pay for. */
  #sendChallenge(challenge: number, nowMs: number): void {
    const { received, incoming, cipher, path } = this.#parts;
    if (this.#pingsOwed === 0 && received.ackDueAtMs > nowMs) return;
    if (this.#pingsOwed === 0 && path.isChallengeDeferred) {
      received.writeAck(writer, incoming.orderedBytes, 2, nowMs);
      return this.#send(this.#seal());
    }
    path.isChallengeDeferred = false;
    this.#pingsOwed = 0;
    received.writeAck(writer.byte(CHALLENGE).varint(challenge), incoming.orderedBytes, 2, nowMs);
    const number = cipher.nextNumber;
    const datagram = this.#seal();
    this.recovery.handleSent(number, datagram.length, undefined, false, nowMs);
    this.#send(datagram);
  }

  #probeSize(nowMs: number): void {
    const bytes = this.finish === undefined ? this.size.takeProbe(this.recovery.congestion, nowMs) : 0;
    if (bytes === 0) return;
    writer.byte(PING).padTo(this.#roomIn(bytes));
    this.recovery.handleSent(this.#parts.cipher.nextNumber, bytes, undefined, true, nowMs);
    this.#send(this.#seal());
  }

  /** The datagram is good until the next is sealed. */
  #seal(): Uint8Array {
    const packet = this.#parts.cipher.seal(writer.finish(), this.#allocate);
    return this.finish === undefined ? packet : platform.concat([this.finish, packet]);
  }

  readonly #allocate = (bytes: number): Uint8Array | undefined =>
    this.#parts.carrier.allocate?.(bytes, this.#parts.path.remote);

  #send(datagram: Uint8Array): void {
    const { carrier, path } = this.#parts;
    if (path.spend(datagram.length)) carrier.send(datagram, path.remote);
  }
}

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
  /** The two clocks, as the handshake's messages gave them. Later readings count from these. */
  readonly peerMs: number;
  readonly ownMs: number;
  /** The dialler's. */
  readonly keepaliveMs: number;
  /** On the side that listens. */
  readonly crowd?: Crowd;
  /** The last handshake message, on the side that dialled. */
  readonly finish?: Uint8Array;
  readonly maxMessageBytes: number | undefined;
  readonly maxDatagramBytes: number | undefined;
  /** Called after the reader's `closed`, with the datagram that told the peer if this side closed. */
  readonly ended: (cause: EsperantoError | undefined, farewell: Uint8Array | undefined) => void;
}

/** An encrypted, reliable connection over datagrams. A `Listener` or a `ConnectionManager` makes them. */
export class Connection implements Pipe {
  reader: PipeReader | undefined;
  beforeSend: (() => void) | undefined;
  isAwaiting: (() => boolean) | undefined;
  readonly keepaliveMs: number;
  readonly peer: Identity | undefined;
  readonly #peerStartMs: number;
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
  readonly #alarm: Alarm;
  /** Whole messages wait here until their packet is dealt with, so a reader never meets a half-updated connection. */
  #arrived: { bytes: Uint8Array; channel: number }[] | undefined;
  #reassembly: Reassembly | undefined;
  /** `new` lasts until the turn in which the connection is handed over has ended. */
  #state: 'new' | 'open' | 'closing' | 'closed' = 'new';
  #turnScheduled = false;
  #flushWanted = false;
  #inBeforeSend = false;
  #alarmRang = false;

  constructor(options: ConnectionOptions) {
    const { clock, carrier, cipher, handshakeRttMs, ownMs, keepaliveMs, maxDatagramBytes, finish } = options;
    this.keepaliveMs = keepaliveMs;
    this.#peerStartMs = options.peerMs;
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
      (bytes, channel) => (this.#arrived = withItem(this.#arrived, { bytes, channel })),
    ));
    const received = this.#received;
    this.#transmitter = new Transmitter({
      carrier,
      cipher,
      path,
      received,
      incoming,
      handshakeRttMs,
      ownMs,
      maxDatagramBytes,
      crowd: options.crowd,
    });
    this.#transmitter.finish = finish;
    const role = this.#dialled ? 'dialler' : 'listener';
    const isAwaiting = (): boolean => this.isAwaiting?.() === true;
    this.#liveness = new Liveness(this.#transmitter.recovery, role, keepaliveMs, isAwaiting, clock.now());
    this.#liveness.peerClock.sample(options.peerMs, clock.now());
    // Timers are judged only once waiting input is handled: it may hold the very answer that seems overdue.
    this.#alarm = new Alarm(clock, () => {
      const wakeAtMs = this.#wakeAtMs();
      if (clock.now() + TIMER_SLACK_MS < wakeAtMs) return this.#alarm.ringBy(wakeAtMs);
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

  get leastRttMs(): number {
    return this.#transmitter.recovery.congestion.leastRttMs;
  }

  get queuedBytes(): number {
    return this.#transmitter.streams.queuedBytes;
  }

  get closed(): boolean {
    return this.#state === 'closed';
  }

  /** Why the peer is thought to be gone, if there has been a sign of it. */
  get hint(): string | undefined {
    return this.#liveness.hint;
  }

  /** See `Recovery`. */
  get crowdMs(): number {
    return this.#transmitter.recovery.crowdWaitMs;
  }

  /** How long it is since the peer was heard. */
  get quietMs(): number {
    return this.#clock.now() - this.#liveness.heardAtMs;
  }

  measure(): PipeMeasures {
    const { recovery, streams } = this.#transmitter;
    const { roundTrips, delivered, lost } = recovery.counts;
    return {
      roundTrips,
      latestRttMs: recovery.latestRttMs,
      unansweredMs: Math.max(0, this.#clock.now() - recovery.unansweredSinceMs),
      packets: { delivered, lost },
      deliveredBytes: streams.ackedBytes,
      hasUnsent: streams.canSend,
      emptied: streams.emptied,
    };
  }

  ping(): void {
    this.#transmitter.ping();
    this.flushSoon();
  }

  unsentBytes(level: number): number {
    return this.#transmitter.streams.unsentBytes(level);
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
    this.#transmitter.push(bytes, channel, tail, false);
    if (!this.#inBeforeSend) this.flushSoon();
  }

  sendExpected(bytes: Uint8Array): void {
    if (this.closed) return;
    this.#transmitter.push(bytes, CONTROL_CHANNEL, undefined, true);
    if (!this.#inBeforeSend) this.flushSoon();
  }

  inquire(): void {
    this.#transmitter.ping();
    this.flushSoon();
  }

  flushSoon(): void {
    this.#flushWanted = true;
    this.#scheduleTurn();
  }

  hurry(): void {
    if (this.#state === 'open') this.#transmitter.transmit(this.#clock.now());
  }

  toPeerTime(localMs: number): number {
    return this.#liveness.peerClock.toPeerTime(localMs, this.#clock.now());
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
  receive(datagram: Uint8Array, from: Peer): void {
    const isFragment = HAS_UDP && datagram[0] === FRAGMENT;
    const packet = isFragment
      ? (this.#reassembly ??= new Reassembly()).add(datagram, this.#cipher.receivedLengthAt)
      : datagram;
    if (this.closed || packet === undefined) return;
    const nowMs = this.#clock.now();
    const number = this.#cipher.numberOf(packet);
    const frames = this.#cipher.open(packet, nowMs);
    if (frames === undefined) {
      const replayed = this.#cipher.isOutdated(packet) && this.#received.isReplay(number);
      return void this.#counters[replayed ? 'replayed' : 'malformed']++;
    }
    if (this.#received.isReplay(number)) return void this.#counters.replayed++;
    this.#liveness.handleHeard(nowMs);
    this.#reassembly = undefined;
    this.#transmitter.finish = undefined;
    // Only the newest packet moves the path, or a late one from the old address would move it back.
    if (HAS_UDP && !this.#dialled && number > this.#received.highest && !isSameEndpoint(from, this.remote))
      this.#migrate(from, nowMs);
    if (HAS_UDP) this.#path.handleReceived(packet.length, from);
    let closing: { cause: EsperantoError | undefined } | undefined;
    try {
      closing = this.#readFrames(new ByteReader(frames), number, nowMs);
    } catch (error) {
      return this.close(this.#violation(error));
    }
    if (HAS_UDP && packet.length >= FREED_PACKET_BYTES) this.#freeUnlessNeeded(packet);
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
    let isExpected = false;
    let accepted = true;
    while (!reader.done) {
      const type = reader.byte();
      if (type >= STREAM && type < STREAM + PIPE_CHANNELS) {
        wantsAck = true;
        accepted = this.#incoming.accept(type - STREAM, reader.varint(), reader.bytes()) && accepted;
      } else if (type >= ACK && type < ACK + ACK_RANGES) this.#handleAck(readAck(reader, type - ACK + 1), nowMs);
      else if (type === CLOCK) this.#liveness.peerClock.sample(this.#peerStartMs + reader.varint(), nowMs);
      else if (type === CROWD && this.#dialled) this.#transmitter.recovery.crowdMs = reader.varint();
      else if (type === EXPECTED) isExpected = true;
      else if (type === PING) {
        wantsAck = urgent = true;
        // Where the system throttles timers, the peer's pings stand in for them.
        this.#alarmRang = true;
      } else if (type === CHALLENGE) {
        this.#transmitter.response = reader.varint();
        this.#transmitter.ping();
        wantsAck = urgent = true;
      } else if (HAS_UDP && type === RESPONSE) this.#path.handleResponse(reader.varint());
      else if (type === CLOSE) return { cause: readClose(reader) };
      else if (type === PADDING) break;
      else throw new MalformedError('a frame has an unknown type');
    }
    if (!accepted) return undefined;
    const inOrder = number === this.#received.highest + 1;
    this.#received.add(number, nowMs);
    if (!inOrder) this.#transmitter.handleGap();
    if (urgent) this.#transmitter.settleExpected(undefined);
    if (isExpected && inOrder) this.#received.oweAckSomeTime();
    else if (wantsAck) this.#received.oweAck(reader.buffer.length, urgent || !inOrder, nowMs);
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
    this.#transmitter.settleExpected(ack);
    this.#received.handlePeerAck(ack);
    if (queuedBytes >= BACKLOG_BYTES && streams.queuedBytes < queuedBytes) this.flushSoon();
  }

  #migrate(to: Peer, nowMs: number): void {
    // A new port alone is a NAT rebinding, and the route is still the one that was measured.
    if (to.host !== this.remote.host) {
      this.#transmitter.recovery.restart(nowMs);
      this.#transmitter.size.restart(to.host);
    }
    this.#path.moveTo(to, this.#random);
    this.#path.isChallengeDeferred = this.#liveness.peerMayDoze && this.queuedBytes === 0;
    if (!this.#path.isChallengeDeferred) this.#transmitter.ping();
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
  #freeUnlessNeeded(packet: Uint8Array): void {
    if (!this.#arrived?.some(({ bytes }) => bytes.buffer === packet.buffer)) platform.free(packet);
  }

  #deliver(): void {
    const arrived = this.#arrived;
    if (arrived === undefined) return;
    this.#arrived = undefined;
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

  get #recoverAtMs(): number {
    return Math.max(this.#transmitter.recovery.wakeAtMs, this.#liveness.restUntilMs);
  }

  #wakeAtMs(): number {
    const { pingAtMs, deadAtMs } = this.#liveness;
    return Math.min(this.#received.ackDueAtMs, this.#recoverAtMs, this.#transmitter.pacedUntilMs, pingAtMs, deadAtMs);
  }

  #handleTimers(nowMs: number): void {
    this.#alarmRang = false;
    // After a ping it is set too early, and it costs less to move now than when it rings.
    this.#alarm.cancel();
    const wakeAtMs = this.#wakeAtMs();
    if (nowMs < wakeAtMs) return;
    const transmitter = this.#transmitter;
    if (nowMs - wakeAtMs > FROZEN_MS) this.#liveness.handleThaw(nowMs);
    if (nowMs >= this.#liveness.deadAtMs) {
      const { hint } = this.#liveness;
      const message = `Lost the connection to ${formatEndpoint(this.remote)}: ${hint ?? 'it stopped answering'}.`;
      // A peer that has said that it is gone needs no telling.
      if (hint !== undefined) return this.#end(new EsperantoError('unavailable', message), undefined);
      return this.close(new SilenceError(message));
    }
    if (nowMs >= this.#liveness.pingAtMs) transmitter.ping();
    if (nowMs >= this.#recoverAtMs && transmitter.recovery.handleTimeout(nowMs)) {
      transmitter.probe();
      this.#liveness.handleProbed(nowMs);
    }
    if (nowMs >= this.#received.ackDueAtMs) this.#received.ackDueAtMs = -Infinity;
    this.#flushWanted = true;
  }

  #end(cause: EsperantoError | undefined, farewell: Uint8Array | undefined): void {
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

export function describeRefusal({ reason }: { reason: number }): string {
  if (reason === STANDING_BY) return 'it is a standby';
  if (reason === BUSY) return 'it is busy with other handshakes';
  return reason === FULL ? 'it has no room for more connections' : 'it no longer knows this connection';
}

/** Bytes on the air, with the headers of the layers below. */
export class Traffic {
  sent = 0;
  received = 0;
  /** The part of both that went into getting connections. */
  dialling = 0;
}

/** Counts all that another carrier carries. */
export class MeteredCarrier implements Carrier {
  receive: Carrier['receive'];
  unreachable: Carrier['unreachable'];
  readonly #carrier: Carrier;
  readonly #traffic: Traffic;
  readonly #headerBytes: number;

  constructor(carrier: Carrier, traffic: Traffic, headerBytes: number) {
    this.#carrier = carrier;
    this.#traffic = traffic;
    this.#headerBytes = headerBytes;
    carrier.unreachable = (cause) => this.unreachable?.(cause);
    carrier.receive = (datagram, from) => {
      traffic.received += datagram.length + headerBytes;
      if (!isPacket(datagram)) traffic.dialling += datagram.length + headerBytes;
      this.receive?.(datagram, from);
    };
  }

  get local(): Endpoint {
    return this.#carrier.local;
  }

  allocate(bytes: number, to: Peer): Uint8Array | undefined {
    return this.#carrier.allocate?.(bytes, to);
  }

  send(datagram: Uint8Array, to: Peer): void {
    this.#traffic.sent += datagram.length + this.#headerBytes;
    if (!isPacket(datagram)) this.#traffic.dialling += datagram.length + this.#headerBytes;
    this.#carrier.send(datagram, to);
  }

  close(): void {
    this.#carrier.close();
  }
}

export interface DialledOptions extends Pick<
  ConnectionOptions,
  'clock' | 'random' | 'counters' | 'keepaliveMs' | 'maxMessageBytes' | 'maxDatagramBytes'
> {
  /** Called when the connection has closed, after its reader has been told. */
  readonly ended: (connection: Connection, cause: EsperantoError | undefined) => void;
}

/** A connection that has a carrier to itself, and closes it when it ends. */
export function openDialled(
  { clock, random, counters, keepaliveMs, maxMessageBytes, maxDatagramBytes, ended }: DialledOptions,
  carrier: Carrier,
  established: Pick<ConnectionOptions, 'cipher' | 'remote' | 'handshakeRttMs' | 'peerMs' | 'ownMs' | 'peer' | 'finish'>,
): Connection {
  const connection: Connection = new Connection({
    ...established,
    clock,
    random,
    carrier,
    counters,
    keepaliveMs,
    maxMessageBytes,
    maxDatagramBytes,
    ended: (cause) => {
      carrier.receive = carrier.unreachable = undefined;
      carrier.close();
      ended(connection, cause);
    },
  });
  const id = established.cipher.connectionId;
  carrier.unreachable = (cause) => connection.suspect(messageOf(cause));
  carrier.receive = (datagram, from) => {
    if (isPacket(datagram)) return connection.receive(datagram, from);
    if (datagram.length < PREFIX_BYTES || connectionIdOf(datagram) !== id) return;
    const refusal = decodeRefusal(datagram);
    if (refusal !== undefined) connection.suspect(describeRefusal(refusal));
    else if (datagram[0] === WELCOME || datagram[0] === RETRY) counters.replayed++;
    else counters.malformed++;
  };
  return connection;
}
