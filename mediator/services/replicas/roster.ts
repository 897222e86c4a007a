import { toBinary } from '@bufbuild/protobuf';
import { MultiMap } from '../../../shared/base/collections.js';
import { serviceIn } from '../../../shared/protocol/address.js';
import { sha256 } from '../../../shared/protocol/event-header.js';
import { type Subscription, SubscriptionSchema } from '../../../shared/protocol/gen/pdu_pb.js';
import type { Needs } from '../../store/journal.js';
import type { Directory, Location } from '../../routing/directory.js';
import type { Neighbours } from '../../routing/neighbours.js';

/** The pool of a service's calls. Its events have one for each kind of subscription. */
export const CALLS = '';
/** A domain is left for another only if that is this much nearer, so that jitter moves nobody. */
const CLEARLY_NEARER = 0.7;

/** One peer or subscription of one process that has joined a service. */
export interface Member {
  readonly service: string;
  readonly pool: string;
  readonly device: string;
  readonly process: string;
  /** That of its membership. */
  readonly id: string;
  /** The name of its peer, or empty for a subscription. */
  readonly peer: string;
  /** The id of its subscription, or empty for a peer. */
  readonly subscription: string;
  readonly concurrency: number;
  readonly maxAttempts: number;
}

/** The members of the nearest domain that has any online. */
export interface Nearest {
  readonly domain: string;
  readonly members: readonly Member[];
}

export interface RosterParts {
  readonly directory: Directory;
  readonly neighbours: Pick<Neighbours, 'hopTo'>;
  isOnline(location: Location): boolean;
}

/** Members whose subscriptions differ in nothing that decides a match can stand in for each other. */
export function poolOf(subscription: Subscription): string {
  const digest = sha256(toBinary(SubscriptionSchema, { ...subscription, id: '', leaseMs: 0, stateFile: '' }));
  return Buffer.from(digest).toString('base64url', 0, 12);
}

/** The members of every service in every domain. A membership travels as a subscription, so the directory has them all. */
export class Roster {
  /** Hears of each service whose members, or whose members' places, have changed. */
  onChange: (service: string) => void = () => {};
  readonly #context: Needs<'domain'>;
  readonly #parts: RosterParts;
  readonly #memberships = new MultiMap<string, Subscription>();
  readonly #byDevice = new Map<string, readonly Member[]>();
  readonly #byService = new Map<string, Set<Member>>();
  /** By service and pool. It outlasts the members, so that a service that is restarting stays where it was. */
  readonly #nearest = new Map<string, Map<string, Nearest>>();

  constructor(context: Needs<'domain'>, parts: RosterParts) {
    this.#context = context;
    this.#parts = parts;
    parts.directory.listen({
      subscribed: (device, subscription) => subscription.member && this.#memberships.add(device, subscription),
      unsubscribed: (device, subscription) => this.#memberships.delete(device, subscription),
      located: (device) => this.#reread(device),
      reachabilityChanged: () => this.review(),
    });
  }

  get services(): Iterable<string> {
    return this.#byService.keys();
  }

  /** Once the directory has been restored. */
  start(): void {
    for (const { device } of this.#parts.directory.all()) this.#reread(device);
  }

  /** Those that are offline too. */
  membersOf(service: string): Iterable<Member> {
    return this.#byService.get(service) ?? [];
  }

  has({ device, id }: Pick<Member, 'device' | 'id'>): boolean {
    return this.#byDevice.get(device)?.some((member) => member.id === id) === true;
  }

  /** Where it is connected, if it is and can be reached. */
  domainOf({ device }: Member): string | undefined {
    const location = this.#parts.directory.find(device);
    return location !== undefined && this.#parts.isOnline(location) ? location.host : undefined;
  }

  nearest(service: string, pool: string): Nearest {
    return this.#nearest.get(service)?.get(pool) ?? { domain: this.#context.domain, members: [] };
  }

  /** Links come and go, and their round trips change. A service without members is forgotten unless it `isWanted`. */
  review(isWanted: (service: string) => boolean = () => true): void {
    for (const service of this.#nearest.keys()) {
      if (this.#byService.has(service) || isWanted(service)) this.#choose(service);
      else this.#nearest.delete(service);
    }
  }

  #reread(device: string): void {
    const [before = [], memberships] = [this.#byDevice.get(device), this.#memberships.get(device)];
    if (before.length + memberships.size === 0) return;
    const now = [...memberships].flatMap((membership) => this.#memberOf(device, membership) ?? []);
    if (now.length === 0) this.#byDevice.delete(device);
    else this.#byDevice.set(device, now);
    for (const member of before) {
      const members = this.#byService.get(member.service);
      if (members?.delete(member) === true && members.size === 0) this.#byService.delete(member.service);
    }
    for (const member of now)
      this.#byService.set(member.service, (this.#byService.get(member.service) ?? new Set()).add(member));
    for (const service of new Set([...before, ...now].map((member) => member.service))) this.#choose(service);
  }

  #memberOf(device: string, { id, topic, member }: Subscription): Member | undefined {
    const { directory } = this.#parts;
    const [service, process] = [serviceIn(topic), directory.find(device)?.process];
    if (service === undefined || member === undefined || process === undefined) return undefined;
    const { peer, subscription, concurrency, maxAttempts } = member;
    const events = subscription === '' ? undefined : directory.subscription(device, subscription);
    // The policy may have suspended the subscription, or a link filter withheld it.
    if (subscription !== '' && events?.service !== service) return undefined;
    const pool = events === undefined ? CALLS : poolOf(events);
    return { service, pool, device, process, id, peer, subscription, concurrency, maxAttempts };
  }

  #choose(service: string): void {
    const before = this.#nearest.get(service) ?? new Map<string, Nearest>();
    const members = [...this.membersOf(service)];
    const now = new Map<string, Nearest>();
    for (const pool of new Set([CALLS, ...members.map((member) => member.pool)])) {
      const inPool = members.filter((member) => member.pool === pool);
      const domain = this.#nearestDomain(inPool, before.get(pool)?.domain);
      now.set(pool, { domain, members: inPool.filter((member) => this.domainOf(member) === domain) });
    }
    this.#nearest.set(service, now);
    this.onChange(service);
  }

  #nearestDomain(members: readonly Member[], former: string | undefined): string {
    const { domain: here } = this.#context;
    const distanceTo = (domain: string): number =>
      domain === here ? -1 : (this.#parts.neighbours.hopTo(domain)?.rttMs ?? Infinity);
    const domains = [...new Set(members.flatMap((member) => this.domainOf(member) ?? []))].sort();
    const [nearest] = domains.sort((a, b) => distanceTo(a) - distanceTo(b));
    if (former === undefined || distanceTo(former) === Infinity) return nearest ?? here;
    if (nearest === undefined) return former;
    return domains.includes(former) && distanceTo(nearest) >= CLEARLY_NEARER * distanceTo(former) ? former : nearest;
  }
}
