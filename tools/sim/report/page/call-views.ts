import type { ListedCall, Mark, Report } from '../data.js';
import { namesOf, patternsOf } from './search.js';

export const MARKS: Readonly<Record<Mark, string>> = {
  broke: 'Broke a promise',
  failed: 'Failed',
  crossed: 'Crossed a handover',
};

export interface Entry {
  readonly call: ListedCall;
  /** The time that the view is about. */
  readonly ms: number | null;
  readonly receiver?: string | null;
}

export interface View {
  readonly name: string;
  readonly label: string;
  readonly explanation: string;
  readonly entries: readonly Entry[];
  /** How many the run had, if that is known. The page may hold fewer. */
  readonly total?: number;
}

export function idOf({ flow, n }: ListedCall): string {
  return `${flow}.${n}`;
}

export function missedView(expectation: number): string {
  return `missed-${expectation + 1}`;
}

/** The most pressing first. The last has every call. */
export function viewsOf({ calls, expectations, totals }: Report): View[] {
  const entryOf = (call: ListedCall): Entry => ({ call, ms: call.toHandlerMs === null ? null : call.tookMs });
  const all = calls.map(entryOf);
  const marked = (name: Mark, total: number, explanation: string): View => {
    const entries = all.filter(({ call }) => call.marks.includes(name));
    return { name, label: MARKS[name], explanation, entries, total };
  };
  const missed = expectations.flatMap(({ description, measured, misses, missCount }, index): View[] => {
    const entries = misses.flatMap(({ call: place, receiver, waitedMs }) => {
      const call = calls[place];
      return call === undefined ? [] : [{ call, ms: waitedMs ?? entryOf(call).ms, receiver }];
    });
    const times = misses[0]?.waitedMs === null ? '' : ' Each time is the longest that a receiver waited for the call.';
    const explanation = `The calls that count against “${description}”. Measured: ${measured}.${times}`;
    const label = `Missed expectation${expectations.length > 1 ? ` ${index + 1}` : ''}`;
    return missCount === 0 ? [] : [{ name: missedView(index), label, explanation, entries, total: missCount }];
  });
  return [
    marked('broke', totals.broke, 'Calls in which the broker did not keep its word.'),
    ...missed,
    {
      name: 'slowest',
      label: 'Slowest',
      explanation: 'Calls that ran, by the time until their handlers had started and their callers had the outcome.',
      entries: all.filter(({ ms }) => ms !== null).sort((a, b) => b.call.tookMs - a.call.tookMs),
    },
    marked(
      'failed',
      failedOf(totals),
      'Calls that ended with an error, made a handler throw, missed a receiver or lacked an answer.',
    ),
    marked('crossed', totals.crossed, 'Calls whose sender or receiver changed domain while they were under way.'),
    {
      name: 'all',
      label: 'By time',
      explanation: 'Calls in the order in which they were made.',
      entries: all,
      total: totals.sent,
    },
  ];
}

export function failedOf({ failures }: Report['totals']): number {
  return Object.values(failures).reduce((sum, calls) => sum + calls, 0);
}

export interface Filter {
  has(call: ListedCall): boolean;
  /** How many calls that the page does not list may belong here too. */
  readonly unlisted: number;
}

/** Returns how to make the filter for a search, within one workload or all. */
export function filtersOf({
  series,
  audiences,
  outcomes,
  workloads,
  calls,
}: Report): (search: string, workload: number | undefined) => Filter {
  const names = namesOf(new Set([...series.map(({ sender }) => sender), ...audiences.flat()]));
  const audienceTexts = audiences.map((receivers) => receivers.join(' '));
  const usualOutcomes = [
    ...new Set(calls.filter(({ marks }) => !marks.includes('failed')).map(({ outcome }) => outcome)),
  ];
  return (search, workload) => {
    const words = patternsOf(search, names).map((pattern) => {
      const inAudience = audienceTexts.map((text) => pattern.test(text));
      const inSeries = series.map(
        (one) =>
          inAudience[one.audience] === true ||
          pattern.test(`${one.method} ${one.sender} ${one.address} ${workloads[one.workload]?.name}`),
      );
      const inOutcome = outcomes.map((text) => pattern.test(text));
      const isOfSeries = inSeries.includes(true) && !usualOutcomes.some((outcome) => inOutcome[outcome]);
      return { pattern, inSeries, inOutcome, isOfSeries };
    });
    const isIn = (flow: number): boolean => workload === undefined || series[flow]?.workload === workload;
    // A word that names no device or method may be in the number or the outcome of any call.
    const mayMatch = (flow: number): boolean =>
      words.every(({ inSeries, isOfSeries }) => !isOfSeries || inSeries[flow]);
    return {
      has: ({ flow, n, outcome, breaches = [] }) =>
        isIn(flow) &&
        words.every(
          ({ pattern, inSeries, inOutcome }) =>
            inSeries[flow] === true || inOutcome[outcome] === true || pattern.test(`#${n} ${breaches.join(' ')}`),
        ),
      unlisted: series.reduce((sum, { unlisted }, flow) => sum + (isIn(flow) && mayMatch(flow) ? unlisted : 0), 0),
    };
  };
}
