import type { Pipe } from '../../shared/base/pipe.js';
import { Kind } from '../../shared/protocol/gen/pdu_pb.js';
import type { Route } from '../../shared/protocol/tuple.js';
import type { Basics } from '../contracts.js';
import type { FarPaces } from './far-paces.js';
import { type Departure, type GaugedLink, LinkQueue, RequestBacklog } from './link-queue.js';
import { LEAST_PACE_TUPLES, Pacer, type Sender } from './pacing.js';

const RAMP_ROUND_TRIPS = 4;

/** For this long after either mediator was overloaded, any standing queue is taken to come of that. */
const OVERLOAD_NOTICE_MS = 10_000;

type Context = Pick<Basics, 'clock' | 'log'>;
type Link = GaugedLink & Pick<Pipe, 'blameHostUntil'>;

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
    this.pacer = new Pacer(context, { name: `the link to ${domain}`, motion: 'lumps', rampMs });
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
