/** The most by which two monotonic clocks may run apart: 200 parts per million, twice a cheap crystal's error. */
const DRIFT = 0.0002;

/**
 * Translates our moments into a peer's monotonic clock, never late. A reading of the peer's clock is already old
 * when it arrives, so a translated deadline errs early by the fastest recent one-way delay, and however long a
 * tuple then spends in queues and retransmissions, its lease cannot grow.
 */
export class PeerClock {
  #aheadMs = -Infinity;
  #sampledAtMs = 0;

  /** Notes that the peer's clock read `peerMs` at some moment before our `nowMs`. */
  sample(peerMs: number, nowMs: number): void {
    const aged = this.#aheadMs - this.driftBy(nowMs);
    this.#aheadMs = Math.max(aged, peerMs - nowMs);
    this.#sampledAtMs = nowMs;
  }

  /** How far the peer's clock may have fallen behind since the last reading. */
  driftBy(nowMs: number): number {
    return (nowMs - this.#sampledAtMs) * DRIFT;
  }

  toPeerTime(localMs: number): number {
    return localMs + this.#aheadMs;
  }
}
