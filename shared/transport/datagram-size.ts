import { isLoopback } from '../base/endpoint.js';
import { BASE_DATAGRAM_BYTES, LARGEST_DATAGRAM_BYTES } from './datagram.js';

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
