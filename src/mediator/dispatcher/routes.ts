import { homeOf } from '../../tuple/address.js';
import type { Remark } from '../../tuple/batch.js';
import type { Consumed } from '../../tuple/gen/pdu_pb.js';
import type { Sink } from '../../tuple/hop.js';
import { EVENT_LANE, REPLY_LANE } from '../../tuple/route.js';
import type { Tuple } from '../../tuple/tuple.js';
import type { Context } from '../context.js';
import type { Entry } from '../space/entry.js';
import type { Standing } from '../space/lane-owner.js';
import type { Destination, Router } from '../space/mailbox.js';
import type { Directory } from './directory.js';
import type { Neighbours } from './neighbours.js';
import type { Visitor } from './visitor.js';

type ConsumedNotice = Pick<Consumed, 'sender' | 'mailbox' | 'stream' | 'seqs'>;

export interface RoutesParts {
  readonly directory: Directory;
  readonly neighbours: Neighbours;
  /** The way to this domain's shared space. */
  readonly spaceSink: Sink<Entry>;
  visitorOf(device: string): Visitor | undefined;
  isHoldingEvents(device: string): boolean;
  standingOf(device: string, event: Tuple, resume?: () => void): Standing;
  handOver(device: string): void;
}

const wantsAll = (): boolean => true;

/** TDPAM's choice for each mailbox: deliver here, forward to the host, or wait for either to be possible. */
export class Routes implements Router {
  readonly #context: Context;
  readonly #parts: RoutesParts;
  readonly #notices = new Map<string, ConsumedNotice>();

  constructor(context: Context, parts: RoutesParts) {
    this.#context = context;
    this.#parts = parts;
  }

  /** A device that nobody has seen is expected at its home. */
  hostOf(mailbox: string): string {
    return this.#parts.directory.find(mailbox)?.host ?? homeOf(mailbox);
  }

  destinationOf(mailbox: string): Destination {
    const location = this.#parts.directory.find(mailbox);
    const epoch = location === undefined ? '' : `${location.generation} ${location.attachment}`;
    const host = this.hostOf(mailbox);
    if (host !== this.#context.domain)
      return { sink: this.#parts.neighbours.hopTo(host), isLocal: false, epoch, wants: wantsAll };
    if (mailbox.startsWith('space:')) return { sink: this.#parts.spaceSink, isLocal: true, epoch, wants: wantsAll };
    const visitor = this.#parts.visitorOf(mailbox);
    if (visitor?.isWelcome !== true) return { sink: undefined, isLocal: true, epoch, wants: wantsAll };
    const wants = (lane: string): boolean =>
      lane === EVENT_LANE ? !this.#parts.isHoldingEvents(mailbox) : lane === REPLY_LANE || visitor.lanes.has(lane);
    return {
      sink: visitor,
      isLocal: true,
      epoch,
      process: visitor.greeting.process,
      wants,
      denialOf: (route) => visitor.denialOf(route),
      standingOf: (event, resume) => this.#parts.standingOf(mailbox, event, resume),
    };
  }

  /** Why a tuple for the lane has to wait. Callers put it in their error if they give up. */
  whereabouts(mailbox: string, lane: string): Remark {
    const host = this.hostOf(mailbox);
    if (host !== this.#context.domain && !this.#parts.neighbours.knows(host)) {
      return { code: 'not_found', message: `no mediator of a domain called ${host} has joined; check the address` };
    }
    return { code: 'unavailable', message: this.#explainWait(mailbox, lane) };
  }

  handOver(mailbox: string): void {
    this.#parts.handOver(mailbox);
  }

  tellSender(mailbox: string, { route, seq }: Entry): void {
    const key = `${mailbox} ${route.streamKey}`;
    const notice = this.#notices.get(key);
    if (notice !== undefined) return void notice.seqs.push(seq);
    if (this.#notices.size === 0) this.#context.clock.soon(() => this.#sendNotices());
    this.#notices.set(key, { sender: route.from, mailbox, stream: route.stream, seqs: [seq] });
  }

  /** One that cannot be passed on is dropped: its sender sends the tuples again, and hears about them that way. */
  passOn(notice: ConsumedNotice, { mayForward }: { mayForward: boolean }): void {
    const { sink, isLocal } = this.destinationOf(notice.sender);
    if (isLocal || mayForward) sink?.control({ case: 'consumed', value: notice });
  }

  #sendNotices(): void {
    for (const notice of this.#notices.values()) this.passOn(notice, { mayForward: true });
    this.#notices.clear();
  }

  #explainWait(mailbox: string, lane: string): string {
    const { directory, neighbours } = this.#parts;
    const host = this.hostOf(mailbox);
    if (host !== this.#context.domain) {
      return `the mediator of ${host} ${neighbours.hopTo(host) === undefined ? 'cannot be reached' : 'has not taken it yet'}`;
    }
    const visitor = this.#parts.visitorOf(mailbox);
    if (visitor === undefined && !mailbox.startsWith('space:')) {
      return directory.find(mailbox) === undefined
        ? `${mailbox} has never connected; check the address`
        : `${mailbox} is offline`;
    }
    if (lane === '' || lane.startsWith('$') || visitor?.lanes.has(lane) === true)
      return `${mailbox} has not finished with it`;
    return `${mailbox} is connected but serves no peer called ${lane}; check the address`;
  }
}
