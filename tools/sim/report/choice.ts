import { BREACHES } from '../check/verdict.js';
import type { Call } from './call.js';
import { REPORT_LIMITS } from './limits.js';

/**
 * The calls that a report shows. Choosing from the chosen and some more gives the same as choosing from all at once,
 * so the rest can be let go of while the run goes on.
 */
export function choose(calls: readonly Call[]): Set<Call> {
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
export function worthKeeping(calls: readonly Call[], graceMs: number): Set<Call> {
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
