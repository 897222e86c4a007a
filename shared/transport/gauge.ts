// Measures one direction of one pipe, for those who watch their quality of service. docs/reference/qos.md has the rules.
import { Alarm, type Clock } from '../base/clock.js';
import { LEVELS, type PipeMeasures } from '../base/pipe.js';
import { type Measurable, pad, type Quality } from '../protocol/qos.js';

const TICK_MS = 1_000;
const PROBING_TICK_MS = 50;
/** Probes are rationed by the pipe's keepalive, so that a link which was told to be quiet stays so. */
const SHORTEST_KEEPALIVE_MS = 3_000;
const PING_LEAD_MS = 100;
const LOWEST_LEVEL = LEVELS.length - 1;

/** So many probes at once, and one more for every so many keepalives. */
class Ration {
  readonly #most: number;
  readonly #keepalivesEach: number;
  #left: number;

  constructor(most: number, keepalivesEach: number) {
    this.#most = this.#left = most;
    this.#keepalivesEach = keepalivesEach;
  }

  earn(keepalives: number): void {
    this.#left = Math.min(this.#most, this.#left + keepalives / this.#keepalivesEach);
  }

  take(): boolean {
    if (this.#left < 1) return false;
    this.#left--;
    return true;
  }
}

const ROUND_TRIPS_KEPT = 5;

/** The median of the latest round trips, a second or more apart. */
class RoundTrips {
  readonly #latestMs: number[] = [];

  get medianMs(): number | undefined {
    return this.#latestMs.toSorted((a, b) => a - b)[this.#latestMs.length >> 1];
  }

  get spreadMs(): number {
    return Math.max(...this.#latestMs) - Math.min(...this.#latestMs);
  }

  add(rttMs: number): void {
    if (this.#latestMs.push(rttMs) > ROUND_TRIPS_KEPT) this.#latestMs.shift();
  }

  /** Whether the latest differs from the median by enough to matter to a bound. */
  isChanging(boundMs: number): boolean {
    const [latestMs, medianMs] = [this.#latestMs.at(-1), this.medianMs];
    if (latestMs === undefined || medianMs === undefined) return true;
    return Math.abs(latestMs - medianMs) > Math.max(boundMs, medianMs) / 2;
  }
}

/** A count is as long as it takes to lose this many packets at the bound, within these limits. */
const COUNT = { losses: 10, least: 40, most: 400 } as const;
const POOLED_COUNTS = 5;

/** The share of packets lost. It takes a count of many packets to tell, so counts that agree are pooled. */
class Losses {
  share: number | undefined;
  /** The count under way is needed now: it is the first, or the packets just before it spoke against the share. */
  isPressing = true;
  #pooledPackets = 0;
  #packets = 0;
  #lost = 0;
  #sinceLoss = 0;

  add(delivered: number, lost: number, bound: number): void {
    const share = this.share ?? 0;
    const isUnlikelyLoss = lost > 0 && share <= bound && this.#sinceLoss * bound < 0.5;
    this.#sinceLoss = lost > 0 ? 0 : this.#sinceLoss + delivered;
    const isUnlikelyRun = share > bound && this.#sinceLoss * share > 2;
    if (!this.isPressing && (isUnlikelyLoss || isUnlikelyRun)) {
      this.isPressing = true;
      this.#packets = this.#lost = 0;
      return;
    }
    this.#packets += delivered + lost;
    this.#lost += lost;
    const length = Math.min(COUNT.most, Math.max(COUNT.least, COUNT.losses / bound));
    // A count ends early once it is clear on which side of the bound it will fall.
    const isClear = this.#lost === 0 ? this.#packets >= 0.3 * length : this.#lost > 1.2 * bound * length + 1;
    if (this.#packets >= length || (this.isPressing && isClear)) this.#endCount(POOLED_COUNTS * length);
  }

  #endCount(mostPooled: number): void {
    const [share, packets] = [this.share ?? 0, this.#packets];
    const expected = share * packets;
    const agrees = Math.abs(this.#lost - expected) <= 2.5 * Math.sqrt(Math.max(expected, this.#lost));
    const pooled = agrees ? Math.min(this.#pooledPackets, mostPooled) : 0;
    this.share = (share * pooled + this.#lost) / (pooled + packets);
    this.#pooledPackets = pooled + packets;
    this.#packets = this.#lost = this.#sinceLoss = 0;
    this.isPressing = false;
  }
}

/** A trial offers this much of the bandwidth asked for, and ends once so much arrives. */
const TRIAL = { offered: 1.3, enough: 1.15 } as const;
/** What a window may need to open. */
const RAMP_ROUND_TRIPS = 8;
/** How often one full packet is timed, and how often a trial is made whatever that shows, in keepalives. */
const SOUNDING = { bytes: 1_000, keepalives: 10 } as const;
const TRIAL_KEEPALIVES = 2_400;

/** How much had been delivered by a moment. */
interface Mark {
  readonly atMs: number;
  readonly bytes: number;
}

function rateBetween(from: Mark, to: Mark): number {
  return (1_000 * (to.bytes - from.bytes)) / Math.max(1, to.atMs - from.atMs);
}

/** Pads a pipe's traffic up to a rate, until the pipe has shown whether it carries that. */
class Trial {
  readonly #beganAtMs: number;
  readonly #marks: Mark[];

  constructor(first: Mark) {
    this.#beganAtMs = first.atMs;
    this.#marks = [first];
  }

  /** Returns the bytes a second, once they are known. */
  step(hop: Measurable, now: Mark, bound: number, rttMs: number): number | undefined {
    const marks = this.#marks;
    const spanMs = Math.max(TICK_MS, 2 * rttMs);
    const sinceLastMs = now.atMs - (marks.at(-1) ?? now).atMs;
    marks.push(now);
    while (now.atMs - (marks[1] ?? now).atMs >= spanMs) marks.shift();
    const rate = rateBetween(marks[0] ?? now, now);
    const tookMs = now.atMs - this.#beganAtMs;
    if (tookMs >= spanMs && rate >= TRIAL.enough * bound) return rate;
    if (tookMs >= 2 * spanMs + RAMP_ROUND_TRIPS * rttMs) return rate;
    // On a pipe that is far too slow, more would only be left over when the trial ends.
    const roomBytes =
      Math.max(4 * SOUNDING.bytes, rate * Math.max(0.5, rttMs / 1_000)) - hop.pipe.unsentBytes(LOWEST_LEVEL);
    const bytes = Math.ceil(
      Math.min(roomBytes, (TRIAL.offered * bound * Math.max(sinceLastMs, PROBING_TICK_MS)) / 1_000),
    );
    if (bytes > 0) pad(hop, bytes);
    return undefined;
  }
}

/** Reads the quality of a pipe off its traffic, and adds probes where that does not show what is asked. */
export class Gauge {
  readonly #clock: Clock;
  readonly #hop: Measurable;
  readonly #pingsItself: boolean;
  readonly #alarm: Alarm;
  readonly #roundTrips = new RoundTrips();
  readonly #losses = new Losses();
  readonly #pings = new Ration(2 * COUNT.most, 1);
  readonly #trials = new Ration(4, 100);
  #bounds: readonly Quality[] = [];
  #last: (PipeMeasures & { readonly atMs: number }) | undefined;
  #timedAtMs = -Infinity;
  #pingedAtMs = -Infinity;
  #bytesPerSecond: number | undefined;
  /** The highest bandwidth that the reading is good for. A pipe may carry more than it was tried with. */
  #triedBytesPerSecond = 0;
  #trial: Trial | undefined;
  #triedAtMs = -Infinity;
  #soundedAtMs = -Infinity;
  #isSounding = false;
  /** Soundings in a row that spoke against the reading, and how many of those it takes to try again. */
  #doubts = 0;
  #doubtsForTrial = 1;
  /** Where the real traffic's present stretch began, and since when it has had a backlog without a break. */
  #stretch: Mark | undefined;
  #backlogSinceMs = Infinity;

  /** `pingsItself` says that the pipe times a round trip with every keepalive, as all do but a mediator's to a device. */
  constructor(clock: Clock, hop: Measurable, pingsItself: boolean) {
    this.#pingsItself = pingsItself;
    this.#clock = clock;
    this.#hop = hop;
    this.#alarm = new Alarm(clock, () => this.#tick());
  }

  /** What is known that bears on these bounds. */
  read({ bytesPerSecond = 0 }: Quality): Quality {
    const rttMs = this.#roundTrips.medianMs;
    const isKnown = bytesPerSecond <= this.#triedBytesPerSecond;
    return {
      // A pipe that has stopped answering is at least as slow as its silence is long.
      latencyMs: rttMs === undefined ? undefined : Math.max(rttMs, this.#last?.unansweredMs ?? 0) / 2,
      loss: this.#last?.packets === undefined ? this.#last && 0 : this.#losses.share,
      bytesPerSecond: isKnown ? this.#bytesPerSecond : undefined,
    };
  }

  /** Those of everyone who watches. With none it rests, and keeps what it knows. */
  serve(bounds: readonly Quality[]): void {
    const wasResting = this.#bounds.length === 0;
    this.#bounds = bounds;
    if (bounds.length === 0) {
      this.#alarm.cancel();
      this.#trial = this.#last = this.#stretch = undefined;
    } else if (wasResting) this.#tick();
  }

  #strictest(measure: keyof Quality, pick: (a: number, b: number) => number): number | undefined {
    const asked = this.#bounds.flatMap((bounds) => bounds[measure] ?? []);
    return asked.length === 0 ? undefined : asked.reduce((a, b) => pick(a, b));
  }

  #tick(): void {
    const measures = this.#hop.pipe.measure?.();
    if (measures === undefined) return;
    const nowMs = this.#clock.now();
    const now = { ...measures, atMs: nowMs };
    const last = this.#last ?? now;
    this.#last = now;
    const keepaliveMs = Math.max(SHORTEST_KEEPALIVE_MS, this.#hop.pipe.keepaliveMs ?? 0);
    for (const ration of [this.#pings, this.#trials]) ration.earn((nowMs - last.atMs) / keepaliveMs);

    const isTimed = now.roundTrips > last.roundTrips;
    const bandwidth = this.#strictest('bytesPerSecond', Math.max);
    if (isTimed && this.#isSounding) this.#judgeSounding(now.latestRttMs, bandwidth ?? 0);
    else if (
      this.#roundTrips.medianMs === undefined ||
      (isTimed && nowMs - this.#timedAtMs >= TICK_MS && !this.#trial)
    ) {
      this.#roundTrips.add(now.latestRttMs);
      this.#timedAtMs = nowMs;
    }
    this.#watchTraffic(now, last);
    const isCounting = this.#countLosses(now, last);
    if (bandwidth === undefined) this.#trial = undefined;
    else this.#tryBandwidth({ atMs: nowMs, bytes: now.deliveredBytes }, bandwidth, keepaliveMs);

    const latencyMs = this.#strictest('latencyMs', Math.min);
    const sinceMs =
      nowMs -
      (this.#pingsItself
        ? Math.max(this.#timedAtMs, this.#pingedAtMs)
        : Math.max(this.#timedAtMs - TICK_MS, this.#pingedAtMs));
    const isChanging = latencyMs !== undefined && sinceMs >= TICK_MS && this.#roundTrips.isChanging(latencyMs);
    // Where the other end does the pinging, ours comes just before its would, and so takes its place.
    const dueInMs = (this.#pingsItself ? 2 * keepaliveMs : keepaliveMs - PING_LEAD_MS - now.latestRttMs) - sinceMs;
    const isDue = this.#bounds.some(isAsking) && dueInMs <= 0 && now.unansweredMs === 0;
    const isProbing = (isCounting || isChanging) && now.unansweredMs < keepaliveMs && this.#pings.take();
    if (isDue || isProbing) {
      this.#pingedAtMs = nowMs;
      this.#hop.pipe.ping?.();
    }
    const isBusy =
      (isCounting && isProbing) ||
      this.#trial !== undefined ||
      (this.#isSounding && nowMs - this.#soundedAtMs < TICK_MS);
    this.#alarm.ringBy(
      nowMs + (isBusy ? PROBING_TICK_MS : dueInMs > 0 ? Math.min(TICK_MS, Math.ceil(dueInMs)) : TICK_MS),
    );
  }

  /** Returns whether it needs more packets now. */
  #countLosses({ packets }: PipeMeasures, { packets: before = packets }: PipeMeasures): boolean {
    if (packets === undefined || before === undefined) return false;
    const bound = this.#strictest('loss', Math.min);
    // A trial may overflow a buffer itself.
    if (this.#trial !== undefined) return false;
    this.#losses.add(packets.delivered - before.delivered, packets.lost - before.lost, bound ?? 1);
    return bound !== undefined && this.#losses.isPressing;
  }

  /** A backlog that lasts shows what a pipe can carry, and any other traffic the least that it can. */
  #watchTraffic(now: PipeMeasures & { readonly atMs: number }, last: PipeMeasures): void {
    const mark = { atMs: now.atMs, bytes: now.deliveredBytes };
    const hasBacklog = now.hasUnsent && now.emptied === last.emptied && this.#trial === undefined;
    this.#backlogSinceMs = hasBacklog ? Math.min(this.#backlogSinceMs, now.atMs) : Infinity;
    const stretch = (this.#stretch ??= mark);
    const rttMs = this.#roundTrips.medianMs ?? 0;
    if (now.atMs - stretch.atMs < Math.max(2 * TICK_MS, 4 * rttMs)) return;
    this.#stretch = mark;
    const rate = rateBetween(stretch, mark);
    if (this.#backlogSinceMs + RAMP_ROUND_TRIPS * rttMs <= stretch.atMs) this.#setBandwidth(rate, Infinity, now.atMs);
    else if (rate > (this.#bytesPerSecond ?? 0))
      this.#setBandwidth(rate, Math.max(rate, this.#triedBytesPerSecond), this.#triedAtMs);
  }

  #tryBandwidth(now: Mark, bound: number, keepaliveMs: number): void {
    const isOpen = bound > this.#triedBytesPerSecond || this.#doubts >= this.#doubtsForTrial;
    const isWanted = isOpen || now.atMs - this.#triedAtMs > TRIAL_KEEPALIVES * keepaliveMs;
    if (this.#trial === undefined && isWanted && this.#backlogSinceMs === Infinity && this.#trials.take())
      this.#trial = new Trial(now);
    if (this.#trial === undefined) {
      if (now.atMs - Math.max(this.#soundedAtMs, this.#triedAtMs) < SOUNDING.keepalives * keepaliveMs) return;
      this.#soundedAtMs = this.#pingedAtMs = now.atMs;
      this.#isSounding = true;
      pad(this.#hop, SOUNDING.bytes);
      return this.#hop.pipe.ping?.();
    }
    const rate = this.#trial.step(this.#hop, now, bound, this.#roundTrips.medianMs ?? 0);
    if (rate === undefined) return;
    // Soundings that led to nothing new are heeded less from then on.
    const isNews = rate >= bound !== (this.#bytesPerSecond ?? 0) >= bound;
    this.#doubtsForTrial = isNews || this.#doubts === 0 ? 1 : 2 * this.#doubtsForTrial;
    this.#trial = undefined;
    this.#setBandwidth(rate, rate >= TRIAL.enough * bound ? rate : Infinity, now.atMs);
  }

  /** A full packet takes longer than an empty one by its time on the narrowest stretch. */
  #judgeSounding(rttMs: number, bound: number): void {
    this.#isSounding = false;
    const { medianMs = 0, spreadMs } = this.#roundTrips;
    const allowedMs = (1_000 * SOUNDING.bytes) / bound;
    const extraMs = rttMs - medianMs;
    const isDoubt = (this.#bytesPerSecond ?? 0) >= bound ? extraMs > allowedMs + spreadMs + 1 : extraMs < allowedMs;
    this.#doubts = isDoubt ? this.#doubts + 1 : 0;
  }

  #setBandwidth(bytesPerSecond: number, goodUpTo: number, atMs: number): void {
    this.#bytesPerSecond = bytesPerSecond;
    this.#triedBytesPerSecond = goodUpTo;
    this.#triedAtMs = atMs;
    this.#doubts = 0;
  }
}

function isAsking({ latencyMs, loss, bytesPerSecond }: Quality): boolean {
  return (latencyMs ?? loss ?? bytesPerSecond) !== undefined;
}
