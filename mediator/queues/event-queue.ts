import { Alarm, type Clock, Debt } from '../../shared/base/clock.js';
import type { Upstream } from '../../shared/protocol/hop.js';
import { AHEAD, EVENT_LANE, HELD_UP, mergeNotes, type Tuple } from '../../shared/protocol/tuple.js';
import { type Entry, Lane, type LaneCommons, type LaneOwner } from './lane.js';

/** This many copies are quickly stored. Each further one earns them all more time, up to the longest. */
const FEW_COPIES = 32;
const DELAY_MS = { perCopy: 2, longest: 2_000 } as const;
/** When such copies fall due at more than this rate, they are late for overload. Storing would feed that, and waits longer. */
const LATE_COPIES = { perSecond: 2_000, burstMs: 5_000, longestMs: 7_000 } as const;
const CHECK_MS = 20;

/** Whether an event's turn has come: 'ahead' is yes, but without the certainty that those before it have had theirs. */
export type CausalReadiness = 'ready' | 'ahead' | 'wait';

export interface EventCommons extends LaneCommons {
  /** The queues of events for other mediators that have not sent all they hold. */
  readonly backloggedEventLanes: Set<EventQueue>;
}

export interface EventQueueOwner extends LaneOwner {
  /** On 'wait', `resume` is called when that may have changed. */
  readinessOf(event: Tuple, resume?: () => void): CausalReadiness;
  /** Whether the event waited here for a host that may have gone on without it, until its subscriber came here. */
  wasHeldUp(event: Entry, readiness: CausalReadiness): boolean;
  /** The next mediator turned events down, and has to be told again when it has them all. */
  eventsTurnedDown(level: number): void;
}

/** A mailbox's events of one priority, in the order of their stamps. They stay in order only because they travel without gaps. */
export class EventQueue extends Lane {
  readonly whenFull = 'drop';
  readonly #backlogged: Set<EventQueue>;
  readonly #mailbox: EventQueueOwner;

  constructor(commons: EventCommons, mailbox: EventQueueOwner, level: number) {
    super(commons, mailbox, EVENT_LANE, level);
    this.#backlogged = commons.backloggedEventLanes;
    this.#mailbox = mailbox;
  }

  protected get addressee(): string {
    return this.#mailbox.isLocal ? '' : this.#mailbox.name;
  }

  protected rankOf({ stamp }: Tuple): number {
    return stamp;
  }

  protected noteFor(entry: Entry, event: Tuple): Uint8Array | undefined {
    const readiness = this.#mailbox.readinessOf(event, this.resume);
    if (readiness === 'wait') return undefined;
    const note = this.#mailbox.wasHeldUp(entry, readiness) ? mergeNotes(entry.note, HELD_UP) : entry.note;
    return readiness === 'ahead' ? mergeNotes(note, AHEAD) : note;
  }

  /** Its wait for its predecessors begins now, and not when it gets to the front. */
  protected override onQueued(event: Tuple): void {
    this.#mailbox.readinessOf(event);
  }

  /**
   * Those sent after it were turned down too. Those before it were taken, and keep their receipts: sent again, they would
   * use up the room again, and the same event would be turned down for ever.
   */
  protected override onTurnedDown({ number }: Entry, isFirst: boolean): void {
    this.recallFrom(number);
    if (isFirst) this.#mailbox.eventsTurnedDown(this.level);
  }

  protected override onBehind(isBehind: boolean): void {
    if (!isBehind) this.#backlogged.delete(this);
    else if (!this.#mailbox.isLocal) this.#backlogged.add(this);
  }
}

interface DelayedCopies {
  readonly sinceMs: number;
  readonly entries: Entry[];
}

function delayMsOf({ unsafeCopies = 0 }: Upstream): number {
  return Math.min((unsafeCopies - FEW_COPIES) * DELAY_MS.perCopy, DELAY_MS.longest);
}

/**
 * Puts off storing an event's copies while many are unconsumed. They are then most likely late for being many, and
 * storing them would cost more than delivering them. A few stragglers are stored as soon as the rest have gone.
 */
export class EventStoreDelay {
  readonly #clock: Clock;
  readonly #alarm: Alarm;
  readonly #byEvent = new Map<Upstream, DelayedCopies>();
  readonly #storing = new Debt();

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#alarm = new Alarm(clock, () => this.#check());
  }

  /** Stores the entry, now or after a delay. */
  overdue(entry: Entry): void {
    const { upstream } = entry;
    if (upstream === undefined || delayMsOf(upstream) <= 0) return entry.lane.store(entry);
    const delayed = this.#byEvent.get(upstream);
    if (delayed !== undefined) return void delayed.entries.push(entry);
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
    const { perSecond, burstMs, longestMs } = LATE_COPIES;
    for (const [upstream, { sinceMs, entries }] of this.#byEvent) {
      const isOverloaded = upstream.unsafeCopies !== 0 && this.#storing.paidAtMs - nowMs > burstMs;
      if (nowMs < sinceMs + (isOverloaded ? longestMs : delayMsOf(upstream))) continue;
      this.#byEvent.delete(upstream);
      const late = entries.filter(({ isGone }) => !isGone);
      this.#storing.add((1_000 * late.length) / perSecond, nowMs, 2 * burstMs);
      for (const entry of late) entry.lane.store(entry);
    }
    if (this.#byEvent.size > 0) this.#alarm.ringBy(nowMs + CHECK_MS);
  }
}
