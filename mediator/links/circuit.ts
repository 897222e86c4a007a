import { Alarm, type Clock, PeerClock } from '../../shared/base/clock.js';
import { joined, MalformedError } from '../../shared/base/bytes.js';
import { EsperantoError } from '../../shared/base/errors.js';
import type { Identity } from '../../shared/base/identity.js';
import type { Pipe, PipeReader } from '../../shared/base/pipe.js';
import { Flusher } from './flusher.js';
import { checkMessage } from './link-pipe.js';
import { type Part, PartJoiner, partsOf, weightOf } from './parts.js';
import { PIECE_BYTES } from './pieces.js';
import type { SignalInit } from './trunk.js';

/** Bytes in flight from end to end, and so the most that any relay holds for one direction of a circuit. */
export const CIRCUIT_WINDOW_BYTES = 1024 * 1024;
const ACKNOWLEDGE_WITHIN_MS = 100;

/** The first link of a circuit. Closing it comes back as `Circuit.ended`. */
export interface CircuitWire {
  data(acknowledged: number, parts: readonly Part[]): void;
  signal(signal: SignalInit): void;
  close(cause: EsperantoError | undefined): void;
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
  readonly #peerClock = new PeerClock();
  readonly #joiner = new PartJoiner();
  readonly #acknowledgeAlarm: Alarm;
  readonly #flusher: Flusher;
  #probes: { readonly number: number; settle(alive: boolean): void }[] = [];
  #lastProbe = 0;
  #waiting: Part[] = [];
  #acceptedBytes = 0;
  #sentBytes = 0;
  #deliveredBytes = 0;
  #receivedBytes = 0;
  #acknowledgedBytes = 0;
  #closed = false;

  constructor(clock: Clock, wire: CircuitWire, peer: Identity | undefined) {
    this.#clock = clock;
    this.#wire = wire;
    this.peer = peer;
    this.#flusher = new Flusher(clock, { gather: () => this.beforeSend?.(), transmit: () => this.#transmit() });
    this.#acknowledgeAlarm = new Alarm(clock, () => {
      if (this.#receivedBytes > this.#acknowledgedBytes) this.#flusher.now();
    });
  }

  get queuedBytes(): number {
    return this.#acceptedBytes - this.#deliveredBytes;
  }

  unsentBytes(): number {
    return this.queuedBytes;
  }

  send(head: Uint8Array, channel: number, tail?: Uint8Array): void {
    if (this.#closed) return;
    for (const part of partsOf(checkMessage(joined(head, tail), channel), channel)) {
      this.#waiting.push(part);
      this.#acceptedBytes += weightOf(part);
    }
    this.#flusher.queued();
  }

  flushSoon(): void {
    this.#flusher.soon();
  }

  /** Readings are rare here, so the drift since the last one counts too. */
  toPeerTime(localMs: number): number {
    return this.#peerClock.toPeerTime(localMs) - this.#peerClock.driftBy(this.#clock.now());
  }

  close(cause?: EsperantoError): void {
    if (cause === undefined) this.#transmit();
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

  /** A fault here is the far end's, so it ends the circuit and spares the link. */
  handleData(acknowledged: number, parts: readonly Part[]): void {
    try {
      this.#receive(acknowledged, parts);
    } catch (error) {
      if (!(error instanceof MalformedError)) throw error;
      this.#wire.close(new EsperantoError('invalid_argument', `A relayed frame is malformed: ${error.message}.`));
    }
  }

  ended(): void {
    this.#closed = true;
    this.#flusher.close();
    this.#waiting = [];
    this.#acknowledgeAlarm.cancel();
  }

  settleProbes(upTo: number, alive: boolean): void {
    const settled = this.#probes.filter(({ number }) => number <= upTo);
    this.#probes = this.#probes.slice(settled.length);
    for (const probe of settled) probe.settle(alive);
  }

  #receive(acknowledged: number, parts: readonly Part[]): void {
    if (acknowledged < this.#deliveredBytes || acknowledged > this.#sentBytes) {
      throw new MalformedError('an acknowledgement does not match what was sent');
    }
    // An owner that held back because of `queuedBytes` learns in `beforeSend` that there is room again.
    const madeRoom = this.queuedBytes >= PIECE_BYTES && acknowledged > this.#deliveredBytes;
    this.#deliveredBytes = acknowledged;
    for (const part of parts) {
      this.#receivedBytes += weightOf(part);
      this.#joiner.add(part, (message, channel) => {
        if (!this.#closed) this.reader?.message(message, channel);
      });
    }
    if (this.#closed) return;
    const owedBytes = this.#receivedBytes - this.#acknowledgedBytes;
    if (madeRoom || owedBytes >= PIECE_BYTES) this.flushSoon();
    else if (owedBytes > 0) this.#acknowledgeAlarm.ringBy(this.#clock.now() + ACKNOWLEDGE_WITHIN_MS);
  }

  #transmit(): void {
    let count = 0;
    for (const part of this.#waiting) {
      if (this.#sentBytes - this.#deliveredBytes >= CIRCUIT_WINDOW_BYTES) break;
      this.#sentBytes += weightOf(part);
      count++;
    }
    if (this.#closed || (count === 0 && this.#acknowledgedBytes === this.#receivedBytes)) return;
    this.#acknowledgedBytes = this.#receivedBytes;
    this.#wire.data(this.#acknowledgedBytes, this.#waiting.splice(0, count));
  }
}
