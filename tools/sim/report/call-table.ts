import { type Column, integers, NEVER, times } from '../check/ledger.js';
import type { Ending } from '../check/trace.js';
import { type Failure, type Mark, REPORT_LIMITS } from './data.js';

export const MESSAGE_CHARACTERS = 500;

/** Flags for what befell a call, at any of its receivers. */
const Had = {
  ended: 1 << 0,
  error: 1 << 1,
  /** Its caller stopped reading the answers, and so wanted no more of them. */
  abandoned: 1 << 2,
  threw: 1 << 3,
  answer: 1 << 4,
  lost: 1 << 5,
  undeliverable: 1 << 6,
  replaced: 1 << 7,
  unheard: 1 << 8,
  underWay: 1 << 9,
  breach: 1 << 10,
  crossed: 1 << 11,
} as const;

/** A few numbers for every call of a run, by serial number, in the order in which the calls were made. */
export class CallTable {
  count = 0;
  readonly flow = integers(0);
  readonly n = integers(0);
  readonly sentAtMs = times(0);
  readonly #lastStartAtMs = times(0);
  readonly #lastSeenAtMs = times(0);
  readonly #starts = integers(0);
  readonly #had = integers(0);
  readonly #errors = new Map<number, string>();
  /** So that calls with the same error share its text. */
  readonly #messages = new Map<string, string>();
  #isStopped = false;

  /** Returns the serial number. */
  add(flow: number, n: number, atMs: number): number {
    const serial = this.count++;
    const row: [Column, number][] = [
      [this.flow, flow],
      [this.n, n],
      [this.sentAtMs, atMs],
      [this.#lastSeenAtMs, atMs],
      [this.#starts, 0],
      [this.#had, 0],
    ];
    for (const [column, value] of row) column.set(serial, value);
    return serial;
  }

  started(serial: number, atMs: number): void {
    const starts = this.#starts.get(serial);
    this.#starts.set(serial, starts + 1);
    this.#lastStartAtMs.set(serial, starts === 0 ? atMs : Math.max(atMs, this.#lastStartAtMs.get(serial)));
    this.#seen(serial, atMs);
  }

  answered(serial: number, atMs: number): void {
    this.note(serial, 'answer');
    this.#seen(serial, atMs);
  }

  threw(serial: number, message: string): void {
    if (!this.#has(serial, Had.error | Had.threw)) this.#setError(serial, 'A handler threw', message);
    this.note(serial, 'threw');
  }

  ended(serial: number, atMs: number, ending: Ending): void {
    this.note(serial, 'ended');
    this.#seen(serial, atMs);
    if (ending.ok) return ending.waived === true ? this.note(serial, 'abandoned') : undefined;
    this.note(serial, 'error');
    this.#setError(serial, `It failed with ${ending.code ?? 'an error'}`, ending.message);
  }

  note(serial: number, what: keyof typeof Had): void {
    this.#had.set(serial, this.#had.get(serial) | Had[what]);
  }

  /** The run was cut short, so a call that has not ended is not at fault. */
  stop(): void {
    this.#isStopped = true;
  }

  toHandlerMs(serial: number): number | null {
    const atMs = this.#lastStartAtMs.get(serial);
    return atMs === NEVER ? null : atMs - this.sentAtMs.get(serial);
  }

  tookMs(serial: number): number {
    return this.#lastSeenAtMs.get(serial) - this.sentAtMs.get(serial);
  }

  /** Complete only once the checker has had its say. A call that a newer value replaced has not failed. */
  failureOf(serial: number): Failure | undefined {
    if (this.#has(serial, Had.error)) return 'error';
    if (this.#has(serial, Had.threw)) return 'threw';
    if (this.#has(serial, Had.abandoned)) return undefined;
    if (this.#has(serial, Had.lost | Had.undeliverable)) return 'undelivered';
    return this.#has(serial, Had.unheard) || !(this.#has(serial, Had.ended) || this.#isStopped)
      ? 'unanswered'
      : undefined;
  }

  hasMark(serial: number, mark: Mark): boolean {
    return mark === 'failed'
      ? this.failureOf(serial) !== undefined
      : this.#has(serial, mark === 'broke' ? Had.breach : Had.crossed);
  }

  /** `receivers` is how many should have started it. */
  outcomeOf(serial: number, receivers: number): string {
    const error = this.#errors.get(serial);
    if (error !== undefined) return error;
    const starts = this.#starts.get(serial);
    const ran =
      receivers > 1 ? `It ran at ${starts} of ${receivers} receivers` : starts > 0 ? 'It ran' : 'It never ran';
    if (this.#has(serial, Had.abandoned)) return `${ran}, and its caller stopped reading the answers.`;
    if (this.#has(serial, Had.lost)) return `${ran}: it was lost.`;
    if (this.#has(serial, Had.undeliverable)) return `${ran}: it could not be delivered within its lease.`;
    if (this.#has(serial, Had.unheard)) return `${ran}, but not every answer came in time.`;
    if (this.#has(serial, Had.underWay) || !this.#has(serial, Had.ended))
      return this.#isStopped ? 'It was under way when the run stopped.' : 'It had not ended when the run did.';
    if (this.#has(serial, Had.replaced)) return `${ran}: a newer value replaced it.`;
    if (starts === 0) return 'Nobody had subscribed to it.';
    if (starts > 1) return `It started ${starts} handlers.`;
    return this.#has(serial, Had.answer) ? 'It ran once, and was answered.' : 'It ran once.';
  }

  #has(serial: number, any: number): boolean {
    return (this.#had.get(serial) & any) !== 0;
  }

  #seen(serial: number, atMs: number): void {
    this.#lastSeenAtMs.set(serial, Math.max(atMs, this.#lastSeenAtMs.get(serial)));
  }

  #setError(serial: number, what: string, message: string): void {
    const full = `${what}: ${message.slice(0, MESSAGE_CHARACTERS)}`;
    const hasRoom = this.#messages.size < REPORT_LIMITS.messages || this.#messages.has(full);
    const text = hasRoom ? full : `${what}. Its message was left out, as one of too many.`;
    if (!this.#messages.has(text)) this.#messages.set(text, text);
    this.#errors.set(serial, this.#messages.get(text) ?? text);
  }
}
