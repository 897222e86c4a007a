import { create } from '@bufbuild/protobuf';
import { MalformedError } from '../../../shared/base/bytes.js';
import { MultiMap } from '../../../shared/base/collections.js';
import { hashSecrets } from '../../../shared/protocol/event-header.js';
import { Kind, Outcome, PositionSchema, type Subscription } from '../../../shared/protocol/gen/pdu_pb.js';
import { type Arrival, KEPT_BACK, type Remark, type Upstream } from '../../../shared/protocol/hop.js';
import { retentionScopeOf } from '../../../shared/protocol/topics.js';
import {
  DOUBTFUL,
  encodeTuple,
  laneKeyOf,
  mergeNotes,
  NO_BYTES,
  readNote,
  replyFields,
  Tuple,
  writersNote,
} from '../../../shared/protocol/tuple.js';
import type { ControlSink, Meter } from '../../contracts.js';
import type { Needs } from '../../store/journal.js';
import type { TupleManager } from '../../queues/tuple-manager.js';
import type { Directory } from '../../routing/directory.js';
import { misspelt } from '../../routing/misspellings.js';
import type { Neighbours } from '../../routing/neighbours.js';
import type { Routes } from '../../routing/routes.js';
import type { Evaluator } from '../matching/evaluator.js';
import type { Judgement } from '../matching/judgement.js';
import { copiesForServices, type ServiceMatches } from '../replicas/event-shares.js';
import { poolOf, type Roster } from '../replicas/roster.js';
import { Causality } from './causality.js';
import { Quenchers } from './quenchers.js';
import { RetainedCatchUp } from './retained-catch-up.js';
import { RetainedEvents } from './retained.js';
import { Subscribers } from './subscribers.js';

type Context = Needs<'domain' | 'clock' | 'limits' | 'counts' | 'observer' | 'journal'>;

type Publisher = ControlSink & { readonly meter: Meter | undefined };

interface EventServiceParts {
  readonly directory: Directory;
  readonly evaluator: Evaluator;
  readonly neighbours: Neighbours;
  readonly roster: Roster;
  readonly routes: Pick<Routes, 'hostOf' | 'mayNameOthers'>;
  readonly tuples: TupleManager;
}

const NOBODY: Upstream = { answer: () => {} };

/** Where events enter: each is matched against every domain's subscriptions, counted, and copied to its subscribers. */
export class EventService {
  readonly subscribers = new Subscribers();
  readonly causality: Causality;
  readonly retained: RetainedEvents;
  readonly quenchers: Quenchers;
  readonly #context: Context;
  readonly #parts: EventServiceParts;
  readonly #catchUp: RetainedCatchUp;
  /** By level, the first event on each connection that its publisher had not sent before. Nor had it any after that. */
  readonly #firstNew = new WeakMap<Publisher, { readonly stream: string; readonly seq: number }[]>();
  /** The count of each publisher's latest event of each level, until it has been told. */
  readonly #untold = new Map<Publisher, Map<number, number>>();
  readonly #byPool = new MultiMap<string, Subscription>();
  /** A subscription that was in the store has had its retained events, or its catch-up is there too. */
  #isRestored = false;

  constructor(context: Context, parts: EventServiceParts) {
    const { directory, neighbours } = parts;
    this.#context = context;
    this.#parts = parts;
    this.causality = new Causality(context, neighbours);
    this.retained = new RetainedEvents(context, neighbours);
    this.#catchUp = new RetainedCatchUp(context, { ...parts, causality: this.causality, retained: this.retained });
    this.quenchers = new Quenchers(context.clock, this.subscribers);
    directory.listen({
      located: (device, now) => this.#narrowInterest(device, now?.host),
      subscribed: (device, subscription) => this.#subscribed(device, subscription),
      unsubscribed: (device, subscription) => this.#unsubscribed(device, subscription),
      reachabilityChanged: (domain, { hosted }) => {
        this.causality.relinked(domain);
        for (const { device } of hosted) this.#narrowInterest(device, domain);
      },
    });
  }

  /** After the directory and the mailboxes. */
  async restore(): Promise<void> {
    await this.retained.restore();
    await this.#catchUp.restore((device, subscription) =>
      subscription.service === ''
        ? this.#parts.directory.subscriptionsOf(device).some(({ id }) => id === subscription.id)
        : this.#byPool.get(poolOf(subscription)).size > 0,
    );
    this.#isRestored = true;
    if ([...this.#parts.directory.all()].some(({ online, host }) => online && host === this.#context.domain))
      this.causality.awaitResending();
  }

  /**
   * Returns false if there was no room for the event, which may then be sent again. Nothing is done if the judgement is
   * left open.
   */
  publish(arrival: Arrival, publisher: Publisher, judgement: Judgement): boolean {
    const { counts, journal } = this.#context;
    const { tuple: written } = arrival;
    if (written.event.retainedId !== '') throw new MalformedError('a device passes an event off as a retained one');
    if (written.event.clears && retentionScopeOf(written.route) === '')
      throw new MalformedError('an event clears a key');
    const { neighbours, tuples } = this.#parts;
    const keys = hashSecrets(written.event.keys, 'producer');
    const given = writersNote(arrival.note);
    const writtenAtMs = readNote(given).ageUnknown ? -Infinity : arrival.expiresAtMs - written.leaseMs;
    const services: ServiceMatches = new Map();
    const audience = written.event.clears
      ? new Map<string, Uint8Array>()
      : this.subscribers.match(written, keys, written.event.resent ? writtenAtMs : Infinity, services, judgement);
    if (judgement.isOpen) return true;
    const absence = audience.size === 0 ? this.#absenceOfMembers(written) : undefined;
    if (absence !== undefined) {
      tuples.refuse(written, arrival, absence, Outcome.REFUSED);
      return true;
    }
    const sentTo = this.#earlierDomains(written, publisher, writtenAtMs);
    if (services.size > 0) {
      const { resent } = written.event;
      for (const copy of copiesForServices(this.#parts, services, { resent, sentTo })) audience.set(...copy);
    }
    const judging = neighbours.policy.hasFilters ? this.#rehearseLinkPolicy(written, sentTo, audience) : undefined;
    if (judging !== undefined) {
      judgement.await(judging);
      return true;
    }
    if (neighbours.policy.hasFilters) this.#applyLinkPolicy(written, sentTo, audience);
    const isRetainedCall = written.event.retain !== '' && retentionScopeOf(written.route) !== '';
    const isRetained = isRetainedCall || (written.event.retain !== '' && !written.isWithdrawn);
    const lackOfStore = tuples.storeShare.lackOfRoomFor(written.route.from);
    const needsStore =
      lackOfStore !== undefined &&
      [...audience.keys()].some((device) => !tuples.lane(device, written.route.laneKey).isFlowing);
    const lackOfRoom = needsStore ? lackOfStore : isRetained ? this.retained.lackOfRoom(written) : undefined;
    if (lackOfRoom !== undefined) {
      tuples.refuse(written, arrival, lackOfRoom);
      return false;
    }
    counts.published++;
    publisher.meter?.produced(arrival, audience);
    if (written.route.kind === Kind.SOLICIT) {
      const value = {
        stream: written.route.stream,
        seq: written.seq,
        devices: [...audience.keys()],
        unreachableDomains: [...neighbours.unreachable],
      };
      publisher.control({ case: 'audience', value });
    }
    const fanOut = new FanOut(arrival, audience.size + Number(isRetained));
    if (audience.size === 0 && !isRetained) return true;

    const mayHaveBeenLost = written.event.resent && neighbours.hadTroubleSince(writtenAtMs);
    const shared = mayHaveBeenLost ? mergeNotes(given, DOUBTFUL) : given;
    // What lasts must wait for an absent member for as long as that is remembered. After that it comes as a newcomer.
    const isLasting = isRetainedCall && (written.defaultLease || written.isWithdrawn);
    const leaseMs = Math.max(written.leaseMs, isLasting ? Math.floor(this.#context.limits.leaseMs) : 0);
    const expiresAtMs = arrival.expiresAtMs + (leaseMs - written.leaseMs);
    const counted = this.#count(written, leaseMs, sentTo, publisher);
    const tuple = isRetained ? this.retained.keep(counted, keys, expiresAtMs) : counted;
    if (isRetained) journal.afterCommit(() => fanOut.answer(Outcome.STORED));
    for (const [device, note] of audience) tuples.deposit(device, tuple, expiresAtMs, mergeNotes(note, shared), fanOut);
    return true;
  }

  /**
   * A link filter stops a copy that had been counted on. If it asks for answers, its publisher is waiting for this
   * device, and is told in the device's name, since a reply finds its way whatever fails or moves meanwhile.
   */
  keepBack(event: Tuple, device: string, domain: string): Remark {
    const { clock, domain: here } = this.#context;
    const { route, seq, leaseMs, timeoutMs } = event;
    const remark = { code: KEPT_BACK, message: `A link filter between ${here} and ${domain} keeps the event back.` };
    this.#parts.neighbours.policy.countKeptBack(domain);
    if (route.kind !== Kind.SOLICIT || event.isWithdrawn) return remark;
    const waitMs = timeoutMs || leaseMs;
    const failure = { ...remark, exception: '', mayHaveRun: false };
    const reply = new Tuple(encodeTuple(replyFields(route.replyFrom(device), seq, waitMs, NO_BYTES, failure)));
    this.#parts.tuples.deposit(route.from, reply, clock.now() + waitMs, NO_BYTES, NOBODY);
    return remark;
  }

  /** Calls back with the present count, once every event of the level counted so far has been sent to a domain. */
  whenSentTo(domain: string, level: number, callback: (count: number) => void): void {
    const { count } = this.causality;
    const behind = [...this.#parts.tuples.backloggedEventLanes].filter(
      (lane) => lane.level === level && this.#parts.routes.hostOf(lane.mailboxName) === domain,
    );
    let waiting = behind.length;
    if (waiting === 0) callback(count);
    for (const lane of behind)
      lane.whenDrained(() => --waiting === 0 && callback(count), { orBlocked: false, orMoved: true });
  }

  close(): void {
    this.causality.close();
    this.retained.close();
    this.#catchUp.close();
    this.quenchers.close();
  }

  #subscribed(device: string, subscription: Subscription): void {
    if (subscription.withheld || subscription.member !== undefined) return;
    this.subscribers.add(device, subscription, this.#context.clock.now());
    this.quenchers.subscriptionChanged(device, subscription, 1);
    const pool = subscription.service === '' ? undefined : poolOf(subscription);
    if (pool !== undefined) this.#byPool.add(pool, subscription);
    // A service has had its retained events when its first member came.
    if (this.#isRestored && (pool === undefined || this.#byPool.get(pool).size === 1))
      this.#catchUp.add(device, subscription);
  }

  /** Why a call that waits for a group's members is refused, if there are none. A retained one is for those to come. */
  #absenceOfMembers({ route: { kind, to }, event, isWithdrawn }: Tuple): Remark | undefined {
    if (kind !== Kind.SOLICIT || to === '' || isWithdrawn || event.clears) return undefined;
    const { neighbours, routes } = this.#parts;
    const nameOf = (group: string): string => group.slice('group:'.length);
    const meant = misspelt(nameOf(to), this.subscribers.groups.map(nameOf));
    if (event.retain !== '' && meant === undefined) return undefined;
    if (meant === undefined && !neighbours.isWhole) {
      const domains = neighbours.unreachable.join(', ') || 'the other domains';
      const message = `${to} has no known member, and ${domains} cannot be reached. Check the address, or try again later.`;
      return { code: 'unavailable', message };
    }
    const hint = meant !== undefined && routes.mayNameOthers ? ` (did you mean group:${meant}?)` : '';
    const remedy = event.retain === '' ? '' : ' To retain it all the same, leave out until.';
    return { code: 'not_found', message: `${to} has no member. Check the address${hint}.${remedy}` };
  }

  #unsubscribed(device: string, subscription: Subscription): void {
    this.subscribers.delete(subscription);
    const pool = subscription.service === '' ? undefined : poolOf(subscription);
    if (pool !== undefined) this.#byPool.delete(pool, subscription);
    if (pool === undefined || this.#byPool.get(pool).size === 0) this.#catchUp.delete(device, subscription);
    this.quenchers.subscriptionChanged(device, subscription, -1);
  }

  #narrowInterest(device: string, host: string | undefined): void {
    const { directory, neighbours } = this.#parts;
    const narrowing = host === undefined ? undefined : neighbours.policy.outbound(host);
    this.quenchers.setNarrowing(device, narrowing, () => directory.subscriptionsOf(device));
  }

  /** Where else the publisher may have sent the event. It was published there first, so a move does not free it. */
  #earlierDomains({ route, seq, event, isWithdrawn }: Tuple, publisher: Publisher, writtenAtMs: number): string[] {
    let firstNew = this.#firstNew.get(publisher);
    if (firstNew === undefined) this.#firstNew.set(publisher, (firstNew = []));
    if (!event.resent && !isWithdrawn) {
      firstNew[route.level] ??= { stream: route.stream, seq };
      return [];
    }
    const first = firstNew[route.level];
    if (first?.stream === route.stream && first.seq <= seq) return [];
    // A withdrawal repeats the event's attributes, and has a lease of its own that does not tell how old they are.
    const sinceMs = isWithdrawn ? -Infinity : writtenAtMs;
    const stays = this.#parts.directory.find(route.from)?.stays ?? [];
    return stays.flatMap(({ domain, endedAtMs }) => (endedAtMs >= sinceMs ? [domain] : []));
  }

  #rehearseLinkPolicy(event: Tuple, sentTo: string[], audience: Map<string, Uint8Array>): Promise<void> | undefined {
    const { neighbours, routes } = this.#parts;
    const { policy } = neighbours;
    // Every domain is told of a retained event that may reach it.
    const hosts = new Set(event.event.retain === '' ? [] : neighbours.reachable);
    for (const device of audience.keys()) hosts.add(routes.hostOf(device));
    return policy.rehearse(event, () => {
      for (const host of hosts) {
        if (host === this.#context.domain) policy.barrierToHere(event, sentTo);
        else policy.mayLeave(event, sentTo, host);
      }
    });
  }

  /** Leaves out whom the event may not reach. The copy for a host that has no path now is judged when it leaves. */
  #applyLinkPolicy(event: Tuple, sentTo: readonly string[], audience: Map<string, Uint8Array>): void {
    const { policy } = this.#parts.neighbours;
    for (const device of audience.keys()) {
      const host = this.#parts.routes.hostOf(device);
      const isHere = host === this.#context.domain;
      const barrier = isHere
        ? policy.barrierToHere(event, sentTo)
        : policy.mayLeave(event, sentTo, host)
          ? undefined
          : host;
      if (barrier === undefined) continue;
      audience.delete(device);
      policy.countKeptBack(barrier);
    }
  }

  /** Gives the event its place among those published here, and takes the publisher's secrets off it. */
  #count(written: Tuple, leaseMs: number, sentTo: string[], publisher: Publisher): Tuple {
    const { clock, domain } = this.#context;
    const { event, route } = written;
    for (const position of event.past) if (position.domain === domain) this.causality.catchUpWith(position.count);
    const count = ++this.causality.count;
    if (this.#untold.size === 0) clock.soon(() => this.#tellPublishers());
    this.#untold.set(publisher, (this.#untold.get(publisher) ?? new Map<number, number>()).set(route.level, count));
    return written.with({
      leaseMs,
      event: {
        ...event,
        keys: undefined,
        retainedVersion: 0,
        sentTo,
        origin: create(PositionSchema, { domain, count }),
      },
    });
  }

  /** This leaves before any receipt for those events can, so a publisher that lets go of one knows its count. */
  #tellPublishers(): void {
    const { domain } = this.#context;
    for (const [publisher, counts] of this.#untold)
      for (const [level, count] of counts) publisher.control({ case: 'published', value: { domain, count, level } });
    this.#untold.clear();
  }
}

/** Answers the publisher once every copy of its event is safe, or has been given up. */
class FanOut implements Upstream {
  unsafeCopies: number;
  readonly #publisher: Upstream;
  #outcome = Outcome.CONSUMED;

  constructor(publisher: Upstream, copies: number) {
    this.#publisher = publisher;
    this.unsafeCopies = copies;
    if (copies === 0) publisher.answer(this.#outcome);
  }

  answer(outcome: Outcome): void {
    if (outcome !== Outcome.CONSUMED && this.#outcome !== Outcome.EXPIRED) {
      this.#outcome = outcome === Outcome.EXPIRED ? outcome : Outcome.STORED;
    }
    if (--this.unsafeCopies === 0) this.#publisher.answer(this.#outcome);
  }
}

/**
 * Events are in order only because each path carries them without gaps. So once one has been turned down, all of its
 * priority behind it are too, until their sender goes back and starts again.
 */
export class EventPath {
  readonly #broken = new Set<string>();

  /** Returns whether the event may be taken; if not, it has been answered. */
  admits(arrival: Arrival, { canTake }: { canTake: boolean }): boolean {
    if (arrival.restart) this.#broken.delete(pathOf(arrival));
    if (canTake && (this.#broken.size === 0 || !this.#broken.has(pathOf(arrival)))) return true;
    this.breakAt(arrival);
    arrival.answer(Outcome.BUSY);
    return false;
  }

  breakAt(arrival: Arrival): void {
    this.#broken.add(pathOf(arrival));
  }
}

function pathOf({ mailbox, tuple }: Arrival): string {
  return laneKeyOf(mailbox, tuple.route.level);
}
