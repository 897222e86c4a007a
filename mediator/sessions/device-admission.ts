import { Alarm, type Timer } from '../../shared/base/clock.js';
import { isThisMachine, tryParseMediatorAddress } from '../../shared/base/endpoint.js';
import { EsperantoError } from '../../shared/base/errors.js';
import type { Alternatives, Reception } from '../../shared/protocol/gen/pdu_pb.js';
import { type ControlInit, MOST_ALTERNATIVES } from '../../shared/protocol/hop.js';
import type { Needs } from '../store/journal.js';
import type { DeviceManager } from '../routing/device-manager.js';
import type { Directory } from '../routing/directory.js';
import type { Neighbours } from '../routing/neighbours.js';
import type { ConnectedDevice } from '../routing/routes.js';
import { type Approach, type Entrance, entrancesOf, openTo } from './entrances.js';
import { RedirectTargets } from './redirect-targets.js';

type Context = Needs<'domain' | 'clock' | 'limits' | 'counts'>;

/** Changes come in bursts, as when a federation starts, and devices hear only how one ends. */
const NEWS_DELAY_MS = 200;
const NEWS_STEP = { devices: 500, ms: 50 } as const;
/** How long a newcomer may look for another mediator before it is taken to have found none. */
const REDIRECT_WAIT_MS = 3_000;

export interface OwnAddresses {
  readonly devices: Entrance;
  /** Those whose pages are admitted. */
  readonly origins: readonly string[];
  readonly links: string;
}

/** What the devices that came in one way are told. */
interface Advice {
  readonly approach: Approach;
  alternatives: Pick<Alternatives, 'standbys' | 'neighbours' | 'partial'>;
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
  #standbys: readonly Entrance[] = [];
  readonly #advice = new Map<string, Advice>();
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

  get standbys(): readonly Entrance[] {
    return this.#standbys;
  }

  /** What other mediators are told. */
  get reception(): ControlInit {
    const isLocal = (address: string): boolean => isThisMachine(tryParseMediatorAddress(address)?.host ?? '');
    // On another machine, a loopback address would name something else.
    const ifItTravels = (address: string): string => (!isLocal(address) || isLocal(this.#own.links) ? address : '');
    const fromAfar = ({ address, url }: Entrance): Entrance => ({
      address: ifItTravels(address),
      url: ifItTravels(url),
    });
    const entrances = entrancesOf(fromAfar(this.#own.devices), this.#standbys.map(fromAfar), this.#own.origins);
    return { case: 'reception', value: { ...entrances, room: this.#room, draining: this.#draining !== undefined } };
  }

  get #room(): number {
    return Math.max(0, this.#context.limits.devices - this.#admitted.size);
  }

  /** A URL may be this mediator's own, where a proxy passes it to whichever process is active. */
  setStandbys(entrances: readonly Entrance[]): void {
    const ifSound = (text: string): string => (tryParseMediatorAddress(text) === undefined ? '' : text);
    const standbys = entrances
      .slice(0, MOST_ALTERNATIVES)
      .map(({ address, url }) => ({
        address: address === this.#own.devices.address ? '' : ifSound(address),
        url: ifSound(url),
      }))
      .filter(({ address, url }) => address + url !== '');
    const namesOf = (all: readonly Entrance[]): string[] => all.map(({ address, url }) => `${address} ${url}`);
    if (isSameSet(namesOf(standbys), namesOf(this.#standbys))) return;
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
    const { greeting } = connection;
    const addresses = this.targets.placesForOne(greeting, this.#draining?.to);
    connection.control({ case: 'redirect', value: { addresses, full: this.targets.fullPlaces(greeting) } });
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
    for (const advice of this.#advice.values()) {
      const [told, latest] = [advice.alternatives, this.#alternativesFor(advice.approach)];
      advice.alternatives = latest;
      if (!isSameSet(latest.neighbours, told.neighbours) || !isSameSet(latest.standbys, told.standbys))
        this.#untold = [...this.#admitted];
    }
  }

  #alternativesFor(approach: Approach): Advice['alternatives'] {
    const { standbys } = openTo(approach, entrancesOf(this.#own.devices, this.#standbys, this.#own.origins));
    return { standbys, neighbours: this.targets.addresses(approach), partial: this.targets.isPartial };
  }

  #adviceFor({ greeting }: ConnectedDevice): Advice {
    // A page has been admitted for its origin. What any other device claims must not add to the table.
    const origin = this.#own.origins.includes(greeting.origin) ? greeting.origin : '';
    const [approach, key] = [{ byUrl: greeting.byUrl, origin }, `${greeting.byUrl} ${origin}`];
    const advice = this.#advice.get(key) ?? { approach, alternatives: this.#alternativesFor(approach) };
    this.#advice.set(key, advice);
    return advice;
  }

  #spreadNews(): void {
    this.#refreshAlternatives();
    for (const connection of this.#untold.splice(-NEWS_STEP.devices)) if (connection.isOpen) this.#tell(connection);
    if (this.#untold.length > 0) this.#newsAlarm.ringBy(this.#context.clock.now() + NEWS_STEP.ms);
  }

  #tell(connection: ConnectedDevice): void {
    connection.control({ case: 'alternatives', value: this.#adviceFor(connection).alternatives });
  }
}

function isSameSet(some: readonly string[], others: readonly string[]): boolean {
  return some.length === others.length && some.every((one) => others.includes(one));
}
