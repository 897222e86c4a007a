import { MalformedError } from '../../shared/base/bytes.js';
import type { Congestion } from '../../shared/transport/recovery.js';
import { type AnsweredFlight, PathWidth, SEGMENT_BYTES } from './path-width.js';

/** What keeps a stream busy until its owner next gets a turn: so much time's worth, and this much at the least. */
const BUSY = { ms: 500, bytes: 128 * 1024 } as const;

/**
 * A busy host delays answers as a queue does, but is only made busier by the small frames of a small window. On a thin
 * path this much would hold up urgent calls.
 */
const BUSY_HOST_WINDOW_BYTES = 16 * 1024;

interface Flight extends AnsweredFlight {
  /** All that had been sent with it. */
  readonly totalBytes: number;
  next: Flight | undefined;
}

/** The congestion control of a stream that loses nothing, and whose receiver answers with the total that it has had. */
export class Flights {
  readonly congestion: Congestion;
  sentBytes = 0;
  acknowledgedBytes = 0;
  /** Until then, one of the stream's ends is known to be overloaded. */
  hostBusyUntilMs = -Infinity;
  readonly #mostBytes: number;
  readonly #width = new PathWidth();
  #oldest: Flight | undefined;
  #newest: Flight | undefined;

  /** `mostBytes` is of one flight. */
  constructor(congestion: Congestion, mostBytes: number) {
    this.congestion = congestion;
    this.#mostBytes = mostBytes;
  }

  /** How much to send as one. Nothing interrupts it, and a window holds several, so that answers keep coming. */
  get nextBytes(): number {
    const quarterBytes = Math.max(SEGMENT_BYTES, this.congestion.windowBytes >> 2);
    return this.congestion.packetBytes(Math.min(this.#mostBytes, quarterBytes));
  }

  get busyBytes(): number {
    return Math.max(BUSY.bytes, BUSY.ms * this.congestion.bytesPerMs);
  }

  /** Returns whether to ask for an answer at once. Only such an answer tells the round trip. */
  handleSent(bytes: number, nowMs: number): boolean {
    const { congestion } = this;
    congestion.handleSent(bytes, nowMs);
    const flight: Flight = {
      totalBytes: (this.sentBytes += bytes),
      bytes,
      sentAtMs: nowMs,
      flightBytes: congestion.inFlightBytes,
      isTimed: congestion.isBusy,
      next: undefined,
    };
    if (this.#newest === undefined) this.#oldest = flight;
    else this.#newest.next = flight;
    this.#newest = flight;
    return flight.isTimed;
  }

  acknowledge(totalBytes: number, nowMs: number): void {
    if (totalBytes < this.acknowledgedBytes || totalBytes > this.sentBytes) {
      throw new MalformedError('an acknowledgement does not match what was sent');
    }
    this.acknowledgedBytes = totalBytes;
    let flight = this.#oldest;
    for (; flight !== undefined && flight.totalBytes <= totalBytes; flight = flight.next) {
      const { bytes, sentAtMs, flightBytes } = flight;
      this.#width.handleAnswered(flight, this.congestion.windowBytes, nowMs);
      if (flight.isTimed && flight.totalBytes === totalBytes)
        this.congestion.handleRoundTrip(this.#sampleAt(nowMs, sentAtMs), sentAtMs, flightBytes, nowMs);
      this.congestion.handleAcked(bytes, sentAtMs);
    }
    this.#oldest = flight;
    if (flight === undefined) this.#newest = undefined;
  }

  #sampleAt(nowMs: number, sentAtMs: number): number {
    const { windowBytes, leastRttMs } = this.congestion;
    const isExcused = nowMs < this.hostBusyUntilMs && windowBytes < BUSY_HOST_WINDOW_BYTES && !this.#width.isThin;
    return Math.min(nowMs - sentAtMs, isExcused ? leastRttMs : Infinity);
  }
}
