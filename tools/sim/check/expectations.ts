import { suggest } from '../../../shared/base/spelling.js';
import type { Expectation, Flow, Measure } from '../plan.js';
import { NEVER, Told, type CallLedger, type DeliveryLedger } from './ledger.js';
import type { ExpectationResult, Miss, TrafficOfDevice } from './verdict.js';

/** One call, with the receivers that an expectation is about. */
interface Selected {
  readonly calls: CallLedger;
  readonly n: number;
  readonly deliveries: readonly DeliveryLedger[];
}

interface Evidence {
  readonly ledgers: readonly CallLedger[];
  /** The busiest device first. */
  readonly traffic: readonly TrafficOfDevice[];
  readonly stoppedAtMs: number | undefined;
}

interface Measurement extends Omit<ExpectationResult, 'description'> {
  /** The calls that count against the bound. */
  readonly misses?: () => Iterable<Miss>;
}

/** An expectation that no call puts to the test is missed: it is most likely misspelt. */
export function judgeExpectation(expectation: Expectation, evidence: Evidence): Measurement {
  const { measure } = expectation;
  if (measure === 'bytes') return judgeBytes(expectation, evidence.traffic);
  const selected = { [Symbol.iterator]: () => select(expectation, evidence) };
  return select(expectation, evidence).next().done
    ? { measured: `no call matches${methodHint(expectation, evidence.ledgers)}`, met: false }
    : MEASURE[measure](selected, expectation);
}

/** Of the devices that a bound on bytes is for. `traffic` has the busiest first. */
export function busiestOf({ devices }: Expectation, traffic: readonly TrafficOfDevice[]): TrafficOfDevice | undefined {
  const chosen = devices && new Set(devices);
  return traffic.find(({ device }) => chosen?.has(device) ?? true);
}

function judgeBytes(expectation: Expectation, traffic: readonly TrafficOfDevice[]): Measurement {
  const busiest = busiestOf(expectation, traffic);
  if (busiest === undefined) return { measured: 'no device matches', met: false };
  const bytes = busiest.sent + busiest.received;
  return { measured: `${bytes.toLocaleString('en-US')} bytes at ${busiest.device}`, met: bytes <= expectation.bound };
}

function methodHint({ methods = [] }: Expectation, ledgers: readonly CallLedger[]): string {
  const called = [...new Set(ledgers.flatMap(({ flow }) => flow.app?.method ?? []))];
  const unknown = methods.find((method) => !called.includes(method));
  return unknown === undefined || called.length === 0 ? '' : `. ${suggest(unknown, called)}`;
}

/** Which flows an expectation is about, and which of their receivers. */
export function scopeOf(expectation: Expectation): { hasFlow(flow: Flow): boolean; hasReceiver(id: string): boolean } {
  const [senders, receivers] = [expectation.senders, expectation.receivers].map((ids) => ids && new Set(ids));
  return {
    hasFlow: ({ sender, style, priority, app }) =>
      senders?.has(sender) !== false &&
      expectation.priorities?.includes(priority) !== false &&
      expectation.styles?.includes(style) !== false &&
      expectation.methods?.includes(app?.method ?? '') !== false,
    hasReceiver: (id) => receivers?.has(id) !== false,
  };
}

function* select(expectation: Expectation, { ledgers, stoppedAtMs }: Evidence): Generator<Selected> {
  const { receivers, measure } = expectation;
  const scope = scopeOf(expectation);
  // What a stopped run left on its way is part of a backlog, but has not failed to arrive.
  const isOpen = (ledger: DeliveryLedger, n: number): boolean =>
    measure === 'delivered' && ledger.isUnderWay(n, stoppedAtMs);
  for (const calls of ledgers) {
    if (!scope.hasFlow(calls.flow)) continue;
    const chosen = [...calls.deliveries.values()].filter(({ channel }) => scope.hasReceiver(channel.receiver));
    for (let n = 0; n < calls.count; n++) {
      const deliveries = chosen.filter((ledger) => ledger.concerns(n) && !isOpen(ledger, n));
      if (calls.sentAtMs.get(n) !== NEVER && (receivers === undefined || deliveries.length > 0)) {
        yield { calls, n, deliveries };
      }
    }
  }
}

const MEASURE: Record<
  Exclude<Measure, 'bytes'>,
  (selected: Iterable<Selected>, expectation: Expectation) => Measurement
> = {
  latency(selected, { bound, percentile }) {
    const latencies: number[] = [];
    for (const { calls, n, deliveries } of selected) {
      for (const { startedAtMs } of deliveries) {
        if (startedAtMs.get(n) !== NEVER) latencies.push(startedAtMs.get(n) - calls.sentAtMs.get(n));
      }
    }
    const ms = Float64Array.from(latencies).sort()[Math.ceil((percentile * latencies.length) / 100) - 1];
    if (ms === undefined) return { measured: 'no call was delivered', met: false, misses: () => undelivered(selected) };
    const misses = (): Iterable<Miss> =>
      longestWaits(selected, (ledger, n) => {
        const waitedMs = ledger.startedAtMs.get(n) - ledger.calls.sentAtMs.get(n);
        return waitedMs > bound && waitedMs !== NEVER ? waitedMs : undefined;
      });
    return { measured: `${Math.ceil(10 * ms) / 10} ms over ${latencies.length} deliveries`, met: ms <= bound, misses };
  },

  delivered(selected, { bound }) {
    let [ran, all] = [0, 0];
    for (const { n, deliveries } of selected) {
      all += deliveries.filter((ledger) => !ledger.wasReplaced(n)).length;
      ran += deliveries.filter(({ startedAtMs }) => startedAtMs.get(n) !== NEVER).length;
    }
    if (all === 0) return { measured: 'no call had a receiver', met: false };
    return {
      measured: describeShare(ran, all),
      met: ran / all >= bound - ROUNDING,
      misses: () => undelivered(selected),
    };
  },

  failed(selected, { bound }) {
    let [failed, all] = [0, 0];
    for (const { calls, n } of selected) {
      all++;
      if (calls.told.get(n) & Told.failure) failed++;
    }
    function* misses(): Generator<Miss> {
      for (const { calls, n } of selected) if (calls.told.get(n) & Told.failure) yield { call: calls.idOf(n) };
    }
    return { measured: describeShare(failed, all), met: failed / all <= bound + ROUNDING, misses };
  },

  backlog(selected, { bound }) {
    const [joins, leaves]: [number[], number[]] = [[], []];
    for (const { calls, n, deliveries } of selected) {
      for (const ledger of deliveries) {
        joins.push(calls.sentAtMs.get(n));
        leaves.push(leftAtMs(ledger, n));
      }
    }
    const leaving = Float64Array.from(leaves).sort();
    let [largest, largestAtMs, left] = [0, 0, 0];
    for (const [index, atMs] of Float64Array.from(joins).sort().entries()) {
      while ((leaving[left] ?? NEVER) <= atMs) left++;
      if (index + 1 - left > largest) [largest, largestAtMs] = [index + 1 - left, atMs];
    }
    const misses = (): Iterable<Miss> =>
      longestWaits(selected, (ledger, n) => {
        const [fromMs, toMs] = [ledger.calls.sentAtMs.get(n), leftAtMs(ledger, n)];
        return fromMs <= largestAtMs && toMs > largestAtMs ? toMs - fromMs : undefined;
      });
    return { measured: `${largest} at ${(largestAtMs / 1000).toFixed(1)}s`, met: largest <= bound, misses };
  },
};

/** When a call ceased to be on its way to a receiver. */
function leftAtMs(ledger: DeliveryLedger, n: number): number {
  const { calls } = ledger;
  const isWithdrawn = calls.told.get(n) & (Told.neverRan | Told.waived);
  const goneAtMs = isWithdrawn ? calls.endedAtMs.get(n) : calls.sentAtMs.get(n) + calls.flow.leaseMs;
  return Math.min(ledger.wasReplaced(n) ? calls.outdatedAtMs.get(n) : ledger.startedAtMs.get(n), goneAtMs);
}

function* undelivered(selected: Iterable<Selected>): Generator<Miss> {
  for (const { calls, n, deliveries } of selected) {
    const missed = deliveries.find((ledger) => ledger.startedAtMs.get(n) === NEVER && !ledger.wasReplaced(n));
    if (missed !== undefined) yield { call: calls.idOf(n), receiver: missed.channel.receiver };
  }
}

/** Each call for which `waitOf` gives a time, with the receiver for which it gives the longest. */
function* longestWaits(
  selected: Iterable<Selected>,
  waitOf: (ledger: DeliveryLedger, n: number) => number | undefined,
): Generator<Miss> {
  for (const { calls, n, deliveries } of selected) {
    let worst: { receiver: string; waitedMs: number } | undefined;
    for (const ledger of deliveries) {
      const waitedMs = waitOf(ledger, n);
      if (waitedMs !== undefined && waitedMs > (worst?.waitedMs ?? -1))
        worst = { receiver: ledger.channel.receiver, waitedMs };
    }
    if (worst !== undefined) yield { call: calls.idOf(n), ...worst };
  }
}

/** A share like 99.9% has no exact binary form. */
const ROUNDING = 1e-12;

function describeShare(part: number, all: number): string {
  return `${Number(((100 * part) / all).toFixed(2))}% (${part} of ${all})`;
}
