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

type Context = Pick<Basics, 'clock' | 'log'>;
type Link = Pick<Pipe, 'rttMs' | 'unsentBytes' | 'sentBytes'>;
type Departure = Pick<Entry, 'route' | 'seq' | 'size'>;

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

/** What has yet to leave by a link at one priority. */
class LinkQueue {
  /** By stream key. */
  readonly backlogs = new Map<string, RequestBacklog>();
  requestBytes = 0;
  #state: 'empty' | 'waiting' = 'empty';
  /** The first and the last of an unbroken series of departures, during which it was never seen empty. */
  readonly #movedAtMs = { first: -Infinity, last: -Infinity };
  #sentBytes = 0;
  #turnover = 0;

  constructor(
    readonly clock: Context['clock'],
    readonly link: Link,
    readonly level: number,
    readonly pacer: Pacer,
  ) {}

  get isStalled(): boolean {
    return this.look() === 'waiting' && this.#isStalledAt(this.clock.now());
  }

  /** Only the time in which the link was moving counts. Infinity if requests are not held up. */
  get standingSinceMs(): number {
    const [nowMs, { first, last }] = [this.clock.now(), this.#movedAtMs];
    if (this.look() === 'empty' || this.#isStalledAt(nowMs)) return Infinity;
    // To slow requests down for a queue of other tuples would only give those more of the link.
    return 2 * this.requestBytes >= this.link.unsentBytes(this.level) ? nowMs - (last - first) : Infinity;
  }

  /** How many times over the link has carried what waits, in all. */
  readTurnover(): number {
    const sentBytes = this.link.sentBytes?.(this.level) ?? 0;
    const bytes = sentBytes - this.#sentBytes;
    this.#sentBytes = sentBytes;
    if (bytes === 0 || this.look() === 'empty') return this.#turnover;
    const nowMs = this.clock.now();
    if (this.#isStalledAt(nowMs)) this.#movedAtMs.first = nowMs;
    this.#movedAtMs.last = nowMs;
    return (this.#turnover += bytes / (bytes + this.link.unsentBytes(this.level)));
  }

  look(): 'empty' | 'waiting' {
    if (this.link.unsentBytes(this.level) > 0) return (this.#state = 'waiting');
    if (this.#state === 'empty') return 'empty';
    for (const [key, backlog] of this.backlogs) {
      backlog.clear();
      if (!this.pacer.isWatching(backlog)) this.backlogs.delete(key);
    }
    this.#movedAtMs.last = -Infinity;
    return (this.#state = 'empty');
  }

  #isStalledAt(nowMs: number): boolean {
    return nowMs - this.#movedAtMs.last > STALL_MS + this.link.rttMs;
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
    if (backlog.size > LEAST_PACE_TUPLES) this.pacer.watch(backlog, backlog.sender);
  }

  received(entry: Departure): void {
    const { kind, level, streamKey } = entry.route;
    const backlogs = kind === Kind.REQUEST ? this.#queues[level]?.backlogs : undefined;
    const backlog = backlogs?.get(streamKey);
    backlog?.received(entry);
    if (backlog?.size === 0 && !this.pacer.isWatching(backlog)) backlogs?.delete(streamKey);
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
