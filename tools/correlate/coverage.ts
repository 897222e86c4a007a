import type { RuleSet } from './rules.js';
import type { Row, State } from './state.js';

const MOST_GAPS = 64;

/** Of which times the correlator has had every event, as far as it can know. */
export class Coverage {
  readonly #state: State;
  readonly #rules: RuleSet;
  readonly #row: Row<'progress'>;
  #isLosing = false;

  constructor(state: State, rules: RuleSet, stored: Row<'progress'> | undefined) {
    this.#state = state;
    this.#rules = rules;
    const start = state.now() - rules.graceMs;
    this.#row = stored ?? { caughtUp: start, judged: start, gaps: [] };
    this.#isLosing = this.#row.gaps.at(-1)?.[1] === Infinity;
  }

  get caughtUp(): number {
    return this.#row.caughtUp;
  }

  /** The time of the latest event or deadline that the rules have seen. */
  get judged(): number {
    return this.#row.judged;
  }

  judge(time: number): void {
    if (time <= this.#row.judged) return;
    this.#row.judged = time;
    this.#save();
  }

  /** Some of the events since the last `catchUp` are lost, and more may be until the next. */
  lose(): void {
    if (!this.#isLosing) this.#addGap(Infinity);
    this.#isLosing = true;
  }

  /** All that was published up to `time`, and is going to arrive, has arrived. */
  catchUp(time: number): void {
    const { eventLeaseMs, subscriptionLeaseMs } = this.#rules;
    const [row, now] = [this.#row, this.#state.now()];
    const open = this.#isLosing ? row.gaps.at(-1) : undefined;
    // Nobody tells a subscriber of an event whose lease ended, nor a new process that its subscription lapsed.
    if (open !== undefined) open[1] = now;
    else if (now - row.caughtUp > subscriptionLeaseMs) this.#addGap(now);
    else if (now - row.caughtUp > eventLeaseMs) this.#addGap(now - eventLeaseMs);
    this.#isLosing = false;
    row.caughtUp = Math.max(row.caughtUp, time);
    this.#save();
  }

  hasGapIn(from: number, to: number): boolean {
    return this.#row.gaps.some(([start, end]) => start < to && end > from);
  }

  #addGap(end: number): void {
    const { gaps, caughtUp } = this.#row;
    gaps.push([caughtUp, end]);
    const [first, second] = gaps;
    if (gaps.length > MOST_GAPS && first && second) gaps.splice(0, 2, [first[0], Math.max(first[1], second[1])]);
    this.#save();
  }

  #save(): void {
    this.#state.put('progress', 'progress', this.#row);
  }
}
