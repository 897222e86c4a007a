import { Alarm, type Clock } from '../../shared/base/clock.js';
import type { Upstream } from '../../shared/protocol/hop.js';
import type { Entry } from './entry.js';

/** This many copies are quickly stored. Each further one earns them all more time, up to the longest. */
const FEW_COPIES = 32;
const REPRIEVE_MS = { perCopy: 2, longest: 2_000 } as const;
const CHECK_MS = 20;

interface Reprieve {
  readonly sinceMs: number;
  readonly entries: Entry[];
}

function reprieveMsOf({ unsafeCopies = 0 }: Upstream): number {
  return Math.min((unsafeCopies - FEW_COPIES) * REPRIEVE_MS.perCopy, REPRIEVE_MS.longest);
}

/**
 * Puts off storing an event's copies while many are unconsumed. They are then most likely late for being many, and
 * storing them would cost more than delivering them. A few stragglers are stored as soon as the rest have gone.
 */
export class EventStoreDelay {
  readonly #clock: Clock;
  readonly #alarm: Alarm;
  readonly #byEvent = new Map<Upstream, Reprieve>();

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#alarm = new Alarm(clock, () => this.#check());
  }

  /** Stores the entry, now or after a reprieve. */
  overdue(entry: Entry): void {
    const { upstream } = entry;
    if (upstream === undefined || reprieveMsOf(upstream) <= 0) return entry.lane.store(entry);
    const reprieve = this.#byEvent.get(upstream);
    if (reprieve !== undefined) return void reprieve.entries.push(entry);
    const nowMs = this.#clock.now();
    this.#byEvent.set(upstream, { sinceMs: nowMs, entries: [entry] });
    this.#alarm.ringBy(nowMs + CHECK_MS);
  }

  clear(): void {
    this.#byEvent.clear();
    this.#alarm.cancel();
  }

  #check(): void {
    const nowMs = this.#clock.now();
    for (const [upstream, { sinceMs, entries }] of this.#byEvent) {
      if (nowMs < sinceMs + reprieveMsOf(upstream)) continue;
      this.#byEvent.delete(upstream);
      for (const entry of entries) if (entry.state !== 'gone') entry.lane.store(entry);
    }
    if (this.#byEvent.size > 0) this.#alarm.ringBy(nowMs + CHECK_MS);
  }
}
