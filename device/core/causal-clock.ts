import { create } from '@bufbuild/protobuf';
import type { Clock } from '../../shared/base/clock.js';
import { isCount, MOST_POSITIONS } from '../../shared/protocol/event-header.js';
import { type Note, type Position, PositionSchema } from '../../shared/protocol/gen/pdu_pb.js';
import type { TupleFields } from '../../shared/protocol/tuple.js';

/** Stamps start from the wall clock, so that backlogs merge roughly by time. These keep a wrong date harmless. */
const HIGHEST_STAMP_HINT = 2 ** 52;
const HIGHEST_STAMP_BELIEVED = 2 ** 52 + 2 ** 51;
const MOST_RETIRED = 4096;
/** An age errs high, so this is only for the drift of clocks. */
const AGE_MARGIN_MS = 1_000;

type Event = Pick<TupleFields, 'route' | 'stamp' | 'event'>;

/** The events of one level that this device has published and received. */
interface History {
  readonly counts: Map<string, number>;
  /** The counts as positions, until they change. */
  past: Position[] | undefined;
  highestReceived: number;
  /** The highest stamp of an event that was delivered without waiting for all that came before it. */
  highestAhead: number;
  /** When the last such event came. */
  aheadAtMs: number;
}

/** What this device has published and received, which is what its next event of the same priority comes after. */
export class CausalClock {
  readonly #clock: Clock;
  readonly #histories = new Map<number, History>();
  /** Remembered, because events that name them go on arriving for as long as their leases last. */
  readonly #retired = new Set<string>();
  #lastStamp = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  pastAt(level: number): Position[] {
    const history = this.#historyAt(level);
    return (history.past ??= [...history.counts].map(([domain, count]) => create(PositionSchema, { domain, count })));
  }

  nextStamp(): number {
    const hint = Math.min(Math.floor(this.#clock.wall()) * 1000, HIGHEST_STAMP_HINT);
    return (this.#lastStamp = Math.max(this.#lastStamp + 1, hint));
  }

  reach({ domain, count }: Pick<Position, 'domain' | 'count'>, level: number): void {
    const history = this.#historyAt(level);
    const known = history.counts.get(domain);
    if (!isCount(count) || count <= (known ?? 0)) return;
    if (known === undefined && (history.counts.size >= MOST_POSITIONS || this.#retired.has(domain))) return;
    history.counts.set(domain, count);
    history.past = undefined;
  }

  /** Nobody waits for a retired domain, so events need not name it. */
  shed(domains: readonly string[]): void {
    for (const domain of domains) {
      if (this.#retired.size < MOST_RETIRED) this.#retired.add(domain);
      for (const history of this.#histories.values()) if (history.counts.delete(domain)) history.past = undefined;
    }
  }

  observe({ route, stamp, event: { past, origin } }: Event): void {
    this.#lastStamp = Math.max(this.#lastStamp, Math.min(stamp, HIGHEST_STAMP_BELIEVED));
    for (const position of past) this.reach(position, route.level);
    if (origin !== undefined) this.reach(origin, route.level);
  }

  /** Returns whether an event of its priority that came after this one may have been delivered already. */
  receive(tuple: Event, { ahead, doubtful }: Pick<Note, 'ahead' | 'doubtful'>, writtenAtMs: number): boolean {
    const { stamp, route } = tuple;
    const history = this.#historyAt(route.level);
    // A stamp from a slow clock stays lower for long, but nothing is overtaken by what came before it was written.
    const highestAhead = writtenAtMs > history.aheadAtMs + AGE_MARGIN_MS ? 0 : history.highestAhead;
    const isLate = stamp < (doubtful ? history.highestReceived : highestAhead);
    this.observe(tuple);
    history.highestReceived = Math.max(history.highestReceived, stamp);
    if (ahead) history.highestAhead = Math.max(history.highestAhead, stamp);
    if (ahead) history.aheadAtMs = this.#clock.now();
    return isLate;
  }

  #historyAt(level: number): History {
    let history = this.#histories.get(level);
    if (history === undefined) {
      history = { counts: new Map(), past: undefined, highestReceived: 0, highestAhead: 0, aheadAtMs: -Infinity };
      this.#histories.set(level, history);
    }
    return history;
  }
}
