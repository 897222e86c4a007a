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
/** An acknowledgement's delay and count of bytes put in order are rounded down to these. */
const DELAY_UNIT_MS = 0.05;
const ORDERED_UNIT_BYTES = 64 * 1024;
/** A peer that had missed an acknowledgement would have asked for it by then. */
const REPEAT_ACK_MS = 1_000;
/** A peer that sends only acknowledgements must hear of them too, to change its key and keep its numbers short. */
const UNREPORTED_PACKETS = 8;

export interface Ack {
  readonly largest: number;
  readonly delayMs: number;
  readonly orderedBytes: number;
  /** Last and first of each run, descending. */
  readonly ranges: readonly number[];
}

export function readAck(reader: ByteReader, count: number): Ack {
  const largest = reader.varint();
  const delayMs = reader.byte() * DELAY_UNIT_MS;
  const orderedBytes = reader.varint() * ORDERED_UNIT_BYTES;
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

export function covers({ ranges }: Ack, number: number): boolean {
  for (let range = 0; (ranges[range] ?? -1) >= number; range += 2) if ((ranges[range + 1] ?? 0) <= number) return true;
  return false;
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
  #ackedAtMs = -Infinity;
  #ackedUpTo = -1;
  /** The peer is known to have heard of all that arrived up to here, so old gaps cost no bytes (RFC 9000, 13.2.4). */
  #settledUpTo = -1;
  /** One of our packets that told of all up to `#reportedUpTo`, until the peer says whether it came. Otherwise -1. */
  #reportedIn = -1;
  #reportedUpTo = -1;

  get highest(): number {
    return this.#numbers.highest;
  }

  isReplay(number: number): boolean {
    return number <= this.highest && (number <= this.#forgottenUpTo || this.#numbers.has(number));
  }

  add(number: number, nowMs: number): void {
    if (number > this.highest) this.#highestAtMs = nowMs;
    else {
      this.#settledUpTo = Math.min(this.#settledUpTo, number - 1);
      this.#reportedUpTo = Math.min(this.#reportedUpTo, number - 1);
    }
    this.#numbers.add(number);
    this.#forgottenUpTo = Math.max(this.#forgottenUpTo, this.#numbers.keepHighest(REPLAY_WINDOW_RUNS));
  }

  oweAck(packetBytes: number, urgent: boolean, nowMs: number): void {
    this.#unackedBytes += packetBytes;
    this.#unackedPackets++;
    const prompt = urgent || this.#unackedBytes >= PROMPT_ACK_BYTES || this.#unackedPackets >= PROMPT_ACK_PACKETS;
    this.ackDueAtMs = Math.min(this.ackDueAtMs, prompt ? nowMs : nowMs + ACK_DELAY_MS);
  }

  /** The acknowledgement of this packet can wait for another to ride in, however long that takes. */
  oweAckSomeTime(): void {
    this.#unackedPackets++;
  }

  /** Whether an acknowledgement is worth its bytes in a packet that is leaving anyway. */
  hasNews(nowMs: number): boolean {
    return (
      this.#unackedPackets > 0 ||
      nowMs - this.#ackedAtMs < REPEAT_ACK_MS ||
      this.highest - this.#ackedUpTo >= UNREPORTED_PACKETS
    );
  }

  /** The acknowledgement just written is complete, and leaves in this packet. */
  handleReported(packetNumber: number): void {
    if (this.#reportedIn >= 0) return;
    this.#reportedIn = packetNumber;
    this.#reportedUpTo = this.highest;
  }

  handlePeerAck(ack: Ack): void {
    if (this.#reportedIn < 0 || ack.largest < this.#reportedIn) return;
    if (covers(ack, this.#reportedIn)) this.#settledUpTo = this.#reportedUpTo;
    this.#reportedIn = -1;
  }

  writeAck(writer: FrameWriter, orderedBytes: number, maxRanges: number, nowMs: number): void {
    const { bounds, runs, highest } = this.#numbers;
    if (runs === 0) return;
    const lowest = Math.min(highest, this.#settledUpTo + 1);
    let count = 1;
    while (count < Math.min(runs, maxRanges) && (bounds[bounds.length - 1 - 2 * count] ?? -1) >= lowest) count++;
    const delay = Math.min(255, Math.max(0, Math.floor((nowMs - this.#highestAtMs) / DELAY_UNIT_MS)));
    writer
      .byte(ACK + count - 1)
      .varint(highest)
      .byte(delay)
      .varint(Math.floor(orderedBytes / ORDERED_UNIT_BYTES));
    for (let index = bounds.length - 1; index > bounds.length - 2 * count; index--) {
      writer.varint((bounds[index] ?? 0) - Math.max(lowest, bounds[index - 1] ?? 0));
    }
    this.#ackedAtMs = nowMs;
    this.#ackedUpTo = highest;
    this.ackDueAtMs = Infinity;
    this.#unackedBytes = this.#unackedPackets = 0;
  }
}

/** The queue that a sender may keep in the network: this, and a quarter of the round trip without it. */
const QUEUE_MS = 50;
/** Of that allowance, the share that one packet may take to cross, and the share under which a queue counts as none. */
const PACKET_SHARE = 0.4;
const CALM_SHARE = 0.25;
const SMALLEST_PACKET_BYTES = 512;
/** A path is first taken to carry 256 kbit/s, so that the first flight does not bury a slow one. */
const ASSUMED_BYTES_PER_MS = 32;
const FIRST_WINDOW_BYTES = { least: 2 * BASE_DATAGRAM_BYTES, most: 10 * BASE_DATAGRAM_BYTES } as const;
/** After so many rounds without a queue the window doubles in each. Before, it grows half as fast for each one less. */
const DOUBLING_ROUNDS = 7;
/** The queue is judged by the least of this many round trips, which jitter seldom lengthens all. */
const RECENT_SAMPLES = 4;
const UNUSED_MS = 10_000;
const IDLE_FLIGHT_BYTES = 300;
const JITTER_MEMORY_SAMPLES = 32;
/** A queue that outlasts this many decreases is another sender's, or a longer path. */
const FUTILE_DECREASES = 2;
/** How often such a queue is tested again. */
const RETEST_MS = 2_000;
const RETEST_ROUNDS = 10;
const RETEST_DOUBLINGS = 3;
/** Up to this share, loss without a queue is put down to the radio. Beyond it the window falls as CUBIC's does. */
const RANDOM_LOSS = 0.04;
const LOSS_DECREASE = 0.7;
/** After any other loss, the window grows only as Reno's does for this many rounds. */
const WARY_ROUNDS = 12;
const LOSS_MEMORY_PACKETS = 200;
const LEAST_WINDOW_FOR_LOSS_BYTES = 4 * BASE_DATAGRAM_BYTES;
/** Timers are too coarse to space packets more finely, so this much time's worth may leave at once. */
const BURST_MS = 2;

/** What the round trips say of a path: how long it is, and how much of a queue it has. */
class PathDelay {
  /** The round trip without a queue of our making. */
  baseMs: number;
  /** The lowest that the base has been on this path. */
  leastMs = Infinity;
  /** The least of the recent round trips. */
  standingMs: number;
  latestMs = 0;
  /** By how much a round trip exceeds the standing one, on average. */
  jitterMs = 0;
  readonly #queueMs: number;
  readonly #recentMs = new Array<number>(RECENT_SAMPLES).fill(Infinity);
  readonly #recentAtMs = new Array<number>(RECENT_SAMPLES).fill(-Infinity);
  #samples = 0;
  #isGuess = false;
  #idleMs = Infinity;
  #idleSamples = 0;

  constructor(rttMs: number, queueMs: number) {
    this.baseMs = this.standingMs = rttMs;
    this.#queueMs = queueMs;
  }

  get queuedMs(): number {
    return this.standingMs - this.baseMs - this.jitterMs;
  }

  get allowedMs(): number {
    return this.#queueMs + this.baseMs / 4;
  }

  /** Two readings of the base that are further apart than this differ by a queue. */
  get marginMs(): number {
    return CALM_SHARE * (this.baseMs + this.#queueMs) + 3 * this.jitterMs;
  }

  get isBaseRaised(): boolean {
    return this.baseMs - this.leastMs > CALM_SHARE * this.allowedMs;
  }

  sample(sampleMs: number, flightBytes: number, nowMs: number): void {
    this.baseMs = this.#isGuess ? sampleMs : Math.min(this.baseMs, sampleMs);
    this.leastMs = this.#isGuess ? sampleMs : Math.min(this.leastMs, this.baseMs);
    this.#isGuess = false;
    const { allowedMs } = this;
    const slot = this.#samples++ % RECENT_SAMPLES;
    this.#recentMs[slot] = this.latestMs = this.standingMs = sampleMs;
    this.#recentAtMs[slot] = nowMs;
    for (let index = 0; index < RECENT_SAMPLES; index++) {
      const isFresh = nowMs - (this.#recentAtMs[index] ?? 0) <= 4 * allowedMs;
      if (isFresh) this.standingMs = Math.min(this.standingMs, this.#recentMs[index] ?? Infinity);
    }
    this.jitterMs += (Math.min(sampleMs - this.standingMs, allowedMs) - this.jitterMs) / JITTER_MEMORY_SAMPLES;
    this.#followIdlePath(sampleMs, flightBytes);
  }

  /** `rttMs` stands only until the first sample. */
  restart(rttMs: number): void {
    this.baseMs = this.standingMs = rttMs;
    this.#isGuess = true;
    this.#recentMs.fill(Infinity);
    this.jitterMs = 0;
  }

  /** What a small packet meets with nothing of ours ahead of it is the path itself, which may have grown longer. */
  #followIdlePath(sampleMs: number, flightBytes: number): void {
    if (flightBytes > IDLE_FLIGHT_BYTES) return;
    this.#idleMs = Math.min(this.#idleMs, sampleMs);
    if (++this.#idleSamples < RECENT_SAMPLES) return;
    if (this.#idleMs - this.baseMs > this.marginMs) this.baseMs = this.leastMs = this.#idleMs;
    this.#idleMs = Infinity;
    this.#idleSamples = 0;
  }
}

/**
 * How much a pipe has in flight, and how fast that leaves: enough to fill the path, and so little more that what is
 * urgent finds the network's queue short. It is delay-based AIMD: the window grows until the
 * round trip shows a queue, and then falls by just what empties it. So the bare round trip is seen again and again,
 * and senders that share a path converge. shared/transport/README.md has the rules.
 */
export class Congestion {
  inFlightBytes = 0;
  /** What the path delivered when it last had a queue, or the most since. */
  bytesPerMs = 0;
  readonly #mostWindowBytes: number;
  readonly #delay: PathDelay;
  #packetBytes = 0;
  #windowBytes = 0;
  /** What the base was when the window was last halved to see whether it held a queue. Unset until that is done. */
  #testedBaseMs: number | undefined;
  #fruitlessTests = 0;
  #testedAtMs = -Infinity;
  /** The window to go back to, if the test under way finds no queue. */
  #untestedBytes = 0;
  /** Of the latest packets. */
  #lossShare = 0;
  #hasQueued = false;
  /** In a row, and with the window in use. Below zero while it is wary. */
  #calmRounds = DOUBLING_ROUNDS;
  #calmBytes = 0;
  #roundFromMs = -Infinity;
  #reducedAtMs = -Infinity;
  #filledAtMs = -Infinity;
  /** The decreases for a queue that has not gone yet. */
  #draining: { readonly fromBytes: number; queuedMs: number; futile: number } | undefined;
  #burstBytes = 0;
  #burstAtMs = 0;

  constructor(rttMs: number, mostWindowBytes: number, queueMs = QUEUE_MS) {
    this.#mostWindowBytes = mostWindowBytes;
    this.#delay = new PathDelay(rttMs, queueMs);
    this.#windowBytes = this.#burstBytes = this.#firstWindowBytes;
  }

  get leastRttMs(): number {
    return this.#delay.leastMs;
  }

  get windowBytes(): number {
    return this.#windowBytes;
  }

  /** Whether so much is in flight that the answers say something of the path, and are needed soon. */
  get isBusy(): boolean {
    return 2 * this.inFlightBytes >= this.#windowBytes;
  }

  get #firstWindowBytes(): number {
    const { least, most } = FIRST_WINDOW_BYTES;
    return Math.max(least, Math.min(most, ASSUMED_BYTES_PER_MS * (this.#delay.baseMs + this.#delay.allowedMs)));
  }

  /** Nothing interrupts a packet, so on a slow path they are smaller than they could be. */
  packetBytes(mostBytes: number): number {
    if (!this.#hasQueued) return mostBytes;
    const bytes = Math.floor(this.bytesPerMs * this.#delay.allowedMs * PACKET_SHARE);
    return Math.min(mostBytes, Math.max(SMALLEST_PACKET_BYTES, bytes));
  }

  /** Whether the path has shown itself fast enough to be tried with a packet of this size. */
  bears(bytes: number): boolean {
    if (bytes > this.bytesPerMs * this.#delay.allowedMs * PACKET_SHARE) return false;
    // A shaper lets a first burst through at any speed.
    return bytes <= 2 * BASE_DATAGRAM_BYTES || this.#calmBytes >= bytes;
  }

  /** When the next packet may leave: `nowMs`, a later moment for pacing, or `Infinity` while the window is full. */
  sendAtMs(nowMs: number, packetBytes: number): number {
    const rttMs = this.#delay.standingMs;
    this.#packetBytes = packetBytes;
    if (nowMs - this.#filledAtMs > UNUSED_MS + rttMs && this.#windowBytes > this.#firstWindowBytes)
      this.#forgetWindow(packetBytes);
    this.#windowBytes = Math.max(this.#windowBytes, 2 * packetBytes);
    if (this.inFlightBytes + packetBytes > this.#windowBytes) return Infinity;
    if (rttMs <= BURST_MS) {
      this.#burstBytes = this.#windowBytes;
      return nowMs;
    }
    const bytesPerMs = ((this.#calmRounds >= DOUBLING_ROUNDS ? 2 : 1.25) * this.#windowBytes) / rttMs;
    const spareBytes = this.#hasQueued ? this.packetBytes(FIRST_WINDOW_BYTES.most) : this.#firstWindowBytes;
    const capacity = Math.max(spareBytes, 3 * packetBytes, BURST_MS * bytesPerMs);
    this.#burstBytes = Math.min(capacity, this.#burstBytes + (nowMs - this.#burstAtMs) * bytesPerMs);
    this.#burstAtMs = nowMs;
    return this.#burstBytes > 0 ? nowMs : nowMs + Math.max(1, -this.#burstBytes / bytesPerMs);
  }

  /** What is urgent need not wait for the window or the pace, until it has gone one packet beyond either. */
  admitsPressing(packetBytes: number): boolean {
    return this.inFlightBytes < this.#windowBytes + packetBytes && this.#burstBytes > -2 * packetBytes;
  }

  handleSent(bytes: number, nowMs: number): void {
    this.inFlightBytes += bytes;
    this.#burstBytes -= bytes;
    if (this.isBusy) this.#filledAtMs = nowMs;
  }

  /** Comes before the `handleAcked` of its packet. `flightBytes` were in flight once that had been sent. */
  handleRoundTrip(sampleMs: number, sentAtMs: number, flightBytes: number, nowMs: number): void {
    this.#delay.sample(sampleMs, flightBytes, nowMs);
    const { allowedMs, queuedMs } = this.#delay;
    const bytesPerMs = flightBytes / Math.max(sampleMs, TIMER_GRANULARITY_MS / 10);

    const wasBusy = sentAtMs <= this.#filledAtMs;
    if (wasBusy && sentAtMs >= this.#reducedAtMs) this.#reviewBase(nowMs);

    // A sender that leaves most of its window unused has not made the queue, and learns nothing of the path's limit.
    if (!wasBusy || queuedMs < CALM_SHARE * allowedMs) {
      this.bytesPerMs = Math.max(this.bytesPerMs, bytesPerMs);
      this.#draining = undefined;
      if (sentAtMs <= this.#roundFromMs) return;
      this.#roundFromMs = nowMs;
      if (wasBusy) this.#calmRounds = Math.min(DOUBLING_ROUNDS, this.#calmRounds + 1);
      return;
    }
    this.bytesPerMs = this.#hasQueued ? (3 * Math.min(this.bytesPerMs, 2 * bytesPerMs) + bytesPerMs) / 4 : bytesPerMs;
    this.#hasQueued = true;
    this.#calmRounds = Math.min(0, this.#calmRounds);
    this.#calmBytes = 0;
    this.#roundFromMs = nowMs;
    if (queuedMs <= allowedMs) this.#draining = undefined;
    else if (sentAtMs >= this.#reducedAtMs) this.#drain(queuedMs, flightBytes, nowMs);
  }

  handleAcked(bytes: number, sentAtMs: number): void {
    this.inFlightBytes -= bytes;
    this.#calmBytes += bytes;
    // Behind a queue, what an acknowledgement makes room for is paced by the path. Held back, it would lose its place.
    if (this.#hasQueued || this.#delay.jitterMs > BURST_MS / 2) this.#burstBytes += bytes;
    this.#lossShare -= this.#lossShare / LOSS_MEMORY_PACKETS;
    // A window that the sender is not using has not been shown to be safe, and must not grow.
    if (sentAtMs <= this.#reducedAtMs || sentAtMs > this.#filledAtMs || this.#draining !== undefined) return;
    const windowBytes = this.#windowBytes;
    // A packet a round, as in Reno, but less where that alone would be a long queue.
    const stepBytes = (this.#delay.isBaseRaised ? 14 : 4) * Math.sqrt(windowBytes);
    const additive = Math.min(BASE_DATAGRAM_BYTES, stepBytes) / windowBytes;
    const isCalm =
      this.#calmRounds > 0 &&
      this.#delay.latestMs - this.#delay.baseMs < CALM_SHARE * this.#delay.allowedMs + 3 * this.#delay.jitterMs;
    const multiplicative = !isCalm ? 0 : 1 / (1 << (DOUBLING_ROUNDS - this.#calmRounds));
    this.#windowBytes = Math.min(this.#mostWindowBytes, windowBytes + bytes * Math.max(additive, multiplicative));
  }

  handleLost(bytes: number, sentAtMs: number, nowMs: number): void {
    this.inFlightBytes -= bytes;
    this.#lossShare += (1 - this.#lossShare) / LOSS_MEMORY_PACKETS;
    const hasQueue =
      this.#delay.standingMs - this.#delay.baseMs > (CALM_SHARE * this.#delay.allowedMs) / 2 + 2 * this.#delay.jitterMs;
    if (this.#lossShare <= RANDOM_LOSS && !hasQueue) return;
    this.#calmRounds = -WARY_ROUNDS;
    if (sentAtMs <= this.#reducedAtMs) return;
    this.#reduceTo(Math.max(LEAST_WINDOW_FOR_LOSS_BYTES, this.#windowBytes * LOSS_DECREASE), nowMs);
  }

  handlePersistentLoss(): void {
    this.#windowBytes = Math.min(this.#windowBytes, LEAST_WINDOW_FOR_LOSS_BYTES);
    this.#calmRounds = DOUBLING_ROUNDS;
  }

  /** Starts afresh, for a new path. What was sent on the old one no longer affects the window. */
  restart(rttMs: number, nowMs: number): void {
    this.#delay.restart(rttMs);
    this.#windowBytes = this.#burstBytes = this.#firstWindowBytes;
    this.#testedBaseMs = undefined;
    this.#untestedBytes = this.#calmBytes = this.bytesPerMs = this.#lossShare = 0;
    this.#calmRounds = DOUBLING_ROUNDS;
    this.#hasQueued = false;
    this.#draining = undefined;
    this.#reducedAtMs = nowMs;
  }

  #drain(queuedMs: number, flightBytes: number, nowMs: number): void {
    const isFirst = this.#draining === undefined;
    const draining = (this.#draining ??= { fromBytes: this.#windowBytes, queuedMs: Infinity, futile: 0 });
    draining.futile = queuedMs > 0.8 * draining.queuedMs ? draining.futile + 1 : 0;
    draining.queuedMs = queuedMs;
    if (draining.futile >= FUTILE_DECREASES) return this.#acceptQueue(draining.fromBytes, nowMs);
    if (this.#testedBaseMs === undefined) return this.#testBase(nowMs);
    const pathBytes = (0.95 * flightBytes * (this.#delay.baseMs + this.#delay.jitterMs)) / this.#delay.standingMs;
    // At first by half at the most, since one stall of the peer or of TCP also looks like a queue.
    const leftBytes = Math.max(pathBytes + 1.5 * this.#packetBytes, isFirst ? this.#windowBytes / 2 : 0);
    this.#reduceTo(Math.min(0.9 * this.#windowBytes, leftBytes), nowMs);
  }

  /** Giving way any further would leave the path to a sender that heeds only loss. */
  #acceptQueue(windowBytes: number, nowMs: number): void {
    this.#delay.baseMs = this.#delay.standingMs;
    this.#windowBytes = windowBytes;
    this.#calmRounds = DOUBLING_ROUNDS;
    this.#draining = this.#testedBaseMs = undefined;
    this.#reducedAtMs = this.#testedAtMs = nowMs;
  }

  /** A base that falls has held a queue, and may hold more of one. So may one that was once much shorter. */
  #reviewBase(nowMs: number): void {
    const untestedBytes = this.#untestedBytes;
    this.#untestedBytes = 0;
    const fallMs = (this.#testedBaseMs ?? Infinity) - this.#delay.baseMs;
    if (fallMs > 0) this.#fruitlessTests = 0;
    if (fallMs > this.#delay.marginMs && fallMs < Infinity) return this.#testBase(nowMs);
    if (!this.#delay.isBaseRaised) return;
    this.#windowBytes = Math.max(this.#windowBytes, untestedBytes);
    if (nowMs - this.#testedAtMs < (RETEST_MS + RETEST_ROUNDS * this.#delay.baseMs) * 2 ** this.#fruitlessTests) return;
    this.#fruitlessTests = Math.min(RETEST_DOUBLINGS, this.#fruitlessTests + 1);
    this.#untestedBytes = this.#windowBytes;
    this.#testBase(nowMs);
  }

  #testBase(nowMs: number): void {
    this.#testedAtMs = nowMs;
    this.#testedBaseMs = this.#delay.baseMs;
    const baseShare = this.#delay.isBaseRaised
      ? this.#delay.baseMs / Math.max(this.#delay.baseMs, this.#delay.standingMs)
      : 1;
    this.#reduceTo((baseShare * this.#windowBytes) / 2, nowMs);
  }

  /** A window that has long lain unused says nothing of the path now (RFC 7661). */
  #forgetWindow(packetBytes: number): void {
    this.#windowBytes = Math.max(this.#firstWindowBytes, 2 * packetBytes);
    this.#calmRounds = DOUBLING_ROUNDS;
  }

  #reduceTo(bytes: number, nowMs: number): void {
    this.#windowBytes = Math.min(this.#windowBytes, bytes);
    this.#calmRounds = Math.min(0, this.#calmRounds);
    this.#reducedAtMs = this.#roundFromMs = nowMs;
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
  takeProbe(congestion: Congestion, nowMs: number): number {
    if (this.#probeBytes > 0 || nowMs < this.#probeAtMs) return 0;
    const size = Math.min(this.#sizes[Math.floor(this.#lostProbes / PROBES_PER_SIZE)] ?? 0, this.#mostBytes);
    if (size > this.bytes) {
      // A path that has not yet shown itself fast enough for this size may have for a smaller one.
      const borne = congestion.bears(size)
        ? size
        : this.#sizes.find((other) => other < size && congestion.bears(other));
      return (this.#probeBytes = borne !== undefined && borne > this.bytes ? borne : 0);
    }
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

/** A timer this late means that the process was stopped or the machine asleep. */
export const FROZEN_MS = 1_000;
const TIMER_GRANULARITY_MS = 1;
/** Backing off further would leave too few probes before the link is given up. */
const LONGEST_PROBE_BACKOFF_MS = 500;
const LONGEST_CROWD_WAIT_MS = 1_024;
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
  /** In flight once it had been sent. */
  readonly flightBytes: number;
  readonly segments: readonly Segment[] | undefined;
  /** Its loss says nothing about congestion. */
  readonly probesSize: boolean;
  next: SentPacket | undefined;
}

/** Round-trip estimation, loss detection and the probe timeout of RFC 9002. */
export class Recovery {
  readonly congestion: Congestion;
  rttMs: number;
  /** Since when packets have been out with none acknowledged. */
  unansweredSinceMs = Infinity;
  readonly counts = { roundTrips: 0, delivered: 0, lost: 0 };
  /** Probe timeouts since the last acknowledgement. */
  timeouts = 0;
  /** How long the listener may take to read its socket when all its peers talk at once. */
  crowdMs = 0;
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
  /** A packet from before this has waited through a pause, and its age is no round trip. */
  #resumedAtMs = -Infinity;
  #reorderedPackets = 3;
  #reorderedRtts = 9 / 8;
  #lastLost = -1;

  constructor(streams: SendStreams, size: DatagramSize, handshakeRttMs: number) {
    this.#streams = streams;
    this.#size = size;
    this.congestion = new Congestion(handshakeRttMs, FLOW_WINDOW_BYTES);
    this.rttMs = this.#latestRttMs = handshakeRttMs;
    this.#rttVariationMs = handshakeRttMs / 2;
  }

  get latestRttMs(): number {
    return this.#latestRttMs;
  }

  /** What waits are reckoned from: longer ones would leave too few tries before a connection is given up. */
  get crowdWaitMs(): number {
    return Math.min(this.crowdMs, LONGEST_CROWD_WAIT_MS);
  }

  get probeTimeoutMs(): number {
    return this.rttMs + Math.max(4 * this.#rttVariationMs, TIMER_GRANULARITY_MS) + ACK_DELAY_MS;
  }

  get wakeAtMs(): number {
    if (this.#oldest === undefined) return Infinity;
    if (this.#lossAtMs < Infinity) return this.#lossAtMs;
    const timeoutMs = this.probeTimeoutMs;
    const longestMs = LONGEST_PROBE_BACKOFF_MS * (this.timeouts < UNLUCKY_TIMEOUTS ? 1 : 2);
    // One probe repairs a loss. More from each of thousands would keep the listener from ever answering.
    const leastMs = this.timeouts > 0 ? this.crowdWaitMs : 0;
    return this.#probeFromMs + Math.max(timeoutMs, leastMs, Math.min(timeoutMs * 2 ** this.timeouts, longestMs));
  }

  handleSent(number: number, bytes: number, segments: Segment[] | undefined, probesSize: boolean, nowMs: number): void {
    this.#noticePause(nowMs);
    const flightBytes = this.congestion.inFlightBytes + bytes;
    const packet: SentPacket = { number, sentAtMs: nowMs, bytes, flightBytes, segments, probesSize, next: undefined };
    if (this.#newest === undefined) this.#oldest = packet;
    else this.#newest.next = packet;
    this.#newest = packet;
    this.#probeFromMs = nowMs;
    this.unansweredSinceMs = Math.min(this.unansweredSinceMs, nowMs);
    if (!probesSize) this.congestion.handleSent(bytes, nowMs);
  }

  handleAck({ largest, delayMs, ranges }: Ack, nowMs: number): void {
    this.#noticePause(nowMs);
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
      if (packet.number === largest && packet.sentAtMs >= this.#resumedAtMs) this.#sampleRtt(packet, delayMs, nowMs);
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
    this.#noticePause(nowMs);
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
    this.congestion.restart(this.rttMs, nowMs);
    this.#hasRttSample = false;
    this.timeouts = 0;
  }

  clear(): void {
    this.#oldest = this.#newest = undefined;
  }

  /** The timer is long overdue if this process was frozen, or has let a peer rest that may be. */
  #noticePause(nowMs: number): void {
    if (nowMs - this.#probeFromMs > FROZEN_MS && nowMs - this.wakeAtMs > FROZEN_MS) this.#resumedAtMs = nowMs;
  }

  #handleAcked({ bytes, sentAtMs, segments, probesSize }: SentPacket): void {
    if (probesSize) return this.#size.handleProbe(bytes, true);
    // Loss is judged by datagrams, and a packet that is lost may lack only one of its own.
    this.counts.delivered += Math.ceil(bytes / this.#size.bytes);
    this.#size.handleAcked(bytes);
    this.congestion.handleAcked(bytes, sentAtMs);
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
      this.counts.lost++;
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

  #sampleRtt({ sentAtMs, flightBytes }: SentPacket, ackDelayMs: number, nowMs: number): void {
    const sampleMs = nowMs - sentAtMs;
    const isFirst = !this.#hasRttSample;
    this.#latestRttMs = sampleMs;
    this.#hasRttSample = true;
    this.counts.roundTrips++;
    const delayMs = Math.min(ackDelayMs, ACK_DELAY_MS + TIMER_GRANULARITY_MS);
    const adjustedMs = delayMs <= sampleMs ? sampleMs - delayMs : sampleMs;
    this.#rttVariationMs = isFirst
      ? adjustedMs / 2
      : 0.75 * this.#rttVariationMs + 0.25 * Math.abs(this.rttMs - adjustedMs);
    this.rttMs = isFirst ? adjustedMs : 0.875 * this.rttMs + 0.125 * adjustedMs;
    this.congestion.handleRoundTrip(adjustedMs, sentAtMs, flightBytes, nowMs);
  }

  #unlink(packet: SentPacket, previous: SentPacket | undefined): void {
    if (previous === undefined) this.#oldest = packet.next;
    else previous.next = packet.next;
    if (this.#newest === packet) this.#newest = previous;
  }
}
