import type { Clock, Timer } from '../base/clock.js';
import type { Endpoint } from '../base/endpoint.js';
import { messageOf } from '../base/errors.js';
import { KEEPALIVE_MS } from '../base/keepalive.js';
import type { Carrier } from './carrier.js';
import type { Connection } from './connection.js';
import { Dial, type DialOptions, type Failure } from './dial.js';
import { HAS_UDP } from './has-udp.js';

export type Cancel = () => void;

/** Starts one way of getting a result. It reports once at most: never before it returns, nor after it is cancelled. */
export type Entrant<Result> = (won: (result: Result) => void, failed: () => void) => Cancel;

/** Starts each entrant when the one before has failed or has had its head start (RFC 8305). The first result wins. */
export function race<Result>(clock: Clock, headStartMs: number, entrants: readonly Entrant<Result>[]): Entrant<Result> {
  return (won, failed) => {
    const waiting = [...entrants];
    const running = new Map<Entrant<Result>, Cancel>();
    let timer: Timer | undefined;
    const cancel = (): void => {
      timer?.cancel();
      for (const cancelEntrant of running.values()) cancelEntrant();
      running.clear();
    };
    const startNext = (): void => {
      timer?.cancel();
      const entrant = waiting.shift();
      if (entrant === undefined) return running.size === 0 ? failed() : undefined;
      if (waiting.length > 0) timer = clock.after(headStartMs, startNext);
      const handleWon = (result: Result): void => {
        running.delete(entrant);
        cancel();
        won(result);
      };
      const handleFailed = (): void => {
        running.delete(entrant);
        startNext();
      };
      running.set(entrant, entrant(handleWon, handleFailed));
    };
    startNext();
    return cancel;
  };
}

/** Long enough for a second hello to be answered. */
const UDP_HEAD_START_MS = 400;
/** An open stream shows that the mediator is there now, so UDP gets a fresh try, this far ahead. */
const LAST_CHANCE_MS = 100;
const STREAM_OPEN_MS = 4_000;
/** With a lookup, a proxy and TLS it can take six round trips, and there is no other way to fall back on. */
const ONLY_STREAM_OPEN_MS = 15_000;
/** Some paths pass a UDP handshake and little else. This many connections in a row that soon fall silent show it. */
const SILENCED_CONNECTIONS = 2;
const SOON_MS = 30_000;
const SHUN_UDP_MS = 300_000;
const STREAM_HEAD_START_MS = 1_500;
/** Two streams in a row that are closed after silences this close in length have met a proxy's idle timeout. */
const SAME_SILENCE_SHARE = 0.2;
/** The part of such a timeout for which a connection stays silent from then on. */
const SILENT_SHARE = 2 / 3;

export interface Reached {
  readonly connection: Connection;
  readonly overStream: boolean;
}

/** The way to one mediator: over UDP where that works, else over a stream. */
export class CarrierChoice {
  #options: DialOptions;
  /** How long the last connection had been silent when its stream was closed under it, or 0. */
  #closedAfterMs = 0;
  #streamWorked = false;
  #silenced = 0;
  #shunUdpUntilMs = -Infinity;

  constructor(options: DialOptions) {
    this.#options = options;
  }

  /** Dials one of the mediator's addresses. `explain` is told why it was not reached. */
  dial(remote: Endpoint, explain: (reason: Failure) => void): Entrant<Reached> {
    const { clock, network } = this.#options;
    const openStream = network.openStream?.bind(network);
    if (openStream !== undefined && (remote.url !== undefined || network.open === undefined)) {
      const use = (stream: Carrier): Entrant<Reached> => handshake(this.#options, remote, stream, explain);
      return this.#withStream((signal) => openStream(remote, signal), use, ONLY_STREAM_OPEN_MS, explain);
    }
    // In a crowd a slow answer is no reason for a stream, which would cost the mediator as much as several handshakes.
    if (!HAS_UDP || (this.#options.crowdMs?.() ?? 0) > 0) return handshake(this.#options, remote, undefined, explain);
    return (won, failed) => {
      // Whichever side says no would say the same over a stream.
      const refused = (): void => {
        cancel();
        failed();
      };
      const overUdp = (options: DialOptions): Entrant<Reached> =>
        handshake(options, remote, undefined, explain, refused);
      const shunUdp = clock.now() < this.#shunUdpUntilMs;
      const entrants = [overUdp(this.#options)];
      if (openStream !== undefined) {
        const overStream = this.#withStream(
          (signal) => openStream(remote, signal),
          (carrier) => {
            const stream = handshake(this.#options, remote, carrier, explain, refused);
            const lastChance = overUdp({ ...this.#options, knocksFirst: () => false });
            return shunUdp ? stream : race(clock, LAST_CHANCE_MS, [lastChance, stream]);
          },
        );
        entrants.splice(shunUdp ? 0 : 1, 0, overStream);
      }
      const headStartMs = shunUdp ? STREAM_HEAD_START_MS : this.#streamWorked ? 0 : UDP_HEAD_START_MS;
      const handleWon = (reached: Reached): void => {
        this.#streamWorked = reached.overStream;
        // UDP wins while shunned only where there are no streams, and waiting for one would slow every connect.
        if (!reached.overStream) this.#shunUdpUntilMs = -Infinity;
        won(reached);
      };
      const cancel: Cancel = race(clock, headStartMs, entrants)(handleWon, failed);
      return cancel;
    };
  }

  /** Learns from a connection that has ended. */
  handleEnded({ overStream, connection }: Reached, livedMs: number, fellSilent: boolean): void {
    this.#fitKeepalive(overStream && !fellSilent ? connection.quietMs : 0);
    if (!HAS_UDP) return;
    this.#silenced = !overStream && fellSilent && livedMs < SOON_MS ? this.#silenced + 1 : 0;
    if (this.#silenced < SILENCED_CONNECTIONS) return;
    this.#silenced = 0;
    this.#shunUdpUntilMs = this.#options.clock.now() + SHUN_UDP_MS;
  }

  /** A proxy that closes idle streams would otherwise cost a handshake each time, which is far more than a ping. */
  #fitKeepalive(quietMs: number): void {
    const keepaliveMs = Math.floor(quietMs * SILENT_SHARE);
    const isRepeat = Math.abs(quietMs - this.#closedAfterMs) < quietMs * SAME_SILENCE_SHARE;
    this.#closedAfterMs = quietMs;
    if (isRepeat && keepaliveMs >= KEEPALIVE_MS.least && keepaliveMs < this.#options.keepaliveMs)
      this.#options = { ...this.#options, keepaliveMs };
  }

  /** Opens a stream for `use`, and closes it again unless a connection comes to travel in it. */
  #withStream(
    open: (signal: AbortSignal) => Promise<Carrier>,
    use: (stream: Carrier) => Entrant<Reached>,
    timeoutMs = STREAM_OPEN_MS,
    explain?: (reason: Failure) => void,
  ): Entrant<Reached> {
    return (won, failed) => {
      const opening = new AbortController();
      let stream: Carrier | undefined;
      let cancelUse: Cancel | undefined;
      const cancel = (): void => {
        timeout.cancel();
        opening.abort();
        cancelUse?.();
        stream?.close();
      };
      const fail = (cause?: unknown): void => {
        if (opening.signal.aborted) return;
        if (cause !== undefined) explain?.(messageOf(cause));
        cancel();
        failed();
      };
      const timeout: Timer = this.#options.clock.after(timeoutMs, () => fail('no answer'));
      open(opening.signal).then((opened) => {
        if (opening.signal.aborted) return opened.close();
        timeout.cancel();
        stream = opened;
        cancelUse = use(opened)((reached) => {
          if (!reached.overStream) opened.close();
          won(reached);
        }, fail);
      }, fail);
      return cancel;
    };
  }
}

function handshake(
  options: DialOptions,
  remote: Endpoint,
  stream: Carrier | undefined,
  explain: (reason: Failure) => void,
  refused?: () => void,
): Entrant<Reached> {
  return (won, failed) => {
    const dial = new Dial(
      options,
      remote,
      (connection) => won({ connection, overStream: stream !== undefined }),
      (reason, final) => {
        explain(reason);
        if (final && refused !== undefined) refused();
        else failed();
      },
      stream,
    );
    return () => dial.cancel();
  };
}
