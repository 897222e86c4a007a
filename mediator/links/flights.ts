import { MalformedError } from '../../shared/base/bytes.js';
import type { Congestion } from '../../shared/transport/recovery.js';

/** What a TCP segment holds, less the headers of gRPC, HTTP/2 and TLS. */
const SEGMENT_BYTES = 1_300;

/** What keeps a stream busy until its owner next gets a turn: so much time's worth, and this much at the least. */
const BUSY = { ms: 500, bytes: 128 * 1024 } as const;

/** A busy host delays answers as a queue does, but is only made busier by the small frames of a small window. */
const BUSY_HOST_WINDOW_BYTES = 16 * 1024;
/** Answers that come within this time are one lump. */
const LUMP_MS = 3;
/** After so many small lumps the delay is the path's, and a larger window would only hold up urgent calls. */
const THIN_PATH_LUMPS = 8;
/** A throttled host can pass for a thin path. So none is taken for thin that has once been this fast. */
const WIDE_PATH_BYTES_PER_MS = BUSY_HOST_WINDOW_BYTES / 50;

interface Flight {
  /** All that had been sent with it. */
  readonly totalBytes: number;
  readonly bytes: number;
  readonly sentAtMs: number;
  readonly flightBytes: number;
  readonly isTimed: boolean;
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
  #oldest: Flight | undefined;
  #newest: Flight | undefined;
  #lumpAtMs = -Infinity;
  #lumpBytes = 0;
  #width: 'unproven' | 'wide' = 'unproven';
  #smallLumps = 0;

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
      if (flight.isTimed && flightBytes > WIDE_PATH_BYTES_PER_MS * (nowMs - sentAtMs)) this.#width = 'wide';
      this.#noteLump(flight, nowMs);
      if (flight.isTimed && flight.totalBytes === totalBytes)
        this.congestion.handleRoundTrip(this.#sampleAt(nowMs, sentAtMs), sentAtMs, flightBytes, nowMs);
      this.congestion.handleAcked(bytes, sentAtMs);
    }
    this.#oldest = flight;
    if (flight === undefined) this.#newest = undefined;
  }

  get #isPathThin(): boolean {
    return this.#smallLumps >= THIN_PATH_LUMPS && this.#width === 'unproven';
  }

  /** A thin path brings a segment or two at a time, with more queued behind. A busy host answers most of a window at once. */
  #noteLump({ bytes, sentAtMs }: Flight, nowMs: number): void {
    if (nowMs - this.#lumpAtMs > LUMP_MS) {
      // A window that a busy host has narrowed makes small lumps too, but has nothing queued behind them.
      const step = sentAtMs < this.#lumpAtMs ? 1 : -1;
      this.#smallLumps = Math.max(0, Math.min(2 * THIN_PATH_LUMPS, this.#smallLumps + step));
      [this.#lumpAtMs, this.#lumpBytes] = [nowMs, 0];
    }
    this.#lumpBytes += bytes;
    if (this.#lumpBytes > Math.max(3 * SEGMENT_BYTES, 0.75 * this.congestion.windowBytes)) this.#smallLumps = 0;
  }

  #sampleAt(nowMs: number, sentAtMs: number): number {
    const { windowBytes, leastRttMs } = this.congestion;
    const isExcused = nowMs < this.hostBusyUntilMs && windowBytes < BUSY_HOST_WINDOW_BYTES && !this.#isPathThin;
    return Math.min(nowMs - sentAtMs, isExcused ? leastRttMs : Infinity);
  }
}
