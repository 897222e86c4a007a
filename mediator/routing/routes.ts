import type { EsperantoError } from '../../shared/base/errors.js';
import type { Pipe } from '../../shared/base/pipe.js';
import { nearMiss } from '../../shared/base/spelling.js';
import { homeOf, isDispatcher, serviceIn } from '../../shared/protocol/address.js';
import type { Consumed, Greeting, Retirement, Subscription } from '../../shared/protocol/gen/pdu_pb.js';
import { KEPT_BACK, type Remark, type Sink } from '../../shared/protocol/hop.js';
import { ASSIGNMENT_LANE, EVENT_LANE, NO_BYTES, REPLY_LANE, type Route, Tuple } from '../../shared/protocol/tuple.js';
import type { WaitCause } from '../contracts.js';
import type { Needs } from '../store/journal.js';
import type { CausalReadiness } from '../queues/event-queue.js';
import type { Entry } from '../queues/lane.js';
import type { Destination, Router } from '../queues/mailbox.js';
import type { Directory, Location } from './directory.js';
import { Misspellings, misspelt } from './misspellings.js';
import { type Neighbours, trailOf } from './neighbours.js';
import { describeRetirement, type Retirements } from './retirements.js';

type Context = Needs<'domain' | 'clock'>;

type ConsumedNotice = Pick<Consumed, 'sender' | 'mailbox' | 'stream' | 'runs'>;

/** A connection that has greeted, as routing knows it. */
export interface ConnectedDevice extends Sink<Entry> {
  readonly pipe: Pipe;
  readonly greeting: Greeting;
  readonly lanes: ReadonlySet<string>;
  /** Those whose calls wait because all their handlers are busy. */
  readonly busyLanes: ReadonlySet<string>;
  readonly subscriptions: ReadonlyMap<string, Subscription>;
  readonly isOpen: boolean;
  readonly keepaliveMs: number;
  /** Until when it may have been offered a tuple to start, on this connection or an earlier one. */
  readonly offeredAtMs: number | undefined;
  /** Tuples flow, either way, only while this is true. */
  readonly isWelcome: boolean;
  /** It now holds its device's id. */
  welcome(): void;
  /** It no longer does. */
  detach(): void;
  /** Why the device may not be given tuples of this route, if it may not. */
  readonly denialOf: (tuple: Tuple) => Remark | undefined;
  /** Calls back once the process has answered, which a dead one never does. */
  whenHeard(callback: () => void): void;
  close(cause?: EsperantoError): void;
}

/** Mailboxes need routes before the parts above them exist, so those are reached through functions. */
export interface RoutesParts {
  readonly directory: Directory;
  readonly neighbours: Neighbours;
  readonly retirements: Pick<Retirements, 'has' | 'find'>;
  isRevoked(serial: string): boolean;
  /** Under a policy, a sender must not learn the names of others by guessing near them. */
  mayNameOthers(): boolean;
  /** The way to this domain's shared space. */
  spaceSink(): Sink<Entry>;
  services(): {
    destinationOf(dispatcher: string): Destination;
    hasMembers(service: string): boolean;
    nearMissOf(service: string): string | undefined;
  };
  connectionOf(device: string): ConnectedDevice | undefined;
  isPaced(route: Route, host: string): boolean;
  isHoldingEvents(device: string, level: number): boolean;
  readinessOf(device: string, event: Tuple, resume?: () => void): CausalReadiness;
  handOver(location: Location, level: number): void;
  /** Settles the device's copy of an event that may not cross to `domain`, and says why not. */
  keepBack(event: Tuple, device: string, domain: string): Remark;
}

const WHEREABOUTS: Record<WaitCause, (mailbox: string, lane: string, host: string) => string> = {
  offline: (mailbox) => `${mailbox} is offline`,
  revoked: (mailbox) => `the credentials of ${mailbox} have been revoked, and it has not connected with new ones`,
  never_seen: (mailbox) => `${mailbox} is not known to have connected; check the address`,
  not_served: (mailbox, lane) => `${mailbox} is connected but serves no peer called ${lane}; check the address`,
  busy: (mailbox) => `${mailbox} has not confirmed finishing with it`,
  forwarding: (_mailbox, _lane, host) => `the mediator of ${host} has not confirmed having it`,
  link_down: (_mailbox, _lane, host) => `the mediator of ${host} cannot be reached`,
  no_member: (mailbox) => `no member of service:${serviceIn(mailbox)} is connected and within reach`,
  unknown_domain: (_mailbox, _lane, host) => `no mediator of a domain called ${host} has joined; check the address`,
};

const wantsAll = (): boolean => true;

/** TDPAM's choice for each mailbox: deliver here, forward to the host, or wait for either to be possible. */
export class Routes implements Router {
  readonly #context: Context;
  readonly #parts: RoutesParts;
  readonly #misspellings: Misspellings;
  readonly #notices = new Map<string, ConsumedNotice>();

  constructor(context: Context, parts: RoutesParts) {
    this.#context = context;
    this.#parts = parts;
    this.#misspellings = new Misspellings(context.clock, parts.directory);
  }

  /**
   * A device that nobody has seen is expected at its home. Where that or its host is retired, each mediator keeps what
   * it has for the device until it turns up, so none has to agree on an heir, or depends on one.
   */
  hostOf(mailbox: string): string {
    const host = this.#parts.directory.find(mailbox)?.host ?? homeOf(mailbox);
    return this.#parts.retirements.has(host) ? this.#context.domain : host;
  }

  destinationOf(mailbox: string): Destination {
    const location = this.#parts.directory.find(mailbox);
    const epoch = location === undefined ? '' : `${location.generation} ${location.attachment}`;
    const host = this.hostOf(mailbox);
    if (host !== this.#context.domain) return this.#linkTo(host, mailbox, epoch);
    if (mailbox.startsWith('space:') || isDispatcher(mailbox)) {
      const retirement = this.#parts.retirements.find(homeOf(mailbox));
      if (retirement !== undefined) return retired(retirement, mailbox);
      if (isDispatcher(mailbox)) return this.#parts.services().destinationOf(mailbox);
      return { sink: this.#parts.spaceSink(), isLocal: true, epoch, wants: wantsAll };
    }
    const connection = this.#parts.connectionOf(mailbox);
    if (connection?.isWelcome !== true) return { sink: undefined, isLocal: true, epoch, wants: wantsAll };
    const wants = (lane: string, level: number): boolean =>
      lane === EVENT_LANE
        ? !this.#parts.isHoldingEvents(mailbox, level)
        : lane === REPLY_LANE || lane === ASSIGNMENT_LANE || connection.lanes.has(lane);
    return {
      sink: connection,
      isLocal: true,
      epoch,
      process: connection.greeting.process,
      whenHeard: (callback) => connection.whenHeard(callback),
      wants,
      denialOf: connection.denialOf,
      barrierTo: (event) => this.#keepFromHere(event, mailbox),
      readinessOf: (event, resume) => this.#parts.readinessOf(mailbox, event, resume),
    };
  }

  /** Why a tuple for the lane has to wait. Callers put it in their error if they give up. */
  whereabouts(mailbox: string, lane: string): Remark {
    const cause = this.causeOfWait(mailbox, lane);
    const service = serviceIn(mailbox);
    const meant =
      cause === 'no_member' && this.#parts.mayNameOthers()
        ? this.#parts.services().nearMissOf(service ?? '')
        : undefined;
    if (meant !== undefined)
      return {
        code: 'not_found',
        message: `service:${service} has no member; check the address (did you mean ${meant}?)`,
      };
    if (cause === 'busy' && service !== undefined)
      return { code: 'busy', message: `the members of service:${service} had not finished with it` };
    const message =
      cause === 'busy' && this.#parts.connectionOf(mailbox)?.busyLanes.has(lane) === true
        ? `all the handlers of ${mailbox}/${lane} were busy; raise its concurrency, above all if they call one another`
        : WHEREABOUTS[cause](mailbox, lane, this.hostOf(mailbox));
    if (cause === 'busy' || cause === 'forwarding') return { code: 'busy', message };
    const likely = this.#likelyMeant(cause, mailbox, lane);
    if (likely === undefined && cause !== 'unknown_domain') return { code: 'unavailable', message };
    const isNamed = likely !== undefined && (cause === 'unknown_domain' || this.#parts.mayNameOthers());
    return { code: 'not_found', message: isNamed ? `${message} (did you mean ${likely}?)` : message };
  }

  causeOfWait(mailbox: string, lane: string): WaitCause {
    const { directory, neighbours } = this.#parts;
    const host = this.hostOf(mailbox);
    if (host !== this.#context.domain) {
      if (!neighbours.knows(host)) return 'unknown_domain';
      return neighbours.hopTo(host) === undefined ? 'link_down' : 'forwarding';
    }
    const service = serviceIn(mailbox);
    if (service !== undefined) return this.#parts.services().hasMembers(service) ? 'busy' : 'no_member';
    const connection = this.#parts.connectionOf(mailbox);
    if (connection === undefined && this.isRevoked(mailbox)) return 'revoked';
    if (connection === undefined && !mailbox.startsWith('space:'))
      return (directory.find(mailbox)?.generation ?? 0) === 0 ? 'never_seen' : 'offline';
    return lane === '' || lane.startsWith('$') || connection?.lanes.has(lane) === true ? 'busy' : 'not_served';
  }

  get isFederated(): boolean {
    return !this.#parts.neighbours.isAlone;
  }

  get mayNameOthers(): boolean {
    return this.#parts.mayNameOthers();
  }

  /** Whether the certificate with which the device last connected has been revoked. */
  isRevoked(device: string): boolean {
    return this.#parts.isRevoked(this.#parts.directory.find(device)?.serial ?? '');
  }

  isPacedFromAfar(route: Route): boolean {
    return this.#parts.isPaced(route, this.hostOf(route.mailbox));
  }

  hadTroubleSince(atMs: number): boolean {
    return this.#parts.neighbours.hadTroubleSince(atMs);
  }

  handOver(mailbox: string, level: number): void {
    const location = this.#parts.directory.find(mailbox);
    if (location !== undefined) this.#parts.handOver(location, level);
  }

  tellSender(mailbox: string, { route, seq }: Entry): void {
    const key = `${mailbox} ${route.streamKey}`;
    const notice = this.#notices.get(key);
    if (notice?.runs.at(-1) === seq - 1) return void (notice.runs[notice.runs.length - 1] = seq);
    if (notice !== undefined) return void notice.runs.push(seq, seq);
    if (this.#notices.size === 0) this.#context.clock.soon(() => this.#sendNotices());
    this.#notices.set(key, { sender: route.from, mailbox, stream: route.stream, runs: [seq, seq] });
  }

  /** One that cannot be passed on is dropped: its sender asks after the tuples when it is back. */
  passOn(notice: ConsumedNotice, { mayForward }: { mayForward: boolean }): void {
    const { sink, isLocal } = this.destinationOf(notice.sender);
    if (isLocal || mayForward) sink?.control({ case: 'consumed', value: notice });
  }

  #likelyMeant(cause: WaitCause, mailbox: string, lane: string): string | undefined {
    if (cause === 'never_seen') return this.#misspellings.deviceMeantBy(mailbox);
    if (cause === 'not_served') return misspelt(lane, this.#parts.connectionOf(mailbox)?.lanes ?? []);
    if (cause !== 'unknown_domain') return undefined;
    const { reachable, unreachable } = this.#parts.neighbours;
    return nearMiss(this.hostOf(mailbox), [this.#context.domain, ...reachable, ...unreachable]);
  }

  /** Every event for another domain leaves through here, be it live, stored, retained or handed over. */
  #linkTo(host: string, mailbox: string, epoch: string): Destination {
    const { neighbours } = this.#parts;
    const denialOf = (tuple: Tuple, note: Uint8Array): Remark | undefined => {
      if (!neighbours.policy.hasFilters) return undefined;
      if (!tuple.route.isEvent) return this.#denialOfAssignment(tuple, host);
      const trail = trailOf(tuple, note);
      if (!neighbours.policy.mayLeave(tuple, trail, host)) return this.#parts.keepBack(tuple, mailbox, host);
      neighbours.policy.introduce(host, trail);
      return undefined;
    };
    const { policy } = neighbours;
    const judging = (event: Tuple, note: Uint8Array): Promise<void> | undefined =>
      policy.hasFilters ? policy.rehearse(event, () => policy.mayLeave(event, trailOf(event, note), host)) : undefined;
    const sink = neighbours.hopTo(host);
    const acquaintance = sink && neighbours.acquaintanceOf(host);
    const process = acquaintance && `${acquaintance.incarnation} ${epoch}`;
    const whenHeard = (callback: () => void): void => acquaintance?.whenDelivered(callback);
    return { sink, isLocal: false, epoch, process, whenHeard, wants: wantsAll, denialOf, judging };
  }

  /** An event that is assigned to a member does not follow it over a link that the event itself may not cross. */
  #denialOfAssignment({ route, body }: Tuple, host: string): Remark | undefined {
    const call = route.lane === ASSIGNMENT_LANE && body.length > 0 ? new Tuple(body) : undefined;
    if (call?.route.isEvent !== true) return undefined;
    if (this.#parts.neighbours.policy.mayLeave(call, [...trailOf(call, NO_BYTES), homeOf(route.from)], host))
      return undefined;
    return { code: KEPT_BACK, message: `A link filter on the way to ${host} keeps the event back.` };
  }

  /** An event that its publisher brought here has crossed no link, at which it would have been judged. */
  #keepFromHere(tuple: Tuple, mailbox: string): Remark | undefined {
    const { sentTo } = tuple.event;
    const domain = sentTo.length === 0 ? undefined : this.#parts.neighbours.policy.barrierToHere(tuple, sentTo);
    return domain === undefined ? undefined : this.#parts.keepBack(tuple, mailbox, domain);
  }

  #sendNotices(): void {
    for (const notice of this.#notices.values()) this.passOn(notice, { mayForward: true });
    this.#notices.clear();
  }
}

/** A lane needs a sink to go through its tuples, though none of them gets as far as this one. */
const NOWHERE: Sink<Entry> = {
  rttMs: 0,
  unsentBytes: () => 0,
  send: () => 0,
  forget: () => {},
  control: () => {},
  toPeerTime: (localMs) => localMs,
};

/** Refuses what is sent to a retired domain's shared space or dispatcher, and what was already waiting for it. */
function retired(retirement: Retirement, mailbox: string): Destination {
  const loss = isDispatcher(mailbox)
    ? 'with it the record of whether a member ran this. Send it again if that is safe'
    : 'its shared space is gone. Use that of another domain';
  const message = `${describeRetirement(retirement)}, and ${loss}.`;
  return {
    sink: NOWHERE,
    isLocal: true,
    epoch: '',
    wants: () => true,
    denialOf: () => ({ code: 'not_found', message }),
  };
}
