// Which calls a report of a large run lists, and which of those get a diagram.

import { scopeOf } from '../check/expectations.js';
import { isAnswered, type Plan } from '../plan.js';
import type { Call } from './call.js';
import type { CallTable } from './call-table.js';
import { REPORT_LIMITS } from './data.js';

/** Its multiples fill the space between 0 and 1 more evenly than those of any other number. */
const GOLDEN_RATIO = (Math.sqrt(5) - 1) / 2;

/** Where only some calls can be kept, the lowest lots win. They are spread evenly, and the same in every run. */
function lotOf(serial: number): number {
  return (serial * GOLDEN_RATIO) % 1;
}

function byLot(calls: readonly Call[]): Call[] {
  return calls.toSorted((a, b) => lotOf(a.serial) - lotOf(b.serial));
}

/** Each expectation's part of a limit. */
export function shareOf(limit: number, { expectations }: Plan): number {
  return Math.ceil(limit / Math.max(1, expectations.length));
}

export class Selection {
  readonly #plan: Plan;
  readonly #table: CallTable;
  readonly #followed: string | undefined;

  constructor(plan: Plan, table: CallTable, followed: string | undefined) {
    this.#plan = plan;
    this.#table = table;
    this.#followed = followed;
  }

  /** Whether the followed device makes or gets these calls. */
  isFollowed({ flow: { sender, receivers } }: Call['series']): boolean {
    return this.#followed !== undefined && (sender === this.#followed || receivers.includes(this.#followed));
  }

  /**
   * The calls that get a diagram, besides those that the checker names. Choosing from the chosen and some more gives
   * the same as choosing from all at once, so the rest can be let go of while the run goes on.
   */
  stories(calls: readonly Call[]): Set<Call> {
    const table = this.#table;
    const drawn = byLot(calls);
    const slowestFirst = drawn
      .filter(({ starts }) => starts.length > 0)
      .sort((a, b) => table.tookMs(b.serial) - table.tookMs(a.serial));
    const chosen = new Set([
      ...slowestFirst.slice(0, REPORT_LIMITS.storiesOfKind),
      ...drawn.filter(({ serial }) => table.hasMark(serial, 'crossed')).slice(0, REPORT_LIMITS.storiesOfKind),
    ]);
    const senders = new Set<string>();
    for (const call of slowestFirst) {
      if (senders.size >= REPORT_LIMITS.senders) break;
      if (!senders.has(call.series.flow.sender)) chosen.add(call);
      senders.add(call.series.flow.sender);
    }
    for (const call of drawn) if (chosen.size < REPORT_LIMITS.stories) chosen.add(call);
    return new Set([
      ...chosen,
      ...drawn.filter(({ serial }) => table.hasMark(serial, 'failed')).slice(0, REPORT_LIMITS.failureStories),
      ...drawn.filter(({ series }) => this.isFollowed(series)).slice(0, REPORT_LIMITS.followedStories),
    ]);
  }

  /** Those of some finished calls that may get a diagram at the end, when the checker has had its say. */
  worthKeeping(calls: readonly Call[]): Set<Call> {
    const drawn = byLot(calls);
    // An error is most often the honest end of a call, and many of them must not crowd out one silent breach.
    const hasError = ({ ended }: Call): number => Number(ended?.ending.ok === false);
    const suspects = drawn.filter((call) => this.#isSuspect(call)).sort((a, b) => hasError(a) - hasError(b));
    return new Set([
      ...this.stories(calls),
      ...drawn.slice(0, REPORT_LIMITS.stories),
      ...suspects.slice(0, REPORT_LIMITS.suspects),
      ...this.#slowestUnderBounds(calls),
    ]);
  }

  /** The serial numbers of the calls to list, in order: the `wanted`, the failures, and an even sample of the rest. */
  listed(wanted: ReadonlySet<number>): number[] {
    const table = this.#table;
    const isFailure = (serial: number): boolean => table.hasMark(serial, 'failed') || table.hasMark(serial, 'broke');
    let failures = 0;
    for (let serial = 0; serial < table.count; serial++) if (isFailure(serial)) failures++;
    const [ofFailures, ofOthers] = [REPORT_LIMITS.failures / failures, REPORT_LIMITS.calls / (table.count - failures)];
    const listed: number[] = [];
    for (let serial = 0; serial < table.count; serial++)
      if (wanted.has(serial) || lotOf(serial) < (isFailure(serial) ? ofFailures : ofOthers)) listed.push(serial);
    return listed;
  }

  #isSuspect(call: Call): boolean {
    const { style, leaseMs, replace, receivers } = call.series.flow;
    return (
      call.wasOvertaken ||
      call.starts.length > receivers.length ||
      (!call.hasStartedEverywhere && replace === undefined) ||
      (isAnswered(style) && call.answers.length < call.starts.length) ||
      (this.#table.toHandlerMs(call.serial) ?? 0) > Math.min(this.#plan.graceMs, leaseMs)
    );
  }

  /** For each bound on latency or backlog, the calls under it that waited longest. */
  #slowestUnderBounds(calls: readonly Call[]): Call[] {
    return this.#plan.expectations
      .filter(({ measure }) => measure === 'latency' || measure === 'backlog')
      .flatMap((expectation) => {
        const scope = scopeOf(expectation);
        const waitOf = ({ starts, sentAtMs }: Call): number =>
          starts.reduce(
            (most, { receiver, atMs }) => (scope.hasReceiver(receiver) ? Math.max(most, atMs - sentAtMs) : most),
            -1,
          );
        return calls
          .filter(({ series }) => scope.hasFlow(series.flow))
          .map((call) => ({ call, waitedMs: waitOf(call) }))
          .sort((a, b) => b.waitedMs - a.waitedMs)
          .slice(0, shareOf(REPORT_LIMITS.missStories, this.#plan))
          .map(({ call }) => call);
      });
  }
}
