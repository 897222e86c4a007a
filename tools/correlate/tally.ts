import { Alarm, type Clock } from '../../shared/base/clock.js';
import type { Logger } from '../../shared/base/log.js';

const REPEAT_MS = 60_000;

const WARNINGS = {
  full: 'A rule keeps as much as it may, and left out an event. Shorten its window, or narrow its filters.',
  oversized: 'The values to copy from an event are too large, and were left out. Copy smaller attributes.',
  unjoined: 'An event matches a filter but has no value to join on, and was left out. Check the join.',
  unreadable: 'An event could not be read, and was left out.',
  late: 'An event arrived after later ones had been judged. Raise "grace".',
  hurried: 'The backlog is too large to sort, so an event was judged before all earlier ones had arrived.',
  unsure: 'An absence falls in a time from which events may be missing.',
  looped: 'A summary matches a rule that led to it, or ends too long a chain, and was not given to that rule.',
  dropped: 'The mediator dropped events for this correlator.',
  refused: 'A summary or a probe could not be published, and will be tried again.',
  unsaved: 'The state file cannot be written. No event is consumed until it can.',
};

type Warning = keyof typeof WARNINGS;
export type Counts = Partial<Record<Warning | 'events' | 'repeats' | 'summaries', number>>;

/** Counts what happens. A warning is logged at once, and its repeats as one line a minute for each rule. */
export class Tally {
  readonly counts: Counts = {};
  readonly #clock: Clock;
  readonly #log: Logger;
  readonly #alarm: Alarm;
  readonly #unlogged = new Map<string, { counter: Warning; count: number }>();

  constructor(clock: Clock, log: Logger) {
    this.#clock = clock;
    this.#log = log;
    this.#alarm = new Alarm(clock, () => this.flush());
  }

  count(counter: keyof Counts, count = 1): void {
    this.counts[counter] = (this.counts[counter] ?? 0) + count;
  }

  warn(counter: Warning, fields: { rule?: string; reason?: string } = {}, count = 1): void {
    this.count(counter, count);
    const key = `${counter} ${fields.rule ?? ''}`;
    const earlier = this.#unlogged.get(key);
    if (earlier === undefined) this.#log.warn({ counter, ...fields, count }, WARNINGS[counter]);
    this.#unlogged.set(key, { counter, ...fields, count: earlier === undefined ? 0 : earlier.count + count });
    this.#alarm.ringBy(this.#clock.now() + REPEAT_MS);
  }

  /** Logs the repeats, and releases the timer. */
  flush(): void {
    for (const fields of this.#unlogged.values())
      if (fields.count > 0) this.#log.warn(fields, WARNINGS[fields.counter]);
    this.#unlogged.clear();
    this.#alarm.cancel();
  }
}
