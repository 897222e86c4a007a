import { create } from '@bufbuild/protobuf';
import type { Clock } from '../../shared/base/clock.js';
import { isCount, MOST_POSITIONS } from '../../shared/protocol/event-header.js';
import { type Note, type Position, PositionSchema } from '../../shared/protocol/gen/pdu_pb.js';
import type { TupleFields } from '../../shared/protocol/tuple.js';

/** Stamps start from the wall clock, so that backlogs merge roughly by time. These keep a wrong date harmless. */
const HIGHEST_STAMP_HINT = 2 ** 52;
const HIGHEST_STAMP_BELIEVED = 2 ** 52 + 2 ** 51;
const MOST_RETIRED = 4096;

type Event = Pick<TupleFields, 'stamp' | 'event'>;

/** What this device has published and received, which is what its next event comes after. */
export class CausalClock {
  readonly #clock: Clock;
  readonly #counts = new Map<string, number>();
  /** Remembered, because events that name them go on arriving for as long as their leases last. */
  readonly #retired = new Set<string>();
  #past: Position[] | undefined;
  #lastStamp = 0;
  #highestReceived = 0;
  /** The highest stamp of an event that was delivered without waiting for all that came before it. */
  #highestAhead = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get past(): Position[] {
    return (this.#past ??= [...this.#counts].map(([domain, count]) => create(PositionSchema, { domain, count })));
  }

  nextStamp(): number {
    const hint = Math.min(Math.floor(this.#clock.wall()) * 1000, HIGHEST_STAMP_HINT);
    return (this.#lastStamp = Math.max(this.#lastStamp + 1, hint));
  }

  reach({ domain, count }: Position): void {
    const known = this.#counts.get(domain);
    if (!isCount(count) || count <= (known ?? 0) || (known === undefined && this.#counts.size >= MOST_POSITIONS))
      return;
    if (known === undefined && this.#retired.has(domain)) return;
    this.#counts.set(domain, count);
    this.#past = undefined;
  }

  /** Nobody waits for a retired domain, so events need not name it. */
  shed(domains: readonly string[]): void {
    for (const domain of domains) {
      if (this.#retired.size < MOST_RETIRED) this.#retired.add(domain);
      if (this.#counts.delete(domain)) this.#past = undefined;
    }
  }

  observe({ stamp, event: { past, origin } }: Event): void {
    this.#lastStamp = Math.max(this.#lastStamp, Math.min(stamp, HIGHEST_STAMP_BELIEVED));
    for (const position of past) this.reach(position);
    if (origin !== undefined) this.reach(origin);
  }

  /** Returns whether an event that came after this one may have been delivered already. */
  receive(tuple: Event, { ahead, doubtful }: Pick<Note, 'ahead' | 'doubtful'>): boolean {
    const { stamp } = tuple;
    const isLate = stamp < (doubtful ? this.#highestReceived : this.#highestAhead);
    this.observe(tuple);
    this.#highestReceived = Math.max(this.#highestReceived, stamp);
    if (ahead) this.#highestAhead = Math.max(this.#highestAhead, stamp);
    return isLate;
  }
}
