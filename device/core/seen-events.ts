import { type Clock, Deadlines, type Scheduled } from '../../shared/base/clock.js';
import { RangeSet } from '../../shared/base/collections.js';
import { MARK_GRACE_MS } from '../../shared/protocol/intake.js';
import type { Tuple } from '../../shared/protocol/tuple.js';

/** A subscriber gets only some of a publisher's events, so what it has seen has gaps. This many runs are remembered. */
const WINDOW_RUNS = 16_384;

interface Publisher extends Scheduled {
  readonly key: string;
  readonly seen: RangeSet;
  /** Of the events up to here, nothing is remembered. */
  forgottenSeq: number;
  expiresAtMs: number;
}

/** Tells new events from copies of those already received. */
export class SeenEvents {
  readonly #publishers = new Map<string, Publisher>();
  readonly #idle: Deadlines<Publisher>;

  constructor(clock: Clock) {
    this.#idle = new Deadlines(clock, (publisher) => {
      if (publisher.expiresAtMs > clock.now()) this.#idle.set(publisher, publisher.expiresAtMs);
      else this.#publishers.delete(publisher.key);
    });
  }

  /** 'late' is new, but behind a later event of its publisher. 'unknown' is too old to tell. */
  judge({ route, seq }: Tuple): 'new' | 'late' | 'duplicate' | 'unknown' {
    const publisher = this.#publishers.get(route.streamKey);
    if (publisher === undefined || seq > publisher.seen.highest) return 'new';
    return seq <= publisher.forgottenSeq ? 'unknown' : publisher.seen.has(seq) ? 'duplicate' : 'late';
  }

  add({ route, seq }: Tuple, expiresAtMs: number): void {
    const key = route.streamKey;
    let publisher = this.#publishers.get(key);
    if (publisher === undefined) {
      publisher = { key, seen: new RangeSet(), forgottenSeq: 0, expiresAtMs: 0, dueAtMs: 0, heapIndex: -1 };
      this.#publishers.set(key, publisher);
      this.#idle.set(publisher, expiresAtMs + MARK_GRACE_MS);
    }
    publisher.seen.add(seq);
    publisher.expiresAtMs = Math.max(publisher.expiresAtMs, expiresAtMs + MARK_GRACE_MS);
    // Halving at once keeps the cost of forgetting constant for each event.
    if (publisher.seen.runs >= 2 * WINDOW_RUNS) publisher.forgottenSeq = publisher.seen.keepHighest(WINDOW_RUNS);
  }

  close(): void {
    this.#idle.clear();
  }
}
