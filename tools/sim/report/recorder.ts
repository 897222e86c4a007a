import type { Observation } from '../check/trace.js';
import { PROMISES, type BreachListener, type Verdict } from '../check/verdict.js';
import type { Plan } from '../plan.js';
import { LABELS } from '../summary.js';
import type { RunView, RunWatcher } from '../virtual/watcher.js';
import { BacklogMeter } from './backlog.js';
import { CallLog } from './call-log.js';
import { type PromiseResult, type Report, REPORT_LIMITS } from './data.js';
import { Figures } from './figures.js';
import { HopLog } from './hop-log.js';
import { tell } from './story.js';
import { clip, HostHistory } from './host-history.js';

/** Gathers what a report shows while a plan is played. It only looks on, so the run is the same without it. */
export class Recorder {
  /** A live run has none, and so no hops and no backlog. */
  readonly watcher: RunWatcher;
  readonly #plan: Plan;
  readonly #domains: readonly string[];
  readonly #figures: Figures;
  readonly #hostHistory: HostHistory;
  readonly #backlog: BacklogMeter;
  readonly #calls: CallLog;
  #run: RunView | undefined;

  constructor(plan: Plan) {
    const now = (): number => this.#run?.now() ?? 0;
    const hops = new HopLog({
      now,
      claim: (device) => this.#calls.claim(device, now()),
      outbox: (device, size) => this.#backlog.watchOutbox(device, size),
    });
    this.#plan = plan;
    this.#domains = plan.domains.map(({ name }) => name);
    this.#figures = new Figures(plan.durationMs);
    this.#hostHistory = new HostHistory(plan);
    this.#backlog = new BacklogMeter(this.#domains, plan.durationMs);
    this.#calls = new CallLog(plan, this.#figures, this.#hostHistory, hops);
    this.watcher = {
      tapOn: (host) => hops.tapOn(host),
      diskOf: (domain) => hops.diskOf(domain),
      began: (run) => this.#backlog.start((this.#run = run)),
    };
  }

  observe(seen: Observation): void {
    if (seen.kind === 'status')
      this.#hostHistory.status(seen.device, seen.state === 'connected' ? seen.domain : undefined, seen.atMs);
    else if (seen.kind === 'flow') this.#calls.open(seen.flow, seen.calls);
    else if ('flow' in seen) this.#calls.observe(seen);
  }

  readonly onBreach: BreachListener = (breach, text, call, receiver) => {
    if (call !== undefined) this.#calls.breach(breach, text, call, receiver);
  };

  /** `scenario` is what to call the run. */
  report(scenario: string, verdict: Verdict): Report {
    const { seed, durationMs, graceMs, devices } = this.#plan;
    const { sent, ran, failed, undeliverable, replaced, handovers } = verdict.counts;
    const bytes = verdict.traffic.reduce((sum, traffic) => sum + traffic.sent + traffic.received, 0);
    const endMs = Math.max(durationMs, this.#calls.lastActivityMs);
    const live = this.#run === undefined;
    const stories = this.#calls.chosen().map((call) => tell(call, this.#hostHistory));
    return {
      scenario,
      seed,
      live,
      digest: verdict.digest,
      durationMs,
      endMs,
      graceMs,
      domains: this.#domains,
      deviceCount: devices.length,
      promises: promisesOf(verdict),
      expectations: verdict.expectations,
      totals: { sent, ran, failed, undeliverable, replaced, bytes, handovers, crossed: this.#calls.crossedCount },
      latency: verdict.latencyMs ?? null,
      sites: this.#domains.map((domain) => ({ domain, troubles: clip(this.#hostHistory.troublesOf(domain), endMs) })),
      tracks: this.#hostHistory.tracks(endMs),
      periodMs: this.#figures.periodMs,
      latencies: this.#figures.latencies(),
      backlog: live ? null : this.#backlog.until(endMs),
      workloads: this.#figures.workloads(),
      traffic: verdict.traffic.slice(0, REPORT_LIMITS.tracks),
      calls: live ? stories.map((story) => ({ ...story, hasHops: false })) : stories,
    };
  }
}

function promisesOf({ promises, counts, examples }: Verdict): PromiseResult[] {
  const labels = new Map(LABELS);
  return promises.map(({ name, held }) => {
    const breaches = PROMISES.find((promise) => promise.name === name)?.breaches ?? [];
    return {
      name,
      held,
      breaches: breaches.map((breach) => ({ label: labels.get(breach) ?? breach, count: counts[breach] })),
      examples: examples.filter(({ breach }) => breaches.includes(breach)).map(({ text }) => text),
    };
  });
}
