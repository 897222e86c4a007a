import type { Timer } from '../../platform/clock.js';
import { Kind } from '../../tuple/gen/pdu_pb.js';
import { type Arrival, Hop, type Sink } from '../../tuple/hop.js';
import { mergeNotes, writersNote } from '../../tuple/note.js';
import { EVENT_LANE } from '../../tuple/route.js';
import type { Context } from '../context.js';
import { FanOut } from '../events/fan-out.js';
import { Subscribers } from '../events/subscribers.js';
import type { Links } from '../federation/links.js';
import type { Entry } from '../space/entry.js';
import { LocalPipe } from '../space/local-pipe.js';
import { SharedSpace } from '../space/shared-space.js';
import type { Liveness } from '../space/space-requests.js';
import { TupleManager } from '../space/tuple-manager.js';
import { DeviceManager } from './device-manager.js';
import { compareEpochs, Directory, type Location } from './directory.js';
import { Handover } from './handover.js';
import { Neighbours } from './neighbours.js';
import { Routes } from './routes.js';
import { Watchers } from './watchers.js';

const FORGETTING_INTERVAL_MS = 60_000;

/** Puts each tuple in its receivers' mailboxes, and keeps the mailboxes pointing at where the receivers are. */
export class Dispatcher {
  readonly directory: Directory;
  readonly neighbours: Neighbours;
  readonly routes: Routes;
  readonly tuples: TupleManager;
  readonly handover: Handover;
  readonly devices: DeviceManager;
  readonly watchers: Watchers;
  readonly space: SharedSpace;
  readonly subscribers = new Subscribers();
  readonly #context: Context;
  #forgettingTimer: Timer | undefined;

  constructor(context: Context, links: Links) {
    const [toSpace, fromSpace] = LocalPipe.pair(context.clock);
    this.#context = context;
    this.neighbours = new Neighbours(context, links);
    this.directory = new Directory(context, {
      located: (device, now, before) => this.#located(device, now, before),
      subscribed: (device, subscription) => this.subscribers.add(device, subscription),
      unsubscribed: (_device, subscription) => this.subscribers.delete(subscription),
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
    });
    this.tuples = new TupleManager(context, this.routes);
    this.handover = new Handover(context, neighbours, this.tuples);
    const reroute = (device: string): void => this.tuples.find(device)?.reroute();
    this.devices = new DeviceManager(context, { directory, neighbours, handover: this.handover, reroute });
    this.watchers = new Watchers(context.clock, directory, (location) => this.devices.isOnline(location));
    const rewindSpace = (): void => this.tuples.lane(this.space.address, '').rewind();
    this.space = new SharedSpace(context, fromSpace, this.#liveness, rewindSpace);
  }

  async restore(): Promise<void> {
    await this.directory.restore();
    await this.space.restore();
    await this.tuples.restore();
    for (const location of [...this.directory.all()]) this.devices.reconcile(location);
    this.#forgetIdleDevices();
    this.#context.journal.keepAnchored(() => this.tuples.storedCount + this.space.size > 0);
  }

  /** A tuple with one receiver. */
  write(arrival: Arrival): void {
    const { tuple, expiresAtMs } = arrival;
    this.tuples.deposit(tuple.route.mailbox, tuple, expiresAtMs, writersNote(arrival.note), arrival);
  }

  /** An event from a device here: one copy for each device that subscribes, in whatever domain. False if there is no room. */
  publish(arrival: Arrival, publisher: Pick<Sink<never>, 'control'>): boolean {
    const { tuple, expiresAtMs } = arrival;
    const { failure } = this.#context.journal;
    const audience = this.subscribers.match(tuple);
    if (
      failure !== undefined &&
      [...audience.keys()].some((device) => !this.tuples.lane(device, EVENT_LANE).isFlowing)
    ) {
      this.tuples.refuse(arrival, failure);
      return false;
    }
    if (tuple.route.kind === Kind.SOLICIT) {
      const value = {
        stream: tuple.route.stream,
        seq: tuple.seq,
        devices: [...audience.keys()],
        unreachableDomains: [...this.neighbours.unreachable],
      };
      publisher.control({ case: 'audience', value });
    }
    const shared = writersNote(arrival.note);
    const fanOut = new FanOut(arrival, audience.size);
    for (const [device, note] of audience)
      this.tuples.deposit(device, tuple, expiresAtMs, mergeNotes(note, shared), fanOut);
    return true;
  }

  /** The link to a domain came up or went down. */
  reachabilityChanged(domain: string): void {
    for (const mailbox of this.tuples.all()) if (this.routes.hostOf(mailbox.name) === domain) mailbox.reroute();
    const hosted = [...this.directory.all()].filter(({ host, online }) => host === domain && online);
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
    this.handover.close();
    this.watchers.close();
    this.space.close();
    this.tuples.close();
  }

  #located(device: string, now: Location | undefined, before: Location | undefined): void {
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

  readonly #liveness: Liveness = (device, process) => {
    const location = this.directory.find(device);
    if (location?.process !== process) return location?.replaced.includes(process) === true ? 'ended' : 'away';
    return location.ended ? 'ended' : this.devices.isOnline(location) ? 'online' : 'away';
  };

  #forgetIdleDevices(): void {
    const { clock, limits } = this.#context;
    const oldestMs = clock.now() - limits.leaseMs;
    for (const location of this.directory.all()) {
      if (!location.online && location.seenAtMs < oldestMs) this.directory.forget(location.device);
    }
    this.#forgettingTimer = clock.after(FORGETTING_INTERVAL_MS, () => this.#forgetIdleDevices());
  }
}
