import type { Clock } from '../../../shared/base/clock.js';
import type { Pipe } from '../../../shared/base/pipe.js';
import { isDeviceId } from '../../../shared/protocol/address.js';
import type { HopQuality, Measurable, Quality } from '../../../shared/protocol/qos.js';
import { Gauge } from '../../../shared/transport/gauge.js';

export interface HopFinder {
  readonly devices: { connectionOf(device: string): Measurable | undefined };
  readonly neighbours: { hopTo(domain: string): Measurable | undefined };
}

/** The gauges on the hops that begin at this mediator: one on each, however many watch it. */
export class HopGauges {
  readonly #domain: string;
  readonly #clock: Clock;
  readonly #finder: HopFinder;
  /** A gauge lasts as long as its pipe, so that watching again and again earns no more probes. */
  readonly #gauges = new WeakMap<Pipe, Gauge>();
  #asked = new Map<Gauge, Quality[]>();
  #serving: Gauge[] = [];

  constructor(domain: string, clock: Clock, finder: HopFinder) {
    this.#domain = domain;
    this.#clock = clock;
    this.#finder = finder;
  }

  /** The hop to a device or a neighbour. */
  read(to: string, bounds: Quality): HopQuality {
    const { devices, neighbours } = this.#finder;
    const hop = isDeviceId(to) ? devices.connectionOf(to) : neighbours.hopTo(to);
    if (hop === undefined) return { from: this.#domain, to, down: true };
    const gauge = this.#gauges.get(hop.pipe) ?? new Gauge(this.#clock, hop, !isDeviceId(to));
    this.#gauges.set(hop.pipe, gauge);
    const asked = this.#asked.get(gauge) ?? [];
    this.#asked.set(gauge, asked);
    asked.push(bounds);
    return { from: this.#domain, to, down: false, ...gauge.read(bounds) };
  }

  /** From now on the gauges measure what has been read since the last time, and nothing else. */
  settle(): void {
    for (const gauge of this.#serving) if (!this.#asked.has(gauge)) gauge.serve([]);
    for (const [gauge, bounds] of this.#asked) gauge.serve(bounds);
    this.#serving = [...this.#asked.keys()];
    this.#asked = new Map();
  }
}
