import { Alarm, type Timer } from '../../shared/base/clock.js';
import { isThisMachine, tryParseEndpoint } from '../../shared/base/endpoint.js';
import { EsperantoError } from '../../shared/base/errors.js';
import { type ControlInit, MOST_ALTERNATIVES } from '../../shared/protocol/hop.js';
import type { Alternatives, Reception } from '../../shared/protocol/gen/pdu_pb.js';
import type { Context } from '../context.js';
import type { DeviceManager } from '../routing/device-manager.js';
import type { Neighbours } from '../routing/neighbours.js';
import type { ConnectedDevice } from '../routing/connected-device.js';
import { RedirectTargets } from './redirect-targets.js';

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

interface Draining {
  readonly to: string | undefined;
  mustStay(device: string): boolean;
}

/** Decides which devices come in and which are sent on, and tells devices and mediators where else a device can go. */
export class DeviceAdmission {
  readonly neighbourhood: RedirectTargets;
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

  constructor(context: Context, neighbours: Neighbours, devices: DeviceManager, own: OwnAddresses) {
    this.neighbourhood = new RedirectTargets(context, neighbours);
    this.#context = context;
    this.#neighbours = neighbours;
    this.#devices = devices;
    this.#own = own;
    this.#announcedRoom = this.#room;
    this.#newsAlarm = new Alarm(context.clock, () => this.#spreadNews());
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
    this.reviewAlternatives();
  }

  setDraining(draining: Draining | undefined): void {
    this.#draining = draining;
    this.#stuck.clear();
    this.#announce();
  }

  heard(domain: string, reception: Reception): void {
    this.neighbourhood.heard(domain, reception);
    this.reviewAlternatives();
  }

  reviewAlternatives(): void {
    this.#areAlternativesStale = true;
    if (!this.#isClosed) this.#newsAlarm.ringBy(this.#context.clock.now() + NEWS_DELAY_MS);
  }

  greet(visitor: ConnectedDevice): void {
    const mayStay = this.#draining?.mustStay(visitor.greeting.device) ?? true;
    if (mayStay && this.#hasRoomFor(visitor)) return this.#admit(visitor);
    // Even with no place to suggest, the device may know of one.
    this.redirect(visitor);
    this.#redirected.set(
      visitor,
      this.#context.clock.after(REDIRECT_WAIT_MS, () => this.stuck(visitor)),
    );
  }

  /** Asks the device to go elsewhere. It keeps this connection until it has another. */
  redirect(visitor: ConnectedDevice): void {
    this.#stuck.delete(visitor);
    this.#context.counts.redirected++;
    const addresses = this.neighbourhood.placesForOne(this.#draining?.to);
    visitor.control({ case: 'redirect', value: { addresses, full: this.neighbourhood.fullPlaces() } });
  }

  /** The device found no other mediator. A drain must not strand it, so only a lack of room keeps it out. */
  stuck(visitor: ConnectedDevice): void {
    if (this.#draining !== undefined) this.#stuck.add(visitor);
    if (!this.#stopWaiting(visitor)) return;
    if (this.#hasRoomFor(visitor)) return this.#admit(visitor);
    const { domain, limits } = this.#context;
    const message = `The mediator of ${domain} has its ${limits.devices} devices, and this one reached no other with room. Add a mediator, or raise its limits.devices.`;
    visitor.close(new EsperantoError('resource_exhausted', message));
  }

  isStuck(visitor: ConnectedDevice): boolean {
    return this.#stuck.has(visitor);
  }

  leave(visitor: ConnectedDevice): void {
    this.#stopWaiting(visitor);
    this.#stuck.delete(visitor);
    if (this.#admitted.delete(visitor)) this.#reviewRoom();
  }

  close(): void {
    this.#isClosed = true;
    this.#newsAlarm.cancel();
    for (const visitor of [...this.#redirected.keys()]) this.#stopWaiting(visitor);
  }

  /** A device that connects again takes the place of its old connection. */
  #hasRoomFor({ greeting }: ConnectedDevice): boolean {
    return this.#room > 0 || this.#devices.visitorOf(greeting.device) !== undefined;
  }

  #admit(visitor: ConnectedDevice): void {
    this.#refreshAlternatives();
    this.#admitted.add(visitor);
    this.#reviewRoom();
    // Also when there are none, which makes the device forget those of the mediator before.
    this.#tell(visitor);
    this.#devices.greet(visitor);
  }

  #stopWaiting(visitor: ConnectedDevice): boolean {
    this.#redirected.get(visitor)?.cancel();
    return this.#redirected.delete(visitor);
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

  #refreshAlternatives(): void {
    if (!this.#areAlternativesStale) return;
    this.#areAlternativesStale = false;
    const [told, neighbours] = [this.#alternatives, this.neighbourhood.addresses()];
    const isNews = !isSameSet(neighbours, told.neighbours) || !isSameSet(this.#standbys, told.standbys);
    this.#alternatives = { standbys: this.#standbys, neighbours, partial: this.neighbourhood.isPartial };
    if (isNews) this.#untold = [...this.#admitted];
  }

  #spreadNews(): void {
    this.#refreshAlternatives();
    for (const visitor of this.#untold.splice(-NEWS_STEP.devices)) if (visitor.isOpen) this.#tell(visitor);
    if (this.#untold.length > 0) this.#newsAlarm.ringBy(this.#context.clock.now() + NEWS_STEP.ms);
  }

  #tell(visitor: ConnectedDevice): void {
    visitor.control({ case: 'alternatives', value: this.#alternatives });
  }
}

function isSameSet(some: readonly string[], others: readonly string[]): boolean {
  return some.length === others.length && some.every((one) => others.includes(one));
}
