import type { CallId, Observation } from '../check/trace.js';
import type { Breach, Finding, Miss } from '../check/verdict.js';
import { type Flow, isPublished, type Plan, SERVED_PEER } from '../plan.js';
import { Call, type Series } from './call.js';
import { CallTable, MESSAGE_CHARACTERS } from './call-table.js';
import { type ExpectationReport, type ListedCall, type Mark, type Report, REPORT_LIMITS, type Totals } from './data.js';
import type { Figures } from './figures.js';
import { type HopLog, CallHops, isDevice } from './hop-log.js';
import type { HostHistory } from './host-history.js';
import { Selection, shareOf } from './selection.js';
import { tell } from './story.js';

type OfCall = Extract<Observation, CallId>;

export interface CallListing extends Pick<Report, 'series' | 'audiences' | 'outcomes' | 'calls'> {
  readonly totals: Pick<Totals, 'failures' | 'broke' | 'crossed'>;
  /** For each expectation. */
  readonly misses: readonly Pick<ExpectationReport, 'missCount' | 'misses'>[];
}

/** The calls that count against one expectation. */
class Misses {
  count = 0;
  #some: (Miss & { readonly serial: number })[] = [];

  constructor(readonly limit: number) {}

  add(miss: Miss, serial: number): void {
    this.count++;
    if (this.#some.push({ ...miss, serial }) > 2 * this.limit) this.#some = this.worst();
  }

  worst(): (Miss & { readonly serial: number })[] {
    return this.#some
      .toSorted((a, b) => (b.waitedMs ?? 0) - (a.waitedMs ?? 0) || a.serial - b.serial)
      .slice(0, this.limit);
  }
}

/** The details of finished calls are let go of each time that so many more have been made. */
const CALLS_PER_THINNING = 20_000;
const BREACHES_OF_CALL = 10;
const MARKS: readonly Mark[] = ['broke', 'failed', 'crossed'];

/** Notes how every call went, and keeps the details of those that may get a diagram. */
export class CallLog {
  /** When a call last started or ended. */
  lastActivityMs = 0;
  readonly #plan: Plan;
  readonly #figures: Figures;
  readonly #hostHistory: HostHistory;
  readonly #hops: HopLog;
  readonly #table = new CallTable();
  readonly #selection: Selection;
  readonly #series: Series[] = [];
  /** By serial number, as are the breaches. */
  readonly #details = new Map<number, Call>();
  readonly #breaches = new Map<number, string[]>();
  /** The first few calls with each kind of breach whose details are there. */
  readonly #broken = new Map<Breach, Set<Call>>();
  readonly #misses: readonly Misses[];
  /** In a live run, a receiver's news of a call can overtake its sender's. */
  readonly #early = new Map<string, OfCall[]>();
  #latest: Call | undefined;

  /** The calls of the device `followed` all get a diagram. */
  constructor(plan: Plan, figures: Figures, hostHistory: HostHistory, hops: HopLog, followed: string | undefined) {
    this.#plan = plan;
    this.#figures = figures;
    this.#hostHistory = hostHistory;
    this.#hops = hops;
    this.#selection = new Selection(plan, this.#table, followed);
    this.#misses = plan.expectations.map(() => new Misses(shareOf(REPORT_LIMITS.misses, plan)));
    for (const [index, flow] of plan.flows.entries()) this.open(index, flow);
  }

  /** An app's flows become known only as it makes calls. */
  open(index: number, flow: Flow): void {
    const method = flow.app?.method ?? flow.style;
    const workload = this.#figures.workload(
      `${workloadOf(flow)}${flow.priority === 'normal' ? '' : `, ${flow.priority}`}`,
      method,
    );
    if (flow.replace !== undefined) workload.replaced ??= 0;
    this.#series[index] = { index, flow, workload, method, serials: [], highestStarted: new Map() };
  }

  observe(seen: OfCall): void {
    const series = this.#series[seen.flow];
    if (series === undefined) return;
    if (seen.kind === 'sent') return this.#sent(series, seen);
    const serial = series.serials[seen.n];
    if (serial === undefined) return void this.#early.set(keyOf(seen), [...(this.#early.get(keyOf(seen)) ?? []), seen]);
    const { atMs, device } = seen;
    const [sentAtMs, call] = [this.#table.sentAtMs.get(serial), this.#details.get(serial)];
    this.lastActivityMs = Math.max(this.lastActivityMs, atMs);
    if (seen.kind === 'ended') {
      this.#table.ended(serial, atMs, seen.ending);
      this.#noteCrossing(serial, atMs, device);
      if (call !== undefined) call.ended = { atMs, ending: seen.ending };
    } else if (seen.kind === 'answered') {
      this.#figures.answered(series.workload, sentAtMs, atMs);
      this.#table.answered(serial, atMs);
      this.#noteCrossing(serial, atMs, device, seen.from);
      call?.answers.push({ receiver: seen.from, atMs });
    } else if (seen.kind === 'threw') {
      this.#table.threw(serial, seen.message);
      call?.throws.push({ receiver: device, atMs });
    } else if (seen.kind === 'started') {
      const service = seen.share?.service;
      // A call that goes on to another member counts once.
      if (service === undefined || call?.starts.some((start) => start.service === service) !== true) {
        this.#figures.started(series.workload, sentAtMs, atMs);
        this.#table.started(serial, atMs);
      }
      this.#noteCrossing(serial, atMs, device, series.flow.sender);
      call?.starts.push({ receiver: device, atMs, service });
      if (seen.n >= (series.highestStarted.get(device) ?? 0)) series.highestStarted.set(device, seen.n);
      else if (call !== undefined) call.wasOvertaken = true;
    }
  }

  /** A stub writes its tuple in the instant in which it is called. */
  claim(device: string, nowMs: number): CallHops | undefined {
    const call = this.#latest;
    this.#latest = undefined;
    if (call?.series.flow.sender !== device || call.sentAtMs !== nowMs) return undefined;
    return call.journey;
  }

  hear(finding: Finding): void {
    const series = finding.call && this.#series[finding.call.flow];
    const serial = finding.call && series?.serials[finding.call.n];
    if (series === undefined || serial === undefined) return;
    if (finding.kind === 'miss') return this.#misses[finding.expectation]?.add(finding, serial);
    if (finding.kind === 'breach') return this.#breach(finding, serial);
    const { kind, receiver, untilMs } = finding;
    this.#table.note(serial, kind);
    if (kind === 'replaced') series.workload.replaced = (series.workload.replaced ?? 0) + 1;
    // A call that its caller has given up is on its way no more, whatever is left of its lease.
    const hasError = this.#table.failureOf(serial) === 'error';
    const atMs = Math.min(untilMs, hasError ? this.#table.sentAtMs.get(serial) + this.#table.tookMs(serial) : Infinity);
    this.#noteCrossing(serial, atMs, receiver);
    this.#details.get(serial)?.shortfalls.push({ kind, receiver, atMs });
  }

  /** Call once, after the verdict, and before reading the figures. */
  close(isStopped: boolean): CallListing {
    if (isStopped) this.#table.stop();
    for (const call of this.#details.values()) this.#noteResends(call);
    const misses = this.#misses.map((some) => some.worst());
    const told = this.#selection.stories([...this.#details.values()]);
    for (const call of [...this.#broken.values()].flatMap((calls) => [...calls])) told.add(call);
    for (const worst of misses) {
      for (const [rank, { serial, receiver }] of worst.entries()) {
        const call = this.#details.get(serial);
        if (receiver !== undefined) call?.named.push(receiver);
        if (call !== undefined && rank < shareOf(REPORT_LIMITS.missStories, this.#plan)) told.add(call);
      }
    }
    const listed = this.#selection.listed(new Set([...told, ...misses.flat()].map(({ serial }) => serial)));
    listed.sort((a, b) => this.#table.sentAtMs.get(a) - this.#table.sentAtMs.get(b));
    const places = new Map(listed.map((serial, place) => [serial, place]));
    const outcomes = new Map<string, number>();
    const calls = listed.map((serial) => this.#listing(serial, told, outcomes));
    return {
      ...this.#seriesOf(calls),
      outcomes: [...outcomes.keys()],
      calls,
      totals: this.#count(),
      misses: misses.map((worst, index) => ({
        missCount: this.#misses[index]?.count ?? 0,
        misses: worst.map(({ serial, receiver = null, waitedMs = null }) => ({
          call: places.get(serial) ?? -1,
          receiver,
          waitedMs,
        })),
      })),
    };
  }

  #sent(series: Series, seen: OfCall): void {
    const serial = this.#table.add(series.index, seen.n, seen.atMs);
    const call = new Call(series, seen.n, serial, seen.atMs);
    if (this.#hops.hasRoom || this.#selection.isFollowed(series)) call.journey = new CallHops();
    series.workload.sent++;
    series.serials[seen.n] = serial;
    this.#details.set(serial, call);
    this.#latest = call;
    if (this.#early.size > 0) {
      for (const early of this.#early.get(keyOf(seen)) ?? []) this.observe(early);
      this.#early.delete(keyOf(seen));
    }
    if (this.#table.count % CALLS_PER_THINNING === 0) this.#thin(seen.atMs);
  }

  #breach({ breach, text, receiver }: Extract<Finding, { kind: 'breach' }>, serial: number): void {
    this.#table.note(serial, 'breach');
    const call = this.#details.get(serial);
    const examples = this.#broken.get(breach) ?? new Set();
    this.#broken.set(breach, examples);
    if (call !== undefined && examples.size < REPORT_LIMITS.storiesOfKind) examples.add(call);
    const texts = this.#breaches.get(serial) ?? [];
    const hasRoom = this.#breaches.size < REPORT_LIMITS.messages || (call !== undefined && examples.has(call));
    if (!hasRoom || texts.length >= BREACHES_OF_CALL) return;
    this.#breaches.set(serial, [...texts, text.slice(0, MESSAGE_CHARACTERS)]);
    if (receiver !== undefined) call?.named.push(receiver);
  }

  /** The call was still under way at `atMs`, as far as these devices go. */
  #noteCrossing(serial: number, atMs: number, ...devices: string[]): void {
    const sentAtMs = this.#table.sentAtMs.get(serial);
    if (devices.some((device) => this.#hostHistory.hasChangedDomain(device, sentAtMs, atMs)))
      this.#table.note(serial, 'crossed');
  }

  /** A call whose receipt was lost is sent again after a handover, though no application sees that. */
  #noteResends({ journey, serial }: Call): void {
    for (const { events } of journey?.legs.values() ?? []) {
      for (const { kind, host, peer = host, atMs, arrivedAtMs = atMs } of events)
        if (kind === 'sent') this.#noteCrossing(serial, arrivedAtMs, isDevice(host) ? host : peer);
    }
  }

  #thin(nowMs: number): void {
    const finished = [...this.#details.values()].filter((call) => call.isOver(nowMs));
    for (const call of finished) this.#noteResends(call);
    const wanted = this.#selection.worthKeeping(finished);
    for (const call of finished) {
      if (wanted.has(call)) continue;
      this.#details.delete(call.serial);
      if (call.journey !== undefined) this.#hops.forget(call.journey);
    }
  }

  #count(): CallListing['totals'] {
    const table = this.#table;
    const totals = { failures: { error: 0, threw: 0, undelivered: 0, unanswered: 0 }, broke: 0, crossed: 0 };
    for (const { serials, workload } of this.#series) {
      for (const serial of serials) {
        if (table.hasMark(serial, 'broke')) totals.broke++;
        if (table.hasMark(serial, 'crossed')) totals.crossed++;
        const failure = table.failureOf(serial);
        if (failure === undefined) continue;
        totals.failures[failure]++;
        this.#figures.failed(workload, table.sentAtMs.get(serial));
      }
    }
    return totals;
  }

  #listing(serial: number, told: ReadonlySet<Call>, outcomes: Map<string, number>): ListedCall {
    const table = this.#table;
    const [flow, call, breaches] = [table.flow.get(serial), this.#details.get(serial), this.#breaches.get(serial)];
    return {
      flow,
      n: table.n.get(serial),
      sentAtMs: table.sentAtMs.get(serial),
      toHandlerMs: table.toHandlerMs(serial),
      tookMs: table.tookMs(serial),
      marks: MARKS.filter((mark) => table.hasMark(serial, mark)),
      outcome: placeIn(outcomes, table.outcomeOf(serial, this.#series[flow]?.flow.receivers.length ?? 0)),
      ...(breaches && { breaches }),
      ...(call !== undefined && told.has(call) && { story: tell(call, this.#hostHistory) }),
    };
  }

  #seriesOf(calls: readonly ListedCall[]): Pick<Report, 'series' | 'audiences'> {
    const audiences = new Map<string, number>();
    const listed = new Map<number, number>();
    for (const { flow } of calls) listed.set(flow, (listed.get(flow) ?? 0) + 1);
    const series = this.#series.map(({ index, workload, method, serials, flow: { sender, address, receivers } }) => ({
      workload: workload.index,
      audience: placeIn(audiences, receivers.join(' ')),
      method,
      sender,
      address,
      unlisted: serials.length - (listed.get(index) ?? 0),
    }));
    return { series, audiences: [...audiences.keys()].map((ids) => (ids === '' ? [] : ids.split(' '))) };
  }
}

/** Numbers texts in the order in which they first appear. */
function placeIn(places: Map<string, number>, text: string): number {
  const place = places.get(text) ?? places.size;
  places.set(text, place);
  return place;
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
