import type { Sightings } from '../../shared/protocol/gen/pdu_pb.js';
import { decodeLabels, type Labels } from '../../shared/protocol/labels.js';
import type { Registrations } from '../core/registrations.js';
import { AsyncQueue } from './async-queue.js';

/** A reader this far behind skips to the latest news of each device. */
const QUEUED_CHANGES = 10_000;

export interface DevicePresence {
  readonly id: string;
  /** Where the device is, or last was. */
  readonly domain: string;
  /** False also while its domain cannot be reached from here. */
  readonly online: boolean;
  /** The certificate with which it last connected has been revoked. */
  readonly revoked: boolean;
  /** As it last gave them to `connect`. */
  readonly labels: Labels;
  /** The interfaces of which it serves an older version than another device. */
  readonly outdated: readonly string[];
}

export interface WatchDevicesOptions {
  signal?: AbortSignal;
  /** Only devices with all of these, and each once more when it ceases to have them. */
  labels?: Labels;
}

/** Who is where, for `watchDevices`. A mediator lists everyone on each connection; only what is new gets through. */
export class PresenceWatch {
  readonly #registrations: Registrations;
  readonly #known = new Map<string, DevicePresence>();
  readonly #readers = new Map<AsyncQueue<DevicePresence>, Labels>();

  constructor(registrations: Registrations) {
    this.#registrations = registrations;
  }

  watch(signal: AbortSignal | undefined, wanted: Labels): AsyncIterableIterator<DevicePresence> {
    const stop = (): void => {
      signal?.removeEventListener('abort', stop);
      reader.end();
      if (!this.#readers.delete(reader) || this.#readers.size > 0) return;
      this.#known.clear();
      this.#registrations.watch(false);
    };
    const reader = new AsyncQueue<DevicePresence>(stop);
    for (const presence of this.#known.values()) if (has(presence, wanted)) reader.push(presence);
    if (this.#readers.set(reader, wanted).size === 1) this.#registrations.watch(true);
    if (signal?.aborted === true) stop();
    else signal?.addEventListener('abort', stop);
    return reader;
  }

  sighted({ sightings }: Sightings): void {
    if (this.#readers.size === 0) return;
    for (const { device: id, domain, online, revoked, labels, outdated } of sightings) {
      const before = this.#known.get(id);
      const presence = { id, domain, online, revoked, labels: decodeLabels(labels), outdated };
      if (JSON.stringify(before) === JSON.stringify(presence)) continue;
      this.#known.set(id, presence);
      for (const [reader, wanted] of this.#readers) {
        if (has(presence, wanted) || has(before ?? presence, wanted)) reader.push(presence);
        if (reader.length > QUEUED_CHANGES + 2 * this.#known.size)
          reader.filter((queued) => this.#known.get(queued.id) === queued);
      }
    }
  }

  /** Ends every watch, with the error if there is one. */
  close(error?: Error): void {
    for (const reader of this.#readers.keys()) reader.end(error);
    if (this.#readers.size > 0) this.#registrations.watch(false);
    this.#readers.clear();
    this.#known.clear();
  }
}

function has({ labels }: DevicePresence, wanted: Labels): boolean {
  return Object.entries(wanted).every(([name, value]) => labels[name] === value);
}
