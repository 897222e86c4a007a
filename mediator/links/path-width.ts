/** What a TCP segment holds, less the headers of gRPC, HTTP/2 and TLS. */
export const SEGMENT_BYTES = 1_300;
/** Answers that come within this time are one lump. */
const LUMP_MS = 3;
/** After so many small lumps the delay is the path's. */
const THIN_LUMPS = 8;
/** A throttled host can pass for a thin path. So none is taken for thin that has once carried 16 KiB in 50 ms. */
const WIDE_BYTES_PER_MS = (16 * 1024) / 50;

export interface AnsweredFlight {
  readonly bytes: number;
  readonly sentAtMs: number;
  /** In flight once it had been sent. */
  readonly flightBytes: number;
  /** An answer was asked for at once. */
  readonly isTimed: boolean;
}

/**
 * Tells a thin path from a busy host, which both answer slowly. A thin path brings a segment or two at a time, with more
 * queued behind. A busy host answers most of a window at once.
 */
export class PathWidth {
  #state: 'unproven' | 'wide' = 'unproven';
  #lumpAtMs = -Infinity;
  #lumpBytes = 0;
  #smallLumps = 0;

  get isThin(): boolean {
    return this.#state === 'unproven' && this.#smallLumps >= THIN_LUMPS;
  }

  handleAnswered({ bytes, sentAtMs, flightBytes, isTimed }: AnsweredFlight, windowBytes: number, nowMs: number): void {
    if (isTimed && flightBytes > WIDE_BYTES_PER_MS * (nowMs - sentAtMs)) this.#state = 'wide';
    if (this.#state === 'wide') return;
    if (nowMs - this.#lumpAtMs > LUMP_MS) {
      // A window that a busy host has narrowed makes small lumps too, but has nothing queued behind them.
      const step = sentAtMs < this.#lumpAtMs ? 1 : -1;
      this.#smallLumps = Math.max(0, Math.min(2 * THIN_LUMPS, this.#smallLumps + step));
      [this.#lumpAtMs, this.#lumpBytes] = [nowMs, 0];
    }
    this.#lumpBytes += bytes;
    if (this.#lumpBytes > Math.max(3 * SEGMENT_BYTES, 0.75 * windowBytes)) this.#smallLumps = 0;
  }
}
