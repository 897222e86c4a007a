import type { Tap } from '../../../shared/protocol/hop.js';
import type { DiskWatcher } from './disk.js';

/** Looks into the hosts of a fleet, which are named by their domain or device. */
export interface FleetWatcher {
  tapOn(host: string): Tap;
  diskOf(domain: string): DiskWatcher;
}

/** A run as its watcher may see it. Nothing here changes what the run does. */
export interface RunView {
  /** The plan's time. */
  now(): number;
  after(delayMs: number, callback: () => void): void;
  /** How many tuples are on a mediator's disk, whether or not it is running. */
  storedAt(domain: string): number;
}

export interface RunWatcher extends FleetWatcher {
  /** Time 0 has come. */
  began(run: RunView): void;
}
