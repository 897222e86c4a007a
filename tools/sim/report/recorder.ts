import { busiestOf } from '../check/expectations.js';
import type { Observation } from '../check/trace.js';
import { PROMISES, type FindingListener, type Verdict } from '../check/verdict.js';
import type { Plan } from '../plan.js';
import { LABELS } from '../summary.js';
import type { RunView, RunWatcher } from '../virtual/watcher.js';
import { BacklogMeter } from './backlog.js';
import { CallLog } from './call-log.js';
import { type PromiseResult, type Report, REPORT_LIMITS } from './data.js';
import { Figures } from './figures.js';
import { HopLog } from './hop-log.js';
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

  /** Every call of the device `followed` gets a diagram. */
  constructor(plan: Plan, followed?: string) {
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
    this.#calls = new CallLog(plan, this.#figures, this.#hostHistory, hops, followed);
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

  readonly onFinding: FindingListener = (finding) => this.#calls.hear(finding);

  /** Call once. `scenario` is what to call the run. */
  report(scenario: string, verdict: Verdict): Report {
    const { seed, durationMs, graceMs, devices, expectations } = this.#plan;
    const { sent, ran, undeliverable, replaced, handovers } = verdict.counts;
    const { stopped = null } = verdict;
    const bytes = verdict.traffic.reduce((sum, traffic) => sum + traffic.sent + traffic.received, 0);
    const endMs = Math.max(1, Math.min(durationMs, stopped?.atMs ?? Infinity), this.#calls.lastActivityMs);
    const live = this.#run === undefined;
    const { totals, misses, ...listing } = this.#calls.close(stopped !== null);
    return {
      scenario,
      seed,
      live,
      digest: verdict.digest,
      durationMs,
      endMs,
      graceMs,
      stopped,
      domains: this.#domains,
      deviceCount: devices.length,
      promises: promisesOf(verdict),
      expectations: verdict.expectations.map((result, index) => {
        const expectation = expectations[index];
        const busiest =
          expectation?.measure === 'bytes' && !result.met ? busiestOf(expectation, verdict.traffic) : undefined;
        return { ...result, missCount: 0, misses: [], ...misses[index], device: busiest?.device ?? null };
      }),
      totals: { sent, ran, undeliverable, replaced, bytes, handovers, ...totals },
      latency: verdict.latencyMs ?? null,
      sites: this.#domains.map((domain) => ({ domain, troubles: clip(this.#hostHistory.troublesOf(domain), endMs) })),
      tracks: this.#hostHistory.tracks(endMs),
      periodMs: this.#figures.periodMs,
      periods: this.#figures.periods(),
      backlog: live ? null : this.#backlog.until(endMs),
      workloads: this.#figures.workloads(),
      traffic: verdict.traffic.slice(0, REPORT_LIMITS.tracks),
      ...listing,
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
