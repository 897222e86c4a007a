import { Alarm } from '../../../shared/base/clock.js';
import { DAY_MS } from '../../../shared/base/duration.js';
import type { Needs } from '../../store/journal.js';

const MOST_ITEMS = 1_000;
const KEPT_MS = 7 * DAY_MS;
const TIDYING_MS = { usual: 3_600_000, whileFull: 10_000 } as const;
const KEY_DIGITS = 16;

export interface Logged {
  /** Rises by one with each item. */
  readonly number: number;
  readonly wallMs: number;
}

export interface LogForm<Item> {
  readonly table: string;
  encode(item: Item): Uint8Array;
  /** Undefined for a record that a later release wrote, and this one cannot show. */
  decode(value: Uint8Array, number: number): Item | undefined;
}

export interface LogRules<Item> {
  readonly mostBytes: number;
  /** By estimate, in memory or in the store. */
  bytesOf(item: Item): number;
  /** Without one, the log lasts as long as the process. */
  readonly form?: LogForm<Item>;
  forgotten?(item: Item): void;
}

/** The latest items of one kind, bounded by count, bytes and age. */
export class KeptLog<Item extends Logged> {
  readonly #context: Needs<'clock' | 'journal'>;
  readonly #rules: LogRules<Item>;
  /** Oldest first, with the bytes that each is counted for. */
  readonly #items = new Map<Item, number>();
  readonly #unsaved = new Set<Item>();
  readonly #tidying: Alarm;
  #bytes = 0;
  #lastNumber = 0;
  #isClosed = false;

  constructor(context: Needs<'clock' | 'journal'>, rules: LogRules<Item>) {
    this.#context = context;
    this.#rules = rules;
    this.#tidying = new Alarm(context.clock, () => this.#tidy());
  }

  get nextNumber(): number {
    return this.#lastNumber + 1;
  }

  /** Whether any item has had to go. */
  get isTrimmed(): boolean {
    return this.#items.size < this.#lastNumber;
  }

  [Symbol.iterator](): Iterator<Item> {
    return this.#items.keys();
  }

  async restore(): Promise<void> {
    const { form } = this.#rules;
    if (form === undefined) return;
    for (const { key, value } of await this.#context.journal.store.records(form.table)) {
      const item = form.decode(value, Number(key));
      this.#lastNumber = Number(key);
      if (item !== undefined) this.#count(item);
    }
    this.#trim();
    this.#tidy();
  }

  /** Takes a new item, or note of a change in one. */
  put(item: Item): void {
    this.#lastNumber = Math.max(this.#lastNumber, item.number);
    this.#count(item);
    this.#save(item);
    this.#trim();
  }

  close(): void {
    this.#tidy();
    this.#isClosed = true;
    this.#tidying.cancel();
  }

  #count(item: Item): void {
    const bytes = this.#rules.bytesOf(item);
    this.#bytes += bytes - (this.#items.get(item) ?? 0);
    this.#items.set(item, bytes);
  }

  #save(item: Item): void {
    const { clock, journal } = this.#context;
    const { form } = this.#rules;
    if (form === undefined || this.#isClosed) return;
    // What room a full store has left is for the commits that empty it.
    const isFull = journal.lackOfRoom !== undefined;
    this.#tidying.ringBy(clock.now() + (isFull ? TIDYING_MS.whileFull : TIDYING_MS.usual));
    if (isFull) return void this.#unsaved.add(item);
    this.#unsaved.delete(item);
    journal.record(form.table, keyOf(item), () => form.encode(item));
  }

  #trim(): void {
    for (const item of this.#items.keys()) {
      if (this.#items.size <= MOST_ITEMS && this.#bytes <= this.#rules.mostBytes) return;
      this.#forget(item);
    }
  }

  #tidy(): void {
    const { clock } = this.#context;
    for (const item of this.#items.keys()) if (item.wallMs < clock.wall() - KEPT_MS) this.#forget(item);
    for (const item of [...this.#unsaved]) this.#save(item);
    if (this.#items.size > 0) this.#tidying.ringBy(clock.now() + TIDYING_MS.usual);
  }

  #forget(item: Item): void {
    const { form } = this.#rules;
    this.#bytes -= this.#items.get(item) ?? 0;
    this.#items.delete(item);
    this.#unsaved.delete(item);
    this.#rules.forgotten?.(item);
    if (form !== undefined) this.#context.journal.record(form.table, keyOf(item), () => undefined);
  }
}

/** A store gives records back in order of key. */
function keyOf({ number }: Logged): string {
  return String(number).padStart(KEY_DIGITS, '0');
}
