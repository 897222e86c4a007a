import type { Clock, Timer } from '../../shared/base/clock.js';
import type { ControlSink } from '../contracts.js';
import type { Directory, Location } from './directory.js';

const SIGHTINGS_PER_PDU = 256;
/** In a handover, the old host's "gone" can arrive before the new host's "here". */
const FADING_MS = 1_000;

/** Tells the devices that watch presence who is where. */
export class Watchers {
  readonly #clock: Clock;
  readonly #directory: Directory;
  readonly #isOnline: (location: Location) => boolean;
  readonly #isRevoked: (serial: string) => boolean;
  readonly #watchers = new Set<ControlSink>();

  /** Devices that went offline a moment ago, and may only be on their way to another mediator. */
  readonly #fading = new Map<string, Timer>();

  constructor(
    clock: Clock,
    directory: Directory,
    isOnline: (location: Location) => boolean,
    isRevoked: (serial: string) => boolean,
  ) {
    this.#clock = clock;
    this.#directory = directory;
    this.#isOnline = isOnline;
    this.#isRevoked = isRevoked;
    directory.listen({
      located: (device, now, before) =>
        now?.online && before?.online && now.versions.join() !== before.versions.join() && this.retell([device]),
      outdatedChanged: () =>
        this.#watchers.size > 0 && this.retell(Array.from(directory.all(), ({ device }) => device)),
      presenceChanged: (_device, now) => now && this.#sighted([now]),
      reachabilityChanged: (_domain, { online }) => this.#sighted(online),
    });
  }

  add(watcher: ControlSink): void {
    this.#watchers.add(watcher);
    this.#tell([watcher], [...this.#directory.all()]);
  }

  delete(watcher: ControlSink): void {
    this.#watchers.delete(watcher);
  }

  /** Something else than their whereabouts has changed. */
  retell(devices: readonly string[]): void {
    const steady = devices.filter((device) => !this.#fading.has(device));
    if (this.#watchers.size > 0)
      this.#tell(
        this.#watchers,
        steady.flatMap((device) => this.#directory.find(device) ?? []),
      );
  }

  close(): void {
    for (const timer of this.#fading.values()) timer.cancel();
  }

  /** Devices leave out what is no news to them, so this may repeat itself. */
  #sighted(locations: readonly Location[]): void {
    if (this.#watchers.size === 0) return;
    for (const { device, online, ended } of locations) {
      this.#fading.get(device)?.cancel();
      this.#fading.delete(device);
      if (!online && !ended)
        this.#fading.set(
          device,
          this.#clock.after(FADING_MS, () => this.#faded(device)),
        );
    }
    this.#tell(
      this.#watchers,
      locations.filter(({ device }) => !this.#fading.has(device)),
    );
  }

  #faded(device: string): void {
    const location = this.#directory.find(device);
    this.#fading.delete(device);
    if (location !== undefined) this.#tell(this.#watchers, [location]);
  }

  #tell(watchers: Iterable<ControlSink>, locations: readonly Location[]): void {
    for (let start = 0; start < locations.length; start += SIGHTINGS_PER_PDU) {
      const sightings = locations
        .slice(start, start + SIGHTINGS_PER_PDU)
        // A drain also lists devices that have mail but were never seen.
        .filter(({ generation }) => generation > 0)
        .map((location) => ({
          device: location.device,
          domain: location.host,
          online: this.#isOnline(location),
          revoked: this.#isRevoked(location.serial),
          labels: location.labels,
          outdated: this.#directory.versions.outdatedAmong(location.versions),
        }));
      for (const watcher of watchers) watcher.control({ case: 'sightings', value: { sightings } });
    }
  }
}
