import { createHash } from 'node:crypto';
import { type Flow, isPublished, isServiceName, type Outage, type Plan, type Span } from '../plan.js';
import { judgeExpectation } from './expectations.js';
import { describeCall, Judge, seconds } from './judge.js';
import { Arrived, CallLedger, Channel, DeliveryLedger, type MemberTimes, NEVER, Told } from './ledger.js';
import type { Observation } from './trace.js';
import { type Breach, type FindingListener, type TrafficOfDevice, Tally, type Verdict } from './verdict.js';

type OpenSpan = { fromMs: number; toMs: number };

/** What apps did that changes what is owed to them. */
class AppStates {
  /** The devices whose apps have not returned. */
  readonly running = new Set<string>();
  readonly #away = new Map<string, OpenSpan[]>();
  readonly #open = new Map<string, OpenSpan[]>();
  readonly #members = new Map<string, Map<string, MemberTimes>>();

  setAway(device: string, atMs: number, isAway: boolean): void {
    mark(spansIn(this.#away, device), atMs, isAway);
  }

  setOpen({ device, role, atMs, isOpen, share }: Of<'role'>): void {
    mark(spansIn(this.#open, `${device} ${role}`), atMs, isOpen);
    if (share === undefined) return;
    const member = { device, openTimes: this.openTimesOf(device, role) };
    this.membersOf(share.service, share.role).set(keyOf(device, role), member);
  }

  membersOf(service: string, role: string): Map<string, MemberTimes> {
    const members = this.#members.get(keyOf(service, role)) ?? new Map<string, MemberTimes>();
    this.#members.set(keyOf(service, role), members);
    return members;
  }

  /** When a peer or subscription could start a handler. The list grows as the run goes on. */
  openTimesOf(device: string, role: string): readonly Span[] {
    return spansIn(this.#open, `${device} ${role}`);
  }

  /** The times that apps took their own devices off the network. */
  absences(): Outage[] {
    return [...this.#away].flatMap(([device, spans]) =>
      spans.map((span): Outage => ({ kind: 'device', device, ...span })),
    );
  }
}

function spansIn(map: Map<string, OpenSpan[]>, key: string): OpenSpan[] {
  const spans = map.get(key) ?? [];
  map.set(key, spans);
  return spans;
}

function mark(spans: OpenSpan[], atMs: number, isOn: boolean): void {
  const last = spans.at(-1);
  if (last?.toMs !== Infinity && isOn) spans.push({ fromMs: atMs, toMs: Infinity });
  else if (last?.toMs === Infinity && !isOn) last.toMs = atMs;
}

type Of<Kind extends Observation['kind']> = Extract<Observation, { kind: Kind }>;

const DIGEST_DIGITS = 16;
/** A call into the hash costs more than hashing one observation. */
const DIGESTED_CHARACTERS = 16_384;

/**
 * Judges a run by what its applications saw and by the plan. It shares no code with devices or mediators, so a
 * mistake of theirs cannot excuse itself here.
 */
export class Checker {
  readonly apps = new AppStates();
  readonly #plan: Plan;
  readonly #calls: CallLedger[] = [];
  readonly #channels = new Map<string, Channel>();
  readonly #readyAtMs = new Map<string, number>();
  readonly #domains = new Map<string, string>();
  /** The latest call under each sender, address and `replace` key. */
  readonly #latest = new Map<string, { readonly calls: CallLedger; readonly n: number }>();
  readonly #traffic: TrafficOfDevice[] = [];
  readonly #tally: Tally;
  readonly #digest = createHash('sha256');
  #undigested = '';
  #callsToEnd = 0;
  #startsToCome = 0;
  #lastProgressAtMs = 0;
  #longestWaitMs = 0;

  constructor(plan: Plan, onFinding?: FindingListener) {
    this.#tally = new Tally(onFinding);
    this.#plan = plan;
    for (const flow of plan.flows) this.#open(flow);
  }

  /** How many calls, planned or made by apps, have not ended yet. */
  get callsToEnd(): number {
    return this.#callsToEnd;
  }

  /** How many handlers have yet to start, if every call is to run everywhere. */
  get startsToCome(): number {
    return this.#startsToCome;
  }

  /** When a call last started somewhere for the first time, or ended. */
  get lastProgressAtMs(): number {
    return this.#lastProgressAtMs;
  }

  /** The longest that any sender waits for a call to end. */
  get longestWaitMs(): number {
    return this.#longestWaitMs;
  }

  /** Whether a device's app has a call that it made in time, and that has not ended. */
  isWaiting(device: string): boolean {
    return this.#calls.some((calls) => {
      const isOpen = (n: number): boolean => calls.endedAtMs.get(n) === NEVER && !this.#isOvertime(calls, n);
      return calls.flow.sender === device && Array.from({ length: calls.count }).some((_, n) => isOpen(n));
    });
  }

  observe(seen: Observation): void {
    if (seen.kind === 'traffic')
      return void this.#traffic.push({ device: seen.device, sent: seen.sent, received: seen.received });
    this.#undigested += JSON.stringify(seen);
    if (this.#undigested.length > DIGESTED_CHARACTERS) this.#digestAll();
    if (seen.kind === 'ready') return void this.#readyAtMs.set(seen.device, seen.atMs);
    if (seen.kind === 'status') return this.#status(seen);
    if (seen.kind === 'app') return void this.apps.running[seen.isRunning ? 'add' : 'delete'](seen.device);
    if (seen.kind === 'away') return this.apps.setAway(seen.device, seen.atMs, seen.isAway);
    if (seen.kind === 'role') return this.apps.setOpen(seen);
    if (seen.kind === 'flow') return this.#open(seen.calls);
    const calls = this.#calls[seen.flow];
    if (calls?.flow.app !== undefined && seen.kind === 'sent') this.#expect(calls, 1);
    if (calls === undefined || !(Number.isInteger(seen.n) && seen.n >= 0 && seen.n < calls.count)) {
      return this.#tally.breach(
        'wrongResults',
        `${seen.device} saw a call that nobody makes, at ${seconds(seen.atMs)}`,
      );
    }
    if (seen.kind === 'sent') this.#sent(calls, seen);
    else if (seen.kind === 'started') this.#started(calls, seen);
    else if (seen.kind === 'finished')
      calls.deliveries
        .get(keyOf(seen.share?.service ?? seen.device, seen.share?.role ?? seen.role))
        ?.finishedAtMs.set(seen.n, seen.atMs);
    else if (seen.kind === 'threw') this.#tally.counts.threw++;
    else if (seen.kind === 'answered') this.#answered(calls, seen);
    else this.#ended(calls, seen);
  }

  /**
   * Call once, when observation stops at `endMs`. `toleranceMs` is how late a timer may ring, and `error` is what
   * stopped the run, if it did not come to its end.
   */
  verdict(endMs: number, toleranceMs: number, error?: string): Verdict {
    const plan = { ...this.#plan, outages: [...this.#plan.outages, ...this.apps.absences()] };
    const [tally, stopped] = [this.#tally, error === undefined ? undefined : { atMs: endMs, error }];
    const stoppedAtMs = stopped?.atMs;
    const judge = new Judge({ plan, tally, endMs, stoppedAtMs, toleranceMs, readyAtMs: this.#readyAtMs });
    for (const calls of this.#calls) judge.judgeCalls(calls);
    for (const channel of this.#channels.values()) judge.judgeChannel(channel);
    const traffic = this.#traffic.toSorted((a, b) => b.sent + b.received - a.sent - a.received);
    const expectations = plan.expectations.map((expectation, index) => {
      const { misses, ...result } = judgeExpectation(expectation, { ledgers: this.#calls, traffic, stoppedAtMs });
      if (!result.met && tally.onFinding !== undefined)
        for (const miss of misses?.() ?? []) tally.onFinding({ kind: 'miss', expectation: index, ...miss });
      return { description: expectation.description, ...result };
    });
    this.#digestAll();
    return tally.verdict(this.#digest.digest('hex').slice(0, DIGEST_DIGITS), expectations, traffic, stopped);
  }

  #digestAll(): void {
    this.#digest.update(this.#undigested);
    this.#undigested = '';
  }

  #open(flow: Flow): void {
    const calls = new CallLedger(flow, this.#calls.length);
    this.#calls.push(calls);
    for (const [index, receiver] of flow.receivers.entries())
      this.#addReceiver(calls, receiver, flow.app?.roles[index], true);
    this.#expect(calls, flow.count);
    this.#longestWaitMs = Math.max(this.#longestWaitMs, flow.app?.timeoutMs ?? flow.leaseMs);
  }

  #expect(calls: CallLedger, count: number): void {
    calls.count += count;
    this.#callsToEnd += count;
    this.#startsToCome += count * calls.flow.receivers.length;
  }

  #addReceiver(calls: CallLedger, receiver: string, role: string | undefined, isExpected: boolean): DeliveryLedger {
    const { sender, address, priority } = calls.flow;
    const key = `${sender} ${address} ${priority} ${keyOf(receiver, role)}`;
    const openTimes = role === undefined ? undefined : this.apps.openTimesOf(receiver, role);
    const members = role !== undefined && isServiceName(receiver) ? this.apps.membersOf(receiver, role) : undefined;
    const channel =
      this.#channels.get(key) ?? new Channel(sender, receiver, isSubscribed(calls.flow), openTimes, members);
    this.#channels.set(key, channel);
    const ledger = new DeliveryLedger(calls, channel, isExpected);
    channel.ledgers.push(ledger);
    calls.deliveries.set(keyOf(receiver, role), ledger);
    if (role !== undefined) calls.byReceiver.set(receiver, [...(calls.byReceiver.get(receiver) ?? []), ledger]);
    return ledger;
  }

  /** Apps that keep each other calling must not keep the run from ending. */
  #isOvertime(calls: CallLedger, n: number): boolean {
    return calls.flow.app !== undefined && calls.sentAtMs.get(n) > this.#plan.durationMs + this.#plan.graceMs;
  }

  #progress(calls: CallLedger, n: number, atMs: number): void {
    if (!this.#isOvertime(calls, n)) this.#lastProgressAtMs = Math.max(this.#lastProgressAtMs, atMs);
  }

  #status({ device, state, domain }: Of<'status'>): void {
    if (state !== 'connected' || domain === undefined) return;
    if ((this.#domains.get(device) ?? domain) !== domain) this.#tally.counts.handovers++;
    this.#domains.set(device, domain);
  }

  #sent(calls: CallLedger, { n, atMs, order, checksum }: Of<'sent'>): void {
    this.#tally.counts.sent++;
    calls.sentAtMs.set(n, atMs);
    calls.order.set(n, order);
    calls.checksum.set(n, checksum);
    const { sender, address, replace } = calls.flow;
    if (replace === undefined) return;
    const slot = `${sender} ${address} ${replace}`;
    const older = this.#latest.get(slot);
    older?.calls.outdatedAtMs.set(older.n, atMs);
    this.#latest.set(slot, { calls, n });
  }

  #started(calls: CallLedger, seen: Of<'started'>): void {
    const { n, atMs, device, share, from, order, checksum, late, redelivered, answer } = seen;
    const [receiver, role] = share === undefined ? [device, seen.role] : [share.service, share.role];
    const mayJoin = role !== undefined && isSubscribed(calls.flow);
    const ledger =
      calls.deliveries.get(keyOf(receiver, role)) ??
      (mayJoin ? this.#addReceiver(calls, receiver, role, false) : undefined);
    if (ledger === undefined || from !== calls.flow.sender) {
      return this.#breach('wrongResults', calls, n, `started at ${device}, as from ${from}`, device);
    }
    if (ledger.startedAtMs.get(n) !== NEVER) {
      if (share !== undefined && noteRedelivery(ledger, seen)) return;
      const when = `at ${seconds(ledger.startedAtMs.get(n))} and again at ${seconds(atMs)}`;
      return this.#breach('repeated', calls, n, `started at ${device} ${when}`, device);
    }
    this.#tally.counts.ran++;
    if (ledger.isExpected) this.#startsToCome--;
    this.#progress(calls, n, atMs);
    const { channel } = ledger;
    ledger.startedAtMs.set(n, atMs);
    ledger.checksum.set(n, checksum);
    ledger.answerGiven.set(n, answer);
    const highest = channel.highestOrderStarted.get(device) ?? -1;
    const keepsOrder = share === undefined || !(redelivered === true || calls.flow.app?.hasAffinity === true);
    const overtaken = keepsOrder && order < highest ? Arrived.overtaken : 0;
    ledger.arrived.set(n, overtaken | (late ? Arrived.markedLate : 0) | (redelivered === true ? 0 : Arrived.unmarked));
    if (keepsOrder) channel.highestOrderStarted.set(device, Math.max(highest, order));
  }

  #answered(calls: CallLedger, { n, atMs, from, answer }: Of<'answered'>): void {
    if (calls.flow.app !== undefined) return this.#appAnswered(calls, n, from, atMs);
    const ledger = calls.deliveries.get(from);
    if (ledger === undefined) {
      this.#breach('wrongResults', calls, n, `was answered by ${from}, who was not asked`, from);
    } else if (ledger.answeredAtMs.get(n) !== NEVER) {
      this.#breach('repeated', calls, n, `was answered twice by ${from}`, from);
    } else {
      ledger.answeredAtMs.set(n, atMs);
      ledger.answerHeard.set(n, answer);
    }
  }

  /** A device answers once, however many of its listeners ran. In a live run, their start may not be known yet. */
  #appAnswered(calls: CallLedger, n: number, from: string, atMs: number): void {
    for (const ledger of calls.byReceiver.get(from) ?? []) {
      if (ledger.answeredAtMs.get(n) !== NEVER)
        return this.#breach('repeated', calls, n, `was answered twice by ${from}`, from);
      if (ledger.concerns(n)) ledger.answeredAtMs.set(n, atMs);
    }
  }

  #ended(calls: CallLedger, { n, atMs, ending }: Of<'ended'>): void {
    this.#callsToEnd--;
    this.#progress(calls, n, atMs);
    calls.endedAtMs.set(n, atMs);
    const waived = ending.waived === true ? Told.waived : 0;
    if (ending.ok)
      return calls.told.set(
        n,
        waived | (ending.queued === true ? 0 : Told.success) | (ending.complete === true ? Told.complete : 0),
      );
    const isRefused = ending.code === 'resource_exhausted';
    calls.told.set(n, Told.failure | waived | (ending.mayHaveRun ? 0 : Told.neverRan) | (isRefused ? Told.refused : 0));
    if (ending.code !== undefined) this.#tally.counts.failed++;
    else this.#breach('wrongResults', calls, n, `failed without a code: ${ending.message}`);
  }

  #breach(breach: Breach, calls: CallLedger, n: number, what: string, receiver?: string): void {
    this.#tally.breach(breach, `${describeCall(calls.flow, n)} ${what}`, calls.idOf(n), receiver);
  }
}

/**
 * Whether a service may start a call again like this. Only the first start may be unmarked, though a live run may hear of
 * it later. Of an event's starts, any one may be.
 */
function noteRedelivery(
  { arrived, startedAtMs, channel }: DeliveryLedger,
  { n, atMs, redelivered }: Of<'started'>,
): boolean {
  if (redelivered === true) return true;
  const isOnlyUnmarked = !(arrived.get(n) & Arrived.unmarked);
  arrived.set(n, arrived.get(n) | Arrived.unmarked);
  return isOnlyUnmarked && (channel.subscribed || atMs < startedAtMs.get(n));
}

function keyOf(receiver: string, role: string | undefined): string {
  return role === undefined ? receiver : `${receiver} ${role}`;
}

function isSubscribed({ style, address }: Flow): boolean {
  return isPublished(style) || address.startsWith('group:');
}
