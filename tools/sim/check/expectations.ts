import { suggest } from '../../../shared/base/spelling.js';
import type { Expectation, Measure } from '../plan.js';
import { NEVER, Told, type CallLedger, type DeliveryLedger } from './ledger.js';
import type { TrafficOfDevice, ExpectationResult } from './verdict.js';

/** One call, with the receivers that an expectation is about. */
interface Selected {
  readonly calls: CallLedger;
  readonly n: number;
  readonly deliveries: readonly DeliveryLedger[];
}

type Finding = Omit<ExpectationResult, 'description'>;

/** An expectation that no call puts to the test is missed: it is most likely misspelt. */
export function judgeExpectation(
  expectation: Expectation,
  ledgers: readonly CallLedger[],
  traffic: readonly TrafficOfDevice[],
): ExpectationResult {
  const { description, measure } = expectation;
  if (measure === 'bytes') return { description, ...judgeBytes(expectation, traffic) };
  const isEmpty = select(expectation, ledgers).next().done;
  const finding = isEmpty
    ? { measured: `no call matches${methodHint(expectation, ledgers)}`, met: false }
    : MEASURE[measure](select(expectation, ledgers), expectation);
  return { description, ...finding };
}

/** `traffic` has the busiest device first. */
function judgeBytes({ devices, bound }: Expectation, traffic: readonly TrafficOfDevice[]): Finding {
  const chosen = devices && new Set(devices);
  const busiest = traffic.find(({ device }) => chosen?.has(device) ?? true);
  if (busiest === undefined) return { measured: 'no device matches', met: false };
  const bytes = busiest.sent + busiest.received;
  return { measured: `${bytes.toLocaleString('en-US')} bytes at ${busiest.device}`, met: bytes <= bound };
}

function methodHint({ methods = [] }: Expectation, ledgers: readonly CallLedger[]): string {
  const called = [...new Set(ledgers.flatMap(({ flow }) => flow.app?.method ?? []))];
  const unknown = methods.find((method) => !called.includes(method));
  return unknown === undefined || called.length === 0 ? '' : `. ${suggest(unknown, called)}`;
}

function* select(expectation: Expectation, ledgers: readonly CallLedger[]): Generator<Selected> {
  const [senders, receivers] = [expectation.senders, expectation.receivers].map((ids) => ids && new Set(ids));
  for (const calls of ledgers) {
    const { sender, style, priority, app } = calls.flow;
    if (expectation.priorities?.includes(priority) === false) continue;
    if (senders?.has(sender) === false || expectation.styles?.includes(style) === false) continue;
    if (expectation.methods?.includes(app?.method ?? '') === false) continue;
    const chosen = [...calls.deliveries.values()].filter(({ channel }) => receivers?.has(channel.receiver) ?? true);
    for (let n = 0; n < calls.count; n++) {
      const deliveries = chosen.filter((ledger) => ledger.concerns(n));
      if (calls.sentAtMs.get(n) !== NEVER && (receivers === undefined || deliveries.length > 0)) {
        yield { calls, n, deliveries };
      }
    }
  }
}

const MEASURE: Record<
  Exclude<Measure, 'bytes'>,
  (selected: Iterable<Selected>, expectation: Expectation) => Finding
> = {
  latency(selected, { bound, percentile }) {
    const latencies: number[] = [];
    for (const { calls, n, deliveries } of selected) {
      for (const { startedAtMs } of deliveries) {
        if (startedAtMs.get(n) !== NEVER) latencies.push(startedAtMs.get(n) - calls.sentAtMs.get(n));
      }
    }
    const ms = Float64Array.from(latencies).sort()[Math.ceil((percentile * latencies.length) / 100) - 1];
    if (ms === undefined) return { measured: 'no call was delivered', met: false };
    return { measured: `${Math.ceil(10 * ms) / 10} ms over ${latencies.length} deliveries`, met: ms <= bound };
  },

  delivered(selected, { bound }) {
    let [ran, all] = [0, 0];
    for (const { n, deliveries } of selected) {
      all += deliveries.filter((ledger) => !ledger.wasReplaced(n)).length;
      ran += deliveries.filter(({ startedAtMs }) => startedAtMs.get(n) !== NEVER).length;
    }
    if (all === 0) return { measured: 'no call had a receiver', met: false };
    return { measured: describeShare(ran, all), met: ran / all >= bound - ROUNDING };
  },

  failed(selected, { bound }) {
    let [failed, all] = [0, 0];
    for (const { calls, n } of selected) {
      all++;
      if (calls.told.get(n) & Told.failure) failed++;
    }
    return { measured: describeShare(failed, all), met: failed / all <= bound + ROUNDING };
  },

  backlog(selected, { bound }) {
    const [joins, leaves]: [number[], number[]] = [[], []];
    for (const { calls, n, deliveries } of selected) {
      const isWithdrawn = calls.told.get(n) & (Told.neverRan | Told.waived);
      const goneAtMs = isWithdrawn ? calls.endedAtMs.get(n) : calls.sentAtMs.get(n) + calls.flow.leaseMs;
      for (const ledger of deliveries) {
        joins.push(calls.sentAtMs.get(n));
        leaves.push(Math.min(ledger.wasReplaced(n) ? calls.outdatedAtMs.get(n) : ledger.startedAtMs.get(n), goneAtMs));
      }
    }
    const leaving = Float64Array.from(leaves).sort();
    let [largest, largestAtMs, left] = [0, 0, 0];
    for (const [index, atMs] of Float64Array.from(joins).sort().entries()) {
      while ((leaving[left] ?? NEVER) <= atMs) left++;
      if (index + 1 - left > largest) [largest, largestAtMs] = [index + 1 - left, atMs];
    }
    return { measured: `${largest} at ${(largestAtMs / 1000).toFixed(1)}s`, met: largest <= bound };
  },
};

/** A share like 99.9% has no exact binary form. */
const ROUNDING = 1e-12;

function describeShare(part: number, all: number): string {
  return `${Number(((100 * part) / all).toFixed(2))}% (${part} of ${all})`;
}
