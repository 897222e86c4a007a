import type { Recovery } from './recovery.js';

/** A dialler pings after this much silence. A listener waits longer, so that one exchange serves both. */
export const DIALLER_KEEPALIVE_MS = 3_000;
export const LISTENER_KEEPALIVE_MS = 4_000;
const DEAD_AFTER_MS = 6_000;
/** However slow the path, the peer gets this many probe timeouts in which to answer. */
const PROBES_BEFORE_DEAD = 3;
const HINT_GRACE_MS = 250;
const THAW_GRACE_MS = 2_000;

/** Decides when to ping a silent peer, and when to give it up. */
export class Liveness {
  /** Why the peer is thought to be gone, if there has been a sign of it. */
  hint: string | undefined;
  readonly #recovery: Recovery;
  readonly #keepaliveMs: number;
  #heardAtMs: number;
  #hintExpiresAtMs = Infinity;
  #sparedUntilMs = -Infinity;

  constructor(recovery: Recovery, keepaliveMs: number, nowMs: number) {
    this.#recovery = recovery;
    this.#keepaliveMs = keepaliveMs;
    this.#heardAtMs = nowMs;
  }

  /** While packets are unanswered, the probe timeout does the pinging. */
  get pingAtMs(): number {
    return this.#recovery.unansweredSinceMs < Infinity ? Infinity : this.#heardAtMs + this.#keepaliveMs;
  }

  /** Hearing the peer is not enough: on a one-way link it talks, but acknowledges nothing. */
  get deadAtMs(): number {
    const quietSinceMs = Math.min(this.#heardAtMs, this.#recovery.unansweredSinceMs);
    const patienceMs = Math.max(DEAD_AFTER_MS, this.#keepaliveMs + this.#probingMs);
    return Math.max(this.#sparedUntilMs, Math.min(quietSinceMs + patienceMs, this.#hintExpiresAtMs));
  }

  get #probingMs(): number {
    return PROBES_BEFORE_DEAD * this.#recovery.probeTimeoutMs;
  }

  handleHeard(nowMs: number): void {
    this.#heardAtMs = nowMs;
    this.hint = undefined;
    this.#hintExpiresAtMs = Infinity;
  }

  /** Anyone can forge a hint, so it only shortens the wait for an answer. Returns whether it is the first. */
  handleHint(hint: string, nowMs: number): boolean {
    const isFirst = this.hint === undefined;
    this.hint = hint;
    if (!isFirst) return false;
    this.#hintExpiresAtMs = nowMs + Math.max(HINT_GRACE_MS, this.#probingMs);
    // A process that has just woken is spared for the silence it slept through, not for what it hears now.
    this.#sparedUntilMs = Math.min(this.#sparedUntilMs, this.#hintExpiresAtMs);
    return true;
  }

  /** This process was not running, so the silence was not the peer's fault. */
  handleThaw(nowMs: number): void {
    this.#sparedUntilMs = nowMs + Math.max(THAW_GRACE_MS, this.#probingMs);
  }
}
