import { packageVersion } from '../../../shared/node/package.js';
import type { Subscription } from '../../../shared/protocol/gen/pdu_pb.js';
import { isLasting, isNamed } from '../../../shared/protocol/topics.js';
import type { Context } from '../../context.js';
import type { Location } from '../../routing/directory.js';
import type { Dispatcher } from '../../routing/dispatcher.js';
import type { Links } from '../../links/links.js';
import type { LinkTable } from '../link-filters/settings.js';
import { comparePositions } from '../../queues/entry.js';
import type { Lane } from '../../queues/lane.js';
import type { Mailbox } from '../../queues/mailbox.js';
import { type CallQuery, CallSearch } from './call-search.js';
import { pageOf, type PageQuery, searchFor, walk } from './paging.js';
import { Roster } from './roster.js';
import { readStreamKey, TupleViews } from './tuple-views.js';
import type * as views from './views.js';
import { addressOf, explainFate, explainWait } from './wording.js';

const LANES_SHOWN = 8;
const PEERS_SHOWN = 32;

export interface DeviceQuery extends PageQuery {
  readonly domain: string | undefined;
  readonly state: views.DeviceState | undefined;
  readonly sort: 'name' | 'backlog';
}

export interface InspectorParts {
  readonly dispatcher: Dispatcher;
  readonly links: Links;
  readonly filters: LinkTable;
  counters(): Record<string, number>;
}

/** Answers an operator's questions about one mediator. It only reads, and does nothing until it is asked. */
export class Inspector {
  readonly #context: Context;
  readonly #parts: InspectorParts;
  readonly #dispatcher: Dispatcher;
  readonly #roster: Roster;
  readonly #tupleViews: TupleViews;
  readonly #startedAtMs: number;

  constructor(context: Context, parts: InspectorParts) {
    this.#context = context;
    this.#parts = parts;
    this.#dispatcher = parts.dispatcher;
    this.#roster = new Roster(context.clock, parts.dispatcher.directory);
    this.#tupleViews = new TupleViews(context);
    this.#startedAtMs = context.clock.now();
  }

  async status(): Promise<views.StatusView> {
    const { clock, domain } = this.#context;
    const { devices, directory, routes, tuples } = this.#dispatcher;
    const { links } = this.#parts;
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
      version: packageVersion(),
      uptimeMs: this.#since(this.#startedAtMs),
      joined: links.joined,
      counters: this.#parts.counters(),
      domains: Array.from(tallies, ([name, tally]) => ({
        domain: name,
        ...this.#linkTo(name),
        ...tally,
        ...this.#borderWith(name),
      })),
      links: this.#parts.filters,
    };
  }

  async devices(query: DeviceQuery): Promise<views.Listing<views.DeviceView>> {
    const { directory, tuples } = this.#dispatcher;
    const matches = searchFor(query.search);
    const found: { location: Location; backlog: number }[] = [];
    await walk(this.#context.clock, await this.#roster.inOrder(), ({ device }) => {
      const location = directory.find(device);
      if (location === undefined || !matches(device)) return;
      if (query.domain !== undefined && query.domain !== location.host) return;
      if (query.state !== undefined && query.state !== this.#stateOf(location)) return;
      found.push({ location, backlog: tuples.find(device)?.count ?? 0 });
    });
    if (query.sort === 'backlog') found.sort((a, b) => b.backlog - a.backlog);
    return pageOf(found, query, ({ location, backlog }) => this.#deviceView(location, backlog));
  }

  /** Those that hold anything, the fullest first. */
  async mailboxes(query: PageQuery): Promise<views.Listing<views.MailboxView>> {
    const matches = searchFor(query.search);
    const found: { mailbox: Mailbox; count: number }[] = [];
    await walk(this.#context.clock, this.#dispatcher.tuples.all(), (mailbox) => {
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
    const { directory } = this.#dispatcher;
    const matches = searchFor(search);
    const roster = await this.#roster.inOrder();
    function* all(): Generator<readonly [string, Subscription]> {
      for (const { device } of roster) for (const one of directory.subscriptionsOf(device)) yield [device, one];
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

  /** The newest first, like `losses`. */
  handovers(query: PageQuery): views.Listing<views.HandoverView> {
    const matches = searchFor(query.search);
    const found = this.#context.history.handovers.filter(({ device, from, to }) => matches(device, from, to));
    return pageOf(found.reverse(), query, ({ wallMs, ...rest }) => ({ ...rest, at: new Date(wallMs).toISOString() }));
  }

  losses(query: PageQuery): views.Listing<views.LossView> {
    const matches = searchFor(query.search);
    const found = this.#context.history.losses.filter((burst) =>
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
    return new CallSearch(this.#context, this.#dispatcher, this.#tupleViews, query).run();
  }

  #since(atMs: number): number {
    return Math.round(this.#context.clock.now() - atMs);
  }

  #linkTo(domain: string): Pick<views.DomainView, 'link' | 'via' | 'rttMs' | 'downForMs'> {
    const { neighbours } = this.#dispatcher;
    if (domain === this.#context.domain) return { link: 'self', via: [], rttMs: null, downForMs: null };
    const hop = neighbours.hopTo(domain);
    if (hop !== undefined)
      return { link: 'up', via: neighbours.via(domain), rttMs: toHundredths(hop.rttMs), downForMs: null };
    return { link: 'down', via: [], rttMs: null, downForMs: this.#since(neighbours.unreachableSince(domain)) };
  }

  #borderWith(domain: string): Pick<views.DomainView, 'outbound' | 'inbound' | 'keptBack'> {
    const { borders } = this.#dispatcher.neighbours;
    const [outbound, inbound] = [borders.outbound(domain)?.texts ?? [], borders.inbound(domain)?.texts ?? []];
    return { outbound, inbound, keptBack: borders.keptBack(domain) };
  }

  #stateOf(location: Location): views.DeviceState {
    if (this.#dispatcher.devices.isOnline(location)) return 'online';
    return location.online && location.host !== this.#context.domain ? 'unreachable' : 'offline';
  }

  #deviceView(location: Location, backlog: number): views.DeviceView {
    const { devices, directory } = this.#dispatcher;
    const { device, host, seenAtMs } = location;
    const [state, visitor] = [this.#stateOf(location), devices.visitorOf(device)];
    return {
      device,
      domain: host,
      state,
      offlineForMs: state === 'offline' ? this.#since(seenAtMs) : null,
      rttMs: visitor === undefined ? null : toHundredths(visitor.rttMs),
      peers: visitor === undefined ? null : [...visitor.lanes].filter((lane) => lane !== '').slice(0, PEERS_SHOWN),
      subscriptions: directory.subscriptionsOf(device).length,
      backlog,
    };
  }

  async #mailboxView({ name, lanes: allLanes, count }: Mailbox): Promise<views.MailboxView> {
    const { routes } = this.#dispatcher;
    const inUse = [...allLanes.values()].filter((lane) => lane.count > 0).sort((a, b) => b.count - a.count);
    const bytes = inUse.reduce((sum, lane) => sum + lane.bytes, 0);
    const host = routes.hostOf(name);
    const lanes: views.LaneView[] = [];
    for (const lane of inUse.slice(0, LANES_SHOWN)) {
      const cause = routes.causeOfWait(name, lane.name);
      const { reason } = explainWait({ mailbox: name, lane: lane.name, host, cause });
      const totals = { lane: lane.name, tuples: lane.count, bytes: lane.bytes };
      lanes.push({ ...totals, cause, reason, oldest: await this.#oldestIn(lane) });
    }
    return { mailbox: name, domain: host, tuples: count, bytes, lanes, laneCount: inUse.length };
  }

  async #oldestIn({ rows, entries }: Lane): Promise<views.TupleView | null> {
    const [row] = rows.count > 0 ? (await rows.page(undefined, 1)).rows : [];
    const [entry] = [...entries.values()].sort(comparePositions);
    const isRowFirst = row && !rows.isDoomed(row) && (entry === undefined || comparePositions(row, entry) <= 0);
    if (isRowFirst) return this.#tupleViews.ofRow(row);
    return entry === undefined ? null : this.#tupleViews.ofEntry(entry);
  }
}

function toHundredths(value: number): number {
  return Math.round(value * 100) / 100;
}
