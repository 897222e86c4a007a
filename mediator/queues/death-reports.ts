import { Alarm } from '../../shared/base/clock.js';
import type { LetterRecord } from '../../shared/protocol/gen/letters_pb.js';
import type { Route } from '../../shared/protocol/tuple.js';
import type { Needs } from '../store/journal.js';

type Context = Needs<'clock' | 'log' | 'counts'>;

const QUIET_MS = 60_000;

interface Line {
  readonly message: string;
  /** Of the latest. */
  fields: Record<string, unknown>;
  /** How many have come since the line was last written. */
  count: number;
}

/** Counts dead letters, and logs them: the first of a cause at once, and then one line a minute for all that followed. */
export class DeathReports {
  /** Since the mediator started, by cause. */
  readonly totals = new Map<string, number>();
  readonly #context: Context;
  readonly #lines = new Map<string, Line>();
  readonly #alarm: Alarm;

  constructor(context: Context) {
    this.#context = context;
    this.#alarm = new Alarm(context.clock, () => this.#flush());
  }

  /** The reason stays out of the log: a handler's error may quote the call's values. */
  died({ route, record: { cause, seq } }: { readonly route: Route; readonly record: LetterRecord }): void {
    const { stream, from, to, method } = route;
    this.totals.set(cause, (this.totals.get(cause) ?? 0) + 1);
    const fields = { cause, id: `${stream}.${seq}`, from, to, method };
    this.#note(cause, fields, 'A call became a dead letter. "esperanto dead list" shows it.');
  }

  dropped(because: string): void {
    this.#context.counts.deadLettersDropped++;
    this.#note(because, { because }, 'Dead letters were discarded that nobody had retried or purged.');
  }

  close(): void {
    this.#flush();
    this.#alarm.cancel();
  }

  #note(key: string, fields: Line['fields'], message: string): void {
    const { clock, log } = this.#context;
    const line = this.#lines.get(key);
    if (line !== undefined) return void Object.assign(line, { fields, count: line.count + 1 });
    log.warn({ ...fields, count: 1 }, message);
    this.#lines.set(key, { message, fields, count: 0 });
    this.#alarm.ringBy(clock.now() + QUIET_MS);
  }

  #flush(): void {
    const { clock, log } = this.#context;
    for (const [key, line] of this.#lines) {
      if (line.count === 0) this.#lines.delete(key);
      else log.warn({ ...line.fields, count: line.count }, line.message);
      line.count = 0;
    }
    if (this.#lines.size > 0) this.#alarm.ringBy(clock.now() + QUIET_MS);
  }
}
