import { Alarm, type Timer } from '../../shared/base/clock.js';
import { isThisMachine, tryParseEndpoint } from '../../shared/base/endpoint.js';
import { EsperantoError } from '../../shared/base/errors.js';
import type { Alternatives, Reception } from '../../shared/protocol/gen/pdu_pb.js';
import { type ControlInit, MOST_ALTERNATIVES } from '../../shared/protocol/hop.js';
import type { Needs } from '../store/journal.js';
import type { DeviceManager } from '../routing/device-manager.js';
import type { Directory } from '../routing/directory.js';
import type { Neighbours } from '../routing/neighbours.js';
import type { ConnectedDevice } from '../routing/routes.js';
import { RedirectTargets } from './redirect-targets.js';

type Context = Needs<'domain' | 'clock' | 'limits' | 'counts'>;

/** Changes come in bursts, as when a federation starts, and devices hear only how one ends. */
const NEWS_DELAY_MS = 200;
const NEWS_STEP = { devices: 500, ms: 50 } as const;
/** How long a newcomer may look for another mediator before it is taken to have found none. */
const REDIRECT_WAIT_MS = 3_000;

export interface OwnAddresses {
  /** Where devices dial this mediator, if it knows. */
  readonly devices: string | undefined;
  readonly links: string;
}

interface AdmissionParts {
  readonly devices: DeviceManager;
  readonly directory: Directory;
  readonly neighbours: Neighbours;
}

interface Draining {
  readonly to: string | undefined;
  mustStay(device: string): boolean;
}

/** Decides which devices come in and which are sent on, and tells devices and mediators where else a device can go. */
export class DeviceAdmission {
  readonly targets: RedirectTargets;
  readonly #context: Context;
  readonly #neighbours: Neighbours;
  readonly #devices: DeviceManager;
  readonly #own: OwnAddresses;
  readonly #admitted = new Set<ConnectedDevice>();
  /** Newcomers that are looking for another mediator. */
  readonly #redirected = new Map<ConnectedDevice, Timer>();
  /** Those that looked, and found none. */
  readonly #stuck = new Set<ConnectedDevice>();
  readonly #newsAlarm: Alarm;
  #standbys: string[] = [];
  #alternatives: Pick<Alternatives, 'standbys' | 'neighbours' | 'partial'> = {
    standbys: [],
    neighbours: [],
    partial: true,
  };
  #areAlternativesStale = true;
  /** Those that have yet to hear the latest alternatives. */
  #untold: ConnectedDevice[] = [];
  #announcedRoom: number;
  #draining: Draining | undefined;
  #isClosed = false;

  constructor(context: Context, { devices, directory, neighbours }: AdmissionParts, own: OwnAddresses) {
    this.targets = new RedirectTargets(context, neighbours);
    this.#context = context;
    this.#neighbours = neighbours;
    this.#devices = devices;
    this.#own = own;
    this.#announcedRoom = this.#room;
    this.#newsAlarm = new Alarm(context.clock, () => this.#spreadNews());
    directory.listen({ reachabilityChanged: () => this.#reviewAlternatives() });
  }

  get admitted(): ReadonlySet<ConnectedDevice> {
    return this.#admitted;
  }

  get redirectedCount(): number {
    return this.#redirected.size;
  }

  get standbys(): readonly string[] {
    return this.#standbys;
  }

  /** What other mediators are told. */
  get reception(): ControlInit {
    const isLocal = (address: string): boolean => isThisMachine(tryParseEndpoint(address)?.host ?? '');
    // On another machine, a loopback address would name something else.
    const travels = (address: string): boolean => !isLocal(address) || isLocal(this.#own.links);
    const { devices = '' } = this.#own;
    const address = travels(devices) ? devices : '';
    const draining = this.#draining !== undefined;
    return {
      case: 'reception',
      value: { address, standbys: this.#standbys.filter(travels), room: this.#room, draining },
    };
  }

  get #room(): number {
    return Math.max(0, this.#context.limits.devices - this.#admitted.size);
  }

  setStandbys(addresses: readonly string[]): void {
    const others = [...new Set(addresses)].filter((text) => text !== this.#own.devices && tryParseEndpoint(text));
    const standbys = others.slice(0, MOST_ALTERNATIVES);
    if (isSameSet(standbys, this.#standbys)) return;
    this.#standbys = standbys;
    this.#announce();
    this.#reviewAlternatives();
  }

  setDraining(draining: Draining | undefined): void {
    this.#draining = draining;
    this.#stuck.clear();
    this.#announce();
  }

  heard(domain: string, reception: Reception): void {
    this.targets.heard(domain, reception);
    this.#reviewAlternatives();
  }

  greet(connection: ConnectedDevice): void {
    const mayStay = this.#draining?.mustStay(connection.greeting.device) ?? true;
    if (mayStay && this.#hasRoomFor(connection)) return this.#admit(connection);
    // Even with no place to suggest, the device may know of one.
    this.redirect(connection);
    this.#redirected.set(
      connection,
      this.#context.clock.after(REDIRECT_WAIT_MS, () => this.stuck(connection)),
    );
  }

  /** Asks the device to go elsewhere. It keeps this connection until it has another. */
  redirect(connection: ConnectedDevice): void {
    this.#stuck.delete(connection);
    this.#context.counts.redirected++;
    const addresses = this.targets.placesForOne(this.#draining?.to);
    connection.control({ case: 'redirect', value: { addresses, full: this.targets.fullPlaces() } });
  }

  /** The device found no other mediator. A drain must not strand it, so only a lack of room keeps it out. */
  stuck(connection: ConnectedDevice): void {
    if (this.#draining !== undefined) this.#stuck.add(connection);
    if (!this.#stopWaiting(connection)) return;
    if (this.#hasRoomFor(connection)) return this.#admit(connection);
    const { domain, limits } = this.#context;
    const message = `The mediator of ${domain} has its ${limits.devices} devices, and this one reached no other with room. Add a mediator, or raise its limits.devices.`;
    connection.close(new EsperantoError('resource_exhausted', message));
  }

  isStuck(connection: ConnectedDevice): boolean {
    return this.#stuck.has(connection);
  }

  leave(connection: ConnectedDevice): void {
    this.#stopWaiting(connection);
    this.#stuck.delete(connection);
    if (this.#admitted.delete(connection)) this.#reviewRoom();
  }

  close(): void {
    this.#isClosed = true;
    this.#newsAlarm.cancel();
    for (const connection of [...this.#redirected.keys()]) this.#stopWaiting(connection);
  }

  /** A device that connects again takes the place of its old connection. */
  #hasRoomFor({ greeting }: ConnectedDevice): boolean {
    return this.#room > 0 || this.#devices.connectionOf(greeting.device) !== undefined;
  }

  #admit(connection: ConnectedDevice): void {
    this.#refreshAlternatives();
    this.#admitted.add(connection);
    this.#reviewRoom();
    // Also when there are none, which makes the device forget those of the mediator before.
    this.#tell(connection);
    this.#devices.greet(connection);
  }

  #stopWaiting(connection: ConnectedDevice): boolean {
    this.#redirected.get(connection)?.cancel();
    return this.#redirected.delete(connection);
  }

  /** Only a halving or doubling is news, so that devices coming and going cost the links next to nothing. */
  #reviewRoom(): void {
    const [room, announced] = [this.#room, this.#announcedRoom];
    if (room !== announced && (room <= announced / 2 || room >= 2 * announced)) this.#announce();
  }

  #announce(): void {
    this.#announcedRoom = this.#room;
    this.#neighbours.broadcast(this.reception);
  }

  #reviewAlternatives(): void {
    this.#areAlternativesStale = true;
    if (!this.#isClosed) this.#newsAlarm.ringBy(this.#context.clock.now() + NEWS_DELAY_MS);
  }

  #refreshAlternatives(): void {
    if (!this.#areAlternativesStale) return;
    this.#areAlternativesStale = false;
    const [told, neighbours] = [this.#alternatives, this.targets.addresses()];
    const isNews = !isSameSet(neighbours, told.neighbours) || !isSameSet(this.#standbys, told.standbys);
    this.#alternatives = { standbys: this.#standbys, neighbours, partial: this.targets.isPartial };
    if (isNews) this.#untold = [...this.#admitted];
  }

  #spreadNews(): void {
    this.#refreshAlternatives();
    for (const connection of this.#untold.splice(-NEWS_STEP.devices)) if (connection.isOpen) this.#tell(connection);
    if (this.#untold.length > 0) this.#newsAlarm.ringBy(this.#context.clock.now() + NEWS_STEP.ms);
  }

  #tell(connection: ConnectedDevice): void {
    connection.control({ case: 'alternatives', value: this.#alternatives });
  }
}

function isSameSet(some: readonly string[], others: readonly string[]): boolean {
  return some.length === others.length && some.every((one) => others.includes(one));
}
