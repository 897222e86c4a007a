import {
  complement,
  firstEndingAfter,
  intersection,
  overlaps,
  type Plan,
  type Span,
  type Stay,
  union,
} from '../plan.js';
import { Connectivity, type Break } from './connectivity.js';

/** A stay shorter than this share of the grace period may be over before the handshake is. */
const SHORTEST_USEFUL_STAY = 1 / 20;

/** Stretches of time in which a path existed, each long enough to be used. */
export class Windows {
  readonly spans: readonly Span[];
  readonly #graceMs: number;

  constructor(spans: readonly Span[], graceMs: number) {
    this.spans = union(spans).filter(({ fromMs, toMs }) => toMs - fromMs >= graceMs);
    this.#graceMs = graceMs;
  }

  /** When something that could leave from `readyAtMs` on must have arrived. Infinity if there is no such time. */
  dueAtMs(readyAtMs: number): number {
    const window = firstEndingAfter(this.spans, readyAtMs + this.#graceMs);
    return window === undefined ? Infinity : Math.max(window.fromMs, readyAtMs) + this.#graceMs;
  }
}

export interface Paths {
  /** Both devices are on the network, and a path of working links joins their mediators. */
  readonly direct: Windows;
  /** Both devices are on the network, and every mediator works and reaches every other. */
  readonly calm: Windows;
  /** The receiver is on the network, and every mediator works and reaches every other. */
  readonly fromStores: Windows;
  /** Both devices are in one domain that works, while something is wrong with the others. */
  readonly localOnly: Windows;
}

/** Works out from the plan alone when devices could have reached each other. A handover interrupts nothing. */
export class Reachability {
  readonly #graceMs: number;
  /** Where each device is while it is on the network. */
  readonly #online = new Map<string, readonly Stay[]>();
  readonly #connectivity: Connectivity;
  readonly #troubled: readonly Span[];
  readonly #recovering: readonly Span[];
  readonly #whole: readonly Span[];

  constructor({ domains, devices, outages, faults, graceMs }: Plan) {
    const dark = new Map<string, Span[]>(devices.map(({ id }) => [id, []]));
    const breaks: Break[] = [];
    for (const outage of outages) {
      if (outage.kind === 'device') dark.get(outage.device)?.push(outage);
      else breaks.push(outage);
    }
    // A host with a fault is not counted on, just as if it were out.
    for (const { host, hindrance, fromMs, toMs } of faults) {
      const isOnlySlow = hindrance.kind === 'degrade' || hindrance.kind === 'throttle';
      if (host.includes('@')) dark.get(host)?.push({ fromMs, toMs });
      else breaks.push({ domain: host, fromMs, toMs, isOnlySlow });
    }
    this.#graceMs = graceMs;
    this.#connectivity = new Connectivity(domains, breaks);
    this.#troubled = union(breaks);
    this.#recovering = union(this.#troubled.map(({ fromMs, toMs }) => ({ fromMs, toMs: toMs + graceMs })));
    this.#whole = this.#connectivity.whole();
    for (const { id, stays } of devices) {
      const useful = stays.filter(({ fromMs, toMs }) => toMs - fromMs >= graceMs * SHORTEST_USEFUL_STAY);
      const lit = [...overlaps(useful, complement(dark.get(id) ?? []))];
      this.#online.set(
        id,
        lit.map(([span, { domain }]) => ({ ...span, domain })),
      );
    }
  }

  between(sender: string, receiver: string): Paths {
    const [from, to] = [this.#online.get(sender) ?? [], this.#online.get(receiver) ?? []];
    const direct: Span[] = [];
    const local: Span[] = [];
    for (const [span, { domain: here }, { domain: there }] of overlaps(from, to)) {
      for (const [open] of overlaps([span], this.#connectivity.between(here, there))) {
        direct.push(open);
        if (here === there) local.push(open);
      }
    }
    const windows = (spans: readonly Span[]): Windows => new Windows(spans, this.#graceMs);
    return {
      direct: windows(direct),
      calm: windows(intersection(direct, this.#whole)),
      fromStores: windows(intersection(to, this.#whole)),
      localOnly: windows(intersection(local, this.#troubled)),
    };
  }

  /** Whether a partition or a mediator's outage, or the recovery from one, falls between two times. */
  wasTroubled(fromMs: number, toMs: number): boolean {
    return (firstEndingAfter(this.#recovering, fromMs)?.fromMs ?? Infinity) <= toMs;
  }
}
