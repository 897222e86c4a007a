import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import type { Clock } from '../../../shared/base/clock.js';
import { EsperantoError } from '../../../shared/base/errors.js';
import { compareText } from '../../../shared/base/text.js';
import { homeOf } from '../../../shared/protocol/address.js';
import { type SheetRecord, SheetRecordSchema, UsageRecordSchema } from '../../../shared/protocol/gen/usage_pb.js';
import { isDate, STEP_MS, type StoreClock } from '../../../shared/protocol/store-clock.js';
import type { Needs } from '../../store/journal.js';
import type { StoredRecord } from '../../store/store.js';
import type { UsageRow, UsageTerms } from './formats.js';
import { type Account, ROLES, Side, type Totals } from './meter.js';

const SHEETS_TABLE = 'usage-sheets';
const FORMAT = 1;
/** Memory holds the accounts of the open sheet. */
const SHEET_ROWS = 100_000;
/** A clock that starts behind is usually set within minutes. If it is not, it was the earlier date that was wrong. */
const DOUBT_MS = 3_600_000;

export type UsageContext = Needs<'domain' | 'clock' | 'log' | 'limits' | 'journal'>;

export interface Period {
  readonly start: number;
  readonly end: number;
  readonly sheets: Map<number, SheetRecord>;
}

const tableOf = (number: number): string => `usage-${number}`;
const nameOf = ({ start, end }: Pick<Period, 'start' | 'end'>): string => `${start} ${end}`;

/**
 * The stored totals. A sheet is a table with a row for each device, and only the open one is ever written. A restart
 * opens another for the same period, so nothing has to be read back to be added to, whatever the date was set to.
 */
export class UsageTables {
  readonly #context: UsageContext;
  readonly #terms: UsageTerms;
  readonly #calendar: Calendar;
  /** In the order in which they began here. */
  readonly #periods = new Map<string, Period>();
  #open: SheetRecord;
  #openNumber = 1;
  #rows = 0;
  #isPruning = false;

  constructor(context: UsageContext, terms: UsageTerms) {
    this.#context = context;
    this.#terms = terms;
    this.#calendar = new Calendar(context.clock, context.journal.time);
    this.#open = this.#blankSheet();
  }

  get isOver(): boolean {
    return this.remainingMs <= 0 || this.#calendar.now() < this.#open.start || this.#open.rows >= SHEET_ROWS;
  }

  get remainingMs(): number {
    return this.#open.end - this.#calendar.now();
  }

  /** Oldest first. */
  get periods(): Period[] {
    return [...this.#periods.values()].sort((a, b) => a.start - b.start || a.end - b.end);
  }

  async restore(): Promise<void> {
    const records = await this.#context.journal.store.records(SHEETS_TABLE);
    for (const { key, value } of records.toSorted((a, b) => Number(a.key) - Number(b.key))) {
      const sheet = fromBinary(SheetRecordSchema, value);
      if (sheet.format > FORMAT) {
        const message = 'The usage totals in the store are from a newer release. Upgrade, or start with --no-usage.';
        throw new EsperantoError('failed_precondition', message);
      }
      this.#list(Number(key), sheet);
      this.#rows += sheet.rows;
      this.#openNumber = Number(key) + 1;
      this.#calendar.resume(sheet.end, sheet.endsAt);
    }
    this.#open = this.#blankSheet();
  }

  turn(): void {
    if (this.#open.rows > 0) this.#openNumber++;
    this.#open = this.#blankSheet();
  }

  write(account: Account): void {
    const { journal } = this.#context;
    const [sheet, number] = [this.#open, this.#openNumber];
    const record = create(UsageRecordSchema, { producer: copy(account.producer), consumer: copy(account.consumer) });
    journal.record(tableOf(number), account.device, () => toBinary(UsageRecordSchema, record));
    if (account.hasRow) return;
    account.hasRow = true;
    this.#rows++;
    if (sheet.rows++ === 0) this.#list(number, sheet);
    journal.record(SHEETS_TABLE, `${number}`, () => toBinary(SheetRecordSchema, sheet));
  }

  /** The rows of all its sheets, or none if it has been deleted meanwhile. */
  async read(period: Period): Promise<StoredRecord[]> {
    const { store } = this.#context.journal;
    const tables = await Promise.all([...period.sheets.keys()].map((number) => store.records(tableOf(number))));
    return this.#periods.get(nameOf(period)) === period ? tables.flat() : [];
  }

  /** Deletes the oldest period, if it is past its retention or there are too many rows. */
  prune(): void {
    const { clock, journal, limits, log } = this.#context;
    const [oldest] = this.#periods.values();
    if (this.#isPruning || oldest === undefined || nameOf(oldest) === nameOf(this.#open)) return;
    // The store's timeline, so that setting the date deletes nothing.
    const dueAt = journal.time.toStoreTime(clock.now()) - this.#terms.retentionMs;
    const isDue = [...oldest.sheets.values()].every(({ endsAt }) => endsAt <= dueAt);
    if (!isDue && this.#rows <= limits.usageRows) return;
    const period = new Date(oldest.start).toISOString();
    if (!isDue) log.warn({ period }, 'Usage totals are deleted before their time. Raise limits.usageRows.');
    this.#isPruning = true;
    void this.#delete(oldest)
      .catch((error: unknown) => journal.complain(error, 'Old usage totals cannot be removed.'))
      .finally(() => (this.#isPruning = false));
  }

  async #delete(period: Period): Promise<void> {
    const { journal } = this.#context;
    const sheets = [...period.sheets];
    // Its last rows may still be on their way to the store.
    await new Promise<void>((resolve) => journal.afterCommit(resolve));
    const tables = await Promise.all(sheets.map(([number]) => journal.store.records(tableOf(number))));
    sheets.forEach(([number, { rows }], index) => {
      for (const { key } of tables[index] ?? []) journal.record(tableOf(number), key, () => undefined);
      journal.record(SHEETS_TABLE, `${number}`, () => undefined);
      period.sheets.delete(number);
      this.#rows -= rows;
    });
    if (period.sheets.size === 0) this.#periods.delete(nameOf(period));
  }

  #list(number: number, sheet: SheetRecord): void {
    const { start, end } = sheet;
    const period = this.#periods.get(nameOf(sheet)) ?? { start, end, sheets: new Map<number, SheetRecord>() };
    this.#periods.set(nameOf(sheet), period);
    period.sheets.set(number, sheet);
  }

  #blankSheet(): SheetRecord {
    const { clock, journal } = this.#context;
    const dateMs = this.#calendar.now();
    const start = dateMs - (dateMs % this.#terms.periodMs);
    const end = start + this.#terms.periodMs;
    const endsAt = journal.time.toStoreTime(clock.now() + end - dateMs);
    return create(SheetRecordSchema, { format: FORMAT, start, end, endsAt });
  }
}

function copy({ tuples, bytes, matches, storedTupleMs, storedByteMs }: Totals): Totals {
  return { tuples, bytes, matches, storedTupleMs, storedByteMs };
}

/**
 * The date under which usage is filed. Totals filed under 1970, or in a month that has been billed, would be on no bill.
 * So while the wall clock cannot be believed, the date counts on from the last one that could.
 */
class Calendar {
  readonly #clock: Clock;
  readonly #time: StoreClock;
  /** The date, less the store's time. */
  #aheadMs: number | undefined;
  #doubtsUntilMs = -Infinity;

  constructor(clock: Clock, time: StoreClock) {
    this.#clock = clock;
    this.#time = time;
  }

  /** Takes up from an earlier process, for which that date fell at that time of the store. */
  resume(dateMs: number, storeTime: number): void {
    this.#aheadMs = dateMs - storeTime;
    this.#doubtsUntilMs = this.#clock.now() + DOUBT_MS;
  }

  now(): number {
    const [wallMs, nowMs] = [this.#clock.wall(), this.#clock.now()];
    const storeTime = this.#time.toStoreTime(nowMs);
    const reckonedMs = storeTime + (this.#aheadMs ?? -Infinity);
    const isBehind = wallMs < reckonedMs - STEP_MS;
    if (isBehind && (!isDate(wallMs) || nowMs < this.#doubtsUntilMs)) return Math.floor(reckonedMs);
    this.#aheadMs = wallMs - storeTime;
    this.#doubtsUntilMs = -Infinity;
    return Math.floor(wallMs);
  }
}

/** Adds up a period's sheets, in order of device. */
export function rowsOf({ start, end }: Period, domain: string, records: readonly StoredRecord[]): UsageRow[] {
  const byDevice = new Map<string, { producer: Side; consumer: Side }>();
  for (const { key, value } of records.toSorted((a, b) => compareText(a.key, b.key))) {
    const record = fromBinary(UsageRecordSchema, value);
    const sums = byDevice.get(key) ?? { producer: new Side(), consumer: new Side() };
    byDevice.set(key, sums);
    for (const role of ROLES) {
      for (const total of ['tuples', 'bytes', 'matches', 'storedTupleMs', 'storedByteMs'] as const)
        sums[role][total] += record[role]?.[total] ?? 0;
    }
  }
  const period = { start: new Date(start).toISOString(), end: new Date(end).toISOString() };
  return [...byDevice].flatMap(([device, sums]) =>
    ROLES.filter((role) => !sums[role].isBlank).map((role) => {
      const { tuples, bytes, matches, storedTupleMs, storedByteMs } = sums[role];
      const stored = { tupleSeconds: Math.round(storedTupleMs) / 1000, byteSeconds: Math.round(storedByteMs) / 1000 };
      return { ...period, device, home: homeOf(device), domain, role, tuples, bytes, matches, ...stored };
    }),
  );
}
