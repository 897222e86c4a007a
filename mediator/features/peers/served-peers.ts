import { fromBinary, toBinary } from '@bufbuild/protobuf';
import { MultiMap } from '../../../shared/base/collections.js';
import { compareText } from '../../../shared/base/text.js';
import { type ServedPeer, ServedPeerSchema } from '../../../shared/protocol/gen/pdu_pb.js';
import type { Needs } from '../../store/journal.js';
import type { Directory, Location } from '../../routing/directory.js';

type Context = Needs<'domain' | 'journal'>;

const PEERS_TABLE = 'peers';

export interface Listing {
  readonly address: string;
  readonly device: string;
  readonly peer: ServedPeer;
}

/**
 * What the devices that connected here last have said that they serve. It is kept while they are away, and no other
 * mediator is told of it unasked.
 */
export class ServedPeers {
  readonly #context: Context;
  readonly #directory: Directory;
  readonly #byAddress = new Map<string, Listing>();
  readonly #byDevice = new MultiMap<string, Listing>();
  readonly #byInterface = new MultiMap<string, Listing>();
  /** Saves sorting again for each page. */
  readonly #sorted = new Map<string, readonly Listing[]>();

  constructor(context: Context, directory: Directory) {
    this.#context = context;
    this.#directory = directory;
    directory.listen({ reattached: (device, now) => this.#isOurs(now) || this.replace(device, []) });
  }

  /** Once the directory has been restored. */
  async restore(): Promise<void> {
    for (const { key, value } of await this.#context.journal.store.records(PEERS_TABLE)) {
      const device = key.slice(0, key.indexOf('/'));
      this.#index({ address: key, device, peer: fromBinary(ServedPeerSchema, value) });
      if (!this.#isOurs(this.#directory.find(device))) this.replace(device, []);
    }
  }

  /** Those that serve the interface, or one that inherits it, in order of address. */
  serving(name: string): readonly Listing[] {
    const listings = this.#byInterface.get(name);
    if (listings.size === 0) return [];
    const sorted = this.#sorted.get(name) ?? [...listings].sort((a, b) => compareText(a.address, b.address));
    this.#sorted.set(name, sorted);
    return sorted;
  }

  replace(device: string, peers: readonly ServedPeer[]): void {
    const names = new Set(peers.map(({ name }) => name));
    for (const { peer } of [...this.#byDevice.get(device)]) if (!names.has(peer.name)) this.set(device, peer.name);
    for (const peer of peers) this.set(device, peer.name, peer);
  }

  /** Without `peer`, the name is no longer served. */
  set(device: string, name: string, peer?: ServedPeer): void {
    const address = `${device}/${name}`;
    const before = this.#byAddress.get(address);
    const bytes = peer && toBinary(ServedPeerSchema, peer);
    const isSame =
      before && bytes ? Buffer.compare(toBinary(ServedPeerSchema, before.peer), bytes) === 0 : before === peer;
    if (isSame) return;
    if (before !== undefined) this.#unindex(before);
    if (peer !== undefined) this.#index({ address, device, peer });
    this.#context.journal.record(PEERS_TABLE, address, () => bytes);
  }

  /** A host that a drain gave to an absent device has not heard what that serves. */
  #isOurs(location: Location | undefined): boolean {
    return location !== undefined && (location.host === this.#context.domain || location.rehostings > 0);
  }

  #index(listing: Listing): void {
    this.#byAddress.set(listing.address, listing);
    this.#byDevice.add(listing.device, listing);
    for (const name of listing.peer.interfaces) {
      this.#byInterface.add(name, listing);
      this.#sorted.delete(name);
    }
  }

  #unindex(listing: Listing): void {
    this.#byAddress.delete(listing.address);
    this.#byDevice.delete(listing.device, listing);
    for (const name of listing.peer.interfaces) {
      this.#byInterface.delete(name, listing);
      this.#sorted.delete(name);
    }
  }
}
