// Loss recovery: what has arrived, what is to be sent again, and how much and how large the path can carry.
import { type ByteReader, MalformedError } from '../base/bytes.js';
import { RangeSet } from '../base/collections.js';
import { isLoopback } from '../base/endpoint.js';
import {
  ACK,
  ACK_DELAY_MS,
  BASE_DATAGRAM_BYTES,
  FLOW_WINDOW_BYTES,
  type FrameWriter,
  LARGEST_DATAGRAM_BYTES,
} from './packets.js';
import type { Segment, SendStreams } from './streams.js';

/** Runs of packet numbers remembered. Anything older counts as a replay. */
const REPLAY_WINDOW_RUNS = 128;
export const ACK_RANGES = 32;
/** This much unacknowledged is acknowledged at once, so that the sender's window keeps moving. */
const PROMPT_ACK_BYTES = 2_000;
const PROMPT_ACK_PACKETS = 10;

export interface Ack {
  readonly largest: number;
  readonly delayMs: number;
  readonly orderedBytes: number;
  /** Last and first of each run, descending. */
  readonly ranges: readonly number[];
}

export function readAck(reader: ByteReader): Ack {
  const largest = reader.varint();
  const delayMs = reader.varint() / 1000;
  const orderedBytes = reader.varint();
  const count = reader.byte();
  let first = largest - reader.varint();
  const ranges = [largest, first];
  for (let index = 1; index < count; index++) {
    const last = first - reader.varint();
    first = last - reader.varint();
    ranges.push(last, first);
  }
  if (first < 0) throw new MalformedError('an acknowledgement reaches below zero');
  return { largest, delayMs, orderedBytes, ranges };
}

/** The packets that have arrived: which are replays, and when the peer should hear of the rest. */
export class ReceivedPackets {
  /** When an acknowledgement must leave, even alone. */
  ackDueAtMs = Infinity;
  readonly #numbers = new RangeSet();
  #forgottenUpTo = -1;
  #highestAtMs = 0;
  #unackedBytes = 0;
  #unackedPackets = 0;

  get highest(): number {
    return this.#numbers.highest;
  }

  isReplay(number: number): boolean {
    return number <= this.highest && (number <= this.#forgottenUpTo || this.#numbers.has(number));
  }

  add(number: number, nowMs: number): void {
    if (number > this.highest) this.#highestAtMs = nowMs;
    this.#numbers.add(number);
    this.#forgottenUpTo = Math.max(this.#forgottenUpTo, this.#numbers.keepHighest(REPLAY_WINDOW_RUNS));
  }

  oweAck(packetBytes: number, urgent: boolean, nowMs: number): void {
    this.#unackedBytes += packetBytes;
    this.#unackedPackets++;
    const prompt = urgent || this.#unackedBytes >= PROMPT_ACK_BYTES || this.#unackedPackets >= PROMPT_ACK_PACKETS;
    this.ackDueAtMs = Math.min(this.ackDueAtMs, prompt ? nowMs : nowMs + ACK_DELAY_MS);
  }

  writeAck(writer: FrameWriter, orderedBytes: number, maxRanges: number, nowMs: number): void {
    const { bounds, runs, highest } = this.#numbers;
    if (runs === 0) return;
    const count = Math.min(runs, maxRanges);
    const delayUs = Math.max(0, Math.floor((nowMs - this.#highestAtMs) * 1000));
    writer.byte(ACK).varint(highest).varint(delayUs).varint(orderedBytes).byte(count);
    for (let index = bounds.length - 1; index > bounds.length - 2 * count; index--) {
      writer.varint((bounds[index] ?? 0) - (bounds[index - 1] ?? 0));
    }
    this.ackDueAtMs = Infinity;
    this.#unackedBytes = this.#unackedPackets = 0;
  }
}

const INITIAL_WINDOW_BYTES = 10 * BASE_DATAGRAM_BYTES;
const SMALLEST_WINDOW_BYTES = 4 * BASE_DATAGRAM_BYTES;
/** CUBIC's gentler decrease, with the increase that keeps it fair to Reno (RFC 9438, section 4.3). */
const DECREASE = 0.7;
const INCREASE = (3 * (1 - DECREASE)) / (1 + DECREASE);
/** Timers are too coarse to space packets more finely, so this much time's worth may leave at once. */
const BURST_MS = 2;

/** NewReno as in RFC 9002, section 7, and a token bucket that spreads a window over a round trip. */
class Congestion {
  inFlightBytes = 0;
  #windowBytes = INITIAL_WINDOW_BYTES;
  #slowStartUntilBytes = Infinity;
  #reducedAtMs = -Infinity;
  #filledAtMs = -Infinity;
  #burstBytes = INITIAL_WINDOW_BYTES;
  #burstAtMs = 0;

  /** When the next packet may leave: `nowMs`, a later moment for pacing, or `Infinity` while the window is full. */
  sendAtMs(nowMs: number, rttMs: number, datagramBytes: number): number {
    this.#windowBytes = Math.max(this.#windowBytes, SMALLEST_WINDOW_BYTES, 2 * datagramBytes);
    if (this.inFlightBytes >= this.#windowBytes) return Infinity;
    if (rttMs <= BURST_MS) {
      this.#burstBytes = this.#windowBytes;
      return nowMs;
    }
    const bytesPerMs = ((this.#windowBytes < this.#slowStartUntilBytes ? 2 : 1.25) * this.#windowBytes) / rttMs;
    const capacity = Math.max(INITIAL_WINDOW_BYTES, 2 * datagramBytes, BURST_MS * bytesPerMs);
    this.#burstBytes = Math.min(capacity, this.#burstBytes + (nowMs - this.#burstAtMs) * bytesPerMs);
    this.#burstAtMs = nowMs;
    return this.#burstBytes > 0 ? nowMs : nowMs + Math.max(1, -this.#burstBytes / bytesPerMs);
  }

  handleSent(bytes: number, nowMs: number): void {
    this.inFlightBytes += bytes;
    this.#burstBytes -= bytes;
    if (2 * this.inFlightBytes >= this.#windowBytes) this.#filledAtMs = nowMs;
  }

  handleAcked(bytes: number, sentAtMs: number, datagramBytes: number): void {
    this.inFlightBytes -= bytes;
    // A window that the sender is not using has not been shown to be safe, and must not grow.
    if (sentAtMs <= this.#reducedAtMs || sentAtMs > this.#filledAtMs) return;
    const slowStart = this.#windowBytes < this.#slowStartUntilBytes;
    const growth = slowStart ? bytes : (INCREASE * datagramBytes * bytes) / this.#windowBytes;
    this.#windowBytes = Math.min(FLOW_WINDOW_BYTES, this.#windowBytes + growth);
  }

  handleLost(bytes: number, sentAtMs: number, nowMs: number): void {
    this.inFlightBytes -= bytes;
    if (sentAtMs <= this.#reducedAtMs) return;
    this.#reducedAtMs = nowMs;
    this.#windowBytes = this.#slowStartUntilBytes = Math.max(SMALLEST_WINDOW_BYTES, this.#windowBytes * DECREASE);
  }

  handlePersistentLoss(): void {
    this.#windowBytes = SMALLEST_WINDOW_BYTES;
  }

  /** Starts afresh, for a new path. What was sent on the old one no longer affects the window. */
  restart(nowMs: number): void {
    this.#windowBytes = INITIAL_WINDOW_BYTES;
    this.#slowStartUntilBytes = Infinity;
    this.#reducedAtMs = nowMs;
  }
}

/**
 * Sizes to try, largest first. Node cannot forbid IP fragmentation, so on a real network a larger probe would pass
 * in fragments, and multiply every loss: only loopback goes beyond an Ethernet frame.
 */
const NETWORK_SIZES = [1_452, 1_352];
const LOOPBACK_SIZES = [LARGEST_DATAGRAM_BYTES, 8_952, ...NETWORK_SIZES];
const PROBES_PER_SIZE = 2;
const SEARCH_AGAIN_MS = 60_000;
/** Rounds in a row that lose large packets and deliver none before the path counts as a black hole for them. */
const BLACK_HOLE_ROUNDS = 3;
const AFTER_BLACK_HOLE_MS = 1_000;

/** Finds out how large a datagram a path carries, in the manner of RFC 8899. */
export class DatagramSize {
  bytes = BASE_DATAGRAM_BYTES;
  readonly #mostBytes: number;
  #sizes: readonly number[] = NETWORK_SIZES;
  #lostProbes = 0;
  #probeBytes = 0;
  #probeAtMs = -Infinity;
  #lossyRounds = 0;
  #lastLossAtMs = -Infinity;

  constructor(host: string, mostBytes = LARGEST_DATAGRAM_BYTES) {
    this.#mostBytes = Math.floor(mostBytes);
    this.restart(host);
  }

  restart(host: string): void {
    this.bytes = BASE_DATAGRAM_BYTES;
    this.#sizes = isLoopback(host) ? LOOPBACK_SIZES : NETWORK_SIZES;
    this.#lostProbes = this.#probeBytes = this.#lossyRounds = 0;
    this.#probeAtMs = -Infinity;
  }

  /** The size of a probe that the caller must now send, or 0. */
  takeProbe(nowMs: number): number {
    if (this.#probeBytes > 0 || nowMs < this.#probeAtMs) return 0;
    const size = Math.min(this.#sizes[Math.floor(this.#lostProbes / PROBES_PER_SIZE)] ?? 0, this.#mostBytes);
    if (size > this.bytes) return (this.#probeBytes = size);
    this.#searchAgainAt(nowMs + SEARCH_AGAIN_MS);
    return 0;
  }

  handleProbe(bytes: number, arrived: boolean): void {
    if (bytes !== this.#probeBytes) return;
    this.#probeBytes = 0;
    if (arrived) this.bytes = bytes;
    else this.#lostProbes++;
  }

  handleAcked(bytes: number): void {
    if (bytes > BASE_DATAGRAM_BYTES) this.#lossyRounds = 0;
  }

  handleLost(bytes: number, sentAtMs: number, nowMs: number): void {
    if (bytes <= BASE_DATAGRAM_BYTES || sentAtMs < this.#lastLossAtMs) return;
    this.#lastLossAtMs = nowMs;
    if (++this.#lossyRounds < BLACK_HOLE_ROUNDS) return;
    this.bytes = BASE_DATAGRAM_BYTES;
    this.#lossyRounds = 0;
    this.#searchAgainAt(nowMs + AFTER_BLACK_HOLE_MS);
  }

  #searchAgainAt(atMs: number): void {
    this.#lostProbes = 0;
    this.#probeAtMs = atMs;
  }
}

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
