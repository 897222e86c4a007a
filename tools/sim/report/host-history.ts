import { MultiMap } from '../../../shared/base/collections.js';
import { formatDuration } from '../../../shared/base/duration.js';
import { type DevicePlan, firstEndingAfter, type Place, type Plan, union } from '../plan.js';
import type { Hindrance } from '../hindrance.js';
import { type Connection, type Period, REPORT_LIMITS, type Track, type Trouble } from './data.js';

export const DEATHS = { crash: 'crashed', 'power-cut': 'power cut', wipe: 'disk wiped' } as const;

/** Where each device was connected, as it reported, and what the scenario did to each host. */
export class HostHistory {
  readonly #plan: Plan;
  /** The last of a device's may not have ended. */
  readonly #connections = new Map<string, { fromMs: number; toMs: number; domain: string }[]>();
  /** Instants, in order. */
  readonly #handovers = new Map<string, Period[]>();
  readonly #troubles = new MultiMap<string, Trouble>();

  constructor(plan: Plan) {
    this.#plan = plan;
    for (const [host, trouble] of outagesOf(plan)) this.#troubles.add(host, trouble);
    for (const { host, hindrance, fromMs, toMs } of plan.faults) {
      this.#troubles.add(host, { fromMs, toMs, kind: 'fault', label: describe(hindrance), relief: 'fault ends' });
    }
    for (const { id, stays, places } of plan.devices) {
      for (const { area, fromMs, toMs } of places.filter(isDeadZone)) {
        this.#troubles.add(id, {
          fromMs,
          toMs,
          kind: 'gap',
          area,
          label: `no signal in ${area}`,
          relief: `leaves ${area}`,
        });
      }
      for (const [index, { toMs: fromMs }] of stays.entries()) {
        const toMs = stays[index + 1]?.fromMs ?? Infinity;
        if (toMs > fromMs)
          this.#troubles.add(id, { fromMs, toMs, kind: 'gap', label: 'out of coverage', relief: 'back in coverage' });
      }
    }
  }

  /** `domain` is undefined when the device is not connected. */
  status(device: string, domain: string | undefined, atMs: number): void {
    const connections = this.#connections.get(device) ?? [];
    this.#connections.set(device, connections);
    const last = connections.at(-1);
    if (last?.toMs === Infinity) {
      if (last.domain === domain) return;
      last.toMs = atMs;
    }
    if (domain === undefined) return;
    if (last !== undefined && last.domain !== domain) {
      const handovers = this.#handovers.get(device) ?? [];
      this.#handovers.set(device, handovers);
      handovers.push({ fromMs: atMs, toMs: atMs });
    }
    connections.push({ fromMs: atMs, toMs: Infinity, domain });
  }

  hasChangedDomain(device: string, afterMs: number, untilMs: number): boolean {
    return (firstEndingAfter(this.#handovers.get(device) ?? [], afterMs)?.toMs ?? Infinity) <= untilMs;
  }

  connectionsOf(device: string): readonly Connection[] {
    return this.#connections.get(device) ?? [];
  }

  troublesOf(host: string): Trouble[] {
    return [...this.#troubles.get(host)].sort((a, b) => a.fromMs - b.fromMs);
  }

  /** As many as fit, spread evenly over the fleet. */
  tracks(endMs: number): Track[] {
    const { devices } = this.#plan;
    const spans = devices.reduce(
      (sum, { id, places }) =>
        sum +
        Math.min(
          REPORT_LIMITS.spansOfTrack,
          this.connectionsOf(id).length + places.length + this.#troubles.get(id).size,
        ),
      0,
    );
    const share = Math.min(1, REPORT_LIMITS.tracks / devices.length, REPORT_LIMITS.spans / spans);
    return devices
      .filter((_, index) => Math.ceil((index + 1) * share - 1e-9) > Math.ceil(index * share - 1e-9))
      .map((device) => this.#track(device, endMs));
  }

  #track({ id, places }: DevicePlan, endMs: number): Track {
    const [connections, troubles] = [this.connectionsOf(id), this.troublesOf(id)];
    const areas = places
      .filter((place) => !isDeadZone(place))
      .map(({ area, fromMs, toMs }) => ({ area, fromMs, toMs }));
    const starts = [...connections, ...areas, ...troubles].map(({ fromMs }) => fromMs).sort((a, b) => a - b);
    const cutAtMs = starts[REPORT_LIMITS.spansOfTrack] ?? null;
    const untilMs = cutAtMs ?? endMs;
    return {
      device: id,
      connections: clip(connections, untilMs),
      areas: clip(areas, untilMs),
      troubles: clip(troubles, untilMs),
      cutAtMs,
    };
  }
}

export function clip<Item extends Period>(periods: readonly Item[], endMs: number): Item[] {
  return periods
    .filter(({ fromMs }) => fromMs < endMs)
    .map((period) => ({ ...period, toMs: Math.min(period.toMs, endMs) }));
}

function isDeadZone({ domain }: Place): boolean {
  return domain === undefined;
}

/** By host. A mediator that is cut off from several others at once has one trouble. */
function* outagesOf({ outages, domains, devices }: Plan): Generator<[string, Trouble]> {
  const partitions = new Map<string, Period & { domain: string; others: string[] }>();
  const deadZones = new Map(devices.map(({ id, places }) => [id, union(places.filter(isDeadZone))]));
  for (const outage of outages) {
    const { fromMs, toMs } = outage;
    if (outage.kind === 'device') {
      // The outage that comes with a dead zone is shown as that zone.
      const zone = firstEndingAfter(deadZones.get(outage.device) ?? [], fromMs);
      if (zone !== undefined && zone.fromMs <= fromMs && zone.toMs >= toMs) continue;
      yield [outage.device, { fromMs, toMs, kind: 'outage', label: 'network down', relief: 'network is back' }];
    } else if (outage.kind === 'mediator') {
      yield [outage.domain, { fromMs, toMs, kind: 'outage', label: DEATHS[outage.by ?? 'crash'], relief: 'restarts' }];
    } else {
      for (const [domain, other] of [
        [outage.domain, outage.other],
        [outage.other, outage.domain],
      ] as const) {
        const key = `${domain} ${fromMs} ${toMs}`;
        partitions.set(key, { domain, fromMs, toMs, others: [...(partitions.get(key)?.others ?? []), other] });
      }
    }
  }
  for (const { domain, others, ...period } of partitions.values()) {
    const whom =
      others.length === 1 ? others.join() : others.length === domains.length - 1 ? 'all' : `${others.length} others`;
    yield [domain, { ...period, kind: 'fault', label: `cut off from ${whom}`, relief: 'linked again' }];
  }
}

function describe(hindrance: Hindrance): string {
  switch (hindrance.kind) {
    case 'degrade':
      return 'link changed';
    case 'partition':
      return 'cut off';
    case 'block to':
      return 'cannot send';
    case 'block from':
      return 'cannot receive';
    case 'readdress':
      return 'got another address';
    case 'rebind':
      return 'got other ports';
    case 'suspend':
      return 'suspended';
    case 'disk':
      return `disk ${hindrance.drive.isFailing ? 'failing' : hindrance.drive.isFull ? 'full' : 'slow'}`;
    case 'step clock':
      return `clock set ${hindrance.byMs < 0 ? 'back' : 'ahead'} by ${formatDuration(Math.abs(hindrance.byMs))}`;
    case 'throttle':
      return 'timers throttled';
  }
}
