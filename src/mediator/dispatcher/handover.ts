import type { Timer } from '../../platform/clock.js';
import type { Handed } from '../../tuple/gen/pdu_pb.js';
import { EVENT_LANE } from '../../tuple/route.js';
import type { Context } from '../context.js';
import type { TupleManager } from '../space/tuple-manager.js';
import { compareEpochs, type Epoch, type Location } from './directory.js';
import type { Neighbours } from './neighbours.js';

interface Gate {
  readonly epoch: Epoch;
  readonly awaited: Set<string>;
  progressAtMs: number;
  timer: Timer | undefined;
}

/**
 * The part of HOPAM that keeps events in order. Mailboxes follow a device by themselves, and calls are put in order by
 * their receiver. But a subscriber cannot tell that an event is missing, so its new host holds events back until every
 * other mediator has handed over those that it had, and then delivers them all by their stamps.
 */
export class Handover {
  readonly #context: Context;
  readonly #neighbours: Neighbours;
  readonly #tuples: TupleManager;
  readonly #gates = new Map<string, Gate>();

  constructor(context: Context, neighbours: Neighbours, tuples: TupleManager) {
    this.#context = context;
    this.#neighbours = neighbours;
    this.#tuples = tuples;
  }

  isHolding(device: string): boolean {
    return this.#gates.has(device);
  }

  /** A subscriber is attaching here. Its last host is waited for even if it cannot be reached just now. */
  begin(device: string, epoch: Epoch, lastHost: string): void {
    this.abandon(device);
    const awaited = new Set(this.#neighbours.reachable);
    if (this.#neighbours.knows(lastHost)) awaited.add(lastHost);
    if (awaited.size === 0) return;
    const gate: Gate = { epoch, awaited, progressAtMs: this.#context.clock.now(), timer: undefined };
    this.#gates.set(device, gate);
    this.#watch(device, gate);
  }

  /** An event for the device came from `domain`. A long backlog that is on its way is worth waiting for. */
  progress(device: string, domain: string): void {
    const gate = this.#gates.get(device);
    if (gate?.awaited.has(domain) === true) gate.progressAtMs = this.#context.clock.now();
  }

  handed(domain: string, handed: Handed): void {
    const gate = this.#gates.get(handed.device);
    if (gate === undefined || compareEpochs(handed, gate.epoch) !== 0) return;
    gate.awaited.delete(domain);
    if (gate.awaited.size === 0) this.#open(handed.device);
  }

  /** A subscriber attached elsewhere: tells its host once our events for it have been sent. */
  handOver({ device, host, generation, attachment }: Location): void {
    const hop = this.#neighbours.hopTo(host);
    if (hop === undefined) return;
    const report = (): void => hop.control({ case: 'handed', value: { device, generation, attachment } });
    const lane = this.#tuples.find(device)?.lanes.get(EVENT_LANE);
    if (lane === undefined) report();
    else lane.whenDrained(report, { orBlocked: false });
  }

  abandon(device: string): void {
    this.#gates.get(device)?.timer?.cancel();
    this.#gates.delete(device);
  }

  close(): void {
    for (const device of [...this.#gates.keys()]) this.abandon(device);
  }

  #watch(device: string, gate: Gate): void {
    const { clock, limits } = this.#context;
    const remainingMs = gate.progressAtMs + limits.causalWaitMs - clock.now();
    if (remainingMs <= 0) this.#open(device);
    else if (remainingMs < Infinity) gate.timer = clock.after(remainingMs, () => this.#watch(device, gate));
  }

  #open(device: string): void {
    this.abandon(device);
    this.#tuples.find(device)?.reroute();
  }
}
