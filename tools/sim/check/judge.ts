import { firstEndingAfter, type Flow, isAnswered, type Plan, type Span } from '../plan.js';
import {
  Arrived,
  NEVER,
  Told,
  type CallLedger,
  type Channel,
  type DeliveryLedger,
  type MemberTimes,
} from './ledger.js';
import { Reachability, type Paths } from './reachability.js';
import type { Breach, Shortfall, Tally } from './verdict.js';

export interface JudgeInput {
  readonly plan: Plan;
  readonly tally: Tally;
  /** When observation stopped. */
  readonly endMs: number;
  /** The same time, if an error ended the run. */
  readonly stoppedAtMs: number | undefined;
  /** How late a timer, or the recording of a time, may be. */
  readonly toleranceMs: number;
  readonly readyAtMs: ReadonlyMap<string, number>;
}

const ALWAYS: Span = { fromMs: -Infinity, toMs: Infinity };

export function seconds(ms: number): string {
  return `${(ms / 1000).toFixed(3)}s`;
}

export function describeCall({ style, sender, address, app }: Flow, n: number): string {
  return `${app?.method ?? style} ${n} from ${sender} (${address})`;
}

function excuseFor(
  ledger: DeliveryLedger,
  n: number,
  stoppedAtMs: number | undefined,
): 'replaced' | 'underWay' | 'undeliverable' {
  if (ledger.wasReplaced(n)) return 'replaced';
  return ledger.isUnderWay(n, stoppedAtMs) ? 'underWay' : 'undeliverable';
}

/** Applies the promises to complete ledgers. */
export class Judge {
  readonly #input: JudgeInput;
  readonly #reachability: Reachability;
  readonly #faultsByTime: Plan['faults'];

  constructor(input: JudgeInput) {
    this.#input = input;
    this.#reachability = new Reachability(input.plan);
    this.#faultsByTime = input.plan.faults.toSorted((a, b) => a.fromMs - b.fromMs);
  }

  /** What each caller was told, and when. */
  judgeCalls(calls: CallLedger): void {
    const { tally, endMs, toleranceMs } = this.#input;
    const deliveries = [...calls.deliveries.values()];
    for (let n = 0; n < calls.count; n++) {
      const hasRun = deliveries.some(({ startedAtMs }) => startedAtMs.get(n) !== NEVER);
      const deadlineMs = calls.sentAtMs.get(n) + (calls.flow.app?.timeoutMs ?? calls.flow.leaseMs);
      if (deadlineMs === NEVER && hasRun) {
        tally.breach('wrongResults', `${describeCall(calls.flow, n)} ran, but was never sent`, calls.idOf(n));
      }
      if (Math.min(calls.endedAtMs.get(n), endMs) > this.#firstChanceMs(calls.flow.sender, deadlineMs) + toleranceMs) {
        tally.breach(
          'unanswered',
          `${describeCall(calls.flow, n)} had not ended by ${seconds(deadlineMs)}`,
          calls.idOf(n),
        );
      }
      if (calls.told.get(n) & Told.neverRan && hasRun) {
        tally.breach(
          'wrongMayHaveRun',
          `${describeCall(calls.flow, n)} failed with mayHaveRun false, but ran`,
          calls.idOf(n),
        );
      }
    }
  }

  /** What reached one receiver, and when. */
  judgeChannel(channel: Channel): void {
    if (channel.members !== undefined) return this.#judgeService(channel, [...channel.members.values()]);
    const { tally, endMs, stoppedAtMs, readyAtMs } = this.#input;
    const paths = this.#reachability.between(channel.sender, channel.receiver);
    // A subscription made during the run may have met an outage on its way to the other mediators.
    const registeredAtMs = readyAtMs.get(channel.receiver) ?? NEVER;
    const owedFromMs =
      !channel.subscribed || registeredAtMs <= 0 ? -Infinity : paths.fromStores.dueAtMs(registeredAtMs);
    // Only the sender of a direct call keeps its copy to the end. Other copies may lie at any mediator.
    const fromSender = channel.subscribed ? paths.calm : paths.direct;
    // A call cannot be blamed for waiting its turn: behind a backlog, or behind one whose only copy is out of reach.
    let turnAtMs = -Infinity;
    let unstoredAheadUntilMs = -Infinity;
    let lastAnswerAtMs = -Infinity;
    let storedAhead = { sinceMs: NEVER, untilMs: -Infinity };

    channel.forEachSent((ledger, n) => {
      const { flow, told, outdatedAtMs } = ledger.calls;
      const sentAtMs = ledger.calls.sentAtMs.get(n);
      const startedAtMs = ledger.startedAtMs.get(n);
      const answeredAtMs = ledger.answeredAtMs.get(n);
      const storedAtMs = told.get(n) & Told.success && !isAnswered(flow.style) ? ledger.calls.endedAtMs.get(n) : NEVER;
      const open = this.#openTimeFor(channel, paths, sentAtMs, Math.max(sentAtMs, turnAtMs));
      const expiresAtMs = Math.min(sentAtMs + flow.leaseMs, endMs, open?.toMs ?? Infinity, outdatedAtMs.get(n));
      const mayBlock = sentAtMs >= owedFromMs && !(told.get(n) & Told.refused);
      const isOwed = mayBlock && open !== undefined && !(told.get(n) & Told.waived);
      const readyMs = Math.max(sentAtMs, turnAtMs, open?.fromMs ?? sentAtMs);
      this.#judgeContents(ledger, n, isOwed);

      if (startedAtMs === NEVER) {
        const fromStoreAtMs = paths.fromStores.dueAtMs(Math.max(storedAtMs, readyMs, unstoredAheadUntilMs));
        const dueAtMs = Math.min(fromSender.dueAtMs(readyMs), fromStoreAtMs);
        if (mayBlock && storedAtMs === NEVER) unstoredAheadUntilMs = Math.max(unstoredAheadUntilMs, expiresAtMs);
        const excuse = excuseFor(ledger, n, stoppedAtMs);
        const isLost = isOwed && dueAtMs <= expiresAtMs;
        if (isLost) this.#breach('lost', ledger, n, `never started; due by ${seconds(dueAtMs)}`);
        else tally.counts[excuse]++;
        this.#fellShort(isLost ? 'lost' : excuse, ledger, n, expiresAtMs);
      } else {
        this.#judgeStart(ledger, n);
        turnAtMs = Math.max(turnAtMs, startedAtMs);
        if (answeredAtMs !== NEVER) lastAnswerAtMs = Math.max(lastAnswerAtMs, answeredAtMs);
        else if (isAnswered(flow.style) && isOwed) {
          const finishedAtMs = flow.app === undefined ? startedAtMs + flow.workMs : ledger.finishedAtMs.get(n);
          const dueAtMs = fromSender.dueAtMs(Math.max(finishedAtMs, lastAnswerAtMs));
          if (dueAtMs <= Math.min(expiresAtMs, sentAtMs + (flow.app?.timeoutMs ?? Infinity)))
            this.#breach('lost', ledger, n, `ran, but its answer, due by ${seconds(dueAtMs)}, never came`);
        }
        const endedAtMs = ledger.calls.endedAtMs.get(n);
        if (isAnswered(flow.style) && answeredAtMs === NEVER && endedAtMs !== NEVER)
          this.#fellShort('unheard', ledger, n, endedAtMs);
      }

      if (isOwed && !channel.subscribed)
        this.#judgeLocality(ledger, n, paths, { fromMs: readyMs, toMs: expiresAtMs }, storedAhead);
      if (storedAtMs !== NEVER && Math.min(startedAtMs, expiresAtMs) > storedAhead.untilMs) {
        const sinceMs = storedAhead.untilMs >= storedAtMs ? Math.min(storedAhead.sinceMs, storedAtMs) : storedAtMs;
        storedAhead = { sinceMs, untilMs: Math.min(startedAtMs, expiresAtMs) };
      }
    });
  }

  /**
   * A call may be tied to any member, or to any dispatcher. So it is owed only if every member that was there could have
   * started it at any time in its lease, and nothing was amiss meanwhile.
   */
  #judgeService(channel: Channel, members: readonly MemberTimes[]): void {
    const { tally, endMs, stoppedAtMs } = this.#input;
    const reached = members.map(({ device, openTimes }) => ({
      openTimes,
      paths: this.#reachability.between(channel.sender, device),
    }));
    let turnAtMs = -Infinity;
    const dueAtMs = (sentAtMs: number, readyMs: number, untilMs: number): number => {
      const dues = reached
        .filter(({ openTimes: [first] }) => first !== undefined && first.fromMs <= untilMs)
        .map(({ openTimes, paths }) => {
          const open = firstEndingAfter(openTimes, sentAtMs);
          const sinceMs = channel.subscribed ? paths.fromStores.dueAtMs(open?.fromMs ?? 0) : (open?.fromMs ?? 0);
          return open !== undefined && sinceMs <= sentAtMs && open.toMs >= untilMs
            ? paths.calm.dueAtMs(readyMs)
            : NEVER;
        });
      return dues.length === 0 || this.#reachability.wasTroubled(sentAtMs, untilMs) ? NEVER : Math.max(...dues);
    };
    channel.forEachSent((ledger, n) => {
      const { flow, told, outdatedAtMs, endedAtMs } = ledger.calls;
      const [sentAtMs, startedAtMs] = [ledger.calls.sentAtMs.get(n), ledger.startedAtMs.get(n)];
      const expiresAtMs = Math.min(sentAtMs + flow.leaseMs, endMs, outdatedAtMs.get(n));
      const isOwed = !(told.get(n) & (Told.refused | Told.waived));
      if (startedAtMs === NEVER) {
        const due = isOwed ? dueAtMs(sentAtMs, Math.max(sentAtMs, turnAtMs), expiresAtMs) : NEVER;
        const [isLost, excuse] = [due <= expiresAtMs, excuseFor(ledger, n, stoppedAtMs)];
        if (isLost) this.#breach('lost', ledger, n, `never started; due by ${seconds(due)}`);
        else tally.counts[excuse]++;
        return this.#fellShort(isLost ? 'lost' : excuse, ledger, n, expiresAtMs);
      }
      this.#judgeStart(ledger, n);
      turnAtMs = Math.max(turnAtMs, startedAtMs);
      if (!isAnswered(flow.style) || ledger.answeredAtMs.get(n) !== NEVER) return;
      const waitsUntilMs = Math.min(expiresAtMs, sentAtMs + (flow.app?.timeoutMs ?? Infinity));
      const due = isOwed ? dueAtMs(sentAtMs, ledger.finishedAtMs.get(n), waitsUntilMs) : NEVER;
      if (due <= waitsUntilMs)
        this.#breach('lost', ledger, n, `ran, but its answer, due by ${seconds(due)}, never came`);
      if (endedAtMs.get(n) !== NEVER) this.#fellShort('unheard', ledger, n, endedAtMs.get(n));
    });
  }

  /** The stretch of time in which the receiver should start a call, if there is one. */
  #openTimeFor({ openTimes, subscribed }: Channel, paths: Paths, sentAtMs: number, readyMs: number): Span | undefined {
    if (openTimes === undefined) return ALWAYS;
    if (!subscribed) return firstEndingAfter(openTimes, readyMs + this.#input.plan.graceMs);
    const open = firstEndingAfter(openTimes, sentAtMs);
    return open !== undefined && paths.fromStores.dueAtMs(open.fromMs) <= sentAtMs ? open : undefined;
  }

  /** When a timer that is due at `dueAtMs` can ring, on a device that may be suspended or throttled. */
  #firstChanceMs(device: string, dueAtMs: number): number {
    let atMs = dueAtMs;
    for (const { host, hindrance, fromMs, toMs } of this.#faultsByTime) {
      if (host !== device || fromMs > atMs + this.#input.toleranceMs || toMs < dueAtMs) continue;
      if (hindrance.kind === 'suspend') atMs = Math.max(atMs, toMs);
      else if (hindrance.kind === 'throttle') atMs += hindrance.periodMs;
    }
    return atMs;
  }

  #judgeStart(ledger: DeliveryLedger, n: number): void {
    const { tally, toleranceMs } = this.#input;
    const [sentAtMs, startedAtMs] = [ledger.calls.sentAtMs.get(n), ledger.startedAtMs.get(n)];
    tally.latency(startedAtMs - sentAtMs);
    const overdueMs = startedAtMs - sentAtMs - ledger.calls.flow.leaseMs;
    if (overdueMs > toleranceMs)
      this.#breach('startedAfterLease', ledger, n, `started ${seconds(overdueMs)} after its lease`);
    const arrived = ledger.arrived.get(n);
    if (!(arrived & Arrived.overtaken)) return;
    // A service's order holds within one dispatcher, and trouble may bring in another.
    const { subscribed, members } = ledger.channel;
    const isExcused =
      (members !== undefined || (arrived & Arrived.markedLate && subscribed)) &&
      this.#reachability.wasTroubled(sentAtMs, startedAtMs);
    if (isExcused) tally.counts.late++;
    else this.#breach('outOfOrder', ledger, n, `started at ${seconds(startedAtMs)}, after one that was written later`);
  }

  #judgeContents(ledger: DeliveryLedger, n: number, isOwed: boolean): void {
    // Two versions of an interface may rightly see different arguments, so an app's are not compared.
    if (ledger.calls.flow.app !== undefined) return;
    const hasRun = ledger.startedAtMs.get(n) !== NEVER;
    if (hasRun && ledger.checksum.get(n) !== ledger.calls.checksum.get(n)) {
      this.#breach('wrongResults', ledger, n, 'arrived with another payload');
    }
    if (ledger.answeredAtMs.get(n) === NEVER) {
      if (isOwed && ledger.calls.told.get(n) & Told.complete) {
        this.#breach('wrongResults', ledger, n, 'was called complete without this answer');
      }
    } else if (!hasRun || ledger.answerHeard.get(n) !== ledger.answerGiven.get(n)) {
      this.#breach('wrongResults', ledger, n, 'got an answer that its handler did not give');
    }
  }

  #judgeLocality(
    ledger: DeliveryLedger,
    n: number,
    { localOnly }: Paths,
    { fromMs: readyMs, toMs: expiresAtMs }: Span,
    storedAhead: { readonly sinceMs: number; readonly untilMs: number },
  ): void {
    const dueAtMs = localOnly.dueAtMs(readyMs);
    const window = firstEndingAfter(localOnly.spans, dueAtMs);
    if (window === undefined || dueAtMs > expiresAtMs) return;
    const startedAtMs = ledger.startedAtMs.get(n);
    if (startedAtMs < window.fromMs) return;
    // What was stored before the window opened may survive only at a mediator that is now out of reach.
    const isOrFollowsStored =
      (ledger.calls.told.get(n) & Told.success && ledger.calls.endedAtMs.get(n) <= window.fromMs) ||
      (storedAhead.sinceMs <= window.fromMs && storedAhead.untilMs > readyMs);
    if (isOrFollowsStored) return;
    this.#input.tally.counts.localCalls++;
    if (startedAtMs > dueAtMs) {
      this.#breach('stalledLocally', ledger, n, `had not started by ${seconds(dueAtMs)}, within one working domain`);
    }
  }

  #fellShort(kind: Shortfall, { calls, channel }: DeliveryLedger, n: number, untilMs: number): void {
    this.#input.tally.onFinding?.({
      kind,
      call: calls.idOf(n),
      receiver: channel.receiver,
      untilMs: Math.max(untilMs, calls.sentAtMs.get(n)),
    });
  }

  #breach(breach: Breach, { calls, channel }: DeliveryLedger, n: number, what: string): void {
    const sent = `sent at ${seconds(calls.sentAtMs.get(n))} for ${channel.receiver}`;
    this.#input.tally.breach(
      breach,
      `${describeCall(calls.flow, n)}, ${sent}, ${what}`,
      calls.idOf(n),
      channel.receiver,
    );
  }
}
