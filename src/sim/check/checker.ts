import { createHash } from 'node:crypto';
import { isPublished, type Plan } from '../plan.js';
import { describeCall, Judge, seconds } from './judge.js';
import { Arrived, CallLedger, Channel, DeliveryLedger, NEVER, Told } from './ledger.js';
import type { Observation } from './trace.js';
import { Tally, type Breach, type BreachListener, type Verdict } from './verdict.js';

type Of<Kind extends Observation['kind']> = Extract<Observation, { kind: Kind }>;

const DIGEST_DIGITS = 16;

/**
 * Judges a run by what its applications saw and by the plan. It shares no code with devices or mediators, so a
 * mistake of theirs cannot excuse itself here.
 */
export class Checker {
  readonly #plan: Plan;
  readonly #calls: readonly CallLedger[];
  readonly #channels = new Map<string, Channel>();
  readonly #readyAtMs = new Map<string, number>();
  readonly #domains = new Map<string, string>();
  readonly #tally: Tally;
  readonly #digest = createHash('sha256');
  #callsToEnd = 0;
  #startsToCome = 0;
  #lastProgressAtMs = 0;

  constructor(plan: Plan, onBreach?: BreachListener) {
    this.#tally = new Tally(onBreach);
    this.#plan = plan;
    this.#calls = plan.flows.map((flow, index) => {
      const calls = new CallLedger(flow, index);
      const subscribed = isPublished(flow.style) || flow.address.startsWith('group:');
      for (const receiver of flow.receivers) {
        const key = `${flow.sender} ${flow.address} ${receiver}`;
        const channel = this.#channels.get(key) ?? new Channel(flow.sender, receiver, subscribed);
        this.#channels.set(key, channel);
        const ledger = new DeliveryLedger(calls, channel);
        channel.ledgers.push(ledger);
        calls.deliveries.set(receiver, ledger);
      }
      this.#callsToEnd += flow.count;
      this.#startsToCome += flow.count * flow.receivers.length;
      return calls;
    });
  }

  /** How many of the planned calls have not ended yet. */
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

  observe(seen: Observation): void {
    this.#digest.update(JSON.stringify(seen));
    if (seen.kind === 'ready') return void this.#readyAtMs.set(seen.device, seen.atMs);
    if (seen.kind === 'status') return this.#status(seen);
    const calls = this.#calls[seen.flow];
    if (calls === undefined || !(Number.isInteger(seen.n) && seen.n >= 0 && seen.n < calls.flow.count)) {
      return this.#tally.breach(
        'wrongResults',
        `${seen.device} saw a call that nobody makes, at ${seconds(seen.atMs)}`,
      );
    }
    if (seen.kind === 'sent') this.#sent(calls, seen);
    else if (seen.kind === 'started') this.#started(calls, seen);
    else if (seen.kind === 'answered') this.#answered(calls, seen);
    else this.#ended(calls, seen);
  }

  /** Call once, when observation stops at `endMs`. `toleranceMs` is how late a timer may ring. */
  verdict(endMs: number, toleranceMs: number): Verdict {
    const judge = new Judge({ plan: this.#plan, tally: this.#tally, endMs, toleranceMs, readyAtMs: this.#readyAtMs });
    for (const calls of this.#calls) judge.judgeCalls(calls);
    for (const channel of this.#channels.values()) judge.judgeChannel(channel);
    return this.#tally.verdict(this.#digest.digest('hex').slice(0, DIGEST_DIGITS));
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
  }

  #started(calls: CallLedger, { n, atMs, device, from, order, checksum, late, answer }: Of<'started'>): void {
    const ledger = calls.deliveries.get(device);
    if (ledger === undefined || from !== calls.flow.sender) {
      return this.#breach('wrongResults', calls, n, `started at ${device}, as from ${from}`, device);
    }
    if (ledger.startedAtMs.get(n) !== NEVER) {
      const when = `at ${seconds(ledger.startedAtMs.get(n))} and again at ${seconds(atMs)}`;
      return this.#breach('repeated', calls, n, `started at ${device} ${when}`, device);
    }
    this.#tally.counts.ran++;
    this.#startsToCome--;
    this.#lastProgressAtMs = Math.max(this.#lastProgressAtMs, atMs);
    const { channel } = ledger;
    ledger.startedAtMs.set(n, atMs);
    ledger.checksum.set(n, checksum);
    ledger.answerGiven.set(n, answer);
    ledger.arrived.set(
      n,
      (order < channel.highestOrderStarted ? Arrived.overtaken : 0) | (late ? Arrived.markedLate : 0),
    );
    channel.highestOrderStarted = Math.max(channel.highestOrderStarted, order);
  }

  #answered(calls: CallLedger, { n, atMs, from, answer }: Of<'answered'>): void {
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

  #ended(calls: CallLedger, { n, atMs, ending }: Of<'ended'>): void {
    this.#callsToEnd--;
    this.#lastProgressAtMs = Math.max(this.#lastProgressAtMs, atMs);
    calls.endedAtMs.set(n, atMs);
    if (ending.ok) return calls.told.set(n, Told.success | (ending.complete === true ? Told.complete : 0));
    const isRefused = ending.code === 'resource_exhausted';
    calls.told.set(n, (ending.mayHaveRun ? 0 : Told.neverRan) | (isRefused ? Told.refused : 0));
    if (ending.code !== undefined) this.#tally.counts.failed++;
    else this.#breach('wrongResults', calls, n, `failed without a code: ${ending.message}`);
  }

  #breach(breach: Breach, calls: CallLedger, n: number, what: string, receiver?: string): void {
    this.#tally.breach(breach, `${describeCall(calls.flow, n)} ${what}`, calls.idOf(n), receiver);
  }
}
