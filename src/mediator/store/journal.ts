import { Alarm } from '../../platform/alarm.js';
import type { Clock } from '../../platform/clock.js';
import { EsperantoError, messageOf } from '../../platform/errors.js';
import type { Logger } from '../../platform/log.js';
import { StoreClock } from '../../tuple/store-clock.js';
import type { LaneTotals, RecordChange, Store, TupleKey, TupleRow } from './store.js';

/** How long a change that nobody waits for looks for a commit to share. */
const LAZY_MS = 200;
const RETRY_MS = 1_000;
const CLOCK_TABLE = 'clock';

export interface Draft {
  readonly deletes: TupleKey[];
  /** Undefined while the disk is full: deletes go alone then, to make room. */
  readonly puts: TupleRow[] | undefined;
}

/** Has rows to commit. It is asked for them at the last moment, so a tuple consumed meanwhile is never written. */
export interface RowWriter {
  /** Returns what to do once the commit has succeeded or failed. After a failure the writer enlists again. */
  collect(draft: Draft): (failure: EsperantoError | undefined) => void;
}

interface DirtyRecord {
  readonly table: string;
  readonly key: string;
  readonly encode: () => Uint8Array | undefined;
}

/** Gathers every change into one commit at a time, so that one fsync serves all that came up during the last. */
export class Journal {
  readonly store: Store;
  readonly time: StoreClock;
  /** Why the last commit failed, until one succeeds. */
  failure: EsperantoError | undefined;
  /** Told of each commit before its writers are. */
  onTotals: ((totals: readonly LaneTotals[]) => void) | undefined;
  readonly #clock: Clock;
  readonly #log: Logger;
  readonly #alarm: Alarm;
  #writers = new Set<RowWriter>();
  #records = new Map<string, DirtyRecord>();
  #afterCommit: (() => void)[] = [];
  #afterAttempt: (() => void)[] = [];
  #committing: Promise<void> | undefined;
  #isUrgent = false;
  #isClosed = false;

  static async open(store: Store, clock: Clock, log: Logger): Promise<Journal> {
    const [anchor] = await store.records(CLOCK_TABLE);
    return new Journal(store, clock, log, new StoreClock(clock, anchor?.value));
  }

  private constructor(store: Store, clock: Clock, log: Logger, time: StoreClock) {
    this.store = store;
    this.time = time;
    this.#clock = clock;
    this.#log = log;
    this.#alarm = new Alarm(clock, () => this.#commit());
  }

  enlist(writer: RowWriter, { urgent }: { urgent: boolean }): void {
    this.#writers.add(writer);
    this.#schedule(urgent);
  }

  /** Writes the record with the next commit, as `encode` then gives it. Undefined deletes it. */
  record(table: string, key: string, encode: () => Uint8Array | undefined): void {
    this.#records.set(`${table} ${key}`, { table, key, encode });
    this.#schedule(false);
  }

  /** Calls back once every record changed so far is durable, however long that takes. */
  afterCommit(callback: () => void): void {
    this.#afterCommit.push(callback);
    this.#schedule(true);
  }

  /** Like `afterCommit`, for what should go ahead even on a failing disk. */
  afterAttempt(callback: () => void): void {
    if (this.failure !== undefined) return callback();
    this.#afterAttempt.push(callback);
    this.#schedule(true);
  }

  /** Every commit ties the store's timeline to the wall clock. This asks for one. */
  anchor(): void {
    this.#schedule(false);
  }

  /** Commits what is left. Nobody is told the result. */
  async close(): Promise<void> {
    this.#isClosed = true;
    this.#alarm.cancel();
    await this.#committing;
    await this.#write();
  }

  #schedule(urgent: boolean): void {
    if (this.#isUrgent || this.#isClosed) return;
    if (!urgent || this.failure !== undefined) {
      return this.#alarm.ringBy(this.#clock.now() + (this.failure === undefined ? LAZY_MS : RETRY_MS));
    }
    this.#isUrgent = true;
    if (this.#committing === undefined) this.#clock.soon(() => this.#commit());
  }

  #commit(): void {
    if (this.#isClosed) return;
    if (this.#committing === undefined) this.#committing = this.#write();
    else this.#isUrgent = true;
  }

  #write(): Promise<void> {
    const [writers, afterCommit, afterAttempt] = [this.#writers, this.#afterCommit, this.#afterAttempt];
    [this.#writers, this.#afterCommit, this.#afterAttempt] = [new Set(), [], []];
    const draft: Draft = { deletes: [], puts: this.failure === undefined ? [] : undefined };
    const settlers = [...writers].map((writer) => writer.collect(draft));
    // Records are gathered after the writers, which add those that must be in the same commit as their rows.
    const dirty = this.#records;
    this.#records = new Map();
    this.#isUrgent = false;
    this.#alarm.cancel();
    const records: RecordChange[] = [...dirty.values()].map(({ table, key, encode }) => ({
      table,
      key,
      value: encode(),
    }));
    records.push({ table: CLOCK_TABLE, key: 'anchor', value: this.time.anchor() });

    const settle = (failure: EsperantoError | undefined): void => {
      this.#committing = undefined;
      this.#noteHealth(failure, draft.puts !== undefined);
      if (failure !== undefined) {
        this.#records = new Map([...dirty, ...this.#records]);
        this.#afterCommit = [...afterCommit, ...this.#afterCommit];
      }
      const wasUrgent = this.#isUrgent;
      this.#isUrgent = false;
      for (const settler of settlers) settler(failure);
      if (this.#isClosed) return;
      if (failure === undefined) for (const callback of afterCommit) callback();
      for (const callback of afterAttempt) callback();
      if (wasUrgent || failure !== undefined) this.#schedule(true);
    };
    // Lanes rely on hearing of commits and of pages in the order in which the store did them: no await in between.
    return this.store.commit({ deletes: draft.deletes, puts: draft.puts ?? [], records }).then(
      (totals) => {
        this.onTotals?.(totals);
        settle(undefined);
      },
      (error: unknown) =>
        settle(error instanceof EsperantoError ? error : new EsperantoError('unavailable', messageOf(error))),
    );
  }

  #noteHealth(failure: EsperantoError | undefined, wasWhole: boolean): void {
    if (failure !== undefined && wasWhole) {
      this.#log.error(
        { code: failure.code, cause: failure.message },
        'the store cannot commit; refusing what needs it',
      );
    } else if (failure === undefined && !wasWhole) this.#log.info({}, 'the store commits again');
    this.failure = failure;
  }
}
