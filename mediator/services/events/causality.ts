import { Alarm } from '../../../shared/base/clock.js';
import { firstChannelOf, LEVELS } from '../../../shared/base/pipe.js';
import { isCount } from '../../../shared/protocol/event-header.js';
import type { Progress } from '../../../shared/protocol/gen/pdu_pb.js';
import type { Tuple } from '../../../shared/protocol/tuple.js';
import type { Needs } from '../../store/journal.js';
import type { CausalReadiness } from '../../queues/event-queue.js';
import type { Neighbours } from '../../routing/neighbours.js';

type Context = Needs<'domain' | 'clock' | 'limits' | 'journal'>;

/** Longer than it takes the devices of a restarted mediator to notice, reconnect and send their events again. */
const RESENDING_MS = 15_000;

/** What is known here of the events of one level that were published at one mediator. */
interface Source {
  readonly domain: string;
  readonly level: number;
  /** Every one for a device here has arrived, up to this count. */
  through: number;
  /** False while events that it lost in a restart may be coming again. */
  isSettled: boolean;
  /** Of the run of its mediator that was last linked. */
  incarnation: string;
  /** Up to this count they have been waited for long enough. */
  assumed: number;
  /** The counts being waited for, rising, each with the end of its wait. */
  readonly needs: { readonly count: number; readonly untilMs: number }[];
  highestNeed: number;
  isAsked: boolean;
}

/**
 * Causal order. Each mediator counts the events published at it, and an event names the counts in its past. A host
 * delivers it once those mediators have sent all that they had counted by then; by that time its predecessors are in
 * the subscriber's lane, and sort before it by their stamps. It waits only for events of its own priority.
 */
export class Causality {
  /** Of the last event published here. It starts above any count of an earlier run. */
  count: number;
  readonly #context: Context;
  readonly #neighbours: Neighbours;
  /** By domain, and then by level. */
  readonly #sources = new Map<string, Source[]>();
  readonly #stalled = new Set<() => void>();
  readonly #alarm: Alarm;
  readonly #settlingAlarm: Alarm;

  constructor(context: Context, neighbours: Neighbours) {
    const { clock, journal } = context;
    this.#context = context;
    this.#neighbours = neighbours;
    this.count = Math.max(0, Math.floor(journal.time.toStoreTime(clock.now()) * 1000)) % 2 ** 51;
    this.#setSettled(true);
    this.#alarm = new Alarm(clock, () => this.#giveUpOverdue());
    this.#settlingAlarm = new Alarm(clock, () => {
      this.#setSettled(true);
      for (const level of LEVELS)
        neighbours.broadcast({ case: 'progress', value: { settled: true, levels: [level] } }, firstChannelOf(level));
      this.#wake();
    });
  }

  get isSettled(): boolean {
    return this.#sourcesOf(this.#context.domain).every(({ isSettled }) => isSettled);
  }

  /** Devices were connected when this mediator stopped, so events that it held only in memory will come again. */
  awaitResending(): void {
    const { clock, limits } = this.#context;
    this.#setSettled(false);
    this.#settlingAlarm.ringBy(clock.now() + Math.min(limits.causalWaitMs, RESENDING_MS));
  }

  /** Someone has seen this count of ours. After a wrong clock it may be above the present one. */
  catchUpWith(count: number): void {
    if (isCount(count)) this.count = Math.max(this.count, count);
  }

  /** Whether the event may be delivered. On 'wait', `resume` is called when that may have changed. */
  judge({ event: { past, origin }, route }: Tuple, resume?: () => void): CausalReadiness {
    let readiness: CausalReadiness = 'ready';
    for (const { domain, count } of past) {
      // There is no waiting for a mediator that this one has never heard of, as after losing its disk.
      if (!this.#sources.has(domain) && !this.#neighbours.knows(domain)) {
        if (readiness === 'ready') readiness = 'ahead';
        continue;
      }
      const source = this.#sourcesOf(domain)[route.level];
      if (source === undefined) continue;
      // What its own mediator counted before it came along the same lane.
      if (source.isSettled && (count <= source.through || domain === origin?.domain)) continue;
      if (count > source.highestNeed) this.#need(source, count);
      if (count > source.assumed) readiness = 'wait';
      else if (readiness === 'ready') readiness = 'ahead';
    }
    if (readiness === 'wait' && resume !== undefined) this.#stalled.add(resume);
    return readiness;
  }

  /** Whether an event that comes now, over a pipe that opened at `linkedAtMs`, may have been overtaken on its way. */
  wasHeldUp({ event: { origin }, leaseMs, route }: Tuple, expiresAtMs: number, linkedAtMs: number): boolean {
    const { clock, limits } = this.#context;
    const writtenAtMs = expiresAtMs - leaseMs;
    if (writtenAtMs < linkedAtMs) return true;
    if (origin !== undefined && origin.count <= (this.#sources.get(origin.domain)?.[route.level]?.assumed ?? -1))
      return true;
    // Its subscriber may have come from a host that gave up waiting.
    return clock.now() - writtenAtMs > limits.causalWaitMs && this.#neighbours.hadTroubleSince(writtenAtMs);
  }

  progress(domain: string, { through, settled, levels }: Progress): void {
    for (const source of this.#sourcesOf(domain)) {
      if (!levels.includes(source.level)) continue;
      source.isSettled = settled;
      if (through > 0 && isCount(through)) [source.through, source.isAsked] = [through, false];
      while (settled && (source.needs[0]?.count ?? Infinity) <= source.through) source.needs.shift();
      this.#ask(source);
    }
    this.#wake();
  }

  /** The link came up or went down. The mediator at its end may be a new run, which counts anew. */
  relinked(domain: string): void {
    const { incarnation = '' } = this.#neighbours.acquaintanceOf(domain) ?? {};
    for (const source of this.#sourcesOf(domain)) {
      source.isAsked = false;
      if (this.#neighbours.hopTo(domain) === undefined) continue;
      // A run that has settled stays so, and does not say it again.
      source.isSettled &&= source.incarnation === incarnation;
      [source.through, source.incarnation] = [0, incarnation];
      source.highestNeed = source.needs.at(-1)?.count ?? source.assumed;
      this.#ask(source);
    }
  }

  close(): void {
    this.#alarm.cancel();
    this.#settlingAlarm.cancel();
  }

  #setSettled(isSettled: boolean): void {
    for (const own of this.#sourcesOf(this.#context.domain)) [own.through, own.isSettled] = [Infinity, isSettled];
  }

  #need(source: Source, count: number): void {
    const { clock, limits } = this.#context;
    const untilMs = Math.min(clock.now(), this.#neighbours.unreachableSince(source.domain)) + limits.causalWaitMs;
    source.highestNeed = count;
    if (untilMs <= clock.now()) source.assumed = count;
    else {
      source.needs.push({ count, untilMs });
      this.#alarm.ringBy(untilMs);
    }
    this.#ask(source);
  }

  /** Progress is asked for, not announced, so that an event which nobody here wants causes no traffic. */
  #ask(source: Source): void {
    const hop = this.#neighbours.hopTo(source.domain);
    if (hop === undefined || source.isAsked || source.highestNeed <= source.through) return;
    source.isAsked = true;
    hop.control({ case: 'askProgress', value: { count: source.highestNeed, level: source.level } });
  }

  #giveUpOverdue(): void {
    const nowMs = this.#context.clock.now();
    for (const source of [...this.#sources.values()].flat()) {
      const overdue = source.needs.findLastIndex(({ untilMs }) => untilMs <= nowMs);
      source.assumed = Math.max(source.assumed, source.needs.splice(0, overdue + 1).at(-1)?.count ?? 0);
      this.#alarm.ringBy(source.needs[0]?.untilMs ?? Infinity);
    }
    this.#wake();
  }

  #wake(): void {
    const stalled = [...this.#stalled];
    this.#stalled.clear();
    for (const resume of stalled) resume();
  }

  #sourcesOf(domain: string): Source[] {
    let sources = this.#sources.get(domain);
    if (sources === undefined) {
      const unknown = { domain, through: 0, isSettled: false, assumed: 0, highestNeed: 0, isAsked: false };
      sources = LEVELS.map((level) => ({ ...unknown, level, incarnation: '', needs: [] }));
      this.#sources.set(domain, sources);
    }
    return sources;
  }
}
