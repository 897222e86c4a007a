import type { Device } from '../../device/api/device.js';
import type { PublishedEvent } from '../../device/api/events/publish-subscribe.js';
import type { Clock } from '../../shared/base/clock.js';
import { EsperantoError, messageOf } from '../../shared/base/errors.js';
import type { Logger } from '../../shared/base/log.js';
import { type Random, randomName } from '../../shared/base/random.js';
import { Backlog } from './backlog.js';
import { Coverage } from './coverage.js';
import { Engine } from './engine.js';
import { Probes } from './probes.js';
import { LIMITS, type Limits, type RuleSet } from './rules.js';
import { encodeParams, type Row, type State } from './state.js';
import { originOf, Outbox, type PublishedSummary } from './summaries.js';
import type { Tally } from './tally.js';

const SUBSCRIPTION = 'correlate';
/** How often an idle correlator makes sure that it has had everything. */
const IDLE_PROBE_MS = 60_000;

export interface CorrelatorOptions {
  readonly rules: RuleSet;
  readonly device: Device;
  readonly state: State;
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Logger;
  readonly tally: Tally;
  readonly limits?: Partial<Limits>;
  /** It is subscribed, and has had its backlog. `kept` is the size of the partial matches. */
  readonly ready: (kept: number) => void;
  readonly published: (summary: PublishedSummary) => void;
  /** It cannot go on. */
  readonly failed: (error: unknown) => void;
}

/**
 * An event is first committed to the backlog, and only then consumed. When a probe has shown that nothing earlier is
 * still to come, it goes to the engine, whose changes and summaries share a commit with its leaving the backlog.
 */
export class Correlator {
  readonly #options: CorrelatorOptions;
  readonly #coverage: Coverage;
  readonly #backlog: Backlog;
  readonly #engine: Engine;
  readonly #outbox: Outbox;
  readonly #probes: Probes;
  /** Handlers that wait until the backlog has room. */
  readonly #stalled: (() => void)[] = [];
  /** When the last process stopped, if the wall clock cannot say how long ago that was, until the backlog is in. */
  #stoppedAt: number | undefined;
  #isReady = false;
  #isBehind = false;
  #isStopped = false;

  private constructor(options: CorrelatorOptions, progress: Row<'progress'> | undefined) {
    const { rules, device, state, clock, random, tally } = options;
    const failed = (error: unknown): void => {
      if (error instanceof EsperantoError && error.code === 'permission_denied') options.failed(error);
      else tally.warn('refused', { reason: messageOf(error) });
    };
    const published = (summary: PublishedSummary): void => {
      tally.count('summaries');
      options.published(summary);
      if (this.#isBehind && this.#outbox.fullness <= 1 / 2) this.#judge();
    };
    this.#options = options;
    if (progress !== undefined && state.hasSlippedSince(progress.caughtUp)) this.#stoppedAt = state.now();
    const limits = { ...LIMITS, ...options.limits };
    const coverage = (this.#coverage = new Coverage(state, rules, progress));
    this.#backlog = new Backlog(state, limits);
    this.#outbox = new Outbox({ device, clock, state, limits, published, failed });
    this.#engine = new Engine({ id: device.id, state, coverage, limits, tally, emit: (one) => this.#outbox.add(one) });
    const secret = randomName(random) + randomName(random);
    this.#probes = new Probes({ device, clock, state, secret, failed, returned: (time) => this.#catchUp(time) });
    device.on('handlerError', ({ error }) => tally.warn('unreadable', { reason: messageOf(error) }));
    device.on('dropped', ({ reason, count }) => {
      coverage.lose();
      tally.warn('dropped', { reason }, count);
    });
  }

  /** Call it before the device connects, because word of dropped events comes at once. */
  static async open(options: CorrelatorOptions): Promise<Correlator> {
    const { state, rules, log } = options;
    const correlator = new Correlator(options, (await state.read('progress'))[0]?.row);
    await correlator.#backlog.load();
    await correlator.#outbox.load();
    await correlator.#engine.load(rules.rules, log);
    return correlator;
  }

  async start(): Promise<void> {
    const { device, state, rules } = this.#options;
    // The subscription must not change its filter before the state knows which rules it serves.
    await state.committed();
    const terms = { name: SUBSCRIPTION, lease: rules.subscriptionLeaseMs, ...this.#probes.keys };
    await device.subscribe(rules.filter, (event) => this.#receive(event), terms);
    if (this.#isStopped) return;
    state.journal.keepAnchored(() => false);
    this.#outbox.start();
    this.#probes.start();
  }

  /** Judges and sends no more. Close the device next, and then the state. */
  stop(): void {
    this.#isStopped = true;
    this.#probes.close();
    this.#outbox.close();
  }

  async #receive(event: PublishedEvent): Promise<void> {
    const { device, state, rules, tally } = this.#options;
    const { from, attributes } = event;
    if (from === device.id) return this.#probes.hear(attributes);
    // A retained event tells of a time before the subscription, of which the other events are unknown.
    if (event.retained) return;
    const [origin, ageMs] = [originOf(event), Math.round(event.age)];
    // What waited for this process came after the stop, so its age shows how long that lasted at least.
    const unseenMs = (this.#stoppedAt ?? -Infinity) - (state.now() - ageMs);
    if (unseenMs > 0 && !this.#backlog.hasHad(origin.id)) state.skip(unseenMs);
    const time = state.now() - ageMs;
    this.#probes.saw(ageMs);
    if (this.#backlog.add({ ...origin, time, attributes: encodeParams(attributes) }, from)) {
      tally.count('events');
      if (time < this.#coverage.judged) tally.warn('late');
      this.#probes.sendBy(time + rules.graceMs + 1);
    } else {
      tally.count('repeats');
    }
    if (this.#backlog.isOverfull && !this.#isBehind) this.#judge();
    if (this.#backlog.isOverfull) await new Promise<void>((resume) => this.#stalled.push(resume));
    await state.committed();
  }

  #catchUp(probedAt: number): void {
    const { state, rules, ready } = this.#options;
    this.#stoppedAt = undefined;
    this.#coverage.catchUp(probedAt - rules.graceMs);
    if (!this.#isReady) this.#engine.putInForce(probedAt - rules.graceMs);
    this.#judge();
    if (!this.#isReady) state.journal.afterCommit(() => ready(this.#engine.size));
    this.#isReady = true;
  }

  #judge(): void {
    if (this.#isStopped) return;
    const { state, rules, tally } = this.#options;
    const { caughtUp } = this.#coverage;
    const mustHurry = this.#backlog.isOverfull;
    this.#isBehind = false;
    this.#backlog.release((event, isCrowded) => {
      if (event.time > caughtUp && !(mustHurry && isCrowded)) return false;
      this.#isBehind = this.#outbox.fullness >= 1;
      if (this.#isBehind) return false;
      this.#engine.advance(Math.min(event.time, caughtUp));
      if (event.time > caughtUp) tally.warn('hurried');
      this.#engine.take(event);
      return true;
    });
    if (!this.#isBehind) this.#engine.advance(caughtUp);
    if (!this.#backlog.isOverfull) for (const resume of this.#stalled.splice(0)) resume();

    const next = this.#isBehind ? Infinity : Math.min(this.#backlog.earliest, this.#engine.nextDeadline);
    const idleMs = Math.min(IDLE_PROBE_MS, rules.eventLeaseMs / 4, rules.subscriptionLeaseMs / 4);
    this.#probes.sendBy(Math.min(next + rules.graceMs + 1, state.now() + idleMs));
  }
}
