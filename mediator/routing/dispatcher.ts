import type { Timer } from '../../shared/base/clock.js';
import { isThrowawayId } from '../../shared/protocol/address.js';
import { type Arrival, Hop } from '../../shared/protocol/hop.js';
import { writersNote } from '../../shared/protocol/tuple.js';
import { DeviceAdmission, type OwnAddresses } from '../sessions/device-admission.js';
import type { Context } from '../context.js';
import { EventService } from '../services/events/event-service.js';
import type { Links } from '../links/links.js';
import { RetirementCleanup } from './retirement-cleanup.js';
import type { Entry } from '../queues/entry.js';
import { LocalPipe } from '../services/space/local-pipe.js';
import { SharedSpace } from '../services/space/shared-space.js';
import type { Liveness } from '../services/space/space-requests.js';
import { TupleManager } from '../queues/tuple-manager.js';
import { DeviceManager } from './device-manager.js';
import { compareEpochs, Directory, type Location } from './directory.js';
import { Handover } from './handover.js';
import { NamedSubscriptions } from './named-subscriptions.js';
import { Neighbours } from './neighbours.js';
import { Routes } from './routes.js';
import { Watchers } from './watchers.js';

const FORGETTING_INTERVAL_MS = 60_000;
const THROWAWAY_KEPT_MS = 10 * 60_000;

/** Puts each tuple in its receivers' mailboxes, and keeps the mailboxes pointing at where the receivers are. */
export class Dispatcher {
  readonly directory: Directory;
  readonly neighbours: Neighbours;
  readonly routes: Routes;
  readonly tuples: TupleManager;
  readonly handover: Handover;
  readonly devices: DeviceManager;
  readonly desk: DeviceAdmission;
  readonly watchers: Watchers;
  readonly space: SharedSpace;
  readonly events: EventService;
  /** Set by whoever runs the drain. Other mediators ask before they retire this one. */
  isDrained: () => boolean = () => false;
  readonly #aftermath: RetirementCleanup;
  readonly #named: NamedSubscriptions;
  readonly #context: Context;
  #forgettingTimer: Timer | undefined;
  #isRestored = false;

  constructor(context: Context, links: Links, addresses: OwnAddresses) {
    const [toSpace, fromSpace] = LocalPipe.pair(context.clock);
    this.#context = context;
    this.neighbours = new Neighbours(context, links);
    this.events = new EventService(context, this.neighbours, {
      tuples: () => this.tuples,
      hostOf: (device) => this.routes.hostOf(device),
      staysOf: (device) => this.directory.find(device)?.stays ?? [],
    });
    this.#named = new NamedSubscriptions(context, (device, id) => this.devices.amend(device, { unsubscribe: [id] }));
    this.directory = new Directory(context, {
      located: (device, now, before) => this.#located(device, now, before),
      subscribed: (device, subscription) => {
        this.#named.add(device, subscription);
        this.events.subscribed(device, subscription, { isNew: this.#isRestored });
      },
      unsubscribed: (device, subscription) => {
        this.#named.delete(device, subscription);
        this.events.unsubscribed(device, subscription);
      },
    });
    const { directory, neighbours } = this;
    this.routes = new Routes(context, {
      directory,
      neighbours,
      spaceSink: new Hop<Entry>(
        toSpace,
        context.clock,
        {
          arrived: (answer) => this.write(answer),
          receipt: (entry, outcome, remark) => entry.lane.receipt(entry, outcome, remark),
          control: () => {},
          closed: () => {},
        },
        { inOneOrder: true },
      ),
      visitorOf: (device) => this.devices.visitorOf(device),
      isHoldingEvents: (device) => this.handover.isHolding(device),
      standingOf: (device, event, resume) => {
        const standing = this.events.causality.judge(event, resume);
        return standing === 'ready' && this.handover.isIncomplete(device) ? 'ahead' : standing;
      },
      keepBack: (event, device, domain) => this.events.keepBack(event, device, domain),
      handOver: (device) => {
        const location = directory.find(device);
        if (location !== undefined) this.handover.handOver(location);
      },
    });
    this.tuples = new TupleManager(context, this.routes);
    this.handover = new Handover(context, neighbours, this.tuples);
    const reroute = (device: string): void => this.tuples.find(device)?.reroute();
    this.devices = new DeviceManager(context, {
      directory,
      neighbours,
      handover: this.handover,
      named: this.#named,
      reroute,
    });
    this.desk = new DeviceAdmission(context, neighbours, this.devices, addresses);
    this.watchers = new Watchers(context.clock, directory, (location) => this.devices.isOnline(location));
    const rewindSpace = (): void => this.tuples.lane(this.space.address, '').rewind();
    this.space = new SharedSpace(context, fromSpace, this.#liveness, rewindSpace);
    this.#aftermath = new RetirementCleanup(context, this, (location) => this.#reviewNamed(location));
  }

  async restore(): Promise<void> {
    await this.directory.restore();
    await this.space.restore();
    await this.tuples.restore();
    await this.events.retained.restore();
    this.#isRestored = true;
    this.#aftermath.start();
    for (const location of [...this.directory.all()]) {
      if (location.online && location.host === this.#context.domain) this.events.causality.awaitResending();
      this.#reviewNamed(location);
      this.devices.reconcile(location);
    }
    this.#forgetIdleDevices();
    this.#context.journal.keepAnchored(() => this.tuples.storedCount + this.space.size + this.events.retained.size > 0);
  }

  /** A tuple with one receiver. */
  write(arrival: Arrival): void {
    const { tuple, expiresAtMs } = arrival;
    this.tuples.deposit(tuple.route.mailbox, tuple, expiresAtMs, writersNote(arrival.note), arrival);
  }

  /** The link to a domain came up or went down. */
  reachabilityChanged(domain: string): void {
    this.desk.reviewAlternatives();
    this.events.causality.relinked(domain);
    for (const mailbox of this.tuples.all()) if (this.routes.hostOf(mailbox.name) === domain) mailbox.reroute();
    const listed = [...this.directory.all()].filter(({ host }) => host === domain);
    for (const { device, host } of listed) this.#narrowInterest(device, host);
    const hosted = listed.filter(({ online }) => online);
    this.watchers.sighted(hosted);
    for (const location of hosted) {
      if (this.directory.hasSubscriptions(location.device)) this.handover.handOver(location);
      this.devices.wakeStandbys(location.device);
      this.space.reconsider(location.device);
    }
  }

  close(): void {
    this.#forgettingTimer?.cancel();
    this.neighbours.close();
    this.desk.close();
    this.handover.close();
    this.watchers.close();
    this.events.close();
    this.#named.close();
    this.space.close();
    this.tuples.close();
  }

  #located(device: string, now: Location | undefined, before: Location | undefined): void {
    if (now !== undefined) this.#reviewNamed(now);
    this.#narrowInterest(device, now?.host);
    if (now !== undefined) this.#aftermath.located(now, before);
    if (now !== undefined && before !== undefined && now.host !== before.host) {
      const backlog = this.tuples.find(device)?.count ?? 0;
      this.#context.observer.moved(device, before.host, now.host, backlog);
    }
    const isNewAttachment =
      now === undefined || before === undefined || compareEpochs(now, before) !== 0 || now.host !== before.host;
    if (isNewAttachment) {
      this.tuples.find(device)?.reroute();
      if (now !== undefined && this.directory.hasSubscriptions(device)) this.handover.handOver(now);
    } else if (now.online === before.online) return;
    if (now !== undefined) this.watchers.sighted([now]);
    this.devices.wakeStandbys(device);
    this.space.reconsider(device);
  }

  #narrowInterest(device: string, host: string | undefined): void {
    const sieve = host === undefined ? undefined : this.neighbours.borders.outbound(host);
    this.events.quenchers.setSieve(device, sieve, () => this.directory.subscriptionsOf(device));
  }

  #reviewNamed({ device, online, seenAtMs }: Location): void {
    const host = this.routes.hostOf(device);
    const isHeld = (id: string): boolean =>
      host !== this.#context.domain || this.devices.visitorOf(device)?.subscriptions.has(id) === true;
    this.#named.review(device, online ? this.#context.clock.now() : seenAtMs, isHeld);
  }

  readonly #liveness: Liveness = (device, process) => {
    const location = this.directory.find(device);
    if (location?.process !== process) return location?.replaced.includes(process) === true ? 'ended' : 'away';
    return location.ended ? 'ended' : this.devices.isOnline(location) ? 'online' : 'away';
  };

  #forgetIdleDevices(): void {
    const { clock, limits } = this.#context;
    for (const { device, online, seenAtMs } of this.directory.all()) {
      if (online) continue;
      const keptMs = isThrowawayId(device) ? THROWAWAY_KEPT_MS : limits.leaseMs;
      if (seenAtMs < clock.now() - keptMs) this.directory.forget(device);
    }
    this.#forgettingTimer = clock.after(FORGETTING_INTERVAL_MS, () => this.#forgetIdleDevices());
  }
}
