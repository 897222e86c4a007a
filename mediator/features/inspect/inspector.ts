import { PRIORITIES } from '../../../shared/base/pipe.js';
import type { Clock } from '../../../shared/base/clock.js';
import { compareText } from '../../../shared/base/text.js';
import type { Subscription } from '../../../shared/protocol/gen/pdu_pb.js';
import { isLasting, isNamed } from '../../../shared/protocol/topics.js';
import type { CallQuery, DeviceQuery, Listing, PageQuery } from '../../api-views.js';
import type { Needs } from '../../store/journal.js';
import type { Links } from '../../links/links.js';
import { comparePositions } from '../../queues/backlog.js';
import type { Lane } from '../../queues/lane.js';
import type { Mailbox } from '../../queues/mailbox.js';
import type { Directory, Location } from '../../routing/directory.js';
import type { Neighbours } from '../../routing/neighbours.js';
import { CallSearch, type SearchParts, walk } from './call-search.js';
import { readStreamKey, TupleViews } from './tuple-views.js';
import { addressOf, explainFate, explainWait } from './wording.js';
import type * as views from '../../api-views.js';

type Context = Needs<'domain' | 'clock' | 'journal'>;

const LANES_SHOWN = 8;
const PEERS_SHOWN = 32;
const PADDED_DIGITS = 12;

export interface InspectorParts extends SearchParts {
  readonly links: Pick<Links, 'domains' | 'joined'>;
  readonly neighbours: Neighbours;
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

  async status(): Promise<views.StatusView> {
    const { clock, domain } = this.#context;
    const { devices, directory, routes, tuples, links } = this.#parts;
    const tallies = new Map(
      [domain, ...links.domains.toSorted()].map((name) => [name, { devices: 0, online: 0, backlog: 0 }]),
    );
    await walk(clock, directory.all(), (location) => {
      const tally = tallies.get(location.host);
      if (tally === undefined) return;
      tally.devices++;
      if (devices.isOnline(location)) tally.online++;
    });
    await walk(clock, tuples.all(), ({ name, count }) => {
      const tally = tallies.get(routes.hostOf(name));
      if (tally !== undefined) tally.backlog += count;
    });
    return {
      domain,
      version: this.#parts.version(),
      uptimeMs: this.#since(this.#startedAtMs),
      joined: links.joined,
      counters: this.#parts.counters(),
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
      if (location === undefined || !matches(device)) return;
      if (query.domain !== undefined && query.domain !== location.host) return;
      if (query.state !== undefined && query.state !== this.#stateOf(location)) return;
      found.push({ location, backlog: tuples.find(device)?.count ?? 0 });
    });
    if (query.sort === 'backlog') found.sort((a, b) => b.backlog - a.backlog);
    return pageOf(found, query, ({ location, backlog }) => this.#deviceView(location, backlog));
  }

  async mailboxes(query: PageQuery): Promise<views.Listing<views.MailboxView>> {
    const matches = searchFor(query.search);
    const found: { mailbox: Mailbox; count: number }[] = [];
    await walk(this.#context.clock, this.#parts.tuples.all(), (mailbox) => {
      const { count, name } = mailbox;
      if (count > 0 && matches(name)) found.push({ mailbox, count });
    });
    found.sort((a, b) => b.count - a.count);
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

  handovers(query: PageQuery): views.Listing<views.HandoverView> {
    const matches = searchFor(query.search);
    const found = this.#parts.history.handovers.filter(({ device, from, to }) => matches(device, from, to));
    return pageOf(found.reverse(), query, ({ wallMs, ...rest }) => ({ ...rest, at: new Date(wallMs).toISOString() }));
  }

  losses(query: PageQuery): views.Listing<views.LossView> {
    const matches = searchFor(query.search);
    const found = this.#parts.history.losses.filter((burst) =>
      matches(readStreamKey(burst.streamKey).sender, addressOf(burst), burst.fate),
    );
    return pageOf(found.reverse(), query, (burst) => {
      const { number, fate, count, operation, remark, progress } = burst;
      const { sender, stream } = readStreamKey(burst.streamKey);
      return {
        number,
        at: new Date(burst.wallMs).toISOString(),
        fate,
        count,
        id: `${stream}.${burst.seqs.highest}`,
        from: sender,
        to: addressOf(burst),
        operation,
        cause: fate === 'expired' ? burst.cause : (remark?.code ?? 'resource_exhausted'),
        progress,
        ...explainFate(burst),
      };
    });
  }

  calls(query: CallQuery): Promise<views.CallsView> {
    return new CallSearch(this.#context, this.#parts, this.#tupleViews, query).run();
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

  #stateOf(location: Location): views.DeviceState {
    if (this.#parts.devices.isOnline(location)) return 'online';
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
      rttMs: connection === undefined ? null : toHundredths(connection.rttMs),
      peers:
        connection === undefined ? null : [...connection.lanes].filter((lane) => lane !== '').slice(0, PEERS_SHOWN),
      subscriptions: directory.subscriptionsOf(device).length,
      backlog,
    };
  }

  async #mailboxView({ name, lanes: allLanes, count }: Mailbox): Promise<views.MailboxView> {
    const { routes } = this.#parts;
    const inUse = [...allLanes.values()].filter((lane) => lane.count > 0).sort((a, b) => b.count - a.count);
    const bytes = inUse.reduce((sum, lane) => sum + lane.bytes, 0);
    const host = routes.hostOf(name);
    const lanes: views.LaneView[] = [];
    for (const lane of inUse.slice(0, LANES_SHOWN)) {
      const cause = routes.causeOfWait(name, lane.name);
      const { reason } = explainWait({ mailbox: name, lane: lane.name, host, cause });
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

function searchFor(search: string): (...texts: string[]) => boolean {
  const wanted = search.toLowerCase();
  return (...texts) => wanted === '' || texts.some((text) => text.toLowerCase().includes(wanted));
}

function pageOf<Item, View>(
  all: readonly Item[],
  { offset, limit }: PageQuery,
  viewOf: (item: Item) => View,
): Listing<View> {
  return { total: all.length, offset, items: all.slice(offset, offset + limit).map(viewOf) };
}
