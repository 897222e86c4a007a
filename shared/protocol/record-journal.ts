import { Alarm, type Clock } from '../base/clock.js';
import { EsperantoError, messageOf } from '../base/errors.js';
import { type Readings, restoredAnchor, StoreClock } from './store-clock.js';

/** Opaque bytes under a key in a named table. */
export interface RecordChange {
  readonly table: string;
  readonly key: string;
  /** Undefined deletes the record. */
  readonly value: Uint8Array | undefined;
}

export interface StoredRecord {
  readonly key: string;
  readonly value: Uint8Array;
}

/**
 * A device's durable memory. Failures are `EsperantoError`s: `resource_exhausted` for a full disk, `data_loss` for
 * damage, else `unavailable`.
 */
export interface RecordStore {
  /** Where another process can take the store away: resolves then, to the cause. */
  readonly lost?: Promise<EsperantoError>;
  /** Applied whole or not at all. Resolves once it would survive a power cut. */
  commit(records: readonly RecordChange[]): Promise<void>;
  /** A whole table, in order of key. */
  records(table: string): Promise<readonly StoredRecord[]>;
  close(): Promise<void>;
}

/** How long a change that nobody waits for looks for a commit to share. */
const LAZY_MS = 200;
const RETRY_MS = 1_000;
/** While a store holds leases: how soon a step of the wall clock is noticed, and how old its anchor may get. */
const ANCHOR_MS = { check: 1_000, renew: 10_000 } as const;
export const CLOCK_TABLE = 'clock';

/** One try at a commit, which may hold more than the records. */
export interface Attempt<Result> {
  commit(records: readonly RecordChange[]): Promise<Result>;
  succeeded?(result: Result): void;
  failed?(failure: EsperantoError): void;
}

interface DirtyRecord {
  readonly table: string;
  readonly key: string;
  readonly encode: () => Uint8Array | undefined;
}

export async function openStoreClock(store: Pick<RecordStore, 'records'>, clock: Readings): Promise<StoreClock> {
  const [anchor] = await store.records(CLOCK_TABLE);
  return new StoreClock(clock, anchor?.value);
}

/** Given its clock's table, the changes that tell a store that it has been put back from a backup. */
export function changesForRestore(clockTable: readonly StoredRecord[]): RecordChange[] {
  return clockTable.map(({ key, value }) => ({ table: CLOCK_TABLE, key, value: restoredAnchor(value) }));
}

/** Gathers every change into one commit at a time, so that one fsync serves all that came up during the last. */
export class RecordJournal<Result = void> {
  readonly time: StoreClock;
  /** Why the last commit failed, until one succeeds. Its changes are kept, and tried again every second. */
  failure: EsperantoError | undefined;
  readonly #clock: Clock;
  readonly #begin: () => Attempt<Result>;
  readonly #alarm: Alarm;
  readonly #anchorAlarm: Alarm;
  #records = new Map<string, DirtyRecord>();
  #afterCommit: (() => void)[] = [];
  #afterAttempt: (() => void)[] = [];
  #committing: Promise<void> | undefined;
  #holdsLeases: () => boolean = () => false;
  #anchoredAtMs = -Infinity;
  #isUrgent = false;
  #isClosed = false;

  constructor(clock: Clock, time: StoreClock, begin: () => Attempt<Result>) {
    this.time = time;
    this.#clock = clock;
    this.#begin = begin;
    this.#alarm = new Alarm(clock, () => this.#commit());
    this.#anchorAlarm = new Alarm(clock, () => this.#checkAnchor());
  }

  /** Writes the record with the next commit, as `encode` then gives it. Undefined deletes it. */
  record(table: string, key: string, encode: () => Uint8Array | undefined): void {
    this.#records.set(`${table} ${key}`, { table, key, encode });
    this.schedule({ urgent: false });
  }

  /** Calls back once every record changed so far is durable, however long that takes. */
  afterCommit(callback: () => void, urgency = { urgent: true }): void {
    this.#afterCommit.push(callback);
    this.schedule(urgency);
  }

  /** Like `afterCommit`, for what cannot wait for a failing disk. The callback can look at `failure`. */
  afterAttempt(callback: () => void): void {
    if (this.failure !== undefined) return callback();
    this.#afterAttempt.push(callback);
    this.schedule({ urgent: true });
  }

  schedule({ urgent }: { urgent: boolean }): void {
    if (this.#isUrgent || this.#isClosed) return;
    if (!urgent || this.failure !== undefined) {
      return this.#alarm.ringBy(this.#clock.now() + (this.failure === undefined ? LAZY_MS : RETRY_MS));
    }
    this.#isUrgent = true;
    if (this.#committing === undefined) this.#clock.soon(() => this.#commit());
  }

  /** Every commit ties the store's timeline to the wall clock. From now on that is also done while nothing changes. */
  keepAnchored(holdsLeases: () => boolean): void {
    this.#holdsLeases = holdsLeases;
    this.#checkAnchor();
  }

  /** Commits what is left. */
  async close(): Promise<void> {
    this.#isClosed = true;
    this.#alarm.cancel();
    this.#anchorAlarm.cancel();
    await this.#committing;
    await this.#write();
  }

  #checkAnchor(): void {
    const nowMs = this.#clock.now();
    const isOld = nowMs - this.#anchoredAtMs >= ANCHOR_MS.renew;
    if (this.time.hasStepped || (isOld && this.#holdsLeases())) this.schedule({ urgent: false });
    this.#anchorAlarm.ringBy(nowMs + ANCHOR_MS.check);
  }

  #commit(): void {
    if (this.#isClosed) return;
    if (this.#committing === undefined) this.#committing = this.#write();
    else this.#isUrgent = true;
  }

  #write(): Promise<void> {
    // The records are gathered after this, which may add those that must be in the same commit as its own changes.
    const attempt = this.#begin();
    const [dirty, afterCommit, afterAttempt] = [this.#records, this.#afterCommit, this.#afterAttempt];
    [this.#records, this.#afterCommit, this.#afterAttempt, this.#isUrgent] = [
      new Map<string, DirtyRecord>(),
      [],
      [],
      false,
    ];
    this.#alarm.cancel();
    const records = [...dirty.values()].map(({ table, key, encode }) => ({ table, key, value: encode() }));
    records.push({ table: CLOCK_TABLE, key: 'anchor', value: this.time.anchor() });
    this.#anchoredAtMs = this.#clock.now();

    const settle = (failure: EsperantoError | undefined, tell: () => void): void => {
      const isDueAgain = this.#isUrgent || failure !== undefined;
      [this.#committing, this.failure, this.#isUrgent] = [undefined, failure, false];
      tell();
      const attempted =
        failure === undefined ? [...afterCommit, ...afterAttempt] : [...afterAttempt, ...this.#afterAttempt.splice(0)];
      for (const callback of attempted) callback();
      if (isDueAgain) this.schedule({ urgent: true });
    };
    // Callers rely on hearing of commits and of reads in the order in which the store did them: no await in between.
    return attempt.commit(records).then(
      (result) => settle(undefined, () => attempt.succeeded?.(result)),
      (error: unknown) => {
        const failure = error instanceof EsperantoError ? error : new EsperantoError('unavailable', messageOf(error));
        this.#records = new Map([...dirty, ...this.#records]);
        this.#afterCommit = [...afterCommit, ...this.#afterCommit];
        settle(failure, () => attempt.failed?.(failure));
      },
    );
  }
}
