// Who must reach whom while the faults last: any two domains that a path of working links joins.
import { Connectivity, type Break } from '../../tools/sim/check/connectivity.js';
import { Windows } from '../../tools/sim/check/reachability.js';
import type { History } from './history.js';
import { REROUTING_MS, type Fault } from './schedule.js';

/** When a call that is made at `atMs` must have crossed from one domain to another. */
export function crossingDueAtMs(history: History, from: string, to: string, atMs: number): number {
  const { topology, domains } = history.schedule;
  const breaks = [
    ...domains.flatMap((domain) => downtimesOf(history, domain)),
    ...history.faults.filter(({ host }) => domains.includes(host)).flatMap((fault) => breaksOf(fault, domains)),
  ];
  return new Windows(new Connectivity(topology, breaks).between(from, to), REROUTING_MS).dueAtMs(atMs);
}

function downtimesOf(history: History, domain: string): Break[] {
  return history.livesOf(domain).flatMap(({ diedAtMs }, index, lives) => {
    return diedAtMs === undefined ? [] : [{ domain, fromMs: diedAtMs, toMs: lives[index + 1]?.bornAtMs ?? Infinity }];
  });
}

/** A slow link or timer, a bad disk and a wrong clock break no path. */
function breaksOf(fault: Fault, domains: readonly string[]): Break[] {
  const span = { domain: fault.host, fromMs: fault.atMs, toMs: fault.atMs + fault.forMs };
  switch (fault.kind) {
    case 'sever':
      return [{ ...span, other: fault.other, toMs: Infinity }];
    case 'partition':
    case 'block to':
    case 'block from':
      return [{ ...span, other: fault.other }];
    case 'isolate':
      return domains.map((other) => ({ ...span, other }));
    case 'suspend':
      return [span];
    default:
      return [];
  }
}
