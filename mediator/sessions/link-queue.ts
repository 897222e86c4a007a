import type { Clock } from '../../shared/base/clock.js';
import type { Pipe } from '../../shared/base/pipe.js';
import type { Entry } from '../queues/lane.js';
import type { Backlog, Pacer, Sender } from './pacing.js';

/** A link that takes nothing for this long, and a round trip, is not overloaded but stalled. Calls wait that out. */
const STALL_MS = 500;

/**
 * A queue that a link is catching up with, after a cut or a loss, gets nobody refused. So pacing begins only once it has
 * grown by this factor while the link moved, and would take this share of a request's time.
 */
const HARM = { growth: 1.5, leaseShare: 0.5 } as const;

export type GaugedLink = Pick<Pipe, 'rttMs' | 'unsentBytes' | 'sentBytes'>;
export type Departure = Pick<Entry, 'route' | 'seq' | 'size' | 'leaseMs' | 'lane'>;

/** The requests of one stream that met a queue on the link and have no receipt, counted by their numbers. */
export class RequestBacklog implements Backlog {
  /** It is reckoned from bytes, since a thin link brings receipts in lumps that are seconds apart. */
  takenCount = 0;
  readonly #queue: LinkQueue;
  #countedTurnover: number;
  #sentSeq: number;
  #receivedSeq: number;
  #bytes = 0;

  constructor(
    queue: LinkQueue,
    readonly sender: Sender,
    firstSeq: number,
  ) {
    this.#queue = queue;
    this.#countedTurnover = queue.measureTurnover();
    this.#sentSeq = this.#receivedSeq = firstSeq - 1;
  }

  get size(): number {
    return Math.max(0, this.#sentSeq - this.#receivedSeq);
  }

  get firstSinceMs(): number {
    return this.size > 0 ? this.#queue.standingSinceMs : Infinity;
  }

  get isStalled(): boolean {
    return this.#queue.isStalled;
  }

  measure(): void {
    const turnover = this.#queue.measureTurnover();
    this.takenCount += this.size * (turnover - this.#countedTurnover);
    this.#countedTurnover = turnover;
    this.#queue.look();
  }

  sent({ seq, size }: Departure): void {
    this.#sentSeq = Math.max(this.#sentSeq, seq);
    this.#weigh(size);
  }

  received({ seq, size }: Departure): void {
    this.#receivedSeq = Math.max(this.#receivedSeq, seq);
    this.#weigh(size);
  }

  /** All have left, also those that were taken back and will get no receipt. */
  clear(): void {
    this.#receivedSeq = this.#sentSeq;
    this.#weigh(0);
  }

  #weigh(tupleBytes: number): void {
    this.#queue.requestBytes += this.size * tupleBytes - this.#bytes;
    this.#bytes = this.size * tupleBytes;
  }
}

/** An unbroken series of departures, during which the queue was never seen empty. */
interface Run {
  readonly firstAtMs: number;
  lastAtMs: number;
  sentBytes: number;
  /** The least that a request of this time had ahead of it. */
  leastAheadBytes: number;
}

/** What has yet to leave by a link at one priority. */
export class LinkQueue {
  /** By stream key. */
  readonly backlogs = new Map<string, RequestBacklog>();
  requestBytes = 0;
  #state: 'empty' | 'waiting' = 'empty';
  #run: Run | undefined;
  #sentBytes = 0;
  #turnover = 0;

  constructor(
    readonly clock: Clock,
    readonly link: GaugedLink,
    readonly level: number,
    readonly pacer: Pick<Pacer, 'isWatching'>,
  ) {}

  get isStalled(): boolean {
    return this.#state === 'waiting' && this.#presentRun() === undefined;
  }

  /** Only the time in which the link was moving counts. Infinity if requests are not held up. */
  get standingSinceMs(): number {
    const run = this.#presentRun();
    // To slow requests down for a queue of other tuples would only give those more of the link.
    if (run === undefined || 2 * this.requestBytes < this.link.unsentBytes(this.level)) return Infinity;
    return this.clock.now() - (run.lastAtMs - run.firstAtMs);
  }

  /** How many times over the link has carried what waits, in all. */
  measureTurnover(): number {
    const bytes = (this.link.sentBytes?.(this.level) ?? 0) - this.#sentBytes;
    this.#sentBytes += bytes;
    if (bytes === 0 || this.look() === 'empty') return this.#turnover;
    const [nowMs, run] = [this.clock.now(), this.#presentRun()];
    if (run === undefined) this.#run = { firstAtMs: nowMs, lastAtMs: nowMs, sentBytes: 0, leastAheadBytes: Infinity };
    else [run.lastAtMs, run.sentBytes] = [nowMs, run.sentBytes + bytes];
    return (this.#turnover += bytes / (bytes + this.link.unsentBytes(this.level)));
  }

  /** Whether the next request like this one is in danger. */
  threatens({ lane, leaseMs }: Departure): boolean {
    this.measureTurnover();
    const run = this.#presentRun();
    if (run === undefined) return false;
    // The link holds only so much, and the rest waits in the lane.
    const aheadBytes = this.link.unsentBytes(this.level) * Math.max(1, lane.bytes / Math.max(1, this.requestBytes));
    run.leastAheadBytes = Math.min(run.leastAheadBytes, aheadBytes);
    const waitMs = (aheadBytes * (run.lastAtMs - run.firstAtMs)) / Math.max(1, run.sentBytes);
    return aheadBytes > HARM.growth * run.leastAheadBytes && waitMs > HARM.leaseShare * leaseMs;
  }

  /** Brings the state up to date. A queue that has run empty forgets its run and its backlogs. */
  look(): 'empty' | 'waiting' {
    if (this.link.unsentBytes(this.level) > 0) return (this.#state = 'waiting');
    if (this.#state === 'empty') return 'empty';
    for (const [key, backlog] of this.backlogs) {
      backlog.clear();
      if (!this.pacer.isWatching(backlog)) this.backlogs.delete(key);
    }
    this.#run = undefined;
    return (this.#state = 'empty');
  }

  #presentRun(): Run | undefined {
    const run = this.#run;
    return run && this.clock.now() - run.lastAtMs <= STALL_MS + this.link.rttMs ? run : undefined;
  }
}
