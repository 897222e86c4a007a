import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { Alarm, type Clock } from '../../shared/base/clock.js';
import { type EsperantoError, messageOf, systemCodeOf } from '../../shared/base/errors.js';
import type { Logger } from '../../shared/base/log.js';
import { MomentRecordSchema } from '../../shared/protocol/gen/records_pb.js';
import { type Attempt, openStoreClock, RecordJournal } from '../../shared/protocol/record-journal.js';
import type { StoreClock } from '../../shared/protocol/store-clock.js';
import type { Basics } from '../contracts.js';
import type { LaneTotals, RecordChange, Store, TupleKey, TupleRow } from './store.js';

/** A nearly full disk fails and recovers by turns, which should not fill the log too. */
const COMPLAINT_INTERVAL_MS = 60_000;
/** On a full disk the commits that only delete still succeed, so one success does not show that all is well. */
const FAILING_FOR_MS = 10_000;
/** Another program may free the disk, and a store finds that out when it commits. */
const LOOK_FOR_ROOM_MS = 1_000;
const MADE_TABLE = 'made';
const REFUSING = 'The store cannot commit. Tuples that need it are refused.';

const BOUNDS_MS = [0.25, 0.5, 1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1_000, 2_500, 10_000, Infinity];

/** A histogram whose buckets are cumulative, as Prometheus has them. */
export class Durations {
  readonly buckets = BOUNDS_MS.map((atMostMs) => ({ atMostMs, count: 0 }));
  count = 0;
  sumMs = 0;

  add(ms: number): void {
    this.count++;
    this.sumMs += ms;
    for (const bucket of this.buckets) if (ms <= bucket.atMostMs) bucket.count++;
  }
}

export interface Draft {
  readonly deletes: TupleKey[];
  /** Undefined while the disk is full: deletes go alone then, to make room. */
  readonly puts: TupleRow[] | undefined;
  /** Unlike the journal's own, these are not tried again after a failure. */
  readonly records: RecordChange[];
}

/** Has rows to commit. It is asked for them at the last moment, so a tuple consumed meanwhile is never written. */
export interface RowWriter {
  /** Returns what to do once the commit has succeeded or failed. After a failure the writer enlists again. */
  collect(draft: Draft): (failure: EsperantoError | undefined) => void;
}

/** The mediator's journal, whose commits hold mailboxes' rows as well as records. */
export class Journal extends RecordJournal<readonly LaneTotals[]> {
  /** Told of each commit before its writers are. */
  onTotals: ((totals: readonly LaneTotals[]) => void) | undefined;
  failures = 0;
  /** When the store was made. What became of older tuples may have been lost with an earlier one. */
  madeAtMs = Infinity;
  /** How long each successful commit took, with its wait for the store's thread. */
  readonly commitTimes = new Durations();
  readonly #writers = new Set<RowWriter>();
  readonly #complainedAtMs = new Map<string, number>();
  readonly #roomAlarm: Alarm;
  #hasComplained = false;
  #failedAtMs = -Infinity;

  static async open(store: Store, clock: Clock, log: Logger): Promise<Journal> {
    const anchoring = { now: () => clock.now(), wall: () => store.wall?.() ?? clock.wall() };
    return new Journal(store, clock, log, await openStoreClock(store, anchoring));
  }

  private constructor(
    readonly store: Store,
    private readonly clock: Clock,
    private readonly log: Logger,
    time: StoreClock,
  ) {
    super(clock, time, () => this.#attempt());
    this.#roomAlarm = new Alarm(clock, () => this.schedule({ urgent: true }));
  }

  async restore(): Promise<void> {
    const [made] = await this.store.records(MADE_TABLE);
    const { time } = this;
    const record = made
      ? fromBinary(MomentRecordSchema, made.value)
      : create(MomentRecordSchema, { at: time.toStoreTime(this.clock.now()) });
    this.madeAtMs = time.fromStoreTime(record.at);
    if (made === undefined) this.record(MADE_TABLE, 'at', () => toBinary(MomentRecordSchema, record));
  }

  /** Why nothing more should be taken into the store's care. */
  get lackOfRoom(): EsperantoError | undefined {
    return this.failure ?? this.store.lackOfRoom;
  }

  get isFailing(): boolean {
    return this.failure !== undefined || this.clock.now() - this.#failedAtMs < FAILING_FOR_MS;
  }

  enlist(writer: RowWriter, urgency: { urgent: boolean }): void {
    this.#writers.add(writer);
    this.schedule(urgency);
  }

  /** Counts a failure of the store, and logs it unless the like was logged a moment ago. */
  complain(error: unknown, consequence: string): void {
    this.failures++;
    this.#logOnce(error, consequence);
  }

  override async close(): Promise<void> {
    await super.close();
    this.#roomAlarm.cancel();
  }

  #logOnce(error: unknown, consequence: string): void {
    const nowMs = this.clock.now();
    if (nowMs - (this.#complainedAtMs.get(consequence) ?? -Infinity) < COMPLAINT_INTERVAL_MS) return;
    this.#complainedAtMs.set(consequence, nowMs);
    this.#hasComplained = true;
    this.log.error({ code: systemCodeOf(error), cause: messageOf(error) }, consequence);
  }

  #attempt(): Attempt<readonly LaneTotals[]> {
    const draft: Draft = { deletes: [], puts: this.failure === undefined ? [] : undefined, records: [] };
    const settlers = [...this.#writers].map((writer) => writer.collect(draft));
    this.#writers.clear();
    const { deletes, puts = [] } = draft;
    const startedAtMs = this.clock.now();
    return {
      commit: (records) => this.store.commit({ deletes, puts, records: [...records, ...draft.records] }),
      succeeded: (totals) => {
        this.commitTimes.add(this.clock.now() - startedAtMs);
        if (this.#hasComplained && puts.length > 0) this.log.info({}, 'The store takes tuples again.');
        if (puts.length > 0) this.#hasComplained = false;
        if (this.store.lackOfRoom !== undefined) {
          this.#logOnce(this.store.lackOfRoom, REFUSING);
          this.#roomAlarm.ringBy(this.clock.now() + LOOK_FOR_ROOM_MS);
        }
        this.onTotals?.(totals);
        for (const settle of settlers) settle(undefined);
      },
      failed: (failure) => {
        this.#failedAtMs = this.clock.now();
        this.complain(failure, REFUSING);
        for (const settle of settlers) settle(failure);
      },
    };
  }
}

export interface WithJournal {
  readonly journal: Journal;
}

/** Those of the things that a whole mediator shares which one part of it is handed. */
export type Needs<Names extends keyof (Basics & WithJournal)> = Pick<Basics & WithJournal, Names>;
