import { Alarm, type Clock, type PeerClock } from '../../shared/base/clock.js';
import { joined, MalformedError } from '../../shared/base/bytes.js';
import { EsperantoError } from '../../shared/base/errors.js';
import type { Identity } from '../../shared/base/identity.js';
import { CONTROL_RANK, type Pipe, type PipeReader } from '../../shared/base/pipe.js';
import { Congestion } from '../../shared/transport/recovery.js';
import { rankOf } from '../../shared/transport/streams.js';
import { Confirmations } from './confirmations.js';
import { Flights } from './flights.js';
import { Flusher } from './flusher.js';
import { checkMessage } from './link-pipe.js';
import { type Part, PartJoiner, partsOf, SHORTEST_CUT_BYTES, weightOf } from './parts.js';
import { PIECE_BYTES } from './pieces.js';
import type { CircuitData, SignalInit } from './trunk.js';

/** The most bytes in flight from end to end, and so the most that a relay holds, for one rank in one direction. */
export const CIRCUIT_WINDOW_BYTES = 1024 * 1024;
/**
 * How long a queue a rank keeps at the relays. The links put higher ranks ahead of it, so this delays only the same
 * rank of other circuits, and is long enough never to leave a link idle.
 */
const RELAY_QUEUE_MS = 500;
const ACKNOWLEDGE_WITHIN_MS = 100;
const NOTHING_SENT = { sentBytes: 0, acknowledgedBytes: 0 };

/** The first link of a circuit. Closing it comes back as `Circuit.ended`. */
export interface CircuitWire {
  data(data: CircuitData): void;
  acknowledge(rank: number, totalBytes: number): void;
  signal(signal: SignalInit): void;
  close(cause: EsperantoError | undefined): void;
}

/** Both directions of one rank. Each has a window of its own, or a backlog at a relay would hold back what is urgent. */
class RankFlow {
  readonly flights: Flights;
  readonly joiner = new PartJoiner();
  acceptedBytes = 0;
  receivedBytes = 0;
  answeredBytes = 0;
  #waiting: Part[] = [];
  #next = 0;

  constructor(rttMs: number) {
    this.flights = new Flights(new Congestion(rttMs, CIRCUIT_WINDOW_BYTES, RELAY_QUEUE_MS), PIECE_BYTES);
  }

  get unsentBytes(): number {
    return this.acceptedBytes - this.flights.sentBytes;
  }

  push(part: Part): void {
    this.#waiting.push(part);
    this.acceptedBytes += weightOf(part);
  }

  /** What is to leave next, if anything may. The links do the pacing. */
  take(rank: number, nowMs: number, isClosing: boolean): CircuitData | undefined {
    if (this.unsentBytes === 0) return undefined;
    const { congestion, nextBytes } = this.flights;
    const isFull = congestion.sendAtMs(nowMs, nextBytes) === Infinity;
    if (isFull && !(isClosing && congestion.inFlightBytes + nextBytes <= CIRCUIT_WINDOW_BYTES)) return undefined;
    const parts: Part[] = [];
    let bytes = 0;
    while (bytes < nextBytes) {
      const part = this.#takePart(Math.max(SHORTEST_CUT_BYTES, nextBytes - bytes));
      if (part === undefined) break;
      parts.push(part);
      bytes += weightOf(part);
    }
    if (2 * this.#next >= this.#waiting.length) [this.#waiting, this.#next] = [this.#waiting.slice(this.#next), 0];
    return { rank, parts, isTimed: this.flights.handleSent(bytes, nowMs) };
  }

  /** A shared part stays whole, or it would not be recognised. */
  #takePart(mostBytes: number): Part | undefined {
    const part = this.#waiting[this.#next];
    if (part === undefined) return undefined;
    if (part.isShared || part.bytes.length <= mostBytes) {
      this.#next++;
      return part;
    }
    this.#waiting[this.#next] = { ...part, bytes: part.bytes.subarray(mostBytes) };
    // Two parts weigh one more than they did as one.
    this.acceptedBytes++;
    return { bytes: part.bytes.subarray(0, mostBytes), isShared: false, ends: undefined };
  }
}

/** A pipe to a mediator that we have no link to. It needs no pings: it ends when any link under it does. */
export class Circuit implements Pipe {
  reader: PipeReader | undefined;
  beforeSend: (() => void) | undefined;
  /** Called when the owner closes it. */
  dismissed: (() => void) | undefined;
  readonly peer: Identity | undefined;
  /** The sum of those of its links. */
  rttMs = 0;
  readonly #clock: Clock;
  readonly #wire: CircuitWire;
  readonly #peerClock: PeerClock;
  readonly #confirmations = new Confirmations();
  /** By rank. */
  readonly #flows: (RankFlow | undefined)[] = [];
  readonly #acknowledgeAlarm: Alarm;
  readonly #flusher: Flusher;
  #probes: { readonly number: number; settle(alive: boolean): void }[] = [];
  #lastProbe = 0;
  #closed = false;

  constructor(clock: Clock, wire: CircuitWire, peer: Identity | undefined, peerClock: PeerClock) {
    this.#peerClock = peerClock;
    this.#clock = clock;
    this.#wire = wire;
    this.peer = peer;
    this.#flusher = new Flusher(clock, { gather: () => this.beforeSend?.(), transmit: () => this.#transmit(false) });
    this.#acknowledgeAlarm = new Alarm(clock, () => {
      if (this.#flows.some((flow) => flow !== undefined && flow.receivedBytes > flow.answeredBytes))
        this.#flusher.now();
    });
  }

  get queuedBytes(): number {
    return this.#flows.reduce((sum, flow) => sum + (flow ? flow.acceptedBytes - flow.flights.acknowledgedBytes : 0), 0);
  }

  busyBytes(level: number): number {
    return this.#flowOf(level + 1).flights.busyBytes;
  }

  sentBytes(level: number): number {
    return this.#flows[level + 1]?.flights.sentBytes ?? 0;
  }

  unsentBytes(level: number): number {
    return this.#flows[level + 1]?.unsentBytes ?? 0;
  }

  send(head: Uint8Array, channel: number, tail?: Uint8Array): void {
    if (this.#closed) return;
    const parts = partsOf(checkMessage(joined(head, tail), channel), channel);
    const flow = this.#flowOf(rankOf(channel));
    for (const part of parts) flow.push(part);
    this.#flusher.queued();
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
    return this.#peerClock.toPeerTime(localMs, this.#clock.now());
  }

  close(cause?: EsperantoError): void {
    if (cause === undefined) this.#transmit(true);
    this.#wire.close(cause);
    this.dismissed?.();
  }

  /** Finds out whether the peer is there now: true once it answers, false once the circuit has ended. */
  probe(settle: (alive: boolean) => void): void {
    this.#probes.push({ number: ++this.#lastProbe, settle });
    this.#wire.signal({ case: 'probe', value: { number: this.#lastProbe } });
  }

  handleProbe({ number, isAnswer }: { number: number; isAnswer: boolean }): void {
    if (isAnswer) this.settleProbes(number, true);
    else this.#wire.signal({ case: 'probe', value: { number, isAnswer: true } });
  }

  handleClock({ clockMs, rttMs }: { clockMs: number; rttMs: number }): void {
    this.#peerClock.sample(clockMs, this.#clock.now());
    this.rttMs = rttMs;
  }

  handleData({ rank, parts, isTimed }: CircuitData): void {
    const flow = this.#flowOf(rank);
    try {
      for (const part of parts) {
        flow.receivedBytes += weightOf(part);
        flow.joiner.add(part, this.#deliver);
      }
    } catch (error) {
      return this.#reject(error);
    }
    if (this.#closed) return;
    if (isTimed || flow.receivedBytes - flow.answeredBytes >= PIECE_BYTES) this.flushSoon();
    else this.#acknowledgeAlarm.ringBy(this.#clock.now() + ACKNOWLEDGE_WITHIN_MS);
  }

  handleAcknowledgement(rank: number, totalBytes: number): void {
    const flow = this.#flowOf(rank);
    try {
      flow.flights.acknowledge(totalBytes, this.#clock.now());
    } catch (error) {
      return this.#reject(error);
    }
    if (rank === CONTROL_RANK) this.#confirmations.acknowledged(totalBytes);
    if (flow.unsentBytes > 0) this.flushSoon();
  }

  ended(): void {
    this.#closed = true;
    this.#flusher.close();
    this.#flows.length = 0;
    this.#acknowledgeAlarm.cancel();
  }

  settleProbes(upTo: number, alive: boolean): void {
    const settled = this.#probes.filter(({ number }) => number <= upTo);
    this.#probes = this.#probes.slice(settled.length);
    for (const probe of settled) probe.settle(alive);
  }

  readonly #deliver = (message: Uint8Array, channel: number): void => {
    if (!this.#closed) this.reader?.message(message, channel);
  };

  #flowOf(rank: number): RankFlow {
    return (this.#flows[rank] ??= new RankFlow(this.rttMs));
  }

  /** A fault here is the far end's, so it ends the circuit and spares the link. */
  #reject(error: unknown): void {
    if (!(error instanceof MalformedError)) throw error;
    this.#wire.close(new EsperantoError('invalid_argument', `A relayed frame is malformed: ${error.message}.`));
  }

  #transmit(isClosing: boolean): void {
    const nowMs = this.#clock.now();
    for (let rank = 0; rank < this.#flows.length; rank++) {
      const flow = this.#flows[rank];
      if (flow === undefined) continue;
      if (flow.receivedBytes > flow.answeredBytes)
        this.#wire.acknowledge(rank, (flow.answeredBytes = flow.receivedBytes));
      // Nothing may overtake control, not even when that waits for its window.
      if (rank !== CONTROL_RANK && (this.#flows[CONTROL_RANK]?.unsentBytes ?? 0) > 0) continue;
      const isPressing = rank === CONTROL_RANK && this.#confirmations.isPressing;
      for (let data; (data = flow.take(rank, nowMs, isClosing)) !== undefined;)
        this.#wire.data(isPressing ? { ...data, isTimed: true } : data);
    }
    const control = this.#flows[CONTROL_RANK];
    if (!isClosing && (control?.unsentBytes ?? 0) === 0) this.#confirmations.sent(control?.flights ?? NOTHING_SENT);
  }
}
