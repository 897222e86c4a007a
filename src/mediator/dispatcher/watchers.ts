import type { Sink } from '../../tuple/hop.js';
import type { Directory, Location } from './directory.js';

const SIGHTINGS_PER_PDU = 256;

type Watcher = Pick<Sink<never>, 'control'>;

/** Tells the devices that watch presence who is where. */
export class Watchers {
  readonly #directory: Directory;
  readonly #isOnline: (location: Location) => boolean;
  readonly #watchers = new Set<Watcher>();

  constructor(directory: Directory, isOnline: (location: Location) => boolean) {
    this.#directory = directory;
    this.#isOnline = isOnline;
  }

  add(watcher: Watcher): void {
    this.#watchers.add(watcher);
    this.#tell([watcher], [...this.#directory.all()]);
  }

  delete(watcher: Watcher): void {
    this.#watchers.delete(watcher);
  }

  /** Devices leave out what is no news to them, so this may repeat itself. */
  sighted(locations: readonly Location[]): void {
    if (this.#watchers.size > 0) this.#tell(this.#watchers, locations);
  }

  #tell(watchers: Iterable<Watcher>, locations: readonly Location[]): void {
    for (let start = 0; start < locations.length; start += SIGHTINGS_PER_PDU) {
      const sightings = locations
        .slice(start, start + SIGHTINGS_PER_PDU)
        .map((location) => ({ device: location.device, domain: location.host, online: this.#isOnline(location) }));
      for (const watcher of watchers) watcher.control({ case: 'sightings', value: { sightings } });
    }
  }
}
