import { BASE_DATAGRAM_BYTES } from './datagram.js';
import { FLOW_WINDOW_BYTES } from './frames.js';

const INITIAL_WINDOW_BYTES = 10 * BASE_DATAGRAM_BYTES;
const SMALLEST_WINDOW_BYTES = 4 * BASE_DATAGRAM_BYTES;
/** CUBIC's gentler decrease, with the increase that keeps it fair to Reno (RFC 9438, section 4.3). */
const DECREASE = 0.7;
const INCREASE = (3 * (1 - DECREASE)) / (1 + DECREASE);
/** Timers are too coarse to space packets more finely, so this much time's worth may leave at once. */
const BURST_MS = 2;

/** NewReno as in RFC 9002, section 7, and a token bucket that spreads a window over a round trip. */
export class Congestion {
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
