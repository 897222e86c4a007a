import { Alarm, type Clock, type PeerClock } from '../../shared/base/clock.js';
import { ByteReader, joined, MalformedError } from '../../shared/base/bytes.js';
import { EsperantoError } from '../../shared/base/errors.js';
import type { Identity } from '../../shared/base/identity.js';
import {
  CONTROL_RANK,
  PIPE_CHANNELS,
  PIPE_MESSAGE_BYTES,
  type Pipe,
  type PipeMeasures,
  type PipeReader,
} from '../../shared/base/pipe.js';
import type { LinkMember, LinkPong } from '../../shared/protocol/gen/federation_pb.js';
import { Confirmations } from './confirmations.js';
import { Flusher } from './flusher.js';
import { checkClock, encodeFrame, type Frame, type FrameInit } from './frames.js';
import { FIRST_CELL_CHANNEL, PIECE_BYTES, PieceReceiver, PieceSender } from './pieces.js';

const PING_EVERY_MS = 1_000;
/** On an idle link one end waits this much longer than the other, so that one exchange serves both. */
const FOLLOWER_LAG_MS = 2_000;
/** Pings are counted, not time, so that a pause of our own process is not blamed on the peer. */
const SILENT_PINGS = 5;
/** How long an acknowledgement waits for other traffic to ride on. */
const ACKNOWLEDGE_WITHIN_MS = 20;

/** The stream under a pipe, after its handshake. Closing it comes back as `LinkPipe.ended`. */
export interface PipeWire {
  send(frame: Uint8Array): void;
  close(cause?: EsperantoError): void;
}

export interface LinkPipeOptions {
  readonly clock: Clock;
  readonly wire: PipeWire;
  readonly domain: string;
  readonly peer?: Identity | undefined;
  readonly peerClock: PeerClock;
  /** Stands until the first ping is answered. */
  readonly handshakeMs: number;
  readonly keepaliveMs: number;
  /** True at one end of each link. */
  readonly pingsFirst: boolean;
  members(members: readonly LinkMember[]): void;
}

interface Probe {
  readonly sinceMs: number;
  settle(alive: boolean): void;
}

/** An open link: the messages of each level in one order, whatever their channels, and pings to know that they still arrive. */
export class LinkPipe implements Pipe {
  reader: PipeReader | undefined;
  beforeSend: (() => void) | undefined;
  isAwaiting: (() => boolean) | undefined;
  /** Called when the owner closes it. */
  dismissed: (() => void) | undefined;
  /** Returns whether it has sent the message in cells instead. */
  divert: ((message: Uint8Array, channel: number) => boolean) | undefined;
  readCell: ((cell: Uint8Array, rank: number) => void) | undefined;
  readRouting: ((frame: Frame) => void) | undefined;
  readonly #options: LinkPipeOptions;
  readonly #clock: Clock;
  readonly #sender: PieceSender;
  readonly #receiver = new PieceReceiver();
  readonly #pingAlarm: Alarm;
  readonly #acknowledgeAlarm: Alarm;
  readonly #paceAlarm: Alarm;
  readonly #flusher: Flusher;
  readonly #confirmations = new Confirmations();
  readonly #probes = new Set<Probe>();
  #measuredRttMs: number | undefined;
  #latestRttMs = 0;
  #pongs = 0;
  #unansweredSinceMs = Infinity;
  #acknowledgedBytes = 0;
  #leastRttMs = Infinity;
  #silentPings = 0;
  /** When a ping or a pong last came. Other frames do not stand in for them, since they bring no clock reading. */
  #pingedAtMs = -Infinity;
  #closed = false;

  constructor(options: LinkPipeOptions) {
    this.#options = options;
    this.#clock = options.clock;
    this.#flusher = new Flusher(this.#clock, {
      gather: () => this.beforeSend?.(),
      transmit: () => {
        this.#transmit(false);
        if (!this.#closed && !this.#sender.hasUnsentControl) this.#confirmations.sent(this.#sender.flights);
      },
    });
    this.#acknowledgeAlarm = new Alarm(this.#clock, () => {
      if (this.#unacknowledgedBytes > 0) this.#flusher.now();
    });
    this.#sender = new PieceSender(options.handshakeMs, this.#clock.now());
    this.#paceAlarm = new Alarm(this.#clock, () => this.#flusher.now());
    this.#pingAlarm = new Alarm(this.#clock, () => this.#tick());
    this.#pingAlarm.ringBy(this.#clock.now());
  }

  get peer(): Identity | undefined {
    return this.#options.peer;
  }

  get rttMs(): number {
    return this.#measuredRttMs ?? this.#options.handshakeMs;
  }

  get leastRttMs(): number {
    return Math.min(this.#leastRttMs, this.rttMs);
  }

  get keepaliveMs(): number {
    return this.#options.keepaliveMs;
  }

  get queuedBytes(): number {
    return this.#sender.queuedBytes;
  }

  get #unacknowledgedBytes(): number {
    return this.#receiver.receivedBytes - this.#acknowledgedBytes;
  }

  busyBytes(): number {
    return this.#sender.flights.busyBytes;
  }

  blameHostUntil(untilMs: number): void {
    this.#sender.flights.hostBusyUntilMs = untilMs;
  }

  sentBytes(level: number): number {
    return this.#sender.sentBytes(level);
  }

  unsentBytes(level: number): number {
    return this.#sender.unsentBytes(level);
  }

  send(head: Uint8Array, channel: number, tail?: Uint8Array): void {
    if (this.#closed) return;
    const bytes = checkMessage(joined(head, tail), channel);
    if (this.divert?.(bytes, channel) !== true) this.#push(bytes, channel);
  }

  sendCell(cell: Uint8Array, rank = CONTROL_RANK): void {
    if (!this.#closed) this.#push(cell, FIRST_CELL_CHANNEL + rank);
  }

  deliver(message: Uint8Array, channel: number): void {
    if (!this.#closed) this.reader?.message(message, channel);
  }

  measure(): PipeMeasures {
    const { flights, hasUnsent, emptied } = this.#sender;
    return {
      roundTrips: this.#pongs,
      latestRttMs: this.#pongs === 0 ? this.rttMs : this.#latestRttMs,
      unansweredMs: Math.max(0, this.#clock.now() - this.#unansweredSinceMs),
      deliveredBytes: flights.acknowledgedBytes,
      hasUnsent,
      emptied,
    };
  }

  ping(): void {
    this.#flusher.now();
    this.#ping();
  }

  flushSoon(): void {
    this.#flusher.soon();
  }

  whenDelivered(callback: () => void, { isPressing = false } = {}): void {
    if (this.#closed) return;
    this.#confirmations.add(callback, isPressing);
    this.flushSoon();
  }

  toPeerTime(localMs: number): number {
    return this.#options.peerClock.toPeerTime(localMs, this.#clock.now());
  }

  close(cause?: EsperantoError): void {
    if (cause === undefined) this.#transmit(true);
    this.#options.wire.close(cause);
    this.dismissed?.();
  }

  /** Sends a frame of the link's own, and with it whatever the owner has batched. */
  control(frame: FrameInit): void {
    this.sendFrame(encodeFrame(frame));
  }

  sendFrame(frame: Uint8Array): void {
    if (this.#closed) return;
    this.#options.wire.send(frame);
    this.flushSoon();
  }

  /** Finds out whether the peer is there now: true once it answers a new ping, false once the pipe has closed. */
  probe(settle: (alive: boolean) => void): void {
    this.#probes.add({ sinceMs: this.#ping(), settle });
  }

  /** Throws a `MalformedError` at a frame that makes no sense. */
  handle(frame: Frame): void {
    this.#silentPings = 0;
    switch (frame.case) {
      case 'data':
        return this.#handleData(new ByteReader(frame.value));
      case 'ping':
        this.#pingedAtMs = this.#clock.now();
        this.#options.peerClock.sample(checkClock(frame.value.clockMs), this.#clock.now());
        return this.control({ case: 'pong', value: { clockMs: this.#clock.now(), pingMs: frame.value.clockMs } });
      case 'pong':
        return this.#handlePong(frame.value);
      case 'members':
        return this.#options.members(frame.value.members);
      case 'hello':
      case 'ready':
        throw new MalformedError('a handshake began on an open link');
      default:
        return this.readRouting?.(frame);
    }
  }

  /** `announce` tells whoever needs to know before those who wait for a probe. */
  ended(announce: () => void): void {
    this.#closed = true;
    this.#flusher.close();
    this.#pingAlarm.cancel();
    this.#acknowledgeAlarm.cancel();
    this.#paceAlarm.cancel();
    announce();
    this.#settleProbes(Infinity, false);
  }

  #push(bytes: Uint8Array, channel: number): void {
    this.#sender.push(bytes, channel);
    this.#flusher.queued();
  }

  #handleData(data: ByteReader): void {
    const { flights } = this.#sender;
    const { acknowledgedBytes } = flights;
    flights.acknowledge(data.varint(), this.#clock.now());
    this.#confirmations.acknowledged(flights.acknowledgedBytes);
    const isAnswerDue = this.#receiver.read(data, (message, channel) => {
      if (channel < FIRST_CELL_CHANNEL) this.deliver(message, channel);
      else if (!this.#closed) this.readCell?.(message, channel - FIRST_CELL_CHANNEL);
    });
    if (this.#closed) return;
    const madeRoom = this.#sender.hasUnsent && flights.acknowledgedBytes > acknowledgedBytes;
    if (madeRoom || isAnswerDue || this.#unacknowledgedBytes >= PIECE_BYTES) this.flushSoon();
    else if (this.#unacknowledgedBytes > 0) this.#acknowledgeAlarm.ringBy(this.#clock.now() + ACKNOWLEDGE_WITHIN_MS);
  }

  #handlePong({ clockMs, pingMs }: LinkPong): void {
    const nowMs = this.#clock.now();
    this.#pingedAtMs = nowMs;
    const sampleMs = nowMs - checkClock(pingMs);
    if (sampleMs < 0) throw new MalformedError('a pong answers a ping that was never sent');
    this.#options.peerClock.sample(checkClock(clockMs), nowMs);
    const { congestion } = this.#sender.flights;
    // An idle link has no data to time, and shows the round trip without a queue.
    if (this.#measuredRttMs === undefined || congestion.inFlightBytes === 0)
      congestion.handleRoundTrip(sampleMs, nowMs, 0, nowMs);
    [this.#latestRttMs, this.#unansweredSinceMs] = [sampleMs, Infinity];
    this.#pongs++;
    this.#leastRttMs = Math.min(this.#leastRttMs, sampleMs);
    this.#measuredRttMs = (7 * (this.#measuredRttMs ?? sampleMs) + sampleMs) / 8;
    this.#settleProbes(pingMs, true);
  }

  #settleProbes(upToMs: number, alive: boolean): void {
    for (const probe of [...this.#probes]) {
      if (probe.sinceMs <= upToMs && this.#probes.delete(probe)) probe.settle(alive);
    }
  }

  get #mayStaySilent(): boolean {
    const { keepaliveMs, pingsFirst } = this.#options;
    if (keepaliveMs <= PING_EVERY_MS || this.#silentPings > 0 || this.#probes.size > 0) return false;
    if (this.queuedBytes > 0 || this.isAwaiting?.() === true) return false;
    // The next tick must not be beyond the keepalive.
    return this.#clock.now() + PING_EVERY_MS < this.#pingedAtMs + keepaliveMs + (pingsFirst ? 0 : FOLLOWER_LAG_MS);
  }

  #tick(): void {
    if (this.#mayStaySilent) return this.#pingAlarm.ringBy(this.#clock.now() + PING_EVERY_MS);
    if (this.#silentPings++ < SILENT_PINGS) {
      this.#pingAlarm.ringBy(this.#clock.now() + PING_EVERY_MS);
      this.#ping();
      return;
    }
    const silence = `Nothing came from the mediator of ${this.#options.domain} for ${SILENT_PINGS} pings in a row.`;
    this.#options.wire.close(new EsperantoError('unavailable', silence));
  }

  #ping(): number {
    const clockMs = this.#clock.now();
    this.#unansweredSinceMs = Math.min(this.#unansweredSinceMs, clockMs);
    this.control({ case: 'ping', value: { clockMs } });
    return clockMs;
  }

  #transmit(isClosing: boolean): void {
    const nowMs = this.#clock.now();
    while (!this.#closed) {
      const lowestRank = this.#sender.admitted(nowMs, isClosing);
      if (lowestRank < 0 && this.#unacknowledgedBytes === 0) return this.#paceAlarm.ringBy(this.#sender.pacedUntilMs);
      this.#acknowledgedBytes = this.#receiver.receivedBytes;
      this.#options.wire.send(
        this.#sender.frame(this.#acknowledgedBytes, lowestRank, nowMs, this.#confirmations.isPressing),
      );
    }
  }
}

export function checkMessage(bytes: Uint8Array, channel: number): Uint8Array {
  if (bytes.length <= PIPE_MESSAGE_BYTES && channel >= 0 && channel < PIPE_CHANNELS) return bytes;
  throw new EsperantoError('internal', `A link cannot carry ${bytes.length} bytes on channel ${channel}.`);
}
