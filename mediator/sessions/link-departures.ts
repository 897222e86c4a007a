import type { Pipe } from '../../shared/base/pipe.js';
import { Kind } from '../../shared/protocol/gen/pdu_pb.js';
import type { Route } from '../../shared/protocol/tuple.js';
import type { Basics } from '../contracts.js';
import type { Entry } from '../queues/lane.js';
import type { FarPaces } from './far-paces.js';
import { type Backlog, LEAST_PACE_TUPLES, Pacer, type Sender } from './pacing.js';

const RAMP_ROUND_TRIPS = 4;
/** A link that takes nothing for this long, and a round trip, is not overloaded but stalled. Calls wait that out. */
const STALL_MS = 500;

/**
 * A queue that a link is catching up with, after a cut or a loss, gets nobody refused. So pacing begins only once it has
 * grown by this factor while the link moved, and would take this share of a request's time.
 */
const HARM = { growth: 1.5, leaseShare: 0.5 } as const;

/** For this long after either mediator was overloaded, any standing queue is taken to come of that. */
const OVERLOAD_NOTICE_MS = 10_000;

type Context = Pick<Basics, 'clock' | 'log'>;
type Link = Pick<Pipe, 'rttMs' | 'unsentBytes' | 'sentBytes' | 'blameHostUntil'>;
type Departure = Pick<Entry, 'route' | 'seq' | 'size' | 'leaseMs' | 'lane'>;

/** The requests of one stream that met a queue on the link and have no receipt, counted by their numbers. */
class RequestBacklog implements Backlog {
  readonly #queue: LinkQueue;
  #takenCount = 0;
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
    this.#countedTurnover = queue.readTurnover();
    this.#sentSeq = this.#receivedSeq = firstSeq - 1;
  }

  get size(): number {
    return Math.max(0, this.#sentSeq - this.#receivedSeq);
  }

  /** It is reckoned from bytes, since a thin link brings receipts in lumps that are seconds apart. */
  get takenCount(): number {
    const turnover = this.#queue.readTurnover();
    this.#takenCount += this.size * (turnover - this.#countedTurnover);
    this.#countedTurnover = turnover;
    return this.#takenCount;
  }

  get firstSinceMs(): number {
    const { standingSinceMs } = this.#queue;
    return this.size > 0 ? standingSinceMs : Infinity;
  }

  get isStalled(): boolean {
    return this.#queue.isStalled;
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
class LinkQueue {
  /** By stream key. */
  readonly backlogs = new Map<string, RequestBacklog>();
  requestBytes = 0;
  #state: 'empty' | 'waiting' = 'empty';
  #run: Run | undefined;
  #sentBytes = 0;
  #turnover = 0;

  constructor(
    readonly clock: Context['clock'],
    readonly link: Link,
    readonly level: number,
    readonly pacer: Pacer,
  ) {}

  get isStalled(): boolean {
    return this.look() === 'waiting' && this.#presentRun() === undefined;
  }

  /** Only the time in which the link was moving counts. Infinity if requests are not held up. */
  get standingSinceMs(): number {
    const run = this.look() === 'waiting' ? this.#presentRun() : undefined;
    // To slow requests down for a queue of other tuples would only give those more of the link.
    if (run === undefined || 2 * this.requestBytes < this.link.unsentBytes(this.level)) return Infinity;
    return this.clock.now() - (run.lastAtMs - run.firstAtMs);
  }

  /** How many times over the link has carried what waits, in all. */
  readTurnover(): number {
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
    this.readTurnover();
    const run = this.#presentRun();
    if (run === undefined) return false;
    // The link holds only so much, and the rest waits in the lane.
    const aheadBytes = this.link.unsentBytes(this.level) * Math.max(1, lane.bytes / Math.max(1, this.requestBytes));
    run.leastAheadBytes = Math.min(run.leastAheadBytes, aheadBytes);
    const waitMs = (aheadBytes * (run.lastAtMs - run.firstAtMs)) / Math.max(1, run.sentBytes);
    return aheadBytes > HARM.growth * run.leastAheadBytes && waitMs > HARM.leaseShare * leaseMs;
  }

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

/**
 * Slows down the senders whose requests keep waiting for one link, be it thin or slowly read. Each would otherwise cross
 * with its time nearly up. Other tuples have time to wait in the store, where they are safer than in an outbox.
 */
export class LinkDepartures {
  readonly pacer: Pacer;
  readonly paces: FarPaces;
  readonly #context: Context;
  readonly #link: Link;
  /** By level. */
  readonly #queues: LinkQueue[] = [];
  #overloadedUntilMs = -Infinity;

  constructor(context: Context, domain: string, link: Link, paces: FarPaces) {
    const rampMs = (): number => RAMP_ROUND_TRIPS * link.rttMs;
    this.pacer = new Pacer(context, { name: `the link to ${domain}`, rampMs });
    this.#context = context;
    this.#link = link;
    this.paces = paces;
  }

  sent(entry: Departure): void {
    const { route, seq } = entry;
    if (route.kind !== Kind.REQUEST) return;
    const queue = (this.#queues[route.level] ??= new LinkQueue(
      this.#context.clock,
      this.#link,
      route.level,
      this.pacer,
    ));
    if (queue.look() === 'empty') return;
    const backlog = queue.backlogs.get(route.streamKey) ?? new RequestBacklog(queue, this.#senderOf(route), seq);
    queue.backlogs.set(route.streamKey, backlog);
    backlog.sent(entry);
    const isInDanger = queue.threatens(entry) || this.#context.clock.now() < this.#overloadedUntilMs;
    if (isInDanger && backlog.size > LEAST_PACE_TUPLES) this.pacer.watch(backlog, backlog.sender);
  }

  received(entry: Departure): void {
    const { kind, level, streamKey } = entry.route;
    const backlogs = kind === Kind.REQUEST ? this.#queues[level]?.backlogs : undefined;
    const backlog = backlogs?.get(streamKey);
    backlog?.received(entry);
    if (backlog?.size === 0 && !this.pacer.isWatching(backlog)) backlogs?.delete(streamKey);
  }

  /** Of either mediator. */
  noteOverload(): void {
    this.#overloadedUntilMs = this.#context.clock.now() + OVERLOAD_NOTICE_MS;
    this.#link.blameHostUntil?.(this.#overloadedUntilMs);
  }

  close(): void {
    this.pacer.close();
    this.paces.liftAll();
  }

  #senderOf({ from: sender, mailbox, stream }: Route): Sender {
    return {
      name: sender,
      rttMs: () => this.#link.rttMs,
      tell: (pace) => this.paces.set('link', { ...pace, sender, mailbox, stream }),
    };
  }
}
