import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import type { Timer } from '../../shared/base/clock.js';
import { compareText } from '../../shared/base/text.js';
import { isName, isThrowawayId } from '../../shared/protocol/address.js';
import {
  type Announce,
  AnnounceSchema,
  type Presence,
  PresenceSchema,
  StaySchema,
  type Subscription,
  SubscriptionSchema,
} from '../../shared/protocol/gen/pdu_pb.js';
import { DeviceRecordSchema } from '../../shared/protocol/gen/records_pb.js';
import { newerOf } from '../../shared/protocol/identity/serials.js';
import { areLabels } from '../../shared/protocol/labels.js';
import type { Needs } from '../store/journal.js';
import { InterfaceVersions } from './interface-versions.js';

type Context = Needs<'clock' | 'limits' | 'journal'>;

const DEVICES_TABLE = 'devices';
const SUBSCRIPTIONS_TABLE = 'subscriptions';
const MOST_STAYS = 8;
const FORGETTING_INTERVAL_MS = 60_000;
const THROWAWAY_KEPT_MS = 10 * 60_000;

/** Orders a device's attachments: by the process's generation, then by its count of connections. */
export interface Epoch {
  readonly generation: number;
  readonly attachment: number;
}

/** A domain in which a device was connected before. */
export interface Stay {
  readonly domain: string;
  readonly endedAtMs: number;
}

/** `message Presence` of idl/pdu.proto, with its ages as moments on our clock. */
export interface Location extends Epoch {
  readonly device: string;
  readonly process: string;
  readonly revision: number;
  readonly rehostings: number;
  readonly host: string;
  readonly online: boolean;
  readonly ended: boolean;
  readonly replaced: readonly string[];
  readonly seenAtMs: number;
  /** When the process was given the id, if that is known. */
  readonly heldSinceMs: number | undefined;
  /** Until when a process that has ended may have been offered tuples. */
  readonly offeredAtMs: number | undefined;
  readonly stays: readonly Stay[];
  /** Of the certificate with which it last connected. Empty outside a realm. */
  readonly roles: string[];
  readonly serial: string;
  readonly newestSerial: string;
  readonly labels: string[];
  readonly versions: string[];
  /** Its last change of host, if it has had one. */
  readonly came: { readonly from: string; readonly atMs: number } | undefined;
}

export interface SubscriptionChange {
  readonly whole: boolean;
  readonly subscribe: readonly Subscription[];
  readonly unsubscribe: readonly string[];
}

export const UNCHANGED: SubscriptionChange = { whole: false, subscribe: [], unsubscribe: [] };

export type MergeVerdict = 'news' | 'stale' | 'gap';

/** For one change of a location, all listeners hear `located`, then all `reattached`, then all `presenceChanged`. */
export interface DirectoryListener {
  /** Any change. `now` is undefined when the device is forgotten. */
  located?(device: string, now: Location | undefined, before: Location | undefined): void;
  /** It has another connection or host, or is new or forgotten. */
  reattached?(device: string, now: Location | undefined): void;
  /** It has reattached, or has gone online or offline. */
  presenceChanged?(device: string, now: Location | undefined): void;
  /** Devices that have not changed serve an outdated version now, or no longer do. */
  outdatedChanged?(): void;
  subscribed?(device: string, subscription: Subscription): void;
  unsubscribed?(device: string, subscription: Subscription): void;
  /** The link to a domain came up or went down. `online` are those of its `hosted` devices that it had connected. */
  reachabilityChanged?(domain: string, devices: { hosted: readonly Location[]; online: readonly Location[] }): void;
}

interface Listing {
  location: Location;
  readonly subscriptions: Map<string, Subscription>;
}

export function compareEpochs(a: Epoch, b: Epoch): number {
  return a.generation - b.generation || a.attachment - b.attachment;
}

/** The device's stays once it has left where it was. A host that a drain gave it is not one that it was connected to. */
export function staysAfter({ host, online, seenAtMs, rehostings, stays }: Location, nowMs: number): readonly Stay[] {
  if (host === '' || rehostings > 0) return stays;
  const others = stays.filter(({ domain }) => domain !== host);
  return [{ domain: host, endedAtMs: online ? nowMs : seenAtMs }, ...others].slice(0, MOST_STAYS);
}

/** The device's last change of host, once `host` is the one. */
export function cameTo(host: string, known: Location | undefined, nowMs: number): Location['came'] {
  return known === undefined || known.host === '' || known.host === host
    ? known?.came
    : { from: known.host, atMs: nowMs };
}

/**
 * Where every device is and what it subscribes to. Each mediator has a copy: hosts announce their devices, and the
 * highest epoch wins. So routing asks nobody, and needs neither the device's home nor its former host to be up.
 */
export class Directory {
  readonly versions = new InterfaceVersions();
  readonly #context: Context;
  readonly #listeners: DirectoryListener[] = [];
  readonly #listings = new Map<string, Listing>();
  #forgettingTimer: Timer | undefined;

  constructor(context: Context) {
    this.#context = context;
  }

  get size(): number {
    return this.#listings.size;
  }

  /** Listeners hear in the order in which they were added. */
  listen(listener: DirectoryListener): void {
    this.#listeners.push(listener);
  }

  async restore(): Promise<void> {
    const { store, time } = this.#context.journal;
    for (const { value } of await store.records(DEVICES_TABLE)) {
      const { presence, writtenAt } = fromBinary(DeviceRecordSchema, value);
      if (presence === undefined) continue;
      // A record is not rewritten while its device stays connected, so for all we know it was until just now.
      const location = locationOf(
        presence,
        presence.online ? this.#context.clock.now() : time.fromStoreTime(writtenAt),
      );
      const came = cameOf(presence, time.fromStoreTime(writtenAt));
      // Only the wall clock could date the process now, and `heldSinceMs` is there to correct that clock.
      const restored = { ...location, came, heldSinceMs: undefined };
      this.#listings.set(presence.device, { location: restored, subscriptions: new Map() });
      this.versions.replace([], location.versions);
    }
    for (const { key, value } of await store.records(SUBSCRIPTIONS_TABLE)) {
      const device = key.slice(0, key.indexOf(' '));
      const subscription = fromBinary(SubscriptionSchema, value);
      const listing = this.#listings.get(device);
      listing?.subscriptions.set(subscription.id, subscription);
      if (listing !== undefined) for (const listener of this.#listeners) listener.subscribed?.(device, subscription);
    }
  }

  find(device: string): Location | undefined {
    return this.#listings.get(device)?.location;
  }

  *all(): Generator<Location> {
    for (const { location } of this.#listings.values()) yield location;
  }

  subscriptionsOf(device: string): readonly Subscription[] {
    return [...(this.#listings.get(device)?.subscriptions.values() ?? [])];
  }

  subscription(device: string, id: string): Subscription | undefined {
    return this.#listings.get(device)?.subscriptions.get(id);
  }

  hasSubscriptions(device: string): boolean {
    return (this.#listings.get(device)?.subscriptions.size ?? 0) > 0;
  }

  /** All that is known of the device, or just one change to its subscriptions. */
  announcement(location: Location, change?: SubscriptionChange): Announce {
    const { whole, subscribe, unsubscribe } = change ?? {
      whole: true,
      subscribe: this.subscriptionsOf(location.device),
      unsubscribe: [],
    };
    const presence = presenceOf(location, this.#context.clock.now());
    const lacking = subscribe.filter(isWithheld).map(({ id }) => id);
    const lists = { subscribe: [...subscribe], unsubscribe: [...unsubscribe], lacking };
    return create(AnnounceSchema, { presence, whole, ...lists });
  }

  /** Takes in another mediator's news, unless it is stale. 'gap' asks for the whole announcement. */
  merge(presence: Presence, change: SubscriptionChange): MergeVerdict {
    const known = this.find(presence.device);
    const epochOrder =
      known === undefined ? 1 : compareEpochs(presence, known) || compareText(presence.process, known.process);
    const revisions = presence.revision - (known?.revision ?? 0);
    const hostOrder = presence.rehostings - (known?.rehostings ?? 0) || compareText(presence.host, known?.host ?? '');
    const newestSerial = newerOf(known?.newestSerial ?? '', presence.newestSerial);
    if ((epochOrder || revisions || hostOrder) <= 0) {
      if (known !== undefined && newestSerial !== known.newestSerial)
        this.update({ ...known, newestSerial }, UNCHANGED);
      return 'stale';
    }
    if (!change.whole && (epochOrder !== 0 || revisions !== 1)) return 'gap';
    this.update({ ...locationOf(presence, this.#context.clock.now()), newestSerial }, change);
    return 'news';
  }

  update(location: Location, { whole, subscribe, unsubscribe }: SubscriptionChange): void {
    const { device } = location;
    const before = this.find(device);
    const listing = this.#listings.get(device) ?? { location, subscriptions: new Map<string, Subscription>() };
    listing.location = location;
    this.#listings.set(device, listing);
    const kept = new Set(subscribe.map(({ id }) => id));
    for (const id of whole ? [...listing.subscriptions.keys()] : unsubscribe) {
      if (!kept.has(id)) this.#setSubscription(listing, id, undefined);
    }
    for (const subscription of subscribe) this.#setSubscription(listing, subscription.id, subscription);
    this.#persist(device);
    this.#located(device, location, before);
  }

  reachabilityChanged(domain: string): void {
    const hosted = [...this.all()].filter(({ host }) => host === domain);
    const devices = { hosted, online: hosted.filter(({ online }) => online) };
    for (const listener of this.#listeners) listener.reachabilityChanged?.(domain, devices);
  }

  /** Now, and from time to time until it is closed. */
  forgetIdleDevices(): void {
    const { clock, limits } = this.#context;
    for (const { device, online, seenAtMs } of this.all()) {
      if (online) continue;
      const keptMs = isThrowawayId(device) ? THROWAWAY_KEPT_MS : limits.leaseMs;
      if (seenAtMs < clock.now() - keptMs) this.#forget(device);
    }
    this.#forgettingTimer = clock.after(FORGETTING_INTERVAL_MS, () => this.forgetIdleDevices());
  }

  close(): void {
    this.#forgettingTimer?.cancel();
  }

  #located(device: string, now: Location | undefined, before: Location | undefined): void {
    if (now?.versions !== before?.versions && this.versions.replace(before?.versions ?? [], now?.versions ?? []))
      for (const listener of this.#listeners) listener.outdatedChanged?.();
    for (const listener of this.#listeners) listener.located?.(device, now, before);
    if (now === undefined || before === undefined || compareEpochs(now, before) !== 0 || now.host !== before.host) {
      for (const listener of this.#listeners) listener.reattached?.(device, now);
    } else if (now.online === before.online) return;
    for (const listener of this.#listeners) listener.presenceChanged?.(device, now);
  }

  #forget(device: string): void {
    const listing = this.#listings.get(device);
    if (listing === undefined) return;
    for (const id of [...listing.subscriptions.keys()]) this.#setSubscription(listing, id, undefined);
    this.#listings.delete(device);
    this.#persist(device);
    this.#located(device, undefined, listing.location);
  }

  #setSubscription(
    { location: { device }, subscriptions }: Listing,
    id: string,
    subscription: Subscription | undefined,
  ): void {
    const before = subscriptions.get(id);
    const bytes = subscription && toBinary(SubscriptionSchema, subscription);
    const isSame =
      before && bytes ? Buffer.compare(toBinary(SubscriptionSchema, before), bytes) === 0 : before === subscription;
    if (isSame) return;
    if (before !== undefined) {
      subscriptions.delete(id);
      for (const listener of this.#listeners) listener.unsubscribed?.(device, before);
    }
    if (subscription !== undefined) {
      subscriptions.set(id, subscription);
      for (const listener of this.#listeners) listener.subscribed?.(device, subscription);
    }
    this.#context.journal.record(SUBSCRIPTIONS_TABLE, `${device} ${id}`, () => bytes);
  }

  #persist(device: string): void {
    const { clock, journal } = this.#context;
    journal.record(DEVICES_TABLE, device, () => {
      const [location, nowMs] = [this.find(device), clock.now()];
      if (location === undefined) return undefined;
      const record = { presence: presenceOf(location, nowMs), writtenAt: journal.time.toStoreTime(nowMs) };
      return toBinary(DeviceRecordSchema, create(DeviceRecordSchema, record));
    });
  }
}

/** Field by field, since every mediator stores one for each move, and `create` with a rest of properties is slow. */
function presenceOf(location: Location, nowMs: number): Presence {
  const { online, seenAtMs, heldSinceMs, offeredAtMs, stays, came } = location;
  return {
    $typeName: PresenceSchema.typeName,
    device: location.device,
    process: location.process,
    generation: location.generation,
    attachment: location.attachment,
    revision: location.revision,
    rehostings: location.rehostings,
    host: location.host,
    online,
    ended: location.ended,
    replaced: [...location.replaced],
    roles: location.roles,
    serial: location.serial,
    newestSerial: location.newestSerial,
    labels: location.labels,
    versions: location.versions,
    stays: stays.map(({ domain, endedAtMs }) => ({
      $typeName: StaySchema.typeName,
      domain,
      endedMs: nowMs - endedAtMs,
    })),
    cameFrom: came?.from ?? '',
    cameMs: came === undefined ? 0 : nowMs - came.atMs,
    heldMs: heldSinceMs === undefined ? undefined : nowMs - heldSinceMs,
    idleMs: online ? 0 : nowMs - seenAtMs,
    unofferedMs: offeredAtMs === undefined ? undefined : nowMs - offeredAtMs,
  };
}

function locationOf(presence: Presence, nowMs: number): Location {
  const { device, process, generation, attachment, revision, host, online, ended, replaced, idleMs, unofferedMs } =
    presence;
  const offeredAtMs = unofferedMs === undefined ? undefined : nowMs - (unofferedMs || 0);
  return {
    device,
    process,
    generation,
    attachment,
    revision,
    rehostings: presence.rehostings,
    roles: presence.roles,
    serial: presence.serial,
    newestSerial: presence.newestSerial,
    labels: areLabels(presence.labels) ? presence.labels : [],
    versions: presence.versions,
    host,
    online,
    ended,
    replaced,
    seenAtMs: nowMs - (idleMs || 0),
    heldSinceMs: presence.heldMs === undefined ? undefined : nowMs - (presence.heldMs || 0),
    offeredAtMs,
    came: cameOf(presence, nowMs),
    stays: presence.stays
      .slice(0, MOST_STAYS)
      .map(({ domain, endedMs }) => ({ domain, endedAtMs: nowMs - (endedMs || 0) })),
  };
}

function cameOf({ cameFrom, cameMs }: Presence, nowMs: number): Location['came'] {
  return isName(cameFrom) ? { from: cameFrom, atMs: nowMs - (cameMs || 0) } : undefined;
}

/** It cannot match under the link filters of the path that it came by, and only its id is known. */
export function isWithheld({ withheld }: Subscription): boolean {
  return withheld;
}
