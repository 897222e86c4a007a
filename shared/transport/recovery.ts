import type { Ack } from './acks.js';
import { Congestion } from './congestion.js';
import type { DatagramSize } from './datagram-size.js';
import { ACK_DELAY_MS } from './frames.js';
import type { Segment, SendStreams } from './send-streams.js';

const TIMER_GRANULARITY_MS = 1;
/** Backing off further would leave too few probes before the link is given up. */
const LONGEST_PROBE_BACKOFF_MS = 500;
/** A peer that has missed this many is more likely swamped than unlucky, and is probed half as often. */
const UNLUCKY_TIMEOUTS = 7;
const PERSISTENT_LOSS_TIMEOUTS = 3;
const MOST_REORDERED_PACKETS = 96;
const MOST_REORDERED_RTTS = 2;

/** A packet that awaits acknowledgement. They form a list, oldest first. */
interface SentPacket {
  readonly number: number;
  readonly sentAtMs: number;
  readonly bytes: number;
  readonly segments: readonly Segment[] | undefined;
  /** Its loss says nothing about congestion. */
  readonly probesSize: boolean;
  next: SentPacket | undefined;
}

/** Round-trip estimation, loss detection and the probe timeout of RFC 9002. */
export class Recovery {
  readonly congestion = new Congestion();
  rttMs: number;
  /** Since when packets have been out with none acknowledged. */
  unansweredSinceMs = Infinity;
  /** Probe timeouts since the last acknowledgement. */
  timeouts = 0;
  readonly #streams: SendStreams;
  readonly #size: DatagramSize;
  #rttVariationMs: number;
  #latestRttMs: number;
  #hasRttSample = false;
  #oldest: SentPacket | undefined;
  #newest: SentPacket | undefined;
  #largestAcked = -1;
  #lossAtMs = Infinity;
  #probeFromMs = 0;
  #reorderedPackets = 3;
  #reorderedRtts = 9 / 8;
  #lastLost = -1;

  constructor(streams: SendStreams, size: DatagramSize, handshakeRttMs: number) {
    this.#streams = streams;
    this.#size = size;
    this.rttMs = this.#latestRttMs = handshakeRttMs;
    this.#rttVariationMs = handshakeRttMs / 2;
  }

  get probeTimeoutMs(): number {
    return this.rttMs + Math.max(4 * this.#rttVariationMs, TIMER_GRANULARITY_MS) + ACK_DELAY_MS;
  }

  get wakeAtMs(): number {
    if (this.#oldest === undefined) return Infinity;
    if (this.#lossAtMs < Infinity) return this.#lossAtMs;
    const timeoutMs = this.probeTimeoutMs;
    const longestMs = LONGEST_PROBE_BACKOFF_MS * (this.timeouts < UNLUCKY_TIMEOUTS ? 1 : 2);
    return this.#probeFromMs + Math.max(timeoutMs, Math.min(timeoutMs * 2 ** this.timeouts, longestMs));
  }

  handleSent(number: number, bytes: number, segments: Segment[] | undefined, probesSize: boolean, nowMs: number): void {
    const packet: SentPacket = { number, sentAtMs: nowMs, bytes, segments, probesSize, next: undefined };
    if (this.#newest === undefined) this.#oldest = packet;
    else this.#newest.next = packet;
    this.#newest = packet;
    this.#probeFromMs = nowMs;
    this.unansweredSinceMs = Math.min(this.unansweredSinceMs, nowMs);
    if (!probesSize) this.congestion.handleSent(bytes, nowMs);
  }

  handleAck({ largest, delayMs, ranges }: Ack, nowMs: number): void {
    this.#largestAcked = Math.max(this.#largestAcked, largest);
    if (this.#lastLost >= 0) this.#noticeReordering(ranges);
    let progressed = false;
    let range = ranges.length - 2;
    let previous: SentPacket | undefined;
    for (let packet = this.#oldest; packet !== undefined && packet.number <= largest; packet = packet.next) {
      while (range > 0 && (ranges[range] ?? 0) < packet.number) range -= 2;
      if (packet.number < (ranges[range + 1] ?? 0)) {
        previous = packet;
        continue;
      }
      if (packet.number === largest) this.#sampleRtt(nowMs - packet.sentAtMs, delayMs);
      this.#unlink(packet, previous);
      this.#handleAcked(packet);
      progressed = true;
    }
    const lostAny = this.#detectLoss(nowMs);
    if (!progressed) return;
    if (lostAny && this.timeouts >= PERSISTENT_LOSS_TIMEOUTS) this.congestion.handlePersistentLoss();
    this.timeouts = 0;
    this.unansweredSinceMs = this.#oldest === undefined ? Infinity : nowMs;
  }

  /** Call once `wakeAtMs` has come. Returns whether to send probes. */
  handleTimeout(nowMs: number): boolean {
    if (this.#lossAtMs < Infinity) {
      this.#detectLoss(nowMs);
      return false;
    }
    this.timeouts++;
    this.#probeFromMs = nowMs;
    // The probes carry the oldest data still missing, which saves a round trip if it was lost.
    let packet = this.#oldest;
    while (packet !== undefined && !packet.segments?.some(({ message }) => message !== undefined)) packet = packet.next;
    for (const segment of packet?.segments ?? []) this.#streams.resend(segment);
    return true;
  }

  restart(nowMs: number): void {
    this.congestion.restart(nowMs);
    this.#hasRttSample = false;
    this.timeouts = 0;
  }

  clear(): void {
    this.#oldest = this.#newest = undefined;
  }

  #handleAcked({ bytes, sentAtMs, segments, probesSize }: SentPacket): void {
    if (probesSize) return this.#size.handleProbe(bytes, true);
    this.#size.handleAcked(bytes);
    this.congestion.handleAcked(bytes, sentAtMs, this.#size.bytes);
    if (segments !== undefined) for (const segment of segments) this.#streams.handleAcked(segment);
  }

  #detectLoss(nowMs: number): boolean {
    const patienceMs = Math.max(this.#reorderedRtts * Math.max(this.rttMs, this.#latestRttMs), TIMER_GRANULARITY_MS);
    let lostAny = false;
    this.#lossAtMs = Infinity;
    for (let packet = this.#oldest; packet !== undefined && packet.number < this.#largestAcked; packet = packet.next) {
      const { number, bytes, sentAtMs, segments } = packet;
      if (this.#largestAcked - number < this.#reorderedPackets && nowMs < sentAtMs + patienceMs) {
        this.#lossAtMs = sentAtMs + patienceMs;
        break;
      }
      this.#unlink(packet, undefined);
      if (packet.probesSize) {
        this.#size.handleProbe(bytes, false);
        continue;
      }
      lostAny = true;
      this.#lastLost = number;
      this.#size.handleLost(bytes, sentAtMs, nowMs);
      this.congestion.handleLost(bytes, sentAtMs, nowMs);
      for (const segment of segments ?? []) this.#streams.resend(segment);
    }
    if (this.#oldest === undefined) this.unansweredSinceMs = Infinity;
    return lostAny;
  }

  /** A packet that was given up and then arrives shows that this path reorders: be slower to give up. */
  #noticeReordering(ranges: readonly number[]): void {
    for (let range = 0; (ranges[range] ?? -1) >= this.#lastLost; range += 2) {
      if ((ranges[range + 1] ?? 0) > this.#lastLost) continue;
      this.#reorderedPackets = Math.min(MOST_REORDERED_PACKETS, 2 * this.#reorderedPackets);
      this.#reorderedRtts = Math.min(MOST_REORDERED_RTTS, this.#reorderedRtts + 1 / 8);
      this.#lastLost = -1;
      return;
    }
  }

  #sampleRtt(sampleMs: number, ackDelayMs: number): void {
    const isFirst = !this.#hasRttSample;
    this.#latestRttMs = sampleMs;
    this.#hasRttSample = true;
    const delayMs = Math.min(ackDelayMs, ACK_DELAY_MS + TIMER_GRANULARITY_MS);
    const adjustedMs = delayMs <= sampleMs ? sampleMs - delayMs : sampleMs;
    this.#rttVariationMs = isFirst
      ? adjustedMs / 2
      : 0.75 * this.#rttVariationMs + 0.25 * Math.abs(this.rttMs - adjustedMs);
    this.rttMs = isFirst ? adjustedMs : 0.875 * this.rttMs + 0.125 * adjustedMs;
  }

  #unlink(packet: SentPacket, previous: SentPacket | undefined): void {
    if (previous === undefined) this.#oldest = packet.next;
    else previous.next = packet.next;
    if (this.#newest === packet) this.#newest = previous;
  }
}
