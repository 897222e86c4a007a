import type { Announce, Presence, Subscription } from '../../../shared/protocol/gen/pdu_pb.js';
import { isNamed } from '../../../shared/protocol/topics.js';
import type { ControlSink } from '../../contracts.js';
import type { DeviceManager } from '../../routing/device-manager.js';
import {
  compareEpochs,
  type Directory,
  isWithheld,
  type Location,
  type MergeVerdict,
} from '../../routing/directory.js';
import type { AnnouncementReader } from '../../sessions/neighbour-session.js';

interface Neighbour {
  readonly domain: string;
  readonly hop: ControlSink;
}

/**
 * Takes one neighbour's announcements into the directory. Under link filters two announcements of one revision can
 * differ in what they withhold, and the host's is the one that counts, since it came by the path that events take.
 */
export class WithheldTexts implements AnnouncementReader {
  readonly #domain: string;
  readonly #neighbour: Neighbour;
  readonly #directory: Directory;
  readonly #devices: DeviceManager;

  constructor(domain: string, neighbour: Neighbour, directory: Directory, devices: DeviceManager) {
    this.#domain = domain;
    this.#neighbour = neighbour;
    this.#directory = directory;
    this.#devices = devices;
  }

  merge(presence: Presence, heard: Announce): MergeVerdict {
    const announce = this.#withKnownTexts(presence, heard);
    const verdict = this.#directory.merge(presence, announce);
    const location = this.#directory.find(presence.device);
    if (location?.process !== presence.process || compareEpochs(location, presence) !== 0) return verdict;
    if (location.host === this.#domain) this.#takeLacking(location, announce);
    if (location.host !== this.#neighbour.domain) return verdict;
    this.#sendLacking(location, heard.lacking);
    if (verdict !== 'stale' || !this.#involvesWithheld(location, announce)) return verdict;
    if (!announce.whole) return 'gap';
    if (presence.revision === location.revision) this.#directory.update(location, announce);
    return verdict;
  }

  /** Only a host that has a text can take it from us. What others withhold says nothing of our path to the host. */
  #withKnownTexts({ device, host }: Presence, announce: Announce): Announce {
    if (!announce.subscribe.some(isWithheld)) return announce;
    const lacking = new Set(announce.lacking);
    const subscribe = announce.subscribe.map((subscription) =>
      subscription.withheld && (host !== this.#neighbour.domain || lacking.has(subscription.id))
        ? (this.#directory.subscription(device, subscription.id) ?? subscription)
        : subscription,
    );
    return { ...announce, subscribe };
  }

  #involvesWithheld({ device }: Location, { subscribe }: Announce): boolean {
    return subscribe.some(isWithheld) || this.#directory.subscriptionsOf(device).some(isWithheld);
  }

  /** A named subscription belongs to its device, and so goes in full to wherever that is, past any filter. */
  #sendLacking(location: Location, lacking: readonly string[]): void {
    const subscribe = lacking
      .filter(isNamed)
      .flatMap((id) => this.#directory.subscription(location.device, id) ?? [])
      .filter(({ withheld }) => !withheld);
    if (subscribe.length === 0) return;
    const value = this.#directory.announcement(location, { whole: false, subscribe, unsubscribe: [] });
    this.#neighbour.hop.control({ case: 'announce', value });
  }

  #takeLacking({ device }: Location, announce: Announce): void {
    const isLacking = ({ id, withheld }: Subscription): boolean =>
      !withheld && this.#directory.subscription(device, id)?.withheld === true;
    const subscribe = announce.subscribe.filter(isLacking);
    if (subscribe.length > 0) this.#devices.amend(device, { subscribe });
  }
}
