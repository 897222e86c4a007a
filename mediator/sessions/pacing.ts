import { Alarm, type Clock } from '../../shared/base/clock.js';
import { WINDOW_TUPLES } from '../../shared/protocol/scheduler.js';
import type { Basics } from '../contracts.js';

/** A sender whose tuples wait longer than this at two reviews is slowed down. It may then have twice as much on its way. */
export const LATE_MS = 100;
const REVIEW_MS = 100;
/** Tuples also wait in the socket, out of sight. So there is time to spare only when no flow has been late for this long. */
const CALM_MS = 1_000;
/** By how much a window grows in a review and a round trip while it is prompt, and by how much when all is calm. */
const GROWTH = { prompt: 1.15, calm: 2 } as const;
/** A sender fills its outbox whenever its rate looks good, so the rate is taken over this long, and not by one review. */
const RATE_MEMORY_MS = 1_500;
/** A sender is told of its pace again when that has changed by this factor. */
const NEWS = 1.25;
/** And after this long in any case: one in another domain may have connected anew, and forgotten it. */
const REMINDER_MS = 1_000;
/** A sender that was turned down backs off for up to 2 s. Its window must not have grown again when it comes back. */
const CEILING_MS = 3_000;
export const LEAST_PACE_TUPLES = 8;
const WARNING_INTERVAL_MS = 60_000;
const NAMED_SENDERS = 3;

/** What a sender is told. */
export interface Pace {
  /** How many each of its queues may have in flight. */
  readonly tuples: number;
  /** How long the mediator takes over each of them, with everybody else's turns in between. */
  readonly tupleMs: number;
}

export const UNPACED: Pace = { tuples: WINDOW_TUPLES, tupleMs: 0 };

/** A device that can be slowed down. */
export interface Sender {
  readonly name: string;
  rttMs(): number;
  tell(pace: Pace): void;
}

/** What waits of one sender at one priority. */
export interface Backlog {
  readonly size: number;
  /** Infinity if nothing waits. */
  readonly firstSinceMs: number;
  /** Counts those that have waited and were still alive. The dead go quickly, and would only bring on more of them. */
  readonly takenCount: number;
  /** What it waits for stands still, which says nothing of the rate. Its pace stays as it is meanwhile. */
  readonly isStalled?: boolean;
  /** Brings these figures up to date, where they are reckoned and not counted. */
  measure?(): void;
}

/** What senders wait for. */
export interface Carrier {
  /** As the log has it. */
  readonly name: string;
  /** One that moves tuples in `lumps` shows its rate only over all the time that a backlog has waited. */
  readonly motion: 'steady' | 'lumps';
  /** It needs this long to get up to speed, so a backlog has that much longer. */
  rampMs(): number;
}

interface Review {
  readonly nowMs: number;
  readonly elapsedMs: number;
  readonly meanTaken: number;
  readonly isCalm: boolean;
}

/** The tuples that a sender gets through in a millisecond. Its turns may be few and far between, so it is taken to get at least the mean of all. */
class Rate {
  #own = 0;
  #mean = 0;
  #spanMs = 0;

  get perMs(): number {
    return Math.max(1, this.#own, this.#mean) / this.#spanMs;
  }

  add(taken: number, { elapsedMs, meanTaken }: Review): void {
    const kept = Math.exp(-elapsedMs / RATE_MEMORY_MS);
    this.#own = kept * this.#own + taken;
    this.#mean = kept * this.#mean + meanTaken;
    // The sender refuses calls by this figure, and the first review may have met a pause.
    this.#spanMs = kept * this.#spanMs + (this.#spanMs === 0 ? elapsedMs / 2 : elapsedMs);
  }

  raise(factor: number): void {
    this.#spanMs /= factor;
  }
}

/** Fits one sender's pace to what its backlog has been getting. */
class Throttle {
  pace = UNPACED;
  #told = UNPACED;
  #toldAtMs = -Infinity;
  #rate = new Rate();
  #reviewedCount: number;
  #ceiling = { tuples: Infinity, untilMs: -Infinity };
  /** One long wait may come of a pause, after which the backlog drains at once. */
  #lastReview: 'prompt' | 'late' = 'prompt';

  constructor(
    readonly backlog: Backlog,
    readonly sender: Sender,
    readonly carrier: Carrier,
  ) {
    backlog.measure?.();
    this.#reviewedCount = backlog.takenCount;
  }

  get isPaced(): boolean {
    return this.pace !== UNPACED;
  }

  get takenSinceReview(): number {
    return this.backlog.takenCount - this.#reviewedCount;
  }

  isLateAt(nowMs: number): boolean {
    return nowMs - this.backlog.firstSinceMs > LATE_MS + (this.isPaced ? 0 : this.carrier.rampMs());
  }

  get isFrozen(): boolean {
    return this.isPaced && this.backlog.isStalled === true;
  }

  halve(nowMs: number): void {
    this.#ceiling = { tuples: Math.min(this.backlog.size, this.pace.tuples) / 2, untilMs: nowMs + CEILING_MS };
    this.#set(this.#ceiling.tuples, this.pace.tupleMs, nowMs);
  }

  review(review: Review): void {
    if (this.isFrozen) return;
    const { nowMs, isCalm } = review;
    const growth = GROWTH[isCalm ? 'calm' : 'prompt'] ** (REVIEW_MS / (REVIEW_MS + this.sender.rttMs()));
    const isLate = this.isLateAt(nowMs);
    const isWaiting = this.backlog.firstSinceMs < Infinity;
    if (!this.isPaced && !(isWaiting && this.carrier.motion === 'lumps')) this.#rate = new Rate();
    const rate = this.#rate;
    // With nothing waiting, what was taken shows how much the sender had to send, and not how much it could get through.
    if (this.pace.tupleMs > 0 && (isCalm || this.backlog.size === 0)) rate.raise(growth);
    else if (isWaiting) rate.add(this.takenSinceReview, review);
    if (isLate && (this.#lastReview === 'late' || this.isPaced))
      this.#set((2 * LATE_MS + this.sender.rttMs()) * rate.perMs, 1 / rate.perMs, nowMs);
    else if (this.isPaced) this.#set(growth * this.pace.tuples, 1 / rate.perMs, nowMs);
    this.#lastReview = isLate ? 'late' : 'prompt';
    this.#reviewedCount = this.backlog.takenCount;
  }

  #set(wanted: number, tupleMs: number, nowMs: number): void {
    const tuples = nowMs < this.#ceiling.untilMs ? Math.min(wanted, this.#ceiling.tuples) : wanted;
    const pace = tuples >= WINDOW_TUPLES ? UNPACED : { tuples: Math.max(LEAST_PACE_TUPLES, tuples), tupleMs };
    const differs = (key: keyof Pace): boolean =>
      pace[key] > NEWS * this.#told[key] || NEWS * pace[key] < this.#told[key];
    this.pace = pace;
    const isDue = differs('tuples') || differs('tupleMs') || nowMs - this.#toldAtMs >= REMINDER_MS;
    if (pace === UNPACED ? this.#told === UNPACED : !isDue) return;
    this.#told = pace;
    this.#toldAtMs = nowMs;
    this.sender.tell({ ...pace, tuples: Math.round(pace.tuples) });
  }
}

/** Slows down the senders whose tuples keep waiting for one carrier, so that the rest waits in their outboxes. */
export class Pacer {
  readonly #clock: Clock;
  readonly #log: Basics['log'];
  readonly #carrier: Carrier;
  readonly #throttles = new Map<Backlog, Throttle>();
  readonly #alarm: Alarm;
  #reviewedAtMs = 0;
  #lateAtMs = -Infinity;
  #warnedAtMs = -Infinity;

  constructor({ clock, log }: Pick<Basics, 'clock' | 'log'>, carrier: Carrier) {
    this.#carrier = carrier;
    this.#clock = clock;
    this.#log = log;
    this.#alarm = new Alarm(clock, () => this.#review());
  }

  get pacedCount(): number {
    return this.#paced.length;
  }

  get #paced(): Throttle[] {
    return [...this.#throttles.values()].filter(({ isPaced }) => isPaced);
  }

  /** Reviews the backlog until it is small and its sender is at full speed. */
  watch(backlog: Backlog, sender: Sender): void {
    if (this.#throttles.has(backlog)) return;
    if (this.#throttles.size === 0) this.#planReview(this.#clock.now());
    this.#throttles.set(backlog, new Throttle(backlog, sender, this.#carrier));
  }

  isWatching(backlog: Backlog): boolean {
    return this.#throttles.has(backlog);
  }

  /** The backlog has outgrown its room, and is about to be turned down. */
  overflowed(backlog: Backlog, sender: Sender): void {
    this.#lateAtMs = this.#clock.now();
    this.watch(backlog, sender);
    this.#throttles.get(backlog)?.halve(this.#lateAtMs);
  }

  forget(backlog: Backlog): void {
    this.#throttles.delete(backlog);
  }

  close(): void {
    this.#throttles.clear();
    this.#alarm.cancel();
  }

  #planReview(nowMs: number): void {
    this.#reviewedAtMs = nowMs;
    this.#alarm.cancel();
    this.#alarm.ringBy(nowMs + REVIEW_MS);
  }

  #review(): void {
    const [nowMs, throttles] = [this.#clock.now(), this.#throttles];
    let taken = 0;
    for (const throttle of throttles.values()) {
      throttle.backlog.measure?.();
      taken += throttle.takenSinceReview;
      if (throttle.isLateAt(nowMs) || throttle.isFrozen) this.#lateAtMs = nowMs;
    }
    const isCalm = nowMs - this.#lateAtMs > CALM_MS;
    const review = { nowMs, elapsedMs: nowMs - this.#reviewedAtMs, meanTaken: taken / throttles.size, isCalm };
    for (const [backlog, throttle] of throttles) {
      throttle.review(review);
      if (!throttle.isPaced && backlog.size <= LEAST_PACE_TUPLES) throttles.delete(backlog);
    }
    if (throttles.size > 0) this.#planReview(nowMs);
    if (!isCalm && nowMs - this.#warnedAtMs >= WARNING_INTERVAL_MS) this.#warn(nowMs);
  }

  #warn(nowMs: number): void {
    const paced = this.#paced.sort((a, b) => b.backlog.size - a.backlog.size);
    if (paced.length === 0) return;
    this.#warnedAtMs = nowMs;
    const busiest = [...new Set(paced.slice(0, NAMED_SENDERS).map(({ sender }) => sender.name))].join();
    const waiting = paced.reduce((sum, { backlog }) => sum + backlog.size, 0);
    this.#log.warn(
      { senders: paced.length, waiting, busiest },
      `Devices offer more than ${this.#carrier.name} carries, and are slowed down.`,
    );
  }
}
