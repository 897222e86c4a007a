import { PRIORITIES } from '../../../shared/base/pipe.js';
import type { Clock } from '../../../shared/base/clock.js';
import { nearMiss } from '../../../shared/base/spelling.js';
import { compareText } from '../../../shared/base/text.js';
import { isThrowawayId } from '../../../shared/protocol/address.js';
import type { Subscription } from '../../../shared/protocol/gen/pdu_pb.js';
import { decodeLabels } from '../../../shared/protocol/labels.js';
import { isLasting, isNamed } from '../../../shared/protocol/topics.js';
import type { CallQuery, DeviceQuery, PageQuery } from '../../api-views.js';
import type { Needs } from '../../store/journal.js';
import type { Links } from '../../links/links.js';
import { comparePositions } from '../../queues/backlog.js';
import type { Lane } from '../../queues/lane.js';
import type { Mailbox } from '../../queues/mailbox.js';
import type { Directory, Location } from '../../routing/directory.js';
import type { Neighbours } from '../../routing/neighbours.js';
import { CallTracer, type TraceParts } from './call-trace.js';
import { pageOf, searchFor, walk } from './listing.js';
import type { LostEvents } from './lost-events.js';
import { listLosses } from './loss-views.js';
import { listServices, type ServiceParts, usersCountOf, usersLanesOf } from './service-views.js';
import { TupleViews } from './tuple-views.js';
import { explainWait } from './wording.js';
import type * as views from '../../api-views.js';

type Context = Needs<'domain' | 'clock' | 'journal'>;

const LANES_SHOWN = 8;
const PEERS_SHOWN = 32;
const UNKNOWN_DOMAINS_SHOWN = 20;
const PADDED_DIGITS = 12;

export interface InspectorParts extends TraceParts, ServiceParts {
  readonly services: TraceParts['services'] & ServiceParts['services'];
  readonly routes: TraceParts['routes'] & ServiceParts['routes'];
  readonly links: Pick<Links, 'domains' | 'joined'>;
  readonly neighbours: Neighbours;
  readonly lostEvents: LostEvents;
  /** This mediator's own link filters. */
  readonly filters: views.StatusView['links'];
  filtersWith(domain: string): Pick<views.DomainView, 'outbound' | 'inbound' | 'keptBack'>;
  counters(): Record<string, number>;
  version(): string;
}

/** Answers an operator's questions about one mediator. It only reads, and does nothing until it is asked. */
export class Inspector implements views.Inspection {
  readonly #context: Context;
  readonly #parts: InspectorParts;
  readonly #sortedDevices: SortedDevices;
  readonly #tupleViews: TupleViews;
  readonly #startedAtMs: number;

  constructor(context: Context, parts: InspectorParts) {
    this.#context = context;
    this.#parts = parts;
    this.#sortedDevices = new SortedDevices(context.clock, parts.directory);
    this.#tupleViews = new TupleViews(context);
    this.#startedAtMs = context.clock.now();
  }

  async status(): Promise<Omit<views.StatusView, 'readiness'>> {
    const { clock, domain } = this.#context;
    const { devices, directory, routes, tuples, links } = this.#parts;
    const tallies = new Map(this.#domains.map((name) => [name, { devices: 0, online: 0, backlog: 0 }]));
    await walk(clock, directory.all(), (location) => {
      const tally = tallies.get(location.host);
      if (tally === undefined || this.#isSpent(location)) return;
      tally.devices++;
      if (devices.isOnline(location)) tally.online++;
    });
    const unknown = new Map<string, number>();
    let backlog = 0;
    await walk(clock, tuples.all(), (mailbox) => {
      const [{ name }, count] = [mailbox, usersCountOf(mailbox)];
      const host = routes.hostOf(name);
      const tally = tallies.get(host);
      backlog += count;
      if (tally !== undefined) tally.backlog += count;
      else if (count > 0 && !isThrowawayId(name)) unknown.set(host, count + (unknown.get(host) ?? 0));
    });
    return {
      domain,
      version: this.#parts.version(),
      uptimeMs: this.#since(this.#startedAtMs),
      joined: links.joined,
      counters: this.#parts.counters(),
      backlog,
      unknownDomains: [...unknown]
        .sort(([, a], [, b]) => b - a)
        .slice(0, UNKNOWN_DOMAINS_SHOWN)
        .map(([name, count]) => ({ domain: name, backlog: count, nearest: nearMiss(name, tallies.keys()) ?? null })),
      domains: Array.from(tallies, ([name, tally]) => ({
        domain: name,
        ...this.#linkTo(name),
        ...tally,
        ...this.#parts.filtersWith(name),
      })),
      links: this.#parts.filters,
    };
  }

  async devices(query: DeviceQuery): Promise<views.Listing<views.DeviceView>> {
    const { directory, tuples } = this.#parts;
    const matches = searchFor(query.search);
    const found: { location: Location; backlog: number }[] = [];
    await walk(this.#context.clock, await this.#sortedDevices.inOrder(), ({ device }) => {
      const location = directory.find(device);
      if (location === undefined || !matches(device, ...location.labels) || !this.#isDescribedBy(query, location))
        return;
      if (query.search === '' && this.#isSpent(location)) return;
      if (query.domain !== undefined && query.domain !== location.host) return;
      if (query.state !== undefined && query.state !== this.#stateOf(location)) return;
      found.push({ location, backlog: usersCountOf(tuples.find(device)) });
    });
    if (query.sort === 'backlog') found.sort((a, b) => b.backlog - a.backlog);
    return pageOf(found, query, ({ location, backlog }) => this.#deviceView(location, backlog));
  }

  async mailboxes(query: PageQuery): Promise<views.Listing<views.MailboxView>> {
    const matches = searchFor(query.search);
    const known = new Set(this.#domains);
    const found: { mailbox: Mailbox; count: number; isAstray: boolean }[] = [];
    await walk(this.#context.clock, this.#parts.tuples.all(), (mailbox) => {
      const [{ name }, count] = [mailbox, usersCountOf(mailbox)];
      if (count > 0 && matches(name))
        found.push({ mailbox, count, isAstray: !isThrowawayId(name) && !known.has(this.#parts.routes.hostOf(name)) });
    });
    found.sort((a, b) => Number(b.isAstray) - Number(a.isAstray) || b.count - a.count);
    const page = pageOf(found, query, ({ mailbox }) => mailbox);
    const items: views.MailboxView[] = [];
    // One read at a time, so that a commit never queues behind more than one.
    for (const mailbox of page.items) items.push(await this.#mailboxView(mailbox));
    return { ...page, items };
  }

  async subscriptions({ search, offset, limit }: PageQuery): Promise<views.Listing<views.SubscriptionView>> {
    const { directory } = this.#parts;
    const matches = searchFor(search);
    const sortedDevices = await this.#sortedDevices.inOrder();
    function* all(): Generator<readonly [string, Subscription]> {
      for (const { device } of sortedDevices) for (const one of directory.subscriptionsOf(device)) yield [device, one];
    }
    const items: views.SubscriptionView[] = [];
    let total = 0;
    await walk(this.#context.clock, all(), ([device, { id, topic, filter, threshold, keys, withheld }]) => {
      if (withheld || !matches(device, id, topic, filter) || total++ < offset || items.length === limit) return;
      items.push({
        device,
        id,
        topic,
        filter,
        ...(threshold > 0 && { threshold }),
        named: isNamed(id) && !isLasting(id),
        lasting: isLasting(id),
        keyed: (keys?.keys.length ?? 0) > 0,
      });
    });
    return { total, offset, items };
  }

  services(query: PageQuery): views.Listing<views.ServiceView> {
    const matches = searchFor(query.search);
    const found = listServices(this.#parts).filter(({ service, members }) =>
      matches(`service:${service}`, ...members.map(({ device }) => device)),
    );
    return pageOf(found, query, (view) => view);
  }

  handovers(query: PageQuery): views.Chronicle<views.HandoverView> {
    const { handovers } = this.#parts.history;
    const matches = searchFor(query.search);
    const found = [...handovers].filter(({ device, from, to }) => matches(device, from, to));
    found.reverse().sort((a, b) => b.wallMs - a.wallMs);
    const page = pageOf(found, query, ({ wallMs, ...rest }) => ({ ...rest, at: new Date(wallMs).toISOString() }));
    return { ...page, trimmed: handovers.isTrimmed };
  }

  losses(query: PageQuery): views.Chronicle<views.LossView> {
    const { log } = this.#parts.history.losses;
    return { ...listLosses(log, query, this.#domains), trimmed: log.isTrimmed };
  }

  lostEvents(query: PageQuery): views.Listing<views.LostEventsView> {
    return this.#parts.lostEvents.list(query);
  }

  calls(query: CallQuery): Promise<views.CallsView> {
    return new CallTracer(this.#context, this.#parts).trace(query);
  }

  get #domains(): string[] {
    return [this.#context.domain, ...this.#parts.links.domains.toSorted()];
  }

  #since(atMs: number): number {
    return Math.round(this.#context.clock.now() - atMs);
  }

  #linkTo(domain: string): Pick<views.DomainView, 'link' | 'via' | 'rttMs' | 'downForMs'> {
    const { neighbours } = this.#parts;
    if (domain === this.#context.domain) return { link: 'self', via: [], rttMs: null, downForMs: null };
    const hop = neighbours.hopTo(domain);
    if (hop !== undefined)
      return { link: 'up', via: neighbours.via(domain), rttMs: toHundredths(hop.rttMs), downForMs: null };
    return { link: 'down', via: [], rttMs: null, downForMs: this.#since(neighbours.unreachableSince(domain)) };
  }

  #isDescribedBy({ labels: wanted = [], outdated }: DeviceQuery, { labels, versions }: Location): boolean {
    const has = (text: string): boolean =>
      labels.some((label) => (text.includes('=') ? label === text : label.startsWith(`${text}=`)));
    const isAsked = (name: string): boolean => outdated === 'any' || `.${name}`.endsWith(`.${outdated}`);
    return (
      wanted.every(has) &&
      (outdated === undefined || this.#parts.directory.versions.outdatedAmong(versions).some(isAsked))
    );
  }

  /** Each run of a shell tool leaves one of these for a while, which would bury the fleet. */
  #isSpent(location: Location): boolean {
    return isThrowawayId(location.device) && this.#stateOf(location) === 'offline';
  }

  #stateOf(location: Location): views.DeviceState {
    if (this.#parts.devices.isOnline(location)) return 'online';
    if (this.#parts.routes.isRevoked(location.device)) return 'revoked';
    return location.online && location.host !== this.#context.domain ? 'unreachable' : 'offline';
  }

  #deviceView(location: Location, backlog: number): views.DeviceView {
    const { devices, directory } = this.#parts;
    const { device, host, seenAtMs } = location;
    const [state, connection] = [this.#stateOf(location), devices.connectionOf(device)];
    return {
      device,
      domain: host,
      state,
      offlineForMs: state === 'offline' ? this.#since(seenAtMs) : null,
      labels: decodeLabels(location.labels),
      outdated: directory.versions.outdatedAmong(location.versions),
      rttMs: connection === undefined ? null : toHundredths(connection.rttMs),
      peers:
        connection === undefined ? null : [...connection.lanes].filter((lane) => lane !== '').slice(0, PEERS_SHOWN),
      subscriptions: directory.subscriptionsOf(device).length,
      backlog,
    };
  }

  async #mailboxView(mailbox: Mailbox): Promise<views.MailboxView> {
    const [{ name }, count] = [mailbox, usersCountOf(mailbox)];
    const { routes } = this.#parts;
    const inUse = usersLanesOf(mailbox).sort((a, b) => b.count - a.count);
    const bytes = inUse.reduce((sum, lane) => sum + lane.bytes, 0);
    const host = routes.hostOf(name);
    const lanes: views.LaneView[] = [];
    for (const lane of inUse.slice(0, LANES_SHOWN)) {
      const cause = routes.causeOfWait(name, lane.name);
      const { reason } = explainWait({ mailbox: name, lane: lane.name, host, cause }, this.#domains);
      const totals = {
        lane: lane.name,
        priority: PRIORITIES[lane.level] ?? 'normal',
        tuples: lane.count,
        bytes: lane.bytes,
      };
      lanes.push({ ...totals, cause, reason, oldest: await this.#oldestIn(lane) });
    }
    return { mailbox: name, domain: host, tuples: count, bytes, lanes, laneCount: inUse.length };
  }

  async #oldestIn({ backlog, entries }: Lane): Promise<views.TupleView | null> {
    const [row] = backlog.count > 0 ? (await backlog.page(undefined, 1)).rows : [];
    const [entry] = [...entries.values()].sort(comparePositions);
    const isRowFirst = row && !backlog.isDoomed(row) && (entry === undefined || comparePositions(row, entry) <= 0);
    if (isRowFirst) return this.#tupleViews.ofRow(row);
    return entry === undefined ? null : this.#tupleViews.ofEntry(entry);
  }
}

function toHundredths(value: number): number {
  return Math.round(value * 100) / 100;
}

interface Place {
  readonly device: string;
  readonly key: string;
}

/** The directory's devices in the order that people expect: robot-2 before robot-10. */
class SortedDevices {
  readonly #clock: Clock;
  readonly #directory: Directory;
  #places: readonly Place[] = [];
  #listed = new Set<string>();

  constructor(clock: Clock, directory: Directory) {
    this.#clock = clock;
    this.#directory = directory;
  }

  /** The order is kept between calls, because sorting a list that is nearly sorted takes one pass. */
  async inOrder(): Promise<readonly Place[]> {
    const [before, listedBefore] = [this.#places, this.#listed];
    const newcomers: Place[] = [];
    await walk(this.#clock, this.#directory.all(), ({ device }) => {
      if (!listedBefore.has(device)) newcomers.push({ device, key: sortKeyOf(device) });
    });
    if (newcomers.length === 0 && before.length === this.#directory.size) return before;
    const places = [...before.filter(({ device }) => this.#directory.find(device) !== undefined), ...newcomers];
    this.#places = places.sort((a, b) => compareText(a.key, b.key) || compareText(a.device, b.device));
    this.#listed = new Set(places.map(({ device }) => device));
    return places;
  }
}

function sortKeyOf(device: string): string {
  return device.toLowerCase().replace(/\d+/g, (digits) => digits.padStart(PADDED_DIGITS, '0'));
}
