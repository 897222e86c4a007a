import { homeOf } from '../../shared/protocol/address.js';
import type { Remark, Sink } from '../../shared/protocol/hop.js';
import type { Consumed } from '../../shared/protocol/gen/pdu_pb.js';
import { EVENT_LANE, REPLY_LANE, type Tuple } from '../../shared/protocol/tuple.js';
import type { Context } from '../context.js';
import { trailOf } from '../features/link-filters/trail.js';
import type { WaitCause } from '../contracts.js';
import { retiredSpace } from './retired-space.js';
import type { Entry } from '../queues/entry.js';
import type { CausalReadiness } from '../queues/lane-owner.js';
import type { Destination, Router } from '../queues/mailbox.js';
import type { Directory } from './directory.js';
import type { Neighbours } from './neighbours.js';
import type { ConnectedDevice } from './connected-device.js';

type ConsumedNotice = Pick<Consumed, 'sender' | 'mailbox' | 'stream' | 'seqs'>;

export interface RoutesParts {
  readonly directory: Directory;
  readonly neighbours: Neighbours;
  /** The way to this domain's shared space. */
  readonly spaceSink: Sink<Entry>;
  visitorOf(device: string): ConnectedDevice | undefined;
  isHoldingEvents(device: string): boolean;
  standingOf(device: string, event: Tuple, resume?: () => void): CausalReadiness;
  handOver(device: string): void;
  /** Settles the device's copy of an event that may not cross to `domain`, and says why not. */
  keepBack(event: Tuple, device: string, domain: string): Remark;
}

const WHEREABOUTS: Record<WaitCause, (mailbox: string, lane: string, host: string) => string> = {
  offline: (mailbox) => `${mailbox} is offline`,
  never_seen: (mailbox) => `${mailbox} is not known to have connected; check the address`,
  not_served: (mailbox, lane) => `${mailbox} is connected but serves no peer called ${lane}; check the address`,
  busy: (mailbox) => `${mailbox} has not confirmed finishing with it`,
  forwarding: (_mailbox, _lane, host) => `the mediator of ${host} has not confirmed having it`,
  link_down: (_mailbox, _lane, host) => `the mediator of ${host} cannot be reached`,
  unknown_domain: (_mailbox, _lane, host) => `no mediator of a domain called ${host} has joined; check the address`,
};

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

  /**
   * A device that nobody has seen is expected at its home. Where that or its host is retired, each mediator keeps what
   * it has for the device until it turns up, so none has to agree on an heir, or depends on one.
   */
  hostOf(mailbox: string): string {
    const host = this.#parts.directory.find(mailbox)?.host ?? homeOf(mailbox);
    return this.#context.retirements.has(host) ? this.#context.domain : host;
  }

  destinationOf(mailbox: string): Destination {
    const location = this.#parts.directory.find(mailbox);
    const epoch = location === undefined ? '' : `${location.generation} ${location.attachment}`;
    const host = this.hostOf(mailbox);
    if (host !== this.#context.domain) return this.#linkTo(host, mailbox, epoch);
    if (mailbox.startsWith('space:')) {
      const retirement = this.#context.retirements.find(homeOf(mailbox));
      if (retirement !== undefined) return retiredSpace(retirement);
      return { sink: this.#parts.spaceSink, isLocal: true, epoch, wants: wantsAll };
    }
    const visitor = this.#parts.visitorOf(mailbox);
    if (visitor?.isWelcome !== true) return { sink: undefined, isLocal: true, epoch, wants: wantsAll };
    const wants = (lane: string): boolean =>
      lane === EVENT_LANE ? !this.#parts.isHoldingEvents(mailbox) : lane === REPLY_LANE || visitor.lanes.has(lane);
    return {
      sink: visitor,
      isLocal: true,
      epoch,
      process: visitor.greeting.process,
      whenHeard: (callback) => visitor.whenHeard(callback),
      wants,
      denialOf: (tuple) => visitor.denialOf(tuple.route) ?? this.#keepFromHere(tuple, mailbox),
      standingOf: (event, resume) => this.#parts.standingOf(mailbox, event, resume),
    };
  }

  /** Why a tuple for the lane has to wait. Callers put it in their error if they give up. */
  whereabouts(mailbox: string, lane: string): Remark {
    const cause = this.causeOfWait(mailbox, lane);
    const message =
      cause === 'busy' && this.#parts.visitorOf(mailbox)?.busyLanes.has(lane) === true
        ? `all the handlers of ${mailbox}/${lane} were busy; raise its concurrency, above all if they call one another`
        : WHEREABOUTS[cause](mailbox, lane, this.hostOf(mailbox));
    return { code: cause === 'unknown_domain' ? 'not_found' : 'unavailable', message };
  }

  causeOfWait(mailbox: string, lane: string): WaitCause {
    const { directory, neighbours } = this.#parts;
    const host = this.hostOf(mailbox);
    if (host !== this.#context.domain) {
      if (!neighbours.knows(host)) return 'unknown_domain';
      return neighbours.hopTo(host) === undefined ? 'link_down' : 'forwarding';
    }
    const visitor = this.#parts.visitorOf(mailbox);
    if (visitor === undefined && !mailbox.startsWith('space:'))
      return (directory.find(mailbox)?.generation ?? 0) === 0 ? 'never_seen' : 'offline';
    return lane === '' || lane.startsWith('$') || visitor?.lanes.has(lane) === true ? 'busy' : 'not_served';
  }

  hadTroubleSince(atMs: number): boolean {
    return this.#parts.neighbours.hadTroubleSince(atMs);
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

  /** Every event for another domain leaves through here, be it live, stored, retained or handed over. */
  #linkTo(host: string, mailbox: string, epoch: string): Destination {
    const { neighbours } = this.#parts;
    const denialOf = (tuple: Tuple, note: Uint8Array): Remark | undefined => {
      if (!tuple.route.isEvent || !neighbours.borders.hasFilters) return undefined;
      const trail = trailOf(tuple, note);
      if (!neighbours.borders.mayLeave(tuple, trail, host)) return this.#parts.keepBack(tuple, mailbox, host);
      neighbours.introduce(host, trail);
      return undefined;
    };
    return { sink: neighbours.hopTo(host), isLocal: false, epoch, wants: wantsAll, denialOf };
  }

  /** An event that its publisher brought here has crossed no link, at which it would have been judged. */
  #keepFromHere(tuple: Tuple, mailbox: string): Remark | undefined {
    const domain = this.#parts.neighbours.borders.barrierToHere(tuple, tuple.event.sentTo);
    return domain === undefined ? undefined : this.#parts.keepBack(tuple, mailbox, domain);
  }

  #sendNotices(): void {
    for (const notice of this.#notices.values()) this.passOn(notice, { mayForward: true });
    this.#notices.clear();
  }
}
