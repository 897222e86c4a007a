import type { Timer } from '../../shared/base/clock.js';
import { firstChannelOf, LEVELS } from '../../shared/base/pipe.js';
import type { Handed } from '../../shared/protocol/gen/pdu_pb.js';
import { EVENT_LANE, laneKeyOf } from '../../shared/protocol/tuple.js';
import type { Needs } from '../store/journal.js';
import type { TupleManager } from '../queues/tuple-manager.js';
import { compareEpochs, type Directory, type Epoch, type Location } from './directory.js';
import type { Neighbours } from './neighbours.js';
import type { Routes } from './routes.js';

type Context = Needs<'clock' | 'limits' | 'observer'>;

/** A device for which some mediators have yet to hand over their events of one level. */
interface Gate {
  readonly device: string;
  readonly level: number;
  readonly epoch: Epoch;
  readonly awaited: Set<string>;
  progressAtMs: number;
  /** Set while events are held back. Afterwards they go ahead of whatever is still awaited. */
  isHolding: boolean;
  timer: Timer | undefined;
}

interface HandoverParts {
  readonly directory: Directory;
  readonly neighbours: Neighbours;
  readonly routes: Pick<Routes, 'hostOf'>;
  readonly tuples: TupleManager;
}

/**
 * The part of HOPAM that keeps events in order. Mailboxes are pointed at where a device is, and calls are put in order by
 * their receiver. But a subscriber cannot tell that an event is missing, so its new host holds events back until every
 * other mediator has handed over those that it had, and then delivers them all by their stamps. Each priority waits only
 * for its own.
 */
export class Handover {
  readonly #context: Context;
  readonly #neighbours: Neighbours;
  readonly #tuples: TupleManager;
  readonly #gates = LEVELS.map(() => new Map<string, Gate>());

  constructor(context: Context, { directory, neighbours, routes, tuples }: HandoverParts) {
    this.#context = context;
    this.#neighbours = neighbours;
    this.#tuples = tuples;
    directory.listen({
      located: (device, now, before) => {
        if (now === undefined || before === undefined || now.host === before.host) return;
        const { from, atMs } = now.came ?? { from: before.host, atMs: context.clock.now() };
        context.observer.moved({ device, from, to: now.host, atMs, backlog: tuples.find(device)?.count ?? 0 });
      },
      reattached: (device, now) => {
        tuples.find(device)?.reroute();
        if (now !== undefined && directory.hasSubscriptions(device)) this.handOver(now, LEVELS);
      },
      reachabilityChanged: (domain) => {
        for (const mailbox of tuples.all()) if (routes.hostOf(mailbox.name) === domain) mailbox.reroute();
      },
    });
  }

  isHolding(device: string, level: number): boolean {
    return this.#gates[level]?.get(device)?.isHolding === true;
  }

  isIncomplete(device: string, level: number): boolean {
    return this.#gates[level]?.has(device) === true;
  }

  /** A subscriber is attaching here. */
  begin(device: string, epoch: Epoch): void {
    this.abandon(device);
    const domains = [...this.#neighbours.reachable, ...this.#neighbours.unreachable];
    if (domains.length > 0) for (const level of LEVELS) this.await(device, level, epoch, domains);
  }

  /** Holds the device's events of the level until those domains say that they have sent all of their own. */
  await(device: string, level: number, epoch: Epoch, domains: readonly string[]): void {
    const gate = this.#gates[level]?.get(device) ?? {
      device,
      level,
      epoch,
      awaited: new Set<string>(),
      progressAtMs: 0,
      isHolding: false,
      timer: undefined,
    };
    this.#gates[level]?.set(device, gate);
    for (const domain of domains) gate.awaited.add(domain);
    gate.progressAtMs = this.#context.clock.now();
    this.#review(gate);
  }

  /** An event for the device came from `domain`. A long backlog that is on its way is worth waiting for. */
  progress(device: string, level: number, domain: string): void {
    const gate = this.#gates[level]?.get(device);
    if (gate?.isHolding === true && gate.awaited.has(domain)) gate.progressAtMs = this.#context.clock.now();
  }

  handed(domain: string, handed: Handed, level: number): void {
    const gate = this.#gates[level]?.get(handed.device);
    if (gate === undefined || compareEpochs(handed, gate.epoch) !== 0) return;
    gate.awaited.delete(domain);
    if (gate.isHolding || gate.awaited.size === 0) this.#review(gate);
  }

  /** A subscriber attached elsewhere: tells its host once our events for it have been sent, behind those of each level. */
  handOver({ device, host, generation, attachment }: Location, levels: readonly number[], request = 0): void {
    const hop = this.#neighbours.hopTo(host);
    if (hop === undefined) return;
    const report = (handed: number[], channel?: number): void =>
      hop.control({ case: 'handed', value: { device, generation, attachment, request, levels: handed } }, channel);
    const unused: number[] = [];
    for (const level of levels) {
      const lane = this.#tuples.find(device)?.lanes.get(laneKeyOf(EVENT_LANE, level));
      if (lane === undefined) unused.push(level);
      else lane.whenDrained(() => report([level], firstChannelOf(level)), { orBlocked: false, orMoved: false });
    }
    if (unused.length > 0) report(unused);
  }

  /** A pipe to the domain has opened. If it has said that it has handed a device's events over, that was lost. */
  askAgain(domain: string): void {
    const levelsOf = new Map<string, number[]>();
    for (const gates of this.#gates) {
      for (const { device, level, awaited } of gates.values())
        if (awaited.has(domain)) levelsOf.set(device, [...(levelsOf.get(device) ?? []), level]);
    }
    for (const [device, levels] of levelsOf)
      this.#neighbours.hopTo(domain)?.control({ case: 'askHanded', value: { device, levels } });
  }

  /** The domain is retired, and will hand nothing over. */
  stopAwaiting(domain: string): void {
    for (const gate of this.#gates.flatMap((gates) => [...gates.values()]))
      if (gate.awaited.delete(domain)) this.#review(gate);
  }

  abandon(device: string): void {
    for (const gates of this.#gates) {
      gates.get(device)?.timer?.cancel();
      gates.delete(device);
    }
  }

  close(): void {
    for (const gates of this.#gates) for (const device of [...gates.keys()]) this.abandon(device);
  }

  /** What a mediator has held ever since it was cut off has had its wait already. */
  #review(gate: Gate): void {
    const { clock, limits } = this.#context;
    const waitsFromMs = [...gate.awaited].map((domain) =>
      Math.min(gate.progressAtMs, this.#neighbours.unreachableSince(domain)),
    );
    const remainingMs = gate.awaited.size === 0 ? 0 : Math.max(...waitsFromMs) + limits.causalWaitMs - clock.now();
    const wasHolding = gate.isHolding;
    gate.timer?.cancel();
    gate.isHolding = remainingMs > 0;
    if (gate.awaited.size === 0) this.#gates[gate.level]?.delete(gate.device);
    if (gate.isHolding && remainingMs < Infinity) gate.timer = clock.after(remainingMs, () => this.#review(gate));
    if (gate.isHolding !== wasHolding) this.#tuples.find(gate.device)?.reroute();
  }
}
