import type { CallId, Observation } from '../check/trace.js';
import { type Breach, BREACHES } from '../check/verdict.js';
import { type Flow, isPublished, type Plan, SERVED_PEER } from '../plan.js';
import { Call, type Series } from './call.js';
import { REPORT_LIMITS } from './data.js';
import type { Figures } from './figures.js';
import { type HopLog, CallHops } from './hop-log.js';
import type { HostHistory } from './host-history.js';

/**
 * The calls that a report shows. Choosing from the chosen and some more gives the same as choosing from all at once,
 * so the rest can be let go of while the run goes on.
 */
function choose(calls: readonly Call[]): Set<Call> {
  const byLot = calls.toSorted((a, b) => a.lot - b.lot);
  const slowestFirst = byLot.filter(({ latencyMs }) => latencyMs >= 0).sort((a, b) => b.latencyMs - a.latencyMs);
  const broken = byLot.filter(({ breaches }) => breaches.length > 0).sort((a, b) => +b.isWhole - +a.isWhole);
  const kinds = [
    ...BREACHES.map((kind) => broken.filter(({ breaches }) => breaches.some(({ breach }) => breach === kind))),
    slowestFirst,
    byLot.filter(({ hasFailed }) => hasFailed),
    byLot.filter(({ hasCrossed }) => hasCrossed),
  ];
  const chosen = new Set(kinds.flatMap((kind) => kind.slice(0, REPORT_LIMITS.callsOfKind)));
  const senders = new Set<string>();
  for (const call of slowestFirst) {
    if (senders.size >= REPORT_LIMITS.senders || chosen.size >= REPORT_LIMITS.calls) break;
    if (!senders.has(call.series.sender)) chosen.add(call);
    senders.add(call.series.sender);
  }
  for (const call of byLot) if (chosen.size < REPORT_LIMITS.calls) chosen.add(call);
  return chosen;
}

/** Those of some finished calls that `choose` may want at the end, when the checker has had its say. */
function worthKeeping(calls: readonly Call[], graceMs: number): Set<Call> {
  const byLot = calls.toSorted((a, b) => a.lot - b.lot);
  const suspects = byLot.filter(
    (call) => call.hasFailed || call.wasOvertaken || call.latencyMs > Math.min(graceMs, call.series.leaseMs),
  );
  return new Set([
    ...choose(calls),
    ...byLot.slice(0, REPORT_LIMITS.calls),
    ...suspects.slice(0, REPORT_LIMITS.suspects),
  ]);
}

type OfCall = Extract<Observation, CallId>;

/** Finished calls are let go of each time that so many more have been made. */
const CALLS_PER_THINNING = 20_000;
const BREACHES_OF_CALL = 10;

/** Follows every call until it is over, and then keeps those that a report may show. */
export class CallLog {
  crossedCount = 0;
  /** When a call last started or ended. */
  lastActivityMs = 0;
  readonly #plan: Plan;
  readonly #figures: Figures;
  readonly #hostHistory: HostHistory;
  readonly #hops: HopLog;
  readonly #series: Series[] = [];
  /** In a live run, a receiver's news of a call can overtake its sender's. */
  readonly #early = new Map<string, OfCall[]>();
  /** How many calls that had been let go of have come back, for each kind of breach. */
  readonly #broughtBack = new Map<Breach, number>();
  #latest: Call | undefined;
  #made = 0;

  constructor(plan: Plan, figures: Figures, hostHistory: HostHistory, hops: HopLog) {
    this.#plan = plan;
    this.#figures = figures;
    this.#hostHistory = hostHistory;
    this.#hops = hops;
    for (const [index, flow] of plan.flows.entries()) this.open(index, flow);
  }

  /** An app's flows become known only as it makes calls. */
  open(index: number, flow: Flow): void {
    const { style, sender, address, receivers, leaseMs, app } = flow;
    const method = app?.method ?? style;
    const workload = this.#figures.workload(
      `${workloadOf(flow)}${flow.priority === 'normal' ? '' : `, ${flow.priority}`}`,
      method,
    );
    const [kept, highestStarted] = [new Map<number, Call>(), new Map<string, number>()];
    this.#series[index] = { workload, method, sender, address, receivers, leaseMs, sentAtMs: [], kept, highestStarted };
  }

  observe(seen: OfCall): void {
    const series = this.#series[seen.flow];
    if (series === undefined) return;
    if (seen.kind === 'sent') return this.#sent(series, seen);
    const [sentAtMs, call] = [series.sentAtMs[seen.n], series.kept.get(seen.n)];
    if (sentAtMs === undefined)
      return void this.#early.set(keyOf(seen), [...(this.#early.get(keyOf(seen)) ?? []), seen]);
    const { atMs } = seen;
    this.lastActivityMs = Math.max(this.lastActivityMs, atMs);
    if (seen.kind === 'ended') {
      if (!seen.ending.ok) series.workload.failed++;
      if (call !== undefined) call.ended = { atMs, ending: seen.ending };
    } else if (seen.kind === 'answered') {
      series.workload.toAnswerMs.push(atMs - sentAtMs);
      call?.answers.push({ receiver: seen.from, atMs });
      if (call !== undefined) this.#noteCrossing(call, seen.from);
    } else if (seen.kind === 'started') {
      this.#figures.started(series.workload, sentAtMs, atMs);
      if (call !== undefined) this.#started(call, seen.device, atMs);
    }
  }

  /** A stub writes its tuple in the instant in which it is called. */
  claim(device: string, nowMs: number): CallHops | undefined {
    const call = this.#latest;
    this.#latest = undefined;
    if (call?.series.sender !== device || call.sentAtMs !== nowMs) return undefined;
    return call.journey;
  }

  breach(breach: Breach, text: string, { flow, n }: CallId, receiver: string | undefined): void {
    const series = this.#series[flow];
    const sentAtMs = series?.sentAtMs[n];
    if (series === undefined || sentAtMs === undefined) return;
    let call = series.kept.get(n);
    if (call === undefined) {
      const count = this.#broughtBack.get(breach) ?? 0;
      if (count >= REPORT_LIMITS.callsOfKind) return;
      this.#broughtBack.set(breach, count + 1);
      series.kept.set(n, (call = new Call(series, n, sentAtMs, n)));
      call.isWhole = false;
    }
    if (call.breaches.length < BREACHES_OF_CALL) call.breaches.push({ breach, text, receiver });
  }

  chosen(): Call[] {
    return [...choose(this.#kept())].sort((a, b) => a.sentAtMs - b.sentAtMs);
  }

  #sent(series: Series, seen: OfCall): void {
    const call = new Call(series, seen.n, seen.atMs, this.#made++);
    if (this.#hops.hasRoom) call.journey = new CallHops();
    series.workload.sent++;
    series.sentAtMs[seen.n] = seen.atMs;
    series.kept.set(seen.n, call);
    this.#latest = call;
    if (this.#early.size > 0) {
      for (const early of this.#early.get(keyOf(seen)) ?? []) this.observe(early);
      this.#early.delete(keyOf(seen));
    }
    if (this.#made % CALLS_PER_THINNING === 0) this.#thin(seen.atMs);
  }

  #started(call: Call, receiver: string, atMs: number): void {
    const { highestStarted } = call.series;
    call.starts.push({ receiver, atMs });
    call.latencyMs = Math.max(call.latencyMs, atMs - call.sentAtMs);
    if (call.n < (highestStarted.get(receiver) ?? 0)) call.wasOvertaken = true;
    else highestStarted.set(receiver, call.n);
    this.#noteCrossing(call, receiver);
  }

  #noteCrossing(call: Call, receiver: string): void {
    const hasMoved = (device: string): boolean => this.#hostHistory.hasChangedDomain(device, call.sentAtMs);
    if (call.hasCrossed || !(hasMoved(receiver) || hasMoved(call.series.sender))) return;
    call.hasCrossed = true;
    this.crossedCount++;
  }

  #kept(): Call[] {
    return this.#series.flatMap(({ kept }) => [...kept.values()]);
  }

  #thin(nowMs: number): void {
    const finished = this.#kept().filter((call) => call.isOver(nowMs));
    const wanted = worthKeeping(finished, this.#plan.graceMs);
    for (const call of finished) {
      if (wanted.has(call)) continue;
      call.series.kept.delete(call.n);
      if (call.journey !== undefined) this.#hops.forget(call.journey);
    }
  }
}

function keyOf({ flow, n }: CallId): string {
  return `${flow} ${n}`;
}

/** Devices that a scenario made with `count` go by the one name that it gave them. */
function workloadOf({ style, sender, address, receivers, app }: Flow): string {
  const family = (id: string): string => id.replace(/-\d+@/, '@');
  // Who has subscribed to an app's events changes as it runs.
  if (app !== undefined) return `${family(sender)} → ${isPublished(style) ? 'subscribers' : family(address)}`;
  const targets = isPublished(style) ? receivers : [address.replace(`/${SERVED_PEER}`, '')];
  const names = [...new Set(targets.map(family))];
  return `${family(sender)} → ${names.slice(0, 3).join(', ')}${names.length > 3 ? ', …' : ''}`;
}
